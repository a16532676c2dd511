//! `lex-artifacts/1`: the list of files that a signature covers.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{
    AssetName, Document, DocumentError, ManifestPath, Measure, Sha256, Time, first_repeat,
    lex_json::{self, ordinal},
};
use crate::error::Result;

constant!(ManifestSchema = "lex-artifacts/1");
constant!(Algorithm = "ECDSA-P256-SHA256");

/// A manifest and its signature.
#[derive(Clone)]
pub(crate) struct SignedNames {
    pub(crate) manifest: AssetName,
    pub(crate) signature: AssetName,
}

impl SignedNames {
    pub(crate) fn of(stem: &str) -> Self {
        let name =
            |end| format!("{stem}.manifest.{end}").parse().expect("a stem fits an asset name");
        Self { manifest: name("json"), signature: name("sig") }
    }
}

/// Where the files of a manifest came from.
pub(crate) type Sources = BTreeMap<String, String>;

/// Drops the entries that have no value.
pub(crate) fn sources<const N: usize>(entries: [(&str, Option<String>); N]) -> Sources {
    entries.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect()
}

/// A list of files with their digests, and where they came from. Its id is the digest of its bytes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Manifest {
    schema: ManifestSchema,
    algorithm: Algorithm,
    /// The trust root that signs it.
    pub key_id: String,
    /// When it was made. Lex accepts any text here, or none.
    #[serde(default)]
    pub created_at: String,
    /// The commit of the code that made the files. Lex accepts any text here, or none.
    #[serde(default)]
    pub code_commit: String,
    /// Facts about the files' origin.
    #[serde(default, serialize_with = "in_ordinal_order")]
    pub sources: BTreeMap<String, String>,
    /// At least one file, each listed once.
    pub files: Vec<ManifestFile>,
}

/// One file of a manifest.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ManifestFile {
    /// Where the file lies under the root.
    #[serde(deserialize_with = "normalized")]
    pub path: ManifestPath,
    /// A label that follows from the extension. Nothing checks it.
    #[serde(default)]
    pub kind: String,
    /// The length in bytes.
    pub size: u64,
    /// The digest.
    #[serde(deserialize_with = "Sha256::deserialize_any_case")]
    pub sha256: Sha256,
}

impl Manifest {
    /// Lists `files` in the order that Lex does.
    pub fn new(
        key_id: &str,
        created_at: Time,
        code_commit: &str,
        sources: BTreeMap<String, String>,
        files: impl IntoIterator<Item = (ManifestPath, Measure)>,
    ) -> Result<Self> {
        let mut files: Vec<_> = files
            .into_iter()
            .map(|(path, Measure { size, sha256 })| ManifestFile {
                kind: kind(&path).to_owned(),
                path,
                size,
                sha256,
            })
            .collect();
        files.sort_by(|left, right| ordinal(left.path.as_str(), right.path.as_str()));
        let manifest = Self {
            schema: ManifestSchema::Only,
            algorithm: Algorithm::Only,
            key_id: key_id.to_owned(),
            created_at: created_at.to_string(),
            code_commit: code_commit.to_owned(),
            sources,
            files,
        };
        manifest.validate()?;
        if manifest.to_bytes().len() as u64 > Self::LIMIT {
            return Err(DocumentError::invalid(
                "the manifest",
                format!("would be over {} bytes", Self::LIMIT),
            )
            .into());
        }
        Ok(manifest)
    }

    /// Calls every file a `file`. Lex's labels go by the extension, and are wrong for anyone else.
    pub(crate) fn unlabelled(mut self) -> Self {
        self.files.iter_mut().for_each(|file| file.kind = "file".to_owned());
        self
    }

    /// The bytes that Lex writes for the same inputs.
    pub fn to_bytes(&self) -> Vec<u8> {
        lex_json::strict(self)
    }

    /// The source under `key`, which must be there.
    pub(crate) fn source<T: std::str::FromStr<Err = crate::Error>>(&self, key: &str) -> Result<T> {
        let missing = || DocumentError::invalid(format!("sources.{key}"), "is missing");
        self.sources.get(key).ok_or_else(missing)?.parse()
    }
}

impl ManifestFile {
    /// The size and digest together.
    pub fn measure(&self) -> Measure {
        Measure { size: self.size, sha256: self.sha256 }
    }
}

impl Document for Manifest {
    const NAME: &str = "manifest";
    const SCHEMAS: &[&str] = &["lex-artifacts/1"];
    const LIMIT: u64 = 4 << 20;

    fn validate(&self) -> Result<()> {
        if self.files.is_empty() {
            return Err(DocumentError::invalid("files", "is empty").into());
        }
        match first_repeat(self.files.iter().map(|file| &file.path)) {
            Some(path) => {
                Err(DocumentError::invalid("files", format!("lists `{path}` twice")).into())
            }
            None => Ok(()),
        }
    }
}

fn kind(path: &ManifestPath) -> &'static str {
    let extension =
        path.as_str().rsplit_once('.').map(|(_, extension)| extension.to_ascii_lowercase());
    match extension.as_deref() {
        Some("db") => "sqlite-index",
        Some("onnx") => "embedding-model",
        Some("json") => "json",
        Some("bin") => "vectors",
        _ => "file",
    }
}

fn in_ordinal_order<S: Serializer>(
    sources: &BTreeMap<String, String>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    let mut entries: Vec<_> = sources.iter().collect();
    entries.sort_by(|left, right| ordinal(left.0, right.0));
    serializer.collect_map(entries)
}

fn normalized<'de, D: Deserializer<'de>>(parser: D) -> Result<ManifestPath, D::Error> {
    ManifestPath::normalize(&String::deserialize(parser)?).map_err(serde::de::Error::custom)
}
