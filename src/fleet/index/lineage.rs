//! G5 for an index: the current pointer is authentic, and names sources that precede ours.

use async_trait::async_trait;

use super::Indexes;
use crate::transaction::staging::StagerError;
use crate::{
    documents::{
        Commit, Document, LegacyPointer, Manifest, Pointer, PublisherId, Receipt, Repository,
        Signature, Tag,
        lex::{IndexId, IndexNames},
    },
    error::{Context, Mismatch, Result, listed, same, same_or_absent},
    fleet::FleetError,
    services::Conditional,
    system::Sink,
    transaction::{CurrentPointer, Lineage, Relation, Subject, authentic, named_release},
    verify::{Bundle, Keys, VerifyError},
};

pub(crate) struct IndexLineage<'a> {
    pub(super) indexes: &'a Indexes<'a>,
    pub(super) keys: &'a Keys,
}

/// Where a release stands in its publisher's history.
pub(super) struct Ancestry {
    pub(super) corpus: Commit,
    /// A release from before tickets has none.
    pub(super) queue: Option<Commit>,
}

impl From<&Receipt> for Ancestry {
    fn from(receipt: &Receipt) -> Self {
        Self { corpus: receipt.corpus_commit.clone(), queue: Some(receipt.queue_commit.clone()) }
    }
}

