//! Releases in a bucket, on real MinIO and real SeaweedFS.

mod access;
mod locks;
mod mixing;
mod racing;
mod servers;
mod transfers;

use expect_test::expect;
use lexops_peers::S3;
use serde_json::{Value, json};

use crate::support::{BucketProject, Sandbox, noise, shared, text};

const MIB: usize = 1 << 20;

fn follow(project: &BucketProject) -> String {
    format!("fetch --from {} --trust-roots roots.json --out app", project.url())
}

fn tags(history: &Value) -> Vec<&str> {
    history["releases"].as_array().unwrap().iter().map(|it| text(&it["tag"])).collect()
}

/// The verdict of each check with this name.
fn verdicts(doctor: &Value, name: &str) -> Vec<String> {
    let checks = doctor["checks"].as_array().unwrap().iter().filter(|it| it["name"] == name);
    checks.map(|it| text(&it["verdict"]).to_owned()).collect()
}

fn a_projects_life(project: &BucketProject) {
    let consumer = project.consumer();
    project.ok("doctor");
    project.write("dist/sub/weights.bin", noise(1, 9 * MIB));
    let first = project.ok(&project.small("cli/v1.0.0+build@1"));
    assert_eq!(project.ok(&project.small("cli/v1.0.0+build@1"))["changed"], json!([]));
    assert_eq!(consumer.ok(&follow(project))["manifest_sha256"], first["manifest_sha256"]);
    assert!(consumer.read("app/sub/weights.bin") == project.read("dist/sub/weights.bin"));

    project.small("cli/v1.1.0");
    let pin = project.ok("stage files dist --tag cli/v1.1.0")["pin"].take();
    project.run("status").exits(0).says("lexops publish files --staged PIN --tag cli/v1.1.0");
    project.ok(&format!("publish files --staged {} --tag cli/v1.1.0", text(&pin)));
    project.ok("cleanup");
    assert_eq!(project.s3.versions("app/staging/"), ["app/staging/_probe"; 2]);
    assert_eq!(consumer.ok(&follow(project))["tag"], "cli/v1.1.0");
    project.ok("reproduce cli/v1.1.0 --out reproduced");

    project.ok("channel withdraw cli/v1.1.0 --reason broken");
    project.ok("key rotate");
    assert_eq!(consumer.ok(&follow(project))["tag"], "cli/v1.0.0+build@1");
    assert_eq!(tags(&project.ok("history")), ["cli/v1.1.0", "cli/v1.0.0+build@1"]);
    project.ok("mirror site");
    assert_eq!(project.s3.uploads(), [""; 0]);
    project.ok("doctor --strict");
}

#[test]
fn a_project_lives_in_a_bucket_of_minio() {
    let Some(project) = BucketProject::new() else { return };
    a_projects_life(&project);
}

#[test]
fn a_project_lives_in_a_bucket_of_seaweedfs() {
    let Some(s3) = S3::seaweedfs() else { return };
    let project = BucketProject::on(s3);
    a_projects_life(&project);
    locks::survives_plain_writes(&BucketProject::on(project.s3.sibling(true)));
}

