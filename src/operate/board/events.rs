//! The board's own short history.

use std::io::ErrorKind;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Board, Snapshot};
use crate::{
    documents::{Time, json::map_text},
    error::Result,
    services::secret,
    system::disk,
};

const FILE: &str = ".lexops/state/board/events.jsonl";
const KEPT_EVENTS: usize = 500;
const KEPT_SECONDS: i64 = 14 * 86_400;

impl Board<'_> {
    /// Gives how many events are kept. None holds a path, or anything that a hook has said.
    pub(crate) fn record(&self, snapshot: &Snapshot) -> Result<usize> {
        #[derive(Deserialize)]
        struct Dated {
            at: Time,
        }
        let path = self.project.root.join(FILE);
        let _lock = disk::Lock::take(&path.with_extension("lock"))?;
        let old = match fs_err::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            read => read?,
        };
        let (old, oldest) =
            (String::from_utf8_lossy(&old), snapshot.at.unix_seconds() - KEPT_SECONDS);
        let is_recent = |line: &&str| {
            serde_json::from_str(line).is_ok_and(|it: Dated| it.at.unix_seconds() > oldest)
        };
        let mut event = event(snapshot);
        map_text(&mut event, &|text| secret::hide_paths(text, &self.project.root));
        let event = event.to_string();
        let lines = Vec::from_iter(old.lines().filter(is_recent).chain([&event[..]]));
        let kept = &lines[lines.len().saturating_sub(KEPT_EVENTS)..];
        disk::write(&path, (kept.join("\n") + "\n").as_bytes()).map(|()| kept.len())
    }
}

fn event(snapshot: &Snapshot) -> Value {
    let nights = snapshot.nights();
    let night = nights.and_then(|nights| {
        let last = nights.rows.iter().filter_map(|row| Some((row.id.to_string(), json!(row.records.first()?.outcome))));
        nights.last.map(|(run, state)| json!({ "run": run, "state": state, "outcomes": Value::from_iter(last) }))
    });
    let publishers = snapshot.status().map(|status| {
        Vec::from_iter(status.publishers.iter().map(|it| {
            let current = it.pointer.as_ref().map(|pointer| &pointer.tag);
            json!({ "id": it.id, "current": current, "waiting": it.waiting, "staged": it.staged, "next": it.next })
        }))
    });
    let channels = snapshot.status().map(|status| {
        Vec::from_iter(
            status
                .channels
                .iter()
                .map(|it| json!({ "name": it.owner, "current": it.tag, "verified": it.verified })),
        )
    });
    json!({
        "schema": "lexops-board-event/1", "at": snapshot.at, "night": night, "publishers": publishers,
        "channels": channels, "lanes": snapshot.lanes, "decision": snapshot.decision, "lease": snapshot.lease,
    })
}
