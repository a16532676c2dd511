//! Flows in the example fleet. The language and the kernel have their own tests, in `src/flow`.

mod files;
mod gates;
mod journey;
mod recovery;
mod source;

use serde_json::Value;

use crate::support::{Example, Ran, text};

const SOURCE: &str = ".lexops/flows/index-release.flow.ts";
const WORK: &str = "WORK_REQUIRED";
const APPROVAL: &str = "AUTHORITY_REQUIRED";
/// As it stands in the stock flow.
const PUBLISHING: &str = r#""release.publish", priority: 30, requires: { authorities: ["human"] }"#;

fn line(example: &Example, verb: &str) -> String {
    format!("flow {verb} --input publisher=alpha --input queue_commit={}", example.queue_commit)
}

fn run(example: &Example) -> Ran {
    example.run(&line(example, "run --json --quiet"))
}

#[track_caller]
fn suspended(example: &Example, code: &str) -> Value {
    run(example).fails(3, code).json()
}

/// The command that a result names, without the program's name.
fn next_command(result: &Value) -> &str {
    text(&result["next_command"]).strip_prefix("lexops ").unwrap()
}

#[track_caller]
fn approve(example: &Example, code: &str) {
    example.ok(next_command(&suspended(example, code)));
}

#[track_caller]
fn begin(example: &Example) {
    example.ok("flow compile");
    approve(example, "ENTRY_ACTIVATION_AUTHORITY_REQUIRED");
}

#[track_caller]
fn do_work(example: &Example) {
    let asked = suspended(example, WORK);
    let output = text(&asked["work"]["outputs"][0]["file"]);
    example.ok(&format!("stage describe --db build/index-alpha.db --vectors build/index-alpha.vectors --out {output}"));
    example.ok(next_command(&asked));
}

/// Takes the flow as far as an approved publication.
#[track_caller]
fn prepare(example: &Example) {
    begin(example);
    do_work(example);
    approve(example, APPROVAL);
}
