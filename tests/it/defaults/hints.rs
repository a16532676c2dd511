//! Each `next` and each command in a hint works as it is printed.

use serde_json::json;

use super::{project, publish, published};
use crate::support::{Ran, Sandbox, text};

const CLAIM: &str = "publication-runs/_files/local/project/v1.json";

/// Runs a printed command through a shell, in `folder`.
#[track_caller]
fn follow(sandbox: &Sandbox, folder: &str, command: &str) {
    let arguments = command.strip_prefix("lexops ").unwrap();
    sandbox.run_within(&format!("-c 0; cd {folder}"), arguments).exits(0);
}

#[track_caller]
fn follow_hint(sandbox: &Sandbox, failure: Ran) {
    follow(sandbox, ".", text(&failure.json()["error"]["hint"]).split('`').nth(1).unwrap());
}

#[track_caller]
fn follow_next(sandbox: &Sandbox, folder: &str) {
    let status = sandbox.ok(&format!("-C {folder} status"));
    follow(sandbox, folder, text(&status["publications"][0]["next"]));
    assert_eq!(sandbox.ok("status")["publications"], json!([]));
}

#[test]
fn any_damaged_claim_can_be_abandoned() {
    let huge = " ".repeat(9 << 20);
    for damage in [
        "{}",
        "[]",
        "null",
        "",
        r#"{"schema": "other/1"}"#,
        r#"{"schema": "lexops-publication-run/1"}"#,
        &huge,
    ] {
        let sandbox = project();
        sandbox.put_blob(CLAIM, damage);
        follow_hint(&sandbox, sandbox.run(&publish("v1 --json")).exits(1));
        sandbox.put_blob(CLAIM, damage);
        follow_next(&sandbox, ".");
        sandbox.ok(&publish("v1"));
    }
}

#[test]
fn a_later_versions_claim_is_left_alone_and_says_to_upgrade() {
    let sandbox = project();
    sandbox.put_blob(CLAIM, r#"{"schema": "lexops-publication-run/2"}"#);
    let before = sandbox.remote_state();
    for line in [&publish("v1"), "abandon --tag v1"] {
        sandbox.fails(line, 1, "DOCUMENT_FOREIGN").says("upgrade lexops");
    }
    assert_eq!(sandbox.ok("status")["publications"][0]["next"], json!(null));
    assert_eq!(sandbox.remote_state(), before);
}

#[test]
fn next_repeats_the_command_that_began_the_publication_from_any_folder() {
    let sandbox = project();
    sandbox.sh("echo notes > notes.md; echo x > dist/tool.pdb; mkdir deep");
    let flags =
        "--repo me/other --channel lts --notes-file notes.md --exclude *.pdb --no-prerelease";
    for (tag, folder) in [("v1-a", "."), ("v2-a", "deep")] {
        sandbox.stop_before("signature", &format!("{} {flags}", publish(tag)));
        follow_next(&sandbox, folder);
        assert_eq!(sandbox.pointed("lts").unwrap(), tag);
    }

    sandbox.stop_before("signature", &format!("{} {flags}", publish("v3-a")));
    sandbox.forget_local_state();
    assert_eq!(
        sandbox.ok("status")["publications"][0]["next"],
        "lexops publish files DIR --tag v3-a --repo me/other --channel lts --no-prerelease --notes-file FILE"
    );
}

#[test]
fn commands_for_another_repository_name_it() {
    let sandbox = project();
    let line = |tag| format!("{} --repo me/other", publish(tag));
    let follows: [fn(&Sandbox, Ran); 3] = [
        follow_hint,
        |sandbox, _| follow_next(sandbox, "."),
        |sandbox, _| follow(sandbox, ".", "lexops abandon"),
    ];
    for (at, follow) in follows.into_iter().enumerate() {
        sandbox.stop_before("signature", &line("one"));
        sandbox.write("dist/tool.txt", at.to_string());
        follow(&sandbox, sandbox.fails(&line("one"), 4, "SEALED_DIFFERENTLY"));
        assert_eq!(sandbox.drafts(), [0; 0]);
    }

    sandbox.stop_before("pointer", &line("one"));
    follow_next(&sandbox, ".");
    assert_eq!(sandbox.pointed("stable").unwrap(), "one");
}

#[test]
fn after_a_revocation_the_hint_of_status_leaves_no_channel_invalid() {
    let sandbox = published(&["v1"]);
    sandbox.ok("key revoke release-1");
    sandbox.ok("key rotate");
    sandbox.sh("git commit -qam rotated");
    let withdraw = "lexops channel withdraw v1 --reason TEXT";
    sandbox.run("status").exits(0).says(withdraw);
    follow(&sandbox, ".", withdraw);
    sandbox.ok("doctor");
}
