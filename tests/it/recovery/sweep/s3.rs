//! The sweeps on MinIO. Their names start with `s3::`.

use lexops_peers::Fault;
use serde_json::json;

use super::Sweep;
use crate::support::{BucketProject, noise, text};

/// Writes a tree whose large file goes in two parts, and gives what follows `stage` or `publish`.
fn tree(project: &BucketProject) -> &'static str {
    project.write("dist/weights.bin", noise(1, (8 << 20) + 1000));
    "files dist --tag v2"
}

fn publish_staged(project: &BucketProject) -> String {
    let staged = project.ok(&format!("stage {}", tree(project)));
    format!("publish files --staged {} --tag v2", text(&staged["pin"]))
}

/// As a consumer finds it, who goes by names.
#[track_caller]
fn assert_current(project: &BucketProject, tag: &str, file: &str) {
    assert_eq!(project.ok(&format!("fetch --from {} --out out", project.url()))["tag"], tag);
    project.sh(&format!("cmp dist/{file} out/{file}; rm -r out"));
}

#[test]
fn stage_files() {
    Sweep::<BucketProject> {
        name: "`stage files`, on MinIO",
        prepare: |project| format!("stage {}", tree(project)),
        check: |project| {
            // It reads every staged byte back, and would replace any that is wrong.
            assert_eq!(project.ok("stage files dist --tag v2 --replace")["changed"], json!([]));
            assert_eq!(project.s3.versions("app/staging/_files/").len(), 2);
            assert_eq!(project.s3.uploads(), [""; 0]);
        },
    }
    .run();
}

#[test]
fn publish_files() {
    Sweep::<BucketProject> {
        name: "`publish files`, the first, on MinIO",
        prepare: |project| format!("publish {}", tree(project)),
        check: |project| {
            project.assert_published(&[("v2", 6)]);
            assert_current(project, "v2", "weights.bin");
        },
    }
    .run();
}

#[test]
fn publish_files_staged() {
    Sweep::<BucketProject> {
        name: "`publish files --staged`, over an earlier release, on MinIO",
        prepare: |project| {
            project.ok(&project.small("v1"));
            project.sh("rm dist/tool.txt");
            publish_staged(project)
        },
        check: |project| {
            project.assert_published(&[("v1", 6), ("v2", 6)]);
            assert_current(project, "v2", "weights.bin");
        },
    }
    .run();
}

#[test]
fn channel_withdraw() {
    Sweep::<BucketProject> {
        name: "`channel withdraw`, on MinIO",
        prepare: |project| {
            project.ok(&project.small("v1"));
            project.ok(&project.small("v2"));
            project.small("v1");
            "channel withdraw v2 --reason broken".to_owned()
        },
        check: |project| {
            assert_current(project, "v1", "tool.txt");
            project.fails("fetch v2 --out out", 1, "RELEASE_WITHDRAWN");
        },
    }
    .run();
}

#[test]
fn cleanup() {
    Sweep::<BucketProject> {
        name: "`cleanup` of files, on MinIO",
        prepare: |project| {
            project.ok(&publish_staged(project));
            "cleanup --tag v2".to_owned()
        },
        check: |project| {
            assert_eq!(project.s3.versions("app/staging/_files/"), [""; 0]);
            project.assert_published(&[("v2", 6)]);
        },
    }
    .run();
}

#[test]
fn abandon() {
    Sweep::<BucketProject> {
        name: "`abandon`, on MinIO",
        prepare: |project| {
            // The last write before the files are locked fails, so that all of them are there.
            let mut writes = 0;
            project.s3.server.intercept(move |request| {
                writes += u32::from(request.matches("PUT publication-runs"));
                (request.matches("PUT publication-runs") && writes > 2).then(|| Fault::status(503))
            });
            project.run(&project.small("v1")).exits(5);
            project.s3.server.heal();
            assert_eq!(project.s3.keys("app/releases/").len(), 6);
            "abandon --tag v1".to_owned()
        },
        check: |project| {
            assert_eq!(project.s3.versions("app/releases/"), [""; 0]);
            assert_eq!(
                (&project.claim("v1")["state"], &project.claim("v1")["sealed"]),
                (&json!("abandoned"), &json!(null))
            );
        },
    }
    .run();
}
