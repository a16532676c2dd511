//! Changing the keys or the threshold takes the threshold, for the maintainers and for each reader.

use expect_test::expect;
use lexops_peers::Server;
use serde_json::json;

use super::{approved, new_key, pin_again, two_of_three};
use crate::{
    channels::Followed,
    support::{ROOT, Tool, read_json, shared},
};

const CHANGE: &str = "trust-roots.change.json";

/// Whoever has the signing key, the store and `others`, and says that every other key is lost.
fn thief(project: &Followed, others: &[&str]) -> Followed {
    let thief = project.with_same_key("local/project");
    for name in ["second", "third"] {
        match others.contains(&name) {
            true => thief.write(&format!("../{name}.pem"), project.read(&format!("../{name}.pem"))),
            false => drop(
                thief
                    .ok(&format!("-C .. key revoke {name} --trust-roots project/trust-roots.json")),
            ),
        }
    }
    thief
}

#[test]
fn one_key_alone_neither_lowers_the_threshold_nor_changes_a_key() {
    let project = two_of_three();
    new_key(&project, "fourth");
    let (roots, config, store) =
        (project.read("trust-roots.json"), project.read("lexops.toml"), project.remote_state());
    for line in [
        "key threshold 1",
        "key threshold 1 --old-key-lost",
        "key threshold 1 --key .lexops/keys/release.pem",
        "key add fourth --public-key ../fourth.pub --key ../fourth.pem",
        "key rotate",
        "key retire third",
    ] {
        project.fails(line, 3, "KEY_CHANGE_WAITING");
    }
    assert_eq!(
        (project.read("trust-roots.json"), project.read("lexops.toml")),
        (roots.clone(), config)
    );

    // An edited file is no way around that.
    project
        .write("trust-roots.json", read_json(project.path("trust-roots.json"))["keys"].to_string());
    project.fails("key threshold 1", 2, "TRUST_ROOTS_STALE");
    project.fails("key rotate", 2, "TRUST_ROOTS_STALE");
    assert_eq!(project.remote_state(), store);
}

#[test]
fn readers_refuse_a_root_that_one_key_has_signed() {
    for change in ["key threshold 1", "key add mine --public-key ../mine.pub --key ../mine.pem"] {
        let project = two_of_three();
        let thief = thief(&project, &[]);
        new_key(&thief, "mine");
        thief.ok(&format!("{change} --old-key-lost"));
        thief.ok(&approved(&thief, "v2", if change.contains("mine") { &["mine"] } else { &[] }));
        thief.mirror();
        project.refuses(&thief.mirror_path(), "SIGNERS_TOO_FEW");
        // So does one who has only the first key, and has not even seen the threshold before.
        project.sh("cp ../reader/first.json ../reader/pinned.json");
        project.refuses(&thief.mirror_path(), "SIGNERS_TOO_FEW");
        assert_eq!(project.update(), "v1");
    }
}

#[test]
fn a_revoked_key_does_not_make_up_the_number_and_an_old_lowering_is_not_replayed() {
    let project = two_of_three();
    let with_leaked = thief(&project, &["third"]);
    with_leaked.ok("key threshold 1 --key ../third.pem");
    with_leaked.publish("v9");
    with_leaked.mirror();
    project.ok("key revoke third --key ../second.pem");
    pin_again(&project);
    project.refuses(&with_leaked.mirror_path(), "SIGNERS_TOO_FEW");

    let project = two_of_three();
    project.ok("key threshold 1 --key ../second.pem");
    let while_low = project.with_same_key("local/project");
    while_low.publish("v9");
    while_low.mirror();
    project.ok("key threshold 2 --key ../second.pem");
    pin_again(&project);
    project.refuses(&while_low.mirror_path(), "SIGNERS_TOO_FEW");
}

