//! `lexops.toml` and the environment. Each module below gets only its own settings from here.

mod aws;
mod azure;
mod backends;
mod channels;
#[cfg(test)]
mod configured;
mod deploy;
mod edit;
mod file;
mod files;
mod fleet;
mod flows;
mod github;
mod key_source;
mod lanes;
mod load;
mod nightly;
mod releases;
mod signer;
mod store;
mod workflows;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, OnceLock},
    time::Duration,
};

pub(crate) use aws::s3_settings_of_environment;
pub(crate) use file::ConfigFile;
pub(crate) use key_source::{KeySource, key_file, passphrase};
pub(crate) use lanes::{Acting, DISPATCH_TOKEN};

pub(crate) use workflows::{
    EvaluatedApp, FleetWorkflows, ReleaseWorkflow, StagedWorkflow, Step, WorkflowFiles,
    WorkflowSettings,
};

use crate::{
    documents::{Channel, Repository, Sha256},
    effects::{Effects, Ledger},
    error::{Code, Diagnosis, Diagnostic, Result},
    fleet::Fleet,
    services::{
        GitHub, Hooks, Http, Records, Retry, RetrySettings, Staging,
        azure::Login,
        http::{self, HttpSettings},
        releases::Roots,
        s3::{Bucket, Server},
        signer::Signer,
    },
    system::{Clock, Reporter, Shutdown},
    transaction::{ReadBack, Reader, Transaction, TransactionError, TransactionSettings},
    verify::{Keys, RootSource},
};

pub(crate) const FILE_NAME: &str = "lexops.toml";
pub(crate) const DEFAULT_KEY: &str = ".lexops/keys/release.pem";
pub(crate) const DEFAULT_TRUST_ROOTS: &str = "trust-roots.json";

#[derive(Debug, thiserror::Error)]
pub(crate) enum ConfigError {
    #[error("there is no lexops.toml in {} or above it", .0.display())]
    NotFound(PathBuf),
    #[error("{0}")]
    Invalid(String),
    #[error("this command needs {0} in lexops.toml")]
    Missing(&'static str),
    #[error("neither {variable} nor `{key}` in lexops.toml is set")]
    Unset { variable: &'static str, key: &'static str },
    #[error("no way to log in to Azure has been chosen")]
    NoLogin,
    #[error("the Azure login is `oidc`, and this is no GitHub Actions job with `id-token: write`")]
    NoRunner,
    #[error("no way to log in to AWS has been chosen")]
    NoAwsLogin,
    #[error("only lexops.toml names this S3 server, so it gets no credential")]
    DistrustedS3,
    #[error("a key in Vault needs both VAULT_ADDR and VAULT_TOKEN")]
    NoVaultLogin,
}

impl Diagnostic for ConfigError {
    fn diagnose(&self) -> Diagnosis {
        match self {
            Self::NotFound(here) if here.join(FILE_NAME).exists() => Code::CONFIG_MISSING.hint(
                "the one in the release's own folder is never read; keep the release in another folder",
            ),
            Self::NotFound(here) if here.join(DEFAULT_KEY).exists() => Code::CONFIG_MISSING.hint(
                "the project's key is here; on a commit from before lexops, run `git restore --source \
                 BRANCH lexops.toml trust-roots.json .lexops`, and if they were never committed, `lexops init`",
            ),
            Self::NotFound(_) => Code::CONFIG_MISSING.hint("run `lexops init` to start a project here"),
            Self::Invalid(_) | Self::Missing(_) | Self::Unset { .. } => Code::CONFIG_INVALID.into(),
            Self::NoAwsLogin => Code::LOGIN_MISSING.hint(
                "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE; a GitHub Actions job \
                 needs AWS_ROLE_ARN and the permission `id-token: write`",
            ),
            Self::DistrustedS3 => Code::CONFIG_INVALID.hint("if you trust it, set AWS_ENDPOINT_URL to the same address"),
            Self::NoVaultLogin => Code::LOGIN_MISSING.hint("after `vault login`, `vault print token` gives the token"),
            Self::NoLogin | Self::NoRunner => Code::LOGIN_MISSING.hint(
                "a workflow needs `azure.login = \"oidc\"` and that permission; elsewhere run `az login` \
                 and set LEXOPS_AZURE_LOGIN=cli, or put a SAS URL for the container in LEXOPS_SAS_URL",
            ),
        }
    }
}

/// What belongs to the process and not to a project.
#[derive(Clone)]
pub(crate) struct Runtime {
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) reporter: Arc<dyn Reporter>,
    pub(crate) shutdown: Arc<Shutdown>,
    /// As the command line gives it.
    pub(crate) attestation_root: RootSource,
}

