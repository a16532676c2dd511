//! A forge's proof of a lock: the release says that it is immutable, and the host attests to its tag
//! and to every asset.

use std::collections::BTreeMap;

use super::Forge;
use crate::{
    documents::{AssetName, Contents, Measure, Repository, Tag},
    error::{Context, Mismatch, Result, same},
    services::{Asset, Release, Retry, TagRef},
    transaction::{LockedRelease, Reader, TransactionError},
    verify::{Attested, Authority, VerifyError},
};

impl Forge {
    /// Requires the lock and the attestation, which must name exactly the `listed` assets.
    pub(super) async fn require_attested(
        &self,
        repository: &Repository,
        release: Release,
        listed: Vec<Asset>,
    ) -> Result<LockedRelease> {
        let tag: Tag = release.tag.parse()?;
        let release = self.await_lock(repository, release).await.about(&tag)?;
        let tagged =
            Reader { destination: self, retry: &self.retry }.tagged(repository, &tag).await?;
        let authority = self.host.authority().await?;
        let (attestation, attested) =
            self.attestation(repository, &tag, &tagged, &authority).await?;

        let (mut contents, mut assets) = (Contents::default(), BTreeMap::new());
        for asset in listed {
            same("the state", Asset::UPLOADED, &asset.state).about(&asset.name)?;
            let unattested = || VerifyError::Unlisted(asset.name.clone());
            let sha256 = asset.sha256.or(attested.assets.get(&asset.name).copied());
            let sha256 = sha256.ok_or_else(unattested)?;
            let name: AssetName = asset.name.parse()?;
            contents.assets.insert(name.clone(), Measure { size: asset.size, sha256 });
            assets.insert(name, asset);
        }
        attested.require_assets(
            contents.assets.iter().map(|(name, measure)| (name.as_str(), measure.sha256)),
        )?;
        let (repository, root_proof) = (repository.clone(), authority.proof());
        Ok(LockedRelease {
            release,
            repository,
            tag,
            tagged,
            contents,
            attestation: Some(attestation),
            root_proof,
            assets,
        })
    }

    async fn await_lock(&self, repository: &Repository, release: Release) -> Result<Release> {
        let locked = self.locked_within(&self.retry.briefly(), repository, &release).await?;
        Ok(locked.ok_or_else(|| Mismatch::new("being immutable", true, false))?)
    }

    /// The release, once the host says that it is immutable. That may come a moment after it is public.
    pub(super) async fn locked_within(
        &self,
        patience: &Retry,
        repository: &Repository,
        release: &Release,
    ) -> Result<Option<Release>> {
        if release.immutable {
            return Ok(Some(release.clone()));
        }
        let read = || async {
            Ok(self.host.release(repository, release.id).await?.filter(|release| release.immutable))
        };
        patience.until_visible("the release's lock", read).await
    }

    /// The attestation of exactly this repository, tag and tag object, and what it says.
    async fn attestation(
        &self,
        repository: &Repository,
        tag: &Tag,
        tagged: &TagRef,
        authority: &Authority,
    ) -> Result<(Vec<u8>, Attested)> {
        let find = || async {
            let mut unreadable = None;
            for bytes in self.host.attestations(repository, tag, &tagged.object).await? {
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
        let found = self.retry.until_visible(&what, find).await?;
        let (bytes, attested) = found.ok_or(TransactionError::NotVisible(what))?;
        attested.require_release(repository, tag.as_str())?;
        attested.require_repository_id(self.host.repository_id(repository).await?)?;
        same("the attested tag object", &tagged.object, &attested.tag_object)?;
        Ok((bytes, attested))
    }
}
