//! Starting a workflow.

use std::collections::BTreeMap;

use reqwest::Method;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::GitHub;
use crate::{
    documents::Repository,
    error::{Error, Result},
};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct WorkflowCall {
    pub(crate) repository: Repository,
    /// Its name under `.github/workflows`.
    pub(crate) file: String,
    pub(crate) branch: String,
    pub(crate) inputs: BTreeMap<String, String>,
}

pub(crate) enum Dispatch {
    /// With the run's page, which an older server does not give.
    Started(Option<String>),
    /// No run was started. After an error, by contrast, one may have been.
    Refused(Error),
}

impl GitHub {
    /// Each call starts another run.
    pub(crate) async fn dispatch(&self, workflow: &WorkflowCall) -> Result<Dispatch> {
        let WorkflowCall { repository, file, branch, inputs } = workflow;
        let call = self.call(repository, format_args!("starting {file}"));
        let body = json!({ "ref": branch, "inputs": inputs, "return_run_details": true });
        let path = ["actions", "workflows", file, "dispatches"];
        let reply = call.send_json(Method::POST, &path, body).await?;
        let hint = match reply.status {
            _ if reply.is_success() => {
                let run: serde_json::Value = reply.json().unwrap_or_default();
                return Ok(Dispatch::Started(run["html_url"].as_str().map(str::to_owned)));
            }
            401 | 403 => "the token needs Actions write on that repository",
            404 | 422 => {
                "the token needs Actions write, and the branch needs the file that `lexops \
                 workflows write` makes"
            }
            _ => return Err(reply.failure()),
        };
        Ok(Dispatch::Refused(reply.failure_with(hint)))
    }
}
