//! Part of a tree, a folder that goes from one tree to another, and what `verify` sees in it.

use lexops_peers::Fault;
use serde_json::json;

use super::*;
use crate::support::{Tool, wait_until};

const FOLLOW: &str = "fetch --channel stable --out app";

#[test]
fn only_gets_a_subset_and_verify_takes_the_same_patterns() {
    let sandbox = project();
    write_awkward(&sandbox);
    write_many(&sandbox);
    sandbox.ok(PUBLISH);
    let only = "--only bin --only data/11.txt --only *.bin --only logs";
    sandbox.ok(&format!("fetch v1 --out part {only}"));
    let paths = Vec::from_iter(picture(&sandbox.path("part")).into_keys());
    assert_eq!(paths, ["bin", "bin/run", "data", "data/11.txt", "logs", "weights.bin"]);
    sandbox
        .run(&format!("verify part {only}"))
        .exits(0)
        .says("what --only leaves out")
        .says("and 102 more");
    sandbox.fails("verify part", 1, "FILE_MISSING").says("--only");
    sandbox.fails("fetch v1 --out part --only typo", 1, "NO_MATCH");
    sandbox.fails("verify part --only typo", 1, "NO_MATCH");

    assert_eq!(strings(&sandbox.ok("fetch v1 --out part")["downloaded"]).len(), 122);
    assert_same(&sandbox, "dist", "part");
}

#[test]
fn verify_refuses_any_change_to_a_fetched_tree() {
    let sandbox = project();
    write_awkward(&sandbox);
    sandbox.ok(&format!("{PUBLISH} --model"));
    sandbox.ok("fetch v1 --out good");
    for (script, code, words) in [
        (
            "printf X | dd of=weights.bin bs=1 seek=1500 conv=notrunc status=none",
            "MISMATCH",
            "weights.bin",
        ),
        ("echo 'import evil' >pkg/__init__.py", "MISMATCH", "pkg/__init__.py"),
        ("touch pkg/evil.py", "FILE_UNLISTED", "pkg/evil.py"),
        ("touch logs/evil", "FILE_UNLISTED", "logs/evil"),
        ("mkdir extra", "FILE_UNLISTED", "extra"),
        ("rm pkg/__init__.py", "FILE_MISSING", "pkg/__init__.py"),
        ("rmdir logs", "FILE_MISSING", "logs"),
        ("chmod -x bin/run", "MISMATCH", "being executable"),
        ("rm -r bin; ln -s ../good/bin bin", "PATH_UNSAFE", "where the release has a folder"),
        ("ln -sf ../good/README.md README.md", "PATH_UNSAFE", "leads out"),
        ("sed -i s/README/readme/ release.tree.json", "MISMATCH", "release.tree.json"),
        ("rm release.tree.json", "FILE_MISSING", "release.tree.json"),
        ("sed -i 1d SHA256SUMS", "MISMATCH", "SHA256SUMS"),
        ("rm model.sig", "FILE_MISSING", "model.sig"),
        ("sed -i s/hint/tint/ release.sigstore.json", "MISMATCH", "release.sigstore.json"),
    ] {
        sandbox.sh(&format!("rm -rf bad; cp -a good bad; cd bad; {script}"));
        sandbox.fails("verify bad", 1, code).says(words);
    }
    sandbox.sh("chmod +x good/README.md; touch good/pkg/.DS_Store");
    sandbox
        .run("verify good")
        .exits(0)
        .says("pkg/.DS_Store is hidden")
        .says("who made these executable");
}

#[test]
fn a_flat_release_that_a_browser_downloads_verifies_without_its_executable_bit() {
    let sandbox = project();
    sandbox.sh("mkdir dist; echo tool >dist/tool; chmod +x dist/tool");
    let url = sandbox.ok(PUBLISH)["url"].clone();
    sandbox.run(&format!("verify {}", text(&url))).exits(0).says("not checked the executable bit");
}

#[test]
fn an_update_changes_only_what_differs_and_keeps_the_users_own_files() {
    let sandbox = project();
    write_awkward(&sandbox);
    sandbox.ok(PUBLISH);
    sandbox.ok(FOLLOW);
    sandbox.sh("mkdir app/venv; touch app/venv/mine app/docs/mine");
    sandbox.sh("cd dist; rm -r docs pkg logs README.md; mkdir README.md; echo a >README.md/a; echo b >pkg; chmod -x bin/run; chmod +x weights.bin");
    sandbox.ok("publish files dist --tag v2");

    let update = sandbox.ok(FOLLOW);
    let downloaded =
        Vec::from_iter(strings(&update["downloaded"]).into_iter().filter(|it| !ADDED.contains(it)));
    assert_eq!(downloaded, ["README.md/a", "pkg"]);
    assert_eq!(update["removed"], json!(["README.md", "docs/my notes~é.md", "pkg/__init__.py"]));
    assert_eq!(update["left_alone"], json!(["docs/mine", "venv"]));
    sandbox.sh("rm -r app/venv app/docs/mine; rmdir app/docs");
    assert_same(&sandbox, "dist", "app");
    assert_eq!(sandbox.ok(FOLLOW)["updated"], false);

    sandbox.sh("chmod -x app/weights.bin");
    sandbox.ok(FOLLOW);
    sandbox.ok("verify app");
}

