//! Tests whose result may come late: a commit's checks, and the hooks that try a revision.

use super::{DeployError, Deployer};
use crate::{
    documents::Commit,
    error::{Context, Mismatch, Result, listed},
    services::{
        github::CheckRun,
        hooks::{Hook, Values},
    },
};

/// `EX_TEMPFAIL`: what the hook looks for, such as a metric, is not visible yet.
const NOT_YET: i32 = 75;

impl Deployer<'_> {
    pub(super) async fn require_checks(&self, commit: &Commit) -> Result<()> {
        let required = &self.control.settings.candidate.required_checks;
        if required.is_empty() {
            return Ok(());
        }
        let problem = "`deploy.candidate.required_checks` needs releases on GitHub";
        let github = self.github.as_ref().ok_or(DeployError::Usage(problem.to_owned()))?;
        let look = || async {
            let read = || github.check_runs(&self.fleet.settings.code, commit);
            let runs = self.transaction.retry.run(read).await?;
            let pending = pending(required, &runs).about(format!("the commit {commit:.12}"))?;
            Ok(match pending.is_empty() {
                true => Ok(()),
                false => {
                    let (commit, pending) = (commit.clone(), listed(pending));
                    Err(DeployError::ChecksPending { commit, pending }.into())
                }
            })
        };
        self.control.wait("the checks have ended", look).await
    }

    pub(super) async fn try_out(
        &self,
        name: &'static str,
        hooks: &[Hook],
        values: &Values,
    ) -> Result<()> {
        for hook in hooks {
            self.announce(name);
            let look = || async {
                let ended = self.hooks.finish(name, hook, values.clone()).await?;
                ended.require(&[0, NOT_YET])?;
                Ok(ended.require(&[0]).map(drop).map_err(Into::into))
            };
            self.control.wait(&format!("the {name} hook finds what it looks for"), look).await?;
        }
        Ok(())
    }
}

/// The checks that may still pass. One that has failed is an error.
fn pending(required: &[String], runs: &[CheckRun]) -> Result<Vec<String>, Mismatch> {
    let mut pending = Vec::new();
    for name in required {
        let (is_wildcard, before) = (name == "*", pending.len());
        let mut passed = false;
        for run in runs.iter().filter(|run| is_wildcard || run.name == *name) {
            match run.conclusion.as_ref().map(|it| it.to_ascii_lowercase()).as_deref() {
                None => pending.push(run.name.clone()),
                Some("success") => passed = true,
                Some("skipped" | "neutral") if is_wildcard => {}
                Some(other) => {
                    return Err(Mismatch::new(
                        format_args!("the check {}", run.name),
                        "success",
                        other,
                    ));
                }
            }
        }
        if !passed && pending.len() == before {
            pending.push(format!("{name}, which has not started"));
        }
    }
    Ok(pending)
}
