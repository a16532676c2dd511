//! An index release: a ticket's staged pair, with its companions, benchmark and receipt.

mod benchmark;
mod builder;
mod choose;
mod cleanup;
mod companions;
mod dispatch;
pub(crate) mod documents;
mod lineage;
mod release;
pub(crate) mod reproduce;
pub(crate) mod staging;
mod steps;

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

pub(crate) use builder::{CheckedOut, Staged};
pub(crate) use choose::PinRequest;
pub(crate) use companions::CODE_FILE_LIMIT;
pub(crate) use lineage::IndexLineage;
use serde_json::Value;
use staging::{Handoffs, StagingArea};
pub(crate) use steps::{Progress, naming_commands};

use super::{Fleet, RunIdentity, Trust, ticket::Order};
use crate::{
    documents::{AssetName, Commit, PublisherId, Repository, Sha256, lex::IndexId},
    error::Result,
    services::{Hook, Hooks, Http, Staging},
    transaction::{Options, Outcome, Signing, Subject, Tagging, Transaction, VerifiedRelease},
    verify::Keys,
};

#[cfg(test)]
pub(crate) use cleanup::delete_staged;

pub(crate) struct IndexSettings {
    /// The commit from which the application honours quarantine.
    pub(crate) runtime_guard: Commit,
    /// The guards under which earlier releases were published.
    pub(crate) earlier_guards: Vec<Commit>,
    pub(crate) model: Option<ModelSettings>,
    pub(crate) benchmark: Hook,
    pub(crate) smoke: Option<Hook>,
    pub(crate) build: Option<Hook>,
    /// The name of the workflow file that publishes a staged index.
    pub(crate) workflow_file: String,
    /// One entry for every publisher in the registry.
    pub(crate) publishers: BTreeMap<PublisherId, PublisherSettings>,
}

#[derive(Clone)]
pub(crate) struct ModelSettings {
    /// The model manifest's path in the code repository.
    pub(crate) manifest: String,
    /// A URL or a path, with `{model_id}`, `{revision}` and `{file}`.
    pub(crate) url: String,
    /// A file's name at the model's host, where that is not its name in a release.
    pub(crate) remote_names: BTreeMap<AssetName, String>,
}

pub(crate) struct PublisherSettings {
    /// Paths in the code repository.
    pub(crate) companions: Vec<String>,
    /// Members that the benchmark report must have, with these values.
    pub(crate) baseline: BTreeMap<String, Value>,
    /// The digest of the one `lex-artifact-pointer/1` that is to be believed.
    pub(crate) legacy_pointer: Option<Sha256>,
}

/// All that a fleet's index releases are made with.
pub(crate) struct Indexes<'a> {
    pub(crate) transaction: Transaction<'a>,
    pub(crate) store: Arc<dyn Staging>,
    pub(crate) fleet: &'a Fleet,
    pub(crate) settings: IndexSettings,
    pub(crate) signing: Signing,
    pub(crate) trust: Trust,
    pub(crate) identity: RunIdentity,
    pub(crate) hooks: Hooks,
    pub(crate) http: Arc<Http>,
    pub(crate) handoffs: Handoffs,
    /// Where the assets are gathered.
    pub(crate) work: PathBuf,
}

pub(crate) fn subject(repository: &Repository, id: &IndexId) -> Subject {
    let job = format!("publish/{}/{}", id.publisher, id.ticket);
    Subject {
        claim: id.claim_name(),
        tagging: Tagging::Direct,
        // Its tag names its publisher, and so its repository.
        selector: id.tag().to_string(),
        successor: "a new tag or ticket",
        ..Subject::new(repository, &id.tag(), id.publisher.as_str(), job)
    }
}

pub(crate) fn publish_command(id: &IndexId) -> String {
    format!("lexops publish index --publisher {} --ticket {:.12}", id.publisher, id.ticket)
}

impl Indexes<'_> {
    /// `take_over` is the run of Lex's former scripts whose claim may be replaced.
    pub(crate) async fn publish(
        &self,
        request: &PinRequest,
        options: &Options,
        take_over: Option<&str>,
    ) -> Result<Outcome> {
        let (order, pins) = self.pinned_order(request).await?;
        let keys = self.trust.keys(Some(self.fleet), Some(&order.ticket.build_code_commit)).await?;
        let mut release = release::IndexRelease::new(self, order, pins, &keys, options);
        release.take_over = take_over;
        self.transaction.run(&release, &self.lineage(&keys), options).await
    }

    /// Repeats G11 from nothing, then deletes the staged pair. Gives the blobs that it deleted.
    pub(crate) async fn cleanup(&self, id: &IndexId) -> Result<(VerifiedRelease, Vec<String>)> {
        let (verified, keys) = self.verified(id).await?;
        let deleted = cleanup::delete_staged(
            &self.transaction,
            &*self.store,
            &verified,
            &self.lineage(&keys),
        )
        .await?;
        Ok((verified, deleted))
    }

    pub(crate) fn subject(&self, id: &IndexId) -> Result<Subject> {
        Ok(subject(&self.fleet.publisher(&id.publisher)?.corpus_repo, id))
    }

    pub(crate) fn lineage<'a>(&'a self, keys: &'a Keys) -> IndexLineage<'a> {
        IndexLineage { indexes: self, keys }
    }

    pub(crate) fn staging<'a>(&'a self, order: &'a Order) -> StagingArea<'a> {
        StagingArea { store: &*self.store, transaction: &self.transaction, order }
    }

    fn publisher(&self, id: &PublisherId) -> Result<&PublisherSettings> {
        Ok(&self.settings.publishers[&self.fleet.publisher(id)?.id])
    }

    fn step(&self, message: &str) {
        self.transaction.retry.reporter.step(message);
    }
}
