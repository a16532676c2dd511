//! A machine in a bad way: its disk is full, its ledger damaged, its hook wild or its clock wrong.

use lexops_peers::{Fault, GitHub};
use serde_json::json;

use crate::support::{
    CloudFleet, Example, PUBLISH, Ran, Sandbox, Tool,
    shared::{self, Need},
    wait_until,
};

const LEDGER: &str = ".lexops/state/effects.sqlite";

/// Not by asking the `faketime` program, which fails when a killed run once had its process id.
const FIND_FAKETIME: &str =
    "find /usr/lib* /usr/local/lib -maxdepth 3 -name libfaketime.so.1 | grep -m1 .";

impl Sandbox {
    pub fn can_run(&self, need: Need, script: &str) -> Option<()> {
        let works = self.output(self.program("sh").args(["-c", script])).exit == Some(0);
        works.then_some(()).or_else(|| shared::skip(need, &format!("`{script}` fails here")))
    }

    /// Runs a command with the project on a file system that has only this much room left.
    fn run_with_room(&self, kib: u32, line: &str) -> Ran {
        let script = format!(
            "mkdir -p ../kept; mount --bind . ../kept; mount -t tmpfs disk \"$PWD\"; cd \"$PWD\"; cp -a ../kept/. .
             mount -o remount,size=$(($(df -k --output=used . | tail -1) + {kib}))k .
             exit=0; \"$0\" {line} --json --quiet || exit=$?
             rm -rf ../kept/.lexops ../kept/out; cp -a . ../kept; exit $exit"
        );
        self.output(self.program("unshare").args([
            "-rm",
            "sh",
            "-ec",
            &script,
            env!("CARGO_BIN_EXE_lexops"),
        ]))
    }

    /// Makes every later command's time pass this many times as fast, its waits too.
    pub fn quicken_clock(&mut self, times: u32) -> Option<()> {
        self.can_run(Need::Peer, FIND_FAKETIME)?;
        self.set_clock(&format!("+0 x{times}"));
        self.set("FAKETIME_DONT_FAKE_MONOTONIC", 0);
        Some(())
    }

    /// As [`Self::set_clock`]. Nothing, and a skip, without libfaketime.
    pub fn shift_clock(&mut self, error: &str) -> Option<()> {
        self.can_run(Need::Peer, FIND_FAKETIME).map(|()| self.set_clock(error))
    }

    /// Makes every later command see a clock that is wrong by this much, such as `+1h`.
    fn set_clock(&mut self, error: &str) {
        let library = self.sh(FIND_FAKETIME);
        for (name, value) in
            [("LD_PRELOAD", &*library), ("FAKETIME", error), ("FAKETIME_DONT_FAKE_MONOTONIC", "1")]
        {
            self.set(name, value);
        }
    }
}

#[test]
fn a_disk_that_fills_at_any_point_is_named_and_the_same_command_finishes_with_more_room() {
    let example = Example::new();
    let Some(()) = example.can_run(Need::Namespace, "unshare -rm mount -t tmpfs disk .") else {
        return;
    };
    example.configure("claim_seconds", "2");
    let fetch = format!("fetch {} --out out", example.tag());
    let lines = [
        &*Example::stage_line("alpha"),
        PUBLISH,
        "cleanup --publisher alpha",
        &fetch,
        "publish dataset",
    ];
    for line in lines {
        for kib in (0..4096).step_by(if shared::is_thorough() { 20 } else { 100 }) {
            let ran = example.run_with_room(kib, line);
            if ran.exit == Some(0) {
                assert!(kib > 0, "{line} needs no room");
                break;
            }
            // A hook has its own words for a full disk, and git does not always give the cause.
            match ran.json()["error"]["code"].as_str().unwrap() {
                "HOOK_FAILED" => drop(ran.says("No space left")),
                "SERVICE_UNAVAILABLE" => drop(ran.says("git said")),
                _ => drop(ran.fails(5, "DISK_FULL").says("free some space")),
            }
        }
    }
    assert_eq!((example.public_tags().len(), example.drafts()), (2, vec![]));
    assert_eq!(example.pointed("alpha"), Some(example.tag()));
    example.ok("verify out");
    assert_eq!(example.read("out/index-alpha.db"), example.read("build/index-alpha.db"));
}

