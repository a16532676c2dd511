//! The in-toto statement inside a release attestation, in the form that GitHub gives it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::invalid;
use crate::{
    documents::{Commit, Document, Repository, Sha256, dsse::STATEMENT_TYPE},
    error::{Mismatch, Result, same, same_or_absent},
};

const PREDICATE_TYPES: [&str; 2] =
    ["https://in-toto.io/attestation/release/v0.2", "https://in-toto.io/attestation/release/v0.1"];

/// What a host says that it released.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Attested {
    pub(crate) repository: Repository,
    pub(crate) repository_id: Option<String>,
    pub(crate) tag: String,
    /// What the tag's ref holds: a commit, or for an annotated tag the tag object.
    pub(crate) tag_object: Commit,
    pub(crate) assets: BTreeMap<String, Sha256>,
    /// By a timestamp authority. The embedded host has none.
    pub(crate) signed_at: Option<jiff::Timestamp>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Statement {
    #[serde(rename = "_type")]
    kind: String,
    subject: Vec<Subject>,
    predicate_type: String,
    predicate: serde_json::Value,
}

#[derive(Serialize, Deserialize)]
struct Subject {
    #[serde(skip_serializing_if = "Option::is_none")]
    uri: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    digest: BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Predicate {
    repository: Repository,
    #[serde(skip_serializing_if = "Option::is_none")]
    repository_id: Option<String>,
    tag: String,
    purl: String,
}

impl Document for Statement {
    const NAME: &str = "release statement";
    const SCHEMAS: &[&str] = &[];
    const LIMIT: u64 = super::LIMIT;
}

impl Attested {
    pub(crate) fn parse(payload: &[u8]) -> Result<Self> {
        let statement = Statement::parse(payload)?;
        same("_type", STATEMENT_TYPE, &statement.kind)?;
        if !PREDICATE_TYPES.contains(&statement.predicate_type.as_str()) {
            return Err(Mismatch::new(
                "predicateType",
                PREDICATE_TYPES[0],
                statement.predicate_type,
            )
            .into());
        }
        let predicate: Predicate =
            crate::documents::json::typed("release predicate", statement.predicate)?;
        let mut tag_object = None;
        let mut assets = BTreeMap::new();
        for Subject { uri, name, digest } in statement.subject {
            let is_new = match (name, digest.get("sha256"), digest.get("sha1")) {
                (Some(name), Some(sha256), _) => assets.insert(name, sha256.parse()?).is_none(),
                (None, _, Some(id)) | (None, Some(id), None)
                    if uri.as_ref() == Some(&predicate.purl) =>
                {
                    tag_object.replace(id.parse()?).is_none()
                }
                _ => false,
            };
            if !is_new {
                return invalid("a subject is repeated, or is neither the tag nor an asset");
            }
        }
        let Some(tag_object) = tag_object else { return invalid("no subject names the tag") };
        Ok(Self {
            repository: predicate.repository,
            repository_id: predicate.repository_id,
            tag: predicate.tag,
            tag_object,
            assets,
            signed_at: None,
        })
    }

    /// As the embedded host writes it.
    pub(crate) fn to_payload(&self) -> Vec<u8> {
        let purl = format!("pkg:generic/{}@{}", self.repository, self.tag);
        let digest =
            |algorithm: &str, value: String| BTreeMap::from([(algorithm.to_owned(), value)]);
        let algorithm = if self.tag_object.is_sha256() { "sha256" } else { "sha1" };
        let tag = Subject {
            uri: Some(purl.clone()),
            name: None,
            digest: digest(algorithm, self.tag_object.to_string()),
        };
        let assets = self.assets.iter().map(|(name, sha256)| Subject {
            uri: None,
            name: Some(name.clone()),
            digest: digest("sha256", sha256.to_string()),
        });
        let predicate = Predicate {
            repository: self.repository.clone(),
            repository_id: self.repository_id.clone(),
            tag: self.tag.clone(),
            purl,
        };
        let statement = Statement {
            kind: STATEMENT_TYPE.to_owned(),
            subject: [tag].into_iter().chain(assets).collect(),
            predicate_type: PREDICATE_TYPES[0].to_owned(),
            predicate: serde_json::json!(predicate),
        };
        serde_json::to_vec(&statement).expect("a statement has only string keys")
    }

    /// Every repository's releases have the same signer, so these two are what tell them apart.
    pub(crate) fn require_release(
        &self,
        repository: &Repository,
        tag: &str,
    ) -> Result<(), Mismatch> {
        same("the attested repository", repository, &self.repository)?;
        same("the attested tag", tag, &self.tag)
    }

    /// A repository that was deleted and made again under its name is another one.
    pub(crate) fn require_repository_id(&self, id: Option<u64>) -> Result<(), Mismatch> {
        let id = id.map(|id| id.to_string());
        same_or_absent("the attested repository id", id.as_ref(), self.repository_id.as_ref())
    }

    /// Requires exactly these names and digests.
    pub(crate) fn require_assets<'a>(
        &self,
        found: impl IntoIterator<Item = (&'a str, Sha256)>,
    ) -> Result<(), Mismatch> {
        let found: BTreeMap<_, _> = found.into_iter().collect();
        for name in self.assets.keys().map(String::as_str).chain(found.keys().copied()) {
            same_or_absent(
                format_args!("{name}, by the attestation,"),
                self.assets.get(name),
                found.get(name),
            )?;
        }
        Ok(())
    }
}
