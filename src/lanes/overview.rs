//! The lanes at a glance. It holds metadata only: no title, body, comment, diff or output.

use std::{collections::BTreeMap, path::Path};

use serde::Serialize;

use super::{Audit, LaneId, LaneSettings, Lanes, LeaseView, Snapshot, audits::Review, queue::Skip};
use crate::{
    documents::{Commit, Repository},
    error::Result,
    services::{
        issues::{Checked, ChecksState, Pull, RecentRun, StatusState, Trunk},
        processes::Processes,
    },
};

const RECENT_RUNS: usize = 8;

/// What could not be read is never shown as empty.
#[derive(Serialize)]
#[serde(untagged)]
pub(crate) enum Reading<T> {
    Read(T),
    Unavailable { unavailable: String },
}

impl<T> From<Result<T>> for Reading<T> {
    fn from(result: Result<T>) -> Self {
        match result {
            Ok(value) => Self::Read(value),
            Err(error) => {
                let hint = error.hint().map(|hint| format!(" ({hint})")).unwrap_or_default();
                Self::Unavailable { unavailable: format!("{error}{hint}") }
            }
        }
    }
}

impl<T> Reading<T> {
    pub(crate) fn get(&self) -> Result<&T, &str> {
        match self {
            Self::Read(value) => Ok(value),
            Self::Unavailable { unavailable } => Err(unavailable),
        }
    }
}

#[derive(Serialize)]
pub(crate) struct Overview {
    /// Null when none is known.
    pub(crate) repository: Option<Repository>,
    /// Where its pages are.
    pub(crate) url: Option<String>,
    pub(crate) work: Reading<Work>,
    pub(crate) main: Reading<Trunk>,
    /// Of the workflows that lexops generates, newest first.
    pub(crate) runs: Reading<Vec<RecentRun>>,
    pub(crate) lease: LeaseView,
    pub(crate) processes: Vec<LocalProcess>,
}

#[derive(Serialize)]
pub(crate) struct Work {
    pub(crate) lanes: Vec<LaneView>,
    /// Lowest number first, and without those from forks.
    pub(crate) pulls: Vec<PullView>,
    /// The issues that have an owner label.
    pub(crate) owners_issues: Vec<u32>,
    /// Ready, with no label of a configured lane.
    pub(crate) unclaimed: Vec<u32>,
}

#[derive(Serialize)]
pub(crate) struct LaneView {
    pub(crate) lane: LaneId,
    pub(crate) wip: u32,
    pub(crate) cap: u32,
    /// The issues that no label, assignee or pull request holds. Their text has not been read.
    pub(crate) ready: Vec<u32>,
    pub(crate) dispatched: Vec<u32>,
    /// Those that something else holds.
    pub(crate) held: Vec<u32>,
}

#[derive(Clone, Serialize)]
pub(crate) struct PullView {
    pub(crate) number: u32,
    pub(crate) builders: Vec<LaneId>,
    pub(crate) branch: String,
    pub(crate) head: Commit,
    pub(crate) labels: Vec<String>,
    pub(crate) is_draft: bool,
    pub(crate) needs_owner: bool,
    pub(crate) lacks_auditor: bool,
    pub(crate) audits: BTreeMap<LaneId, Audit>,
    /// As the rules give it.
    pub(crate) gate: StatusState,
    /// As the last cycle set it.
    pub(crate) posted_gate: Option<StatusState>,
    pub(crate) checks: ChecksState,
    /// Null while GitHub is still working that out.
    pub(crate) is_behind_or_conflicted: Option<bool>,
}

/// Known by its arguments, which are not shown.
#[derive(Serialize)]
pub(crate) struct LocalProcess {
    pub(crate) pid: u32,
    /// `board`, `dispatch`, `runner`, or `lane NAME`.
    pub(crate) kind: String,
}

