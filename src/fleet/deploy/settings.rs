//! `[deploy]` and `[evaluation]`.

use std::{collections::BTreeMap, time::Duration};

use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    documents::lex::{Series, evaluation_layout::EvidenceFiles},
    services::Hook,
};

/// The Azure container app that runs the application.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct DeploySettings {
    /// `AZURE_SUBSCRIPTION_ID` overrides it.
    pub(crate) subscription: Option<String>,
    pub(crate) resource_group: String,
    pub(crate) app: String,
    /// Where Azure Resource Manager is.
    #[serde(default = "management_url")]
    pub(crate) management_url: String,
    /// A revision's address, in which `{host}` stands for its host name.
    #[serde(default = "site_url")]
    pub(crate) revision_url: String,
    /// Where the public reaches the app. `{host}` stands for the app's own host name.
    #[serde(default = "site_url")]
    pub(crate) public_url: String,
    /// Where, under either, the application says what it runs.
    #[serde(default = "attestation_path")]
    pub(crate) attestation_path: String,
    /// How long to wait for a revision to start or stop, or for a change to show.
    #[serde(default = "five_minutes")]
    pub(crate) patience_seconds: u64,
    /// The pause between two looks.
    #[serde(default = "three_seconds")]
    #[schemars(range(min = 1))]
    pub(crate) poll_ms: u64,
    /// How many inactive revisions Azure is to keep, beside a candidate. Unset, the limit is left alone.
    #[schemars(range(min = 1, max = 99))]
    pub(crate) keep_inactive: Option<u32>,
    pub(crate) variables: Variables,
    #[serde(default)]
    pub(crate) candidate: CandidateSettings,
    #[serde(default)]
    pub(crate) receipts: ReceiptSettings,
    #[serde(default)]
    pub(crate) hooks: DeployHooks,
}

/// The names of the container's variables that say what it runs.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Variables {
    pub(crate) code_commit: String,
    pub(crate) manifest_set: String,
    /// The image, if the application reports it from a variable.
    pub(crate) image: Option<String>,
    /// Variables that hold the SHA-256 of a file of the code repository, each with that file's path.
    #[serde(default)]
    pub(crate) file_digests: BTreeMap<String, String>,
    /// The address of the model's account. An evaluation needs it.
    pub(crate) model_endpoint: Option<String>,
    /// The model's deployment there. An evaluation needs it.
    pub(crate) model_deployment: Option<String>,
}

/// How a candidate differs from the revision that has the traffic.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct CandidateSettings {
    /// In cores.
    pub(crate) cpu: Option<f64>,
    /// Such as `2Gi`.
    pub(crate) memory: Option<String>,
    /// Both the fewest and the most.
    pub(crate) replicas: Option<u32>,
    /// More variables to set.
    pub(crate) env: BTreeMap<String, String>,
    /// The checks that must have passed on its commit. `*` stands for all that there are.
    pub(crate) required_checks: Vec<String>,
    /// If it is set, only the checks of this GitHub App count, such as `github-actions`.
    pub(crate) checks_app: Option<String>,
}

/// Each promotion and rollback is recorded as a deployment of the ops repository.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct ReceiptSettings {
    pub(crate) task: String,
    pub(crate) environment: String,
}

impl Default for ReceiptSettings {
    fn default() -> Self {
        Self { task: "revision-promotion".to_owned(), environment: "production".to_owned() }
    }
}

/// The application's programs. One of `smoke` or `probe` that exits 75 is run again, for as long as
/// patience lasts.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct DeployHooks {
    /// Builds and pushes the image, and writes `NAME@sha256:DIGEST` to `{out}`.
    pub(crate) image: Option<Hook>,
    /// Test a new candidate.
    pub(crate) smoke: Vec<Hook>,
    /// Test a revision just before it gets the traffic.
    pub(crate) probe: Vec<Hook>,
}

impl DeployHooks {
    pub(crate) fn named(&self) -> impl Iterator<Item = (&'static str, &Hook)> {
        let image = self.image.iter().map(|hook| ("image", hook));
        let smoke = self.smoke.iter().map(|hook| ("smoke", hook));
        image.chain(smoke).chain(self.probe.iter().map(|hook| ("probe", hook)))
    }
}

impl DeploySettings {
    pub(crate) fn patience(&self) -> Duration {
        Duration::from_secs(self.patience_seconds)
    }

    pub(crate) fn poll(&self) -> Duration {
        Duration::from_millis(self.poll_ms.max(1))
    }
}

/// Releases of evaluation evidence, in the ops repository.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct EvaluationSettings {
    /// Tags are `NAME-COMMIT-REPORT`, and the manifest is `NAME.manifest.json`.
    pub(crate) name: Series,
    /// A release's title, before the commit.
    pub(crate) title: String,
    /// The path, in the code repository, of the keys that may sign reviews and admissions.
    pub(crate) review_roots: String,
    /// The longest wait for an admission to expire. A run that would wait longer does not start.
    #[serde(default = "half_an_hour")]
    pub(crate) max_wait_seconds: u32,
    /// Whether the public files must download with no token. Turn it off for a private repository.
    #[serde(default = "yes")]
    pub(crate) anonymous_download: bool,
    /// Added to the `verify_release` hook in a rollback.
    #[serde(default)]
    pub(crate) rollback_arguments: Vec<String>,
    pub(crate) files: EvidenceFiles,
    pub(crate) hooks: EvaluationHooks,
}

/// The application's programs. All but `prepare` run while the candidate does.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct EvaluationHooks {
    /// Build or install, in `{code}`, what the others need.
    #[serde(default)]
    pub(crate) prepare: Vec<Hook>,
    /// Exits 0 if the report's gates follow from its results.
    pub(crate) verify_report: Hook,
    /// Takes the browser's samples, and writes them to `{out}`.
    pub(crate) browser: Hook,
    /// Exits 0 if the application accepts all nine files. A promotion runs it again.
    pub(crate) verify_release: Option<Hook>,
}

impl EvaluationHooks {
    pub(crate) fn named(&self) -> impl Iterator<Item = (&'static str, &Hook)> {
        let prepare = self.prepare.iter().map(|hook| ("prepare", hook));
        prepare
            .chain([("verify_report", &self.verify_report), ("browser", &self.browser)])
            .chain(self.verify_release.iter().map(|hook| ("verify_release", hook)))
    }
}

fn management_url() -> String {
    "https://management.azure.com".to_owned()
}

fn site_url() -> String {
    "https://{host}".to_owned()
}

fn attestation_path() -> String {
    "/attestation.json".to_owned()
}

fn five_minutes() -> u64 {
    300
}

fn three_seconds() -> u64 {
    3000
}

fn half_an_hour() -> u32 {
    1800
}

fn yes() -> bool {
    true
}
