//! `docs/guides/fleet.md`, `docs/guides/switching-over.md`, and the three workflows of a fleet.

use lexops_peers::GitHub;
use serde_json::json;

use super::{ACTION, blocks, fleet_runner, follow, hosted_fleet, machine};
use crate::{
    fleet::migration::protect_branches,
    support::{CloudFleet, ROOT, Runner, text, wait_until, yaml},
};

const GUIDE: &str = "docs/guides/fleet.md";
const SWITCHING: &str = "docs/guides/switching-over.md";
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
fn the_guide_leads_from_a_night_to_a_verified_download() {
    let [rehearse, make, night, checkout, build, stage, publish, pointer, download, status, _, _] =
        blocks(GUIDE, "sh");
    let operator = machine(&GitHub::start(Default::default()));
    follow(&operator, &format!("{rehearse}{make}{night}{checkout}{build}{stage}{publish}"));

    let tickets =
        operator.sh("git -C fleet/repos/ops.git show fleet-status:status/index-queue.json");
    let ticket: serde_json::Value = serde_json::from_str(&tickets).unwrap();
    let tag = format!("index-alpha-{}", text(&ticket["ticket_id"]));
    follow(&operator, &format!("cd fleet\n{pointer}")).says(&tag);
    follow(&operator, &format!("cd fleet; TAG={tag}\n{download}"));
    assert!(
        operator.read("fleet/download/index-alpha.db")
            == operator.read("fleet/work/index-alpha.db")
    );
    follow(&operator, &format!("cd fleet\n{status}")).says(&tag).says("--publisher beta");
}

/// The example supplies the repositories, and the application with its hooks.
#[test]
fn a_fleet_that_is_set_up_as_the_guide_says_queues_its_first_ticket() {
    let [.., init, first_night] = blocks::<12>(GUIDE, "sh");
    let ([publishers], [sections]) = (blocks(GUIDE, "json"), blocks(GUIDE, "toml"));
    let operator = machine(&GitHub::start(Default::default()));
    follow(
        &operator,
        &format!(
            "lexops init --example ../example; git init -q\n{init}
             cp -R ../example/{{repos,publishers}} .; git -C repos/ops.git branch -D fleet-status"
        ),
    );
    let example: toml::Table = operator.text("../example/lexops.toml").parse().unwrap();
    let sections = sections.replace("COMMIT", example["index"]["runtime_guard"].as_str().unwrap());
    operator.write("publishers.json", publishers);
    operator.write("lexops.toml", operator.text("lexops.toml") + &sections);
    operator.configure("repository", "");
    operator.configure("git", &example["git"].to_string());
    operator.configure("nightly.hooks", &example["nightly"]["hooks"].to_string());
    operator
        .configure("index.hooks.benchmark", &example["index"]["hooks"]["benchmark"].to_string());

    follow(&operator, &first_night);
    operator.run("ticket list").exits(0).says("alpha").says("beta");
}

#[test]
fn switching_over_leaves_only_the_generated_workflows() {
    let [configure, replace, _, _] = blocks(SWITCHING, "sh");
    let mut operator = machine(&GitHub::start(Default::default()));
    operator.set("LEXOPS_SOURCE", ROOT);
    for old in [
        "fresh-corpus-v4",
        "nightly",
        "publish-assistant-evaluation",
        "publish-prebuilt-index",
        "recover-stale-publication-claims",
        "repair-eu-staging-metadata",
        "tests",
    ] {
        operator.write(&format!(".github/workflows/{old}.yml"), format!("name: {old}\n"));
    }
    follow(&operator, &format!("git init -q; git add .; git commit -qm scripts\n{configure}"));
    operator.configure("workflows.install.uses", &json!(ACTION).to_string());
    follow(&operator, &replace);
    assert_eq!(
        operator.sh("git ls-tree --name-only HEAD:.github/workflows | xargs"),
        "migrate-fleet.yml nightly-fleet.yml publish-assistant-evaluation.yml publish-prebuilt-index.yml"
    );
}

#[test]
fn the_trial_after_switching_over_publishes_nothing() {
    let Some(mut fleet) = CloudFleet::staged() else { return };
    let [_, _, look, trial] = blocks(SWITCHING, "sh");
    let folder = std::path::Path::new(env!("CARGO_BIN_EXE_lexops")).parent().unwrap().display();
    fleet.set("PATH", format!("{folder}:{}", std::env::var("PATH").unwrap()));
    follow(&fleet, &format!("{look}PUBLISHER=alpha\n{trial}")).says(&fleet.tag());
    assert_eq!(fleet.cloud.github.state().releases.len(), 0);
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
