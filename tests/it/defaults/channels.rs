//! Which release is current.

use expect_test::expect;
use lexops_peers::Fault;
use serde_json::json;

use super::{project, publish, published};
use crate::support::{Sandbox, Tool, sha256, shared, wait_until};

fn stable(sandbox: &Sandbox) -> String {
    sandbox.pointed("stable").unwrap()
}

#[test]
fn the_real_provisions_stay_stable_through_a_backport_and_a_candidate() {
    let Some(data) = shared::data("provisions") else { return };
    let sandbox = project();
    sandbox.sh(&format!("rm dist/*; cp {}/*.zst dist", data.display()));
    for tag in ["v2.0.0", "v1.9.1", "v2.1.0-rc.1"] {
        sandbox.sh(&format!("echo {tag} > source.txt; git commit -qam {tag}"));
        sandbox.ok(&publish(tag));
        sandbox.ok(&format!("fetch {tag} --out ../{tag}"));
        sandbox.ok(&format!("verify ../{tag} --tag {tag}"));
        for name in ["eu-eurlex-provisions.jsonl.zst", "lu-legilux-provisions.jsonl.zst"] {
            let original = fs_err::read(data.join(name)).unwrap();
            assert_eq!(sha256(sandbox.read(&format!("../{tag}/{name}"))), sha256(original));
        }
        assert_eq!(stable(&sandbox), "v2.0.0");
    }
    assert_eq!(sandbox.pointed("prerelease").unwrap(), "v2.1.0-rc.1");
}

