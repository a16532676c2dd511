use crate::{
    documents::{Channel, Repository, Tag},
    error::{Code, Diagnosis, Diagnostic},
};

#[derive(Debug, thiserror::Error)]
pub(crate) enum MaintainerError {
    #[error(
        "the last version in the channel `{channel}` is {current}, and {tag} looks like another \
         product, or another way of numbering"
    )]
    OtherProduct { channel: Channel, current: Tag, tag: Tag },
    #[error("the channels list another release under the tag {0}")]
    TagListed(Tag),
    #[error(
        "the channels of {repository} are signed by the key `{theirs:.100}`, and lexops.toml names `{ours}`"
    )]
    OtherKey { repository: Repository, theirs: String, ours: String },
    #[error("the channels of {repository} need a new root, and that takes {needed} signers")]
    RootUnsigned { repository: Repository, needed: usize },
    #[error(
        "the channels of {repository} are signed by the key `{key_id:.100}`, which must sign their handover: {problem}"
    )]
    NoOldKey { repository: Repository, key_id: String, problem: String },
    #[error("{tag} was published into signed channels, and {store} has none for {repository}")]
    Lost { repository: Repository, tag: Tag, store: String },
    #[error("the channels of {0} cannot be written, although no other run has changed them")]
    Contended(Repository),
}

impl Diagnostic for MaintainerError {
    fn diagnose(&self) -> Diagnosis {
        match self {
            Self::OtherProduct { channel, .. } => Code::OTHER_PRODUCT.hint(format!(
                "give each product a channel of its own with --channel NAME; if it is the same \
                 product under a new name or numbering, add --channel {channel}",
            )),
            Self::TagListed(_) => Code::TAG_SPENT.hint("publish under a new tag"),
            Self::OtherKey { .. } => Code::KEY_HANDOVER_NEEDED.hint(
                "if that key is the newer, get the current lexops.toml, or finish `lexops key rotate`; if it is \
                 the older, run `lexops channel renew --old-key KEY`",
            ),
            Self::RootUnsigned { repository, needed } => Code::KEY_CHANGE_WAITING.hint(format!(
                "finish any `lexops key` command that waits, or run: lexops key threshold {needed} --repo {repository}"
            )),
            Self::NoOldKey { .. } => Code::KEY_HANDOVER_NEEDED.hint(
                "run this where that key is. If it is lost, add --old-key-lost; every reader must then \
                 get the new trust roots",
            ),
            Self::Lost { .. } => Code::CHANNELS_MISSING.hint(
                "restore them, or the setting of `blobs.kind` that leads to them. `lexops channel renew \
                 --rebuild` signs them anew from what is left; if nothing is, their withdrawals are lost",
            ),
            Self::Contended(_) => Code::CHANNELS_CONTENDED.into(),
        }
    }
}
