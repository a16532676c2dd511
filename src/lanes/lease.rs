//! One orchestrator at a time owns a working copy.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{LaneError, Lanes};
use crate::{
    documents::{Time, json::pretty, text},
    error::Result,
    services::processes::Processes,
    system::disk,
};

const FILE: &str = ".lexops/state/lease.json";
/// Whatever a holder starts has its id in this variable.
pub(super) const HOLDER_VARIABLE: &str = "LEXOPS_LANE_HOLDER";

#[derive(Serialize, Deserialize)]
struct Record {
    #[serde(default)]
    schema: String,
    repo: String,
    /// A lane, or `dispatch`.
    provider: String,
    /// `HOST:PROCESS:RANDOM`.
    holder_id: String,
    acquired_at: Timestamp,
    expires_at: Timestamp,
}

impl Record {
    /// One that cannot be read holds nobody up.
    fn read(path: &Path) -> Option<Self> {
        serde_json::from_str(&text::decode(&disk::read(path, 64 << 10).ok()?).ok()?).ok()
    }

    /// A holder that was killed on this machine is gone once all that it started is.
    fn is_live(&self, now: Timestamp) -> bool {
        let is_gone = |process: u32| {
            let Some(processes) = Processes::now() else { return false };
            processes.commands().all(|(id, _)| id != process)
                && processes.family(&format!("{HOLDER_VARIABLE}={}", self.holder_id)).is_empty()
        };
        let local = self.holder_id.strip_prefix(&format!("{}:", host()));
        self.expires_at > now
            && !local.and_then(|it| it.split_once(':')?.0.parse().ok()).is_some_and(is_gone)
    }
}

fn host() -> String {
    gethostname::gethostname().display().to_string()
}

/// It is given up when dropped.
pub(super) struct Lease {
    path: PathBuf,
    pub(super) holder_id: String,
}

fn lock(path: &Path) -> Result<disk::Lock> {
    disk::Lock::take(&path.with_extension("lock"))
}

impl Lease {
    pub(super) fn take(lanes: &Lanes, provider: &str, minutes: u32) -> Result<Self> {
        let (path, clock) = (lanes.root.join(FILE), &lanes.tracker.retry.clock);
        let _lock = lock(&path)?;
        if let Some(Record { provider, holder_id, expires_at, .. }) =
            Record::read(&path).filter(|it| it.is_live(clock.now()))
        {
            return Err(LaneError::Leased {
                provider,
                holder: holder_id,
                until: Time::floor(expires_at),
            }
            .into());
        }
        let record = Record {
            schema: "lexops-lease/1".to_owned(),
            repo: lanes.tracker.repository.to_string(),
            provider: provider.to_owned(),
            holder_id: format!("{}:{}:{}", host(), std::process::id(), clock.random_hex(4)),
            acquired_at: clock.now(),
            expires_at: clock.after(Duration::from_mins(minutes.into())),
        };
        disk::write(&path, &pretty(&record)).map(|()| Self { path, holder_id: record.holder_id })
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let _lock = lock(&self.path);
        if Record::read(&self.path).is_some_and(|it| it.holder_id == self.holder_id) {
            let _ = std::fs::remove_file(&self.path);
        }
    }
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum LeaseState {
    Absent,
    Held,
    Expired,
}

#[derive(Serialize)]
pub(crate) struct LeaseView {
    pub(crate) state: LeaseState,
    pub(crate) provider: Option<String>,
    pub(crate) expires_at: Option<Time>,
}

impl LeaseView {
    /// It takes no lock, and writes nothing.
    pub(crate) fn read(root: &Path, now: Timestamp) -> Self {
        let record = Record::read(&root.join(FILE));
        let state = match &record {
            None => LeaseState::Absent,
            Some(record) if record.is_live(now) => LeaseState::Held,
            Some(_) => LeaseState::Expired,
        };
        let expires_at = record.as_ref().map(|it| Time::floor(it.expires_at));
        Self { state, expires_at, provider: record.map(|it| format!("{:.64}", it.provider)) }
    }
}
