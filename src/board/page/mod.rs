//! The page. `maud` escapes every value, and its policy lets nothing load or run but its own style and script.

mod lanes;
mod nights;
mod releases;
mod trends;

use base64::{Engine, engine::general_purpose::STANDARD};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use sha2::{Digest, Sha256};

use super::{Board, Snapshot};
use crate::{
    documents::{Time, text::counted},
    fleet::history::NightState,
    lanes::{Source, Verdict},
};

const STYLE: &str = include_str!("../../../manifests/board/board.css");
const SCRIPT: &str = include_str!("../../../manifests/board/board.js");

impl Board<'_> {
    /// A `live` page asks for itself again every minute.
    pub(crate) fn page(&self, snapshot: &Snapshot, is_live: bool) -> String {
        // A browser hashes them with LF, whatever a checkout has made of these files.
        let [style, script] = [STYLE, SCRIPT].map(|text| text.replace('\r', ""));
        let [style_hash, script_hash] =
            [&style, &script].map(|text| STANDARD.encode(Sha256::digest(text)));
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
        let (tone, headline) = headline(snapshot);
        html! {
            section class={ "summary " (tone) } {
                h1 { (headline) }
                p.quiet { "As of " (local(snapshot.at)) }
                (self.next_actions(snapshot))
            }
            @if let Some(nights) = &snapshot.nights {
                section #nights { h2 { "Nights" } (self.part(nights, |it| self.nights(it))) }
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
                section #releases { h2 { "Releases" } (self.releases(snapshot)) }
            }
            section #lanes { h2 { "Lanes" } (self.lanes(snapshot)) }
        }
    }

    /// The first is the one to take.
    fn next_actions(&self, snapshot: &Snapshot) -> Markup {
        let (nights, status) = (read(&snapshot.nights), read(&snapshot.status));
        let mut commands = Vec::from_iter(nights.and_then(|it| it.next.as_ref()));
        let publishers = status.iter().flat_map(|it| &it.publishers).map(|it| &it.next);
        for command in publishers
            .chain(status.iter().flat_map(|it| &it.publications).map(|it| &it.next))
            .flatten()
        {
            commands.extend((!commands.contains(&command)).then_some(command));
        }
        let decision = snapshot.decision.as_ref().filter(|it| it.decision != Verdict::NoWork);
        let (first, more) = commands.split_at(commands.len().min(4));
        html! {
            @if !commands.is_empty() || decision.is_some() {
                h2 { "Next" }
                ul.next {
                    @for command in first { li { code { (command) } } }
                    @if let Some(decision) = decision { li { (self.shown(&decision.next_action)) } }
                }
                @if !more.is_empty() {
                    details #more { summary { "and " (more.len()) " more" } ul.next { @for command in more { li { code { (command) } } } } }
                }
            }
        }
    }

    fn part<T>(&self, source: &Source<T>, show: impl FnOnce(&T) -> Markup) -> Markup {
        source.get().map_or_else(|reason| html! { p.unavailable { (badge("warn", "unavailable")) " " (self.shown(reason)) } }, show)
    }
}

fn read<T>(source: &Option<Source<T>>) -> Option<&T> {
    source.as_ref()?.get().ok()
}

/// The worst that there is to say, and its colour.
fn headline(snapshot: &Snapshot) -> (&'static str, String) {
    let (nights, status) = (read(&snapshot.nights), read(&snapshot.status));
    let rows = nights.iter().flat_map(|it| &it.rows).filter(|row| row.is_enabled && !row.is_stage);
    let failing = Vec::from_iter(rows.filter(|row| row.failed_in_a_row > 0));
    let publishers = || status.iter().flat_map(|it| &it.publishers);
    let mut publications = publishers()
        .flat_map(|it| &it.publications)
        .chain(status.iter().flat_map(|it| &it.publications));
    let waiting = publishers().filter(|it| !it.waiting.is_empty()).count();
    let is_unread = (snapshot.nights.is_some() && nights.is_none())
        || (snapshot.status.is_some() && status.is_none())
        || snapshot.lineages.values().any(|it| it.get().is_err())
        || snapshot.lanes.as_ref().is_some_and(|it| it.work.get().is_err());
    let is_broken = |lineage: &Source<std::rc::Rc<super::Lineage>>| {
        lineage.get().is_ok_and(|it| !it.history.is_intact())
    };
    match (nights.and_then(|it| it.last).map(|(_, state)| state), &failing[..]) {
        (Some(NightState::Incomplete), _) => ("bad", "The last night ended early".to_owned()),
        (_, [row]) if row.failed_in_a_row > 1 => {
            ("bad", format!("{} has failed {} nights running", row.id, row.failed_in_a_row))
        }
        (_, [row]) => ("bad", format!("{} failed in the last night", row.id)),
        (_, [_, ..]) => ("bad", format!("{} publishers failed in the last night", failing.len())),
        (Some(NightState::Failed), _) => ("bad", "The last night failed".to_owned()),
        _ if publications.any(|it| it.holder.is_none()) => {
            ("warn", "A publication has stopped".to_owned())
        }
        _ if snapshot.lineages.values().any(is_broken) => {
            ("bad", "A history of releases is not intact".to_owned())
        }
        _ if is_unread => ("warn", "Some of this could not be read".to_owned()),
        _ if snapshot.decision.as_ref().is_some_and(|it| it.decision == Verdict::OwnerAction) => {
            ("warn", "A lane needs a person".to_owned())
        }
        (Some(NightState::Running), _) => ("info", "A night is running".to_owned()),
        (Some(NightState::Dispatched), _) => {
            ("info", "A night is waiting to be collected".to_owned())
        }
        _ if waiting > 0 => {
            ("info", format!("A ticket waits for {}", counted(waiting as i64, "publisher")))
        }
        _ => ("good", "Nothing has failed, and nothing is stuck".to_owned()),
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
