//! A night that is cut short: incident 7.

use super::{RECORDS, RUN, example};
use crate::support::{Example, shared, text, wait_until};

const NIGHTS: [&str; 3] = ["2026-02-01T02:17:00Z", "2026-02-02T02:17:00Z", "2026-02-03T02:17:00Z"];

/// After a good night, with more to ingest. Each call of `point` counts down, and the last kills.
fn with_kill_points() -> Example {
    let mut example = example();
    example.ok(&format!("{RUN} --run {}", NIGHTS[0]));
    example.add_act("alpha", 3);
    example.add_act("beta", 3);
    // With no heartbeat and one publisher at a time, the points come in the same order each time.
    example.configure("claim_seconds", "3600");
    example.configure("nightly.parallel", "1");

    let left = example.path("left").display().to_string();
    let point = format!(
        "point() {{ [ -e {left} ] || return 0; n=$(cat {left}); echo $((n - 1)) >{left}
           [ $n != 0 ] || {{ rm {left}; kill -9 $PPID; exit; }}; }}"
    );
    for hook in ["verify", "ingest", "derive", "catalog"] {
        example.wrap_hook(hook, &format!("{point}\n\"$@\"; point"));
    }
    let git = example.sh("command -v git");
    let wrapper = format!(
        r#"#!/bin/sh -e
        {point}
        case "$*" in *" push "*) point; {git} "$@"; point ;; *) exec {git} "$@" ;; esac"#
    );
    example.write("bin/git", wrapper);
    example.sh("chmod +x bin/git; mkdir saved; cp -a repos .lexops saved");
    let path = format!("{}:{}", example.path("bin").display(), std::env::var("PATH").unwrap());
    example.set("PATH", path);
    example
}

#[test]
fn killed_after_any_hook_and_before_or_after_any_push_the_next_night_does_the_rest_once() {
    let example = with_kill_points();
    let commits =
        |repository, range: &str| example.git(repository, &format!("rev-list --count {range}"));
    let (mut cut_short, step) = (0, if shared::is_thorough() { 1 } else { 9 });
    for point in (0..).step_by(step) {
        example.sh("rm -r repos .lexops; cp -a saved/repos saved/.lexops .");
        example.write("left", point.to_string());
        if example.run(&format!("{RUN} --run {}", NIGHTS[1])).exit.is_some() {
            assert_eq!((point, cut_short), (27, if step == 1 { 21 } else { 2 }));
            break;
        }
        let night = &example.ok("status")["night"];
        let has_ended = example.status_file("kpi.jsonl").contains(NIGHTS[1]);
        let has_begun = night["run"] == NIGHTS[1];
        assert!(!has_begun || (night["state"] == "succeeded") == has_ended, "{point}: {night}");
        assert!(has_begun || commits("corpus-alpha", "main") == "2");

        example.ok(&format!("{RUN} --run {}", NIGHTS[2]));

        let tickets = commits("ops", "fleet-status -- status/index-queue.json");
        let counts = ["corpus-alpha", "corpus-beta", "articles"].map(|name| commits(name, "main"));
        assert_eq!([counts.join(" "), tickets], ["3 3 4", "3"], "at point {point}");
        assert_eq!((example.public_tags().len(), example.drafts().len()), (2, 0));
        assert_eq!(example.ok("status")["night"]["state"], "succeeded");
        if has_begun && !has_ended {
            cut_short += 1;
            let records = RECORDS
                .map(|id| example.git("ops", &format!("show fleet-status~:status/{id}.json")));
            assert!(records.iter().all(|record| record.contains(NIGHTS[1])), "{records:?}");
            assert!(records[3].contains("incomplete"));
            assert!(!example.status_file("kpi.jsonl").contains(NIGHTS[1]));
        }
    }
}

#[test]
fn a_killed_night_shows_how_far_it_got_and_a_new_machine_goes_on() {
    let example = example();
    example.configure("claim_seconds", "2");
    example.wrap_hook("derive", "kill -9 $PPID");
    assert_eq!(example.run(RUN).exit, None);
    example.forget_local_state();

    wait_until("the turn has lapsed", || example.ok("status")["night"]["state"] == "incomplete");
    let status = example.ok("status");
    assert_eq!(status["publishers"][0]["nights"]["last"]["outcome"], "ran_committed");
    let stages = status["night"]["stages"].as_array().unwrap();
    assert_eq!(
        Vec::from_iter(stages.iter().map(|it| text(&it["last"]["outcome"]))),
        ["incomplete"; 3]
    );
    assert_eq!(status["night"]["next"], "lexops fleet run");

    example.wrap_hook("derive", r#""$@""#);
    example.night(RUN, "ran_no_change ran_no_change ran_committed ran_committed ran_published");
}

#[test]
fn a_cancelled_night_stops_its_hooks_and_frees_the_turn_at_once() {
    let example = example();
    example.configure("claim_seconds", "3600");
    example.configure("nightly.parallel", "1");
    example.wrap_hook("ingest", "echo $$ >hook; kill $PPID; sleep 600");

    example.run(RUN).exits(5);

    assert_eq!(example.ok("status")["night"]["state"], "incomplete");
    let state = "ps -o stat= -p $(cat hook) | grep -v Z || true";
    wait_until("the hook is gone", || example.sh(state).is_empty());
}
