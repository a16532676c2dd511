//! The example's benchmark hook: it searches the index by keyword and by vector, and reports.

use std::{path::PathBuf, time::Instant};

use rusqlite::{Connection, OpenFlags, OptionalExtension};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    Model,
    model::{DIMENSIONS, HEADER_BYTES, RECORD_BYTES},
};
use crate::{
    documents::{BenchmarkReport, Document, Sha256, Time, json::pretty},
    error::Result,
    fleet::stamp::Stamp,
    operate::setup::SetupError,
    system::disk,
};

#[derive(clap::Args)]
pub(crate) struct BenchmarkRequest {
    #[arg(long)]
    index: PathBuf,
    #[arg(long)]
    vectors: PathBuf,
    #[arg(long)]
    model_dir: PathBuf,
    #[arg(long)]
    cases: PathBuf,
    #[arg(long)]
    out: PathBuf,
    #[arg(long)]
    manifest_id: Sha256,
    #[arg(long)]
    now: Time,
}

/// A query, and the heading of the article that must come first.
#[derive(Serialize, Deserialize)]
struct Case {
    query: String,
    heading: String,
}

impl Document for Vec<Case> {
    const NAME: &str = "list of benchmark cases";
    const SCHEMAS: &[&str] = &[];
    const EDITED: bool = true;
}

pub(super) fn cases(unanswerable: bool) -> Vec<u8> {
    let answerable =
        [("lighthouse dusk", "Lighthouses"), ("swarm", "Bees"), ("borrowed book", "Libraries")];
    let cases = answerable.into_iter().chain(unanswerable.then_some(("dragon licence", "Dragons")));
    pretty(
        &cases
            .map(|(query, heading)| Case { query: query.to_owned(), heading: heading.to_owned() })
            .collect::<Vec<_>>(),
    )
}

/// Writes the report, and says whether its gate passed.
pub(crate) fn benchmark(request: &BenchmarkRequest) -> Result<bool> {
    let cases: Vec<Case> = disk::read_document(&request.cases)?;
    let (model, stamp) = (Model::load(&request.model_dir)?, Stamp::read(&request.index)?);
    let db = Connection::open_with_flags(&request.index, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    let vectors = fs_err::read(&request.vectors)?;
    let searchable: usize = db.query_row("SELECT count(*) FROM fts", [], |row| row.get(0))?;
    if vectors.len() != HEADER_BYTES + searchable * RECORD_BYTES {
        return Err(SetupError::Example(format!(
            "the vectors file does not have one record for each of the {searchable} articles"
        ))
        .into());
    }

    let started = Instant::now();
    let mut gate_failures = Vec::new();
    for Case { query, heading } in &cases {
        for (search, found) in [
            ("keyword", by_keyword(&db, query)?),
            ("vector", by_vector(&db, &vectors, &model.embed(query))?),
        ] {
            if found.as_ref() != Some(heading) {
                gate_failures.push(format!(
                    "the {search} search for `{query}` did not rank `{heading}` first"
                ));
            }
        }
    }
    let other = [
        ("timestamp", json!(request.now)),
        ("baseline_schema", json!("example-baseline/1")),
        ("sample_count", json!(cases.len())),
        ("query_ms", json!(started.elapsed().as_secs_f64() * 1000.0)),
    ];
    let report = BenchmarkReport {
        schema: Default::default(),
        code_commit: stamp.get("code_commit").unwrap_or_default().parse()?,
        corpus_commit: stamp.get("corpus_commit").unwrap_or_default().parse()?,
        manifest_id: request.manifest_id,
        index_bytes: fs_err::metadata(&request.index)?.len(),
        vector_bytes: vectors.len() as u64,
        activation_gate_passed: gate_failures.is_empty(),
        gate_failures,
        other: other.map(|(key, value)| (key.to_owned(), value)).into(),
    };
    disk::write(&request.out, &pretty(&report))?;
    Ok(report.activation_gate_passed)
}

fn by_keyword(db: &Connection, query: &str) -> rusqlite::Result<Option<String>> {
    let quoted: Vec<_> =
        query.split_whitespace().map(|word| format!("\"{}\"", word.replace('"', "\"\""))).collect();
    db.query_row(
        "SELECT heading FROM fts WHERE fts MATCH ? ORDER BY rank",
        [quoted.join(" ")],
        |row| row.get(0),
    )
    .optional()
}

fn by_vector(
    db: &Connection,
    vectors: &[u8],
    query: &[u8; DIMENSIONS],
) -> rusqlite::Result<Option<String>> {
    let score = |record: &[u8]| {
        record[DIMENSIONS / 8..]
            .iter()
            .zip(query)
            .map(|(&a, &b)| u32::from(a) * u32::from(b))
            .sum::<u32>()
    };
    let best = vectors[HEADER_BYTES..]
        .chunks(RECORD_BYTES)
        .map(score)
        .zip(1u32..)
        .max()
        .filter(|&(score, _)| score > 0);
    best.map(|(_, row_id)| {
        db.query_row("SELECT heading FROM fts WHERE rowid = ?", [row_id], |row| row.get(0))
    })
    .transpose()
}
