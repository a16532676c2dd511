//! Each decision that the kernel can come to, and recovery.

use futures::executor::block_on;
use serde_json::json;

use super::{ESSAY, Repo, SOURCE, STOCK, edited, id};
use crate::flow::predicate::{Facets, Predicate};

fn requesting() -> String {
    edited(
        STOCK,
        r#""release.publish", priority: 30, requires: { authorities: ["human"] }"#,
        r#""release.request", priority: 30"#,
    )
}

#[test]
fn predicates_match_their_truth_table() {
    let fact = |facet, values: &[&str]| json!({ "fact": { "facet": facet, "values": values } });
    let (a, b) = (fact("a", &["1"]), fact("b", &["1"]));
    let states = ["", "a1", "a2", "b1", "a1 b1"];
    for (predicate, expected) in [
        (json!({ "true": true }), "11111"),
        (fact("a", &[]), "01101"),
        (fact("a", &["2", "3"]), "00100"),
        (json!({ "not": a }), "10110"),
        (json!({ "all": [a, b] }), "00001"),
        (json!({ "any": [a, b] }), "01011"),
        (json!({ "not": { "any": [a, { "not": b }] } }), "00010"),
    ] {
        let predicate: Predicate = serde_json::from_value(predicate).unwrap();
        let holds = states.map(|state| {
            let facets = Facets::from_iter(
                state.split_whitespace().map(|it| (id(&it[..1]), it[1..].to_owned())),
            );
            assert_eq!(predicate.failing(&facets).is_empty(), predicate.holds(&facets));
            if predicate.holds(&facets) { '1' } else { '0' }
        });
        assert_eq!(String::from_iter(holds), expected, "{predicate}");
    }
}

#[test]
fn the_stock_flow_takes_two_approvals_and_one_piece_of_work() {
    let repo = Repo::new(STOCK);
    assert_eq!(repo.drive(), "ENTRY_ACTIVATION_AUTHORITY_REQUIRED");
    repo.approve();
    assert_eq!((repo.next(), repo.performed()), ("ticket.admit".to_owned(), String::new()));
    assert_eq!(repo.drive(), "WORK_REQUIRED");
    repo.do_work("{}").unwrap();
    assert_eq!(
        [repo.drive(), repo.performed()],
        ["AUTHORITY_REQUIRED", "ticket.admit index.stage"]
    );
    assert!(repo.request().unwrap().subject.transition.unwrap().digests.contains_key("build"));
    repo.approve();
    assert_eq!(
        [repo.drive(), repo.performed()],
        ["done", "release.publish pointer.swap staging.cleanup"]
    );
    assert_eq!([repo.drive(), repo.performed()], ["done", ""]);
    let approvers =
        repo.state().receipts.into_iter().map(|receipt| receipt.human.unwrap_or_default());
    assert_eq!(Vec::from_iter(approvers), ["", "", "owner", "", ""]);
}

