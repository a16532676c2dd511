//! All that needs a reader's attention, the worst first. The first is the headline.
//!
//! What consumers get now comes first, then the last night, and only then the past. So an old fault
//! that nobody can mend never stands in front of a new one.

use super::Snapshot;
use crate::{
    documents::{Repository, Tag, text::counted},
    fleet::night::history::{NightState, overdue_days},
    inspect::{History, Problem, ProblemKind},
    lanes::Verdict,
    operate::status::PointerStatus,
};

pub(super) const QUARANTINE: &str = "A quarantined index failed its search benchmark. It is \
    published, but the application keeps semantic search off for it.";

pub(super) struct Finding {
    /// `bad`, `warn` or `info`.
    pub(super) tone: &'static str,
    pub(super) words: String,
    /// Why, and what to do.
    pub(super) details: Vec<String>,
}

fn finding(tone: &'static str, words: impl Into<String>) -> Finding {
    Finding { tone, words: words.into(), details: Vec::new() }
}

impl Finding {
    fn because(mut self, details: impl IntoIterator<Item = String>) -> Self {
        self.details.extend(details);
        self
    }
}

impl Snapshot {
    pub(super) fn findings(&self) -> Vec<Finding> {
        let pointers = self.status().into_iter().flat_map(|it| it.pointers());
        let mut all = Vec::from_iter(pointers.filter_map(|it| self.of_current(it)));
        all.extend(self.of_expiry());
        all.extend(self.of_last_night());
        all.extend(self.of_unread());
        all.extend(self.of_work());
        all.extend(self.of_past());
        all.sort_by_key(|it| ["bad", "warn", "info"].iter().position(|tone| *tone == it.tone));
        all
    }

    fn of_current(&self, pointer: &PointerStatus) -> Option<Finding> {
        let current = format!("The current {} release", pointer.owner);
        let problem = pointer.problem.as_ref().map(ToString::to_string);
        Some(match pointer.verified {
            Some(false) => {
                let words = match &pointer.repository {
                    Some(repository) if pointer.tag.is_none() => {
                        format!("The channels of {repository} do not verify")
                    }
                    _ => format!("{current} does not verify"),
                };
                finding("bad", words)
                    .because(problem)
                    .because([format!("To mend it: {}", pointer.remedy())])
            }
            None => finding("warn", format!("{current} could not be checked")).because(problem),
            Some(true) if pointer.is_quarantined() => {
                let histories = self.indexes.values().filter_map(|it| it.get().ok());
                let mut releases = histories.flat_map(|it| &it.history.releases);
                let release = releases.find(|it| Some(&it.tag) == pointer.tag.as_ref());
                let failures = release.into_iter().flat_map(|it| &it.benchmark_failures);
                let tone = if pointer.altered.is_empty() { "warn" } else { "bad" };
                finding(tone, format!("{current} is quarantined"))
                    .because([QUARANTINE.to_owned()])
                    .because(failures.take(3).map(|it| format!("The benchmark said: {it:.500}")))
                    .because(pointer.alteration().map(|it| it.what))
            }
            Some(true) => finding("bad", format!("{current} was altered"))
                .because([pointer.alteration()?.what]),
        })
    }

    fn of_expiry(&self) -> Option<Finding> {
        let due = self.status()?.channels.iter().filter(|it| it.needs_renewal);
        let first = due.min_by_key(|it| it.expires)?;
        let found = match first.expires? < self.at {
            true => finding("bad", "The channels have expired, so consumers refuse them"),
            false => finding("warn", "The channels will expire soon"),
        };
        Some(found.because(first.expiry_warning(self.at)))
    }

    fn of_last_night(&self) -> Vec<Finding> {
        let Some(nights) = self.nights() else { return Vec::new() };
        let Some((run, state)) = nights.last else { return Vec::new() };
        let rows = nights.rows.iter().filter(|row| row.is_enabled && !row.is_stage);
        let failing = Vec::from_iter(rows.filter(|row| row.failed_in_a_row > 0));
        let when = match failing.iter().all(|row| row.was_polled_last()) {
            true => "in the last night",
            false => "when last polled",
        };
        let failure = match (state, &failing[..]) {
            (NightState::Incomplete, _) => Some("The last night ended early".to_owned()),
            (NightState::Failed, []) => Some("The last night failed".to_owned()),
            (_, []) => None,
            (_, [row]) if row.failed_in_a_row == 1 => Some(format!("{} failed {when}", row.id)),
            (_, [row]) => {
                Some(format!("{} has failed {} nights running", row.id, row.failed_in_a_row))
            }
            (_, rows) => Some(format!("{} publishers failed {when}", rows.len())),
        };
        let overdue =
            overdue_days(run, self.at).map(|days| format!("No night has run for {days} days"));
        let under_way = match state {
            NightState::Running => Some("A night is running"),
            NightState::Dispatched => Some("A night is waiting to be collected"),
            _ => None,
        };
        let all = [("bad", failure), ("warn", overdue), ("info", under_way.map(str::to_owned))];
        all.into_iter().filter_map(|(tone, words)| Some(finding(tone, words?))).collect()
    }