#[test]
fn a_damaged_ledger_is_named_and_deleting_it_loses_nothing() {
    let example = Example::staged();
    example.stop_before("signature", PUBLISH);
    let (ledger, assets) =
        (example.read(LEDGER), example.host_column::<u32>("SELECT id FROM assets ORDER BY id"));
    let edited = |sql: &str| {
        example.write(LEDGER, &ledger);
        rusqlite::Connection::open(example.path(LEDGER)).unwrap().execute_batch(sql).unwrap();
        example.read(LEDGER)
    };
    for damaged in [
        b"this was once a database, and is long enough to have been one".repeat(9),
        ledger[..ledger.len() / 2].to_vec(),
        [&ledger[..4096], &vec![0xFF; ledger.len() - 4096]].concat(),
        edited("DROP TABLE effect_receipts"),
        edited("UPDATE effect_intents SET state = 'claimez'"),
        edited("UPDATE effect_intents SET attempts = x'00'"),
    ] {
        example.write(LEDGER, damaged);
        for line in [PUBLISH, "effects list"] {
            example.fails(line, 5, "DATABASE_DAMAGED").says(LEDGER).says("can be deleted safely");
        }
        assert!(example.claim()["holder"].is_null());
        example.ok("status");
    }

    example.sh(&format!("rm {LEDGER}"));
    example.ok(PUBLISH);
    example.assert_finished();
    assert!(example.host_column::<u32>("SELECT id FROM assets ORDER BY id").starts_with(&assets));
}

#[test]
fn a_hook_that_hangs_or_floods_is_killed_with_its_children_and_costs_no_memory() {
    let example = Example::staged();
    example.configure("index.hooks.benchmark.timeout_seconds", "2");
    for script in [
        "trap '' TERM HUP; sleep 600 & echo $! > child; wait",
        "exec >&- 2>&-; sleep 600 & echo $! > child; wait",
        "yes out & echo $! > child; yes error >&2",
        "tr '\\0' x < /dev/zero & echo $! > child; wait",
    ] {
        example.wrap_benchmark(script);
        let ran = example
            .run_within("-d 131072", &format!("{PUBLISH} --json"))
            .fails(1, "HOOK_TIMED_OUT");
        assert!(ran.stdout.len() < 8192 && ran.stderr.lines().count() < 51_000);
        crate::rules::wait_for_death(&example, "child");
        assert_eq!((&example.claim()["holder"], example.drafts()), (&json!(null), vec![]));
    }

    example.configure("index.hooks.benchmark.timeout_seconds", "600");
    example.wrap_benchmark("head -c 300000000 /dev/zero; sleep 600 & benchmark");
    example.run_within("-d 131072", PUBLISH).exits(0);
    example.assert_finished();
}

#[test]
fn a_run_whose_clock_is_an_hour_wrong_publishes_and_holds_nobody_up_when_it_dies() {
    for (dead, next) in [("+1h", "+0"), ("-1h", "+0"), ("+0", "+1h"), ("+0", "-1h")] {
        let Some(mut fleet) = CloudFleet::staged() else { return };
        let Some(()) = fleet.can_run(Need::Peer, FIND_FAKETIME) else { return };
        fleet.set("LEXOPS_CLAIM_SECONDS", 3);
        fleet.set_clock(dead);
        fleet.cloud.github.uploads.fail("POST .sig", u32::MAX, Fault::Hang);
        let mut run = fleet.spawn(PUBLISH);
        wait_until("it is uploading", || {
            !fleet.cloud.github.uploads.requests("POST .sig").is_empty()
        });
        run.kill().unwrap();
        run.wait().unwrap();
        fleet.cloud.heal();

        // It has the dead run's ledger, whose claims lapse by the clock too.
        fleet.set_clock(next);
        fleet.run("status").exits(0).says("held by nobody");
        fleet.ok(PUBLISH);
        fleet.assert_finished();
        fleet.ok(&format!("fetch {} --out fetched", fleet.tag()));
        fleet.ok("verify fetched");
    }
}

#[test]
fn a_run_whose_clock_is_ahead_deposes_a_live_holder_and_still_only_one_publishes() {
    let mut example = Example::staged();
    let Some(()) = example.can_run(Need::Peer, FIND_FAKETIME) else { return };
    let holder = example.publish_until_benchmark();
    example.wrap_benchmark("benchmark");
    example.set_clock("+1h");
    let published = example.ok(PUBLISH);
    example.write("go", "");

    assert_eq!(
        example.finish(holder).exits(0).json()["manifest_sha256"],
        published["manifest_sha256"]
    );
    example.assert_finished();
}

#[test]
fn what_github_times_by_its_own_clock_is_waited_for_by_that_clock_or_names_ours() {
    let mut tool = Tool::new();
    let Some(()) = tool.can_run(Need::Peer, FIND_FAKETIME) else { return };
    tool.set_clock("-1h");
    let reset = jiff::Timestamp::now().as_second().to_string();
    let headers = vec![("x-ratelimit-remaining", "0".to_owned()), ("x-ratelimit-reset", reset)];
    tool.github.api.fail(
        "GET immutable-releases",
        1,
        Fault::Refuse { status: 403, headers, body: String::new() },
    );
    tool.run(Tool::PUBLISH).exits(0).says("rate limit");

    tool.set("GH_TOKEN", "");
    tool.set("LEXOPS_APP_ID", GitHub::APP_ID);
    tool.set("LEXOPS_APP_KEY", GitHub::app_key());
    tool.fails(Tool::PUBLISH, 5, "SERVICE_DENIED").says("clock is right");
}
