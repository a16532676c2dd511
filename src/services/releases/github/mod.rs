//! GitHub Releases.

mod attestations;
mod models;
mod root;
mod transfer;

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use async_trait::async_trait;
use attestations::Attestations;
use models::{AssetJson, ReferenceJson, ReleaseJson, listing_json};
use reqwest::Method;
pub(crate) use root::Roots;
use serde_json::json;
use url::Url;

use super::{Asset, Immutability, Publication, Release, ReleaseHost, Shown, TagRef, Upload};
use crate::{
    documents::{Commit, Repository, Tag},
    error::Result,
    services::{Conditional, GitHub, ServiceError},
    system::{Meter, Sink},
    verify::Authority,
};

/// An annotated tag may name another.
const MAX_TAG_DEPTH: usize = 8;

const WRITE_HINT: &str = "the token needs Contents write; if the tagged commit's \
    .github/workflows differs from the default branch's, it needs Workflows write too, which \
    GITHUB_TOKEN cannot have";
const ADMINISTRATION_HINT: &str = "put a token with Administration read in LEXOPS_ADMIN_TOKEN, or \
    add --assume-immutable; GITHUB_TOKEN can never read this setting";

pub(crate) struct GitHubReleases {
    github: Arc<GitHub>,
    roots: Roots,
    attestations: Attestations,
    /// By release id. Assets go to another host, which each release names.
    upload_urls: Mutex<BTreeMap<u64, Url>>,
}

impl GitHubReleases {
    pub(crate) fn new(github: Arc<GitHub>, roots: Roots) -> Self {
        Self { github, roots, attestations: Attestations::default(), upload_urls: Mutex::default() }
    }

    fn remember(&self, json: ReleaseJson) -> Release {
        self.upload_urls.lock().unwrap().extend(json.upload_url().map(|url| (json.id, url)));
        json.into()
    }
}

#[async_trait]
impl ReleaseHost for GitHubReleases {
    fn location(&self) -> String {
        self.github.location()
    }

    async fn immutability(&self, repository: &Repository) -> Result<Immutability> {
        let call = self.github.call(repository, "reading the immutability setting");
        let call = call.by_administrator();
        let reply = call.send(Method::GET, call.url(&["immutable-releases"])).await?;
        let is_enabled = match reply.status {
            401 | 403 => return Err(reply.failure_with(ADMINISTRATION_HINT)),
            // This is how "off" is documented, and also what anyone but an administrator gets.
            404 => {
                let seen: serde_json::Value =
                    call.send(Method::GET, call.url(&[])).await?.json()?;
                let may = |permission: &str| seen["permissions"][permission] == true;
                if seen["permissions"].is_null() || (may("pull") && !may("admin")) {
                    return Err(reply.failure_with(ADMINISTRATION_HINT));
                }
                false
            }
            _ => reply.json::<serde_json::Value>()?["enabled"] == true,
        };
        Ok(if is_enabled { Immutability::Enabled } else { Immutability::Disabled })
    }

    // A repository's `permissions` are those of a person, and all false for an App. Generating
    // notes takes the same permission as a draft does, and stores nothing.
    async fn can_push(&self, repository: &Repository) -> Result<bool> {
        self.github.repository(repository).await?;
        if self.github.credentials.is_anonymous() {
            return Ok(false);
        }
        let call = self.github.call(repository, "checking for push access");
        let body = json!({ "tag_name": "lexops-access-check" });
        let reply = call.send_json(Method::POST, &["releases", "generate-notes"], body).await?;
        match reply.status {
            200 | 400 | 422 => Ok(true),
            403 | 404 => Ok(false),
            _ => Err(reply.failure()),
        }
    }

    async fn repository_id(&self, repository: &Repository) -> Result<Option<u64>> {
        Ok(Some(self.github.repository(repository).await?.id))
    }

    async fn tag(&self, repository: &Repository, tag: &Tag) -> Result<Option<TagRef>> {
        let call = self.github.call(repository, format_args!("reading the tag {tag}"));
        let url = call.url(&["git", "ref", &format!("tags/{tag}")]);
        let reply = call.send(Method::GET, url).await?;
        // 409 means that the repository is empty.
        if reply.status == 409 || call.is_absent(&reply).await? {
            return Ok(None);
        }
        let mut named = reply.json::<ReferenceJson>()?.object;
        let object = named.sha.clone();
        for _ in 0..MAX_TAG_DEPTH {
            if named.kind != "tag" {
                return Ok(Some(TagRef { object, commit: named.sha }));
            }
            let url = call.url(&["git", "tags", named.sha.as_str()]);
            named = call.send(Method::GET, url).await?.json::<ReferenceJson>()?.object;
        }
        let hint = "tag the commit itself";
        Err(ServiceError::denied(call.action, "it is a long chain of tags", hint).into())
    }

