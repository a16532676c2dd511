//! The stale-index sweep, forced recovery, and the ticket.

use jiff::{SignedDuration, Timestamp};
use lexops_peers::Fault;
use serde_json::json;

use super::{Hosted, RUN, example};
use crate::support::{Example, read_json, text};

const NOTHING_DUE: &str =
    "ran_no_change ran_no_change ran_no_change skipped_no_change skipped_no_change";
const QUEUED: &str = "ran_no_change ran_no_change ran_no_change ran_committed skipped_no_change";

fn in_hours(hours: i64) -> String {
    (Timestamp::now() + SignedDuration::from_hours(hours)).strftime("%FT%TZ").to_string()
}

impl Example {
    fn publish_a_night(&self) {
        self.first_night();
        self.publish_index("alpha");
        self.publish_index("beta");
    }
}

#[test]
fn incident_3_a_quiet_publisher_is_queued_at_7_days_or_with_no_signed_manifest() {
    let example = example();
    example.publish_a_night();
    example.night(&format!("{RUN} --run {}", in_hours(7 * 24 - 1)), NOTHING_DUE);

    let published = example.record("index-queue")["ticket_id"].clone();
    example.commit("app", "main", "echo 1 >new-index-layout");
    let night = example.night(
        &format!("{RUN} --run {}", in_hours(7 * 24)),
        "ran_no_change ran_no_change ran_committed ran_committed ran_published",
    );
    assert_eq!(example.record("lex-ticket")["queued"]["beta"], "its index is 7 days old");
    assert_ne!(night["ticket_id"], published);

    example.host_sql("DELETE FROM assets WHERE name = 'index-beta.manifest.sig'");
    example.ok(RUN);
    let queued = json!({ "beta": "its index has no signed manifest" });
    assert_eq!(example.record("lex-ticket")["queued"], queued);
}

#[test]
fn a_ticket_that_is_published_is_never_queued_again_over_one_that_waits() {
    let mut example = example();
    example.publish_a_night();
    let forced = format!("{RUN} --force-index-publisher alpha");
    let waiting = example.night(&forced, QUEUED)["ticket_id"].clone();

    example.set("MAX_INDEX_AGE_DAYS", 0);
    example.night(RUN, NOTHING_DUE);
    assert_eq!(example.ok("status")["publishers"][0]["waiting"], json!([waiting]));
    example.run("status").says("beta is due (its index is 0 days old), but none of its sources");

    example.publish_index("alpha");
    example.run(&forced).exits(0).says("alpha is due (forced), but none of its sources");
}

#[test]
fn l1_the_newest_index_counts_and_l2_a_failed_lookup_is_no_absence() {
    let fleet = Hosted::new();
    fleet.publish_a_night();
    let old = json!({ "tag_name": "corpus-2026-08-01", "make_latest": "true" });
    assert_eq!(fleet.github.direct("POST", "/repos/example/corpus-alpha/releases", old).0, 201);
    for release in fleet.github.state().releases.iter_mut() {
        release.published_at = release.tag.starts_with("index").then(|| in_hours(-24));
    }
    fleet.night(RUN, NOTHING_DUE);
    assert_eq!(fleet.ok("status")["publishers"][0]["index_age_days"], 1);

    let ticket = fleet.status_file("index-queue.json");
    for status in [401, 503] {
        fleet.github.api.fail("GET corpus-alpha/releases", 99, Fault::status(status));
        fleet
            .night(RUN, "ran_no_change ran_no_change ran_no_change failed_sweep skipped_no_change");
        let failure = &fleet.record("lex-ticket")["failure"];
        assert!(text(&failure["message"]).contains(&status.to_string()), "{failure}");
        fleet.github.api.heal();
    }
    assert_eq!(fleet.status_file("index-queue.json"), ticket);
}

#[test]
fn incident_6_force_polls_nobody_moves_no_corpus_and_queues_one_publisher() {
    let mut example = example();
    example.wrap_hook("ingest", "touch asked");
    example.wrap_hook("verify", r#"echo $publisher >>verified; "$@""#);
    let heads = example.heads();

    // Neither has an index, so the sweep would queue both.
    let first = "ran_no_change ran_no_change ran_no_change ran_committed ran_published";
    example.night(&format!("{RUN} --force-index-publisher beta"), first);
    assert_eq!((example.queued(), example.heads()), (vec!["beta".to_owned()], heads));
    assert_eq!(example.sh("sort verified | xargs"), "alpha beta");
    assert!(!example.path("asked").exists());

    // L3: the ticket that this one replaces can still be published.
    example.set("FORCE_INDEX_PUBLISHER", "alpha");
    let betas = example.record("index-queue")["ticket_id"].clone();
    example.night(RUN, QUEUED);
    assert_eq!(example.ok("status")["publishers"][1]["waiting"][0], betas);
    example.publish_index("beta");

    example.commit("corpus-alpha", "main", "rm works/act-1.txt");
    example
        .night(RUN, "failed_base_integrity ran_no_change ran_no_change blocked skipped_no_change");
}

#[test]
fn l4_a_third_publisher_needs_a_line_in_the_registry_whose_order_plays_no_part() {
    let example = example();
    example.sh("git init -q -b main new; git -C new commit -q --allow-empty -m start
         git clone -q --bare new repos/third.git");
    example.add_act("a-1", 1);
    let mut registry = read_json(example.path("publishers.json"));
    let third = json!({ "id": "a-1", "corpus_repo": "example/third", "enabled": true });
    registry["publishers"].as_array_mut().unwrap().push(third);
    example.write("publishers.json", registry.to_string());

    let first = example.first_night();
    assert_eq!(example.queued(), ["a-1", "alpha", "beta"]);

    registry["publishers"].as_array_mut().unwrap().reverse();
    example.write("publishers.json", registry.to_string());
    example.commit("ops", "fleet-status", "rm status/index-queue.json");
    assert_eq!(example.night(RUN, QUEUED)["ticket_id"], first["ticket_id"]);
    example.publish_index("a-1");
}

#[test]
fn l5_a_ticket_that_fails_g4_is_recorded_and_not_written() {
    let example = example();
    let ticket = example.status_file("index-queue.json");
    example.wrap_hook("derive", r#"sed -i 's/$/\r/' $corpus/manifest.json; "$@""#);

    example.night(RUN, "ran_committed ran_committed ran_committed failed_ticket blocked");

    assert_eq!(example.record("lex-ticket")["failure"]["code"], "SOURCE_LINE_ENDINGS");
    assert_eq!(example.status_file("index-queue.json"), ticket);

    // Lex's scripts left their articles so, and one night mends them.
    example.wrap_hook("derive", r#""$@""#);
    example.night(RUN, "ran_no_change ran_no_change ran_committed ran_committed ran_published");
}

#[test]
fn a_version_1_ticket_is_replaced_and_a_damaged_or_unknown_one_is_not() {
    let example = example();
    example.first_night();
    let file = "status/index-queue.json";
    for damage in ["sed -i s/prebuilt/hosted/", r#"echo '{"schema": "lex-index-build-queue/3"}' >"#]
    {
        example.commit("ops", "fleet-status", &format!("{damage} {file}"));
        let damaged = example.status_file("index-queue.json");
        example.night(
            RUN,
            "ran_no_change ran_no_change ran_no_change failed_ticket skipped_no_change",
        );
        assert_eq!(example.status_file("index-queue.json"), damaged);
    }
    example.commit("ops", "fleet-status", &format!("sed -i s,queue/3,queue/1, {file}"));
    example.night(RUN, QUEUED);
}
