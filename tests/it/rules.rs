//! The rules of the transaction. Rules 6 and 8 meet the pointer in `lineage`, and 11 is in `staging`.

use std::io::{BufRead, BufReader};

use expect_test::expect;
use serde_json::json;

use crate::support::{Example, PUBLISH, text, wait_until};

/// Waits until the process whose id is in `file` has ended.
pub fn wait_for_death(example: &crate::support::Sandbox, file: &str) {
    wait_until("the hook is dead", || {
        example.sh(&format!("ps -o stat= -p $(head -1 {file}) | grep -v Z || true")).is_empty()
    });
}

fn with_short_claims() -> Example {
    let mut example = Example::staged();
    example.env.push(("LEXOPS_CLAIM_SECONDS".into(), "2".into()));
    example
}

fn add_draft(example: &Example, notes: &str) {
    let (tag, title) = (example.tag(), format!("index-alpha {:.12}", example.ticket));
    let target = example.sh("git -C repos/corpus-alpha.git rev-parse main");
    example.host_sql(&format!(
        "INSERT INTO releases(repository, tag, target, title, notes, prerelease)
         VALUES ('example/corpus-alpha', '{tag}', '{target}', '{title}', {notes}, 0)"
    ));
}

#[test]
fn rule_1_a_live_holder_renews_and_others_wait_for_it() {
    let example = with_short_claims();
    let holder = example.publish_until_benchmark();
    let mut waiter = example.spawn(PUBLISH);
    let mut said = BufReader::new(waiter.stderr.take().unwrap()).lines();
    assert!(
        said.next().unwrap().unwrap().contains(&format!("waiting for process {} on", holder.id()))
    );
    example.run("status").exits(0).says(&format!("claimed, held by process {}", holder.id()));

    let mut expiries = std::collections::BTreeSet::new();
    wait_until("the claim has outlived its first lease", || {
        expiries.insert(example.claim()["holder"]["expires_at"].to_string());
        expiries.len() > 4
    });
    example.write("go", "");
    example.finish(holder).exits(0);
    example.finish(waiter).exits(0);
    assert_eq!(example.text("entered").lines().count(), 1, "only one run benchmarked and signed");
    example.assert_finished();
}

#[test]
fn rule_1_a_killed_holder_is_replaced_even_if_its_clock_was_wrong() {
    let example = with_short_claims();
    let mut holder = example.publish_until_benchmark();
    holder.kill().unwrap();
    holder.wait().unwrap();
    example.write("go", "");
    example.edit_claim(|claim| claim["holder"]["expires_at"] = "2999-01-01T00:00:00Z".into());
    example.run(PUBLISH).exits(0).says("waiting for process");
    example.assert_finished();
    assert_eq!(example.sh("ls .lexops/state/work"), "", "the killed run's files are gone");
}

#[test]
fn rule_1_a_signal_gives_the_claim_up_and_stops_the_hook() {
    for signal in ["TERM", "INT"] {
        let example = Example::staged();
        let holder = example.publish_until_benchmark();
        example.sh(&format!("kill -{signal} {}", holder.id()));
        example.finish(holder).fails(5, "INTERRUPTED");
        assert!(example.claim()["holder"].is_null());
        wait_for_death(&example, "entered");
    }
}

#[test]
fn rule_1_a_holder_stops_when_a_renewal_loses() {
    let example = with_short_claims();
    let holder = example.publish_until_benchmark();
    example.ok("abandon");
    example.finish(holder).fails(4, "CLAIM_LOST");
    assert_eq!((&example.claim()["state"], example.drafts()), (&json!("abandoned"), vec![]));
}

#[test]
fn rule_2_any_stop_is_finished_elsewhere_with_no_signer_and_no_second_upload() {
    for (stop, state) in [
        ("draft", "sealed"),
        ("tag", "drafted"),
        ("signature", "drafted"),
        ("patch", "publishing"),
        ("pointer", "publishing"),
    ] {
        let example = Example::staged();
        example.stop_before(stop, PUBLISH);
        assert_eq!((&example.claim()["state"], example.pointed("alpha")), (&json!(state), None));
        example
            .run("status")
            .exits(0)
            .says(&format!("{state}, held by nobody"))
            .says(&format!("lexops {PUBLISH} --ticket"));
        let uploaded: Vec<u32> = example.host_column("SELECT id FROM assets");

        example.forget_local_state();
        example.sh("rm -r .lexops/keys");
        example.wrap_benchmark("exit 1");
        example.ok(PUBLISH);
        example.assert_finished();
        let assets: Vec<u32> = example.host_column("SELECT id FROM assets");
        assert!(assets.len() == 12 && uploaded.iter().all(|id| assets.contains(id)), "{stop}");
    }
}

