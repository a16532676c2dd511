//! What a rotation and a revocation do for a reader who pinned the first key.

use lexops::{
    documents::{Document, TrustRoots},
    verify,
};
use serde_json::json;

use super::{Followed, TIMESTAMP};

const FIRST_KEY: &str = ".lexops/keys/release.pem";

fn following() -> Followed {
    let project = Followed::new(&["v1"]);
    project.update();
    project
}

/// Makes the store fail to write any record whose name is like this.
fn outage(name: &str) -> String {
    format!(
        "CREATE TRIGGER outage BEFORE INSERT ON blobs WHEN NEW.name LIKE '{name}' BEGIN SELECT RAISE(ABORT, 'outage'); END"
    )
}

/// Has a copy of the project, made while it had the first key, publish on from there.
fn forge(thief: &Followed) -> String {
    for tag in ["v7", "v8", "v9"] {
        thief.publish(tag);
    }
    (0..4).for_each(|_| drop(thief.ok("channel renew")));
    thief.mirror();
    thief.mirror_path()
}

#[test]
fn a_rotation_reaches_the_reader_and_the_old_key_signs_no_channel() {
    let project = following();
    let thief = project.with_same_key("local/project");
    let config = project.read("lexops.toml");
    assert_eq!(project.ok("key rotate")["channels"], json!(["local/project"]));
    project.mirror();
    assert_eq!(project.update(), "v1");
    project.publish("v2");
    project.mirror();
    assert_eq!(project.update(), "v2");
    project.ok(&project.reading("../mirror", "v1"));
    project.ok("fetch v2 --trust-roots ../reader/pinned.json --out ../by-tag");

    let forged = forge(&thief);
    project.refuses(&forged, "CHANNELS_INVALID");
    // A new reader learns from the new trust roots that the old key has been replaced.
    project.sh("rm -r ../reader/app; cp trust-roots.json ../reader/pinned.json");
    project.refuses(&forged, "KEY_RETIRED");
    thief.ok("key rotate --key-id thief");
    thief.mirror();
    project.refuses(&forged, "KEY_UNTRUSTED");
    assert_eq!(project.update(), "v2");

    project.fails(&format!("key rotate --keyfile {FIRST_KEY}"), 1, "KEY_RETIRED");
    project.write("lexops.toml", config);
    let before = project.remote_state();
    project.fails(&project.build("v3"), 1, "KEY_RETIRED");
    assert_eq!(project.remote_state(), before);
}

#[test]
fn a_root_that_the_old_key_did_not_sign_takes_a_new_pin() {
    let project = following();
    project.sh(&format!("rm {FIRST_KEY}"));
    project.fails("key rotate", 1, "KEY_HANDOVER_NEEDED").says("get the new trust roots");
    assert_eq!(project.ok("channel show")["key_id"], "release-1");
    project
        .run("key rotate --old-key-lost")
        .exits(0)
        .says("every reader must get the new trust roots");
    project.publish("v2");
    project.mirror();
    project.refuses("../mirror", "KEY_UNTRUSTED").says("get their new trust roots");

    project.sh("cp trust-roots.json ../reader/pinned.json");
    assert_eq!(project.update(), "v2");
}

#[test]
fn nothing_that_a_key_signed_counts_once_its_revocation_has_arrived() {
    for commands in [["key rotate", "key revoke release-1"], ["key revoke release-1", "key rotate"]]
    {
        let project = following();
        let thief = project.with_same_key("local/project");
        let forged = forge(&thief);
        project.sh("cp -R ../mirror ../old");
        commands.iter().for_each(|line| drop(project.ok(line)));
        assert_eq!(project.mirror()["left_out"][0]["tag"], "v1");

        // The current release is under the revoked key. The reader keeps its files, and the news.
        project.fails(&project.reading("../mirror", ""), 1, "KEY_REVOKED");
        project.fails("-C ../reader verify app --trust-roots pinned.json", 1, "KEY_REVOKED");
        project.refuses("../mirror", "KEY_REVOKED");
        project.refuses("../old", "CHANNELS_INVALID");
        project.refuses(&forged, "CHANNELS_INVALID");

        project.publish("v2");
        project.mirror();
        assert_eq!(project.update(), "v2");
        project.fails(&project.reading("../mirror", "v1"), 1, "KEY_REVOKED");
        // A withdrawal does not return to it either.
        assert_eq!(
            project.ok("channel withdraw v2 --reason broken")["moved"][0]["after"],
            json!(null)
        );
    }
}

#[test]
fn a_handover_that_stops_at_any_write_leaves_channels_that_verify_and_is_finished() {
    for name in [
        "%.targets.json",
        "%.snapshot.json",
        "%/timestamp.json",
        "%/2.root.json",
        "%/3.targets.json",
    ] {
        let project = following();
        project.blobs_sql(&outage(name));
        project.run("key rotate").exits(5);
        project.blobs_sql("DROP TRIGGER outage");
        project.ok("fetch --trust-roots ../reader/pinned.json --out ../reader/app");

        assert_eq!(project.ok("key rotate")["key_id"], "release-2", "{name}");
        project.publish("v2");
        project.mirror();
        assert_eq!(project.update(), "v2");
        let timestamp: serde_json::Value =
            serde_json::from_slice(&project.blob(TIMESTAMP).unwrap()).unwrap();
        assert_eq!(timestamp["signatures"].as_array().unwrap().len(), 1);
    }
}

