//! What converts, and where its output goes.

use std::{io::Write, process::Stdio};

use expect_test::expect;
use serde_json::json;

use super::{ROWS, gzip, zstd};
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
    for flags in ["", "--infer"] {
        let line = format!("dataset convert - --max-row-bytes 1000 {flags}");
        let mut child = sandbox.command(&line).stdin(Stdio::piped()).spawn().unwrap();
        let mut pipe = child.stdin.take().unwrap();

        let taken = (0..10_000).take_while(|_| pipe.write_all(&[b'x'; 1 << 16]).is_ok()).count();

        sandbox.finish(child).exits(1).says("standard input: row 1: it is longer");
        assert!(taken < 32, "{taken} blocks of 64 KiB were read");
    }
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
