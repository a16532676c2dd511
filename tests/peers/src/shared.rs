//! What is not part of this repository: outside data, and programs that `scripts/test` installs.

use std::{
    io::Write,
    path::{Path, PathBuf},
};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

/// What a test is skipped without.
#[derive(Clone, Copy, Debug)]
pub enum Need {
    Data,
    Peer,
    /// A real model, which only a machine that reaches Hugging Face has.
    Model,
    /// The right to mount a file system in a namespace of its own.
    Namespace,
}

/// A path under `$LEXOPS_TEST_DATA`, which is `../shared/data` by default.
pub fn data(path: &str) -> Option<PathBuf> {
    let path = data_folder().join(path);
    path.canonicalize().ok().or_else(|| skip(Need::Data, &format!("{} is absent", path.display())))
}

pub fn data_folder() -> PathBuf {
    let default = || Path::new(ROOT).join("../shared/data");
    std::env::var_os("LEXOPS_TEST_DATA").map_or_else(default, PathBuf::from)
}

/// A path under `target/peers`.
pub fn installed(path: &str) -> Option<PathBuf> {
    let found = Path::new(ROOT).join("target/peers").join(path).canonicalize();
    found.ok().or_else(|| skip(Need::Peer, &format!("scripts/test has not installed {path}")))
}

/// The folder that `scripts/install-peers` has downloaded a real model into.
pub fn model() -> Option<PathBuf> {
    let folder = Path::new(ROOT).join("target/peers/model");
    let found = folder.join("complete").canonicalize().and_then(|_| folder.canonicalize());
    found.ok().or_else(|| skip(Need::Model, "scripts/test could not download all-MiniLM-L6-v2"))
}

/// Whether the tests that repeat themselves over seeds or steps take all of them, or a sample.
pub fn is_thorough() -> bool {
    std::env::var_os("LEXOPS_THOROUGH").is_some_and(|value| !value.is_empty())
}

/// Names the skipped test, in a line that `scripts/test` counts. It fails the test instead if
/// `$LEXOPS_PROVIDED` lists the need, as `.ci/run` does for what it has installed or found.
pub fn skip<T>(need: Need, reason: &str) -> Option<T> {
    let provided = std::env::var("LEXOPS_PROVIDED").unwrap_or_default();
    let word = format!("{need:?}").to_lowercase();
    assert!(!provided.contains(&word), "{reason}, though LEXOPS_PROVIDED says `{word}`");
    let thread = std::thread::current();
    // Written whole and past the harness, which would hide it or mix it with another test's line.
    let line = format!("\nSKIPPED {}: {reason}\n", thread.name().unwrap_or("a test"));
    let _ = std::io::stderr().write_all(line.as_bytes());
    None
}
