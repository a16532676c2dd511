//! The keys and the embedded store survive git, and a project knows when its store is not there.

use super::{KEY, project, publish, published};
use crate::support::Sandbox;

#[test]
fn git_clean_deletes_neither_a_key_nor_a_release() {
    let sandbox = published(&["v1"]);
    sandbox.ok("key rotate");
    sandbox.sh("git commit -qam rotated; git clean -xdfq; git stash -aq; git clean -Xdfq");
    assert_eq!(
        sandbox.sh("ls .lexops/keys | xargs; git status --short"),
        "release-2.pem release.pem trust-roots.json"
    );
    sandbox.ok("fetch v1 --out dist");
    sandbox.sh("rm dist/SHA256SUMS dist/release.*");
    assert_eq!(sandbox.ok(&publish("v2"))["pointer"]["state"], "moved");
}

#[test]
fn a_project_that_was_never_committed_comes_back_after_git_clean() {
    let sandbox = Sandbox::new();
    sandbox.ok("init");
    sandbox.write("dist/tool.txt", "tool");
    sandbox.ok(&publish("v1"));
    let before = ["lexops.toml", "trust-roots.json", KEY].map(|file| sandbox.text(file));
    sandbox.sh("git init -q; git clean -xdfq; test ! -e lexops.toml");
    sandbox.ok("init");
    assert_eq!(["lexops.toml", "trust-roots.json", KEY].map(|file| sandbox.text(file)), before);
    sandbox.ok("fetch v1 --out ../v1");
}

#[test]
fn a_revoked_key_stays_revoked_when_git_clean_takes_the_trust_roots() {
    let sandbox = Sandbox::new();
    for line in ["init", "key revoke release-1", "key rotate"] {
        sandbox.ok(line);
    }
    let roots = sandbox.text("trust-roots.json");
    sandbox.sh("git init -q; git clean -xdfq; mkdir dist; echo tool > dist/tool.txt");
    sandbox.run(&publish("v1")).exits(2).says("git restore");
    sandbox.run("init").exits(0).says("lexops key rotate");
    assert_eq!(sandbox.text("trust-roots.json"), roots);
    sandbox.fails(&publish("v1"), 1, "KEY_REVOKED");
    assert_eq!(sandbox.ok("key rotate")["key_id"], "release-2");
    sandbox.ok(&publish("v1"));
}

#[test]
fn a_store_in_another_ignored_folder_survives_too() {
    let sandbox = project();
    sandbox.configure("releases.path", r#""out/releases""#);
    sandbox.sh("echo /out >> .gitignore; git commit -qam elsewhere");
    sandbox.ok(&publish("v1"));
    sandbox.sh("git clean -xdfq");
    sandbox.ok("fetch v1 --out ../v1");
}

#[test]
fn a_clone_says_that_the_store_is_missing_and_signs_nothing() {
    let sandbox = published(&["v1.0.0"]);
    sandbox.sh(&format!("git clone -q . ../clone; cd ../clone; mkdir dist .lexops/keys; echo other > dist/tool.txt; cp ../project/{KEY} {KEY}"));
    let in_clone = |line: &str| format!("-C ../clone {line}");
    sandbox.ok(&in_clone("init"));
    for line in [
        &publish("v1.0.0"),
        &publish("v2 --dry-run"),
        "status",
        "history",
        "pointer show",
        "fetch v1.0.0 --out got",
    ] {
        sandbox.fails(&in_clone(line), 2, "STORE_MISSING").says("lexops init --new-store");
    }
    sandbox.run(&in_clone("doctor")).exits(1).says("store is not at");

    sandbox.sh("cp -r .lexops/store ../clone/.lexops");
    sandbox.fails(&in_clone(&publish("v1.0.0")), 4, "RELEASE_DIFFERS");

    sandbox.sh("rm -r ../clone/.lexops/store");
    sandbox.ok(&in_clone("init --new-store"));
    sandbox.sh("git -C ../clone commit -qam anew; git pull -q ../clone");
    sandbox.ok(&in_clone(&publish("v1.0.0")));
    sandbox.fails("status", 2, "STORE_MISSING").says("is not the store that `store_id`");
}

#[test]
fn a_part_of_the_store_that_has_vanished_is_not_begun_again() {
    let sandbox = project();
    sandbox.configure("releases.path", r#""../mounted""#);
    sandbox.sh("git commit -qam mounted");
    sandbox.ok(&publish("v1"));
    sandbox.sh("mv ../mounted ../unmounted");
    sandbox.fails(&publish("v1"), 2, "STORE_MISSING").says("mounted");
    sandbox.sh("mv ../unmounted ../mounted; rm -r .lexops/store/blobs");
    sandbox.fails(&publish("v2"), 2, "STORE_MISSING").says("blobs");
}
