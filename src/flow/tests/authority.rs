//! What an approval covers, and when it ends.

use std::time::Duration;

use futures::executor::block_on;
use jiff::SignedDuration;

use super::{ACTIVATION, DELEGATION, ESSAY, Repo, SETTINGS, SOURCE, STOCK, edited, id};
use crate::{
    documents::Sha256,
    flow::{
        Approval, Verb,
        authority::missing,
        program::{Authority, Requires},
    },
};

const NOT_BEGUN: &str = "ENTRY_ACTIVATION_AUTHORITY_REQUIRED";

fn revoke(repo: &Repo) -> usize {
    block_on(repo.flows.revoke(&repo.open().unwrap().id, "owner", &*repo.clock)).unwrap()
}

#[test]
fn the_rule_matches_its_truth_table() {
    let names = |bits: u32| {
        ["a", "b", "c"]
            .into_iter()
            .enumerate()
            .filter(move |(at, _)| bits >> at & 1 == 1)
            .map(|it| it.1)
    };
    for case in 0..1 << 12 {
        let [any, all, required, held] = [0, 3, 6, 9].map(|shift| case >> shift & 7);
        let [any_of, all_of, authorities] =
            [any, all, required].map(|bits| names(bits).map(id).collect());
        let lacking = missing(
            &Authority { any_of, all_of },
            &Requires { authorities },
            &names(held).collect(),
        );
        assert_eq!(
            lacking.is_empty(),
            (any == 0 || any & held != 0) && (all | required) & !held == 0,
            "{case:o}"
        );
    }
}

#[test]
fn each_kind_of_entry_asks_for_its_own_scopes_and_only_delegation_gives_receipts() {
    for (without, code, scopes, then) in [
        ("", NOT_BEGUN, ["human", "autonomy"], "index.stage"),
        (DELEGATION, NOT_BEGUN, ["human", ""], "AUTHORITY_REQUIRED"),
        (ACTIVATION, "DELEGATION_REQUIRED", ["", "autonomy"], "index.stage"),
    ] {
        let source = edited(STOCK, without, "");
        let repo = Repo::new(&source);
        let subject = repo.request().unwrap().subject;
        let asked = [&subject.entry_activation_authorities, &subject.delegated_authorities];
        assert_eq!(
            (&repo.drive()[..], asked.map(|ids| ids.first().map_or("", |id| id.as_str()))),
            (code, scopes)
        );

        let repo = Repo::built(&source);
        let state = repo.state();
        let [grant] = state.grants()[..] else { panic!("one approval is one grant") };
        assert_eq!(
            (&grant.delegated_authorities, &repo.next()[..]),
            (&subject.delegated_authorities, then)
        );
    }
}

#[test]
fn an_approval_supplies_no_provider_and_serves_no_other_run() {
    let repo = Repo::built(STOCK);
    repo.outside.has_no_login.set(true);
    assert_eq!([repo.drive(), repo.performed()], ["AUTHORITY_REQUIRED", "ticket.admit"]);
    assert!(repo.request().is_none());
    repo.outside.has_no_login.set(false);
    repo.drive();
    let approval = repo.approval();

    repo.input.set("second");
    assert_eq!(
        (&repo.drive()[..], repo.authorize(&approval)),
        (NOT_BEGUN, Err("REQUEST_MISMATCH"))
    );
    let second = repo.state_file();
    repo.input.set("first");
    fs_err::copy(repo.state_file(), second).unwrap();
    repo.input.set("second");
    assert_eq!(repo.drive(), "MISMATCH");
}

#[test]
fn a_persons_grant_is_spent_once() {
    let repo = Repo::built(&edited(STOCK, DELEGATION, ""));
    for transition in ["ticket.admit index.stage", "release.publish", "pointer.swap"] {
        let approval = repo.approval();
        assert_eq!([repo.authorize(&approval), repo.authorize(&approval)], [Ok(true), Ok(false)]);
        assert_eq!([repo.drive(), repo.performed()], ["AUTHORITY_REQUIRED", transition]);
        assert_eq!(repo.authorize(&approval), Err("REQUEST_MISMATCH"));
    }
    // Though the very same step is due again.
    repo.outside.facets.borrow_mut().insert("pointer", "behind");
    assert_eq!([repo.drive(), repo.performed()], ["AUTHORITY_REQUIRED", ""]);
}

