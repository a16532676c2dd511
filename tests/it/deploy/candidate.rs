//! `deploy candidate`.

use serde_json::{Value, json};

use super::{refusal, signal, writes};
use crate::support::{
    CloudFleet,
    deployed::{AT_REST, Deployed, OLD},
    sha256, text,
};

/// Publishes both indexes, and gives the command.
fn command(app: &Deployed) -> String {
    let index = |publisher| {
        app.stage(publisher);
        text(&app.ok(&format!("publish index --publisher {publisher}"))["tag"]).to_owned()
    };
    format!("deploy candidate --index {} --index {}", index("beta"), index("alpha"))
}

#[test]
fn a_candidate_is_built_tried_and_stopped_and_can_then_be_evaluated_and_promoted() {
    let Some(fleet) = CloudFleet::new() else { return };
    let app = Deployed::on(&fleet);
    let candidate = command(&app);
    {
        let state = &mut *app.cloud.arm.state();
        state.revisions.pop();
        state.traffic = json!([{ "latestRevision": true, "weight": 100, "label": "live" }]);
        state.inactive_limit = 1;
    }
    app.write("image.sh", r#"test -f "$2/review-roots.json"; cd "$3"; sha256sum index-*.manifest.json retrieval-*.manifest.json >$OLDPWD/set; test -s index-beta.db"#);
    let made = app.ok(&candidate);
    let (name, set) = (text(&made["revision"]), sha256(app.read("set")));
    assert_eq!(
        (name, &made["manifest_set"]),
        (&format!("web--r{:.7}-{set:.8}", app.commit)[..], &json!(set))
    );
    assert_eq!(
        (app.picture(), app.hooks_run()),
        (format!("{OLD} 100*, {name} 0"), "image smoke".to_owned())
    );
    {
        let state = &mut *app.cloud.arm.state();
        assert_eq!((state.inactive_limit, &state.served[..]), (2, &[OLD.to_owned()][..]));
        assert_eq!(
            state.traffic[0],
            json!({ "revisionName": OLD, "weight": 100, "label": "live" })
        );
        let template = &state.revision(name).template;
        let env = template["containers"][0]["env"].as_array().unwrap();
        assert!(env.contains(&json!({ "name": "API_KEY", "secretRef": "api-key" })));
        assert!(env.contains(&json!({ "name": "MODE", "value": "candidate" })));
        assert!(env.contains(&json!({ "name": "DEPLOY_IMAGE", "value": made["image"] })));
        let digest = sha256(app.read("review-roots.json"));
        assert!(env.contains(&json!({ "name": "ROOTS_SHA256", "value": digest })));
        assert_eq!(Vec::from_iter(env.iter().filter(|it| it["name"] == "MANIFEST_SET")).len(), 1);
        assert_eq!(template["scale"]["rules"], json!([{ "name": "http" }]));
    }

    app.forget_all();
    assert_eq!(
        (&app.ok(&candidate)["image"], app.hooks_run()),
        (&made["image"], "smoke".to_owned())
    );
    app.ok(&format!("deploy promote {}", app.evaluated(name, OLD)));
    app.cloud.clear_logs();
    assert_eq!((&app.ok(&candidate)["has_traffic"], writes(&app)), (&json!(true), 0));
    assert_eq!(app.picture(), format!("{OLD} 0, {name} 100*"));
}

#[test]
fn what_is_wrong_with_the_request_changes_nothing() {
    let Some(fleet) = CloudFleet::new() else { return };
    let app = Deployed::on(&fleet);
    let candidate = command(&app);
    let (one, _) = candidate.rsplit_once(" --index").unwrap();
    app.fails(one, 2, "USAGE").says("each of alpha, beta, and names beta");
    app.fails(&format!("{one} --index latest"), 2, "USAGE");
    app.fails(&format!("{one} --index index-alpha-{}", sha256("")), 1, "RELEASE_MISSING");
    app.fails(&format!("{candidate} --commit {}", "1".repeat(40)), 1, "COMMIT_NOT_ON_BRANCH");
    for (script, code) in
        [(r#"echo web:latest >"$1""#, "MISMATCH"), (r#"rm "$1""#, "HOOK_OUTPUT_MISSING")]
    {
        app.write("image.sh", script);
        app.fails(&candidate, 1, code);
    }
    app.write("image.sh", "");

    let database = app
        .cloud
        .github
        .state()
        .assets
        .iter()
        .find(|it| it.name == "index-beta.db")
        .unwrap()
        .file
        .clone();
    fs_err::write(
        &database,
        fs_err::read(&database).unwrap().iter().map(|byte| !byte).collect::<Vec<_>>(),
    )
    .unwrap();
    app.fails(&candidate, 1, "MISMATCH").says("G11");
    app.cloud.arm.state().traffic =
        json!([{ "revisionName": OLD, "weight": 60 }, { "latestRevision": true, "weight": 40 }]);
    app.fails(&candidate, 4, "TRAFFIC_DIFFERS").says("found 60 % on web--old, 40 % on web--new");
    app.cloud.arm.state().mode = "Single";
    app.fails(&candidate, 1, "MISMATCH").says("expected multiple, found single");
    assert_eq!(writes(&app), 0);
}

#[test]
fn a_candidate_that_fails_or_is_interrupted_is_stopped() {
    let Some(fleet) = CloudFleet::new() else { return };
    let app = Deployed::on(&fleet);
    let candidate = command(&app);
    let is_at_rest =
        || app.picture().matches('*').count() == 1 && app.picture().starts_with("web--old 100*");
    app.cloud.arm.state().breaks_revisions = true;
    app.fails(&candidate, 1, "REVISION_FAILED");
    assert!(is_at_rest());

    app.cloud.arm.state().breaks_revisions = false;
    let second = format!("{candidate} --attempt 2");
    app.write("smoke.sh", "exit 1");
    app.fails(&second, 1, "HOOK_FAILED");
    assert!(is_at_rest());
    let run = app.until_hook(&second, "smoke");
    signal(&app, &run, "INT");
    app.finish(run).exits(5);
    assert!(is_at_rest());
    assert!(text(&app.ok(&second)["revision"]).ends_with("-2"));
    assert_eq!(app.cloud.arm.state().revisions.len(), 4, "a candidate had another purged");
    app.configure("deploy.candidate.cpu", "2.0");
    app.fails(&second, 1, "MISMATCH").says("cpu differs: expected 2, found 1").says("--attempt 3");
}

#[test]
fn incident_28_a_write_that_meets_another_is_repeated_and_a_refused_one_is_not() {
    let Some(fleet) = CloudFleet::new() else { return };
    let app = Deployed::on(&fleet);
    let (candidate, arm) = (command(&app), &app.cloud.arm.server);
    for (status, code) in
        [(403, "AuthorizationFailed"), (400, "InvalidParameterValue"), (404, "ResourceNotFound")]
    {
        arm.clear_log();
        arm.fail("PATCH", 1, refusal(status, code));
        app.fails(&candidate, 5, "SERVICE_DENIED").says(code);
        assert_eq!((arm.requests("PATCH").len(), app.picture()), (1, AT_REST.to_owned()));
    }
    arm.clear_log();
    arm.fail("PATCH", 3, refusal(409, "ContainerAppOperationInProgress"));
    app.fails(&candidate, 5, "SERVICE_UNAVAILABLE");
    assert_eq!(arm.requests("PATCH").len(), 3);

    arm.fail("PATCH", 1, refusal(409, "ConflictingConcurrentWriteNotAllowed"));
    arm.fail("PATCH", 1, refusal(429, "TooManyRequests"));
    app.cloud.arm.state().hides_operations = true;
    app.ok(&candidate);
    assert_eq!(app.cloud.arm.state().revisions.len(), 3);
}

#[test]
fn incident_30_what_is_not_visible_yet_is_awaited_and_what_is_wrong_is_not() {
    let Some(fleet) = CloudFleet::new() else { return };
    let app = Deployed::on(&fleet);
    let candidate = command(&app);
    app.configure("deploy.candidate.required_checks", r#"["*", "build"]"#);
    app.configure("deploy.patience_seconds", "0");
    let checks = |build: Value| {
        let mut runs =
            Vec::from_iter((1..=5).map(|id| check(id, &format!("docs {id}"), "skipped".into())));
        runs.push(check(6, "build", build));
        set_checks(&app, runs);
    };
    app.fails(&candidate, 3, "CHECKS_PENDING").says("build, which has not started");
    checks(Value::Null);
    app.fails(&candidate, 3, "CHECKS_PENDING");
    app.configure("deploy.patience_seconds", "3600");
    checks("failure".into());
    app.fails(&candidate, 1, "MISMATCH")
        .says("the check build differs: expected success, found failure");
    assert_eq!(writes(&app), 0);

    app.write("smoke.sh", r#"[ "$(grep -c ^smoke hooks.log)" -ge 3 ] || exit 75"#);
    for (conclusion, hooks) in
        [("success", "image smoke smoke smoke"), ("SUCCESS", "smoke smoke smoke")]
    {
        checks(conclusion.into());
        app.ok(&candidate);
        assert_eq!(app.hooks_run(), hooks);
    }
}

/// A job of the workflow run `id / 10`.
fn check(id: u32, name: &str, conclusion: Value) -> Value {
    json!({
        "id": id, "name": name, "conclusion": conclusion, "app": { "slug": "github-actions" },
        "details_url": format!("https://github.invalid/example/app/actions/runs/{}/job/{id}", id / 10),
    })
}

fn set_checks(app: &Deployed, runs: Vec<Value>) {
    let state = &mut *app.cloud.github.state();
    state.repository("example/app").check_runs.insert(app.commit.clone(), runs);
}

#[test]
fn only_the_newest_run_of_a_check_counts_and_never_the_job_that_asks() {
    let Some(mut fleet) = CloudFleet::new() else { return };
    fleet.set("GITHUB_RUN_ID", "3");
    let app = Deployed::on(&fleet);
    let candidate = command(&app);
    app.configure("deploy.candidate.required_checks", r#"["*", "web"]"#);
    app.configure("deploy.candidate.checks_app", r#""github-actions""#);
    app.configure("deploy.patience_seconds", "0");
    let [passed, failed] = ["success", "failure"].map(Value::from);
    let mut foreign = check(40, "web", passed.clone());
    foreign["app"]["slug"] = "another-app".into();
    let asking = check(30, "deploy", Value::Null);

    set_checks(&app, vec![foreign.clone(), asking.clone()]);
    app.fails(&candidate, 3, "CHECKS_PENDING").says("web, which has not started");
    set_checks(
        &app,
        vec![check(20, "web", failed.clone()), check(10, "web", passed.clone()), foreign],
    );
    app.fails(&candidate, 1, "MISMATCH").says("the check web");

    let mut runs = vec![
        check(10, "web", failed.clone()),
        check(11, "deploy", failed),
        check(20, "web", passed),
        asking,
    ];
    set_checks(&app, [&runs[..], &[check(31, "lint", Value::Null)]].concat());
    app.fails(&candidate, 3, "CHECKS_PENDING").says("lint");
    runs.push(check(31, "lint", "success".into()));
    set_checks(&app, runs);
    app.configure("deploy.patience_seconds", "30");
    app.ok(&candidate);
}
