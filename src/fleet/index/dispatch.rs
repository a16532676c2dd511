//! Handing a staged index to the workflow that publishes it.

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::{Indexes, Staged};
use crate::{
    effects::{Effect, Policy},
    error::{Code, Error, Result, Status},
    services::{
        GitHub,
        github::{Dispatch, WorkflowCall},
    },
};

const WORKFLOW_COMMIT: &str = "workflow_commit";
const UNCERTAIN_HINT: &str = "the index is staged; look at the workflow's runs, and if there is \
    none add --again. A second run would do no harm";

#[derive(Serialize, Deserialize)]
pub(crate) struct Run {
    pub(crate) url: Option<String>,
}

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
        let key = occasion.map_or("dispatch".to_owned(), |it| format!("dispatch/{it}"));
        // A commit to the main branch does not make this another request.
        let mut request = call.clone();
        request.inputs.remove(WORKFLOW_COMMIT);
        job.allowing_unsafe().once(&key, &Start { github, call }, &request).await.map_err(|error| {
            match (error.cause(), error.status()) {
                (Code::DISPATCH_REFUSED, _) => refusal(error, Status::Usage),
                (Code::SERVICE_UNAVAILABLE, _) | (_, Status::Waiting) => {
                    error.recast(Code::EFFECT_UNCERTAIN.hint(UNCERTAIN_HINT))
                }
                _ => error,
            }
        })
    }
}

fn refusal(error: Error, status: Status) -> Error {
    let diagnosis = Code::DISPATCH_REFUSED.hint(error.hint().unwrap_or_default());
    error.recast(diagnosis.exiting(status))
}

struct Start<'a> {
    github: &'a GitHub,
    call: &'a WorkflowCall,
}

#[async_trait]
impl Effect for Start<'_> {
    const ID: &'static str = "github.dispatch.v1";
    const POLICY: Policy = Policy::Unsafe;
    type Input = WorkflowCall;
    type Receipt = Run;

    // GitHub does not show a run's inputs, so none can be known as ours.
    async fn lookup(&self, _: &WorkflowCall) -> Result<Option<Run>> {
        Ok(None)
    }

    async fn perform(&self, _: &WorkflowCall) -> Result<Run> {
        match self.github.dispatch(self.call).await? {
            Dispatch::Started(url) => Ok(Run { url }),
            // To the ledger only a conflict ends an intent, which leaves the next run free to try.
            Dispatch::Refused(error) => Err(refusal(error, Status::Conflict)),
        }
    }

    fn describe(&self, call: &WorkflowCall) -> String {
        format!("started {} in {}", call.file, call.repository)
    }
}
