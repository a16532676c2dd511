//! The single writer: what a unit of work may push, and the hook that holds it to that.
//!
//! A hook can be skipped, so this guards against accidents. The server's branch rules do the enforcing.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::LaneError;
use crate::{
    documents::{Document, constant, json::pretty, text::shell_quoted},
    error::{Code, Context, Result},
    services::git,
    system::disk,
};

constant!(RulesSchema = "lexops-push-rules/1");

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum MayPush {
    Nothing,
    Under(Vec<String>),
    Exactly(String),
}

#[derive(Serialize, Deserialize)]
struct Rules {
    schema: RulesSchema,
    may_push: MayPush,
}

impl Document for Rules {
    const NAME: &str = "file of push rules";
    const SCHEMAS: &[&str] = &["lexops-push-rules/1"];
}

impl MayPush {
    /// Writes the rules to `file`, and makes every push from `checkout` answer to them.
    pub(super) async fn enforce(self, checkout: &Path, file: &Path) -> Result<()> {
        disk::write(file, &pretty(&Rules { schema: Default::default(), may_push: self }))?;
        let [lexops, file] =
            [&std::env::current_exe()?, file].map(|path| shell_quoted(&path.display().to_string()));
        git::install_pre_push(
            checkout,
            &format!("#!/bin/sh\nexec {lexops} lanes pre-push --rules {file}\n"),
        )
        .await
    }

    fn objection(&self, update: &str) -> Option<String> {
        // The local side may hold spaces.
        let [_, reference, new, ..] = update.rsplitn(4, ' ').collect::<Vec<_>>()[..] else {
            return Some(format!("{update:.200} is no update that git would name"));
        };
        let problem = match (reference.strip_prefix("refs/heads/"), self) {
            _ if new.bytes().all(|digit| digit == b'0') => "a lane deletes nothing".to_owned(),
            (None, _) => "a lane pushes only branches".to_owned(),
            (_, Self::Nothing) => "this unit of work pushes nothing".to_owned(),
            (Some(branch), Self::Exactly(own)) if branch != own => {
                format!("a fix pushes only {own}")
            }
            (Some(branch), Self::Under(prefixes))
                if !prefixes.iter().any(|it| branch.starts_with(it)) =>
            {
                format!("this lane pushes only under {}", prefixes.join(" and "))
            }
            _ => return None,
        };
        Some(format!("  {reference}: {problem}"))
    }
}

/// `updates` are the lines that git gives a pre-push hook. One that is refused stops them all.
pub(crate) fn check_push(rules: &Path, updates: &str) -> Result<()> {
    let rules: Rules = disk::read_document(rules)
        .about("nothing was pushed, since no unit of work is running")
        .map_err(|error| error.recast(Code::PUSH_REFUSED))?;
    let objections =
        Vec::from_iter(updates.lines().filter_map(|update| rules.may_push.objection(update)));
    if objections.is_empty() { Ok(()) } else { Err(LaneError::Push(objections.join("\n")).into()) }
}
