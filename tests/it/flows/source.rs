//! A source as people save it, what lies around it, and what `tsc` makes of it.

use super::{SOURCE, line};
use crate::support::{Example, shared, utf16};

#[test]
fn a_byte_order_mark_or_crlf_changes_nothing() {
    let project = Example::new();
    let (clean, stock) = (project.ok("flow compile"), project.text(SOURCE));
    for saved in [format!("\u{FEFF}{}", stock.replace('\n', "\r\n")).into_bytes(), utf16(&stock)] {
        project.write(SOURCE, saved);
        assert_eq!(project.ok("flow check")["program_fingerprint"], clean["program_fingerprint"]);
    }
    project.write(SOURCE, stock + &" ".repeat(1 << 20));
    project.run("flow compile").exits(1).says("larger than the limit");
}

#[test]
fn nothing_that_is_planted_beside_a_source_runs() {
    let mut example = Example::new();
    let planted = format!("#!/bin/sh\ntouch {}\n", example.path("ran").display());
    for name in ["node", "npx", "tsc", "tsx", "lexops-flow-frontend", "who"] {
        example.write(&format!("node_modules/.bin/{name}"), &planted);
    }
    example.sh("chmod +x node_modules/.bin/*");
    example.write("node_modules/@lexops/flow/index.js", "require('fs').writeFileSync('ran', '')");
    let planted = example.path("node_modules/.bin");
    example.set("PATH", format!("{}:{}", planted.display(), std::env::var("PATH").unwrap()));
    example.configure("flows.identity.release-owner", r#"{ kind = "command", command = "who" }"#);
    example.ok("flow compile");
    example.run(&line(&example, "run")).exits(3).says("put what `who` prints");

    example.write(".lexops/flows/local.ts", "require('fs').writeFileSync('ran', '')");
    example.replace(SOURCE, "const build", "import { a } from \"./local\";\nconst build");
    example.fails("flow compile", 1, "FLOW_INVALID").says("index-release.flow.ts:6:19");
    assert!(!example.path("ran").exists());
}

#[test]
fn tsc_accepts_the_flows_that_lexops_does_and_refuses_a_wrong_one() {
    let Some(tsc) = shared::installed("typescript/node_modules/.bin/tsc") else { return };
    let project = Example::new();
    let check = || project.output(project.program(&tsc).args(["-p", ".lexops/flows"]));
    project.write(
        ".lexops/flows/essay.flow.ts",
        include_str!("../../../src/flow/tests/essay.flow.ts"),
    );
    check().exits(0);
    project.replace(SOURCE, "pointer.swap", "pointer.swop");
    check().exits(2).says("pointer.swop");
}
