//! A run that is hung up on, killed or suspended leaves nothing behind, and holds nobody up for good.

use std::{fs::File, time::Duration};

use lexops_peers::Fault;

use super::{project, publish};
use crate::support::{Example, Sandbox, Tool, lexops, wait_until};

fn is_alive(sandbox: &Sandbox, pid: &str) -> bool {
    let state = sandbox.sh(&format!("ps -o stat= -p {pid} || true"));
    !state.is_empty() && !state.starts_with('Z')
}

#[test]
fn no_signal_leaves_a_hook_or_its_children_running() {
    for (signal, exit) in [("HUP", Some(5)), ("KILL", None), ("QUIT", None)] {
        let example = Example::staged();
        example.wrap_benchmark("sleep 600 & echo $$ $! > started; mv started entered; wait");
        // Under `nohup` or `&` the tests ignore some signals, and lexops would inherit that.
        let mut env = example.program("env");
        env.arg("--default-signal").arg(lexops());
        let run = env.args(["publish", "index", "--publisher", "alpha"]).spawn().unwrap();
        wait_until("the hook has started", || example.path("entered").exists());
        example.sh(&format!("kill -{signal} {}", run.id()));
        assert_eq!(example.finish(run).exit, exit, "{signal}");
        for pid in example.text("entered").split_whitespace() {
            wait_until("the hook has ended", || !is_alive(&example, pid));
        }
        assert_eq!(example.claim()["holder"].is_null(), signal == "HUP");
    }
}

#[test]
fn under_nohup_a_hangup_is_still_ignored() {
    let example = Example::staged();
    example.wrap_benchmark("kill -HUP $PPID; benchmark");
    let mut nohup = example.program("nohup");
    example.output(nohup.arg(lexops()).args(["publish", "index", "--publisher", "alpha"])).exits(0);
}

#[test]
fn the_next_run_removes_what_a_killed_one_left() {
    let example = Example::new();
    let leftovers = || example.sh("ls -A .. . | grep lexops- || true");
    // A night keeps a copy of a git ref in the temporary folder while its hooks run.
    let prepare = example.text("lexops.toml");
    example.configure("nightly.hooks.prepare.command", r#"["sh", "-c", "kill -KILL $PPID"]"#);
    assert_eq!(example.run("fleet run").exit, None);
    example.write("lexops.toml", prepare);

    example.sh("mkfifo rows");
    let mut convert = example.spawn("dataset convert rows -o out.parquet");
    let _never_written = File::create(example.path("rows")).unwrap();
    wait_until("the output is begun", || leftovers().contains(".partial"));
    convert.kill().and_then(|()| convert.wait()).unwrap();
    assert!(leftovers().lines().count() >= 2);

    example.write("empty.jsonl", "");
    example.ok("dataset convert empty.jsonl");
    example.ok("fleet run");
    assert_eq!(leftovers(), "");
}

#[test]
fn a_suspended_run_holds_no_lock_that_its_rival_needs() {
    let sandbox = project();
    sandbox.ok(&publish("v1"));
    // These are all the files that a run may have locked when it is suspended outside a database.
    sandbox.sh("cd .lexops/store; for it in blobs/incoming releases/.incoming; do touch $it/.turn $it/0123456789abcdef.lock; done");
    let files = sandbox.sh("find .lexops -type f ! -name '*.sqlite'");
    let held = Vec::from_iter(files.lines().map(|file| File::open(sandbox.path(file)).unwrap()));
    held.iter().for_each(|file| file.lock().unwrap());
    let mut rival = sandbox.spawn(&publish("v2"));
    wait_until("the rival has ended", || rival.try_wait().unwrap().is_some());
    sandbox.finish(rival).exits(0);
}

#[test]
fn a_suspended_night_holds_its_rival_up_only_for_the_lease() {
    let mut example = Example::new();
    example.set("LEXOPS_CLAIM_SECONDS", 3);
    let suspend_once = r#"["sh", "-c", "[ -e stopped ] || { kill -STOP $PPID; touch stopped; }"]"#;
    example.configure("nightly.hooks.prepare.command", suspend_once);
    let mut suspended = example.spawn("fleet run");
    wait_until("the night is suspended", || example.path("stopped").exists());
    let mut rival = example.spawn("fleet run");
    wait_until("the rival has ended", || rival.try_wait().unwrap().is_some());
    suspended.kill().and_then(|()| suspended.wait()).unwrap();
    example.finish(rival).exits(0);
}

#[test]
fn a_lone_run_that_was_paused_past_its_lease_goes_on() {
    let mut tool = Tool::new();
    tool.configure("blobs.kind", r#""embedded""#);
    tool.sh("git commit -qam store");
    tool.set("LEXOPS_CLAIM_SECONDS", 1);
    let (release, is_released) = tokio::sync::watch::channel(false);
    tool.github.uploads.fail("POST tool.tar.gz", 1, Fault::Until(is_released));
    let run = tool.spawn(Tool::PUBLISH);
    wait_until("it is uploading", || !tool.github.uploads.requests("POST tool.tar.gz").is_empty());
    tool.sh(&format!("kill -STOP {}", run.id()));
    std::thread::sleep(Duration::from_millis(1500));
    release.send(true).unwrap();
    tool.sh(&format!("kill -CONT {}", run.id()));
    tool.finish(run).exits(0);
    tool.assert_finished();
}