#[test]
fn a_flow_with_no_release_terms_runs_and_asks_nothing_outside() {
    let repo = Repo::new(ESSAY);
    repo.outside.is_unreachable.set(true);
    assert_eq!(repo.drive(), "WORK_REQUIRED");
    let result = repo.do_work(r#"{ "count": 1 }"#).unwrap().record.result();
    assert_eq!(repo.drive(), "AUTHORITY_REQUIRED");
    let stage = block_on(repo.open().unwrap().explain()).unwrap().facets.pop().unwrap();
    assert_eq!((stage.set_by, stage.evidence[0].fingerprint), (Some(id("draft")), result));
    repo.approve();
    assert_eq!([repo.drive(), repo.performed()], ["done", ""]);

    repo.edit(SOURCE, r#"version: "1""#, r#"version: "2""#);
    repo.compile();
    assert_eq!((repo.next(), repo.state().facets.len()), ("WORK_REQUIRED".to_owned(), 0));
}

#[test]
fn a_failed_observation_changes_nothing_and_an_observed_change_is_a_new_revision() {
    let repo = Repo::built(STOCK);
    let (before, revision) = (repo.files(), repo.state().revision);
    repo.outside.is_unreachable.set(true);
    assert_eq!((repo.drive(), repo.files()), ("OBSERVATION_UNAVAILABLE".to_owned(), before));
    repo.outside.is_unreachable.set(false);
    repo.outside.facets.borrow_mut().insert("release", "verified");
    assert_eq!((repo.next(), repo.state().revision), ("pointer.swap".to_owned(), revision + 1));
}

#[test]
fn a_guard_only_narrows() {
    let stock = edited(STOCK, "import { all,", "import { always, not, all,");
    let early = edited(&stock, "priority: 40", "priority: 1, guard: always()");
    let repo = Repo::built(&edited(&early, "priority: 50", "priority: 2, guard: not(always())"));
    assert_eq!(
        [repo.drive(), repo.performed()],
        ["AUTHORITY_REQUIRED", "ticket.admit index.stage"]
    );
    repo.approve();
    assert_eq!(
        [repo.drive(), repo.performed()],
        ["NO_ADMISSIBLE_TRANSITION", "release.publish pointer.swap"]
    );
}

#[test]
fn a_transition_that_lacks_authority_is_not_passed_over() {
    let repo = Repo::new(&edited(
        &edited(ESSAY, "priority: 1", "priority: 3"),
        r#"guard: fact("stage", ["drafted"]), "#,
        "",
    ));
    assert_eq!(repo.drive(), "AUTHORITY_REQUIRED");
}

#[test]
fn a_failed_verification_commits_nothing() {
    let repo = Repo::built(STOCK);
    let before = repo.state();
    repo.outside.is_inert.set(true);
    assert_eq!(repo.drive(), "VERIFICATION_FAILED");
    assert!(repo.state().revision == before.revision && repo.state().receipts == before.receipts);

    let repo = Repo::new(&edited(ESSAY, r#"value: "drafted""#, r#"value: "signed""#));
    repo.drive();
    repo.do_work(r#"{ "count": 1 }"#).unwrap();
    assert_eq!((repo.drive(), repo.state().facets.len()), ("VERIFICATION_FAILED".to_owned(), 0));
}

#[test]
fn transitions_that_undo_each_other_end_at_the_limit() {
    let mut source = edited(ESSAY, r#"guard: not(fact("stage")), "#, "");
    for (from, to) in [
        (r#", work: "notes""#, ""),
        ("work: [notes],", ""),
        (r#"any_of: ["human"]"#, ""),
        (r#""done", fact("stage", ["signed"])"#, r#""done", fact("seen")"#),
    ] {
        source = edited(&source, from, to);
    }
    let repo = Repo::new(&source);
    assert_eq!((repo.drive(), repo.state().receipts.len()), ("STEP_LIMIT".to_owned(), 256));
}

#[test]
fn a_transition_that_began_is_replayed_under_the_approval_that_it_began_with() {
    let repo = Repo::built(STOCK);
    repo.drive();
    repo.approve();
    repo.performed();
    repo.outside.then_fails.set(Some(crate::error::Code::SERVICE_UNAVAILABLE));
    assert_eq!([repo.drive(), repo.next()], ["SERVICE_UNAVAILABLE", "release.publish"]);
    assert_eq!(
        [repo.drive(), repo.performed()],
        ["done", "release.publish release.publish pointer.swap staging.cleanup"]
    );
}

#[test]
fn a_step_that_failed_is_not_replayed_past_a_new_guard() {
    let repo = Repo::built(&edited(STOCK, "import { all,", "import { always, not, all,"));
    repo.drive();
    repo.approve();
    repo.outside.is_inert.set(true);
    repo.outside.then_fails.set(Some(crate::error::Code::SERVICE_UNAVAILABLE));
    repo.drive();
    repo.edit(SOURCE, "priority: 30", "priority: 30, guard: not(always())");
    repo.compile();
    repo.approve();
    assert_eq!(repo.drive(), "NO_ADMISSIBLE_TRANSITION");
}

#[test]
fn a_step_that_others_have_gone_past_is_given_up() {
    let repo = Repo::built(STOCK);
    repo.outside.is_inert.set(true);
    assert_eq!(repo.drive(), "VERIFICATION_FAILED");
    repo.outside.facets.borrow_mut().extend([("release", "verified"), ("pointer", "current")]);
    assert_eq!((&repo.drive()[..], repo.state().receipts.len()), ("done", 1));
}

#[test]
fn a_request_that_may_have_been_sent_is_never_sent_again() {
    let repo = Repo::built(&requesting());
    assert_eq!(repo.drive(), "AUTHORITY_REQUIRED");
    repo.approve();
    repo.performed();
    repo.outside.then_fails.set(Some(crate::error::Code::EFFECT_UNCERTAIN));
    assert_eq!(
        [repo.drive(), repo.drive(), repo.performed()],
        ["RECOVERY_REQUIRED", "RECOVERY_REQUIRED", "release.request"]
    );
    block_on(repo.open().unwrap().reset()).unwrap();
    repo.approve();
    assert_eq!(repo.drive(), "RECOVERY_REQUIRED");
    repo.outside.facets.borrow_mut().insert("release", "verified");
    assert_eq!([repo.drive(), repo.performed()], ["done", "pointer.swap staging.cleanup"]);
}

#[test]
fn one_process_drives_a_run() {
    let repo = Repo::new(ESSAY);
    let _held =
        crate::system::disk::Lock::take(&repo.state_file().with_file_name("run.lock")).unwrap();
    assert_eq!([repo.drive(), repo.next()], ["RUN_BUSY", "WORK_REQUIRED"]);
}

#[test]
fn explaining_and_checking_write_nothing() {
    let repo = Repo::new(STOCK);
    let look = || {
        let before = repo.files();
        let explanation = block_on(repo.open().unwrap().explain()).unwrap();
        repo.flows.check(None).unwrap();
        assert_eq!(repo.files(), before);
        explanation.transitions
    };
    look();
    repo.approve();
    repo.drive();
    repo.outside.facets.borrow_mut().insert("staging", "staged");
    let [_, _, publish, swap, _] = &look()[..] else { panic!("there are five") };
    assert_eq!(
        (publish.failing.len(), &publish.missing_authority[..]),
        (0, &["human".to_owned()][..])
    );
    assert_eq!(swap.failing, ["release=verified (it is none)"]);
}
