//! Verdicts on pull requests, the labels that mirror them, fix rounds, and the gate.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{LaneId, Snapshot, Step, lane_document, marker::Marker, snapshot::set_label};
use crate::{
    error::listed,
    services::issues::{Change, Checked, CommitStatus, Pull, StatusState},
};

/// One auditor's state, for one head.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Audit {
    Needed,
    Pass,
    Blocked,
}

/// All that the gate depends on.
pub(super) struct Review {
    pub(super) builders: Vec<LaneId>,
    /// Those that are required.
    pub(super) audits: BTreeMap<LaneId, Audit>,
    pub(super) is_owners: bool,
}

impl Review {
    pub(super) fn with(&self, state: Audit) -> Vec<&LaneId> {
        self.audits.iter().filter(|(_, it)| **it == state).map(|(lane, _)| lane).collect()
    }

    pub(super) fn lacks_auditor(&self) -> bool {
        !self.builders.is_empty() && self.audits.is_empty()
    }

    pub(super) fn gate(&self) -> CommitStatus {
        use StatusState::*;
        let (blocked, needed) = (self.with(Audit::Blocked), self.with(Audit::Needed));
        let (state, description) = match () {
            () if self.builders.len() > 1 => {
                (Failure, "It is labelled for several lanes".to_owned())
            }
            () if self.is_owners => (Pending, "Waiting for the owner".to_owned()),
            () if !blocked.is_empty() => {
                (Failure, format!("Blocked by the audit of {}", listed(blocked)))
            }
            () if self.lacks_auditor() => (Failure, "No other lane audits this lane".to_owned()),
            () if !needed.is_empty() => {
                (Pending, format!("Waiting for the audit of {}", listed(needed)))
            }
            () => (Success, "Every required audit has passed".to_owned()),
        };
        // GitHub takes no more.
        CommitStatus { state, description: Some(format!("{description:.140}")) }
    }
}

impl Snapshot<'_> {
    /// By its labels. With none, the lane that its branch implies.
    pub(super) fn builders_of(&self, pull: &Pull) -> Vec<LaneId> {
        match self.settings.labels.builders_of(&pull.item) {
            none if none.is_empty() => {
                self.settings.lane_of_branch(&pull.branch).into_iter().cloned().collect()
            }
            labelled => labelled,
        }
    }

    pub(super) fn review(&self, pull: &Pull) -> Review {
        let builders = self.builders_of(pull);
        // Relabelling a pull request does not let the lane that pushed it audit it.
        let pusher = self.settings.lane_of_branch(&pull.branch);
        let auditors = self
            .settings
            .lane
            .iter()
            .filter(|(id, lane)| lane.audits && !builders.contains(id) && pusher != Some(id));
        let audits = auditors.map(|(lane, _)| (lane.clone(), self.verdict(pull, lane))).collect();
        Review { builders, audits, is_owners: self.settings.labels.is_owners(&pull.item) }
    }

    /// The latest for the current head.
    fn verdict(&self, pull: &Pull, lane: &LaneId) -> Audit {
        let said = |comment: &str| {
            let says = |passes| Marker::Audit { lane, head: &pull.head, passes }.opens(comment);
            says(true).then_some(Audit::Pass).or(says(false).then_some(Audit::Blocked))
        };
        self.trusted_comments(&pull.item).rev().find_map(said).unwrap_or(Audit::Needed)
    }

    pub(super) fn upkeep(&self) -> Vec<Step> {
        let (labels, mut steps) = (&self.settings.labels, Vec::new());
        for pull in self.own_pulls() {
            let (item, review) = (&pull.item, self.review(pull));
            steps.extend(review.builders.iter().filter_map(|lane| {
                set_label(item, labels.builder(lane), true, "its branch is that lane's")
            }));
            for (lane, _) in self.settings.lane.iter().filter(|(_, lane)| lane.audits) {
                let why = format!("the audit of {lane}");
                let mirror = |state| {
                    set_label(
                        item,
                        labels.audit(lane, state),
                        review.audits.get(lane) == Some(&state),
                        &why,
                    )
                };
                steps.extend(
                    [Audit::Needed, Audit::Pass, Audit::Blocked].into_iter().filter_map(mirror),
                );
            }
            if let ([builder], false) = (&review.builders[..], review.is_owners) {
                steps.extend(
                    review
                        .with(Audit::Blocked)
                        .into_iter()
                        .filter_map(|auditor| self.fix_round(pull, builder, auditor)),
                );
            }
        }
        steps
    }

    fn fix_round(&self, pull: &Pull, builder: &LaneId, auditor: &LaneId) -> Option<Step> {
        let (head, mention) = (&pull.head, self.settings.mention(builder));
        let text = format!(
            "{mention}The audit of `{auditor}` has blocked {head}. The lane `{builder}` is to mend that on this branch, as `{}` says.",
            lane_document(builder)
        );
        self.say_once(
            &pull.item,
            &Marker::FixRound { auditor, head },
            &text,
            &format!("a fix round for {builder}"),
        )
    }

    /// A status belongs to a commit, so pull requests that share a head get the worst of their gates.
    pub(super) fn gates(&self, checked: &BTreeMap<u32, Checked>) -> Vec<Step> {
        let mut all = Vec::from_iter(self.own_pulls().map(|pull| (pull, self.review(pull).gate())));
        all.sort_by_key(|(pull, gate)| (&pull.head, std::cmp::Reverse(gate.state)));
        all.dedup_by_key(|(pull, _)| &pull.head);
        all.sort_by_key(|(pull, _)| pull.item.number);
        let step = |(pull, status): (&Pull, CommitStatus)| {
            let (number, head) = (pull.item.number, pull.head.clone());
            let is_set = checked
                .get(&number)
                .is_some_and(|it| it.head == head && it.gate.as_ref() == Some(&status));
            let why = status.description.clone().unwrap_or_default().to_lowercase();
            (!is_set).then(|| Step::new(Change::SetGate { number, head, status }, &why))
        };
        all.into_iter().filter_map(step).collect()
    }
}
