//! Servers that differ from S3's documentation, or that make full use of it.

use lexops_peers::{Fault, S3};

use super::{MIB, tags, verdicts};
use crate::support::{BucketProject, noise, text};

#[test]
fn a_server_that_ignores_a_condition_is_refused_by_doctor_and_by_the_first_write() {
    for (header, words) in [("if-none-match", "If-None-Match"), ("if-match", "If-Match")] {
        let Some(project) = BucketProject::new() else { return };
        project.s3.rewrite(move |request| drop(request.headers.remove(header)));
        project.small("v1");
        for line in ["publish files dist --tag v1", "stage files dist --tag v1"] {
            project.fails(line, 1, "HOST_UNSUPPORTED").says(words);
        }
        assert_eq!(
            verdicts(&project.run("doctor --json").exits(1).json(), "s3_conditions"),
            ["fail"]
        );
        assert_eq!(project.s3.keys(""), ["app/staging/_probe"]);
    }
}

#[test]
fn a_server_that_refuses_every_swap_is_refused_each_time() {
    let Some(project) = BucketProject::new() else { return };
    project.s3.server.intercept(|request| {
        request.header("if-match").map(|_| S3::error(412, "PreconditionFailed"))
    });
    for _ in 0..2 {
        project.fails(&project.small("v1"), 1, "HOST_UNSUPPORTED").says("an `If-Match` that holds");
    }
}

#[test]
fn doctor_finds_a_server_that_ignores_the_condition_of_an_upload_in_parts() {
    let Some(project) = BucketProject::new() else { return };
    project.s3.rewrite(|request| {
        if request.method == "POST" {
            request.headers.remove("if-match");
        }
    });
    project.run("doctor").exits(1).says("ends an upload in parts");
}

#[test]
fn lists_in_short_pages_and_ranges_that_are_ignored_give_the_same_results() {
    let Some(project) = BucketProject::new() else { return };
    project.s3.rewrite(|request| {
        request.headers.remove("range");
        if request.method == "GET" && request.target.contains("prefix=") {
            request.target += "&max-keys=2";
        } else if request.matches("GET uploadId") {
            request.target += "&max-parts=1";
        }
    });
    project.write("dist/weights.bin", noise(1, 17 * MIB));
    for tag in ["v1", "v2", "v3"] {
        project.ok(&project.small(tag));
        project.sh("rm -f dist/weights.bin");
    }
    assert_eq!(tags(&project.ok("history")), ["v3", "v2", "v1"]);
    project.s3.server.fail("GET weights.bin", 1, Fault::CutAfter(MIB as u64));
    project.ok("fetch v1 --out out");
    assert!(project.read("out/weights.bin") == noise(1, 17 * MIB));
    assert!(!project.s3.server.requests("GET key-marker").is_empty());
    assert!(!project.s3.server.requests("GET continuation-token").is_empty());
}

#[test]
fn a_page_that_is_no_listing_is_never_taken_for_an_empty_one() {
    let Some(project) = BucketProject::new() else { return };
    project.ok(&project.small("v1"));
    let page = Fault::Refuse {
        status: 200,
        headers: Vec::new(),
        body: "<html><p>Log in</p></html>".to_owned(),
    };
    project.s3.server.fail("GET versions", u32::MAX, page);
    project.fails("fetch v1 --out out", 5, "SERVICE_UNAVAILABLE");
}

#[test]
fn the_wrong_region_is_answered_with_the_right_one() {
    let Some(project) = BucketProject::new() else { return };
    let Fault::Refuse { status, body, .. } = S3::error(301, "PermanentRedirect") else {
        unreachable!()
    };
    let headers = vec![("x-amz-bucket-region", "eu-west-3".to_owned())];
    project.s3.server.fail("*", u32::MAX, Fault::Refuse { status, headers, body });
    project.fails("status", 5, "SERVICE_DENIED").says("the bucket is in eu-west-3");
}

#[test]
fn after_a_conflict_at_its_end_an_upload_begins_again() {
    let Some(project) = BucketProject::new() else { return };
    project.write("dist/weights.bin", noise(1, 9 * MIB));
    project.s3.server.fail("POST uploadId", 1, S3::error(409, "ConditionalRequestConflict"));
    project.ok("publish files dist --tag v1");
    let ends = project.s3.server.requests("POST uploadId");
    assert_ne!(ends[0].query()["uploadId"], ends[1].query()["uploadId"]);
    project.assert_published(&[("v1", 6)]);
}

#[test]
fn labels_change_with_no_new_upload_although_the_etag_follows_the_bytes() {
    let Some(project) = BucketProject::new() else { return };
    project.small("v1");
    project.sh("git init -q; git commit -q --allow-empty -m one");
    let pin = project.ok("stage files dist --tag v1")["pin"].take();
    let head = project.sh("git commit -q --allow-empty -m two; git rev-parse HEAD");
    project.ok("stage files dist --tag v1");
    assert_eq!(project.s3.versions("app/staging/_files/").len(), 2);
    project.ok(&format!("publish files --staged {} --tag v1", text(&pin)));
    assert_eq!(project.ok("history")["releases"][0]["commit"], head);
}
