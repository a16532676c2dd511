use crate::{
    documents::Tag,
    error::{Code, Diagnosis, Diagnostic},
    services::s3::LockMode,
};

#[derive(Debug, thiserror::Error)]
pub(crate) enum BucketError {
    #[error("the bucket {0} does not have Object Lock, so a release there could be replaced")]
    NoObjectLock(String),
    #[error(
        "the bucket {name} locks all that is written in {theirs} mode, and `releases.lock_mode` is `{ours}`"
    )]
    OtherMode { name: String, theirs: LockMode, ours: LockMode },
    #[error("{0} is not locked, or this login may not see its lock")]
    NotLocked(String),
    #[error("{0} has no signature, and S3 attests nothing, so no reader could verify it")]
    NoAttestations(Tag),
    #[error("the releases are in a bucket, and this needs a host with drafts and attestations")]
    NoForge,
    #[error("{0} holds other bytes, which lexops did not upload")]
    Foreign(String),
}

impl Diagnostic for BucketError {
    fn diagnose(&self) -> Diagnosis {
        match self {
            Self::NoObjectLock(_) => Code::RELEASES_MUTABLE.hint("turn Object Lock on in the bucket's settings, or make a bucket that has it"),
            Self::OtherMode { .. } => Code::CONFIG_INVALID
                .hint("remove the bucket's default retention, or set that mode and a `releases.lock_days` that you mean"),
            Self::NotLocked(_) => Code::RELEASES_MUTABLE.hint(
                "check that the login has `s3:GetObjectRetention`; if it has, the server has not \
                 kept the lock, or someone has lifted it",
            ),
            Self::NoAttestations(_) => Code::HOST_UNSUPPORTED
                .hint("write the files with `lexops dataset export`, and sign them with `lexops publish files`"),
            Self::NoForge => Code::HOST_UNSUPPORTED.hint("publish to GitHub or to the embedded host"),
            Self::Foreign(_) => Code::ASSET_TAKEN
                .hint("move that file away and run the same command again, or `lexops abandon` this tag"),
        }
    }
}
