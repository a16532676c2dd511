//! The channels of one repository: its releases of files, and every step that a channel has taken.
//!
//! These are the rules alone, which `docs/channels.md` describes. `verify/channels/` has the signed
//! form.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Channel, ChannelPointer, Commit, Measure, Pointer, Repository, Tag, Time};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Channels {
    pub(crate) repository: Repository,
    pub(crate) releases: BTreeMap<Tag, Listed>,
    /// Oldest first. Each names only listed releases.
    pub(crate) steps: Vec<Step>,
}

/// A public release that the channels know of.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Listed {
    pub(crate) manifest: Measure,
    pub(crate) facts: Facts,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Facts {
    /// The channel that it was published to.
    pub(crate) channel: Channel,
    pub(crate) commit: Commit,
    /// Its manifest's time.
    pub(crate) signed_at: Time,
    pub(crate) arrival: Arrival,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) withdrawn: Option<Withdrawal>,
}

/// When its host made a release public. This orders the releases that versions do not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Arrival {
    pub(crate) at: Option<Time>,
    /// The host's number for the release, which settles a tie.
    pub(crate) id: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Withdrawal {
    pub(crate) at: Time,
    pub(crate) reason: String,
}

/// What was done with one release, and what one channel named afterwards.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Step {
    pub(crate) at: Time,
    pub(crate) action: Action,
    pub(crate) tag: Tag,
    pub(crate) channel: Channel,
    pub(crate) current: Option<Tag>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Action {
    Publish,
    Promote,
    Withdraw,
}

impl Channels {
    pub(crate) fn new(repository: &Repository) -> Self {
        Self { repository: repository.clone(), releases: BTreeMap::new(), steps: Vec::new() }
    }

    /// Every channel that has taken a step. One may name no release now.
    pub(crate) fn names(&self) -> BTreeSet<&Channel> {
        self.steps.iter().map(|step| &step.channel).collect()
    }

    /// Oldest first.
    pub(crate) fn steps_of(&self, channel: &Channel) -> impl DoubleEndedIterator<Item = &Step> {
        self.steps.iter().filter(move |step| step.channel == *channel)
    }

    pub(crate) fn current(&self, channel: &Channel) -> Option<&Tag> {
        self.steps_of(channel).next_back()?.current.as_ref()
    }

    pub(crate) fn withdrawal(&self, tag: &Tag) -> Option<&Withdrawal> {
        self.releases.get(tag)?.facts.withdrawn.as_ref()
    }

    /// The releases that a channel has named and that are not withdrawn, starting with the last.
    pub(crate) fn standing(&self, channel: &Channel) -> impl Iterator<Item = &Tag> {
        let named = self.steps_of(channel).rev().filter_map(|step| step.current.as_ref());
        let mut seen = BTreeSet::new();
        named.filter(move |tag| self.withdrawal(tag).is_none() && seen.insert(*tag))
    }

    /// Whether publishing this release would move the channel. One that is not public yet has no
    /// `arrival`, and so comes last.
    pub(crate) fn would_move(
        &self,
        channel: &Channel,
        tag: &Tag,
        arrival: Option<Arrival>,
    ) -> bool {
        let Some(current) = self.current(channel) else { return true };
        // Tags with no version are passed over, or a backport could lower the channel after one.
        let last = self.standing(channel).find(|it| tag.shares_product(it) == Some(true));
        if last.is_some_and(|last| last.outranks(tag)) {
            return false;
        }
        // A bucket's clock may give two releases one time. Then the one that is listed last wins.
        let is_later = |it| tag != current && it >= self.releases[current].facts.arrival;
        tag.outranks(current) || arrival.is_none_or(is_later)
    }

    /// The highest release that was published to a channel, if that stands and the channel is below it.
    pub(crate) fn highest_above_current(&self, channel: &Channel) -> Option<&Tag> {
        let standing = self
            .releases
            .iter()
            .filter(|(_, it)| it.facts.channel == *channel && it.facts.withdrawn.is_none());
        let current = self.current(channel);
        standing
            .map(|(tag, _)| tag)
            .filter(|tag| current.is_none_or(|it| tag.outranks(it)))
            .reduce(|best, tag| if tag.outranks(best) { tag } else { best })
    }

    /// The channel's last version, if this tag is of another product or scheme.
    pub(crate) fn other_product(&self, channel: &Channel, tag: &Tag) -> Option<&Tag> {
        let last = self.standing(channel).find(|it| it.version().is_some());
        last.filter(|last| tag.shares_product(last) == Some(false))
    }

    /// Takes the step of a listed release's publication, which `moves` its channel or leaves it.
    pub(crate) fn publish(&mut self, at: Time, tag: &Tag, moves: bool) {
        let channel = self.releases[tag].facts.channel.clone();
        let current = if moves { Some(tag) } else { self.current(&channel) }.cloned();
        self.steps.push(Step { at, action: Action::Publish, tag: tag.clone(), channel, current });
    }

    /// Points a channel at a listed release, whatever its version.
    pub(crate) fn promote(&mut self, at: Time, tag: &Tag, channel: &Channel) {
        let (tag, channel, current) = (tag.clone(), channel.clone(), Some(tag.clone()));
        self.steps.push(Step { at, action: Action::Promote, tag, channel, current });
    }

