use super::*;
use crate::{documents::Sha256, services::Secret};

#[test]
fn every_state_survives_reopening_and_final_ones_cannot_be_claimed() {
    let bench = Bench::new();
    for (key, last) in [("done", State::Completed), ("broken", State::Failed)] {
        let intent = intent(key, Policy::Idempotent, false);
        bench.ledger.ensure_intent(&intent).unwrap();
        assert_eq!(bench.entry(&intent).state, State::Pending);
        let claim = bench.reopen().claim(intent.id(), TTL).unwrap().unwrap();
        assert_eq!(bench.entry(&intent).state, State::Claimed);
        match last {
            State::Completed => bench.reopen().complete(&claim, "{}", false).unwrap(),
            _ => bench.reopen().fail(&claim, r#"{"code":"X"}"#).unwrap(),
        }
        bench.clock.advance(TTL * 2);
        assert!(bench.ledger.claim(intent.id(), TTL).unwrap().is_none());
        let entry = bench.entry(&intent);
        assert_eq!((entry.state, entry.attempts), (last, 1));
        assert_eq!(
            (entry.receipt.is_some(), entry.error.is_some()),
            (last == State::Completed, last == State::Failed)
        );
    }
}

#[cfg(unix)]
#[test]
fn only_its_owner_can_read_the_ledger() {
    use std::os::unix::fs::PermissionsExt;
    let bench = Bench::new();
    bench.claimed("k");
    assert_eq!(
        bench.folder.path().join("effects.sqlite").metadata().unwrap().permissions().mode() & 0o777,
        0o600
    );
}

#[test]
fn a_repeated_intent_changes_nothing_and_a_changed_one_is_refused() {
    let bench = Bench::new();
    let first = bench.ledger.ensure_intent(&intent("k", Policy::Unsafe, false)).unwrap();
    bench.clock.advance(TTL);
    assert_eq!(bench.ledger.ensure_intent(&first.intent).unwrap(), first);
    for changed in [intent("k", Policy::Idempotent, false), intent("k", Policy::Unsafe, true)] {
        assert_eq!(code(bench.ledger.ensure_intent(&changed)), "EFFECT_IDENTITY");
    }
    assert_eq!(bench.ledger.inventory().unwrap(), [first]);
}

#[test]
fn of_32_concurrent_claimers_one_wins() {
    let bench = Bench::new();
    let intent = intent("k", Policy::Idempotent, false);
    let start = std::sync::Barrier::new(32);
    let claim = || {
        let ledger = bench.reopen();
        start.wait();
        ledger.ensure_intent(&intent).unwrap();
        ledger.claim(intent.id(), TTL).unwrap()
    };
    let winners = std::thread::scope(|scope| {
        let claimers: Vec<_> = (0..32).map(|_| scope.spawn(claim)).collect();
        claimers.into_iter().filter_map(|claimer| claimer.join().unwrap()).count()
    });
    assert_eq!((winners, bench.entry(&intent).attempts), (1, 1));
}

#[test]
fn an_expired_claim_stands_until_it_is_superseded_and_can_then_do_nothing() {
    let bench = Bench::new();
    let (intent, first) = bench.claimed("k");
    let refuses_all = |claim| {
        let before = bench.entry(&intent);
        assert_eq!(code(bench.ledger.complete(claim, "{}", false)), "EFFECT_CLAIM_LOST");
        assert_eq!(code(bench.ledger.fail(claim, "{}")), "EFFECT_CLAIM_LOST");
        assert_eq!(code(bench.ledger.renew(claim, TTL)), "EFFECT_CLAIM_LOST");
        assert_eq!(bench.entry(&intent), before);
    };
    bench.clock.advance(TTL - Duration::from_nanos(1));
    assert!(bench.ledger.claim(intent.id(), TTL).unwrap().is_none());
    bench.clock.advance(Duration::from_nanos(1));
    bench.ledger.owned(&first).unwrap();

    let second = bench.ledger.claim(intent.id(), TTL).unwrap().unwrap();
    refuses_all(&first);
    bench.ledger.complete(&second, "{}", false).unwrap();
    assert_eq!(bench.entry(&intent).attempts, 2);
}

#[test]
fn renewing_moves_only_the_expiry() {
    let bench = Bench::new();
    let (intent, claim) = bench.claimed("k");
    let before = bench.entry(&intent);
    bench.clock.advance(TTL / 2);
    bench.ledger.renew(&claim, TTL).unwrap();
    bench.clock.advance(TTL / 2);
    let after = bench.ledger.owned(&claim).unwrap();
    assert_eq!((after.attempts, after.claim_token_sha256), (1, before.claim_token_sha256));
    assert_eq!(code(bench.ledger.renew(&claim, Duration::ZERO)), "EFFECT_POLICY");
    assert_eq!(code(bench.ledger.claim(intent.id(), Duration::ZERO)), "EFFECT_POLICY");
}

#[tokio::test]
async fn every_cell_of_the_policy_table_holds() {
    for (policy, authorized, expected) in [
        (Policy::Idempotent, false, [true, true, true, true]),
        (Policy::Unsafe, true, [true, true, false, true]),
        (Policy::Unsafe, false, [false, true, false, false]),
        (Policy::Unclassified, false, [false, false, false, false]),
    ] {
        let bench = Bench::new();
        let [prepared, reclaimed, executed] =
            ["a", "b", "c"].map(|key| intent(key, policy, authorized));
        let prepares =
            bench.ledger.prepare(prepared.identity, &input(), policy, authorized).is_ok();

        bench.ledger.ensure_intent(&reclaimed).unwrap();
        let claims = bench.ledger.claim(reclaimed.id(), TTL).unwrap().is_some();
        bench.clock.advance(TTL);
        let claims_again = bench.ledger.claim(reclaimed.id(), TTL).unwrap().is_some();

        bench.ledger.ensure_intent(&executed).unwrap();
        let forged =
            || EffectClaim { operation_id: executed.id().clone(), token: Secret::new("forged") };
        let claim = bench.ledger.claim(executed.id(), TTL).unwrap().unwrap_or_else(forged);
        let adapter = Scripted::default();
        let executes = bench.execute(&executed, &claim, &adapter).await.is_ok();

        assert_eq!([prepares, claims, claims_again, executes], expected, "{policy} {authorized}");
        assert_eq!(adapter.calls().is_empty(), !executes);
        assert_eq!(
            bench.ledger.inventory().unwrap().len(),
            2 + usize::from(prepares),
            "unrunnable rows are listed too"
        );
    }
}

#[test]
fn a_row_with_an_unknown_policy_is_listed_and_never_claimed() {
    let bench = Bench::new();
    let intent = intent("k", Policy::Idempotent, false);
    bench.ledger.ensure_intent(&intent).unwrap();
    let db = rusqlite::Connection::open(bench.folder.path().join("effects.sqlite")).unwrap();
    db.execute("UPDATE effect_intents SET policy = 'legacy'", []).unwrap();
    assert_eq!(bench.entry(&intent).intent.policy, Policy::Unclassified);
    assert!(bench.ledger.claim(intent.id(), TTL).unwrap().is_none());
}

#[test]
fn an_intent_must_have_the_identity_that_its_input_gives() {
    let bench = Bench::new();
    let good = intent("k", Policy::Idempotent, false);
    let with = |identity| Intent { identity, ..good.clone() };
    let other_id = intent("other", Policy::Idempotent, false).identity.operation_id;
    for (bad, expected) in [
        (Intent { input_json: r#"{"a":1,"a":1}"#.to_owned(), ..good.clone() }, "DOCUMENT_INVALID"),
        (Intent { input_json: "{}".to_owned(), ..good.clone() }, "EFFECT_IDENTITY"),
        (
            with(Identity { input_hash: Sha256::of(b""), ..good.identity.clone() }),
            "EFFECT_IDENTITY",
        ),
        (with(Identity { operation_id: other_id, ..good.identity.clone() }), "EFFECT_IDENTITY"),
    ] {
        assert_eq!(code(bench.ledger.ensure_intent(&bad)), expected);
    }
    assert_eq!(bench.ledger.inventory().unwrap(), []);
}

#[test]
fn a_payload_with_a_repeated_key_leaves_the_row_claimed() {
    let bench = Bench::new();
    let (intent, claim) = bench.claimed("k");
    let before = bench.entry(&intent);
    assert_eq!(
        code(bench.ledger.complete(&claim, r#"{"a":{"b":1,"b":2}}"#, false)),
        "DOCUMENT_INVALID"
    );
    assert_eq!(code(bench.ledger.fail(&claim, r#"{"a":1,"\u0061":2}"#)), "DOCUMENT_INVALID");
    assert_eq!(code(bench.ledger.complete(&claim, "[]", false)), "EFFECT_RECEIPT");
    assert_eq!(bench.entry(&intent), before);
}

#[test]
fn completion_checks_unsafe_authorization_itself() {
    let bench = Bench::new();
    let (intent, claim) = bench.claimed_as(intent("k", Policy::Unsafe, false));
    assert_eq!(code(bench.ledger.complete(&claim, "{}", false)), "EFFECT_POLICY");
    assert_eq!(bench.entry(&intent).state, State::Claimed);
}

#[test]
fn no_token_is_issued_twice() {
    let bench = Bench::new();
    bench.clock.script(&["one", "one", "two"]);
    let (intent, _) = bench.claimed("k");
    bench.clock.advance(TTL);
    assert_eq!(bench.ledger.claim(intent.id(), TTL).unwrap().unwrap().token.expose(), "two");

    bench.clock.advance(TTL);
    let before = bench.entry(&intent);
    bench.clock.script(&["two", "one"].repeat(4));
    assert_eq!(code(bench.ledger.claim(intent.id(), TTL)), "EFFECT_TOKENS");
    assert_eq!(bench.entry(&intent), before);
    assert_eq!(bench.ledger.claim(intent.id(), TTL).unwrap().unwrap().token.expose().len(), 48);
}

#[test]
fn a_sensitive_receipt_and_the_claim_token_reach_no_output() {
    let bench = Bench::new();
    let (intent, claim) = bench.claimed("k");
    bench
        .ledger
        .complete(&claim, r#"{"access_token":"hunter2","adapter_receipt_id":"r-1"}"#, true)
        .unwrap();
    let error = bench.ledger.complete(&claim, r#"{"access_token":"hunter2"}"#, true).unwrap_err();

    let inventory = bench.ledger.inventory().unwrap();
    let shown =
        format!("{inventory:?} {} {claim:?} {error} {error:?}", serde_json::json!(inventory));
    for secret in ["access_token", "hunter2", claim.token.expose()] {
        assert!(!shown.contains(secret), "{secret} is in {shown}");
    }
    let descriptor = serde_json::json!(inventory[0].receipt);
    let members: Vec<_> = descriptor
        .as_object()
        .unwrap()
        .keys()
        .cloned()
        .collect::<std::collections::BTreeSet<_>>()
        .into_iter()
        .collect();
    assert_eq!(
        members,
        [
            "adapter_receipt_id",
            "completed_at",
            "operation_id",
            "receipt_hash",
            "receipt_present",
            "sensitive"
        ]
    );
    assert_eq!(
        (&descriptor["adapter_receipt_id"], &descriptor["sensitive"]),
        (&"r-1".into(), &true.into())
    );
    assert_eq!(bench.ledger.payload(intent.id()).unwrap().unwrap()["access_token"], "hunter2");
}
