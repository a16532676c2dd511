//! `lanes`, against the fake GitHub, real git repositories and stub commands.

mod audits;
mod control;
mod dispatch;
mod intake;
mod reading;
mod running;
mod setup;

use serde_json::Value;

use crate::support::text;

/// What a cycle decided for the lane `a`, in the order of the issues: `taken`, or a reason.
fn decisions(cycle: &Value) -> String {
    let queue = &cycle["lanes"][0];
    let taken = queue["dispatched"].as_array().unwrap().iter().map(|it| (it.as_u64(), "taken"));
    let skipped = queue["skipped"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| (it["number"].as_u64(), text(&it["reason"])));
    let all = std::collections::BTreeMap::from_iter(taken.chain(skipped));
    Vec::from_iter(all.into_values()).join(" ")
}
