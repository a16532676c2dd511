//! Taking, renewing and giving up the publication claim (rules 1 and 9).
//!
//! Clocks decide only who works. Safety rests on the swaps: a run that has been replaced finds
//! that out at its next write, and stops.

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::Mutex;

use super::{Overrides, Subject, Transaction, TransactionError};
use crate::{
    documents::{
        Document, ETag, Repository,
        claim::{self, Claim, Holder, Sealed, State, Stop, StoredClaim},
        json,
    },
    error::{Context, Error, Result, Status},
    services::{
        Conditional,
        blobs::{Blob, BlobStore, Condition},
        retry::Retry,
    },
};

const ID_BYTES: usize = 16;
const FIRST_POLL: Duration = Duration::from_millis(50);
const LONGEST_POLL: Duration = Duration::from_secs(2);

/// What a claim's blob holds.
pub(crate) enum StoredState {
    Readable(StoredClaim),
    /// No run can be holding it, so `abandon` may replace it.
    Damaged(Error),
    /// A later lexops wrote it, and may be holding it.
    TooNew(Error),
}

impl StoredState {
    async fn read(blobs: &dyn BlobStore, name: &str) -> Result<Option<(ETag, Self)>> {
        let blob = match blobs.read(name, StoredClaim::LIMIT).await {
            // It is too large to be a claim.
            Err(error) if error.is_refusal() => {
                return Ok(blobs.head(name).await?.map(|blob| (blob.etag, Self::Damaged(error))));
            }
            blob => blob?,
        };
        Ok(blob.map(|Blob { bytes, etag }| match StoredClaim::parse(&bytes).about(name) {
            Ok(claim) => (etag, Self::Readable(claim)),
            Err(error) if claim::is_of_later_version(&bytes) => {
                (etag, Self::TooNew(error.with_hint("a later lexops wrote it, so upgrade lexops")))
            }
            Err(error) => (etag, Self::Damaged(error)),
        }))
    }
}

/// A claim, with the release that its blob's name gives.
pub(crate) struct FoundClaim {
    /// Nothing for an index, whose tag says where it lives.
    pub(crate) repository: Option<Repository>,
    pub(crate) tag: String,
    pub(crate) state: StoredState,
}

/// The claims under `publication-runs/<folder>/`.
pub(crate) async fn read_claims(blobs: &dyn BlobStore, folder: &str) -> Result<Vec<FoundClaim>> {
    let names =
        blobs.list(&format!("{}{folder}/", claim::PREFIX)).await?.into_iter().map(|blob| blob.name);
    let read = async |name: String| {
        let found = Subject::of_claim(&name).zip(StoredState::read(blobs, &name).await?);
        Ok::<_, Error>(found.map(|((repository, tag), (_, state))| FoundClaim {
            repository,
            tag,
            state,
        }))
    };
    let claims: Vec<_> = stream::iter(names).map(read).buffered(8).try_collect().await?;
    Ok(claims.into_iter().flatten().collect())
}

/// The blob of one claim.
#[derive(Clone)]
pub(super) struct Slot {
    blobs: Arc<dyn BlobStore>,
    retry: Retry,
    subject: Subject,
}

impl Slot {
    pub(super) async fn read_raw(&self) -> Result<Option<(ETag, StoredState)>> {
        StoredState::read(&*self.blobs, &self.subject.claim_blob).await
    }

    pub(super) async fn read(&self) -> Result<Option<(ETag, StoredClaim)>> {
        match self.read_raw().await? {
            None => Ok(None),
            Some((etag, StoredState::Readable(claim))) => Ok(Some((etag, claim))),
            Some((_, StoredState::Damaged(error))) => {
                Err(error.with_hint(super::error::abandon_hint(&self.subject)))
            }
            Some((_, StoredState::TooNew(error))) => Err(error),
        }
    }

    /// Nothing means that the caller must read again: it lost the swap, or lost the reply.
    pub(super) async fn swap(
        &self,
        seen: Option<&ETag>,
        claim: &Claim,
        failures: &mut u32,
    ) -> Result<Option<ETag>> {
        let (name, condition) = (&self.subject.claim_blob, Condition::as_seen(seen));
        match self.blobs.put(name, json::pretty(claim).into(), &condition).await {
            Ok(Conditional::Done(etag)) => Ok(Some(etag)),
            Ok(Conditional::Stale) => Ok(None),
            Err(error) => self.retry.pause(failures, error).await.map(|()| None),
        }
    }

    /// Changes the claim, whoever holds it, for as long as `change` says that there is more to do.
    pub(super) async fn amend(&self, change: impl Fn(&mut Claim) -> bool) -> Result<()> {
        let mut failures = 0;
        while let Some((etag, StoredState::Readable(StoredClaim::Current(mut claim)))) =
            self.read_raw().await?
        {
            if !change(&mut claim) || self.swap(Some(&etag), &claim, &mut failures).await?.is_some()
            {
                break;
            }
        }
        Ok(())
    }

