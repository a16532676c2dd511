//! The page. `maud` escapes every value, and its policy lets nothing load or run but its own style and script.

mod lanes;
mod nights;
mod releases;
mod summary;
mod trends;

use base64::{Engine, engine::general_purpose::STANDARD};
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::{Board, Snapshot};
use crate::{
    documents::{Sha256, Time},
    lanes::Reading,
};

const STYLE: &str = include_str!("../../../../manifests/board/board.css");
const SCRIPT: &str = include_str!("../../../../manifests/board/board.js");

impl Board<'_> {
    /// Whether a file is such a page.
    pub(crate) fn is_export(path: &std::path::Path) -> bool {
        let page = crate::system::disk::read(path, 64 << 20).unwrap_or_default();
        page.starts_with(DOCTYPE.0.as_bytes())
            && String::from_utf8_lossy(&page).contains(" · lexops</title>")
    }

    /// A `live` page asks for itself again every minute.
    pub(crate) fn page(&self, snapshot: &Snapshot, is_live: bool) -> String {
        // A browser hashes them with LF, whatever a checkout has made of these files.
        let [style, script] = [STYLE, SCRIPT].map(|text| text.replace('\r', ""));
        let [style_hash, script_hash] =
            [&style, &script].map(|text| STANDARD.encode(Sha256::of(text.as_bytes()).as_bytes()));
        let policy = format!(
            "default-src 'none'; style-src 'sha256-{style_hash}'; script-src 'sha256-{script_hash}'; connect-src 'self'; img-src data:; base-uri 'none'"
        );
        let page = html! {
            (DOCTYPE)
            html lang="en" data-live[is_live] {
                head {
                    meta charset="utf-8";
                    meta http-equiv="Content-Security-Policy" content=(policy);
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    meta name="referrer" content="no-referrer";
                    link rel="icon" href="data:,";
                    title { (snapshot.title) " · lexops" }
                    style { (PreEscaped(style)) }
                }
                body {
                    header {
                        span.brand { "lexops" } span.project { (snapshot.title) }
                        span #stale hidden { "Not updating" }
                        button #theme type="button" hidden { "Theme" }
                    }
                    main { (self.main(snapshot)) }
                    script { (PreEscaped(script)) }
                }
            }
        };
        page.into_string()
    }

    fn main(&self, snapshot: &Snapshot) -> Markup {
        html! {
            (self.summary(snapshot))
            @if let Some(nights) = &snapshot.nights {
                section #nights { h2 { "Nights" small { "in UTC" } } (self.part(nights, |it| self.nights(it))) }
                @if let Some(kpis) = nights.get().ok().map(|it| &it.kpis).filter(|it| !it.is_empty()) {
                    section #trends { h2 { "Trends" } (trends::charts(kpis)) }
                }
            }
            @if let Some(status) = &snapshot.status {
                div.columns {
                    @if snapshot.nights.is_some() {
                        section #tickets { h2 { "Waiting tickets" } (self.part(status, |it| self.tickets(it))) }
                    }
                    section #publications { h2 { "Publications in progress" } (self.part(status, |it| self.publications(it))) }
                }
                section #releases { h2 { "Releases" small { "newest first" } } (self.releases(snapshot)) }
            }
            section #lanes { h2 { "Lanes" } (self.lanes(snapshot)) }
        }
    }

    fn part<T>(&self, source: &Reading<T>, show: impl FnOnce(&T) -> Markup) -> Markup {
        source.get().map_or_else(|reason| html! { p.unavailable { (badge("warn", "unavailable")) " " (self.shown(reason)) } }, show)
    }
}

fn read<T>(source: &Option<Reading<T>>) -> Option<&T> {
    source.as_ref()?.get().ok()
}

/// `tone` is `good`, `calm`, `info`, `warn` or `bad`. The word says it too, so that colour is never all.
fn badge(tone: &str, word: &str) -> Markup {
    html! { span class={ "badge " (tone) } { (word) } }
}

/// The script puts it in the reader's own zone.
fn local(time: Time) -> Markup {
    html! { time datetime=(time) title={ (time) } { (time.format("%-d %b %Y, %H:%M UTC")) } }
}

fn nothing(words: &str) -> Markup {
    html! { p.quiet { (words) } }
}

/// A line may break between its words, and not after the dashes of a flag.
fn command(line: &str) -> Markup {
    html! { code.command { @for (at, word) in line.split(' ').enumerate() { @if at > 0 { " " } span { (word) } } } }
}
