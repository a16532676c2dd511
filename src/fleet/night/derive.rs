//! The articles: derived from each healthy corpus, guarded against nondeterminism, and pushed.

use std::path::Path;

use super::{
    NightError,
    ingest::Corpus,
    some_of,
    workspace::{OrFail, Setback, Workspace, read_document, require_document},
};
use crate::{
    documents::{
        Catalog, Commit, Generation,
        lex::night::{ArticleCounts, Outcome, Record},
    },
    error::Result,
    services::{WorkingCopy, git::Changes, hooks::Values},
};

pub(super) struct Derived {
    pub(super) record: Record,
    /// Of what the repository holds now.
    pub(super) counts: ArticleCounts,
    /// Nothing unless deriving succeeded.
    pub(super) articles: Option<(WorkingCopy, Commit)>,
}

impl Derived {
    pub(super) fn nothing(record: Record) -> Self {
        Self { record, counts: ArticleCounts::default(), articles: None }
    }
}

impl Workspace<'_> {
    /// `record` is what the stage has to say if there is no corpus to derive from, or no change.
    pub(super) async fn derive(&self, corpora: &[&Corpus<'_>], record: Record) -> Derived {
        let mut derived = Derived::nothing(record);
        if let Err(setback) = self.try_derive(corpora, &mut derived).await {
            self.nightly.fail(&mut derived.record, setback);
        }
        derived
    }

    async fn try_derive(
        &self,
        corpora: &[&Corpus<'_>],
        derived: &mut Derived,
    ) -> Result<(), Setback> {
        let copy = self.clone_articles().await?;
        derived.counts = count(&copy).unwrap_or_default();
        if corpora.is_empty() {
            return Ok(());
        }
        // The guard cannot judge without it. Only a first night has none.
        let before = read_document(&copy, Generation::PATH);
        let before = before.or_fail(Outcome::FailedProvenance, "provenance")?.unwrap_or_default();
        for corpus in corpora {
            self.derive_one(corpus).await?;
        }
        let changes = self.catalog_and_stage(&copy).await?;
        let after = require_document(&copy, Generation::PATH)
            .or_fail(Outcome::FailedProvenance, "provenance")?;
        self.guard(&changes, &before, &after)
            .or_fail(Outcome::FailedNondeterminism, "determinism")?;
        let counts = count(&copy).or_fail(Outcome::Failed, "catalog")?;
        if !changes.dropped.is_empty() {
            let dropped = some_of(&changes.dropped);
            derived.record.warnings.push(format!("dropped, as no publisher's: {dropped}"));
        }

        let mut commit = copy.base.clone();
        if !changes.staged.is_empty() {
            let message = format!("nightly derive {}", self.run);
            commit = self.commit(&copy, &message).await.or_fail(Outcome::FailedPush, "commit")?;
            self.push(&copy, &commit).await?;
            derived.record.outcome = Outcome::RanCommitted;
        }
        (derived.counts, derived.articles) = (counts, Some((copy, commit)));
        Ok(())
    }

    /// One at a time, since all of them write `generation.json`.
    pub(super) async fn derive_one(&self, corpus: &Corpus<'_>) -> Result<(), Setback> {
        self.nightly.step(format!("deriving {}", corpus.publisher.id));
        let hook = &self.nightly.settings.hooks.derive;
        self.hook("derive", hook, self.derive_values(corpus), Outcome::Failed).await
    }

    pub(super) fn derive_values(&self, corpus: &Corpus<'_>) -> Values {
        let mut values = self.values(corpus.publisher);
        values.push(("corpus_commit", corpus.commit.as_str().into()));
        values
    }

    pub(super) async fn catalog_and_stage(&self, copy: &WorkingCopy) -> Result<Changes, Setback> {
        let hook = &self.nightly.settings.hooks.catalog;
        self.hook("catalog", hook, Vec::new(), Outcome::Failed).await?;
        let folders = self.nightly.fleet.enabled().map(|publisher| publisher.id.as_str());
        let paths = Vec::from_iter([Generation::PATH, Catalog::PATH].into_iter().chain(folders));
        copy.stage(&paths).await.or_fail(Outcome::Failed, "stage")
    }

    /// Each publisher is judged by its own inputs, so that another's advance disarms nothing.
    fn guard(
        &self,
        changes: &Changes,
        before: &Generation,
        after: &Generation,
    ) -> Result<(), NightError> {
        let all = Vec::from_iter(changes.staged.iter().chain(&changes.dropped));
        let refuse = |files: &[&String], inputs: String| match files {
            [] => Ok(()),
            _ => Err(NightError::Nondeterminism { files: some_of(files), inputs }),
        };
        for id in self.nightly.fleet.enabled().map(|publisher| &publisher.id) {
            let has_new_inputs = after.publishers.get(id).is_some_and(|now| {
                before.publishers.get(id).is_none_or(|then| !now.has_same_inputs(then))
            });
            if !has_new_inputs {
                let own =
                    all.iter().copied().filter(|file| Path::new(file).starts_with(id.as_str()));
                refuse(&Vec::from_iter(own), format!("the corpus and deriver of {id}"))?;
            }
        }
        if changes.staged.iter().any(|file| file == Generation::PATH) {
            return Ok(());
        }
        refuse(&all, Generation::PATH.to_owned())
    }
}

fn count(copy: &WorkingCopy) -> Result<ArticleCounts> {
    Ok(read_document::<Catalog>(copy, Catalog::PATH)?.unwrap_or_default().counts())
}
