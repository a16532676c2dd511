//! `lex-embedding-model/1`: the pinned revision and digests of an embedding model.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::documents::{AssetName, Commit, Document, Sha256};

constant!(pub(crate) ModelSchema = "lex-embedding-model/1");

/// The pinned revision and digests of an embedding model.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct ModelManifest {
    pub(crate) schema: ModelSchema,
    /// The model's name at its host.
    pub(crate) model_id: String,
    /// The commit of the model's repository.
    pub(crate) revision: Commit,
    /// The length of one embedding.
    pub(crate) dimensions: u32,
    /// The digest of each file, under its name in a release.
    pub(crate) files: BTreeMap<AssetName, Sha256>,
}

impl Document for ModelManifest {
    const NAME: &str = "model manifest";
    const SCHEMAS: &[&str] = &["lex-embedding-model/1"];
}
