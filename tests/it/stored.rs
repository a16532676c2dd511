//! What released builds have stored, which this one must open and finish. `tests/stored/make.py`
//! wrote each archive, and says what it holds.

use std::fs::File;

use serde_json::{Value, json};

use crate::support::{ROOT, Sandbox, text};

/// One for each released version of the stored formats.
const ARCHIVES: [&str; 1] = ["3ba1925"];
/// Where they were made. A flow's run belongs to its folder, so they are opened there too.
const PLACE: &str = "/tmp/lexops-stored";

pub fn each_archive(folder: &str, test: impl Fn(&Sandbox)) {
    let turn = File::create(format!("{PLACE}.lock")).unwrap();
    turn.lock().unwrap();
    for archive in ARCHIVES {
        let unpack = format!(
            "rm -rf {PLACE}; mkdir {PLACE}; tar xzf {ROOT}/tests/stored/{archive}.tar.gz -C {PLACE}"
        );
        Sandbox::new().sh(&unpack);
        test(&Sandbox::at(format!("{PLACE}/{folder}").into()));
    }
    fs_err::remove_dir_all(PLACE).unwrap();
}

fn tags(history: &Value) -> Vec<&str> {
    history["releases"].as_array().unwrap().iter().map(|it| text(&it["tag"])).collect()
}

#[test]
fn a_projects_releases_keys_folder_and_ledger_open_unchanged() {
    each_archive("tool", |tool| {
        let before = tool.remote_state();
        let keys = tool.ok("key show")["keys"].take();
        assert_eq!(json!([keys[0]["state"], keys[1]["state"]]), json!(["trusted", "signing"]));
        assert_eq!(tool.ok("verify fetched --tag v2.0.0")["key_id"], "release-2");
        tool.ok("reproduce v2.0.0 --out fetched");
        for tag in ["v1.0.0", "v3.0.0-rc.1", "v0.8.0"] {
            tool.ok(&format!("fetch {tag} --out fetched"));
            tool.ok(&format!("verify fetched --tag {tag}"));
            assert_eq!(tool.text("fetched/tool.txt"), format!("tool {tag}\n"));
        }
        assert_eq!(tags(&tool.ok("history")), ["v2.0.0", "v1.0.0"]);
        assert_eq!(tags(&tool.ok("history --channel edge")), ["v0.8.0", "v0.9.0"]);
        let status = tool.ok("status");
        assert!(status["channels"].as_array().unwrap().iter().all(|it| it["verified"] == true));
        let effects = tool.ok("effects list --workflow publish/files/v1.0.0")["effects"].take();
        assert_eq!(effects.as_array().unwrap().len(), 10);
        tool.ok("publish files dist/v1.0.0 --tag v1.0.0");
        assert_eq!(tool.remote_state(), before);
    });
}

#[test]
fn a_projects_killed_publications_finish_and_lower_no_channel() {
    each_archive("tool", |tool| {
        tool.ok("publish files dist/v2.1.0 --tag v2.1.0 --notes-file notes.md");
        tool.ok("publish files dist/v1.0.1 --tag v1.0.1 --channel lts");
        tool.ok("publish files dist/v0.1.0 --tag v0.1.0 --repo local/other --channel other");
        // The channel that went down before is brought back up.
        tool.ok("pointer advance v0.9.0");
        let current = ["stable", "lts", "other", "edge"].map(|it| tool.pointed(it).unwrap());
        assert_eq!(current, ["v2.1.0", "v1.0.2", "v0.1.0", "v0.9.0"]);
        assert_eq!((tool.drafts(), tool.ok("status")["publications"].take()), (vec![], json!([])));

        tool.ok("publish files dist/v2.1.0 --tag v2.2.0");
        tool.ok("publish files dist/v2.1.0 --tag v0.9.1 --channel edge");
        for channel in ["stable", "lts", "edge"] {
            tool.ok(&format!("history --channel {channel}"));
        }
        tool.sh("git clean -xdfq");
        tool.ok("doctor");
    });
}

#[test]
fn a_project_with_no_store_id_is_told_from_its_clone_and_init_gives_it_one() {
    each_archive("tool", |tool| {
        tool.sh("git clone -q . ../clone");
        tool.ok("-C ../clone init");
        tool.fails("-C ../clone status", 2, "STORE_MISSING");
        tool.run("doctor").exits(0).says("`git clean -xdf` would delete");
        tool.run("init").exits(0).says("now names the store");
        tool.sh("git commit -qam named; git clean -xdfq");
        tool.run("doctor").says("lexops key retire release-1");
        tool.ok("key retire release-1");
        assert_eq!(tool.ok("doctor")["warnings"], 0);
        assert_eq!(tags(&tool.ok("history")), ["v2.0.0", "v1.0.0"]);
    });
}

#[test]
#[cfg(target_os = "linux")]
fn a_fleets_flow_and_its_killed_publication_finish() {
    each_archive("fleet", |fleet| {
        fleet.ok("flow check");
        let run = fleet.ok("flow list")["runs"][0].take();
        let go_on = format!("flow run --run-id {}", text(&run["run_id"]));
        let asked = fleet.fails(&go_on, 3, "AUTHORITY_REQUIRED").json();
        fleet.ok(text(&asked["next_command"]).strip_prefix("lexops ").unwrap());
        fleet.ok(&go_on);
        fleet.ok("publish index --publisher beta");
        fleet.ok("cleanup --publisher beta");

        assert_eq!((fleet.drafts(), fleet.blob_names("staging/")), (vec![], vec![]));
        let status = fleet.ok("status");
        assert_eq!(status["night"]["state"], "succeeded");
        for publisher in status["publishers"].as_array().unwrap() {
            assert_eq!(publisher["pointer"]["verified"], true);
            fleet.ok(&format!("reproduce {}", text(&publisher["pointer"]["tag"])));
        }
        assert_eq!(fleet.ok("publish dataset")["skipped"], true);
        fleet.ok("fleet run");
    });
}
