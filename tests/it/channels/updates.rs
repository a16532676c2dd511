//! What an update does to the reader's folder, and what `mirror` does to its own.

use std::time::Duration;

use lexops_peers::{Fault, Server};
use serde_json::json;

use super::Followed;
use crate::support::{shared, wait_until};

const VERIFY: &str = "-C ../reader verify app --trust-roots pinned.json";

fn asked(server: &Server) -> Vec<String> {
    let mut paths = Vec::from_iter(server.log().iter().map(|it| it.path().to_owned()));
    server.clear_log();
    paths.sort();
    paths
}

#[test]
fn an_update_downloads_what_changed_and_removes_only_what_the_earlier_release_put_there() {
    let project = Followed::new(&["v1"]);
    let server = Server::of_folder(project.path("../mirror"));
    let update = project.reading(server.url(), "--channel stable");
    project.ok(&update);
    asked(&server);
    assert_eq!(project.ok(&update)["updated"], false);
    assert_eq!(asked(&server), ["/tuf/2.root.json", "/tuf/timestamp.json"]);

    project.publish("v2");
    assert_eq!(project.mirror()["copied"], json!(["v2"]));
    project.write("../reader/app/settings.toml", "mine");
    let updated = project.ok(&update);
    assert_eq!(
        json!([updated["removed"], updated["left_alone"]]),
        json!([["only-v1"], ["settings.toml"]])
    );
    assert!(!asked(&server).iter().any(|path| path.ends_with("licence")));
    assert_eq!(project.text("../reader/app/settings.toml"), "mine");

    // What the reader has edited is neither removed nor replaced.
    project.publish("v3");
    project.mirror();
    project.sh("cd ../reader/app; echo edited | tee only-v2 tool");
    project.fails(&update, 2, "FOLDER_IN_USE").says("tool");
    assert_eq!(
        project.ok(&format!("{update} --force"))["left_alone"],
        json!(["only-v2", "settings.toml"])
    );
    project.sh("cd ../reader/app; rm only-v2 settings.toml licence");
    assert_eq!(project.ok(&update)["downloaded"], json!(["licence"]));
    project.ok(VERIFY);

    project.sh("mkdir ../mine; echo mine > ../mine/notes");
    project.fails("fetch --out ../mine", 2, "FOLDER_IN_USE");
}

#[test]
fn only_gets_the_matching_assets_and_verify_must_be_told() {
    let project = Followed::new(&["v1"]);
    let files = || project.sh("ls ../reader/app | grep -v -e ^release -e SHA256SUMS | xargs");
    project.ok(&project.reading("../mirror", "--only t*"));
    assert_eq!(files(), "tool");
    project.fails(VERIFY, 1, "FILE_MISSING").says("--only");
    project.run(&format!("{VERIFY} --only t*")).exits(0).says("leaves out: licence, only-v1");
    project.fails(&format!("{VERIFY} --only licence"), 1, "FILE_MISSING");
    project.fails(&project.reading("../mirror", "--only *.exe"), 1, "NO_MATCH").says("only-v1");

    project.update();
    project.publish("v2");
    project.mirror();
    project.ok(&project.reading("../mirror", "--only only-*"));
    assert_eq!(files(), "licence only-v2");
    project.write("../reader/app/licence", "THE SAME IN EVERY RELEASE");
    project.fails(&format!("{VERIFY} --only only-*"), 1, "MISMATCH");
}

#[test]
fn a_folder_passes_between_its_host_and_a_mirror() {
    let project = Followed::new(&["v1"]);
    let from_host = "fetch --trust-roots ../reader/pinned.json --out ../reader/app";
    let has_attestation = || project.path("../reader/app/.evidence/attestation.json").exists();
    project.ok(from_host);
    assert!(project.update() == "v1" && has_attestation());
    project.publish("v2");
    project.mirror();
    assert!(project.update() == "v2" && !has_attestation());
    assert!(project.ok(from_host)["updated"] == false && has_attestation());
    project.ok(VERIFY);
}