/// What a job of a generated workflow needs, to reach one back end.
#[derive(Clone, Copy, Default)]
pub(crate) struct JobNeeds {
    /// Lines of its `env`.
    pub(crate) variables: &'static [&'static str],
    pub(crate) azure_login: bool,
    pub(crate) aws_login: bool,
}

/// A configuration with its back ends. Making one touches no service and writes no file.
pub(crate) struct Project {
    pub(crate) root: PathBuf,
    /// False when there is no `lexops.toml`, and `root` is only the current folder.
    pub(crate) is_configured: bool,
    pub(crate) retry: Retry,
    pub(crate) ledger: Ledger,
    pub(crate) effects: Effects,
    /// These two are nothing when `blobs.kind` is `none`.
    pub(crate) blobs: Option<Arc<dyn Records>>,
    pub(crate) staging: Option<Arc<dyn Staging>>,
    pub(crate) github: Arc<GitHub>,
    pub(crate) attestation_root: RootSource,
    file: ConfigFile,
    host: releases::Host,
    s3: Arc<Server>,
    blobs_bucket: Option<Arc<Bucket>>,
    login: Arc<Login>,
    http: Arc<Http>,
    lease: Duration,
    shutdown: Arc<Shutdown>,
    fleet: OnceLock<Fleet>,
    /// There is one, so that a passphrase or a PIN is asked for once.
    signer: OnceLock<Arc<dyn Signer>>,
    /// The records that live with each repository's releases, once they have been needed.
    beside_releases: Mutex<BTreeMap<Repository, Arc<dyn Records>>>,
}

impl Project {
    /// Whether `start`, or a folder above it, has a configuration.
    pub(crate) fn exists(start: &Path) -> bool {
        load::find(start).is_some()
    }

    /// The project in `start`, or in the nearest folder above it.
    pub(crate) fn find(start: &Path, runtime: &Runtime) -> Result<Self> {
        let start = std::path::absolute(start)?;
        let root = load::find(&start).ok_or(ConfigError::NotFound(start))?;
        Self::new(load::read(&root.join(FILE_NAME))?, root, runtime)
    }

    /// For a reviewer, who has no configuration: GitHub, and nothing else.
    pub(crate) fn github_alone(runtime: &Runtime) -> Result<Self> {
        let project = Self::unwritten(include_str!("../../manifests/reviewer.toml"), runtime)?;
        Ok(Self { is_configured: false, ..project })
    }

    /// For a command that was told whose releases to read and whom to trust. The `lexops.toml` that
    /// happens to lie about may be anybody's, so a server that only it names gets no credential.
    pub(crate) fn for_reviewer(self, runtime: &Runtime) -> Result<Self> {
        let Self { mut file, root, .. } = self;
        file.github.is_anonymous = github::names_other_server(&file.github);
        if file.github.is_anonymous && !self.github.credentials.is_anonymous() {
            runtime.reporter.warn(
                "only lexops.toml names this GitHub server, so it gets no token; to send one, set \
                 GITHUB_API_URL to the same address",
            );
        }
        file.aws.is_distrusted = true;
        if file.blobs.names_other_server(&file.azure) {
            file.blobs = store::BlobsSection::None {};
        }
        Self::new(file, root, runtime)
    }

    /// As if the current folder had this configuration.
    pub(crate) fn unwritten(text: &str, runtime: &Runtime) -> Result<Self> {
        Self::new(ConfigFile::parse(text.as_bytes())?, std::env::current_dir()?, runtime)
    }

    fn new(file: ConfigFile, root: PathBuf, runtime: &Runtime) -> Result<Self> {
        let lease = match variable("LEXOPS_CLAIM_SECONDS") {
            Some(text) => {
                text.parse().ok().filter(|&seconds: &u32| seconds > 0).ok_or_else(|| {
                    ConfigError::Invalid(format!(
                        "LEXOPS_CLAIM_SECONDS is {text:?}, not a whole number of seconds from 1"
                    ))
                })?
            }
            None => file.claim_seconds,
        };
        let lease = Duration::from_secs(lease.into());
        let settings = RetrySettings {
            attempts: file.network.attempts,
            first_pause: Duration::from_millis(file.network.first_pause_ms),
            patience: Duration::from_secs(file.network.patience_seconds),
        };
        let retry =
            Retry { settings, clock: runtime.clock.clone(), reporter: runtime.reporter.clone() };
        let settings = HttpSettings {
            stall: Duration::from_secs(file.network.stall_seconds),
            ca_file: file.network.ca_file.as_ref().map(|path| root.join(path)),
        };
        let http = Arc::new(Http::new(settings, runtime.reporter.clone()));
        let github = Arc::new(github::client(&file.github, &http, runtime)?);
        let attestation_root =
            github::attestation_root(&root, &file.github, &runtime.attestation_root);
        let tuf = github::tuf_repository(&github)?;
        let roots = Roots::new(attestation_root.clone(), tuf, http.clone(), &retry);
        let login = azure::login(&file.azure, &http);
        let ledger = Ledger::new(root.join(".lexops/state/effects.sqlite"), runtime.clock.clone());
        let s3 = file.aws.s3_server(&http);
        let host = releases::Host::open(&root, &file, (&github, roots, &s3, &retry));
        let blobs_bucket = file.blobs.bucket(&file, &s3, host.bucket().map(|it| &it.bucket));
        let (blobs, staging) = store::open(
            &root,
            &file.blobs,
            &file.store_id,
            (&login, &blobs_bucket, &http, &retry),
        )?
        .unzip();
        Ok(Self {
            effects: Effects::new(ledger.clone(), retry.clone(), lease),
            host,
            s3,
            blobs_bucket,
            blobs,
            beside_releases: Mutex::default(),
            staging,
            shutdown: runtime.shutdown.clone(),
            fleet: OnceLock::new(),
            signer: OnceLock::new(),
            is_configured: true,
            root,
            retry,
            ledger,
            github,
            attestation_root,
            file,
            login,
            http,
            lease,
        })
    }

