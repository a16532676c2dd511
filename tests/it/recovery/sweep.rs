//! The commands that [`Sweep`] spoils. Each must be finished by a run that has no local files.

use lexops_peers::Fault;

use super::faults::Sweep;
use crate::support::{CloudFleet, Example, PUBLISH};

fn staged(fleet: &CloudFleet) -> String {
    fleet.stage("alpha");
    format!("{PUBLISH} {}", fleet.pins())
}

fn files(fleet: &CloudFleet, tag: &str) -> String {
    fleet.sh("[ -d .git ] || { git init -q; git commit -q --allow-empty -m start; }");
    fleet.write("dist/tool.txt", tag);
    format!("publish files dist --tag {tag}")
}

/// Exactly these releases are public, each whole, and there is no draft.
#[track_caller]
fn assert_public(fleet: &CloudFleet, tags: &[&str], assets: usize) {
    let github = &fleet.cloud.github;
    assert_eq!(github.public_tags(), tags);
    assert_eq!(github.drafts(), [0; 0]);
    let finished = Vec::from_iter(github.state().assets.iter().map(|it| it.sha256.is_some()));
    assert_eq!(finished, vec![true; assets]);
}

fn staged_blobs(fleet: &CloudFleet) -> usize {
    fleet.cloud.storage.names("staging/").len()
}

#[test]
fn stage_upload() {
    Sweep {
        name: "`stage upload`",
        prepare: |fleet| {
            // This sweep stands for the others in reading the repositories over HTTP.
            fleet.configure("git", "");
            Example::stage_line("alpha")
        },
        check: |fleet| {
            fleet.configure("git.url", r#""repos/{name}.git""#);
            fleet.ok(&format!("stage verify --publisher alpha {}", fleet.pins()));
            fleet.configure("git", "");
        },
    }
    .run();
}

#[test]
fn publish_index() {
    Sweep {
        name: "`publish index`",
        prepare: staged,
        check: |fleet| {
            fleet.assert_finished();
            assert_public(fleet, &[&fleet.tag()], 12);
            assert_eq!(staged_blobs(fleet), 2);
        },
    }
    .run();
}

#[test]
fn publish_files_over_an_earlier_release() {
    Sweep {
        name: "`publish files`, over an earlier release",
        prepare: |fleet| {
            fleet.ok(&files(fleet, "v1"));
            files(fleet, "v2")
        },
        check: |fleet| {
            assert_public(fleet, &["v1", "v2"], 10);
            let storage = &fleet.cloud.storage;
            assert_eq!(storage.json("current/stable.json")["release_tag"], "v2");
            assert_eq!(
                storage.json("publication-runs/_files/example/app/v2.json")["state"],
                "done"
            );
        },
    }
    .run();
}

#[test]
fn publish_files_with_no_blob_store() {
    Sweep {
        name: "`publish files`, with no blob store",
        prepare: |fleet| {
            fleet.configure("blobs", r#"{ kind = "none" }"#);
            fleet.configure("signing", r#"{ key_id = "release-1" }"#);
            let key = "artifact trust-root --keyfile .lexops/keys/release.pem --key-id release-1";
            fleet.write("trust-roots.json", fleet.ok(key)["trust_roots"].to_string());
            files(fleet, "v1")
        },
        check: |fleet| assert_public(fleet, &["v1"], 5),
    }
    .run();
}

#[test]
fn publish_dataset() {
    Sweep {
        name: "`publish dataset`",
        prepare: |_| "publish dataset".to_owned(),
        check: |fleet| {
            let head = fleet.sh("git -C repos/articles.git rev-parse main");
            assert_public(fleet, &[&format!("dataset-{head}")], 4);
        },
    }
    .run();
}

#[test]
fn cleanup() {
    Sweep {
        name: "`cleanup`",
        prepare: |fleet| {
            fleet.ok(&staged(fleet));
            "cleanup --publisher alpha".to_owned()
        },
        check: |fleet| {
            fleet.assert_finished();
            assert_eq!(staged_blobs(fleet), 0);
        },
    }
    .run();
}

#[test]
fn abandon() {
    Sweep {
        name: "`abandon`",
        prepare: |fleet| {
            fleet.cloud.github.uploads.fail("POST .sig", u32::MAX, Fault::status(503));
            fleet.run(&staged(fleet)).exits(5);
            fleet.cloud.heal();
            assert_eq!(fleet.cloud.github.drafts().len(), 1);
            "abandon --publisher alpha".to_owned()
        },
        check: |fleet| {
            assert_public(fleet, &[], 0);
            assert_eq!(fleet.claim()["state"], "abandoned");
            assert_eq!((staged_blobs(fleet), fleet.cloud.storage.names("current/").len()), (2, 0));
        },
    }
    .run();
}
