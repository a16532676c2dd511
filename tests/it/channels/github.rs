//! A project with GitHub and nothing else, whose records are git refs.

use lexops_peers::GitHub;
use serde_json::{Value, json};

use crate::support::{Sandbox, Tool, channel_in};

fn publish(tool: &Tool, tag: &str) -> Value {
    tool.write("dist/tool.tar.gz", tag);
    tool.ok(&format!("publish files dist --tag {tag}"))
}

/// Runs git in the repository at GitHub.
fn at_github(tool: &Tool, line: &str) -> String {
    tool.sh(&format!("cd {}; {line}", tool.git_dir().display()))
}

#[test]
fn a_reader_needs_no_token_no_git_and_no_configuration_and_latest_follows_stable() {
    let tool = Tool::new();
    for tag in ["v1", "v2", "v3.0-rc.1"] {
        publish(&tool, tag);
    }
    assert_eq!(
        at_github(&tool, "git for-each-ref --format='%(refname)' | head -2"),
        "refs/heads/lexops-channels\nrefs/lexops/records/publication-runs/_files/me/tool/v1.json"
    );
    assert_eq!(
        channel_in(&|name| tool.on_branch(&tool.git_dir(), name), "me/tool", "stable").unwrap(),
        "v2"
    );

    let mut reader = Sandbox::new();
    reader.write("pinned.json", tool.read("trust-roots.json"));
    reader.set("PATH", "/nowhere");
    reader.set("GITHUB_API_URL", tool.github.api_url());
    reader.set("LEXOPS_ATTESTATION_ROOT", lexops_peers::attestation_root().display());
    let flags = "--repo me/tool --trust-roots pinned.json";
    let update = || reader.ok(&format!("fetch {flags} --out app"))["tag"].take();
    assert_eq!(update(), "v2");
    reader.ok("verify app --trust-roots pinned.json --require-attestation");
    tool.github.api.clear_log();
    assert_eq!((update(), tool.github.api.log().len()), (json!("v2"), 2));

    assert_eq!(tool.ok("channel withdraw v2 --reason broken")["latest"], "v1");
    assert_eq!(json!([update(), tool.latest()]), json!(["v1", "v1"]));
    reader.fails(&format!("fetch v2 {flags} --out v2"), 1, "RELEASE_WITHDRAWN");
    reader
        .run(&format!("channel show {flags}"))
        .exits(0)
        .says("stable      v1")
        .says("v2 was withdrawn");
    assert_eq!(reader.ok(&format!("history {flags}"))["unchecked"], json!([]));
    assert_eq!(reader.ok(&format!("mirror copy {flags}"))["releases"], json!(["v1", "v3.0-rc.1"]));

    // GitHub cannot show a prerelease as its latest, or no release while it has one.
    assert_eq!(tool.ok("channel promote v3.0-rc.1 --to stable")["latest"], "v1");
    tool.run("channel withdraw v1 --reason broken").exits(0).says("shows it as Latest");
}

#[test]
fn a_rule_against_the_branch_or_the_claims_is_met_before_anything_is_signed() {
    for forbidden in ["refs/heads/lexops-channels", "refs/lexops/*"] {
        let tool = Tool::new();
        publish(&tool, "v1");
        at_github(
            &tool,
            &format!(
                "mkdir hooks; echo '#!/bin/sh\ncase $1 in {forbidden}) exit 1; esac' > hooks/update; chmod +x hooks/update"
            ),
        );
        tool.github.uploads.clear_log();
        tool.fails("publish files dist --tag v2", 5, "SERVICE_DENIED").says("no rule may stop it");
        assert_eq!((tool.github.drafts(), tool.github.uploads.log().len()), (vec![], 0));
        assert_eq!(tool.ok("status")["publications"], json!([]));
    }
}

#[test]
fn the_branch_only_moves_forward_so_it_may_be_protected() {
    let tool = Tool::new();
    at_github(
        &tool,
        "git config receive.denyNonFastForwards true; git config receive.denyDeletes true",
    );
    publish(&tool, "v1");
    tool.ok("key rotate");
    tool.sh("git commit -qam rotate");
    publish(&tool, "v2");
    assert_eq!(tool.ok("fetch --out ../app")["tag"], "v2");
    at_github(&tool, "git fsck --strict");
}

#[test]
fn six_racing_tags_and_three_runs_of_one_tag_all_end() {
    let tool = Tool::new();
    let tags = ["v1.3", "v1.10", "v1.1", "v0.9", "v1.9", "v1.2", "v1.10", "v1.10"];
    let racers = tags.map(|tag| tool.spawn(&format!("publish files dist --tag {tag}")));
    racers.into_iter().for_each(|racer| drop(tool.finish(racer).exits(0)));
    assert_eq!((tool.github.public_tags().len(), tool.github.drafts()), (6, vec![]));
    assert_eq!(
        json!([tool.ok("fetch --out ../app")["tag"], tool.latest()]),
        json!(["v1.10", "v1.10"])
    );
    assert_eq!(tool.ok("status --strict")["publications"], json!([]));
    tool.ok("history");
}

#[test]
fn a_release_that_a_person_made_keeps_latest_against_a_lower_version() {
    let mut tool = Tool::new();
    let by_hand = json!({ "tag_name": "v5.0.0", "target_commitish": tool.head });
    assert_eq!(tool.github.direct("POST", "/repos/me/tool/releases", by_hand).0, 201);
    assert_eq!(publish(&tool, "v4.9.1")["latest"], "v5.0.0");
    tool.set("GH_TOKEN", GitHub::ACTIONS_TOKEN);
    assert_eq!(publish(&tool, "v5.0.1 --assume-immutable")["latest"], "v5.0.1");
}
