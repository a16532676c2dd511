//! Times whole commands beside a peer, in turns, and reports medians.
#![allow(dead_code, reason = "each benchmark uses a part")]

use std::{
    path::Path,
    process::{Command, Stdio},
    time::Instant,
};

use wait4::Wait4;

pub const ROUNDS: usize = 7;

#[derive(Clone, Copy)]
pub struct Sample {
    pub seconds: f64,
    pub peak_mib: f64,
}

/// On tmpfs where there is one, so that the disk is not what gets measured.
pub fn folder() -> tempfile::TempDir {
    tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap()
}

/// `line` is split at spaces.
pub fn lexops(folder: &Path, line: &str) -> Command {
    let program = std::env::var_os("LEXOPS_UNDER_TEST");
    let mut command = Command::new(program.unwrap_or(env!("CARGO_BIN_EXE_lexops").into()));
    command.current_dir(folder).args(line.split_whitespace()).arg("--quiet");
    command
}

pub fn openssl(folder: &Path, files: &[&str]) -> Command {
    let mut command = Command::new("openssl");
    command.current_dir(folder).args(["dgst", "-sha256"]).args(files);
    command
}

pub fn time(mut command: Command) -> Sample {
    let start = Instant::now();
    let ended = command.stdout(Stdio::null()).spawn().and_then(|child| child.wait4()).unwrap();
    assert!(ended.status.success(), "{command:?} failed");
    Sample {
        seconds: start.elapsed().as_secs_f64(),
        peak_mib: ended.rusage.maxrss as f64 / f64::from(1 << 20),
    }
}

/// The median time, and the highest peak.
pub fn summarize(samples: &[Sample]) -> Sample {
    let mut seconds: Vec<_> = samples.iter().map(|sample| sample.seconds).collect();
    seconds.sort_by(f64::total_cmp);
    Sample {
        seconds: seconds[seconds.len() / 2],
        peak_mib: samples.iter().map(|sample| sample.peak_mib).fold(0.0, f64::max),
    }
}

pub fn report(work: &str, ours: &[Sample], peer: &[Sample], target_ratio: Option<f64>) {
    let (ours, peer) = (summarize(ours), summarize(peer));
    let ratio = ours.seconds / peer.seconds;
    let verdict = target_ratio.map_or(String::new(), |target| {
        format!(" ({} the target of {target})", if ratio <= target { "meets" } else { "MISSES" })
    });
    println!(
        "{work}: {:.2} s in {:.0} MiB; peer {:.2} s; ratio {ratio:.2}{verdict}",
        ours.seconds, ours.peak_mib, peer.seconds,
    );
}
