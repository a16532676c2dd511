//! The history of a channel: its signed steps, compared with the releases that are public.

use std::collections::BTreeMap;

use super::{
    History, Verdicts,
    chain::{Problem, ProblemKind},
    history::{Entry, NO_POINTER},
};
use crate::{
    documents::{
        Channel, Channels, Pointer, Repository, Sha256, Tag,
        channels::{Action, Step},
    },
    error::Result,
    files::channels::earlier::{Found, replay},
    services::Release,
    transaction::{AttestedRelease, ReadBack},
};

pub(crate) struct ChannelRequest {
    pub(crate) repository: Repository,
    pub(crate) channel: Channel,
    /// The oldest release to read.
    pub(crate) since: Option<Tag>,
    /// Nothing if there are none, or this reader has no way to them.
    pub(crate) signed: Option<Channels>,
    /// A copy of the channel's pointer, or the one that preceded signed channels.
    pub(crate) pointer: Option<Pointer>,
}

pub(crate) async fn channel_history(
    read_back: ReadBack<'_>,
    request: &ChannelRequest,
) -> Result<History> {
    let (mut history, ChannelRequest { repository, channel, since, signed, pointer }) =
        (History::default(), request);
    let releases = history.list(read_back, repository, None, since.as_ref()).await?;
    let oldest = releases.last().filter(|_| since.is_some()).map_or(0, |release| release.id);
    let releases =
        with_unlisted(read_back, repository, releases, signed.as_ref(), |_, id| id >= oldest)
            .await?;
    let mut attested =
        history.attest_all(read_back, &Verdicts::default(), repository, releases).await?;
    let found = found_among(&mut attested)?;
    history.others.extend(found.values().map(|it| it.listed.facts.channel.clone()));

    let head = pointer.as_ref().and_then(|it| Some((channel.clone(), it.release()?.1.clone())));
    let channels = match signed {
        Some(signed) => signed,
        None => &replay(repository, &found, &head.into_iter().collect()).0,
    };
    let check = Check { channels, channel, found: &found, since: since.as_ref(), oldest };
    history.problems.extend(check.gaps().chain(check.omissions()));
    history.problems.extend(pointer.iter().flat_map(|it| check.pointer(it)));
    history.steps =
        channels.steps_of(channel).rev().filter(|step| check.is_read(&step.tag)).cloned().collect();

    let is_known = signed.is_some() || pointer.is_some();
    for release in
        attested.iter().filter(|it| it.bundle.channel == *channel || check.steps(&it.tag).is_some())
    {
        let (tag, steps) = (&release.tag, check.steps(&release.tag));
        let stayed = steps.filter(|(_, step)| {
            step.action == Action::Publish && step.current.as_ref() != Some(tag)
        });
        let link = found[tag].link.as_ref();
        history.releases.push(Entry {
            current: is_known.then(|| channels.current(channel) == Some(tag)),
            follows: steps.filter(|_| stayed.is_none()).and_then(|(before, _)| before.cloned()),
            behind: link
                .and_then(|it| it.behind.clone())
                .or(stayed.and_then(|(_, step)| step.current.clone())),
            withdrawn: channels.withdrawal(tag).cloned(),
            ..Entry::new(release)?
        });
    }
    history.unchecked.extend(
        (!is_known && !history.releases.is_empty()).then(|| format!("{NO_POINTER} or --from")),
    );
    history.unchecked.extend(since.iter().map(|tag| format!("all that precedes {tag}")));
    Ok(history)
}

/// Adds the wanted releases that the `signed` channels know and the listing lacks, since a host may
/// list only its newest. `is_wanted` gets a tag and the host's number. Newest first.
pub(super) async fn with_unlisted(
    read_back: ReadBack<'_>,
    repository: &Repository,
    mut releases: Vec<Release>,
    signed: Option<&Channels>,
    is_wanted: impl Fn(&str, u64) -> bool,
) -> Result<Vec<Release>> {
    for (tag, listed) in signed.iter().flat_map(|channels| &channels.releases) {
        if is_wanted(tag.as_str(), listed.facts.arrival.id)
            && releases.iter().all(|it| it.tag != tag.as_str())
        {
            releases.extend(read_back.reader.destination.find(repository, tag).await?);
        }
    }
    releases.sort_by_key(|release| std::cmp::Reverse(release.id));
    Ok(releases)
}

/// Keeps only the releases of files, and gives what the channels should say of each.
pub(super) fn found_among(attested: &mut Vec<AttestedRelease>) -> Result<BTreeMap<Tag, Found>> {
    attested.retain(|release| release.bundle.files().is_ok());
    attested.iter().map(|it| Ok((it.tag.clone(), Found::attested(it)?))).collect()
}