#[test]
fn rule_2_a_takeover_in_publishing_mends_and_checks_the_draft_again() {
    let example = Example::staged();
    example.stop_before("patch", PUBLISH);
    example.host_sql("DELETE FROM assets WHERE name IN ('index-alpha.db', 'stop-words.txt'); UPDATE releases SET prerelease = 1");
    example.fails(PUBLISH, 1, "MISMATCH").says("G10");
    example.host_sql("UPDATE releases SET prerelease = 0");
    example.ok(PUBLISH);
    example.assert_finished();
}

#[test]
fn a_draft_that_someone_deleted_is_made_again_under_a_new_seal() {
    let example = Example::staged();
    example.stop_before("signature", PUBLISH);
    let seal = example.claim()["seal_id"].clone();
    example.host_sql("DELETE FROM releases");
    example.ok(PUBLISH);
    example.assert_finished();
    assert_ne!(example.claim()["seal_id"], seal);
}

#[test]
fn rule_3_a_public_release_needs_no_claim_staging_pins_or_signer() {
    let example = Example::published();
    example.ok("cleanup --publisher alpha");
    example.forget_local_state();
    example.sh("rm -r .lexops/keys .lexops/store/handoffs");
    let before = example.remote_state();
    let again = example.ok(PUBLISH);
    assert_eq!(
        (&again["changed"], &again["pointer"]["state"]),
        (&json!([]), &json!("already_current"))
    );
    assert_eq!(example.remote_state(), before);

    let other = "f".repeat(64);
    example
        .fails(
            &format!("{PUBLISH} --index-sha256 {other} --vectors-sha256 {other}"),
            4,
            "RELEASE_DIFFERS",
        )
        .complains(expect![[r#"
            error: index-alpha-<1> is already public with other contents: staging/alpha/<1>/index-alpha.db: sha256 differs: expected <2>, found <3>
            changed: nothing
            hint: a public release never changes; publish these bytes under a new tag or ticket
        "#]]);

    example.blobs_sql("DELETE FROM blobs");
    add_draft(&example, "'<!-- lexops:op:op_of_an_older_seal -->'");
    add_draft(&example, "'Made by a person'");
    example.ok(PUBLISH);
    assert_eq!((example.pointed("alpha"), example.drafts()), (Some(example.tag()), vec![3]));
}

#[test]
fn rule_4_an_unfinished_asset_is_recorded_before_it_is_deleted() {
    let example = Example::staged();
    example.stop_before("signature", PUBLISH);
    example.host_sql(
        "INSERT INTO assets VALUES (500, 1, 'index-alpha.manifest.sig', 'starter', 0, NULL);
         CREATE TRIGGER stuck BEFORE DELETE ON assets BEGIN SELECT RAISE(ABORT, 'outage'); END",
    );
    example.run(PUBLISH).exits(5);
    assert_eq!(example.claim()["doomed_assets"], json!([500]));
    example.host_sql("DROP TRIGGER stuck");
    example.ok(PUBLISH);
    example.assert_finished();
}

#[test]
fn rule_4_every_holder_deletes_recorded_assets_even_when_they_have_finished() {
    let example = Example::staged();
    example.stop_before("signature", PUBLISH);
    let ids = || {
        example.host_column::<u32>("SELECT id FROM assets WHERE name LIKE 'index-alpha.%' AND name NOT LIKE '%manifest%' ORDER BY name")
    };
    let before = ids();
    example.edit_claim(|claim| claim["doomed_assets"] = json!([before[0], 9999]));
    example.ok(PUBLISH);
    assert!(ids()[0] != before[0] && ids()[1] == before[1]);
    example.assert_finished();
}

#[test]
fn rule_5_the_lowest_marked_draft_is_pinned_its_twin_deleted_and_a_foreign_one_left() {
    let example = Example::staged();
    example.stop_before("tag", PUBLISH);
    add_draft(&example, "(SELECT notes FROM releases)");
    add_draft(&example, "'Made by a person'");
    // As if the run had died between making its draft and pinning it.
    example
        .edit_claim(|claim| (claim["state"], claim["draft_id"]) = (json!("sealed"), json!(null)));
    example.forget_local_state();
    example.stop_before("patch", PUBLISH);
    assert_eq!((example.drafts(), &example.claim()["draft_id"]), (vec![1, 3], &json!(1)));
    example.run(PUBLISH).exits(0).says("warning: the draft 3 has this tag and is not ours");
    assert_eq!(example.drafts(), [3]);
}

#[test]
fn rule_6_other_pins_are_a_conflict_until_the_attempt_is_abandoned() {
    let example = Example::staged();
    example.stop_before("signature", PUBLISH);
    example
        .fails(&format!("{PUBLISH} --index-sha256 {}", "f".repeat(64)), 4, "SEALED_DIFFERENTLY")
        .complains(expect![[r#"
            error: index-alpha-<1> is already signed with other contents: staging/alpha/<1>/index-alpha.db: sha256 differs: expected <2>, found <3>
            changed: took over publication-runs/alpha/<1>.json in the state `drafted`
            hint: give this attempt up with `lexops abandon --tag index-alpha-<1>`, then publish again
        "#]]);
    example.build("alpha");
    let replace = format!("{} --replace", Example::stage_line("alpha"));
    example.fails(&replace, 4, "STAGING_IN_USE");

    let seal = example.claim()["seal_id"].clone();
    example.run("abandon --publisher alpha").exits(0).prints(expect![[r#"
        Abandoned index-alpha-<1>
          The draft 1 was deleted.
    "#]]);
    let staged = example.ok(&replace);
    example.ok(PUBLISH);
    example.assert_finished();
    assert_ne!(example.claim()["seal_id"], seal);
    assert_eq!(
        example.host_column::<String>("SELECT sha256 FROM assets WHERE name = 'index-alpha.db'"),
        [text(&staged["index"]["sha256"])]
    );
}

#[test]
fn rule_7_abandon_fences_first_and_can_be_repeated() {
    let example = Example::staged();
    assert_eq!(example.ok("abandon")["found"], false);
    example.stop_after_tag(PUBLISH);
    add_draft(&example, "'Made by a person'");
    example.host_sql(
        "CREATE TRIGGER stuck BEFORE DELETE ON releases BEGIN SELECT RAISE(ABORT, 'outage'); END",
    );
    example.run("abandon").exits(5);
    assert_eq!(example.claim()["state"], "abandoned");

    example.host_sql("DROP TRIGGER stuck; UPDATE releases SET tag = 'untagged-1' WHERE id = 1");
    for deleted in [json!([1]), json!([])] {
        let abandoned = example.ok(&format!("abandon --tag {}", example.tag()));
        assert_eq!(
            (&abandoned["deleted_drafts"], &abandoned["tag_remains"]),
            (&deleted, &json!(true))
        );
    }
    example.run(&format!("abandon --tag {}", example.tag())).exits(0).says("The tag stays in");
    assert_eq!(example.drafts(), [2]);
}

#[test]
fn rule_7_publishing_is_left_only_when_no_patch_can_land() {
    let example = Example::staged();
    example.stop_before("patch", PUBLISH);
    example.fails("abandon", 4, "TOO_LATE_TO_ABANDON").complains(expect![[r#"
        error: index-alpha-<1> cannot be abandoned: the request to make it public may already have been sent
        changed: nothing
        hint: run the same `lexops publish` command again; if that cannot finish it, delete the draft or release at its host first, or in a bucket, every version of its files
    "#]]);
    example.host_sql("DELETE FROM releases");
    example.fails(PUBLISH, 4, "DRAFT_GONE");
    example.ok("abandon");

    example.host_sql(&format!(
        "INSERT INTO attestations VALUES ('example/corpus-alpha', '{}', '', x'')",
        example.tag()
    ));
    example.fails(PUBLISH, 4, "TAG_SPENT");
    example.run("status").exits(0).says("lexops abandon --tag");
    assert_eq!(example.ok("abandon")["deleted_drafts"], json!([2]));

    example.host_sql("DELETE FROM attestations");
    example.stop_before("pointer", PUBLISH);
    example.fails("abandon", 4, "TOO_LATE_TO_ABANDON").says("it is public");
    example.ok(PUBLISH);
    example.edit_claim(|claim| claim["state"] = "done".into());
    example.fails(&format!("abandon --tag {}", example.tag()), 4, "TOO_LATE_TO_ABANDON");
    example.assert_finished();
}

#[test]
fn abandon_never_guesses_and_clears_a_damaged_claim() {
    let example = Example::staged();
    example.stage("beta");
    example.stop_before("draft", "publish index --publisher beta");
    example.put_blob(&example.claim_blob(), r#"{"schema": "lexops-publication-run/1", "state": "#);
    example.fails(PUBLISH, 1, "DOCUMENT_INVALID").says("lexops abandon");
    example.fails("abandon", 2, "TAG_NEEDED");
    example.ok("abandon --publisher alpha");
    example.ok(PUBLISH);
    example.assert_finished();
}

#[test]
fn rule_9_the_former_scripts_claim_is_replaced_only_by_naming_its_run() {
    let example = Example::staged();
    add_draft(&example, "'Made by the scripts'");
    add_draft(&example, "'Made by a person'");
    example.host_sql("UPDATE releases SET title = 'Other' WHERE id = 2");
    example.put_blob(
        &example.claim_blob(),
        json!({ "schema": "lex-prebuilt-publication-run/1", "run_id": "4242" }).to_string(),
    );
    example.fails(PUBLISH, 4, "LEGACY_CLAIM").complains(expect![[r#"
        error: index-alpha-<1> is claimed by run 4242 of Lex's former scripts, whose claims never expire
        changed: nothing
        hint: make sure that run has ended, then add --take-over 4242
    "#]]);
    example.fails(&format!("{PUBLISH} --take-over 4243"), 4, "LEGACY_CLAIM");
    example.fails("abandon", 4, "LEGACY_CLAIM");

    // The takeover is remembered, so a later run deletes their draft with no flag.
    example.stop_before("draft", &format!("{PUBLISH} --take-over 4242"));
    example.ok(PUBLISH);
    assert_eq!((example.public_tags(), example.drafts()), (vec![example.tag()], vec![2]));
}

#[test]
fn rule_10_cleanup_deletes_only_what_a_verified_and_pointed_release_names() {
    const CLEANUP: &str = "cleanup --publisher alpha";
    let example = Example::staged();
    let refused = |exit, code| {
        example.fails(CLEANUP, exit, code);
        assert_eq!(example.blob_names(&example.staged_blob("index-")).len(), 2);
    };
    refused(1, "RELEASE_MISSING");
    example.stop_before("pointer", PUBLISH);
    refused(1, "POINTER_BEHIND");
    example.ok(PUBLISH);

    let asset = ".lexops/store/releases/example/corpus-alpha/1/index-alpha.db";
    example.sh(&format!("mv {asset} kept; head -c 100 kept > {asset}"));
    refused(1, "MISMATCH");
    example.sh(&format!("mv kept {asset}"));
    example.put_blob(&example.staged_blob("notes.txt"), "x");
    refused(1, "STAGING_FOREIGN");
    example.blobs_sql("DELETE FROM blobs WHERE name LIKE '%notes.txt'; UPDATE blobs SET etag = etag || '0' WHERE name LIKE '%.vectors'");
    refused(4, "STAGING_CHANGED");
    example.blobs_sql(
        "UPDATE blobs SET etag = substr(etag, 1, length(etag) - 1) WHERE name LIKE '%.vectors'",
    );

    example.run("status").exits(0).says("lexops cleanup --tag");
    for deleted in [2, 0] {
        example.forget_local_state();
        assert_eq!(example.ok(CLEANUP)["deleted"].as_array().unwrap().len(), deleted);
    }
    assert_eq!(
        example.sh("ls .lexops/store/blobs/objects | wc -l"),
        "2",
        "only the pointer and the claim take space"
    );
}

#[test]
fn racing_runs_give_one_release() {
    let example = Example::staged();
    let runs: Vec<_> = (0..6).map(|_| example.spawn(&format!("{PUBLISH} --json"))).collect();
    let manifests: Vec<_> = runs
        .into_iter()
        .map(|run| example.finish(run).exits(0).json()["manifest_sha256"].clone())
        .collect();
    assert!(manifests.iter().all(|id| *id == manifests[0]));
    example.assert_finished();
}

#[test]
fn every_outside_change_is_in_the_ledger() {
    let example = Example::published();
    example.ok("cleanup --publisher alpha");
    let listed = example.ok("effects list");
    let effects = listed["effects"].as_array().unwrap();
    assert!(effects.iter().all(
        |effect| effect["state"] == "completed" && effect["receipt"]["receipt_present"] == true
    ));
    let mut adapters: Vec<_> =
        effects.iter().map(|effect| text(&effect["adapter_id"]).trim_end_matches(".v1")).collect();
    assert_eq!(adapters.len(), 22);
    adapters.dedup();
    assert_eq!(
        adapters.join(" "),
        "git.push blob.stage blob.seal github.draft github.asset github.tag github.publish blob.pointer blob.delete"
    );

    let shown = example.ok(&format!("effects show {:.15}", text(&effects[0]["operation_id"])));
    assert_eq!(shown["input"]["commit"], example.queue_commit);
    example.fails("effects show op_", 2, "EFFECT_UNKNOWN");
    assert_eq!(
        example.ok("effects list --workflow stage/alpha")["effects"].as_array().unwrap().len(),
        2
    );
}
