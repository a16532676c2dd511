use super::Subject;
use crate::{
    documents::{Repository, Sha256, Tag},
    error::{Diagnosis, Diagnostic, conflict, refused, unavailable, usage},
};

#[derive(Debug, thiserror::Error)]
pub(crate) enum TransactionError {
    #[error("{0} does not have immutable releases enabled")]
    Mutable(Repository),
    #[error("{} did not lock {}, so it was made a draft again", .0.repository, .0.tag)]
    NotLocked(Subject),
    #[error("{0} is a GitHub Enterprise Server, which makes no release attestations")]
    NoAttestations(String),
    #[error("there is no blob store, so there are no claims, pointers or staging")]
    NoStore,
    #[error("this run lost its claim on {0}: another took over, or the publication was abandoned")]
    ClaimLost(Tag),
    #[error(
        "{tag} is claimed by run {run_id:.40} of Lex's former scripts, whose claims never expire"
    )]
    LegacyClaim { tag: Tag, run_id: String },
    #[error("{name} holds {found}, and the release was sealed to replace {expected}")]
    PointerMoved {
        subject: Subject,
        name: String,
        expected: String,
        found: String,
        is_public: bool,
    },
    #[error("{name} names {current}, which is later than {tag}; a pointer never moves back")]
    Superseded { tag: Tag, name: String, current: String },
    #[error("{name} has not reached {tag}")]
    PointerBehind { tag: Tag, name: String },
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
    #[error("{0} was published and has since been deleted")]
    ReleaseDeleted(Tag),
    #[error("{repository} has no public release {tag}")]
    NotPublic { repository: Repository, tag: Tag },
    #[error("{0} has not appeared yet")]
    NotVisible(String),
    #[error("{tag} cannot be abandoned: {reason}")]
    TooLate { tag: Tag, reason: &'static str },
    #[error("this credential has no push access to {0}, so drafts are invisible to it")]
    NoPushAccess(Repository),
    #[error("the release {0} has been made public, so it will not be deleted")]
    NoLongerADraft(u64),
    #[error("{0} is not one of the two blobs that the receipt names")]
    ForeignBlob(String),
    #[error("{0} is not the version that the receipt names")]
    StagingReplaced(String),
}

pub(super) fn abandon_hint(subject: &Subject) -> String {
    let selector = subject.selector();
    format!("give this attempt up with `lexops abandon --tag {selector}`, then publish again")
}

impl Diagnostic for TransactionError {
    fn diagnose(&self) -> Diagnosis {
        match self {
            Self::Mutable(_) => refused("RELEASES_MUTABLE")
                .hint("enable release immutability in the repository's settings"),
            Self::NotLocked(_) => refused("RELEASES_MUTABLE").hint(
                "enable release immutability in the repository's settings, then run the same command again",
            ),
            Self::NoAttestations(_) => refused("HOST_UNSUPPORTED").hint(
                "no release there could be verified; publish to github.com, to GHE.com, or to the embedded host",
            ),
            Self::NoStore => usage("NO_BLOB_STORE").hint("set `blobs.kind` in lexops.toml"),
            Self::ClaimLost(_) => conflict("CLAIM_LOST").hint(
                "`lexops status` shows where it stands; running the same command again is safe",
            ),
            Self::LegacyClaim { run_id, .. } => conflict("LEGACY_CLAIM").hint(format!(
                "make sure that run has ended, then add --take-over {run_id:.40}"
            )),
            Self::PointerMoved { subject, is_public: false, .. } => {
                conflict("POINTER_MOVED").hint(abandon_hint(subject))
            }
            Self::PointerMoved { subject, is_public: true, .. } => conflict("POINTER_MOVED").hint(
                format!("the release is public; point at it with `lexops pointer advance {}`", subject.selector()),
            ),
            Self::Superseded { .. } => refused("POINTER_AHEAD"),
            Self::PointerBehind { tag, .. } => {
                refused("POINTER_BEHIND").hint(format!("lexops pointer advance {tag}"))
            }
            Self::DraftGone { subject, .. } => conflict("DRAFT_GONE").hint(abandon_hint(subject)),
            Self::NotStaged { .. } => {
                refused("DRAFT_MISSING").hint("`lexops stage evaluation` makes the draft")
            }
            Self::OtherDrafts { .. } => {
                conflict("DRAFT_AMBIGUOUS").hint("delete each one that is not wanted, at its host")
            }
            Self::AssetTaken { subject, .. } => conflict("ASSET_TAKEN").hint(abandon_hint(subject)),
            Self::Rejected { .. } => conflict("PUBLICATION_REJECTED")
                .hint("mend the cause, then run the same command again"),
            Self::TagSpent(subject) => conflict("TAG_SPENT").hint(format!(
                "run `lexops abandon --tag {}`, then publish under a new tag or ticket", subject.selector()
            )),
            Self::ReleaseDeleted(_) => {
                conflict("TAG_SPENT").hint("its tag is spent; publish under a new tag or ticket")
            }
            Self::NotPublic { .. } => {
                refused("RELEASE_MISSING").hint("check the tag and the repository; a draft is not public")
            }
            Self::NotVisible(_) => unavailable("NOT_VISIBLE"),
            Self::TooLate { .. } => conflict("TOO_LATE_TO_ABANDON")
                .hint("run the same `lexops publish` command again; if that cannot finish it, delete the draft or release at its host first"),
            Self::NoPushAccess(_) => unavailable("SERVICE_DENIED")
                .hint("use a token that may write the repository's contents"),
            Self::NoLongerADraft(_) => {
                conflict("RELEASE_PUBLIC").hint("run the same command again")
            }
            Self::ForeignBlob(_) => refused("STAGING_FOREIGN")
                .hint("move or delete that blob, then run the same command again"),
            Self::StagingReplaced(_) => conflict("STAGING_CHANGED").hint(
                "it was written after the release was sealed; look at it, and delete it by hand",
            ),
        }
    }
}
