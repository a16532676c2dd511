//! `key`: what rotation and revocation do to old and new releases.

use lexops_peers::Vault;
use serde_json::{Value, json};

use crate::support::{CloudFleet, Example, PUBLISH, Sandbox, read_json, text, utf16};

fn released() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.ok("init");
    sandbox.write("dist/tool", "tool");
    sandbox.ok("publish files dist --tag v1");
    sandbox.ok("fetch v1 --out v1");
    sandbox
}

fn states(sandbox: &Sandbox) -> String {
    let shown = sandbox.ok("key show");
    let keys = shown["keys"].as_array().unwrap().iter();
    Vec::from_iter(keys.map(|key| format!("{} {}", text(&key["key_id"]), text(&key["state"]))))
        .join(", ")
}

#[test]
fn releases_under_a_rotated_key_verify_and_those_under_a_revoked_one_do_not() {
    let sandbox = released();
    sandbox.ok("key rotate");
    sandbox.ok("publish files dist --tag v2");
    assert_eq!(states(&sandbox), "release-1 trusted, release-2 signing");
    assert_eq!(sandbox.ok("verify v1")["key_id"], "release-1");
    assert_eq!(sandbox.ok("history")["releases"][0]["key_id"], "release-2");
    assert!(sandbox.text("lexops.toml").contains("# How long a killed run"));
    assert_eq!(
        sandbox.sh("git init -q; git add .; git ls-files '*.pem'; stat -c %a .lexops/keys/*-2.pem"),
        "600"
    );

    let revoked = sandbox.ok("key revoke release-1 --reason leaked");
    let again = sandbox.ok("key revoke release-1");
    assert_eq!([&again["revoked_at"], &again["changed"]], [&revoked["revoked_at"], &json!([])]);
    for line in [
        "verify v1 --trust-roots trust-roots.json",
        "fetch v1 --out again",
        "reproduce v1",
        "key show release-1 --pem",
    ] {
        sandbox.fails(line, 1, "KEY_REVOKED");
    }
    sandbox.run("history").exits(1).says("UNVERIFIED  v1");
    sandbox.ok("history --since v2");
    sandbox.fails("key revoke release-9", 2, "KEY_UNKNOWN").says("release-1, release-2");
    sandbox.fails("key rotate --keyfile .lexops/keys/release.pem", 1, "KEY_REVOKED");
}

#[test]
fn after_a_leak_the_steps_of_the_docs_lead_to_a_new_release() {
    let sandbox = released();
    sandbox.run("key revoke release-1").exits(0).says("v1 in local/project").says("key rotate");
    sandbox.fails("publish files dist --tag v2", 1, "KEY_REVOKED");
    sandbox.ok("key rotate");
    sandbox.ok("publish files dist --tag v2");
    assert_eq!(sandbox.ok("history --since v2")["releases"][0]["current"], true);
}

/// Lex reads an array of objects with these three strings and distinct ids, and skips other members.
#[test]
fn the_trust_roots_keep_the_shape_that_lex_reads_and_what_people_have_added() {
    let sandbox = released();
    let mut first = read_json(sandbox.path("trust-roots.json"))[0].take();
    first["owner"] = "the release team".into();
    let mut twin = first.clone();
    twin["key_id"] = "alias".into();
    sandbox.write("trust-roots.json", utf16(&json!([first, twin]).to_string()));
    sandbox.write("lexops.toml", utf16(&sandbox.text("lexops.toml")));
    sandbox.ok("key rotate");
    sandbox.ok("key revoke alias");
    assert_eq!(states(&sandbox), "release-1 revoked, alias revoked, release-2 signing");

    let mut roots = read_json(sandbox.path("trust-roots.json"));
    for root in roots.as_array().unwrap() {
        assert!(
            ["key_id", "fingerprint_sha256", "public_key_pem"]
                .iter()
                .all(|it| root[it].is_string())
        );
    }
    for added in ["revoked_at", "retired", "kept"] {
        assert!(roots[0].as_object_mut().unwrap().remove(added).is_some());
    }
    assert_eq!(roots[0], first);

    first["revoked"] = true.into();
    sandbox.write("trust-roots.json", json!([first]).to_string());
    sandbox.fails("verify v1", 1, "DOCUMENT_INVALID").says("lacks `revoked_at`");
}

