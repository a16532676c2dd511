//! `[workflows]`, and what else the generated workflows depend on.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Project, file::BlobsSection};
use crate::{
    documents::{ManifestPath, PublisherId},
    error::Result,
};

/// The GitHub Actions workflows that `lexops workflows write` generates.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct WorkflowsSection {
    /// The step that puts lexops on the path. Without one, the runner must have it already.
    pub(crate) install: Option<Step>,
    /// The label of the runners that publish.
    pub(crate) runner: String,
    /// The secret that holds GitHub's token. By default an index is published with `LEXOPS_TOKEN`,
    /// and files with the job's own token.
    pub(crate) token_secret: Option<String>,
    /// Where this file's folder lies in its repository, if not at the root.
    pub(crate) subfolder: Option<ManifestPath>,
    pub(crate) index: IndexWorkflow,
    pub(crate) release: Option<ReleaseWorkflow>,
}

/// `publish-prebuilt-index.yml`, which a fleet gets.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct IndexWorkflow {
    /// Steps that install what the hooks need.
    pub(crate) setup: Vec<Step>,
}

/// `release.yml`, which builds files and publishes them when a tag is pushed.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct ReleaseWorkflow {
    /// The patterns of those tags.
    pub(crate) tags: Vec<String>,
    /// Steps that fill `folder`. They run in a job of their own, with no secret.
    pub(crate) build: Vec<Step>,
    /// The build runs on each of these; by default on `workflows.runner`.
    pub(crate) runners: Vec<String>,
    /// From the repository's root.
    pub(crate) folder: ManifestPath,
    /// The deployment environment that holds the signing key.
    pub(crate) environment: String,
}

/// One step of a job: `run`, or else `uses`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Step {
    /// A program and its arguments, which no shell expands.
    #[serde(default)]
    pub(crate) run: Vec<String>,
    /// An action at a full commit id, or one of this repository's as `./PATH`.
    pub(crate) uses: Option<String>,
    /// The action's inputs.
    #[serde(default)]
    pub(crate) with: BTreeMap<String, String>,
}

impl Default for WorkflowsSection {
    fn default() -> Self {
        Self {
            install: None,
            runner: "ubuntu-latest".to_owned(),
            token_secret: None,
            subfolder: None,
            index: IndexWorkflow::default(),
            release: None,
        }
    }
}

impl Default for ReleaseWorkflow {
    fn default() -> Self {
        Self {
            tags: vec!["v*".to_owned()],
            build: Vec::new(),
            runners: Vec::new(),
            folder: "dist".parse().expect("it is a path"),
            environment: "release".to_owned(),
        }
    }
}

pub(crate) struct WorkflowSettings {
    pub(crate) section: WorkflowsSection,
    /// The enabled ones, if the project publishes indexes.
    pub(crate) publishers: Vec<PublisherId>,
    pub(crate) index_environment: String,
    pub(crate) names_repository: bool,
    pub(crate) has_azure_blobs: bool,
    pub(crate) signs_in_vault: bool,
}

impl Project {
    pub(crate) fn workflows(&self) -> Result<WorkflowSettings> {
        let fleet = self.optional_fleet()?.filter(|_| self.file.index.is_some());
        let publishers = fleet.into_iter().flat_map(|fleet| fleet.enabled());
        Ok(WorkflowSettings {
            section: self.file.workflows.clone(),
            publishers: publishers.map(|publisher| publisher.id.clone()).collect(),
            index_environment: self.environment().unwrap_or(super::fleet::ENVIRONMENT).to_owned(),
            names_repository: self.file.repository.is_some(),
            has_azure_blobs: matches!(self.file.blobs, BlobsSection::Azure { .. }),
            signs_in_vault: self.signs_in_vault(),
        })
    }
}
