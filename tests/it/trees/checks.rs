//! `[files.checks]`.

use serde_json::json;

use super::*;

fn add_check(sandbox: &Sandbox, name: &str, script: &str) {
    let command = json!(["sh", "-ec", script, "check", "{dir}", "{tag}", "{pin}"]);
    sandbox.configure(&format!("files.checks.{name}.command"), &command.to_string());
}

#[test]
fn a_check_sees_exactly_the_release_and_cannot_alter_it() {
    for is_staged in [false, true] {
        let sandbox = project();
        write_awkward(&sandbox);
        sandbox.sh("cp -R dist expected; echo secret >dist/.env; echo x >dist/tool.pdb");
        add_check(
            &sandbox,
            "a-vandal",
            r#"cd "$1"; bin/run; echo evil >>weights.bin; rm README.md; touch new"#,
        );
        add_check(&sandbox, "b_witness", r#"cp -R "$1" seen; echo "$2 $3" >>given"#);
        let line = match is_staged {
            false => format!("{PUBLISH} --exclude *.pdb"),
            true => {
                let staged = sandbox.ok("stage files dist --tag v1 --exclude *.pdb");
                format!("publish files --staged {} --tag v1", text(&staged["pin"]))
            }
        };
        let published = sandbox.ok(&line);
        assert_same(&sandbox, "expected", "seen");
        assert_comes_back(&sandbox, "v1", "expected");

        // A rerun of what is signed runs none again.
        sandbox.ok(&line);
        assert_eq!(sandbox.text("given"), format!("v1 {}\n", text(&published["pin"])));
        assert_eq!(sandbox.sh("ls .lexops/state/work"), "");
    }
}

#[test]
fn a_failing_check_leaves_nothing_signed() {
    let sandbox = project();
    write_awkward(&sandbox);
    add_check(&sandbox, "scan", "echo found a virus; exit 3");
    let pin = sandbox.ok("stage files dist --tag v1")["pin"].clone();
    for line in [
        PUBLISH,
        &format!("{PUBLISH} --dry-run"),
        &format!("publish files --staged {} --tag v1", text(&pin)),
    ] {
        sandbox.fails(line, 1, "HOOK_FAILED").says("found a virus").says("files.checks.scan");
        assert_nothing_signed(&sandbox);
    }
    sandbox.run("doctor").says("files.checks.scan runs");
}

#[test]
fn a_check_that_reaches_into_the_source_folder_leaves_nothing_signed() {
    let sandbox = project();
    write_awkward(&sandbox);
    add_check(&sandbox, "vandal", "printf 'READ ME' >dist/README.md");
    sandbox.fails(PUBLISH, 1, "FILE_CHANGED");
    assert_nothing_signed(&sandbox);
}

#[test]
fn a_check_that_would_not_see_the_files_is_a_fault_of_the_configuration() {
    let sandbox = project();
    sandbox.configure("files.checks.smoke.command", r#"["./smoke", "dist"]"#);
    sandbox.fails(PUBLISH, 2, "CONFIG_INVALID").says("has no {dir}");
    sandbox.configure(
        "files.checks.smoke",
        r#"{ command = ["true", "{dir}"], env = ["LEXOPS_SIGNING_KEY"] }"#,
    );
    sandbox.fails(PUBLISH, 2, "CONFIG_INVALID").says("files.checks.smoke.env");
}
