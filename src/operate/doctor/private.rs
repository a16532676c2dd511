//! Whether git could publish or delete the keys and the embedded store.

use super::{Check, Verdict};
use crate::{
    config::Project,
    error::listed,
    operate::setup::private::{exposed, unspared},
};

/// How many exposed files are named.
const NAMED: usize = 5;
const RUN_INIT: &str = "run `lexops init`, and commit what it changes";

pub(super) async fn check(project: &Project) -> Check {
    const NAME: &str = "private_files";
    let is_unnamed = project.store_id().is_none() && !project.embedded_folders().is_empty();
    match (exposed(project).await, unspared(project)) {
        (Err(error), _) => Check::error(NAME, Verdict::Fail, &error),
        (Ok(files), _) if !files.is_empty() => {
            let more = if files.len() > NAMED { ", and more" } else { "" };
            Check::fail(
                NAME,
                format!("git would commit {}{more}", listed(files.iter().take(NAMED))),
                "`lexops init` makes git ignore .lexops/keys and .lexops/store; ignore any other \
                 place yourself. Untrack what is tracked with `git rm -r --cached`, and if a key \
                 was ever pushed, revoke and rotate it",
            )
        }
        (_, folders) if !folders.is_empty() => Check::warn(
            NAME,
            format!("`git clean -xdf` would delete {}", listed(folders)),
            RUN_INIT,
        ),
        _ if is_unnamed => {
            let detail = "lexops.toml has no `store_id`, so a clone may begin a second store";
            Check::warn(NAME, detail, RUN_INIT)
        }
        _ => Check::pass(NAME, "git would commit no key and no part of the store"),
    }
}
