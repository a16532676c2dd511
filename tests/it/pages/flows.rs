//! `docs/guides/flows.md`: a flow for files, and one for an index.

use lexops_peers::GitHub;

use super::{blocks, follow, machine};
use crate::support::{Ran, Sandbox};

const GUIDE: &str = "docs/guides/flows.md";
const SUSPENDED: i32 = 3;

/// Runs a script that may end in a suspension, and sets the guide's variables from what it printed.
fn take_step(reader: &mut Sandbox, script: &str) -> Ran {
    let ran = reader.output(reader.program("bash").args(["-euc", script]));
    let words = Vec::from_iter(ran.stdout.split_whitespace());
    for (variable, label) in [
        ("RUN", "--run-id"),
        ("REQUEST", "--request-fingerprint"),
        ("PROVIDER", "--human-identity-provider-fingerprint"),
        ("OUTPUT", "output"),
        ("TICKET", "ticket_id"),
    ] {
        if let Some(pair) = words.windows(2).rfind(|pair| pair[0] == label) {
            reader.set(variable, pair[1]);
        }
    }
    ran
}

#[test]
fn a_flow_for_files_publishes_after_two_sign_offs_and_a_build() {
    let [set_up, start, sign_off, build, fetch, check, ..] = blocks::<11>(GUIDE, "sh");
    let mut reader = machine(&GitHub::start(Default::default()));
    follow(&reader, &set_up);
    for (step, code) in [
        (&start, "(ENTRY_ACTIVATION_AUTHORITY_REQUIRED)"),
        (&sign_off, "(WORK_REQUIRED)"),
        (&build, "(AUTHORITY_REQUIRED)"),
    ] {
        take_step(&mut reader, step).exits(SUSPENDED).says(code);
    }
    follow(&reader, &format!("{sign_off}{fetch}{check}"));
    assert_eq!(reader.text("download/tool.txt"), reader.text("dist/tool.txt"));
}

#[test]
fn a_reader_who_runs_each_next_command_ends_with_an_index_release() {
    let [.., make, compile, start, describe, verify] = blocks::<11>(GUIDE, "sh");
    let [source] = blocks(GUIDE, "ts");
    let mut reader = machine(&GitHub::start(Default::default()));
    follow(&reader, &make);
    reader.write("fleet/.lexops/flows/index-release.flow.ts", source);
    let queue_commit = reader.sh("git -C fleet/repos/ops.git rev-parse fleet-status");
    follow(&reader, &format!("cd fleet\n{compile}")).says(&queue_commit);
    reader.set("QUEUE_COMMIT", queue_commit);

    let (mut command, mut suspensions) = (start, 0);
    loop {
        let ran = take_step(&mut reader, &format!("cd fleet\n{command}"));
        suspensions += u8::from(ran.exit != Some(0));
        if ran.stdout.contains("WORK_REQUIRED") {
            follow(&reader, &format!("cd fleet\n{describe}"));
        }
        match ran.stdout.lines().rev().find_map(|line| line.strip_prefix("Next: ")) {
            Some(next) if suspensions < 4 => command = next.to_owned(),
            _ => {
                ran.exits(0);
                break;
            }
        }
    }
    assert_eq!(suspensions, 3);
    follow(&reader, &format!("cd fleet\n{verify}"));
    assert!(
        reader.read("fleet/download/index-alpha.db") == reader.read("fleet/build/index-alpha.db")
    );
}
