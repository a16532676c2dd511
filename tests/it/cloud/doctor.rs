//! `doctor`.

use lexops_peers::{Fault, GitHub};
use serde_json::{Value, json};

use crate::support::{
    CloudFleet, Example, PUBLISH, Sandbox, Tool,
    deployed::{Deployed, OLD},
    read_json, text,
};

/// Every check that did not pass, as `verdict name: detail`.
#[track_caller]
fn findings(sandbox: &Sandbox, exit: i32) -> Vec<String> {
    let report = sandbox.run("doctor --json").exits(exit).json();
    let checks = report["checks"].as_array().unwrap().iter().filter(|it| it["verdict"] != "pass");
    let line = |it: &Value| {
        format!("{} {}: {}", text(&it["verdict"]), text(&it["name"]), text(&it["detail"]))
    };
    checks.inspect(|it| assert!(it["hint"].is_string(), "{it}")).map(line).collect()
}

fn days_ago(days: i64) -> String {
    (jiff::Timestamp::now() - jiff::SignedDuration::from_hours(24 * days))
        .strftime("%F")
        .to_string()
}

fn healthy() -> Option<CloudFleet> {
    let fleet = CloudFleet::new()?;
    fleet.configure("git", "");
    fleet.configure("github.token_since", &days_ago(89));
    Some(fleet)
}

#[test]
fn a_healthy_fleet_passes_and_nothing_is_changed() {
    let Some(fleet) = healthy() else { return };
    assert_eq!(findings(&fleet, 0), [""; 0]);
    assert_eq!(fleet.cloud.vault.state().signatures.len(), 1);
    assert!(
        fleet.cloud.storage.names("").is_empty() && fleet.cloud.github.state().releases.is_empty()
    );
    fleet.cloud.clear_logs();
    fleet.run("doctor --offline").exits(0).says("benchmark runs");
    assert!(fleet.cloud.servers().iter().all(|server| server.log().is_empty()));
}

