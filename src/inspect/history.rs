//! The releases of one publisher or channel, each read from its own signed documents.

use std::{cmp::Reverse, collections::BTreeMap};

use futures::{StreamExt, stream};
use serde::Serialize;

use crate::{
    documents::{
        Commit, Pointer, PublisherId, Repository, Sha256, Tag, Time, index_layout::IndexId,
    },
    error::Result,
    transaction::{AttestedRelease, CurrentPointer, ReadBack},
};

pub(crate) enum Series {
    Publisher(PublisherId),
    Channel(PublisherId),
}

impl Series {
    pub(crate) fn owner(&self) -> &PublisherId {
        let (Self::Publisher(owner) | Self::Channel(owner)) = self;
        owner
    }
}

#[derive(Serialize)]
pub(crate) struct History {
    /// Newest first.
    pub(crate) releases: Vec<Entry>,
    /// Releases that look as if they belong here, and do not verify.
    pub(crate) unverified: Vec<Unverified>,
}

#[derive(Serialize)]
pub(crate) struct Entry {
    pub(crate) tag: Tag,
    pub(crate) commit: Commit,
    pub(crate) manifest_sha256: Sha256,
    pub(crate) published_at: Time,
    pub(crate) key_id: String,
    pub(crate) semantic_activation: Option<bool>,
    /// Whether the pointer names it. Null when there is no pointer to read.
    pub(crate) current: Option<bool>,
    /// The release whose pointer this one was sealed to replace.
    pub(crate) follows: Option<Tag>,
    pub(crate) url: String,
}

#[derive(Serialize)]
pub(crate) struct Unverified {
    pub(crate) tag: String,
    pub(crate) code: &'static str,
    pub(crate) message: String,
}

pub(crate) async fn history(
    read_back: ReadBack<'_>,
    repository: &Repository,
    series: &Series,
    current: Option<&CurrentPointer>,
) -> Result<History> {
    let mut releases = read_back.reader.host.releases(repository).await?;
    releases.retain(|release| {
        let publisher = IndexId::from_tag(&release.tag).map(|id| id.publisher);
        !release.draft
            && match series {
                Series::Publisher(id) => publisher.as_ref() == Some(id),
                Series::Channel(_) => publisher.is_none() && release.tag.parse::<Tag>().is_ok(),
            }
    });
    // A host numbers releases as they are drafted, which is after their predecessor went public.
    releases.sort_by_key(|release| Reverse(release.id));
    let attest = |release: crate::services::releases::Release| async {
        (release.tag.clone(), read_back.attest(repository, release).await)
    };
    let results: Vec<_> = stream::iter(releases).map(attest).buffered(4).collect().await;

    let (mut attested, mut unverified) = (Vec::new(), Vec::new());
    for (tag, result) in results {
        match result {
            Ok(release) if release.bundle.pointer.owner() == series.owner() => {
                attested.push(release)
            }
            Ok(_) => {}
            Err(error)
                if error.code() == "NOT_A_RELEASE" && matches!(series, Series::Channel(_)) => {}
            Err(error) if error.is_refusal() => {
                unverified.push(Unverified { tag, code: error.code(), message: error.to_string() })
            }
            Err(error) => return Err(error),
        }
    }
    let digest = |release: &AttestedRelease| Sha256::of(&release.bundle.pointer.to_bytes());
    let by_pointer: BTreeMap<_, _> =
        attested.iter().map(|release| (digest(release), &release.bundle.tag)).collect();
    let entry = |release: &AttestedRelease| {
        let bundle = &release.bundle;
        Some(Entry {
            tag: bundle.tag.clone(),
            commit: bundle.commit.clone(),
            manifest_sha256: bundle.manifest_sha256,
            published_at: match &bundle.pointer {
                Pointer::Index(pointer) => pointer.published_at,
                Pointer::Channel(pointer) => pointer.published_at,
                Pointer::Legacy(_) => return None,
            },
            key_id: bundle.key_id.clone(),
            semantic_activation: bundle.index().ok().map(|index| index.receipt.semantic_activation),
            current: current.map(|current| current.sha256 == digest(release)),
            follows: bundle
                .predecessor
                .and_then(|digest| by_pointer.get(&digest).copied().cloned()),
            url: release.release.url.clone(),
        })
    };
    Ok(History { releases: attested.iter().filter_map(entry).collect(), unverified })
}
