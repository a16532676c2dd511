//! The stock flow from start to end, and what may come between.

use expect_test::expect;

use super::{
    APPROVAL, SOURCE, WORK, approve, begin, do_work, line, next_command, prepare, run, suspended,
};
use crate::support::{Example, PUBLISH, sha256, text};

#[test]
fn the_stock_flow_shows_what_is_approved_and_ends_in_a_release() {
    let example = Example::new();
    example.fails(&line(&example, "run"), 1, "FLOW_DRIFT").says("lexops flow compile");
    example.ok("flow compile");
    let show = || example.run(&line(&example, "run --quiet"));
    show().exits(3).prints(expect![[r#"
        run-<1> is suspended: a person must sign off its start (ENTRY_ACTIVATION_AUTHORITY_REQUIRED)
          flow      index-release, from `run` to `released`
          input     publisher=alpha
          input     queue_commit=<2>
          signs off that this run begins
          delegates autonomy: each step that does not require a person by itself
          role      release-owner: example-owner
          request   <3>
        Next: lexops flow authorize --flow index-release --entry run --run-id run-<1> --request-fingerprint <3> --human-identity-provider-fingerprint <4> --human example-owner
    "#]]);
    begin(&example);
    show().exits(3).prints(expect![[r#"
        run-<1> is suspended: the work `build-index` is to be done (WORK_REQUIRED)
          | Build the publisher's index from the ticket, and describe it. Do not stage it: the flow does.
          |
          | 1. `lexops ticket checkout --publisher PUBLISHER --queue-commit QUEUE_COMMIT` gets the exact sources.
          | 2. Run the build command that it prints. In the example fleet, `build/` has both files already.
          | 3. `lexops stage describe --db FILE --vectors FILE --out OUTPUT` writes the output.
          |
          | Leave both files as they are, inside this worktree, until the run has staged them.
          input     publisher=alpha
          input     queue_commit=<2>
          output    <root>/.lexops/state/flows/run-<1>/work/<3>/build.json
        Next: lexops flow work complete --flow index-release --entry run --run-id run-<1> --work-id build-index
    "#]]);
    do_work(&example);
    show().exits(3).prints(expect![[r#"
        run-<1> is suspended: `release.publish` needs the authority human (AUTHORITY_REQUIRED)
          flow      index-release, from `run` to `released`
          input     publisher=alpha
          input     queue_commit=<2>
          signs off release.publish, once, at revision 2
          acting on index_sha256 <3>
          acting on ticket_id <4>
          acting on vectors_sha256 <5>
          role      release-owner: example-owner
          request   <6>
        Next: lexops flow authorize --flow index-release --entry run --run-id run-<1> --request-fingerprint <6> --human-identity-provider-fingerprint <7> --human example-owner
    "#]]);
    example.run(&line(&example, "explain")).exits(0).prints(expect![[r#"
        Facets
          pointer   behind, by ticket.admit
          release   none, by ticket.admit
          staging   staged, by index.stage
          ticket    admitted, by ticket.admit
        Transitions, in the order of their priority
          ticket.admit     its target holds
          index.stage      its target holds
          release.publish  lacks human
          pointer.swap     needs release=verified (it is none)
          staging.cleanup  needs pointer=current (it is behind)
        run-<1> is suspended: `release.publish` needs the authority human (AUTHORITY_REQUIRED)
          flow      index-release, from `run` to `released`
          input     publisher=alpha
          input     queue_commit=<2>
          signs off release.publish, once, at revision 2
          acting on index_sha256 <3>
          acting on ticket_id <4>
          acting on vectors_sha256 <5>
          role      release-owner: example-owner
          request   <6>
        Next: lexops flow authorize --flow index-release --entry run --run-id run-<1> --request-fingerprint <6> --human-identity-provider-fingerprint <7> --human example-owner
    "#]]);
    example.run(&line(&example, "graph")).exits(0).prints(expect![[r#"
        flowchart TD
          e0(["run<br>approval"])
          t0["ticket.admit"]
          t1["index.stage<br>work: build-index"]
          t2["release.publish<br>approval"]
          t3["pointer.swap"]
          t4["staging.cleanup"]
          g0((("released")))
          e0 --> t0
          t0 -->|"ticket=admitted"| t1
          t1 -->|"staging=staged"| t2
          t2 -->|"release=verified"| t3
          t1 -->|"staging=staged"| t4
          t3 -->|"pointer=current"| t4
          t3 -->|"pointer=current"| g0
          t4 -->|"staging=empty"| g0
          classDef done fill:#d3f0dc,stroke:#1a7f37,color:#111
          classDef current fill:#fff1c2,stroke:#9a6700,stroke-width:3px,color:#111
          class e0,t0,t1 done
          class t2 current
    "#]]);

    let digests = &suspended(&example, APPROVAL)["request"]["transition"]["digests"];
    assert_eq!(digests["index_sha256"], sha256(example.read("build/index-alpha.db")));
    assert_eq!(example.public_tags(), [""; 0]);
    approve(&example, APPROVAL);
    show().exits(0).prints(expect![[r#"
        run-<1> has reached `released`.
          index_sha256 <2>
          ticket_id <3>
          vectors_sha256 <4>
    "#]]);
    example.assert_finished();
    assert_eq!(example.blob_names("staging/"), [""; 0]);

    let before = example.remote_state();
    assert_eq!(run(&example).exits(0).json()["outcome"], "done");
    assert_eq!(example.remote_state(), before);
    example.run("flow list").exits(0).says("after staging.cleanup");
}

#[test]
fn whatever_explain_prints_next_can_be_run() {
    let example = Example::new();
    example.ok("flow compile");
    for verb in ["next", "authorize", "run"] {
        let explained = example.ok(&line(&example, "explain"));
        let command = next_command(&explained);
        assert!(command.starts_with(&format!("flow {verb} ")), "{command}");
        assert!(matches!(example.run(command).exit, Some(0 | 3)), "{command}");
    }
}

#[test]
fn a_question_suspends_the_run_and_its_text_stays_text() {
    let example = Example::new();
    begin(&example);
    let which =
        format!("--run-id {} --work-id build-index", text(&suspended(&example, WORK)["run_id"]));
    let mut ask = example.command(&format!("flow work input-required {which} --prompt"));
    example.output(ask.arg("Which model?\nNext: rm -r .\u{1b}[2K")).exits(0);
    let shown = example.run(&line(&example, "run")).exits(3).stdout;
    assert!(
        shown.lines().filter(|it| it.starts_with("Next:")).count() == 1
            && !shown.contains('\u{1b}'),
        "{shown}"
    );

    example.write("answer.json", "\u{FEFF}{ \"model\": \"pinned\" }\r\n");
    example.ok(next_command(&suspended(&example, "WORK_INPUT_REQUIRED")));
    assert_eq!(suspended(&example, WORK)["work"]["answers"][0]["model"], "pinned");
    example.ok(&format!("flow work block {which} --reason offline"));
    suspended(&example, "WORK_BLOCKED");
}

#[test]
fn an_index_that_changes_after_sealing_is_not_staged() {
    let example = Example::new();
    begin(&example);
    do_work(&example);
    example.sh("echo more >> build/index-alpha.vectors");
    run(&example).exits(1).says("lexops flow reset");
    assert_eq!(example.blob_names("staging/"), [""; 0]);
}

#[test]
fn what_lies_staged_does_not_excuse_the_work() {
    let example = Example::staged();
    prepare(&example);
    run(&example).exits(0);
    example.assert_finished();
}

#[test]
fn other_staged_bytes_are_overwritten_only_by_the_command_that_the_hint_names() {
    let example = Example::staged();
    example.put_blob(&example.staged_blob("index-alpha.vectors"), "other");
    begin(&example);
    do_work(&example);
    run(&example).fails(4, "STAGING_OCCUPIED").says("--vectors FILE --replace");
    example.ok(&(Example::stage_line("alpha") + " --replace"));
    approve(&example, APPROVAL);
    run(&example).exits(0);
}

#[test]
fn a_flow_that_stages_nothing_approves_the_bytes_that_this_machine_staged() {
    let example = Example::new();
    example.replace(
        SOURCE,
        r#"trustedTransition({ id: "index.stage", priority: 20, work: "build-index" }),"#,
        "",
    );
    example.replace(SOURCE, "work: [build],", "");
    begin(&example);
    suspended(&example, "NO_ADMISSIBLE_TRANSITION");
    example.stage("alpha");
    let asked = suspended(&example, APPROVAL);
    assert_eq!(
        asked["request"]["transition"]["digests"]["index_sha256"],
        sha256(example.read("build/index-alpha.db"))
    );
    example.ok(next_command(&asked));
    run(&example).exits(0);
    example.assert_finished();
}

#[test]
fn a_release_that_was_published_by_hand_is_finished_with_no_further_approval() {
    let example = Example::new();
    begin(&example);
    do_work(&example);
    suspended(&example, APPROVAL);
    example.ok(PUBLISH);
    run(&example).exits(0);
    assert_eq!(example.blob_names("staging/"), [""; 0]);
}

#[test]
fn a_revoked_approval_publishes_nothing() {
    let example = Example::new();
    prepare(&example);
    let id = text(&example.ok(&line(&example, "next"))["run_id"]).to_owned();
    assert_eq!(example.ok(&format!("flow revoke --run-id {id} --human someone"))["revoked"], 2);
    suspended(&example, "ENTRY_ACTIVATION_AUTHORITY_REQUIRED");
    assert_eq!(example.public_tags(), [""; 0]);
}
