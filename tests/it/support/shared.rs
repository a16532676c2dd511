//! Outside data, which is never part of this repository. The unit tests include this file too.

use std::path::{Path, PathBuf};

/// A path under `$LEXOPS_TEST_DATA`, which is `../shared/data` by default.
pub fn data(path: &str) -> Option<PathBuf> {
    let default = || Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/data");
    let path = std::env::var_os("LEXOPS_TEST_DATA").map_or_else(default, PathBuf::from).join(path);
    path.canonicalize().ok().or_else(|| skip(&format!("{} is absent", path.display())))
}

/// Names the skipped test where it can be seen. Under `CI=true` nothing may be skipped.
pub fn skip<T>(reason: &str) -> Option<T> {
    use std::io::Write;
    assert!(std::env::var("CI").as_deref() != Ok("true"), "{reason}, and CI skips nothing");
    let thread = std::thread::current();
    let _ = writeln!(std::io::stderr(), "SKIPPED {}: {reason}", thread.name().unwrap_or("a test"));
    None
}
