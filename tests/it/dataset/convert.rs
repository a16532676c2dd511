//! What converts, and what `check` makes of it.

use std::{io::Write, process::Stdio};

use expect_test::expect;
use serde_json::json;

use super::{ROWS, TYPED_ROWS, TYPED_SCHEMA, gzip, zstd};
use crate::support::{Sandbox, utf16, wait_until};

#[test]
fn each_output_is_named_after_its_input() {
    let sandbox = Sandbox::new();
    sandbox.write("a.jsonl", ROWS);
    sandbox.write("b.v2.jsonl.gz", gzip(ROWS));
    sandbox.write("deep/c.JSONL.ZST", zstd(ROWS));

    sandbox.run("dataset convert a.jsonl b.v2.jsonl.gz deep/c.JSONL.ZST").exits(0).prints(expect![
        [r#"
            parquet: a.parquet
            parquet: b.v2.parquet
            parquet: deep/c.parquet
        "#]
    ]);
    let moved = sandbox.ok("dataset convert deep/c.JSONL.ZST --out-dir new/out");

    let bytes = sandbox.read("a.parquet");
    assert!(
        ["b.v2", "deep/c", "new/out/c"]
            .iter()
            .all(|it| sandbox.read(&format!("{it}.parquet")) == bytes)
    );
    let file = json!({
        "jsonl": "deep/c.JSONL.ZST", "parquet": "new/out/c.parquet", "rows": 3, "row_groups": 1, "bytes": bytes.len(),
    });
    assert_eq!(moved, json!({ "files": [file] }));
}

#[test]
fn no_output_replaces_an_input_or_another_output() {
    let sandbox = Sandbox::new();
    sandbox.write("a.jsonl", ROWS);
    sandbox.write("a.jsonl.gz", gzip(ROWS));

    sandbox.fails("dataset convert a.jsonl a.jsonl.gz", 2, "USAGE").says("a.parquet would replace");
    sandbox.fails("dataset convert a.jsonl --out ./a.jsonl", 2, "USAGE");
    sandbox.sh("mkfifo ../pipe");
    for other in ["../pipe", ".", "-"] {
        sandbox
            .fails(&format!("dataset convert a.jsonl --out {other}"), 2, "USAGE")
            .says("not a regular file");
    }

    assert_eq!(sandbox.file_names("."), "a.jsonl a.jsonl.gz");
    assert_eq!(sandbox.text("a.jsonl"), ROWS);
}

#[test]
fn standard_input_converts_even_when_it_must_be_read_twice() {
    let sandbox = Sandbox::new();
    let lexops = env!("CARGO_BIN_EXE_lexops");
    sandbox.write("rows.gz", gzip(ROWS));

    for flags in ["", "--infer"] {
        let printed = sandbox.sh(&format!("cat rows.gz | {lexops} dataset convert - {flags}"));
        assert_eq!(printed, "parquet: stdin.parquet");
        assert_eq!(sandbox.read("stdin.parquet"), sandbox.parquet_of(ROWS, flags));
    }
}

#[test]
fn files_as_people_bring_them_give_the_clean_files_bytes() {
    let sandbox = Sandbox::new();
    let clean = sandbox.parquet_of(ROWS, "");
    let (start, end) = ROWS.as_bytes().split_at(ROWS.find('è').unwrap() + 1);
    let big_endian =
        Vec::from_iter(format!("\u{FEFF}{ROWS}").encode_utf16().flat_map(u16::to_be_bytes));

    for (name, bytes) in [
        ("byte-order mark", format!("\u{FEFF}{ROWS}").into_bytes()),
        ("joined files that each had one", ROWS.replace("{\"p", "\u{FEFF}{\"p").into()),
        ("UTF-16", utf16(ROWS)),
        ("UTF-16, big-endian", big_endian),
        ("UTF-16 in gzip", gzip(utf16(ROWS))),
        ("CRLF", ROWS.replace('\n', "\r\n").into()),
        ("blank lines", format!("\n \t\n{}\r\n", ROWS.replace('\n', "\n\n")).into()),
        ("no final newline", ROWS.trim_end().into()),
        ("spaces and tabs", ROWS.replace("\":", "\" :\t").replace("}\n", " } \n ").into()),
        ("a missing key", ROWS.replace("\"num\":null,", "").into()),
        (
            "other order",
            ROWS.replace(r#""lex_id":"a","num":"1""#, r#""num":"1","lex_id":"a""#).into(),
        ),
        ("escapes", ROWS.replace('𝄞', r"\ud834\uDD1E").replace("lex_id", r"lex\u005fid").into()),
        ("gzip members that split a character", [gzip(start), gzip(""), gzip(end)].concat()),
        ("zstd frames", [zstd(start), zstd(end)].concat()),
    ] {
        assert!(sandbox.parquet_of(bytes, "") == clean, "{name}");
    }
}

#[test]
fn an_empty_file_gives_the_columns_and_no_rows() {
    let sandbox = Sandbox::new();
    let empty = sandbox.parquet_of("", "");

    assert_eq!(sandbox.ok("dataset check in.jsonl in.parquet")["rows"], 0);
    assert!(String::from_utf8_lossy(&empty).contains("attribution"));
    for bytes in [gzip(""), zstd(""), utf16(""), "\u{FEFF}\r\n".into()] {
        assert_eq!(sandbox.parquet_of(bytes, ""), empty);
    }
    sandbox.fails("dataset convert in.jsonl --infer", 1, "SCHEMA_EMPTY");
}

#[test]
fn a_row_of_exactly_64_mib_converts_and_one_byte_more_does_not() {
    let sandbox = Sandbox::new();
    let write = |extra: usize, ending: &str| {
        let text = "x".repeat((64 << 20) + extra - r#"{"text_md":""}"#.len());
        sandbox.write("annex.jsonl", format!("{{}}{ending}{{\"text_md\":\"{text}\"}}{ending}"));
    };

    for ending in ["\n", "\r\n"] {
        write(0, ending);
        assert_eq!(sandbox.ok("dataset convert annex.jsonl")["files"][0]["rows"], 2);
        write(1, ending);
        sandbox
            .fails("dataset convert annex.jsonl", 1, "ROW_TOO_LONG")
            .says("annex.jsonl: row 2: it is longer than the limit of 67108864 bytes");
    }
    sandbox.ok("dataset convert annex.jsonl --max-row-bytes 67108865");
    sandbox.ok("dataset check annex.jsonl annex.parquet --max-row-bytes 67108865");
}

#[test]
fn a_row_that_never_ends_is_refused() {
    let sandbox = Sandbox::new();
    let mut child = sandbox
        .command("dataset convert - --max-row-bytes 1000")
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    let mut pipe = child.stdin.take().unwrap();

    let taken = (0..10_000).take_while(|_| pipe.write_all(&[b'x'; 1 << 16]).is_ok()).count();

    sandbox.finish(child).exits(1).says("standard input: row 1: it is longer");
    assert!(taken < 32, "{taken} blocks of 64 KiB were read");
}

#[test]
fn a_stopped_conversion_leaves_no_output() {
    let sandbox = Sandbox::new();
    for (signal, left) in [("TERM", 0), ("KILL", 1)] {
        let mut child = sandbox.command("dataset convert -").stdin(Stdio::piped()).spawn().unwrap();
        let mut pipe = child.stdin.take().unwrap();
        let rows = (0..300_000).map(|number| format!("{{\"num\":\"{number}\"}}\n"));
        pipe.write_all(String::from_iter(rows).as_bytes()).unwrap();
        wait_until("a row group is written", || !sandbox.sh("find . -type f -size +0").is_empty());

        sandbox.sh(&format!("kill -{signal} {}", child.id()));

        assert_ne!(sandbox.finish(child).exit, Some(0));
        assert_eq!(sandbox.file_names(".").matches(".partial").count(), left);
        assert!(!sandbox.path("stdin.parquet").exists());
    }
    sandbox.parquet_of(ROWS, "");
    assert_eq!(sandbox.file_names("."), "in.jsonl in.parquet");
}

#[test]
fn a_schema_is_inferred_from_every_row_and_can_be_kept() {
    let sandbox = Sandbox::new();
    let rows = format!("{}{TYPED_ROWS}", "{\"score\":1}\n".repeat(50_000));
    let inferred = sandbox.parquet_of(&rows, "--infer");

    let schema = sandbox.run("dataset schema in.jsonl").exits(0);

    let columns = schema.json()["columns"].as_array().unwrap().clone();
    let lines = columns.iter().map(|column| format!("{} {}\n", column["name"], column["type"]));
    expect![[r#"
        "score" "float64"
        "id" "int64"
        "name" "string"
        "ok" "boolean"
        "day" "string"
        "at" "string"
        "grid" {"list":{"list":"int64"}}
        "author" {"struct":[{"name":"name","type":"string"},{"name":"tags","type":{"list":"string"}}]}
        "note" "string"
    "#]].assert_eq(&String::from_iter(lines));
    sandbox.write("columns.json", utf16(&schema.stdout));
    assert!(sandbox.parquet_of(&rows, "--schema columns.json") == inferred);
}

#[test]
fn check_names_the_first_difference() {
    let sandbox = Sandbox::new();
    sandbox.write("typed.json", TYPED_SCHEMA);
    let mut report = String::new();
    let mut differs = |jsonl: String| {
        sandbox.write("other.jsonl", jsonl);
        report +=
            &sandbox.fails("dataset check other.jsonl in.parquet", 1, "DATASET_DIFFERS").stderr;
    };

    sandbox.parquet_of(ROWS, "");
    let lines = Vec::from_iter(ROWS.split_inclusive('\n'));
    differs(ROWS.replace('€', "$"));
    differs(ROWS.replace(r#""text_md":"""#, r#""text_md":null"#));
    differs([lines[0], "\n", lines[2], lines[1]].concat());
    differs(lines[..2].concat());
    differs(format!("{ROWS}{{}}"));
    differs(ROWS.replace(r#""num":null"#, r#""extra":null"#));
    sandbox.parquet_of(TYPED_ROWS, "--schema typed.json");
    differs(TYPED_ROWS.replace("807", "806"));
    differs(TYPED_ROWS.replace("0.1", "0.10000000000000002"));
    differs(TYPED_ROWS.replace("+02:00", "Z"));
    differs(TYPED_ROWS.replace("03-21", "03-22"));
    differs(TYPED_ROWS.replace("[],null]", "null,null]"));
    differs(TYPED_ROWS.replace(r#"["a",null]"#, r#"["a"]"#));

    expect![[r#"
        error: other.jsonl: row 1: `text_md` differs at byte 14: "Règle \"une\"\n$ 𝄞" in the JSONL, and "Règle \"une\"\n€ 𝄞" in the Parquet file
        error: other.jsonl: row 2: `text_md` is null in the JSONL, and "" in the Parquet file
        error: other.jsonl: row 2 (line 3): `provision_id` differs at byte 1: "b#1" in the JSONL, and "a#2" in the Parquet file
        error: other.jsonl: row 3: the JSONL ends before this row
        error: other.jsonl: row 4: the Parquet file ends before this row
        error: other.jsonl: row 2: the Parquet file has no column `extra`
        error: other.jsonl: row 1: `id` is 9223372036854775806 in the JSONL, and 9223372036854775807 in the Parquet file
        error: other.jsonl: row 1: `score` is 0.10000000000000002 in the JSONL, and 0.1 in the Parquet file
        error: other.jsonl: row 1: `at` is "2026-08-22T06:30:00.25Z" in the JSONL, and the time 2026-08-22T04:30:00.25Z in the Parquet file
        error: other.jsonl: row 1: `day` is "1804-03-22" in the JSONL, and the date 1804-03-21 in the Parquet file
        error: other.jsonl: row 1: `grid[1]` is null in the JSONL, and a list of 0 in the Parquet file
        error: other.jsonl: row 1: `author.tags` is an array of 1 in the JSONL, and a list of 2 in the Parquet file
    "#]].assert_eq(&report);
}

#[test]
fn check_notices_a_damaged_parquet_file() {
    let sandbox = Sandbox::new();
    let mut bytes = sandbox.parquet_of(ROWS, "");
    sandbox.write("cut.parquet", &bytes[..bytes.len() - 9]);
    let text = bytes.windows(3).position(|found| found == b"une").unwrap();
    bytes[text] ^= 1;
    sandbox.write("flipped.parquet", bytes);

    for name in ["cut.parquet", "flipped.parquet", "in.jsonl"] {
        sandbox.fails(&format!("dataset check in.jsonl {name}"), 1, "PARQUET_INVALID").says(name);
    }
}
