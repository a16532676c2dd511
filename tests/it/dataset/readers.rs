//! PyArrow, DuckDB and Polars read what lexops writes, and `check` reads what they write.

use serde_json::{Value, json};

use super::{EXACT_ROWS, ROWS, TYPED_ROWS, TYPED_SCHEMA, check::refusals_of_flipped_bits, random};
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
    // Once the values are stored plain, and once they repeat enough for a dictionary.
    for times in [1, 40] {
        python.0.parquet_of([TYPED_ROWS, EXACT_ROWS].concat().repeat(times), "--schema typed.json");
        python.reads_back("in.jsonl", "in.parquet", 6 * times as u64);
    }
}

#[test]
fn each_peer_reads_back_random_rows() {
    let Some(python) = Python::new() else { return };
    let (mut files, mut rows) = (Vec::new(), 0);
    for seed in 0..if shared::is_thorough() { 60 } else { 15 } {
        python.0.write(&format!("{seed}.jsonl"), random::jsonl(seed));
        let converted = python.0.ok(&format!("dataset convert {seed}.jsonl --infer"));
        rows += converted["files"][0]["rows"].as_u64().unwrap();
        files.push(format!("{seed}.jsonl {seed}.parquet"));
    }

    let read = python.run(&format!("compare {}", files.join(" ")));

    assert_eq!(read, json!({ "pyarrow": rows, "duckdb": rows, "polars": rows }));
}

#[test]
fn each_peer_reads_back_the_samples() {
    let Some(python) = Python::new() else { return };
    let Some(data) = shared::data("jsonl") else { return };
    let (sandbox, mut files) = (&python.0, Vec::new());
    sandbox.sh(&format!("cp {}/*.json* .", data.display()));
    let inferred =
        "big-integers unsigned mixed-scalar mixed-list empty-object many-keys not-finite";
    let inferred = inferred.split(' ').map(|name| (name, "--infer"));
    for (name, flags) in inferred.chain([("end-of-time", "--schema end-of-time.schema.json")]) {
        sandbox.ok(&format!("dataset convert {name}.jsonl {flags}"));
        sandbox.ok(&format!("dataset check {name}.jsonl {name}.parquet"));
        files.push(format!("{name}.jsonl {name}.parquet"));
    }

    let read = python.run(&format!("compare {}", files.join(" ")));

    assert_eq!(read, json!({ "pyarrow": 14, "duckdb": 14, "polars": 14 }));
}

#[test]
fn no_statistic_hides_a_row_from_duckdb() {
    let Some(python) = Python::new() else { return };
    python.0.write("typed.json", TYPED_SCHEMA);
    python.0.parquet_of([TYPED_ROWS, EXACT_ROWS].concat(), "--schema typed.json");

    for condition in [
        "hash>9223372036854775807",
        "hash=0",
        "price<0",
        "price=7",
        "id<0",
        "score='NaN'::DOUBLE",
        "day<'1970-01-01'",
    ] {
        assert_eq!(python.run(&format!("count in.parquet {condition}")), 1, "{condition}");
    }
}

/// PyArrow gives none for a column in an order that it does not know, and Polars 1 refuses the file.
#[test]
fn doubles_are_in_the_order_that_every_reader_knows() {
    let Some(python) = Python::new() else { return };
    python.0.parquet_of("{\"a\":0.0,\"b\":\"x\",\"c\":NaN}\n{\"a\":2.5,\"c\":1}", "--infer");

    assert_eq!(python.run("bounds in.parquet a"), json!(["-0.0", "2.5"]));
    assert_eq!(python.run("bounds in.parquet c"), json!([]));
}

