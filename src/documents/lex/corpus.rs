//! `lex-corpus/4`: the `manifest.json` at the root of a corpus repository.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    documents::{Commit, Document, DocumentError, PublisherId, Sha256},
    error::Result,
};

constant!(CorpusSchema = "lex-corpus/4");

/// The members of a corpus manifest that releases depend on. The application may add others.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct CorpusManifest {
    #[serde(rename = "schema")]
    _schema: CorpusSchema,
    /// Whose corpus this is.
    pub publisher: CorpusPublisher,
    /// How many works it holds, withdrawn ones excluded.
    #[serde(default)]
    pub works: u64,
    /// How many versions of them it holds.
    #[serde(default)]
    pub versions: u64,
    /// The code that ingested it.
    pub ingester_code_commit: Commit,
    /// What decided which works were ingested.
    pub source_configuration_kind: SourceKind,
    /// The digest of the scope file; absent or null for `code_only`.
    pub source_configuration_sha256: Option<Sha256>,
}

/// The `publisher` member of a corpus manifest.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct CorpusPublisher {
    /// The collection.
    pub id: PublisherId,
}

/// What decides which works a publisher's corpus holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SourceKind {
    /// The ingester's code alone.
    CodeOnly,
    /// A scope file in the code repository.
    EngineeringScope,
}

impl SourceKind {
    pub(super) fn validate(self, digest: Option<Sha256>) -> Result<(), DocumentError> {
        let problem = match (self, digest) {
            (Self::CodeOnly, Some(_)) => "must be null for code_only",
            (Self::EngineeringScope, None) => "is required for engineering_scope",
            _ => return Ok(()),
        };
        Err(DocumentError::invalid("source_configuration_sha256", problem))
    }
}

impl fmt::Display for SourceKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::CodeOnly => "code_only",
            Self::EngineeringScope => "engineering_scope",
        })
    }
}

impl CorpusManifest {
    pub(crate) const PATH: &str = "manifest.json";
}

impl Document for CorpusManifest {
    const NAME: &str = "corpus manifest";
    const SCHEMAS: &[&str] = &["lex-corpus/4"];
    // It may carry a thousand build issues, each with a long detail.
    const LIMIT: u64 = 4 << 20;

    fn validate(&self) -> Result<()> {
        Ok(self.source_configuration_kind.validate(self.source_configuration_sha256)?)
    }
}
