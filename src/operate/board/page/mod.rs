//! The page. `maud` escapes every value, and its policy lets nothing load or run but its own style and script.

mod files;
mod indexes;
mod lanes;
mod nights;
mod summary;
mod trends;
mod work;

use base64::{Engine, engine::general_purpose::STANDARD};
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::{Board, Snapshot};
use crate::{
    documents::{Sha256, Time, lex::IndexId, text::word},
    inspect::Problem,
    lanes::{LeaseState, Reading},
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
                        button #theme type="button" hidden { "Theme" }
                    }
                    p #stale role="alert" hidden {}
                    main { (self.main(snapshot)) }
                    script { (PreEscaped(script)) }
                }
            }
        };
        page.into_string()
    }

    fn main(&self, snapshot: &Snapshot) -> Markup {
        let is_fleet = snapshot.nights.is_some();
        let channels = snapshot.status().map_or(&[][..], |it| &it.channels);
        // A fleet that has never published a folder has no use for an empty list of them.
        let files = snapshot.files.iter().filter(|(_, it)| {
            !is_fleet || !it.get().is_ok_and(|it| it.history.releases.is_empty())
        });
        html! {
            (self.summary(snapshot))
            @if let Some(nights) = &snapshot.nights {
                section #nights { h2 { "Nights" small { "in UTC" } } (self.part(nights, |it| self.nights(it))) }
            }
            @if let Some(kpis) = snapshot.nights().map(|it| &it.kpis).filter(|it| !it.is_empty()) {
                section #trends { (trends::charts(kpis)) }
            }
            @if !channels.is_empty() { section #channels { h2 { "Channels" } (self.channels(snapshot, channels)) } }
            @if let Some(status) = &snapshot.status {
                div.columns #work {
                    @if is_fleet { section #tickets { h2 { "Waiting tickets" } (self.part(status, |it| self.tickets(it))) } }
                    section #staged { h2 { "Staged" } (self.part(status, |it| self.staged(it))) }
                    section #publications { h2 { "Publications in progress" } (self.part(status, |it| self.publications(it))) }
                }
            }
            @if !snapshot.indexes.is_empty() {
                section #indexes { h2 { "Index releases" small { "newest first" } } (self.indexes(snapshot)) }
            }
            @for (name, releases) in files {
                section id={ "releases-" (name) } {
                    h2 { "Releases" small { "of " (name) ", newest first" } }
                    (self.part(releases, |it| self.file_releases(snapshot, name, it)))
                }
            }
            @if snapshot.lanes.is_some() || snapshot.lease.state != LeaseState::Absent {
                section #lanes { h2 { "Lanes" } (self.lanes(snapshot)) }
            }
        }
    }

    fn problem(&self, problem: &Problem) -> Markup {
        html! { p.note { (badge("bad", &word(&problem.kind))) " " (prose(&self.shown(&problem.message))) } }
    }

    fn part<T>(&self, source: &Reading<T>, show: impl FnOnce(&T) -> Markup) -> Markup {
        source.get().map_or_else(|reason| html! { p.unavailable { (badge("warn", "unavailable")) " " (prose(&self.shown(reason))) } }, show)
    }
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

/// An index's tag ends in a ticket's id, of which people read only the start.
fn short(tag: &str) -> String {
    IndexId::from_tag(tag).map_or(format!("{tag:.80}"), |id| format!("{:.12}", id.ticket))
}

/// A message, in which backticks mark code.
fn prose(message: &str) -> Markup {
    let is_paired = message.matches('`').count().is_multiple_of(2);
    html! {
        @if is_paired { @for (at, piece) in message.split('`').enumerate() { @if at % 2 == 1 { code { (piece) } } @else { (piece) } } }
        @else { (message) }
    }
}

/// A line may break between its words, and not after the dashes of a flag.
fn command(line: &str) -> Markup {
    html! { code.command { @for (at, word) in line.split(' ').enumerate() { @if at > 0 { " " } span { (word) } } } }
}
