//! The bodies that GitHub's OpenAPI description requires.

use serde_json::{Value, json};

use super::{Asset, Release, State};

pub(super) const TIME: &str = "2026-08-22T03:09:23Z";

pub(super) fn user() -> Value {
    let mut user = json!({
        "login": "publisher", "id": 1, "node_id": "U_1", "gravatar_id": "", "type": "User",
        "site_admin": false, "url": "https://github.invalid/users/publisher",
    });
    let links = "avatar events followers following gists html organizations received_events repos \
                 starred subscriptions";
    for link in links.split_whitespace() {
        user[format!("{link}_url")] =
            format!("https://github.invalid/users/publisher/{link}").into();
    }
    user
}

impl State {
    pub(super) fn release_json(&self, release: &Release) -> Value {
        let Release { id, repository, tag, draft, .. } = release;
        let [api, uploads, _] = &self.urls;
        let url = format!("{api}/repos/{repository}/releases/{id}");
        let page = if *draft { format!("untagged-{id:x}") } else { tag.clone() };
        // A broken asset shows only in the list of assets.
        let assets =
            self.assets.iter().filter(|asset| asset.release == *id && asset.sha256.is_some());
        json!({
            "id": id,
            "node_id": format!("RE_{id}"),
            "url": url,
            "assets_url": format!("{url}/assets"),
            "upload_url": format!("{uploads}/repos/{repository}/releases/{id}/assets{{?name,label}}"),
            "html_url": format!("https://github.invalid/{repository}/releases/tag/{page}"),
            "tarball_url": null,
            "zipball_url": null,
            "author": user(),
            "tag_name": tag,
            "target_commitish": release.target,
            "name": Some(&release.title).filter(|title| !title.is_empty()),
            "body": Some(&release.notes).filter(|notes| !notes.is_empty()),
            "draft": draft,
            "prerelease": release.prerelease,
            "immutable": release.immutable,
            "created_at": TIME,
            "published_at": (!draft).then(|| release.published_at.as_deref().unwrap_or(TIME)),
            "assets": assets.map(|asset| self.asset_json(repository, asset)).collect::<Vec<_>>(),
        })
    }

    pub(super) fn asset_json(&self, repository: &str, asset: &Asset) -> Value {
        let Asset { id, name, size, sha256, .. } = asset;
        let web = self.urls[0].trim_end_matches("/api/v3");
        let release = self.releases.iter().find(|release| release.id == asset.release);
        let tag = release.filter(|it| !it.draft).map_or("untagged", |it| &it.tag);
        let digest = sha256.as_ref().filter(|_| !self.quirks.lacks_digests);
        json!({
            "id": id,
            "node_id": format!("RA_{id}"),
            "url": format!("{}/repos/{repository}/releases/assets/{id}", self.urls[0]),
            "browser_download_url": format!("{web}/{repository}/releases/download/{tag}/{name}"),
            "name": name,
            "label": "",
            "state": if sha256.is_some() { "uploaded" } else { "starter" },
            "content_type": "application/octet-stream",
            "size": size,
            "digest": digest.map(|digest| format!("sha256:{digest}")),
            "download_count": 0,
            "created_at": TIME,
            "updated_at": TIME,
            "uploader": user(),
        })
    }
}

pub(super) fn installation() -> Value {
    let url = "https://github.invalid/installations/7";
    json!({
        "id": 7, "app_id": 4242, "app_slug": "releases", "target_id": 1, "target_type": "User",
        "account": user(), "repository_selection": "all", "single_file_name": null, "events": [],
        "access_tokens_url": url, "html_url": url, "repositories_url": url,
        "permissions": { "contents": "write", "administration": "read" },
        "created_at": TIME, "updated_at": TIME, "suspended_by": null, "suspended_at": null,
    })
}
