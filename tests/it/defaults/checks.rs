//! No check passes that was not made.

use lexops_peers::GitHub;
use serde_json::json;

use super::{project, publish, published};
use crate::support::{Example, Sandbox, Tool, shared};

#[test]
fn verify_takes_no_key_from_the_folder_that_it_checks() {
    let stranger = project();
    stranger.sh("cp lexops.toml trust-roots.json dist");
    stranger.ok(&publish("v1"));
    stranger.ok("fetch v1 --out ../download");
    let download = stranger.path("../download");

    let alone = Sandbox::new();
    alone.sh(&format!(
        "cp -r {} download; ln -s download link; ln -s download/trust-roots.json roots.json",
        download.display()
    ));
    alone.fails("-C download verify .", 2, "CONFIG_MISSING").says("--trust-roots");
    alone.fails("-C download/.evidence verify ..", 2, "CONFIG_MISSING");
    alone.fails("-C download fetch v1 --out .", 2, "CONFIG_MISSING");
    for line in [
        "-C download verify . --trust-roots trust-roots.json",
        "verify link --trust-roots download/../download/trust-roots.json",
        "verify download --trust-roots roots.json",
    ] {
        alone.fails(line, 2, "TRUST_ROOTS_NEEDED");
    }

    alone.ok("init");
    alone.fails("-C download verify .", 1, "SIGNATURE_INVALID");
    alone.sh("cp download/trust-roots.json theirs.json");
    let report = alone.ok("-C download verify . --trust-roots ../theirs.json");
    assert!(report["trust_roots"].as_str().unwrap().ends_with("theirs.json"));
    let own = stranger.path("trust-roots.json").display().to_string();
    stranger.run("verify ../download").exits(0).says(&format!("keys from   {own}"));
}

#[test]
fn verify_refuses_a_genuine_release_that_is_not_the_expected_one() {
    let tool = Tool::new();
    tool.ok(Tool::PUBLISH);
    tool.ok("fetch v1.0.0 --out got");
    tool.ok("verify got --tag v1.0.0 --repo me/tool --require-attestation");
    tool.fails("verify got --tag v1.0.1", 1, "MISMATCH").says("v1.0.0");
    tool.fails("verify got --repo me/other", 1, "MISMATCH").says("me/tool");
    tool.sh("rm -r got/.evidence");
    tool.ok("verify got");
    tool.fails("verify got --require-attestation", 1, "ATTESTATION_MISSING");

    // Anyone can sign a statement as the embedded host does.
    let sandbox = published(&["v1"]);
    sandbox.ok("fetch v1 --out got");
    sandbox.fails("verify got --require-attestation", 1, "ATTESTATION_MISSING");
}

#[test]
fn verify_reads_no_file_whose_size_or_name_already_refuses_it() {
    let sandbox = published(&["v1"]);
    for (file, evidence) in [
        ("tool.txt", "true"),
        ("extra", "true"),
        ("tool.txt", "rm -r got/.evidence"),
        ("extra", "rm -r got/.evidence"),
    ] {
        sandbox.sh("rm -rf got");
        sandbox.ok("fetch v1 --out got");
        sandbox.sh(&format!("truncate -s 1T got/{file}; {evidence}"));
        // The limit on processor time only ends a run that would hash the terabyte.
        sandbox.run_within("-t 20", "verify got").exits(1).says(file);
    }
}

#[test]
fn an_empty_history_passes_only_where_the_project_awaits_its_first_release() {
    let sandbox = project();
    sandbox.run("history").exits(0).says("no release of `stable` yet");
    sandbox.ok(&publish("v1"));
    sandbox.fails("history --channel stabel", 2, "HISTORY_EMPTY").says("releases of: stable");
    sandbox.fails("history --repo local/projet", 2, "HISTORY_EMPTY");
    sandbox.sh("rm -r .lexops/store");
    sandbox.fails("history", 2, "STORE_MISSING");
    sandbox.configure("store_id", "");
    sandbox.fails("history", 2, "HISTORY_EMPTY");
}

