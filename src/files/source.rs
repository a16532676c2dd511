//! The commit that a release of files is said to come from, and whether the checkout bears that out.

use super::FilesRequest;
use crate::{
    documents::{Commit, Tag},
    error::{Code, Diagnosis, Diagnostic, Result, listed},
};

/// How many changed files a refusal names.
const NAMED: usize = 10;

#[derive(Debug, thiserror::Error)]
enum SourceError {
    #[error("the tag {0} does not exist, and this is no git checkout whose head could be tagged")]
    NoCommit(Tag),
    #[error("this checkout names its commits by SHA-256, and GitHub holds only SHA-1 repositories")]
    Sha256,
    #[error(
        "the tag {tag} {place} is at the commit {tagged}, and the checkout's head is {head}, so \
         the signature would name a commit that did not make these files"
    )]
    Elsewhere { tag: Tag, place: &'static str, tagged: Commit, head: Commit },
    #[error(
        "tracked files differ from the commit {head}, so the signature would name a commit that \
         did not make this release: {files}"
    )]
    Changed { head: Commit, files: String },
}

impl Diagnostic for SourceError {
    fn diagnose(&self) -> Diagnosis {
        const OVERRULE: &str = "--allow-dirty signs anyway, and records that in the release";
        match self {
            Self::NoCommit(_) => Code::CONFIG_INVALID.into(),
            Self::Sha256 => {
                Code::CONFIG_INVALID.hint("publish from a clone of the repository on GitHub")
            }
            Self::Elsewhere { tagged, .. } => Code::TAG_NOT_AT_HEAD.hint(format!(
                "run `git checkout {tagged:.12}` and build again, or choose another tag; {OVERRULE}"
            )),
            Self::Changed { .. } => Code::CHECKOUT_DIRTY
                .hint(format!("commit the changes, or undo them and build again; {OVERRULE}")),
        }
    }
}

pub(super) struct SourceCommit {
    /// The commit to tag.
    pub(super) commit: Commit,
    /// The checkout's head, if the checkout is not exactly `commit` and the user has allowed that.
    pub(super) dirty_checkout: Option<Commit>,
}

impl SourceCommit {
    /// `tagged` is the commit of the tag at the host, which lexops never moves.
    pub(super) async fn find(request: &FilesRequest, tagged: Option<&Commit>) -> Result<Self> {
        let commit = match tagged {
            Some(commit) => commit.clone(),
            None => commit_to_tag(request).await?,
        };
        let clean = |commit| Ok(Self { commit, dirty_checkout: None });
        // With no commit, the signature says nothing that could be false.
        let Some(checkout) = request.checkout.as_ref().filter(|_| !commit.is_null()) else {
            return clean(commit);
        };
        let Some(head) = checkout.head().await? else { return clean(commit) };

        let fault = if head != commit {
            let place = if tagged.is_some() { "of the release host" } else { "of this checkout" };
            let (tag, tagged, head) = (request.tag.clone(), commit.clone(), head.clone());
            SourceError::Elsewhere { tag, place, tagged, head }
        } else {
            let mut changed = checkout.changed_files().await?;
            match changed.len() {
                0 => return clean(commit),
                1..=NAMED => {}
                count => changed[NAMED - 1] = format!("and {} more", count - NAMED + 1),
            }
            SourceError::Changed { head: head.clone(), files: listed(changed.iter().take(NAMED)) }
        };
        match request.allow_dirty {
            true => Ok(Self { commit, dirty_checkout: Some(head) }),
            false => Err(fault.into()),
        }
    }
}

/// For a tag that the host lacks: the commit of that tag in the checkout, or else its head.
pub(super) async fn commit_to_tag(request: &FilesRequest) -> Result<Commit> {
    let found = match &request.checkout {
        Some(checkout) => checkout.tag(&request.tag).await?.or(checkout.head().await?),
        None => None,
    };
    match found {
        found if request.host_is_embedded => Ok(found.unwrap_or_else(Commit::null)),
        Some(commit) if commit.is_sha256() => Err(SourceError::Sha256.into()),
        found => Ok(found.ok_or_else(|| SourceError::NoCommit(request.tag.clone()))?),
    }
}
