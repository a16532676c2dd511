//! The first write to a project that has the pointers of an earlier lexops.

use lexops_peers::{GitHub, github::Quirks};
use serde_json::{Value, json};

use crate::{
    stored::each_archive,
    support::{Sandbox, attach_github, sha256},
};

fn channels(tool: &Sandbox) -> Value {
    let shown = tool.ok("channel show");
    shown["channels"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| json!([it["channel"], it["tag"]]))
        .collect()
}

#[test]
fn reading_writes_nothing_and_the_first_write_takes_every_pointer_and_its_chain_in() {
    each_archive("tool", |tool| {
        let before = tool.remote_state();
        let expected = json!([
            ["edge", "v0.8.0"],
            ["lts", "v1.0.2"],
            ["prerelease", "v3.0.0-rc.1"],
            ["stable", "v2.0.0"]
        ]);
        assert_eq!(channels(tool), expected);
        let (pointer, history) = (tool.ok("pointer show --channel stable"), tool.ok("history"));
        tool.fails("fetch --channel stable --out ../app", 1, "CHANNELS_MISSING")
            .says("channel renew");
        tool.run("fetch v2.0.0 --out fetched")
            .exits(0)
            .says("not checked: whether it was withdrawn");
        tool.ok("publish files dist/v2.1.0 --tag v2.2.0 --dry-run");
        assert_eq!(tool.remote_state(), before);

        tool.ok("channel renew");
        assert_eq!(channels(tool), expected);
        let after = tool.ok("pointer show --channel stable");
        assert_eq!(
            [&after["sha256"], &after["pointer"]],
            [&pointer["sha256"], &pointer["pointer"]]
        );
        assert_eq!(tool.ok("history"), history);
        assert_eq!(tool.ok("status")["channels"].as_array().unwrap().len(), 4);

        // The folder that the earlier lexops fetched follows the channel back along the old chain.
        tool.ok("channel withdraw v2.0.0 --reason broken");
        tool.ok("mirror ../mirror");
        assert_eq!(tool.ok("fetch --from ../mirror --out fetched")["tag"], "v1.0.0");
        tool.ok("verify fetched --tag v1.0.0");
        tool.ok("publish files dist/v2.1.0 --tag v2.1.0 --notes-file notes.md");
        tool.ok("publish files dist/v1.0.1 --tag v1.0.1 --channel lts");
        assert_eq!(["stable", "lts"].map(|it| tool.pointed(it).unwrap()), ["v2.1.0", "v1.0.2"]);
        tool.ok("history --channel lts");
    });
}

#[test]
fn a_pointer_that_is_forged_or_was_put_back_is_not_taken_in_until_a_person_says_so() {
    for is_genuine in [false, true] {
        each_archive("tool", |tool| {
            let first = tool.ok("history")["releases"][1].take();
            let mut pointer = tool.ok("pointer show --channel stable")["pointer"].take();
            (pointer["release_tag"], pointer["code_commit"]) =
                (first["tag"].clone(), first["commit"].clone());
            if is_genuine {
                (pointer["manifest_sha256"], pointer["published_at"]) =
                    (first["manifest_sha256"].clone(), first["published_at"].clone());
            }
            let bytes = format!("{pointer}\n");
            assert_eq!(first["pointer_sha256"] == sha256(&bytes), is_genuine);
            tool.put_blob("current/stable.json", &bytes);
            tool.run("history").exits(1);

            let (before, publish) = (tool.remote_state(), "publish files dist/v1.0.0 --tag v1.5.0");
            tool.fails("channel renew", 1, "POINTER_UNAUTHENTIC");
            tool.fails(publish, 1, "POINTER_UNAUTHENTIC");
            assert_eq!(tool.remote_state(), before);
            tool.ok(&format!("{publish} --replace-pointer {}", sha256(&bytes)));
            assert_eq!(tool.pointed("stable").unwrap(), "v2.0.0");
        });
    }
}

#[test]
fn releases_that_had_no_pointer_are_ordered_by_the_rules() {
    each_archive("tool", |tool| {
        tool.configure("blobs", r#"{ kind = "none" }"#);
        tool.sh("git commit -qam none");
        let backport = tool.ok("publish files dist/v1.0.0 --tag v1.5.0");
        assert_eq!(backport["pointer"], json!({ "state": "superseded", "by": "v2.0.0" }));
        assert_eq!(channels(tool)[0], json!(["edge", "v0.9.0"]));
        tool.ok("history");
    });
}

#[test]
fn with_no_pointer_stable_is_a_latest_that_was_set_back_and_not_one_that_a_backport_took() {
    for (order, latest, stable) in
        [(["v1.0.0", "v2.0.0"], 0, "v1.0.0"), (["v2.0.0", "v1.0.0"], 1, "v2.0.0")]
    {
        each_archive("tool", |tool| {
            let (github, mut moved) =
                (GitHub::start(Quirks { lag: 0, ..Quirks::default() }), Sandbox::new());
            let from = tool.path("").display().to_string();
            moved.sh(&format!("mkdir .lexops; cp -R {from}/.lexops/keys .lexops; cp {from}/lexops.toml {from}/trust-roots.json ."));
            moved.configure("blobs", r#"{ kind = "none" }"#);
            attach_github(&github, &mut moved);
            let releases = "/repos/local/tool/releases";
            let ids = order.map(|tag| {
                tool.ok(&format!("fetch {tag} --out {tag}"));
                let id = github
                    .direct("POST", releases, json!({ "tag_name": tag, "draft": true }))
                    .1["id"]
                    .take();
                for name in ["release.manifest.json", "release.manifest.sig"] {
                    github.state().add_asset(
                        id.as_u64().unwrap(),
                        name,
                        &tool.read(&format!("{tag}/{name}")),
                    );
                }
                let public =
                    json!({ "tag_name": tag, "target_commitish": "1".repeat(40), "draft": false });
                assert_eq!(github.direct("PATCH", &format!("{releases}/{id}"), public).0, 200);
                id
            });
            github.direct(
                "PATCH",
                &format!("{releases}/{}", ids[latest]),
                json!({ "make_latest": "true" }),
            );
            assert_eq!(channels(&moved), json!([["stable", stable]]));
        });
    }
}
