//! Each release signs the digest of the pointer that it replaces. This follows those links.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::documents::{Sha256, Tag, Time};

/// One verified release.
pub(super) struct Link<'a> {
    pub(super) tag: &'a Tag,
    /// The digest of its own pointer, rebuilt from its signed documents.
    pub(super) pointer: Sha256,
    pub(super) predecessor: Option<Sha256>,
    pub(super) signed_at: Option<Time>,
}

#[derive(Serialize)]
pub(crate) struct Problem {
    pub(crate) kind: ProblemKind,
    /// The releases that it is about, newest first.
    pub(crate) tags: Vec<Tag>,
    pub(crate) message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ProblemKind {
    /// A link leads to nothing that verifies.
    Gap,
    /// Several releases replace one pointer.
    Fork,
    /// The pointer, or a release's sources, went back.
    Rollback,
}

impl Problem {
    pub(super) fn new<'a>(
        kind: ProblemKind,
        tags: impl IntoIterator<Item = &'a Tag>,
        message: String,
    ) -> Self {
        Self { kind, tags: tags.into_iter().cloned().collect(), message }
    }
}

pub(super) struct Chain<'a> {
    /// Newest first.
    pub(super) links: Vec<Link<'a>>,
    /// A pointer from before the first link, which is taken on trust.
    pub(super) start: Option<Sha256>,
    /// Whether versions in the tags decide which release is current, as they do in a channel.
    pub(super) has_versions: bool,
}

