//! Whether a branch's history is safe from being rewritten. GitHub has two systems for that, and
//! neither reports the other's rules.

use reqwest::Method;
use serde::Deserialize;

use super::GitHub;
use crate::{documents::Repository, error::Result};

pub(crate) struct Protection {
    pub(crate) blocks_force_push: bool,
    pub(crate) blocks_deletion: bool,
}

#[derive(Deserialize)]
struct Rule {
    #[serde(rename = "type")]
    kind: String,
}

/// A branch's classic protection.
#[derive(Default, Deserialize)]
pub(crate) struct Classic {
    enforce_admins: Option<Switch>,
    required_linear_history: Option<Switch>,
    allow_force_pushes: Option<Switch>,
    allow_deletions: Option<Switch>,
    required_pull_request_reviews: Option<serde::de::IgnoredAny>,
}

impl Classic {
    /// The settings that would let anyone rewrite history, or that ask for reviews or not against
    /// `needs_reviews`, each with the value that it should have.
    pub(crate) fn shortfalls(&self, needs_reviews: bool) -> Vec<String> {
        let switches = [
            ("enforce_admins", is(&self.enforce_admins, true), true),
            ("required_linear_history", is(&self.required_linear_history, true), true),
            ("allow_force_pushes", is(&self.allow_force_pushes, false), false),
            ("allow_deletions", is(&self.allow_deletions, false), false),
            (
                "required_pull_request_reviews",
                self.required_pull_request_reviews.is_some() == needs_reviews,
                needs_reviews,
            ),
        ];
        let wrong = switches.into_iter().filter(|(_, is_right, _)| !is_right);
        wrong
            .map(|(name, _, on)| format!("{name} must be {}", if on { "on" } else { "off" }))
            .collect()
    }
}

fn is(switch: &Option<Switch>, enabled: bool) -> bool {
    switch.as_ref().is_some_and(|switch| switch.enabled == enabled)
}

#[derive(Deserialize)]
struct Switch {
    enabled: bool,
}

impl GitHub {
    /// Classic protection takes an administrator to read, so it is asked about only if it matters.
    pub(crate) async fn protection(
        &self,
        repository: &Repository,
        branch: &str,
    ) -> Result<Protection> {
        let call = self.call(repository, format_args!("reading the rules of {branch}"));
        let rules: Vec<Rule> = call.list(&["rules", "branches", branch]).await?.unwrap_or_default();
        let [blocks_force_push, blocks_deletion] =
            ["non_fast_forward", "deletion"].map(|kind| rules.iter().any(|rule| rule.kind == kind));
        if blocks_force_push && blocks_deletion {
            return Ok(Protection { blocks_force_push, blocks_deletion });
        }

        let classic = self.classic_protection(repository, branch).await?;
        Ok(Protection {
            blocks_force_push: blocks_force_push || is(&classic.allow_force_pushes, false),
            blocks_deletion: blocks_deletion || is(&classic.allow_deletions, false),
        })
    }

    /// A branch that has none has no setting at all.
    pub(crate) async fn classic_protection(
        &self,
        repository: &Repository,
        branch: &str,
    ) -> Result<Classic> {
        let call =
            self.call(repository, format_args!("reading the rules of {branch}")).by_administrator();
        let reply = call.send(Method::GET, call.url(&["branches", branch, "protection"])).await?;
        match reply.status {
            404 if reply.says("branch not") => Ok(Classic::default()),
            401..=404 => {
                Err(reply
                    .failure_with("put a token with Administration read in LEXOPS_ADMIN_TOKEN"))
            }
            _ => reply.json(),
        }
    }
}
