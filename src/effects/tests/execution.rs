use std::sync::atomic::{AtomicU32, Ordering};

use super::*;
use crate::{
    error::{Code, Error},
    services::{Retry, Secret, ServiceError},
};

fn outage() -> Error {
    ServiceError::transient("calling", "timed out").into()
}

fn clash() -> Error {
    outage().recast(Code::CLAIM_LOST)
}

#[tokio::test]
async fn a_receipt_may_omit_its_operation_id_but_not_name_another() {
    let ours = intent("k", Policy::Idempotent, false).identity.operation_id;
    let receipts = [
        (json!({}), true),
        (json!({ "operation_id": ours }), true),
        (json!({ "operation_id": "op_0" }), false),
    ];
    for (receipt, accepted) in receipts {
        let [found, made] = [receipt.clone(), receipt];
        for adapter in [
            Scripted { lookup: Box::new(move || Ok(Some(found.clone()))), ..Default::default() },
            Scripted { perform: Box::new(move || Ok(made.clone())), ..Default::default() },
        ] {
            let bench = Bench::new();
            let (intent, claim) = bench.claimed("k");
            assert_eq!(bench.execute(&intent, &claim, &adapter).await.is_ok(), accepted);
            assert_eq!(
                bench.entry(&intent).state,
                if accepted { State::Completed } else { State::Claimed }
            );
        }
    }
}

#[tokio::test]
async fn a_claim_on_another_effect_calls_no_adapter() {
    let (bench, adapter) = (Bench::new(), Scripted::default());
    let ((intent, _), (_, other)) = (bench.claimed("k"), bench.claimed("other"));
    assert_eq!(code(bench.execute(&intent, &other, &adapter).await), "EFFECT_IDENTITY");
    assert!(adapter.calls().is_empty());
}

#[tokio::test]
async fn a_forged_or_superseded_token_calls_no_adapter() {
    let (bench, adapter) = (Bench::new(), Scripted::default());
    let (intent, claim) = bench.claimed("k");
    let forged = EffectClaim { token: Secret::new("forged"), ..claim.clone() };
    assert_eq!(code(bench.execute(&intent, &forged, &adapter).await), "EFFECT_CLAIM_LOST");
    bench.clock.advance(TTL);
    bench.ledger.claim(intent.id(), TTL).unwrap().unwrap();
    assert_eq!(code(bench.execute(&intent, &claim, &adapter).await), "EFFECT_CLAIM_LOST");
    assert!(adapter.calls().is_empty());
}

#[tokio::test]
async fn a_claim_lost_during_the_lookup_performs_nothing() {
    let bench = Bench::new();
    let (intent, claim) = bench.claimed("k");
    let (rival, clock, id) = (bench.reopen(), bench.clock.clone(), intent.id().clone());
    let lookup = move || {
        clock.advance(TTL);
        rival.claim(&id, TTL).map(|_| None)
    };
    let adapter = Scripted { lookup: Box::new(lookup), ..Default::default() };
    assert_eq!(code(bench.execute(&intent, &claim, &adapter).await), "EFFECT_CLAIM_LOST");
    assert_eq!(adapter.calls(), ["lookup"]);
}

#[tokio::test]
async fn authorization_is_read_from_the_ledger_and_not_from_the_caller() {
    let (bench, adapter) = (Bench::new(), Scripted::default());
    let (stored, claim) = bench.claimed_as(intent("k", Policy::Unsafe, false));
    let pretended = Intent { unsafe_authorized: true, ..stored };
    assert_eq!(code(bench.execute(&pretended, &claim, &adapter).await), "EFFECT_POLICY");
    assert!(adapter.calls().is_empty());
}

#[tokio::test]
async fn a_failed_lookup_never_performs_and_only_a_conflict_is_final() {
    for (failure, state) in [(outage as fn() -> Error, State::Claimed), (clash, State::Failed)] {
        for (adapter, calls) in [
            (
                Scripted { lookup: Box::new(move || Err(failure())), ..Default::default() },
                &["lookup"][..],
            ),
            (
                Scripted { perform: Box::new(move || Err(failure())), ..Default::default() },
                &["lookup", "perform"],
            ),
        ] {
            let bench = Bench::new();
            let (intent, claim) = bench.claimed("k");
            assert_eq!(code(bench.execute(&intent, &claim, &adapter).await), failure().code());
            assert_eq!((adapter.calls().as_slice(), bench.entry(&intent).state), (calls, state));
            assert_eq!(
                bench.execute(&intent, &claim, &Scripted::default()).await.is_ok(),
                state == State::Claimed
            );
        }
    }
}

/// Counts its changes, takes several claim lifetimes, and then fails as told.
struct Slow {
    clock: Arc<ManualClock>,
    changes: AtomicU32,
    failures: Mutex<Vec<Error>>,
}

#[async_trait]
impl Effect for Slow {
    const ID: &'static str = "slow.v1";
    type Input = ();
    type Receipt = Made;

    async fn lookup(&self, (): &()) -> Result<Option<Made>> {
        Ok(None)
    }

    async fn perform(&self, (): &()) -> Result<Made> {
        use crate::system::clock::Clock;
        // The renewals' own sleeps move the clock.
        let until = self.clock.after(TTL * 3);
        while self.clock.now() < until {
            tokio::task::yield_now().await;
        }
        self.changes.fetch_add(1, Ordering::Relaxed);
        self.failures.lock().unwrap().pop().map_or(Ok(Made {}), Err)
    }

    fn describe(&self, (): &()) -> String {
        "changed it".to_owned()
    }
}

#[tokio::test]
async fn the_runner_renews_retries_and_moves_to_a_new_occasion_only_when_it_must() {
    let bench = Bench::new();
    let effects = Effects::new(bench.reopen(), Retry::quick(bench.clock.clone()), TTL);
    let job = effects.job("job".to_owned());
    let failures = Mutex::new(vec![outage(), clash(), outage(), outage(), outage()]);
    let slow = Slow { clock: bench.clock.clone(), changes: 0.into(), failures };
    let rows = || {
        bench
            .ledger
            .inventory()
            .unwrap()
            .into_iter()
            .map(|entry| (entry.intent.identity.effect_key, entry.state))
            .collect::<Vec<_>>()
    };

    assert_eq!(code(job.once("k", &slow, &()).await), "SERVICE_UNAVAILABLE");
    assert_eq!(
        (rows(), effects.changes()),
        (vec![("k".to_owned(), State::Claimed)], vec!["perhaps changed it".to_owned()])
    );
    assert_eq!(code(job.once("k", &slow, &()).await), "CLAIM_LOST");
    job.once("k", &slow, &()).await.unwrap();
    assert_eq!(slow.changes.load(Ordering::Relaxed), 6);

    job.once("k", &slow, &()).await.unwrap();
    assert_eq!(
        slow.changes.load(Ordering::Relaxed),
        6,
        "a receipt is taken, and no adapter is called"
    );
    job.ensure("k", &slow, &()).await.unwrap();
    let expected = [
        ("k", State::Failed),
        ("k/occasion-2", State::Completed),
        ("k/occasion-3", State::Completed),
    ];
    assert_eq!(rows(), expected.map(|(key, state)| (key.to_owned(), state)));
}
