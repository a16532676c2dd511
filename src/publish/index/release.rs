//! One index release, as the transaction sees it: gates G2 and G4 to G8, and the bundle.

use std::{collections::BTreeMap, path::PathBuf};

use async_trait::async_trait;
use tokio::sync::OnceCell;

use super::{Indexes, companions::Companions, lineage::Position};
use crate::{
    disk::Scratch,
    documents::{
        AssetName, Commit, Measure, PreviousPointer, PublicAsset, Receipt, ReceiptSchema, Sha256,
        StagedPair,
        claim::{Contents, Listing},
        index_layout::Provenance,
    },
    error::{Context, Gate, Result, same},
    publish::{Options, pointers::is_overruled, signing::CheckedKey},
    services::hooks::Values,
    staging::Pins,
    ticket::{Order, Selector},
    transaction::{CurrentPointer, Kind, Opened, SignedKind, Subject},
    verify::{Keys, VerifyError, bundle::Bundle, index_bundle::ReportSubject},
};

pub(super) struct IndexRelease<'a> {
    indexes: &'a Indexes<'a>,
    order: Order,
    /// A release that is public already can be finished without any.
    pins: Option<Pins>,
    keys: &'a Keys,
    options: &'a Options,
    subject: Subject,
    workflow_commit: OnceCell<Commit>,
    scratch: OnceCell<Scratch>,
    companions: OnceCell<Companions>,
}

/// What G2 to G7 have established. Nothing is signed without it.
struct Cleared<'a> {
    key: CheckedKey<'a>,
    previous_pointer: PreviousPointer,
    staging: StagedPair,
    companions: &'a Companions,
    hook_values: Values,
}

impl<'a> IndexRelease<'a> {
    pub(super) fn new(
        indexes: &'a Indexes<'a>,
        order: Order,
        pins: Option<Pins>,
        keys: &'a Keys,
        options: &'a Options,
    ) -> Self {
        let subject = Subject::index(&order.entry.corpus_repo, &order.id());
        Self {
            indexes,
            order,
            pins,
            keys,
            options,
            subject,
            workflow_commit: OnceCell::new(),
            scratch: OnceCell::new(),
            companions: OnceCell::new(),
        }
    }

    async fn scratch(&self) -> Result<&Scratch> {
        self.scratch.get_or_try_init(async || Ok(Scratch::new(&self.indexes.work)?)).await
    }

    /// Holds the pair and the companions under their asset names.
    async fn assets(&self) -> Result<PathBuf> {
        let folder = self.scratch().await?.join("assets");
        fs_err::create_dir_all(&folder)?;
        Ok(folder)
    }

    async fn companions(&self) -> Result<&Companions> {
        let gather =
            async || self.indexes.gather_companions(&self.order, &self.assets().await?).await;
        self.companions.get_or_try_init(gather).await.gate(Gate::Stamp)
    }

    async fn workflow_commit(&self) -> Result<&Commit> {
        self.workflow_commit.get_or_try_init(|| self.indexes.check_run()).await.gate(Gate::Key)
    }

