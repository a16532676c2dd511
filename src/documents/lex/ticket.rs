//! `lex-index-build-queue/2`: the exact sources from which indexes are to be built.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    documents::{
        Canonical, Commit, Document, DocumentError, PublisherId, Repository, Sha256, SourceKind,
        Time, json,
    },
    error::{Context, Result, same},
};

const SCHEMA: &str = "lex-index-build-queue/2";
constant!(pub(crate) TicketSchema = "lex-index-build-queue/2");

/// Where the indexes of a ticket are built.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum TicketMode {
    /// By a builder, who stages them. Only this kind can be published.
    Prebuilt,
    /// By the nightly run of Lex's former scripts.
    Hosted,
}

/// A request to build indexes, named by the digest of what it asks for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Ticket {
    schema: TicketSchema,
    pub(crate) mode: TicketMode,
    /// The code that builds the indexes.
    pub build_code_commit: Commit,
    /// The derived articles.
    pub articles_commit: Commit,
    /// The digest of `generation.json` at that commit.
    pub articles_generation_sha256: Sha256,
    /// One entry for each publisher, sorted by collection.
    pub entries: Vec<TicketEntry>,
    /// The digest of the ticket without this member and `generated_at`, in canonical JSON.
    pub ticket_id: Sha256,
    /// The time that every document of the release carries.
    pub generated_at: Time,
}

/// One publisher's sources.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct TicketEntry {
    /// The publisher.
    pub collection: PublisherId,
    /// Where its corpus, and its releases, live.
    pub corpus_repo: Repository,
    /// The corpus.
    pub corpus_commit: Commit,
    /// The digest of `manifest.json` at that commit.
    pub corpus_manifest_sha256: Sha256,
    /// The code that ingested the corpus.
    pub ingester_code_commit: Commit,
    /// The code that derived the articles.
    pub deriver_code_commit: Commit,
    /// The git tree of the deriver within that code.
    pub deriver_tree_id: Commit,
    /// The digest of the profiles that the deriver used.
    pub profiles_sha256: Sha256,
    /// What decides which works are ingested.
    pub source_configuration_kind: SourceKind,
    /// The digest of the scope file; null for `code_only`.
    #[serde(deserialize_with = "Option::deserialize")]
    pub source_configuration_sha256: Option<Sha256>,
}

/// A ticket before it is sealed. A sealed one reads as a draft too, and gets its id anew.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct TicketDraft {
    pub(crate) schema: TicketSchema,
    pub(crate) mode: TicketMode,
    pub(crate) build_code_commit: Commit,
    pub(crate) articles_commit: Commit,
    pub(crate) articles_generation_sha256: Sha256,
    pub(crate) entries: Vec<TicketEntry>,
    #[serde(default, skip_serializing, rename = "ticket_id")]
    pub(crate) _stale_id: Option<String>,
    #[serde(default, skip_serializing)]
    pub(crate) generated_at: Option<Time>,
}

impl TicketDraft {
    pub(crate) fn seal(mut self, generated_at: Time) -> Result<Ticket> {
        self.entries.sort_by(|left, right| left.collection.cmp(&right.collection));
        let ticket = Ticket {
            ticket_id: Canonical::of(&self)?.digest(),
            schema: self.schema,
            mode: self.mode,
            build_code_commit: self.build_code_commit,
            articles_commit: self.articles_commit,
            articles_generation_sha256: self.articles_generation_sha256,
            entries: self.entries,
            generated_at,
        };
        ticket.validate()?;
        Ok(ticket)
    }
}

impl Ticket {
    /// The entry for `publisher`, if the ticket names it.
    pub fn entry(&self, publisher: &PublisherId) -> Option<&TicketEntry> {
        self.entries.iter().find(|entry| entry.collection == *publisher)
    }

    /// The bytes of `status/index-queue.json`.
    pub fn to_bytes(&self) -> Vec<u8> {
        json::pretty(self)
    }

    fn content_id(&self) -> Result<Sha256> {
        let mut content = serde_json::json!(self);
        if let Some(members) = content.as_object_mut() {
            members.remove("ticket_id");
            members.remove("generated_at");
        }
        Ok(Canonical::of(&content)?.digest())
    }
}

impl Document for Ticket {
    const NAME: &str = "ticket";
    const SCHEMAS: &[&str] = &[SCHEMA];
    // Its id covers its values and not its bytes, so a copy saved by a shell is the same ticket.
    const EDITED: bool = true;

    fn validate(&self) -> Result<()> {
        if self.entries.is_empty() {
            return Err(DocumentError::invalid("entries", "is empty").into());
        }
        if !self.entries.is_sorted_by(|left, right| left.collection < right.collection) {
            return Err(DocumentError::invalid(
                "entries",
                "must be sorted by collection, each once",
            )
            .into());
        }
        let ids = self.entries.iter().flat_map(|it| {
            [
                &it.corpus_commit,
                &it.ingester_code_commit,
                &it.deriver_code_commit,
                &it.deriver_tree_id,
            ]
        });
        if let Some(id) =
            ids.chain([&self.build_code_commit, &self.articles_commit]).find(|id| id.is_sha256())
        {
            let problem = "has 64 digits, and a ticket takes only git's SHA-1 ids, of 40";
            return Err(DocumentError::invalid(id, problem).into());
        }
        for entry in &self.entries {
            entry
                .source_configuration_kind
                .validate(entry.source_configuration_sha256)
                .about(&entry.collection)?;
        }
        same("ticket_id", &self.content_id()?, &self.ticket_id)
            .or_hint("the ticket was changed after it was sealed; `lexops ticket seal` gives a changed ticket its own id")
    }
}

impl Document for TicketDraft {
    const NAME: &str = "ticket";
    const SCHEMAS: &[&str] = &[SCHEMA];
    const EDITED: bool = true;
}
