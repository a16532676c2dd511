//! The commands that runs carry out. Each makes the same calls as the command line does.

use std::{sync::Arc, time::Duration};

use super::{
    earlier,
    fixture::{Build, Fixture, Flavour},
    index::{ByQueueCommit, Index},
    network::{LEASE, Link},
    signer::{KEY_ID, KEYS},
};
use crate::{
    destinations::Forge,
    effects::{Effects, Ledger},
    error::Result,
    files::{
        self, FilesRequest, FilesSettings, Folder, Input, Maintainer, OwnKeys, channels::Renewal,
        default_channel,
    },
    fleet::index::delete_staged,
    services::{Hooks, Retry, RetrySettings, retrying::Retrying},
    system::{Clock, Shutdown, Silent},
    transaction::{MayReplace, Options, Signing, Subject, Transaction, TransactionSettings},
};

const RETRY: RetrySettings = RetrySettings {
    attempts: 3,
    first_pause: Duration::from_millis(100),
    patience: Duration::from_secs(48),
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Job {
    Publish(Build),
    Abandon(usize),
    Cleanup(usize),
    /// `pointer advance`.
    Advance(usize),
    /// `channel promote`, to the one channel that there is.
    Promote(usize),
    Withdraw(usize),
    Renew,
    /// Publishes the first release as lexops did before signed channels.
    PublishAsBefore,
}

impl Job {
    pub(super) fn release(self) -> usize {
        match self {
            Self::Publish(Build { release, .. })
            | Self::Abandon(release)
            | Self::Cleanup(release)
            | Self::Advance(release)
            | Self::Promote(release)
            | Self::Withdraw(release) => release,
            Self::Renew | Self::PublishAsBefore => 0,
        }
    }

    pub(super) fn is_about_channels(self) -> bool {
        matches!(self, Self::Promote(_) | Self::Withdraw(_) | Self::Renew)
    }
}

pub(super) struct Process<'a> {
    pub(super) fixture: &'a Fixture,
    pub(super) flavour: Flavour,
    pub(super) link: Link,
    pub(super) ledger: Ledger,
    pub(super) shutdown: Arc<Shutdown>,
}

impl Process<'_> {
    pub(super) async fn run(self, job: Job) -> Result<()> {
        let clock: Arc<dyn Clock> = Arc::new(self.link.clone());
        let retry = Retry { settings: RETRY, clock, reporter: Arc::new(Silent) };
        let service = || Retrying { inner: self.link.clone(), retry: retry.clone() };
        let (forge, store) =
            (Forge { host: Arc::new(service()), retry: retry.clone() }, &service());
        let effects = Effects::new(self.ledger.clone(), retry.clone(), LEASE);
        let transaction = Transaction {
            destination: &forge,
            records: Arc::new(service()),
            effects: &effects,
            retry: &retry,
            shutdown: &self.shutdown,
            read_from_staging: Default::default(),
            settings: TransactionSettings {
                lease: LEASE,
                run_name: format!("run {}", self.link.run),
            },
        };
        let signing =
            Signing { signer: Arc::new(service()), key_id: KEY_ID.to_owned(), fingerprint: None };
        let subject = self.fixture.subject(self.flavour, job.release());

        let maintainer = Maintainer {
            transaction,
            host: None,
            signing,
            keys: KEYS.clone(),
            repository: subject.repository.clone(),
            life: Duration::from_hours(24),
            replace_pointer: None,
            earlier: Default::default(),
        };
        let Maintainer { transaction, signing, .. } = &maintainer;
        let read_back = transaction.read_back(&KEYS);
        let lineage = &ByQueueCommit(read_back);
        let Subject { repository, tag, .. } = subject;
        let verified = async || {
            read_back.verify(repository, read_back.reader.find(repository, tag).await?).await
        };
        match job {
            Job::Publish(build) if self.flavour == Flavour::Index => {
                let benchmark_takes =
                    LEASE.mul_f64(self.link.network.lock().chance.f64().powi(3) * 2.0);
                let index = Index {
                    transaction,
                    store,
                    signing,
                    fixture: self.fixture,
                    run: self.link.run,
                    staged: Default::default(),
                    build,
                    subject,
                    benchmark_takes,
                };
                transaction.run(&index, lineage, &Options::default()).await.map(drop)
            }
            Job::Publish(build) => {
                let files = self.fixture.pins(build).into();
                let request = FilesRequest {
                    input: Input::Folder(
                        Folder::measured(&self.fixture.folder(build), &files).into(),
                    ),
                    settings: FilesSettings {
                        own_keys: OwnKeys(Default::default()).into(),
                        limits: transaction.destination.limits(),
                        is_model: false,
                        has_approvals: false,
                        checks: Default::default(),
                        hooks: Hooks { root: Default::default(), reporter: retry.reporter.clone() },
                        work: Default::default(),
                    },
                    repository: repository.clone(),
                    tag: tag.clone(),
                    channel: None,
                    prerelease: None,
                    notes: None,
                    checkout: None,
                    allow_dirty: false,
                    builder: Default::default(),
                    approvals: Vec::new(),
                    reminder: None,
                };
                files::publish(&maintainer, &request, &Options::default()).await.map(drop)
            }
            Job::Abandon(_) => transaction.abandon(subject).await.map(drop),
            Job::Cleanup(_) => {
                delete_staged(transaction, store, &verified().await?, lineage).await.map(drop)
            }
            Job::Promote(_) => {
                maintainer.promote(&verified().await?, &default_channel(false)).await.map(drop)
            }
            Job::Withdraw(_) => maintainer.withdraw(tag, "it is broken").await.map(drop),
            Job::Renew => maintainer.renew(&Renewal::default()).await.map(drop),
            Job::PublishAsBefore => earlier::publish(&maintainer, self.fixture, subject).await,
            Job::Advance(_) if self.flavour != Flavour::Index => {
                files::advance(&maintainer, verified().await?).await.map(drop)
            }
            Job::Advance(_) => {
                let may_replace = MayReplace::AnyEarlier { replace: None };
                transaction.advance(&verified().await?, lineage, may_replace).await.map(drop)
            }
        }
    }
}