    /// If this fails, the claim expires by itself.
    async fn give_up(&self, holder_id: &str) {
        let _ = self
            .amend(|claim| claim.holder.take_if(|holder| holder.id == holder_id).is_some())
            .await;
    }
}

/// The right to work on a release.
pub(super) struct Holding {
    /// With no shared store, the claim lives only in memory.
    slot: Option<Slot>,
    holder: Holder,
    latest: Mutex<(Option<ETag>, Claim)>,
}

impl Holding {
    pub(super) fn holder_id(&self) -> &str {
        &self.holder.id
    }

    pub(super) fn is_shared(&self) -> bool {
        self.slot.is_some()
    }

    pub(super) async fn claim(&self) -> Claim {
        self.latest.lock().await.1.clone()
    }

    async fn is_deposed(&self) -> bool {
        let Some(slot) = &self.slot else { return false };
        matches!(slot.read().await, Ok(Some((_, StoredClaim::Current(claim)))) if !is_held_by(&claim, &self.holder))
    }

    /// Changes the claim and renews it. A lost reply is settled by reading back and applying
    /// `change` again, so it must be safe to repeat.
    pub(super) async fn update(&self, change: impl Fn(&mut Claim) + Send) -> Result<()> {
        let (etag, claim) = &mut *self.latest.lock().await;
        let Some(slot) = &self.slot else {
            change(claim);
            return Ok(());
        };
        let mut failures = 0;
        loop {
            let mut next = claim.clone();
            change(&mut next);
            next.holder = Some(renewed(&self.holder, &slot.retry));
            if let Some(written) = slot.swap(etag.as_ref(), &next, &mut failures).await? {
                (*etag, *claim) = (Some(written), next);
                return Ok(());
            }
            match slot.read().await? {
                Some((seen, StoredClaim::Current(stored))) if is_held_by(&stored, &self.holder) => {
                    (*etag, *claim) = (Some(seen), *stored);
                }
                _ => return Err(TransactionError::ClaimLost(claim.tag.clone()).into()),
            }
        }
    }
}

fn renewed(holder: &Holder, retry: &Retry) -> Holder {
    Holder { expires_at: retry.clock.after(lease(holder)), ..holder.clone() }
}

fn lease(holder: &Holder) -> Duration {
    Duration::from_secs(holder.lease_seconds.into())
}

fn is_held_by(claim: &Claim, holder: &Holder) -> bool {
    claim.holder.as_ref().is_some_and(|stored| stored.id == holder.id)
}

