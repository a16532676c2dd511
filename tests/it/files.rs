//! `init` and `publish files`.

use expect_test::expect;
use serde_json::json;

use crate::support::{Sandbox, read_json, sha256, shared, text, utf16};

fn project() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.ok("init");
    sandbox.write("dist/tool.tar.gz", "tool");
    sandbox
}

fn publish(tag: &str) -> String {
    format!("publish files dist --tag {tag}")
}

#[test]
fn the_real_provisions_publish_once_and_their_tag_takes_no_other_bytes() {
    let Some(data) = shared::data("provisions") else { return };
    let sandbox = Sandbox::new();
    sandbox.ok("init");
    sandbox.sh(&format!("mkdir dist; cp {}/*.zst dist; chmod u+w dist/*", data.display()));
    let first = sandbox.ok(&publish("2026.08"));
    let before = sandbox.remote_state();
    let second = sandbox.ok(&publish("2026.08"));
    assert_eq!(
        (&second["manifest_sha256"], &second["changed"]),
        (&first["manifest_sha256"], &json!([]))
    );

    sandbox.ok("fetch 2026.08 --out fetched");
    sandbox.ok("verify fetched --trust-roots trust-roots.json");
    for name in ["eu-eurlex-provisions.jsonl.zst", "lu-legilux-provisions.jsonl.zst"] {
        assert_eq!(
            sha256(sandbox.read(&format!("fetched/{name}"))),
            sha256(fs_err::read(data.join(name)).unwrap())
        );
    }
    sandbox.sh("echo >> dist/lu-legilux-provisions.jsonl.zst");
    sandbox
        .fails(&publish("2026.08"), 4, "RELEASE_DIFFERS")
        .says("lu-legilux-provisions.jsonl.zst");
    assert_eq!(sandbox.remote_state(), before);
}

