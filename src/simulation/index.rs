//! An index release with real documents, whose gates need neither git nor hooks.

use std::time::Duration;

use async_trait::async_trait;
use serde_json::json;
use tokio::sync::OnceCell;

use super::{
    fixture::{Build, Fixture},
    signer::KEYS,
};
use crate::{
    documents::{
        AssetName, Commit, Contents, ETag, Listing, Measure, PreviousPointer, Repository,
        StagedBlob, StagedPair, Tag, lex::IndexId,
    },
    error::{Context, Gate, Result, same},
    fleet::{
        FleetError,
        index::{
            self,
            documents::{self, Facts},
            staging::StagingError,
        },
        ticket::Order,
    },
    services::{Body, Conditional, Staging},
    system::Sink,
    transaction::{
        Checked, CurrentPointer, Lineage, Preview, Publishable, ReadBack, Relation, SignedRelease,
        Signing, Subject, Transaction, authentic, named_release, staging::StagerError,
    },
    verify::{Bundle, Keys, lex::index::ReportSubject},
};

pub(super) struct Index<'a> {
    pub(super) transaction: &'a Transaction<'a>,
    pub(super) store: &'a dyn Staging,
    pub(super) signing: &'a Signing,
    pub(super) fixture: &'a Fixture,
    pub(super) build: Build,
    pub(super) subject: &'a Subject,
    /// It goes into the report and the receipt, so that no two runs make the same bytes.
    pub(super) run: usize,
    pub(super) benchmark_takes: Duration,
    pub(super) staged: OnceCell<StagedPair>,
}

impl Index<'_> {
    fn order(&self) -> &Order {
        &self.fixture.orders[self.build.release]
    }

    /// G5.
    async fn previous_pointer(&self) -> Result<PreviousPointer> {
        let Order { entry, queue_commit, .. } = self.order();
        let Some(current) =
            CurrentPointer::read(&*self.transaction.records, &entry.collection.channel()).await?
        else {
            return Ok(PreviousPointer { exists: false, etag: None, sha256: None });
        };
        let lineage = ByQueueCommit(self.transaction.read_back(&KEYS));
        let theirs = lineage.position(&current, &entry.corpus_repo).await?;
        if theirs > *queue_commit {
            let (name, current, ours) =
                (current.name.clone(), current.describe(), queue_commit.clone());
            return Err(
                FleetError::NotAfter { name, current, role: "queue commit", theirs, ours }.into()
            );
        }
        Ok(PreviousPointer {
            exists: true,
            etag: Some(ETag::of(&current.version.0)),
            sha256: Some(current.sha256),
        })
    }

    /// G6. A run keeps the copy that it has read.
    async fn staged(&self, build: Build) -> Result<&StagedPair> {
        let (id, blobs) = (self.order().id(), self.store);
        let read = async |(asset, pin): (AssetName, Measure)| {
            let name = id.staged(&asset);
            let blob = blobs.head(&name).await?.ok_or(StagingError::Empty(id.clone()))?;
            let sink = Sink::discard();
            if blobs.download(&blob, &sink).await? == Conditional::Stale {
                return Err(StagerError::Changed(name).into());
            }
            pin.require(&sink.measure())?;
            Result::<_>::Ok(StagedBlob {
                name,
                etag: ETag::of(&blob.version.0),
                sha256: pin.sha256,
                size: pin.size,
            })
        };
        let [index, vectors] = self.fixture.pins(build);
        let both = async || {
            Result::<_>::Ok(StagedPair { index: read(index).await?, vectors: read(vectors).await? })
        };
        self.staged.get_or_try_init(both).await.gate(Gate::Staging)
    }

    async fn benchmark(&self, subject: ReportSubject<'_>) -> Result<(Vec<u8>, bool)> {
        self.transaction.retry.clock.sleep(self.benchmark_takes).await;
        let report = json!({
            "schema": "lex-retrieval-benchmark/3",
            "code_commit": subject.code_commit,
            "corpus_commit": subject.corpus_commit,
            "manifest_id": subject.manifest,
            "index_bytes": subject.index_bytes,
            "vector_bytes": subject.vector_bytes,
            "activation_gate_passed": true,
            "gate_failures": [],
            "run": self.run,
        });
        Ok((report.to_string().into(), true))
    }
}

#[async_trait]
impl Publishable for Index<'_> {
    fn subject(&self) -> &Subject {
        self.subject
    }

    fn target(&self) -> &Commit {
        &self.order().entry.corpus_commit
    }

    async fn check_inputs(&self) -> Result<Vec<Gate>> {
        Ok(Vec::new())
    }

    async fn preview(&self) -> Result<Preview> {
        self.staged(self.build).await?;
        Ok(Preview::new([Gate::Staging], self.target(), &self.fixture.pins(self.build).into()))
    }

    async fn assemble(&self, _: &str) -> Result<Contents> {
        let key = self.signing.check(&KEYS).await?;
        let facts = Facts {
            order: self.order(),
            previous_pointer: self.previous_pointer().await.gate(Gate::Lineage)?,
            staging: self.staged(self.build).await?.clone(),
            companions: &[],
            runtime_guard: Some(self.target()),
            workflow_commit: self.target(),
            run_id: &self.run.to_string(),
        };
        facts.sign(&key, |subject| self.benchmark(subject)).await
    }

    async fn verify_contents(&self, contents: &Contents) -> Result<Checked> {
        Checked::signed(self, contents).await
    }

    // A real takeover downloads whatever was sealed, so this does not look at the run's pins.
    async fn body(&self, name: &AssetName, sealed: &Contents) -> Result<Body> {
        let sealed = &sealed.assets[name];
        let build = self.fixture.build_with(sealed).unwrap();
        self.staged(build).await?;
        Ok(Body::file(self.fixture.folder(build).join(name.as_str())))
    }
}

#[async_trait]
impl SignedRelease for Index<'_> {
    fn keys(&self) -> &Keys {
        &KEYS
    }

    async fn compare(&self, bundle: &Bundle) -> Result<()> {
        same("the tag", &self.subject.tag, &bundle.tag)?;
        let staged = bundle.index()?.receipt.staging.both();
        for ((_, pin), staged) in self.fixture.pins(self.build).iter().zip(staged) {
            pin.require(&staged.measure())?;
        }
        Ok(())
    }

    fn listing(&self, bundle: &Bundle) -> Result<Listing> {
        documents::listing(bundle, &Default::default())
    }
}

/// The fixture's queue commits sort as they descend from each other.
pub(super) struct ByQueueCommit<'a>(pub(super) ReadBack<'a>);

impl ByQueueCommit<'_> {
    async fn position(&self, current: &CurrentPointer, repository: &Repository) -> Result<Commit> {
        let named = authentic(current, named_release(self.0, current, repository).await)?;
        Ok(named.bundle.index()?.receipt.queue_commit.clone())
    }
}

#[async_trait]
impl Lineage for ByQueueCommit<'_> {
    async fn relate(&self, current: &CurrentPointer, ours: &Bundle) -> Result<Relation> {
        let theirs = self.position(current, &ours.repository).await?;
        let is_later = theirs > ours.index()?.receipt.queue_commit;
        Ok(if is_later { Relation::Later } else { Relation::Earlier })
    }

    fn subject(&self, repository: &Repository, tag: &Tag) -> Option<Subject> {
        Some(index::subject(repository, &IndexId::from_tag(tag.as_str())?))
    }
}
