//! Taking in the releases that a repository had before its channels were signed.
//!
//! Each channel then had a pointer in the store, or none, and each manifest linked to the release
//! that its channel had named before.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;

use super::{Maintainer, MaintainerError, default_channel};
use crate::{
    documents::{
        Channel, Channels, ClaimRecord, Document, FilesNames, Manifest, Measure, Place, Pointer,
        Repository, Sha256, Tag, Time,
        channels::{Arrival, Facts, Listed},
        claim::State,
        files_layout::Link,
    },
    error::{Code, Error, Mismatch, Result, same},
    services::Release,
    system::Sink,
    transaction::{AttestedRelease, CurrentPointer, Reader, authentic, named_release, read_claims},
};

/// Each costs up to three requests, of the thousand that a workflow has in an hour. An older release
/// is taken in only if a pointer's chain leads to it, or when it is promoted or withdrawn.
const NEWEST: usize = 100;

/// The channels, and the manifest of each release.
pub(crate) type TakenIn = (Channels, BTreeMap<Tag, Vec<u8>>);

/// Which pointers a person has chosen to replace, although they do not verify.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Overruled {
    One(Option<Sha256>),
    All,
}

/// A public release of files, as its signed manifest describes it.
#[derive(Clone)]
pub(crate) struct Found {
    pub(crate) tag: Tag,
    pub(crate) listed: Listed,
    pub(crate) manifest: Vec<u8>,
    pub(crate) link: Option<Link>,
}

impl Found {
    pub(crate) fn attested(release: &AttestedRelease) -> Result<Self> {
        release.bundle.files()?;
        let bytes =
            release.contents.document(&FilesNames::new().signed.manifest).unwrap_or_default();
        Self::new(&release.repository, &release.release, &Manifest::parse(bytes)?, bytes.to_vec())
    }

    fn new(
        repository: &Repository,
        release: &Release,
        manifest: &Manifest,
        bytes: Vec<u8>,
    ) -> Result<Self> {
        let Place { repository: signed, tag, channel, link, .. } = Place::read(manifest)?;
        same("the signed repository", repository, &signed)?;
        same("the signed tag", release.tag.as_str(), tag.as_str())?;
        let facts = Facts {
            channel,
            commit: manifest.code_commit.parse()?,
            signed_at: manifest.created_at.parse()?,
            arrival: Arrival { at: release.published_at.map(Time::floor), id: release.id },
            withdrawn: None,
        };
        Ok(Self {
            tag,
            listed: Listed { manifest: Measure::of(&bytes), facts },
            manifest: bytes,
            link,
        })
    }

    fn previous(&self) -> Option<&Tag> {
        self.link.as_ref()?.previous_release.as_ref()
    }
}

/// Whether an error shows that a release cannot be used. An outdated attestation root does not.
pub(crate) fn is_against_release(error: &Error) -> bool {
    error.is_refusal() && error.cause() != Code::ATTESTATION_AUTHORITY_UNKNOWN
}

/// Works out the steps by which the channels came to name their `heads`. A channel with no head gets
/// the one that the rules give it. Also gives the releases that a head should have moved on to.
pub(crate) fn replay(
    repository: &Repository,
    found: &BTreeMap<Tag, Found>,
    heads: &BTreeMap<Channel, Tag>,
) -> (Channels, Vec<Tag>) {
    let (mut channels, mut passed_over) = (Channels::new(repository), Vec::new());
    let mut arrivals = Vec::from_iter(found.values());
    arrivals.sort_by_key(|it| it.listed.facts.arrival);
    for channel in BTreeSet::from_iter(found.values().map(|it| &it.listed.facts.channel)) {
        let own = |tag: &Tag| found.get(tag).filter(|it| it.listed.facts.channel == *channel);
        let mut seen = BTreeSet::new();
        let chain =
            std::iter::successors(heads.get(channel).and_then(own), |it| own(it.previous()?));
        let chain = Vec::from_iter(chain.take_while(|it| seen.insert(&it.tag)));
        let others =
            arrivals.iter().copied().filter(|it| own(&it.tag).is_some() && !seen.contains(&it.tag));
        let start = chain.last().map(|it| it.listed.facts.arrival);
        let (before, after): (Vec<_>, Vec<_>) =
            others.partition(|it| start.is_none_or(|start| it.listed.facts.arrival < start));

        let by_rule = |channels: &Channels, it: &Found| {
            let is_backport = it.link.as_ref().is_some_and(|link| link.behind.is_some());
            !is_backport && channels.would_move(channel, &it.tag, Some(it.listed.facts.arrival))
        };
        let take = |channels: &mut Channels, Found { tag, listed, .. }: &Found, moves| {
            channels.releases.insert(tag.clone(), listed.clone());
            channels.publish(listed.facts.arrival.at.unwrap_or(listed.facts.signed_at), tag, moves);
        };
        for release in before {
            let moves = by_rule(&channels, release);
            take(&mut channels, release, moves);
        }
        chain.iter().rev().for_each(|release| take(&mut channels, release, true));
        for release in after {
            match by_rule(&channels, release) {
                true => passed_over.push(release.tag.clone()),
                false => take(&mut channels, release, false),
            }
        }
    }
    (channels, passed_over)
}

