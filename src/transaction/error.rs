use super::Subject;
use crate::{
    documents::{Repository, Tag},
    error::{Code, Diagnosis, Diagnostic},
};

#[derive(Debug, thiserror::Error)]
pub(crate) enum TransactionError {
    #[error("this project has no store of its own, so nothing can be staged, and no pointer kept")]
    NoStore,
    #[error("the signing key is {0}")]
    KeyState(&'static str),
    #[error("the project requires {0} signers, and only a release of files can have more than one")]
    OneSignature(usize),
    #[error("{name} has {size} bytes, but a release asset must have 1 to {most}")]
    Size { name: String, size: u64, most: u64 },
    #[error("this run lost its claim on {0}: another took over, or the publication was abandoned")]
    ClaimLost(Tag),
    #[error("{} did not lock {}, so it was made a draft again", .0.repository, .0.tag)]
    NotLocked(Subject),
    #[error("{name} holds {found}, and the release was sealed to replace {expected}")]
    PointerMoved {
        subject: Subject,
        name: String,
        expected: String,
        found: String,
        is_public: bool,
    },
    #[error("another run wrote first")]
    SwapLost,
    #[error("{name} names {current}, which is later than {tag}; a pointer never moves back")]
    Superseded { tag: Tag, name: String, current: String },
    #[error("{0} was published and has since been deleted")]
    ReleaseDeleted(Tag, &'static str),
    #[error("{repository} has no public release {tag}")]
    NotPublic { repository: Repository, tag: Tag },
    #[error("{0} has not appeared yet")]
    NotVisible(String),
    #[error("{tag} cannot be abandoned: {reason}")]
    TooLate { tag: Tag, reason: &'static str },
    #[error("{0} cannot be abandoned: it has been published")]
    Published(Tag),
}

impl Diagnostic for TransactionError {
    fn diagnose(&self) -> Diagnosis {
        match self {
            Self::NoStore => Code::NO_BLOB_STORE.hint("set `blobs.kind` in lexops.toml"),
            Self::KeyState(_) => Code::KEY_UNFIT.hint("change the key's settings where it is kept, or change to another with `lexops key rotate`"),
            Self::OneSignature(_) => Code::THRESHOLD_UNREACHABLE.hint("publish it with `lexops publish files`, or from a project with no threshold"),
            Self::Size { .. } => Code::ASSET_SIZE.into(),
            Self::ClaimLost(_) => Code::CLAIM_LOST.hint("`lexops status` shows where it stands; running the same command again is safe"),
            Self::NotLocked(_) => Code::RELEASES_MUTABLE.hint(
                "enable release immutability in the repository's settings, then run the same command again",
            ),
            Self::PointerMoved { subject, is_public: false, .. } => Code::POINTER_MOVED.hint(subject.abandon_hint()),
            Self::PointerMoved { subject, is_public: true, .. } => Code::POINTER_MOVED.hint(
                format!("the release is public; point at it with `lexops pointer advance {}`", subject.selector),
            ),
            Self::SwapLost => Code::POINTER_SWAP_LOST.into(),
            Self::Superseded { .. } => Code::POINTER_AHEAD.into(),
            Self::ReleaseDeleted(_, successor) => Code::TAG_SPENT.hint(format!("its tag is spent; publish under {successor}")),
            Self::NotPublic { .. } => Code::RELEASE_MISSING.hint("check the tag and the repository; `lexops history` lists the releases"),
            Self::NotVisible(_) => Code::NOT_VISIBLE.into(),
            Self::Published(_) => Code::TOO_LATE_TO_ABANDON
                .hint("publish a later release; a release of files can be taken back with `lexops channel withdraw`"),
            Self::TooLate { .. } => Code::TOO_LATE_TO_ABANDON
                .hint("run the same `lexops publish` command again; if that cannot finish it, delete the draft or release at its host first, or in a bucket, every version of its files"),
        }
    }
}
