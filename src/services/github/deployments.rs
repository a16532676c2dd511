//! Deployments and their statuses, and the checks of a commit.

use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{GitHub, Query};
use crate::{
    documents::{Commit, Repository},
    error::Result,
};

#[derive(Deserialize)]
pub(crate) struct Deployment {
    pub(crate) id: u64,
    /// What GraphQL knows it by.
    node_id: String,
    #[serde(default)]
    pub(crate) payload: Value,
}

/// Which deployments are meant.
#[derive(Clone, serde::Serialize, Deserialize)]
pub(crate) struct DeploymentLog {
    pub(crate) repository: Repository,
    pub(crate) task: String,
    pub(crate) environment: String,
}

#[derive(Deserialize)]
pub(crate) struct CheckRun {
    /// A later run has a higher one.
    pub(crate) id: u64,
    pub(crate) name: String,
    app: Option<App>,
    /// For a job of GitHub Actions: `…/actions/runs/RUN/job/JOB`.
    details_url: Option<String>,
    /// Null until it has ended.
    pub(crate) conclusion: Option<String>,
}

#[derive(Deserialize)]
struct App {
    slug: Option<String>,
}

impl CheckRun {
    /// The app that reported it, such as `github-actions`.
    pub(crate) fn app(&self) -> Option<&str> {
        self.app.as_ref()?.slug.as_deref()
    }

    pub(crate) fn is_job_of(&self, run_id: &str) -> bool {
        self.details_url
            .as_ref()
            .is_some_and(|url| url.contains(&format!("/actions/runs/{run_id}/")))
    }
}

impl GitHub {
    /// Newest first.
    pub(crate) async fn deployments(&self, log: &DeploymentLog) -> Result<Vec<Deployment>> {
        let call = self.call(&log.repository, "listing deployments");
        let mut url = call.url(&["deployments"]);
        url.query_pairs_mut()
            .extend_pairs([("task", &log.task), ("environment", &log.environment)]);
        let pages = call.pages::<Vec<Deployment>>(url).await?;
        let mut all = Vec::from_iter(pages.into_iter().flatten().flatten());
        all.sort_by_key(|deployment| std::cmp::Reverse(deployment.id));
        Ok(all)
    }

    /// Each call makes another.
    pub(crate) async fn create_deployment(
        &self,
        log: &DeploymentLog,
        commit: &Commit,
        payload: Value,
    ) -> Result<Deployment> {
        // By default GitHub would merge the main branch into the ref, and demand green statuses.
        let body = json!({
            "ref": commit, "task": log.task, "environment": log.environment, "payload": payload,
            "auto_merge": false, "required_contexts": [], "production_environment": true,
        });
        let call = self.call(&log.repository, "recording a deployment");
        call.send_json(Method::POST, &["deployments"], body).await?.json()
    }

    /// The states of its statuses, newest first. GitHub deletes a status after 90 days.
    pub(crate) async fn deployment_states(
        &self,
        log: &DeploymentLog,
        id: u64,
    ) -> Result<Vec<String>> {
        #[derive(Deserialize)]
        struct DeploymentStatus {
            id: u64,
            state: String,
        }
        let call = self.call(&log.repository, "reading a deployment's statuses");
        let path = ["deployments", &id.to_string(), "statuses"];
        let mut statuses: Vec<DeploymentStatus> = call.list(&path).await?.unwrap_or_default();
        statuses.sort_by_key(|status| std::cmp::Reverse(status.id));
        Ok(statuses.into_iter().map(|status| status.state.to_ascii_lowercase()).collect())
    }

    /// The state that is kept on the deployment itself, for good. Only GraphQL has it.
    pub(crate) async fn lasting_state(
        &self,
        log: &DeploymentLog,
        deployment: &Deployment,
    ) -> Result<String> {
        let query =
            Query { document: include_str!("deployments.graphql"), operation: "DeploymentState" };
        let call = self.call(&log.repository, "reading a deployment's state");
        let data = call.query(query, json!({ "id": deployment.node_id })).await?;
        Ok(data["node"]["state"].as_str().unwrap_or_default().to_ascii_lowercase())
    }

    pub(crate) async fn set_deployment_state(
        &self,
        log: &DeploymentLog,
        id: u64,
        state: &str,
    ) -> Result<()> {
        let call = self.call(&log.repository, "setting a deployment's status");
        let path = ["deployments", &id.to_string(), "statuses"];
        call.send_json(Method::POST, &path, json!({ "state": state }))
            .await?
            .json::<Value>()
            .map(drop)
    }

    /// The latest run of each check in each suite. A commit that was checked twice has two suites.
    pub(crate) async fn check_runs(
        &self,
        repository: &Repository,
        commit: &Commit,
    ) -> Result<Vec<CheckRun>> {
        #[derive(Deserialize)]
        struct Page {
            check_runs: Vec<CheckRun>,
        }
        let call = self.call(repository, format_args!("reading the checks of {commit:.12}"));
        let pages =
            call.pages::<Page>(call.url(&["commits", commit.as_str(), "check-runs"])).await?;
        Ok(pages.into_iter().flatten().flat_map(|page| page.check_runs).collect())
    }
}
