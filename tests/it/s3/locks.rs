//! Object Lock protects a version and not a name.

use base64::{Engine, engine::general_purpose::STANDARD};
use expect_test::expect;
use jiff::Timestamp;
use lexops_peers::{Fault, S3};
use serde_json::json;

use super::{follow, tags, verdicts};
use crate::support::{BucketProject, sha256, text};

const FILE: &str = "/app/releases/v1/tool.txt";
const RECORD: &str = "/app/published/v1.json";
const BYPASS: (&str, &str) = ("x-amz-bypass-governance-retention", "true");

fn locked_version(project: &BucketProject) -> String {
    let record = project.s3.json(&RECORD[1..]);
    format!("{FILE}?versionId={}", text(&record["assets"]["tool.txt"]["version_id"]))
}

/// The mode of an object's lock, and the days that it has left.
fn lock_of(project: &BucketProject, target: &str) -> (String, i64) {
    let headers = project.s3.direct("HEAD", target, &[], "").headers;
    let header =
        |name: &str| headers[format!("x-amz-object-lock-{name}")].to_str().unwrap().to_owned();
    let until: Timestamp = header("retain-until-date").parse().unwrap();
    (header("mode"), (until.duration_since(Timestamp::now()).as_hours() + 1) / 24)
}

fn set_default_retention(s3: &S3, mode: &str, days: u32) {
    let rule = format!(
        "<ObjectLockConfiguration><ObjectLockEnabled>Enabled</ObjectLockEnabled><Rule><DefaultRetention>\
         <Mode>{mode}</Mode><Days>{days}</Days></DefaultRetention></Rule></ObjectLockConfiguration>"
    );
    assert_eq!(s3.direct("PUT", "?object-lock=", &[], &rule).status, 200);
}

/// Runs a publication until its files are uploaded, and no further.
fn stop_before_locking(project: &BucketProject, line: &str) {
    let mut has_uploaded = false;
    project.s3.server.intercept(move |request| {
        has_uploaded |= request.matches("PUT /releases/");
        (has_uploaded && request.matches("PUT publication-runs")).then(|| Fault::status(503))
    });
    project.run(line).exits(5);
    project.s3.server.heal();
    project.expire_claims();
}

pub(super) fn survives_plain_writes(project: &BucketProject) {
    let line = project.small("v1");
    project.ok(&line);
    // The second has the size of the true file.
    for (method, body, code, repair) in [
        ("PUT", "other bytes", "DOCUMENT_TOO_LARGE", "repair v1"),
        ("PUT", "v2", "MISMATCH", &*line),
        ("DELETE", "", "FILE_MISSING", "repair v1"),
    ] {
        assert!(project.s3.direct(method, FILE, &[], body).status < 300);
        project.ok("fetch --out out");
        assert_eq!(project.text("out/tool.txt"), "v1");
        project.sh("rm -r out");
        let consumer = project.consumer();
        consumer.fails(&follow(project), 1, code);
        assert!(!consumer.path("app/tool.txt").exists());
        let history = project.run("history --json").exits(1).says("lexops repair v1").json();
        assert_eq!(
            (&history["problems"][0]["kind"], tags(&history)),
            (&json!("altered"), vec!["v1"])
        );

        project.ok(repair);
        project.ok("history");
        consumer.ok(&follow(project));
        assert_eq!(project.ok("repair v1")["restored"], json!([]));
    }
}

