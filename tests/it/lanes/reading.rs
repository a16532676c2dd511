//! Reading GitHub: every page, few requests, and nothing taken for empty.

use std::collections::BTreeSet;

use lexops_peers::{
    Fault, GitHub,
    github::{Issue, Quirks},
};
use serde_json::json;

use super::decisions;
use crate::support::{OPS, ROOT, Team, shared};

#[test]
fn a_thousand_issues_and_a_hundred_pull_requests_take_few_requests() {
    let team = Team::with(Quirks { page_size: 100, ..Quirks::default() });
    for number in 1..=999 {
        team.ready(&format!("## Dependencies\n- #{}\n- GONE-{number}", 5000 + number));
    }
    let last = team.add(Issue::new("stranger", "", ""), "tier:R builder:a");
    (0..250).for_each(|_| team.say(last, "stranger", "Any news?"));
    team.say(last, "boss", "# Work Order: at last");
    (0..100).for_each(|_| _ = team.pull("b/x", "", "builder:b needs-a-audit"));
    assert_eq!(team.cycle()["lanes"][0]["dispatched"], json!([1000]));
    assert_eq!(team.gate(1100), "pending");

    team.github.api.clear_log();
    let cycle = team.cycle();
    assert_eq!(
        (cycle["lanes"][0]["skipped"].as_array().unwrap().len(), &cycle["lanes"][1]["wip"]),
        (1000, &json!(100))
    );
    let requests = team.github.api.log().len();
    assert!(team.writes() == 0 && requests < 150, "{requests}");
    assert!(
        include_str!("../../../docs/lanes.md").contains(&format!(" {requests} requests")),
        "docs/lanes.md lacks {requests}"
    );
}

#[test]
fn a_read_that_fails_on_any_page_decides_nothing() {
    let team = Team::new();
    let issue = team.ready("## Dependencies\n- #99\n- PROJ-1");
    (0..5).for_each(|_| team.say(issue, "stranger", ""));
    (0..5).for_each(|_| _ = team.ready(""));
    team.ok("lanes dispatch --dry-run");
    let partial = json!({ "data": { "repository": { "list": { "nodes": [], "pageInfo": { "hasNextPage": false } } } }, "errors": [{ "message": "timeout" }] });
    for healthy in 0..team.github.api.log().len() {
        let (mut seen, body) = (0, partial.to_string());
        team.github.api.intercept(move |_| {
            seen += 1;
            (seen > healthy).then(|| Fault::Refuse {
                status: 200,
                headers: Vec::new(),
                body: body.clone(),
            })
        });
        team.fails("lanes dispatch", 5, "SERVICE_UNAVAILABLE").says("timeout");
        team.github.api.heal();
    }
    team.fails("lanes dispatch --repo missing/ops", 5, "SERVICE_DENIED");
    assert_eq!(team.writes(), 0);
}

#[test]
fn an_enterprise_server_has_graphql_elsewhere() {
    let team = Team::with(Quirks::other_answers());
    team.ready("");
    assert_eq!(decisions(&team.cycle()), "taken");
}

#[test]
fn each_query_and_each_answer_fits_githubs_schema() {
    let Some(modules) = shared::installed("schema/node_modules") else { return };
    let mut team = Team::with(Quirks { page_size: 1, ..Quirks::default() });
    team.add(Issue::new("ghost", "PROJ-1", "").closed(), "old");
    let pull = team.pull("a/x", "Closes #1 Closes #3", "one two");
    for number in [team.ready("## Dependencies\n- #1, #99, PROJ-1"), pull] {
        team.say(number, "helper[bot]", "");
        team.say(number, "ghost", "");
        team.edit(number, |issue| issue.label("one", false));
    }
    team.check(pull, None);
    team.github.state().repository(OPS).required_checks.push("lexops/gate");
    team.cycle();
    team.set("DISPATCH_TOKEN", GitHub::OWNER_TOKEN);
    team.ok("lanes status");

    team.write("exchanges.json", json!(team.github.state().queries).to_string());
    let checked = team
        .sh(&format!("node {ROOT}/tests/peers/graphql.cjs {} exchanges.json", modules.display()));
    let document = include_str!("../../../src/services/issues/queries.graphql");
    let written =
        document.lines().filter_map(|line| line.strip_prefix("query ")?.split('(').next());
    assert_eq!(BTreeSet::from_iter(checked.lines()), written.chain(["Numbered"]).collect());
}

#[test]
fn graphqls_rate_limit_is_waited_for_although_its_status_is_200() {
    let team = Team::new();
    let spent = |kind: &str, seconds: i64| {
        let reset = jiff::Timestamp::now().as_second() + seconds;
        let error =
            json!({ "type": kind, "message": "API rate limit already exceeded for user ID 1." });
        Fault::Refuse {
            status: 200,
            headers: vec![
                ("x-ratelimit-remaining", "0".to_owned()),
                ("x-ratelimit-reset", reset.to_string()),
            ],
            body: json!({ "errors": [error] }).to_string(),
        }
    };
    team.github.api.fail("POST /graphql", 1, spent("RATE_LIMITED", 3000));
    team.fails("lanes dispatch --dry-run", 5, "SERVICE_UNAVAILABLE").says("asks for a wait of");
    assert_eq!(team.github.api.requests("POST /graphql").len(), 1);
    team.github.api.fail("POST /graphql", 1, spent("RATE_LIMIT", 0));
    team.run("lanes dispatch --dry-run").exits(0).says("rate limit asks for a wait");
}
