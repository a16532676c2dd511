//! Publishing into the channels, promoting, withdrawing, renewing and mending.

use expect_test::expect;
use lexops_peers::Fault;
use serde_json::{Value, json};

use super::{Followed, TIMESTAMP};
use crate::support::{CloudFleet, text, wait_until};

/// Oldest first, each as the action, the tag, and what the channel named afterwards.
fn steps(history: &Value) -> Vec<String> {
    let steps = history["steps"].as_array().unwrap().iter().rev();
    let step = |it: &Value| {
        format!(
            "{} {} {}",
            text(&it["action"]),
            text(&it["tag"]),
            it["current"].as_str().unwrap_or("none")
        )
    };
    steps.map(step).collect()
}

#[test]
fn a_withdrawal_returns_each_channel_to_its_last_release_that_stands() {
    let project = Followed::new(&["v1", "v2", "v3", "v2.5"]);
    project.run("channel promote v3 --to edge").exits(0).says("a NEW channel beside: stable");
    project.ok("channel withdraw v2 --reason old");
    assert_eq!(project.update(), "v3");
    project.run("channel withdraw v3 --reason crashes").exits(0).prints(expect![[r#"
        Withdrew v3
          edge      moved from v3 to nothing
          stable    moved from v3 to v1
        `edge` has no release left, so its readers' `fetch` fails until you publish one.
        v2.5 is higher, and is not withdrawn. To use it: lexops channel promote v2.5 --to stable
        If you keep a mirror, it offers this release until you run: lexops mirror DIR
    "#]]);
    assert_eq!(project.ok("channel withdraw v3 --reason again")["changed"], json!([]));
    project.mirror();
    assert_eq!(project.update(), "v1");
    project.fails("fetch --channel edge --out ../edge", 1, "CHANNEL_EMPTY").says("crashes");
    project
        .fails("fetch --channel stabel --out ../edge", 1, "CHANNEL_EMPTY")
        .says("these do: stable");
    project.fails(&project.reading("../mirror", "v3"), 1, "RELEASE_WITHDRAWN").says("crashes");
    project.fails("fetch v3 --out ../v3", 1, "RELEASE_WITHDRAWN").says("--allow-withdrawn");
    assert!(!project.path("../v3").exists());
    assert_eq!(project.ok("fetch v3 --out ../v3 --allow-withdrawn")["withdrawn"], "crashes");
    project.fails("verify ../v3", 1, "RELEASE_WITHDRAWN").says("--allow-withdrawn");
    assert_eq!(project.ok("verify ../v3 --allow-withdrawn")["withdrawn"], "crashes");

    // Nothing brings it back.
    assert_eq!(project.publish("v3")["pointer"], json!({ "state": "superseded", "by": "v1" }));
    project.fails("pointer advance v3", 1, "RELEASE_WITHDRAWN");
    project.fails("channel promote v3 --to stable", 1, "RELEASE_WITHDRAWN");
    assert_eq!(project.publish("v2.6")["pointer"]["state"], "moved");
    assert_eq!(
        steps(&project.ok("history")),
        [
            "publish v1 v1",
            "publish v2 v2",
            "publish v3 v3",
            "publish v2.5 v3",
            "withdraw v2 v3",
            "withdraw v3 v1",
            "publish v2.6 v2.6"
        ]
    );
    assert_eq!(steps(&project.ok("history --channel edge")), ["promote v3 v3", "withdraw v3 none"]);
    project.fails("channel withdraw v9 --reason absent", 1, "RELEASE_MISSING");
    project.output(project.command("channel withdraw v1 --reason").arg(" ")).exits(2);
}

#[test]
fn a_withdrawal_passes_over_a_release_that_is_gone_and_takes_one_whose_run_was_killed() {
    let project = Followed::new(&["v1", "v2", "v3"]);
    project.configure("network.patience_seconds", "1");
    project.host_sql("DELETE FROM releases WHERE tag IN ('v2', 'v3')");
    project.run("status").exits(0).says("lexops channel withdraw v3");
    project.run("channel withdraw v3 --reason deleted").exits(0).says("v2 is passed over");
    assert_eq!(project.pointed("stable").unwrap(), "v1");
    project.run("history").exits(1).says("has had v2, which was deleted");
    project.ok("channel withdraw v2 --reason deleted");

    project.stop_before("pointer", &project.build("v4"));
    project.ok("channel withdraw v4 --reason broken");
    assert_eq!(project.publish("v4")["withdrawn"], "broken");
    assert_eq!(project.pointed("stable").unwrap(), "v1");
    project.ok("history");
    project.ok("status --strict");
}

#[test]
fn a_promotion_verifies_the_release_again_and_may_lower_the_channel() {
    let project = Followed::new(&["v1", "v2", "v3.0-rc.1"]);
    project.update();
    project.run("channel promote v3.0-rc.1 --to stable").exits(0).prints(expect![[r#"
        Promoted v3.0-rc.1 to `stable`
          stable    moved from v2 to v3.0-rc.1
    "#]]);
    assert_eq!(project.ok("channel promote v3.0-rc.1 --to stable")["changed"], json!([]));
    assert_eq!(project.ok("pointer show --channel stable")["pointer"]["channel"], "stable");
    project.ok("channel promote v1 --to stable");
    project.mirror();
    assert_eq!(project.update(), "v1");
    assert_eq!(project.publish("v2")["pointer"]["state"], "superseded");
    project.ok("history");

    project.write(&format!("{}/tool", text(&project.publish("v2")["url"])), "v9");
    let before = project.remote_state();
    project.fails("channel promote v2 --to stable", 1, "MISMATCH");
    assert_eq!(project.remote_state(), before);
}

#[test]
fn a_run_that_was_killed_when_its_release_was_public_is_finished_after_later_ones() {
    let project = Followed::new(&["v1"]);
    project.stop_before("pointer", &project.build("v2"));
    project.publish("v3");
    project.publish("v4");
    project.forget_local_state();
    assert_eq!(project.publish("v2")["pointer"], json!({ "state": "superseded", "by": "v4" }));
    let history = project.ok("history");
    assert_eq!(
        steps(&history),
        ["publish v1 v1", "publish v3 v3", "publish v4 v4", "publish v2 v4"]
    );
    assert_eq!(json!([history["intact"], history["unchecked"]]), json!([true, []]));
}

#[test]
fn promoting_a_release_whose_run_was_killed_does_not_keep_its_own_channel_back() {
    let project = Followed::new(&["v1"]);
    project.stop_before("pointer", &project.build("v2"));
    project.ok("channel promote v2 --to beta");
    project.publish("v2");
    assert_eq!(["stable", "beta"].map(|it| project.pointed(it).unwrap()), ["v2", "v2"]);
}

#[test]
fn six_racing_tags_all_end_and_the_highest_is_current() {
    let project = Followed::new(&[]);
    let racers = ["v1.3", "v1.10", "v1.1", "v0.9", "v1.9", "v1.2"]
        .map(|tag| project.spawn(&project.build(tag)));
    racers.into_iter().for_each(|racer| drop(project.finish(racer).exits(0)));
    assert_eq!(project.pointed("stable").unwrap(), "v1.10");
    assert_eq!(steps(&project.ok("history")).len(), 6);
    assert_eq!(project.ok("status --strict")["publications"], json!([]));
}

#[test]
fn a_change_that_is_overtaken_starts_again_and_loses_no_step() {
    let Some(fleet) = CloudFleet::new() else { return };
    let (server, (open, gate)) = (&fleet.cloud.storage.server, tokio::sync::watch::channel(false));
    fleet.sh("git init -q; git commit -q --allow-empty -m start");
    fleet.write("dist/tool", "tool");
    fleet.ok("publish files dist --tag v1");
    fleet.ok("publish files dist --tag v2");

    server.clear_log();
    server.fail("PUT .targets.json", 1, Fault::Until(gate));
    let slow = fleet.spawn("channel renew");
    wait_until("it has signed", || !server.requests("PUT .targets.json").is_empty());
    fleet.ok("channel withdraw v2 --reason broken");
    open.send(true).unwrap();
    fleet.finish(slow).exits(0);
    assert_eq!(fleet.channel("stable").unwrap(), "v1");

    let (open, gate) = tokio::sync::watch::channel(false);
    server.clear_log();
    server.fail("PUT .snapshot.json", 1, Fault::Until(gate));
    let slow = fleet.spawn("channel renew");
    wait_until("it has taken its number", || !server.requests("PUT .snapshot.json").is_empty());
    fleet.ok("publish files dist --tag v3");
    open.send(true).unwrap();
    fleet.finish(slow).exits(0);
    assert_eq!(fleet.channel("stable").unwrap(), "v3");
}

#[test]
fn two_projects_with_their_own_keys_share_one_store() {
    let projects = [Followed::new(&[]), Followed::new(&[])];
    let shared = projects[0].path("../shared");
    for (project, repository) in projects.iter().zip(["me/one", "me/two"]) {
        project.configure("repository", &format!("{repository:?}"));
        for part in ["blobs", "releases"] {
            project.configure(&format!("{part}.path"), &json!(shared.join(part)).to_string());
            project.configure(&format!("{part}.kind"), r#""embedded""#);
        }
    }
    let [one, two] = &projects;
    one.publish("v5");
    assert_eq!(two.publish("v1")["pointer"]["state"], "moved");
    two.ok("key rotate");
    one.publish("v6");
    for (project, tag) in projects.iter().zip(["v6", "v1"]) {
        assert_eq!(project.ok("fetch --out ../app")["tag"], tag);
        let channels = project.ok("status --strict")["channels"].take();
        assert_eq!(json!([channels[0]["tag"], channels[1]]), json!([tag, null]));
        project.ok("history");
    }
}

#[test]
fn the_store_keeps_only_the_last_few_versions() {
    let project = Followed::new(&["v1"]);
    (0..12).for_each(|_| drop(project.ok("channel renew")));
    assert_eq!(project.blob_names("tuf/%.targets.json").len(), 9);
    assert_eq!(project.blob_names("tuf/%.root.json").len(), 1);
}

#[test]
fn channels_that_do_not_verify_stop_every_write_until_they_are_rebuilt() {
    for (name, bytes) in [(TIMESTAMP, "{}"), ("tuf/local/project/metadata/2.root.json", "not JSON")]
    {
        let project = Followed::new(&["v1", "v2"]);
        project.ok("channel withdraw v2 --reason broken");
        project.mirror();
        project.update();
        project.put_blob(name, bytes);
        let before = project.remote_state();
        project.fails(&project.build("v3"), 1, "CHANNELS_INVALID").says("channel renew --rebuild");
        project.fails("channel renew", 1, "CHANNELS_INVALID");
        project.run("pointer show --channel stable").exits(1).says("INVALID");
        project.run("status --strict").exits(1).says("channel renew --rebuild");
        assert_eq!(project.remote_state(), before);

        project.ok("channel renew --rebuild");
        project.mirror();
        assert_eq!(project.update(), "v1");
        project.publish("v3");
    }
}

#[test]
fn channels_that_are_lost_are_not_begun_again_in_silence() {
    let project = Followed::new(&["v1", "v2"]);
    project.blobs_sql("DELETE FROM blobs");
    project.fails(&project.build("v1.1"), 1, "CHANNELS_MISSING").says("their withdrawals are lost");
    project.ok("channel renew --rebuild");
    assert_eq!(project.publish("v1.1")["pointer"], json!({ "state": "superseded", "by": "v2" }));
}

#[test]
fn replace_pointer_replaces_only_a_current_release_that_no_longer_verifies() {
    let project = Followed::new(&["v9"]);
    project.configure("network.patience_seconds", "1");
    let flag = format!(
        "--replace-pointer {}",
        text(&project.ok("pointer show --channel stable")["sha256"])
    );
    assert_eq!(project.publish(&format!("v1 {flag}"))["pointer"]["state"], "superseded");
    project.host_sql("DELETE FROM releases WHERE tag = 'v9'");
    assert_eq!(project.publish("v2")["pointer"]["state"], "superseded");
    assert_eq!(project.publish(&format!("v3 {flag}"))["pointer"]["state"], "moved");
}
