//! The types that `--infer` chooses, and what it says of the unusual ones.

use expect_test::expect;
use serde_json::{Value, json};

use super::TYPED_ROWS;
use crate::support::{Sandbox, utf16};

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

/// Converts and checks the rows. Gives the types of their columns, and what was said of them.
fn inferred(rows: &str) -> String {
    let sandbox = Sandbox::new();
    let parquet = sandbox.parquet_of(rows, "--infer");
    let schema = sandbox.run("dataset schema in.jsonl").exits(0);
    sandbox.write("kept.json", &schema.stdout);
    assert!(sandbox.parquet_of(rows, "--schema kept.json") == parquet);

    let types = schema.json()["columns"].as_array().unwrap().clone();
    let types =
        Vec::from_iter(types.iter().map(|column| format!("{:.90}", column["type"].to_string())));
    format!("{}\n{}", types.join(" "), schema.stderr)
}

/// One row for each of these values of the field `n`.
fn column(values: &str) -> String {
    values.split(' ').map(|value| format!("{{\"n\":{value}}}\n")).collect()
}

#[test]
fn numbers_get_the_narrowest_type_that_changes_none() {
    let columns = [
        "-9223372036854775808 9223372036854775807",
        "7 17000000000000000123",
        "-1 17000000000000000123",
        "18446744073709551616",
        &"9".repeat(38),
        &"9".repeat(39),
        "1 0.5 NaN Infinity -Infinity -0 1e300 0.10000000000000001 0.30000000000000004",
        "0.5 9007199254740993",
        "0.1234567890123456789 -12.5e3",
        "NaN 9007199254740993",
        "1e999",
        "1e-999",
    ];
    expect![[r#"
        "int64"
        "uint64"
        warning: `n` gets the type uint64, since it has integers that are too large for an int64
        {"decimal":{"precision":38,"scale":0}}
        warning: `n` gets the type decimal, since it has integers of more than 64 bits
        {"decimal":{"precision":38,"scale":0}}
        warning: `n` gets the type decimal, since it has integers of more than 64 bits
        {"decimal":{"precision":38,"scale":0}}
        warning: `n` gets the type decimal, since it has integers of more than 64 bits
        "json"
        warning: `n` gets the type json, since it has integers of more than 38 digits
        "float64"
        {"decimal":{"precision":38,"scale":1}}
        warning: `n` gets the type decimal, since a float64 would round some of its numbers
        {"decimal":{"precision":38,"scale":19}}
        warning: `n` gets the type decimal, since a float64 would round some of its numbers
        "json"
        warning: `n` gets the type json, since neither a float64 nor a decimal holds all of its numbers
        "json"
        warning: `n` gets the type json, since neither a float64 nor a decimal holds all of its numbers
        "json"
        warning: `n` gets the type json, since neither a float64 nor a decimal holds all of its numbers
    "#]].assert_eq(&String::from_iter(columns.map(|values| inferred(&column(values)))));
}

#[test]
fn only_the_deepest_field_that_needs_it_becomes_json() {
    let nested = |levels| format!("{{\"a\":{}1{}}}", "[".repeat(levels), "]".repeat(levels));
    let rows = [
        "{\"meta\":{\"title\":\"Dune\",\"year\":1}}\n{\"meta\":{\"title\":1984}}",
        r#"{"spans":[[0,3,"PERSON"]]}"#,
        r#"{"id":1,"meta":{}}"#,
        &column(r#"[1] {"a":1} null true"#),
        &nested(16),
        &nested(17),
        &nested(999),
    ];
    expect![[r#"
        {"struct":[{"name":"title","type":"json"},{"name":"year","type":"int64"}]}
        warning: `meta.title` gets the type json, since it mixes numbers and strings
        {"list":{"list":"json"}}
        warning: `spans[][]` gets the type json, since it mixes numbers and strings
        "int64" "json"
        warning: `meta` gets the type json, since it is always an empty object
        "json"
        warning: `n` gets the type json, since it mixes booleans, arrays and objects
        {"list":{"list":{"list":{"list":{"list":{"list":{"list":{"list":{"list":{"list":{"list":{"
        {"list":{"list":{"list":{"list":{"list":{"list":{"list":{"list":{"list":{"list":{"list":{"
        warning: `a[][][][][][][][][][][][][][][][]` gets the type json, since a schema nests at most 16 levels deep
        {"list":{"list":{"list":{"list":{"list":{"list":{"list":{"list":{"list":{"list":{"list":{"
        warning: `a[][][][][][][][][][][][][][][][]` gets the type json, since a schema nests at most 16 levels deep
    "#]].assert_eq(&String::from_iter(rows.map(inferred)));
}

#[test]
fn keys_that_are_data_become_a_map() {
    let object = |keys: std::ops::Range<u32>, value: &Value| {
        Value::from_iter(keys.map(|key| (format!("k{key}"), value.clone())))
    };
    let lines = |row: &dyn Fn(u32) -> Value, count| {
        String::from_iter((0..count).map(|n| format!("{}\n", row(n))))
    };
    let (one, person) = (&json!(1), &json!({ "age": 1, "name": "a", "tags": ["b"] }));
    let rows = [
        json!({ "counts": object(0..1_001, one) }).to_string(),
        // The wide object that every row fills stays a struct.
        lines(
            &|n| json!({ "dense": object(0..500, one), "sparse": object(n..n + 1, person) }),
            300,
        ),
        json!({ "long": { "k".repeat(1_025): 1 } }).to_string(),
        lines(&|n| object(n..n + 1, person), 1_001),
        "{}\n{}".to_owned(),
    ];
    expect![[r#"
        {"map":"int64"}
        warning: `counts` gets the type map, since its keys do not fit in columns
        {"struct":[{"name":"k0","type":"int64"},{"name":"k1","type":"int64"},{"name":"k10","type": {"map":{"struct":[{"name":"age","type":"int64"},{"name":"name","type":"string"},{"name":"t
        warning: `sparse` gets the type map, since its keys do not fit in columns
        {"map":"int64"}
        warning: `long` gets the type map, since its keys do not fit in columns
        {"map":{"struct":[{"name":"age","type":"int64"},{"name":"name","type":"string"},{"name":"t
        warning: `row` gets the type map, since its keys do not fit in columns, so this one column holds each row whole
        "json"
        warning: `row` gets the type json, since it is always an empty object, so this one column holds each row whole
    "#]].assert_eq(&String::from_iter(rows.map(|rows| inferred(&rows))));
}

#[test]
fn the_json_of_convert_lists_the_fallbacks() {
    let sandbox = Sandbox::new();
    sandbox.write("a.jsonl", r#"{"a":{"b":[1]}}"#);
    sandbox.write("b.jsonl", r#"{"a":{"b":["1"]}}"#);

    let fallback =
        json!({ "field": "a.b[]", "type": "json", "reason": "it mixes numbers and strings" });
    assert_eq!(
        sandbox.ok("dataset convert a.jsonl b.jsonl --infer")["fallbacks"],
        json!([fallback])
    );
}

#[test]
fn nested_rows_give_the_same_bytes_however_they_are_spelled_or_read() {
    let sandbox = Sandbox::new();
    // Several chunks, of which only the later ones show that `seen` is a map and `any` is mixed.
    let row = |n: u32| {
        let any = if n < 5_000 { json!([n]) } else { json!({ "é": n }) };
        let seen = json!({ format!("k{}", n / 5): { format!("f{}", n % 7): n } });
        let text = "x".repeat(if n.is_multiple_of(1_000) { 400_000 } else { 10 });
        format!("{}\n", json!({ "any": any, "seen": seen, "texts": [text, null] }))
    };
    let rows = String::from_iter((0..6_000).map(row));
    let spaced = rows
        .replace("\":", "\" : ")
        .replace('é', "\\u00e9")
        .replace('x', "\\u0078")
        .replace("te\\u0078ts", "texts");

    let parquet = sandbox.parquet_of(&rows, "--infer --threads 1");

    assert!(sandbox.parquet_of(spaced, "--infer --threads 5") == parquet);
}

#[test]
fn a_tree_of_more_fields_than_are_kept_in_memory_converts() {
    let branch = |inner: String, _| format!("{{\"left\":{inner},\"right\":{inner}}}");
    let tree = (0..15).fold(r#"{"a":1,"b":2,"c":3,"d":4}"#.to_owned(), branch);

    Sandbox::new().parquet_of(tree, "--infer");
}
