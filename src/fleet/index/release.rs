//! One index release, as the transaction sees it: gates G2 and G4 to G8.

use std::path::PathBuf;

use async_trait::async_trait;
use tokio::sync::OnceCell;

use super::{
    Indexes,
    companions::Companions,
    documents::{self, Facts},
    lineage::Ancestry,
    staging::Pins,
};
use crate::{
    documents::{
        AssetName, Commit, Contents, ETag, Listing, PreviousPointer, StagedPair, claim::State,
    },
    error::{Context, Gate, Result, same},
    fleet::{
        take_over,
        ticket::{Order, Selector},
    },
    services::{Body, hooks::Values},
    system::Scratch,
    transaction::{
        Checked, CheckedKey, CurrentPointer, Options, Preview, Publishable, SignedRelease, Subject,
    },
    verify::{Bundle, Keys, VerifyError},
};

pub(super) struct IndexRelease<'a> {
    indexes: &'a Indexes<'a>,
    order: Order,
    /// A release that is public already can be finished without any.
    pins: Option<Pins>,
    keys: &'a Keys,
    options: &'a Options,
    /// The run of Lex's former scripts whose claim may be replaced.
    pub(super) take_over: Option<&'a str>,
    subject: Subject,
    workflow_commit: OnceCell<Commit>,
    scratch: OnceCell<Scratch>,
    companions: OnceCell<Companions>,
}

/// What G2 to G7 have established. Nothing is signed without it.
struct ReadyToSign<'a> {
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
        let subject = super::subject(&order.entry.corpus_repo, &order.id());
        Self {
            indexes,
            order,
            pins,
            keys,
            options,
            take_over: None,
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
        let Indexes { identity, fleet, transaction, .. } = self.indexes;
        let check = || identity.check(fleet, transaction.retry);
        self.workflow_commit.get_or_try_init(check).await.gate(Gate::Key)
    }

    async fn check_before_signing(&self) -> Result<ReadyToSign<'_>> {
        let Self { indexes, order, .. } = self;
        let key = indexes.signing.check_alone(self.keys).await?;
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
        Ok(ReadyToSign { key, previous_pointer, staging, companions, hook_values })
    }

    async fn current_pointer(&self) -> Result<Option<CurrentPointer>> {
        let channel = self.order.entry.collection.channel();
        CurrentPointer::read(&*self.indexes.transaction.records, &channel).await
    }

    /// Checks that the current pointer is authentic and older than this release (G5).
    async fn previous_pointer(&self) -> Result<PreviousPointer> {
        let Order { entry, queue_commit, .. } = &self.order;
        let Some(current) = self.current_pointer().await? else {
            return Ok(PreviousPointer { exists: false, etag: None, sha256: None });
        };
        let ours =
            Ancestry { corpus: entry.corpus_commit.clone(), queue: Some(queue_commit.clone()) };
        let lineage = self.indexes.lineage(self.keys);
        match lineage.require_earlier(&current, &entry.collection, &ours).await {
            Err(error) if !current.is_overruled(&error, self.options.replace_pointer) => Err(error),
            _ => Ok(PreviousPointer {
                exists: true,
                etag: Some(ETag::of(&current.version.0)),
                sha256: Some(current.sha256),
            }),
        }
    }

    async fn hook_values(&self) -> Result<Values> {
        let Self { indexes, order: Order { ticket, entry, .. }, .. } = self;
        let (folder, names) = (self.assets().await?, self.order.id().names());
        let code = self.scratch().await?.join("code");
        let Indexes { settings, fleet, .. } = indexes;
        if settings.smoke.iter().chain([&settings.benchmark]).any(|hook| hook.mentions("code")) {
            fleet.git.checkout(&fleet.settings.code, &ticket.build_code_commit, &code).await?;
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
}

#[async_trait]
impl Publishable for IndexRelease<'_> {
    fn subject(&self) -> &Subject {
        &self.subject
    }

    fn target(&self) -> &Commit {
        &self.order.entry.corpus_commit
    }

    async fn check_inputs(&self) -> Result<Vec<Gate>> {
        self.workflow_commit().await?;
        self.indexes.fleet.check_sources(&self.order.ticket, &self.order.entry).await?;
        self.indexes.staging(&self.order).require_pins(self.pins.as_ref()).await?;
        Ok(vec![Gate::Ticket, Gate::Sources])
    }

    async fn preview(&self) -> Result<Preview> {
        let ReadyToSign { staging, companions, .. } = self.check_before_signing().await?;
        let (publisher, names) = (&self.order.entry.collection, self.order.id().names());
        let pair =
            [names.index, names.vectors].into_iter().zip(staging.both().map(|it| it.measure()));
        let files = pair.chain(companions.iter().cloned()).collect();
        let before = self.current_pointer().await?;
        let passed = [Gate::Key, Gate::Lineage, Gate::Staging, Gate::Stamp];
        Ok(Preview::new(passed, self.target(), &files).moving(
            &publisher.channel(),
            before.and_then(|pointer| pointer.tag()),
            Some(self.subject.tag.clone()),
        ))
    }

    async fn before_claiming(&self) -> Result<()> {
        let Some(run_id) = self.take_over else { return Ok(()) };
        take_over::replace_claim(&self.indexes.transaction, &self.subject, run_id, State::Claimed)
            .await
    }

    async fn assemble(&self, holder_id: &str) -> Result<Contents> {
        let Self { indexes, order, .. } = self;
        let ReadyToSign { key, previous_pointer, staging, companions, hook_values } =
            self.check_before_signing().await?;
        let facts = Facts {
            order,
            staging,
            companions,
            previous_pointer,
            runtime_guard: Some(&indexes.settings.runtime_guard),
            workflow_commit: self.workflow_commit().await?,
            run_id: indexes.identity.run_id.as_deref().unwrap_or(holder_id),
        };
        let path = self.scratch().await?.join(order.id().names().report.as_str());
        let benchmark = |subject| async move {
            let report = indexes.benchmark(&order.entry.collection, &subject, hook_values, &path);
            report.await.gate(Gate::Benchmark)
        };
        facts.sign(&key, benchmark).await
    }

    async fn verify_contents(&self, contents: &Contents) -> Result<Checked> {
        Checked::signed(self, contents).await
    }

    async fn body(&self, name: &AssetName, sealed: &Contents) -> Result<Body> {
        let sealed = &sealed.assets[name];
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
        Ok(Body::file(path))
    }
}

#[async_trait]
impl SignedRelease for IndexRelease<'_> {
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
                let selector = Selector::QueueCommit(receipt.queue_commit.clone());
                self.indexes.fleet.order(&entry.collection, &selector).await?.ticket
            }
        };
        same("the ticket at queue_commit", &ticket.ticket_id, &sealed.ticket_id)?;
        same("generated_at", &sealed.generated_at, &receipt.generated_at)?;
        let pins = self.pins.iter().flat_map(|pins| [&pins.index, &pins.vectors]);
        for (pin, staged) in pins.zip(receipt.staging.both()) {
            pin.require(&staged.measure()).about(&staged.name)?;
        }
        Ok(())
    }

    fn listing(&self, bundle: &Bundle) -> Result<Listing> {
        documents::listing(bundle, &self.indexes.fleet.origins()?)
    }
}
