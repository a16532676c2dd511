//! The commit that a release of files is said to come from, and whether the checkout bears that out.

use std::path::Path;

use super::FilesRequest;
use crate::{
    documents::{Commit, Tag},
    error::{Code, Diagnosis, Diagnostic, Result, listed},
    services::Checkout,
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
        "the files were staged from the commit {built}, and the tag {tag} would be at {tagged}, so \
         the signature would name a commit that did not make them"
    )]
    StagedElsewhere { tag: Tag, tagged: Commit, built: Commit },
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
            Self::StagedElsewhere { built, .. } => Code::TAG_NOT_AT_HEAD.hint(format!(
                "publish from a checkout whose history has {built:.12}, or give that commit the tag; {OVERRULE}"
            )),
            Self::Changed { .. } => Code::CHECKOUT_DIRTY
                .hint(format!("commit the changes, or undo them and build again; {OVERRULE}")),
        }
    }
}

/// The checkout that files were made in.
pub(crate) struct Built {
    /// Its head.
    pub(crate) commit: Commit,
    /// It had changes or was not at the tag, and the user has allowed that.
    pub(crate) is_dirty: bool,
}

impl Built {
    /// For a builder, which asks the release host nothing. Nothing if `folder` lies in no checkout
    /// that has a commit.
    pub(crate) async fn around(
        folder: &Path,
        tag: &Tag,
        allow_dirty: bool,
    ) -> Result<Option<Self>> {
        let Some(checkout) = Checkout::around(folder) else { return Ok(None) };
        let tagged = checkout.tag(tag).await?;
        Self::examine(
            &checkout,
            tag,
            tagged.as_ref().map(|it| (it, "of this checkout")),
            allow_dirty,
        )
        .await
    }

    /// `tagged` is the commit that the checkout should be at, and where the tag that says so is.
    async fn examine(
        checkout: &Checkout,
        tag: &Tag,
        tagged: Option<(&Commit, &'static str)>,
        allow_dirty: bool,
    ) -> Result<Option<Self>> {
        let Some(head) = checkout.head().await? else { return Ok(None) };
        let fault = match tagged.filter(|(tagged, _)| **tagged != head) {
            Some((tagged, place)) => SourceError::Elsewhere {
                tag: tag.clone(),
                place,
                tagged: tagged.clone(),
                head: head.clone(),
            },
            None => {
                let mut changed = checkout.changed_files().await?;
                match changed.len() {
                    0 => return Ok(Some(Self { commit: head, is_dirty: false })),
                    1..=NAMED => {}
                    count => changed[NAMED - 1] = format!("and {} more", count - NAMED + 1),
                }
                SourceError::Changed {
                    head: head.clone(),
                    files: listed(changed.iter().take(NAMED)),
                }
            }
        };
        if allow_dirty {
            Ok(Some(Self { commit: head, is_dirty: true }))
        } else {
            Err(fault.into())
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
    /// `tagged` is the commit of the tag at the host, which lexops never moves. `staged` is what a
    /// builder says of its checkout, which then counts in place of this machine's.
    pub(super) async fn find(
        request: &FilesRequest,
        tagged: Option<&Commit>,
        staged: Option<&Built>,
    ) -> Result<Self> {
        let FilesRequest { tag, allow_dirty, .. } = request;
        let commit = match tagged {
            Some(commit) => commit.clone(),
            None => commit_to_tag(request, staged).await?,
        };
        let dirty_checkout = match (staged, &request.checkout) {
            // With no commit, the signature says nothing that could be false.
            _ if commit.is_null() => None,
            (Some(Built { commit: built, is_dirty: false }), _) if *built == commit => None,
            (Some(Built { commit: built, is_dirty }), _) if *is_dirty || *allow_dirty => {
                Some(built.clone())
            }
            (Some(Built { commit: built, .. }), _) => {
                let (tag, built) = (tag.clone(), built.clone());
                return Err(SourceError::StagedElsewhere { tag, tagged: commit, built }.into());
            }
            (None, Some(checkout)) => {
                let place =
                    if tagged.is_some() { "of the release host" } else { "of this checkout" };
                let built =
                    Built::examine(checkout, tag, Some((&commit, place)), *allow_dirty).await?;
                built.filter(|it| it.is_dirty).map(|it| it.commit)
            }
            (None, None) => None,
        };
        Ok(Self { commit, dirty_checkout })
    }
}

/// For a tag that the host lacks: the commit of that tag in the checkout, or else its head. A
/// builder's commit goes before the head, provided that the head descends from it.
pub(super) async fn commit_to_tag(
    request: &FilesRequest,
    staged: Option<&Built>,
) -> Result<Commit> {
    let found = match &request.checkout {
        Some(checkout) => match (checkout.tag(&request.tag).await?, staged) {
            (Some(tagged), _) => Some(tagged),
            (None, Some(built)) if checkout.has_reached(&built.commit).await? => {
                Some(built.commit.clone())
            }
            (None, _) => checkout.head().await?,
        },
        None => None,
    };
    match found {
        // GitHub takes only a commit that it holds. The other hosts take any, or none.
        found if !request.builder.is_on_github => Ok(found.unwrap_or_else(Commit::null)),
        Some(commit) if commit.is_sha256() => Err(SourceError::Sha256.into()),
        found => Ok(found.ok_or_else(|| SourceError::NoCommit(request.tag.clone()))?),
    }
}
