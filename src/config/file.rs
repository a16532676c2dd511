//! `lexops.toml`, as types. Their comments become the schema that editors show.

use std::{collections::BTreeMap, path::PathBuf};

use jiff::civil::Date;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{
    azure::AzureSection, releases::ReleasesSection, signer::SigningSection, store::BlobsSection,
    workflows::WorkflowsSection,
};
use crate::{
    documents::{AssetName, Commit, PublisherId, Repository, Sha256, lex::Origin},
    fleet::{
        deploy::{DeploySettings, EvaluationSettings},
        night::{MigrationSettings, NightlySettings},
    },
    flow::FlowSettings,
    lanes::LaneSettings,
    services::Hook,
};

/// The configuration of lexops. Relative paths start at the folder of this file.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "lexops.toml")]
pub(crate) struct ConfigFile {
    /// The version of this format.
    #[schemars(range(min = 1, max = 1))]
    pub(super) version: u32,
    /// Where `publish files` publishes, as OWNER/REPO.
    pub(super) repository: Option<Repository>,
    /// How long a claim lasts after its holder stops. `LEXOPS_CLAIM_SECONDS` overrides it.
    #[serde(default = "sixty")]
    #[schemars(range(min = 1))]
    pub(super) claim_seconds: u32,
    /// Names the embedded store, so that a folder which lacks it does not begin an empty one. `lexops init` sets it.
    pub(super) store_id: Option<String>,
    /// Only a project that publishes nothing may leave it out.
    #[serde(default)]
    pub(super) signing: SigningSection,
    #[serde(default)]
    pub(super) trust: TrustSection,
    #[serde(default)]
    pub(super) blobs: BlobsSection,
    #[serde(default)]
    pub(super) releases: ReleasesSection,
    #[serde(default)]
    pub(super) files: super::files::FilesSection,
    #[serde(default)]
    pub(super) channels: super::channels::ChannelsSection,
    #[serde(default)]
    pub(super) github: GitHubSection,
    #[serde(default)]
    pub(super) azure: AzureSection,
    #[serde(default)]
    pub(super) aws: super::aws::AwsSection,
    #[serde(default)]
    pub(super) git: GitSection,
    #[serde(default)]
    pub(super) network: NetworkSection,
    pub(super) fleet: Option<FleetSection>,
    pub(super) index: Option<IndexSection>,
    pub(super) nightly: Option<NightlySettings>,
    pub(super) migration: Option<MigrationSettings>,
    pub(super) deploy: Option<DeploySettings>,
    pub(super) evaluation: Option<EvaluationSettings>,
    #[serde(default)]
    pub(super) flows: FlowSettings,
    pub(super) lanes: Option<LaneSettings>,
    #[serde(default)]
    pub(super) workflows: WorkflowsSection,
    /// What is particular to a publisher. One with nothing particular needs no entry.
    #[serde(default)]
    pub(super) publishers: BTreeMap<PublisherId, PublisherSection>,
}

impl ConfigFile {
    /// Each with the table that it is in, and its name.
    pub(super) fn hooks(&self) -> impl Iterator<Item = (&'static str, &str, &Hook)> {
        let within = |section| move |(name, hook)| (section, name, hook);
        let index = self.index.iter().flat_map(|it| it.hooks.named()).map(within("index.hooks"));
        let nightly =
            self.nightly.iter().flat_map(|it| it.hooks.named()).map(within("nightly.hooks"));
        let migration =
            self.migration.iter().flat_map(|it| it.hooks.named()).map(within("migration.hooks"));
        let deploy = self.deploy.iter().flat_map(|it| it.hooks.named()).map(within("deploy.hooks"));
        let evaluation =
            self.evaluation.iter().flat_map(|it| it.hooks.named()).map(within("evaluation.hooks"));
        let checks =
            self.files.checks.iter().map(|(name, hook)| ("files.checks", name.as_str(), hook));
        checks.chain(index).chain(nightly).chain(migration).chain(deploy).chain(evaluation)
    }
}

/// Whose signatures count.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct TrustSection {
    /// The trust-roots file; `trust-roots.json` by default.
    pub(super) file: Option<PathBuf>,
    /// Instead of `file`: its path in the fleet's code repository, read at the build commit.
    pub(super) code_path: Option<String>,
    /// Keys that signed earlier releases. Only these and the signing key count.
    #[serde(default)]
    pub(super) earlier_key_ids: Vec<String>,
    /// A key that is on its way out. `doctor` says when it may leave the trust roots.
    pub(super) legacy_key_id: Option<String>,
    /// The day until which that key is kept in any case, for rollbacks.
    #[serde(default, deserialize_with = "date")]
    #[schemars(with = "Option<String>")]
    pub(super) legacy_key_until: Option<Date>,
}

/// Which GitHub, for releases and for git.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct GitHubSection {
    /// `GITHUB_API_URL`, or else `https://api.github.com`, by default. An enterprise on GHE.com has `https://api.NAME.ghe.com`.
    pub(super) api_url: Option<String>,
    /// A file to use instead of the attestation root that GitHub publishes.
    pub(super) attestation_root: Option<PathBuf>,
    /// The trust domain of an enterprise with data residency; `dotcom` by default.
    pub(super) trust_domain: Option<String>,
    /// The day on which a personal token came into use. `doctor` warns 90 days later.
    #[serde(default, deserialize_with = "date")]
    #[schemars(with = "Option<String>")]
    pub(super) token_since: Option<Date>,
    /// Whether the environment's credentials are withheld from this server.
    #[serde(skip)]
    pub(super) is_anonymous: bool,
}

