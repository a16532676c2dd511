//! Trees that a faulty tool, or a thief, has signed with the real key and made public.

use lexops_peers::github::Quirks;
use serde_json::json;

use super::*;
use crate::support::{Tool, read_json};

/// Makes a public release that has the assets of the folder `forged`.
fn publish_by_hand(tool: &Tool) {
    let draft = json!({ "tag_name": "v1.0.0", "draft": true, "target_commitish": tool.head });
    let id = tool.github.direct("POST", "/repos/me/tool/releases", draft).1["id"].as_u64().unwrap();
    for entry in fs_err::read_dir(tool.path("forged"))
        .unwrap()
        .map(Result::unwrap)
        .filter(|it| it.path().is_file())
    {
        let name = entry.file_name().into_string().unwrap();
        tool.github.state().add_asset(id, &name, &fs_err::read(entry.path()).unwrap());
    }
    let path = format!("/repos/me/tool/releases/{id}");
    assert_eq!(
        tool.github.direct("PATCH", &path, json!({ "draft": false, "tag_name": "v1.0.0" })).0,
        200
    );
}

/// Puts the assets of the honest release in `forged`, with another tree under a good signature.
fn forge(tool: &Tool, edit: &dyn Fn(&mut Value)) {
    tool.sh("rm -rf forged; cp -R site/releases/v1.0.0 forged; rm -r forged/.evidence");
    let mut tree = read_json(tool.path("forged/release.tree.json"));
    edit(&mut tree);
    tool.write("forged/release.tree.json", format!("{tree}\n"));
    let (mut manifest, bytes) = (
        read_json(tool.path("forged/release.manifest.json")),
        tool.read("forged/release.tree.json"),
    );
    let listed = manifest["files"]
        .as_array_mut()
        .unwrap()
        .iter_mut()
        .find(|it| it["path"] == "release.tree.json")
        .unwrap();
    (listed["size"], listed["sha256"]) = (bytes.len().into(), sha256(bytes).into());
    tool.write("forged/release.manifest.json", manifest.to_string());
    tool.sh("rm forged/release.manifest.sig");
    tool.ok("artifact sign --manifest forged/release.manifest.json");
}

#[test]
fn a_signed_tree_that_would_do_harm_is_refused_before_anything_is_written() {
    let tool = Tool::with(Quirks { lag: 0, ..Quirks::default() });
    let empty = tool.github.state().clone();
    write_many(&tool);
    tool.ok(Tool::PUBLISH);
    tool.ok("mirror site");
    tool.sh(&format!("git -C {} branch -D lexops-channels", tool.git_dir().display()));

    let (outside, file) = (tool.path("../outside"), "/groups/0/files/0");
    let path = |path: &str| vec![(format!("{file}/path"), json!(path))];
    let honest = read_json(tool.path("site/releases/v1.0.0/release.tree.json"));
    for (edits, words) in [
        (path("../outside"), "safe relative path"),
        (path(outside.to_str().unwrap()), "safe relative path"),
        (path(r"..\outside"), "safe relative path"),
        (path("C:outside"), "safe relative path"),
        (path("data/x:stream"), "Windows allows none"),
        (path(".git/hooks/post-checkout"), "its own folder"),
        (path("sub/.GIT/config"), "its own folder"),
        (path(".evidence/channels.json"), "that lexops adds"),
        (path(".lexops-fetch/lock"), "that lexops adds"),
        (path("release.manifest.json"), "that lexops adds"),
        (path("data/1.txt"), "is there twice"),
        (path("data/1.txt/below"), "is there twice"),
        (path("DATA/0.txt"), "would have one name"),
        (vec![(format!("{file}/size"), json!(1u64 << 40))], "the size of the group"),
        (vec![(format!("{file}/size"), json!(u64::MAX))], "the size of the group"),
        // One pack, unpacked many times over.
        (
            vec![(
                "/groups/1".to_owned(),
                json!({
                    "assets": honest["groups"][0]["assets"],
                    "files": [{ "path": "again", "size": honest["groups"][0]["assets"][0]["size"], "sha256": honest["groups"][0]["assets"][0]["sha256"] }],
                }),
            )],
            "is there twice",
        ),
        // It is harmless, and still not what the checksums and the provenance say.
        (path("data/other.txt"), "differs"),
    ] {
        forge(&tool, &|tree| {
            edits.iter().for_each(|(at, value)| *tree.pointer_mut(at).unwrap() = value.clone())
        });
        *tool.github.state() = empty.clone();
        publish_by_hand(&tool);
        tool.run("fetch v1.0.0 --out out").exits(1).says(words);
        assert!(!tool.path("out").exists() && !outside.exists(), "{words}");
        tool.run("verify forged").exits(1).says(words);
    }
}
