use std::{fmt::Write as _, io, num::NonZeroUsize};

use fastrand::Rng;
use serde_json::{Map, Value};

use super::{fuzz::rows_of, *};
use crate::documents::{Document, Sha256, json};

const NAMES: [&str; 4] = ["id", "text", "te", "é\"x"];

fn options() -> Options {
    let columns = NAMES.map(|name| serde_json::json!({ "name": name, "type": "string" }));
    let schema = serde_json::json!({ "schema": "lexops-dataset-schema/1", "columns": columns });
    Options {
        schema: DatasetSchema::parse(schema.to_string().as_bytes()).unwrap(),
        ..Options::default()
    }
}

/// A JSON string in any of its spellings.
fn string(rng: &mut Rng) -> String {
    let mut out = String::from('"');
    for _ in 0..rng.usize(..12) {
        let character = match rng.u8(..4) {
            0 => rng.choice("\"\\/\n\r\t\u{8}\u{C}\0{}[]:,".chars().collect::<Vec<_>>()).unwrap(),
            1 => rng.char(..),
            _ => rng.alphanumeric(),
        };
        match rng.u8(..6) {
            0 => character
                .encode_utf16(&mut [0; 2])
                .iter()
                .for_each(|unit| write!(out, "\\u{unit:04X}").unwrap()),
            1 => character
                .encode_utf16(&mut [0; 2])
                .iter()
                .for_each(|unit| write!(out, "\\u{unit:04x}").unwrap()),
            2 if character == '/' => out.push_str("\\/"),
            _ => {
                let quoted = Value::from(character.to_string()).to_string();
                out.push_str(&quoted[1..quoted.len() - 1]);
            }
        }
    }
    out + "\""
}

fn row(rng: &mut Rng) -> String {
    let mut names = NAMES;
    rng.shuffle(&mut names);
    let (count, space) = (rng.usize(..=NAMES.len()), [" ", "", ""][rng.usize(..3)]);
    let member = |name: &&str| {
        let value = if rng.u8(..5) == 0 { "null".to_owned() } else { string(rng) };
        format!("{space}{}{space}:{space}{value}{space}", Value::from(*name))
    };
    format!("{{{}}}", Vec::from_iter(names[..count].iter().map(member)).join(","))
}

/// Most of these are no longer JSON, and some still are.
fn damage(rng: &mut Rng, row: &str) -> String {
    const PIECES: [&str; 18] = [
        "",
        "\"",
        "\\",
        "\\u",
        "\\ud800",
        "\\udc00",
        "\\u+123",
        "\\x",
        ",",
        ":",
        "}",
        "{",
        "null",
        "1",
        "\t",
        "\u{C}",
        " ",
        "\"id\":null,",
    ];
    let from = row.floor_char_boundary(rng.usize(..=row.len()));
    let to = row.ceil_char_boundary((from + rng.usize(..3)).min(row.len()));
    [&row[..from], rng.choice(PIECES).unwrap(), &row[to..]].concat()
}

type Row = Vec<Option<Vec<u8>>>;

fn by_serde_json(row: &str) -> Option<Row> {
    let Value::Object(mut object) =
        json::value(row.trim_ascii().as_bytes(), json::Numbers::Any).ok()?
    else {
        return None;
    };
    let text = |name| match object.remove(name).unwrap_or_default() {
        Value::String(text) => Some(Some(text.into_bytes())),
        other => other.is_null().then_some(None),
    };
    let row: Option<Row> = NAMES.map(text).into_iter().collect();
    row.filter(|_| object == Map::new())
}

#[test]
fn both_paths_agree_with_serde_json() {
    let (options, mut refused) = (options(), 0);
    for seed in 0..6_000 {
        let rng = &mut Rng::with_seed(seed);
        let mut rows = Vec::from_iter((0..3).map(|_| row(rng)));
        if rng.bool() {
            rows[1] = rows[0].clone();
        }
        let is_damaged = rng.bool();
        if is_damaged {
            rows[1] = damage(rng, &rows[1]);
        }
        rows.retain(|row| !row.trim_ascii().is_empty());
        let (text, expected) =
            (rows.join("\n") + "\n", rows.iter().map(|row| by_serde_json(row)).collect());
        let chunk =
            lines::read(text.as_bytes(), &options, |mut chunks| chunks.next().unwrap()).unwrap();

        let fast = flat::parse(&chunk, options.schema.columns()).as_ref().map(rows_of);
        let general = columns::parse(&chunk, &Layout::new(&options.schema), &options)
            .ok()
            .as_ref()
            .map(rows_of);

        assert_eq!(general, expected, "seed {seed}: {text}");
        assert!(fast == general || (is_damaged && fast.is_none()), "seed {seed}: {text}");
        refused += u32::from(general.is_none());
    }
    assert!((1_000..2_900).contains(&refused), "{refused} were refused");
}

fn parquet(jsonl: impl Read + Send, threads: usize) -> (Vec<u8>, Converted) {
    let (mut bytes, threads) = (Vec::new(), NonZeroUsize::new(threads).unwrap());
    let converted = convert(jsonl, &mut bytes, &Options { threads, ..options() }).unwrap();
    (bytes, converted)
}

#[test]
fn the_bytes_do_not_depend_on_threads() {
    let rng = &mut Rng::with_seed(1);
    let jsonl = Vec::from_iter((0..500).map(|_| row(rng) + "\n")).concat().repeat(600);

    let (bytes, converted) = parquet(jsonl.as_bytes(), 1);

    assert_eq!((converted.rows, converted.row_groups), (300_000, 3));
    assert!([2, 7].into_iter().all(|threads| parquet(jsonl.as_bytes(), threads).0 == bytes));
}

/// A pipe may end a read in the middle of a character, or of a byte-order mark.
#[test]
fn the_bytes_do_not_depend_on_how_reads_are_cut() {
    struct Trickle<'a>(&'a [u8]);
    impl Read for Trickle<'_> {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            self.0.by_ref().take(1).read(buffer)
        }
    }
    let jsonl = "\u{FEFF}{\"text\":\"é𝄞€\"}\n{\"id\":\"𝄞𝄞\"}";
    let utf16 = Vec::from_iter(jsonl.encode_utf16().flat_map(u16::to_be_bytes));

    let whole = parquet(jsonl.as_bytes(), 1);

    assert_eq!(whole.1.rows, 2);
    assert_eq!(parquet(Trickle(jsonl.as_bytes()), 1), whole);
    assert_eq!(parquet(Trickle(&utf16), 1), whole);
}

/// If a new version of a crate changes this, the release notes must say so: a dataset that is half
/// uploaded will get a new draft, and an earlier one can no longer be reproduced byte for byte.
#[test]
fn the_bytes_are_the_same_on_every_machine() {
    let jsonl = Vec::from_iter(
        (0..2_000).map(|n| format!("{{\"id\":\"{n}\",\"text\":\"{}\"}}\n", n * n % 97)),
    );
    let digest = Sha256::of(&parquet(jsonl.concat().as_bytes(), 2).0).to_string();
    expect_test::expect!["09ed368bd7ee1439eaff85d03ee6b721ab0acae849ef4a77b50a596979faf89c"]
        .assert_eq(&digest);
}
