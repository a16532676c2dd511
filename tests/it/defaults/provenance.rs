//! What is signed is true, and a dry run shows it first.

use base64::{Engine, engine::general_purpose::STANDARD};
use expect_test::expect;
use serde_json::{Value, json};

use super::{project, publish, published};
use crate::support::{Sandbox, Tool, read_json, sha256, text};

#[test]
fn changed_tracked_files_are_refused_before_anything_is_written() {
    let sandbox = project();
    let head = sandbox.sh("git rev-parse HEAD");
    for (change, file) in [
        ("echo two > source.txt", "source.txt"),
        ("rm source.txt", "source.txt"),
        ("echo new > 'new file'; git add 'new file'", "new file"),
        ("git update-index --assume-unchanged source.txt; echo two > source.txt", "source.txt"),
    ] {
        sandbox.sh(change);
        for flags in ["", " --dry-run"] {
            sandbox.fails(&(publish("v1") + flags), 1, "CHECKOUT_DIRTY").says(file).says(&head);
        }
        sandbox.sh("git update-index --no-assume-unchanged source.txt; git reset -q --hard");
    }
    assert_eq!(sandbox.remote_state(), [""; 0]);
    sandbox.sh("echo scratch > untracked.txt; touch source.txt");
    assert_eq!(sandbox.ok(&publish("v1 --allow-dirty"))["dirty_checkout"], Value::Null);
}

#[test]
fn a_tag_that_is_not_at_the_head_is_refused_with_both_commits() {
    let sandbox = project();
    let first = sandbox.sh("git tag -a v1 -m v1; git rev-parse HEAD");
    sandbox.stop_after_tag(&publish("v2"));
    sandbox.ok("abandon");
    let head = sandbox.sh("git commit -q --allow-empty -m two; git rev-parse HEAD");
    for (tag, place) in [("v1", "of this checkout"), ("v2", "of the release host")] {
        sandbox.fails(&publish(tag), 1, "TAG_NOT_AT_HEAD").says(place).says(&first).says(&head);
    }
    assert_eq!(sandbox.public_tags(), [""; 0]);
    sandbox.sh(&format!("git checkout -q {first}"));
    assert_eq!(sandbox.ok(&publish("v2"))["commit"], first);
}

#[test]
fn allow_dirty_is_recorded_in_the_manifest_and_in_the_provenance() {
    let sandbox = project();
    let tagged = sandbox.sh("git tag v1; git rev-parse HEAD");
    let head = sandbox.sh("git commit -q --allow-empty -m two; git rev-parse HEAD");
    let release = sandbox.ok(&publish("v1 --allow-dirty"));
    assert_eq!(json!([release["commit"], release["dirty_checkout"]]), json!([tagged, head]));

    sandbox.ok("fetch v1 --out ../v1");
    sandbox
        .run("verify ../v1")
        .exits(0)
        .says("not checked that the tagged commit made these files");
    assert_eq!(
        read_json(sandbox.path("../v1/release.manifest.json"))["sources"]["dirty_checkout"],
        head
    );
    let payload = read_json(sandbox.path("../v1/release.intoto.jsonl"))["payload"].take();
    let statement: Value =
        serde_json::from_slice(&STANDARD.decode(text(&payload)).unwrap()).unwrap();
    let source = &statement["predicate"]["buildDefinition"]["resolvedDependencies"][0];
    assert_eq!(
        json!([source["digest"]["gitCommit"], source["annotations"]]),
        json!([head, { "dirty": true }])
    );
    sandbox.ok("reproduce v1");
}

#[test]
fn a_sealed_or_public_release_is_finished_from_any_checkout() {
    let sandbox = project();
    let head = sandbox.sh("git rev-parse HEAD");
    for (tag, stop) in [("v1", "draft"), ("v2", "patch"), ("v3", "pointer")] {
        sandbox.stop_before(stop, &publish(tag));
    }
    sandbox.sh("git commit -q --allow-empty -m later; echo edited > source.txt");
    for tag in ["v1", "v2", "v3"] {
        assert_eq!(sandbox.ok(&format!("{} --dry-run", publish(tag)))["commit"], head);
        let release = sandbox.ok(&publish(tag));
        assert_eq!(json!([release["commit"], release["dirty_checkout"]]), json!([head, null]));
    }
}

