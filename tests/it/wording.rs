//! Someone who only publishes files meets none of the words of a fleet, in help or in a message.

use expect_test::expect;

use crate::support::{Ran, Sandbox};

#[track_caller]
fn assert_plain(line: &str, Ran { stdout, stderr, .. }: &Ran) {
    // A word with a hyphen beside it is part of a name, and one that starts a row is a command.
    let jargon = r"(?mi)[^\w-](G\d+|gates?|tickets?|fleets?|lex|receipts?)([^\w-]|$)";
    let said = format!("{stdout}{stderr}").replace("\n  fleet ", "").replace("\n  ticket ", "");
    let found = regex::Regex::new(jargon).unwrap().find(&said).map(|it| it.as_str());
    assert_eq!(found, None, "lexops {line}\n{said}");
}

#[test]
fn the_help_begins_with_the_first_steps_and_the_everyday_commands() {
    Sandbox::new().run("--help").exits(0).prints(expect![[]]);
}

#[test]
fn the_help_of_each_command_for_files_is_plain() {
    let sandbox = Sandbox::new();
    let commands = ",init,publish,publish files,channel,channel show,channel promote,channel withdraw,\
        channel renew,status,doctor,fetch,verify,mirror,history,key,key add,key rotate,key revoke,\
        approve,stage,stage files,workflows,flow,flow run,cleanup,abandon,repair,pointer,\
        pointer advance,reproduce,dataset,dataset convert,artifact,artifact manifest,effects";
    for command in commands.split(',') {
        assert_plain(command, &sandbox.run(&format!("{command} --help")).exits(0));
    }
    let help = sandbox.run("publish files --help").says("lexops publish files dist --tag v1.2.0");
    assert!(!help.stdout.contains("--attestation-root"), "{}", help.stdout);
    sandbox.run("verify --help").says("--attestation-root");
}

#[test]
fn what_a_project_of_files_is_told_is_plain_when_it_goes_wrong_too() {
    let sandbox = Sandbox::new();
    sandbox.write("dist/tool", "1");
    sandbox.write("odd/a:b", "1");
    sandbox.write("next/tool", "2");
    let run = |line: &str, exit| {
        let ran = sandbox.run(line).exits(exit);
        assert_plain(line, &ran);
        ran
    };
    let other_pin = "0".repeat(64);
    for (line, exit) in [
        ("status", 2),
        ("init", 0),
        ("status", 0),
        ("pointer show", 0),
        ("publish files odd --tag v1.0.0", 1),
        ("publish files dist --tag v1.0.0 --dry-run", 0),
        ("publish files dist --tag v1.0.0", 0),
        ("publish files next --tag v1.0.0", 4),
        (&format!("publish files --staged {other_pin} --tag v2.0.0"), 1),
        ("status", 0),
        ("abandon", 0),
        ("stage files next --tag v2.0.0", 0),
        ("cleanup", 1),
        ("doctor", 0),
        ("fetch v9 --out app", 1),
        ("fetch --out app", 0),
        ("verify app", 0),
        ("verify dist", 1),
        ("history", 0),
        ("history --channel beta", 2),
        ("reproduce v1.0.0", 0),
        ("mirror site", 0),
        ("key rotate", 0),
        ("key revoke release-1", 0),
        ("status", 0),
        ("doctor", 1),
        ("flow init", 0),
        ("effects list", 0),
    ] {
        run(line, exit);
    }
    sandbox.write("app/tool", "changed");
    run("verify app", 1);
    let error = sandbox.fails("publish files odd --tag v3.0.0", 1, "PATH_UNSAFE").json();
    assert_eq!(error["error"]["gate"], "G6");
}
