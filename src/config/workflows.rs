//! `[workflows]`, and what else the generated workflows depend on.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use schemars::JsonSchema;
use serde::Deserialize;

use super::{ConfigError, JobNeeds, Project};
use crate::{
    documents::{ManifestPath, PublisherId, Repository},
    error::{Context, Result},
    lanes::LaneSettings,
};

/// The GitHub Actions workflows that `lexops workflows write` generates.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct WorkflowsSection {
    /// The step that puts lexops on the path. Without one, the runner must have it already.
    pub(crate) install: Option<Step>,
    /// The label of the runners that publish.
    pub(crate) runner: String,
    /// The secret that holds GitHub's token. By default a fleet uses `LEXOPS_TOKEN`, and files are
    /// published with the job's own token.
    pub(crate) token_secret: Option<String>,
    /// Where this file's folder lies in its repository, if not at the root.
    pub(crate) subfolder: Option<ManifestPath>,
    pub(crate) files: WorkflowFiles,
    pub(crate) index: IndexWorkflow,
    pub(crate) nightly: NightlyWorkflow,
    pub(crate) evaluation: EvaluationWorkflow,
    pub(crate) release: Option<ReleaseWorkflow>,
    pub(crate) staged: Option<StagedWorkflow>,
    pub(crate) renewal: RenewalWorkflow,
}

/// The name of each workflow's file under `.github/workflows`. Without its extension, that is the
/// workflow's name too.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct WorkflowFiles {
    pub(crate) index: String,
    pub(crate) release: String,
    pub(crate) evaluation: String,
    pub(crate) nightly: String,
    pub(crate) migration: String,
    pub(crate) renewal: String,
    pub(crate) staged: String,
    pub(crate) dispatch_lanes: String,
    pub(crate) lane_runner: String,
}

impl Default for WorkflowFiles {
    fn default() -> Self {
        Self {
            index: "publish-prebuilt-index.yml".to_owned(),
            release: "release.yml".to_owned(),
            evaluation: "publish-evaluation.yml".to_owned(),
            nightly: "nightly-fleet.yml".to_owned(),
            migration: "migrate-fleet.yml".to_owned(),
            renewal: "renew-channels.yml".to_owned(),
            staged: "publish-staged.yml".to_owned(),
            dispatch_lanes: "dispatch-lanes.yml".to_owned(),
            lane_runner: "lane-runner.yml".to_owned(),
        }
    }
}

impl WorkflowFiles {
    pub(crate) fn all(&self) -> [&str; 9] {
        let Self {
            index,
            release,
            evaluation,
            nightly,
            migration,
            renewal,
            staged,
            dispatch_lanes,
            lane_runner,
        } = self;
        [
            index,
            release,
            evaluation,
            nightly,
            migration,
            renewal,
            staged,
            dispatch_lanes,
            lane_runner,
        ]
        .map(String::as_str)
    }

    pub(crate) fn stem(file: &str) -> Option<&str> {
        let stem = file.strip_suffix(".yml").or(file.strip_suffix(".yaml"))?;
        let is_plain = stem.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        (is_plain && stem.starts_with(|c: char| c.is_ascii_alphabetic())).then_some(stem)
    }

    pub(super) fn validate(&self) -> Result<(), String> {
        let mut stems = BTreeSet::new();
        self.all().into_iter().try_for_each(|file| match Self::stem(file) {
            Some(stem) if stems.insert(stem.to_ascii_lowercase()) => Ok(()),
            Some(stem) => Err(format!("`workflows.files` gives two workflows the name {stem}")),
            None => Err(format!(
                "{file:?} in `workflows.files` must be a name of letters, digits, `-` and `_` that \
                 starts with a letter and ends in .yml or .yaml"
            )),
        })
    }
}

/// `publish-evaluation.yml`. It works with the job's own token, and `token_secret` only reads the
/// immutability setting.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct EvaluationWorkflow {
    /// Steps that install what the hooks need.
    pub(crate) setup: Vec<Step>,
    /// Log the Azure CLI in, for hooks that ask Azure themselves.
    pub(crate) azure_cli: bool,
    /// A secret with a token that can read the code repository, if that is private.
    pub(crate) code_token_secret: Option<String>,
}

/// `publish-prebuilt-index.yml`, which a fleet gets.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct IndexWorkflow {
    /// Steps that install what the hooks need.
    pub(crate) setup: Vec<Step>,
}

/// `nightly-fleet.yml`, `migrate-fleet.yml` and `fleet-ingest.yml`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct NightlyWorkflow {
    /// When it starts, as a line of cron in UTC.
    pub(crate) schedule: String,
    /// The deployment environment that holds the night's tokens. It should need no approval.
    pub(crate) environment: String,
    /// Steps that install what the hooks need.
    pub(crate) setup: Vec<Step>,
    /// Secrets to pass as variables of the same names, which a hook's `env` can then grant.
    pub(crate) secrets: Vec<String>,
}

impl Default for NightlyWorkflow {
    fn default() -> Self {
        Self {
            schedule: "17 2 * * *".to_owned(),
            environment: "nightly".to_owned(),
            setup: Vec::new(),
            secrets: Vec::new(),
        }
    }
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
    /// Steps that install what `files.checks` need.
    pub(crate) setup: Vec<Step>,
}

