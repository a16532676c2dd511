//! The nightly run, from the publishers to a ticket, and the migration that rebuilds every corpus.
//!
//! A night takes its [`turn`], [`ingest`]s each publisher, [`derive`]s the articles, [`queue`]s a
//! ticket, releases the dataset and ends in one commit to the status branch. What is due is always
//! worked out from the repositories, so the night after a broken one is an ordinary night.

mod alarm;
mod derive;
mod fan_out;
pub(crate) mod history;
mod ingest;
mod migration;
mod queue;
mod run;
mod turn;
mod workspace;

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

pub(crate) use fan_out::{Dispatched, INGEST_WORKFLOW};
pub(crate) use migration::{MigrationRequest, MigrationSettings, Phase};
pub(crate) use queue::public_indexes;
pub(crate) use run::{Report, Start};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Fleet, articles::Datasets};
use crate::{
    documents::{Publisher, PublisherId, Repository, Time},
    effects::Effects,
    error::{Code, Diagnosis, Diagnostic, Result, listed},
    services::{GitHub, Hook, Hooks, Retry},
};

#[derive(Debug, thiserror::Error)]
enum NightError {
    #[error("`{id}` is not an enabled publisher; those are: {enabled}")]
    NotEnabled { id: PublisherId, enabled: String },
    #[error("the run {given} is not later than the last one, {last}")]
    NotLater { given: Time, last: Time },
    #[error("works fell from {before} to {after}, and the least that passes is {least}")]
    Anomaly { before: u64, after: u64, least: u64 },
    #[error("{files} changed, although {inputs} did not")]
    Nondeterminism { files: String, inputs: String },
    #[error("{repository} has no {file}")]
    Missing { repository: Repository, file: &'static str },
    #[error("this run fell silent for so long that another has taken its turn")]
    Deposed,
    #[error("no night is waiting to be collected")]
    NotDispatched,
    #[error("there are no records to collect: {0}")]
    NoRecords(String),
    #[error("{0}")]
    NoReport(String),
}

impl Diagnostic for NightError {
    fn diagnose(&self) -> Diagnosis {
        match self {
            Self::NotEnabled { .. } => Code::PUBLISHER_UNKNOWN.into(),
            Self::NotLater { .. } => Code::USAGE.into(),
            Self::Anomaly { .. } => {
                Code::WORKS_LOST.hint("if the loss is real, commit it to the corpus by hand")
            }
            Self::Nondeterminism { .. } => Code::NONDETERMINISM.hint(
                "mend the deriver; if the change is meant, commit one to `fleet.deriver_path` too",
            ),
            Self::Missing { .. } => Code::FILE_MISSING.into(),
            Self::Deposed => Code::TURN_LOST.hint("that run takes the work further"),
            Self::NotDispatched => Code::NOT_DISPATCHED.hint("lexops fleet dispatch"),
            Self::NoRecords(_) => Code::USAGE
                .hint("name with --records the folder to which `fleet ingest --out` wrote them"),
            Self::NoReport(_) => Code::REPORT_MISSING.into(),
        }
    }
}

/// The nightly run.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct NightlySettings {
    /// How many publishers are ingested at once.
    #[serde(default = "number::<4>")]
    #[schemars(range(min = 1))]
    pub(crate) parallel: u32,
    /// An index of this many whole days is queued again. `MAX_INDEX_AGE_DAYS` overrides it.
    #[serde(default = "number::<7>")]
    pub(crate) max_index_age_days: u32,
    /// The files and folders of a corpus that are committed. Any other change is dropped.
    #[serde(default = "corpus_paths")]
    pub(crate) corpus_paths: Vec<String>,
    #[serde(default)]
    pub(crate) dataset: DatasetPolicy,
    /// Whether the generated workflow ingests in each corpus repository, and not on its own runner.
    #[serde(default)]
    pub(crate) fan_out: bool,
    /// How long `fleet collect` waits for the publishers' records.
    #[serde(default = "number::<14_400>")]
    pub(crate) collect_seconds: u32,
    pub(crate) hooks: NightlyHooks,
}

