//! The example's builder: a real SQLite index with full-text search and a signed stamp.

use std::path::PathBuf;

use rusqlite::{Connection, params};
use serde::Deserialize;

use super::{Model, articles};
use crate::{
    documents::{Document, PublisherId, Sha256, Ticket},
    error::Result,
    fleet::{
        stamp::{Expected, Stamp},
        ticket::entry_of,
    },
    services::signer,
    system::disk,
};

/// The least that Lex opens, and a table to search.
const SCHEMA: &str = "
    PRAGMA journal_mode = OFF;
    CREATE TABLE docs(
        key, collection, group_key, group_identifier, kind, language, valid_from, valid_to,
        valid_time_source, observed_from, withdrawn, text_available, text_public, record_sha,
        body_sha, source_uri, title, title_short, publication_date, status_note, rid, profile,
        hierarchy, domains, act_form, binding_status, consolidation_status);
    CREATE TABLE provisions(
        rid, seq INTEGER, anchor, provision_id, ptype, num, heading, path, work_title, text_sha,
        state_id, PRIMARY KEY(rid, seq));
    CREATE TABLE text_blobs(text_sha TEXT PRIMARY KEY, encoding, original_size, payload);
    CREATE TABLE lexical_states(state_id INTEGER PRIMARY KEY);
    CREATE TABLE provision_states(language, is_primary_language);
    CREATE TABLE anchor_events(language, is_primary_language);
    CREATE VIRTUAL TABLE fts USING fts5(heading, text_md);
    BEGIN;
";

/// With its rows, one padding text takes about 8 KiB.
const PADDING_BYTES: usize = 7800;

#[derive(clap::Args)]
pub(crate) struct IndexRequest {
    #[arg(long)]
    pub(crate) publisher: PublisherId,
    #[arg(long)]
    pub(crate) ticket: PathBuf,
    #[arg(long)]
    pub(crate) articles: PathBuf,
    #[arg(long)]
    pub(crate) model_dir: PathBuf,
    #[arg(long)]
    pub(crate) index: PathBuf,
    #[arg(long)]
    pub(crate) vectors: PathBuf,
    #[arg(long, default_value_t = 0)]
    pub(crate) index_mib: u32,
}

#[derive(Deserialize)]
pub(super) struct Version {
    pub(super) lex_id: String,
    title: String,
    pub(super) provisions: Vec<Provision>,
}

#[derive(Deserialize)]
pub(super) struct Provision {
    provision_id: String,
    heading: String,
    text_md: String,
}

impl Document for Version {
    const NAME: &str = "derived version";
    const SCHEMAS: &[&str] = &[];
}

pub(crate) fn build_index(request: &IndexRequest) -> Result<()> {
    let ticket: Ticket = disk::read_document(&request.ticket)?;
    let expected = Expected::from_ticket(&ticket, entry_of(&ticket, &request.publisher)?);
    let versions = articles::versions(&request.articles, &request.publisher)?;
    let texts: Vec<_> = versions
        .iter()
        .flat_map(|version| &version.provisions)
        .map(|provision| provision.text_md.as_str())
        .collect();
    disk::write(&request.vectors, &Model::load(&request.model_dir)?.vectors_file(&texts))?;

    disk::write(&request.index, b"")?;
    let db = Connection::open(&request.index)?;
    db.execute_batch(SCHEMA)?;
    for Version { lex_id, title, provisions } in &versions {
        add_document(&db, &request.publisher, lex_id, title)?;
        for (seq, provision) in provisions.iter().enumerate() {
            add_provision(&db, lex_id, seq, provision)?;
            db.execute("INSERT INTO fts VALUES (?, ?)", [&provision.heading, &provision.text_md])?;
        }
    }
    pad(&db, &request.publisher, request.index_mib)?;

    let mut stamp = Stamp::default();
    for (key, value) in
        expected.rows().chain([("schema", "lex-index/3"), ("algorithm", "ECDSA-P256-SHA256")])
    {
        stamp.set(key, value);
    }
    stamp.set("built_at", ticket.generated_at);
    stamp.set("works", versions.len());
    stamp.seal_into(&db, &signer::new_key())?;
    Ok(db.execute_batch("COMMIT")?)
}

/// Adds an annex of long texts, which are stored and stamped like any other but not searchable.
fn pad(db: &Connection, publisher: &PublisherId, mib: u32) -> Result<()> {
    let annex = format!("{publisher}:annex");
    let filler = "This paragraph is reserved. ".repeat(PADDING_BYTES / 28);
    for seq in 0..mib as usize * 128 {
        if seq == 0 {
            add_document(db, publisher, &annex, "Annex")?;
        }
        let provision = Provision {
            provision_id: format!("{annex}#{seq}"),
            heading: String::new(),
            text_md: format!("{seq}. {filler}"),
        };
        add_provision(db, &annex, seq, &provision)?;
    }
    Ok(())
}

fn add_document(
    db: &Connection,
    publisher: &PublisherId,
    key: &str,
    title: &str,
) -> rusqlite::Result<()> {
    let insert = "INSERT INTO docs(key, rid, collection, title, language, valid_from)
                  VALUES (?1, ?1 || '|en|2026-01-01', ?2, ?3, 'en', '2026-01-01')";
    db.execute(insert, [key, publisher.as_str(), title]).map(drop)
}

fn add_provision(
    db: &Connection,
    key: &str,
    seq: usize,
    provision: &Provision,
) -> rusqlite::Result<()> {
    let text = provision.text_md.as_bytes();
    let digest = Sha256::of(text).to_string();
    db.prepare_cached("INSERT INTO provisions(rid, seq, provision_id, heading, text_sha) VALUES (? || '|en|2026-01-01', ?, ?, ?, ?)")?
        .execute(params![key, seq, provision.provision_id, provision.heading, digest])?;
    db.prepare_cached("INSERT OR IGNORE INTO text_blobs VALUES (?, 'raw', ?, ?)")?
        .execute(params![digest, text.len(), text])
        .map(drop)
}
