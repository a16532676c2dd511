//! A key that has stopped counting keeps its honest releases, and makes no new one.

use serde_json::json;

use crate::{
    channels::Followed,
    support::{Example, PUBLISH, read_json, text},
};

/// Fetches a release, and leaves it as a browser would have: with nothing that lexops has learned.
fn download(project: &Followed, tag: &str) -> String {
    project.ok(&format!("fetch {tag} --out ../{tag}"));
    project.sh(&format!("rm -r ../{tag}/.evidence"));
    format!("verify {}", project.path(&format!("../{tag}")).display())
}

#[test]
fn after_a_rotation_the_old_keys_releases_verify_and_a_new_one_does_not() {
    let project = Followed::new(&["v1"]);
    let (honest, thief) = (download(&project, "v1"), project.with_same_key("local/project"));
    project.ok("key rotate");
    project.run(&honest).exits(0).says("which is retired; the trust roots keep this release");
    assert_eq!(project.ok("key show")["keys"][0]["retired"], true);

    thief.publish("v2");
    let forged = download(&thief, "v2");
    project.fails(&forged, 1, "KEY_RETIRED");

    // With the forgery at the project's own host, a reader who has the first file learns from the channels.
    project.sh(&format!(
        "rm -r .lexops/store/releases; cp -R {} .lexops/store",
        thief.path(".lexops/store/releases").display()
    ));
    project.fails("fetch v2 --trust-roots ../reader/pinned.json --out ../got", 1, "KEY_RETIRED");
    project.ok("fetch v1 --trust-roots ../reader/pinned.json --out ../got");
    // No later command makes it good unasked.
    project.ok("key rotate");
    project.ok("key retire release-1");
    project.fails(&forged, 1, "KEY_RETIRED");
}

#[test]
fn a_publication_that_was_killed_before_a_rotation_is_finished_after_it() {
    for stop in ["patch", "pointer"] {
        let project = Followed::new(&["v1"]);
        project.stop_before(stop, &project.build("v2"));
        project.ok("key rotate");
        project.publish("v2");
        project.mirror();
        assert_eq!(project.update(), "v2");
    }
}

#[test]
fn a_revoked_key_keeps_only_the_releases_that_are_named() {
    let project = Followed::new(&["v1", "v2", "v3"]);
    let [first, second, third] = ["v1", "v2", "v3"].map(|tag| download(&project, tag));
    project.ok("key rotate");
    // What the rotation has kept does not outlast a revocation.
    assert_eq!(project.ok("key revoke release-1")["releases"].as_array().unwrap().len(), 3);
    project.fails(&first, 1, "KEY_REVOKED");
    project.fails("key revoke release-1 --keep v7", 1, "RELEASE_MISSING");
    project.ok("key revoke release-1 --keep-before 2001-01-01");
    project.fails(&first, 1, "KEY_REVOKED");

    let revoked = project.ok("key revoke release-1 --keep v1 --keep v3");
    assert_eq!(
        revoked["releases"],
        json!([{ "repository": "local/project", "tag": "v2", "current_of": [] }])
    );
    project.run(&first).exits(0).says("which is revoked; the trust roots keep this release");
    project.fails(&second, 1, "KEY_REVOKED");
    project.ok(&third);
    project.mirror();
    assert_eq!(project.update(), "v3");
    assert_eq!(project.ok("key revoke release-1 --keep-before 2999-01-01")["releases"], json!([]));
}

#[test]
fn a_key_that_an_older_lexops_rotated_out_is_retired_on_request() {
    let project = Followed::new(&["v1"]);
    let honest = download(&project, "v1");
    project.write("notes", "a file that was signed apart from any release");
    let sign = "artifact manifest --root . --file notes --manifest m.json --signature m.sig --key-id release-1 --code-commit 1 --keyfile .lexops/keys/release.pem";
    let digest = text(&project.ok(sign)["manifest_sha256"]).to_owned();
    project.ok("key rotate");
    let mut roots = read_json(project.path("trust-roots.json"));
    roots[0] = read_json(project.path("../reader/pinned.json"))[0].take();
    project.write("trust-roots.json", roots.to_string());

    project.run("doctor").says("lexops key retire release-1");
    project.fails("key retire release-2", 2, "USAGE");
    project.ok("key retire release-1");
    project.ok(&honest);
    let verify = "artifact verify --root . --manifest m.json --signature m.sig --trust-roots trust-roots.json";
    project.fails(verify, 1, "KEY_RETIRED");
    project.ok(&format!("key retire release-1 --keep {digest}"));
    project.ok(verify);
}

#[test]
fn a_fleets_indexes_outlast_a_rotation() {
    let example = Example::staged();
    let tag = text(&example.ok(PUBLISH)["tag"]).to_owned();
    example.ok("key rotate");
    // An index has three manifests.
    assert_eq!(read_json(example.path("trust-roots.json"))[0]["kept"].as_array().unwrap().len(), 3);
    example.ok(&format!("fetch {tag} --out ../got"));
    example.ok("verify ../got");
}