impl Maintainer<'_> {
    /// Verifies the old pointers and their chains, and gives the channels that follow from them. It
    /// writes nothing. A publication that is unfinished, like `ours`, is left to add itself.
    pub(super) async fn take_in(
        &self,
        ours: Option<&Tag>,
        overruled: Overruled,
    ) -> Result<TakenIn> {
        let (mut found, latest) = self.newest().await?;
        if overruled != Overruled::All {
            found = self.finished_earlier(found, ours).await?;
        }
        let is_overruled = |current: &CurrentPointer, error: &Error| match overruled {
            Overruled::One(digest) => current.is_overruled(error, digest),
            Overruled::All => error.cause() == Code::POINTER_UNAUTHENTIC,
        };
        let mut heads = BTreeMap::new();
        for (channel, current) in self.old_pointers(&found).await? {
            let head = async {
                let head = self.follow(&current, &mut found).await?;
                let own = BTreeMap::from([(channel.clone(), head.clone())]);
                match replay(&self.repository, &found, &own).1.last() {
                    Some(later) => Err(Mismatch::new("what it names", later, &head).into()),
                    None => Ok(head),
                }
            };
            match authentic(&current, head.await) {
                Err(error) if is_overruled(&current, &error) => {}
                head => _ = heads.insert(channel, head?),
            }
        }
        let (mut channels, _) = replay(&self.repository, &found, &heads);
        // With no pointer, each release took GitHub's Latest. Only a person gave it to an earlier one.
        let stable = default_channel(false);
        if let Some(latest) = latest.and_then(|tag| found.get(&tag))
            && let Some(current) = channels.current(&stable).map(|tag| &found[tag])
            && !heads.contains_key(&stable)
            && current.link.is_some()
            && latest.listed.facts.channel == stable
            && latest.listed.facts.arrival < current.listed.facts.arrival
        {
            channels.promote(self.now(), &latest.tag, &stable);
        }
        let manifests = found.into_iter().filter(|(tag, _)| channels.releases.contains_key(tag));
        let manifests = manifests.map(|(tag, it)| (tag, it.manifest)).collect();
        Ok((channels, manifests))
    }

    /// For a repository that has no signed channels: refuses if a release shows that it has had some.
    pub(crate) async fn require_never_signed(&self) -> Result<()> {
        self.finished_earlier(self.newest().await?.0, None).await.map(drop)
    }

    /// Leaves out the unfinished publications. The rest must be from before signed channels.
    async fn finished_earlier(
        &self,
        mut found: BTreeMap<Tag, Found>,
        ours: Option<&Tag>,
    ) -> Result<BTreeMap<Tag, Found>> {
        if found.is_empty() {
            return Ok(found);
        }
        let unfinished = self.unfinished().await?;
        found.retain(|tag, it| {
            !unfinished.contains(tag) && (it.link.is_some() || Some(tag) != ours)
        });
        let Some(Found { tag, .. }) = found.values().find(|it| it.link.is_none()) else {
            return Ok(found);
        };
        let (repository, store) = (self.repository.clone(), self.transaction.records.location());
        Err(MaintainerError::Lost { repository, tag: tag.clone(), store }.into())
    }

    /// The newest public releases that a trusted key has signed, and the tag of the host's latest.
    async fn newest(&self) -> Result<(BTreeMap<Tag, Found>, Option<Tag>)> {
        let mut releases = self.transaction.destination.list(&self.repository).await?;
        let latest = match self.host.filter(|_| releases.len() > 1) {
            Some(host) => host.latest(&self.repository).await?,
            None => None,
        };
        releases.sort_by_key(|release| std::cmp::Reverse(release.id));
        releases.truncate(NEWEST);
        releases
            .extend(latest.clone().filter(|latest| releases.iter().all(|it| it.id != latest.id)));
        let mut found = BTreeMap::new();
        for releases in releases.chunks(Reader::DOWNLOADS_IN_FLIGHT) {
            let reads = Vec::from_iter(releases.iter().map(|release| self.signed(release)));
            found.extend(
                try_join_all(reads).await?.into_iter().flatten().map(|it| (it.tag.clone(), it)),
            );
        }
        Ok((found, latest.and_then(|it| it.tag.parse().ok())))
    }

    /// Reads a release's manifest alone. Nothing if it has none that verifies.
    async fn signed(&self, release: &Release) -> Result<Option<Found>> {
        let (destination, names) = (self.transaction.destination, FilesNames::new().signed);
        let assets = destination.assets(&self.repository, release).await?.unwrap_or_default();
        let asset =
            |name: &str| assets.iter().find(|it| it.name == name && it.size <= Manifest::LIMIT);
        let names = [names.manifest.as_str(), names.signature.as_str()];
        let [Some(manifest), Some(signature)] = names.map(asset) else { return Ok(None) };
        let sinks = [(); 2].map(|()| Sink::memory(Manifest::LIMIT));
        destination.download(&self.repository, manifest, &sinks[0]).await?;
        destination.download(&self.repository, signature, &sinks[1]).await?;
        let [bytes, signature] = sinks.map(Sink::into_bytes);
        let manifest = self.keys.open((names[0], &bytes), (names[1], &signature));
        match manifest.and_then(|manifest| Found::new(&self.repository, release, &manifest, bytes))
        {
            Ok(found) => Ok(Some(found)),
            Err(error) => {
                let warning = format!("{} is left out of the channels: {error}", release.tag);
                self.transaction.retry.reporter.warn(&warning);
                Ok(None)
            }
        }
    }

    async fn unfinished(&self) -> Result<BTreeSet<Tag>> {
        let claims = read_claims(&*self.transaction.records, crate::files::CLAIMS).await?;
        let unfinished = |(_, record)| match record {
            ClaimRecord::Readable(claim)
                if claim.repository == self.repository && claim.state != State::Done =>
            {
                Some(claim.tag)
            }
            _ => None,
        };
        Ok(claims.into_iter().filter_map(unfinished).collect())
    }

    /// The store may hold other repositories' pointers too, and those of indexes.
    async fn old_pointers(
        &self,
        found: &BTreeMap<Tag, Found>,
    ) -> Result<Vec<(Channel, CurrentPointer)>> {
        let mut pointers = CurrentPointer::read_all(&*self.transaction.records).await?;
        pointers.retain(|(channel, current)| match current.parse() {
            Ok(Pointer::Channel(pointer)) => pointer.release_repository == self.repository,
            Ok(_) => false,
            Err(_) => found.values().any(|it| it.listed.facts.channel == *channel),
        });
        Ok(pointers)
    }

    /// Authenticates a pointer, adds the releases of its chain to `found`, and gives its tag. The chain
    /// ends at a release that is gone, or no longer verifies.
    async fn follow(
        &self,
        current: &CurrentPointer,
        found: &mut BTreeMap<Tag, Found>,
    ) -> Result<Tag> {
        let head = named_release(self.transaction.read_back(&self.keys), current, &self.repository)
            .await?;
        let (mut next, mut seen) = (Some(Found::attested(&head)?), BTreeSet::new());
        while let Some(release) = next.take().filter(|it| seen.insert(it.tag.clone())) {
            if let Some(tag) = release.previous() {
                next = found.get(tag).cloned();
                if next.is_none()
                    && let Some(public) =
                        self.transaction.destination.find(&self.repository, tag).await?
                {
                    next = self.signed(&public).await?;
                }
            }
            if let Some((earlier, signed)) =
                next.as_ref().zip(release.link.as_ref().and_then(|it| it.previous_pointer))
            {
                let pointer = earlier.listed.pointer(
                    &self.repository,
                    &earlier.listed.facts.channel,
                    &earlier.tag,
                );
                same(
                    format_args!("the pointer that {} replaced", release.tag),
                    &signed,
                    &Sha256::of(&pointer.to_bytes()),
                )?;
            }
            found.insert(release.tag.clone(), release);
        }
        Ok(head.tag.clone())
    }
}
