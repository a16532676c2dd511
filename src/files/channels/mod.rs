//! Changing a repository's signed channels: adding a release, promoting one, and withdrawing one.
//!
//! A change reads the channels, edits them, signs the next version and swaps the timestamp. If
//! another run swapped first, it starts again from what that run wrote. So runs need no lock, and
//! releases can arrive in any order. `docs/channels.md` has the rules.

pub(crate) mod earlier;
mod error;
mod handover;
mod latest;
mod new_root;
mod origin;
mod write;

use std::{collections::BTreeSet, time::Duration};

use earlier::Found;
pub(super) use error::MaintainerError;
pub(crate) use handover::{OldKey, Renewal};
pub(crate) use new_root::NewRoot;
pub(crate) use origin::{Origin, are_signed, repositories};
use tokio::sync::OnceCell;
use write::State;
pub(crate) use write::with_maintainers_hint;

use crate::{
    documents::{Channel, Channels, Repository, Sha256, Tag, Time, channels::Withdrawal},
    error::Result,
    services::ReleaseHost,
    transaction::{Advanced, AttestedRelease, Signing, Transaction, VerifiedRelease},
    verify::{Keys, channels::ChannelError},
};

pub(crate) const STABLE: &str = "stable";

pub(crate) fn default_channel(is_prerelease: bool) -> Channel {
    if is_prerelease { "prerelease" } else { STABLE }.parse().expect("it is a channel's name")
}

/// Whoever may sign one repository's channels.
pub(crate) struct Maintainer<'a> {
    pub(crate) transaction: Transaction<'a>,
    /// Nothing for a host that shows no release as its latest.
    pub(crate) host: Option<&'a dyn ReleaseHost>,
    pub(crate) signing: Signing,
    pub(crate) keys: Keys,
    pub(crate) repository: Repository,
    /// How long a version of the channels lasts.
    pub(crate) life: Duration,
    /// The digest of a pointer that a person has chosen to replace, although it does not verify.
    pub(crate) replace_pointer: Option<Sha256>,
    /// What the repository had before its channels were signed. It is slow to find, and is kept.
    pub(crate) earlier: OnceCell<earlier::TakenIn>,
}

/// The channels as a command has left them.
pub(crate) struct Changed {
    pub(crate) before: Channels,
    pub(crate) after: Channels,
    /// The tag that the host shows as its latest.
    pub(crate) latest: Option<String>,
}

/// What a rerun may do with a release that the channels list already.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum IfListed {
    Leave,
    /// Move its channel up to it, if that names a lower version.
    Raise,
}

impl Changed {
    /// What has become of one release in one channel.
    pub(crate) fn advanced(&self, channel: &Channel, tag: &Tag) -> Advanced {
        match (self.before.current(channel), self.after.current(channel)) {
            (Some(before), Some(after)) if before == tag && after == tag => {
                Advanced::AlreadyCurrent
            }
            (_, Some(after)) if after == tag => Advanced::Moved,
            (_, after) => {
                Advanced::Superseded { by: after.map_or("nothing".to_owned(), Tag::to_string) }
            }
        }
    }
}

