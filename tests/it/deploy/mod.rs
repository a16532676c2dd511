//! Evaluation evidence, candidates and promotions, against the fakes.

mod candidate;
mod evidence;
mod lifecycle;
mod promotion;
mod refusals;

use lexops_peers::Fault;
use serde_json::json;

use crate::support::deployed::Deployed;

fn refusal(status: u16, code: &str) -> Fault {
    let body = json!({ "error": { "code": code, "message": "as Azure says it" } }).to_string();
    Fault::Refuse { status, headers: Vec::new(), body }
}

fn signal(app: &Deployed, child: &std::process::Child, name: &str) {
    app.sh(&format!("kill -{name} {}", child.id()));
}

/// How many requests so far could have changed the app.
fn writes(app: &Deployed) -> usize {
    app.cloud.arm.server.log().iter().filter(|request| request.method != "GET").count()
}
