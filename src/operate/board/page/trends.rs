//! Each KPI as a small chart with a scale of its own.

use maud::{Markup, html};

use crate::documents::lex::night::Kpi;

pub(super) fn charts(kpis: &[Kpi]) -> Markup {
    html! {
        @if kpis.len() > 1 { h2 { "Trends" } } @else { h2 { "Size" small { "trends need a second night" } } }
        div.charts {
            (chart("Works", kpis, |it| it.corpus.works))
            (chart("Versions", kpis, |it| it.corpus.versions))
            (chart("Derived versions", kpis, |it| it.articles.derived_versions))
            (chart("Anchors", kpis, |it| it.articles.anchors))
        }
    }
}

/// `kpis` is not empty, and is oldest first. The drawing is 100 by 100, and is stretched to fit.
fn chart(name: &str, kpis: &[Kpi], value: fn(&Kpi) -> u64) -> Markup {
    let (first, last) = (&kpis[0], &kpis[kpis.len() - 1]);
    if kpis.len() == 1 {
        return html! { figure { figcaption { (name) strong { (grouped(value(last))) } } } };
    }
    let (low, high) =
        kpis.iter().map(value).fold((u64::MAX, 0), |(low, high), it| (it.min(low), it.max(high)));
    let share =
        |part: f64, whole: f64, otherwise| if whole > 0.0 { part / whole } else { otherwise };
    let since = |kpi: &Kpi| (kpi.run.unix_seconds() - first.run.unix_seconds()) as f64;
    let x = |kpi| 100.0 * share(since(kpi), since(last), 1.0);
    let y = |kpi| 90.0 - 80.0 * share((value(kpi) - low) as f64, (high - low) as f64, 0.5);
    let line = String::from_iter(kpis.iter().map(|kpi| format!("L{:.1} {:.1}", x(kpi), y(kpi))));
    let (tone, change) = match value(last).checked_sub(value(first)) {
        Some(0) => ("quiet", "no change".to_owned()),
        Some(gain) => ("gain", format!("+{}", grouped(gain))),
        None => ("loss", format!("−{}", grouped(value(first) - value(last)))),
    };
    let span = format!("from {} to {}", grouped(low), grouped(high));
    html! {
        figure {
            figcaption { (name) strong { (grouped(value(last))) " " small class=(tone) { (change) } } }
            svg viewBox="0 0 100 100" preserveAspectRatio="none" role="img" aria-label={ (name) ", " (span) } {
                path.area d={ "M0 100V" (format!("{:.1}", y(first))) (line) "V100Z" } {}
                path.line d={ "M0 " (format!("{:.1}", y(first))) (line) } {}
                @for kpi in kpis {
                    path.dot d=(format!("M{:.1} {:.1}h0", x(kpi), y(kpi))) { title { (kpi.run.format("%-d %b")) ": " (grouped(value(kpi))) } }
                }
            }
            div.axis { span { (first.run.format("%-d %b")) " · " (grouped(value(first))) } span { (last.run.format("%-d %b")) } }
        }
    }
}

fn grouped(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}