/// On which nights the dataset is released.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum DatasetPolicy {
    /// Only if nothing at all has failed.
    #[default]
    AllHealthy,
    /// If deriving succeeded. A failed publisher keeps its earlier rows.
    Derived,
    /// Never.
    Never,
}

/// The application's programs.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct NightlyHooks {
    /// Runs once before the others, to build `{code}` for example.
    pub(crate) prepare: Option<Hook>,
    /// Exits 0 if `{corpus}` is whole.
    pub(crate) verify: Hook,
    /// Asks the publisher, and brings `{corpus}` up to date.
    pub(crate) ingest: Hook,
    /// Writes one publisher's files in `{articles}`, and its entry in `generation.json`.
    pub(crate) derive: Hook,
    /// Writes `catalog.json` in `{articles}`.
    pub(crate) catalog: Hook,
}

impl NightlyHooks {
    pub(crate) fn named(&self) -> impl Iterator<Item = (&'static str, &Hook)> {
        let Self { prepare, verify, ingest, derive, catalog } = self;
        let required =
            [("verify", verify), ("ingest", ingest), ("derive", derive), ("catalog", catalog)];
        prepare.iter().map(|hook| ("prepare", hook)).chain(required)
    }
}

fn number<const N: u32>() -> u32 {
    N
}

fn corpus_paths() -> Vec<String> {
    ["works", "manifest.json", "NOTICE", "README.md"].map(str::to_owned).into()
}

/// What is particular to one publisher's hooks.
#[derive(Default)]
pub(crate) struct PublisherHooks {
    pub(crate) ingest_arguments: Vec<String>,
    pub(crate) spot_check_work: Option<String>,
}

pub(crate) struct Nightly<'a> {
    pub(crate) fleet: &'a Fleet,
    pub(crate) settings: NightlySettings,
    pub(crate) migration: Option<&'a MigrationSettings>,
    pub(crate) publishers: BTreeMap<PublisherId, PublisherHooks>,
    pub(crate) hooks: Hooks,
    /// It also lends its release host, ledger and clock. It never touches a key or a blob.
    pub(crate) datasets: Datasets<'a>,
    /// Nothing for an embedded fleet, which has no issues, workflows or branch protection.
    pub(crate) github: Option<&'a GitHub>,
    /// The page of the workflow run that this is.
    pub(crate) run_url: Option<String>,
    /// Held by the one run that is alive in this project's folder.
    pub(crate) seat_file: PathBuf,
}

impl Nightly<'_> {
    fn enabled(&self, id: &PublisherId) -> Result<&Publisher> {
        let not_enabled = || NightError::NotEnabled {
            id: id.clone(),
            enabled: listed(self.fleet.enabled().map(|publisher| &publisher.id)),
        };
        Ok(self.fleet.enabled().find(|publisher| publisher.id == *id).ok_or_else(not_enabled)?)
    }

    fn effects(&self) -> &Effects {
        self.datasets.transaction.effects
    }

    fn retry(&self) -> &Retry {
        self.datasets.transaction.retry
    }

    fn lease(&self) -> Duration {
        self.datasets.transaction.settings.lease
    }

    fn now(&self) -> Time {
        Time::floor(self.retry().clock.now())
    }

    fn step(&self, message: impl AsRef<str>) {
        self.retry().reporter.step(message.as_ref());
    }

    fn warn(&self, message: impl AsRef<str>) {
        self.retry().reporter.warn(message.as_ref());
    }

    /// Works on the configured number of items at once, and keeps their order in the results.
    async fn in_parallel<T>(&self, jobs: impl Iterator<Item = impl Future<Output = T>>) -> Vec<T> {
        let places = tokio::sync::Semaphore::new(self.settings.parallel as usize);
        let places = &places;
        futures::future::join_all(jobs.map(|job| async move {
            let _place = places.acquire().await;
            job.await
        }))
        .await
    }
}

/// The first few of what may be thousands of paths.
fn some_of(paths: &[impl AsRef<str>]) -> String {
    const SHOWN: usize = 3;
    let shown = listed(paths.iter().take(SHOWN).map(|path| format!("{:.200}", path.as_ref())));
    match paths.len().saturating_sub(SHOWN) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}
