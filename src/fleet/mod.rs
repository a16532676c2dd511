//! All that has the shape of Lex, the legal search service that lexops was made for.
//!
//! A fleet is a set of publishers, each with a corpus repository. Every [`night`] brings the corpora
//! up to date, publishes the [`articles`] as a dataset, and queues a [`ticket`]. A builder makes an
//! [`index`] from the ticket, and its [`stamp`] says from which sources. An [`evaluation`] tests a
//! revision of the application, and [`deploy`] gives that revision the traffic.

pub(crate) mod articles;
pub(crate) mod deploy;
mod error;
pub(crate) mod evaluation;
pub(crate) mod evidence;
pub(crate) mod index;
pub(crate) mod night;
mod run_identity;
pub(crate) mod stamp;
pub(crate) mod take_over;
pub(crate) mod ticket;
mod trust;

use std::{collections::BTreeMap, sync::Arc};

pub(crate) use error::FleetError;
pub(crate) use run_identity::{ActionsRun, RunIdentity};
use tokio::sync::Mutex;
pub(crate) use trust::{Trust, TrustSource};

use crate::{
    documents::{
        Commit, Publisher, PublisherId, Registry, Repository,
        lex::{Origin, Origins},
    },
    error::{Result, listed},
    services::{Branch, Git, Need},
};

pub(crate) struct FleetSettings {
    pub(crate) registry: Registry,
    pub(crate) ops: Repository,
    pub(crate) code: Repository,
    pub(crate) articles: Repository,
    pub(crate) main_branch: String,
    pub(crate) status_branch: String,
    /// The deriver's folder in the code repository.
    pub(crate) deriver_path: Option<String>,
    /// The scope file, in the code repository, of each publisher that has one.
    pub(crate) scopes: BTreeMap<PublisherId, String>,
    /// The commit from which the application honours quarantine.
    pub(crate) runtime_guard: Option<Commit>,
}

/// A fleet's repositories. Each branch is read once, so that one command sees one state.
pub(crate) struct Fleet {
    pub(crate) settings: FleetSettings,
    pub(crate) git: Git,
    opened: Mutex<BTreeMap<(Repository, String), Arc<Branch>>>,
}

impl Fleet {
    pub(crate) fn new(settings: FleetSettings, git: Git) -> Self {
        Self { settings, git, opened: Mutex::default() }
    }

    pub(crate) fn publisher(&self, id: &PublisherId) -> Result<&Publisher, FleetError> {
        let all = &self.settings.registry.publishers;
        let unknown = || FleetError::UnknownPublisher {
            id: id.clone(),
            known: listed(all.iter().map(|known| &known.id)),
        };
        all.iter().find(|publisher| publisher.id == *id).ok_or_else(unknown)
    }

    pub(crate) fn enabled(&self) -> impl Iterator<Item = &Publisher> {
        self.settings.registry.publishers.iter().filter(|publisher| publisher.enabled)
    }

    pub(crate) fn origins(&self) -> Result<Origins> {
        let FleetSettings { ops, code, articles, main_branch, status_branch, .. } = &self.settings;
        let origin = |repository: &Repository, branch: &str| {
            branch.parse().map(|branch| Some(Origin { repository: repository.clone(), branch }))
        };
        Ok(Origins {
            tickets: origin(ops, status_branch)?,
            code: origin(code, main_branch)?,
            articles: origin(articles, main_branch)?,
        })
    }

    pub(crate) async fn main(&self, repository: &Repository) -> Result<Arc<Branch>> {
        self.branch(repository, &self.settings.main_branch, Need::Commits).await
    }

    pub(crate) async fn code(&self) -> Result<Arc<Branch>> {
        self.main(&self.settings.code).await
    }

    pub(crate) async fn status_branch(&self) -> Result<Arc<Branch>> {
        self.branch(&self.settings.ops, &self.settings.status_branch, Need::Files).await
    }

    async fn branch(&self, repository: &Repository, name: &str, need: Need) -> Result<Arc<Branch>> {
        let mut opened = self.opened.lock().await;
        let key = (repository.clone(), name.to_owned());
        if let Some(branch) = opened.get(&key) {
            return Ok(branch.clone());
        }
        let branch = Arc::new(self.git.branch(repository, name, need).await?);
        Ok(opened.entry(key).or_insert(branch).clone())
    }

    /// Makes the next use of each branch read it again.
    pub(crate) async fn forget(&self) {
        self.opened.lock().await.clear();
    }
}
