//! The corpus phase: each corpus is rebuilt, unless an earlier attempt has done that.

use serde::Serialize;

use super::{Migration, MigrationError, refuse_if_superseded};
use crate::{
    documents::{
        Commit, CorpusManifest, Document, Publisher, PublisherId, Sha256, lex::night::Outcome,
    },
    error::{Code, Context, Result, same, same_or_absent},
    fleet::{
        night::{
            ingest::{Corpus, count},
            some_of,
            workspace::{read_document, require_document},
        },
        ticket::sources::SCOPE_LIMIT,
    },
    services::WorkingCopy,
};

#[derive(Serialize)]
pub(crate) struct Rebuilt {
    pub(crate) publisher: PublisherId,
    pub(crate) corpus_commit: Commit,
    pub(crate) works: u64,
    /// An earlier attempt rebuilt it, so the publisher was not asked.
    pub(crate) reused: bool,
}

impl Migration<'_> {
    /// One that fails does not stop the others, whose work the next attempt then reuses.
    pub(super) async fn corpora<'p>(
        &self,
        publishers: &[&'p Publisher],
        may_rebuild: bool,
    ) -> Result<(Vec<Rebuilt>, Vec<Corpus<'p>>)> {
        let nightly = self.workspace.nightly;
        let one = async |publisher: &&'p Publisher| {
            self.corpus(publisher, may_rebuild).await.about(&publisher.id)
        };
        let results = nightly.in_parallel(publishers.iter().map(one)).await;
        for error in results.iter().filter_map(|result| result.as_ref().err()).skip(1) {
            nightly.warn(error.to_string());
        }
        results.into_iter().collect()
    }

    async fn corpus<'p>(
        &self,
        publisher: &'p Publisher,
        may_rebuild: bool,
    ) -> Result<(Rebuilt, Corpus<'p>)> {
        let copy = self.workspace.clone_corpus(publisher).await?;
        let reused = self.is_rebuilt(publisher, &copy).await?;
        let commit = if reused {
            self.workspace.verify(publisher, Outcome::FailedBaseIntegrity).await?;
            copy.base.clone()
        } else if may_rebuild {
            self.rebuild(publisher, &copy).await?
        } else {
            return Err(MigrationError::NotRebuilt.into());
        };
        let (id, works) = (publisher.id.clone(), count(&copy)?.works);
        let rebuilt = Rebuilt { publisher: id, corpus_commit: commit.clone(), works, reused };
        Ok((rebuilt, Corpus::new(publisher, &copy, commit)))
    }

    /// A fix to the application changes its commit, so any ancestor's work counts.
    async fn is_rebuilt(&self, publisher: &Publisher, copy: &WorkingCopy) -> Result<bool> {
        let manifest: CorpusManifest = match read_document(copy, CorpusManifest::PATH) {
            Ok(Some(manifest)) => manifest,
            Err(error) if error.cause() != Code::DOCUMENT_FOREIGN => return Err(error),
            _ => return Ok(false),
        };
        let (ingester, code) =
            (manifest.ingester_code_commit.clone(), self.workspace.code_commit.clone());
        if !self.workspace.nightly.fleet.code().await?.leads_to(&ingester, &code).await? {
            return Err(MigrationError::OtherCode { ingester, code }.into());
        }
        self.check_manifest(publisher, &manifest).await?;
        Ok(manifest.source_configuration_sha256 == self.scope(publisher, &code).await?)
    }

    async fn rebuild(&self, publisher: &Publisher, copy: &WorkingCopy) -> Result<Commit> {
        let Self { workspace, settings } = self;
        let fleet = workspace.nightly.fleet;
        refuse_if_superseded(&fleet.read_status(true).await?).await?;
        let size = copy.size_of(&settings.corpus_paths).await?;
        let needed = (size + size / 4).saturating_add(settings.spare_bytes);
        let free = fs4::available_space(workspace.path())?;
        if free < needed {
            return Err(MigrationError::NoRoom { needed, free }.into());
        }

        workspace.poll(publisher, &settings.hooks.ingest).await?;
        // That may have taken hours, and the tokens of what was opened before may have expired.
        fleet.forget().await;
        let changes = copy.stage(&settings.corpus_paths).await?;
        if !changes.dropped.is_empty() {
            return Err(MigrationError::Leftovers(some_of(&changes.dropped)).into());
        } else if changes.staged.is_empty() {
            return Err(MigrationError::NoChange.into());
        }
        workspace.verify(publisher, Outcome::FailedIntegrity).await?;
        let manifest: CorpusManifest = require_document(copy, CorpusManifest::PATH)?;
        same("ingester_code_commit", &workspace.code_commit, &manifest.ingester_code_commit)
            .about(CorpusManifest::PATH)?;
        self.check_manifest(publisher, &manifest).await?;

        let message =
            format!("fresh {} {} {}", CorpusManifest::SCHEMAS[0], publisher.id, self.origin());
        let commit = workspace.commit(copy, &message).await?;
        workspace.push(copy, &commit).await?;
        Ok(commit)
    }

    /// It must be this publisher's, and have the scope that its own ingester had.
    async fn check_manifest(&self, publisher: &Publisher, manifest: &CorpusManifest) -> Result<()> {
        let scope = self.scope(publisher, &manifest.ingester_code_commit).await?;
        let found = manifest.source_configuration_sha256;
        same("publisher.id", &publisher.id, &manifest.publisher.id)
            .and(same_or_absent("source_configuration_sha256", scope.as_ref(), found.as_ref()))
            .about(CorpusManifest::PATH)
    }

    async fn scope(&self, publisher: &Publisher, commit: &Commit) -> Result<Option<Sha256>> {
        let fleet = self.workspace.nightly.fleet;
        let Some(path) = fleet.settings.scopes.get(&publisher.id) else { return Ok(None) };
        Ok(Some(Sha256::of(&fleet.code().await?.read(commit, path, SCOPE_LIMIT).await?)))
    }
}
