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

#[derive(Deserialize)]
struct Classic {
    allow_force_pushes: Option<Switch>,
    allow_deletions: Option<Switch>,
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
        let ruled = Protection { blocks_force_push, blocks_deletion };
        if blocks_force_push && blocks_deletion {
            return Ok(ruled);
        }

        let call = call.by_administrator();
        let reply = call.send(Method::GET, call.url(&["branches", branch, "protection"])).await?;
        match reply.status {
            404 if reply.says("branch not") => return Ok(ruled),
            401..=404 => {
                let hint = "put a token with Administration read in LEXOPS_ADMIN_TOKEN";
                return Err(reply.failure_with(hint));
            }
            _ => {}
        }
        let classic: Classic = reply.json()?;
        let blocks = |allowed: Option<Switch>| allowed.is_some_and(|switch| !switch.enabled);
        Ok(Protection {
            blocks_force_push: blocks_force_push || blocks(classic.allow_force_pushes),
            blocks_deletion: blocks_deletion || blocks(classic.allow_deletions),
        })
    }
}
