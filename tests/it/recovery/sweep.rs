//! The commands that [`Sweep`] spoils. Each must be finished by a run that has no local files.

mod s3;

use lexops_peers::Fault;
use serde_json::json;

use super::faults::Sweep;
use crate::support::{
    CloudFleet, Example, PUBLISH, Sandbox, channel_in,
    deployed::{AT_REST, Deployed, NEW, OLD, PROMOTED},
    text,
};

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

fn sign_locally(fleet: &CloudFleet) {
    fleet.configure("signing", r#"{ key_id = "release-1" }"#);
    let key = "artifact trust-root --keyfile .lexops/keys/release.pem --key-id release-1";
    fleet.write("trust-roots.json", fleet.ok(key)["trust_roots"].to_string());
}

fn staged_blobs(fleet: &CloudFleet) -> usize {
    fleet.cloud.storage.names("staging/").len()
}

#[test]
fn stage_upload() {
    Sweep::<CloudFleet> {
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
    Sweep::<CloudFleet> {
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
    Sweep::<CloudFleet> {
        name: "`publish files`, over an earlier release",
        prepare: |fleet| {
            fleet.ok(&files(fleet, "v1"));
            files(fleet, "v2")
        },
        check: |fleet| {
            assert_public(fleet, &["v1", "v2"], 12);
            let storage = &fleet.cloud.storage;
            assert_eq!(fleet.channel("stable").unwrap(), "v2");
            assert_eq!(
                storage.json("publication-runs/_files/example/app/v2.json")["state"],
                "done"
            );
        },
    }
    .run();
}

/// Gives the command that stages a tree with a split file and a pack.
fn stage_tree(fleet: &CloudFleet) -> String {
    fleet.sh("git init -q; git commit -q --allow-empty -m start");
    fleet.configure("files.max_asset_bytes", "1000");
    fleet.write("dist/weights.bin", "0123456789abcdefg".repeat(100));
    crate::trees::write_many(fleet);
    "stage files dist --tag v1".to_owned()
}

fn publish_staged(fleet: &CloudFleet) -> String {
    format!(
        "publish files --staged {} --tag v1 --model",
        text(&fleet.ok(&stage_tree(fleet))["pin"])
    )
}

#[test]
fn stage_files() {
    Sweep::<CloudFleet> {
        name: "`stage files`",
        prepare: stage_tree,
        check: |fleet| {
            // It reads every staged byte back, and would replace any that is wrong.
            assert_eq!(fleet.ok("stage files dist --tag v1 --replace")["changed"], json!([]));
            assert_eq!(staged_blobs(fleet), 4);
        },
    }
    .run();
}

#[test]
fn publish_files_staged() {
    Sweep::<CloudFleet> {
        name: "`publish files --staged`, with a split file and a pack",
        prepare: publish_staged,
        check: |fleet| {
            assert_public(fleet, &["v1"], 10);
            assert_eq!(
                (fleet.channel("stable").unwrap(), staged_blobs(fleet)),
                ("v1".to_owned(), 4)
            );
            fleet.ok("fetch v1 --out out");
            fleet.sh("cmp dist/weights.bin out/weights.bin; diff -r dist/data out/data; rm -r out");
        },
    }
    .run();
}

#[test]
fn cleanup_of_files() {
    Sweep::<CloudFleet> {
        name: "`cleanup` of files",
        prepare: |fleet| {
            fleet.ok(&publish_staged(fleet));
            "cleanup --tag v1".to_owned()
        },
        check: |fleet| assert_eq!(staged_blobs(fleet), 0),
    }
    .run();
}

/// Keeps the claims and the channels as git refs at GitHub.
fn with_git_refs(fleet: &CloudFleet) {
    fleet.configure("blobs", r#"{ kind = "none" }"#);
    fleet.configure("git", "");
    sign_locally(fleet);
}

/// The channel and GitHub's Latest both name this release.
#[track_caller]
fn assert_current(fleet: &CloudFleet, tag: &str) {
    let (_, latest) =
        fleet.cloud.github.direct("GET", "/repos/example/app/releases/latest", json!(null));
    assert_eq!(json!([fleet.channel("stable"), latest["tag_name"]]), json!([tag, tag]));
}

#[test]
fn publish_files_with_git_refs() {
    Sweep::<CloudFleet> {
        name: "`publish files`, the first, with git refs",
        prepare: |fleet| {
            with_git_refs(fleet);
            files(fleet, "v1")
        },
        check: |fleet| {
            assert_public(fleet, &["v1"], 6);
            assert_current(fleet, "v1");
        },
    }
    .run();
}

#[test]
fn channel_promote() {
    Sweep::<CloudFleet> {
        name: "`channel promote`",
        prepare: |fleet| {
            fleet.ok(&files(fleet, "v1"));
            fleet.ok(&(files(fleet, "v2") + " --channel edge"));
            "channel promote v2 --to stable".to_owned()
        },
        check: |fleet| assert_current(fleet, "v2"),
    }
    .run();
}

#[test]
fn channel_withdraw() {
    Sweep::<CloudFleet> {
        name: "`channel withdraw`, with git refs",
        prepare: |fleet| {
            with_git_refs(fleet);
            fleet.ok(&files(fleet, "v1"));
            fleet.ok(&files(fleet, "v2"));
            "channel withdraw v2 --reason broken".to_owned()
        },
        check: |fleet| assert_current(fleet, "v1"),
    }
    .run();
}

/// Gives the fleet the keys and the releases of a stored project, and puts its records in Azurite.
fn adopt(fleet: &CloudFleet, tool: &Sandbox) {
    fleet.sh(&format!("cp -R {}/.lexops/store/releases shelf; cp {0}/trust-roots.json {0}/.lexops/keys/release-2.pem .", tool.path("").display()));
    for name in tool.blob_names("") {
        fleet.cloud.storage.put(&name, &String::from_utf8(tool.blob(&name).unwrap()).unwrap());
    }
    fleet.configure("store_id", "");
    fleet.configure("releases", r#"{ kind = "embedded", path = "shelf" }"#);
    fleet.configure("signing", r#"{ key_id = "release-2", key_file = "release-2.pem" }"#);
    fleet.configure("trust.earlier_key_ids", r#"["release-1"]"#);
}

#[test]
fn channel_renew_of_an_earlier_project() {
    Sweep::<CloudFleet> {
        name: "`channel renew`, taking old pointers in",
        prepare: |fleet| {
            crate::stored::each_archive("tool", |tool| adopt(fleet, tool));
            "channel renew --repo local/tool".to_owned()
        },
        check: |fleet| {
            let named = ["stable", "edge", "lts"]
                .map(|it| channel_in(&|name| fleet.record(name), "local/tool", it));
            assert_eq!(json!(named), json!(["v2.0.0", "v0.8.0", "v1.0.2"]));
        },
    }
    .run();
}

#[test]
fn publish_dataset() {
    Sweep::<CloudFleet> {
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
    Sweep::<CloudFleet> {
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
    Sweep::<CloudFleet> {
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

#[test]
fn stage_evaluation() {
    Sweep::<CloudFleet> {
        name: "`stage evaluation`",
        prepare: |fleet| {
            Deployed::on(fleet).evaluation(NEW).write(fleet);
            "stage evaluation run".to_owned()
        },
        check: |fleet| {
            let github = &fleet.cloud.github;
            assert_eq!((github.drafts().len(), github.state().assets.len()), (1, 6));
        },
    }
    .run();
}

#[test]
fn publish_evaluation() {
    Sweep::<CloudFleet> {
        name: "`publish evaluation`",
        prepare: |fleet| {
            let app = Deployed::on(fleet);
            app.staged_by_hand(&app.evaluation(NEW), |_| ())
        },
        check: |fleet| {
            let tag = fleet.cloud.github.public_tags().remove(0);
            assert_public(fleet, &[&tag], 9);
            assert_eq!(fleet.cloud.arm.picture(), AT_REST);
        },
    }
    .run();
}

#[test]
fn deploy_deactivate() {
    Sweep::<CloudFleet> {
        name: "`deploy deactivate`",
        prepare: |fleet| {
            Deployed::on(fleet).cloud.arm.state().revision(NEW).is_wanted = true;
            format!("deploy deactivate --revision {NEW}")
        },
        check: |fleet| assert_eq!(fleet.cloud.arm.picture(), AT_REST),
    }
    .run();
}

/// Keeps releases in a folder. The other sweeps cover reading them from GitHub.
fn shelve(fleet: &CloudFleet) {
    fleet.configure("store_id", "");
    fleet.configure("releases", r#"{ kind = "embedded", path = "shelf/releases" }"#);
    fleet.configure("blobs", r#"{ kind = "embedded", path = "shelf/blobs" }"#);
    sign_locally(fleet);
}

#[test]
fn deploy_candidate() {
    Sweep::<CloudFleet> {
        name: "`deploy candidate`",
        prepare: |fleet| {
            shelve(fleet);
            let mut line = "deploy candidate".to_owned();
            for publisher in ["alpha", "beta"] {
                fleet.stage(publisher);
                fleet.ok(&format!("publish index --publisher {publisher}"));
                line += &format!(" --index index-{publisher}-{}", fleet.ticket);
            }
            Deployed::on(fleet).cloud.arm.state().inactive_limit = 1;
            line
        },
        check: |fleet| {
            let picture = fleet.cloud.arm.picture();
            let made = picture.strip_prefix(AT_REST).unwrap_or_else(|| panic!("{picture}"));
            assert!(made.ends_with(" 0") && made.matches(", ").count() == 1, "{picture}");
        },
    }
    .run();
}

#[test]
fn deploy_promote() {
    Sweep::<CloudFleet> {
        name: "`deploy promote`",
        prepare: |fleet| {
            let app = Deployed::on(fleet);
            let publish = app.staged_by_hand(&app.evaluation(NEW), |_| ());
            let tag = text(&fleet.ok(&publish)["tag"]).to_owned();
            format!("deploy promote --revision {NEW} --expected-current {OLD} --evaluation {tag}")
        },
        check: |fleet| {
            assert_eq!(fleet.cloud.arm.picture(), PROMOTED);
            let receipts = fleet.cloud.github.state().repository("example/ops").deployments.clone();
            let (last, earlier) = receipts.split_last().unwrap();
            assert!(
                last.states == ["success"] && earlier.iter().all(|it| it.states == ["failure"])
            );
        },
    }
    .run();
}

#[test]
fn deploy_rollback() {
    Sweep::<CloudFleet> {
        name: "`deploy rollback`",
        prepare: |fleet| {
            let app = Deployed::on(fleet);
            {
                let state = &mut *app.cloud.arm.state();
                (state.revision(OLD).is_wanted, state.inactive_limit) = (false, 1);
                state.revision(NEW).is_wanted = true;
                state.traffic[0]["revisionName"] = NEW.into();
            }
            format!("deploy rollback --assume-served {}", app.evaluated(OLD, NEW))
        },
        check: |fleet| assert_eq!(fleet.cloud.arm.picture(), AT_REST),
    }
    .run();
}
