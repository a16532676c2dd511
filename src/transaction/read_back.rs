//! G11: reading a public release back from its host, trusting nothing that this run has done.

use std::ops::Deref;

use super::{
    Subject,
    locked::{LockedRelease, Reader},
};
use crate::{
    disk::Sink,
    documents::{AssetName, Repository, Tag},
    error::{Context, Gate, Mismatch, Result, same},
    services::releases::Release,
    verify::{
        Keys,
        bundle::{Bundle, DOCUMENT_LIMIT, Detail, Layout},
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
        let verify = async {
            let attested = self.attest(repository, release).await?;
            check_listing(&attested).about(&attested.bundle.tag)?;
            self.reader.hash_assets(&attested).await.map(|()| VerifiedRelease(attested))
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

        let reads = documents.into_iter().filter(|name| names.contains(name)).map(async |name| {
            let sink = Sink::memory(DOCUMENT_LIMIT);
            self.reader.receive(&locked, &name, &sink).await.map(|()| (name, sink.into_bytes()))
        });
        for (name, bytes) in futures::future::try_join_all(Vec::from_iter(reads)).await? {
            locked.contents.add_document(name, bytes);
        }

        let bundle = Bundle::check(&locked.contents, self.keys)?;
        check_place(&bundle, &locked).about(&tag)?;
        Ok(AttestedRelease { locked, bundle })
    }
}

/// A signed release copied to another repository, tag or commit is not that release.
fn check_place(
    bundle: &Bundle,
    LockedRelease { repository, tag, tagged, .. }: &LockedRelease,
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
