//! What every kind of release shares: seal once, then converge.
//!
//! A destination may have no conditional writes, and signatures and reports differ each time they
//! are made. So the bytes of a release are decided once, by a conditional write to its claim, before
//! the destination is touched. That is the seal. Every run after it pushes toward those same bytes.
//!
//! ```text
//! claimed -> sealed -> drafted -> publishing -> (public) -> done
//! | claim.rs | seal.rs |    a Destination     | read_back.rs | pointer.rs
//! ```
//!
//! Nothing here knows a kind of release or a service. A kind comes as a [`Publishable`], and a place
//! as a [`Destination`]. `publication.rs` has the steps in their order.
//!
//! The gates (G1 to G11) and rules (1 to 12) that comments cite are in `docs/publication.md`.

mod abandon;
mod claim;
mod destination;
mod error;
mod lineage;
mod locked;
mod pointer;
mod preview;
mod publication;
mod publishable;
mod read_back;
pub(crate) mod reproduce;
mod seal;
mod signing;
pub(crate) mod staging;
mod subject;

use std::{sync::Arc, time::Duration};

pub(crate) use abandon::Abandoned;
pub(crate) use claim::read_claims;
pub(crate) use destination::{Destination, Limits, Progress};
pub(crate) use error::TransactionError;
pub(crate) use lineage::{CurrentPointer, Lineage, Relation, authentic, named_release};
pub(crate) use locked::{LockedRelease, Reader};
pub(crate) use pointer::{Advanced, MayReplace};
pub(crate) use preview::{Movement, Preview};
pub(crate) use publication::{Options, Outcome, Published};
pub(crate) use publishable::{Checked, Publishable, SignedRelease};
pub(crate) use read_back::{AttestedRelease, ReadBack, VerifiedRelease, unsigned};
pub(crate) use seal::{Attempt, same_listing, same_notes};
pub(crate) use signing::{CheckedKey, Notary, Signing, require_one_signer};
pub(crate) use subject::{DraftOwner, Subject, Tagging};

use crate::{
    effects::{Effects, Job},
    error::Result,
    services::{Records, Release, Retry},
    system::Shutdown,
    verify::Keys,
};

#[derive(Clone)]
pub(crate) struct TransactionSettings {
    /// How long a claim lasts between renewals.
    pub(crate) lease: Duration,
    /// What other runs call this one while they wait for it.
    pub(crate) run_name: String,
}

/// The services that one run publishes through.
pub(crate) struct Transaction<'a> {
    pub(crate) destination: &'a dyn Destination,
    pub(crate) records: Arc<dyn Records>,
    pub(crate) effects: &'a Effects,
    pub(crate) retry: &'a Retry,
    pub(crate) shutdown: &'a Shutdown,
    pub(crate) settings: TransactionSettings,
    pub(crate) read_from_staging: staging::ReadFromStaging,
}

impl Transaction<'_> {
    pub(crate) fn reader(&self) -> Reader<'_> {
        Reader { destination: self.destination, retry: self.retry }
    }

    pub(crate) fn read_back<'a>(&'a self, keys: &'a Keys) -> ReadBack<'a> {
        ReadBack { reader: self.reader(), keys }
    }

    /// The public release that has the subject's tag, whoever made it.
    pub(crate) async fn public(&self, subject: &Subject) -> Result<Option<Release>> {
        self.destination.find(&subject.repository, &subject.tag).await
    }

    pub(crate) fn job(&self, subject: &Subject) -> Job<'_> {
        self.effects.job(subject.job.clone())
    }
}