impl Overview {
    /// `lanes` is an error when there is no repository, or no token. `workflows` are file names.
    pub(crate) async fn read(
        lanes: Result<Lanes<'_>>,
        settings: &LaneSettings,
        cap: u32,
        workflows: &[&str],
        lease: LeaseView,
    ) -> Self {
        let lanes = || lanes.as_ref().map_err(Clone::clone);
        let (work, main, runs) = futures::join!(
            async { lanes()?.work(cap).await },
            async { lanes()?.tracker.trunk().await },
            async { lanes()?.tracker.recent_runs().await },
        );
        let is_ours = |run: &RecentRun| workflows.contains(&run.file());
        let tracker = lanes().ok().map(|it| &it.tracker);
        Self {
            repository: tracker.map(|it| it.repository.clone()),
            url: tracker.map(|it| format!("{}/{}", it.github.web_origin(), it.repository)),
            work: work.into(),
            main: main.into(),
            runs: runs
                .map(|runs| runs.into_iter().filter(is_ours).take(RECENT_RUNS).collect())
                .into(),
            processes: local_processes(settings),
            lease,
        }
    }
}

impl Lanes<'_> {
    async fn work(&self, cap: u32) -> Result<Work> {
        let snapshot = self.snapshot(&self.tracker.access().await?).await?;
        let checked =
            if snapshot.pulls.is_empty() { BTreeMap::new() } else { self.tracker.checks().await? };
        Ok(snapshot.work(&checked, cap))
    }
}

impl Snapshot<'_> {
    pub(super) fn work(&self, checked: &BTreeMap<u32, Checked>, cap: u32) -> Work {
        let lane = |lane: &LaneId| {
            let (ready, dispatched, held) = Default::default();
            let mut view =
                LaneView { lane: lane.clone(), wip: self.wip(lane), cap, ready, dispatched, held };
            for issue in self.candidates(lane) {
                match self.skips(issue).next().filter(|&reason| reason <= Skip::HasPr) {
                    None => view.ready.push(issue.number),
                    Some(Skip::Dispatched | Skip::HasPr) => view.dispatched.push(issue.number),
                    Some(_) => view.held.push(issue.number),
                }
            }
            view
        };
        let owners = self.issues.iter().filter(|issue| self.settings.labels.is_owners(issue));
        Work {
            lanes: self.settings.lane.keys().map(lane).collect(),
            pulls: self
                .own_pulls()
                .map(|pull| view(pull, self.review(pull), checked.get(&pull.item.number)))
                .collect(),
            unclaimed: self.unclaimed(),
            owners_issues: owners.map(|issue| issue.number).collect(),
        }
    }
}

fn view(pull: &Pull, review: Review, checked: Option<&Checked>) -> PullView {
    // A push may have come between the two reads.
    let checked = checked.filter(|it| it.head == pull.head);
    PullView {
        number: pull.item.number,
        branch: pull.branch.clone(),
        head: pull.head.clone(),
        labels: pull.item.labels.clone(),
        is_draft: pull.is_draft,
        needs_owner: review.is_owners,
        lacks_auditor: review.lacks_auditor(),
        gate: review.gate().state,
        posted_gate: checked.and_then(|it| it.gate.as_ref()).map(|gate| gate.state),
        checks: checked.map_or(ChecksState::Pending, |it| it.checks),
        is_behind_or_conflicted: checked.and_then(|it| it.is_behind_or_conflicted),
        builders: review.builders,
        audits: review.audits,
    }
}

fn local_processes(settings: &LaneSettings) -> Vec<LocalProcess> {
    let stem = |program: &str| Path::new(program).file_stem().map(ToOwned::to_owned);
    let kind = |words: &[String]| {
        let (program, rest) = words.split_first()?;
        if stem(program)? == "lexops" {
            let ours = [
                (["board", "serve"], "board"),
                (["lanes", "dispatch"], "dispatch"),
                (["lanes", "run"], "runner"),
            ];
            return ours
                .iter()
                .find(|(pair, _)| rest.windows(2).any(|it| it == pair))
                .map(|(_, kind)| kind.to_string());
        }
        let runs = |command: &[String]| {
            command
                .split_first()
                .is_some_and(|(first, more)| stem(first) == stem(program) && rest.starts_with(more))
        };
        settings
            .lane
            .iter()
            .find(|(_, lane)| runs(&lane.command))
            .map(|(id, _)| format!("lane {id}"))
    };
    let mut found = Vec::from_iter(
        Processes::now().iter().flat_map(Processes::commands).filter_map(|(pid, words)| {
            let words =
                Vec::from_iter(words.iter().map(|word| word.to_string_lossy().into_owned()));
            Some(LocalProcess { pid, kind: kind(&words)? })
        }),
    );
    found.sort_by_key(|process| process.pid);
    found
}