/// Every change that an update makes to its folder is one of these calls.
#[test]
fn an_update_that_is_killed_before_any_change_is_finished_and_no_mixed_folder_verifies() {
    let project = Followed::new(&["v1"]);
    let Some(()) = project.can_run(shared::Need::Peer, "strace -o /dev/null true") else { return };
    project.ok("fetch --trust-roots ../reader/pinned.json --out ../reader/app");
    project.publish("v2");
    project.mirror();
    project.publish("v3");
    project.sh("cp -R ../reader/app ../v1");
    project.ok("mirror ../later");

    let mut kills = 0;
    for call in ["rename", "renameat", "renameat2", "unlink", "unlinkat", "mkdir", "rmdir"] {
        for nth in 1.. {
            project.sh("rm -r ../reader/app; cp -R ../v1 ../reader/app");
            let inject = format!("inject=?{call}:signal=KILL:when={nth}");
            let mut strace = project.program("strace");
            strace.args(["-fo", "/dev/null", "-e", &inject, &crate::support::lexops()]);
            if project.output(strace.args(project.reading("../mirror", "").split_whitespace())).exit
                == Some(0)
            {
                break;
            }
            kills += 1;
            let verified = project.run(&format!("{VERIFY} --json"));
            if verified.exit == Some(0) {
                let tag = project.text("../reader/app/tool");
                assert_eq!(verified.json()["tag"], *tag, "{call} {nth}");
                project.sh(&format!("diff -r -x '.*' ../reader/app ../mirror/releases/{tag}"));
            }
            // By the rerun, the channel may have moved again.
            let (from, tag) = if nth % 2 == 0 { ("../mirror", "v2") } else { ("../later", "v3") };
            assert_eq!(
                project.ok(&project.reading(from, ""))["left_alone"],
                json!([]),
                "{call} {nth}"
            );
            project.ok(&format!("{VERIFY} --tag {tag}"));
            assert!(!project.path("../reader/app/.lexops-fetch").exists());
        }
    }
    assert!(kills >= 15, "{kills}");
}

#[test]
fn a_download_that_was_cut_leaves_the_earlier_release_whole() {
    let project = Followed::new(&["v1"]);
    project.update();
    project.publish("v2");
    project.mirror();
    let (server, (done, arrived)) =
        (Server::of_folder(project.path("../mirror")), std::sync::mpsc::channel());
    server.fail("GET /v2/tool", 1, Fault::Withhold(done));
    let mut update = project.spawn(&project.reading(server.url(), ""));
    arrived.recv_timeout(Duration::from_secs(60)).unwrap();
    project.fails(&project.reading("../mirror", ""), 4, "FOLDER_BUSY");
    update.kill().unwrap();
    wait_until("it has ended", || update.try_wait().unwrap().is_some());
    project.ok(&format!("{VERIFY} --tag v1"));
    assert_eq!(project.update(), "v2");
}

#[test]
fn a_mirror_is_mended_can_be_mirrored_and_takes_no_other_folder() {
    let project = Followed::new(&["v1", "v2", "v3"]);
    project.ok("channel withdraw v3 --reason broken");
    project
        .sh("cd ../mirror; echo x > releases/v1/tool; rm -r tuf/targets; echo mine > index.html");
    let mirrored = project.mirror();
    assert_eq!(json!([mirrored["copied"], mirrored["left_out"][0]["tag"]]), json!([["v1"], "v3"]));
    project.ok("verify ../mirror/releases/v1");

    let server = Server::of_folder(project.path("../mirror"));
    project.ok(&format!(
        "-C ../reader mirror second --from {}/ --trust-roots pinned.json",
        server.url()
    ));
    project.sh("diff -r -x '*.snapshot.json' -x '*.targets.json' ../mirror/tuf ../reader/second/tuf; grep mine ../mirror/index.html");
    assert_eq!(project.ok(&project.reading("second", ""))["tag"], "v2");

    project.sh("mkdir -p ../copy ../site/releases; cp -R ../mirror/* ../copy");
    assert_eq!(project.ok("mirror ../copy")["copied"], json!([]));
    project.fails("mirror ../site", 2, "FOLDER_IN_USE");
    project.fails("mirror ../reader/app", 2, "FOLDER_IN_USE");
    project.fails(&project.reading("ftp://127.0.0.1/mirror", ""), 2, "USAGE");
    let secret = server.url().replace("//", "//me:hunter2@") + "/absent?sig=hunter2";
    let ran = project.run(&project.reading(&secret, "--verbose")).exits(1);
    assert!(!ran.stderr.contains("hunter2"), "{}", ran.stderr);
}

#[test]
fn the_history_of_a_mirror_asks_no_host_that_the_reader_has_not_named() {
    let (mut project, github) =
        (Followed::new(&["v1", "v2"]), Server::of_folder("/nowhere".into()));
    project.set("GITHUB_API_URL", github.url());
    let line = "-C ../reader history --from ../mirror --trust-roots pinned.json";
    project.run(line).exits(0).says("published v2").says("add --repo");
    project.fails(&format!("{line} --channel stabel"), 2, "HISTORY_EMPTY");
    project.fails(&format!("{line} --since v2"), 2, "USAGE");
    assert_eq!(asked(&github), [""; 0]);
}
