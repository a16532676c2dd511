//! What `status` says of the nights.

use expect_test::expect;
use serde_json::json;

use super::example;
use crate::support::{Example, shared};

/// The example's repositories under Lex's publisher ids, with Lex's last records.
pub fn with_lexs_records() -> Option<Example> {
    let (records, example) = (shared::data("lex/status")?, example());
    example.configure("publishers", "");
    example.replace("publishers.json", "\"alpha\"", "\"lu-legilux\"");
    example.replace("publishers.json", "\"beta\"", "\"eu-eurlex\"");
    let script = format!("rm status/*; cp {}/* status; chmod 644 status/*", records.display());
    example.commit("ops", "fleet-status", &script);
    Some(example)
}

#[test]
fn lexs_real_records_are_explained() {
    let Some(example) = with_lexs_records() else { return };
    example.run("status").exits(0).prints(expect![[r#"
        the run of 2026-08-22T03:09:23Z failed
          articles  2026-08-22 ran_committed: a change was committed
          dataset   2026-08-22 skipped_no_change: nothing was due
                    warning: the articles had changed, so one was due and held back
          size      2652 works, 7215 versions and 119652 anchors at 2026-08-22
          next      lexops fleet run
        lu-legilux
          night     2026-08-22 failed_ingest: the ingest hook failed
                    the record holds no reason
                    1 night in a row failed; last success: none is recorded
          current   nothing yet
          next      lexops fleet run
        eu-eurlex
          night     2026-08-22 ran_committed: a change was committed (1250 works)
          current   nothing yet
          next      lexops ticket build --publisher eu-eurlex --queue
    "#]]);

    // Incident 7: the scripts could publish a run's first records beside an earlier run's last.
    example.commit("ops", "fleet-status", "sed -i s/08-22/08-23/ status/eu-eurlex.json");
    assert_eq!(example.ok("status")["night"]["state"], "incomplete");
}

#[test]
fn a_night_continues_lexs_real_records() {
    let Some(example) = with_lexs_records() else { return };
    let lines = example.status_file("kpi.jsonl");

    // The corpora are those of other publishers, and no folder stands for these.
    example.fails("fleet run", 1, "NIGHT_FAILED");

    let added = example.status_file("kpi.jsonl").strip_prefix(&lines).unwrap().trim().to_owned();
    assert_eq!((lines.lines().count(), added.lines().count()), (22, 1));
    let publishers = &example.ok("status")["publishers"];
    assert_eq!([0, 1].map(|at| publishers[at]["nights"]["failed_in_a_row"].clone()), [2, 1]);
}

#[test]
fn incident_5_failures_in_a_row_are_counted_from_the_last_success() {
    let example = example();
    let night = |day: u8, flags: &str| {
        example.run(&format!("fleet run --run 2026-02-0{day}T02:17:00Z {flags}"))
    };
    night(1, "").exits(0);
    example.publish_index("alpha");
    example.wrap_hook(
        "ingest",
        r#"[ $publisher = beta ] || { echo The publisher is away; exit 69; }"#,
    );
    night(2, "").exits(1);
    // This asks nobody, so it is no sign that the publisher is back.
    night(3, "--force-index-publisher beta").exits(0);
    night(4, "").exits(1);
    night(4, "").exits(2).says("not later than the last one");

    example.run("status").exits(0).prints(expect![[r#"
        the run of 2026-02-04T02:17:00Z failed
          articles  2026-02-04 ran_no_change: nothing had changed
                    warning: alpha keeps its earlier files
          ticket    2026-02-04 ran_no_change: the ticket was reused
                    ticket <1>
                    beta is due: it has no index
          dataset   2026-02-04 skipped_no_change: nothing was due
          size      4 works, 4 versions and 16 anchors at 2026-02-04
          next      lexops fleet run
        alpha
          night     2026-02-04 failed_ingest: the ingest hook failed
                    the ingest hook of alpha ended with exit status: 69
                    | The publisher is away
                    2 nights in a row failed; last success: 2026-02-01T02:17:00Z
          current   index-alpha-<2>
          index     0 days old
          staged    index-alpha-<2>
          next      lexops cleanup --tag index-alpha-<2>
        beta
          night     2026-02-04 ran_no_change: nothing had changed (2 works)
          current   nothing yet
          waiting   ticket <1>, ticket <2>, ticket <3>
          next      lexops ticket checkout --publisher beta
    "#]]);
    let nights = &example.ok("status")["publishers"][0]["nights"];
    assert_eq!(
        (&nights["failed_in_a_row"], &nights["last_success"]),
        (&json!(2), &json!("2026-02-01T02:17:00Z"))
    );
}

#[test]
fn a_damaged_record_or_an_unknown_outcome_is_no_success_and_is_replaced() {
    let example = example();
    example.first_night();
    example.commit("ops", "fleet-status", "sed -i s/ran_committed/ran_later/ status/alpha.json");
    example.run("status").exits(0).says("does not know that outcome");
    assert_eq!(example.ok("status")["night"]["state"], "failed");

    example.commit(
        "ops",
        "fleet-status",
        "for file in status/[abl]*.json; do echo '{' >$file; done",
    );
    example.run("status").exits(0).says("skipped");
    example.ok("fleet run");
    assert_eq!(example.ok("status")["night"]["state"], "succeeded");
}
