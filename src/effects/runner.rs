//! How commands use the ledger: prepare, wait for a claim, execute while renewing it, and retry.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use super::{
    Effect, EffectError, Identity, Ledger, Policy,
    execute::Execution,
    record::{EffectClaim, Intent, State},
};
use crate::{
    documents::{Canonical, json},
    error::{Result, Status},
    services::Retry,
    system::clock::renewing,
};

const POLL: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub(crate) struct Effects {
    ledger: Ledger,
    retry: Retry,
    /// How long a claim lasts between renewals.
    ttl: Duration,
    changes: Arc<Mutex<Vec<String>>>,
}

/// The effects of one logical job, such as one publication.
#[derive(Clone)]
pub(crate) struct Job<'a> {
    effects: &'a Effects,
    workflow_id: String,
    allow_unsafe: bool,
}

impl Effects {
    pub(crate) fn new(ledger: Ledger, retry: Retry, ttl: Duration) -> Self {
        Self { ledger, retry, ttl, changes: Arc::default() }
    }

    pub(crate) fn job(&self, workflow_id: String) -> Job<'_> {
        Job { effects: self, workflow_id, allow_unsafe: false }
    }

    /// What this run has changed outside, or may have.
    pub(crate) fn changes(&self) -> Vec<String> {
        self.changes.lock().unwrap().clone()
    }

    /// Records a change that is not an effect, such as one to the publication claim.
    pub(crate) fn note(&self, change: String) {
        self.retry.reporter.step(&change);
        self.changes.lock().unwrap().push(change);
    }
}

impl Job<'_> {
    /// For a change that a person has asked for by name, and that a repeat would duplicate.
    pub(crate) fn allowing_unsafe(self) -> Self {
        Self { allow_unsafe: true, ..self }
    }

    /// Makes a change, or takes the receipt of an earlier run that made it.
    pub(crate) async fn once<E: Effect>(
        &self,
        key: &str,
        effect: &E,
        input: &E::Input,
    ) -> Result<E::Receipt> {
        self.run(key, effect, input, &[State::Failed]).await
    }

    /// Makes a change that the caller has just found missing at the remote. An earlier receipt
    /// can then only mean that the change was undone, so it is made again on a new occasion.
    pub(crate) async fn ensure<E: Effect>(
        &self,
        key: &str,
        effect: &E,
        input: &E::Input,
    ) -> Result<E::Receipt> {
        self.run(key, effect, input, &[State::Failed, State::Completed]).await
    }

    /// The identity of an effect's first occasion, which is the same on every machine.
    pub(crate) fn identity<E: Effect>(&self, key: &str, input: &E::Input) -> Result<Identity> {
        Identity::derive(&self.workflow_id, key, E::ID, &Canonical::of(input)?)
    }

    /// Whether the ledger has the effect, in whatever state.
    pub(crate) fn has_begun<E: Effect>(&self, key: &str, input: &E::Input) -> Result<bool> {
        let id = self.identity::<E>(key, input)?.operation_id;
        Ok(self.effects.ledger.inventory()?.iter().any(|entry| *entry.intent.id() == id))
    }

    /// Uses the first occasion whose state is not among `spent`. A failed one is always spent: if
    /// its conflict is still there, the next lookup finds it again.
    async fn run<E: Effect>(
        &self,
        key: &str,
        effect: &E,
        input: &E::Input,
        spent: &[State],
    ) -> Result<E::Receipt> {
        let ledger = &self.effects.ledger;
        let canonical = Canonical::of(input)?;
        let mut occasion = 1;
        loop {
            let key =
                if occasion == 1 { key.to_owned() } else { format!("{key}/occasion-{occasion}") };
            let identity = Identity::derive(&self.workflow_id, &key, E::ID, &canonical)?;
            let entry = ledger.prepare(identity, &canonical, E::POLICY, self.allow_unsafe)?;
            if !spent.contains(&entry.state) {
                if let Some(claim) = self.wait_for_claim(&entry.intent).await? {
                    self.execute(effect, input, &entry.intent, claim).await?;
                }
                if let Some(receipt) = ledger.payload(entry.intent.id())? {
                    return Ok(json::typed("effect receipt", receipt)?);
                }
            }
            occasion += 1;
        }
    }

    /// Nothing when the effect is final, whoever ended it.
    async fn wait_for_claim(&self, intent: &Intent) -> Result<Option<EffectClaim>> {
        let Effects { ledger, retry, ttl, .. } = self.effects;
        let mut announced = false;
        loop {
            if let Some(claim) = ledger.claim(intent.id(), *ttl)? {
                return Ok(Some(claim));
            }
            let entry = ledger.entry(intent.id())?;
            if entry.state != State::Claimed {
                return Ok(None);
            }
            if intent.policy == Policy::Unsafe && ledger.has_expired(&entry) {
                return Err(EffectError::Uncertain(intent.id().clone()).into());
            }
            if !std::mem::replace(&mut announced, true) {
                let adapter = &intent.identity.adapter_id;
                retry.reporter.step(&format!(
                    "waiting for another run on this machine to finish {adapter}, or to expire"
                ));
            }
            retry.clock.sleep(POLL).await;
        }
    }

    async fn execute<E: Effect>(
        &self,
        effect: &E,
        input: &E::Input,

        intent: &Intent,
        claim: EffectClaim,
    ) -> Result<()> {
        let Effects { ledger, retry, ttl, changes } = self.effects;
        let held = Held { ledger, claim };
        let execution = Execution { ledger, intent, claim: &held.claim };

        let (change, sent) = (effect.describe(input), AtomicBool::new(false));
        let uncertain = format!("perhaps {change}");
        let once = || {
            execution.run(effect, input, || {
                if !sent.swap(true, Ordering::Relaxed) {
                    changes.lock().unwrap().push(uncertain.clone());
                }
            })
        };
        let work = async {
            if E::POLICY == Policy::Idempotent { retry.run(once).await } else { once().await }
        };
        let renew = || async { ledger.renew(&held.claim, *ttl) };
        let result = renewing(&*retry.clock, *ttl, renew, work).await;
        if sent.into_inner()
            && !result.as_ref().is_err_and(|error| error.status() == Status::Unavailable)
        {
            changes.lock().unwrap().retain(|listed| *listed != uncertain);
            if result.is_ok() {
                self.effects.note(change);
            }
        }
        result
    }
}

/// Lets an unfinished claim lapse at once on any exit that we can see, so that a rerun need not wait.
struct Held<'a> {
    ledger: &'a Ledger,
    claim: EffectClaim,
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        let _ = self.ledger.renew(&self.claim, Duration::from_nanos(1));
    }
}
