//! The states of `docs/recovery.md`: what `status` shows, and that its advice leads out.

use expect_test::expect;
use serde_json::json;

use crate::support::{CloudFleet, Example, PUBLISH, text, wait_until};

/// Does what `status` says until no publication is unfinished, and gives the commands.
fn follow_status(example: &Example) -> Vec<String> {
    let mut followed = Vec::new();
    while let Some(publication) = example.ok("status")["publishers"][0]["publications"].get(0) {
        let next = text(&publication["next"]).strip_prefix("lexops ").unwrap();
        example.run(next);
        followed.push(next.split(' ').next().unwrap().to_owned());
        assert!(followed.len() < 5, "{followed:?} leads nowhere");
    }
    followed
}

fn publish_first(example: &Example) -> String {
    format!("{PUBLISH} --ticket {}", example.ticket)
}

#[test]
fn a_refusal_is_shown_until_the_next_run_and_a_hooks_output_is_not_stored() {
    let example = Example::staged();
    example.wrap_benchmark("echo private; exit 1");
    example.run(PUBLISH).exits(1).says("private");
    example.run("status").exits(0).prints(expect![[r#"
        alpha
          current   nothing yet
          waiting   ticket <1>
          staged    index-alpha-<1>
          claim     index-alpha-<1>: claimed, held by nobody
          stopped   HOOK_FAILED: the benchmark hook of alpha ended with exit status: 1
          next      lexops publish index --publisher alpha --ticket <1>
        beta
          current   nothing yet
          waiting   ticket <1>
          next      lexops ticket checkout --publisher beta
    "#]]);
    assert!(!example.claim().to_string().contains("private"));

    example.wrap_benchmark("benchmark");
    example.stop_before("draft", PUBLISH);
    assert_eq!(example.claim()["stopped"], json!(null));
    assert_eq!(follow_status(&example), ["publish"]);
    example.assert_finished();
}

#[test]
fn a_ticket_that_a_later_one_has_passed_is_abandoned() {
    let example = Example::staged();
    example.stop_before("signature", PUBLISH);
    let second = example.stage_next("alpha");
    example.ok(PUBLISH);
    assert_eq!(follow_status(&example), ["publish", "abandon"]);

    example.fails(&publish_first(&example), 1, "POINTER_AHEAD");
    assert_eq!(follow_status(&example), ["abandon"]);
    assert_eq!((example.public_tags(), example.drafts()), (vec![second], vec![]));
}

#[test]
fn a_release_that_is_public_behind_a_moved_pointer_is_advanced() {
    let example = Example::staged();
    let second = example.stage_next("alpha");
    example.stop_before("patch", PUBLISH);
    example.ok(&publish_first(&example));
    assert_eq!(follow_status(&example), ["publish", "pointer"]);
    assert_eq!(example.pointed("alpha"), Some(second));
}

#[test]
fn an_abandon_that_stopped_halfway_is_finished_without_a_tag() {
    let example = Example::staged();
    example.stop_before("signature", PUBLISH);
    example.host_sql(
        "CREATE TRIGGER stuck BEFORE DELETE ON releases BEGIN SELECT RAISE(ABORT, 'outage'); END",
    );
    example.run("abandon").exits(5);
    example.host_sql("DROP TRIGGER stuck");
    example.run("status").exits(0).says("abandoned, held by nobody").says("lexops abandon --tag");

    assert_eq!(example.ok("abandon")["deleted_drafts"], json!([1]));
    assert_eq!(follow_status(&example), [""; 0]);
}

#[test]
fn a_draft_that_cannot_pass_once_the_patch_may_be_sent_is_deleted_by_hand_and_then_abandoned() {
    let example = Example::staged();
    example.stop_before("patch", PUBLISH);
    example.host_sql("UPDATE releases SET title = 'edited'");
    example.fails(PUBLISH, 1, "MISMATCH");
    example.run("status").exits(0).says("stopped   MISMATCH: the upload: ");
    example.fails("abandon", 4, "TOO_LATE_TO_ABANDON").says("delete the draft");

    example.host_sql("DELETE FROM releases");
    assert_eq!(follow_status(&example), ["publish", "abandon"]);
    example.ok(PUBLISH);
    example.assert_finished();
}

#[test]
fn a_public_release_that_fails_g11_is_deleted_by_hand_and_its_ticket_given_up() {
    let example = Example::staged();
    example.stop_before("pointer", PUBLISH);
    example.host_sql("UPDATE releases SET target = 'main'");
    example.fails(PUBLISH, 1, "MISMATCH").says("delete it at its host");
    example.run("status").exits(0).says("stopped   MISMATCH: the public release: ");

    example.host_sql("DELETE FROM releases");
    assert_eq!(follow_status(&example), ["publish", "abandon"]);
    let second = example.stage_next("alpha");
    example.ok(PUBLISH);
    assert_eq!(example.pointed("alpha"), Some(second));
}

#[test]
fn a_channel_never_returns_to_a_release_whose_run_died_just_after_moving_it() {
    let example = Example::new();
    example.write("dist/tool.txt", "tool");
    let publish = |tag| format!("publish files dist --tag {tag}");
    example.stop_before("pointer", &publish("v2"));
    example.blobs_sql(
        "CREATE TRIGGER dies BEFORE INSERT ON blobs WHEN NEW.name LIKE '%v1.json'
             AND EXISTS (SELECT 1 FROM blobs WHERE name LIKE '%/timestamp.json')
         BEGIN SELECT RAISE(ABORT, 'outage'); END",
    );
    example.run(&publish("v1")).exits(5);
    example.blobs_sql("DROP TRIGGER dies");
    assert_eq!(example.pointed("stable").unwrap(), "v1");

    example.ok("pointer advance v2");
    assert_eq!(example.ok(&publish("v1"))["pointer"]["state"], "superseded");
    example.fails("pointer advance v1", 1, "POINTER_AHEAD");
}

#[test]
fn a_replacement_that_a_publication_overtakes_leaves_its_staged_bytes() {
    let Some(fleet) = CloudFleet::staged() else { return };
    let (pins, storage) = (fleet.pins(), &fleet.cloud.storage.server);
    fleet.build("alpha");
    let (open, gate) = tokio::sync::watch::channel(false);
    storage.fail("PUT blockid=", 1, lexops_peers::Fault::Until(gate));
    let replacement = fleet.spawn(&format!("{} --replace --json", Example::stage_line("alpha")));
    wait_until("it has found no claim", || !storage.requests("PUT blockid=").is_empty());

    fleet.ok(&format!("{PUBLISH} {pins}"));
    open.send(true).unwrap();

    fleet.finish(replacement).fails(4, "STAGING_IN_USE");
    fleet.ok("cleanup --publisher alpha");
}
