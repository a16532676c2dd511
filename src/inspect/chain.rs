//! Each index release signs the digest of the pointer that it replaces. This follows those links.

use serde::Serialize;

use crate::documents::{Sha256, Tag};

/// One verified release.
pub(super) struct Link<'a> {
    pub(super) tag: &'a Tag,
    /// The digest of its own pointer, rebuilt from its signed documents.
    pub(super) pointer: Sha256,
    pub(super) predecessor: Option<Sha256>,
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
    /// In a bucket, a file of a release has been overwritten or deleted. Its locked version remains.
    Altered,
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
            if rivals[0] == at && rivals.len() > 1 {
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
            Some(at) => self.links[*self.successors(Some(self.links[at].pointer)).first()?].tag,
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
        });
        let chain = Chain { links: links.collect(), start: digest('s') };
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
        ] {
            assert_eq!(problems(links, pointer), expected, "{links} at {pointer}");
        }
    }
}
