//! With two of three keys required: what `publish` refuses, and what an offline reader does.

use expect_test::expect;
use serde_json::{Value, json};

use super::{approved, two_of_three};
use crate::{
    channels::Followed,
    support::{Example, Sandbox, read_json, sha256, shared, text, utf16},
};

const VERIFY: &str = "-C ../reader verify forged --trust-roots pinned.json";

/// Puts `v2` in the reader's folder `forged` as the holder of the signing key could make it, with
/// the keys and signatures of any `approvals`.
fn forge(project: &Followed, approvals: &[Value]) {
    let thief = Followed::new(&[]);
    thief.sh(&format!(
        "cp {}/.lexops/keys/release.pem .lexops/keys; cp {0}/../reader/first.json trust-roots.json",
        project.path("").display()
    ));
    thief.configure("signing.fingerprint", "");
    thief.publish("v2");
    thief.ok("fetch v2 --out forged");
    let mut manifest = read_json(thief.path("forged/release.manifest.json"));
    if !approvals.is_empty() {
        let entries =
            approvals.iter().map(|it| format!("{}:{}", text(&it["key"]), text(&it["signature"])));
        manifest["sources"]["approvals"] = Vec::from_iter(entries).join(" ").into();
        let line = |it: &Value| {
            format!(
                r#"{{"schema":"lexops-approval/1","repository":"local/project","tag":"v2","commit":{},"pin":{},"key":{},"signature":{}}}"#,
                manifest["code_commit"], manifest["sources"]["pin"], it["key"], it["signature"]
            ) + "\n"
        };
        let asset = String::from_iter(approvals.iter().map(line));
        let entry = json!({ "path": "release.approvals.jsonl", "size": asset.len(), "sha256": sha256(&asset) });
        manifest["files"].as_array_mut().unwrap().push(entry);
        thief.write("forged/release.approvals.jsonl", asset);
    }
    thief.write("forged/release.manifest.json", manifest.to_string());
    thief.ok(
        "artifact sign --manifest forged/release.manifest.json --keyfile .lexops/keys/release.pem",
    );
    thief.sh(&format!(
        "rm -rf forged/.evidence {}/forged; mv forged {0}",
        project.path("../reader").display()
    ));
}

/// An approval that no trust roots have been asked about.
fn approval(project: &Sandbox, key: &str, flags: &str) -> Value {
    let commit = if flags.contains("--commit") {
        String::new()
    } else {
        format!("--commit {}", "0".repeat(40))
    };
    project.ok(&format!("-C .. approve {flags} {commit} --key {key} --out any.approval"));
    read_json(project.path("../any.approval"))
}