#[test]
fn nothing_is_written_through_a_link_or_over_a_file_in_the_output_folder() {
    let sandbox = project();
    write_awkward(&sandbox);
    sandbox.ok(PUBLISH);
    sandbox.sh("mkdir elsewhere; echo mine >elsewhere/run");
    for (script, exit, code) in [
        ("ln -s ../elsewhere out/bin", 1, "PATH_UNSAFE"),
        ("ln -s ../elsewhere out/logs", 1, "PATH_UNSAFE"),
        ("ln -s ../elsewhere out/.lexops-fetch", 1, "PATH_UNSAFE"),
        ("echo mine >out/bin", 2, "FOLDER_IN_USE"),
        ("mkdir -p out/bin/run", 2, "FOLDER_IN_USE"),
    ] {
        sandbox.sh(&format!("rm -rf out; mkdir out; {script}"));
        let before = sandbox.sh("find out elsewhere -ls");
        sandbox.fails("fetch v1 --out out --force", exit, code);
        assert_eq!(sandbox.sh("find out elsewhere -ls"), before, "{script}");
    }
    // A link in place of a file is itself replaced, and only by force.
    sandbox.sh("rm -r out; mkdir -p out/bin; ln -s ../../elsewhere/run out/bin/run");
    sandbox.fails("fetch v1 --out out", 2, "FOLDER_IN_USE");
    sandbox.ok("fetch v1 --out out --force");
    assert_eq!(sandbox.text("elsewhere/run"), "mine\n");
    assert_same(&sandbox, "dist", "out");
}

#[test]
fn a_folder_that_is_to_become_a_file_must_hold_nothing_of_the_users() {
    let sandbox = project();
    sandbox.write("dist/config/a", "a");
    sandbox.ok(PUBLISH);
    sandbox.ok(FOLLOW);
    sandbox.sh("rm -r dist/config; echo b >dist/config; touch app/config/.mine");
    sandbox.ok("publish files dist --tag v2");
    sandbox.fails(FOLLOW, 2, "FOLDER_IN_USE").says("config/.mine");
    sandbox.ok("verify app --tag v1");
}

#[test]
fn an_update_leaves_no_folder_that_verify_would_refuse_and_takes_no_copy_of_the_users() {
    let (sandbox, follow) = (project(), format!("{FOLLOW} --only *.json"));
    sandbox.sh("mkdir -p dist/sub dist/seen; echo a | tee dist/top.json dist/sub/a.json dist/seen/a.json >dist/sub/b.bin");
    for (tag, script) in [
        ("v1", "true"),
        ("v2", "rm dist/sub/a.json; touch app/seen/.DS_Store"),
        ("v3", "rm -r dist/sub dist/seen"),
    ] {
        sandbox.sh(script);
        sandbox.ok(&format!("publish files dist --tag {tag}"));
        assert_eq!(sandbox.ok(&follow)["left_alone"], json!([]));
        sandbox.ok("verify app --only *.json");
    }
    assert!(!sandbox.path("app/sub").exists());
    sandbox.fails("verify app --only typo", 1, "NO_MATCH");

    // It has the name and the bytes of an asset, and no fetch put it there.
    sandbox.sh("mkdir dist/sub; echo c | tee dist/sub/c.json >app/sub--c.json");
    sandbox.ok("publish files dist --tag v4");
    for _ in 0..2 {
        assert_eq!(sandbox.ok(&follow)["left_alone"], json!(["sub--c.json"]));
    }
}

#[test]
fn what_changes_in_the_folder_during_a_download_is_neither_lost_nor_written_through() {
    let tool = Tool::new();
    tool.sh("mkdir elsewhere; echo 1 | tee dist/edited >dist/dropped");
    tool.ok(PUBLISH);
    tool.ok("fetch v1 --out v1");
    tool.sh("cd dist; rm dropped; mkdir new; echo 2 | tee edited added >new/file");
    tool.ok("publish files dist --tag v2");
    let id = tool.github.state().assets.iter().find(|it| it.name == "new--file").unwrap().id;
    let (downloads, pattern) = (&tool.github.downloads, format!("GET /assets/{id}$"));
    for script in
        ["echo mine >edited", "echo mine >added", "echo mine >dropped", "ln -s ../elsewhere new"]
    {
        tool.sh("rm -rf app; cp -a v1 app");
        let (may_go_on, gate) = tokio::sync::watch::channel(false);
        downloads.clear_log();
        downloads.fail(&pattern, 1, Fault::Until(gate));
        let fetch = tool.spawn(&format!("{FOLLOW} --json"));
        wait_until("it downloads", || !downloads.requests(&pattern).is_empty());
        tool.sh(&format!("cd app; {script}"));
        let before = picture(&tool.path("app"));
        may_go_on.send(true).unwrap();
        tool.finish(fetch).fails(4, "FOLDER_BUSY");
        let is_kept = |(path, was): (&String, &String)| {
            path.starts_with('.') || picture(&tool.path("app"))[path] == *was
        };
        assert!(
            before.iter().all(is_kept) && picture(&tool.path("elsewhere")).is_empty(),
            "{script}"
        );
    }
}
