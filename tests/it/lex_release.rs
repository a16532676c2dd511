//! Real input: indexes that Lex's own program built, from ticket to verified download.

use serde_json::{Value, json};

use crate::support::{
    lex::{PUBLISHERS, TinyLex},
    read_json, sha256, text,
};

fn members(object: &Value) -> String {
    object.as_object().unwrap().keys().map(String::as_str).collect::<Vec<_>>().join(" ")
}

#[test]
fn both_indexes_publish_as_quarantined_with_lexs_exact_manifests() {
    let Some(lex) = TinyLex::new() else { return };
    let sandbox = &lex.sandbox;
    let built = sandbox.run("ticket build --now 2026-08-22T03:09:23Z").exits(0);
    assert_eq!(built.stdout.as_bytes(), fs_err::read(lex.data.join("ticket.json")).unwrap());

    for (publisher, entry) in PUBLISHERS.into_iter().zip(lex.ticket["entries"].as_array().unwrap())
    {
        let (tag, corpus_commit) = (lex.tag(publisher), text(&entry["corpus_commit"]));
        let manifest_id = sha256(
            fs_err::read(lex.stored(publisher, &format!("index-{publisher}.manifest.json")))
                .unwrap(),
        );
        sandbox.ok(&lex.stage_line(publisher));
        let published = sandbox
            .run(&format!("publish index --publisher {publisher}"))
            .exits(0)
            .says("quarantined");
        assert!(published.stdout.ends_with(&format!("\npublished_manifest={manifest_id}\n")));
        let cleaned = sandbox.run(&format!("cleanup --publisher {publisher}")).exits(0);
        assert!(
            cleaned.stdout.ends_with(&format!("\npostflight_cleanup_manifest={manifest_id}\n"))
        );
        assert_eq!(sandbox.blob_names("staging/"), [""; 0]);
        sandbox.ok(&format!("fetch {tag} --out {publisher}"));
        assert_eq!(
            sandbox.ok(&format!("verify {publisher} --trust-roots trust-roots.json"))["semantic_activation"],
            false
        );

        // Signatures differ from Lex's, because the key does. Every other byte is the same.
        for stored in fs_err::read_dir(lex.stored(publisher, "")).unwrap().map(Result::unwrap) {
            let name = stored.file_name().into_string().unwrap();
            let ours = sandbox.read(&format!("{publisher}/{name}"));
            assert!(
                name.ends_with(".sig") || ours == fs_err::read(stored.path()).unwrap(),
                "{name} differs"
            );
        }

        // What Lex's deployment gate and image build demand.
        let listing = "SELECT json_array(repository, target, title, draft, prerelease, immutable) FROM releases";
        let title = format!("index-{publisher} {:.12}", text(&lex.ticket["ticket_id"]));
        let expected = json!([entry["corpus_repo"], corpus_commit, title, 0, 0, 1]).to_string();
        assert_eq!(
            sandbox.host_column::<String>(&format!("{listing} WHERE tag = '{tag}'")),
            [expected]
        );
        assert_eq!(
            sandbox.host_column::<String>(&format!("SELECT target FROM tags WHERE tag = '{tag}'")),
            [corpus_commit]
        );
        let notes = sandbox
            .host_column::<String>(&format!("SELECT notes FROM releases WHERE tag = '{tag}'"))
            .remove(0);
        let guard = text(&lex.ticket["build_code_commit"]);
        assert!(
            notes.ends_with(&format!(
                "\nSemantic activation: false\nRuntime quarantine guard: {guard}"
            )),
            "{notes}"
        );
        for stem in ["index", "retrieval-benchmark", "staging-cleanup"] {
            let manifest = format!("{publisher}/{stem}-{publisher}.manifest");
            sandbox.ok(&format!("artifact verify --root {publisher} --manifest {manifest}.json --signature {manifest}.sig --trust-roots trust-roots.json"));
        }

        check_receipt_and_pointer(&lex, publisher, &manifest_id);
    }
    for model_file in ["model-manifest.json", "model.onnx", "sentencepiece.bpe.model"] {
        assert_eq!(
            sandbox.read(&format!("eu-eurlex/{model_file}")),
            sandbox.read(&format!("lu-legilux/{model_file}"))
        );
    }
}

