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
    Sandbox::new().run("--help").exits(0).prints(expect![[r#"
        Sign a folder, publish it as a release that cannot change, and let others verify and follow it

        Usage: lexops [OPTIONS] <COMMAND>

        First steps:
          lexops init
          lexops publish files dist --tag v1.0.0
          lexops fetch --channel stable --out app

        Publish releases:
          init         Set up a project here: lexops.toml, a signing key and its public half
          publish      Sign and publish a release; running it again is always safe
          channel      See which release is current, promote one, or take one back
          status       Show what is published, what is unfinished and what to do next
          doctor       Check the configuration, the credentials and the services' settings

        Get releases:
          fetch        Download and verify a release, or update a folder to a channel's current one
          verify       Verify a downloaded release, offline
          mirror       Copy the channels and their releases to a folder that any web server can serve
          history      List the releases, and report any that was deleted, altered or rolled back

        Work as a team:
          key          Make, add, rotate and revoke signing keys, and set how many must sign
          approve      Add your signature to a release that needs several signers
          stage        Upload a build privately, from a machine that has no signing key
          workflows    Generate the GitHub Actions workflows, or check that they are current
          flow         Run a release in the order, and with the sign-offs, that your team has set
          board        Show the project's state as a web page

        Tidy up and recover:
          cleanup      Verify a published release again, then delete its staged copy
          abandon      Give up a publication that has not become public
          repair       Put back a release's files that were overwritten or deleted in a bucket
          pointer      Verify the current releases, or make a public one current after a failed run
          effects      List the uploads and other outside changes that this machine has made

        Check and convert:
          reproduce    Make a release's signed documents again, and compare them with the published ones
          attestation  Check GitHub's attestation of any release, offline
          artifact     Make, sign and verify a list of files, with no release
          dataset      Convert JSON Lines to Parquet, and prove that both hold the same rows

        Run a search service:
          rehearse     Try it all on an example: stage, publish, fetch and verify two search indexes
          fleet        Collect new documents from every source, and order the indexes that are due
          ticket       Make, list and check out the orders that say what to index
          stamp        Check the signed record inside an index of what it was built from
          lanes        Hand builds, failures and issues to programs and agents, and audit their work
          deploy       Try a new revision of the search application, promote it, or roll back

        Set up your shell and editor:
          completions  Print a shell's completion script
          man          Write the man pages
          schemas      Write the JSON Schema of lexops.toml and of every document

        Options:
          -C <DIR>       Run as if started in this folder
              --json     Print one JSON object, for a failure too
          -q, --quiet    Print no progress
          -v, --verbose  Print every request to a service, and what the network libraries log
          -h, --help     Print help
          -V, --version  Print version

        Exit codes:
          0  done, or already done
          1  refused, because a check failed
          2  bad usage or configuration
          3  waiting for a person or for work
          4  conflict with another writer
          5  a service was unavailable; running the same command again is safe

        `lexops COMMAND --help` describes one command.
    "#]]);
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