impl Maintainer<'_> {
    /// Lists a release, and moves its channel if the rules say so.
    pub(crate) async fn add(
        &self,
        release: &VerifiedRelease,
        if_listed: IfListed,
    ) -> Result<Changed> {
        let edit = async |state: &mut State| self.add_to(state, release, if_listed).await;
        self.change(&release.tag, edit).await
    }

    /// What [`Self::add`] would do.
    pub(crate) async fn preview(&self, release: &VerifiedRelease) -> Result<Changed> {
        let mut state = self.state(Some(&release.tag)).await?;
        let before = state.channels.clone();
        self.add_to(&mut state, release, IfListed::Leave).await?;
        Ok(Changed { before, after: state.channels, latest: None })
    }

    async fn add_to(
        &self,
        state: &mut State,
        release: &AttestedRelease,
        if_listed: IfListed,
    ) -> Result<()> {
        let (tag, channel) = (&release.tag, &release.bundle.channel);
        let is_new = state.list(Found::attested(release)?)?;
        let channels = &mut state.channels;
        let moves = channels.would_move(channel, tag, Some(channels.releases[tag].facts.arrival));
        if is_new {
            channels.publish(self.now(), tag, moves);
        } else if if_listed == IfListed::Raise {
            require_standing(channels, tag)?;
            if channels.current(channel).is_none_or(|current| tag.outranks(current)) {
                channels.promote(self.now(), tag, channel);
            }
        }
        if self.is_replaced(channels, channel, tag).await? {
            channels.promote(self.now(), tag, channel);
        }
        Ok(())
    }

    /// Whether a person has asked for `tag` in place of a current release that no longer verifies.
    async fn is_replaced(&self, channels: &Channels, channel: &Channel, tag: &Tag) -> Result<bool> {
        let digest = |current: &Tag| Sha256::of(&channels.pointer(channel, current).to_bytes());
        match channels
            .current(channel)
            .filter(|it| *it != tag && channels.withdrawal(tag).is_none())
        {
            Some(current) if self.replace_pointer == Some(digest(current)) => {
                Ok(!self.is_usable(current).await?)
            }
            _ => Ok(false),
        }
    }

    /// Points a channel at a release, whatever its version.
    pub(crate) async fn promote(
        &self,
        release: &VerifiedRelease,
        channel: &Channel,
    ) -> Result<Changed> {
        let tag = &release.tag;
        let edit = async |state: &mut State| {
            // If its publication is unfinished, a rerun will find it listed and move nothing.
            self.add_to(state, release, IfListed::Leave).await?;
            require_standing(&state.channels, tag)?;
            if state.channels.current(channel) != Some(tag) {
                state.channels.promote(self.now(), tag, channel);
            }
            Ok(())
        };
        self.change(tag, edit).await
    }

    /// A release that the channels list can be withdrawn although it no longer verifies, or is gone.
    pub(crate) async fn withdraw(&self, tag: &Tag, reason: &str) -> Result<Changed> {
        let edit = async |state: &mut State| {
            if !state.channels.releases.contains_key(tag) {
                let release = self.transaction.reader().find(&self.repository, tag).await?;
                let read_back = self.transaction.read_back(&self.keys);
                state
                    .list(Found::attested(&read_back.attest(&self.repository, release).await?)?)?;
                state.channels.publish(self.now(), tag, false);
            }
            let channels = &mut state.channels;
            if channels.withdrawal(tag).is_some() {
                return Ok(());
            }
            let mut unusable = BTreeSet::new();
            for channel in channels.naming(tag) {
                for earlier in channels.standing(channel).filter(|it| *it != tag) {
                    if self.is_usable(earlier).await? {
                        break;
                    }
                    unusable.insert(earlier.clone());
                }
            }
            channels.withdraw(
                tag,
                Withdrawal { at: self.now(), reason: reason.to_owned() },
                &unusable,
            );
            Ok(())
        };
        self.change(tag, edit).await
    }

    /// Whether a listed release is still public, and signed by a key that is trusted.
    async fn is_usable(&self, tag: &Tag) -> Result<bool> {
        let read_back = self.transaction.read_back(&self.keys);
        let attest = async {
            read_back
                .attest(&self.repository, read_back.reader.expect(&self.repository, tag).await?)
                .await
        };
        match attest.await {
            Err(error) if earlier::is_against_release(&error) => {
                self.transaction.retry.reporter.warn(&format!("{tag} is passed over: {error}"));
                Ok(false)
            }
            attested => attested.map(|_| true),
        }
    }

    /// Requires, before a release is signed, that the channels can be read and that this key signs
    /// them. Gives them, and the keys that count for a reader who follows them.
    pub(crate) async fn check(&self, tag: Option<&Tag>) -> Result<(Channels, Keys)> {
        self.own_fingerprint()?;
        let state = self.state(tag).await?;
        self.require_own(&state)?;
        self.next_root(&state, &NewRoot::IfNeeded)?;
        Ok((state.channels, state.signed.map_or_else(|| self.keys.clone(), |it| it.chain.keys)))
    }

    /// The channels as they stand, even before they are first signed.
    pub(crate) async fn read(&self) -> Result<Channels> {
        Ok(self.state(None).await?.channels)
    }

    /// Makes an `edit`, which is about `tag`, until it is stored or changes nothing.
    async fn change(
        &self,
        tag: &Tag,
        edit: impl AsyncFn(&mut State) -> Result<()>,
    ) -> Result<Changed> {
        let (mut contention, mut first) = (write::Contention::default(), None);
        let after = loop {
            let mut state = self.state(Some(tag)).await?;
            contention.note(&state)?;
            let before = state.channels.clone();
            edit(&mut state).await?;
            let is_changed = state.channels != before;
            // After a lost reply, this run finds its own change made.
            if is_changed || first.is_none() {
                first = Some(before);
            }
            if !is_changed || self.write(&state, None, &NewRoot::IfNeeded).await?.is_some() {
                break state.channels;
            }
        };
        let latest = self.settle_latest(&after, tag).await?;
        Ok(Changed { before: first.expect("the loop has run"), after, latest })
    }

    fn now(&self) -> Time {
        Time::floor(self.transaction.retry.clock.now())
    }
}

fn require_standing(channels: &Channels, tag: &Tag) -> Result<()> {
    let withdrawn =
        channels.withdrawal(tag).map(|why| ChannelError::Withdrawn(tag.clone(), why.clone()));
    withdrawn.map_or(Ok(()), |error| {
        Err(crate::Error::from(error)
            .with_hint("a withdrawal is final; publish the files again under a new tag"))
    })
}
