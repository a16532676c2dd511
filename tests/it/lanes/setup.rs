//! `lanes init`, what it generates, the settings, and `doctor`.

use expect_test::expect;
use lexops_peers::{GitHub, github::Quirks};
use serde_json::{Value, json};

use crate::support::{OPS, Sandbox, Team, shared, text, yaml};

#[test]
fn a_dry_run_writes_nothing_and_a_second_apply_changes_nothing() {
    let (mut folder, github) = (Sandbox::new(), GitHub::start(Quirks::default()));
    folder.set("GITHUB_API_URL", github.api_url());
    folder.set("GH_TOKEN", GitHub::OWNER_TOKEN);
    github.state().repository(OPS).labels.push("Needs-Owner".to_owned());
    folder.run("lanes init --builders index,codex --dry-run").exits(0).prints(expect![[r#"
        Files to write
          lexops.toml
          docs/build-loop.md
          tools/lanes/run-lane.sh
          tools/lanes/.gitattributes
          .github/workflows/dispatch-lanes.yml
          .github/workflows/lane-runner.yml
          docs/lanes/codex.md
          docs/lanes/index.md
          .lexops/.gitignore
        Labels to ensure
          tier:R
          needs-owner
          owner-sitting
          builder:codex
          dispatched:codex
          needs-codex-audit
          codex-audit-done
          codex-audit-blocked
          builder:index
          dispatched:index
    "#]]);
    folder.fails("lanes init --builders index,codex --apply", 2, "CONFIG_INVALID").says("--repo");
    assert_eq!((folder.sh("ls -A"), github.api.log().len()), (String::new(), 0));

    let apply = format!("lanes init --builders index,codex --apply --repo {OPS}");
    assert_eq!(folder.ok(&apply)["created_labels"].as_array().unwrap().len(), 9);
    folder.write("docs/lanes/codex.md", "Our own words.");
    folder
        .run(&apply)
        .exits(0)
        .says("Nothing had to change.")
        .says("of codex fails")
        .says("files nothing")
        .says("workflows.install");
    assert_eq!(folder.text("docs/lanes/codex.md"), "Our own words.");
    folder.fails("lanes init --builders other --dry-run", 2, "LANE_UNKNOWN");
    folder.ok("workflows check");
}

#[test]
fn an_existing_configuration_or_somebody_elses_file_is_never_changed() {
    let project = Sandbox::new();
    project.ok("init");
    let (before, apply) =
        (project.text("lexops.toml"), "lanes init --builders a --apply --skip-github-labels");
    let hint = project.fails(apply, 2, "USAGE").json()["error"]["hint"].take();
    assert_eq!(project.text("lexops.toml"), before);
    project.write("lexops.toml", before + text(&hint).split_once("\n\n").unwrap().1);
    project.write("docs/build-loop.md", "Ours.");
    project.fails(apply, 2, "WORKFLOW_FOREIGN");
    project.sh("[ ! -e .github ]; rm docs/build-loop.md");
    project.ok(apply);
}

#[test]
fn the_workflows_have_their_triggers_their_switch_and_their_time_limit() {
    let team = Team::new();
    team.configure("lanes.runner_enabled_var", r#""GO""#);
    team.configure("lanes.lane.a.max_minutes", "600");
    team.configure("lanes.lane.a.runner_labels", r#"["self-hosted", "Windows"]"#);
    team.configure("lanes.lane.hosted", r#"{ mention = "@hosted" }"#);
    team.configure("lanes.lane.b.delivers", r#""artifact""#);
    team.configure(
        "blobs",
        r#"{ kind = "azure", account = "a", container = "c", url = "https://127.0.0.1:9" }"#,
    );
    team.ok("workflows write");
    let [dispatch, runner] = ["dispatch-lanes", "lane-runner"]
        .map(|name| yaml(&team.text(&format!(".github/workflows/{name}.yml"))));
    assert_eq!(dispatch["on"]["schedule"], json!([{ "cron": "*/30 * * * *" }]));
    assert_eq!(
        Vec::from_iter(dispatch["on"]["workflow_dispatch"]["inputs"].as_object().unwrap().keys()),
        ["dry_run", "max_wip"]
    );
    assert_eq!(dispatch["concurrency"]["cancel-in-progress"], false);
    assert_eq!(
        runner["on"],
        json!({ "schedule": [{ "cron": "*/15 * * * *" }], "workflow_dispatch": null })
    );
    assert_eq!(Vec::from_iter(runner["jobs"].as_object().unwrap().keys()), ["lane-a", "lane-b"]);
    let job = &runner["jobs"]["lane-a"];
    assert_eq!(
        json!([
            job["if"],
            job["runs-on"],
            job["timeout-minutes"],
            job["concurrency"]["cancel-in-progress"]
        ]),
        json!(["vars.GO == 'true'", ["self-hosted", "Windows"], 615, false])
    );
    assert!(!runner.to_string().contains("secrets.") && !runner.to_string().contains("id-token"));

    let Some(checkers) = shared::installed("checkers/bin") else { return };
    team.write(".github/actionlint.yaml", "self-hosted-runner: { labels: [lexops-lane] }");
    team.sh(&format!(
        "git init -q; PATH=$PATH:{}; actionlint >&2; zizmor --offline --persona=auditor --strict-collection . >&2
         ! command -v shellcheck || shellcheck tools/lanes/run-lane.sh >&2",
        checkers.display()
    ));
}

#[test]
fn settings_that_cannot_work_are_named() {
    let team = Team::new();
    let good = team.text("lexops.toml");
    for (key, value, words) in [
        ("max_wip", "0", "at least 1"),
        ("lane.a.max_minutes", "1425", "`lanes.dispatch_ttl_hours` must be longer"),
        ("lane.a.branch_prefixes", r#"["b/x-"]"#, "overlaps"),
        ("lane.a.branch_prefixes", r#"[""]"#, "no branch can start"),
        ("lane.a.comand", "[]", "unknown field `comand`"),
        ("lane.a.mention", r#""<!--""#, "@NAME"),
        ("authorities", r#"["helper[bot]"]"#, "only `lanes.trusted_authors`"),
        ("intake.ticket", r#""index""#, "no lane `index`"),
        ("runner_enabled_var", r#""X || true""#, "name of a variable"),
        ("labels.builder", r#""builder""#, "needs one <lane>"),
        ("labels.ready", r#""Needs-Owner""#, "two meanings"),
        ("labels.ready", r#""builder:ready""#, "two meanings"),
        ("labels.ready", r#""blocked-by:x""#, "two meanings"),
    ] {
        team.configure(&format!("lanes.{key}"), value);
        team.fails("lanes dispatch", 2, "CONFIG_INVALID").says(words);
        team.write("lexops.toml", &good);
    }
}

/// The verdicts of every check of this name.
fn verdicts(team: &Team, name: &str) -> String {
    let ran = team.run("doctor --github --json");
    assert!(!ran.stdout.contains("ghp_") && !ran.stdout.contains("github_pat_"));
    let report = ran.json();
    assert_eq!(ran.exit, Some(i32::from(report["failed"] != 0)));
    let checks = report["checks"].as_array().unwrap().iter().filter(|check| check["name"] == name);
    Vec::from_iter(checks.map(|check| text(&check["verdict"]))).join(" ")
}

fn set(team: &Team, list: &'static str, items: &[Value]) {
    team.github.state().repository(OPS).settings.insert(list, items.to_vec());
}

#[test]
fn doctor_finds_what_is_missing_and_then_passes() {
    let mut team = Team::new();
    let names = [
        "lane_files",
        "lane_command",
        "gh_login",
        "lane_labels",
        "dispatch_secret",
        "trusted_login",
        "runner_labels",
        "runner_variable",
    ];
    assert_eq!(
        ["dispatch_secret", "runner_labels"].map(|name| verdicts(&team, name)),
        ["warn"; 2],
        "what cannot be read is unknown"
    );
    team.set("DISPATCH_TOKEN", GitHub::OWNER_TOKEN);
    team.configure("lanes.trusted_authors", "[]");
    team.configure("lanes.lane.b.command", r#"["no-such-program"]"#);
    team.configure("lanes.labels.ready", r#""go""#);
    assert_eq!(
        names.map(|name| verdicts(&team, name)),
        ["fail", "pass warn", "pass", "fail", "fail", "pass fail", "warn warn", "warn"]
    );

    team.configure("lanes.trusted_authors", r#"["@Writer"]"#);
    team.ok("lanes init --apply");
    set(&team, "secrets", &[json!({ "name": "DISPATCH_TOKEN" })]);
    set(&team, "variables", &[json!({ "name": "LANE_RUNNER_ENABLED", "value": "true" })]);
    set(
        &team,
        "runners",
        &[json!({ "labels": [{ "name": "self-hosted" }, { "name": "Lexops-Lane" }] })],
    );
    assert_eq!(
        names.map(|name| verdicts(&team, name)),
        ["pass", "pass warn", "pass", "pass", "pass", "pass pass", "pass pass", "pass"]
    );
    team.github.api.clear_log();
    team.ok("doctor");
    assert_eq!(team.github.api.log().len(), 0);
}

#[test]
fn doctor_covers_each_expiry() {
    let mut team = Team::new();
    team.set("DISPATCH_TOKEN", GitHub::OWNER_TOKEN);
    assert_eq!(verdicts(&team, "token_expiry"), "warn");
    let in_days = |days: i64| {
        format!(
            "{:.10}",
            (jiff::Timestamp::now() + jiff::SignedDuration::from_hours(24 * days)).to_string()
        )
    };
    let dates =
        [(in_days(-1), "fail"), (in_days(1), "warn"), (in_days(14), "warn"), (in_days(16), "pass")];
    let words =
        [("never", "pass"), ("2099-02-30", "fail"), ("20990101", "fail"), ("ghp_oops", "fail")];
    for (value, verdict) in
        dates.into_iter().chain(words.map(|(value, verdict)| (value.to_owned(), verdict)))
    {
        set(&team, "variables", &[json!({ "name": "DISPATCH_TOKEN_EXPIRES_AT", "value": value })]);
        assert_eq!(verdicts(&team, "token_expiry"), verdict, "{value}");
    }
}

#[test]
fn the_login_of_real_gh_is_used_and_a_token_in_the_environment_does_not_stand_in_for_it() {
    let (Some(gh), mut team) = (shared::installed("gh/bin/gh"), Team::new()) else { return };
    team.sh(&format!("ln -sf {} ../bin/gh", gh.display()));
    ["GH_TELEMETRY=0", "GH_NO_UPDATE_NOTIFIER=1", "GH_ENTERPRISE_TOKEN=ghp_wrong"]
        .iter()
        .flat_map(|it| it.split_once('='))
        .for_each(|(name, value)| team.set(name, value));
    assert_eq!(verdicts(&team, "gh_login"), "warn");
    let host = team.github.api.url().trim_start_matches("http://");
    team.write("../.config/gh/config.yml", "version: \"1\"\n");
    team.write(
        "../.config/gh/hosts.yml",
        format!("{host:?}:\n  user: writer\n  oauth_token: {}\n", GitHub::WRITER_TOKEN),
    );
    team.run("doctor --github").says("gh acts as writer, who is trusted");
}
