//! Part of a tree, a folder that goes from one tree to another, and what `verify` sees in it.

use serde_json::json;

use super::*;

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
    sandbox.fails("fetch v1 --out part --only nothing", 1, "NO_MATCH");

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
    sandbox.run("verify good").exits(0).says("pkg/.DS_Store is hidden");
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
