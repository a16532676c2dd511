use crate::{
    documents::{Channel, Repository, Sha256, Tag, Time, channels::Withdrawal},
    error::{Code, Diagnosis, Diagnostic},
};

#[derive(Debug, thiserror::Error)]
pub(crate) enum ChannelError {
    #[error("{file} of the signed channels does not verify: {:.300}", source.to_string())]
    Invalid { file: String, source: sigstore_tuf::Error },
    #[error("{file} of the signed channels is longer than the {limit} bytes that were signed")]
    Longer { file: String, limit: u64 },
    #[error("{0} of the signed channels is missing")]
    Incomplete(String),
    #[error("the signed channels name no {0}")]
    Unnamed(String),
    #[error("the signed channels are at version {found}, and version {seen} has been seen here")]
    Older { seen: u64, found: u64 },
    #[error("these are not the signed channels that have been seen here as version {0}")]
    Twin(u64),
    #[error("the signed channels lack {0}, which an earlier version of them had")]
    Forgotten(String),
    #[error("the signed channels expired at {at}, and this machine's clock says {now}")]
    Expired { at: Time, now: Time },
    #[error(
        "the channels are signed by the key `{key_id:.100}` ({fingerprint:.16}), which is not among \
         the trusted keys, and to which no trusted key has handed them over"
    )]
    UnknownSigner { key_id: String, fingerprint: Sha256 },
    #[error("the channels are signed by the key `{0:.100}`, which a later key has replaced")]
    RetiredSigner(String),
    #[error("the channels are signed by the key `{0:.100}`, which is revoked")]
    RevokedSigner(String),
    #[error(
        "the newest root of the channels needs {needed} signers, and of the keys that count, it has {signers}"
    )]
    TooFewSigners { signers: String, needed: usize },
    #[error("{0} has no signed channels")]
    Missing(String),
    #[error("the channel `{channel}` of {repository} names no release; {detail}")]
    Empty { repository: Repository, channel: Channel, detail: String },
    #[error("{0} was withdrawn at {at}: {reason}", at = .1.at, reason = .1.reason)]
    Withdrawn(Tag, Withdrawal),
}

impl ChannelError {
    pub(crate) fn in_file(file: &str) -> impl Fn(sigstore_tuf::Error) -> Self {
        move |source| Self::Invalid { file: file.to_owned(), source }
    }
}

impl Diagnostic for ChannelError {
    fn diagnose(&self) -> Diagnosis {
        match self {
            Self::Invalid { .. } | Self::Longer { .. } | Self::Incomplete(_) | Self::Unnamed(_) => Code::CHANNELS_INVALID
                .hint("a mirror may be in the middle of an update; try again, or read from another place"),
            Self::Older { .. } | Self::Twin(_) | Self::Forgotten(_) => Code::CHANNELS_ROLLBACK
                .hint("the source is out of date, has been put back, or is another project's; read from another, or tell the maintainers"),
            Self::Expired { .. } => Code::CHANNELS_EXPIRED
                .hint("if the clock is right, the source is out of date, or the maintainers must run `lexops channel renew`"),
            Self::UnknownSigner { .. } => Code::KEY_UNTRUSTED.hint(
                "if the maintainers have lost their old key, get their new trust roots, by a way that you trust",
            ),
            Self::RetiredSigner(_) => Code::KEY_RETIRED
                .hint("the source is out of date or forged; read from another, or tell the maintainers"),
            Self::RevokedSigner(_) => Code::KEY_REVOKED
                .hint("the source is out of date or forged, or the maintainers have yet to run `lexops key rotate`"),
            Self::TooFewSigners { .. } => Code::SIGNERS_TOO_FEW.hint(
                "the source is out of date or forged; if the maintainers have lost keys, get their trust roots anew",
            ),
            Self::Missing(_) => Code::CHANNELS_MISSING.hint(
                "a project has none until its first `lexops publish files`, or if it is older, `lexops channel renew`. \
                 Otherwise check the address: a private repository on GitHub needs GH_TOKEN, and a mirror needs --from",
            ),
            Self::Empty { .. } => Code::CHANNEL_EMPTY.hint("`lexops channel show`, given the same source and keys, lists the channels"),
            Self::Withdrawn(..) => Code::RELEASE_WITHDRAWN.into(),
        }
    }
}
