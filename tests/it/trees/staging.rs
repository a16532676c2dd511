//! `stage files`, `publish files --staged` and their `cleanup`.

use serde_json::json;

use super::*;

const STAGE: &str = "stage files dist --tag v1";

/// Gives the command that publishes what it has staged, and the start of the blobs' names.
#[track_caller]
fn stage(sandbox: &Sandbox, line: &str) -> (String, String) {
    let staged = sandbox.ok(line);
    let publish =
        format!("publish files --staged {} --tag {}", text(&staged["pin"]), text(&staged["tag"]));
    (publish, format!("{}/", text(&staged["staging_prefix"])))
}

#[test]
fn a_builder_with_no_key_hands_a_tree_over_with_one_value() {
    let sandbox = project();
    write_awkward(&sandbox);
    write_many(&sandbox);
    sandbox.sh("mv .lexops/keys ../keys");
    let (publish, _) = stage(&sandbox, STAGE);
    sandbox.run(STAGE).exits(0).says(&format!("lexops {publish}"));
    assert_eq!(sandbox.ok(STAGE)["changed"], json!([]));
    sandbox.run("status").exits(0).says("lexops publish files --staged PIN --tag v1");
    sandbox.fails("cleanup", 1, "RELEASE_MISSING").says("--staged PIN");

    sandbox.sh("mv ../keys .lexops/keys; mv dist ../built");
    assert_eq!(sandbox.ok(&format!("{publish} --dry-run"))["files"].as_array().unwrap().len(), 125);
    sandbox.run(&publish).exits(0).says("lexops cleanup --tag v1");
    assert_comes_back(&sandbox, "v1", "../built");
    assert_eq!(sandbox.ok("status")["staged"][0]["next"], "lexops cleanup --tag v1");
    assert_ne!(sandbox.ok("cleanup")["deleted"], json!([]));
    assert_eq!(sandbox.blob_names("staging/"), [""; 0]);

    // Each of the three is safe to repeat once the staged copy is gone.
    for line in [
        "stage files ../built --tag v1",
        &publish,
        "cleanup --tag v1",
        "publish files ../built --tag v1",
    ] {
        assert_eq!(sandbox.ok(line)["changed"], json!([]), "{line}");
    }
    sandbox.write("../built/README.md", "other");
    sandbox.fails("stage files ../built --tag v1", 4, "RELEASE_DIFFERS");
}

#[test]
fn a_staged_byte_that_changes_leaves_nothing_signed_and_staging_again_mends_it() {
    let sandbox = project();
    write_awkward(&sandbox);
    write_many(&sandbox);
    let (publish, prefix) = stage(&sandbox, STAGE);
    for name in ["README.md", "weights.bin.part-002", "release.pack-001", "release.tree.json"] {
        let file = sandbox.blob_file(&format!("{prefix}{name}")).unwrap();
        let mut bytes = sandbox.read(&file);
        bytes[3] ^= 1;
        sandbox.write(&file, bytes);
        sandbox.run(&publish).exits(1).says(name).says("stage files --replace");
        assert_nothing_signed(&sandbox);
        assert_eq!(
            sandbox.ok(&format!("{STAGE} --replace"))["changed"],
            json!([format!("staged {prefix}{name}")])
        );
    }
    sandbox.blobs_sql("DELETE FROM blobs WHERE name LIKE '%part-003'");
    sandbox.fails(&publish, 1, "FILE_MISSING");
    sandbox.ok(STAGE);
    sandbox.ok(&publish);
    assert_comes_back(&sandbox, "v1", "dist");
}

#[test]
fn a_wrong_pin_leaves_nothing_signed() {
    let sandbox = project();
    write_awkward(&sandbox);
    let (publish, prefix) = stage(&sandbox, STAGE);
    let pin = prefix.rsplit('/').nth(1).unwrap();
    let said =
        sandbox.fails(&publish.replace(pin, &"0".repeat(64)), 1, "STAGING_EMPTY").says(&pin[..12]);
    assert!(!said.stdout.contains(pin), "a pin must come from the builder");
    sandbox.fails(&publish.replace("v1", "v2"), 1, "STAGING_EMPTY").says("staging has v1");
    sandbox.fails(&format!("{publish} --hidden"), 2, "USAGE");

    // Whoever can write staging moves a whole other tree under the pin.
    sandbox.write("dist/README.md", "evil");
    let (_, other) = stage(&sandbox, STAGE);
    sandbox.blobs_sql(&format!(
        "DELETE FROM blobs WHERE name LIKE '{prefix}%'; UPDATE blobs SET name = replace(name, '{other}', '{prefix}')"
    ));
    sandbox.fails(&publish, 1, "MISMATCH").says("the pin");
    assert_nothing_signed(&sandbox);
}

