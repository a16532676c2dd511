//! The controller: one decision from an overview. It acts in neither mode.

use std::{
    fmt,
    io::{BufRead, BufReader, Write},
    path::Path,
};

use clap::ValueEnum;
use serde::Serialize;
use serde_json::{Value, json};

use super::{Audit, LaneId, Overview, PullView, Work};
use crate::{
    documents::{Repository, Time},
    error::Result,
    services::issues::{ChecksState, GATE, StatusState, Trunk},
    system::disk,
};

#[derive(Clone, Copy, Default, PartialEq, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Mode {
    #[default]
    DryRun,
    /// Also require all that merging without a person would need
    Promoted,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Verdict {
    OwnerAction,
    BlockedAudit,
    DraftPr,
    FailingCheck,
    NotMergeable,
    ReadyToMerge,
    DispatchBuilder,
    WaitingForEvidence,
    NoWork,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&crate::documents::text::word(self))
    }
}

#[derive(Serialize)]
pub(crate) struct Decision {
    pub(crate) decision: Verdict,
    pub(crate) event: &'static str,
    pub(crate) mode: Mode,
    /// The issue that it is about, if it is about one.
    pub(crate) issue: Option<u32>,
    pub(crate) lane: Option<LaneId>,
    /// With its audits and its gate.
    pub(crate) pull: Option<PullView>,
    pub(crate) next_action: String,
}

/// Rows that come later give way to earlier ones, and within a row a higher number to a lower.
const DISPATCH_ROW: u8 = 5;

impl Decision {
    pub(crate) fn new(overview: &Overview, mode: Mode) -> Self {
        // Only a promoted controller needs the default branch's rules.
        let trunk = (mode == Mode::Promoted).then(|| overview.main.get()).transpose();
        match overview.work.get().and_then(|work| Ok((work, trunk?))) {
            Ok((work, trunk)) => Self::of(work, trunk),
            Err(reason) => {
                Self::plain(Verdict::OwnerAction, mode, format!("Let lexops read GitHub: {reason}"))
            }
        }
    }

    /// With `trunk`, the mode is `promoted`.
    pub(super) fn of(work: &Work, trunk: Option<&Trunk>) -> Self {
        let mode = if trunk.is_some() { Mode::Promoted } else { Mode::DryRun };
        let pulls = work.pulls.iter().map(|pull| {
            let (row, verdict, action) = judge(pull, trunk);
            let (lane, about) = (pull.builders.first().cloned(), Some(pull.clone()));
            ((row, pull.number), Self { lane, pull: about, ..Self::plain(verdict, mode, action) })
        });
        let issues = work.lanes.iter().filter(|lane| lane.wip < lane.cap).filter_map(|view| {
            let (number, lane) = (*view.ready.first()?, &view.lane);
            let plain = Self::plain(
                Verdict::DispatchBuilder,
                mode,
                format!("Run `lexops lanes dispatch`, for #{number} and the lane {lane}."),
            );
            Some((
                (DISPATCH_ROW, number),
                Self { issue: Some(number), lane: Some(lane.clone()), ..plain },
            ))
        });
        let idle = match work.owners_issues.first() {
            Some(number) => format!("#{number} waits for the owner."),
            None => "No pull request is open, and no lane can take an issue.".to_owned(),
        };
        let first = pulls.chain(issues).min_by_key(|(rank, _)| *rank);
        first.map_or_else(|| Self::plain(Verdict::NoWork, mode, idle), |it| it.1)
    }

    fn plain(decision: Verdict, mode: Mode, next_action: String) -> Self {
        let event = match decision {
            Verdict::OwnerAction => "owner_intervention",
            Verdict::ReadyToMerge => "merge_decision",
            Verdict::NoWork => "queue_state_snapshot",
            _ => "controller_decision",
        };
        Self { decision, event, mode, issue: None, lane: None, pull: None, next_action }
    }

    /// Appends one line of JSON.
    pub(crate) fn record(
        &self,
        file: &Path,
        repository: Option<&Repository>,
        at: Time,
    ) -> Result<()> {
        let mut event = json!(self);
        for (key, value) in [
            ("schema", json!("lexops-lane-event/1")),
            ("at", json!(at)),
            ("repository", json!(repository)),
        ] {
            event[key] = value;
        }
        if file.is_file() {
            disk::require_replaceable(file, "a log of JSON lines", |path| {
                let first = std::fs::File::open(path).map(|it| BufReader::new(it).lines().next());
                matches!(first, Ok(Some(Ok(line))) if line.parse::<Value>().is_ok_and(|it| it.is_object()))
            })?;
        }
        fs_err::create_dir_all(disk::parent(file))?;
        let mut file = fs_err::OpenOptions::new().append(true).create(true).open(file)?;
        Ok(file.write_all(format!("{event}\n").as_bytes())?)
    }
}

/// The first row that a pull request matches.
fn judge(pull: &PullView, trunk: Option<&Trunk>) -> (u8, Verdict, String) {
    use Verdict::*;
    let (number, has) = (pull.number, |state| pull.audits.values().any(|&it| it == state));
    let is_proved = !has(Audit::Needed)
        && pull.checks <= ChecksState::Passed
        && pull.is_behind_or_conflicted.is_some();
    let (row, verdict, action) = match () {
        () if pull.needs_owner => (1, OwnerAction, "waits for the owner".to_owned()),
        () if pull.builders.len() > 1 => {
            (1, OwnerAction, "is labelled for several lanes; leave one".to_owned())
        }
        () if pull.lacks_auditor => (
            1,
            OwnerAction,
            "has no independent auditor; review it, or let another lane audit".to_owned(),
        ),
        () if has(Audit::Blocked) => {
            (2, BlockedAudit, "was blocked by an audit; its lane owes a fix".to_owned())
        }
        () if pull.is_draft => (2, DraftPr, "is a draft; finish it".to_owned()),
        () if pull.checks == ChecksState::Failed => {
            (2, FailingCheck, "has a failing check; mend that".to_owned())
        }
        () if pull.is_behind_or_conflicted == Some(true) => {
            (2, NotMergeable, "is behind its base, or in conflict with it; update it".to_owned())
        }
        () if !is_proved => (6, WaitingForEvidence, "is waiting for audits or checks".to_owned()),
        () => match trunk.and_then(|trunk| hindrance(pull, trunk)) {
            Some(hindrance) => (3, OwnerAction, format!("has passed, but {hindrance}")),
            None if pull.audits.is_empty() => {
                (4, ReadyToMerge, "has had no audit, and no check has failed; review it".to_owned())
            }
            None => (4, ReadyToMerge, "has passed its audits and checks; merge it".to_owned()),
        },
    };
    (row, verdict, format!("#{number} {action}."))
}

/// Why a pull request could not safely be merged without a person.
fn hindrance(pull: &PullView, trunk: &Trunk) -> Option<String> {
    let needs = [
        (pull.posted_gate == Some(StatusState::Success), format!("{GATE} is not green")),
        (trunk.requires_gate, format!("the default branch does not require {GATE}")),
        (trunk.allows_auto_merge, "auto-merge is off".to_owned()),
        (trunk.can_merge, "this token cannot merge".to_owned()),
    ];
    needs.into_iter().find(|(is_met, _)| !is_met).map(|(_, hindrance)| hindrance)
}
