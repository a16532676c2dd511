//! Flows in a project that publishes files.

use serde_json::Value;

use super::{APPROVAL, WORK, next_command};
use crate::support::{Sandbox, shared, text};

const RUN: &str = "flow run --input tag=v1";
const SOURCE: &str = ".lexops/flows/files-release.flow.ts";
const START: &str = "ENTRY_ACTIVATION_AUTHORITY_REQUIRED";

fn project() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.ok("init");
    sandbox.run("flow init").exits(0).says(SOURCE).says("[flows.identity.release-owner]");
    sandbox.write("dist/bin/tool", "tool");
    sandbox
}

#[track_caller]
fn approve(sandbox: &Sandbox, line: &str, code: &str) -> Value {
    let asked = sandbox.fails(line, 3, code).json();
    sandbox.ok(&next_command(&asked).replace("ACTOR", "owner"));
    asked
}

/// Takes the flow as far as an approved publication, and gives the pin that was approved.
#[track_caller]
fn prepare(sandbox: &Sandbox) -> String {
    sandbox.ok("flow compile");
    approve(sandbox, RUN, START);
    let asked = sandbox.fails(RUN, 3, WORK).json();
    let output = text(&asked["work"]["outputs"][0]["file"]);
    let pin =
        text(&sandbox.ok(&format!("stage describe dist --model --out {output}"))["pin"]).to_owned();
    sandbox.ok(next_command(&asked));
    assert!(approve(sandbox, RUN, APPROVAL).to_string().contains(&pin));
    pin
}

#[test]
fn the_stock_flow_runs_as_it_is_written_even_with_no_blob_store() {
    let sandbox = project();
    sandbox.configure("blobs.kind", r#""none""#);
    let pin = prepare(&sandbox);
    sandbox.run(RUN).exits(0).says("has reached `released`").says(&pin);
    sandbox.ok("fetch --channel stable --out out");
    assert!(sandbox.path("out/bin/tool").exists() && sandbox.path("out/model.sig").exists());
    if let Some(tsc) = shared::installed("typescript/node_modules/.bin/tsc") {
        sandbox.output(sandbox.program(tsc).args(["-p", ".lexops/flows"])).exits(0);
    }
}

#[test]
fn only_the_approved_files_are_published_and_a_cut_run_goes_on() {
    let sandbox = project();
    prepare(&sandbox);
    sandbox.write("dist/bin/tool", "evil");
    sandbox.fails(RUN, 1, "MISMATCH").says("have changed since they were described");
    assert_eq!(sandbox.public_tags(), [""; 0]);

    sandbox.write("dist/bin/tool", "tool");
    sandbox.stop_before("pointer", RUN);
    sandbox.ok(RUN);
    assert_eq!(sandbox.pointed("stable").unwrap(), "v1");
}

const STAGED: &str = r#"trustedTransition({ id: "staged.publish", priority: 20, requires: { authorities: ["human"] } }),
    trustedTransition({ id: "staged.cleanup", priority: 30 }),"#;

fn with_transitions(sandbox: &Sandbox, transitions: &str) {
    let stock =
        sandbox.text(SOURCE).lines().find(|it| it.contains("files.publish")).unwrap().to_owned();
    sandbox.replace(SOURCE, &stock, transitions);
    sandbox.replace(
        SOURCE,
        r#"fact("release", ["verified"])"#,
        r#"all(fact("release", ["verified"]), fact("staging", ["empty"]))"#,
    );
    sandbox.replace(SOURCE, "import { defineFlow", "import { all, defineFlow");
}

#[test]
fn a_flow_can_stage_publish_and_clean_up() {
    let sandbox = project();
    with_transitions(
        &sandbox,
        &format!(
            r#"trustedTransition({{ id: "files.stage", priority: 10, work: "build-files" }}), {STAGED}"#
        ),
    );
    prepare(&sandbox);
    assert_eq!(sandbox.blob_names("staging/").len(), 2);
    sandbox.sh("rm -r dist");
    sandbox.ok(RUN);
    assert_eq!(
        (sandbox.pointed("stable").unwrap(), sandbox.blob_names("staging/")),
        ("v1".to_owned(), vec![])
    );
    sandbox.ok("fetch v1 --out out");
    assert!(sandbox.path("out/model.sig").exists());
}

#[test]
fn a_flow_can_publish_what_a_builder_has_staged() {
    let sandbox = project();
    with_transitions(&sandbox, STAGED);
    sandbox.replace(SOURCE, "  work: [build],\n", "");
    sandbox.replace(
        SOURCE,
        "      inputs: [\"tag\"],",
        "      inputs: [\"tag\", \"pin\", \"channel\"],",
    );
    sandbox.ok("flow compile");
    let pin = sandbox.ok("stage files dist --tag v1")["pin"].clone();
    let line = format!("{RUN} --input pin={} --input channel=edge", text(&pin));
    approve(&sandbox, &line, START);
    approve(&sandbox, &line, APPROVAL);
    sandbox.ok(&line);
    assert_eq!(
        (sandbox.pointed("edge").unwrap(), sandbox.blob_names("staging/")),
        ("v1".to_owned(), vec![])
    );
}

#[test]
fn a_flow_has_the_operators_of_one_kind_and_the_tags_of_that_kind() {
    let sandbox = project();
    sandbox.ok("flow compile");
    let line = "flow run --input tag=refs/tags/v1";
    approve(&sandbox, line, START);
    sandbox.fails(line, 2, "USAGE").says("the tag's own name");
    assert_eq!(sandbox.ok("stage describe . --out ../build.json")["folders"][0], ".");

    with_transitions(
        &sandbox,
        &format!(r#"trustedTransition({{ id: "ticket.admit", priority: 10 }}), {STAGED}"#),
    );
    sandbox.fails("flow compile", 1, "FLOW_INVALID").says("different kinds of release");
}

#[test]
fn a_role_that_is_one_name_takes_no_other() {
    let sandbox = project();
    sandbox.configure("flows.identity.release-owner", r#"{ kind = "literal", value = "owner" }"#);
    sandbox.ok("flow compile");
    let authorize = next_command(&sandbox.fails(RUN, 3, START).json()).to_owned();
    sandbox.fails(&authorize.replace("--human owner", "--human builder"), 1, "HUMAN_MISMATCH");
    sandbox.fails(RUN, 3, START);
    sandbox.ok(&authorize);
    sandbox.fails(RUN, 3, WORK);
}
