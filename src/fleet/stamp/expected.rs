//! What a stamp must say about its sources, gathered from a ticket, flags or evidence files.

use std::collections::BTreeMap;

use super::{Stamp, StampError};
use crate::{
    documents::{CorpusManifest, Document, Generation, Sha256, Ticket, TicketEntry},
    error::{Code, Error, Result, listed},
};

/// Every stamp key that states provenance. `builder_code_commit` must equal `code_commit`.
const KEYS: [&str; 10] = [
    "collection",
    "corpus_commit",
    "code_commit",
    "articles_commit",
    "corpus_manifest_sha256",
    "ingester_code_commit",
    "deriver_code_commit",
    "deriver_tree_id",
    "profiles_sha256",
    "generation_sha256",
];

/// Expected stamp values, each with the name of what demands it.
#[derive(Clone, Default)]
pub(crate) struct Expected(BTreeMap<&'static str, (String, &'static str)>);

impl Expected {
    pub(crate) fn from_ticket(ticket: &Ticket, entry: &TicketEntry) -> Self {
        let values = [
            entry.collection.to_string(),
            entry.corpus_commit.to_string(),
            ticket.build_code_commit.to_string(),
            ticket.articles_commit.to_string(),
            entry.corpus_manifest_sha256.to_string(),
            entry.ingester_code_commit.to_string(),
            entry.deriver_code_commit.to_string(),
            entry.deriver_tree_id.to_string(),
            entry.profiles_sha256.to_string(),
            ticket.articles_generation_sha256.to_string(),
        ];
        Self(KEYS.into_iter().zip(values.map(|value| (value, "the ticket"))).collect())
    }

    /// Adds an expectation, which must agree with any earlier one for the same key.
    pub(crate) fn add(
        &mut self,
        key: &'static str,
        value: impl ToString,
        origin: &'static str,
    ) -> Result<()> {
        let value = value.to_string();
        let (known, known_origin) = self.0.entry(key).or_insert_with(|| (value.clone(), origin));
        if *known != value {
            let problem = format!("{key} is {known} by {known_origin}, but {value} by {origin}");
            return Err(StampError::Evidence(problem).into());
        }
        Ok(())
    }

    pub(crate) fn add_corpus_manifest(&mut self, bytes: &[u8]) -> Result<()> {
        const ORIGIN: &str = "the corpus manifest";
        let manifest = CorpusManifest::parse(bytes).map_err(as_evidence)?;
        self.add("collection", &manifest.publisher.id, ORIGIN)?;
        self.add("corpus_manifest_sha256", Sha256::of(bytes), ORIGIN)?;
        self.add("ingester_code_commit", &manifest.ingester_code_commit, ORIGIN)
    }

    /// The collection must be known by now, since it selects the entry.
    pub(crate) fn add_generation(&mut self, bytes: &[u8]) -> Result<()> {
        const ORIGIN: &str = "the generation file";
        let generation = Generation::parse(bytes).map_err(as_evidence)?;
        let Some((collection, _)) = self.0.get("collection") else {
            return Err(StampError::Evidence(
                "nothing says which collection is expected".to_owned(),
            )
            .into());
        };
        let entry = generation.entry(&collection.parse()?).map_err(as_evidence)?;
        self.add("corpus_commit", &entry.corpus_commit, ORIGIN)?;
        self.add("corpus_manifest_sha256", entry.corpus_manifest_sha256, ORIGIN)?;
        self.add("ingester_code_commit", &entry.ingester_code_commit, ORIGIN)?;
        self.add("deriver_code_commit", &entry.deriver_code_commit, ORIGIN)?;
        self.add("deriver_tree_id", &entry.deriver_tree_id, ORIGIN)?;
        self.add("profiles_sha256", entry.profiles_sha256, ORIGIN)?;
        self.add("generation_sha256", Sha256::of(bytes), ORIGIN)
    }

    /// An index built from articles is checked against all of its provenance, or not at all.
    pub(crate) fn require_complete(&self) -> Result<(), StampError> {
        let missing: Vec<_> = KEYS.into_iter().filter(|key| !self.0.contains_key(key)).collect();
        match missing.is_empty() {
            true => Ok(()),
            false => Err(StampError::Evidence(format!(
                "nothing says what to expect for {}",
                listed(missing)
            ))),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each stamp key with its expected value.
    pub(crate) fn rows(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let keys =
            KEYS.into_iter().map(|key| (key, key)).chain([("builder_code_commit", "code_commit")]);
        keys.filter_map(|(key, source)| Some((key, self.0.get(source)?.0.as_str())))
    }

    pub(crate) fn check(&self, stamp: &Stamp) -> Result<(), StampError> {
        match self.rows().find(|&(key, expected)| stamp.get(key) != Some(expected)) {
            Some((key, expected)) => Err(StampError::Provenance {
                key,
                expected: expected.to_owned(),
                found: stamp.get(key).unwrap_or("nothing").to_owned(),
            }),
            None => Ok(()),
        }
    }
}

fn as_evidence(error: Error) -> Error {
    error.recast(Code::STAMP_EVIDENCE)
}
