//! `lex-articles-generation/3`: which corpus and code each publisher's articles came from.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    documents::{Commit, Document, DocumentError, PublisherId, Sha256, json},
    error::{Context, Result, same},
};

constant!(GenerationSchema = "lex-articles-generation/3");

/// The `generation.json` at the root of the articles repository.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Generation {
    schema: GenerationSchema,
    /// One entry for each publisher.
    pub publishers: BTreeMap<PublisherId, GenerationEntry>,
    #[serde(flatten)]
    other: BTreeMap<String, Value>,
}

/// The inputs of one publisher's articles.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct GenerationEntry {
    /// The publisher; equal to the entry's key.
    pub collection: PublisherId,
    /// The corpus repository's name, without its owner.
    pub corpus_repository: String,
    /// The corpus.
    pub corpus_commit: Commit,
    /// The digest of the corpus's `manifest.json`.
    pub corpus_manifest_sha256: Sha256,
    /// The code that ingested the corpus.
    pub ingester_code_commit: Commit,
    /// The code that derived the articles.
    pub deriver_code_commit: Commit,
    /// The git tree of the deriver within that code.
    pub deriver_tree_id: Commit,
    /// The deriver's profiles: at least one, sorted, each once.
    pub profiles: Vec<String>,
    /// The digest of the profiles, each followed by LF.
    pub profiles_sha256: Sha256,
    #[serde(flatten)]
    pub(crate) other: BTreeMap<String, Value>,
}

impl Generation {
    pub(crate) const PATH: &str = "generation.json";

    /// The entry for `publisher`, which must be there.
    pub fn entry(&self, publisher: &PublisherId) -> Result<&GenerationEntry> {
        let missing =
            || DocumentError::invalid(format!("publishers.{publisher}"), "is missing").into();
        self.publishers.get(publisher).ok_or_else(missing)
    }

    /// The bytes that Lex writes.
    pub fn to_bytes(&self) -> Vec<u8> {
        json::pretty(self)
    }
}

impl GenerationEntry {
    pub(crate) fn digest_profiles(profiles: &[String]) -> Sha256 {
        Sha256::of((profiles.join("\n") + "\n").as_bytes())
    }

    /// Whether both must give the same files. Code outside the deriver's tree does not count.
    pub(crate) fn has_same_inputs(&self, other: &Self) -> bool {
        self.corpus_commit == other.corpus_commit
            && self.corpus_manifest_sha256 == other.corpus_manifest_sha256
            && self.deriver_tree_id == other.deriver_tree_id
            && self.profiles_sha256 == other.profiles_sha256
    }

    fn validate(&self, key: &PublisherId) -> Result<()> {
        refuse_own_commit(&self.other)?;
        same("collection", key, &self.collection)?;
        let is_profile = |name: &String| {
            (1..=128).contains(&name.len())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || "._/-".contains(c))
        };
        if self.profiles.is_empty()
            || !self.profiles.iter().all(is_profile)
            || !self.profiles.is_sorted_by(|left, right| left < right)
        {
            let problem =
                "must be one or more sorted, distinct names of letters, digits and `._/-`";
            return Err(DocumentError::invalid("profiles", problem).into());
        }
        Ok(same("profiles_sha256", &Self::digest_profiles(&self.profiles), &self.profiles_sha256)?)
    }
}

/// A file cannot know the commit that holds it, so such a member could only be stale.
fn refuse_own_commit(members: &BTreeMap<String, Value>) -> Result<(), DocumentError> {
    match members.contains_key("articles_commit") {
        true => Err(DocumentError::invalid("articles_commit", "is not allowed here")),
        false => Ok(()),
    }
}

impl Document for Generation {
    const NAME: &str = "generation file";
    const SCHEMAS: &[&str] = &["lex-articles-generation/3"];

    fn validate(&self) -> Result<()> {
        refuse_own_commit(&self.other)?;
        self.publishers
            .iter()
            .try_for_each(|(key, entry)| entry.validate(key).about(format!("publishers.{key}")))
    }
}
