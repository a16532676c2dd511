//! A release that its host does not lock is taken back, and is finished once the host does.

use lexops_peers::{Fault, GitHub};
use serde_json::json;

use crate::support::{CloudFleet, PUBLISH, Tool};

const ASSUMING: &str = "publish files dist --tag v1.0.0 --assume-immutable";

fn set_locking(github: &GitHub, repository: &str, locks: bool) {
    github.state().repository(repository).mutable = !locks;
}

/// As a workflow's job runs it, in a repository that has immutable releases off.
fn job(store: &str) -> Tool {
    let mut tool = Tool::new();
    tool.configure("blobs.kind", &format!("{store:?}"));
    tool.sh("git commit --allow-empty -qam store");
    tool.set("GH_TOKEN", GitHub::ACTIONS_TOKEN);
    set_locking(&tool.github, Tool::REPOSITORY, false);
    tool
}

#[test]
fn it_becomes_a_draft_at_once_and_a_rerun_locks_it_with_no_new_upload() {
    for store in ["none", "embedded"] {
        let tool = job(store);
        for _ in 0..2 {
            tool.fails(ASSUMING, 1, "RELEASES_MUTABLE").says("was made a draft again");
            assert_eq!((tool.github.public_tags().len(), tool.github.drafts().len()), (0, 1));
            tool.forget_local_state();
        }
        set_locking(&tool.github, Tool::REPOSITORY, true);
        tool.ok(ASSUMING);
        tool.assert_finished();
        assert_eq!(tool.github.uploads.log().len(), 6, "{store}");
        assert_eq!(tool.github.state().releases[0].notes, "");
        tool.ok("fetch v1.0.0 --out ../fetched");
    }
}

#[test]
fn a_run_that_died_before_taking_it_back_is_mended_by_the_next() {
    for store in ["none", "embedded"] {
        let tool = job(store);
        let mut patches = 0;
        tool.github.api.intercept(move |request| {
            patches += u32::from(request.matches("PATCH releases"));
            (request.matches("PATCH releases") && patches > 1).then(|| Fault::status(503))
        });
        tool.run(ASSUMING).exits(5);
        assert_eq!(tool.github.public_tags(), ["v1.0.0"]);

        tool.github.api.heal();
        tool.forget_local_state();
        set_locking(&tool.github, Tool::REPOSITORY, true);
        tool.ok(ASSUMING);
        tool.assert_finished();
        assert!(tool.github.state().releases[0].immutable, "{store}");
    }
}

#[test]
fn somebody_elses_unlocked_release_is_left_public() {
    for store in ["none", "embedded"] {
        let tool = job(store);
        let release = json!({ "tag_name": "v1.0.0", "target_commitish": tool.head });
        assert_eq!(tool.github.direct("POST", "/repos/me/tool/releases", release).0, 201);
        tool.fails(ASSUMING, 4, "RELEASE_DIFFERS");
        assert_eq!(tool.github.public_tags(), ["v1.0.0"]);
    }
}

#[test]
fn an_index_and_a_dataset_are_taken_back_too() {
    let Some(mut fleet) = CloudFleet::staged() else { return };
    fleet.set("GH_TOKEN", GitHub::ACTIONS_TOKEN);
    let github = &fleet.cloud.github;
    for (repository, line) in
        [("example/corpus-alpha", PUBLISH), ("example/articles", "publish dataset")]
    {
        let (line, public) = (format!("{line} --assume-immutable"), github.public_tags().len());
        set_locking(github, repository, false);
        fleet.fails(&line, 1, "RELEASES_MUTABLE");
        assert_eq!(github.public_tags().len(), public);
        set_locking(github, repository, true);
        fleet.ok(&line);
        assert_eq!((github.public_tags().len(), github.drafts().len()), (public + 1, 0));
    }
}
