//! Who is publishing: what the receipt records of the run, and G2's demands on a workflow run.

use std::path::PathBuf;

use super::Fleet;
use crate::{
    documents::Commit,
    error::{Context, Result, same, same_or_absent},
    services::{Checkout, Retry, actions::Oidc},
};

pub(crate) struct RunIdentity {
    pub(crate) actions: Option<ActionsRun>,
    /// `WORKFLOW_COMMIT`, which is checked when it is given.
    pub(crate) workflow_commit: Option<Commit>,
    /// `GITHUB_RUN_ID`.
    pub(crate) run_id: Option<String>,
}

pub(crate) struct ActionsRun {
    pub(crate) repository: String,
    pub(crate) sha: String,
    /// The deployment environment in which the job must run.
    pub(crate) environment: String,
    /// A folder in the job's checkout.
    pub(crate) checkout: PathBuf,
    pub(crate) oidc: Oidc,
}

impl RunIdentity {
    /// Gives the commit of the ops repository on whose behalf this run publishes.
    pub(super) async fn check(&self, fleet: &Fleet, retry: &Retry) -> Result<Commit> {
        let commit = match &self.actions {
            Some(run) => Self::check_actions(run, fleet, retry)
                .await
                .or_hint("this is published only by the ops repository's own workflow")?,
            None => fleet.main(&fleet.settings.ops).await?.tip()?.clone(),
        };
        if let Some(given) = &self.workflow_commit {
            same("WORKFLOW_COMMIT", &commit, given)?;
        }
        Ok(commit)
    }

    async fn check_actions(run: &ActionsRun, fleet: &Fleet, retry: &Retry) -> Result<Commit> {
        let settings = &fleet.settings;
        let ops = settings.ops.as_str().to_ascii_lowercase();
        same("GITHUB_REPOSITORY", &ops, &run.repository.to_ascii_lowercase())?;
        let sha: Commit = run.sha.parse().about("GITHUB_SHA")?;
        let head = match Checkout::around(&run.checkout) {
            Some(checkout) => checkout.head().await?,
            None => None,
        };
        same_or_absent("the checkout's head", Some(&sha), head.as_ref())?;
        let claims = retry.run(|| run.oidc.claims()).await?;
        same("the OIDC token's repository", &ops, &claims.repository.to_ascii_lowercase())?;
        same(
            "the OIDC token's ref",
            &format!("refs/heads/{}", settings.main_branch),
            &claims.git_ref,
        )?;
        same_or_absent(
            "the OIDC token's environment",
            Some(&run.environment),
            claims.environment.as_ref(),
        )?;
        Ok(sha)
    }
}