#[test]
fn no_command_calls_a_revoked_deleted_or_forged_release_current() {
    type Harm = fn(&Sandbox);
    let harms: [(Harm, &str); 3] = [
        (|it| drop((it.ok("key rotate"), it.ok("key revoke release-1"))), "KEY_REVOKED"),
        (|it| it.host_sql("DELETE FROM releases"), "RELEASE_MISSING"),
        (|it| it.host_sql("DELETE FROM assets WHERE name = 'tool.txt'"), "MISMATCH"),
    ];
    for (harm, code) in harms {
        let sandbox = published(&["v1"]);
        sandbox.configure("network.patience_seconds", "0");
        assert_eq!(sandbox.ok("pointer show --channel stable")["verified"], true);
        harm(&sandbox);
        let status = sandbox.run("status").exits(0).says("INVALID   v1").says(code);
        assert!(!status.stdout.contains("  current"));
        assert_eq!(sandbox.ok("status")["channels"][0]["verified"], false);
        sandbox.run("pointer show").exits(1).says(code);
        sandbox.run("doctor").exits(1).says("FAIL  current");
        sandbox.ok("board export");
        assert!(sandbox.text("board.html").contains("release does not verify"));
    }

    let example = Example::published();
    assert_eq!(example.ok("status")["publishers"][0]["pointer"]["verified"], true);
    example.ok("key revoke release-1");
    assert_eq!(example.ok("status")["publishers"][0]["pointer"]["verified"], false);
}

#[test]
fn a_pointer_that_could_not_be_checked_is_not_called_current_either() {
    let tool = Tool::new();
    tool.configure("blobs.kind", r#""embedded""#);
    tool.ok(&publish("v1 --allow-dirty"));
    tool.github.api.fail("GET releases", u32::MAX, lexops_peers::Fault::status(503));
    tool.run("status").exits(0).says("UNCHECKED v1");
    assert_eq!(
        tool.run("pointer show --json").exits(5).json()["pointers"][0]["verified"],
        json!(null)
    );
}

#[test]
fn an_unknown_key_id_is_refused_even_beside_a_known_one() {
    let sandbox = published(&["v1"]);
    sandbox.ok("fetch v1 --out got");
    for line in ["verify got", "fetch v1 --out got", "reproduce v1", "history", "key show"] {
        sandbox
            .fails(&format!("{line} --key-id release-1 --key-id relaese-2"), 1, "KEY_UNTRUSTED")
            .says("relaese-2");
    }
}

#[test]
fn a_reviewers_token_goes_to_no_server_that_only_a_strangers_checkout_names() {
    let mut tool = Tool::new();
    tool.ok(Tool::PUBLISH);
    let fetch = "fetch v1.0.0 --repo me/tool --trust-roots trust-roots.json --out ../got";
    let has_seen_token = |tool: &Tool| {
        tool.github.api.clear_log();
        tool.ok(fetch);
        tool.github.api.log().iter().any(|request| request.bearer() == Some(GitHub::OWNER_TOKEN))
    };
    assert!(!has_seen_token(&tool));
    let url = tool.github.api_url();
    tool.set("GITHUB_API_URL", url);
    assert!(has_seen_token(&tool));
}

#[test]
fn no_whole_number_is_rounded() {
    let sandbox = Sandbox::new();
    sandbox.write("in.jsonl", r#"{"a":{"n":[0.5]}}"#);
    sandbox.write("doubles.json", sandbox.run("dataset schema in.jsonl").exits(0).stdout);
    for number in
        ["18446744073709551617", "-9223372036854775809", "9007199254740993", &"7".repeat(40)]
    {
        sandbox.write(
            "in.jsonl",
            format!("{{\"a\":{{\"n\":[0.5]}}}}\n{{\"a\":{{\"n\":[{number}]}}}}\n"),
        );
        sandbox
            .fails("dataset convert in.jsonl --schema doubles.json", 1, "ROW_INVALID")
            .says("row 2: `a.n[]`")
            .says(number);
        sandbox.ok("dataset convert in.jsonl --infer");
        sandbox.ok("dataset check in.jsonl in.parquet");

        // The same rows as a program that rounds would store them.
        sandbox.write(
            "rounded.jsonl",
            sandbox.text("in.jsonl").replace(number, &format!("{number}.0")),
        );
        sandbox.ok("dataset convert rounded.jsonl --schema doubles.json");
        sandbox.fails("dataset check in.jsonl rounded.parquet", 1, "DATASET_DIFFERS").says(number);
    }
    // A double equals each of these, or they are no integers.
    sandbox.write(
        "in.jsonl",
        r#"{"n":[18446744073709551616,100000000000000000000,1e30],"s":"18446744073709551617"}"#,
    );
    sandbox.ok("dataset convert in.jsonl --infer");
    sandbox.ok("dataset check in.jsonl in.parquet");
}

#[test]
fn the_sample_of_big_integers_is_not_rounded() {
    let Some(data) = shared::data("jsonl") else { return };
    let (sandbox, data) = (Sandbox::new(), data.display());
    sandbox.ok(&format!("dataset convert {data}/big-integers.jsonl --infer --out out.parquet"));
    sandbox.ok(&format!("dataset check {data}/big-integers.jsonl out.parquet"));
    let other = format!("dataset check {data}/big-integers.other.jsonl out.parquet");
    sandbox.fails(&other, 1, "DATASET_DIFFERS").says("18446744073709551617");
}
