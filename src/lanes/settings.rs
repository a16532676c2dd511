//! `[lanes]` of `lexops.toml`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Labels, LaneError};
use crate::{
    documents::{PublisherId, Tag},
    error::listed,
    services::issues::Login,
};

/// It has the form of a publisher's id.
pub(crate) type LaneId = PublisherId;

/// What a unit may take beyond its command: preparing before, and reporting after.
const MARGIN_MINUTES: u32 = 15;

/// How issues reach builders.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct LaneSettings {
    /// Who stands for the owner, when an organization owns the repository.
    pub(crate) owner_login: Option<String>,
    /// Who decides. They are trusted, and are asked for work orders.
    pub(crate) authorities: Vec<String>,
    /// Who else is trusted. A bot is only if it is listed here, as `NAME[bot]`.
    pub(crate) trusted_authors: Vec<String>,
    /// How much work each lane may have in hand. `LEXOPS_MAX_WIP` overrides it.
    #[schemars(range(min = 1))]
    pub(crate) max_wip: u32,
    /// How long a dispatch lasts. It must exceed every lane's `max_minutes` by over 15 minutes.
    pub(crate) dispatch_ttl_hours: u32,
    /// The Actions variable that must be `true` before a runner takes any work.
    pub(crate) runner_enabled_var: String,
    pub(crate) intake: IntakeLanes,
    pub(crate) labels: Labels,
    pub(crate) lane: BTreeMap<LaneId, Lane>,
}

/// The lanes for which the status branch is turned into issues.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct IntakeLanes {
    /// Gets an issue for each queued ticket.
    pub(crate) ticket: Option<LaneId>,
    /// Gets an issue for each publisher whose night failed.
    pub(crate) failure: Option<LaneId>,
}

/// One builder.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct Lane {
    /// The program and its arguments, with no shell. Without it the lane is hosted, and only gets the mention.
    pub(crate) command: Vec<String>,
    pub(crate) delivers: Delivery,
    /// When the command is killed, with everything that it started.
    #[schemars(range(min = 1))]
    pub(crate) max_minutes: u32,
    /// Of the runners that take its work. Add the operating system.
    pub(crate) runner_labels: Vec<String>,
    /// What a dispatch or a fix round starts with, such as `@codex`.
    pub(crate) mention: Option<String>,
    /// Under which it may push; `<lane>/` by default.
    branch_prefixes: Vec<String>,
    /// Whether it reviews the pull requests of other lanes.
    pub(crate) audits: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Delivery {
    /// A pull request that closes the issue.
    Pr,
    /// Something outside the repository. It pushes nothing, and keeps the runner's Azure login.
    Artifact,
}

impl Default for LaneSettings {
    fn default() -> Self {
        Self {
            owner_login: None,
            authorities: Vec::new(),
            trusted_authors: Vec::new(),
            max_wip: 5,
            dispatch_ttl_hours: 24,
            runner_enabled_var: "LANE_RUNNER_ENABLED".to_owned(),
            intake: IntakeLanes::default(),
            labels: Labels::default(),
            lane: BTreeMap::new(),
        }
    }
}

impl Default for Lane {
    fn default() -> Self {
        Self {
            command: Vec::new(),
            delivers: Delivery::Pr,
            max_minutes: 90,
            runner_labels: vec!["self-hosted".to_owned(), "lexops-lane".to_owned()],
            mention: None,
            branch_prefixes: Vec::new(),
            audits: false,
        }
    }
}

impl Lane {
    /// How long a whole unit may take.
    pub(crate) fn unit_minutes(&self) -> u32 {
        self.max_minutes.saturating_add(MARGIN_MINUTES)
    }
}

impl LaneSettings {
    pub(crate) fn named(&self, id: &LaneId) -> Result<&Lane, LaneError> {
        self.lane
            .get(id)
            .ok_or_else(|| LaneError::Unknown { lane: id.clone(), known: listed(self.lane.keys()) })
    }

    pub(crate) fn prefixes(&self, id: &LaneId) -> Vec<String> {
        match &self.lane[id].branch_prefixes[..] {
            [] => vec![format!("{id}/")],
            given => given.to_vec(),
        }
    }

