//! Runs that race, and requests that arrive after their run has been replaced.

use lexops_peers::Fault;
use tokio::sync::watch;

use super::follow;
use crate::support::{BucketProject, wait_until};

/// Holds the next matching request back, until what this gives is called.
fn hold_back<'a>(
    project: &'a BucketProject,
    pattern: &str,
    line: &str,
) -> impl FnOnce() -> crate::support::Ran + use<'a> {
    let (server, (open, gate)) = (&project.s3.server, watch::channel(false));
    server.clear_log();
    server.fail(pattern, 1, Fault::Until(gate));
    // It has a ledger of its own, as on another machine.
    project.sh("mkdir -p ../slow/.lexops; cp -r lexops.toml trust-roots.json dist ../slow; cp -r .lexops/keys ../slow/.lexops");
    let slow = project.spawn(&format!("-C ../slow {line} --json"));
    wait_until("the request is on the way", || !server.requests(pattern).is_empty());
    move || {
        open.send(true).unwrap();
        project.finish(slow)
    }
}

#[test]
fn of_32_racing_processes_each_exits_0_or_4_with_one_release() {
    let Some(project) = BucketProject::new() else { return };
    // Each has a folder and a ledger of its own. Every fourth has other bytes.
    project.sh("for run in $(seq 32); do mkdir -p ../$run/.lexops ../$run/dist; echo $((run % 4 == 0)) >../$run/dist/tool.txt
                cp lexops.toml trust-roots.json ../$run; cp -r .lexops/keys ../$run/.lexops; done");
    let runs = (1..=32)
        .map(|run| project.spawn(&format!("-C ../{run} publish files dist --tag v1 --json")));
    let mut winners = Vec::new();
    for (run, child) in (1..).zip(Vec::from_iter(runs)) {
        match project.finish(child) {
            ran if ran.exit == Some(4) => {}
            ran => winners.push((
                ran.exits(0).json()["manifest_sha256"].take(),
                project.text(&format!("../{run}/dist/tool.txt")),
            )),
        }
    }
    assert!([8, 24].contains(&winners.len()), "all with the winner's bytes succeed: {winners:?}");
    winners.dedup();
    project.assert_published(&[("v1", 6)]);
    let consumer = project.consumer();
    assert_eq!(
        winners,
        [(consumer.ok(&follow(&project))["manifest_sha256"].take(), consumer.text("app/tool.txt"))]
    );
}

#[test]
fn an_upload_that_arrives_after_its_attempt_was_abandoned_changes_no_later_release() {
    let Some(project) = BucketProject::new() else { return };
    let release = hold_back(&project, "PUT tool.txt$", &project.small("v1"));
    project.ok("abandon --tag v1");
    project.write("dist/tool.txt", "mended");
    project.ok("publish files dist --tag v1");

    release().exits(4);
    assert_eq!(project.s3.versions("app/releases/v1/tool.txt").len(), 1);
    project.ok("history");
}

#[test]
fn a_run_that_is_abandoned_while_it_uploads_leaves_nothing_for_a_mirror_to_serve() {
    let Some(project) = BucketProject::new() else { return };
    let release = hold_back(&project, "PUT tool.txt$", &project.small("v1"));
    project.ok("abandon --tag v1");
    release().fails(4, "CLAIM_LOST");
    assert_eq!(project.s3.versions("app/releases/"), [""; 0]);
}

#[test]
fn a_run_that_is_abandoned_while_the_server_copies_leaves_nothing_whatever_stops_it() {
    for is_refused in [false, true] {
        let Some(project) = BucketProject::new() else { return };
        project.small("v1");
        let pin = project.ok("stage files dist --tag v1")["pin"].take();
        let line = format!("publish files --staged {} --tag v1", crate::support::text(&pin));
        let (server, (open, gate)) = (&project.s3.server, watch::channel(false));
        server.fail("PUT /releases/v1/SHA256SUMS", 1, Fault::Until(gate));
        let release = hold_back(&project, "PUT tool.txt?partNumber", &line);
        project.ok("abandon --tag v1");
        open.send(true).unwrap();
        wait_until("a late file is there", || {
            !project.s3.keys("app/releases/v1/SHA256SUMS").is_empty()
        });
        if is_refused {
            server.fail("POST tool.txt?uploads", u32::MAX, Fault::status(503));
        }
        release().exits(if is_refused { 5 } else { 4 });
        assert_eq!([project.s3.versions("app/releases/"), project.s3.uploads()], [[""; 0]; 2]);
    }
}

#[test]
fn a_delete_that_arrives_after_a_later_attempt_has_taken_the_file_up_changes_nothing() {
    let Some(project) = BucketProject::new() else { return };
    project.s3.server.fail("PUT release.manifest.sig", u32::MAX, Fault::status(503));
    project.write("dist/large.txt", "It goes first. ".repeat(1000));
    project.run(&project.small("v1")).exits(5);
    project.s3.server.heal();
    wait_until("the file is there", || !project.s3.keys("app/releases/v1/large").is_empty());

    let release = hold_back(&project, "DELETE large.txt", "abandon --tag v1");
    project.ok(&project.small("v1"));
    release().exits(0);
    project.ok("history");
    project.consumer().ok(&follow(&project));
}

#[test]
fn a_file_that_is_deleted_just_before_it_is_locked_is_uploaded_again() {
    let Some(project) = BucketProject::new() else { return };
    let release = hold_back(&project, "PUT tool.txt?retention", &project.small("v1"));
    let id = project
        .s3
        .direct("GET", "?prefix=app/releases/v1/tool.txt&versions=", &[], "")
        .all("VersionId")
        .remove(0);
    assert_eq!(
        project
            .s3
            .direct("DELETE", &format!("/app/releases/v1/tool.txt?versionId={id}"), &[], "")
            .status,
        204
    );
    release().exits(0);
    project.assert_published(&[("v1", 6)]);
}

#[test]
fn a_staged_file_that_is_replaced_after_its_check_is_not_the_one_that_is_copied() {
    let Some(project) = BucketProject::new() else { return };
    project.small("v1");
    let pin = project.ok("stage files dist --tag v1")["pin"].take();
    let line = format!("publish files --staged {} --tag v1", crate::support::text(&pin));
    let release = hold_back(&project, "PUT tool.txt?partNumber", &line);
    let staged =
        project.s3.keys("app/staging/_files/").into_iter().find(|it| it.ends_with("tool.txt"));
    project.s3.direct("PUT", &format!("/{}", staged.unwrap()), &[], "v2");
    release().exits(0);
    assert_eq!(project.s3.direct("GET", "/app/releases/v1/tool.txt", &[], "").body, b"v1");
}
