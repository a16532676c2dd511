//! G11: reading a public release back from its host, trusting nothing that this run has done.

use std::{cmp::Reverse, ops::Deref, path::Path};

use futures::{StreamExt, TryStreamExt, stream};

use super::{Subject, TransactionError};
use crate::{
    disk::Sink,
    documents::{AssetName, Measure, Repository, Tag, claim::Contents},
    error::{Context, Gate, Mismatch, Result, same},
    services::{
        releases::{Asset, Release, ReleaseHost, TagRef},
        retry::Retry,
    },
    verify::{
        Keys, VerifyError,
        attestation::{self, Attested},
        bundle::{Bundle, DOCUMENT_LIMIT, Detail, Layout},
    },
};

const DOWNLOADS_IN_FLIGHT: usize = 4;

/// A locked release whose documents pass G9 and which its host attests. Its large assets are
/// known only by their digests.
#[derive(Clone)]
pub(crate) struct AttestedRelease {
    pub(crate) release: Release,
    pub(crate) bundle: Bundle,
    pub(crate) contents: Contents,
    pub(crate) attestation: Vec<u8>,
    assets: Vec<(AssetName, Asset)>,
}

/// A release that has passed G11 in this process. The pointer accepts nothing else.
pub(crate) struct VerifiedRelease(AttestedRelease);

impl Deref for VerifiedRelease {
    type Target = AttestedRelease;

    fn deref(&self) -> &AttestedRelease {
        &self.0
    }
}

#[derive(Clone, Copy)]
pub(crate) struct ReadBack<'a> {
    pub(crate) host: &'a dyn ReleaseHost,
    pub(crate) retry: &'a Retry,
    pub(crate) keys: &'a Keys,
}

