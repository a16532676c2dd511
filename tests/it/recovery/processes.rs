//! Real processes that race, and that are killed or interrupted at moments which nobody chose.

use std::{
    process::Child,
    time::{Duration, Instant},
};

use lexops_peers::Fault;

use crate::support::{CloudFleet, Example, PUBLISH, Sandbox, shared, wait_until};

const CLEANUP: &str = "cleanup --publisher alpha";

fn seeds() -> std::ops::Range<u64> {
    0..if shared::is_thorough() { 6 } else { 1 }
}

/// Runs `line` again and again, each time with a signal at a later random moment, until a run ends
/// before its signal comes. Gives how many were struck.
fn harass(sandbox: &Sandbox, line: &str, chance: &mut fastrand::Rng, check: impl Fn()) -> u32 {
    for struck in 0.. {
        let mut child = sandbox.spawn(&format!("{line} --json"));
        let window = 40.0 * 1.4f64.powi(struck as i32);
        wait_at_most(&mut child, Duration::from_millis(chance.u64(..window as u64)));
        let signal = chance.choice(["KILL", "TERM"]).unwrap();
        if child.try_wait().unwrap().is_none() {
            sandbox.sh(&format!("kill -{signal} {}", child.id()));
        }
        let ran = sandbox.finish(child);
        check();
        match ran.exit {
            Some(0) => return struck,
            // The signal may come before the program listens for it.
            None => {}
            // On a busy machine a lease this short can lapse by itself.
            Some(4) => drop(ran.says("CLAIM_LOST")),
            Some(_) => drop(ran.fails(5, "INTERRUPTED")),
        }
        if chance.bool() {
            // A hook of the killed run may still be writing there.
            sandbox.forget_local_state();
        }
    }
    unreachable!("the window grows without end")
}

fn wait_at_most(child: &mut Child, time: Duration) {
    let end = Instant::now() + time;
    while Instant::now() < end && child.try_wait().unwrap().is_none() {
        std::thread::sleep(Duration::from_millis(2));
    }
}

#[test]
fn signals_at_random_moments_lose_nothing_on_the_embedded_back_ends() {
    for seed in seeds() {
        let (mut example, chance) = (Example::new(), &mut fastrand::Rng::with_seed(seed));
        example.set("LEXOPS_CLAIM_SECONDS", 1);
        let check = || {
            let (public, pointed) = (example.public_tags(), example.pointed("alpha"));
            assert!(public.len() <= 1 && pointed.is_none_or(|tag| public == [tag]), "seed {seed}");
        };
        let lines = [&Example::stage_line("alpha"), PUBLISH, CLEANUP];
        let struck: u32 = lines.iter().map(|line| harass(&example, line, chance, check)).sum();

        assert!(struck > 0);
        example.assert_finished();
        assert_eq!(example.blob_names("staging/"), [""; 0]);
        example.ok(&format!("fetch {} --out fetched", example.tag()));
        assert_eq!(example.read("fetched/index-alpha.db"), example.read("build/index-alpha.db"));
    }
}

#[test]
fn signals_at_random_moments_lose_nothing_on_azurite_and_github() {
    for seed in seeds() {
        let Some(mut fleet) = CloudFleet::new() else { return };
        let chance = &mut fastrand::Rng::with_seed(seed);
        fleet.set("LEXOPS_CLAIM_SECONDS", 1);
        let check = || {
            let pointed = &fleet.cloud.storage.json("current/alpha.json")["release_tag"];
            let public = fleet.cloud.github.public_tags();
            assert!(
                public.len() <= 1 && (pointed.is_null() || *pointed == public[0]),
                "seed {seed}"
            );
        };
        let lines = [&Example::stage_line("alpha"), PUBLISH, CLEANUP];
        let struck: u32 = lines.iter().map(|line| harass(&fleet, line, chance, check)).sum();

        assert!(struck > 0);
        fleet.assert_finished();
        assert_eq!(fleet.cloud.storage.names("staging/"), [""; 0]);
        fleet.ok(&format!("fetch {} --out fetched", fleet.tag()));
        assert_eq!(fleet.read("fetched/index-alpha.db"), fleet.read("build/index-alpha.db"));
    }
}

