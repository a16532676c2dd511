//! The commands that runs carry out. Each makes the same calls as the command line does.

use std::{sync::Arc, time::Duration};

use super::{
    fixture::{Build, Fixture, Flavour},
    index::{ByQueueCommit, Index},
    network::{LEASE, Link},
    signer::{KEY_ID, KEYS},
};
use crate::{
    destinations::Forge,
    effects::{Effects, Ledger},
    error::Result,
    files::{self, FilesLineage, FilesRequest, Folder},
    fleet::index::delete_staged,
    services::{Records, Retry, RetrySettings, retrying::Retrying},
    system::{Clock, Shutdown, Silent},
    transaction::{
        Lineage, MayReplace, Options, Signing, Subject, Transaction, TransactionSettings,
    },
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
}

impl Job {
    pub(super) fn release(self) -> usize {
        match self {
            Self::Publish(Build { release, .. })
            | Self::Abandon(release)
            | Self::Cleanup(release)
            | Self::Advance(release) => release,
        }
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
        let transaction = Transaction {
            destination: &forge,
            records: (self.flavour != Flavour::Unclaimed)
                .then(|| Arc::new(service()) as Arc<dyn Records>),
            effects: &Effects::new(self.ledger.clone(), retry.clone(), LEASE),
            retry: &retry,
            shutdown: &self.shutdown,
            settings: TransactionSettings {
                lease: LEASE,
                run_name: format!("run {}", self.link.run),
            },
        };
        let signing =
            Signing { signer: Arc::new(service()), key_id: KEY_ID.to_owned(), fingerprint: None };
        let subject = self.fixture.subject(self.flavour, job.release());

        let read_back = transaction.read_back(&KEYS);
        let lineage: &dyn Lineage = match self.flavour {
            Flavour::Index => &ByQueueCommit(read_back),
            _ => &FilesLineage(read_back),
        };
        let Subject { repository, tag, .. } = subject;
        let verified = async || {
            read_back.verify(repository, read_back.reader.find(repository, tag).await?).await
        };
        match job {
            Job::Publish(build) if self.flavour == Flavour::Index => {
                let benchmark_takes =
                    LEASE.mul_f64(self.link.network.lock().chance.f64().powi(3) * 2.0);
                let index = Index {
                    transaction: &transaction,
                    store,
                    signing: &signing,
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
                    folder: Folder::measured(&self.fixture.folder(build), files),
                    repository: repository.clone(),
                    tag: tag.clone(),
                    channel: None,
                    prerelease: None,
                    notes: None,
                    checkout: None,
                    allow_dirty: false,
                    host_is_embedded: true,
                    builder: Default::default(),
                    reminder: None,
                };
                files::publish(
                    &transaction,
                    &*forge.host,
                    &signing,
                    &KEYS,
                    &request,
                    &Options::default(),
                )
                .await
                .map(drop)
            }
            Job::Abandon(_) => transaction.abandon(subject).await.map(drop),
            Job::Cleanup(_) => {
                delete_staged(&transaction, store, &verified().await?, lineage).await.map(drop)
            }
            Job::Advance(_) => {
                let may_replace = MayReplace::AnyEarlier { replace: None };
                transaction.advance(&verified().await?, lineage, may_replace).await.map(drop)
            }
        }
    }
}
