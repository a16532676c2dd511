//! Large files: parts, ranges, resuming, copies, and what is left to pay for.

use lexops_peers::Fault;
use serde_json::json;

use super::{MIB, verdicts};
use crate::support::{BucketProject, Sandbox, noise, text};

pub(super) fn parts_sent(project: &BucketProject) -> Vec<String> {
    let mut sent = project.s3.server.requests("PUT partNumber");
    sent.retain(|request| request.status == 200 && request.received > 0);
    let mut numbers =
        Vec::from_iter(sent.iter().map(|request| request.query()["partNumber"].clone()));
    numbers.sort();
    numbers
}

/// Runs a command whose large file has three parts, of which the last never arrives.
pub(super) fn cut_short(project: &BucketProject, line: &str) {
    project.s3.server.clear_log();
    project.s3.server.fail("PUT partNumber=3", u32::MAX, Fault::Hang);
    let mut child = project.spawn(line);
    crate::support::wait_until("two parts are there", || parts_sent(project).len() == 2);
    child.kill().unwrap();
    project.finish(child);
    project.s3.server.heal();
    project.s3.server.clear_log();
    project.forget_local_state();
    project.expire_claims();
}

#[test]
fn a_cut_upload_resumes_from_a_machine_that_knows_nothing_of_it() {
    for line in ["stage files dist --tag v1", "publish files dist --tag v1"] {
        let Some(project) = BucketProject::new() else { return };
        project.write("dist/weights.bin", noise(1, 17 * MIB));
        cut_short(&project, line);
        assert_eq!(verdicts(&project.ok("doctor"), "s3_uploads"), ["warn"]);
        project.s3.server.clear_log();
        project.ok(line);
        assert_eq!(parts_sent(&project), ["3"]);
        assert_eq!(project.s3.uploads(), [""; 0]);
    }
}

#[test]
fn an_upload_that_is_given_up_leaves_no_part_to_pay_for() {
    let Some(project) = BucketProject::new() else { return };
    project.write("dist/weights.bin", noise(1, 17 * MIB));
    project.s3.direct("POST", "/app/not-lexops.bin?uploads=", &[], "");
    cut_short(&project, "publish files dist --tag v1");
    cut_short(&project, "stage files dist --tag v2");
    assert_eq!(project.s3.uploads().len(), 3);

    project.ok("abandon --tag v1");
    let staged = project.s3.uploads().into_iter().find(|key| key.contains("/staging/")).unwrap();
    project.ok(&format!("cleanup --tag v2 --staged {}", staged.rsplit('/').nth(1).unwrap()));
    assert_eq!(project.s3.uploads(), ["app/not-lexops.bin"]);
}

#[test]
fn a_later_publication_ends_the_uploads_that_are_a_week_old_and_only_lexops_own() {
    let Some(project) = BucketProject::new() else { return };
    let upload = |key: &str, days: i64| {
        let initiated = jiff::Timestamp::now() - jiff::SignedDuration::from_hours(24 * days);
        format!(
            "<Upload><Key>{key}</Key><UploadId>id</UploadId><Initiated>{initiated}</Initiated></Upload>"
        )
    };
    let pin = "0".repeat(64);
    let [old, recent, elsewhere] = [("app", "old"), ("app", "recent"), ("other", "old")]
        .map(|(prefix, name)| format!("{prefix}/staging/x/{pin}/{name}"));
    let uploads = [
        (&*old, 8),
        (&recent, 6),
        (&elsewhere, 8),
        ("app/staging/theirs", 8),
        ("app/releases/v0/theirs", 8),
    ];
    let uploads = String::from_iter(uploads.map(|(key, days)| upload(key, days)));
    let body = format!("<ListMultipartUploadsResult>{uploads}</ListMultipartUploadsResult>");
    project.s3.server.fail(
        "GET uploads",
        1,
        Fault::Refuse { status: 200, headers: Vec::new(), body },
    );
    project.ok(&project.small("v1"));
    let ended = project.s3.server.requests("DELETE uploadId");
    assert_eq!(Vec::from_iter(ended.iter().map(|it| it.segments()[1..].join("/"))), [old]);
}

#[test]
fn a_staged_file_reaches_its_release_by_a_copy_and_is_still_read_back() {
    let Some(project) = BucketProject::new() else { return };
    project.write("dist/weights.bin", noise(1, 17 * MIB));
    let pin = project.ok("stage files dist --tag v1")["pin"].take();
    project.s3.server.clear_log();
    project.ok(&format!("publish files --staged {} --tag v1", text(&pin)));

    let bytes = |pattern| {
        project.s3.server.requests(pattern).iter().map(|it| it.sent + it.received).sum::<u64>()
    };
    assert!(bytes("PUT") < MIB as u64);
    assert_eq!(bytes("GET /releases/v1/weights.bin"), 17 * MIB as u64);
}

#[test]
fn a_download_takes_ranges_and_after_a_cut_goes_on_where_it_stopped() {
    let Some(project) = BucketProject::new() else { return };
    // The second file ends exactly where a range does.
    project.write("dist/weights.bin", noise(1, 41 * MIB));
    project.write("dist/even.bin", noise(2, 16 * MIB));
    project.ok("publish files dist --tag v1");
    for from in [String::new(), format!("--from {}", project.url())] {
        project.s3.server.clear_log();
        project.s3.server.intercept(|request| {
            let is_third =
                request.header("range").is_some_and(|it| it.starts_with("bytes=16777216-"));
            is_third.then_some(Fault::CutAfter(MIB as u64))
        });
        project.ok(&format!("fetch v1 --out out {from}"));
        project
            .sh("cmp dist/weights.bin out/weights.bin; cmp dist/even.bin out/even.bin; rm -r out");
        let ranges = project.s3.server.requests("GET weights.bin");
        assert!(ranges.iter().any(|it| it.header("range") == Some("bytes=17825792-26214399")));
        assert!(ranges.iter().all(|it| it.sent <= 8 * MIB as u64));
    }
}

#[test]
fn a_file_that_changes_on_disk_after_it_was_signed_is_not_uploaded() {
    let Some(project) = BucketProject::new() else { return };
    project.write("dist/weights.bin", noise(1, 9 * MIB));
    let file = project.path("dist/weights.bin");
    project.s3.server.intercept(move |request| {
        if request.matches("GET releases%2Fv1") {
            fs_err::write(&file, noise(2, 9 * MIB)).unwrap();
        }
        None
    });
    project.run("publish files dist --tag v1 --json").says("FILE_CHANGED");
    assert_eq!(project.s3.keys("app/releases/v1/weights"), [""; 0]);
    project.ok("abandon");
    assert_eq!(project.s3.uploads(), [""; 0]);
}

#[test]
fn on_the_embedded_store_a_release_shares_the_staged_bytes_and_outlives_them() {
    use std::os::unix::fs::MetadataExt;
    let project = Sandbox::new();
    project.ok("init");
    project.write("dist/tool.txt", "tool");
    let pin = project.ok("stage files dist --tag v1")["pin"].take();
    project.ok(&format!("publish files --staged {} --tag v1", text(&pin)));
    let names = || {
        project.path(".lexops/store/releases/local/project/1/tool.txt").metadata().unwrap().nlink()
    };
    assert_eq!(names(), 2);
    project.ok("cleanup");
    assert_eq!((names(), &project.ok("fetch v1 --out out")["tag"]), (1, &json!("v1")));

    // The user's own file is never shared, since they may change it.
    project.ok("publish files dist --tag v2");
    assert_eq!(project.path("dist/tool.txt").metadata().unwrap().nlink(), 1);
}