#[test]
fn an_answer_grants_nothing() {
    let repo = Repo::new(&edited(
        ESSAY,
        r#"work: "notes""#,
        r#"work: "notes", requires: { authorities: ["human"] }"#,
    ));
    repo.drive();
    super::work::answer(
        &repo,
        &super::work::ask(&repo),
        r#"{ "approved": true, "human": "owner" }"#,
    )
    .unwrap();
    repo.do_work(r#"{ "count": 1 }"#).unwrap();
    assert_eq!((&repo.drive()[..], repo.state().grants().len()), ("AUTHORITY_REQUIRED", 0));
    let result = repo.work(Verb::Show).unwrap().record.result();
    assert_eq!(repo.request().unwrap().subject.transition.unwrap().work_result, result);
}

#[test]
fn wrong_fingerprints_are_refused() {
    let (repo, other) = (Repo::new(STOCK), Sha256::of(b"other"));
    assert_eq!(
        repo.authorize(&Approval { request: other, ..repo.approval() }),
        Err("REQUEST_MISMATCH")
    );
    assert_eq!(
        repo.authorize(&Approval { provider: other, ..repo.approval() }),
        Err("HUMAN_IDENTITY_DRIFT")
    );
    assert_eq!(repo.drive(), NOT_BEGUN);
}

#[test]
fn after_revocation_no_old_request_can_be_approved() {
    let repo = Repo::new(STOCK);
    let first = repo.approval();
    assert_eq!((revoke(&repo), repo.authorize(&first)), (0, Err("REQUEST_MISMATCH")));

    let repo = Repo::built(STOCK);
    repo.drive();
    let publication = repo.approval();
    repo.approve();
    assert_eq!((revoke(&repo), &repo.drive()[..]), (2, NOT_BEGUN));
    repo.approve();
    assert_eq!(repo.authorize(&publication), Err("REQUEST_MISMATCH"));
    assert_eq!(
        [repo.drive(), repo.performed()],
        ["AUTHORITY_REQUIRED", "ticket.admit index.stage"]
    );
}

#[test]
fn after_expiry_the_old_request_cannot_be_approved() {
    let repo = Repo::new(STOCK);
    let approval = Approval { expires_in: Some(SignedDuration::from_secs(60)), ..repo.approval() };
    repo.authorize(&approval).unwrap();
    repo.clock.advance(Duration::from_secs(59));
    assert_eq!(repo.authorize(&approval), Ok(false));
    let forever = Approval { expires_in: None, human: approval.human.clone(), ..approval };
    assert_eq!(repo.authorize(&forever), Err("REQUEST_MISMATCH"));
    assert_eq!(repo.next(), "ticket.admit");
    repo.clock.advance(Duration::from_secs(1));
    assert_eq!(
        (&repo.drive()[..], repo.authorize(&approval)),
        (NOT_BEGUN, Err("REQUEST_MISMATCH"))
    );
}

#[test]
fn after_drift_the_old_request_cannot_be_approved_even_once_the_drift_is_undone() {
    let changes: [fn(&mut Repo, &str, &str); 2] = [
        |repo, _, to| {
            repo.flows.settings =
                toml::from_str(&SETTINGS.replace("\"owner", &format!("\"{to}"))).unwrap()
        },
        |repo, from, to| {
            repo.edit(SOURCE, &format!("version: \"{from}"), &format!("version: \"{to}"))
        },
    ];
    for change in changes {
        let mut repo = Repo::new(&edited(STOCK, r#"version: "1""#, r#"version: "owner""#));
        let approval = repo.approval();
        repo.approve();
        for (from, to) in [("owner", "other"), ("other", "owner")] {
            change(&mut repo, from, to);
            repo.compile();
            assert!(repo.drive() == NOT_BEGUN && repo.authorize(&approval).is_err());
        }
    }
}