#[test]
fn signers_on_other_machines_pass_a_file_along() {
    let project = two_of_three();
    new_key(&project, "fourth");
    let add = "key add fourth --public-key ../fourth.pub";
    // The signing key is in CI, where nobody can use it for this.
    project.sh("mv .lexops/keys/release.pem ..");
    project.run(&format!("{add} --key ../second.pem --quiet")).exits(3).complains(expect![[r#"
        error: the change has been signed by `second`, and still needs 1 of `release-1`, `third`
        changed: wrote the signatures so far to <root>/trust-roots.change.json
        hint: name keys that are here with --key. Or send <root>/trust-roots.change.json to their holders, who each run
                lexops key approve FILE --key KEY
              and pass it on. Put it back, and run this command again
    "#]]);
    project.sh(&format!("mv {CHANGE} ../reader"));
    let approve = format!("-C ../reader key approve {CHANGE} --trust-roots pinned.json");
    project.run(&format!("{approve} --key ../third.pem")).exits(0).prints(expect![[r#"
        After this change of local/project:
          signers that a release needs: 2
          <1>  counts, as the signing key: "release-1"
          <2>  counts: "second"
          <3>  counts: "third"
          <4>  counts (WAS ABSENT): "fourth"
        `third` has signed it in trust-roots.change.json. If all of that is what you meant, pass the file on; if not, delete it.
    "#]]);

    // What is signed follows from what is shown, so an edit voids the signatures.
    let signed = project.text(&format!("../reader/{CHANGE}"));
    project.write(CHANGE, signed.replace(r#""threshold": 2"#, r#""threshold": 3"#));
    project.fails(add, 3, "KEY_CHANGE_WAITING");
    project.write(CHANGE, signed);
    assert_eq!(project.ok(add)["channels"], json!(["local/project"]));
    assert!(!project.path(CHANGE).exists());
    let store = project.remote_state();
    project.ok(add);
    assert_eq!(project.remote_state(), store);

    project.sh("mv ../release.pem .lexops/keys");
    project.ok(&approved(&project, "v2", &["fourth"]));
    project.mirror();
    assert_eq!(project.update(), "v2");
}

#[test]
fn a_release_that_comes_while_a_raise_waits_is_not_lost() {
    let project = two_of_three();
    project.fails("key threshold 3 --key ../second.pem", 3, "KEY_CHANGE_WAITING");
    project.ok(&format!("key approve {CHANGE} --key ../third.pem"));
    project.ok(&approved(&project, "v2", &["second"]));
    project.run("key threshold 3").exits(3).says("before the latest release");
    project.ok("key threshold 3 --key ../second.pem --key ../third.pem");
    project.ok("fetch v2 --out ../got");
    project.fails(&approved(&project, "v3", &["second"]), 3, "APPROVALS_NEEDED");
    project.fails("key threshold 4", 2, "THRESHOLD_UNREACHABLE");
    project.fails("key retire third", 2, "THRESHOLD_UNREACHABLE");
}

/// Readers who have pinned any earlier file follow each step, and so does python-tuf.
#[test]
fn every_change_reaches_every_reader_and_loses_no_release() {
    let project = two_of_three();
    ["fourth", "fifth"].iter().for_each(|name| new_key(&project, name));
    let mut pins = vec![project.read("../reader/first.json")];
    for (number, (change, approvers)) in (2..).zip([
        ("key add fourth --public-key ../fourth.pub --key ../third.pem", &["fourth"][..]),
        ("key rotate --with ../second.pem", &["third"]),
        ("key retire third --key ../fourth.pem", &["second"]),
        ("key threshold 3 --key ../second.pem --key ../fourth.pem", &["second", "fourth"]),
        ("key threshold 1 --key ../second.pem --key ../fourth.pem", &[]),
        ("key retire fourth", &[]),
        ("key add fifth --public-key ../fifth.pub", &[]),
        ("key rotate --key ../fifth.pem", &[]),
        ("key threshold 2 --key ../second.pem", &["second"]),
    ]) {
        project.ok(change);
        project.ok(&approved(&project, &format!("v{number}"), approvers));
        project.mirror();
        pins.push(project.read("trust-roots.json"));
        assert_eq!(project.update(), format!("v{number}"));
        for pin in &pins {
            project.write("../any.json", pin);
            project.sh("rm -rf ../any");
            project.ok(&format!(
                "-C .. fetch v{} --from mirror --trust-roots any.json --out any",
                number - 1
            ));
        }
        follow_with_python_tuf(&project);
    }
    project.ok("history");
    project.ok("doctor");
}

fn follow_with_python_tuf(project: &Followed) {
    let Some(python) = shared::installed("python") else { return };
    let server = Server::of_folder(project.path("../mirror"));
    project.sh("test -d ../client || { mkdir ../client; cp ../mirror/tuf/1.root.json ../client/root.json; }");
    let client = format!("{}/bin/python {ROOT}/tests/peers/tuf_client.py", python.display());
    assert!(
        project
            .sh(&format!("{client} ../client {} channels/stable.json", server.url()))
            .contains("release_tag")
    );
}

#[test]
fn a_signing_key_that_leaks_or_is_lost_is_replaced_by_the_others_and_nobody_pins_again() {
    let project = two_of_three();
    project.ok(&approved(&project, "v2", &["second"]));
    project.mirror();
    project.update();
    project.sh("rm .lexops/keys/release.pem");
    project.run("key revoke release-1 --keep v2").exits(0).says("Next: lexops key rotate");
    project.fails("key rotate --with ../second.pem", 3, "KEY_CHANGE_WAITING");
    project.ok("key rotate --with ../third.pem");
    project.mirror();
    assert_eq!(project.update(), "v2");
    project.fails(&project.reading("../mirror", "v1"), 1, "KEY_REVOKED");
}

#[test]
fn with_too_few_keys_left_readers_pin_again() {
    let project = two_of_three();
    project.ok(&approved(&project, "v1.1", &["second"]));
    project.mirror();
    project.update();
    project.fails("key revoke second --keep v1.1", 3, "KEY_CHANGE_WAITING").says("is revoked in");
    project.run("key revoke third").exits(0).says("Too few keys are left");
    project.fails("key threshold 1", 3, "KEY_CHANGE_WAITING");
    project.run("key threshold 1 --old-key-lost").exits(0).says("must get the new trust roots");
    project.publish("v2");
    project.mirror();
    project.refuses("../mirror", "SIGNERS_TOO_FEW");
    pin_again(&project);
    assert_eq!(project.update(), "v2");
    project.ok(&project.reading("../mirror", "v1.1"));
}

#[test]
fn a_release_outlasts_the_revocation_of_both_its_signers_if_it_is_named() {
    let project = two_of_three();
    project.ok(&approved(&project, "v2", &["second"]));
    project.ok("fetch v2 --out ../got");
    project.ok("key revoke release-1");
    project.ok("key revoke second");
    project.fails("key revoke second --keep v2", 1, "RELEASE_MISSING");
    project.fails("verify ../got", 1, "KEY_REVOKED");
    project.ok("key revoke release-1 --keep v2");
    project.ok("verify ../got");
}

#[test]
fn a_file_that_is_out_of_date_undoes_nothing() {
    // A revocation in a file from before the threshold does not switch that off.
    let project = Followed::new(&["v1"]);
    for name in ["second", "third"] {
        new_key(&project, name);
        project.ok(&format!("key add {name} --public-key ../{name}.pub"));
    }
    let (old, config) = (project.read("trust-roots.json"), project.read("lexops.toml"));
    let stale = project.with_same_key("local/project");
    project.ok("key threshold 2 --key ../second.pem");
    project.write("trust-roots.json", &old);
    new_key(&project, "fourth");
    project.fails("key add fourth --public-key ../fourth.pub", 2, "TRUST_ROOTS_STALE");
    assert_eq!(project.read("trust-roots.json"), old);
    project.fails("key revoke third", 2, "TRUST_ROOTS_STALE");
    project.fails(&project.build("v2"), 3, "APPROVALS_NEEDED");

    // With a threshold of one, no serial tells that a file is old.
    stale.write("../third.pem", project.read("../third.pem"));
    for change in ["key revoke third", "key rotate"] {
        stale.ok(change);
        let (current, store) = (stale.read("trust-roots.json"), stale.remote_state());
        stale.write("trust-roots.json", &old);
        stale.write("lexops.toml", &config);
        stale.fails("key threshold 2 --key ../third.pem", 2, "TRUST_ROOTS_STALE");
        stale.fails("key rotate --key-id other", 2, "TRUST_ROOTS_STALE");
        assert_eq!((stale.read("trust-roots.json"), stale.remote_state()), (old.clone(), store));
        stale.write("trust-roots.json", current);
    }
}

#[test]
fn a_key_that_the_reader_has_revoked_hands_nothing_over() {
    let project = two_of_three();
    project.ok("-C ../reader key revoke third --trust-roots pinned.json");
    assert_eq!(project.update(), "v1");
    project.ok("key threshold 1 --key ../third.pem");
    project.publish("v2");
    project.mirror();
    project.refuses("../mirror", "SIGNERS_TOO_FEW");
}

#[test]
fn a_root_that_a_thief_has_put_in_the_store_is_removed_by_a_rebuild() {
    let (project, name) = (two_of_three(), "tuf/local/project/metadata/3.root.json");
    let thief = thief(&project, &[]);
    thief.ok("key threshold 1 --old-key-lost");
    project.put_blob(name, thief.blob(name).unwrap());
    project.fails(&approved(&project, "v2", &["second"]), 1, "SIGNERS_TOO_FEW").says("--rebuild");
    project.ok("channel renew --rebuild");
    project.ok(&approved(&project, "v2", &["second"]));
    project.mirror();
    assert_eq!(project.update(), "v2");
}

#[test]
fn a_change_that_stops_at_any_write_is_finished_with_no_key_but_the_new_one() {
    for name in [
        "%.targets.json",
        "%.snapshot.json",
        "%/timestamp.json",
        "%/3.root.json",
        "%/3.targets.json",
    ] {
        let project = two_of_three();
        project.update();
        project.blobs_sql(&format!(
            "CREATE TRIGGER outage BEFORE INSERT ON blobs WHEN NEW.name LIKE '{name}' BEGIN SELECT RAISE(ABORT, 'outage'); END"
        ));
        project.run("key rotate --with ../second.pem").exits(5);
        project.blobs_sql("DROP TRIGGER outage");
        project.ok("fetch --trust-roots ../reader/pinned.json --out ../reader/app");
        assert_eq!(project.ok("key rotate")["key_id"], "release-2", "{name}");
        project.ok(&approved(&project, "v2", &["third"]));
        project.mirror();
        assert_eq!(project.update(), "v2");
    }
}

#[test]
fn on_github_the_threshold_can_come_before_the_first_release_and_a_second_repository_needs_it_too()
{
    let tool = Tool::new();
    new_key(&tool, "second");
    tool.ok("key add second --public-key ../second.pub");
    tool.ok("key threshold 2 --key ../second.pem");
    tool.sh("git commit -qam 'two signers'");
    tool.ok("approve dist --tag v1.0.0 --key ../second.pem --out ../approval");
    tool.ok(&format!("{} --approval ../approval", Tool::PUBLISH));
    tool.assert_finished();
    tool.ok("fetch --channel stable --out ../got");

    let project = two_of_three();
    let publish = format!("{} --repo local/other --approval ../approval", project.build("v2"));
    project.ok("approve dist/v2 --tag v2 --repo local/other --key ../second.pem --out ../approval");
    project.fails(&publish, 3, "KEY_CHANGE_WAITING").says("key threshold 2 --repo local/other");
    project.ok("key threshold 2 --repo local/other --key ../second.pem");
    project.ok(&publish);
}
