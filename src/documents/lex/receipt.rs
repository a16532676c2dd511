//! `lex-staging-cleanup-receipt/3`: the signed record of what a release consumed and replaced.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    documents::{
        AssetName, Commit, Document, DocumentError, ETag, Measure, PublisherId, Repository, Sha256,
        Tag, Time, canonical,
    },
    error::Result,
};

constant!(pub(crate) Purpose = "delete-exact-published-prebuilt-staging");

/// The versions of the receipt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum ReceiptSchema {
    /// Read only. It has no runtime guard.
    #[serde(rename = "lex-staging-cleanup-receipt/2")]
    V2,
    /// The version that lexops writes.
    #[serde(rename = "lex-staging-cleanup-receipt/3")]
    V3,
}

/// What an index release was made from, what it holds, and which pointer it follows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Receipt {
    /// The version.
    pub schema: ReceiptSchema,
    pub(crate) purpose: Purpose,
    /// The ticket's time.
    pub generated_at: Time,
    /// Whose index this is.
    pub publisher: PublisherId,
    /// The ticket.
    pub queue_ticket_id: Sha256,
    /// The commit of the status branch that holds the ticket.
    pub queue_commit: Commit,
    /// The commit of the ops repository that published it.
    pub workflow_commit: Commit,
    /// The run that sealed it.
    pub run_id: String,
    /// The ticket's corpus.
    pub corpus_commit: Commit,
    /// The ticket's code.
    pub build_code_commit: Commit,
    /// The ticket's articles.
    pub articles_commit: Commit,
    /// Where the index was staged, with no final slash.
    pub staging_prefix: String,
    /// The release.
    pub release_tag: Tag,
    /// Where the release lives.
    pub release_repository: Repository,
    /// The id of the index manifest.
    pub index_manifest_sha256: Sha256,
    /// The id of the benchmark manifest.
    pub benchmark_manifest_sha256: Sha256,
    /// The commit from which the application honours quarantine. Absent from version 2.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub runtime_guard_commit: Option<Commit>,
    /// False when the release is quarantined.
    pub semantic_activation: bool,
    /// The blobs that cleanup may delete.
    pub staging: StagedPair,
    /// The pointer that this release replaces.
    pub previous_pointer: PreviousPointer,
    /// Every asset but the receipt, its manifest and its signature.
    pub public_assets: Vec<PublicAsset>,
}

/// The two staged blobs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct StagedPair {
    /// The SQLite file.
    pub index: StagedBlob,
    /// The vectors file.
    pub vectors: StagedBlob,
}

/// One version of one staged blob.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct StagedBlob {
    /// The blob's full name.
    pub name: String,
    /// The version that was read.
    pub etag: ETag,
    /// Its digest.
    pub sha256: Sha256,
    /// Its length in bytes.
    pub size: u64,
}

/// The pointer as it stood when a release was sealed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct PreviousPointer {
    /// False for a publisher's first release.
    pub exists: bool,
    /// Its version; null when it did not exist.
    #[serde(deserialize_with = "Option::deserialize")]
    pub etag: Option<ETag>,
    /// The digest of its bytes; null when it did not exist.
    #[serde(deserialize_with = "Option::deserialize")]
    pub sha256: Option<Sha256>,
}

/// One asset of a release.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct PublicAsset {
    /// Its name.
    pub name: AssetName,
    /// Its digest.
    pub sha256: Sha256,
    /// Its length in bytes.
    pub size: u64,
}

impl Receipt {
    /// Canonical JSON and one LF.
    pub fn to_bytes(&self) -> Vec<u8> {
        canonical::line(self)
    }
}

impl StagedPair {
    pub(crate) fn both(&self) -> [&StagedBlob; 2] {
        [&self.index, &self.vectors]
    }
}

impl StagedBlob {
    pub(crate) fn measure(&self) -> Measure {
        Measure { size: self.size, sha256: self.sha256 }
    }
}

impl PublicAsset {
    pub(crate) fn measure(&self) -> Measure {
        Measure { size: self.size, sha256: self.sha256 }
    }
}

impl Document for Receipt {
    const NAME: &str = "receipt";
    const SCHEMAS: &[&str] = &["lex-staging-cleanup-receipt/3", "lex-staging-cleanup-receipt/2"];

    fn validate(&self) -> Result<()> {
        if self.runtime_guard_commit.is_some() != (self.schema == ReceiptSchema::V3) {
            return Err(DocumentError::invalid(
                "runtime_guard_commit",
                "belongs to version 3, which requires it",
            )
            .into());
        }
        let PreviousPointer { exists, etag, sha256 } = &self.previous_pointer;
        if etag.is_some() != *exists || sha256.is_some() != *exists {
            let problem = "must have an etag and a sha256 exactly when it exists";
            return Err(DocumentError::invalid("previous_pointer", problem).into());
        }
        Ok(())
    }
}
