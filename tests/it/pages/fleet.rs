//! `docs/fleet.md`, and the three workflows of a fleet.

use lexops_peers::GitHub;
use serde_json::json;

use super::{blocks, fleet_runner, follow, hosted_fleet, machine};
use crate::{
    fleet::migration::protect_branches,
    support::{CloudFleet, Runner, wait_until, yaml},
};

const MAIN: &str = "refs/heads/main";

/// The first writes, and cannot read a repository's settings.
fn two_tokens() -> serde_json::Value {
    json!({ "LEXOPS_TOKEN": GitHub::WRITER_TOKEN, "LEXOPS_ADMIN_TOKEN": GitHub::OWNER_TOKEN })
}

/// Generates the workflows in the ops repository, after `edit` has run there.
fn write_workflows(fleet: &CloudFleet, edit: &str) {
    let lexops = env!("CARGO_BIN_EXE_lexops");
    fleet.commit("ops", "main", &format!("{edit}\n{lexops} workflows write >&2"));
}

#[test]
fn the_example_has_a_night() {
    let [night] = blocks("docs/fleet.md", "sh");
    let [shown] = blocks("docs/fleet.md", "text");
    let printed = follow(&machine(&GitHub::start(Default::default())), &night).stdout;
    let varying = regex::Regex::new(r"[0-9a-f]{12,}|\d{4}-\S+").unwrap();
    assert!(
        varying.replace_all(&printed, "").contains(&*varying.replace_all(&shown, "")),
        "{printed}"
    );
}

#[test]
fn the_nightly_workflow_runs_a_night_and_its_input_stays_text() {
    let Some(fleet) = hosted_fleet() else { return };
    write_workflows(&fleet, "");
    let runner = Runner { environment: "nightly", secrets: two_tokens(), ..fleet_runner(&fleet) };
    let run = |forced: &str| {
        runner.run("nightly-fleet.yml", MAIN, &json!({ "force_index_publisher": forced }))
    };

    assert!(run("").unwrap().contains("alpha         ran_committed"));
    assert!(run("beta").unwrap().contains("beta is due: forced"));
    let hostile = format!("\"; touch {}; \"", fleet.path("ran").display());
    assert!(run(&hostile).unwrap_err().contains("touch") && !fleet.path("ran").exists());
    assert_eq!(fleet.cloud.servers()[3..].iter().map(|it| it.log().len()).sum::<usize>(), 0);
}

#[test]
fn with_fan_out_it_waits_for_each_corpus_repositorys_workflow() {
    let Some(fleet) = hosted_fleet() else { return };
    write_workflows(
        &fleet,
        r"printf '[nightly]\nfan_out = true\ncollect_seconds = 120\n' >>lexops.toml",
    );
    let workflow =
        yaml(&fleet.sh("git -C repos/ops.git show main:.github/corpus/fleet-ingest.yml"));
    let declared = workflow["on"]["workflow_dispatch"]["inputs"].as_object().unwrap();
    let (github, corpora) = (&fleet.cloud.github, ["example/corpus-alpha", "example/corpus-beta"]);
    for corpus in corpora {
        let inputs = declared.keys().cloned().collect();
        github.state().repository(corpus).workflows.insert("fleet-ingest.yml".into(), inputs);
    }
    // The fake makes a run's title in this way.
    assert_eq!(workflow["run-name"], "Ingest ${{ inputs.publisher }} for ${{ inputs.run }}");

    let runner = |repository| Runner { environment: "nightly", repository, ..fleet_runner(&fleet) };
    let log = std::thread::scope(|scope| {
        let night =
            scope.spawn(|| runner("example/ops").run("nightly-fleet.yml", MAIN, &json!({})));
        for corpus in corpora {
            wait_until("its workflow is started", || {
                !github.state().repository(corpus).runs.is_empty()
            });
            let inputs = github.state().repository(corpus).runs[0].inputs.clone();
            let job = &workflow["jobs"]["ingest"];
            // It has no secret, and its own token writes its corpus.
            let runner = Runner { secrets: json!({}), ..runner(corpus) };
            let mut machine = runner.machine("ubuntu-latest", job, &inputs);
            machine.sandbox.set("ORIGIN", runner.origin.display());
            machine.sandbox.set("ARTIFACTS", "..");
            machine.steps(&job["steps"]).unwrap();
            let mut github = github.state();
            let run = &mut github.repository(corpus).runs[0];
            (run.conclusion, run.record) =
                (Some("success"), Some(machine.sandbox.read("../lexops-record/record.json")));
        }
        night.join().unwrap().unwrap()
    });
    assert!(
        log.contains("beta          ran_committed") && log.contains("a ticket was queued"),
        "{log}"
    );
}

#[test]
fn the_migrations_workflow_runs_each_phase() {
    let Some(fleet) = hosted_fleet() else { return };
    write_workflows(&fleet, "");
    fleet.make_legacy();
    protect_branches(&fleet.cloud.github);
    let runner = Runner { environment: "migration", secrets: two_tokens(), ..fleet_runner(&fleet) };
    let code = fleet.sh("git -C repos/app.git rev-parse main");
    let run = |confirmation: &str| {
        runner.run(
            "migrate-fleet.yml",
            MAIN,
            &json!({ "confirmation": confirmation, "code_commit": code }),
        )
    };

    assert!(run("yes").unwrap_err().contains("--confirmation is not"));
    let log = run("REBUILD_EVERY_CORPUS").unwrap();
    assert!(log.contains("beta is rebuilt") && log.contains("published_status_commit="), "{log}");
}
