//! Whose index is due, and the ticket that asks for it.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::{
    ingest::Corpus,
    workspace::{OrFail, Setback, Workspace},
};
use crate::{
    documents::{
        Commit, Publisher, PublisherId, Ticket, Time,
        lex::{
            IndexId,
            night::{Outcome, Record, Stage},
        },
    },
    error::{Context, Result, same},
    fleet::ticket::{BuildRequest, Queued, StatusTree},
    services::Release,
    transaction::Destination,
};

/// A public index release.
pub(crate) struct PublicIndex {
    pub(crate) id: IndexId,
    release: Release,
    published_at: Timestamp,
}

impl PublicIndex {
    pub(crate) fn age_in_days(&self, now: Time) -> i64 {
        (now.unix_seconds() - self.published_at.as_second()).max(0) / 86_400
    }
}

/// Oldest first. GitHub's "latest" release is never one of them.
pub(crate) async fn public_indexes(
    destination: &dyn Destination,
    publisher: &Publisher,
) -> Result<Vec<PublicIndex>> {
    let releases = destination.list(&publisher.corpus_repo).await?;
    let indexes = releases.into_iter().filter_map(|release| {
        let id = IndexId::from_tag(&release.tag).filter(|id| id.publisher == publisher.id)?;
        Some(PublicIndex { id, published_at: release.published_at?, release })
    });
    let mut indexes = Vec::from_iter(indexes);
    indexes.sort_by_key(|index| (index.published_at, index.release.id));
    Ok(indexes)
}

struct Due {
    reason: String,
    /// Their tickets can give no new index.
    published: Vec<PublicIndex>,
}

impl Due {
    fn has_published(&self, ticket: &Ticket) -> bool {
        self.published.iter().any(|index| index.id.ticket == ticket.ticket_id)
    }
}

