//! `stage upload --dispatch`. GitHub has no key by which a repeat could be told from a new request.

use lexops_peers::{Fault, GitHub};

use crate::support::{CloudFleet, Example, PUBLISH};

const FILE: &str = "publish-prebuilt-index.yml";

fn line() -> String {
    Example::stage_line("alpha") + " --dispatch"
}

fn runs(fleet: &CloudFleet) -> usize {
    fleet.cloud.github.state().repository("example/ops").runs.len()
}

pub fn add_workflow(fleet: &CloudFleet) {
    let printed = fleet.stage("alpha");
    let inputs = printed["workflow"]["inputs"].as_object().unwrap().keys().cloned().collect();
    fleet.cloud.github.state().repository("example/ops").workflows.insert(FILE.into(), inputs);
}

#[test]
fn it_starts_one_run_however_often_it_is_repeated() {
    let Some(mut fleet) = CloudFleet::new() else { return };
    fleet.set("GH_TOKEN", "");
    fleet.fails(&line(), 2, "USAGE").says("GH_TOKEN");
    assert_eq!(fleet.cloud.storage.names(""), [""; 0]);

    // A plain refusal started nothing, so it holds no later attempt up.
    fleet.set("GH_TOKEN", GitHub::OWNER_TOKEN);
    fleet.fails(&line(), 2, "DISPATCH_REFUSED").says("lexops workflows write");
    add_workflow(&fleet);
    assert_eq!(runs(&fleet), 0);
    let first = fleet.ok(&line());
    assert_eq!(
        fleet.cloud.github.state().repository("example/ops").runs[0].inputs,
        first["workflow"]["inputs"]
    );
    fleet.commit("ops", "main", "true");
    fleet.run(&line()).exits(0).says("has started").says("actions/runs/1");
    assert_eq!(runs(&fleet), 1);
    fleet.run(&(line() + " --again")).exits(0).says("actions/runs/2");

    fleet.ok(PUBLISH);
    assert_eq!(fleet.ok(&(line() + " --again"))["dispatched"], false);
    assert_eq!(runs(&fleet), 2);
}

#[test]
fn after_a_lost_reply_a_person_decides() {
    let Some(fleet) = CloudFleet::new() else { return };
    add_workflow(&fleet);
    fleet.cloud.github.api.fail("POST dispatches", 1, Fault::LoseReply);
    for _ in 0..2 {
        fleet.fails(&line(), 3, "EFFECT_UNCERTAIN").says("--again");
        assert_eq!(runs(&fleet), 1);
    }
    fleet.ok(&(line() + " --again"));
    assert_eq!(runs(&fleet), 2);
}

#[test]
fn the_embedded_host_has_no_workflows() {
    let example = Example::new();
    example.fails(&line(), 2, "USAGE").says("needs releases on GitHub");
    assert_eq!(example.blob_names("staging/"), [""; 0]);
}
