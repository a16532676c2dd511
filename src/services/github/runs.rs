//! The runs of a workflow, and the files that they leave.

use std::io::Cursor;

use reqwest::Method;
use serde::Deserialize;

use super::{GitHub, WorkflowCall};
use crate::{
    documents::{DocumentError, Repository},
    error::{Context, Result},
    services::{ServiceError, http},
    system::{Sink, disk},
};

#[derive(Deserialize)]
pub(crate) struct WorkflowRun {
    pub(crate) id: u64,
    /// The workflow's `run-name`.
    pub(crate) display_title: String,
    pub(crate) html_url: String,
    /// Null until the run has ended.
    pub(crate) conclusion: Option<String>,
}

#[derive(Deserialize)]
struct Runs {
    workflow_runs: Vec<WorkflowRun>,
}

#[derive(Deserialize)]
struct Artifacts {
    artifacts: Vec<Artifact>,
}

#[derive(Deserialize)]
struct Artifact {
    id: u64,
    name: String,
}

impl GitHub {
    /// The last hundred that were dispatched on the call's branch, newest first. That takes write
    /// access, so none of them is a fork's.
    pub(crate) async fn dispatched_runs(
        &self,
        workflow: &WorkflowCall,
    ) -> Result<Vec<WorkflowRun>> {
        let WorkflowCall { repository, file, branch, .. } = workflow;
        let call = self.call(repository, format_args!("listing the runs of {file}"));
        let mut url = call.url(&["actions", "workflows", file, "runs"]);
        let query = [("event", "workflow_dispatch"), ("branch", branch), ("per_page", "100")];
        url.query_pairs_mut().extend_pairs(query);
        let reply = call.send(Method::GET, url).await?;
        if call.is_absent(&reply).await? {
            return Ok(Vec::new());
        }
        Ok(reply.json::<Runs>()?.workflow_runs)
    }

    /// One file of a run's artifact, if the run has uploaded that.
    pub(crate) async fn artifact_file(
        &self,
        repository: &Repository,
        run: u64,
        [artifact, file]: [&str; 2],
        limit: u64,
    ) -> Result<Option<Vec<u8>>> {
        let call = self.call(repository, format_args!("reading the artifact {artifact}"));
        let list = call.url(&["actions", "runs", &run.to_string(), "artifacts"]);
        let pages = call.pages::<Artifacts>(list).await?;
        let mut all = pages.into_iter().flatten().flat_map(|page| page.artifacts);
        let Some(found) = all.find(|it| it.name == artifact) else { return Ok(None) };

        let url = call.url(&["actions", "artifacts", &found.id.to_string(), "zip"]);
        let response = self.http.send(&call.action, call.request(Method::GET, url).await?).await?;
        if !response.status().is_redirection() {
            return Err(call.reply(response).await?.failure());
        }
        let (link, sink) = (http::redirect(&call.action, &response)?, Sink::memory(limit));
        self.http.download(&call.action, link, &sink).await.map_err(ServiceError::may_pass)?;
        unzip(sink.into_bytes(), file, limit).about(format!("the artifact {artifact}")).map(Some)
    }
}

fn unzip(bytes: Vec<u8>, file: &str, limit: u64) -> Result<Vec<u8>> {
    let unusable = |error: zip::result::ZipError| DocumentError::Invalid {
        field: file.to_owned(),
        problem: format!("cannot be unpacked: {error}"),
    };
    let mut archive = zip::ZipArchive::new(Cursor::new(bytes)).map_err(unusable)?;
    disk::read_from(archive.by_name(file).map_err(unusable)?, file, limit)
}