    async fn clear(&self) -> Result<Cleared<'_>> {
        let Self { indexes, order, .. } = self;
        let key = indexes.signing.check(self.keys).await?;
        let previous_pointer = self.previous_pointer().await.gate(Gate::Lineage)?;
        let (folder, area) = (self.assets().await?, indexes.staging(order));
        let staging =
            area.snapshot(area.require_pins(self.pins.as_ref()).await?, Some(&folder)).await?;
        indexes
            .check_stamp(order, &folder.join(order.id().names().index.as_str()))
            .await
            .gate(Gate::Stamp)?;
        let companions = self.companions().await?;
        let hook_values = self.hook_values().await?;
        if let Some(smoke) = &indexes.settings.smoke {
            indexes.hooks.run("smoke", smoke, hook_values.clone(), &[0]).await.gate(Gate::Stamp)?;
        }
        indexes.step("gates G1 to G7 passed");
        Ok(Cleared { key, previous_pointer, staging, companions, hook_values })
    }

    /// G5.
    async fn previous_pointer(&self) -> Result<PreviousPointer> {
        let Order { entry, queue_commit, .. } = &self.order;
        let Some(current) = CurrentPointer::read(&*self.indexes.blobs, &entry.collection).await?
        else {
            return Ok(PreviousPointer { exists: false, etag: None, sha256: None });
        };
        let ours =
            Position { corpus: entry.corpus_commit.clone(), queue: Some(queue_commit.clone()) };
        match self
            .indexes
            .lineage(self.keys)
            .require_earlier(&current, &entry.collection, &ours)
            .await
        {
            Err(error) if !is_overruled(&error, &current, self.options) => Err(error),
            _ => Ok(PreviousPointer {
                exists: true,
                etag: Some(current.etag),
                sha256: Some(current.sha256),
            }),
        }
    }

    async fn hook_values(&self) -> Result<Values> {
        let Self { indexes, order: Order { ticket, entry, .. }, .. } = self;
        let (folder, names) = (self.assets().await?, self.order.id().names());
        let code = self.scratch().await?.join("code");
        if indexes
            .settings
            .smoke
            .iter()
            .chain([&indexes.settings.benchmark])
            .any(|hook| hook.mentions("code"))
        {
            indexes
                .fleet
                .git
                .checkout(&indexes.fleet.settings.code, &ticket.build_code_commit, &code)
                .await?;
        }
        Ok(vec![
            ("publisher", entry.collection.as_str().into()),
            ("index", folder.join(names.index.as_str()).into()),
            ("vectors", folder.join(names.vectors.as_str()).into()),
            ("model_dir", folder.into()),
            ("code", code.into()),
            ("code_commit", ticket.build_code_commit.as_str().into()),
            ("corpus_commit", entry.corpus_commit.as_str().into()),
            ("now", ticket.generated_at.to_string().into()),
        ])
    }

    async fn receipt(
        &self,
        holder_id: &str,
        cleared: &Cleared<'_>,
        contents: &Contents,
        manifests: [Sha256; 2],
        semantic_activation: bool,
    ) -> Result<Receipt> {
        let Order { ticket, entry, queue_commit } = &self.order;
        let (id, names) = (self.order.id(), self.order.id().names());
        let companions = cleared.companions.iter().map(|(name, _)| name);
        let listed = [&names.index, &names.vectors]
            .into_iter()
            .chain(companions)
            .chain(names.listed_documents());
        let public_assets = listed.map(|name| {
            let Measure { size, sha256 } = contents.assets[name];
            PublicAsset { name: name.clone(), sha256, size }
        });
        Ok(Receipt {
            public_assets: public_assets.collect(),
            schema: ReceiptSchema::V3,
            purpose: Default::default(),
            generated_at: ticket.generated_at,
            publisher: entry.collection.clone(),
            queue_ticket_id: ticket.ticket_id,
            queue_commit: queue_commit.clone(),
            workflow_commit: self.workflow_commit().await?.clone(),
            run_id: self.indexes.identity.run_id.clone().unwrap_or_else(|| holder_id.to_owned()),
            corpus_commit: entry.corpus_commit.clone(),
            build_code_commit: ticket.build_code_commit.clone(),
            articles_commit: ticket.articles_commit.clone(),
            staging_prefix: id.staging_prefix(),
            release_tag: id.tag(),
            release_repository: entry.corpus_repo.clone(),
            index_manifest_sha256: manifests[0],
            benchmark_manifest_sha256: manifests[1],
            runtime_guard_commit: Some(self.indexes.settings.runtime_guard.clone()),
            semantic_activation,
            staging: cleared.staging.clone(),
            previous_pointer: cleared.previous_pointer.clone(),
        })
    }
}