#[test]
fn a_full_ref_is_no_tag() {
    let sandbox = project();
    sandbox.fails(&publish("refs/tags/v3.0.0"), 2, "USAGE").says("--tag v3.0.0");
    for slip in ["refs/heads/main", "HEAD"] {
        sandbox.fails(&publish(slip), 2, "USAGE");
    }
    assert_eq!(sandbox.remote_state(), [""; 0]);
}

#[test]
fn a_rerun_that_asks_for_another_listing_is_a_conflict() {
    let sandbox = project();
    let line = publish("v1 --notes-file notes.md");
    sandbox.write("notes.md", "First.\n");
    sandbox.ok(&line);
    sandbox.ok(&line);
    sandbox.ok(&publish("v1"));
    sandbox.fails(&publish("v1 --prerelease --channel stable"), 4, "RELEASE_DIFFERS");
    sandbox.write("notes.md", "Second.\n");
    sandbox.fails(&line, 4, "RELEASE_DIFFERS").says("Second.").says("First.");
}

#[test]
fn a_dry_run_shows_the_commit_the_files_and_the_channel_before_and_after() {
    let sandbox = published(&["v2.0.0"]);
    sandbox.write("dist/.DS_Store", "junk");
    let before = sandbox.remote_state();
    sandbox.run(&publish("v2.1.0 --dry-run")).exits(0).prints(expect![[r#"
        Left out: .DS_Store (hidden)
        Would publish v2.1.0 in local/project
          commit    <1>
          file      tool.txt, 6 bytes, sha256 <2>
          channel   stable
          before    v2.0.0
          after     v2.1.0
          passed    the release host, the signing key, the earlier releases, the files
          unchecked the signatures, the upload, the public release; a dry run stops before them
        Nothing was signed or changed.
    "#]]);
    let plan = |tag| sandbox.ok(&format!("{} --dry-run", publish(tag)));
    let movement = |tag| ["channel", "before", "after"].map(|member| plan(tag)[member].take());
    assert_eq!(json!(movement("v1.9.1")), json!(["stable", "v2.0.0", "v2.0.0"]));
    assert_eq!(json!(movement("v3.0.0-rc.1")), json!(["prerelease", null, "v3.0.0-rc.1"]));
    assert_eq!(plan("v2.1.0")["commit"], sandbox.sh("git rev-parse HEAD"));
    assert_eq!(
        plan("v2.1.0")["files"],
        json!([{ "name": "tool.txt", "size": 6, "sha256": sha256("v2.0.0") }])
    );
    assert_eq!(sandbox.remote_state(), before);

    sandbox.stop_before("pointer", &publish("v2.1.0"));
    assert_eq!(json!(movement("v2.1.0")), json!(["stable", "v2.0.0", "v2.1.0"]));
    sandbox.stop_before("draft", &publish("v2.2.0"));
    sandbox.write("dist/tool.txt", "rebuilt");
    sandbox.fails(&publish("v2.2.0 --dry-run"), 4, "SEALED_DIFFERENTLY");
}

#[test]
fn several_builds_make_one_release_unless_a_name_has_two_meanings() {
    let sandbox = project();
    sandbox
        .sh("mkdir a b; echo same | tee a/LICENSE > b/LICENSE; echo a > a/linux; echo b > b/macos");
    assert_eq!(sandbox.ok("publish files a b --tag v1")["assets"].as_array().unwrap().len(), 8);
    sandbox.sh("echo other > b/linux");
    sandbox.fails("publish files a b --tag v2", 1, "NAME_TAKEN").says("a/linux and b/linux differ");
}

#[test]
fn a_sha256_repository_publishes_where_the_host_can_hold_it() {
    let start = "rm -rf .git; git init -q --object-format=sha256; git add .; git commit -qm one; git rev-parse HEAD";
    let sandbox = Sandbox::new();
    sandbox.ok("init");
    sandbox.write("dist/tool.txt", "tool");
    let head = sandbox.sh(start);
    assert_eq!(head.len(), 64);
    sandbox.stop_before("patch", &publish("v1"));
    sandbox.ok(&publish("v1"));
    sandbox.ok("fetch v1 --out ../v1");
    assert_eq!(sandbox.ok("verify ../v1")["commit"], head);
    sandbox.ok("history");

    let tool = Tool::new();
    tool.sh(start);
    tool.fails(Tool::PUBLISH, 2, "CONFIG_INVALID").says("GitHub holds only SHA-1 repositories");
}
