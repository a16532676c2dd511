//! What `dataset check` takes for the same rows, and what it says of other ones.

use expect_test::expect;

use super::{EXACT_ROWS, ROWS, TYPED_ROWS, TYPED_SCHEMA};
use crate::support::{Sandbox, shared};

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
    differs(TYPED_ROWS.replace("0.1", "0.10000000000000000001"));
    sandbox.parquet_of(EXACT_ROWS, "--schema typed.json");
    differs(EXACT_ROWS.replace("18446744073709551615", "-1"));
    differs(EXACT_ROWS.replace("999.99", "999.991"));
    differs(EXACT_ROWS.replace(r#","":null"#, ""));
    differs(EXACT_ROWS.replace(r#""counts":{}"#, r#""counts":{"c":null}"#));
    differs(EXACT_ROWS.replace("[1,null]", "[1,null,2]"));
    differs(EXACT_ROWS.replace(r#""a":{}"#, r#""a":{"b":null}"#));
    differs(EXACT_ROWS.replace("9012345,", "9012346,"));
    differs(EXACT_ROWS.replace("NaN", "null"));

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
        error: other.jsonl: row 1: `score` is 0.10000000000000000001 in the JSONL, and 0.1 in the Parquet file
        error: other.jsonl: row 1: `hash` is -1 in the JSONL, and 18446744073709551615 in the Parquet file
        error: other.jsonl: row 1: `price` is -999.991 in the JSONL, and -999.99 in the Parquet file
        error: other.jsonl: row 1: `counts.` is left out in the JSONL, and a key of the map in the Parquet file
        error: other.jsonl: row 2: `counts.c` is a key of the object in the JSONL, and left out in the Parquet file
        error: other.jsonl: row 1: `counts.b` is an array of 3 in the JSONL, and a list of 2 in the Parquet file
        error: other.jsonl: row 1: `any` differs at byte 28: ".50,\"é\",null],\"a\":{\"b\":null}}" in the JSONL, and ".50,\"é\",null],\"a\":{}}" in the Parquet file
        error: other.jsonl: row 3: `any` differs at byte 45: "567890123456789012346" in the JSONL, and "567890123456789012345" in the Parquet file
        error: other.jsonl: row 2: `score` is null in the JSONL, and NaN in the Parquet file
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

#[test]
fn the_same_values_may_be_spelled_otherwise() {
    let sandbox = Sandbox::new();
    sandbox.write("typed.json", TYPED_SCHEMA);
    sandbox.parquet_of(EXACT_ROWS, "--schema typed.json");

    for (from, to) in [
        (r#""b":[1,null],"a":[]"#, r#""a":[], "\u0062":[1,null]"#),
        (r#"{"z":[1.50,"\u00e9",null],"a":{}}"#, r#"{ "a": { }, "z": [15e-1, "é", null] }"#),
        (r#""hash":0"#, r#""hash":0.0"#),
        (r#""price":7"#, r#""price":7.000"#),
        ("9999-12-31T23:59:59Z", "9999-12-31T22:59:59-01:00"),
    ] {
        assert!(EXACT_ROWS.contains(from));
        sandbox.write("other.jsonl", EXACT_ROWS.replace(from, to));
        sandbox.ok("dataset check other.jsonl in.parquet");
    }
}

#[test]
fn a_schema_that_asks_for_doubles_still_gets_the_nearest_ones() {
    let sandbox = Sandbox::new();
    sandbox.write("typed.json", TYPED_SCHEMA);
    sandbox.parquet_of(r#"{"score":0.1234567890123456789012}"#, "--schema typed.json");

    sandbox.write("nearest.jsonl", r#"{"score":0.12345678901234568}"#);
    sandbox.ok("dataset check nearest.jsonl in.parquet");
    sandbox.write("next.jsonl", r#"{"score":0.12345678901234569}"#);
    sandbox.fails("dataset check next.jsonl in.parquet", 1, "DATASET_DIFFERS");
}

#[test]
fn a_repeated_key_is_refused_wherever_it_is() {
    let sandbox = Sandbox::new();
    sandbox.write("typed.json", TYPED_SCHEMA);
    sandbox.parquet_of(EXACT_ROWS, "--schema typed.json");

    for (member, path) in
        [(r#""hash":0"#, "hash"), (r#""a":[]"#, "counts.a"), (r#""a":{}"#, "any.a")]
    {
        sandbox.write("twice.jsonl", EXACT_ROWS.replace(member, &format!("{member},{member}")));
        let refused = sandbox.fails("dataset check twice.jsonl in.parquet", 1, "ROW_INVALID");
        refused.says(&format!("the key `{path}` is repeated"));
    }
}

#[test]
fn the_samples_of_other_writers_hold_their_rows() {
    let Some(data) = shared::data("jsonl") else { return };
    for (jsonl, parquet) in
        [("plain", "plain.duckdb"), ("plain", "plain.pyarrow"), ("uuid", "uuid"), ("map", "map")]
    {
        let data = data.display();
        Sandbox::new().ok(&format!("dataset check {data}/{jsonl}.jsonl {data}/{parquet}.parquet"));
    }
}

/// Flips bits of a Parquet file, one at a time. Gives how many of those `check` refused.
pub(super) fn refusals_of_flipped_bits(sandbox: &Sandbox, jsonl: &str, parquet: &[u8]) -> usize {
    let (rng, mut options) =
        (&mut fastrand::Rng::with_seed(1), lexops::dataset::Options::default());
    options.threads = std::num::NonZeroUsize::MIN;
    let mut is_refused = |_: &usize| {
        let mut flipped = parquet.to_vec();
        flipped[rng.usize(..parquet.len())] ^= 1 << rng.u8(..8);
        sandbox.write("flipped.parquet", flipped);
        let checked =
            lexops::dataset::check(jsonl.as_bytes(), &sandbox.path("flipped.parquet"), &options);
        let codes = ["PARQUET_INVALID", "DATASET_DIFFERS"];
        checked.inspect_err(|error| assert!(codes.contains(&error.code()), "{error}")).is_err()
    };
    (0..1_500).filter(&mut is_refused).count()
}

#[test]
fn no_flipped_bit_makes_check_panic() {
    let (sandbox, rows) = (Sandbox::new(), [TYPED_ROWS, EXACT_ROWS].concat().repeat(3));
    sandbox.write("typed.json", TYPED_SCHEMA);
    let parquet = sandbox.parquet_of(&rows, "--schema typed.json");

    // The others are in statistics, and in other bytes that hold no value.
    assert!(refusals_of_flipped_bits(&sandbox, &rows, &parquet) > 750);
}