#[test]
fn each_fault_is_reported_and_hides_no_other() {
    let Some(fleet) = healthy() else { return };
    fleet.configure("index.hooks.smoke.command", r#"["no-such-program"]"#);
    fleet.cloud.vault.state().attributes["enabled"] = false.into();
    fleet.cloud.storage.server.fail("GET comp=list", 9, Fault::status(403));
    {
        let mut github = fleet.cloud.github.state();
        github.repository("example/corpus-beta").mutable = true;
        github.repository("example/articles").mutable = true;
        github.repository("example/articles").rules = vec!["deletion"];
        github.repository("example/app").rules.clear();
        github.repository("example/app").protection = Some(GitHub::protection(false, false));
        github.repository("example/corpus-alpha").rules.clear();
        github.repository("example/corpus-alpha").protection =
            Some(GitHub::protection(false, true));
    }
    expect_test::expect![[r#"
        fail hook: the smoke hook could not be started: no-such-program: no such program can be executed
        fail signature: the signing key is disabled, or outside its period of validity
        fail blobs: listing current/ was refused: HTTP 403
        fail immutability: it is not enabled in example/corpus-beta
        fail immutability: it is not enabled in example/articles
        fail branch_rules: main of example/articles can be force-pushed
        fail branch_rules: main of example/corpus-alpha can be deleted"#]]
    .assert_eq(&findings(&fleet, 1).join("\n"));
}

#[test]
fn a_setting_that_the_token_may_not_read_is_unchecked_and_not_passed() {
    let mut tool = Tool::new();
    tool.set("GH_TOKEN", GitHub::ACTIONS_TOKEN);
    let found = findings(&tool, 0);
    assert!(found.len() == 1 && found[0].starts_with("warn immutability"), "{found:?}");
    tool.run("doctor --strict").exits(1);
    tool.set("GH_TOKEN", "");
    assert!(findings(&tool, 1)[0].starts_with("fail token"));
}

#[test]
fn a_personal_token_should_give_way_after_90_days_or_at_three_publishers() {
    let Some(mut fleet) = healthy() else { return };
    fleet.configure("github.token_since", &days_ago(90));
    assert_eq!(findings(&fleet, 0), ["warn token: a personal token has served 90 days"]);
    let mut registry = read_json(fleet.path("publishers.json"));
    let third = json!({ "id": "gamma", "corpus_repo": "example/corpus-gamma", "enabled": true });
    registry["publishers"].as_array_mut().unwrap().push(third);
    fleet.write("publishers.json", registry.to_string());
    assert_eq!(findings(&fleet, 0), ["warn token: a personal token serves 3 publishers"]);
    fleet.set("LEXOPS_APP_ID", GitHub::APP_ID);
    fleet.set("LEXOPS_APP_KEY", GitHub::app_key());
    assert_eq!(findings(&fleet, 0), [""; 0]);
}

#[test]
fn an_old_attestation_root_is_a_warning() {
    let mut tool = Tool::new();
    tool.configure("github.token_since", &days_ago(1));
    let mut root = read_json(lexops_peers::attestation_root());
    root["certificateAuthorities"][0]["validFor"]["start"] =
        format!("{}T00:00:00Z", days_ago(181)).into();
    tool.write("root.json", root.to_string());
    tool.configure("github.attestation_root", r#""root.json""#);
    tool.set("LEXOPS_ATTESTATION_ROOT", "");
    let expected = format!(
        "warn attestation_root: its newest authority starts {}, 181 days ago",
        days_ago(181)
    );
    assert_eq!(findings(&tool, 0), [expected]);
}

fn add_legacy_key(project: &Sandbox) {
    let other = Sandbox::new();
    other.ok("init");
    let mut roots = read_json(project.path("trust-roots.json"));
    let mut legacy = read_json(other.path("trust-roots.json"))[0].clone();
    legacy["key_id"] = "legacy".into();
    roots.as_array_mut().unwrap().push(legacy);
    project.write("trust-roots.json", roots.to_string());
    project.configure("trust.legacy_key_id", r#""legacy""#);
}

#[test]
fn a_legacy_key_may_go_once_no_release_has_needed_it_for_30_days() {
    let example = Example::published();
    add_legacy_key(&example);
    example.run("doctor").exits(0).says("`legacy` must stay").says("beta has no pointer yet");

    example.stage("beta");
    example.ok(&PUBLISH.replace("alpha", "beta"));
    let published = |days: u32| {
        example
            .host_sql(&format!("UPDATE releases SET published_at = unixepoch() - {days} * 86400"));
    };
    published(29);
    example
        .run("doctor")
        .exits(0)
        .says("must stay: alpha has had another key for less than 30 days");
    published(31);
    example.stage_next("alpha");
    example.ok(PUBLISH);
    example.configure("trust.legacy_key_until", &days_ago(-2));
    example.run("doctor").exits(0).says("`legacy` must stay: it is kept until");
    example.configure("trust.legacy_key_until", &days_ago(1));
    example.run("doctor").exits(0).says("`legacy` may be removed");
}

#[test]
fn a_deployment_adds_the_ops_repository_and_the_revisions_that_a_rollback_may_need() {
    let Some(fleet) = CloudFleet::new() else { return };
    let app = Deployed::on(&fleet);
    add_legacy_key(&app);
    app.cloud.github.state().repository("example/ops").mutable = true;
    app.cloud.arm.state().add("web--r0123456-89abcdef", app.template(OLD), false);
    let ran = app.run("doctor").exits(1).says("it is not enabled in example/ops");
    assert!(!ran.says("Azure keeps the revision web--old").stdout.contains("web--r0123456"));

    let rotate = format!("key rotate --vault-version {}", lexops_peers::Vault::NEWEST);
    app.run(&rotate).exits(0).says("warning: the application verifies evaluation evidence too");
}
