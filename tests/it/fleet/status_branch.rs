//! The status branch fails closed, and runs take turns: incident 8.

use lexops_peers::Fault;

use super::{Hosted, RUN, example};
use crate::support::{Sandbox, wait_until};

const RIVAL: &str = "git update-ref refs/heads/fleet-status $(git -c user.name=a -c user.email=a@invalid \
                     commit-tree -p fleet-status -m rival fleet-status^{tree})";

#[test]
fn a_rival_writer_is_never_overwritten() {
    // It gets in during the night, and then during the push itself.
    for is_during_push in [false, true] {
        let example = example();
        if is_during_push {
            let script = format!("[ $1 != refs/heads/fleet-status ] || {{ rm $0; {RIVAL}; }}");
            example.git_hook("ops", "update", &script);
        } else {
            example.wrap_hook("catalog", &format!(r#""$@"; cd repos/ops.git; {RIVAL}"#));
        }

        example.fails(RUN, 4, "BRANCH_DIVERGED");

        assert_eq!(example.git("ops", "log -1 --format=%s fleet-status"), "rival");
        assert_eq!(example.ok("status")["night"]["state"], "incomplete");
        example.wrap_hook("catalog", r#""$@""#);
        example.night(
            RUN,
            "ran_no_change ran_no_change ran_no_change ran_committed skipped_no_change",
        );
    }
}

#[test]
fn every_push_may_lose_its_reply() {
    let fleet = Hosted::new();
    fleet.github.api.fail("POST git-receive-pack", 99, Fault::LoseReply);

    fleet.first_night();

    assert_eq!(fleet.head("ops", "fleet-status~"), fleet.queue_commit);
    assert_eq!(fleet.git("ops", "for-each-ref refs/lexops"), "");
}

#[test]
fn a_failing_push_is_tried_three_times() {
    for (failures, exit) in [(2, 0), (3, 5)] {
        let example = example();
        let script = format!(
            "[ $1 != refs/heads/fleet-status ] || {{ echo >>tries; [ $(wc -l <tries) -gt {failures} ] || kill -9 $PPID; }}"
        );
        example.git_hook("ops", "update", &script);

        example.run(RUN).exits(exit);

        assert_eq!(example.read("repos/ops.git/tries").len(), 3);
        assert_eq!(example.head("ops", "fleet-status") == example.queue_commit, exit != 0);
    }
}

#[test]
fn an_unreachable_remote_is_not_an_absent_branch() {
    let fleet = Hosted::new();
    let heads = fleet.heads();
    fleet.github.api.fail("* ops.git", u32::MAX, Fault::status(503));
    fleet.run("fleet run --create-branch").exits(5).says("503");
    assert_eq!(fleet.heads(), heads);
    assert_eq!(fleet.github.state().repository("example/ops").issues.len(), 1);

    // It goes away in the middle of a night.
    fleet.github.api.heal();
    let away = fleet.path("away");
    fleet.github.api.intercept(move |request| {
        (away.exists() && request.matches("* ops.git")).then(|| Fault::status(503))
    });
    fleet.wrap_hook("catalog", r#""$@"; touch away"#);
    fleet.run("fleet run --create-branch").exits(5);
    fleet.github.api.heal();
    assert_eq!(fleet.head("ops", "fleet-status"), fleet.queue_commit);
    assert_ne!(fleet.ok("status")["night"]["state"], "succeeded");
}

#[test]
fn l9_the_branch_is_made_only_on_request() {
    let example = example();
    let heads = example.heads();
    example.git("ops", "branch -D fleet-status");
    example.commit("ops", "main", "mkdir status; echo '{}' >status/old.json");

    example.fails(RUN, 1, "STATUS_BRANCH_MISSING").says("--create-branch");
    assert_eq!(example.heads(), heads);

    example.ok("fleet run --create-branch");
    assert_eq!(example.git("ops", "rev-list --count fleet-status"), "1");
    assert!(!example.git("ops", "ls-tree -r fleet-status").contains("old.json"));
}

#[test]
fn a_tree_that_breaks_a_limit_stops_the_night_before_it_begins() {
    let example = example();
    let heads = example.heads();
    let not_regular = "is not a regular .json or .jsonl file";
    for (breach, words) in [
        ("touch README.md", not_regular),
        ("mkdir status/old; touch status/old/a.json", not_regular),
        ("touch status/Upper.json", not_regular),
        ("touch status/a.txt", not_regular),
        ("touch status/$(printf %0129d 0).json", not_regular),
        ("ln -s index-queue.json status/link.json", not_regular),
        ("chmod +x status/index-queue.json", not_regular),
        ("rm status/index-queue.json", "it has 0 files"),
        ("seq -f status/%g.json 1024 | xargs touch", "it has 1025 files"),
        ("truncate -s 4194305 status/a.json", "over 4194304"),
        ("truncate -s 4M status/a.json status/b.json status/c.json status/d.json", "over 16777216"),
    ] {
        let broken = example.commit("ops", "fleet-status", breach);
        example.fails(RUN, 1, "STATUS_BRANCH_INVALID").says(words);
        assert_eq!(example.head("ops", "fleet-status"), broken);
        example.git("ops", &format!("branch -f fleet-status {}", example.queue_commit));
    }
    assert_eq!(example.heads(), heads);
}

#[test]
fn a_night_that_would_break_a_limit_writes_nothing() {
    for (full, words) in [
        ("seq -f status/%g.json 1023 | xargs touch", "not 1 to 1024"),
        ("truncate -s 4194300 status/kpi.jsonl", "over 4194304"),
    ] {
        let example = example();
        let head = example.commit("ops", "fleet-status", full);
        example.fails(RUN, 1, "STATUS_BRANCH_INVALID").says(words);
        assert_eq!(example.head("ops", "fleet-status"), head);
    }
}

#[test]
fn a_second_run_waits_in_the_same_folder_and_on_another_machine() {
    let (example, other) = (example(), Sandbox::new());
    example.configure("claim_seconds", "6");
    example.configure("git.url", &serde_json::json!(example.path("repos/{name}.git")).to_string());
    example.sh(&format!("cp -r lexops.toml publishers* {}", other.path("").display()));
    example.wrap_hook("catalog", r#"touch entered; until [ -e go ]; do sleep 0.05; done; "$@""#);
    example.configure("nightly.hooks.catalog.timeout_seconds", "120");
    other.configure("nightly.dataset", r#""never""#);
    other.ok("init --new-store");

    let first = example.spawn(RUN);
    wait_until("the first run is deriving", || example.path("entered").exists());
    let later = [(&*example, example.spawn(RUN)), (&other, other.spawn(RUN))];
    // The first outlives its lease, which it must renew.
    std::thread::sleep(std::time::Duration::from_secs(8));
    assert_eq!(example.ok("status")["night"]["state"], "running");
    assert_eq!(example.head("ops", "fleet-status"), example.queue_commit);
    example.write("go", "");

    example.finish(first).exits(0).says("a ticket was queued");
    for (machine, run) in later {
        machine.finish(run).exits(0).says("waiting for").says("the ticket was reused");
    }
    assert_eq!(example.status_file("kpi.jsonl").lines().count(), 3);
}
