//! A release host in memory, with one repository. As on GitHub, no write is conditional, an upload
//! holds its name before it is finished, and only what is read by id is sure to be current.

use async_trait::async_trait;
use bytes::Bytes;

use super::{
    network::Link,
    remote::{Remote, StoredAsset},
    signer,
    weather::Verb,
};
use crate::{
    documents::{Commit, Listing, Measure, Repository, Tag},
    error::Result,
    services::{
        Asset, Conditional, Release, ReleaseHost, ServiceError, TagRef,
        releases::{Immutability, Publication, Shown, SourceChanged, Upload},
    },
    system::{Meter, Sink, disk},
    verify::{Attested, Authority},
};

impl Remote {
    fn new_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    fn replace_release(&mut self, id: u64, new: Option<Release>) {
        let others = self.releases().iter().filter(|release| release.id != id).cloned();
        self.history.push((self.now, others.chain(new).collect()));
    }

    fn is_draft(&self, id: u64) -> bool {
        self.release(id).is_some_and(|release| release.draft)
    }

    fn publish(&mut self, repository: Repository, release: Release) -> Publication {
        let Release { id, tag, .. } = release.clone();
        if self.public(&tag).is_some() || !self.is_draft(id) {
            return Publication::Rejected("the tag is taken, or the draft is gone".to_owned());
        } else if self.attestations.iter().any(|(_, attested)| attested.tag == tag) {
            return Publication::TagSpent;
        }
        let target = (self.now, release.target.parse().unwrap());
        let (_, tag_object) = self.tags.entry(tag.clone()).or_insert(target).clone();
        let assets =
            self.assets_of(id).filter_map(|it| Some((it.asset.name.clone(), it.asset.sha256?)));
        let attested = Attested {
            assets: assets.collect(),
            repository,
            repository_id: None,
            signed_at: None,
            tag,
            tag_object,
        };
        self.attestations.push((self.now, attested));
        self.replace_release(id, Some(release));
        Publication::Accepted
    }

    fn start_upload(&mut self, release: u64, name: String) -> Option<u64> {
        if !self.is_draft(release) || self.assets_of(release).any(|it| it.asset.name == name) {
            return None;
        }
        let id = self.new_id();
        let asset = Asset {
            id,
            name,
            state: "starter".to_owned(),
            size: 0,
            sha256: None,
            public_url: None,
            object: None,
        };
        self.assets.push(StoredAsset { release, asset, bytes: Bytes::new() });
        Some(id)
    }

    fn finish_upload(&mut self, release: u64, id: u64, bytes: Bytes) -> Option<Asset> {
        let is_open = self.is_draft(release);
        let stored = self.assets.iter_mut().find(|it| is_open && it.asset.id == id)?;
        let measure = Measure::of(&bytes);
        stored.asset.state = Asset::UPLOADED.to_owned();
        (stored.asset.size, stored.asset.sha256) = (measure.size, Some(measure.sha256));
        stored.bytes = bytes;
        Some(stored.asset.clone())
    }
}

fn release(id: u64, tag: &Tag, listing: &Listing, draft: bool) -> Release {
    Release {
        id,
        tag: tag.to_string(),
        target: listing.target.to_string(),
        title: listing.title.clone(),
        notes: listing.notes.clone(),
        draft,
        prerelease: listing.prerelease,
        immutable: !draft,
        published_at: None,
        url: String::new(),
    }
}

#[async_trait]
impl ReleaseHost for Link {
    fn location(&self) -> String {
        "simulated".to_owned()
    }

    async fn immutability(&self, _: &Repository) -> Result<Immutability> {
        self.ask(Verb::Read, "the setting", |_| Immutability::Enabled).await
    }

    async fn can_push(&self, _: &Repository) -> Result<bool> {
        self.ask(Verb::Read, "the permission", |_| true).await
    }

    async fn repository_id(&self, _: &Repository) -> Result<Option<u64>> {
        Ok(None)
    }

    async fn tag(&self, _: &Repository, tag: &Tag) -> Result<Option<TagRef>> {
        let (tag, ago) = (tag.clone(), self.lagging());
        self.ask(Verb::Read, "the tag", move |remote| {
            let (_, commit) =
                remote.tags.get(tag.as_str()).filter(|(made, _)| made + ago <= remote.now)?;
            Some(TagRef { object: commit.clone(), commit: commit.clone() })
        })
        .await
    }

    async fn create_tag(&self, _: &Repository, tag: &Tag, at: &Commit) -> Result<Conditional<()>> {
        let (name, commit) = (tag.to_string(), at.clone());
        self.ask(Verb::CreateTag, tag, move |remote| {
            let is_free = !remote.tags.contains_key(&name);
            is_free.then(|| drop(remote.tags.insert(name, (remote.now, commit)))).into()
        })
        .await
    }

    async fn releases(&self, _: &Repository) -> Result<Vec<Release>> {
        let ago = self.lagging();
        self.ask(Verb::Read, "the releases", move |remote| remote.releases_as_of(ago).to_vec())
            .await
    }

