//! The dataset's part of a night.

use serde_json::json;

use super::{RUN, example};

const QUIET: &str = "ran_no_change ran_no_change ran_no_change ran_no_change";

#[test]
fn incident_10_a_dataset_that_is_due_and_blocked_says_by_what() {
    let example = example();
    example.wrap_hook("ingest", r#""$@"; [ $publisher = beta ]"#);

    example.night(RUN, "failed_ingest ran_committed ran_committed ran_committed blocked");
    example.night(RUN, "failed_ingest ran_no_change ran_no_change ran_no_change blocked");
    assert_eq!(example.record("lex-dataset")["blocked_by"], json!(["alpha"]));
    assert_eq!(example.public_tags(), [""; 0]);

    example.configure("nightly.dataset", r#""derived""#);
    example.night(RUN, "failed_ingest ran_no_change ran_no_change ran_no_change ran_published");
    assert_eq!(example.public_tags(), [format!("dataset-{}", example.head("articles", "main"))]);
}

#[test]
fn incident_11_and_l7_a_partial_release_stays_private_and_is_finished_on_a_quiet_night() {
    let example = example();
    example.host_sql(
        "CREATE TRIGGER outage BEFORE INSERT ON assets WHEN NEW.name = 'beta-provisions.parquet'
         BEGIN SELECT RAISE(ABORT, 'outage'); END",
    );
    example.night(RUN, "ran_committed ran_committed ran_committed ran_committed failed_release");
    assert_eq!((example.public_tags().len(), example.drafts().len()), (0, 1));

    example.host_sql("DROP TRIGGER outage");
    example.night(RUN, &format!("{QUIET} ran_published"));
    assert_eq!((example.public_tags().len(), example.drafts().len()), (1, 0));

    // What is public is never repaired, and never passes for complete.
    example.host_sql("DELETE FROM assets WHERE name = 'beta-provisions.parquet'");
    let released = example.remote_state();
    example.night(RUN, &format!("{QUIET} failed_release"));
    assert_eq!(example.remote_state(), released);
}

#[test]
fn articles_that_cannot_be_exported() {
    let example = example();
    let file = "$articles/alpha/works/act-1/versions/2026-01-01/en.json";
    example.wrap_hook("catalog", &format!(r#""$@"; echo '{{' >{file}"#));
    example.night(RUN, "ran_committed ran_committed ran_committed ran_committed failed_build");

    example.configure("nightly.dataset", r#""never""#);
    example.night(RUN, &format!("{QUIET} skipped_no_change"));
}
