//! G11: reading a public release back from its host, trusting nothing that this run has done.

use std::{ops::Deref, path::Path};

use super::{
    Subject,
    locked::{LockedRelease, Reader},
};
use crate::{
    documents::{AssetName, Repository, Tag, evaluation_layout::Series},
    error::{Context, Gate, Mismatch, Result, same},
    services::releases::Release,
    verify::{
        Keys,
        bundle::{Bundle, Detail, Layout},
        evidence::Evidence,
    },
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
    pub(crate) reader: Reader<'a>,
    pub(crate) keys: &'a Keys,
}

impl ReadBack<'_> {
    /// G11.
    pub(crate) async fn verify(
        &self,
        repository: &Repository,
        release: Release,
    ) -> Result<VerifiedRelease> {
        self.verify_into(repository, release, None).await
    }

    /// G11, which may leave the assets in a folder.
    pub(crate) async fn verify_into(
        &self,
        repository: &Repository,
        release: Release,
        folder: Option<&Path>,
    ) -> Result<VerifiedRelease> {
        let verify = async {
            let attested = self.attest(repository, release).await?;
            check_listing(&attested).about(&attested.bundle.tag)?;
            self.reader.hash_assets(&attested, folder).await.map(|()| VerifiedRelease(attested))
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
        let listed = self.reader.assets(repository, &release).await?;
        let names: Vec<AssetName> =
            listed.iter().filter_map(|asset| asset.name.parse().ok()).collect();
        let documents = Layout::detect(&names).about(&tag)?.documents();
        let mut locked = self.reader.locked(repository, release, listed).await?;
        self.reader.read_documents(&mut locked, documents).await?;

        let bundle = Bundle::check(&locked.contents, self.keys)?;
        check_place(&bundle, &locked).about(&tag)?;
        Ok(AttestedRelease { locked, bundle })
    }

    /// G11 for evaluation evidence, all of which is read whole.
    pub(crate) async fn evidence(
        &self,
        repository: &Repository,
        release: Release,
        series: &Series,
    ) -> Result<(LockedRelease, Evidence)> {
        let verify = async {
            same("being a prerelease", &false, &release.prerelease)?;
            let listed = self.reader.assets(repository, &release).await?;
            same("the number of assets", &Series::ASSETS, &listed.len())?;
            let mut locked = self.reader.locked(repository, release, listed).await?;
            let names = locked.assets.keys().cloned().collect();
            self.reader.read_documents(&mut locked, names).await?;
            let evidence = Evidence::check(series, &locked.contents, self.keys)?;
            same("the tag", &evidence.findings.tag, &locked.tag)?;
            same("what the tag holds", &locked.tagged.commit, &locked.tagged.object)?;
            Result::<_>::Ok((locked, evidence))
        };
        verify.await.gate(Gate::Public)
    }
}

/// A signed release copied to another repository, tag or commit is not that release.
fn check_place(
    bundle: &Bundle,
    LockedRelease { repository, tag, tagged, .. }: &LockedRelease,
) -> Result<(), Mismatch> {
    same("the signed repository", repository, &bundle.repository)?;
    same("the signed tag", tag, &bundle.tag)?;
    let found =
        if Subject::of(bundle).needs_lightweight_tag { &tagged.object } else { &tagged.commit };
    same("the tag's commit", &bundle.commit, found)
}

/// What the readers of an index rely on. People may edit the listing of other releases freely.
fn check_listing(
    AttestedRelease { locked: LockedRelease { release, .. }, bundle }: &AttestedRelease,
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