/// Starts 32 runs at once. Half of them have a folder, and so a ledger, of their own.
fn race(example: &Example, pins: &str, check: impl Fn(&str)) {
    let run = |number: u32| {
        let folder =
            if number.is_multiple_of(2) { ".".to_owned() } else { format!("../other-{number}") };
        example.sh(&format!(
            "[ -d {folder} ] || {{ mkdir -p {folder}/.lexops; ln -s $PWD/* {folder}; ln -s $PWD/.lexops/keys $PWD/.lexops/store {folder}/.lexops; }}"
        ));
        example.command(&format!("-C {folder} {PUBLISH} {pins} --json"))
    };
    let mut commands = Vec::from_iter((0..32).map(run));
    let children = Vec::from_iter(commands.iter_mut().map(|command| command.spawn().unwrap()));

    let mut manifests = Vec::new();
    for ran in children.into_iter().map(|child| example.finish(child)) {
        match ran.exit {
            Some(4) => {}
            _ => manifests.push(ran.exits(0).json()["manifest_sha256"].clone()),
        }
    }
    manifests.dedup();
    assert_eq!(manifests.len(), 1);
    check(manifests[0].as_str().unwrap());
}

#[test]
fn of_32_racing_processes_on_the_embedded_back_ends_each_exits_0_or_4_with_one_release() {
    let example = Example::staged();
    race(&example, "", |manifest| {
        example.assert_finished();
        assert_eq!(
            example.ok("pointer show --publisher alpha")["pointer"]["manifest_sha256"],
            manifest
        );
    });
}

#[test]
fn of_32_racing_processes_on_azurite_and_github_each_exits_0_or_4_with_one_release() {
    let Some(fleet) = CloudFleet::staged() else { return };
    race(&fleet, &fleet.pins(), |manifest| {
        fleet.assert_finished();
        assert_eq!(fleet.cloud.storage.json("current/alpha.json")["manifest_sha256"], manifest);
    });
}

#[test]
fn a_pointer_write_that_arrives_after_a_later_release_changes_nothing() {
    let Some(fleet) = CloudFleet::staged() else { return };
    let (storage, (open, gate)) = (&fleet.cloud.storage, tokio::sync::watch::channel(false));
    storage.server.fail("PUT current", 1, Fault::Until(gate));
    let slow = fleet.spawn(&format!("{PUBLISH} --json"));
    wait_until("its write is on the way", || !storage.server.requests("PUT current").is_empty());

    let second = fleet.stage_next("alpha");
    fleet.ok(PUBLISH);
    open.send(true).unwrap();

    assert_eq!(fleet.finish(slow).exits(0).json()["pointer"]["state"], "superseded");
    assert_eq!(storage.json("current/alpha.json")["release_tag"], second);
}

#[test]
fn an_advance_that_another_run_finishes_meanwhile_is_not_called_superseded() {
    let Some(fleet) = CloudFleet::new() else { return };
    let (server, (open, gate)) = (&fleet.cloud.storage.server, tokio::sync::watch::channel(false));
    fleet.sh("git init -q; git commit -q --allow-empty -m start");
    fleet.write("dist/tool", "tool");
    server.fail("PUT timestamp.json", u32::MAX, Fault::status(503));
    fleet.run("publish files dist --tag red").exits(5);
    fleet.run("publish files dist --tag green").exits(5);
    server.heal();
    fleet.ok("publish files dist --tag red");

    server.clear_log();
    server.fail("GET timestamp.json", 1, Fault::Until(gate));
    let slow = fleet.spawn("pointer advance green --json");
    wait_until("it reads the channels", || !server.requests("GET timestamp.json").is_empty());
    fleet.ok("pointer advance green");
    open.send(true).unwrap();

    assert_eq!(fleet.finish(slow).exits(0).json()["pointer"]["state"], "already_current");
}
