//! What the checks of each pull request say, and what a merge into the default branch takes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{CommitStatus, GATE, Tracker, models::nodes, query};
use crate::{documents::Commit, error::Result};

/// Of every check and status but the gate.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ChecksState {
    None,
    Passed,
    Pending,
    Failed,
}

/// The head of a pull request.
pub(crate) struct Checked {
    pub(crate) head: Commit,
    pub(crate) checks: ChecksState,
    pub(crate) gate: Option<CommitStatus>,
    /// Nothing while GitHub is still working that out.
    pub(crate) is_behind_or_conflicted: Option<bool>,
}

/// The default branch.
#[derive(Serialize)]
pub(crate) struct Trunk {
    /// Null in an empty repository.
    pub(crate) name: Option<String>,
    pub(crate) checks: ChecksState,
    pub(crate) requires_gate: bool,
    pub(crate) allows_auto_merge: bool,
    /// With the token that asked.
    pub(crate) can_merge: bool,
}

impl Tracker {
    /// By the number of the pull request. This takes the permission to read checks and statuses.
    pub(crate) async fn checks(&self) -> Result<BTreeMap<u32, Checked>> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Node {
            number: u32,
            merge_state_status: String,
            #[serde(deserialize_with = "nodes")]
            commits: Vec<Tip>,
        }
        #[derive(Deserialize)]
        struct Tip {
            commit: Statuses,
        }
        let checked = |Node { number, merge_state_status, mut commits }| {
            let commit = commits.pop()?.commit;
            let is_behind_or_conflicted = (merge_state_status != "UNKNOWN")
                .then(|| matches!(&merge_state_status[..], "BEHIND" | "DIRTY"));
            let (checks, gate) = (commit.checks(), commit.gate().cloned());
            Some((number, Checked { head: commit.oid, checks, gate, is_behind_or_conflicted }))
        };
        Ok(self
            .all("reading checks", "Checks", json!({}))
            .await?
            .into_iter()
            .filter_map(checked)
            .collect())
    }

    pub(crate) async fn trunk(&self) -> Result<Trunk> {
        let data: Value = self.one("reading the default branch", query("Trunk")).await?;
        let (repository, items) =
            (&data["repository"], |list: &Value| list.as_array().cloned().unwrap_or_default());
        let branch = &repository["defaultBranchRef"];
        let rules = items(&branch["rules"]["nodes"]);
        let mut by_rules =
            rules.iter().flat_map(|rule| items(&rule["parameters"]["requiredStatusChecks"]));
        let classic = items(&branch["refUpdateRule"]["requiredStatusCheckContexts"]);
        Ok(Trunk {
            name: branch["name"].as_str().map(str::to_owned),
            checks: Statuses::deserialize(&branch["target"])
                .map_or(ChecksState::None, |it| it.checks()),
            requires_gate: classic.contains(&GATE.into())
                || by_rules.any(|it| it["context"] == GATE),
            allows_auto_merge: repository["autoMergeAllowed"] == true,
            can_merge: matches!(
                repository["viewerPermission"].as_str(),
                Some("WRITE" | "MAINTAIN" | "ADMIN")
            ),
        })
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Statuses {
    oid: Commit,
    status: Option<GateContext>,
    status_check_rollup: Option<Rollup>,
}

#[derive(Deserialize)]
struct GateContext {
    context: Option<CommitStatus>,
}

#[derive(Deserialize)]
struct Rollup {
    /// Of check runs, and of statuses.
    contexts: BTreeMap<String, Option<Vec<Count>>>,
}

#[derive(Deserialize)]
struct Count {
    state: String,
    count: u64,
}

impl Statuses {
    fn gate(&self) -> Option<&CommitStatus> {
        self.status.as_ref()?.context.as_ref()
    }

    fn checks(&self) -> ChecksState {
        let class = |state: &str| match &state.to_ascii_uppercase()[..] {
            "SUCCESS" | "NEUTRAL" | "SKIPPED" | "COMPLETED" => ChecksState::Passed,
            "PENDING" | "EXPECTED" | "QUEUED" | "IN_PROGRESS" | "WAITING" => ChecksState::Pending,
            _ => ChecksState::Failed,
        };
        let gate = self.gate().map(|gate| class(&gate.state.to_string()));
        let lists = self.status_check_rollup.iter().flat_map(|it| it.contexts.values().flatten());
        let mut counts = BTreeMap::<_, u64>::new();
        lists.flatten().for_each(|it| *counts.entry(class(&it.state)).or_default() += it.count);
        counts.retain(|&state, count| *count > u64::from(gate == Some(state)));
        counts.into_keys().max().unwrap_or(ChecksState::None)
    }
}
