//! What is not part of this repository: outside data, and programs that `scripts/test` installs.

use std::path::{Path, PathBuf};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

/// A path under `$LEXOPS_TEST_DATA`, which is `../shared/data` by default.
pub fn data(path: &str) -> Option<PathBuf> {
    let path = data_folder().join(path);
    path.canonicalize().ok().or_else(|| skip(&format!("{} is absent", path.display())))
}

pub fn data_folder() -> PathBuf {
    let default = || Path::new(ROOT).join("../shared/data");
    std::env::var_os("LEXOPS_TEST_DATA").map_or_else(default, PathBuf::from)
}

/// A path under `target/peers`.
pub fn installed(path: &str) -> Option<PathBuf> {
    let found = Path::new(ROOT).join("target/peers").join(path).canonicalize();
    found.ok().or_else(|| skip(&format!("scripts/test has not installed {path}")))
}

/// Under `CI=true` nothing is skipped, and the long tests run in full.
pub fn is_ci() -> bool {
    std::env::var("CI").as_deref() == Ok("true")
}

/// Names the skipped test where it can be seen.
pub fn skip<T>(reason: &str) -> Option<T> {
    use std::io::Write;
    assert!(!is_ci(), "{reason}, and CI skips nothing");
    let thread = std::thread::current();
    let _ = writeln!(std::io::stderr(), "SKIPPED {}: {reason}", thread.name().unwrap_or("a test"));
    None
}
