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
use serde_json::{Value, json};

use super::{
    execute::Execution,
    record::{EffectClaim, Intent, State},
    *,
};
use crate::{documents::Canonical, error::Result, system::clock::ManualClock};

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

    async fn execute(&self, intent: &Intent, claim: &EffectClaim, effect: &Scripted) -> Result<()> {
        Execution { ledger: &self.ledger, intent, claim }.run(effect, &(), || ()).await
    }
}

type Answer<T> = Box<dyn Fn() -> Result<T> + Send + Sync>;

/// An effect that answers as told, and records its calls.
struct Scripted {
    lookup: Answer<Option<Value>>,
    perform: Answer<Value>,
    calls: Mutex<Vec<&'static str>>,
}

impl Default for Scripted {
    fn default() -> Self {
        Self {
            lookup: Box::new(|| Ok(None)),
            perform: Box::new(|| Ok(json!({}))),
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
impl Effect for Scripted {
    const ID: &'static str = ADAPTER;
    type Input = ();
    type Receipt = Value;

    async fn lookup(&self, (): &()) -> Result<Option<Value>> {
        self.calls.lock().unwrap().push("lookup");
        (self.lookup)()
    }

    async fn perform(&self, (): &()) -> Result<Value> {
        self.calls.lock().unwrap().push("perform");
        (self.perform)()
    }

    fn describe(&self, (): &()) -> String {
        String::new()
    }
}
