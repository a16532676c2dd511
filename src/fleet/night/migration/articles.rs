//! The derive phase: new articles from every rebuilt corpus, and one ticket for them all.

use super::{Migrated, Migration, MigrationError, refuse_if_superseded};
use crate::{
    documents::{
        Document, Generation, Numbers, json,
        lex::night::{Outcome, Record, Stage},
    },
    error::{Context, Result, listed, same},
    fleet::{
        night::{
            ingest::Corpus,
            run, some_of,
            workspace::{read, require_document},
        },
        ticket::{StatusTree, TICKET_PATH},
    },
    services::WorkingCopy,
};

const RETIRED_SCHEMAS: [&str; 2] = ["lex-articles-generation/1", "lex-articles-generation/2"];

impl Migration<'_> {
    pub(super) async fn articles(
        &self,
        status: &StatusTree,
        corpora: &[Corpus<'_>],
        migrated: &mut Migrated,
    ) -> Result<()> {
        let (workspace, nightly) = (&self.workspace, self.workspace.nightly);
        let copy = workspace.clone_articles().await?;
        retire_generation(&copy)?;
        for corpus in corpora {
            workspace.derive_one(corpus).await?;
            self.spot_check(corpus).await.about(&corpus.publisher.id)?;
        }
        let changes = workspace.catalog_and_stage(&copy).await?;
        if !changes.dropped.is_empty() {
            return Err(MigrationError::Leftovers(some_of(&changes.dropped)).into());
        }
        let mut expected = Vec::from_iter(corpora.iter().map(|corpus| &corpus.publisher.id));
        expected.sort();
        let generation: Generation = require_document(&copy, Generation::PATH)?;
        let found = listed(generation.publishers.keys());
        same("publishers", &listed(expected), &found).about(Generation::PATH)?;

        let mut commit = copy.base.clone();
        if !changes.staged.is_empty() {
            commit =
                workspace.commit(&copy, &format!("derive lex-corpus/4 {}", self.origin())).await?;
            refuse_if_superseded(status).await?;
            workspace.push(&copy, &commit).await?;
        }
        nightly.fleet.forget().await;
        let ticket = workspace.ticket(corpora.iter(), &commit).await?;
        let status_commit = match status.ticket().await? {
            Some(standing) if standing.ticket.ticket_id == ticket.ticket_id => {
                standing.queue_commit
            }
            Some(standing) => {
                return Err(MigrationError::Superseded(standing.ticket.ticket_id).into());
            }
            None => {
                let (run, outcome) = (workspace.run, || Outcome::FreshV4Committed);
                let mut records = Vec::from_iter(migrated.corpora.iter().map(|corpus| Record {
                    works: Some(Some(corpus.works)),
                    corpus_commit: Some(corpus.corpus_commit.clone()),
                    ..Record::of_publisher(&corpus.publisher, run, outcome())
                }));
                let articles_commit = Some(commit.clone());
                records.push(Record {
                    articles_commit,
                    ..Record::of_stage(Stage::Derive, run, outcome())
                });
                let mut files = run::files(&records);
                files.push((TICKET_PATH.to_owned(), ticket.to_bytes()));
                nightly.fleet.write_status(status, &files, run, &nightly.job(run)).await?
            }
        };
        migrated.articles_commit = Some(commit);
        migrated.ticket_id = Some(ticket.ticket_id);
        migrated.published_status_commit = Some(status_commit);
        Ok(())
    }

    async fn spot_check(&self, corpus: &Corpus<'_>) -> Result<()> {
        let own = self.workspace.nightly.publishers.get(&corpus.publisher.id);
        let work = own.and_then(|own| own.spot_check_work.as_ref());
        let Some((hook, work)) = self.settings.hooks.spot_check.as_ref().zip(work) else {
            return Ok(());
        };
        if !self.workspace.corpus_folder(corpus.publisher).join("works").join(work).try_exists()? {
            return Err(MigrationError::NoSuchWork(work.clone()).into());
        }
        let mut values = self.workspace.derive_values(corpus);
        values.push(("work", work.into()));
        Ok(self.workspace.hook("spot_check", hook, values, Outcome::Failed).await?)
    }
}

/// The deriver refuses to add to a file of an earlier version, so that is removed.
fn retire_generation(copy: &WorkingCopy) -> Result<()> {
    let (path, name) =
        (copy.join(Generation::PATH), format!("{} in {}", Generation::PATH, copy.repository));
    if !path.symlink_metadata().is_ok_and(|metadata| metadata.is_file()) {
        return Err(MigrationError::Generation(format!("{name} is not a committed file")).into());
    }
    let bytes = read(copy, Generation::PATH, Generation::LIMIT)?.unwrap_or_default();
    let found = json::value(&bytes, Numbers::Any).about(&name)?;
    if RETIRED_SCHEMAS.iter().any(|schema| found["schema"] == *schema) {
        return Ok(fs_err::remove_file(path)?);
    }
    Generation::parse(&bytes).about(name).map(drop)
}