impl Chain<'_> {
    /// The index of the link whose pointer has this digest.
    pub(super) fn find(&self, pointer: Option<Sha256>) -> Option<usize> {
        self.links.iter().position(|link| Some(link.pointer) == pointer)
    }

    /// The indexes of the links that replace this pointer.
    fn successors(&self, pointer: Option<Sha256>) -> Vec<usize> {
        (0..self.links.len()).filter(|&at| self.links[at].predecessor == pointer).collect()
    }

    fn outranks(&self, one: usize, other: usize) -> bool {
        self.has_versions && self.links[one].tag.outranks(self.links[other].tag)
    }

    /// Whether two releases that replace one pointer can have raced, or been finished late, with
    /// their versions to say which is current. They cannot if the channel had moved on to `other`,
    /// and beyond it, before `one` was made: then somebody put the pointer back.
    fn can_have_raced(&self, one: usize, other: usize) -> bool {
        let is_before =
            |next: usize| one < next && self.links[next].signed_at <= self.links[one].signed_at;
        let has_moved_on =
            self.successors(Some(self.links[other].pointer)).into_iter().any(is_before);
        // Where an earlier lexops lowered a channel, putting the pointer back is the remedy.
        let has_lowered =
            self.find(self.links[other].predecessor).is_some_and(|at| self.outranks(at, other));
        (self.outranks(one, other) || self.outranks(other, one)) && (has_lowered || !has_moved_on)
    }

    fn is_fork(&self, rivals: &[usize]) -> bool {
        rivals.iter().any(|&one| {
            rivals.iter().any(|&other| one != other && !self.can_have_raced(one, other))
        })
    }

    /// A release that the pointer should have moved on to from this one: a successor that is no
    /// lower, or else a higher version that does not lead up to it.
    fn passed_over(&self, named: usize) -> Option<usize> {
        let earlier =
            std::iter::successors(Some(named), |&at| self.find(self.links[at].predecessor));
        let earlier = BTreeSet::from_iter(earlier.take(self.links.len()));
        let mut successors = self.successors(Some(self.links[named].pointer)).into_iter();
        successors.find(|&at| !self.outranks(named, at)).or_else(|| {
            (0..self.links.len()).find(|at| self.outranks(*at, named) && !earlier.contains(at))
        })
    }

    pub(super) fn gaps_and_forks(&self) -> Vec<Problem> {
        let mut problems = Vec::new();
        for (at, Link { tag, predecessor, .. }) in self.links.iter().enumerate() {
            let follows = self.find(*predecessor).map(|at| self.links[at].tag);
            if let Some(digest) =
                predecessor.filter(|it| follows.is_none() && Some(*it) != self.start)
            {
                let cause = match at + 1 == self.links.len() {
                    true => {
                        "a release was deleted, or the pointer is older than the releases; if \
                        so, start after it with --since"
                    }
                    false => "a release was deleted or does not verify, or the pointer was forged",
                };
                let message = format!(
                    "{tag} replaces the pointer {digest:.12}, which no verified release has: {cause}"
                );
                problems.push(Problem::new(ProblemKind::Gap, [*tag], message));
            }
            let rivals = self.successors(*predecessor);
            if rivals[0] == at && self.is_fork(&rivals) {
                let rivals = Vec::from_iter(rivals.into_iter().map(|at| self.links[at].tag));
                let what = match (follows, predecessor) {
                    (Some(tag), _) => format!("follows {tag}"),
                    (None, Some(digest)) => format!("replaces the pointer {digest:.12}"),
                    (None, None) => "says that it is the first".to_owned(),
                };
                let message = format!("each of {} {what}", crate::error::listed(&rivals));
                problems.push(Problem::new(ProblemKind::Fork, rivals, message));
            }
        }
        problems
    }

    /// `pointer` is the digest of the one that readers get, if there is one.
    pub(super) fn check_pointer(&self, pointer: Option<Sha256>) -> Option<Problem> {
        let named = self.find(pointer);
        if let Some(digest) = pointer.filter(|it| named.is_none() && Some(*it) != self.start) {
            let message = format!("the pointer {digest:.12} is that of no verified release");
            return Some(Problem::new(ProblemKind::Gap, [], message));
        }

        let later = match named {
            Some(at) => self.links[self.passed_over(at)?].tag,
            None => self.links.first()?.tag,
        };
        let named = named.map(|at| self.links[at].tag);
        let state = match (named, pointer) {
            (Some(tag), _) => format!("the pointer names {tag}"),
            (None, Some(_)) => "the pointer is older than the releases".to_owned(),
            (None, None) => "there is no pointer".to_owned(),
        };
        let message = format!(
            "{state}, although {later} is public: it was moved back, or that publication is unfinished"
        );
        Some(Problem::new(ProblemKind::Rollback, [later].into_iter().chain(named), message))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn digest(name: char) -> Option<Sha256> {
        (name != '-').then(|| Sha256::of(&[name as u8]))
    }

    /// `"ba a-"` is `b`, which follows `a`, which follows nothing. `s` is the trusted start.
    fn problems(links: &str, pointer: char) -> String {
        let pairs = Vec::from_iter(links.split_whitespace().map(|it| Vec::from_iter(it.chars())));
        let tags: Vec<Tag> =
            pairs.iter().map(|pair| pair[0].to_string().parse().unwrap()).collect();
        let links = pairs.iter().zip(&tags).map(|(pair, tag)| Link {
            tag,
            pointer: digest(pair[0]).unwrap(),
            predecessor: digest(pair[1]),
            signed_at: None,
        });
        let chain = Chain { links: links.collect(), start: digest('s'), has_versions: true };
        let found = chain.gaps_and_forks().into_iter().chain(chain.check_pointer(digest(pointer)));
        Vec::from_iter(found.map(|it| format!("{:?}{:?}", it.kind, it.tags))).join(" ")
    }

    #[test]
    fn each_break_in_a_chain_is_reported_once() {
        for (links, pointer, expected) in [
            ("", '-', ""),
            ("", 's', ""),
            ("cb ba a-", 'c', ""),
            ("ba as", 'b', ""),
            ("cb a-", 'c', "Gap[c]"),
            ("cb", 'c', "Gap[c]"),
            ("ba a-", 'x', "Gap[]"),
            ("da ca ba a-", 'c', "Fork[d, c, b]"),
            ("c- ba a-", 'c', "Fork[c, a]"),
            ("cb ba a-", 'a', "Rollback[b, a]"),
            ("ba as", 's', "Rollback[b]"),
            ("ba a-", '-', "Rollback[b]"),
            // Digits are versions.
            ("43 31 21 1-", '4', ""),
            ("21 31 1-", '2', "Rollback[3, 2]"),
            ("a1 21 1-", '2', "Fork[a, 2]"),
            ("41 32 21 1-", '4', "Fork[4, 2]"),
            ("65 32 25 5-", '6', ""),
            ("12 2-", '1', ""),
            ("12 2-", '2', ""),
        ] {
            assert_eq!(problems(links, pointer), expected, "{links} at {pointer}");
        }
    }
}
