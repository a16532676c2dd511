//! `dataset export`.

use super::gunzip;
use crate::support::{Sandbox, read_json, shared, text};

const VERSION: &str = r#"{"derived_from":{},"generator":{},"provisions":[{"text_md":"TEXT"}]}"#;

#[test]
fn lexs_vectors_match_byte_for_byte() {
    let Some(vectors) = shared::data("lex/dataset") else { return };
    for name in ["order", "real", "values", "refuse-no-derived-from", "refuse-no-provisions"] {
        let (sandbox, vector) = (Sandbox::new(), read_json(vectors.join(format!("{name}.json"))));
        for (path, contents) in vector["files"].as_object().unwrap() {
            sandbox.write(&format!("articles/{path}"), text(contents));
        }

        let ran = sandbox.run("dataset export --articles articles --out out --json");

        let Some(expected) = vector["expect"]["rows"].as_object() else {
            ran.fails(1, "ARTICLE_INVALID").says("p/works/a/versions/1/fr.json");
            assert_eq!(sandbox.file_names("out"), "");
            continue;
        };
        assert_eq!(sandbox.file_names("out"), Vec::from_iter(expected.keys().cloned()).join(" "));
        let exported = ran.exits(0).json();
        for (index, (file, rows)) in expected.iter().enumerate() {
            let plain = vectors.join(format!("{name}.{}", file.trim_end_matches(".gz")));
            assert_eq!(
                gunzip(&sandbox.read(&format!("out/{file}"))),
                fs_err::read_to_string(plain).unwrap()
            );
            assert_eq!(&exported["files"][index]["rows"], rows);
        }
    }
}

#[test]
fn the_gzip_is_one_member_and_does_not_depend_on_threads_or_times() {
    let sandbox = Sandbox::new();
    for work in 0..40 {
        let long = String::from_iter((0..9_000).map(|number| format!("{} ", number * work)));
        sandbox.write(
            &format!("articles/p/works/{work}/versions/1/en.json"),
            VERSION.replace("TEXT", &long),
        );
    }

    sandbox.ok("dataset export --articles articles --out one --threads 1");
    sandbox.sh("find articles -exec touch -t 200001010000 {} +");
    sandbox.ok("dataset export --articles articles --out many --threads 5");

    let bytes = sandbox.read("one/p-provisions.jsonl.gz");
    assert!(bytes == sandbox.read("many/p-provisions.jsonl.gz"));
    assert!(gunzip(&bytes).len() > 2 << 20);
    assert_eq!(gunzip(&bytes).lines().count(), 40);
    assert_eq!(sandbox.sh("gzip -dc one/p-provisions.jsonl.gz | wc -l"), "40");
}

#[test]
fn a_broken_file_stops_every_publishers_export() {
    let sandbox = Sandbox::new();
    let line = "dataset export --articles articles --out out";
    sandbox.write("articles/README.md", "");
    sandbox.fails(line, 1, "FOLDER_EMPTY");
    sandbox.write("articles/a/works/w/versions/1/en.json", VERSION);
    sandbox.write("articles/b/works/w/versions/1/en.json", &VERSION[..30]);
    sandbox.write("out/a-provisions.jsonl.gz", "older");

    sandbox
        .fails(line, 1, "DOCUMENT_INVALID")
        .says("b/works/w/versions/1/en.json")
        .says("truncated");
    sandbox.sh(
        "ln -sf $PWD/articles/a/works/w/versions/1/en.json articles/b/works/w/versions/1/en.json",
    );
    sandbox.fails(line, 1, "ARTICLE_INVALID").says("is a link");

    assert_eq!(sandbox.file_names("out"), "a-provisions.jsonl.gz");
    assert_eq!(sandbox.text("out/a-provisions.jsonl.gz"), "older");
}
