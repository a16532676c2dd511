//! G5 for a release of files: whether its channel moves to it. `docs/files.md` has the rules.

use std::collections::BTreeSet;

use async_trait::async_trait;

use super::FilesRelease;
use crate::{
    documents::{Channel, Place, Repository, Tag},
    error::{Code, Diagnosis, Diagnostic, Result},
    transaction::{
        AttestedRelease, CurrentPointer, Lineage, ReadBack, Relation, Subject, authentic,
        named_release,
    },
    verify::Bundle,
};

pub(crate) const STABLE: &str = "stable";

pub(crate) fn default_channel(is_prerelease: bool) -> Channel {
    if is_prerelease { "prerelease" } else { STABLE }.parse().expect("it is a channel's name")
}

#[derive(Debug, thiserror::Error)]
#[error(
    "the last version in the channel `{channel}` is {current}, and {tag} looks like another \
     product, or another way of numbering"
)]
struct OtherProduct {
    channel: Channel,
    current: Tag,
    tag: Tag,
}

impl Diagnostic for OtherProduct {
    fn diagnose(&self) -> Diagnosis {
        Code::OTHER_PRODUCT.hint(format!(
            "give each product a channel of its own with --channel NAME; if it is the same \
             product under a new name or numbering, add --channel {}",
            self.channel
        ))
    }
}

impl FilesRelease<'_> {
    /// Where the release stands in its channel, which its manifest records.
    pub(super) async fn place(&self) -> Result<Place> {
        let (repository, tag) = (&self.subject.repository, &self.subject.tag);
        let mut place = Place {
            repository: repository.clone(),
            tag: tag.clone(),
            channel: self.request.channel(),
            has_pointer: self.transaction.records.is_some(),
            previous_release: None,
            previous_pointer: None,
            behind: None,
            dirty_checkout: None,
        };
        let Some(pointer) = self.pointer().await? else { return Ok(place) };
        match self.lineage().authenticate(&pointer, repository).await {
            Ok(current) => {
                self.require_same_product(Some(current.tag.clone())).await?;
                place.behind = self.lineage().higher_version(&current.bundle, tag).await?;
                place.previous_release = Some(current.tag.clone());
            }
            Err(error) if pointer.is_overruled(&error, self.options.replace_pointer) => {}
            Err(error) => return Err(error),
        }
        Ok(match place.behind {
            Some(_) => Place { has_pointer: false, previous_release: None, ..place },
            None => Place { previous_pointer: Some(pointer.sha256), ..place },
        })
    }

    async fn pointer(&self) -> Result<Option<CurrentPointer>> {
        let Some(records) = self.transaction.records.as_deref() else { return Ok(None) };
        CurrentPointer::read(records, &self.request.channel()).await
    }

    /// What the channel says that it names. With no blob store, only `stable` says anything: it is
    /// the release that the host shows as its latest.
    pub(super) async fn current_tag(&self) -> Result<Option<Tag>> {
        match self.transaction.records {
            Some(_) => Ok(self.pointer().await?.and_then(|pointer| pointer.tag())),
            None if self.request.is_stable() => self.latest_tag().await,
            None => Ok(None),
        }
    }

    /// A channel that nobody has named must not pass from one product to another.
    pub(super) async fn require_same_product(&self, current: Option<Tag>) -> Result<()> {
        let tag = &self.subject.tag;
        let is_chosen = self.request.channel.is_some() || self.options.replace_pointer.is_some();
        let last = match current.filter(|_| !is_chosen && tag.version().is_some()) {
            Some(current) if current.version().is_none() => self.last_version().await?,
            current => current,
        };
        match last.filter(|last| tag.shares_product(last) == Some(false)) {
            Some(current) => {
                Err(OtherProduct { channel: self.request.channel(), current, tag: tag.clone() }
                    .into())
            }
            None => Ok(()),
        }
    }

    /// The last tag with a version that the channel named. A pointer that does not verify is
    /// refused by [`Self::place`], and says nothing here.
    async fn last_version(&self) -> Result<Option<Tag>> {
        let Some(pointer) = self.pointer().await? else { return Ok(None) };
        match self.lineage().authenticate(&pointer, &self.subject.repository).await {
            Ok(current) => {
                self.lineage().look_back(&current.bundle, |it| it.version().is_some()).await
            }
            Err(error) if error.is_refusal() => Ok(None),
            Err(error) => Err(error),
        }
    }
}

/// Each manifest names the channel's previous release, so later releases lead back to earlier ones.
pub(crate) struct FilesLineage<'a>(pub(crate) ReadBack<'a>);

impl FilesLineage<'_> {
    async fn authenticate(
        &self,
        current: &CurrentPointer,
        repository: &Repository,
    ) -> Result<AttestedRelease> {
        let named = named_release(self.0, current, repository).await;
        authentic(current, named.and_then(|named| named.bundle.files().map(drop).map(|()| named)))
    }

    /// The first tag that `is_wanted`, of `current` and the releases that the channel named before.
    /// The search ends at a release that is gone or no longer verifies.
    async fn look_back(
        &self,
        current: &Bundle,
        is_wanted: impl Fn(&Tag) -> bool,
    ) -> Result<Option<Tag>> {
        if is_wanted(&current.tag) {
            return Ok(Some(current.tag.clone()));
        }
        let (repository, mut seen) = (&current.repository, BTreeSet::new());
        let mut previous = current.files()?.place.previous_release.clone();
        while let Some(tag) = previous.take().filter(|tag| seen.insert(tag.clone())) {
            if is_wanted(&tag) {
                return Ok(Some(tag));
            }
            let release = self.0.reader.expect(repository, &tag);
            match async { self.0.attest(repository, release.await?).await }.await {
                Ok(release) => previous.clone_from(&release.bundle.files()?.place.previous_release),
                Err(error) if error.is_refusal() => {}
                Err(error) => return Err(error),
            }
        }
        Ok(None)
    }

    /// The last version of this tag's product that the channel named, if that is higher. Tags with
    /// no version are passed over, or a backport could lower the channel by coming after one.
    async fn higher_version(&self, current: &Bundle, tag: &Tag) -> Result<Option<Tag>> {
        if tag.version().is_none() {
            return Ok(None);
        }
        let last = self.look_back(current, |it| tag.shares_product(it) == Some(true)).await?;
        Ok(last.filter(|last| last.outranks(tag)))
    }
}

#[async_trait]
impl Lineage for FilesLineage<'_> {
    async fn relate(&self, current: &CurrentPointer, ours: &Bundle) -> Result<Relation> {
        let current = self.authenticate(current, &ours.repository).await?;
        if ours.tag.outranks(&current.tag) {
            return Ok(Relation::LowerVersion);
        }
        if self.higher_version(&current.bundle, &ours.tag).await?.is_some() {
            return Ok(Relation::Later);
        }
        let fork = ours.files()?.place.previous_release.as_ref();
        let is_ours_or_fork = |tag: &Tag| *tag == ours.tag || Some(tag) == fork;
        if self.look_back(&current.bundle, is_ours_or_fork).await?.as_ref() == Some(&ours.tag) {
            return Ok(Relation::Later);
        }
        // Versions do not order these two, so the order of their publication does.
        let public = self.0.reader.expect(&ours.repository, &ours.tag).await?;
        let [ours, theirs] = [&public, &current.release].map(|it| (it.published_at, it.id));
        Ok(if theirs > ours { Relation::Later } else { Relation::Sibling })
    }

    fn subject(&self, repository: &Repository, tag: &Tag) -> Option<Subject> {
        Some(super::subject(repository, tag))
    }
}
