//! Deployments with their statuses, and the checks of commits.

use serde_json::{Value, json};

use super::{Call, error, not_found};
use crate::server::{self, Response};

#[derive(Clone)]
pub struct Deployment {
    pub id: u64,
    /// As it was asked for.
    pub request: Value,
    /// Oldest first.
    pub states: Vec<String>,
}

impl Call<'_> {
    pub(super) fn deployments(&mut self, path: &[&str]) -> Response {
        let (body, query, id) = (self.body.clone(), self.request.query(), self.state.new_id());
        let method = self.request.method.clone();
        let all = &mut self.repository().deployments;
        let at = path.first().and_then(|id| all.iter().position(|it| it.id.to_string() == *id));
        match (method.as_str(), path, at) {
            ("GET", [], _) => {
                let is_asked = |it: &&Deployment| {
                    ["task", "environment"]
                        .iter()
                        .all(|key| query.get(*key).is_none_or(|value| it.request[key] == *value))
                };
                let listed = all.iter().rev().filter(is_asked);
                let listed = listed
                    .map(|it| json!({ "id": it.id, "payload": it.request["payload"] }))
                    .collect();
                self.page(listed, Value::from)
            }
            ("POST", [], _) if body["auto_merge"] != false => server::json(
                202,
                json!({ "message": "Auto-merged main into the ref on deployment." }),
            ),
            ("POST", [], _) if body["required_contexts"] != json!([]) => {
                error(409, "Conflict: Commit status checks failed.")
            }
            ("POST", [], _) => {
                all.push(Deployment { id, request: body.clone(), states: Vec::new() });
                server::json(201, json!({ "id": id, "payload": body["payload"] }))
            }
            ("GET", [_, "statuses"], Some(at)) => {
                let statuses = all[at].states.iter().enumerate().rev();
                let listed =
                    statuses.map(|(id, state)| json!({ "id": id, "state": state })).collect();
                self.page(listed, Value::from)
            }
            ("POST", [_, "statuses"], Some(at)) => {
                if body["state"] == "success" {
                    let earlier = all[..at]
                        .iter_mut()
                        .filter(|it| it.states.last().is_some_and(|it| it == "success"));
                    earlier.for_each(|it| it.states.push("inactive".to_owned()));
                }
                all[at].states.push(body["state"].as_str().unwrap().to_owned());
                server::json(201, json!({ "id": id, "state": body["state"] }))
            }
            _ => not_found(),
        }
    }

    pub(super) fn check_runs(&mut self, commit: &str) -> Response {
        let runs = self.repository().check_runs.get(commit).cloned().unwrap_or_default();
        self.page(runs, |runs| json!({ "total_count": runs.len(), "check_runs": runs }))
    }
}