    pub(super) fn lane_of_branch(&self, branch: &str) -> Option<&LaneId> {
        self.lane
            .keys()
            .find(|id| self.prefixes(id).iter().any(|prefix| branch.starts_with(prefix)))
    }

    /// With a space after it, or else nothing.
    pub(super) fn mention(&self, lane: &LaneId) -> String {
        self.lane
            .get(lane)
            .and_then(|it| it.mention.as_ref())
            .map(|it| format!("{it} "))
            .unwrap_or_default()
    }

    /// What is allowed, and will not do what is expected of it.
    pub(crate) fn warnings(&self, has_fleet: bool) -> Vec<String> {
        let is_audited = |id| self.lane.iter().any(|(other, lane)| other != id && lane.audits);
        let alone =
            self.lane.iter().filter(|(id, lane)| lane.delivers == Delivery::Pr && !is_audited(*id));
        let mut warnings = Vec::from_iter(alone.map(|(id, _)| {
            format!(
                "no other lane has `audits`, so the merge status of each pull request of {id} fails"
            )
        }));
        if !has_fleet && (self.intake.ticket.is_some() || self.intake.failure.is_some()) {
            warnings.push("there is no [fleet], so `lanes.intake` files nothing".to_owned());
        }
        warnings
    }

    pub(crate) fn validate(&self) -> Result<(), String> {
        let is_name = |text: &str, others: &str| {
            !text.is_empty()
                && text.chars().all(|c| c.is_ascii_alphanumeric() || others.contains(c))
        };
        if self.max_wip == 0 || self.lane.is_empty() {
            return Err(
                "[lanes] needs a `max_wip` of at least 1, and a [lanes.lane.NAME]".to_owned()
            );
        }
        if !is_name(&self.runner_enabled_var, "_")
            || self.runner_enabled_var.starts_with(char::is_numeric)
        {
            return Err("`lanes.runner_enabled_var` is not the name of a variable".to_owned());
        }
        let people = self.owner_login.iter().chain(&self.authorities).map(|name| (name, false));
        for (name, may_be_bot) in people.chain(self.trusted_authors.iter().map(|name| (name, true)))
        {
            let login = Login::new(name);
            if login.is_bot() && !may_be_bot {
                return Err(format!(
                    "{name:?} is a bot, which only `lanes.trusted_authors` may list"
                ));
            } else if !is_name(login.to_string().trim_end_matches("[bot]"), "-_") {
                return Err(format!("{name:?} in [lanes] is not a login on GitHub"));
            }
        }
        for id in self.intake.ticket.iter().chain(&self.intake.failure) {
            self.named(id).map_err(|error| format!("`lanes.intake`: {error}"))?;
        }
        for (id, lane) in &self.lane {
            let problem = if lane.max_minutes == 0 || lane.runner_labels.is_empty() {
                "needs a `max_minutes` of at least 1, and one of `runner_labels`".to_owned()
            } else if lane.unit_minutes() >= self.dispatch_ttl_hours.saturating_mul(60) {
                format!(
                    "may take {} minutes, and `lanes.dispatch_ttl_hours` must be longer",
                    lane.unit_minutes()
                )
            } else if lane.mention.as_ref().is_some_and(|it| !is_name(it, "@/-_ ")) {
                "has a `mention` that is not of the form @NAME".to_owned()
            } else if let Some(problem) =
                self.prefixes(id).iter().find_map(|it| self.prefix_problem(id, it))
            {
                problem
            } else {
                continue;
            };
            return Err(format!("[lanes.lane.{id}] {problem}"));
        }
        self.labels.validate(self)
    }

    fn prefix_problem(&self, id: &LaneId, prefix: &str) -> Option<String> {
        if prefix.is_empty() || format!("{prefix}x").parse::<Tag>().is_err() {
            return Some(format!("has the prefix {prefix:?}, with which no branch can start"));
        }
        let overlaps = |other: &&LaneId| {
            *other != id && self.prefixes(other).iter().any(|it| it.starts_with(prefix))
        };
        let other = self.lane.keys().find(overlaps)?;
        Some(format!("has the prefix {prefix:?}, which overlaps one of `{other}`"))
    }
}
