//! `dataset convert`, `check` and `export`, and `publish dataset`.

mod check;
mod convert;
mod export;
mod infer;
mod publish;
mod random;
mod readers;
mod refusals;

use std::io::{Read, Write};

use crate::support::Sandbox;

/// Three provisions, of which two share a text.
const ROWS: &str = r#"{"provision_id":"a#1","lex_id":"a","num":"1","text_md":"Règle \"une\"\n€ 𝄞"}
{"provision_id":"a#2","lex_id":"a","num":null,"text_md":""}
{"provision_id":"b#1","lex_id":"b","num":"1","text_md":"Règle \"une\"\n€ 𝄞"}
"#;

const TYPED_SCHEMA: &str = r#"{"schema": "lexops-dataset-schema/1", "columns": [
    {"name": "id", "type": "int64"},
    {"name": "name", "type": "string"},
    {"name": "score", "type": "float64"},
    {"name": "ok", "type": "boolean"},
    {"name": "day", "type": "date"},
    {"name": "at", "type": "timestamp"},
    {"name": "grid", "type": {"list": {"list": "int64"}}},
    {"name": "author", "type": {"struct": [
        {"name": "name", "type": "string"},
        {"name": "tags", "type": {"list": "string"}}
    ]}},
    {"name": "note", "type": "string"},
    {"name": "hash", "type": "uint64"},
    {"name": "price", "type": {"decimal": {"precision": 5, "scale": 2}}},
    {"name": "counts", "type": {"map": {"list": "int64"}}},
    {"name": "any", "type": "json"}
]}"#;

const TYPED_ROWS: &str = r#"{"id":9223372036854775807,"name":"é","score":0.1,"ok":true,"day":"1804-03-21","at":"2026-08-22T06:30:00.25+02:00","grid":[[1,null],[],null],"author":{"name":"x","tags":["a",null]},"note":"last"}
{}
{"id":-1,"score":3,"ok":false,"grid":[],"author":{"tags":[]},"note":null}
"#;

/// For the last four columns of that schema.
const EXACT_ROWS: &str = r#"{"hash":18446744073709551615,"price":-999.99,"counts":{"b":[1,null],"a":[],"":null},"any":{"z":[1.50,"\u00e9",null],"a":{}}}
{"hash":0,"price":15e-1,"counts":{},"any":"text","score":NaN,"at":"9999-12-31T23:59:59Z"}
{"price":7,"counts":null,"any":123456789012345678901234567890123456789012345,"score":-Infinity}
"#;

fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

/// Takes only the first member, as the strictest readers do.
fn gunzip(bytes: &[u8]) -> String {
    let mut text = String::new();
    flate2::read::GzDecoder::new(bytes).read_to_string(&mut text).unwrap();
    text
}

fn zstd(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    zstd::encode_all(bytes.as_ref(), 1).unwrap()
}

impl Sandbox {
    /// Converts and checks these bytes, and gives the Parquet file.
    #[track_caller]
    fn parquet_of(&self, jsonl: impl AsRef<[u8]>, flags: &str) -> Vec<u8> {
        self.write("in.jsonl", jsonl);
        self.ok(&format!("dataset convert in.jsonl {flags}"));
        self.ok("dataset check in.jsonl in.parquet");
        self.read("in.parquet")
    }

    /// Hidden ones too.
    fn file_names(&self, folder: &str) -> String {
        self.sh(&format!("ls -A {folder} | xargs"))
    }
}
