//! Verdicts, fix rounds and the gate.

use lexops_peers::GitHub;

use crate::support::Team;

#[test]
fn a_blocked_audit_gets_one_fix_round_and_a_new_head_resets_it() {
    let team = Team::new();
    let pull = team.pull("a/x", "", "");
    let after_cycles = || {
        team.cycle();
        let writes = team.writes();
        team.cycle();
        assert_eq!(team.writes(), writes);
        let mentions = team.comments(pull).iter().filter(|it| it.contains("@a-agent")).count();
        format!("{}, {}, {mentions}", team.labels(pull), team.gate(pull).as_str().unwrap())
    };
    for (author, lane) in [("writer", "a"), ("stranger", "b"), ("other[bot]", "b")] {
        team.audit(pull, author, lane, "pass");
    }
    team.say(pull, "writer", &format!("> <!-- lexops:audit:b:{}:pass -->", team.head(pull)));
    assert_eq!(after_cycles(), "builder:a needs-b-audit, pending, 0");
    team.audit(pull, "writer", "b", "pass");
    team.audit(pull, "writer", "b", "blocked");
    team.edit(pull, |issue| issue.label("b-audit-done", true));
    assert_eq!(after_cycles(), "b-audit-blocked builder:a, failure, 1");
    team.edit_pull(pull, |it| it.head = "f".repeat(40));
    assert_eq!(after_cycles(), "builder:a needs-b-audit, pending, 1");
    team.audit(pull, "helper[bot]", "b", "pass");
    assert_eq!(after_cycles(), "b-audit-done builder:a, success, 1");

    for request in team
        .github
        .api
        .log()
        .iter()
        .filter(|it| it.method != "GET" && !it.path().ends_with("graphql"))
    {
        let token = if request.path().contains("/statuses/") {
            GitHub::ACTIONS_TOKEN
        } else {
            GitHub::DISPATCH_TOKEN
        };
        assert_eq!(request.bearer(), Some(token), "{}", request.path());
    }
}

#[test]
fn each_row_of_the_gate_holds() {
    let team = Team::new();
    let rows = [
        ("a/x", "builder:a builder:b needs-owner", "", "failure"),
        ("a/x", "owner-sitting", "b:blocked", "pending"),
        ("x", "", "a:blocked", "failure"),
        ("x", "", "a:pass", "pending"),
        ("x", "", "a:pass b:pass", "success"),
        ("b/x", "", "a:pass b:blocked", "success"),
        // The lane that pushed it cannot be made its auditor by a label.
        ("a/x", "builder:b", "a:pass", "failure"),
    ];
    for (branch, labels, verdicts, _) in rows {
        let pull = team.pull(branch, "", labels);
        verdicts
            .split(' ')
            .flat_map(|it| it.split_once(':'))
            .for_each(|(lane, verdict)| team.audit(pull, "writer", lane, verdict));
    }
    let fork = team.pull("a/x", "", "");
    team.edit_pull(fork, |it| it.is_fork = true);
    team.cycle();
    for (number, row) in (1..).zip(rows) {
        assert_eq!(team.gate(number), row.3, "{row:?}");
    }
    assert!(team.gate(fork).is_null() && team.labels(fork).is_empty());
    assert_eq!(team.comments(2).len(), 1, "what waits for the owner gets no fix round");

    team.configure("lanes.lane.a.audits", "false");
    team.cycle();
    assert_eq!(team.gate(6), "failure");
}

#[test]
fn pull_requests_that_share_a_head_get_the_worse_gate_and_keep_it() {
    let team = Team::new();
    team.audit(team.pull("a/x", "", ""), "writer", "b", "pass");
    team.edit_pull(team.pull("a/y", "", ""), |it| it.head = "1".to_owned());
    team.cycle();
    assert_eq!(
        (team.gate(1), team.cycle()["steps"].to_string()),
        ("pending".into(), "[]".to_owned())
    );
}
