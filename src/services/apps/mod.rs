//! One Azure container app with its revisions, and the model deployments that it calls.

mod models;

use std::time::Duration;

pub(crate) use models::{App, ModelDeployment, Revision, Route};
use reqwest::Method;
use serde_json::{Value, json};

use super::azure::Arm;
use crate::{
    documents::{ResourceId, RevisionName},
    error::Result,
};

const VERSION: &str = "2025-07-01";
const ACCOUNTS_VERSION: &str = "2024-10-01";

/// Reads are repeated here. A write goes out once, and that it was accepted proves nothing.
#[derive(Clone)]
pub(crate) struct ContainerApp {
    pub(crate) arm: Arm,
    pub(crate) id: ResourceId,
}

impl ContainerApp {
    pub(crate) fn name(&self) -> &str {
        self.id.as_str().trim_end_matches('/').rsplit('/').next().unwrap_or_default()
    }

    pub(crate) async fn read(&self) -> Result<App> {
        let action = format!("reading the app {}", self.name());
        self.arm.require(&action, &self.url(&[])).await
    }

    /// Inactive ones too, oldest first.
    pub(crate) async fn revisions(&self) -> Result<Vec<Revision>> {
        let action = format!("listing the revisions of {}", self.name());
        let mut revisions: Vec<Revision> = self.arm.list(&action, self.url(&["revisions"])).await?;
        revisions.sort_by_key(|revision| revision.properties.created_time);
        Ok(revisions)
    }

    pub(crate) async fn revision(&self, name: &RevisionName) -> Result<Option<Revision>> {
        let url = self.url(&["revisions", name.as_str()]);
        self.arm.get(&format!("reading the revision {name}"), &url).await
    }

    pub(crate) async fn set_active(&self, name: &RevisionName, active: bool) -> Result<()> {
        let verb = if active { "activate" } else { "deactivate" };
        let url = self.url(&["revisions", name.as_str(), verb]);
        let action = format!("asking to {verb} {name}");
        match self.arm.send(&action, Method::POST, &url, None).await? {
            answer if answer.code() == "RevisionAlreadyInRequestedState" => Ok(()),
            answer => self.arm.accept(answer).map(drop),
        }
    }

    /// Merges `properties` into the app's, and follows the operation for at most `patience`.
    pub(crate) async fn patch(
        &self,
        action: &str,
        properties: Value,
        patience: Duration,
    ) -> Result<()> {
        let body = json!({ "properties": properties });
        let answer = self.arm.send(action, Method::PATCH, &self.url(&[]), Some(&body)).await?;
        self.arm.follow(self.arm.accept(answer)?, patience).await
    }

    /// With its account's endpoint. Nothing when either is absent.
    pub(crate) async fn model(
        &self,
        account: &ResourceId,
        name: &str,
    ) -> Result<Option<(String, ModelDeployment)>> {
        let action = format!("reading the model deployment {name:.80}");
        let [account, deployment] =
            [&[][..], &["deployments", name]].map(|it| self.arm.url(account, it, ACCOUNTS_VERSION));
        let Some(account) = self.arm.get::<Value>(&action, &account).await? else {
            return Ok(None);
        };
        let endpoint = account["properties"]["endpoint"].as_str().unwrap_or_default().to_owned();
        Ok(self.arm.get(&action, &deployment).await?.map(|deployment| (endpoint, deployment)))
    }

    fn url(&self, below: &[&str]) -> url::Url {
        self.arm.url(&self.id, below, VERSION)
    }
}
