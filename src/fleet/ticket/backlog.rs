//! What each publisher still has to build, from the status branch's whole history.

use std::collections::BTreeSet;

use serde::Serialize;

use super::{Queued, check_order};
use crate::{
    documents::{Publisher, lex::IndexId},
    error::{Context, Error, Gate, Result},
    fleet::Fleet,
    system::Reporter,
    transaction::Destination,
};

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Standing {
    /// It passes G3 and G4, and has no release.
    Waiting,
    /// It has no release, and can never have one.
    Blocked,
    /// A later ticket has a release.
    Superseded,
    Published,
}

pub(crate) struct Listed {
    pub(crate) id: IndexId,
    pub(crate) queued: Queued,
    pub(crate) standing: Standing,
    /// Why it is blocked.
    pub(crate) problem: Option<Error>,
}

impl Fleet {
    /// Each publisher's tickets in turn, newest first.
    pub(crate) async fn backlog(
        &self,
        publishers: &[&Publisher],
        destination: &dyn Destination,
        reporter: &dyn Reporter,
    ) -> Result<Vec<Listed>> {
        let tickets = self.tickets().await?;
        for error in &tickets.damaged {
            reporter.warn(&format!("skipped {error}"));
        }
        let mut listed = Vec::new();
        for publisher in publishers {
            let releases = destination.list(&publisher.corpus_repo).await?;
            let public: BTreeSet<_> = releases.iter().map(|release| release.tag.as_str()).collect();
            let mut overtaken = false;
            for queued in
                tickets.valid.iter().filter(|queued| queued.ticket.entry(&publisher.id).is_some())
            {
                let id =
                    IndexId { publisher: publisher.id.clone(), ticket: queued.ticket.ticket_id };
                let (standing, problem) = if public.contains(id.tag().as_str()) {
                    overtaken = true;
                    (Standing::Published, None)
                } else if overtaken {
                    (Standing::Superseded, None)
                } else {
                    match self.check(publisher, queued).await {
                        Ok(()) => (Standing::Waiting, None),
                        Err(problem) if problem.is_refusal() => (Standing::Blocked, Some(problem)),
                        Err(error) => return Err(error),
                    }
                };
                listed.push(Listed { id, queued: queued.clone(), standing, problem });
            }
        }
        Ok(listed)
    }

    async fn check(&self, publisher: &Publisher, queued: &Queued) -> Result<()> {
        let order = check_order(publisher, queued.clone()).gate(Gate::Ticket)?;
        self.check_sources(&order.ticket, &order.entry).await
    }
}
