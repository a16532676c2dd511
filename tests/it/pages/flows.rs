//! `docs/flows.md`, from the empty file to the verified release.

use lexops_peers::GitHub;

use super::{blocks, follow, machine};

#[test]
fn a_reader_who_runs_each_next_command_ends_with_a_release() {
    let [make, start, describe, verify] = blocks("docs/flows.md", "sh");
    let [source] = blocks("docs/flows.md", "ts");
    let mut reader = machine(&GitHub::start(Default::default()));
    follow(&reader, &make);
    reader.write("fleet/.lexops/flows/index-release.flow.ts", source);

    let (mut command, mut suspensions) = (start, 0);
    loop {
        let ran =
            reader.output(reader.program("bash").args(["-ec", &format!("cd fleet\n{command}")]));
        suspensions += u8::from(ran.exit != Some(0));
        let after = |label| ran.stdout.lines().rev().find_map(|it| it.trim().strip_prefix(label));
        if let Some(file) = after("output ") {
            reader.set("OUTPUT", file.trim());
            follow(&reader, &format!("cd fleet\n{describe}"));
        }
        match after("Next: ") {
            Some(next) if suspensions < 4 => command = next.to_owned(),
            _ => {
                reader.set("TICKET", after("ticket_id ").unwrap_or_default());
                ran.exits(0).says("has reached `released`");
                break;
            }
        }
    }
    assert_eq!(suspensions, 3);
    follow(&reader, &format!("cd fleet\n{verify}")).says("Verified index-alpha-");
}