    async fn create_tag(
        &self,
        repository: &Repository,
        tag: &Tag,
        commit: &Commit,
    ) -> Result<Conditional<()>> {
        let call = self.github.call(repository, format_args!("creating the tag {tag}"));
        let body = json!({ "ref": format!("refs/tags/{tag}"), "sha": commit });
        let reply = call.send_json(Method::POST, &["git", "refs"], body).await?;
        match reply.status {
            201 => Ok(Conditional::Done(())),
            403 | 404 => {
                Err(reply.failure_with(&format!("{WRITE_HINT}; or push the tag yourself")))
            }
            // The wording for a taken name is not promised, so the tag itself is asked for too.
            409 | 422 if reply.says("already exists") => Ok(Conditional::Stale),
            409 | 422 if self.tag(repository, tag).await?.is_some() => Ok(Conditional::Stale),
            _ => Err(reply.failure_with(
                "the commit must have been pushed, no rule may forbid the tag, and no immutable \
                 release may ever have had it",
            )),
        }
    }

    async fn releases(&self, repository: &Repository) -> Result<Vec<Release>> {
        let listed =
            self.github.call(repository, "listing the releases").list(&["releases"]).await?;
        let mut releases: Vec<Release> =
            listed.into_iter().flatten().map(|json: ReleaseJson| json.into()).collect();
        // One that is created between two pages pushes another onto both.
        releases.sort_by_key(|release| release.id);
        releases.dedup_by_key(|release| release.id);
        Ok(releases)
    }

    // GitHub promises no order, and is seen to list drafts first. If it ever does not, a draft beyond
    // the first page is missed. That leaves a stray one, since ours is known by its id.
    async fn drafts(&self, repository: &Repository) -> Result<Vec<Release>> {
        let call = self.github.call(repository, "listing the drafts");
        let ends_in_draft = |page: &Vec<ReleaseJson>| page.last().is_some_and(|it| it.draft);
        let pages = call.pages_while(call.url(&["releases"]), ends_in_draft).await?;
        let drafts = pages.into_iter().flatten().flatten().filter(|json| json.draft);
        Ok(BTreeMap::from_iter(drafts.map(|json| (json.id, json.into()))).into_values().collect())
    }

    async fn release(&self, repository: &Repository, id: u64) -> Result<Option<Release>> {
        let call = self.github.call(repository, format_args!("reading the release {id}"));
        Ok(call.get(&["releases", &id.to_string()]).await?.map(|json| self.remember(json)))
    }

    async fn public_release(&self, repository: &Repository, tag: &Tag) -> Result<Option<Release>> {
        let call = self.github.call(repository, format_args!("looking for the release {tag}"));
        let found: Option<ReleaseJson> = call.get(&["releases", "tags", tag.as_str()]).await?;
        Ok(found.map(Release::from).filter(|release| !release.draft))
    }

    async fn latest(&self, repository: &Repository) -> Result<Option<Release>> {
        let call = self.github.call(repository, "looking for the latest release");
        Ok(call.get::<ReleaseJson>(&["releases", "latest"]).await?.map(Release::from))
    }

    async fn make_latest(&self, repository: &Repository, id: u64) -> Result<()> {
        let call = self.github.call(repository, format_args!("making {id} the latest release"));
        let body = json!({ "make_latest": "true" });
        let reply = call.send_json(Method::PATCH, &["releases", &id.to_string()], body).await?;
        if reply.is_success() { Ok(()) } else { Err(reply.failure()) }
    }

    async fn create_draft(&self, repository: &Repository, shown: Shown<'_>) -> Result<Release> {
        let call = self.github.call(repository, "creating a draft");
        let reply = call.send_json(Method::POST, &["releases"], listing_json(shown, true)).await?;
        match reply.status {
            403 | 404 => Err(reply.failure_with(WRITE_HINT)),
            422 => Err(reply.failure_with("the commit to be tagged must have been pushed")),
            _ => Ok(self.remember(reply.json()?)),
        }
    }

    async fn publish(
        &self,
        repository: &Repository,
        id: u64,
        shown: Shown<'_>,
    ) -> Result<Publication> {
        let call = self.github.call(repository, format_args!("publishing {}", shown.tag));
        let body = listing_json(shown, false);
        let reply = call.send_json(Method::PATCH, &["releases", &id.to_string()], body).await?;
        match reply.status {
            200 => Ok(Publication::Accepted),
            422 if reply.says("was used by an immutable release") => Ok(Publication::TagSpent),
            422 => Ok(Publication::Rejected(reply.message())),
            404 if self.release(repository, id).await?.is_none() => {
                Ok(Publication::Rejected("the draft is gone".to_owned()))
            }
            403 | 404 => Err(reply.failure_with(WRITE_HINT)),
            _ => Err(reply.failure()),
        }
    }

