//! What each way of building lexops compiles.

use std::{collections::BTreeSet, process::Command};

use crate::support::ROOT;

/// Each crate that Cargo would build, with its version and its features.
fn crates(flags: &str) -> BTreeSet<String> {
    let output = Command::new(env!("CARGO"))
        .current_dir(ROOT)
        .args(["tree", "--frozen", "--prefix", "none", "--format", "{p} {f}"])
        .args(flags.split(' '))
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let lines = String::from_utf8(output.stdout).unwrap();
    lines.lines().map(|line| line.trim_end_matches(" (*)").to_owned()).collect()
}

#[track_caller]
fn assert_lacks(crates: &BTreeSet<String>, starts: &[&str]) {
    let is_unwanted = |name: &&String| starts.iter().any(|start| name.starts_with(start));
    assert_eq!(Vec::from_iter(crates.iter().filter(is_unwanted)), [""; 0]);
}

#[test]
fn the_verifier_and_the_converter_alone_are_small_and_have_no_network_client() {
    const CLIENTS: [&str; 5] = ["azure", "octocrab", "reqwest", "hyper", "tokio"];
    let [verify, dataset] = ["verify", "dataset"]
        .map(|it| crates(&format!("--edges normal,build --no-default-features --features {it}")));
    assert!((50..=180).contains(&verify.len()), "{}", verify.len());
    assert_lacks(&verify, &CLIENTS);
    assert_lacks(&verify, &["arrow", "parquet", "oxc", "rusqlite"]);
    assert_lacks(&dataset, &CLIENTS);
    assert_lacks(&dataset, &["sigstore", "oxc", "rusqlite"]);
}

/// If a dependency of the tests turns on a feature of a crate that the command uses too, that crate
/// and all that depend on it are compiled twice.
#[test]
fn the_tests_reuse_all_that_was_compiled_for_the_command() {
    let (command, tests) = (crates("--edges normal,build"), crates("--edges normal,build,dev"));
    assert_eq!(Vec::from_iter(command.difference(&tests)), [""; 0]);
}
