//! Deployments with their statuses, and the checks of commits.

use serde_json::{Value, json};

use super::{Call, State, error, not_found};
use crate::server::{self, Response};

#[derive(Clone)]
pub struct Deployment {
    pub id: u64,
    /// As it was asked for.
    pub request: Value,
    /// Oldest first.
    pub states: Vec<String>,
    /// How many of them are over 90 days old, and so have been deleted.
    pub deleted: usize,
}

impl Deployment {
    fn json(&self) -> Value {
        json!({ "id": self.id, "node_id": format!("DE_{}", self.id), "payload": self.request["payload"] })
    }
}

/// The state that stays on a deployment, which GraphQL spells in its own way.
pub(super) fn node(state: &mut State, request: &Value) -> Response {
    let mut all = state.repositories.values().flat_map(|it| &it.deployments);
    let found = all.find(|it| it.json()["node_id"] == request["variables"]["id"]).unwrap();
    let lasting = match found.states.last().map(String::as_str) {
        None => "PENDING".to_owned(),
        Some("success") => "ACTIVE".to_owned(),
        Some(other) => other.to_uppercase(),
    };
    let answer = json!({ "data": { "node": { "__typename": "Deployment", "state": lasting } } });
    state.queries.push([request.clone(), answer.clone()]);
    server::json(200, answer)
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
                let listed = listed.map(Deployment::json).collect();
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
                all.push(Deployment { id, request: body.clone(), states: Vec::new(), deleted: 0 });
                server::json(201, all.last().unwrap().json())
            }
            ("GET", [_, "statuses"], Some(at)) => {
                let statuses = all[at].states.iter().enumerate().skip(all[at].deleted).rev();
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
