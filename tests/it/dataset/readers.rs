//! PyArrow, DuckDB and Polars read what lexops writes, and `check` reads what they write.

use serde_json::{Value, json};

use super::{ROWS, TYPED_ROWS, TYPED_SCHEMA};
use crate::support::{Sandbox, sha256, shared};

const PEERS: [&str; 3] = ["pyarrow", "duckdb", "polars"];

struct Python(Sandbox, std::path::PathBuf);

impl Python {
    fn new() -> Option<Self> {
        Some(Self(Sandbox::new(), shared::installed("python")?.join("bin/python")))
    }

    /// Runs `tests/peers/parquet.py`, and gives the JSON that it prints.
    #[track_caller]
    fn run(&self, line: &str) -> Value {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/peers/parquet.py");
        let Self(sandbox, python) = self;
        let ran =
            sandbox.output(sandbox.program(python).arg(script).args(line.split(' '))).exits(0);
        serde_json::from_str(&ran.stdout).unwrap()
    }

    #[track_caller]
    fn reads_back(&self, jsonl: &str, parquet: &str, rows: u64) {
        let expected = json!({ "pyarrow": rows, "duckdb": rows, "polars": rows });
        assert_eq!(self.run(&format!("compare {jsonl} {parquet}")), expected);
    }
}

#[test]
fn each_peer_reads_back_every_shape_of_string_column() {
    let Some(python) = Python::new() else { return };
    let sandbox = &python.0;
    // Keys of one, two and three bytes; a column of nulls; and a second row group.
    let row = |number: u64| {
        let title = (!number.is_multiple_of(3)).then(|| format!("é{}", number % 257));
        format!("{}\n", json!({ "num": number.to_string(), "title": title, "language": "fr" }))
    };
    for (jsonl, rows) in
        [(String::new(), 0), (ROWS.to_owned(), 3), ((0..140_001).map(row).collect(), 140_001)]
    {
        sandbox.write("in.jsonl", jsonl);
        sandbox.ok("dataset convert in.jsonl");
        python.reads_back("in.jsonl", "in.parquet", rows);
    }
}

#[test]
fn each_peer_reads_back_every_type() {
    let Some(python) = Python::new() else { return };
    python.0.write("typed.json", TYPED_SCHEMA);
    python.0.parquet_of(TYPED_ROWS, "--schema typed.json");

    python.reads_back("in.jsonl", "in.parquet", 3);
}

#[test]
fn each_peer_reads_back_real_provisions() {
    let Some(python) = Python::new() else { return };
    let Some(real) = shared::data("provisions/eu-eurlex-provisions.jsonl.zst") else { return };
    let rows =
        std::io::BufReader::new(zstd::Decoder::new(fs_err::File::open(real).unwrap()).unwrap());
    let rows = std::io::BufRead::lines(rows).take(20_000).map(|row| row.unwrap() + "\n");
    python.0.write("in.jsonl", String::from_iter(rows));

    python.0.ok("dataset convert in.jsonl");

    python.reads_back("in.jsonl", "in.parquet", 20_000);
}

#[test]
fn check_reads_each_peers_file() {
    let Some(python) = Python::new() else { return };
    python.0.write("in.jsonl", ROWS);
    for peer in PEERS {
        python.run(&format!("convert {peer} in.jsonl {peer}.parquet"));
        assert_eq!(python.0.ok(&format!("dataset check in.jsonl {peer}.parquet"))["rows"], 3);
    }
}

#[test]
fn duckdb_filters_by_lex_id_without_the_other_row_groups_texts() {
    let Some(python) = Python::new() else { return };
    let sandbox = &python.0;
    let annex = |work: u8| {
        format!(
            "{}\n",
            json!({ "lex_id": format!("act-{work}"), "text_md": sha256([work]).repeat(200_000) })
        )
    };
    sandbox.write("in.jsonl", String::from_iter((1..=6).map(annex)));
    sandbox.ok("dataset convert in.jsonl");

    let layout = python.run("layout in.parquet");

    assert!(layout["longest_statistic"].as_u64().unwrap() <= 128, "{layout}");
    let (texts, mut bytes) = (layout["texts"].as_array().unwrap(), sandbox.read("in.parquet"));
    assert!(texts.len() >= 3, "{layout}");
    // Reading any text outside the last row group would now fail.
    for span in &texts[..texts.len() - 1] {
        let [start, end] = [0, 1].map(|side| span[side].as_u64().unwrap() as usize);
        bytes[start..end].fill(0xFF);
    }
    sandbox.write("in.parquet", bytes);
    assert_eq!(python.run("filter in.parquet act-6"), json!([sha256(sha256([6]).repeat(200_000))]));
}
