//! Runs that are killed, and the one step that is unsafe to repeat.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex, mpsc},
    time::Duration,
};

use lexops_peers::{Fault, Server, github::Quirks};

use super::{
    APPROVAL, PUBLISHING, SOURCE, approve, begin, do_work, line, next_command, prepare, run,
    suspended,
};
use crate::support::{CloudFleet, Example, PUBLISH, Ran, text};

const DISPATCH: &str = "POST dispatches";

/// Kills the run if a reply is withheld before it ends.
fn run_until(fleet: &CloudFleet, withheld: &mpsc::Receiver<()>) -> Ran {
    let mut child = fleet.spawn(&line(fleet, "run --json --quiet"));
    while child.try_wait().unwrap().is_none() {
        if withheld.recv_timeout(Duration::from_millis(20)).is_ok() {
            child.kill().unwrap();
        }
    }
    let ran = fleet.finish(child);
    // Uploads run side by side, so several may have been withheld.
    while withheld.recv_timeout(Duration::from_millis(100)).is_ok() {}
    ran
}

fn fleet() -> Option<CloudFleet> {
    // With a list that lags, a second draft would be made, and then deleted.
    let mut fleet = CloudFleet::with_quirks(Quirks { lag: 0, ..Quirks::default() })?;
    fleet.forget_all();
    fleet.set("LEXOPS_CLAIM_SECONDS", 1);
    Some(fleet)
}

#[test]
fn a_kill_after_each_write_of_each_operator_repeats_none() {
    let Some(fleet) = fleet() else { return };
    let (github, storage) = (&fleet.cloud.github, &fleet.cloud.storage.server);
    let ((sender, withheld), seen) = (mpsc::channel(), Arc::new(Mutex::new(BTreeSet::new())));
    for server in [&github.api, &github.uploads, storage] {
        let (sender, seen) = (sender.clone(), seen.clone());
        server.intercept(move |request| {
            let only_reads =
                ["GET", "HEAD", "POST generate-notes"].iter().any(|it| request.matches(it));
            let name = request.query().remove("name");
            let write = (request.method.clone(), request.path().to_owned(), name);
            let is_new = !only_reads && seen.lock().unwrap().insert(write);
            is_new.then(|| Fault::Withhold(sender.clone()))
        });
    }
    begin(&fleet);
    do_work(&fleet);
    let mut killed_in = BTreeSet::new();
    loop {
        let ran = run_until(&fleet, &withheld);
        match ran.exit {
            None => {
                _ = killed_in
                    .insert(text(&fleet.ok(&line(&fleet, "next"))["transition"]).to_owned())
            }
            Some(0) => break,
            _ => _ = fleet.ok(next_command(&ran.fails(3, APPROVAL).json())),
        }
    }
    assert_eq!(
        Vec::from_iter(killed_in),
        ["index.stage", "pointer.swap", "release.publish", "staging.cleanup"]
    );
    fleet.assert_finished();
    assert_eq!(fleet.cloud.storage.names("staging/"), [""; 0]);
    let count = |server: &Server, pattern| server.requests(pattern).len();
    assert_eq!(
        [
            count(&github.api, "POST releases$"),
            count(&github.api, "PATCH releases"),
            count(storage, "PUT current")
        ],
        [1; 3]
    );
    // A kill after one upload may cut another short, and that one must be sent again.
    let whole = github.uploads.requests("POST").into_iter().filter(|it| it.status != 400);
    assert_eq!([whole.count(), count(storage, "DELETE staging")], [12, 2]);
}

/// With `release.request` in the place of `release.publish`, approved.
fn requesting() -> Option<CloudFleet> {
    let fleet = fleet()?;
    fleet.replace(SOURCE, PUBLISHING, r#""release.request", priority: 30"#);
    prepare(&fleet);
    crate::cloud::dispatch::add_workflow(&fleet);
    Some(fleet)
}

fn runs(fleet: &CloudFleet) -> usize {
    fleet.cloud.github.state().repository("example/ops").runs.len()
}

/// Kills the run at the request that matches, once it has let `earlier` of them pass.
fn kill_at(fleet: &CloudFleet, server: &Server, pattern: &'static str, earlier: usize) {
    let ((sender, withheld), mut seen) = (mpsc::channel(), 0);
    server.intercept(move |request| {
        request.matches(pattern).then(|| seen += 1)?;
        (seen == earlier + 1).then(|| Fault::Withhold(sender.clone()))
    });
    assert_eq!(run_until(fleet, &withheld).exit, None);
}

#[test]
fn a_request_that_may_have_been_sent_waits_for_the_release() {
    let ways: [fn(&CloudFleet); 2] = [
        |fleet| fleet.cloud.github.api.fail(DISPATCH, 1, Fault::LoseReply),
        |fleet| kill_at(fleet, &fleet.cloud.github.api, DISPATCH, 0),
    ];
    for spoil in ways {
        let Some(fleet) = requesting() else { return };
        spoil(&fleet);
        for _ in 0..2 {
            run(&fleet).fails(3, "RECOVERY_REQUIRED").says("--dispatch --again");
        }
        fleet.ok(PUBLISH);
        run(&fleet).exits(0);
        assert_eq!((runs(&fleet), fleet.cloud.storage.names("staging/").len()), (1, 0));
    }
}

#[test]
fn a_request_that_was_killed_before_it_was_sent_is_sent_and_a_new_approval_sends_another() {
    let Some(fleet) = requesting() else { return };
    // The first listing is the observer's, and the second the operator's own.
    kill_at(&fleet, &fleet.cloud.storage.server, "GET prefix=staging", 1);
    assert_eq!(runs(&fleet), 0);
    let waiting = suspended(&fleet, "NO_ADMISSIBLE_TRANSITION");
    assert_eq!((runs(&fleet), &waiting["facets"]["request"]), (1, &"sent".into()));

    fleet.ok(&format!("flow reset --run-id {}", text(&waiting["run_id"])));
    prepare(&fleet);
    suspended(&fleet, "NO_ADMISSIBLE_TRANSITION");
    assert_eq!(runs(&fleet), 2);
}

#[test]
fn without_a_token_no_approval_is_asked_for() {
    let Some(mut fleet) = fleet() else { return };
    begin(&fleet);
    do_work(&fleet);
    fleet.set("GH_TOKEN", "");
    let ran = run(&fleet).fails(3, APPROVAL).says("external-provider");
    assert!(ran.json()["request"].is_null());
}

#[test]
fn a_release_that_was_superseded_meanwhile_is_closed() {
    let example = Example::new();
    begin(&example);
    do_work(&example);
    approve(&example, APPROVAL);
    example.stop_before("pointer", &line(&example, "run"));
    let later = example.stage_next("alpha");
    example.ok(PUBLISH);
    run(&example).exits(0);
    assert_eq!(
        (example.pointed("alpha"), &example.claim()["state"]),
        (Some(later), &"done".into())
    );
}
