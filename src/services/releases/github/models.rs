//! The members that lexops reads of GitHub's JSON. States are text, since GitHub sends some that
//! its own description lacks.

use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use crate::{
    documents::Commit,
    services::{
        http,
        releases::{Asset, Release, Shown},
    },
};

#[derive(Deserialize)]
pub(super) struct ReleaseJson {
    pub(super) id: u64,
    tag_name: String,
    target_commitish: String,
    name: Option<String>,
    body: Option<String>,
    pub(super) draft: bool,
    prerelease: bool,
    immutable: Option<bool>,
    published_at: Option<jiff::Timestamp>,
    html_url: String,
    upload_url: String,
}

impl ReleaseJson {
    /// Without the template `{?name,label}` that it ends in.
    pub(super) fn upload_url(&self) -> Option<Url> {
        self.upload_url.split('{').next()?.parse().ok().filter(http::is_private_channel)
    }
}

impl From<ReleaseJson> for Release {
    fn from(json: ReleaseJson) -> Self {
        Self {
            id: json.id,
            tag: json.tag_name,
            target: json.target_commitish,
            title: json.name.unwrap_or_default(),
            notes: json.body.unwrap_or_default(),
            draft: json.draft,
            prerelease: json.prerelease,
            immutable: json.immutable == Some(true),
            published_at: json.published_at,
            url: json.html_url,
        }
    }
}

/// Always whole: an edit that leaves out the tag can reset a draft's to `untagged-…`.
pub(super) fn listing_json(Shown { tag, listing, needs_target }: Shown, draft: bool) -> Value {
    let mut json = json!({
        "tag_name": tag,
        "name": listing.title,
        "body": listing.notes,
        "draft": draft,
        "prerelease": listing.prerelease,
        "make_latest": (listing.latest && !draft).to_string(),
    });
    if needs_target {
        json["target_commitish"] = listing.shown_target().into();
    }
    json
}

#[derive(Deserialize)]
pub(super) struct AssetJson {
    pub(super) id: u64,
    name: String,
    state: String,
    size: u64,
    digest: Option<String>,
    browser_download_url: Option<String>,
}

impl From<AssetJson> for Asset {
    fn from(AssetJson { id, name, state, size, digest, browser_download_url }: AssetJson) -> Self {
        let sha256 = digest.and_then(|digest| digest.strip_prefix("sha256:")?.parse().ok());
        let public_url =
            browser_download_url.and_then(|url| url.parse().ok()).filter(http::is_private_channel);
        Self { id, name, state, size, sha256, public_url, object: None }
    }
}

/// A ref, or an annotated tag.
#[derive(Deserialize)]
pub(super) struct ReferenceJson {
    pub(super) object: ObjectJson,
}

#[derive(Deserialize)]
pub(super) struct ObjectJson {
    #[serde(rename = "type")]
    pub(super) kind: String,
    pub(super) sha: Commit,
}

#[derive(Deserialize)]
pub(super) struct AttestationsJson {
    #[serde(default)]
    pub(super) attestations: Vec<AttestationJson>,
}

#[derive(Deserialize)]
pub(super) struct AttestationJson {
    pub(super) initiator: Option<String>,
    pub(super) bundle_url: Option<String>,
    pub(super) bundle: Option<Value>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn recorded_traffic_is_understood() {
        let Some(path) = lexops_peers::shared::data("services/github/recorded/release-assets.json")
        else {
            return;
        };
        let recorded: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
        let release = ReleaseJson::deserialize(&recorded[0]["response"]).unwrap();
        let url = release.upload_url().unwrap();
        assert_eq!((url.host_str(), url.query()), (Some("uploads.github.com"), None));
        assert!(!Release::from(release).immutable, "an absent flag means mutable");
        let asset = Asset::from(AssetJson::deserialize(&recorded[1]["response"]).unwrap());
        assert!(asset.is_finished() && asset.sha256.is_none());
    }
}
