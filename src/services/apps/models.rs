//! What Azure says of an app, a revision and a model deployment. Its states are open sets of
//! words, in any case.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::documents::RevisionName;

#[derive(Deserialize)]
pub(crate) struct App {
    properties: AppProperties,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AppProperties {
    provisioning_state: Option<String>,
    latest_revision_name: Option<RevisionName>,
    configuration: Configuration,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Configuration {
    active_revisions_mode: Option<String>,
    max_inactive_revisions: Option<u32>,
    ingress: Option<Ingress>,
}

#[derive(Deserialize)]
struct Ingress {
    fqdn: Option<String>,
    traffic: Option<Vec<Route>>,
}

/// One entry of the traffic table.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Route {
    /// Nothing stands for whichever revision is the newest.
    pub(crate) revision_name: Option<RevisionName>,
    #[serde(default)]
    pub(crate) weight: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) label: Option<String>,
}

impl App {
    /// Whether a write is still being applied.
    pub(crate) fn is_busy(&self) -> bool {
        is_one_of(&self.properties.provisioning_state, &["InProgress"])
    }

    pub(crate) fn mode(&self) -> String {
        let mode = self.properties.configuration.active_revisions_mode.as_deref();
        mode.unwrap_or("single").to_ascii_lowercase()
    }

    pub(crate) fn inactive_limit(&self) -> Option<u32> {
        self.properties.configuration.max_inactive_revisions
    }

    pub(crate) fn host(&self) -> Option<&str> {
        self.properties.configuration.ingress.as_ref()?.fqdn.as_deref()
    }

    /// The traffic table, with every revision named.
    pub(crate) fn routes(&self) -> Vec<Route> {
        let AppProperties { latest_revision_name, configuration, .. } = &self.properties;
        let routes = configuration.ingress.iter().flat_map(|it| it.traffic.iter().flatten());
        let named = |route: &Route| Route {
            revision_name: route.revision_name.clone().or(latest_revision_name.clone()),
            ..route.clone()
        };
        routes.map(named).collect()
    }

    pub(crate) fn weight(&self, revision: &RevisionName) -> u32 {
        let routes = self.routes().into_iter();
        routes.filter(|it| it.revision_name.as_ref() == Some(revision)).map(|it| it.weight).sum()
    }
}

#[derive(Clone, Deserialize)]
pub(crate) struct Revision {
    pub(crate) name: RevisionName,
    pub(crate) properties: RevisionProperties,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RevisionProperties {
    pub(crate) active: bool,
    /// Absent for a while after an activation.
    pub(crate) traffic_weight: Option<u32>,
    pub(crate) running_state: Option<String>,
    provisioning_state: Option<String>,
    pub(crate) fqdn: Option<String>,
    pub(crate) created_time: Option<Timestamp>,
    /// Kept whole, since a new revision copies it.
    pub(crate) template: Value,
}

impl Revision {
    pub(crate) fn is_active(&self) -> bool {
        self.properties.active
    }

    pub(crate) fn is_running(&self) -> bool {
        self.is_active()
            && is_one_of(&self.properties.running_state, &["Running", "RunningAtMaxScale"])
    }

    pub(crate) fn has_failed(&self) -> bool {
        let RevisionProperties { running_state, provisioning_state, .. } = &self.properties;
        is_one_of(running_state, &["Failed", "ActivationFailed"])
            || is_one_of(provisioning_state, &["Failed"])
    }

    /// The first container, which is the application.
    pub(crate) fn container(&self) -> &Value {
        &self.properties.template["containers"][0]
    }

    pub(crate) fn image(&self) -> &str {
        self.container()["image"].as_str().unwrap_or_default()
    }

    pub(crate) fn variable(&self, name: &str) -> Option<&str> {
        self.container()["env"].as_array()?.iter().find(|it| it["name"] == name)?["value"].as_str()
    }
}

#[derive(Deserialize)]
pub(crate) struct ModelDeployment {
    pub(crate) sku: Named,
    pub(crate) properties: ModelProperties,
}

#[derive(Deserialize)]
pub(crate) struct Named {
    pub(crate) name: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ModelProperties {
    pub(crate) provisioning_state: String,
    pub(crate) model: Model,
}

#[derive(Deserialize)]
pub(crate) struct Model {
    pub(crate) format: String,
    pub(crate) name: String,
    pub(crate) version: String,
}

fn is_one_of(state: &Option<String>, words: &[&str]) -> bool {
    state.as_ref().is_some_and(|state| words.iter().any(|word| word.eq_ignore_ascii_case(state)))
}
