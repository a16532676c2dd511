//! The loosest flow that compiles still meets every gate.

use super::{SOURCE, approve, line, run};
use crate::support::Example;

/// It asks for no work and no person, puts the last step first, and is content with any release.
const LOOSEST: &str = r#"
    import { always, defineFlow, entry, fact, marked } from "@lexops/flow";
    import { trustedDelegation, trustedTransition as step } from "@lexops/release";
    export default defineFlow({
      program: { id: "loosest", version: "1", human_identity: "release-owner" },
      transitions: [
        step({ id: "staging.cleanup", priority: 1, guard: always() }),
        step({ id: "pointer.swap", priority: 2, guard: always() }),
        step({ id: "release.publish", priority: 3, guard: always(), requires: { authorities: [] } }),
        step({ id: "ticket.admit", priority: 4 }),
      ],
      targets: [marked("public", fact("release", ["verified"]))],
      entries: [entry({ id: "run", target: "public", inputs: ["publisher", "queue_commit"], delegation: trustedDelegation("autonomy") })],
    });
"#;

fn approved() -> Example {
    let example = Example::staged();
    example.write(SOURCE, LOOSEST);
    example.ok("flow compile");
    approve(&example, "DELEGATION_REQUIRED");
    example
}

#[test]
fn each_gate_before_the_patch_refuses() {
    let faults: [fn(&Example); 10] = [
        |it| it.host_sql("INSERT INTO mutable_repositories VALUES ('example/corpus-alpha')"),
        |it| it.configure("signing.key_id", r#""stranger""#),
        |it| it.replace("publishers.json", "true", "false"),
        |it| it.configure("index.runtime_guard", &format!("\"{}\"", "f".repeat(40))),
        |it| it.put_blob("current/alpha.json", "{}"),
        |it| it.write(&it.blob_file(&it.staged_blob("index-alpha.vectors")).unwrap(), [0; 1760]),
        |it| it.configure("index.hooks.smoke.command", r#"["false"]"#),
        |it| it.wrap_benchmark("exit 0"),
        |it| {
            it.stop_before("draft", &line(it, "run"));
            it.edit_claim(|claim| {
                let assets = &mut claim["sealed"]["contents"]["assets"];
                assets["extra.bin"] = assets["index-alpha.db"].clone();
            });
        },
        |it| {
            it.stop_before("patch", &line(it, "run"));
            it.host_sql("UPDATE releases SET title = 'Other'");
        },
    ];
    for (gate, fault) in (1..).zip(faults) {
        let example = approved();
        fault(&example);
        let ran = run(&example).exits(1);
        assert_eq!(ran.json()["error"]["gate"], format!("G{gate}"), "{}", ran.stderr);
        assert_eq!(example.public_tags(), [""; 0]);
    }
}

#[test]
fn a_public_release_counts_as_verified_only_after_all_of_g11() {
    let example = approved();
    example.stop_before("pointer", crate::support::PUBLISH);
    let asset = ".lexops/store/releases/example/corpus-alpha/1/index-alpha.vectors";
    let genuine = example.read(asset);
    example.write(asset, [0; 1760]);
    assert_eq!(run(&example).exits(1).json()["error"]["gate"], "G11");
    example.write(asset, genuine);
    run(&example).exits(0);
    assert_eq!(example.pointed("alpha"), None);
}
