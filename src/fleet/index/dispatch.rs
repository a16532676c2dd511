//! Handing a staged index to the workflow that publishes it.

use super::{Indexes, Staged};
use crate::{
    destinations::workflow::{self, Run},
    error::Result,
    services::{GitHub, github::WorkflowCall},
};

const WORKFLOW_COMMIT: &str = "workflow_commit";

impl Indexes<'_> {
    /// The workflow's ten inputs.
    pub(crate) async fn workflow_call(
        &self,
        Staged { order, pair, .. }: &Staged,
    ) -> Result<WorkflowCall> {
        let settings = &self.fleet.settings;
        let head = self.fleet.main(&settings.ops).await?.tip()?.to_string();
        let mut inputs = vec![
            ("publisher".to_owned(), order.entry.collection.to_string()),
            ("queue_commit".to_owned(), order.queue_commit.to_string()),
            ("staging_prefix".to_owned(), order.id().staging_prefix()),
            (WORKFLOW_COMMIT.to_owned(), head),
        ];
        for (name, blob) in ["index", "vectors"].into_iter().zip(pair.both()) {
            inputs.extend([
                (format!("{name}_sha256"), blob.sha256.to_string()),
                (format!("{name}_etag"), blob.etag.to_string()),
                (format!("{name}_size"), blob.size.to_string()),
            ]);
        }
        Ok(WorkflowCall {
            repository: settings.ops.clone(),
            file: self.settings.workflow_file.clone(),
            branch: settings.main_branch.clone(),
            inputs: inputs.into_iter().collect(),
        })
    }

    /// Starts the workflow, unless this machine has done so for the same inputs and `occasion`.
    pub(crate) async fn dispatch(
        &self,
        github: &GitHub,
        staged: &Staged,
        call: &WorkflowCall,
        occasion: Option<&str>,
    ) -> Result<Run> {
        let id = staged.order.id();
        let job = self.transaction.effects.job(format!("publish/{}/{}", id.publisher, id.ticket));
        // A commit to the main branch does not make this another request.
        let mut request = call.clone();
        request.inputs.remove(WORKFLOW_COMMIT);
        workflow::start(job, github, (call, &request), occasion).await
    }
}
