//! The blobs under `current/`, each of which names the release that readers should use.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de::Error as _};
use serde_json::Value;

use super::{
    Channel, Commit, Document, PublisherId, Receipt, Repository, Sha256, Tag, Time, canonical,
};

const INDEX: &str = "lex-artifact-pointer/2";
const LEGACY: &str = "lex-artifact-pointer/1";
const CHANNEL: &str = "lexops-pointer/1";
constant!(IndexSchema = "lex-artifact-pointer/2");
constant!(LegacySchema = "lex-artifact-pointer/1");
constant!(pub(crate) ChannelSchema = "lexops-pointer/1");

/// Any pointer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Pointer {
    /// A publisher's index release.
    Index(IndexPointer),
    /// A publisher's index in blob storage. Read only.
    Legacy(LegacyPointer),
    /// A channel's release of files.
    Channel(ChannelPointer),
}

/// Names an index release. Every member comes from that release's signed receipt.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct IndexPointer {
    schema: IndexSchema,
    /// The publisher.
    pub collection: PublisherId,
    /// The corpus in the index.
    pub corpus_commit: Commit,
    /// The id of the index manifest.
    pub manifest_sha256: Sha256,
    /// The id of the benchmark manifest.
    pub benchmark_manifest_sha256: Sha256,
    /// The id of the receipt's manifest.
    pub receipt_manifest_sha256: Sha256,
    /// Where the release lives.
    pub release_repository: Repository,
    /// The release.
    pub release_tag: Tag,
    /// False when the release is quarantined.
    pub semantic_activation: bool,
    /// The ticket's time.
    pub published_at: Time,
}

/// Names an index that lies in blob storage, with a signed manifest and no receipt.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LegacyPointer {
    schema: LegacySchema,
    /// The publisher.
    pub collection: PublisherId,
    /// The corpus in the index.
    pub corpus_commit: Commit,
    /// The id of the index manifest.
    pub manifest_sha256: Sha256,
    /// `releases/<collection>/<manifest_sha256>`.
    pub prefix: String,
    /// When it was published.
    pub published_at: String,
}

/// Names a release of files. Every member comes from that release's signed manifest.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ChannelPointer {
    pub(crate) schema: ChannelSchema,
    /// The channel.
    pub channel: PublisherId,
    /// The tagged commit.
    pub code_commit: Commit,
    /// The id of the manifest.
    pub manifest_sha256: Sha256,
    /// Where the release lives.
    pub release_repository: Repository,
    /// The release.
    pub release_tag: Tag,
    /// The manifest's time.
    pub published_at: Time,
}

impl Pointer {
    /// The name of every pointer's record starts with this.
    pub(crate) const PREFIX: &str = "current/";

    pub(crate) fn record_name(channel: &Channel) -> String {
        format!("{}{channel}.json", Self::PREFIX)
    }

    pub(crate) fn channel(&self) -> Channel {
        self.owner().channel()
    }

    /// The release that it names. A legacy pointer names none.
    pub fn release(&self) -> Option<(&Repository, &Tag)> {
        match self {
            Self::Index(pointer) => Some((&pointer.release_repository, &pointer.release_tag)),
            Self::Channel(pointer) => Some((&pointer.release_repository, &pointer.release_tag)),
            Self::Legacy(_) => None,
        }
    }

    /// The publisher or channel that it belongs to.
    pub fn owner(&self) -> &PublisherId {
        match self {
            Self::Index(pointer) => &pointer.collection,
            Self::Legacy(pointer) => &pointer.collection,
            Self::Channel(pointer) => &pointer.channel,
        }
    }

    pub(crate) fn published_at(&self) -> crate::Result<Time> {
        match self {
            Self::Index(pointer) => Ok(pointer.published_at),
            Self::Legacy(pointer) => pointer.published_at.parse(),
            Self::Channel(pointer) => Ok(pointer.published_at),
        }
    }

    /// Canonical JSON and one LF.
    pub fn to_bytes(&self) -> Vec<u8> {
        canonical::line(self)
    }
}

impl IndexPointer {
    pub(crate) fn from_receipt(receipt: &Receipt, receipt_manifest_sha256: Sha256) -> Self {
        Self {
            schema: IndexSchema::Only,
            collection: receipt.publisher.clone(),
            corpus_commit: receipt.corpus_commit.clone(),
            manifest_sha256: receipt.index_manifest_sha256,
            benchmark_manifest_sha256: receipt.benchmark_manifest_sha256,
            receipt_manifest_sha256,
            release_repository: receipt.release_repository.clone(),
            release_tag: receipt.release_tag.clone(),
            semantic_activation: receipt.semantic_activation,
            published_at: receipt.generated_at,
        }
    }
}

// Chosen by `schema`, because an untagged enum cannot say which member is wrong.
impl<'de> Deserialize<'de> for Pointer {
    fn deserialize<D: Deserializer<'de>>(parser: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(parser)?;
        match value["schema"].as_str() {
            Some(LEGACY) => serde_json::from_value(value).map(Self::Legacy),
            Some(CHANNEL) => serde_json::from_value(value).map(Self::Channel),
            _ => serde_json::from_value(value).map(Self::Index),
        }
        .map_err(D::Error::custom)
    }
}

impl Document for Pointer {
    const NAME: &str = "pointer";
    const SCHEMAS: &[&str] = &[INDEX, LEGACY, CHANNEL];
}
