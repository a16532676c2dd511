//! The builder's side: getting a ticket's sources, and staging what was built from them.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

use super::{
    Indexes,
    staging::{Handoff, Pin, Pins},
};
use crate::{
    documents::{Measure, PublisherId, StagedPair},
    error::{Code, Context, Gate, Result},
    fleet::{
        FleetError,
        stamp::{self, Expected, Stamp},
        ticket::{Order, Selector},
    },
    services::hooks::Values,
    system::disk,
};

pub(crate) struct CheckedOut {
    pub(crate) order: Order,
    pub(crate) folder: PathBuf,
    pub(crate) index: PathBuf,
    pub(crate) vectors: PathBuf,
    /// The build hook with its placeholders filled in, if there is one.
    pub(crate) build_command: Option<Vec<OsString>>,
    values: Values,
}

pub(crate) struct Staged {
    pub(crate) order: Order,
    /// When the ticket is published already, this is what its receipt records.
    pub(crate) pair: StagedPair,
    pub(crate) is_published: bool,
}

impl Indexes<'_> {
    /// Puts the exact sources and the pinned model of a ticket in `folder`.
    pub(crate) async fn checkout(&self, order: Order, folder: &Path) -> Result<CheckedOut> {
        let Order { ticket, entry, .. } = &order;
        self.fleet.check_sources(ticket, entry).await?;
        let folder = std::path::absolute(folder)?;
        let mut values = Vec::new();
        for (name, commit_name, repository, commit) in [
            ("code", "code_commit", &self.fleet.settings.code, &ticket.build_code_commit),
            ("corpus", "corpus_commit", &entry.corpus_repo, &entry.corpus_commit),
            ("articles", "articles_commit", &self.fleet.settings.articles, &ticket.articles_commit),
        ] {
            self.step(&format!("checking out {repository} at {commit:.12}"));
            self.fleet.git.checkout(repository, commit, &folder.join(name)).await?;
            values
                .extend([(name, folder.join(name).into()), (commit_name, commit.as_str().into())]);
        }
        let (model, ticket_file) = (folder.join("model"), folder.join("ticket.json"));
        self.gather_model(&order, &model).await?;
        disk::write(&ticket_file, &ticket.to_bytes())?;

        let names = order.id().names();
        let [index, vectors] = [names.index, names.vectors].map(|name| folder.join(name.as_str()));
        values.extend([
            ("publisher", entry.collection.as_str().into()),
            ("ticket", ticket_file.into()),
            ("model_dir", model.into()),
            ("index", index.clone().into()),
            ("vectors", vectors.clone().into()),
        ]);
        let all = self.hooks.values(values.clone())?;
        let build_command = self.settings.build.as_ref().map(|hook| hook.arguments(&all));
        Ok(CheckedOut { order, folder, index, vectors, build_command, values })
    }

    /// Checks a ticket out, runs the build hook and stages the pair. A build need not be reproducible,
    /// so one that has ended is kept until it is staged, and one that is staged is not repeated.
    pub(crate) async fn build(&self, order: Order) -> Result<Staged> {
        let (id, missing) = (order.id(), "this command needs `index.hooks.build` in lexops.toml");
        let hook = self.settings.build.as_ref().ok_or(FleetError::Setting(missing.to_owned()))?;
        if let Some(handoff) =
            self.handoffs.read(&id.publisher)?.iter().find(|it| it.ticket_id == id.ticket)
        {
            match self.staging(&order).describe(&handoff.pins).await {
                Err(error) if error.is_refusal() => {}
                pair => return Ok(Staged { pair: pair?, order, is_published: false }),
            }
        }
        let folder = self.work.with_file_name("builds").join(id.publisher.as_str());
        let _lock = disk::Lock::take(&folder.with_extension("lock"))?;
        let (ended, selector) = (
            folder.join(format!("{}.built", id.ticket)),
            Selector::QueueCommit(order.queue_commit.clone()),
        );
        if !ended.try_exists()? {
            if folder.try_exists()? {
                fs_err::remove_dir_all(&folder)?;
            }
            // A missing login is found now, and not after hours of building.
            self.store.list(&id.staging_prefix()).await?;
            let values = self.checkout(order, &folder).await?.values;
            self.step(&format!("building the index of {}", id.publisher));
            self.hooks.run("build", hook, values, &[0]).await?;
            disk::write(&ended, b"")?;
        }
        let [index, vectors] =
            [id.names().index, id.names().vectors].map(|name| folder.join(name.as_str()));
        let staged =
            self.stage(&id.publisher, Some(selector), [&index, &vectors], None, false).await;
        // What a check has refused, or the hook has not written, must be built again.
        let is_whole = index.exists() && vectors.exists();
        if staged.as_ref().err().is_none_or(|error| error.is_refusal() || !is_whole) {
            fs_err::remove_dir_all(&folder)?;
        }
        staged
    }

    /// Checks the stamp against the ticket, uploads the pair, and leaves its pins on this machine.
    /// The files must be the `expected` ones, if those are known.
    pub(crate) async fn stage(
        &self,
        publisher: &PublisherId,
        selector: Option<Selector>,
        files: [&Path; 2],
        expected: Option<[Measure; 2]>,
        replace: bool,
    ) -> Result<Staged> {
        self.fleet.publisher(publisher)?;
        let limits = self.transaction.destination.limits();
        for path in files {
            limits.check_size(path.display(), fs_err::metadata(path)?.len()).gate(Gate::Staging)?;
        }
        let order = match selector {
            Some(selector) => self.fleet.order(publisher, &selector).await?,
            None => self.stamped_order(publisher, files[0]).await?,
        };
        self.fleet.check_sources(&order.ticket, &order.entry).await?;
        self.check_stamp(&order, files[0]).await.gate(Gate::Stamp)?;
        let (paths, reporter) =
            (files.map(Path::to_owned), self.transaction.retry.reporter.clone());
        let measures = disk::blocking(move || {
            disk::measure_all(&paths, |total| reporter.meter("hashing", total))
        })
        .await?;
        for ((expected, found), path) in expected.iter().flatten().zip(&measures).zip(files) {
            expected.require(found).about(path.display()).gate(Gate::Staging)?;
        }

        let published = self.published_pair(&order, &measures).await?;
        let is_published = published.is_some();
        let pair = match published {
            Some(pair) => pair,
            None => {
                self.staging(&order)
                    .upload([(files[0], measures[0]), (files[1], measures[1])], replace)
                    .await?
            }
        };
        let [index, vectors] = [0, 1].map(|at| Pin {
            sha256: measures[at].sha256,
            size: Some(measures[at].size),
            etag: None,
        });
        let handoff = Handoff {
            ticket_id: order.ticket.ticket_id,
            queue_commit: order.queue_commit.clone(),
            pins: Pins { index, vectors },
        };
        self.handoffs.record(publisher, handoff)?;
        Ok(Staged { order, pair, is_published })
    }

    /// The newest ticket that the stamp fits. Failing that the newest of all, which will say what differs.
    async fn stamped_order(&self, publisher: &PublisherId, index: &Path) -> Result<Order> {
        let stamp = Stamp::read(index).gate(Gate::Stamp)?;
        let fitting = self.fleet.tickets_for(publisher).await?.into_iter().find(|queued| {
            queued.ticket.entry(publisher).is_some_and(|entry| {
                Expected::from_ticket(&queued.ticket, entry).check(&stamp).is_ok()
            })
        });
        self.fleet
            .order(
                publisher,
                &fitting
                    .map_or(Selector::Newest, |queued| Selector::QueueCommit(queued.queue_commit)),
            )
            .await
    }

    pub(super) async fn check_stamp(&self, order: &Order, index: &Path) -> Result<()> {
        let (index, expected) =
            (index.to_owned(), Expected::from_ticket(&order.ticket, &order.entry));
        let reporter = self.transaction.retry.reporter.clone();
        disk::blocking(move || stamp::verify(&index, &expected, &*reporter).map(drop)).await
    }

    /// Staging a published ticket again would leave blobs that no receipt lets cleanup delete.
    async fn published_pair(
        &self,
        order: &Order,
        measures: &[Measure],
    ) -> Result<Option<StagedPair>> {
        let (repository, tag) = (&order.entry.corpus_repo, order.id().tag());
        let Some(release) = self.transaction.destination.find(repository, &tag).await? else {
            return Ok(None);
        };
        let keys = self.trust.keys(Some(self.fleet), None).await?;
        let attested = self.transaction.read_back(&keys).attest(repository, release).await?;
        let pair = &attested.bundle.index()?.receipt.staging;
        for (ours, published) in measures.iter().zip(pair.both()) {
            ours.require(&published.measure())
                .about(format!("{tag} is already public with other contents"))
                .map_err(|error| {
                    error.recast(
                        Code::RELEASE_DIFFERS
                            .hint("a public release never changes; build a newer ticket"),
                    )
                })?;
        }
        Ok(Some(pair.clone()))
    }
}
