//! The record of each move of the traffic: a GitHub deployment that is made before it, and closed
//! with a status after it. An open one is how a new run knows that a killed run moved the traffic.

use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Control, Operation};
use crate::{
    documents::{Commit, RevisionName, Sha256, Tag, constant},
    effects::{Effect, Made},
    error::Result,
    services::{
        GitHub,
        github::{Deployment, DeploymentLog},
    },
};

constant!(pub(super) SwitchSchema = "lexops-promotion/1");

/// The payload of a deployment.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Switch {
    pub(super) schema: SwitchSchema,
    pub(super) operation: Operation,
    pub(super) app: String,
    pub(super) revision: RevisionName,
    pub(super) previous_revision: RevisionName,
    pub(super) image: String,
    pub(super) evaluation_release: Tag,
    pub(super) evaluation_manifest_sha256: Sha256,
    pub(super) verifier_commit: Commit,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Ending {
    Success,
    Failure,
}

pub(super) struct Receipt {
    pub(super) id: u64,
    /// Nothing when another tool wrote it.
    pub(super) switch: Option<Switch>,
    /// Nothing while it is open.
    pub(super) ending: Option<Ending>,
}

#[derive(Clone)]
pub(super) struct Receipts {
    pub(super) control: Control,
    pub(super) github: Arc<GitHub>,
    pub(super) log: DeploymentLog,
}

impl Receipts {
    /// The newest one that `is_wanted`. Each that is tried costs a request or two.
    pub(super) async fn find(
        &self,
        is_wanted: impl Fn(&Receipt) -> bool,
    ) -> Result<Option<Receipt>> {
        let (retry, app) = (self.control.retry(), self.control.app.id.folded());
        for deployment in retry.run(|| self.github.deployments(&self.log)).await? {
            let switch: Option<Switch> = Switch::deserialize(&deployment.payload).ok();
            if switch.as_ref().is_some_and(|switch| switch.app != app) {
                continue;
            }
            let ending = match self.ending(deployment.id).await? {
                None => self.lasting_ending(&deployment).await?,
                ending => ending,
            };
            let receipt = Receipt { id: deployment.id, switch, ending };
            if is_wanted(&receipt) {
                return Ok(Some(receipt));
            }
        }
        Ok(None)
    }

    pub(super) async fn last_success(&self) -> Result<Option<Receipt>> {
        self.find(|receipt| receipt.ending == Some(Ending::Success)).await
    }

    /// GitHub adds `inactive` to a success that a later one has replaced.
    async fn ending(&self, id: u64) -> Result<Option<Ending>> {
        let states =
            self.control.retry().run(|| self.github.deployment_states(&self.log, id)).await?;
        Ok(states.iter().find_map(|state| match state.as_str() {
            "success" => Some(Ending::Success),
            "failure" | "error" => Some(Ending::Failure),
            _ => None,
        }))
    }

    /// How a receipt ended whose statuses are gone. Only a success becomes inactive by itself.
    async fn lasting_ending(&self, deployment: &Deployment) -> Result<Option<Ending>> {
        let read = || self.github.lasting_state(&self.log, deployment);
        Ok(match self.control.retry().run(read).await?.as_str() {
            "active" | "success" | "inactive" => Some(Ending::Success),
            "failure" | "error" => Some(Ending::Failure),
            _ => None,
        })
    }

    /// The open receipt of this move, if it is the newest of all.
    pub(super) async fn still_open(&self, switch: &Switch) -> Result<Option<u64>> {
        let newest = self.find(|_| true).await?;
        Ok(newest
            .filter(|it| it.ending.is_none() && it.switch.as_ref() == Some(switch))
            .map(|it| it.id))
    }

    /// `commit` is the ops repository's, at which the evidence is tagged.
    pub(super) async fn open(&self, switch: &Switch, commit: &Commit) -> Result<u64> {
        let input =
            Opening { log: self.log.clone(), commit: commit.clone(), switch: switch.clone() };
        Ok(self.control.job().ensure("receipt", &Open(self), &input).await?.id)
    }

    pub(super) async fn close(&self, id: u64, ending: Ending) -> Result<()> {
        let input = Closing { log: self.log.clone(), id, ending };
        self.control.job().ensure("ending", &Close(self), &input).await.map(drop)
    }
}

struct Open<'a>(&'a Receipts);

#[derive(Serialize, Deserialize)]
struct Opening {
    log: DeploymentLog,
    commit: Commit,
    switch: Switch,
}

#[derive(Serialize, Deserialize)]
struct Opened {
    id: u64,
}

#[async_trait]
impl Effect for Open<'_> {
    const ID: &'static str = "github.deployment.v1";
    type Input = Opening;
    type Receipt = Opened;

    async fn lookup(&self, input: &Opening) -> Result<Option<Opened>> {
        Ok(self.0.still_open(&input.switch).await?.map(|id| Opened { id }))
    }

    async fn perform(&self, Opening { log, commit, switch }: &Opening) -> Result<Opened> {
        Ok(Opened { id: self.0.github.create_deployment(log, commit, json!(switch)).await?.id })
    }

    fn describe(&self, input: &Opening) -> String {
        format!("opened a promotion record in {}", input.log.repository)
    }
}

struct Close<'a>(&'a Receipts);

#[derive(Serialize, Deserialize)]
struct Closing {
    log: DeploymentLog,
    id: u64,
    ending: Ending,
}

impl Ending {
    fn state(self) -> &'static str {
        match self {
            Self::Success => "success",
            Self::Failure => "failure",
        }
    }
}

#[async_trait]
impl Effect for Close<'_> {
    const ID: &'static str = "github.deployment-status.v1";
    type Input = Closing;
    type Receipt = Made;

    async fn lookup(&self, input: &Closing) -> Result<Option<Made>> {
        Ok((self.0.ending(input.id).await? == Some(input.ending)).then_some(Made {}))
    }

    async fn perform(&self, Closing { log, id, ending }: &Closing) -> Result<Made> {
        self.0.github.set_deployment_state(log, *id, ending.state()).await.map(|()| Made {})
    }

    fn describe(&self, input: &Closing) -> String {
        format!("closed the promotion record {} as a {}", input.id, input.ending.state())
    }
}
