//! `fleet`, on real git repositories. Each test that follows an incident names it.

mod dataset;
mod derive;
mod fan_out;
mod github;
mod ingest;
mod killed;
pub mod migration;
mod queue;
pub mod status;
mod status_branch;

use std::ops::{Deref, DerefMut};

use expect_test::expect;
use lexops_peers::{GitHub, github::Quirks};
use serde_json::{Value, json};

use crate::support::{Example, PUBLISH, Sandbox, attach_github, text};

const RUN: &str = "fleet run";
const RECORDS: [&str; 5] = ["alpha", "beta", "lex-articles", "lex-ticket", "lex-dataset"];

fn example() -> Example {
    Example::new()
}

/// The example with its repositories, releases and issues on the fake GitHub.
struct Hosted {
    example: Example,
    github: GitHub,
}

impl Deref for Hosted {
    type Target = Example;

    fn deref(&self) -> &Example {
        &self.example
    }
}

impl DerefMut for Hosted {
    fn deref_mut(&mut self) -> &mut Example {
        &mut self.example
    }
}

impl Hosted {
    fn new() -> Self {
        let (mut example, github) = (example(), GitHub::start(Quirks::default()));
        attach_github(&github, &mut example);
        example.configure("git", "");
        Self { example, github }
    }
}

impl Sandbox {
    /// Runs a night, and requires these outcomes on the status branch, in the order of [`RECORDS`].
    #[track_caller]
    fn night(&self, line: &str, expected: &str) -> Value {
        let ran = self.run(&format!("{line} --json"));
        let ran = match expected.contains("failed") || expected.contains("blocked") {
            true => ran.fails(1, "NIGHT_FAILED"),
            false => ran.exits(0),
        };
        let (report, records) = (ran.json(), RECORDS.map(|id| self.record(id)));
        let outcomes = records.each_ref().map(|record| text(&record["outcome"])).join(" ");
        assert_eq!(outcomes, expected, "{}", ran.stderr);
        assert!(records.iter().all(|record| record["run"] == report["run"]));
        assert_eq!(report["published_status_commit"], self.head("ops", "fleet-status"));
        report
    }

    /// The first night of a new example.
    #[track_caller]
    fn first_night(&self) -> Value {
        self.night(RUN, "ran_committed ran_committed ran_committed ran_committed ran_published")
    }

    fn git(&self, repository: &str, line: &str) -> String {
        self.sh(&format!("git -C repos/{repository}.git {line}"))
    }

    fn head(&self, repository: &str, branch: &str) -> String {
        self.git(repository, &format!("rev-parse {branch}"))
    }

    /// Of the two corpora and the articles.
    fn heads(&self) -> [String; 3] {
        ["corpus-alpha", "corpus-beta", "articles"].map(|name| self.head(name, "main"))
    }

    fn status_file(&self, name: &str) -> String {
        self.git("ops", &format!("show fleet-status:status/{name}"))
    }

    fn record(&self, id: &str) -> Value {
        serde_json::from_str(&self.status_file(&format!("{id}.json"))).unwrap()
    }

    /// The publishers of the ticket that stands on the status branch.
    fn queued(&self) -> Vec<String> {
        let ticket = self.record("index-queue");
        let entries = ticket["entries"].as_array().unwrap();
        entries.iter().map(|entry| text(&entry["collection"]).to_owned()).collect()
    }

    pub fn add_act(&self, publisher: &str, number: u32) {
        let act = format!("Ferries: Ferry {number} leaves on the hour.\n");
        self.write(&format!("publishers/{publisher}/act-{number}.txt"), act);
    }

    /// Makes a hook a script, in which `"$@"` runs the real one. It knows `$publisher`, `$corpus`
    /// and `$articles`. A hook that is named with no section is one of `nightly`.
    pub fn wrap_hook(&self, name: &str, script: &str) {
        let (section, name) = name.split_once('.').unwrap_or(("nightly", name));
        let file = format!("hooks/{section}-{name}.sh");
        if !self.path(&file).exists() {
            let config: Value = toml::from_str(&self.text("lexops.toml")).unwrap();
            let mut command = vec![json!("sh"), json!("-e"), json!(file)];
            command.extend(config[section]["hooks"][name]["command"].as_array().unwrap().clone());
            self.configure(&format!("{section}.hooks.{name}.command"), &json!(command).to_string());
        }
        let read_flags = r#"for word; do
            case $flag in --corpus) corpus=$word publisher=${word##*/} ;; --articles) articles=$word ;; esac
            flag=$word
        done"#;
        self.write(&file, format!("{read_flags}\n{script}\n"));
    }

    /// Gives a bare repository one of git's own hooks.
    fn git_hook(&self, repository: &str, name: &str, script: &str) {
        let file = format!("repos/{repository}.git/hooks/{name}");
        self.write(&file, format!("#!/bin/sh\n{script}\n"));
        self.sh(&format!("chmod +x {file}"));
    }
}

impl Example {
    /// Builds, stages and publishes the newest ticket for one publisher.
    fn publish_index(&self, publisher: &str) {
        self.build(publisher);
        self.stage(publisher);
        self.ok(&format!("publish index --publisher {publisher}"));
    }
}