#[test]
fn verify_says_that_no_attestation_was_checked_and_a_second_fetch_downloads_nothing() {
    let Some(project) = BucketProject::new() else { return };
    project.ok(&project.small("v1"));
    project.ok("fetch --out out");
    project.run("verify out").exits(0).prints(expect![[r#"
        Verified v1 of local/project
          keys from   <root>/trust-roots.json
          proved      signed by the trusted key `release-1` (<1>)
          proved      all 6 files are the signed ones, and none is missing
          proved      SHA256SUMS and the signed provenance list the same files; signed outside any workflow
          not checked whether its host has locked it; that takes .evidence/attestation.json, which no mirror or bucket gives
          not checked whether a later release exists; `lexops history` tells
    "#]]);
    project.fails("verify out --require-attestation", 1, "ATTESTATION_MISSING");

    project.s3.server.clear_log();
    assert_eq!(project.ok("fetch --out out")["updated"], false);
    assert_eq!(project.s3.server.requests("* /releases/").len(), 0);
}

#[test]
fn a_dry_run_and_reading_write_nothing() {
    let Some(project) = BucketProject::new() else { return };
    project.ok(&format!("{} --dry-run", project.small("v1")));
    for line in ["status", "history", "abandon", "board export"] {
        project.ok(line);
    }
    assert_eq!(project.s3.versions(""), [""; 0]);
}

#[test]
fn init_keeps_the_server_so_that_a_shell_without_the_variable_does_not_turn_to_aws() {
    let Some(mut project) = BucketProject::new() else { return };
    project.set("AWS_ENDPOINT_URL", "");
    assert!(project.text("lexops.toml").contains(project.s3.server.url()));
    project.ok(&project.small("v1"));

    // Whoever brings their own trust roots may be in a stranger's folder.
    project.s3.server.clear_log();
    let line = format!("fetch --from {} --trust-roots trust-roots.json --out out", project.url());
    project.fails(&line, 2, "CONFIG_INVALID").says("AWS_ENDPOINT_URL");
    assert_eq!(project.s3.server.log().len(), 0);
}

#[test]
fn mistakes_in_the_address_or_the_login_are_named() {
    let Some(mut project) = BucketProject::new() else { return };
    let line = project.small("v1");
    for (address, words) in [
        ("releases", "s3://BUCKET"),
        ("https://host/b", "AWS_ENDPOINT_URL"),
        ("s3://My Bucket", "lower-case"),
    ] {
        let other = Sandbox::new();
        other.output(other.command("init --s3").arg(address)).exits(2).says(words);
    }
    project.replace("lexops.toml", &project.s3.bucket, "misspelled");
    project.fails(&line, 5, "SERVICE_DENIED").says("NoSuchBucket").says("create the bucket");
    project.replace("lexops.toml", "misspelled", &project.s3.bucket);
    project.set("AWS_SECRET_ACCESS_KEY", "a-wrong-secret");
    let ran = project.fails(&line, 5, "SERVICE_DENIED").says("SignatureDoesNotMatch");
    assert!(!ran.stderr.contains("a-wrong-secret"));
    project.set("AWS_SECRET_ACCESS_KEY", "");
    project.fails(&line, 2, "LOGIN_MISSING").says("AWS_PROFILE");
    project.set("AWS_ENDPOINT_URL", "http://192.0.2.1:9000");
    project.fails(&line, 2, "CONFIG_INVALID").says("https");
    // What needs no server works all the same.
    project.ok("doctor --offline");
}

#[test]
fn tags_with_no_version_move_the_channel_in_the_order_of_publication() {
    let Some(project) = BucketProject::new() else { return };
    for tag in ["red", "green", "blue"] {
        project.ok(&project.small(tag));
        assert_eq!(project.named_by("stable").unwrap(), tag);
    }
    assert_eq!(tags(&project.ok("history --since green")), ["blue", "green"]);
}

#[test]
fn a_prefix_keeps_its_repository_and_any_other_has_a_mirror_of_its_own() {
    let Some(project) = BucketProject::new() else { return };
    project.ok(&project.small("v1"));
    project.write("dist/tool.txt", "other");
    project.ok("publish files dist --tag v1 --repo Acme/Other");
    project.ok(&format!(
        "fetch --from {}/repositories/acme/other --repo acme/other --out other",
        project.url()
    ));
    project.ok(&format!("fetch --from {} --out own", project.url()));
    assert_eq!([project.text("own/tool.txt"), project.text("other/tool.txt")], ["v1", "other"]);

    // Its readers would stay at the last release under the old name.
    project.configure("repository", r#""acme/renamed""#);
    for flag in ["", "--dry-run"] {
        project
            .fails(&format!("{} {flag}", project.small("v2")), 2, "CONFIG_INVALID")
            .says("has the releases of local/project");
    }
    assert_eq!(verdicts(&project.run("doctor --json").exits(1).json(), "s3_prefix"), ["fail"]);
}

#[test]
fn a_project_whose_first_release_was_refused_can_still_be_renamed() {
    let Some(project) = BucketProject::new() else { return };
    project.configure("files.checks.smoke.command", r#"["test", "-e", "{dir}/LICENSE"]"#);
    project.run(&project.small("v1")).exits(1);
    project.configure("repository", r#""acme/renamed""#);
    project.write("dist/LICENSE", "free");
    project.ok(&project.small("v1"));
    assert_eq!(project.consumer().ok(&follow(&project))["repository"], "acme/renamed");
}

#[test]
fn status_and_doctor_notice_that_the_timestamp_was_deleted() {
    let Some(project) = BucketProject::new() else { return };
    project.ok(&project.small("v1"));
    project.s3.direct("DELETE", "/app/tuf/timestamp.json", &[], "");
    project.run("status --strict").exits(1).says("--rebuild");
    project.run("doctor").exits(1);
    project.ok("channel renew --rebuild");
    project.consumer().ok(&follow(&project));
}

#[test]
fn the_provisions_are_followed_with_only_an_address_and_the_trust_roots() {
    let Some(provisions) = shared::data("provisions") else { return };
    let Some(project) = BucketProject::new() else { return };
    project.ok(&format!("publish files {} --tag 2026.12.0", provisions.display()));
    let consumer = project.consumer();
    consumer.ok(&follow(&project));
    consumer.ok("verify app --tag 2026.12.0 --trust-roots roots.json");
    consumer.sh(&format!(
        "for file in {}/*; do cmp $file app/${{file##*/}}; done",
        provisions.display()
    ));
}
