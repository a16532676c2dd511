//! `deploy promote` and `deploy rollback`.

use expect_test::expect;
use lexops_peers::{Fault, github::Deployment};
use serde_json::json;

use super::{refusal, signal, writes};
use crate::support::{
    CloudFleet, ROOT,
    deployed::{AT_REST, Deployed, NEW, OLD, PROMOTED},
    shared, wait_until,
};

#[test]
fn a_promotion_moves_the_traffic_and_a_rollback_moves_it_back() {
    let Some(fleet) = CloudFleet::new() else { return };
    let app = Deployed::on(&fleet);
    let promote = format!("deploy promote {}", app.evaluated(NEW, OLD));
    app.hooks_run();
    app.cloud.clear_logs();
    app.ok(&format!("{promote} --dry-run"));
    assert_eq!((writes(&app), app.hooks_run()), (0, String::new()));

    let receipt = app.ok(&promote)["receipt"].clone();
    assert_eq!(
        (app.picture(), app.hooks_run()),
        (PROMOTED.to_owned(), "prepare verify_release probe".to_owned())
    );
    assert_eq!(
        (app.receipts(), app.cloud.arm.state().inactive_limit),
        (vec!["success".to_owned()], 1)
    );
    app.run("deploy status").exits(0).prints(expect![[r#"
        web, newest first
          100 %  active    web--new
            0 %  inactive  web--old
        The newest successful promotion record is 5000000015.
    "#]]);
    app.forget_all();
    let again = app.ok(&promote);
    assert_eq!((&again["already_done"], &again["changed"]), (&json!(true), &json!([])));

    let rollback = format!("deploy rollback {}", app.evaluated(OLD, NEW));
    app.fails(&format!("{rollback} --prior-receipt 1"), 4, "RECEIPT_DIFFERS")
        .says(&format!("expected 1, found {receipt}"));
    app.write("verify_release.sh", r#"test "$4" = --allow-older"#);
    app.ok(&format!("{rollback} --prior-receipt {receipt}"));
    assert_eq!(
        (app.picture(), app.receipts()),
        (AT_REST.to_owned(), vec!["success inactive".to_owned(), "success".to_owned()])
    );
    app.fails(&promote, 1, "HOOK_FAILED");
    app.ok(&promote.replace("promote", "rollback"));
    assert_eq!(app.picture(), PROMOTED);
}

#[test]
fn with_the_wrong_expected_revision_or_evidence_nothing_changes() {
    let Some(fleet) = CloudFleet::new() else { return };
    let app = Deployed::on(&fleet);
    let promote = format!("deploy promote {}", app.evaluated(NEW, OLD));
    app.cloud.arm.state().add("web--third", app.template("web--third"), false);
    app.cloud.clear_logs();
    let mistaken = promote.replace(OLD, "web--third");
    app.fails(&mistaken, 4, "TRAFFIC_DIFFERS").complains(expect![[r#"
        error: the traffic of web differs: expected all of it on web--third, found 100 % on web--old
        changed: nothing
        hint: `lexops deploy status` shows each revision and its traffic
    "#]]);
    app.fails(&promote.replace(NEW, "web--third"), 1, "MISMATCH")
        .says("expected web--third, found web--new");
    app.fails(&promote.replace(NEW, OLD), 2, "USAGE");
    let rollback = promote.replace("promote", "rollback");
    app.fails(&rollback, 1, "NEVER_PROMOTED");
    app.ok(&format!("{rollback} --assume-served --dry-run"));
    let (_, draft) = app.staged("web--third");
    let unpublished = format!(
        "deploy promote --revision web--third --expected-current {OLD} --evaluation {draft}"
    );
    app.fails(&unpublished, 1, "RELEASE_MISSING");
    app.cloud.arm.state().revision("web--third").is_wanted = true;
    app.fails(&promote, 4, "REVISION_ACTIVE");
    app.cloud.arm.state().revision("web--third").is_wanted = false;
    assert_eq!((writes(&app), app.receipts().len()), (0, 0));

    // The abandoned candidate is newer than the former revision, which must outlast the purge.
    app.ok(&promote);
    assert_eq!(app.picture(), format!("{PROMOTED}, web--third 0"));
    app.fails(&mistaken, 4, "TRAFFIC_DIFFERS");
}

#[test]
fn a_failure_before_the_move_only_stops_the_target() {
    let Some(fleet) = CloudFleet::new() else { return };
    let app = Deployed::on(&fleet);
    let promote = format!("deploy promote {}", app.evaluated(NEW, OLD));
    app.write("probe.sh", "exit 1");
    app.fails(&promote, 1, "HOOK_FAILED");
    assert_eq!((app.picture(), app.receipts().len()), (AT_REST.to_owned(), 0));

    let run = app.until_hook(&promote, "probe");
    let request =
        json!({ "task": "revision-promotion", "environment": "production", "payload": "" });
    let rival = Deployment { id: 9, request, states: vec!["success".to_owned()], deleted: 0 };
    app.cloud.github.state().repository("example/ops").deployments.push(rival);
    app.write("go", "");
    app.finish(run).fails(4, "RECEIPT_DIFFERS").says("expected none, found 9");
    assert_eq!((app.picture(), app.cloud.arm.state().served.len()), (AT_REST.to_owned(), 0));
}

#[test]
fn a_failure_after_the_move_puts_the_traffic_back() {
    let Some(fleet) = CloudFleet::new() else { return };
    let app = Deployed::on(&fleet);
    let promote = format!("deploy promote {}", app.evaluated(NEW, OLD));
    let assert_restored = || {
        assert_eq!(app.picture(), AT_REST);
        let state = &mut *app.cloud.arm.state();
        assert_eq!(
            (std::mem::take(&mut state.served), state.inactive_limit),
            (vec![NEW.to_owned(), OLD.to_owned()], 2)
        );
    };
    app.cloud.arm.state().cached = Some(OLD.to_owned());
    let run = app.spawn(&promote);
    wait_until("the traffic has moved", || !app.cloud.arm.state().served.is_empty());
    signal(&app, &run, "TERM");
    app.finish(run).exits(5);
    assert_restored();

    app.configure("deploy.patience_seconds", "3");
    app.fails(&promote, 1, "MISMATCH")
        .says("deployment.image differs")
        .says("moved the traffic to web--old");
    assert_restored();

    app.cloud.arm.state().cached = None;
    app.cloud.arm.server.fail("POST web--old/deactivate", 1, refusal(403, "AuthorizationFailed"));
    app.fails(&promote, 5, "SERVICE_DENIED");
    assert_restored();

    // By now the former revision has been stopped, and must be started again.
    app.cloud.github.api.fail("POST /statuses", 1, Fault::status(403));
    app.fails(&promote, 5, "SERVICE_DENIED");
    assert_restored();
    app.ok(&promote);
    assert_eq!(app.receipts(), ["failure", "failure", "failure", "failure", "success"]);

    // The target of a rollback is the oldest revision, and so the first that Azure would purge.
    let rollback = format!("deploy rollback {}", app.evaluated(OLD, NEW));
    app.cloud.arm.state().add("web--third", json!({}), false);
    app.cloud.arm.state().inactive_limit = 2;
    app.cloud.github.api.fail("POST /statuses", 1, Fault::status(403));
    app.fails(&rollback, 5, "SERVICE_DENIED");
    assert_eq!(app.picture(), format!("{PROMOTED}, web--third 0"));
}

#[test]
fn a_move_that_another_run_has_made_is_not_undone() {
    let Some(fleet) = CloudFleet::new() else { return };
    let app = Deployed::on(&fleet);
    let run = app.until_hook(&format!("deploy promote {}", app.evaluated(NEW, OLD)), "probe");
    app.cloud.arm.state().traffic = json!([{ "revisionName": NEW, "weight": 100 }]);
    app.write("go", "");
    app.finish(run).fails(4, "TRAFFIC_DIFFERS");
    assert_eq!(app.picture(), "web--old 0*, web--new 100*");
}

#[test]
fn once_a_third_revision_has_traffic_nothing_more_is_touched() {
    let Some(fleet) = CloudFleet::new() else { return };
    let app = Deployed::on(&fleet);
    let promote = format!("deploy promote {}", app.evaluated(NEW, OLD));
    app.cloud.arm.state().cached = Some(OLD.to_owned());
    let run = app.spawn(&promote);
    wait_until("the public address is asked", || {
        !app.cloud.arm.site.requests("GET /web.").is_empty()
    });
    {
        let state = &mut *app.cloud.arm.state();
        state.add("web--third", json!({}), true);
        state.traffic = json!([{ "revisionName": NEW, "weight": 50 }, { "revisionName": "web--third", "weight": 50 }]);
    }
    signal(&app, &run, "INT");
    app.finish(run).exits(5).says("50 % on web--third");
    assert_eq!(app.picture(), "web--old 0*, web--new 50*, web--third 50*");
}

#[test]
fn receipts_keep_their_endings_after_github_has_deleted_their_statuses() {
    let Some(fleet) = CloudFleet::new() else { return };
    let app = Deployed::on(&fleet);
    let promote = format!("deploy promote {}", app.evaluated(NEW, OLD));
    let receipt = app.ok(&promote)["receipt"].clone();
    let rollback = format!("deploy rollback {} --dry-run", app.evaluated(OLD, NEW));
    let ninety_days_after = |states: &[&str]| {
        let state = &mut *app.cloud.github.state();
        let deployment = &mut state.repository("example/ops").deployments[0];
        deployment.states = states.iter().map(|it| it.to_string()).collect();
        deployment.deleted = states.len();
    };
    ninety_days_after(&["failure"]);
    app.fails(&rollback, 1, "NEVER_PROMOTED");
    for states in [&["success"][..], &["success", "inactive"]] {
        ninety_days_after(states);
        app.ok(&format!("{rollback} --prior-receipt {receipt}"));
    }
    assert_eq!(app.ok(&promote)["already_done"], true);

    let Some(modules) = shared::installed("schema/node_modules") else { return };
    app.write("exchanges.json", json!(app.cloud.github.state().queries).to_string());
    let checked = app
        .sh(&format!("node {ROOT}/tests/peers/graphql.cjs {} exchanges.json", modules.display()));
    assert!(checked.contains("DeploymentState"));
}