impl IndexLineage<'_> {
    /// Requires that a release at `ours` may follow the current pointer.
    pub(super) async fn require_earlier(
        &self,
        current: &CurrentPointer,
        publisher: &PublisherId,
        ours: &Ancestry,
    ) -> Result<()> {
        let theirs = self.authenticate(current, publisher).await?;
        self.require_order(current, publisher, &theirs, ours).await
    }

    async fn authenticate(
        &self,
        current: &CurrentPointer,
        publisher: &PublisherId,
    ) -> Result<Ancestry> {
        let position = match current.parse() {
            Ok(Pointer::Legacy(pointer)) => {
                self.legacy_position(current, &pointer, publisher).await
            }
            _ => self.release_position(current, publisher).await,
        };
        let position = authentic(current, position)?;
        // The pointer may have moved since this run read the branches.
        let fleet = self.indexes.fleet;
        if let Some(queue) = &position.queue
            && !fleet.status_branch().await?.contains(queue)
        {
            fleet.forget().await;
        }
        Ok(position)
    }

    async fn release_position(
        &self,
        current: &CurrentPointer,
        publisher: &PublisherId,
    ) -> Result<Ancestry> {
        let Indexes { transaction, fleet, settings, .. } = self.indexes;
        let named = named_release(
            transaction.read_back(self.keys),
            current,
            &fleet.publisher(publisher)?.corpus_repo,
        )
        .await?;
        let receipt = &named.bundle.index()?.receipt;
        let guards = || settings.earlier_guards.iter().chain([&settings.runtime_guard]);
        match &receipt.runtime_guard_commit {
            Some(guard) if !guards().any(|known| known == guard) => Err(Mismatch::new(
                "its receipt's runtime guard",
                format!("one of {}", listed(guards())),
                guard,
            )
            .into()),
            _ => Ok(receipt.into()),
        }
    }

    /// A `/1` pointer has no receipt. It is known by its configured digest, and by the signed
    /// manifest and files under its prefix.
    async fn legacy_position(
        &self,
        current: &CurrentPointer,
        pointer: &LegacyPointer,
        publisher: &PublisherId,
    ) -> Result<Ancestry> {
        let Indexes { transaction, store, fleet, .. } = self.indexes;
        let configured = self.indexes.publisher(publisher)?.legacy_pointer;
        same_or_absent(
            format_args!("its digest, by `publishers.{publisher}.legacy_pointer_sha256`,"),
            configured.as_ref(),
            Some(&current.sha256),
        )?;
        same("collection", publisher, &pointer.collection)?;
        same(
            "prefix",
            &format!("releases/{publisher}/{}", pointer.manifest_sha256),
            &pointer.prefix,
        )?;

        let names = IndexNames::of(publisher).signed_index;
        let [manifest_name, signature_name] =
            [names.manifest, names.signature].map(|name| format!("{}/{name}", pointer.prefix));
        let read = async |name: &str, limit| {
            let record = transaction.records.read(name, limit).await?;
            Result::<_>::Ok(record.ok_or(VerifyError::Missing(name.to_owned()))?.bytes)
        };
        let (bytes, signature) = (
            read(&manifest_name, Manifest::LIMIT).await?,
            read(&signature_name, Signature::LIMIT).await?,
        );
        same("manifest_sha256", &crate::documents::Sha256::of(&bytes), &pointer.manifest_sha256)?;
        let manifest = self.keys.open((&manifest_name, &bytes), (&signature_name, &signature))?;
        same("collection", &manifest.source("collection")?, publisher)?;
        same("corpus_commit", &manifest.source("corpus_commit")?, &pointer.corpus_commit)?;
        for file in &manifest.files {
            let name = format!("{}/{}", pointer.prefix, file.path);
            let blob =
                store.head(&name).await?.ok_or_else(|| VerifyError::Missing(name.clone()))?;
            let label = format!("reading {}", file.path);
            let sink = Sink::discard().metered(transaction.retry.reporter.meter(&label, blob.size));
            if store.download(&blob, &sink).await? == Conditional::Stale {
                return Err(StagerError::Changed(name).into());
            }
            file.measure().require(&sink.measure()).about(name)?;
        }

        let source = |key| manifest.sources.get(key);
        let queue = match (source("queue_commit"), source("queue_ticket_id")) {
            (Some(commit), _) => Some(commit.parse()?),
            (None, Some(id)) => {
                let mut tickets = fleet.tickets_for(publisher).await?.into_iter();
                tickets.find(|it| it.ticket.ticket_id.to_string() == *id).map(|it| it.queue_commit)
            }
            (None, None) => None,
        };
        Ok(Ancestry { corpus: pointer.corpus_commit.clone(), queue })
    }

    async fn require_order(
        &self,
        current: &CurrentPointer,
        publisher: &PublisherId,
        earlier: &Ancestry,
        later: &Ancestry,
    ) -> Result<()> {
        let fleet = self.indexes.fleet;
        let mut steps = vec![(
            "corpus commit",
            fleet.main(&fleet.publisher(publisher)?.corpus_repo).await?,
            &earlier.corpus,
            &later.corpus,
        )];
        if let (Some(earlier), Some(later)) = (&earlier.queue, &later.queue) {
            steps.push(("queue commit", fleet.status_branch().await?, earlier, later));
        }
        for (role, branch, theirs, ours) in steps {
            if !branch.leads_to(theirs, ours).await? {
                let (name, current) = (current.name.clone(), current.describe());
                let (theirs, ours) = (theirs.clone(), ours.clone());
                return Err(FleetError::NotAfter { name, current, role, theirs, ours }.into());
            }
        }
        Ok(())
    }
}

#[async_trait]
impl Lineage for IndexLineage<'_> {
    async fn relate(&self, current: &CurrentPointer, ours: &Bundle) -> Result<Relation> {
        let receipt = &ours.index()?.receipt;
        let (publisher, ours) = (&receipt.publisher, Ancestry::from(receipt));
        let theirs = self.authenticate(current, publisher).await?;
        match self.require_order(current, publisher, &theirs, &ours).await {
            Ok(()) => Ok(Relation::Earlier),
            Err(error) if error.is_refusal() => {
                match self.require_order(current, publisher, &ours, &theirs).await {
                    Ok(()) => Ok(Relation::Later),
                    Err(other) => Err(if other.is_refusal() { error } else { other }),
                }
            }
            Err(error) => Err(error),
        }
    }

    fn subject(&self, repository: &Repository, tag: &Tag) -> Option<Subject> {
        Some(super::subject(repository, &IndexId::from_tag(tag.as_str())?))
    }
}