#[test]
fn the_names_of_the_assets_are_not_taken_from_staging() {
    let sandbox = project();
    sandbox.write("dist/tool-linux", "linux");
    let (publish, prefix) = stage(&sandbox, STAGE);
    let document =
        String::from_utf8(sandbox.blob(&format!("{prefix}release.tree.json")).unwrap()).unwrap();
    let renamed = document.replace(r#""name":"tool-linux""#, r#""name":"tool-windows.exe""#);
    sandbox.put_blob(&format!("{prefix}release.tree.json"), renamed);
    sandbox.put_blob(&format!("{prefix}tool-windows.exe"), "linux");
    assert_eq!(payload(&sandbox.ok(&publish)), ["tool-linux"]);
    sandbox.fails("cleanup", 1, "STAGING_FOREIGN");
    assert_eq!(sandbox.blob_names("staging/").len(), 3);
}

#[test]
fn cleanup_deletes_only_what_it_has_read_back_or_was_told_to() {
    let sandbox = project();
    sandbox.write("dist/tool", "first");
    let (_, first) = stage(&sandbox, STAGE);
    sandbox.write("dist/tool", "second");
    let (publish, second) = stage(&sandbox, STAGE);
    let discard =
        |prefix: &str| format!("cleanup --tag v1 --staged {}", prefix.rsplit('/').nth(1).unwrap());

    // Another machine needs them to finish the release.
    sandbox.stop_before("draft", &publish);
    sandbox.fails(&discard(&second), 4, "STAGING_IN_USE");
    sandbox.forget_local_state();
    let url = sandbox.ok(&publish)["url"].clone();

    let public = format!("{}/tool", text(&url));
    fs_err::write(&public, "SECOND").unwrap();
    sandbox.fails("cleanup", 1, "MISMATCH");
    assert_eq!(sandbox.blob_names("staging/").len(), 4);
    fs_err::write(&public, "second").unwrap();
    sandbox.run("cleanup").exits(0).says(&discard(&first));
    assert_eq!((sandbox.blob_names(&first).len(), sandbox.blob_names(&second).len()), (2, 0));
    sandbox.ok(&discard(&first));
    sandbox.run("cleanup").exits(0).says("Nothing is staged");
}

#[test]
fn the_signature_names_the_builders_commit_if_the_publishers_history_has_it() {
    let sandbox = project();
    let commit = || {
        sandbox.sh("git add lexops.toml; git commit -q --allow-empty -m $(git rev-list --all --count); git rev-parse HEAD")
    };
    sandbox.sh("git init -q");
    sandbox.write("dist/tool", "tool");
    let built = commit();
    let (publish, _) = stage(&sandbox, STAGE);
    commit();
    let published = sandbox.ok(&publish);
    assert_eq!((&published["commit"], &published["dirty_checkout"]), (&json!(built), &json!(null)));

    // A commit that only the builder has is no part of the project.
    let unmerged = commit();
    let (publish, _) = stage(&sandbox, "stage files dist --tag v2");
    sandbox.sh("git reset -q --hard HEAD~1");
    sandbox.fails(&publish, 1, "TAG_NOT_AT_HEAD").says(&unmerged);

    sandbox.sh("echo '# changed' >>lexops.toml");
    sandbox.fails("stage files dist --tag v2", 1, "CHECKOUT_DIRTY");
    sandbox.ok("stage files dist --tag v2 --allow-dirty");
    let head = sandbox.sh("git checkout -q .; git rev-parse HEAD");
    assert_eq!(sandbox.ok(&publish)["dirty_checkout"], head);
}

#[test]
fn a_project_with_no_blob_store_is_told_so_before_anything_is_read() {
    let sandbox = project();
    sandbox.configure("blobs.kind", r#""none""#);
    sandbox.fails("stage files absent --tag v1", 2, "NO_BLOB_STORE");
}