impl Transaction<'_> {
    pub(super) fn slot(&self, subject: &Subject) -> Option<Slot> {
        let blobs = self.blobs.clone().filter(|_| subject.has_claim)?;
        Some(Slot { blobs, retry: self.retry.clone(), subject: subject.clone() })
    }

    pub(super) fn new_seal_id(&self) -> String {
        self.retry.clock.random_hex(ID_BYTES)
    }

    pub(super) fn new_claim(&self, subject: &Subject) -> Claim {
        Claim {
            schema: Default::default(),
            repository: subject.repository.clone(),
            tag: subject.tag.clone(),
            state: State::Claimed,
            seal_id: self.new_seal_id(),
            holder: None,
            sealed: None,
            draft_id: None,
            doomed_assets: Vec::new(),
            tag_spent: false,
            replaced_run: None,
            stopped: None,
        }
    }

    pub(super) async fn current_claim(&self, subject: &Subject) -> Result<Option<Claim>> {
        let Some(slot) = self.slot(subject) else { return Ok(None) };
        Ok(match slot.read().await? {
            Some((_, StoredClaim::Current(claim))) => Some(*claim),
            _ => None,
        })
    }

    /// What an unfinished attempt has sealed.
    pub(super) async fn live_seal(&self, subject: &Subject) -> Result<Option<Sealed>> {
        let claim = self.current_claim(subject).await?;
        Ok(claim.filter(|claim| claim.state != State::Abandoned).and_then(|claim| claim.sealed))
    }

    /// Leaves a refusal or a conflict in an unfinished claim that nobody holds, for `status`.
    pub(crate) async fn record_stop(&self, subject: &Subject, error: &Error) {
        let is_lasting = matches!(error.status(), Status::Refused | Status::Conflict);
        let Some(slot) = self.slot(subject).filter(|_| is_lasting) else { return };
        let message = format!("{:.500}", error.to_string().lines().next().unwrap_or_default());
        let stop = Some(Stop { code: error.code().to_owned(), message });
        let record = |claim: &mut Claim| {
            claim.holder.is_none()
                && !matches!(claim.state, State::Done | State::Abandoned)
                && std::mem::replace(&mut claim.stopped, stop.clone()) != stop
        };
        let _ = slot.amend(record).await;
    }

    /// Runs `work` under the claim, stops it when a renewal loses, and gives the claim up after.
    pub(super) async fn hold<T>(
        &self,
        subject: &Subject,
        overrides: &Overrides,
        work: impl AsyncFnOnce(&Holding) -> Result<T>,
    ) -> Result<T> {
        let holder = Holder {
            id: self.retry.clock.random_hex(ID_BYTES),
            name: self.settings.run_name.clone(),
            expires_at: self.retry.clock.now(),
            lease_seconds: self.settings.lease.as_secs().try_into().unwrap_or(u32::MAX),
        };
        let Some(slot) = self.slot(subject) else {
            return work(&Holding {
                slot: None,
                holder,
                latest: Mutex::new((None, self.new_claim(subject))),
            })
            .await;
        };
        let give_up = || {
            let (slot, id) = (slot.clone(), holder.id.clone());
            async move { slot.give_up(&id).await }
        };
        let on_signal = self.shutdown.defer(give_up());
        let held = async {
            let (etag, claim) = self.acquire(&slot, &holder, overrides).await?;
            let is_ours = is_held_by(&claim, &holder);
            let holding = Holding {
                slot: Some(slot.clone()),
                holder: holder.clone(),
                latest: Mutex::new((Some(etag), claim)),
            };
            let renew = async {
                loop {
                    self.retry.clock.sleep(self.settings.lease / 3).await;
                    if let Err(error) = holding.update(|_| ()).await {
                        break error;
                    }
                }
            };
            let result = tokio::select! {
                biased;
                result = work(&holding) => result,
                error = renew, if is_ours => Err(error),
            };
            // What a deposed run objects to may be only the work of the run that replaced it.
            if is_ours
                && result.as_ref().is_err_and(Error::is_refusal)
                && holding.is_deposed().await
            {
                return Err(TransactionError::ClaimLost(subject.tag.clone()).into());
            }
            result
        };
        let result = held.await;
        give_up().await;
        on_signal.dismiss();
        result
    }

    /// Waits until the claim is ours, or is done.
    async fn acquire(
        &self,
        slot: &Slot,
        holder: &Holder,
        overrides: &Overrides,
    ) -> Result<(ETag, Claim)> {
        let subject = &slot.subject;
        let mut watch = Watch::default();
        let mut failures = 0;
        loop {
            let (etag, stored) = slot.read().await?.unzip();
            let mut next = match (stored, &etag) {
                (Some(StoredClaim::Current(claim)), Some(etag)) => match &claim.holder {
                    _ if claim.state == State::Done || is_held_by(&claim, holder) => {
                        return Ok((etag.clone(), *claim));
                    }
                    _ if claim.state == State::Abandoned => {
                        Claim { replaced_run: claim.replaced_run, ..self.new_claim(subject) }
                    }
                    Some(other) if watch.wait_for(other, etag, self.retry).await => continue,
                    _ => *claim,
                },
                (Some(StoredClaim::Legacy { run_id }), _)
                    if overrides.take_over.as_ref() == Some(&run_id) =>
                {
                    Claim { replaced_run: Some(run_id), ..self.new_claim(subject) }
                }
                (Some(StoredClaim::Legacy { run_id }), _) => {
                    return Err(
                        TransactionError::LegacyClaim { tag: subject.tag.clone(), run_id }.into()
                    );
                }
                _ => self.new_claim(subject),
            };
            (next.holder, next.stopped) = (Some(renewed(holder, self.retry)), None);
            if let Some(etag) = slot.swap(etag.as_ref(), &next, &mut failures).await? {
                self.effects.note(match next.state {
                    State::Claimed => format!("claimed {}", subject.claim_blob),
                    state => format!("took over {} in the state `{state}`", subject.claim_blob),
                });
                return Ok((etag, next));
            }
        }
    }
}

/// What a waiting run has seen of the holder.
#[derive(Default)]
struct Watch {
    holder_id: String,
    etag: Option<ETag>,
    unchanged_for: Duration,
}

impl Watch {
    /// Pauses and says true while the holder is alive. One that has not renewed for a whole lease
    /// is dead, even if its clock put the expiry far ahead.
    async fn wait_for(&mut self, holder: &Holder, etag: &ETag, retry: &Retry) -> bool {
        if self.etag.replace(etag.clone()).as_ref() != Some(etag) {
            self.unchanged_for = Duration::ZERO;
        }
        if retry.clock.now() >= holder.expires_at || self.unchanged_for >= lease(holder) {
            return false;
        }
        if std::mem::replace(&mut self.holder_id, holder.id.clone()) != holder.id {
            let Holder { name, lease_seconds, .. } = holder;
            retry.reporter.step(&format!("waiting for {name:.200}, which holds the claim; it lapses {lease_seconds} s after that run stops"));
        }
        let pause = (self.unchanged_for / 4).clamp(FIRST_POLL, LONGEST_POLL);
        retry.clock.sleep(pause).await;
        self.unchanged_for += pause;
        true
    }
}