#[test]
fn after_a_plain_put_or_delete_fetch_gives_the_locked_bytes_or_refuses_and_history_reports_it() {
    let Some(project) = BucketProject::new() else { return };
    survives_plain_writes(&project);
    project.s3.direct("DELETE", FILE, &[], "");
    project.run("history").exits(1).says("overwritten or deleted tool.txt");
    project.run("status --strict").exits(1).says("lexops repair v1 --repo local/project");
    assert_eq!(verdicts(&project.run("doctor --json").exits(1).json(), "current"), ["fail"]);
    project.ok("board export");
    assert!(project.text("board.html").contains("<span>repair</span> <span>v1</span>"));
    project.run("repair v1").exits(0).prints(expect![[r#"
        Verified v1, and put back tool.txt
    "#]]);
}

#[test]
fn a_record_that_is_hidden_or_overwritten_still_holds_its_tag() {
    let Some(project) = BucketProject::new() else { return };
    let manifest = project.ok(&project.small("v1"))["manifest_sha256"].take();
    project.s3.direct("DELETE", "/app/publication-runs/_files/local/project/v1.json", &[], "");
    project.write("dist/tool.txt", "other bytes");
    for (method, body) in [("DELETE", ""), ("PUT", "{}")] {
        project.s3.direct(method, RECORD, &[], body);
        project.fails("publish files dist --tag v1", 4, "RELEASE_DIFFERS");
        assert_eq!(project.ok("fetch v1 --out out")["manifest_sha256"], manifest);
    }
}

#[test]
fn by_default_a_release_cannot_be_deleted_except_by_an_administrator_who_means_it() {
    let Some(project) = BucketProject::new() else { return };
    // The defaults themselves, and not what `init` has written.
    ["releases.lock_mode", "releases.lock_days"].iter().for_each(|key| project.configure(key, ""));
    project.ok(&project.small("v1"));
    for key in project.s3.keys("app/releases/").into_iter().chain([RECORD[1..].to_owned()]) {
        assert_eq!(lock_of(&project, &format!("/{key}")), ("GOVERNANCE".to_owned(), 3650));
    }
    let version = locked_version(&project);
    assert_eq!(project.s3.direct("DELETE", &version, &[], "").status, 400);
    assert_eq!(project.s3.direct("DELETE", &version, &[BYPASS], "").status, 204);
    project.fails("fetch v1 --out out", 1, "FILE_MISSING");
    assert_eq!(project.run("history --json").exits(1).json()["unverified"][0]["tag"], "v1");
}

#[test]
fn the_configured_lock_is_used_and_a_buckets_own_is_never_weakened() {
    for (default, mode, days, expected) in [
        (None, "COMPLIANCE", 2, ("COMPLIANCE", 2)),
        (Some(("GOVERNANCE", 1)), "governance", 5, ("GOVERNANCE", 5)),
        (Some(("GOVERNANCE", 9)), "governance", 5, ("GOVERNANCE", 9)),
    ] {
        let Some(project) = BucketProject::new() else { return };
        default.iter().for_each(|(mode, days)| set_default_retention(&project.s3, mode, *days));
        project.configure("releases.lock_mode", &json!(mode).to_string());
        project.configure("releases.lock_days", &days.to_string());
        project.ok(&project.small("v1"));
        for target in [FILE, RECORD] {
            assert_eq!(lock_of(&project, target), (expected.0.to_owned(), expected.1));
        }
    }
}

#[test]
fn a_default_retention_in_the_other_mode_is_refused_before_it_can_shorten_the_lock() {
    let Some(project) = BucketProject::new() else { return };
    set_default_retention(&project.s3, "COMPLIANCE", 1);
    project.fails(&project.small("v1"), 2, "CONFIG_INVALID").says("in compliance mode");
    assert_eq!(project.s3.versions(""), [""; 0]);
    assert_eq!(verdicts(&project.run("doctor --json").exits(1).json(), "immutability"), ["fail"]);
}

#[test]
fn no_plain_write_beside_the_releases_hides_them() {
    let Some(project) = BucketProject::new() else { return };
    project.ok(&project.small("v1"));
    assert_eq!(lock_of(&project, "/app/lexops.json"), ("GOVERNANCE".to_owned(), 3650));
    let copy = project.s3.json(&RECORD[1..]).to_string();
    for (method, key, body) in [
        ("PUT", "lexops.json", r#"{ "schema": "lexops-bucket/1", "repository": null }"#),
        ("DELETE", "lexops.json", ""),
        ("PUT", "published/v1-backup.json", &copy),
    ] {
        project.s3.direct(method, &format!("/app/{key}"), &[], body);
        assert_eq!(tags(&project.ok("history")), ["v1"]);
    }
}

#[test]
fn a_report_believes_a_file_that_was_put_back_and_repair_hashes_it() {
    let Some(project) = BucketProject::new() else { return };
    project.ok(&project.small("v1"));
    project.s3.direct("DELETE", FILE, &[], "");
    project.ok("repair v1");
    project.s3.server.clear_log();
    project.ok("status --strict");
    assert_eq!(project.s3.server.requests("GET tool.txt").len(), 0);

    let label =
        project.s3.direct("HEAD", FILE, &[], "").headers["x-amz-meta-lexops-copy-of"].clone();
    project.s3.direct("PUT", FILE, &[("x-amz-meta-lexops-copy-of", label.to_str().unwrap())], "v2");
    assert_eq!(project.ok("repair v1")["restored"], json!(["tool.txt"]));
}

#[test]
fn a_bucket_with_no_object_lock_is_refused_before_anything_is_signed() {
    let Some(s3) = S3::minio() else { return };
    let project = BucketProject::on(s3.sibling(false));
    project.run(&project.small("v1")).exits(1).complains(expect![[r#"
        error: the bucket <1> does not have Object Lock, so a release there could be replaced
        changed: nothing
        hint: turn Object Lock on in the bucket's settings, or make a bucket that has it
    "#]]);
    project.fails("publish files dist --tag v1 --assume-immutable", 1, "RELEASES_MUTABLE");
    assert_eq!(project.s3.keys(""), [""; 0]);
    assert_eq!(verdicts(&project.run("doctor --json").exits(1).json(), "immutability"), ["fail"]);
}

#[test]
fn a_server_that_accepts_a_lock_and_keeps_none_gets_no_public_release() {
    let Some(project) = BucketProject::new() else { return };
    project.s3.server.fail("PUT retention", u32::MAX, Fault::status(200));
    project.fails(&project.small("v1"), 1, "RELEASES_MUTABLE");
    assert_eq!(project.s3.keys("app/published/"), [""; 0]);
    project.s3.server.heal();

    // Read-back checks each file, and not only the one that was looked at.
    project.s3.server.fail("PUT tool.txt?retention", 1, Fault::status(200));
    project.fails(&project.small("v1"), 1, "RELEASES_MUTABLE").says("tool.txt is not locked");
    assert_eq!(project.named_by("stable"), None);
}

#[test]
fn a_release_whose_lock_has_run_out_is_still_fetched_with_a_warning() {
    let Some(project) = BucketProject::new() else { return };
    project.ok(&project.small("v1"));
    let soon = Timestamp::now() + std::time::Duration::from_secs(3);
    let retention = format!(
        "<Retention><Mode>GOVERNANCE</Mode><RetainUntilDate>{soon:.0}</RetainUntilDate></Retention>"
    );
    let target = locked_version(&project).replace('?', "?retention=&");
    let checksum = STANDARD.encode(hex::decode(sha256(&retention)).unwrap());
    let headers = [BYPASS, ("x-amz-checksum-sha256", &checksum)];
    let reply = project.s3.direct("PUT", &target, &headers, &retention);
    assert_eq!(reply.status, 200, "{:?}", reply.all("Message"));
    crate::support::wait_until("the lock has run out", || Timestamp::now() > soon);
    project.run("fetch v1 --out out").exits(0).says("the lock of v1 ended at");
}

#[test]
fn an_abandoned_attempt_leaves_nothing_and_its_tag_takes_other_files() {
    for has_default_retention in [false, true] {
        let Some(project) = BucketProject::new() else { return };
        if has_default_retention {
            set_default_retention(&project.s3, "GOVERNANCE", 1);
        }
        project.s3.direct("PUT", "/app/releases/v1/theirs.txt", &[], "not lexops'");
        stop_before_locking(&project, &project.small("v1"));
        project.write("dist/tool.txt", "mended");
        project.fails("publish files dist --tag v1", 4, "SEALED_DIFFERENTLY");
        project.ok("abandon");
        assert_eq!(project.s3.keys("app/releases/"), ["app/releases/v1/theirs.txt"]);
        assert_eq!(project.s3.versions("app/releases/").len() == 1, !has_default_retention);

        project.ok("publish files dist --tag v1");
        project.ok(&format!("fetch --from {} --out out", project.url()));
        assert_eq!(project.text("out/tool.txt"), "mended");
    }
}

#[test]
fn what_an_unfinished_abandon_has_left_is_replaced_or_deleted_by_the_next_attempt() {
    let Some(project) = BucketProject::new() else { return };
    project.write("dist/dropped.txt", "only in the first attempt");
    stop_before_locking(&project, &project.small("v1"));
    project.s3.server.fail("DELETE", u32::MAX, Fault::status(503));
    project.run("abandon").exits(5);
    project.s3.server.heal();

    project.sh("rm dist/dropped.txt; echo mended >dist/tool.txt");
    project.ok("publish files dist --tag v1");
    project.ok(&format!("fetch --from {} --out out", project.url()));
    assert_eq!(
        (project.text("out/tool.txt"), project.s3.versions("app/releases/").len()),
        ("mended\n".to_owned(), 6)
    );
}

#[test]
fn a_file_that_lexops_did_not_upload_is_never_replaced() {
    let Some(project) = BucketProject::new() else { return };
    project.s3.direct("PUT", FILE, &[], "v0");
    project.fails(&project.small("v1"), 4, "ASSET_TAKEN").says("lexops did not upload");
    project.ok("abandon");
    assert_eq!(project.s3.versions("app/releases/"), [&FILE[1..]]);
}

#[test]
fn once_its_record_may_be_on_the_way_an_attempt_can_only_be_finished() {
    let Some(project) = BucketProject::new() else { return };
    project.s3.server.fail("PUT /published/", u32::MAX, Fault::status(503));
    project.run(&project.small("v1")).exits(5);
    project.s3.server.heal();
    project.fails("abandon", 4, "TOO_LATE_TO_ABANDON");
    // A late record would name the versions that this only hides.
    for key in project.s3.keys("app/releases/") {
        project.s3.direct("DELETE", &format!("/{key}"), &[], "");
    }
    project.fails("abandon", 4, "TOO_LATE_TO_ABANDON");
    project.run("status").exits(0).says("publishing").says("lexops publish files");
    project.ok(&project.small("v1"));
    project.consumer().ok(&follow(&project));
}