#[test]
fn one_signer_waits_with_nothing_public_and_two_publish() {
    let project = two_of_three();
    let before = project.remote_state();
    project.run(&project.build("v2")).exits(3).complains(expect![[r#"
        error: v2 needs 2 signers, and has `release-1`; these may still approve: `second`, `third`
        changed: nothing
        hint: each approver checks the files, whose pin is <1>, and runs
                lexops approve DIR --tag v2 --repo local/project --commit <2> --key KEY --out FILE
              Then publish again with --approval FILE, or with its text in LEXOPS_APPROVALS
    "#]]);
    project.fails(&format!("{} --dry-run", project.build("v2")), 3, "APPROVALS_NEEDED");
    assert_eq!(project.remote_state(), before);

    project.ok(&approved(&project, "v2", &["third"]));
    project.mirror();
    assert_eq!(project.update(), "v2");
    project
        .run("-C ../reader verify app --trust-roots pinned.json")
        .exits(0)
        .says("2 keys have signed or approved these files, of 2 needed: `release-1`, `third`");
    assert_eq!(
        project.read("../reader/app/release.approvals.jsonl"),
        project.read("../third.approval")
    );
    project.ok("reproduce v2");
    project.ok("history");
    // A rerun needs no approval, and the release from before the threshold needs none ever.
    project.ok(&project.build("v2"));
    project.ok(&project.reading("../mirror", "v1"));
    project.ok("fetch v1 --out ../old");
    project.sh("rm -r ../old/.evidence");
    project.run("verify ../old").exits(0).says("keep it as an earlier release");
}

#[test]
fn no_approval_counts_but_another_keys_of_this_very_release() {
    let project = two_of_three();
    let publish = project.build("v2");
    project.build("other");
    super::new_key(&project, "stranger");
    let (same, signing) =
        ("project/dist/v2 --tag v2 --repo local/project", "project/.lexops/keys/release.pem");
    // The signing key under a second id is still one key.
    let mut roots = read_json(project.path("trust-roots.json"));
    let mut twin = roots["keys"][0].clone();
    twin["key_id"] = "twin".into();
    roots["keys"].as_array_mut().unwrap().push(twin);
    project.write("trust-roots.json", roots.to_string());
    super::pin_again(&project);

    let genuine = approval(&project, "second.pem", same);
    let mut damaged = genuine.clone();
    damaged["signature"] = approval(&project, "third.pem", same)["signature"].take();
    let elsewhere = format!("{same} --commit {}", "1".repeat(40));
    let before = project.remote_state();
    for (offered, exit, says) in [
        (approval(&project, signing, same), 3, "these may still approve: `second`, `third`"),
        (
            approval(&project, "second.pem", &same.replace("dist/v2", "dist/other")),
            1,
            "the pin of the approved files",
        ),
        (
            approval(&project, "second.pem", &same.replace("tag v2", "tag v3")),
            1,
            "the approved tag",
        ),
        (
            approval(&project, "second.pem", &same.replace("local/", "other/")),
            1,
            "the approved repository",
        ),
        (approval(&project, "second.pem", &elsewhere), 1, "the approved commit"),
        (approval(&project, "stranger.pem", same), 1, "is not in the trust roots"),
        (damaged, 1, "its signature does not hold"),
    ] {
        project.write("../offered", offered.to_string());
        project.run(&format!("{publish} --approval ../offered")).exits(exit).says(says);
        forge(&project, &[offered.clone(), offered]);
        project.fails(VERIFY, 1, "SIGNERS_TOO_FEW");
    }
    assert_eq!(project.remote_state(), before);

    forge(&project, &[]);
    project.fails(VERIFY, 1, "SIGNERS_TOO_FEW");
    forge(&project, std::slice::from_ref(&genuine));
    project.ok(VERIFY);
    // A bare manifest could list any files beside a genuine pin.
    let bare = "--manifest forged/release.manifest.json --signature forged/release.manifest.sig";
    project.fails(
        &format!("-C ../reader artifact verify --root forged {bare} --trust-roots pinned.json"),
        1,
        "SIGNERS_TOO_FEW",
    );
    project.sh("mv ../reader/forged/release.approvals.jsonl ..");
    project.fails(VERIFY, 1, "FILE_MISSING");
    project.sh("mv ../release.approvals.jsonl ../reader/forged");

    project.ok("key revoke second --key ../third.pem");
    super::pin_again(&project);
    project.fails(VERIFY, 1, "SIGNERS_TOO_FEW");
    project.write("../offered", genuine.to_string());
    project
        .fails(&format!("{publish} --approval ../offered"), 1, "APPROVAL_INVALID")
        .says("was revoked");
}

#[test]
fn a_release_that_one_key_made_is_refused_at_its_host_by_readers_with_either_file() {
    let project = two_of_three();
    project.sh("cp trust-roots.json ../two.json; cp ../reader/first.json trust-roots.json");
    // The channels hold the threshold too, so an edited file does not get a release out.
    project.fails(&project.build("v2"), 3, "APPROVALS_NEEDED");

    // With other channels it does.
    project.configure("blobs", r#"{ kind = "none" }"#);
    project.ok("channel renew --rebuild");
    project.publish("v2");
    project.configure("blobs", "");
    for roots in ["../two.json", "../reader/first.json"] {
        project.fails(
            &format!("fetch v2 --trust-roots {roots} --out ../got"),
            1,
            "SIGNERS_TOO_FEW",
        );
        project.ok(&format!("fetch v1 --trust-roots {roots} --out ../got"));
    }
    // Nor does the next change of the keys make it good.
    project.sh("cp ../two.json trust-roots.json");
    project.ok("key threshold 3 --key ../second.pem --key ../third.pem");
    project.fails("fetch v2 --out ../got", 1, "SIGNERS_TOO_FEW");
}

#[test]
fn approvals_come_as_people_save_them_and_from_a_variable_that_may_hold_old_ones() {
    let mut project = two_of_three();
    approved(&project, "v2", &["second"]);
    let old = project.text("../second.approval");
    project
        .write("../saved", utf16(&format!("{:#}", read_json(project.path("../second.approval")))));
    project.ok(&format!("{} --approval ../saved", project.build("v2")));

    project.set("LEXOPS_APPROVALS", &old);
    project.run(&project.build("v3")).exits(3).says("passed over");
    approved(&project, "v3", &["third"]);
    let both = format!("\u{FEFF}{old}\u{FEFF}") + &project.text("../third.approval");
    project.set("LEXOPS_APPROVALS", both);
    project.ok(&project.build("v3"));
    project.write("../junk", "{}");
    project.fails(&format!("{} --approval ../junk", project.build("v4")), 1, "DOCUMENT_INVALID");
}

#[test]
fn a_staged_model_is_approved_by_its_pin_and_other_tools_accept_it() {
    let project = two_of_three();
    project.write("model/weights/1.bin", "weights");
    let pin = text(&project.ok("stage files model --tag v2 --model")["pin"]).to_owned();
    let publish = format!("publish files --staged {pin} --tag v2 --model");
    project.fails(&publish, 3, "APPROVALS_NEEDED").says(&pin);
    project.ok(&format!("approve --pin {pin} --tag v2 --key ../second.pem --out ../approval"));
    // The seal has the approvals, so the run that finishes needs none.
    project.stop_before("patch", &format!("{publish} --approval ../approval"));
    project.ok(&publish);
    project.ok("fetch v2 --out ../got");
    project.ok("verify ../got");

    let Some(python) = shared::installed("python") else { return };
    project.write("../key.pub", project.run("key show --pem").stdout);
    project.sh(&format!("{}/bin/model_signing verify key ../got --signature ../got/model.sig --public_key ../key.pub", python.display()));
}

#[test]
fn approve_refuses_what_could_not_count() {
    let project = two_of_three();
    project.build("v2");
    super::new_key(&project, "stranger");
    let approve = |flags: &str| format!("approve dist/v2 --tag v2 {flags}");
    project.fails(&approve("--key .lexops/keys/release.pem --out ../a"), 2, "USAGE");
    project.fails(&approve("--key ../stranger.pem --out ../a"), 2, "KEY_UNKNOWN");
    project.fails(&approve("--key ../second.pem --out dist/v2/a"), 2, "USAGE");
    let key = project.read("../third.pem");
    project.run(&approve("--key ../second.pem --out ../third.pem")).exits(2);
    assert_eq!(project.read("../third.pem"), key);
    project.write("dist/v2/release.approvals.jsonl", "mine");
    project
        .run(&approve("--key ../second.pem --out ../a"))
        .exits(1)
        .says("release.approvals.jsonl");
}

#[test]
fn the_file_is_lexs_array_at_a_threshold_of_one_and_otherwise_nothing_that_an_old_reader_takes() {
    let project = two_of_three();
    let versioned = read_json(project.path("trust-roots.json"));
    assert_eq!(
        (&versioned["schema"], &versioned["threshold"]),
        (&json!("lexops-trust-roots/1"), &json!(2))
    );
    // Lex, and lexops before thresholds, read the file as an array of keys.
    assert!(serde_json::from_value::<Vec<Value>>(versioned.clone()).is_err());
    project.write("../later.json", versioned.to_string().replace("trust-roots/1", "trust-roots/2"));
    project.fails("key show --trust-roots ../later.json", 1, "DOCUMENT_FOREIGN");
    project.write("../typed.json", versioned.to_string().replace("threshold", "treshold"));
    project.fails("key show --trust-roots ../typed.json", 1, "DOCUMENT_INVALID");

    project.ok("key threshold 1 --key ../third.pem");
    let mut keys = versioned["keys"].clone();
    keys.as_array_mut().unwrap().iter_mut().for_each(|key| key["serial"] = 2.into());
    assert_eq!(read_json(project.path("trust-roots.json")), keys);
    let first = &read_json(project.path("../reader/first.json"))[0];
    assert!(
        first.as_object().unwrap().iter().all(|(name, value)| versioned["keys"][0][name] == *value)
    );
}

#[test]
fn a_project_with_a_threshold_publishes_no_other_kind() {
    let example = Example::staged();
    super::new_key(&example, "second");
    example.ok("key add second --public-key ../second.pub");
    example.fails("key threshold 2 --key ../second.pem", 2, "THRESHOLD_UNREACHABLE");

    let keys = read_json(example.path("trust-roots.json"));
    example.write(
        "trust-roots.json",
        json!({ "schema": "lexops-trust-roots/1", "threshold": 2, "keys": keys }).to_string(),
    );
    example.fails(crate::support::PUBLISH, 2, "THRESHOLD_UNREACHABLE");
    example.fails("publish dataset", 2, "THRESHOLD_UNREACHABLE");
    assert_eq!(example.public_tags(), [""; 0]);
}