/// Where source repositories are.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct GitSection {
    /// A URL or a path, in which `{owner}` and `{name}` stand for a repository's. By default they are on GitHub.
    pub(super) url: Option<String>,
}

/// How services are waited for.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub(super) struct NetworkSection {
    /// How often a request is tried.
    pub(super) attempts: u32,
    /// The longest pause after a first failure. That doubles with each further one, up to 30 s, and a pause takes a random half to all of it.
    pub(super) first_pause_ms: u64,
    /// How long a connection may be silent before it is dropped.
    pub(super) stall_seconds: u64,
    /// How long to wait for a tag or an attestation to become visible.
    pub(super) patience_seconds: u64,
    /// Certificates to trust besides the system's, in PEM.
    pub(super) ca_file: Option<PathBuf>,
}

impl Default for NetworkSection {
    fn default() -> Self {
        Self {
            attempts: 6,
            first_pause_ms: 500,
            stall_seconds: 60,
            patience_seconds: 300,
            ca_file: None,
        }
    }
}

/// The repositories from which indexes are built.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct FleetSection {
    /// The list of publishers; `publishers.json` by default.
    pub(super) registry: Option<PathBuf>,
    /// Holds the workflows and the status branch.
    pub(super) ops_repository: Repository,
    /// Holds the application.
    pub(super) code_repository: Repository,
    /// Holds the derived articles.
    pub(super) articles_repository: Repository,
    /// The branch that every source commit must be on.
    #[serde(default = "main")]
    pub(super) main_branch: String,
    /// The branch of the ops repository that holds tickets.
    #[serde(default = "fleet_status")]
    pub(super) status_branch: String,
    /// The deriver's folder in the code repository. `ticket build` refuses articles that another version of it made.
    pub(super) deriver_path: Option<String>,
    /// The deployment environment in which a GitHub Actions job must run to publish an index.
    /// With releases on GitHub or in a bucket it is `production` by default; otherwise no job is checked by default.
    pub(super) environment: Option<String>,
}

/// What goes into an index release.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct IndexSection {
    /// The commit of the code repository from which the application honours quarantine.
    pub(super) runtime_guard: Commit,
    /// The guards under which earlier releases were published.
    #[serde(default)]
    pub(super) earlier_runtime_guards: Vec<Commit>,
    /// Files of the code repository that every publisher's release includes.
    #[serde(default)]
    pub(super) companions: Vec<String>,
    /// Members that every benchmark report must have, with these values.
    #[serde(default)]
    pub(super) baseline: BTreeMap<String, Value>,
    pub(super) model: Option<ModelSection>,
    pub(super) hooks: HooksSection,
}

/// The embedding model that is published beside each index.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ModelSection {
    /// The path, in the code repository, of the manifest that pins it.
    pub(super) manifest: String,
    /// An https URL or a path, with `{model_id}`, `{revision}` and `{file}`.
    pub(super) url: String,
    /// A file's name at that address, where it is not its name in the manifest.
    #[serde(default)]
    pub(super) remote_names: BTreeMap<AssetName, String>,
}

/// The application's programs.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct HooksSection {
    /// Writes `{report}`, and exits 0 if its gate passed or 5 if not.
    pub(super) benchmark: Hook,
    /// Exits 0 if the model works.
    pub(super) smoke: Option<Hook>,
    /// Builds an index. `ticket checkout` prints it, filled in.
    pub(super) build: Option<Hook>,
}

impl HooksSection {
    pub(super) fn named(&self) -> impl Iterator<Item = (&'static str, &Hook)> {
        let Self { benchmark, smoke, build } = self;
        let all =
            [("benchmark", Some(benchmark)), ("smoke", smoke.as_ref()), ("build", build.as_ref())];
        all.into_iter().filter_map(|(name, hook)| Some((name, hook?)))
    }
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub(super) struct PublisherSection {
    /// The path, in the code repository, of the file that decides which works are ingested.
    pub(super) scope: Option<String>,
    /// Added to the command of the ingest hooks.
    pub(super) ingest_arguments: Vec<String>,
    /// The name, under `works/`, of the work that the migration spot-checks.
    pub(super) spot_check_work: Option<String>,
    /// More files of the code repository for this publisher's release.
    pub(super) companions: Vec<String>,
    /// More members that its benchmark report must have.
    pub(super) baseline: BTreeMap<String, Value>,
    /// The digest of its `lex-artifact-pointer/1`, if it still has one.
    pub(super) legacy_pointer_sha256: Option<Sha256>,
}

/// `2026-08-22`, with quotes or without.
fn date<'de, D: serde::Deserializer<'de>>(parser: D) -> Result<Option<Date>, D::Error> {
    let text = toml::Value::deserialize(parser)?.to_string();
    let expected = |_| serde::de::Error::custom("expected a day such as 2026-08-22");
    text.trim_matches('"').parse().map(Some).map_err(expected)
}

fn sixty() -> u32 {
    60
}

fn main() -> String {
    Origin::MAIN_BRANCH.to_owned()
}

fn fleet_status() -> String {
    Origin::STATUS_BRANCH.to_owned()
}