fn check_receipt_and_pointer(lex: &TinyLex, publisher: &str, manifest_id: &str) {
    let sandbox = &lex.sandbox;
    let file = |stem: &str, ending: &str| format!("{publisher}/{stem}-{publisher}{ending}");
    let receipt = read_json(sandbox.path(&file("staging-cleanup", ".json")));
    assert_eq!(sandbox.text(&file("staging-cleanup", ".json")), format!("{receipt}\n"));
    assert_eq!(
        members(&receipt),
        "articles_commit benchmark_manifest_sha256 build_code_commit corpus_commit generated_at index_manifest_sha256 \
         previous_pointer public_assets publisher purpose queue_commit queue_ticket_id release_repository release_tag run_id \
         runtime_guard_commit schema semantic_activation staging staging_prefix workflow_commit"
    );
    assert_eq!(receipt["queue_commit"], lex.queue_commit);
    assert_eq!(receipt["workflow_commit"], sandbox.sh("git rev-parse HEAD"));
    assert_eq!(
        receipt["previous_pointer"],
        json!({ "exists": false, "etag": null, "sha256": null })
    );
    assert_eq!(members(&receipt["staging"]["index"]), "etag name sha256 size");
    let assets: Vec<_> = receipt["public_assets"]
        .as_array()
        .unwrap()
        .iter()
        .map(|asset| text(&asset["name"]).replace(publisher, "P"))
        .collect();
    let scope = if publisher == "eu-eurlex" { "eu-scope.json " } else { "" };
    assert_eq!(
        assets.join(" "),
        format!(
            "index-P.db index-P.vectors model-manifest.json model.onnx sentencepiece.bpe.model {scope}retrieval-benchmark-P.json \
             retrieval-benchmark-P.manifest.json retrieval-benchmark-P.manifest.sig index-P.manifest.json index-P.manifest.sig"
        )
    );
    assert_eq!(
        members(&read_json(sandbox.path(&file("staging-cleanup", ".manifest.json")))["sources"]),
        "index_manifest_sha256 publisher purpose queue_ticket_id release_repository run_id runtime_guard_commit \
         semantic_activation workflow_commit"
    );

    let pointer = json!({
        "benchmark_manifest_sha256": sha256(sandbox.read(&file("retrieval-benchmark", ".manifest.json"))),
        "collection": publisher,
        "corpus_commit": receipt["corpus_commit"],
        "manifest_sha256": manifest_id,
        "published_at": "2026-08-22T03:09:23Z",
        "receipt_manifest_sha256": sha256(sandbox.read(&file("staging-cleanup", ".manifest.json"))),
        "release_repository": format!("SFHAJJI/lex-corpus-{publisher}"),
        "release_tag": lex.tag(publisher),
        "schema": "lex-artifact-pointer/2",
        "semantic_activation": false,
    });
    assert_eq!(
        String::from_utf8(sandbox.blob(&format!("current/{publisher}.json")).unwrap()).unwrap(),
        format!("{pointer}\n")
    );
}

#[test]
fn trust_roots_in_the_code_repository_are_read_at_the_build_commit() {
    let Some(lex) = TinyLex::new() else { return };
    let sandbox = &lex.sandbox;
    sandbox.ok(&lex.stage_line("lu-legilux"));
    sandbox.commit(
        "lex",
        "main",
        &format!(
            "cp {} deploy/trusted-artifact-roots.json",
            sandbox.path("trust-roots.json").display()
        ),
    );
    sandbox.configure("trust.code_path", r#""deploy/trusted-artifact-roots.json""#);
    sandbox
        .fails("publish index --publisher lu-legilux", 1, "MISMATCH")
        .says("G2 key: the fingerprint of `test-key` differs");
}

#[test]
fn lexs_configuration_pins_the_key_of_its_real_trust_roots() {
    let Some(roots) = crate::support::shared::data("lex/trust/trusted-artifact-roots.json") else {
        return;
    };
    let config: toml::Table = include_str!("../../manifests/lex/lexops.toml").parse().unwrap();
    let roots = <lexops::documents::TrustRoots as lexops::documents::Document>::parse(
        &fs_err::read(roots).unwrap(),
    )
    .unwrap();
    let root = roots
        .roots()
        .iter()
        .find(|root| Some(root.key_id.as_str()) == config["signing"]["key_id"].as_str())
        .unwrap();
    assert_eq!(
        config["signing"]["fingerprint"].as_str().unwrap(),
        root.public_key().unwrap().fingerprint().to_string()
    );
}
