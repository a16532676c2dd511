//! `fleet dispatch`, `ingest` and `collect`. The test plays each corpus repository's runner.

use lexops_peers::Fault;
use serde_json::{Value, json};

use super::{Hosted, example};
use crate::support::{Example, text, wait_until};

const STAMP: &str = "2026-02-01T02:17:00Z";
const COLLECT: &str = "fleet collect";

impl Hosted {
    fn fanned_out() -> Self {
        let fleet = Self::new();
        for name in ["example/corpus-alpha", "example/corpus-beta"] {
            let inputs = ["publisher", "run", "code_commit"].map(str::to_owned).into();
            fleet
                .github
                .state()
                .repository(name)
                .workflows
                .insert("fleet-ingest.yml".into(), inputs);
        }
        fleet
    }

    /// Does what the publisher's newest run was asked to, and gives its record.
    fn ingest(&self, publisher: &str) -> Vec<u8> {
        let repository = format!("example/corpus-{publisher}");
        let inputs =
            self.github.state().repository(&repository).runs.last().unwrap().inputs.clone();
        let [id, run, code] = ["publisher", "run", "code_commit"].map(|name| text(&inputs[name]));
        let run = run.strip_prefix("night/").unwrap();
        self.run(&format!(
            "fleet ingest --publisher {id} --run {run} --code-commit {code} --out record.json"
        ));
        self.read("record.json")
    }

    fn end_runs(&self, publisher: &str, conclusion: &'static str, record: Option<Vec<u8>>) {
        let mut github = self.github.state();
        let runs = &mut github.repository(&format!("example/corpus-{publisher}")).runs;
        for run in runs.iter_mut().filter(|run| run.conclusion.is_none()) {
            (run.conclusion, run.record) = (Some(conclusion), record.clone());
        }
    }

    fn report(&self, publisher: &str) {
        self.end_runs(publisher, "success", Some(self.ingest(publisher)));
    }
}

#[test]
fn central_and_fanned_out_nights_make_the_same_commits() {
    let all_well: fn(&Example) = |_| {};
    let one_fails: fn(&Example) = |it| it.write("publishers/alpha/act-2.txt", "<html>\n");
    for (prepare, exit) in [(all_well, 0), (one_fails, 1)] {
        let (central, hosted, by_hand) = (Hosted::new(), Hosted::fanned_out(), example());
        [&*central, &*hosted, &by_hand].into_iter().for_each(prepare);

        central.run(&format!("fleet run --run {STAMP}")).exits(exit);

        hosted.ok(&format!("fleet dispatch --run {STAMP}"));
        assert_eq!(hosted.ok("status")["night"]["next"], "lexops fleet collect");
        hosted.report("beta");
        let collector = hosted.spawn(COLLECT);
        wait_until("it has beta's record", || !hosted.github.downloads.log().is_empty());
        hosted.report("alpha");
        hosted.finish(collector).exits(exit);

        let printed = by_hand.run(&format!("fleet dispatch --run {STAMP}")).exits(0).stdout;
        assert!(text(&by_hand.ok("status")["night"]["next"]).ends_with("--records records"));
        by_hand.sh("mkdir empty");
        by_hand.fails(COLLECT, 2, "USAGE").says("no workflow was started");
        by_hand.fails("fleet collect --records empty", 2, "USAGE").says("is empty");
        let commands =
            Vec::from_iter(printed.lines().filter_map(|line| line.split_once("lexops ")));
        let exits =
            Vec::from_iter(commands.iter().map(|(_, line)| by_hand.run(line).exit.unwrap()));
        assert_eq!(exits, [exit, 0, exit]);

        // One commit id covers every record, the KPI line and the ticket.
        let end = |it: &Example| (it.git("ops", "show fleet-status"), it.heads());
        assert_eq!(end(&hosted), end(&central));
        assert_eq!(end(&by_hand), end(&central));
        hosted.fails(COLLECT, 2, "NOT_DISPATCHED");
    }
}

#[test]
fn a_publisher_that_never_reports_is_a_failure_and_its_commit_is_not_lost() {
    let fleet = Hosted::fanned_out();
    fleet.configure("nightly.collect_seconds", "2");
    fleet.ok("fleet dispatch");
    fleet.report("beta");
    fleet.ingest("alpha");

    fleet.night(COLLECT, "failed_report ran_committed ran_committed ran_committed blocked");
    assert_eq!(fleet.record("alpha")["failure"]["message"], "no record came within 2 s");
    assert_eq!(fleet.queued(), ["beta"]);

    fleet.ok("fleet dispatch");
    ["alpha", "beta"].into_iter().for_each(|publisher| fleet.report(publisher));
    fleet.night(COLLECT, "ran_no_change ran_no_change ran_committed ran_committed ran_published");
    assert_eq!(fleet.queued(), ["alpha", "beta"]);
}

#[test]
fn only_this_publishers_record_of_this_night_counts() {
    let fleet = Hosted::fanned_out();
    let record = |publisher: &str, run: &Value| {
        let record =
            json!({ "publisher": publisher, "run": run, "outcome": "ran_no_change", "works": 1 });
        Some(record.to_string().into_bytes())
    };
    type Forge<'a> = &'a dyn Fn(&Value) -> Option<Vec<u8>>;
    let cases: [(Forge, &str); 5] = [
        (&|_| None, "ended as `cancelled`, and left no record"),
        (&|_| Some(b"<html>".to_vec()), "its record"),
        (&|_| Some(vec![b' '; 1 << 20]), "262144"),
        (&|run| record("beta", run), "publisher"),
        (&|_| record("alpha", &json!(STAMP)), STAMP),
    ];
    for (forge, words) in cases {
        let run = &fleet.ok("fleet dispatch")["run"];
        fleet.end_runs("alpha", "cancelled", forge(run));
        fleet.end_runs("beta", "success", record("beta", run));
        fleet.fails(COLLECT, 1, "NIGHT_FAILED");
        let alpha = fleet.record("alpha");
        assert_eq!(alpha["outcome"], "failed_report");
        assert!(text(&alpha["failure"]["message"]).contains(words), "{alpha}");
    }

    // A record that says all is well does not stand in for the gates.
    fleet.commit("corpus-alpha", "main", "rm works/act-1.txt");
    let run = &fleet.ok("fleet dispatch")["run"];
    ["alpha", "beta"].into_iter().for_each(|id| fleet.end_runs(id, "success", record(id, run)));
    fleet.fails(COLLECT, 1, "NIGHT_FAILED").says("alpha: failed_base_integrity");
}

#[test]
fn a_workflow_that_cannot_be_started_fails_its_publisher_and_a_lost_reply_does_not() {
    let fleet = Hosted::fanned_out();
    fleet.github.state().repository("example/corpus-alpha").workflows.clear();
    fleet.github.api.fail("POST corpus-beta/actions", 1, Fault::LoseReply);

    fleet.fails("fleet dispatch", 1, "NIGHT_FAILED").says("alpha: failed_dispatch");
    fleet.report("beta");

    fleet.night(COLLECT, "failed_dispatch ran_committed ran_committed ran_committed blocked");
}

#[test]
fn a_killed_collector_is_started_again() {
    let fleet = Hosted::fanned_out();
    fleet.ok("fleet dispatch");
    ["alpha", "beta"].into_iter().for_each(|publisher| fleet.report(publisher));
    fleet.wrap_hook("catalog", "kill -9 $PPID");
    assert_eq!(fleet.run(COLLECT).exit, None);

    fleet.wrap_hook("catalog", r#""$@""#);
    fleet.night(COLLECT, "ran_committed ran_committed ran_committed ran_committed ran_published");
}
