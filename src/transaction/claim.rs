//! Taking, renewing and giving up the publication claim (rule 1).
//!
//! Clocks decide only who works. Safety rests on the swaps: a run that has been replaced finds
//! that out at its next write, and stops.

use std::{sync::Arc, time::Duration};

use futures::future::join_all;
use tokio::sync::Mutex;

use super::{Subject, Transaction, TransactionError};
use crate::{
    documents::{
        Claim, ClaimRecord, Document, Sealed, StoredClaim,
        claim::{self, Holder, State, Stop},
        json,
    },
    error::{Error, Result, Status},
    services::{Conditional, Records, Retry, Version, store::Record},
    system::clock::renewing,
};

const ID_BYTES: usize = 16;
const READS_IN_FLIGHT: usize = 8;
const FIRST_POLL: Duration = Duration::from_millis(50);
const LONGEST_POLL: Duration = Duration::from_secs(2);

fn parsed(name: &str, read: Result<Option<Record>>) -> Result<Option<ClaimRecord>> {
    match read {
        // It is too large to be a claim.
        Err(error) if error.is_refusal() => Ok(Some(ClaimRecord::Damaged(error))),
        read => Ok(read?.map(|record| ClaimRecord::parse(name, &record.bytes))),
    }
}

/// The claims in one of the folders of claims, or with no name in all of them, each with the name of its record.
pub(crate) async fn read_claims(
    records: &dyn Records,
    folder: &str,
) -> Result<Vec<(String, ClaimRecord)>> {
    let slash = if folder.is_empty() { "" } else { "/" };
    let (names, mut claims) =
        (records.names(&[claim::PREFIX, folder, slash].concat()).await?, Vec::new());
    for names in names.chunks(READS_IN_FLIGHT) {
        let reads = names.iter().map(|name| records.read_along(name, StoredClaim::LIMIT));
        for (name, read) in names.iter().zip(join_all(Vec::from_iter(reads)).await) {
            claims.extend(parsed(name, read)?.map(|record| (name.clone(), record)));
        }
    }
    Ok(claims)
}

/// The record that holds one release's claim.
#[derive(Clone)]
pub(crate) struct Slot {
    records: Arc<dyn Records>,
    retry: Retry,
    subject: Subject,
    pub(super) name: String,
}

impl Slot {
    pub(crate) async fn read_record(&self) -> Result<Option<(Version, ClaimRecord)>> {
        let read = self.records.read(&self.name, StoredClaim::LIMIT).await;
        let version = match &read {
            Err(error) if error.is_refusal() => self.records.version(&self.name).await?,
            read => read.as_ref().ok().and_then(|it| Some(it.as_ref()?.version.clone())),
        };
        Ok(version.zip(parsed(&self.name, read)?))
    }

    async fn read(&self) -> Result<Option<(Version, Claim)>> {
        self.read_record().await?.map(|(version, it)| Ok((version, self.usable(it)?))).transpose()
    }

    /// Refuses a record that is not a claim which this lexops may change.
    fn usable(&self, record: ClaimRecord) -> Result<Claim> {
        match record {
            ClaimRecord::Readable(claim) => Ok(*claim),
            ClaimRecord::Damaged(error) => Err(error.with_hint(self.subject.abandon_hint())),
            ClaimRecord::Foreign(other) => Err(other.refusal(&self.subject.tag)),
            ClaimRecord::TooNew(error) => Err(error),
        }
    }

    /// Writes the claim if the record is still as it was `seen`. Nothing means that the caller must
    /// read again: it lost the swap, or lost the reply.
    pub(crate) async fn swap(
        &self,
        seen: Option<&Version>,
        claim: &Claim,
        failures: &mut u32,
    ) -> Result<Option<Version>> {
        match self.records.swap(&self.name, seen, json::pretty(claim).into()).await {
            Ok(Conditional::Done(version)) => Ok(Some(version)),
            Ok(Conditional::Stale) => Ok(None),
            Err(error) => self.retry.pause(failures, error).await.map(|()| None),
        }
    }

    async fn amend(&self, change: impl Fn(&mut Claim) -> bool) -> Result<()> {
        let mut failures = 0;
        while let Some((seen, ClaimRecord::Readable(mut claim))) = self.read_record().await? {
            if !change(&mut claim) || self.swap(Some(&seen), &claim, &mut failures).await?.is_some()
            {
                break;
            }
        }
        Ok(())
    }