#[test]
fn a_rotation_that_was_cut_short_is_finished_with_the_same_key() {
    let sandbox = released();
    let (config, roots) = (sandbox.read("lexops.toml"), sandbox.read("trust-roots.json"));
    let generated = sandbox.ok("key generate");
    assert_eq!(sandbox.read("trust-roots.json"), roots);
    let rotated = sandbox.ok("key rotate");
    assert_eq!(rotated["fingerprint_sha256"], generated["fingerprint_sha256"]);

    sandbox.write("lexops.toml", config);
    sandbox
        .fails("publish files dist --tag v2", 1, "KEY_RETIRED")
        .says("finish `lexops key rotate`");
    assert_eq!(sandbox.ok("key rotate")["fingerprint_sha256"], rotated["fingerprint_sha256"]);
    sandbox.ok("publish files dist --tag v2");
    assert_eq!(sandbox.ok("key rotate --key-id release-2")["previous_key_id"], Value::Null);
    assert_eq!(states(&sandbox), "release-1 trusted, release-2 signing");

    sandbox.fails("key rotate --key-id release-1", 2, "KEY_ID_TAKEN");
    sandbox.fails("key rotate --key-id ../escape", 2, "USAGE");
    assert_eq!(sandbox.sh("cd .lexops/keys && echo *.pem"), "release-2.pem release.pem");
}

#[test]
fn a_key_is_generated_with_no_project_and_never_overwritten() {
    let sandbox = Sandbox::new();
    let (first, second) = (sandbox.ok("key generate"), sandbox.ok("key generate"));
    assert_eq!((&first["created"], &second["created"]), (&true.into(), &false.into()));
    assert_eq!(
        sandbox.sh("openssl pkey -in release-1.pem -pubout"),
        text(&first["public_key_pem"])
    );
    sandbox.write("notes.txt", "mine");
    sandbox.run("key generate --out notes.txt").exits(1).says("notes.txt");
    assert_eq!(sandbox.text("notes.txt"), "mine");
}

#[test]
fn a_key_in_a_vault_is_rotated_to_another_version() {
    let Some(fleet) = CloudFleet::staged() else { return };
    fleet.ok(PUBLISH);
    fleet.fails("key rotate", 2, "USAGE").says("--vault-version");
    let rotate = format!("key rotate --vault-version {}", Vault::NEWEST);
    fleet.cloud.vault.state().attributes["exportable"] = true.into();
    fleet.fails(&rotate, 1, "KEY_UNFIT");
    fleet.cloud.vault.state().attributes["exportable"] = false.into();
    fleet.ok(&rotate);
    fleet.ok(&rotate);

    fleet.stage_next("alpha");
    fleet.ok(PUBLISH);
    let releases = &fleet.ok("history --publisher alpha")["releases"];
    assert_eq!([0, 1].map(|at| text(&releases[at]["key_id"])), ["release-2", "release-1"]);
}

#[test]
fn a_revocation_in_the_code_repository_reaches_tickets_from_before_it() {
    let example = Example::new();
    let push = || example.commit("app", "main", "cp $OLDPWD/trust-roots.json roots.json");
    push();
    example.configure("trust.code_path", r#""roots.json""#);
    example.stage_next("alpha");
    example.ok(&format!("{PUBLISH} --dry-run"));
    example.fails("verify build", 2, "USAGE").says("opens no connection");

    example.fails("key revoke release-1", 2, "TRUST_ROOTS_NEEDED");
    example.ok("key revoke release-1 --trust-roots trust-roots.json");
    push();
    example.fails(PUBLISH, 1, "KEY_REVOKED").says("G2");
}

#[test]
fn a_repository_in_a_folder_cannot_lie_about_what_a_commit_holds() {
    let sandbox = released();
    sandbox.configure("git.url", r#""{name}""#);
    let head = sandbox.sh("git init -q tool; cp trust-roots.json tool; cd tool; git add .; git commit -qm roots; git rev-parse HEAD");
    let show = format!("key show --trust-roots me/tool@{head}:trust-roots.json");
    sandbox.ok(&show);
    sandbox.ok("key rotate");
    sandbox.sh(
        "cd tool; path() { echo .git/objects/$(echo $1 | sed 's|..|&/|'); }
         cp -f $(path $(git hash-object -w ../trust-roots.json)) $(path $(git rev-parse HEAD:trust-roots.json))",
    );
    sandbox.configure("network.attempts", "1");
    let ran = sandbox.run(&show);
    assert!(ran.exit != Some(0) && !ran.stdout.contains("release-2"), "{}", ran.stdout);
}
