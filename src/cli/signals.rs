//! The signals that ask lexops to stop.

use crate::error::Result;

/// Waits for the next one.
#[cfg(unix)]
pub(super) async fn next() -> Result<()> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut kinds = vec![SignalKind::interrupt(), SignalKind::terminate()];
    kinds.extend(hangup_would_kill().then(SignalKind::hangup));
    let mut streams = kinds.into_iter().map(signal).collect::<Result<Vec<_>, _>>()?;
    futures::future::select_all(streams.iter_mut().map(|stream| Box::pin(stream.recv()))).await;
    Ok(())
}

#[cfg(not(unix))]
pub(super) async fn next() -> Result<()> {
    Ok(tokio::signal::ctrl_c().await?)
}

/// `nohup` makes a process ignore SIGHUP, and listening for it would undo that. Where the system
/// does not say what is ignored, SIGHUP is left alone, and ends lexops as SIGKILL does.
#[cfg(unix)]
fn hangup_would_kill() -> bool {
    const SIGHUP_BIT: u128 = 1;
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let ignored = ignored.and_then(|mask| u128::from_str_radix(mask.trim(), 16).ok());
    ignored.is_some_and(|mask| mask & SIGHUP_BIT == 0)
}
