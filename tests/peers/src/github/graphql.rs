//! The three queries that `gh release` makes.

use serde_json::{Value, json};

use super::{State, json::TIME};
use crate::server::{self, Response};

pub(super) fn answer(state: &mut State, request: &Value) -> Response {
    let (query, variables) = (request["query"].as_str().unwrap_or_default(), &request["variables"]);
    let [owner, name] = ["owner", "name"].map(|it| variables[it].as_str().unwrap_or_default());
    let repository = format!("{owner}/{name}");
    let latest = state.repository(&repository).latest;
    let mut releases = state.releases.iter().filter(|release| release.repository == repository);
    let data = if query.contains("__type") {
        json!({ "Release": { "fields": [{ "name": "immutable" }] } })
    } else if query.contains("releases(") {
        let node = |release: &super::Release| {
            json!({
                "name": release.title, "tagName": release.tag, "isDraft": release.draft,
                "isPrerelease": release.prerelease, "isLatest": Some(release.id) == latest,
                "immutable": release.immutable, "createdAt": TIME, "publishedAt": TIME,
            })
        };
        let nodes: Vec<_> = releases.rev().map(node).collect();
        json!({ "repository": { "releases": { "nodes": nodes, "pageInfo": { "hasNextPage": false } } } })
    } else {
        let found = releases.find(|release| variables["tagName"] == release.tag);
        let found =
            found.map(|release| json!({ "databaseId": release.id, "isDraft": release.draft }));
        json!({ "repository": { "release": found } })
    };
    server::json(200, json!({ "data": data }))
}