#[test]
fn a_backport_is_published_and_the_channel_stays() {
    let sandbox = published(&["v2.0.0"]);
    sandbox.run(&publish("v1.9.1")).exits(0).prints(expect![[r#"
        Published v1.9.1
          in        local/project, with 6 assets
          at        <root>/.lexops/store/releases/local/project/2
          channel   stable stays at v2.0.0, a higher version. To move it: lexops channel promote v1.9.1 --to stable
        published_manifest=<1>
    "#]]);
    assert_eq!(sandbox.ok(&publish("v1.9.1"))["changed"], json!([]));
    sandbox.fails("pointer advance v1.9.1", 1, "POINTER_AHEAD");
    assert_eq!(sandbox.ok("status")["publications"], json!([]));
    assert_eq!(stable(&sandbox), "v2.0.0");

    sandbox.ok(&publish("v2.0.10"));
    sandbox.ok(&publish("v2.0.9"));
    assert_eq!(stable(&sandbox), "v2.0.10");
    let history = sandbox.ok("history");
    let row = |it: &serde_json::Value| json!([it["tag"], it["follows"], it["behind"]]);
    assert_eq!(
        json!(Vec::from_iter(history["releases"].as_array().unwrap().iter().map(row))),
        json!([
            ["v2.0.9", null, "v2.0.10"],
            ["v2.0.10", "v2.0.0", null],
            ["v1.9.1", null, "v2.0.0"],
            ["v2.0.0", null, null]
        ])
    );
    assert_eq!(history["unchecked"], json!([]));
    sandbox.ok("reproduce v1.9.1");
}

#[test]
fn the_tag_says_whether_a_release_is_a_prerelease() {
    let sandbox = published(&["v1.0.0"]);
    for tag in ["1.1.dev3", "1.1b2", "v1.1.0-rc.1", "1.1rc2"] {
        let release = sandbox.ok(&publish(tag));
        assert_eq!(json!([release["channel"], release["prerelease"]]), json!(["prerelease", true]));
        assert_eq!(sandbox.pointed("prerelease").unwrap(), tag);
    }
    assert_eq!(sandbox.ok(&publish("v1.2.0-rc.1 --channel beta"))["prerelease"], true);
    assert_eq!(stable(&sandbox), "v1.0.0");
    assert_eq!(sandbox.ok(&publish("v1.3.0-linux --no-prerelease"))["prerelease"], false);
    assert_eq!(stable(&sandbox), "v1.3.0-linux");
}

#[test]
fn another_product_needs_a_channel_of_its_own() {
    let sandbox = published(&["cli/v2.0.0"]);
    let before = sandbox.remote_state();
    for flags in ["", " --dry-run"] {
        sandbox.fails(&(publish("lib-3.0.0") + flags), 1, "OTHER_PRODUCT").says("cli/v2.0.0");
    }
    assert_eq!(sandbox.remote_state(), before);
    sandbox.ok(&publish("lib-3.0.0 --channel lib"));
    assert_eq!(stable(&sandbox), "cli/v2.0.0");
    sandbox.ok(&publish("v1.0.0 --channel stable"));
    assert_eq!(stable(&sandbox), "v1.0.0");
}

#[test]
fn neither_a_stray_tag_nor_one_with_no_version_takes_stable_from_its_product() {
    let sandbox = published(&["v2.0.0", "nightly", "1234567"]);
    let before = sandbox.remote_state();
    for stray in ["docs-v0.1", "4521", "20260105", "2026-01-05"] {
        sandbox.fails(&publish(stray), 1, "OTHER_PRODUCT").says("v2.0.0");
    }
    assert_eq!(sandbox.remote_state(), before);
    for tag in ["v2.0.1", "2026.1 --channel stable", "v2.0.2 --channel stable"] {
        sandbox.ok(&publish(tag));
        assert!(tag.starts_with(&stable(&sandbox)));
    }
}

#[test]
fn tags_with_no_version_follow_their_publication_and_open_no_way_down() {
    let sandbox = published(&["v2.0.0", "zebra", "hotfix"]);
    assert_eq!(stable(&sandbox), "hotfix");
    sandbox.ok(&publish("v1.9.1"));
    assert_eq!(stable(&sandbox), "hotfix");
    sandbox.ok(&publish("v2.0.1"));
    assert_eq!(stable(&sandbox), "v2.0.1");
    sandbox.ok("history");
}

#[test]
fn a_release_that_was_killed_when_public_never_lowers_its_channel() {
    for [first, killed, next, last] in [["v1", "v2", "v3", "v4"], ["one", "two", "three", "four"]] {
        let sandbox = published(&[first]);
        sandbox.stop_before("pointer", &publish(killed));
        sandbox.ok(&publish(next));
        sandbox.ok(&publish(last));
        sandbox.fails(&format!("pointer advance {killed}"), 1, "POINTER_AHEAD");
        let rerun = sandbox.ok(&publish(killed));
        assert_eq!(rerun["pointer"], json!({ "state": "superseded", "by": last }));
        assert_eq!(stable(&sandbox), last);
        assert_eq!(sandbox.ok("status")["publications"], json!([]));
    }
}

#[test]
fn versions_that_race_all_end_and_the_highest_is_current() {
    let sandbox = published(&["v1.0"]);
    sandbox.stop_before("patch", &publish("v1.1"));
    sandbox.stop_before("patch", &publish("v3.0"));
    sandbox.ok(&publish("v2.0"));
    sandbox.ok(&publish("v3.0"));
    sandbox.ok(&publish("v1.1"));
    assert_eq!(stable(&sandbox), "v3.0");
    sandbox.ok("history");

    let racers = ["v4.0", "v4.3", "v4.1", "v2.9"].map(|tag| sandbox.spawn(&publish(tag)));
    racers.into_iter().for_each(|racer| drop(sandbox.finish(racer).exits(0)));
    assert_eq!(stable(&sandbox), "v4.3");
}

#[test]
fn only_the_highest_stable_release_is_githubs_latest() {
    for store in ["none", "embedded"] {
        let tool = Tool::new();
        tool.configure("blobs.kind", &format!("{store:?}"));
        tool.sh("git commit --allow-empty -qam store");
        tool.ok(&publish("v2.0.0"));
        tool.run(&publish("v1.9.1")).exits(0).says("latest    stays at v2.0.0");
        for other in ["v2.1.0-rc.1", "v3.0.0 --channel beta", "v2.2.0-rc.1 --channel stable"] {
            tool.ok(&publish(other));
        }
        tool.fails(&publish("lib/v9"), 1, "OTHER_PRODUCT");
        assert_eq!(tool.latest(), "v2.0.0", "{store}");
        assert_eq!(tool.ok(&publish("v2.3.0"))["latest"], "v2.3.0");

        // A release that is finished late does not take that place.
        tool.github.api.fail("PATCH releases", 1, Fault::status(403));
        tool.run(&publish("v2.3.1")).exits(5);
        tool.ok(&publish("v2.4.0"));
        tool.ok(&publish("v2.3.1"));
        assert_eq!(tool.latest(), "v2.4.0", "{store}");
    }
}

#[test]
fn a_run_that_is_slow_to_make_its_release_the_latest_gives_that_place_back() {
    let tool = Tool::new();
    let (release, is_released) = tokio::sync::watch::channel(false);
    let mut patches = 0;
    tool.github.api.intercept(move |request| {
        patches += u32::from(request.matches("PATCH releases"));
        (request.matches("PATCH releases") && patches == 2)
            .then(|| Fault::Until(is_released.clone()))
    });
    let backport = tool.spawn(&publish("v1.9.1"));
    wait_until("it asks to be the latest", || {
        tool.github.api.requests("PATCH releases").len() == 2
    });
    tool.ok(&publish("v2.0.0"));
    release.send(true).unwrap();
    tool.finish(backport).exits(0).says("made v2.0.0 the latest release");
    assert_eq!(tool.latest(), "v2.0.0");
}

#[test]
fn the_case_of_a_repositorys_name_does_not_matter() {
    let sandbox = project();
    sandbox.ok(&publish("v1 --repo me/tool"));
    sandbox.stop_before("patch", &publish("v2 --repo Me/Tool"));
    assert_eq!(sandbox.ok(&publish("v2 --repo ME/TOOL"))["changed"].as_array().unwrap().len(), 3);
    assert_eq!(sandbox.ok(&publish("v1 --repo Me/Tool"))["changed"], json!([]));
    assert_eq!((stable(&sandbox), sandbox.drafts()), ("v2".to_owned(), vec![]));
    assert_eq!(sandbox.ok("status")["publications"], json!([]));
    sandbox.ok("fetch v2 --repo me/TOOL --out ../v2");
    sandbox.ok("verify ../v2 --repo mE/tool");
    assert_eq!(sandbox.ok("history --repo Me/tool")["releases"][1]["tag"], "v1");

    let tool = Tool::new();
    tool.configure("blobs.kind", r#""embedded""#);
    tool.sh("git commit --allow-empty -qam store");
    tool.ok(&publish("v1"));
    tool.configure("repository", r#""Me/Tool""#);
    tool.sh("git commit -qam renamed");
    assert_eq!(tool.ok(&publish("v2"))["pointer"]["state"], "moved");
}
