//! Tests whose result may come late: a commit's checks, and the hooks that try a revision.

use super::{DeployError, Deployer, settings::CandidateSettings};
use crate::{
    documents::Commit,
    error::{Context, Mismatch, Result, listed},
    services::{Hook, github::CheckRun, hooks::Values},
};

/// `EX_TEMPFAIL`: what the hook looks for, such as a metric, is not visible yet.
const NOT_YET: i32 = 75;

impl Deployer<'_> {
    pub(super) async fn require_checks(&self, commit: &Commit) -> Result<()> {
        let CandidateSettings { required_checks: required, checks_app, .. } =
            &self.control.settings.candidate;
        if required.is_empty() {
            return Ok(());
        }
        let problem = "`deploy.candidate.required_checks` needs releases on GitHub";
        let github = self.github.as_ref().ok_or(DeployError::Usage(problem.to_owned()))?;
        let look = || async {
            let read = || github.check_runs(&self.fleet.settings.code, commit);
            let runs = self.transaction.retry.run(read).await?;
            let runs = deciding(runs, checks_app.as_deref(), self.run_id.as_deref());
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

/// The newest run of each check. The job that is asking is left out, since it would wait for itself.
fn deciding(mut runs: Vec<CheckRun>, app: Option<&str>, own_run: Option<&str>) -> Vec<CheckRun> {
    runs.retain(|run| app.is_none() || run.app() == app);
    runs.sort_by(|a, b| (a.app(), &a.name, b.id).cmp(&(b.app(), &b.name, a.id)));
    runs.dedup_by(|older, newer| (older.app(), &older.name) == (newer.app(), &newer.name));
    // A job is not told its check's name. While another job of its run is unfinished, both count.
    let may_be_asking =
        |run: &CheckRun| run.conclusion.is_none() && own_run.is_some_and(|id| run.is_job_of(id));
    if runs.iter().filter(|run| may_be_asking(run)).count() == 1 {
        runs.retain(|run| !may_be_asking(run));
    }
    runs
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
