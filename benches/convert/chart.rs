//! The results as bars, in SVG: a row of panels for each input, and a panel for each measure.

use std::fmt::Write;

use super::Outcome;

/// A heading, the decimals to show, and the value.
type Measure = (&'static str, usize, fn(&Outcome) -> f64);

const MEASURES: [Measure; 3] = [
    ("Time, s", 2, |outcome| outcome.sample.seconds),
    ("Peak memory, MiB", 0, |outcome| outcome.sample.peak_mib),
    ("Parquet, MB", 1, |outcome| outcome.megabytes),
];

pub fn draw(results: &[(&str, Vec<Outcome>)]) -> String {
    let height = 12 + 156 * results.len();
    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 800 {height}" font-family="sans-serif" font-size="13" fill="#1f2328">
<title>Converting JSONL to Parquet; shorter bars are better</title>
<rect width="800" height="{height}" rx="6" fill="#fff"/>
"##
    );
    let mut put = |element: String| writeln!(svg, "{element}").unwrap();
    for ((input, outcomes), top) in results.iter().zip((26..).step_by(156)) {
        let lines = || outcomes.iter().zip((top + 46..).step_by(23));
        put(format!(r#"<text x="16" y="{top}" font-weight="bold">{input}</text>"#));
        lines().for_each(|(it, y)| put(format!(r#"<text x="16" y="{y}">{}</text>"#, it.tool)));
        for ((heading, decimals, value), x) in MEASURES.into_iter().zip((92..).step_by(236)) {
            let most = results.iter().flat_map(|(_, all)| all).map(value).fold(0.0, f64::max);
            put(format!(r##"<text x="{x}" y="{}" fill="#59636e">{heading}</text>"##, top + 23));
            for (outcome, y) in lines() {
                let (value, is_ours) = (value(outcome), outcome.tool == "lexops");
                let (width, fill) =
                    ((170.0 * value / most) as usize, if is_ours { "#0969da" } else { "#afb8c1" });
                put(format!(
                    r#"<rect x="{x}" y="{}" width="{width}" height="16" fill="{fill}"/>"#,
                    y - 13
                ));
                put(format!(r#"<text x="{}" y="{y}">{value:.decimals$}</text>"#, x + width + 6));
            }
        }
    }
    svg + "</svg>\n"
}
