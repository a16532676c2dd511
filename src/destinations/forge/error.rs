use crate::{
    documents::{Repository, Sha256, Tag},
    error::{Code, Diagnosis, Diagnostic},
    transaction::Subject,
};

#[derive(Debug, thiserror::Error)]
pub(crate) enum ForgeError {
    #[error("{0} does not have immutable releases enabled")]
    Mutable(Repository),
    #[error("{0} is a GitHub Enterprise Server, which makes no release attestations")]
    NoAttestations(String),
    #[error("this credential has no push access to {0}, so drafts are invisible to it")]
    NoPushAccess(Repository),
    #[error("the draft {id} of {subject} is gone")]
    DraftGone { subject: Subject, id: u64 },
    #[error("{repository} has no draft and no release with the tag {tag}")]
    NotStaged { repository: Repository, tag: Tag },
    #[error("{tag} can have only one draft, and has {found}")]
    OtherDrafts { tag: Tag, found: String },
    #[error(
        "the draft of {subject} holds another {name}: expected sha256 {expected}, found {found}"
    )]
    AssetTaken { subject: Subject, name: String, expected: Sha256, found: Sha256 },
    #[error("the host would not publish {tag}: {reason}")]
    Rejected { tag: Tag, reason: String },
    #[error(
        "the tag {0} was once used by an immutable release, so it can never be published again"
    )]
    TagSpent(Subject),
    #[error("the release {0} has been made public, so it will not be deleted")]
    NoLongerADraft(u64),
}

impl Diagnostic for ForgeError {
    fn diagnose(&self) -> Diagnosis {
        match self {
            Self::Mutable(_) => Code::RELEASES_MUTABLE.hint("enable release immutability in the repository's settings"),
            Self::NoAttestations(_) => Code::HOST_UNSUPPORTED.hint(
                "no release there could be verified; publish to github.com, to GHE.com, or to the embedded host",
            ),
            Self::NoPushAccess(_) => Code::SERVICE_DENIED.hint("use a token that may write the repository's contents"),
            Self::DraftGone { subject, .. } => Code::DRAFT_GONE.hint(subject.abandon_hint()),
            Self::NotStaged { .. } => Code::DRAFT_MISSING.hint("`lexops stage evaluation` makes the draft"),
            Self::OtherDrafts { .. } => Code::DRAFT_AMBIGUOUS.hint("delete each one that is not wanted, at its host"),
            Self::AssetTaken { subject, .. } => Code::ASSET_TAKEN.hint(subject.abandon_hint()),
            Self::Rejected { .. } => Code::PUBLICATION_REJECTED.hint("mend the cause, then run the same command again"),
            Self::TagSpent(Subject { selector, successor, .. }) => Code::TAG_SPENT
                .hint(format!("run `lexops abandon --tag {selector}`, then publish under {successor}")),
            Self::NoLongerADraft(_) => Code::RELEASE_PUBLIC.hint("run the same command again"),
        }
    }
}
