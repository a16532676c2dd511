//! The labels, under whatever names they have been given.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Audit, LaneId, LaneSettings};
use crate::services::issues::Item;

const LANE: &str = "<lane>";

/// The names of the labels. `<lane>` stands for a lane's id.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct Labels {
    /// The issue may be dispatched.
    pub(crate) ready: String,
    /// The one lane that owns an issue or a pull request.
    pub(crate) builder: String,
    /// It has been handed over.
    pub(crate) dispatched: String,
    /// It is held. A `*` at the end stands for anything.
    pub(crate) blocked_by: String,
    /// It waits for a person.
    pub(crate) needs_owner: String,
    /// That person is at it now.
    pub(crate) owner_sitting: String,
    pub(crate) audit_needed: String,
    pub(crate) audit_done: String,
    pub(crate) audit_blocked: String,
}

impl Default for Labels {
    fn default() -> Self {
        Self {
            ready: "tier:R".to_owned(),
            builder: "builder:<lane>".to_owned(),
            dispatched: "dispatched:<lane>".to_owned(),
            blocked_by: "blocked-by:*".to_owned(),
            needs_owner: "needs-owner".to_owned(),
            owner_sitting: "owner-sitting".to_owned(),
            audit_needed: "needs-<lane>-audit".to_owned(),
            audit_done: "<lane>-audit-done".to_owned(),
            audit_blocked: "<lane>-audit-blocked".to_owned(),
        }
    }
}

/// The lanes, configured or not, for which an item has a label of this form.
fn lanes_in(template: &str, item: &Item) -> Vec<LaneId> {
    let template = template.to_lowercase();
    let (before, after) = template.split_once(LANE).expect("that was validated");
    let lane = |label: &String| {
        label.to_lowercase().strip_prefix(before)?.strip_suffix(after)?.parse().ok()
    };
    item.labels.iter().filter_map(lane).collect()
}

impl Labels {
    pub(crate) fn builder(&self, lane: &LaneId) -> String {
        self.builder.replace(LANE, lane.as_str())
    }

    pub(crate) fn dispatched(&self, lane: &LaneId) -> String {
        self.dispatched.replace(LANE, lane.as_str())
    }

    pub(super) fn audit(&self, lane: &LaneId, state: Audit) -> String {
        let template = match state {
            Audit::Needed => &self.audit_needed,
            Audit::Pass => &self.audit_done,
            Audit::Blocked => &self.audit_blocked,
        };
        template.replace(LANE, lane.as_str())
    }

    pub(super) fn builders_of(&self, item: &Item) -> Vec<LaneId> {
        lanes_in(&self.builder, item)
    }

    pub(super) fn dispatched_to(&self, item: &Item) -> Vec<LaneId> {
        lanes_in(&self.dispatched, item)
    }

    pub(super) fn is_blocked(&self, item: &Item) -> bool {
        match self.blocked_by.to_lowercase().strip_suffix('*') {
            Some(start) => item.labels.iter().any(|it| it.to_lowercase().starts_with(start)),
            None => item.has(&self.blocked_by),
        }
    }

    pub(super) fn is_owners(&self, item: &Item) -> bool {
        item.has(&self.needs_owner) || item.has(&self.owner_sitting)
    }

    /// Each that the lanes use, with its colour and its meaning.
    pub(crate) fn all(&self, settings: &LaneSettings) -> Vec<(String, &'static str, String)> {
        let mut all = vec![
            (self.ready.clone(), "0e8a16", "May be dispatched".to_owned()),
            (self.needs_owner.clone(), "d93f0b", "Waits for a person".to_owned()),
            (self.owner_sitting.clone(), "fbca04", "That person is at it now".to_owned()),
        ];
        all.extend(
            (!self.blocked_by.ends_with('*'))
                .then(|| (self.blocked_by.clone(), "b60205", "Is held".to_owned())),
        );
        for (id, lane) in &settings.lane {
            all.push((self.builder(id), "1d76db", format!("Belongs to the lane {id}")));
            all.push((self.dispatched(id), "c5def5", format!("Was handed to the lane {id}")));
            let states = [
                (Audit::Needed, "fef2c0", "Awaits"),
                (Audit::Pass, "c2e0c6", "Has passed"),
                (Audit::Blocked, "b60205", "Has failed"),
            ];
            let audits = states.map(|(state, color, verb)| {
                (self.audit(id, state), color, format!("{verb} the audit of {id}"))
            });
            all.extend(audits.into_iter().filter(|_| lane.audits));
        }
        all
    }

    /// Those of [`Self::all`] that are not among `existing`.
    pub(crate) fn missing(
        &self,
        settings: &LaneSettings,
        existing: Vec<String>,
    ) -> Vec<(String, &'static str, String)> {
        let existing = Item { labels: existing, ..Item::default() };
        self.all(settings).into_iter().filter(|(label, ..)| !existing.has(label)).collect()
    }

    pub(super) fn validate(&self, settings: &LaneSettings) -> Result<(), String> {
        for template in [
            &self.builder,
            &self.dispatched,
            &self.audit_needed,
            &self.audit_done,
            &self.audit_blocked,
        ] {
            if template.to_lowercase().matches(LANE).count() != 1
                || !template.contains(LANE)
                || template == LANE
            {
                return Err(format!(
                    "{template:?} in `lanes.labels` needs one {LANE}, and something beside it"
                ));
            }
        }
        let mut seen = BTreeSet::new();
        for (label, ..) in self.all(settings) {
            let item = Item { labels: vec![label.clone()], ..Item::default() };
            let meanings = [
                !self.builders_of(&item).is_empty(),
                !self.dispatched_to(&item).is_empty(),
                self.is_blocked(&item),
            ];
            let is_lanes = settings
                .lane
                .keys()
                .any(|id| [self.builder(id), self.dispatched(id)].contains(&label));
            let own = usize::from(is_lanes || label == self.blocked_by);
            let problem = if label.trim() != label
                || matches!(&label[..], "" | "." | "..")
                || label.chars().count() > 50
            {
                "must have 1 to 50 characters, with no space at either end"
            } else if label.contains(|c: char| c.is_control() || ",`".contains(c)) {
                "may hold no comma, backtick or control character"
            } else if !seen.insert(label.to_lowercase())
                || meanings.into_iter().filter(|&it| it).count() != own
            {
                "would have two meanings"
            } else {
                continue;
            };
            return Err(format!("the label {label:?} of `lanes.labels` {problem}"));
        }
        Ok(())
    }
}