    async fn unpublish(
        &self,
        repository: &Repository,
        id: u64,
        shown: Shown<'_>,
    ) -> Result<Conditional<()>> {
        let call = self.github.call(repository, format_args!("making {} a draft again", shown.tag));
        let body = listing_json(shown, true);
        let reply = call.send_json(Method::PATCH, &["releases", &id.to_string()], body).await?;
        match reply.status {
            200 => Ok(Conditional::Done(())),
            422 if reply.says("immutable") => Ok(Conditional::Stale),
            _ => Err(reply.failure()),
        }
    }

    async fn delete_release(&self, repository: &Repository, id: u64) -> Result<()> {
        let call = self.github.call(repository, format_args!("deleting the release {id}"));
        let reply = call.send(Method::DELETE, call.url(&["releases", &id.to_string()])).await?;
        if reply.is_success() || call.is_absent(&reply).await? {
            Ok(())
        } else {
            Err(reply.failure())
        }
    }

    async fn assets(&self, repository: &Repository, release: u64) -> Result<Option<Vec<Asset>>> {
        let call = self.github.call(repository, format_args!("listing the assets of {release}"));
        let listed = call.list::<AssetJson>(&["releases", &release.to_string(), "assets"]).await?;
        Ok(listed.map(|listed| {
            let by_id: BTreeMap<_, _> = listed.into_iter().map(|json| (json.id, json)).collect();
            by_id.into_values().map(Asset::from).collect()
        }))
    }

    async fn upload(
        &self,
        repository: &Repository,
        release: u64,
        upload: &Upload,
        meter: &Meter,
    ) -> Result<Conditional<Asset>> {
        let known = || self.upload_urls.lock().unwrap().get(&release).cloned();
        if known().is_none() && self.release(repository, release).await?.is_none() {
            return Ok(Conditional::Stale);
        }
        let call = self.github.call(repository, format_args!("uploading {}", upload.name));
        let unusable =
            || ServiceError::transient(&call.action, "the draft has no usable upload_url");
        transfer::upload(&self.github, &call, known().ok_or_else(unusable)?, upload, meter).await
    }

    async fn delete_asset(&self, repository: &Repository, id: u64) -> Result<Conditional<()>> {
        let call = self.github.call(repository, format_args!("deleting the asset {id}"));
        let url = call.url(&["releases", "assets", &id.to_string()]);
        let reply = call.send(Method::DELETE, url).await?;
        match reply.status {
            422 if reply.says("immutable") => Ok(Conditional::Stale),
            _ if reply.is_success() || call.is_absent(&reply).await? => Ok(Conditional::Done(())),
            _ => Err(reply.failure()),
        }
    }

    async fn download(&self, repository: &Repository, asset: &Asset, sink: &Sink) -> Result<()> {
        let call = self.github.call(repository, format_args!("downloading {}", asset.name));
        transfer::download(&self.github, &call, asset, sink).await
    }

    async fn attests(&self, repository: &Repository) -> Result<bool> {
        let are_made = attestations::are_made(&self.github, repository).await?;
        // Trouble with the root, too, must show before a release is public.
        self.roots.current().await.map(|_| are_made)
    }

    async fn attestations(
        &self,
        repository: &Repository,
        tag: &Tag,
        tag_object: &Commit,
    ) -> Result<Vec<Vec<u8>>> {
        self.attestations.about(&self.github, repository, tag, tag_object).await
    }

    async fn authority(&self) -> Result<Authority> {
        Ok(Authority::GitHub(self.roots.current().await?))
    }
}

#[cfg(test)]
mod tests {
    use lexops_peers::github::Quirks;

    use super::*;
    use crate::{
        services::{
            github::{Credential, Credentials},
            http::Http,
            releases::conformance::Suite,
            retry::Retry,
            secret::Secret,
        },
        system::{clock::SystemClock, progress::Silent},
        verify::attestation::RootSource,
    };

    #[tokio::test]
    async fn conforms_whichever_of_its_answers_github_gives() {
        for quirks in [Quirks::default(), Quirks::other_answers()] {
            let fake = lexops_peers::GitHub::start(quirks);
            let token = Credential::Token(Secret::new(lexops_peers::GitHub::OWNER_TOKEN));
            let github = GitHub::new(
                fake.api_url().parse().unwrap(),
                Credentials::new(token, None),
                Http::for_peers(),
                Arc::new(Silent),
            );
            let source = RootSource {
                file: Some(lexops_peers::attestation_root()),
                ..RootSource::default()
            };
            let retry = Retry::quick(Arc::new(SystemClock));
            let roots = Roots::new(source, None, Http::for_peers(), &retry);
            Suite::on(&GitHubReleases::new(Arc::new(github), roots)).run().await;
        }
    }
}
