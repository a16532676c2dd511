//! The ledger's contract, on real SQLite files.

mod crashes;
mod execution;
mod identity;
mod store;

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use async_trait::async_trait;

use super::{
    adapter::{Adapter, Registry},
    execute::Attempt,
    record::{EffectClaim, Intent, State},
    *,
};
use crate::{clock::ManualClock, documents::canonical::Canonical, error::Result};

const TTL: Duration = Duration::from_secs(30);
const ADAPTER: &str = "contract.file.v1";

struct Bench {
    folder: tempfile::TempDir,
    clock: Arc<ManualClock>,
    ledger: Ledger,
}

fn input() -> Canonical {
    Canonical::parse(r#"{"report_id":"r-7","sections":["summary","risks"]}"#).unwrap()
}

fn intent(key: &str, policy: Policy, unsafe_authorized: bool) -> Intent {
    let identity = Identity::derive("wf-contract-001", key, ADAPTER, &input()).unwrap();
    Intent { identity, input_json: input().as_str().to_owned(), policy, unsafe_authorized }
}

fn code<T>(result: Result<T>) -> &'static str {
    result.err().expect("the call should have been refused").code()
}

impl Bench {
    fn new() -> Self {
        let (folder, clock) = (tempfile::tempdir().unwrap(), Arc::new(ManualClock::default()));
        Self {
            ledger: Ledger::new(folder.path().join("effects.sqlite"), clock.clone()),
            folder,
            clock,
        }
    }

    fn reopen(&self) -> Ledger {
        Ledger::new(self.folder.path().join("effects.sqlite"), self.clock.clone())
    }

    fn claimed(&self, key: &str) -> (Intent, EffectClaim) {
        self.claimed_as(intent(key, Policy::Idempotent, false))
    }

    fn claimed_as(&self, intent: Intent) -> (Intent, EffectClaim) {
        self.ledger.ensure_intent(&intent).unwrap();
        let claim = self.ledger.claim(intent.id(), TTL).unwrap().unwrap();
        (intent, claim)
    }

    fn entry(&self, intent: &Intent) -> Entry {
        self.reopen().entry(intent.id()).unwrap()
    }

    async fn execute(
        &self,
        intent: &Intent,
        claim: &EffectClaim,
        adapter: &Scripted,
    ) -> Result<()> {
        self.execute_with(&Registry::of(adapter), intent, claim, &input()).await
    }

    async fn execute_with(
        &self,
        registry: &Registry<'_>,
        intent: &Intent,
        claim: &EffectClaim,
        input: &Canonical,
    ) -> Result<()> {
        Attempt { ledger: &self.ledger, registry, intent, claim, input, sensitive: false }
            .execute(|| ())
            .await
    }
}

type Answer<T> = Box<dyn Fn() -> Result<T> + Send + Sync>;

/// An adapter that answers as told, and records its calls.
struct Scripted {
    id: &'static str,
    lookup: Answer<Option<String>>,
    perform: Answer<String>,
    calls: Mutex<Vec<&'static str>>,
}

impl Default for Scripted {
    fn default() -> Self {
        Self {
            id: ADAPTER,
            lookup: Box::new(|| Ok(None)),
            perform: Box::new(|| Ok("{}".to_owned())),
            calls: Mutex::default(),
        }
    }
}

impl Scripted {
    fn calls(&self) -> Vec<&'static str> {
        self.calls.lock().unwrap().clone()
    }
}

#[async_trait]
impl Adapter for Scripted {
    fn id(&self) -> &str {
        self.id
    }

    async fn lookup_receipt(&self, _: &OperationId, _: &Canonical) -> Result<Option<String>> {
        self.calls.lock().unwrap().push("lookup");
        (self.lookup)()
    }

    async fn perform(&self, _: &OperationId, _: &Canonical) -> Result<String> {
        self.calls.lock().unwrap().push("perform");
        (self.perform)()
    }
}