/// `publish-staged.yml`, which publishes what a builder has staged with `stage files --dispatch`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct StagedWorkflow {
    /// The deployment environment that holds the signing key. It must admit the default branch.
    pub(crate) environment: String,
    /// Steps that install what `files.checks` need.
    pub(crate) setup: Vec<Step>,
}

impl Default for StagedWorkflow {
    fn default() -> Self {
        Self { environment: "release".to_owned(), setup: Vec::new() }
    }
}

/// `renew-channels.yml`, which a project gets if `channels.expiry_days` is below 365.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct RenewalWorkflow {
    /// The deployment environment that holds the signing key. It must admit the default branch, and should need no approval.
    pub(crate) environment: String,
}

impl Default for RenewalWorkflow {
    fn default() -> Self {
        Self { environment: "release".to_owned() }
    }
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
            files: WorkflowFiles::default(),
            index: IndexWorkflow::default(),
            nightly: NightlyWorkflow::default(),
            evaluation: EvaluationWorkflow::default(),
            release: None,
            staged: None,
            renewal: RenewalWorkflow::default(),
        }
    }
}

impl WorkflowsSection {
    pub(crate) fn fleet_token(&self) -> &str {
        self.token_secret.as_deref().unwrap_or("LEXOPS_TOKEN")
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
            setup: Vec::new(),
        }
    }
}

pub(crate) struct WorkflowSettings {
    pub(crate) section: WorkflowsSection,
    /// The enabled ones.
    pub(crate) publishers: Vec<PublisherId>,
    pub(crate) has_indexes: bool,
    /// The app whose revisions are evaluated, if any are.
    pub(crate) evaluated_app: Option<EvaluatedApp>,
    /// Nothing without a nightly run.
    pub(crate) fleet: Option<FleetWorkflows>,
    pub(crate) lanes: Option<LaneSettings>,
    pub(crate) index_environment: String,
    pub(crate) names_repository: bool,
    pub(crate) has_staging: bool,
    /// How many days the signed channels last, if that calls for a workflow that renews them.
    pub(crate) short_life: Option<u32>,
    pub(crate) releases_in_bucket: bool,
    pub(crate) store: JobNeeds,
    pub(crate) signer: JobNeeds,
}

pub(crate) struct EvaluatedApp {
    pub(crate) name: String,
    /// The Azure CLI's name for its cloud.
    pub(crate) cloud: &'static str,
    pub(crate) audience: String,
    pub(crate) management_url: String,
}

pub(crate) struct FleetWorkflows {
    pub(crate) ops: Repository,
    pub(crate) fan_out: bool,
    /// Nothing without a migration.
    pub(crate) migration_environment: Option<String>,
}

impl Project {
    /// The folder of `lexops.toml`, less `workflows.subfolder`.
    pub(crate) fn repository_root(&self) -> Result<PathBuf> {
        let mut root = self.root.clone();
        let Some(subfolder) = &self.file.workflows.subfolder else { return Ok(root) };
        if !root.ends_with(subfolder.as_str()) {
            let problem = format!(
                "`workflows.subfolder` is {subfolder}, but lexops.toml is in {}",
                root.display()
            );
            return Err(ConfigError::Invalid(problem).into());
        }
        subfolder.as_str().split('/').for_each(|_| _ = root.pop());
        Ok(root)
    }

    pub(crate) fn workflow_files(&self) -> &WorkflowFiles {
        &self.file.workflows.files
    }

    /// The file of the workflow that publishes staged files.
    pub(crate) fn staged_workflow(&self) -> Result<&str> {
        let WorkflowsSection { staged, files, .. } = &self.file.workflows;
        let hint = "add that line, run `lexops workflows write`, and push the workflow to the default branch";
        staged
            .as_ref()
            .map(|_| &*files.staged)
            .ok_or(ConfigError::Missing("[workflows.staged]"))
            .or_hint(hint)
    }

    pub(crate) fn workflows(&self) -> Result<WorkflowSettings> {
        let fleet = self.optional_fleet()?;
        let publishers = fleet.into_iter().flat_map(|fleet| fleet.enabled());
        Ok(WorkflowSettings {
            section: self.file.workflows.clone(),
            publishers: publishers.map(|publisher| publisher.id.clone()).collect(),
            has_indexes: self.file.index.is_some(),
            evaluated_app: self.file.evaluation.as_ref().and(self.file.deploy.as_ref()).map(|it| {
                EvaluatedApp {
                    name: it.app.clone(),
                    cloud: self.file.azure.cloud_name(),
                    audience: self.file.azure.audience(),
                    management_url: it.management_url.trim_end_matches('/').to_owned(),
                }
            }),
            fleet: fleet.zip(self.file.nightly.as_ref()).map(|(fleet, nightly)| FleetWorkflows {
                ops: fleet.settings.ops.clone(),
                fan_out: nightly.fan_out,
                migration_environment: self
                    .file
                    .migration
                    .as_ref()
                    .map(|it| it.environment.clone()),
            }),
            lanes: self.file.lanes.clone(),
            index_environment: self.environment().unwrap_or(super::fleet::ENVIRONMENT).to_owned(),
            names_repository: self.file.repository.is_some(),
            has_staging: self.staging.is_some(),
            short_life: self.file.channels.short_life(),
            releases_in_bucket: self.bucket_releases().is_some(),
            store: self.file.blobs.job_needs(),
            signer: self.signer_needs()?,
        })
    }
}
