//! Each outcome that a publisher's night can have. Alpha has the trouble, and beta goes on.

use expect_test::expect;
use serde_json::{Value, json};

use super::{RUN, example};
use crate::support::{Example, text};

impl Example {
    /// Gives alpha's record, after a night in which it alone failed and nothing of it was kept.
    #[track_caller]
    fn alpha_fails(&self, outcome: &str, step: &str, works: Value) -> Value {
        let derived = || self.git("articles", "rev-parse main:alpha");
        let before = derived();
        self.night(RUN, &format!("{outcome} ran_committed ran_committed ran_committed blocked"));
        let record = self.record("alpha");
        assert_eq!((&record["failure"]["step"], &record["works"]), (&json!(step), &works));
        assert_eq!((derived(), self.queued()), (before, vec!["beta".to_owned()]));
        if self.path("repos/corpus-alpha.git").exists() {
            assert!(!self.git("corpus-alpha", "log --format=%s main").contains("nightly"));
        }
        record
    }
}

#[test]
fn a_corpus_that_cannot_be_cloned() {
    let example = example();
    example.sh("rm -r repos/corpus-alpha.git");
    example.alpha_fails("failed_clone", "clone", Value::Null);
}

#[test]
fn incident_4_a_corrupt_corpus_is_found_before_its_publisher_is_asked() {
    let example = example();
    example.commit("corpus-alpha", "main", "rm works/act-1.txt");
    example.wrap_hook("ingest", r#"echo $publisher >>asked; "$@""#);
    example.wrap_hook("derive", r#"echo $publisher >>derived; "$@""#);

    example.alpha_fails("failed_base_integrity", "verify", Value::Null);

    assert_eq!([example.text("asked"), example.text("derived")], ["beta\n"; 2]);
}

#[test]
fn incident_5_a_failed_ingest_keeps_its_exit_code_and_the_end_of_its_output() {
    let mut example = example();
    example.set("PUBLISHER_KEY", "correct-horse");
    example.configure("nightly.hooks.ingest.env", r#"["PUBLISHER_KEY"]"#);
    example.wrap_hook(
        "ingest",
        r#""$@"; [ $publisher = beta ] || {
            seq 100000; echo "$corpus/works: 1492 notices have only metadata"
            echo "GET https://me:pw@publisher.invalid/acts?sig=1 with $PUBLISHER_KEY"; exit 7
        }"#,
    );

    let failure = &example.alpha_fails("failed_ingest", "ingest", Value::Null)["failure"];

    assert_eq!((&failure["exit_code"], &failure["code"]), (&json!(7), &json!("HOOK_FAILED")));
    let output = Vec::from_iter(text(&failure["output"]).lines());
    assert_eq!(output.len(), 41);
    expect![[r#"
        100000
        {work}/corpora/alpha/works: 1492 notices have only metadata
        GET https://[secret]@publisher.invalid/acts?[secret] with $PUBLISHER_KEY"#]]
    .assert_eq(&output[38..].join("\n"));
}

#[test]
fn an_ingest_that_hangs_is_killed() {
    let example = example();
    example.configure("nightly.hooks.ingest.timeout_seconds", "5");
    example.wrap_hook("ingest", r#""$@"; [ $publisher = beta ] || sleep 600"#);
    let record = example.alpha_fails("failed_ingest", "ingest", Value::Null);
    assert_eq!(record["failure"]["code"], "HOOK_TIMED_OUT");
}

#[test]
fn what_was_ingested_does_not_verify() {
    let example = example();
    example.write("publishers/alpha/act-2.txt", "<html>Service unavailable</html>\n");
    let record = example.alpha_fails("failed_integrity", "verify", json!(2));
    assert!(text(&record["failure"]["output"]).contains("Service unavailable"));
}

#[test]
fn of_100_works_95_must_stay_and_l8_a_fall_in_versions_is_reported() {
    let example = example();
    (3..=100).for_each(|number| example.add_act("alpha", number));
    example.first_night();
    let heads = example.heads();

    example.sh("cd publishers/alpha; rm act-1[0-5].txt");
    example
        .night(RUN, "failed_anomaly ran_no_change ran_no_change ran_no_change skipped_no_change");
    assert_eq!((&example.record("alpha")["works"], example.heads()), (&json!(94), heads));
    example.run("status").says("works fell from 100 to 94, and the least that passes is 95");

    example.add_act("alpha", 10);
    example.night(RUN, "ran_committed ran_no_change ran_committed ran_committed ran_published");
    assert_eq!(example.record("alpha")["warnings"], json!(["versions fell from 100 to 95"]));
}

#[test]
fn incident_9_a_rejected_push_is_named_and_fails_the_night() {
    let example = example();
    example.git_hook("corpus-alpha", "pre-receive", "echo 'works/act-2.txt is too large'; exit 1");
    let record = example.alpha_fails("failed_push", "push", json!(2));
    assert!(text(&record["failure"]["message"]).contains("too large"));
}

#[test]
fn a_commit_that_someone_pushed_meanwhile_is_not_overwritten() {
    let example = example();
    example.wrap_hook(
        "ingest",
        r#""$@"; [ $publisher = beta ] || { cd repos/corpus-alpha.git
            git update-ref refs/heads/main $(git -c user.name=a -c user.email=a@invalid commit-tree -p main -m rival main^{tree})
        }"#,
    );
    let record = example.alpha_fails("failed_push", "push", json!(2));
    assert_eq!(record["failure"]["code"], "BRANCH_DIVERGED");
    assert_eq!(example.git("corpus-alpha", "log -1 --format=%s main"), "rival");
}

#[test]
fn changes_that_cannot_be_staged() {
    let example = example();
    example.wrap_hook("ingest", r#""$@"; [ $publisher = beta ] || touch $corpus/.git/index.lock"#);
    example.alpha_fails("failed", "stage", Value::Null);
}

#[test]
fn only_the_corpus_paths_are_committed_whatever_the_hook_did_with_git() {
    let example = example();
    example.write("../.gitconfig", "[core]\nautocrlf = true\nexcludesFile = ~/ignored\n");
    example.write("../ignored", "*.txt\n");
    example.wrap_hook(
        "ingest",
        r#""$@"; cd $corpus; echo 1 >cookies; echo 1 >NOTICE; echo 1 >'works/-é "*'
           git add --all; git -c user.name=a -c user.email=a@invalid commit -qm own"#,
    );

    example.first_night();

    assert_eq!(
        example.git("corpus-alpha", "ls-tree -rz --name-only main | tr '\\0' ,"),
        "NOTICE,manifest.json,works/-é \"*,works/act-1.txt,works/act-2.txt,"
    );
    assert_eq!(example.git("corpus-alpha", "rev-list --count main"), "2");
    assert!(text(&example.record("alpha")["warnings"][0]).ends_with("cookies"));
}

#[test]
fn a_manifest_written_with_crlf_and_stored_with_lf_gives_a_ticket_that_publishes() {
    let example = example();
    example.commit("corpus-alpha", "main", "echo '* text=auto eol=lf' >.gitattributes");
    let crlf = r#""$@"; sed -i 's/$/\r/' $corpus/manifest.json"#;
    example.wrap_hook("ingest", crlf);

    example.first_night();

    // Beta's repository keeps what it is given.
    let has_cr = |name| example.git(name, "show main:manifest.json").contains('\r');
    assert_eq!(["corpus-alpha", "corpus-beta"].map(has_cr), [false, true]);
    example.publish_index("alpha");
    example.publish_index("beta");

    example.wrap_hook("ingest", &format!("[ $publisher = beta ] || {{ {crlf}; }}"));
    example.night(
        RUN,
        "ran_no_change ran_no_change ran_no_change skipped_no_change skipped_no_change",
    );
}

#[test]
fn publishers_are_ingested_side_by_side() {
    let example = example();
    example.configure("nightly.hooks.ingest.timeout_seconds", "60");
    example.wrap_hook(
        "ingest",
        r#"touch $publisher.in; until [ -e alpha.in ] && [ -e beta.in ]; do sleep 0.05; done; "$@""#,
    );
    example.first_night();
}

#[test]
fn an_application_that_cannot_be_prepared_fails_every_publisher() {
    let example = example();
    let prepare = r#"["sh", "-c", "cat $0/deriver/README.md; exit 3", "{code}"]"#;
    example.configure("nightly.hooks.prepare.command", prepare);

    example.night(RUN, "failed_prepare failed_prepare blocked blocked blocked");

    assert_eq!(example.record("beta")["failure"]["output"], "Splits each act into its articles.");
    assert_eq!(example.record("lex-articles")["blocked_by"], json!(["alpha", "beta"]));
}

#[test]
fn an_application_that_cannot_be_read_still_leaves_the_nights_records() {
    let example = example();
    example.git("app", "branch -m main gone");
    example.night(RUN, "failed_prepare failed_prepare blocked blocked blocked");

    example.run("fleet dispatch").exits(1);
    assert_eq!(example.ok("status")["night"]["state"], "incomplete");
}

#[test]
fn a_misspelt_placeholder_fails_its_hook() {
    let example = example();
    example.configure("publishers.alpha.ingest_arguments", r#"["${own}{}", "--in={corpus_dir}"]"#);
    let record = example.alpha_fails("failed_ingest", "ingest", Value::Null);
    assert!(text(&record["failure"]["message"]).contains("names {corpus_dir}"), "{record}");
}