#[async_trait]
impl Kind for IndexRelease<'_> {
    fn subject(&self) -> &Subject {
        &self.subject
    }

    fn target(&self) -> &Commit {
        &self.order.entry.corpus_commit
    }

    async fn admit(&self) -> Result<Vec<Gate>> {
        self.workflow_commit().await?;
        self.indexes.fleet.check_sources(&self.order.ticket, &self.order.entry).await?;
        self.indexes.staging(&self.order).require_pins(self.pins.as_ref()).await?;
        Ok(vec![Gate::Ticket, Gate::Sources])
    }

    async fn rehearse(&self) -> Result<Vec<Gate>> {
        self.clear().await.map(|_| vec![Gate::Key, Gate::Lineage, Gate::Staging, Gate::Stamp])
    }

    async fn assemble(&self, holder_id: &str) -> Result<Contents> {
        let cleared = self.clear().await?;
        let Cleared { key, staging, .. } = &cleared;
        let Order { ticket, entry, .. } = &self.order;
        let (id, names) = (self.order.id(), self.order.id().names());
        let origin = (ticket.generated_at, &ticket.build_code_commit);
        let provenance = Provenance {
            id: &id,
            corpus_commit: &entry.corpus_commit,
            build_code_commit: &ticket.build_code_commit,
            articles_commit: &ticket.articles_commit,
            runtime_guard: Some(&self.indexes.settings.runtime_guard),
        };
        let mut contents = Contents::default();

        let mut files = BTreeMap::from([
            (names.index.clone(), staging.index.measure()),
            (names.vectors.clone(), staging.vectors.measure()),
        ]);
        files.extend(cleared.companions.iter().cloned());
        let sources = provenance.index_sources(staging.index.sha256, staging.vectors.sha256);
        let index =
            key.sign_into(&mut contents, &names.signed_index, origin, sources, files).await?;

        let subject = ReportSubject {
            manifest: index,
            code_commit: &ticket.build_code_commit,
            corpus_commit: &entry.corpus_commit,
            index_bytes: staging.index.size,
            vector_bytes: staging.vectors.size,
        };
        let path = self.scratch().await?.join(names.report.as_str());
        let (report, passed) = self
            .indexes
            .benchmark(&id.publisher, &subject, cleared.hook_values.clone(), &path)
            .await
            .gate(Gate::Benchmark)?;
        let files = BTreeMap::from([(
            names.report.clone(),
            contents.add_document(names.report.clone(), report),
        )]);
        let sources = provenance.report_sources(index, passed);
        let benchmark =
            key.sign_into(&mut contents, &names.signed_report, origin, sources, files).await?;

        let receipt =
            self.receipt(holder_id, &cleared, &contents, [index, benchmark], passed).await?;
        let files = BTreeMap::from([(
            names.receipt.clone(),
            contents.add_document(names.receipt.clone(), receipt.to_bytes()),
        )]);
        key.sign_into(
            &mut contents,
            &names.signed_receipt,
            origin,
            receipt.manifest_sources(),
            files,
        )
        .await?;
        Ok(contents)
    }

    async fn open(&self, contents: &Contents) -> Result<Opened> {
        Opened::signed(self, contents).await
    }

    async fn local_copy(&self, name: &AssetName, sealed: &Measure) -> Result<PathBuf> {
        let names = self.order.id().names();
        let path = self.assets().await?.join(name.as_str());
        if *name != names.index && *name != names.vectors {
            let found = self.companions().await?.iter().find(|(companion, _)| companion == name);
            let found = found
                .ok_or_else(|| VerifyError::Missing(format!("the companion {name}")))
                .gate(Gate::Stamp)?;
            sealed.require(&found.1).about(name).gate(Gate::Stamp)?;
        } else if !path.try_exists()? {
            self.indexes.staging(&self.order).copy(name, sealed, &path).await?;
        }
        Ok(path)
    }
}

#[async_trait]
impl SignedKind for IndexRelease<'_> {
    fn keys(&self) -> &Keys {
        self.keys
    }

    async fn compare(&self, bundle: &Bundle) -> Result<()> {
        let Order { ticket, entry, queue_commit } = &self.order;
        let receipt = &bundle.index()?.receipt;
        same("release_tag", &self.subject.tag, &receipt.release_tag)?;
        same("release_repository", &entry.corpus_repo, &receipt.release_repository)?;
        same("corpus_commit", &entry.corpus_commit, &receipt.corpus_commit)?;
        same("build_code_commit", &ticket.build_code_commit, &receipt.build_code_commit)?;
        same("articles_commit", &ticket.articles_commit, &receipt.articles_commit)?;
        // Many commits of the status branch hold one ticket, and the sealing run may have named another.
        let sealed = match receipt.queue_commit == *queue_commit {
            true => ticket.clone(),
            false => {
                self.indexes
                    .fleet
                    .order(&entry.collection, &Selector::QueueCommit(receipt.queue_commit.clone()))
                    .await?
                    .ticket
            }
        };
        same("the ticket at queue_commit", &ticket.ticket_id, &sealed.ticket_id)?;
        same("generated_at", &sealed.generated_at, &receipt.generated_at)?;
        for (pin, staged) in self
            .pins
            .iter()
            .flat_map(|pins| [&pins.index, &pins.vectors])
            .zip(receipt.staging.both())
        {
            pin.require(&staged.measure()).about(&staged.name)?;
        }
        Ok(())
    }

    // A draft's marker is derived from this text, so changing it would strand publications in progress.
    fn listing(&self, bundle: &Bundle) -> Result<Listing> {
        let receipt = &bundle.index()?.receipt;
        let origin = [
            format!("Ticket: {}", receipt.queue_ticket_id),
            format!("Corpus commit: {}", receipt.corpus_commit),
            format!("Build commit: {}", receipt.build_code_commit),
            format!("Index manifest: {}", receipt.index_manifest_sha256),
        ];
        let notes = [&origin[..], &receipt.note_lines()].concat().join("\n");
        Ok(Listing {
            target: bundle.commit.clone(),
            title: receipt.id().title(),
            notes,
            prerelease: false,
            latest: false,
        })
    }
}
