//! A publisher's latest releases, each read from its signed documents.

use std::rc::Rc;

use super::Board;
use crate::{
    documents::{Publisher, Sha256, Tag, json},
    error::Result,
    fleet::{Fleet, index::reproduce::SourceBranches, night::public_indexes},
    inspect::{self, History, IndexRequest, Served},
    transaction::CurrentPointer,
};

const RELEASES: usize = 6;

pub(super) struct Lineage {
    /// All that it was made from: every public tag, the pointer, and the trust roots.
    basis: (Vec<Tag>, Option<Sha256>, Sha256),
    pub(super) history: History,
}

impl Lineage {
    /// How many releases precede those that were read.
    pub(super) fn earlier(&self) -> usize {
        self.basis.0.len().saturating_sub(RELEASES)
    }
}

impl Board<'_> {
    pub(super) async fn lineage(
        &self,
        fleet: &Fleet,
        publisher: &Publisher,
    ) -> Result<Rc<Lineage>> {
        let (project, id) = (self.project, &publisher.id);
        let tags = Vec::from_iter(
            public_indexes(project.destination(), publisher).await?.iter().map(|it| it.id.tag()),
        );
        let pointer = CurrentPointer::read(&*project.require_blobs()?, &id.channel())
            .await?
            .map(|it| it.sha256);
        let since =
            tags.len().checked_sub(RELEASES).filter(|&at| at > 0).map(|at| tags[at].clone());
        let keys = project.keys().await?;
        let basis = (tags, pointer, Sha256::of(&json::pretty(keys.roots())));
        if let Some(known) = self.lineages.borrow().get(id).filter(|it| it.basis == basis) {
            return Ok(known.clone());
        }
        let request = IndexRequest {
            repository: publisher.corpus_repo.clone(),
            publisher: id.clone(),
            served: Served::Known(pointer),
            legacy_pointer: project.legacy_pointer(&id.channel()),
            sources: SourceBranches { git: project.git(), origins: fleet.origins()? },
            since,
        };
        let history = inspect::index_history(project.read_back(&keys), &request).await?;
        let lineage = Rc::new(Lineage { basis, history });
        self.lineages.borrow_mut().insert(id.clone(), lineage.clone());
        Ok(lineage)
    }
}
