//! Starting the workflow that publishes what a builder has staged.

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::{
    effects::{Effect, Job, Policy},
    error::{Code, Error, Result, Status},
    services::{
        GitHub,
        github::{Dispatch, WorkflowCall},
    },
};

const UNCERTAIN_HINT: &str = "the upload is complete; look at the workflow's runs, and if there is \
    none add --again. A second run would do no harm";

#[derive(Serialize, Deserialize)]
pub(crate) struct Run {
    pub(crate) url: Option<String>,
}

/// Makes the `call`, unless this machine has done so for the same `request` and `occasion`. The
/// request is the call, less any input that does not make it another one.
pub(crate) async fn start(
    job: Job<'_>,
    github: &GitHub,
    (call, request): (&WorkflowCall, &WorkflowCall),
    occasion: Option<&str>,
) -> Result<Run> {
    let key = occasion.map_or("dispatch".to_owned(), |it| format!("dispatch/{it}"));
    job.allowing_unsafe().once(&key, &Start { github, call }, request).await.map_err(
        |error| match (error.cause(), error.status()) {
            (Code::DISPATCH_REFUSED, _) => refusal(error, Status::Usage),
            (Code::SERVICE_UNAVAILABLE, _) | (_, Status::Waiting) => {
                error.recast(Code::EFFECT_UNCERTAIN.hint(UNCERTAIN_HINT))
            }
            _ => error,
        },
    )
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
