//! A bucket beside the other back ends, and under a fleet's indexes.

use lexops_peers::{Fault, GitHub, S3, github::Quirks};
use serde_json::json;

use super::{MIB, transfers};
use crate::support::{BucketProject, Example, PUBLISH, attach_github, noise, text};

fn stage_publish_and_fetch(project: &BucketProject) {
    project.sh("git init -q; git commit -q --allow-empty -m start");
    project.small("v1");
    let pin = project.ok("stage files dist --tag v1")["pin"].take();
    project.ok(&format!("publish files --staged {} --tag v1", text(&pin)));
    project.ok("cleanup");
    assert_eq!(project.ok("fetch --out out")["tag"], "v1");
    project.ok("history");
}

#[test]
fn a_bucket_with_no_lock_stages_for_github() {
    let Some(s3) = S3::minio() else { return };
    let (mut project, github) =
        (BucketProject::on(s3.sibling(false)), GitHub::start(Quirks::default()));
    project.configure("releases", "");
    project.configure("blobs.url", &json!(project.url()).to_string());
    attach_github(&github, &mut project);
    stage_publish_and_fetch(&project);
    assert_eq!(
        (github.public_tags(), project.named_by("stable")),
        (vec!["v1".to_owned()], Some("v1".to_owned()))
    );
    assert_eq!(project.s3.keys("app/staging/_files/"), [""; 0]);
}

#[test]
fn releases_go_to_a_bucket_from_staging_in_a_folder_or_in_another_bucket() {
    let Some(s3) = S3::minio() else { return };
    for has_versions in [None, Some(false), Some(true)] {
        let (project, other) =
            (BucketProject::on(s3.sibling(true)), has_versions.map(|it| s3.sibling(it)));
        project.configure(
            "blobs",
            &other.as_ref().map_or(r#"{ kind = "embedded" }"#.to_owned(), |other| {
                format!(r#"{{ kind = "s3", url = "s3://{}" }}"#, other.bucket)
            }),
        );
        stage_publish_and_fetch(&project);
        let copies = project
            .s3
            .server
            .log()
            .iter()
            .filter(|it| it.header("x-amz-copy-source").is_some())
            .count();
        assert_eq!(
            (copies, project.s3.keys("app/tuf/").len()),
            (usize::from(has_versions == Some(true)), 0)
        );
    }
}

#[test]
fn with_no_blob_store_the_records_are_in_the_bucket_of_the_releases() {
    let Some(project) = BucketProject::new() else { return };
    project.configure("blobs", r#"{ kind = "none" }"#);
    project.ok(&project.small("v1"));
    project.assert_published(&[("v1", 6)]);
    project.consumer().ok(&super::follow(&project));
}

fn fleet_in(s3: &S3) -> Example {
    let mut example = Example::new();
    example.use_s3(s3);
    for section in ["releases", "blobs"] {
        example
            .configure(section, &format!(r#"{{ kind = "s3", url = "s3://{}/app" }}"#, s3.bucket));
    }
    example
}

#[test]
fn an_index_is_published_in_a_bucket_and_a_dataset_with_no_signature_is_refused() {
    let Some(s3) = S3::minio() else { return };
    let example = fleet_in(&s3);
    example.stage("alpha");
    let tag = example.ok(PUBLISH)["tag"].take();
    example.ok("cleanup --publisher alpha");
    assert_eq!(s3.json("app/current/alpha.json")["release_tag"], tag);
    assert_eq!(s3.versions("app/staging/alpha"), [""; 0]);
    example.ok(&format!("fetch {} --out out", text(&tag)));
    example.ok(&format!("reproduce {} --out out", text(&tag)));
    assert_eq!(example.ok("history --publisher alpha")["releases"][0]["current"], true);

    let key = s3.keys("app/repositories/").into_iter().find(|key| key.ends_with("index-alpha.db"));
    s3.direct("DELETE", &format!("/{}", key.unwrap()), &[], "");
    example.ok("board export");
    assert!(example.text("board.html").contains("deleted index-alpha.db"));
    assert_eq!(
        example.ok(&format!("repair {}", text(&tag)))["restored"],
        json!(["index-alpha.db"])
    );

    example.fails("publish dataset", 1, "HOST_UNSUPPORTED").says("S3 attests nothing");
}

/// A fleet whose upload of an index was cut short, the command that stages it, and its vectors.
fn half_staged_index(project: &BucketProject) -> (Example, String, Vec<u8>) {
    let example = fleet_in(&project.s3);
    let vectors = noise(1, 17 * MIB);
    let line = format!("-C {} {}", example.path("").display(), Example::stage_line("alpha"));
    example.write("build/index-alpha.vectors", &vectors);
    transfers::cut_short(project, &line);
    (example, line, vectors)
}

#[test]
fn a_rebuilt_file_takes_up_only_an_upload_whose_parts_it_has_and_gets_its_own_labels() {
    for (changed_at, expected) in [(0, &["1", "2", "3"][..]), (16 * MIB, &["3"])] {
        let Some(project) = BucketProject::new() else { return };
        let (example, line, mut vectors) = half_staged_index(&project);
        example.forget_local_state();

        vectors[changed_at] ^= 1;
        example.write("build/index-alpha.vectors", &vectors);
        project.ok(&line);
        assert_eq!(transfers::parts_sent(&project), expected);
        example.ok("stage verify --publisher alpha");
        assert_eq!(project.s3.uploads(), [""; 0]);
    }
}

#[test]
fn a_rebuilt_file_gets_its_own_labels_although_the_first_attempt_to_mend_them_fails() {
    for failures in [1, u32::MAX] {
        let Some(project) = BucketProject::new() else { return };
        let (example, line, mut vectors) = half_staged_index(&project);
        vectors[16 * MIB] ^= 1;
        example.write("build/index-alpha.vectors", &vectors);

        // The upload is resumed, so only the copy that mends its labels begins one.
        project.s3.server.fail("POST index-alpha.vectors?uploads", failures, Fault::status(503));
        project.run(&line).exits(if failures == 1 { 0 } else { 5 });
        project.s3.server.heal();
        example.forget_local_state();
        project.ok(&line);
        example.ok("stage verify --publisher alpha");

        vectors[0] ^= 1;
        example.write("build/index-alpha.vectors", &vectors);
        project.fails(&line, 4, "STAGING_OCCUPIED");
    }
}
