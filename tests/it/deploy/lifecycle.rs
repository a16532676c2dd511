//! However a run ends, the candidate is not left running, unless it has gained traffic.

use lexops_peers::Fault;
use serde_json::json;

use super::{refusal, signal, writes};
use crate::support::{
    CloudFleet,
    deployed::{AT_REST, Deployed, NEW, OLD},
    wait_until,
};

const DEACTIVATE: &str = "deploy deactivate --revision web--new";

#[track_caller]
fn assert_stopped_and_private(app: &Deployed) {
    assert_eq!((app.picture(), app.cloud.github.public_tags().len()), (AT_REST.to_owned(), 0));
}

#[test]
fn a_failure_at_any_step_leaves_the_candidate_inactive_and_the_draft_private() {
    let Some(fleet) = CloudFleet::new() else { return };
    let app = Deployed::on(&fleet);
    let (publish, _) = app.staged(NEW);
    for hook in ["prepare", "verify_report", "browser", "verify_release"] {
        app.write(&format!("{hook}.sh"), "exit 134");
        app.fails(&publish, 1, "HOOK_FAILED").says(hook);
        assert_stopped_and_private(&app);
        app.write(&format!("{hook}.sh"), "");
    }
    let cloud = &app.cloud;
    for (server, request) in [
        (&cloud.arm.server, "POST /activate"),
        (&cloud.vault.server, "POST /sign"),
        (&cloud.github.uploads, "POST .sig"),
        (&cloud.github.api, "POST /git/refs"),
        (&cloud.github.api, "PATCH /releases/"),
    ] {
        server.fail(request, u32::MAX, Fault::status(503));
        app.run(&publish).exits(5);
        assert_stopped_and_private(&app);
        server.heal();
    }
    app.ok(&publish);
}

#[test]
fn sigint_and_sigterm_deactivate_and_after_sigkill_the_fallback_does() {
    let Some(fleet) = CloudFleet::new() else { return };
    let app = Deployed::on(&fleet);
    let (publish, _) = app.staged(NEW);
    for (name, hook) in [("INT", "verify_report"), ("TERM", "browser"), ("TERM", "verify_release")]
    {
        let run = app.until_hook(&publish, hook);
        assert_eq!(app.picture(), "web--old 100*, web--new 0*");
        signal(&app, &run, name);
        app.finish(run).fails(5, "INTERRUPTED").says("deactivated web--new");
        assert_stopped_and_private(&app);
    }

    let run = app.until_hook(&publish, "browser");
    signal(&app, &run, "KILL");
    app.write("go", "");
    app.finish(run);
    app.forget_all();
    app.run("deploy status").exits(0).says(&format!("to stop it: lexops {DEACTIVATE}"));
    app.run("doctor").exits(1).says("active and have no traffic: web--new");
    assert_eq!(app.ok(DEACTIVATE)["state"], "deactivated");
    assert_eq!(app.ok(DEACTIVATE)["state"], "already_inactive");
    assert_stopped_and_private(&app);
}

#[test]
fn an_activation_that_does_not_show_yet_is_countermanded() {
    let Some(fleet) = CloudFleet::new() else { return };
    let app = Deployed::on(&fleet);
    app.cloud.arm.state().activation_lag = u32::MAX;
    let run = app.spawn(&app.staged(NEW).0);
    wait_until("it is being activated", || app.picture().ends_with("0*"));
    signal(&app, &run, "INT");
    app.finish(run).exits(5);
    assert_stopped_and_private(&app);
}

#[test]
fn a_candidate_that_was_running_already_is_stopped_by_an_early_failure() {
    let Some(fleet) = CloudFleet::new() else { return };
    let app = Deployed::on(&fleet);
    app.cloud.arm.state().revision(NEW).is_wanted = true;
    app.write("prepare.sh", "exit 1");
    app.fails(&app.staged(NEW).0, 1, "HOOK_FAILED");
    assert_stopped_and_private(&app);
}