#[test]
fn a_key_that_was_changed_by_hand_signs_once_the_old_one_has_handed_over() {
    let (project, elsewhere) = (following(), Followed::new(&[]));
    elsewhere.sh(&format!(
        "cp -R {}/.lexops/keys .lexops; cp {0}/trust-roots.json .",
        project.path("").display()
    ));
    elsewhere.configure("signing.fingerprint", "");
    let rotated = elsewhere.ok("key rotate");
    project.sh(&format!(
        "cp -R {}/.lexops/keys .lexops; cp {0}/trust-roots.json .",
        elsewhere.path("").display()
    ));
    project.configure(
        "signing",
        &format!("{{ key_id = \"release-2\", key_file = {} }}", rotated["key_file"]),
    );
    project.configure("trust.earlier_key_ids", r#"["release-1"]"#);
    // The other folder has no releases, so it has kept none.
    let kept = format!(
        r#""kept": [{{ "manifest_sha256": {} }}], "retired""#,
        project.ok("channel show --trust-roots ../reader/pinned.json")["channels"][0]["manifest_sha256"]
    );
    project.replace("trust-roots.json", r#""retired""#, &kept);

    project.fails(&project.build("v2"), 1, "KEY_RETIRED").says("--old-key KEY");
    project.run("doctor").exits(1).says("--old-key KEY");
    project.fails("channel renew --old-key .lexops/keys/release-2.pem", 1, "KEY_HANDOVER_NEEDED");
    project.ok(&format!("channel renew --old-key {FIRST_KEY}"));
    project.publish("v2");
    project.mirror();
    assert_eq!(project.update(), "v2");
}

#[test]
fn a_folder_that_was_fetched_by_its_tag_learns_of_a_revocation_and_a_withdrawal() {
    let (project, flags) = (Followed::new(&["v1"]), "--trust-roots ../reader/pinned.json");
    for folder in ["revoked", "unaware"] {
        project.ok(&format!("fetch v1 {flags} --out ../{folder}"));
    }
    project.ok("key rotate");
    project.sh("cp trust-roots.json ../both.json");
    project.ok("key revoke release-1");
    project.fails(&format!("fetch {flags} --out ../revoked"), 1, "KEY_REVOKED").says("v1: ");
    for more in ["", "--key-id release-1"] {
        project.fails(&format!("verify ../revoked {flags} {more}"), 1, "KEY_REVOKED");
    }
    project.fails(
        &format!("fetch {flags} --from ../mirror --out ../revoked"),
        1,
        "CHANNELS_INVALID",
    );

    // The reader's trust roots have both keys, and not the revocation.
    let both = "--trust-roots ../both.json --key-id release-1";
    project.ok(&format!("verify ../unaware {both}"));
    project.fails(&format!("verify ../revoked {both}"), 1, "KEY_REVOKED");

    let project = Followed::new(&["v1"]);
    project.ok("fetch v1 --out ../app");
    project.ok("channel withdraw v1 --reason broken");
    project.fails("fetch --out ../app", 1, "CHANNEL_EMPTY");
    project.fails("verify ../app", 1, "RELEASE_WITHDRAWN").says("broken");
    let keys = verify::Keys::new(TrustRoots::parse(&project.read("trust-roots.json")).unwrap());
    let refusal = verify::release(&project.path("../app"), &keys).unwrap_err();
    assert_eq!(refusal.code(), "RELEASE_WITHDRAWN");
}

#[test]
fn what_an_earlier_key_has_signed_since_the_handover_gets_no_new_signature() {
    for mend in ["channel renew --rebuild", "key rotate"] {
        let project = following();
        let thief = project.with_same_key("local/project");
        thief.publish("v9");
        (0..4).for_each(|_| drop(thief.ok("channel renew")));
        project.ok("key rotate");
        project.publish("v2");
        project.ok("channel withdraw v2 --reason broken");
        for name in [
            TIMESTAMP,
            "tuf/local/project/metadata/6.snapshot.json",
            "tuf/local/project/metadata/6.targets.json",
        ] {
            project.put_blob(name, thief.blob(name).unwrap());
        }
        project.fails("channel renew", 1, "CHANNELS_INVALID");

        project.ok(mend);
        let shown = project.ok("channel show");
        assert_eq!(
            json!([shown["channels"][0]["tag"], shown["withdrawn"][0]["tag"]]),
            json!(["v1", "v2"])
        );
    }
}

#[test]
fn a_handover_from_a_lost_and_revoked_key_that_stops_at_any_write_keeps_the_withdrawals() {
    for name in ["%.targets.json", "%.root.json", "%/timestamp.json"] {
        let project = Followed::new(&["v1", "v2"]);
        project.ok("channel withdraw v2 --reason broken");
        project.sh(&format!("rm {FIRST_KEY}"));
        project.ok("key revoke release-1");
        project.blobs_sql(&outage(name));
        project.run("key rotate --old-key-lost").exits(5);
        project.blobs_sql("DROP TRIGGER outage");
        project.ok("key rotate --old-key-lost");
        assert_eq!(project.ok("channel show")["withdrawn"][0]["tag"], "v2", "{name}");
    }
}

#[test]
fn a_folder_keeps_to_its_project_when_the_reader_pins_again() {
    let project = following();
    project.ok("key rotate");
    project.sh("cp trust-roots.json ../reader/pinned.json");
    let sister = project.with_same_key("local/sister");
    sister.publish("v9");
    sister.mirror();
    project.refuses(&sister.mirror_path(), "MISMATCH").says("the project that app follows");
    let before = project.readers_folder();
    sister.fails(
        &format!("fetch --out {}", project.path("../reader/app").display()),
        1,
        "MISMATCH",
    );
    assert_eq!(project.readers_folder(), before);
}
