//! Broken input is refused by row and cause, and costs nothing that was there.

use expect_test::expect;

use super::{ROWS, TYPED_SCHEMA, gzip, zstd};
use crate::support::{Sandbox, utf16};

/// What is said of each input, none of which may touch an older output.
fn refusals(flags: &str, inputs: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    let sandbox = Sandbox::new();
    sandbox.write("typed.json", TYPED_SCHEMA);
    sandbox.write("in.parquet", "older");
    let refuse = |input| {
        sandbox.write("in.jsonl", input);
        let ran = sandbox.run(&format!("dataset convert in.jsonl --quiet {flags}")).exits(1);
        assert_eq!(sandbox.file_names("."), "in.jsonl in.parquet typed.json");
        assert_eq!((sandbox.text("in.parquet").as_str(), ran.stdout.as_str()), ("older", ""));
        ran.stderr
    };
    inputs.into_iter().map(refuse).collect()
}

#[test]
fn a_broken_row() {
    let rows: [&[u8]; 13] = [
        b"{\"title\":\"caf\xE9\"}",
        b"{\"title\":\"\xED\xA0\x80\"}",
        br#"{"title":"\ud834 alone"}"#,
        br#"{"title":"\udd1e"}"#,
        br#"{"num":null,"title":"a","num":"2"}"#,
        br#"{"titel":"a"}"#,
        br#"{"num":7}"#,
        br#"{"title":["a"]}"#,
        b"{\"title\":\"a\tb\"}",
        b"\n{\n  \"title\": \"a\"\n}",
        b"{}\r{}",
        b"{'title': 'a'}",
        b"null",
    ];
    expect![[r#"
        error: in.jsonl: row 4: it holds invalid UTF-8, or invalid UTF-16 after that byte-order mark
        error: in.jsonl: row 4: it holds invalid UTF-8, or invalid UTF-16 after that byte-order mark
        error: in.jsonl: row 4: the \u escape before byte 17 is a lone surrogate, which is not text
        error: in.jsonl: row 4: the \u escape before byte 16 is a lone surrogate, which is not text
        error: in.jsonl: row 4: the key `num` is repeated
        hint: remove one of them, since programs disagree on which one counts
        error: in.jsonl: row 4: the field `titel` is not in the schema
        hint: derive a schema with --infer, or give one with --schema FILE
        error: in.jsonl: row 4: `num` must be a string, and is the number 7
        hint: correct the value, or let --infer find a type that holds every value
        error: in.jsonl: row 4: `title` must be a string, and is an array
        hint: correct the value, or let --infer find a type that holds every value
        error: in.jsonl: row 4: it is not valid JSON at byte 12: control character (\u0000-\u001F) found while parsing a string
        error: in.jsonl: row 4 (line 5): it ends in the middle of its JSON; each row must be one whole object on one line
        error: in.jsonl: row 4: it goes on after its object, at byte 4; each row must end with LF or CRLF
        error: in.jsonl: row 4: it is not valid JSON at byte 2: key must be a string
        error: in.jsonl: row 4: it is null, and JSON Lines has one object on each line
    "#]].assert_eq(&refusals("", rows.map(|row| [ROWS.as_bytes(), row, b"\n{}\n"].concat())));
}

#[test]
fn a_file_that_is_not_json_lines() {
    let array = format!("[{}]", ROWS.trim_end().replace('\n', ","));
    let lone_surrogate = [utf16(ROWS), vec![0x34, 0xD8, b'{', 0]].concat();
    let inputs =
        [array.into_bytes(), "[\n  {}\n]\n".into(), utf16(ROWS)[2..].to_vec(), lone_surrogate];
    expect![[r#"
        error: in.jsonl: row 1: it is a JSON array, and JSON Lines has one object on each line
        hint: `jq -c '.[]'` turns an array into lines
        error: in.jsonl: row 1: it is a JSON array, and JSON Lines has one object on each line
        hint: `jq -c '.[]'` turns an array into lines
        error: in.jsonl: row 1: it holds a zero byte, so the file is not text, or is UTF-16 with no byte-order mark
        error: in.jsonl: row 4: it holds invalid UTF-8, or invalid UTF-16 after that byte-order mark
    "#]]
    .assert_eq(&refusals("", inputs));
}

#[test]
fn a_damaged_archive() {
    let flip = |mut bytes: Vec<u8>, from_end: usize| {
        let at = bytes.len() - from_end;
        bytes[at] ^= 0x10;
        bytes
    };
    let (gzip, zstd) = (gzip(ROWS), zstd(ROWS));
    let mut stored = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none());
    std::io::Write::write_all(&mut stored, ROWS.repeat(9_000).as_bytes()).unwrap();
    let mut stored = stored.finish().unwrap();
    let key = stored.windows(6).position(|found| found == b"lex_id").unwrap();
    stored[key] = b'L';

    expect![[r#"
        error: in.jsonl: row 4: the gzip archive is truncated
        hint: download or make the file again
        error: in.jsonl: row 1: the gzip archive is truncated
        hint: download or make the file again
        error: in.jsonl: row 4: the gzip archive is corrupt (corrupt gzip stream does not have a matching checksum)
        hint: download or make the file again
        error: in.jsonl: row 4: the gzip archive is corrupt (invalid gzip header)
        hint: download or make the file again
        error: in.jsonl: the gzip archive is corrupt (corrupt gzip stream does not have a matching checksum), which shows at row 1: the field `Lex_id` is not in the schema
        hint: download or make the file again
        error: in.jsonl: row 1: the zstd archive is truncated
        hint: download or make the file again
        error: in.jsonl: row 4: the zstd archive is corrupt (Unknown frame descriptor)
        hint: download or make the file again
    "#]].assert_eq(&refusals(
        "",
        [
            gzip[..gzip.len() - 1].to_vec(),
            gzip[..12].to_vec(),
            flip(gzip.clone(), 6),
            [&gzip[..], b"and then some text"].concat(),
            stored,
            zstd[..zstd.len() - 3].to_vec(),
            [&zstd[..], b"and then some text"].concat(),
        ],
    ));
}

#[test]
fn a_value_that_its_column_could_not_hold_exactly() {
    expect![[r#"
        error: in.jsonl: row 1: `id` must be an integer of 64 bits, and is the number 9223372036854775808
        hint: correct the value, or let --infer find a type that holds every value
        error: in.jsonl: row 1: `id` must be an integer of 64 bits, and is the number 1.5
        hint: correct the value, or let --infer find a type that holds every value
        error: in.jsonl: row 1: `id` must be an integer of 64 bits, and is the string "1"
        hint: correct the value, or let --infer find a type that holds every value
        error: in.jsonl: row 1: `score` must be a number that a float64 holds without rounding, and is the number 9007199254740993
        hint: correct the value, or let --infer find a type that holds every value
        error: in.jsonl: row 1: `score` must be a number that a float64 holds without rounding, and is the number 1e999
        hint: correct the value, or let --infer find a type that holds every value
        error: in.jsonl: row 1: `ok` must be true or false, and is the number 1
        hint: correct the value, or let --infer find a type that holds every value
        error: in.jsonl: row 1: `day` must be a date such as 2026-08-22, and is the string "2026-02-30"
        hint: correct the value, or let --infer find a type that holds every value
        error: in.jsonl: row 1: `day` must be a date such as 2026-08-22, and is the string "2026-08-22T10:00:00Z"
        hint: correct the value, or let --infer find a type that holds every value
        error: in.jsonl: row 1: `at` must be a time such as 2026-08-22T06:30:00Z, with an offset and in whole microseconds, and is the string "2026-08-22T06:30:00"
        hint: correct the value, or let --infer find a type that holds every value
        error: in.jsonl: row 1: `at` must be a time such as 2026-08-22T06:30:00Z, with an offset and in whole microseconds, and is the string "2026-08-22T06:30:00.0000001Z"
        hint: correct the value, or let --infer find a type that holds every value
        error: in.jsonl: row 1: `at` must be a time such as 2026-08-22T06:30:00Z, with an offset and in whole microseconds, and is the string "2016-12-31T23:59:60Z"
        hint: correct the value, or let --infer find a type that holds every value
        error: in.jsonl: row 1: `at` must be a time such as 2026-08-22T06:30:00Z, with an offset and in whole microseconds, and is the string "20161231T235960Z"
        hint: correct the value, or let --infer find a type that holds every value
        error: in.jsonl: row 1: `grid[]` must be an array, and is the number 1
        hint: correct the value, or let --infer find a type that holds every value
        error: in.jsonl: row 1: the field `author.age` is not in the schema
        hint: derive a schema with --infer, or give one with --schema FILE
        error: in.jsonl: row 1: the key `author.name` is repeated
        hint: remove one of them, since programs disagree on which one counts
        error: in.jsonl: row 1: `hash` must be an integer of 64 bits with no sign, and is the number -1
        hint: correct the value, or let --infer find a type that holds every value
        error: in.jsonl: row 1: `price` must be a number of at most 3 digits before the point and 2 after it, and is the number 1000
        hint: correct the value, or let --infer find a type that holds every value
        error: in.jsonl: row 1: `price` must be a number of at most 3 digits before the point and 2 after it, and is the number 0.001
        hint: correct the value, or let --infer find a type that holds every value
        error: in.jsonl: row 1: `counts.b[]` must be an integer of 64 bits, and is the string "2"
        hint: correct the value, or let --infer find a type that holds every value
        error: in.jsonl: row 1: the key `counts.a` is repeated
        hint: remove one of them, since programs disagree on which one counts
        error: in.jsonl: row 1: the key `any[].a.b` is repeated
        hint: remove one of them, since programs disagree on which one counts
    "#]].assert_eq(&refusals(
        "--schema typed.json",
        [
            r#"{"id":9223372036854775808}"#,
            r#"{"id":1.5}"#,
            r#"{"id":"1"}"#,
            r#"{"score":9007199254740993}"#,
            r#"{"score":1e999}"#,
            r#"{"ok":1}"#,
            r#"{"day":"2026-02-30"}"#,
            r#"{"day":"2026-08-22T10:00:00Z"}"#,
            r#"{"at":"2026-08-22T06:30:00"}"#,
            r#"{"at":"2026-08-22T06:30:00.0000001Z"}"#,
            r#"{"at":"2016-12-31T23:59:60Z"}"#,
            r#"{"at":"20161231T235960Z"}"#,
            r#"{"grid":[1]}"#,
            r#"{"author":{"age":3}}"#,
            r#"{"author":{"name":"a","name":"b"}}"#,
            r#"{"hash":-1}"#,
            r#"{"price":1000}"#,
            r#"{"price":0.001}"#,
            r#"{"counts":{"a":[1],"b":["2"]}}"#,
            r#"{"counts":{"a":null,"b":[],"\u0061":[]}}"#,
            r#"{"any":[{"a":{"b":1,"b":1}}]}"#,
        ],
    ));
}

#[test]
fn rows_beyond_the_limits() {
    let deep = format!("{{\"a\":{{\"b\":{}", "{\"c\":".repeat(100_000));
    let long = format!("{{\"a\":{}}}", "9".repeat(4_301));
    let columns = Vec::from_iter((0..1_000).map(|number| format!("\"k{number}\":1")));
    let swelling = format!("{{\"a\":[{{{}}}{}]}}", columns.join(","), ",{}".repeat(110_000));
    expect![[r#"
        error: in.jsonl: row 1: `a.b.c.c.c.c.c.c.c.c.c.c.c.c.c.c.c` nests more than 1000 levels deep
        hint: write that value as a string
        error: in.jsonl: row 1: it has a number with more than 4300 digits before its point, at byte 4307
        hint: write that value as a string
        error: in.jsonl: row 1: with the items of `a[]`, it would take more than 100663296 bytes in memory
        hint: --max-row-bytes raises the limit
    "#]].assert_eq(&refusals("--infer", [deep, long, swelling]));
}

#[test]
fn a_mistaken_schema_is_bad_usage() {
    let sandbox = Sandbox::new();
    sandbox.write("in.jsonl", ROWS);
    for (from, to, words) in [
        ("\"date\"", "\"day\"", "columns[4].type: unknown variant `day`"),
        ("\"note\"", "\"id\"", "has `id` twice"),
        ("\"tags\"", "\"name\"", "has `author.name` twice"),
        ("\"scale\": 2", "\"scale\": 6", "`price` must have a precision from 1 to 38"),
        ("\"columns\"", "\"wrapped\": true, \"columns\"", "must have one column"),
        (
            "lexops-dataset-schema/1",
            "lexops-dataset-schema/2",
            "expected schema lexops-dataset-schema/1",
        ),
    ] {
        sandbox.write("typed.json", TYPED_SCHEMA.replace(from, to));
        sandbox
            .fails("dataset convert in.jsonl --schema typed.json", 2, "SCHEMA_INVALID")
            .says(words);
    }
}

#[test]
fn the_earliest_broken_row_is_the_one_named() {
    let good = ROWS.repeat(20_000);
    let input = [good.as_bytes(), b"{\"num\":1}\n", good.as_bytes(), b"\xFF"].concat();
    for threads in ["--threads 1", "--threads 8"] {
        assert!(refusals(threads, [&input]).contains("row 60001: `num` must be a string"));
    }
}

/// A limit on the size of files stands in for the disk, since only root can mount a small one.
#[test]
fn a_write_that_fails_midway_keeps_the_older_output() {
    let sandbox = Sandbox::new();
    let older = sandbox.parquet_of(ROWS, "");
    let rows = (0..50_000).map(|number| {
        format!(
            "{{\"title\":\"{}\"}}\n",
            crate::support::sha256([number as u8, (number >> 8) as u8])
        )
    });
    sandbox.write("in.jsonl", String::from_iter(rows));

    let script = format!(
        "trap '' XFSZ; ulimit -f 100; exec {} dataset convert in.jsonl",
        env!("CARGO_BIN_EXE_lexops")
    );
    sandbox.output(sandbox.program("sh").args(["-c", &script])).exits(5).says("writing in.parquet");

    assert_eq!(sandbox.file_names("."), "in.jsonl in.parquet");
    assert_eq!(sandbox.read("in.parquet"), older);
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_is_named() {
    let full = fs_err::OpenOptions::new().write(true).open("/dev/full").unwrap();
    let error = lexops::dataset::convert(ROWS.as_bytes(), full, &Default::default()).unwrap_err();
    assert_eq!((error.code(), error.status()), ("DISK_FULL", lexops::Status::Unavailable));
    let source =
        std::error::Error::source(&error).and_then(|it| it.downcast_ref::<std::io::Error>());
    assert_eq!(source.map(std::io::Error::kind), Some(std::io::ErrorKind::StorageFull));
}
