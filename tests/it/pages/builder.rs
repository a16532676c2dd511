//! `docs/guides/builder.md`, and then the workflow that it starts.

use lexops_peers::GitHub;

use super::{blocks, fleet_runner, follow, hosted_fleet, machine};
use crate::support::{Sandbox, text, yaml};

const FILE: &str = "publish-prebuilt-index.yml";
const PAGE: &str = "docs/guides/builder.md";

/// Gets the sources, and gives the command that was printed for building them.
fn build_command(builder: &Sandbox, get_sources: &str) -> String {
    let printed = follow(builder, get_sources).says("waiting").stdout;
    printed.split_once("Build:\n").unwrap().1.lines().next().unwrap().to_owned()
}

#[test]
fn an_index_of_the_example_fleet_is_built_and_published() {
    let [example, _, sources, upload, _, publish, status] = blocks(PAGE, "sh");
    let builder = machine(&GitHub::start(Default::default()));
    let build = build_command(&builder, &format!("{example}{sources}"));
    let (_, same_shell) = example.split_once('\n').unwrap();
    follow(&builder, &format!("{same_shell}{build}\n{upload}{publish}{status}"))
        .says("current   index-alpha-");
}

#[test]
fn a_build_is_handed_over_and_the_generated_workflow_publishes_it() {
    let Some(fleet) = hosted_fleet() else { return };
    let (github, storage) = (&fleet.cloud.github, &fleet.cloud.storage);
    let ops = fleet.path("repos/ops.git");

    let [write, check] = blocks("docs/guides/fleet-workflows.md", "sh");
    let operator = machine(github);
    follow(&operator, &format!("git clone -q {} .\n{write}{check}", ops.display()));
    let workflow = yaml(&operator.text(&format!(".github/workflows/{FILE}")));
    let declared = workflow["on"]["workflow_dispatch"]["inputs"].as_object().unwrap();
    github
        .state()
        .repository("example/ops")
        .workflows
        .insert(FILE.into(), declared.keys().cloned().collect());

    let mut builder = machine(github);
    builder.sh("git config --global core.autocrlf true");
    builder.set("OPS", format!("{}/example/ops.git", github.api.url()));
    builder.set("PUBLISHER", "alpha");
    builder.set("GH_TOKEN", GitHub::WRITER_TOKEN);
    builder.set("LEXOPS_SAS_URL", format!("{}?{}", storage.url(), storage.sas("rwl")));
    let [_, clone, sources, upload, dispatch, _, status] = blocks(PAGE, "sh");
    let build = build_command(&builder, &format!("{clone}{sources}"));
    follow(&builder, &format!("cd ops\n{build}\n{upload}{dispatch}"))
        .says("/example/ops/actions/runs/1");

    let [run] = &github.state().repository("example/ops").runs.clone()[..] else {
        panic!("not one run")
    };
    let inputs = run.inputs.as_object().unwrap();
    assert!(inputs.len() == 10 && inputs.values().all(|value| !text(value).is_empty()));
    let (runner, git_ref) = (fleet_runner(&fleet), format!("refs/heads/{}", run.branch));

    // Each input is looked at, and none as code.
    for name in inputs.keys() {
        let mut hostile = run.inputs.clone();
        hostile[name] = format!("\"; touch {}; \"", fleet.path("ran").display()).into();
        let log = runner.run(FILE, &git_ref, &hostile).unwrap_err();
        assert!(log.contains("touch") && !fleet.path("ran").exists(), "{name}: {log}");
    }
    assert_eq!(github.state().releases.len(), 0);

    let log = runner.run(FILE, &git_ref, &run.inputs).unwrap();
    assert!(
        log.contains("\npublished_manifest=") && log.contains("\npostflight_cleanup_manifest="),
        "{log}"
    );
    fleet.assert_finished();
    assert_eq!(storage.names("staging/"), [""; 0]);
    follow(&builder, &format!("cd ops\n{status}")).says(&format!("current   {}", fleet.tag()));

    // A rerun is harmless, and needs only the required inputs.
    let mut required = inputs.clone();
    required.retain(|name, _| declared[name]["required"] == true);
    assert_eq!(required.len(), 4);
    runner.run(FILE, &git_ref, &required.into()).unwrap();
    fleet.assert_finished();
}
