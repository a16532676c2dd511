//! Ids and wire formats: parse, validate, serialize. Nothing here does I/O or reads a clock.
//!
//! ```
//! use lexops::documents::{Document, Ticket};
//!
//! let error = Ticket::parse(br#"{"schema": "lex-index-build-queue/1"}"#).unwrap_err();
//! assert_eq!(error.code(), "DOCUMENT_FOREIGN");
//! ```

/// Declares the type of a member that has one possible value, such as `schema`.
macro_rules! constant {
    ($visibility:vis $name:ident = $text:literal) => {
        #[doc = concat!("Always `", $text, "`.")]
        #[derive(
            Clone, Copy, Debug, Default, PartialEq, Eq,
            serde::Serialize, serde::Deserialize, schemars::JsonSchema,
        )]
        #[schemars(inline)]
        $visibility enum $name {
            #[default]
            #[serde(rename = $text)]
            Only,
        }
    };
}
pub(crate) use approval::{Approval, Approved};
pub(crate) use canonical::Canonical;
pub(crate) use channels::Channels;
pub(crate) use claim::{Claim, ClaimRecord, Contents, Listing, Sealed, StoredClaim};
pub(crate) use constant;
pub use dataset_schema::DatasetSchema;
pub(crate) use dataset_schema::{Column, ColumnType};
pub(crate) use files_layout::{FilesNames, Place};
pub use ids::{
    AssetName, Commit, ETag, ManifestPath, Measure, PublisherId, Repository, Sha256, Tag, Time,
};
pub(crate) use ids::{Channel, Hasher, ResourceId, RevisionName};
pub use json::Document;
pub(crate) use json::Numbers;
pub use keys::{PublicKey, Signature};
pub use lex::benchmark::BenchmarkReport;
pub(crate) use lex::catalog::Catalog;
pub use lex::corpus::{CorpusManifest, CorpusPublisher, SourceKind};
pub use lex::generation::{Generation, GenerationEntry};
pub(crate) use lex::model::ModelManifest;
pub use lex::receipt::{
    PreviousPointer, PublicAsset, Receipt, ReceiptSchema, StagedBlob, StagedPair,
};
pub use lex::registry::{Publisher, Registry};
pub use lex::ticket::{Ticket, TicketEntry};
pub(crate) use lex::ticket::{TicketDraft, TicketMode};
pub use manifest::{Manifest, ManifestFile};
pub(crate) use manifest::{SignedNames, Sources, sources};
pub use pointer::{ChannelPointer, IndexPointer, LegacyPointer, Pointer};
pub(crate) use private_key::PrivateKey;
pub(crate) use tree::{Tree, TreeFile};
pub(crate) use trust_roots::KeptRelease;
pub use trust_roots::{TrustRoot, TrustRoots};

use crate::error::{Code, Diagnosis, Diagnostic};

mod approval;
pub(crate) mod bucket;
pub(crate) mod canonical;
pub(crate) mod channels;
pub(crate) mod checksums;
pub(crate) mod claim;
mod dataset_schema;
pub(crate) mod difference;
pub(crate) mod dsse;
pub(crate) mod files_layout;
mod ids;
pub(crate) mod json;
pub(crate) mod key_change;
mod keys;
pub(crate) mod lex;
pub(crate) mod lex_json;
mod manifest;
pub(crate) mod model_signature;
mod pointer;
pub(crate) mod portable;
pub(crate) mod private_key;
#[cfg(test)]
mod properties;
pub(crate) mod text;
pub(crate) mod tree;
mod trust_roots;
pub(crate) mod version;

#[derive(Debug, thiserror::Error)]
pub(crate) enum DocumentError {
    #[error("it is larger than the limit of {limit} bytes")]
    TooLarge { limit: u64 },
    #[error("it is empty")]
    Empty,
    #[error("it ends in the middle of its JSON, at line {line}; the file is truncated")]
    Truncated { line: usize },
    #[error("it starts with a byte-order mark, which a signed or hashed document may not have")]
    ByteOrderMark,
    #[error("it is not text in UTF-8, or in UTF-16 with a byte-order mark")]
    NotText,
    #[error("it is not valid JSON: {0}")]
    Syntax(#[source] serde_json::Error),
    #[error("it is not a {name}: expected schema {expected}, found {found}")]
    Foreign { name: &'static str, expected: String, found: String },
    #[error("it is not a valid {name}: {problem}")]
    Shape { name: &'static str, problem: String },
    #[error("{field} {problem}")]
    Invalid { field: String, problem: String },
    #[error("{found:?} is not {expected}")]
    Malformed { expected: &'static str, found: String },
    #[error("it is not {0}")]
    NotKeyMaterial(&'static str),
}

impl DocumentError {
    fn invalid(field: impl ToString, problem: impl ToString) -> Self {
        Self::Invalid { field: field.to_string(), problem: problem.to_string() }
    }
}

impl Diagnostic for DocumentError {
    fn diagnose(&self) -> Diagnosis {
        Diagnosis::from(match self {
            Self::TooLarge { .. } => Code::DOCUMENT_TOO_LARGE,
            Self::Foreign { .. } => Code::DOCUMENT_FOREIGN,
            Self::Malformed { .. } => Code::VALUE_MALFORMED,
            _ => Code::DOCUMENT_INVALID,
        })
    }
}

/// The first value that occurs twice.
fn first_repeat<T: Ord + Clone>(values: impl IntoIterator<Item = T>) -> Option<T> {
    let mut seen = std::collections::BTreeSet::new();
    values.into_iter().find(|value| !seen.insert(value.clone()))
}
