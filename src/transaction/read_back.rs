//! G11: reading a public release back from its host, trusting nothing that this run has done.

use std::{fmt::Display, ops::Deref, path::Path};

use super::locked::{LockedRelease, Reader};
use crate::{
    documents::Repository,
    error::{Context, Error, Gate, Mismatch, Result, same},
    services::{Asset, Release},
    verify::{Bundle, Keys, Layout, VerifyError},
};

/// A locked release whose documents pass G9. Its large assets are known only by their digests.
#[derive(Clone)]
pub(crate) struct AttestedRelease {
    locked: LockedRelease,
    pub(crate) bundle: Bundle,
}

impl Deref for AttestedRelease {
    type Target = LockedRelease;

    fn deref(&self) -> &LockedRelease {
        &self.locked
    }
}

/// A release that has passed G11 in this process. A pointer or a channel accepts nothing else.
pub(crate) struct VerifiedRelease(AttestedRelease);

impl Deref for VerifiedRelease {
    type Target = AttestedRelease;

    fn deref(&self) -> &AttestedRelease {
        &self.0
    }
}

#[derive(Clone, Copy)]
pub(crate) struct ReadBack<'a> {
    pub(crate) reader: Reader<'a>,
    pub(crate) keys: &'a Keys,
}

impl ReadBack<'_> {
    /// Checks a public release's lock, its signed documents and every byte of its assets (G11).
    pub(crate) async fn verify(
        &self,
        repository: &Repository,
        release: Release,
    ) -> Result<VerifiedRelease> {
        self.verify_into(repository, release, None).await
    }

    /// The same, and may leave the assets in a folder.
    pub(crate) async fn verify_into(
        &self,
        repository: &Repository,
        release: Release,
        folder: Option<&Path>,
    ) -> Result<VerifiedRelease> {
        let unsigned = unsigned(&release.tag);
        self.verify_if_signed(repository, release, folder).await?.ok_or(unsigned).gate(Gate::Public)
    }

    /// The same, but gives nothing for a release that has no signed manifest.
    pub(super) async fn verify_if_signed(
        &self,
        repository: &Repository,
        release: Release,
        folder: Option<&Path>,
    ) -> Result<Option<VerifiedRelease>> {
        let verify = async {
            let listed = self.reader.assets(repository, &release).await?;
            let Some(attested) = self.attest_if_signed(repository, release, listed).await? else {
                return Ok(None);
            };
            let Release { prerelease, target, notes, tag, .. } = &attested.release;
            attested.bundle.check_listing(*prerelease, target, notes).about(tag)?;
            self.reader
                .hash_assets(&attested, folder)
                .await
                .map(|()| Some(VerifiedRelease(attested)))
        };
        verify.await.gate(Gate::Public)
    }

    /// Checks all that can be proved without downloading the large assets.
    pub(crate) async fn attest(
        &self,
        repository: &Repository,
        release: Release,
    ) -> Result<AttestedRelease> {
        let (listed, unsigned) =
            (self.reader.assets(repository, &release).await?, unsigned(&release.tag));
        self.attest_if_signed(repository, release, listed).await?.ok_or(unsigned)
    }

    /// The same, but gives nothing if the `listed` assets include no signed manifest of a bundle.
    pub(crate) async fn attest_if_signed(
        &self,
        repository: &Repository,
        release: Release,
        listed: Vec<Asset>,
    ) -> Result<Option<AttestedRelease>> {
        let layout = Layout::detect(listed.iter().map(|asset| asset.name.as_str()));
        let Some(layout) = layout.filter(Layout::is_bundle) else { return Ok(None) };
        let mut locked = self.reader.destination.prove_lock(repository, release, listed).await?;
        let documents = layout.documents(locked.assets.keys());
        self.reader.read_documents(&mut locked, documents).await?;

        let bundle = Bundle::check(&locked.contents, self.keys)?;
        check_place(&bundle, &locked).about(&locked.tag)?;
        Ok(Some(AttestedRelease { locked, bundle }))
    }
}

/// The refusal of a release that has no signed manifest.
pub(crate) fn unsigned(tag: impl Display) -> Error {
    Error::from(VerifyError::NotARelease).about(tag)
}

/// A signed release copied to another repository, tag or commit is not that release.
fn check_place(
    bundle: &Bundle,
    LockedRelease { repository, tag, tagged, .. }: &LockedRelease,
) -> Result<(), Mismatch> {
    same("the signed repository", repository, &bundle.repository)?;
    same("the signed tag", tag, &bundle.tag)?;
    let found = if bundle.allows_annotated_tag() { &tagged.commit } else { &tagged.object };
    same("the tag's commit", &bundle.commit, found)
}
