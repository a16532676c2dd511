//! A repository's refs, settings, rules and attestations.

use serde_json::{Value, json};

use super::{Call, assets::LINK_SIGNATURE, error, json as bodies, lags, not_found};
use crate::server::{self, Response};

impl Call<'_> {
    pub(super) fn other(&mut self, path: &[&str]) -> Response {
        match (self.request.method.as_str(), path) {
            ("GET", []) => self.describe(),
            ("GET", ["installation"]) if self.caller.is_app => {
                server::json(200, bodies::installation())
            }
            ("GET", ["immutable-releases"] | ["branches", _, "protection"])
                if !self.caller.administers =>
            {
                self.caller.refusal()
            }
            ("GET", ["immutable-releases"]) => match !self.repository().mutable {
                false if !self.state.quirks.avoids_404 => not_found(),
                enabled => {
                    server::json(200, json!({ "enabled": enabled, "enforced_by_owner": false }))
                }
            },
            ("GET", ["branches", _, "protection"]) => match &self.repository().protection {
                Some(protection) => server::json(200, protection.clone()),
                None => error(404, "Branch not protected"),
            },
            ("GET", ["rules", "branches", _]) => {
                let rules =
                    self.repository().rules.iter().map(|kind| json!({ "type": kind })).collect();
                self.page(rules, Value::from)
            }
            ("GET", ["git", "ref", name @ ..]) => {
                self.read_tag(name.join("/").trim_start_matches("tags/"))
            }
            ("POST", ["git", "refs"]) => self.create_tag(),
            ("GET", ["git", "tags", sha]) => self.tag_object(sha),
            ("GET", ["attestations", _]) if self.caller.lacks_attestations => self.caller.refusal(),
            ("GET", ["attestations", digest]) => {
                self.attestations(digest.trim_start_matches("sha1:"))
            }
            _ => not_found(),
        }
    }

    fn describe(&mut self) -> Response {
        let mut body = json!({ "id": self.repository().id, "full_name": self.repository, "default_branch": "main" });
        let caller = &self.caller;
        if caller.is_known {
            // They are those of a person, so for an App they are all false.
            let [admin, push, pull] =
                [caller.administers, caller.writes, true].map(|it| it && !caller.is_integration);
            body["permissions"] = json!({ "admin": admin, "push": push, "pull": pull });
        }
        server::json(200, body)
    }

    fn reference(&mut self, status: u16, tag: &str, sha: &str) -> Response {
        let kind = if self.repository().tag_objects.contains_key(sha) { "tag" } else { "commit" };
        let url = &self.state.urls[0];
        let object = json!({ "type": kind, "sha": sha, "url": url });
        server::json(
            status,
            json!({ "ref": format!("refs/tags/{tag}"), "node_id": "REF", "url": url, "object": object }),
        )
    }

    fn read_tag(&mut self, tag: &str) -> Response {
        let found = self.repository().tags.get_mut(tag);
        match found.and_then(|(sha, hidden_for)| (!lags(hidden_for)).then(|| sha.clone())) {
            Some(sha) => self.reference(200, tag, &sha),
            None => not_found(),
        }
    }

    fn create_tag(&mut self) -> Response {
        let [name, sha] =
            ["ref", "sha"].map(|field| self.body[field].as_str().unwrap_or_default().to_owned());
        let Some(tag) = name.strip_prefix("refs/tags/") else { return error(422, "Invalid ref") };
        let lag = self.state.quirks.lag;
        if self.repository().tags.contains_key(tag) {
            return error(422, "Reference already exists");
        } else if self.state.workflow_commits.contains(&sha) && !self.caller.administers {
            return error(403, "Resource not accessible by integration");
        }
        self.repository().tags.insert(tag.to_owned(), (sha.clone(), lag));
        self.reference(201, tag, &sha)
    }

    fn tag_object(&mut self, sha: &str) -> Response {
        let Some(commit) = self.repository().tag_objects.get(sha).cloned() else {
            return not_found();
        };
        let url = &self.state.urls[0];
        let body = json!({
            "sha": sha, "url": url, "node_id": "TAG", "tag": "annotated", "message": "",
            "tagger": { "name": "test", "email": "test@invalid", "date": bodies::TIME },
            "object": { "type": "commit", "sha": commit, "url": url },
        });
        server::json(200, body)
    }

    fn attestations(&mut self, tag_object: &str) -> Response {
        let (quirks, host) = (self.state.quirks.clone(), self.state.urls[2].clone());
        let repository = self.repository();
        let mut entries = Vec::new();
        for (at, attestation) in repository.attestations.iter_mut().enumerate() {
            if attestation.tag_object == tag_object && !lags(&mut attestation.hidden_for) {
                let mut entry =
                    json!({ "repository_id": repository.id, "initiator": attestation.initiator });
                match quirks.inline_bundles {
                    true => entry["bundle"] = attestation.bundle.clone(),
                    false => {
                        let id = repository.id;
                        entry["bundle_url"] =
                            format!("{host}/attestations/{id}/{at}?{LINK_SIGNATURE}").into();
                    }
                }
                entries.push(entry);
            }
        }
        if entries.is_empty() && !quirks.avoids_404 {
            return not_found();
        }
        self.page(entries, |entries| json!({ "attestations": entries }))
    }
}
