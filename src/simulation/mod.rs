//! The real transaction, ledger and retry policy, under a scheduler that one seed decides.
//!
//! Two to four runs publish one release, beside runs for the next release, for other bytes, and of
//! `abandon`, `cleanup`, `pointer advance` and `channel`. Requests fail, lose their replies or arrive
//! late; runs pause past their lease, or die; lists lag, and clocks are an hour wrong. Some
//! schedules start from a release that precedes signed channels.
//!
//! `LEXOPS_SEEDS` is the range of seeds to try, such as `0..2000`, or one seed, such as `17`.

mod channels;
mod earlier;
mod fixture;
mod host;
mod index;
mod jobs;
mod network;
mod promises;
mod remote;
mod schedule;
mod signer;
mod store;
mod weather;
mod world;

use std::{
    collections::BTreeSet,
    ops::Range,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    sync::atomic::{AtomicBool, Ordering},
};

use fixture::{Fixture, Flavour};
use jiff::SignedDuration;
use network::Event;
use world::World;

use crate::{services, system::disk};

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("LEXOPS_SEEDS") else {
        return 0..if lexops_peers::shared::is_thorough() { 2000 } else { 100 };
    };
    let number =
        |text: &str| text.parse().expect("LEXOPS_SEEDS is a number, or a range as in 0..2000");
    match text.split_once("..") {
        Some((start, end)) => number(start)..number(end),
        None => number(&text)..number(&text) + 1,
    }
}

/// Plays one schedule and tries its finishes. A broken promise panics, after its story is printed.
fn simulate(fixture: &Fixture, seed: u64) -> World<'_> {
    let mut chance = fastrand::Rng::with_seed(seed);
    let flavour = match chance.u8(..10) {
        0..3 => Flavour::Index,
        3..7 => Flavour::Files,
        _ => Flavour::Unversioned,
    };
    let mut world = World::new(fixture, flavour, chance);
    let mut fork = narrated(seed, &mut world, World::play);
    let begun = BTreeSet::from_iter(
        world.runs.iter().filter(|run| !run.job.is_about_channels()).map(|run| run.job.release()),
    );
    let begun = Vec::from_iter(begun.into_iter().filter(|&release| release > 0));
    for world in fork.iter_mut().chain([&mut world]) {
        narrated(seed, world, |world| world.finish(&begun));
    }
    world
}

fn narrated<'a, T>(seed: u64, world: &mut World<'a>, work: impl FnOnce(&mut World<'a>) -> T) -> T {
    catch_unwind(AssertUnwindSafe(|| work(world))).unwrap_or_else(|panic| {
        let why =
            panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
        let story = world.story.lock().unwrap().join("\n");
        panic!("{story}\n\n{}\nReplay it with: scripts/simulate {seed}", why.unwrap_or_default())
    })
}

#[test]
fn no_schedule_breaks_a_promise() {
    let (fixture, seeds) = (Fixture::new(), Vec::from_iter(seeds()));
    let has_failed = AtomicBool::new(false);
    let outcomes = disk::parallel(&seeds, |&seed| {
        if has_failed.load(Ordering::Relaxed) {
            return Ok(Default::default());
        }
        let world =
            catch_unwind(AssertUnwindSafe(|| simulate(&fixture, seed))).unwrap_or_else(|panic| {
                has_failed.store(true, Ordering::Relaxed);
                resume_unwind(panic)
            });
        if seeds.len() == 1 {
            println!("{}", world.story.lock().unwrap().join("\n"));
        }
        let codes =
            world.runs.iter().filter_map(|run| Some(run.result.as_ref()?.as_ref().err()?.code()));
        let codes = BTreeSet::from_iter(codes);
        let faults = world.network.lock().faults;
        Ok((world.runs.len(), faults, codes))
    });

    let (mut runs, mut faults, mut codes) = (0, 0, BTreeSet::new());
    for outcome in outcomes.unwrap() {
        (runs, faults) = (runs + outcome.0, faults + outcome.1);
        codes.extend(outcome.2);
    }
    println!("{} schedules, {runs} runs, {faults} faults; runs ended with {codes:?}", seeds.len());
    // Schedules that never came near trouble would pass too.
    let troubles = [
        "CLAIM_LOST",
        "POINTER_AHEAD",
        "POINTER_MOVED",
        "RELEASE_WITHDRAWN",
        "SEALED_DIFFERENTLY",
        "TOO_LATE_TO_ABANDON",
    ];
    assert!(seeds.len() < 1000 || codes.is_superset(&troubles.into()), "{codes:?}");
}

#[test]
fn a_seed_replays_its_schedule() {
    let fixture = Fixture::new();
    let story = |seed| simulate(&fixture, seed).story.lock().unwrap().clone();
    let stories = Vec::from_iter((0..8).map(story));
    assert!((0..8).map(story).eq(stories.iter().cloned()));
    assert_eq!(BTreeSet::from_iter(stories).len(), 8);
}

#[test]
fn its_services_pass_the_conformance_suites() {
    let fixture = Fixture::new();
    let world = World::new(&fixture, Flavour::Files, fastrand::Rng::with_seed(0));
    let link = world.link(SignedDuration::ZERO);
    let new_versions = world.network.lock().remote.versions_follow_bytes;
    let lacks = services::store::conformance::Lacks { new_versions, refusing_absent: false };
    let mut suites = Box::pin(async {
        services::store::conformance::run(&|| std::sync::Arc::new(link.clone()), &link, lacks)
            .await;
        services::releases::conformance::Suite::on(&link).run().await;
        services::signer::conformance::run(&link).await;
    });
    while futures::FutureExt::now_or_never(&mut suites).is_none() {
        let network = &mut *world.network.lock();
        let Some((_, Event::Arrive { work, .. })) = network.next() else {
            panic!("a suite is stuck")
        };
        work(&mut network.remote)();
    }
}
