//! Drafts, publication and the lock.

use serde_json::{Value, json};

use super::{Attestation, Call, Release, invalid, lags, not_found};
use crate::{
    server::{self, Response},
    sigstore,
};

impl Call<'_> {
    pub(super) fn releases(&mut self, path: &[&str]) -> Response {
        match (self.request.method.as_str(), path) {
            ("GET", []) => self.list(),
            ("POST", []) => self.create(),
            ("POST", ["generate-notes"]) => server::json(200, json!({ "name": "", "body": "" })),
            ("GET", ["latest"]) => {
                let latest = self.repository().latest;
                self.show(|release| Some(release.id) == latest && !release.draft)
            }
            ("GET", ["tags", tag @ ..]) => {
                self.show(|release| !release.draft && release.tag == tag.join("/"))
            }
            (method, ["assets", id]) => self.asset(method, id),
            (method, [id, rest @ ..]) => {
                match (method, self.find(|it| it.id.to_string() == *id), rest) {
                    ("GET", Some(release), []) => {
                        server::json(200, self.state.release_json(&release))
                    }
                    ("GET", Some(release), ["assets"]) => self.list_assets(release.id),
                    ("PATCH", Some(release), []) => self.edit(release),
                    ("DELETE", Some(release), []) => {
                        self.state.releases.retain(|other| other.id != release.id);
                        self.state.assets.retain(|asset| asset.release != release.id);
                        server::bytes(204, "")
                    }
                    _ => not_found(),
                }
            }
            _ => not_found(),
        }
    }

    pub(super) fn find(&self, is_it: impl Fn(&Release) -> bool) -> Option<Release> {
        let is_visible =
            |it: &&Release| it.repository == self.repository && (!it.draft || self.caller.writes);
        self.state.releases.iter().filter(is_visible).find(|release| is_it(release)).cloned()
    }

    fn show(&self, is_it: impl Fn(&Release) -> bool) -> Response {
        self.find(is_it)
            .map_or_else(not_found, |it| server::json(200, self.state.release_json(&it)))
    }

    fn list(&mut self) -> Response {
        let mut listed = Vec::new();
        for release in self.state.releases.iter_mut().rev() {
            let is_visible =
                release.repository == self.repository && (!release.draft || self.caller.writes);
            if is_visible && !lags(&mut release.hidden_for) {
                listed.push(release.clone());
            }
        }
        // GitHub promises no order, and is seen to put drafts first, however old.
        listed.sort_by_key(|release| !release.draft);
        self.page(
            listed.iter().map(|release| self.state.release_json(release)).collect(),
            Value::from,
        )
    }

    fn create(&mut self) -> Response {
        let new = Release {
            id: self.state.new_id(),
            repository: self.repository.clone(),
            target: "main".to_owned(),
            draft: true,
            hidden_for: self.state.quirks.lag,
            ..Release::default()
        };
        if self.body["draft"].is_null() {
            self.body["draft"] = false.into();
        }
        self.save(new, 201)
    }

    fn edit(&mut self, release: Release) -> Response {
        let is_changed =
            |field: &str, old: Value| !self.body[field].is_null() && self.body[field] != old;
        let locked = [
            ("tag_name", is_changed("tag_name", json!(release.tag))),
            ("target_commitish", is_changed("target_commitish", json!(release.target))),
            ("state", is_changed("draft", json!(false))),
        ];
        match locked.into_iter().find(|(_, is_changed)| release.immutable && *is_changed) {
            Some((field, _)) => {
                let message = format!("{field} cannot be changed when release is immutable");
                invalid("Release", field, "custom", Some(&message))
            }
            None => self.save(release, 200),
        }
    }

    /// Applies the request's body.
    fn save(&mut self, old: Release, status: u16) -> Response {
        let text = |field: &str, old: &str| self.body[field].as_str().unwrap_or(old).to_owned();
        let kept_tag = if old.draft { format!("untagged-{:x}", old.id) } else { old.tag.clone() };
        let mut release = Release {
            tag: text("tag_name", &kept_tag),
            target: text("target_commitish", &old.target),
            title: text("name", &old.title),
            notes: text("body", &old.notes),
            draft: self.body["draft"].as_bool().unwrap_or(old.draft),
            prerelease: self.body["prerelease"].as_bool().unwrap_or(old.prerelease),
            ..old.clone()
        };
        let make_latest = self.body["make_latest"].clone();
        if self.state.workflow_commits.contains(&release.target) && !self.caller.administers {
            return not_found();
        } else if !(make_latest.is_null() || make_latest.is_string()) {
            return super::error(
                422,
                "Invalid request.\n\nFor 'properties/make_latest', not a string.",
            );
        }

        let answer = self.state.release_json(&release);
        if old.draft && !release.draft {
            if self.find(|other| !other.draft && other.tag == release.tag).is_some() {
                return invalid("Release", "tag_name", "already_exists", None);
            } else if self.repository().spent_tags.contains(&release.tag) {
                let message = Some("tag_name was used by an immutable release");
                return invalid("Release", "tag_name", "custom", message);
            }
            if make_latest != "false" && !release.prerelease {
                self.repository().latest = Some(release.id);
            }
            self.publish(&mut release);
        } else if make_latest == "true" && !release.draft && !release.prerelease {
            self.repository().latest = Some(release.id);
        }
        self.state.releases.retain(|other| other.id != release.id);
        self.state.releases.push(release);
        self.state.releases.sort_by_key(|release| release.id);
        // It does not say yet that the release is immutable.
        server::json(status, answer)
    }

    fn publish(&mut self, release: &mut Release) {
        let (lag, attests) = (self.state.quirks.lag, !self.state.is_enterprise_server);
        let assets = self.state.assets.iter().filter(|asset| asset.release == release.id);
        let assets: Vec<_> = assets
            .filter_map(|asset| {
                Some(json!({ "name": asset.name, "digest": { "sha256": asset.sha256.clone()? } }))
            })
            .collect();
        let repository = self.repository();
        // The target is ignored when the tag exists.
        let (tag_object, _) = repository
            .tags
            .entry(release.tag.clone())
            .or_insert((release.target.clone(), lag))
            .clone();
        if repository.mutable {
            return;
        }
        release.immutable = true;
        repository.spent_tags.insert(release.tag.clone());
        if !attests {
            return;
        }
        let purl = format!("pkg:github/{}@{}", release.repository, release.tag);
        let tagged = json!({ "uri": purl, "digest": { "sha1": tag_object } });
        let bundle = sigstore::bundle(&json!({
            "_type": "https://in-toto.io/Statement/v1",
            "subject": ([vec![tagged], assets].concat()),
            "predicateType": "https://in-toto.io/attestation/release/v0.2",
            "predicate": {
                "databaseId": release.id.to_string(),
                "ownerId": "1",
                "packageId": repository.id.to_string(),
                "purl": purl,
                "repository": release.repository,
                "repositoryId": repository.id.to_string(),
                "tag": release.tag,
            },
        }));
        repository.attestations.push(Attestation {
            tag_object,
            initiator: "github",
            bundle,
            hidden_for: lag,
        });
    }
}