    async fn release(&self, _: &Repository, id: u64) -> Result<Option<Release>> {
        self.ask(Verb::Read, id, move |remote| remote.release(id).cloned()).await
    }

    async fn public_release(&self, repository: &Repository, tag: &Tag) -> Result<Option<Release>> {
        let releases = self.releases(repository).await?;
        Ok(releases.into_iter().find(|release| !release.draft && release.tag == tag.as_str()))
    }

    async fn latest(&self, _: &Repository) -> Result<Option<Release>> {
        Ok(None)
    }

    async fn make_latest(&self, _: &Repository, _: u64) -> Result<()> {
        Ok(())
    }

    async fn create_draft(
        &self,
        _: &Repository,
        Shown { tag, listing, .. }: Shown<'_>,
    ) -> Result<Release> {
        let draft = release(0, tag, listing, true);
        self.ask(Verb::CreateDraft, tag, move |remote| {
            let draft = Release { id: remote.new_id(), ..draft };
            remote.replace_release(draft.id, Some(draft.clone()));
            draft
        })
        .await
    }

    async fn publish(
        &self,
        repository: &Repository,
        id: u64,
        Shown { tag, listing, .. }: Shown<'_>,
    ) -> Result<Publication> {
        let (repository, public) = (repository.clone(), release(id, tag, listing, false));
        self.ask(Verb::Publish, id, |remote| remote.publish(repository, public)).await
    }

    // This host locks every release.
    async fn unpublish(&self, _: &Repository, _: u64, _: Shown<'_>) -> Result<Conditional<()>> {
        Ok(Conditional::Stale)
    }

    async fn delete_release(&self, _: &Repository, id: u64) -> Result<()> {
        self.ask(Verb::DeleteRelease, id, move |remote| {
            remote.replace_release(id, None);
            remote.assets.retain(|stored| stored.release != id);
        })
        .await
    }

    async fn assets(&self, _: &Repository, release: u64) -> Result<Option<Vec<Asset>>> {
        self.ask(Verb::Read, format!("the assets of {release}"), move |remote| {
            remote.release(release)?;
            Some(remote.assets_of(release).map(|stored| stored.asset.clone()).collect())
        })
        .await
    }

    async fn upload(
        &self,
        _: &Repository,
        release: u64,
        upload: &Upload,
        _: &Meter,
    ) -> Result<Conditional<Asset>> {
        let bytes =
            Bytes::from(disk::read_from(upload.body.open()?, &upload.name, u32::MAX.into())?);
        if Measure::of(&bytes) != upload.measure {
            return Err(SourceChanged(upload.name.clone()).into());
        }
        let (about, name) = (format!("{} to {release}", upload.name), upload.name.to_string());
        let start = move |remote: &mut Remote| remote.start_upload(release, name);
        let Some(id) = self.ask(Verb::StartUpload, &about, start).await? else {
            return Ok(Conditional::Stale);
        };
        let finish = move |remote: &mut Remote| remote.finish_upload(release, id, bytes).into();
        self.ask(Verb::FinishUpload, format!("{about}, as {id}"), finish).await
    }

    async fn delete_asset(&self, _: &Repository, id: u64) -> Result<Conditional<()>> {
        self.ask(Verb::DeleteAsset, id, move |remote| {
            let found = remote.assets.iter().find(|stored| stored.asset.id == id);
            let is_open = found.is_none_or(|stored| remote.is_draft(stored.release));
            is_open.then(|| remote.assets.retain(|stored| stored.asset.id != id)).into()
        })
        .await
    }

    async fn download(&self, _: &Repository, asset: &Asset, sink: &Sink) -> Result<()> {
        let (run, id) = (self.run, asset.id);
        let download = move |remote: &mut Remote| {
            let stored = remote.assets.iter().find(|stored| stored.asset.id == id)?.clone();
            if !remote.is_draft(stored.release) {
                remote.read_back.insert((run, id));
            }
            Some(stored.bytes)
        };
        let bytes = self.ask(Verb::Read, &asset.name, download).await?;
        let bytes = bytes.ok_or_else(|| ServiceError::transient(&asset.name, "it is gone"))?;
        Ok(sink.write(&bytes[sink.len() as usize..])?)
    }

    async fn attests(&self, _: &Repository) -> Result<bool> {
        Ok(true)
    }

    async fn attestations(&self, _: &Repository, _: &Tag, tagged: &Commit) -> Result<Vec<Vec<u8>>> {
        let (tagged, ago) = (tagged.clone(), self.lagging());
        self.ask(Verb::Read, "the attestations", move |remote| {
            let made = remote.attestations.iter().filter(|(time, _)| time + ago <= remote.now);
            made.filter(|(_, it)| it.tag_object == tagged)
                .map(|(_, it)| signer::attest(it))
                .collect()
        })
        .await
    }

    async fn authority(&self) -> Result<Authority> {
        Ok(Authority::Embedded(signer::PUBLIC_KEY.clone()))
    }
}