impl History {
    /// The signed steps alone, for a reader who has named no host to compare them with.
    pub(crate) fn of_steps(channels: &Channels, channel: &Channel) -> Self {
        Self {
            steps: channels.steps_of(channel).rev().cloned().collect(),
            unchecked: vec![
                "whether the steps agree with the public releases; add --repo".to_owned(),
            ],
            others: channels.names().into_iter().cloned().collect(),
            ..Self::default()
        }
    }
}

pub(super) struct Check<'a> {
    pub(super) channels: &'a Channels,
    pub(super) channel: &'a Channel,
    /// The public releases that verify.
    pub(super) found: &'a BTreeMap<Tag, Found>,
    pub(super) since: Option<&'a Tag>,
    /// The host's number for that release.
    pub(super) oldest: u64,
}

impl Check<'_> {
    fn is_read(&self, tag: &Tag) -> bool {
        self.channels.releases[tag].facts.arrival.id >= self.oldest
    }

    /// The channel's first step about a release, after what the channel named before that.
    fn steps(&self, tag: &Tag) -> Option<(Option<&Tag>, &Step)> {
        let before = [None]
            .into_iter()
            .chain(self.channels.steps_of(self.channel).map(|it| it.current.as_ref()));
        before.zip(self.channels.steps_of(self.channel)).find(|(_, step)| step.tag == *tag)
    }

    /// Whether earlier releases were left unread, and none of this one's channel was read before it.
    fn is_oldest_read(&self, release: &Found) -> bool {
        let id = |it: &Found| it.listed.facts.arrival.id;
        self.since.is_none()
            && self.oldest > 0
            && self.own().all(|it| !(self.oldest..id(release)).contains(&id(it)))
    }

    fn own(&self) -> impl Iterator<Item = &Found> {
        self.found.values().filter(|it| it.listed.facts.channel == *self.channel)
    }

    /// Releases that the channel has had, that are not withdrawn, and that are not public as listed.
    pub(super) fn gaps(&self) -> impl Iterator<Item = Problem> {
        let listed = self.channels.releases.iter().filter(|(tag, listed)| {
            self.is_read(tag)
                && self.found.get(tag).is_none_or(|it| it.listed.manifest != listed.manifest)
                && self.steps(tag).is_some()
        });
        // Before signed channels, only the next release knew of one.
        let linked = self
            .own()
            .filter(|it| Some(&it.tag) != self.since && !self.is_oldest_read(it))
            .filter_map(|it| it.link.as_ref()?.previous_release.as_ref());
        let linked = linked.filter(|tag| {
            !self.found.contains_key(tag) && !self.channels.releases.contains_key(tag)
        });
        listed.map(|(tag, _)| tag).chain(linked).filter(|tag| self.channels.withdrawal(tag).is_none()).map(|tag| {
            let message = format!("the channel has had {tag}, which was deleted or does not verify; withdraw it if it is not to be used");
            Problem::new(ProblemKind::Gap, [tag], message)
        })
    }

    /// Public releases that the channel should have, and lacks.
    pub(super) fn omissions(&self) -> impl Iterator<Item = Problem> {
        let is_due = |it: &Found| {
            it.link.is_none()
                || self.channels.would_move(self.channel, &it.tag, Some(it.listed.facts.arrival))
        };
        self.own().filter(move |it| !self.channels.releases.contains_key(&it.tag) && is_due(it)).map(|Found { tag, .. }| {
            let current = self.channels.current(self.channel);
            let message = format!(
                "the channel names {} and knows nothing of {tag}, which is public: the channel was put \
                 back, or that publication is unfinished",
                current.map_or("nothing", Tag::as_str)
            );
            Problem::new(ProblemKind::Rollback, [tag].into_iter().chain(current), message)
        })
    }

    /// Whether a pointer is the channel's current one.
    fn pointer(&self, pointer: &Pointer) -> Option<Problem> {
        let current = self.channels.current(self.channel);
        let mut named =
            self.channels.steps_of(self.channel).filter_map(|step| step.current.as_ref());
        match named.find(|tag| self.channels.pointer(self.channel, tag) == *pointer) {
            Some(tag) if Some(tag) == current => None,
            Some(tag) => {
                let message =
                    format!("the pointer names {tag}, and the channel has moved on from that");
                Some(Problem::new(ProblemKind::Rollback, current.into_iter().chain([tag]), message))
            }
            None => {
                let digest = Sha256::of(&pointer.to_bytes());
                Some(Problem::new(
                    ProblemKind::Gap,
                    [],
                    format!("the pointer {digest:.12} is that of no verified release"),
                ))
            }
        }
    }
}