impl Workspace<'_> {
    /// The stage's record, and the ticket if the status branch is to get one.
    pub(super) async fn queue(
        &self,
        status: &StatusTree,
        corpora: &[&Corpus<'_>],
        articles: &Commit,
        forced: Option<&PublisherId>,
    ) -> (Record, Option<Ticket>) {
        let mut record = Record::of_stage(Stage::Ticket, self.run, Outcome::SkippedNoChange);
        let mut unread = None;
        let attempt = async {
            let earlier = self.nightly.fleet.tickets().await?.valid;
            let asked = corpora.iter().map(|corpus| self.due(corpus, &earlier, forced));
            let mut due = BTreeMap::new();
            for (corpus, answer) in corpora.iter().zip(self.nightly.in_parallel(asked).await) {
                let id = &corpus.publisher.id;
                let answer = answer.about(format!("the index of {id}"));
                match answer.or_fail(Outcome::FailedSweep, "sweep") {
                    Ok(answer) => due.extend(answer.map(|it| (id.clone(), it))),
                    Err(setback) => _ = unread.get_or_insert(setback),
                }
            }
            if due.is_empty() {
                return Ok(None);
            }
            let chosen = corpora.iter().copied().filter(|it| due.contains_key(&it.publisher.id));
            let ticket = self.ticket(chosen, articles).await?;
            for (id, due) in &due {
                if due.has_published(&ticket) {
                    record.warnings.push(format!(
                        "{id} is due ({}), but none of its sources has changed, so its ticket is published already",
                        due.reason
                    ));
                } else {
                    record.queued.insert(id.clone(), due.reason.clone());
                }
            }
            // Written again, it would only hide the tickets that wait.
            if record.queued.is_empty() {
                return Ok(None);
            }
            let standing = status.ticket().await?.map(|queued| queued.ticket).filter(|standing| {
                standing.ticket_id == ticket.ticket_id
                    || (forced.is_none() && still_asks_for(standing, &ticket, &due))
            });
            let id = standing.as_ref().unwrap_or(&ticket).ticket_id;
            record.ticket_id = Some(id);
            record.outcome =
                if standing.is_some() { Outcome::RanNoChange } else { Outcome::RanCommitted };
            // A ticket that comes back keeps its time, which is part of what gets signed.
            let known = earlier.into_iter().find(|queued| queued.ticket.ticket_id == id);
            Result::<_>::Ok(
                standing.is_none().then(|| known.map_or(ticket, |queued| queued.ticket)),
            )
        };
        let written: Result<_, Setback> = attempt.await.or_fail(Outcome::FailedTicket, "ticket");
        for setback in unread.into_iter().chain(written.as_ref().err().cloned()) {
            self.nightly.fail(&mut record, setback);
        }
        (record, written.ok().flatten())
    }

    /// Tonight's commit plays no part, so a corpus that advanced on a broken night is not forgotten.
    async fn due(
        &self,
        Corpus { publisher, commit, manifest_sha256 }: &Corpus<'_>,
        tickets: &[Queued],
        forced: Option<&PublisherId>,
    ) -> Result<Option<Due>> {
        let destination = self.nightly.datasets.transaction.destination;
        let due = |reason: &str, published| Some(Due { reason: reason.to_owned(), published });
        match forced {
            Some(id) if *id != publisher.id => return Ok(None),
            // Force is for recovery, so it does not depend on the release destination.
            Some(_) => {
                return Ok(due(
                    "forced",
                    public_indexes(destination, publisher).await.unwrap_or_default(),
                ));
            }
            None => {}
        }
        let ticketed = tickets.iter().find_map(|queued| queued.ticket.entry(&publisher.id));
        if !ticketed.is_some_and(|entry| {
            entry.corpus_commit == *commit && Some(entry.corpus_manifest_sha256) == *manifest_sha256
        }) {
            return Ok(due("its corpus has no ticket yet", Vec::new()));
        }

        let published = public_indexes(destination, publisher).await?;
        let Some(index) = published.last() else { return Ok(due("it has no index", published)) };
        let assets =
            destination.assets(&publisher.corpus_repo, &index.release).await?.unwrap_or_default();
        let signed = index.id.names().signed_index;
        let is_signed = [signed.manifest, signed.signature].iter().all(|name| {
            assets.iter().any(|asset| asset.name == name.as_str() && asset.is_finished())
        });
        let reason = match index.age_in_days(self.run) {
            _ if !is_signed => "its index has no signed manifest".to_owned(),
            days if days >= self.nightly.settings.max_index_age_days.into() => {
                format!("its index is {days} days old")
            }
            _ => return Ok(None),
        };
        Ok(due(&reason, published))
    }

    /// It has passed G4 against the remotes, so a fresh clone reproduces it.
    pub(super) async fn ticket<'c>(
        &self,
        corpora: impl Iterator<Item = &'c Corpus<'c>>,
        articles: &Commit,
    ) -> Result<Ticket> {
        let corpus_commits: BTreeMap<_, _> =
            corpora.map(|corpus| (corpus.publisher.id.clone(), corpus.commit.clone())).collect();
        let request = BuildRequest {
            publishers: corpus_commits.keys().cloned().collect(),
            code_commit: Some(self.code_commit.clone()),
            articles_commit: Some(articles.clone()),
            corpus_commits,
            generated_at: Some(self.run),
        };
        let ticket = self.nightly.fleet.build_ticket(&request).await?;
        for entry in &ticket.entries {
            same("deriver_code_commit", &self.code_commit, &entry.deriver_code_commit)
                .and(same("deriver_tree_id", &self.deriver_tree, &entry.deriver_tree_id))
                .about(format!("generation.json, entry `{}`", entry.collection))?;
        }
        Ok(ticket)
    }
}

/// When one publisher of a ticket has been published, the others keep waiting under the same ticket.
fn still_asks_for(standing: &Ticket, new: &Ticket, due: &BTreeMap<PublisherId, Due>) -> bool {
    standing.mode == new.mode
        && standing.build_code_commit == new.build_code_commit
        && standing.articles_commit == new.articles_commit
        && new.entries.iter().all(|entry| standing.entries.contains(entry))
        && due.values().all(|it| !it.has_published(standing))
}