    fn of_unread(&self) -> Option<Finding> {
        let mut contents =
            self.files.values().filter_map(|it| it.get().ok()).flat_map(|it| it.contents.values());
        let reason = (self.status.iter().find_map(|it| it.get().err()))
            .or(self.nights.iter().find_map(|it| it.get().err()))
            .or(self.indexes.values().find_map(|it| it.get().err()))
            .or(self.files.values().find_map(|it| it.get().err()))
            .or(contents.find_map(|it| it.tree.get().err()))
            .or(self.lanes.iter().find_map(|it| it.work.get().err()))?;
        Some(finding("warn", "Some of this could not be read").because([reason.to_owned()]))
    }

    fn of_work(&self) -> Vec<Finding> {
        use Verdict::*;
        let (status, verdict) = (self.status(), self.decision.as_ref().map(|it| it.decision));
        let unfinished = || status.iter().flat_map(|it| it.unfinished());
        let publishers = || status.iter().flat_map(|it| &it.publishers);
        let waiting = publishers().filter(|it| !it.waiting.is_empty()).count() as i64;
        let awaited = format!("A ticket waits for {}", counted(waiting, "publisher"));
        let is_staged = status.iter().flat_map(|it| &it.staged).any(|it| !it.is_left_over);
        let all = [
            (unfinished().any(|it| it.holder.is_none()), "warn", "A publication has stopped"),
            (publishers().any(|it| it.is_blocked()), "warn", "A ticket cannot be published"),
            (
                verdict == Some(OwnerAction) || self.waits_for_owner(),
                "warn",
                "A lane needs a person",
            ),
            (
                matches!(verdict, Some(BlockedAudit | FailingCheck | NotMergeable)),
                "warn",
                "A pull request is held up",
            ),
            (unfinished().any(|it| it.holder.is_some()), "info", "A publication is under way"),
            (is_staged, "info", "Staged files are waiting to be published"),
            (waiting > 0, "info", &awaited),
        ];
        all.into_iter().filter(|it| it.0).map(|(_, tone, words)| finding(tone, words)).collect()
    }

    pub(super) fn waits_for_owner(&self) -> bool {
        let work = self.lanes.as_ref().and_then(|it| it.work.get().ok());
        work.is_some_and(|work| !work.owners_issues.is_empty())
    }

    fn of_past(&self) -> Vec<Finding> {
        let indexes = self
            .indexes
            .iter()
            .filter_map(|(id, it)| Some((id.as_str(), &it.get().ok()?.history, None)));
        let files = self.files.iter().filter_map(|(name, it)| {
            let history = &it.get().ok()?.history;
            Some((name.as_str(), &history.checks, Some(&history.channels)))
        });
        let mut all = Vec::new();
        for (name, history, channels) in indexes.chain(files) {
            // A current release has a finding of its own, and a withdrawn one has been dealt with.
            let is_news = |tag: &Tag| {
                let mut current = self.status().into_iter().flat_map(|it| it.pointers());
                let is_it = |(repository, found): (&Repository, &Tag)| {
                    found == tag && channels.is_none_or(|it| it.repository == *repository)
                };
                channels.is_none_or(|it| it.withdrawal(tag).is_none())
                    && !current.any(|it| it.release().is_some_and(is_it))
            };
            let problems = Vec::from_iter(self.problems(history));
            let is_grave = |it: &&Problem| match it.kind {
                ProblemKind::Fork | ProblemKind::Rollback => true,
                ProblemKind::Altered => it.tags.iter().any(is_news),
                // Otherwise it is about the pointer, which the status has verified.
                ProblemKind::Gap => it.tags.is_empty() && self.status().is_none(),
            };
            // A gap between indexes names the release after it, which may well be the current one.
            let is_gap = |it: &&Problem| {
                it.kind == ProblemKind::Gap
                    && it.tags.iter().any(|tag| channels.is_none() || is_news(tag))
            };
            let unverified =
                history.unverified.iter().any(|it| it.tag.parse().is_ok_and(|tag| is_news(&tag)));
            if problems.iter().any(is_grave) {
                all.push(finding("bad", format!("The history of {name} is not intact")));
            } else if unverified || problems.iter().any(is_gap) {
                all.push(finding(
                    "warn",
                    format!("An earlier release of {name} is gone or does not verify"),
                ));
            }
            if let Some(channels) = channels {
                let empty =
                    channels.names().into_iter().filter(|it| channels.current(it).is_none());
                all.extend(empty.map(|it| {
                    let tone = if it.as_str() == crate::files::STABLE { "warn" } else { "info" };
                    finding(tone, format!("The channel {it} names no release"))
                }));
            }
        }
        all
    }

    /// Those of a history, apart from a pointer that is behind only because a publication is unfinished.
    pub(super) fn problems<'a>(&self, history: &'a History) -> impl Iterator<Item = &'a Problem> {
        let is_unfinished =
            |tag: &Tag| self.status().is_some_and(|it| it.unfinished().any(|it| it.tag == *tag));
        history.problems.iter().filter(move |it| {
            it.kind != ProblemKind::Rollback || !it.tags.first().is_some_and(is_unfinished)
        })
    }
}
