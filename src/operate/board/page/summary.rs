//! The top of the page: the worst that there is to say, and what to do next.

use maud::{Markup, html};

use super::{command, local, read};
use crate::{
    documents::{PublisherId, text::counted},
    fleet::night::history::{NightState, overdue_days},
    lanes::Verdict,
    operate::board::{Board, Snapshot},
};

/// Further ones are folded away.
const OPEN_COMMANDS: usize = 4;

impl Board<'_> {
    pub(super) fn summary(&self, snapshot: &Snapshot) -> Markup {
        let (nights, status) = (read(&snapshot.nights), read(&snapshot.status));
        let mut commands = Vec::from_iter(nights.and_then(|it| it.next.as_ref()));
        let publishers = status.iter().flat_map(|it| &it.publishers).map(|it| &it.next);
        let publications = status.iter().flat_map(|it| &it.publications).map(|it| &it.next);
        for next in publishers.chain(publications).flatten() {
            commands.extend((!commands.contains(&next)).then_some(next));
        }
        let (first, more) = commands.split_at(commands.len().min(OPEN_COMMANDS));
        let decision = snapshot
            .decision
            .as_ref()
            .filter(|it| it.decision != Verdict::NoWork || waits_for_owner(snapshot));
        let (tone, headline) = headline(snapshot);
        html! {
            section class={ "summary " (tone) } {
                h1 { (headline) }
                p.quiet { "As of " (local(snapshot.at)) }
                @if !commands.is_empty() || decision.is_some() {
                    h2 { "Next" }
                    ul.next {
                        @for next in first { li { (command(&self.shown(next))) } }
                        @if let Some(decision) = decision { li { (self.shown(&decision.next_action)) } }
                    }
                }
                @if !more.is_empty() {
                    details #more {
                        summary { "and " (more.len()) " more" }
                        ul.next { @for next in more { li { (command(&self.shown(next))) } } }
                    }
                }
            }
        }
    }
}

fn waits_for_owner(snapshot: &Snapshot) -> bool {
    let work = snapshot.lanes.as_ref().and_then(|it| it.work.get().ok());
    work.is_some_and(|work| !work.owners_issues.is_empty())
}

/// With its colour.
fn headline(snapshot: &Snapshot) -> (&'static str, String) {
    use {NightState::*, Verdict::*};
    let (nights, status) = (read(&snapshot.nights), read(&snapshot.status));
    let rows = nights.iter().flat_map(|it| &it.rows).filter(|row| row.is_enabled && !row.is_stage);
    let failure = match Vec::from_iter(rows.filter(|row| row.failed_in_a_row > 0))[..] {
        [] => None,
        [row] if row.failed_in_a_row == 1 => Some(format!("{} failed in the last night", row.id)),
        [row] => Some(format!("{} has failed {} nights running", row.id, row.failed_in_a_row)),
        ref rows => Some(format!("{} publishers failed in the last night", rows.len())),
    };
    let (run, night) = nights.and_then(|it| it.last).unzip();
    let days = run.and_then(|run| overdue_days(run, snapshot.at));

    let publishers = || status.iter().flat_map(|it| &it.publishers);
    let others = status.iter().flat_map(|it| &it.publications);
    let has_stopped =
        publishers().flat_map(|it| &it.publications).chain(others).any(|it| it.holder.is_none());
    let is_blocked = publishers().any(|it| it.is_blocked());
    let waiting = publishers().filter(|it| !it.waiting.is_empty()).count() as i64;
    // A publication that has not ended looks like a pointer that was moved back.
    let is_publishing =
        |id: &PublisherId| publishers().any(|it| it.id == *id && !it.publications.is_empty());
    let mut lineages = snapshot.lineages.iter().filter(|(id, _)| !is_publishing(id));
    let is_broken = lineages.any(|(_, it)| it.get().is_ok_and(|it| !it.history.is_intact()));
    let is_invalid = status
        .iter()
        .flat_map(|it| &it.channels)
        .any(|it| it.verified == Some(false) || !it.altered.is_empty());
    let is_unread = (snapshot.nights.is_some() && nights.is_none())
        || (snapshot.status.is_some() && status.is_none())
        || snapshot.lineages.values().any(|it| it.get().is_err())
        || snapshot.lanes.as_ref().is_some_and(|it| it.work.get().is_err());
    let verdict = snapshot.decision.as_ref().map(|it| it.decision);

    let (overdue, awaited) = (
        format!("No night has run for {} days", days.unwrap_or_default()),
        format!("A ticket waits for {}", counted(waiting, "publisher")),
    );
    let all = [
        (is_broken, "bad", "A history of releases is not intact"),
        (is_invalid, "bad", "A channel's release does not verify"),
        (night == Some(Incomplete), "bad", "The last night ended early"),
        (failure.is_some(), "bad", failure.as_deref().unwrap_or_default()),
        (night == Some(Failed), "bad", "The last night failed"),
        (days.is_some(), "warn", &overdue),
        (has_stopped, "warn", "A publication has stopped"),
        (is_blocked, "warn", "A ticket cannot be published"),
        (is_unread, "warn", "Some of this could not be read"),
        (
            verdict == Some(OwnerAction) || waits_for_owner(snapshot),
            "warn",
            "A lane needs a person",
        ),
        (
            matches!(verdict, Some(BlockedAudit | FailingCheck | NotMergeable)),
            "warn",
            "A pull request is held up",
        ),
        (night == Some(Running), "info", "A night is running"),
        (night == Some(Dispatched), "info", "A night is waiting to be collected"),
        (waiting > 0, "info", &awaited),
    ];
    let (_, tone, words) = all.into_iter().find(|it| it.0).unwrap_or((
        true,
        "good",
        "Nothing has failed, and nothing is stuck",
    ));
    (tone, words.to_owned())
}