    pub(crate) fn transaction(&self, records: Arc<dyn Records>) -> Transaction<'_> {
        let run_name = match (variable("GITHUB_REPOSITORY"), variable("GITHUB_RUN_ID")) {
            (Some(repository), Some(run)) => format!("run {run} of {repository}"),
            _ => format!(
                "process {} on {}",
                std::process::id(),
                gethostname::gethostname().display()
            ),
        };
        Transaction {
            destination: self.destination(),
            records,
            effects: &self.effects,
            retry: &self.retry,
            shutdown: &self.shutdown,
            settings: TransactionSettings { lease: self.lease, run_name },
            read_from_staging: Default::default(),
        }
    }

    pub(crate) fn reader(&self) -> Reader<'_> {
        Reader { destination: self.destination(), retry: &self.retry }
    }

    pub(crate) fn read_back<'a>(&'a self, keys: &'a Keys) -> ReadBack<'a> {
        ReadBack { reader: self.reader(), keys }
    }

    /// The store that has the indexes' claims and pointers.
    pub(crate) fn require_blobs(&self) -> Result<Arc<dyn Records>> {
        Ok(self.blobs.clone().ok_or(TransactionError::NoStore)?)
    }

    /// Differs whenever a setting does, or the file that stands in for GitHub's attestation root.
    pub(crate) fn settings_digest(&self) -> Sha256 {
        let root = self.attestation_root.file.as_ref().map(|path| std::fs::read(path).ok());
        Sha256::of(format!("{:?} {root:?}", self.file).as_bytes())
    }

    pub(crate) fn hook_runner(&self) -> Hooks {
        Hooks { root: self.root.clone(), reporter: self.retry.reporter.clone() }
    }

    /// Where releases of files go: `given`, or else the configured repository. If the two differ
    /// only in case, the configured spelling is used.
    pub(crate) fn repository(&self, given: Option<&Repository>) -> Result<Repository> {
        let configured = self.file.repository.as_ref();
        let chosen = given.filter(|_| given != configured).or(configured);
        Ok(chosen.ok_or(ConfigError::Missing("--repo, or `repository`"))?.clone())
    }

    /// What a suggested command needs at its end, to be about the releases of files in this repository.
    pub(crate) fn repo_flag(&self, repository: &Repository) -> String {
        match self.file.repository.as_ref() == Some(repository) {
            true => String::new(),
            false => format!(" --repo {repository}"),
        }
    }

    /// Whether this project's store is the one that points at the releases in `repository`.
    pub(crate) fn keeps_pointer(&self, channel: &Channel, repository: &Repository) -> Result<bool> {
        let publisher =
            self.optional_fleet()?.and_then(|fleet| fleet.publisher(&channel.publisher()).ok());
        let ours = publisher.map(|it| &it.corpus_repo).or(self.file.repository.as_ref());
        Ok(ours.is_none_or(|ours| ours == repository))
    }

    pub(crate) fn legacy_pointer(&self, channel: &Channel) -> Option<Sha256> {
        self.file.publishers.get(&channel.publisher())?.legacy_pointer_sha256
    }
}

/// A workflow passes an input that was left out as an empty variable.
pub(crate) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// An address that credentials will be sent to.
fn endpoint(key: &str, url: &str) -> Result<url::Url, ConfigError> {
    let is_bare = |url: &url::Url| url.query().is_none() && !url.authority().contains('@');
    let url = url.parse().ok().filter(http::is_private_channel).filter(is_bare);
    url.ok_or_else(|| {
        ConfigError::Invalid(format!("{key} must be an https URL with no credential or query"))
    })
}
