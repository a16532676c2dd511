//! `stamp verify`, against the results of Lex's own program and against files that mean harm.

use std::collections::BTreeMap;

use rusqlite::Connection;

use crate::support::{Example, Sandbox, read_json, shared, text};

#[test]
fn every_stamp_case_gets_lexs_verdict() {
    let Some(data) = shared::data("lex/tiny-index") else { return };
    let (ticket, cases) =
        (read_json(data.join("ticket.json")), read_json(data.join("stamp-cases.json")));
    assert_eq!(cases.as_array().unwrap().len(), 40);
    let [manifest, generation] = ["lu-legilux/corpus-manifest.json", "generation.json"]
        .map(|name| data.join(name).display().to_string());
    for case in cases.as_array().unwrap() {
        let sandbox = Sandbox::new();
        sandbox.write(
            "index.db",
            fs_err::read(data.join("lu-legilux/release/index-lu-legilux.db")).unwrap(),
        );
        for statement in case["sql"].as_array().unwrap() {
            Connection::open(sandbox.path("index.db"))
                .unwrap()
                .execute_batch(text(statement))
                .unwrap();
        }
        let mut flags = BTreeMap::from([
            ("--expected-collection", "lu-legilux"),
            ("--expected-corpus-commit", text(&ticket["entries"][1]["corpus_commit"])),
            ("--expected-code-commit", text(&ticket["build_code_commit"])),
            ("--expected-articles-commit", text(&ticket["articles_commit"])),
            ("--corpus-manifest", &manifest),
            ("--articles-generation", &generation),
        ]);
        flags.extend(
            case["flags"]
                .as_object()
                .into_iter()
                .flatten()
                .map(|(flag, value)| (flag.as_str(), text(value))),
        );
        let ran = sandbox.output(
            sandbox
                .command("stamp verify --json --db index.db")
                .args(flags.into_iter().flat_map(<[_; 2]>::from)),
        );

        let expected: &[&str] = match case["exit"].as_u64().unwrap() {
            0 => &[""],
            3 => &["STAMP_SIGNATURE"],
            4 => &["STAMP_CONTENT"],
            5 => &["STAMP_PROVENANCE"],
            _ => &["STAMP_MALFORMED", "STAMP_EVIDENCE"],
        };
        assert!(
            expected.contains(&ran.json()["error"]["code"].as_str().unwrap_or("")),
            "{}: {}",
            case["name"],
            ran.stdout
        );
        ran.exits((case["exit"] != 0).into());
    }
}

#[test]
fn provenance_is_checked_whole_or_not_at_all() {
    let example = Example::new();
    example
        .run("stamp verify --db build/index-alpha.db")
        .exits(0)
        .says("provenance was not checked");
    let stamp = &example.ok("stamp verify --db build/index-alpha.db")["stamp"];
    let flag = |key: &str| format!(" --expected-{} {}", key.replace('_', "-"), text(&stamp[key]));
    let mut line = format!("stamp verify --db build/index-alpha.db{}", flag("articles_commit"));
    example.fails(&line, 1, "STAMP_EVIDENCE").says("collection, corpus_commit");

    let keys = "collection corpus_commit code_commit corpus_manifest_sha256 ingester_code_commit deriver_code_commit \
                deriver_tree_id generation_sha256 profiles_sha256";
    line.extend(keys.split_whitespace().map(flag));
    assert_eq!(example.ok(&line)["checked"].as_array().unwrap().len(), 11);
}

#[test]
fn a_damaged_or_hostile_file_is_refused_and_runs_nothing() {
    let example = Example::new();
    let index = example.read("build/index-alpha.db");
    let refused = |words: &str| {
        drop(example.fails("stamp verify --db odd.db", 1, "STAMP_MALFORMED").says(words))
    };
    for (bytes, words) in [
        (&b""[..], "not a SQLite database"),
        (b"PK\x03\x04 an archive", "not a SQLite database"),
        (&index[..index.len() / 2], "malformed"),
    ] {
        example.write("odd.db", bytes);
        refused(words);
    }
    let endless =
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i k, i v FROM n";
    for (sql, words) in [
        (
            format!("DROP TABLE stamp; CREATE VIEW stamp AS {endless}"),
            "`stamp` is not an ordinary table",
        ),
        (
            "DROP TABLE stamp; CREATE VIRTUAL TABLE stamp USING fts5(k, v)".to_owned(),
            "`stamp` is not an ordinary table",
        ),
        (
            "ALTER TABLE docs ADD bomb AS (zeroblob(1e6))".to_owned(),
            "`docs.bomb` is a generated column",
        ),
        (
            "UPDATE docs SET title = hex(zeroblob(4097))".to_owned(),
            "`docs.title` is over 8192 characters",
        ),
        (
            "UPDATE text_blobs SET encoding = 'br4', original_size = 1e12".to_owned(),
            "original_size",
        ),
        (
            "UPDATE text_blobs SET encoding = 'br4', original_size = 1 << 40".to_owned(),
            "past the limit for decoded text",
        ),
    ] {
        example.write("odd.db", &index);
        Connection::open(example.path("odd.db")).unwrap().execute_batch(&sql).unwrap();
        refused(words);
    }
}