    /// If this fails, the claim expires by itself.
    async fn give_up(self, holder_id: String) {
        let _ = self.amend(|claim| claim.holder.take_if(|it| it.id == holder_id).is_some()).await;
    }
}

/// The right to work on a release.
pub(crate) struct Holding {
    /// Nothing for a private attempt, whose claim lives only in memory.
    slot: Option<Slot>,
    holder: Holder,
    latest: Mutex<(Option<Version>, Claim)>,
}

impl Holding {
    pub(super) fn holder_id(&self) -> &str {
        &self.holder.id
    }

    pub(crate) async fn claim(&self) -> Claim {
        self.latest.lock().await.1.clone()
    }

    async fn is_deposed(&self) -> bool {
        let Some(slot) = &self.slot else { return false };
        matches!(slot.read().await, Ok(Some((_, claim))) if !is_held_by(&claim, &self.holder))
    }

    /// Changes the claim and renews it. A lost reply is settled by reading back and applying
    /// `change` again, so it must be safe to repeat.
    pub(crate) async fn update(&self, change: impl Fn(&mut Claim) + Send) -> Result<()> {
        let (version, claim) = &mut *self.latest.lock().await;
        let Some(slot) = &self.slot else {
            change(claim);
            return Ok(());
        };
        let mut failures = 0;
        loop {
            let mut next = claim.clone();
            change(&mut next);
            next.holder = Some(renewed(&self.holder, &slot.retry));
            if let Some(written) = slot.swap(version.as_ref(), &next, &mut failures).await? {
                (*version, *claim) = (Some(written), next);
                return Ok(());
            }
            match slot.read().await? {
                Some((seen, stored)) if is_held_by(&stored, &self.holder) => {
                    (*version, *claim) = (Some(seen), stored);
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
    pub(crate) fn slot(&self, subject: &Subject) -> Slot {
        let (records, name) = (self.records.clone(), subject.claim.clone());
        Slot { records, retry: self.retry.clone(), subject: subject.clone(), name }
    }

    /// Changes the claim, whoever holds it, for as long as `change` says that there is more to do.
    pub(crate) async fn amend_claim(
        &self,
        subject: &Subject,
        change: impl Fn(&mut Claim) -> bool,
    ) -> Result<()> {
        self.slot(subject).amend(change).await
    }

    /// Another program's claim says nothing of a seal or a draft, so it counts as none.
    pub(crate) async fn current_claim(&self, subject: &Subject) -> Result<Option<Claim>> {
        let slot = self.slot(subject);
        match slot.read_record().await? {
            None | Some((_, ClaimRecord::Foreign(_))) => Ok(None),
            Some((_, record)) => slot.usable(record).map(Some),
        }
    }

    pub(crate) fn new_seal_id(&self) -> String {
        self.retry.clock.random_hex(ID_BYTES)
    }

    pub(crate) fn new_claim(&self, subject: &Subject) -> Claim {
        Claim {
            schema: Default::default(),
            repository: subject.repository.clone(),
            tag: subject.tag.clone(),
            state: State::Claimed,
            seal_id: self.new_seal_id(),
            holder: None,
            sealed: None,
            draft_id: None,
            assets_to_delete: Vec::new(),
            tag_spent: false,
            replaced_run: None,
            stopped: None,
        }
    }

    pub(crate) async fn live_seal(&self, subject: &Subject) -> Result<Option<Sealed>> {
        let claim = self.current_claim(subject).await?;
        Ok(claim.and_then(|claim| claim.live_seal().cloned()))
    }

    /// Passes a result on. A refusal or a conflict is also left in the claim, for `status`, if that
    /// is unfinished and nobody holds it.
    pub(crate) async fn recording_stop<T>(
        &self,
        subject: &Subject,
        result: Result<T>,
    ) -> Result<T> {
        let Err(error) = &result else { return result };
        if matches!(error.status(), Status::Refused | Status::Conflict) {
            let message = format!("{:.500}", error.to_string().lines().next().unwrap_or_default());
            let stop = Some(Stop { code: error.code().to_owned(), message });
            let record = |claim: &mut Claim| {
                claim.holder.is_none()
                    && !matches!(claim.state, State::Done | State::Abandoned)
                    && std::mem::replace(&mut claim.stopped, stop.clone()) != stop
            };
            let _ = self.amend_claim(subject, record).await;
        }
        result
    }

    fn new_holder(&self) -> Holder {
        Holder {
            id: self.retry.clock.random_hex(ID_BYTES),
            name: self.settings.run_name.clone(),
            expires_at: self.retry.clock.now(),
            lease_seconds: self.settings.lease.as_secs().try_into().unwrap_or(u32::MAX),
        }
    }

    /// Holds a claim that is stored nowhere, and so excludes nobody.
    pub(super) fn hold_privately(&self, claim: Claim) -> Holding {
        Holding { slot: None, holder: self.new_holder(), latest: Mutex::new((None, claim)) }
    }

    /// Runs `work` under the claim, stops it when a renewal loses, and gives the claim up after.
    pub(super) async fn hold<T>(
        &self,
        subject: &Subject,
        work: impl AsyncFnOnce(&Holding) -> Result<T>,
    ) -> Result<T> {
        let (clock, lease) = (&*self.retry.clock, self.settings.lease);
        let (holder, slot) = (self.new_holder(), self.slot(subject));
        let give_up = || slot.clone().give_up(holder.id.clone());
        let on_signal = self.shutdown.defer(give_up());
        let held = async {
            let (version, claim) = self.acquire(&slot, &holder).await?;
            let is_ours = is_held_by(&claim, &holder);
            let latest = Mutex::new((Some(version), claim));
            let holding = Holding { slot: Some(slot.clone()), holder: holder.clone(), latest };
            if !is_ours {
                return work(&holding).await;
            }
            let result = renewing(clock, lease, || holding.update(|_| ()), work(&holding)).await;
            // What a deposed run objects to may be only the work of the run that replaced it.
            if result.as_ref().is_err_and(Error::is_refusal) && holding.is_deposed().await {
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
    async fn acquire(&self, slot: &Slot, holder: &Holder) -> Result<(Version, Claim)> {
        let (mut watch, mut failures) = (Watch::default(), 0);
        loop {
            let (seen, stored) = slot.read().await?.unzip();
            let mut next = match stored.zip(seen.as_ref()) {
                None => self.new_claim(&slot.subject),
                Some((claim, seen)) => match &claim.holder {
                    _ if claim.state == State::Done || is_held_by(&claim, holder) => {
                        return Ok((seen.clone(), claim));
                    }
                    _ if claim.state == State::Abandoned => {
                        Claim { replaced_run: claim.replaced_run, ..self.new_claim(&slot.subject) }
                    }
                    Some(other) if watch.wait_for(other, seen, self.retry).await => continue,
                    _ => claim,
                },
            };
            (next.holder, next.stopped) = (Some(renewed(holder, self.retry)), None);
            if let Some(version) = slot.swap(seen.as_ref(), &next, &mut failures).await? {
                self.effects.note(match next.state {
                    State::Claimed => format!("claimed {}", slot.name),
                    state => format!("took over {} in the state `{state}`", slot.name),
                });
                return Ok((version, next));
            }
        }
    }
}

/// What a waiting run has seen of the holder.
#[derive(Default)]
struct Watch {
    holder_id: String,
    version: Option<Version>,
    unchanged_for: Duration,
}

impl Watch {
    /// Pauses and says true while the holder is alive. One that has not renewed for a whole lease
    /// is dead, even if its clock put the expiry far ahead.
    async fn wait_for(&mut self, holder: &Holder, version: &Version, retry: &Retry) -> bool {
        if self.version.replace(version.clone()).as_ref() != Some(version) {
            self.unchanged_for = Duration::ZERO;
        }
        if retry.clock.now() >= holder.expires_at || self.unchanged_for >= lease(holder) {
            return false;
        }
        if std::mem::replace(&mut self.holder_id, holder.id.clone()) != holder.id {
            let Holder { name, lease_seconds, .. } = holder;
            retry.reporter.step(&format!("waiting for {name:.200}, which began this release; if that run has stopped, this one takes over within {lease_seconds} s"));
        }
        let pause = (self.unchanged_for / 4).clamp(FIRST_POLL, LONGEST_POLL);
        retry.clock.sleep(pause).await;
        self.unchanged_for += pause;
        true
    }
}
