//! The top of the page: the worst that there is to say, all else that needs attention, and what to
//! do next.

use maud::{Markup, html};

use super::{command, local, prose};
use crate::{
    lanes::Verdict,
    operate::{
        board::{Board, Snapshot, findings::Finding},
        status::Next,
    },
};

/// Further ones are folded away.
const OPEN_COMMANDS: usize = 4;

impl Board<'_> {
    pub(super) fn summary(&self, snapshot: &Snapshot) -> Markup {
        let (findings, commands) = (snapshot.findings(), self.runnable(snapshot));
        let (first, more) = commands.split_at(commands.len().min(OPEN_COMMANDS));
        let decision = snapshot
            .decision
            .as_ref()
            .filter(|it| it.decision != Verdict::NoWork || snapshot.waits_for_owner());
        let (tone, headline) =
            findings.first().map_or_else(|| all_is_well(snapshot), |it| (it.tone, &it.words));
        html! {
            section #summary class={ "summary " (tone) } {
                h1 { (headline) }
                div #why { @if let Some(worst) = findings.first() { (self.details(worst)) } }
                p.quiet #as-of { "As of " (local(snapshot.at)) }
                @if findings.len() > 1 {
                    ul.findings #findings { @for it in &findings[1..] { li class=(it.tone) { b { (it.words) } (self.details(it)) } } }
                }
                @if !commands.is_empty() || decision.is_some() {
                    h2 { "Next" small { (self.place()) } }
                    ul.next #next {
                        @for next in first { li { (command(next)) } }
                        @if let Some(decision) = decision { li { (self.shown(&decision.next_action)) } }
                    }
                }
                @if !more.is_empty() {
                    details #more {
                        summary { "and " (more.len()) " more" }
                        ul.next { @for next in more { li { (command(next)) } } }
                    }
                }
            }
        }
    }

    fn details(&self, finding: &Finding) -> Markup {
        html! { @for detail in &finding.details { p { (prose(&self.shown(detail))) } } }
    }

    /// The commands that run exactly as they are shown. One that a person must fill in is shown
    /// beside the thing that it is about.
    fn runnable(&self, snapshot: &Snapshot) -> Vec<String> {
        let mut all = Vec::new();
        for pointer in snapshot.status().iter().flat_map(|it| it.pointers()) {
            all.extend(pointer.alteration().map(|it| Next::new(it.repair)));
            all.extend(pointer.renewal());
        }
        all.extend(snapshot.nights().and_then(|it| it.next.as_ref()).map(Next::new));
        if let Some(status) = snapshot.status() {
            all.extend(status.publishers.iter().filter_map(|it| it.next.clone()));
            all.extend(status.publications.iter().filter_map(|it| it.next.clone()));
            all.extend(status.staged.iter().map(|it| it.next.clone()));
        }
        let mut commands = Vec::new();
        for next in all.iter().filter(|it| it.blanks().is_empty()).map(Next::to_string) {
            // It would fail with a path hidden, and `status` prints it whole.
            let next = if self.shown(&next) == next { next } else { "lexops status".to_owned() };
            if !commands.contains(&next) {
                commands.push(next);
            }
        }
        commands
    }

    /// A command, with what a person must put into it first.
    pub(super) fn step(&self, next: &Next) -> Markup {
        let (whole, shown) = (next.to_string(), self.shown(&next.to_string()));
        html! {
            p { (command(&shown)) }
            @for (word, meaning) in next.blanks() { p { "For " var { (word) } ", put " (meaning) "." } }
            @if shown != whole { p { "A path of this machine is hidden here. " code { "lexops status" } " shows it." } }
        }
    }

    /// Where the commands must be run, since some have relative paths.
    fn place(&self) -> String {
        let here = std::env::current_dir().unwrap_or_default();
        match here.strip_prefix(&self.project.root).ok().filter(|it| it.iter().count() > 0) {
            Some(folder) => format!("in the project's folder {}", folder.display()),
            None => "in the project's folder".to_owned(),
        }
    }
}

fn all_is_well(snapshot: &Snapshot) -> (&'static str, &'static str) {
    match snapshot.status().filter(|_| snapshot.nights.is_none() && snapshot.lanes.is_none()) {
        Some(status) if status.channels.is_empty() => ("calm", "No channel names a release yet"),
        Some(_) => ("good", "Every channel's release verifies"),
        None => ("good", "Nothing has failed, and nothing is stuck"),
    }
}
