//! `lanes status` and `lanes control`, which only look.

use expect_test::expect;
use lexops_peers::{
    GitHub,
    github::{Issue, Run},
};
use serde_json::Value;

use crate::support::{OPS, Sandbox, Team, text};

fn observer() -> Team {
    let mut team = Team::new();
    team.set("DISPATCH_TOKEN", "");
    team
}

/// The decision, the event that was written, and the number that they are about.
#[track_caller]
fn decide(team: &Team, flags: &str) -> String {
    let decided = team.ok(&format!("lanes control --event-file out/events {flags}"));
    let event: Value =
        serde_json::from_str(team.text("out/events").lines().last().unwrap()).unwrap();
    assert_eq!(event["decision"], decided["decision"]);
    let number =
        decided["issue"].as_u64().or(decided["pull"]["number"].as_u64()).unwrap_or_default();
    format!("{} {} {number}", text(&decided["decision"]), text(&event["event"]))
}

fn passed(team: &Team) -> usize {
    let pull = team.pull("a/x", "", "");
    team.audit(pull, "writer", "b", "pass");
    pull
}

#[test]
fn each_row_outranks_those_below_it() {
    let team = observer();
    let shown = |expected: &str| assert_eq!(decide(&team, ""), expected);
    team.add(Issue::new("Example", "", ""), "tier:R builder:b blocked-by:x");
    shown("no_work queue_state_snapshot 0");
    team.check(passed(&team), None);
    team.pull("a/x", "", "");
    shown("waiting_for_evidence controller_decision 2");
    team.ready("");
    shown("dispatch_builder controller_decision 4");
    team.configure("lanes.max_wip", "2");
    shown("waiting_for_evidence controller_decision 2");
    team.configure("lanes.max_wip", "99");
    team.check(passed(&team), Some("success"));
    team.edit_pull(5, |it| it.merge_state = Some("UNKNOWN"));
    shown("dispatch_builder controller_decision 4");
    team.edit_pull(5, |it| it.merge_state = None);
    shown("ready_to_merge merge_decision 5");

    let [blocked, draft, failing, behind] = [(); 4].map(|()| passed(&team));
    team.edit_pull(behind, |it| it.merge_state = Some("BEHIND"));
    shown("not_mergeable controller_decision 9");
    team.check(failing, Some("timed_out"));
    shown("failing_check controller_decision 8");
    team.edit_pull(draft, |it| it.is_draft = true);
    shown("draft_pr controller_decision 7");
    team.audit(blocked, "writer", "b", "blocked");
    shown("blocked_audit controller_decision 6");
    team.pull("a/x", "", "needs-owner");
    shown("owner_action owner_intervention 10");
    team.configure("lanes.lane.b.audits", "false");
    shown("owner_action owner_intervention 2");
    assert_eq!(decide(&team, "--repo missing/ops"), "owner_action owner_intervention 0");
    assert_eq!(team.writes(), 0);
    assert!(!team.path(".lexops/state").exists());
}

#[test]
fn a_promoted_controller_demands_all_that_a_merge_without_a_person_needs() {
    let mut team = Team::new();
    team.cycle();
    let pull = team.pull("a/x", "", "");
    team.cycle();
    team.audit(pull, "writer", "b", "pass");
    team.set("DISPATCH_TOKEN", GitHub::READER_TOKEN);
    assert_eq!(
        decide(&team, "--dry-run"),
        "ready_to_merge merge_decision 1",
        "the gate is no check of its own"
    );
    let lacks = |team: &Team, words: &str| {
        assert_eq!(decide(team, "--mode promoted"), "owner_action owner_intervention 1");
        team.run("lanes control --mode promoted").says(words);
    };
    lacks(&team, "is not green");
    team.output(team.command("lanes dispatch").env("DISPATCH_TOKEN", GitHub::DISPATCH_TOKEN))
        .exits(0);
    lacks(&team, "does not require lexops/gate");
    team.github.state().repository(OPS).required_checks.push("lexops/gate");
    lacks(&team, "auto-merge is off");
    team.github.state().repository(OPS).allows_auto_merge = true;
    lacks(&team, "cannot merge");
    team.set("DISPATCH_TOKEN", GitHub::WRITER_TOKEN);
    assert_eq!(decide(&team, "--mode promoted"), "ready_to_merge merge_decision 1");
}

#[test]
fn status_is_safe_to_paste_and_its_summary_stays_text() {
    let mut team = observer();
    team.ready("");
    team.add(Issue::new("Example", "", ""), "needs-owner");
    team.check(passed(&team), Some("success"));
    team.pull("<img/src=x>```@all", "", "");
    let run =
        |file: &str| Run { file: file.to_owned(), conclusion: Some("success"), ..Run::default() };
    team.github.state().repository(OPS).runs.extend([run("dispatch-lanes.yml"), run("ci.yml")]);
    let summary = team.path("summary");
    team.set("GITHUB_ACTIONS", "true");
    team.set("GITHUB_STEP_SUMMARY", summary.display());
    team.run("lanes status").exits(0);
    // Other tests' processes come and go.
    let summary = String::from_iter(
        team.text("summary").split_inclusive('\n').filter(|it| !it.starts_with("  process")),
    );
    expect![[r#"
        ``````text
        example/ops
          main      main: checks none
          run       2026-08-22T03:09:23Z dispatch-lanes.yml: success
          lease     absent
        lane a: 1 of 5 in hand
          ready     #1
          pull      #3 a/x: audits b pass; merge status success; checks passed
        lane b: 0 of 5 in hand
        no lane
          pull      #4 <img/src=x>```@all: audits a needed, b needed; merge status pending; checks none
        waiting for the owner: #2
        Next: #3 has passed its audits and checks; merge it.
        ``````
    "#]]
    .assert_eq(&summary);
    assert_eq!(team.writes(), 0);
}

#[test]
fn what_cannot_be_read_is_unavailable_and_a_path_is_shown_only_when_asked_for() {
    let team = Team::new();
    team.pull("a/x", "", "");
    assert!(text(&team.ok("lanes status")["work"]["unavailable"]).contains("not accessible"));

    team.configure("network.ca_file", r#""certificates/missing.pem""#);
    let root = team.path("").display().to_string();
    for line in ["lanes status", "lanes status --json", "lanes control"] {
        assert!(!team.run(line).exits(0).says("{root}/certificates").stdout.contains(&root));
        team.run(&format!("{line} --show-local-paths")).says(&root);
    }
}

#[test]
fn status_needs_no_configuration_and_takes_the_repository_from_the_remote() {
    let (team, mut checkout) = (observer(), Sandbox::new());
    team.pull("x", "", "builder:someone");
    checkout.set("GITHUB_API_URL", team.github.api_url());
    checkout.set("GH_TOKEN", GitHub::READER_TOKEN);
    checkout.sh("git init -q; mkdir deep");
    checkout.run("lanes status").exits(0).says("add --repo");
    for remote in ["git@127.0.0.1:example/ops.git", "https://me@127.0.0.1/example/ops/"] {
        checkout.sh(&format!("git config remote.origin.url {remote}"));
        checkout.run("-C deep lanes status").exits(0).says("lane someone\n  pull      #1 x");
    }
}
