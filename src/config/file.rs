//! `lexops.toml`, as types. Their comments become the schema that editors show.

use std::{collections::BTreeMap, path::PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    documents::{AssetName, Commit, PublisherId, Repository, Sha256},
    services::hooks::Hook,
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
    pub(super) signing: SigningSection,
    #[serde(default)]
    pub(super) trust: TrustSection,
    #[serde(default)]
    pub(super) blobs: BlobsSection,
    #[serde(default)]
    pub(super) releases: ReleasesSection,
    #[serde(default)]
    pub(super) git: GitSection,
    #[serde(default)]
    pub(super) network: NetworkSection,
    pub(super) fleet: Option<FleetSection>,
    pub(super) index: Option<IndexSection>,
    /// What is particular to a publisher. One with nothing particular needs no entry.
    #[serde(default)]
    pub(super) publishers: BTreeMap<PublisherId, PublisherSection>,
}

/// The key that signs releases.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct SigningSection {
    /// Its id in the trust roots.
    pub(super) key_id: String,
    /// Its fingerprint. No other key will sign, whatever the trust roots say.
    pub(super) fingerprint: Option<Sha256>,
    /// A PEM file; `.lexops/keys/release.pem` by default. `LEXOPS_SIGNING_KEY` may hold its text instead.
    pub(super) key_file: Option<PathBuf>,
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
}

/// Where staging, claims and pointers live.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, tag = "kind", rename_all = "lowercase")]
pub(super) enum BlobsSection {
    /// In a folder.
    Embedded {
        /// `.lexops/store/blobs` by default.
        path: Option<PathBuf>,
    },
    /// Nowhere. Releases of files then have no claim and no pointer.
    None {},
}

/// Where releases are published.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, tag = "kind", rename_all = "lowercase")]
pub(super) enum ReleasesSection {
    /// In a folder.
    Embedded {
        /// `.lexops/store/releases` by default.
        path: Option<PathBuf>,
    },
}

impl Default for BlobsSection {
    fn default() -> Self {
        Self::Embedded { path: None }
    }
}

impl Default for ReleasesSection {
    fn default() -> Self {
        Self::Embedded { path: None }
    }
}

/// Where source repositories are.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub(super) struct GitSection {
    /// A URL or a path, in which `{owner}` and `{name}` stand for a repository's.
    pub(super) url: String,
}

impl Default for GitSection {
    fn default() -> Self {
        Self { url: "https://github.com/{owner}/{name}.git".to_owned() }
    }
}

/// How services are waited for.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub(super) struct NetworkSection {
    /// How often a request is tried.
    pub(super) attempts: u32,
    /// The pause after the first failure. Each later one is twice as long, up to 30 s.
    pub(super) first_pause_ms: u64,
    /// How long a connection may be silent before it is dropped.
    pub(super) stall_seconds: u64,
    /// How long to wait for a tag or an attestation to become visible.
    pub(super) patience_seconds: u64,
}

impl Default for NetworkSection {
    fn default() -> Self {
        Self { attempts: 6, first_pause_ms: 500, stall_seconds: 60, patience_seconds: 300 }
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
    /// With releases on GitHub it is `production` by default; otherwise no job is checked by default.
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

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub(super) struct PublisherSection {
    /// The path, in the code repository, of the file that decides which works are ingested.
    pub(super) scope: Option<String>,
    /// More files of the code repository for this publisher's release.
    pub(super) companions: Vec<String>,
    /// More members that its benchmark report must have.
    pub(super) baseline: BTreeMap<String, Value>,
    /// The digest of its `lex-artifact-pointer/1`, if it still has one.
    pub(super) legacy_pointer_sha256: Option<Sha256>,
}

fn sixty() -> u32 {
    60
}

fn main() -> String {
    "main".to_owned()
}

fn fleet_status() -> String {
    "fleet-status".to_owned()
}
