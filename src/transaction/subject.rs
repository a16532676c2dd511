//! Which release a transaction is about. Each kind of release makes its own.

use std::fmt;

use crate::documents::{Repository, Tag, claim};

#[derive(Clone, Debug)]
pub(crate) struct Subject {
    pub(crate) repository: Repository,
    pub(crate) tag: Tag,
    /// The name of its claim's record.
    pub(crate) claim: String,
    /// Names its effects in the ledger.
    pub(crate) job: String,
    pub(crate) tagging: Tagging,
    pub(crate) draft_owner: DraftOwner,
    /// What follows `abandon --tag` or `pointer advance`, to name it.
    pub(crate) selector: String,
    /// What a hint says to publish under, once this release can no longer be made.
    pub(crate) successor: &'static str,
}

/// How the readers of a release find its commit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Tagging {
    /// They follow the tag, which may be annotated.
    Followed,
    /// They take what the tag holds, or the target in the listing. Each must be the commit itself.
    Direct,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum DraftOwner {
    /// A run makes the draft, and giving the attempt up deletes it.
    Run,
    /// A person staged the draft. It holds files that exist nowhere else, so it is never deleted.
    Person,
}

impl Subject {
    /// Its claim lies in one of the folders of claims, under its repository and tag.
    pub(crate) fn new(repository: &Repository, tag: &Tag, folder: &str, job: String) -> Self {
        Self {
            repository: repository.clone(),
            tag: tag.clone(),
            claim: format!("{}{folder}/{repository}/{tag}.json", claim::PREFIX),
            job,
            tagging: Tagging::Followed,
            draft_owner: DraftOwner::Run,
            selector: format!("{tag} --repo {repository}"),
            successor: "a new tag",
        }
    }

    /// Reads a name that [`Self::new`] made. It tells the release even of a damaged claim.
    pub(crate) fn parse_claim_name(name: &str) -> Option<(Repository, Tag)> {
        let (_, rest) = name.strip_prefix(claim::PREFIX)?.strip_suffix(".json")?.split_once('/')?;
        let (repository, tag) = Repository::split_from(rest)?;
        Some((repository, tag.parse().ok()?))
    }

    pub(crate) fn abandon_hint(&self) -> String {
        let selector = &self.selector;
        format!("give this attempt up with `lexops abandon --tag {selector}`, then publish again")
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.tag.fmt(f)
    }
}