    /// The channels that name a release now.
    pub(crate) fn naming(&self, tag: &Tag) -> Vec<&Channel> {
        self.names().into_iter().filter(|channel| self.current(channel) == Some(tag)).collect()
    }

    /// Marks a listed release as withdrawn. Each channel that names it returns to the last release
    /// that it named before, passing over those that are withdrawn or `unusable`.
    pub(crate) fn withdraw(&mut self, tag: &Tag, why: Withdrawal, unusable: &BTreeSet<Tag>) {
        let mut channels = Vec::from_iter(self.naming(tag).into_iter().cloned());
        let (at, facts) = (why.at, &mut self.releases.get_mut(tag).expect("it is listed").facts);
        facts.withdrawn = Some(why);
        // Its own channel's history shows the withdrawal even if no channel moves.
        if !channels.contains(&facts.channel) {
            channels.push(facts.channel.clone());
        }
        for channel in channels {
            let current = match self.current(&channel) {
                Some(current) if current == tag => {
                    self.standing(&channel).find(|it| !unusable.contains(it))
                }
                current => current,
            };
            let (tag, current) = (tag.clone(), current.cloned());
            self.steps.push(Step { at, action: Action::Withdraw, tag, channel, current });
        }
    }

    /// The document by which a channel names a listed release.
    pub(crate) fn pointer(&self, channel: &Channel, tag: &Tag) -> Pointer {
        self.releases[tag].pointer(&self.repository, channel, tag)
    }

    /// Each channel that names a release, with its pointer.
    pub(crate) fn pointers(&self) -> impl Iterator<Item = (&Channel, Pointer)> {
        let pointer = |channel| Some((channel, self.pointer(channel, self.current(channel)?)));
        self.names().into_iter().filter_map(pointer)
    }

    /// Says what these channels lack that the `earlier` ones had. No step takes either thing away.
    pub(crate) fn loss_since(&self, earlier: &Self) -> Option<String> {
        earlier.releases.iter().find_map(|(tag, was)| match self.releases.get(tag) {
            Some(now) if now.manifest == was.manifest => {
                let is_undone = was.facts.withdrawn.is_some() && now.facts.withdrawn.is_none();
                is_undone.then(|| format!("the withdrawal of {tag}"))
            }
            _ => Some(format!("the release {tag}")),
        })
    }
}

impl Listed {
    pub(crate) fn pointer(&self, repository: &Repository, channel: &Channel, tag: &Tag) -> Pointer {
        Pointer::Channel(ChannelPointer {
            schema: Default::default(),
            channel: channel.publisher(),
            code_commit: self.facts.commit.clone(),
            manifest_sha256: self.manifest.sha256,
            release_repository: repository.clone(),
            release_tag: tag.clone(),
            published_at: self.facts.signed_at,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Plays `script` on `stable`: `TAG` publishes, `^TAG` promotes and `-TAG` withdraws. A tag that
    /// ends in `!` became public before all the others. Gives what the channel names after each.
    fn play(script: &str) -> String {
        let (at, stable): (Time, Channel) =
            ("2026-01-01T00:00:00Z".parse().unwrap(), "stable".parse().unwrap());
        let (mut channels, mut named) = (Channels::new(&"me/tool".parse().unwrap()), Vec::new());
        for (id, word) in (1..).zip(script.split(' ')) {
            let tag: Tag = word.trim_matches(['^', '-', '!']).parse().unwrap();
            if word.starts_with('^') {
                channels.promote(at, &tag, &stable);
            } else if word.starts_with('-') {
                channels.withdraw(&tag, Withdrawal { at, reason: String::new() }, &BTreeSet::new());
            } else {
                let arrival = Arrival { at: None, id: if word.ends_with('!') { 0 } else { id } };
                let (channel, commit) = (stable.clone(), Commit::null());
                let facts = Facts { channel, commit, signed_at: at, arrival, withdrawn: None };
                let moves = channels.would_move(&stable, &tag, Some(arrival));
                channels.releases.insert(tag.clone(), Listed { manifest: Measure::of(b""), facts });
                channels.publish(at, &tag, moves);
            }
            named.push(channels.current(&stable).map_or("none".to_owned(), Tag::to_string));
        }
        named.join(" ")
    }

    #[test]
    fn a_channel_falls_only_by_a_promotion_or_a_withdrawal() {
        for (script, named) in [
            ("v1 v3 v2 v4", "v1 v3 v3 v4"),
            ("v2 nightly v1 v3", "v2 nightly nightly v3"),
            ("v1 v2!", "v1 v2"),
            ("one three two!", "one three three"),
            ("v1 v3 v2 -v3 v2.1", "v1 v3 v3 v1 v2.1"),
            ("v1 v2 v3 -v2 -v3 -v1 v0", "v1 v2 v3 v3 v1 none v0"),
            ("v1 v3 ^v1 v2 -v2 -v1", "v1 v3 v1 v2 v1 v3"),
        ] {
            assert_eq!(play(script), named, "{script}");
        }
    }
}