impl ReadBack<'_> {
    pub(crate) async fn find(&self, repository: &Repository, tag: &Tag) -> Result<Release> {
        let missing = || {
            TransactionError::NotPublic { repository: repository.clone(), tag: tag.clone() }.into()
        };
        self.host.public_release(repository, tag).await?.ok_or_else(missing)
    }

    /// G11.
    pub(crate) async fn verify(
        &self,
        repository: &Repository,
        release: Release,
    ) -> Result<VerifiedRelease> {
        let verify = async {
            let attested = self.attest(repository, release).await?;
            check_listing(&attested).about(&attested.bundle.tag)?;
            self.download(&attested, None).await.map(|()| VerifiedRelease(attested))
        };
        verify.await.gate(Gate::Public)
    }

    /// All that can be proved without downloading the large assets.
    pub(crate) async fn attest(
        &self,
        repository: &Repository,
        release: Release,
    ) -> Result<AttestedRelease> {
        let tag: Tag = release.tag.parse()?;
        let absent = || TransactionError::ReleaseDeleted(tag.clone());
        let listed = self.host.assets(repository, release.id).await?.ok_or_else(absent)?;
        let names: Vec<AssetName> =
            listed.iter().filter_map(|asset| asset.name.parse().ok()).collect();
        let documents = Layout::detect(&names).about(&tag)?.documents();
        let release = self.locked(repository, release).await.about(&tag)?;
        let what = format!("the tag {tag}");
        let tagged = self
            .retry
            .until_visible(&what, || self.host.tag(repository, &tag))
            .await?
            .ok_or(TransactionError::NotVisible(what))?;
        let (attestation, attested) = self.attestation(repository, &tag, &tagged).await?;

        let mut contents = Contents::default();
        let mut assets = Vec::new();
        for asset in listed {
            same("the state", Asset::UPLOADED, &asset.state).about(&asset.name)?;
            let unattested = || VerifyError::Unlisted(asset.name.clone());
            let sha256 = asset
                .sha256
                .or(attested.assets.get(&asset.name).copied())
                .ok_or_else(unattested)?;
            let name: AssetName = asset.name.parse()?;
            contents.assets.insert(name.clone(), Measure { size: asset.size, sha256 });
            assets.push((name, asset));
        }
        attested.require_assets(
            contents.assets.iter().map(|(name, measure)| (name.as_str(), measure.sha256)),
        )?;

        let mut reads = Vec::new();
        for (name, asset) in assets.iter().filter(|(name, _)| documents.contains(name)) {
            let expected = contents.assets[name];
            reads.push(async move {
                let sink = Sink::memory(DOCUMENT_LIMIT);
                self.receive(repository, asset, &expected, &sink)
                    .await
                    .map(|()| (name.clone(), sink.into_bytes()))
            });
        }
        for (name, bytes) in futures::future::try_join_all(reads).await? {
            contents.add_document(name, bytes);
        }

        let bundle = Bundle::check(&contents, self.keys)?;
        check_place(&bundle, repository, &tag, &tagged).about(&tag)?;
        Ok(AttestedRelease { release, bundle, contents, attestation, assets })
    }

    /// Downloads and hashes every asset that is not yet in hand, into `folder` if there is one.
    pub(crate) async fn download(
        &self,
        attested: &AttestedRelease,
        folder: Option<&Path>,
    ) -> Result<()> {
        let AttestedRelease { bundle, contents, assets, .. } = attested;
        let mut large: Vec<_> =
            assets.iter().filter(|(name, _)| contents.document(name).is_none()).collect();
        large.sort_by_key(|(_, asset)| Reverse(asset.size));
        let label = if folder.is_some() { "downloading" } else { "reading back" };
        let meter =
            self.retry.reporter.meter(label, large.iter().map(|(_, asset)| asset.size).sum());
        let download = async |(name, asset): &(AssetName, Asset)| {
            let sink = folder
                .map_or(Ok(Sink::discard()), |folder| Sink::file(&folder.join(name.as_str())))?;
            let sink = sink.limited(asset.size).metered(meter.clone());
            self.receive(&bundle.repository, asset, &contents.assets[name], &sink).await
        };
        stream::iter(large).map(download).buffer_unordered(DOWNLOADS_IN_FLIGHT).try_collect().await
    }

    async fn receive(
        &self,
        repository: &Repository,
        asset: &Asset,
        expected: &Measure,
        sink: &Sink,
    ) -> Result<()> {
        self.host.download(repository, asset, sink).await.about(&asset.name)?;
        expected.require(&sink.measure()).about(&asset.name)
    }

    /// The flag may come a moment after the patch.
    async fn locked(&self, repository: &Repository, release: Release) -> Result<Release> {
        if release.immutable {
            return Ok(release);
        }
        let read = || async {
            Ok(self.host.release(repository, release.id).await?.filter(|release| release.immutable))
        };
        let locked = self.retry.briefly().until_visible("the release's lock", read).await?;
        Ok(locked.ok_or_else(|| Mismatch::new("being immutable", true, false))?)
    }

    /// Tags on one commit share their attestations, so ours is the one that names our tag.
    async fn attestation(
        &self,
        repository: &Repository,
        tag: &Tag,
        tagged: &TagRef,
    ) -> Result<(Vec<u8>, Attested)> {
        let authority = self.host.authority().await?;
        let find = || async {
            let mut unreadable = None;
            for bytes in self.host.attestations(repository, &tagged.object).await? {
                if attestation::names_other_tag(&bytes, tag) {
                    continue;
                }
                match authority.open(&bytes) {
                    Ok(attested) if attested.tag == tag.as_str() => {
                        return Ok(Some((bytes, attested)));
                    }
                    Ok(_) => {}
                    Err(error) => unreadable = Some(error),
                }
            }
            unreadable.map_or(Ok(None), Err).about("the host's attestation")
        };
        let what = format!("the attestation of {tag}");
        let (bytes, attested) = self
            .retry
            .until_visible(&what, find)
            .await?
            .ok_or(TransactionError::NotVisible(what))?;
        attested.require_release(repository, tag.as_str())?;
        attested.require_repository_id(self.host.repository_id(repository).await?)?;
        same("the attested tag object", &tagged.object, &attested.tag_object)?;
        Ok((bytes, attested))
    }
}

/// A signed release copied to another repository, tag or commit is not that release.
fn check_place(
    bundle: &Bundle,
    repository: &Repository,
    tag: &Tag,
    tagged: &TagRef,
) -> Result<(), Mismatch> {
    if !bundle.repository.as_str().eq_ignore_ascii_case(repository.as_str()) {
        return Err(Mismatch::new("the signed repository", repository, &bundle.repository));
    }
    same("the signed tag", tag, &bundle.tag)?;
    let found =
        if Subject::of(bundle).needs_lightweight_tag { &tagged.object } else { &tagged.commit };
    same("the tag's commit", &bundle.commit, found)
}

/// What the readers of an index rely on. People may edit the listing of other releases freely.
fn check_listing(
    AttestedRelease { release, bundle, .. }: &AttestedRelease,
) -> Result<(), Mismatch> {
    let Detail::Index(index) = &bundle.detail else { return Ok(()) };
    same("being a prerelease", &false, &release.prerelease)?;
    same("the target", bundle.commit.as_str(), &release.target)?;
    match index
        .receipt
        .note_lines()
        .into_iter()
        .find(|line| !release.notes.lines().any(|found| found.trim() == line))
    {
        Some(line) => Err(Mismatch::new(
            "the text of the notes",
            format!("the line `{line}`"),
            "no such line",
        )),
        None => Ok(()),
    }
}