#[test]
fn check_reads_single_floats_and_a_file_with_no_columns() {
    let Some(Python(sandbox, python)) = Python::new() else { return };
    let script = "import polars as p; p.DataFrame().write_parquet('none.parquet'); \
        p.DataFrame({'f': [0.1]}, {'f': p.Float32}).write_parquet('single.parquet')";
    sandbox.output(sandbox.program(python).args(["-c", script])).exits(0);

    for (jsonl, parquet, exit) in [
        ("", "none", 0),
        ("{}", "none", 1),
        (r#"{"f":0.1}"#, "single", 0),
        (r#"{"f":0.10000000149011612}"#, "single", 0),
        (r#"{"f":0.1000000001}"#, "single", 1),
    ] {
        sandbox.write("in.jsonl", jsonl);
        sandbox.run(&format!("dataset check in.jsonl {parquet}.parquet")).exits(exit);
    }
}

/// Rows for which each peer finds types that lose nothing. Some guess at times and UUIDs.
fn ordinary_rows() -> String {
    let row = |n: u32| {
        let items =
            Vec::from_iter((0..n % 4).map(|k| json!({ "k": k, "tags": [format!("t{n}")] })));
        let row = json!({
            "id": n, "score": f64::from(n) / 7.0, "ok": n.is_multiple_of(2), "none": null,
            "uuid": format!("0b0e4c1a-1111-4222-8333-{n:012x}"),
            "day": "2026-08-22", "clock": "06:30:00",
            "local": "2026-08-22 06:30:00", "at": "2026-08-22T06:30:00Z",
            "order": (!n.is_multiple_of(5)).then(|| json!({ "items": items, "grid": [[n], [], null] })),
        });
        format!("{row}\n")
    };
    (0..600).map(row).collect()
}

#[test]
fn check_reads_what_each_peer_makes_by_default() {
    let Some(python) = Python::new() else { return };
    let sandbox = &python.0;
    sandbox.write("in.jsonl", ordinary_rows());
    sandbox.write("other.jsonl", ordinary_rows().replace("t599", "t598"));
    for peer in PEERS {
        python.run(&format!("infer {peer} in.jsonl {peer}.parquet"));
        assert_eq!(sandbox.ok(&format!("dataset check in.jsonl {peer}.parquet"))["rows"], 600);
        let line = format!("dataset check other.jsonl {peer}.parquet");
        sandbox.fails(&line, 1, "DATASET_DIFFERS").says("row 600: `order.items[0].tags[0]`");
    }

    // DuckDB makes a map of the first, and JSON with its own spelling of the second.
    let row = |n| {
        format!("{{\"seen\": {{\"k{n}\": 1}}, \"any\": [{n}, \"\\u00e9\", {{\"b\": 1.50}}]}}\n")
    };
    sandbox.write("odd.jsonl", String::from_iter((0..600).map(row)));
    python.run("infer duckdb odd.jsonl odd.parquet");
    sandbox.ok("dataset check odd.jsonl odd.parquet");
}

#[test]
fn check_reads_other_codecs_pages_and_encodings() {
    let Some(python) = Python::new() else { return };
    let (sandbox, rows) = (&python.0, [TYPED_ROWS, EXACT_ROWS].concat().repeat(200));
    sandbox.write("typed.json", TYPED_SCHEMA);
    sandbox.parquet_of(&rows, "--schema typed.json");

    for settings in [
        json!({ "compression": "gzip", "row_group_size": 250, "store_decimal_as_integer": true }),
        json!({ "compression": "lz4", "data_page_size": 64, "write_batch_size": 7 }),
        json!({ "data_page_version": "2.0", "use_dictionary": false, "write_page_checksum": true }),
        json!({ "use_deprecated_int96_timestamps": true, "use_compliant_nested_type": false }),
    ] {
        python.run(&format!("rewrite in.parquet other.parquet {settings}"));
        assert_eq!(sandbox.ok("dataset check in.jsonl other.parquet")["rows"], 1_200, "{settings}");
    }
}

#[test]
fn no_flipped_bit_of_another_writers_file_makes_check_panic() {
    let Some(python) = Python::new() else { return };
    let (sandbox, rows) = (&python.0, [TYPED_ROWS, EXACT_ROWS].concat().repeat(3));
    sandbox.write("typed.json", TYPED_SCHEMA);
    sandbox.parquet_of(&rows, "--schema typed.json");

    // With no compression there is no checksum, so the damage reaches the decoders.
    for version in ["1.0", "2.0"] {
        let settings = json!({
            "compression": "none", "data_page_version": version, "use_dictionary": version == "1.0",
            "store_schema": false, "write_statistics": false,
        });
        python.run(&format!("rewrite in.parquet other.parquet {settings}"));
        assert!(refusals_of_flipped_bits(sandbox, &rows, &sandbox.read("other.parquet")) > 500);
    }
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