#[test]
fn a_first_night_queues_a_ticket_that_the_second_reuses_and_that_then_publishes() {
    let example = example();
    example.sh("mv .lexops/keys keys; mv trust-roots.json roots");

    example.run("fleet run --run 2026-02-01T02:17:00Z").exits(0).prints(expect![[r#"
        The run of 2026-02-01T02:17:00Z
          alpha         ran_committed: a change was committed (2 works)
          beta          ran_committed: a change was committed (2 works)
          lex-articles  ran_committed: a change was committed
          lex-ticket    ran_committed: a ticket was queued
                        ticket <1>
                        alpha is due: its corpus has no ticket yet
                        beta is due: its corpus has no ticket yet
          lex-dataset   ran_published: it was released
        published_status_commit=<2>
        Next: lexops ticket checkout --publisher alpha
    "#]]);
    let subjects = [("corpus-alpha", "main"), ("articles", "main"), ("ops", "fleet-status")]
        .map(|(name, branch)| example.git(name, &format!("log -1 --format=%s {branch}")));
    assert_eq!(
        subjects,
        [
            "nightly ingest 2026-02-01T02:17:00Z",
            "nightly derive 2026-02-01T02:17:00Z",
            "fleet status 2026-02-01"
        ]
    );
    assert_eq!(example.head("ops", "fleet-status~"), example.queue_commit);
    expect![[r#"
        {
          "publisher": "alpha",
          "run": "2026-02-01T02:17:00Z",
          "outcome": "ran_committed",
          "works": 2
        }
        {
          "publisher": "lex-articles",
          "run": "2026-02-01T02:17:00Z",
          "outcome": "ran_committed"
        }
        {"run":"2026-02-01T02:17:00Z","corpus":{"works":4,"versions":4},"articles":{"works":4,"derived_versions":4,"anchors":16}}"#]].assert_eq(
        &["alpha.json", "lex-articles.json", "kpi.jsonl"]
            .map(|it| example.status_file(it))
            .join("\n"),
    );

    let (heads, ticket) = (example.heads(), example.status_file("index-queue.json"));
    let second = example
        .night(RUN, "ran_no_change ran_no_change ran_no_change ran_no_change skipped_no_change");
    assert_eq!((example.heads(), example.status_file("index-queue.json")), (heads, ticket));
    assert_eq!(second["ticket_id"], example.record("index-queue")["ticket_id"]);
    assert_eq!(example.status_file("kpi.jsonl").lines().count(), 2);
    assert_eq!(example.git("ops", "for-each-ref refs/lexops"), "");

    example.sh("mv keys .lexops/keys; mv roots trust-roots.json");
    example.build("alpha");
    example.stage("alpha");
    example.ok(PUBLISH);
    assert_eq!(
        example.pointed("alpha").unwrap(),
        format!("index-alpha-{}", text(&second["ticket_id"]))
    );

    // Beta goes on waiting under the same ticket, and then nothing is due.
    example.night(RUN, "ran_no_change ran_no_change ran_no_change ran_no_change skipped_no_change");
    example.publish_index("beta");
    example.night(
        RUN,
        "ran_no_change ran_no_change ran_no_change skipped_no_change skipped_no_change",
    );
}

#[test]
fn bad_settings_exit_2_before_any_repository_is_touched() {
    let mut example = example();
    example.write("publishers.json", example.text("publishers.json").replacen("true", "false", 1));
    example.sh("rm -r repos");
    for id in ["alpha", "gamma"] {
        let line = format!("{RUN} --force-index-publisher {id}");
        example.fails(&line, 2, "PUBLISHER_UNKNOWN").says("those are: beta");
    }
    for (name, value, code) in [
        ("FORCE_INDEX_PUBLISHER", "../beta", "PUBLISHER_UNKNOWN"),
        ("INDEX_BUILD_MODE", "hosted", "CONFIG_INVALID"),
        ("MAX_INDEX_AGE_DAYS", "a week", "CONFIG_INVALID"),
    ] {
        example.set(name, value);
        example.fails(RUN, 2, code).says(name);
        example.env.clear();
    }

    let config = example.read("lexops.toml");
    for (key, value, words) in [
        ("nightly", "", "[nightly]"),
        ("fleet.deriver_path", r#""""#, "is empty"),
        ("nightly.parallel", "0", "parallel"),
        ("nightly.corpus_paths", r#"["../works"]"#, "corpus_paths"),
        ("nightly.hooks.verify.command", "[]", "verify"),
        ("nightly.hooks.ingest.env", r#"["MODE=fast"]"#, "no values"),
        ("nightly.hooks.ingest.env", r#"["GH_TOKEN"]"#, "GH_TOKEN"),
    ] {
        example.configure(key, value);
        example.fails(RUN, 2, "CONFIG_INVALID").says(words);
        example.write("lexops.toml", &config);
    }
    example.configure("publishers", "");
    example.replace("publishers.json", "\"beta\"", "\"index-queue\"");
    example.fails(RUN, 2, "CONFIG_INVALID").says("has another use");
}