#[test]
fn init_overwrites_nothing_and_keeps_the_key_out_of_git() {
    let sandbox = Sandbox::new();
    sandbox.sh("git init -q");
    sandbox.run("init").exits(0).prints(expect![[r#"
        Created .lexops/.gitignore
        Created .lexops/keys/release.pem
        Created trust-roots.json
        Created lexops.toml
        Git ignores the signing key, so keep a copy of it somewhere safe.
        Give trust-roots.json to those who will verify your releases.
        Next: lexops publish files DIR --tag v1.0.0
    "#]]);
    let files = || {
        ["lexops.toml", "trust-roots.json", ".lexops/keys/release.pem"]
            .map(|file| sandbox.read(file))
    };
    let before = files();
    assert_eq!(sandbox.ok("init")["created"], json!([]));
    sandbox.sh("rm lexops.toml");
    assert_eq!(sandbox.ok("init")["created"], json!(["lexops.toml"]));
    assert_eq!(files(), before);
    assert_eq!(
        sandbox.sh("git add -A; git ls-files"),
        ".lexops/.gitignore\nlexops.toml\ntrust-roots.json"
    );
    assert!(sandbox.sh("ls -l .lexops/keys/release.pem").starts_with("-rw-------"));

    sandbox.sh("rm -r lexops.toml .lexops");
    sandbox.fails("init", 2, "FOLDER_IN_USE");
    sandbox.fails("init --example .", 2, "FOLDER_IN_USE");
}

#[test]
fn each_release_names_its_channels_last_and_a_rerun_never_moves_the_pointer_back() {
    let sandbox = project();
    sandbox.run(&publish("v1")).exits(0).prints(expect![[r#"
        Published v1
          in        local/project, with 6 assets
          at        <root>/.lexops/store/releases/local/project/1
          channel   stable moved to this release
        published_manifest=<1>
    "#]]);
    for tag in ["v2", "v3", "v4-rc --prerelease", "lts/1+a --channel lts"] {
        sandbox.ok(&publish(tag));
    }
    assert_eq!(sandbox.ok(&publish("v1"))["pointer"], json!({ "state": "superseded", "by": "v3" }));
    sandbox.fails("pointer advance v2", 1, "POINTER_AHEAD");
    sandbox.fails(&publish("v3 --channel lts"), 4, "RELEASE_DIFFERS");
    sandbox.run("status").exits(0).prints(expect![[r#"
        channel lts
          current   lts/1+a in local/project
        channel prerelease
          current   v4-rc in local/project
        channel stable
          current   v3 in local/project
    "#]]);

    let history = sandbox.ok("history");
    let rows: Vec<_> = history["releases"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| json!([it["tag"], it["follows"]]))
        .collect();
    assert_eq!(rows, [json!(["v3", "v2"]), json!(["v2", "v1"]), json!(["v1", null])]);
}

#[test]
fn tags_with_no_version_that_are_finished_late_keep_the_order_of_their_publication() {
    let sandbox = project();
    sandbox.stop_before("pointer", &publish("red"));
    sandbox.stop_before("patch", &publish("green"));
    sandbox.ok(&publish("red"));
    sandbox.ok(&publish("green"));
    assert_eq!(sandbox.ok(&publish("red"))["pointer"]["state"], "superseded");
    sandbox.fails("pointer advance red", 1, "POINTER_AHEAD");
    assert_eq!(sandbox.pointed("stable").unwrap(), "green");
}

#[test]
fn an_existing_tag_is_accepted_and_otherwise_the_head_is_tagged() {
    let sandbox = project();
    let tagged = sandbox.sh(
        "git init -q; git commit -q --allow-empty -m one; git tag -a v1 -m v1; git rev-parse HEAD",
    );
    assert_eq!(sandbox.ok(&publish("v1"))["commit"], tagged);
    let head = sandbox.sh("git commit -q --allow-empty -m two; git rev-parse HEAD");

    sandbox.write("notes.md", utf16("# Changes\n$(rm -rf /) é\n"));
    let line = publish("v2 --notes-file notes.md");
    sandbox.stop_before("draft", &line);
    sandbox.sh("git commit -q --allow-empty -m three");
    sandbox.fails(&publish("v2"), 4, "SEALED_DIFFERENTLY");
    assert_eq!(sandbox.ok(&line)["commit"], head, "the sealed commit stands");
    assert_eq!(
        sandbox.host_column::<String>("SELECT notes FROM releases WHERE tag = 'v2'"),
        ["# Changes\n$(rm -rf /) é"]
    );
}

#[test]
fn changed_files_conflict_with_a_sealed_release_until_it_is_abandoned() {
    let sandbox = project();
    sandbox.stop_before("signature", &publish("v1"));
    sandbox.write("dist/tool.tar.gz", "rebuilt");
    sandbox.fails(&publish("v1"), 4, "SEALED_DIFFERENTLY").says("lexops abandon --tag v1");
    assert_eq!(sandbox.ok("abandon")["tag"], "v1");
    let published = sandbox.ok(&publish("v1"));
    assert_eq!(
        fs_err::read_to_string(format!("{}/tool.tar.gz", text(&published["url"]))).unwrap(),
        "rebuilt"
    );
    assert_eq!(sandbox.drafts(), [0; 0]);
}

#[test]
fn with_no_blob_store_the_claims_and_the_channels_lie_beside_the_releases() {
    let mut sandbox = project();
    sandbox.host_sql("");
    sandbox.configure("blobs.kind", r#""none""#);
    sandbox.env.push(("LEXOPS_SIGNING_KEY".into(), sandbox.text(".lexops/keys/release.pem")));
    sandbox.sh("rm -r .lexops/keys");
    sandbox.stop_before("signature", &publish("v1"));
    sandbox.forget_local_state();
    assert_eq!(sandbox.ok("status")["publications"][0]["state"], "drafted");
    sandbox.write("other/tool.tar.gz", "rebuilt");
    sandbox.fails("publish files other --tag v1", 4, "SEALED_DIFFERENTLY");

    assert_eq!(sandbox.ok(&publish("v1"))["pointer"]["state"], "moved");
    assert_eq!(sandbox.ok("pointer show --channel stable")["tag"], "v1");
    assert_eq!((sandbox.drafts(), sandbox.blob_names("")), (vec![], vec![]));
}

#[test]
fn checksums_and_provenance_are_lexops_own_and_must_agree_with_the_manifest() {
    let sandbox = Sandbox::new();
    sandbox.ok("init");
    for tag in ["v1", "v2"] {
        sandbox.write("dist/tool", tag);
        sandbox.ok(&format!("publish files dist --tag {tag}"));
        sandbox.ok(&format!("fetch {tag} --out {tag}"));
    }
    sandbox.write("dist/sha256sums", "mine");
    sandbox.fails("publish files dist --tag v3", 1, "NAME_TAKEN").says("that lexops adds");

    // A faulty tool with the real key signs a manifest over another release's file.
    for name in ["SHA256SUMS", "release.intoto.jsonl", "release.sigstore.json"] {
        sandbox.sh(&format!("rm -rf mixed; mkdir mixed; cp v2/* mixed; cp v1/{name} mixed"));
        let mut manifest = read_json(sandbox.path("v2/release.manifest.json"));
        let (files, bytes) =
            (manifest["files"].as_array_mut().unwrap(), sandbox.read(&format!("v1/{name}")));
        let file = files.iter_mut().find(|file| file["path"] == name).unwrap();
        (file["size"], file["sha256"]) = (bytes.len().into(), sha256(bytes).into());
        sandbox.write("mixed/release.manifest.json", manifest.to_string());
        sandbox.ok("artifact sign --manifest mixed/release.manifest.json");
        sandbox.fails("verify mixed", 1, "MISMATCH").says(name);
    }
}