#[test]
fn a_cleanup_that_fails_fails_the_run() {
    let Some(fleet) = CloudFleet::new() else { return };
    let app = Deployed::on(&fleet);
    let (publish, _) = app.staged(NEW);
    app.cloud.arm.server.fail("POST /deactivate", u32::MAX, refusal(403, "AuthorizationFailed"));
    app.fails(&publish, 5, "SERVICE_DENIED").says("web--new may still be running");
    assert_eq!(app.cloud.github.public_tags().len(), 0);

    app.cloud.heal();
    app.cloud.arm.state().add("web--other", json!({}), true);
    app.fails(DEACTIVATE, 4, "REVISION_ACTIVE").says("web--other");
    assert_eq!(app.picture(), format!("{AT_REST}, web--other 0*"));
}

#[test]
fn l15_a_revision_that_has_gained_traffic_is_never_deactivated() {
    let Some(fleet) = CloudFleet::new() else { return };
    let app = Deployed::on(&fleet);
    let (publish, _) = app.staged(NEW);
    for traffic in [
        json!([{ "revisionName": OLD, "weight": 99 }, { "revisionName": NEW, "weight": 1 }]),
        json!([{ "latestRevision": true, "weight": 100 }]),
    ] {
        let run = app.until_hook(&publish, "browser");
        let before = std::mem::replace(&mut app.cloud.arm.state().traffic, traffic);
        app.write("go", "");
        app.finish(run).fails(4, "REVISION_HAS_TRAFFIC");
        app.fails(DEACTIVATE, 4, "REVISION_HAS_TRAFFIC");
        app.fails(&publish, 4, "REVISION_HAS_TRAFFIC");
        app.cloud.arm.state().traffic = before;
    }
    assert_eq!(app.cloud.arm.server.requests("POST /deactivate").len(), 0);
    assert_eq!(app.cloud.github.public_tags().len(), 0);
}

#[test]
fn incident_21_a_candidate_is_ready_once_it_runs_has_a_weight_and_answers() {
    let Some(fleet) = CloudFleet::new() else { return };
    let app = Deployed::on(&fleet);
    let (publish, _) = app.staged(NEW);
    app.configure("deploy.patience_seconds", "2");
    app.cloud.arm.state().revision(NEW).running_state = "Degraded";
    app.fails(&publish, 5, "NOT_READY").says(r#"runningState "Degraded", trafficWeight 0"#);
    app.cloud.arm.state().revision(NEW).running_state = "Failed";
    app.fails(&publish, 1, "REVISION_FAILED");

    app.cloud.arm.state().revision(NEW).running_state = "RunningAtMaxScale";
    let stale = json!({ "deployment": { "artifact_manifest_set": "stale" } }).to_string();
    app.cloud.arm.site.fail(
        "GET",
        u32::MAX,
        Fault::Refuse { status: 200, headers: Vec::new(), body: stale },
    );
    app.fails(&publish, 1, "MISMATCH")
        .says("RunningAtMaxScale")
        .says(&crate::support::sha256("set"))
        .says("found stale");
    assert_eq!(app.hooks_run(), "prepare prepare prepare");
    assert_stopped_and_private(&app);

    app.cloud.heal();
    app.cloud.clear_logs();
    app.configure("deploy.patience_seconds", "30");
    app.ok(&publish);
    assert_eq!(Vec::from_iter(app.cloud.arm.site.log().iter().map(|it| it.status)), [404, 200]);
}

#[test]
fn incident_27_credentials_that_expire_are_renewed_in_the_cleanup_too() {
    let Some(fleet) = CloudFleet::new() else { return };
    let app = Deployed::on(&fleet);
    let run = app.until_hook(&format!("{} --verbose", app.staged(NEW).0), "verify_report");
    app.cloud.entra.state().expire_tokens();
    let late = json!({ "error": "invalid_client", "error_description": "AADSTS700024: Client assertion is not within its valid time range." });
    app.cloud.entra.server.fail(
        "POST /token",
        1,
        Fault::Refuse { status: 401, headers: Vec::new(), body: late.to_string() },
    );
    signal(&app, &run, "TERM");
    let ran = app
        .finish(run)
        .fails(5, "INTERRUPTED")
        .says("ExpiredAuthenticationToken")
        .says("AADSTS700024");
    assert_stopped_and_private(&app);
    assert!(app.cloud.entra.state().issued.iter().all(|token| !ran.stderr.contains(token)));
    assert_eq!(writes(&app), 2);
}
