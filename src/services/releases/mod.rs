//! A forge's own operations on releases: drafts, assets, tags, the lock and the attestation.

#[cfg(test)]
pub(crate) mod conformance;
mod embedded;
mod github;

use std::path::PathBuf;

use async_trait::async_trait;
pub(crate) use embedded::EmbeddedReleases;
pub(crate) use github::{GitHubReleases, Roots};
use jiff::Timestamp;
use url::Url;

use super::{Body, Conditional};
use crate::{
    documents::{AssetName, Commit, Listing, Measure, Repository, Sha256, Tag},
    error::{Code, Diagnosis, Diagnostic, Result},
    system::{Meter, Sink},
    verify::Authority,
};

/// Shaped for GitHub: no write is conditional, lists may lag, and drafts may share a tag.
#[async_trait]
pub(crate) trait ReleaseHost: Send + Sync {
    /// Names the host, in effect inputs. It holds no credential.
    fn location(&self) -> String;

    async fn immutability(&self, repository: &Repository) -> Result<Immutability>;

    /// Without push access, drafts are invisible and so look absent.
    async fn can_push(&self, repository: &Repository) -> Result<bool>;

    /// What stays the same when a repository is renamed, and differs when its name is reused.
    async fn repository_id(&self, repository: &Repository) -> Result<Option<u64>>;

    async fn tag(&self, repository: &Repository, tag: &Tag) -> Result<Option<TagRef>>;

    /// Makes a lightweight tag. Stale when the name is taken.
    async fn create_tag(
        &self,
        repository: &Repository,
        tag: &Tag,
        commit: &Commit,
    ) -> Result<Conditional<()>>;

    /// Drafts and public releases, in no particular order.
    async fn releases(&self, repository: &Repository) -> Result<Vec<Release>>;

    /// The drafts alone. The time that this takes need not grow with the public releases.
    async fn drafts(&self, repository: &Repository) -> Result<Vec<Release>> {
        Ok(self.releases(repository).await?.into_iter().filter(|release| release.draft).collect())
    }

    async fn release(&self, repository: &Repository, id: u64) -> Result<Option<Release>>;

    /// Never a draft.
    async fn public_release(&self, repository: &Repository, tag: &Tag) -> Result<Option<Release>>;

    /// The release that the host offers to whoever asks for no tag. The embedded host has none.
    async fn latest(&self, repository: &Repository) -> Result<Option<Release>>;

    /// Makes a public release that one.
    async fn make_latest(&self, repository: &Repository, id: u64) -> Result<()>;

    /// Each call makes another draft.
    async fn create_draft(&self, repository: &Repository, shown: Shown<'_>) -> Result<Release>;

    /// Makes a draft public with this tag and listing, which locks it.
    async fn publish(
        &self,
        repository: &Repository,
        id: u64,
        shown: Shown<'_>,
    ) -> Result<Publication>;

    /// Makes a public release a draft with this tag and listing. Stale when it is locked.
    async fn unpublish(
        &self,
        repository: &Repository,
        id: u64,
        shown: Shown<'_>,
    ) -> Result<Conditional<()>>;

    /// Deletes a draft, or a public release just the same. An absent one is no error.
    async fn delete_release(&self, repository: &Repository, id: u64) -> Result<()>;

    /// Unfinished ones too. Nothing when the release is absent.
    async fn assets(&self, repository: &Repository, release: u64) -> Result<Option<Vec<Asset>>>;

    /// Stale when the name is taken, or the release is no longer a draft.
    async fn upload(
        &self,
        repository: &Repository,
        release: u64,
        upload: &Upload,
        meter: &Meter,
    ) -> Result<Conditional<Asset>>;

    /// Stale when the release is locked. An absent asset is no error.
    async fn delete_asset(&self, repository: &Repository, id: u64) -> Result<Conditional<()>>;

    /// Appends the rest of the asset to `sink`.
    async fn download(&self, repository: &Repository, asset: &Asset, sink: &Sink) -> Result<()>;

    /// Whether the host attests to its releases. It is an error if this credential could not read
    /// the attestations.
    async fn attests(&self, repository: &Repository) -> Result<bool>;

    /// The attestations that may be about this tag, which holds `tag_object`. They may come late.
    async fn attestations(
        &self,
        repository: &Repository,
        tag: &Tag,
        tag_object: &Commit,
    ) -> Result<Vec<Vec<u8>>>;

    /// Who signs this host's attestations.
    async fn authority(&self) -> Result<Authority>;
}

/// How a release is to appear.
#[derive(Clone, Copy)]
pub(crate) struct Shown<'a> {
    pub(crate) tag: &'a Tag,
    pub(crate) listing: &'a Listing,
    /// Whether the host must show the listing's target. If not, it may show any, and the tag must
    /// exist by the time of publication. GitHub lets only a token with Workflows write name a
    /// commit whose workflows differ from the default branch's.
    pub(crate) needs_target: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Immutability {
    Enabled,
    Disabled,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct TagRef {
    /// What the ref holds. For a lightweight tag this is the commit.
    pub(crate) object: Commit,
    pub(crate) commit: Commit,
}

/// Other people make releases too, so its names are plain text.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Release {
    pub(crate) id: u64,
    pub(crate) tag: String,
    pub(crate) target: String,
    pub(crate) title: String,
    pub(crate) notes: String,
    pub(crate) draft: bool,
    pub(crate) prerelease: bool,
    pub(crate) immutable: bool,
    /// Nothing for a draft.
    pub(crate) published_at: Option<Timestamp>,
    /// Where a person finds it.
    pub(crate) url: String,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Asset {
    pub(crate) id: u64,
    pub(crate) name: String,
    /// Only `uploaded` is finished.
    pub(crate) state: String,
    pub(crate) size: u64,
    /// Older assets have none.
    pub(crate) sha256: Option<Sha256>,
    /// Where a browser gets it, once it is public.
    pub(crate) public_url: Option<Url>,
    /// In a bucket, its key and the id of its locked version.
    pub(crate) object: Option<(String, String)>,
}

impl Asset {
    pub(crate) const UPLOADED: &str = "uploaded";

    pub(crate) fn is_finished(&self) -> bool {
        self.state == Self::UPLOADED
    }
}

#[derive(Debug, PartialEq)]
pub(crate) enum Publication {
    /// The release still has to be read back.
    Accepted,
    /// An immutable release once had this tag, so no other ever can.
    TagSpent,
    /// The host's reason: the draft is gone, say, or the tag has a public release already.
    Rejected(String),
}

/// Bytes for one asset. A host never finishes an upload whose bytes differ from `measure`.
#[derive(Clone)]
pub(crate) struct Upload {
    pub(crate) name: AssetName,
    pub(crate) measure: Measure,
    pub(crate) body: Body,
    /// A file of the embedded store that has been found to have these bytes, and never changes.
    pub(crate) staged: Option<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
#[error("{0} changed on disk after it was hashed")]
pub(crate) struct SourceChanged(pub(crate) AssetName);

impl Diagnostic for SourceChanged {
    fn diagnose(&self) -> Diagnosis {
        Code::FILE_CHANGED
            .hint("put the file back as it was and run the same command again, or `lexops abandon`")
    }
}
