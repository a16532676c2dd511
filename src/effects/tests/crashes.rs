//! Real worker processes, killed in each window. A worker is this test binary, run again.

use std::{
    io::{BufRead, BufReader, Write},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use serde_json::{Value, json};

use super::*;
use crate::{services::Retry, system::SystemClock};

const FOLDER: &str = "LEXOPS_TEST_WORKER_FOLDER";
const STOP_AT: &str = "LEXOPS_TEST_WORKER_STOP_AT";
const STOPPED: &str = "the worker has stopped";

/// Waits to be killed, if this is where the worker was told to stop.
fn window(name: &str) {
    if std::env::var(STOP_AT).is_ok_and(|stop| stop == name) {
        writeln!(std::io::stdout(), "\n{STOPPED}").unwrap();
        std::thread::sleep(Duration::from_secs(60));
    }
}

/// Appends a line to a file, and then writes a receipt of its own beside it.
struct Probe(PathBuf);

impl Probe {
    fn lines(&self, name: &str) -> usize {
        std::fs::read_to_string(self.0.join(name)).unwrap_or_default().lines().count()
    }

    fn append(&self, name: &str) {
        writeln!(
            std::fs::File::options().append(true).create(true).open(self.0.join(name)).unwrap(),
            "x"
        )
        .unwrap();
    }

    fn receipt(&self) -> Value {
        if self.lines("receipts") == 0 {
            self.append("receipts");
        }
        json!({ "adapter_receipt_id": "probe-1" })
    }
}

#[async_trait]
impl Effect for Probe {
    const ID: &'static str = "probe.file.v1";
    type Input = Value;
    type Receipt = Value;

    async fn lookup(&self, _: &Value) -> Result<Option<Value>> {
        window("after claiming");
        Ok((self.lines("changes") > 0).then(|| self.receipt()))
    }

    async fn perform(&self, _: &Value) -> Result<Value> {
        window("before the change");
        self.append("changes");
        window("after the change");
        Ok(self.receipt())
    }

    fn describe(&self, _: &Value) -> String {
        "emitted".to_owned()
    }
}

fn ledger(folder: &Path) -> Ledger {
    Ledger::new(folder.join("effects.sqlite"), Arc::new(SystemClock))
}

async fn work(folder: PathBuf) {
    let effects =
        Effects::new(ledger(&folder), Retry::quick(Arc::new(SystemClock)), Duration::from_secs(2));
    let job = effects.job("wf-crash-probe".to_owned());
    let receipt =
        job.once("emit", &Probe(folder), &json!({ "message": "crash-safe" })).await.unwrap();
    assert_eq!(receipt, json!({ "adapter_receipt_id": "probe-1" }));
    window("after the receipt");
}

fn worker(folder: &Path, stop_at: &str) -> std::process::Child {
    let test = "effects::tests::crashes::a_worker_killed_in_any_window_is_finished_by_the_next";
    let mut command = Command::new(std::env::current_exe().unwrap());
    command
        .args(["--exact", test])
        .env(FOLDER, folder)
        .env(STOP_AT, stop_at)
        .stdout(Stdio::piped())
        .spawn()
        .unwrap()
}

fn assert_made_once(folder: &Path, attempts: u32) {
    let probe = Probe(folder.to_owned());
    assert_eq!((probe.lines("changes"), probe.lines("receipts")), (1, 1));
    let [entry] = &ledger(folder).inventory().unwrap()[..] else {
        panic!("there should be one effect")
    };
    assert_eq!(
        entry.intent.id().to_string(),
        "op_d00b6c1fa97f79cb17494d6de67bea401b866b896bbcdb324fa62837d8c41c1c"
    );
    assert_eq!((entry.state, entry.attempts), (State::Completed, attempts));
    assert_eq!(entry.receipt.as_ref().unwrap().adapter_receipt_id, "probe-1");
}

fn finish(worker: std::process::Child) {
    assert!(worker.wait_with_output().unwrap().status.success());
}

#[tokio::test]
async fn a_worker_killed_in_any_window_is_finished_by_the_next() {
    if let Some(folder) = std::env::var_os(FOLDER) {
        return work(folder.into()).await;
    }
    std::thread::scope(|scope| {
        for (window, attempts) in [
            ("after claiming", 2),
            ("before the change", 2),
            ("after the change", 2),
            ("after the receipt", 1),
        ] {
            scope.spawn(move || {
                let folder = tempfile::tempdir().unwrap();
                let mut first = worker(folder.path(), window);
                assert!(
                    BufReader::new(first.stdout.take().unwrap())
                        .lines()
                        .any(|line| line.unwrap() == STOPPED)
                );
                first.kill().unwrap();
                first.wait().unwrap();
                finish(worker(folder.path(), "nowhere"));
                assert_made_once(folder.path(), attempts);
            });
        }
    });
}

#[test]
fn separate_processes_make_one_change_even_with_a_new_ledger() {
    let folder = tempfile::tempdir().unwrap();
    [worker(folder.path(), "nowhere"), worker(folder.path(), "nowhere")]
        .into_iter()
        .for_each(finish);
    assert_made_once(folder.path(), 1);

    std::fs::remove_file(folder.path().join("effects.sqlite")).unwrap();
    finish(worker(folder.path(), "nowhere"));
    assert_made_once(folder.path(), 1);
}
