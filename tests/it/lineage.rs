//! One release after another, and the pointer that only moves forward.

use expect_test::expect;
use serde_json::json;

use crate::support::{Example, PUBLISH, read_json, sha256, text};

fn publish_first(example: &Example) -> String {
    format!("{PUBLISH} --ticket {}", example.ticket)
}

#[test]
fn a_second_release_follows_the_first_and_supersedes_it() {
    let example = Example::published();
    let first_pointer = example.blob("current/alpha.json").unwrap();
    let second = example.stage_next("alpha");
    assert_eq!(example.ok(PUBLISH)["tag"], second);
    let receipt = read_json(
        example.path(".lexops/store/releases/example/corpus-alpha/2/staging-cleanup-alpha.json"),
    );
    assert_eq!(receipt["previous_pointer"]["sha256"], sha256(first_pointer));

    assert_eq!(
        example.ok(&publish_first(&example))["pointer"],
        json!({ "state": "superseded", "by": second })
    );
    example.fails(&format!("pointer advance {}", example.tag()), 1, "POINTER_AHEAD");
    let digest = sha256(example.blob("current/alpha.json").unwrap());
    example.fails(
        &format!("pointer advance {} --replace-pointer {digest}", example.tag()),
        1,
        "POINTER_AHEAD",
    );
    assert_eq!(example.pointed("alpha"), Some(second.clone()));

    example.fails("cleanup --publisher alpha", 2, "TAG_NEEDED");
    example.ok(&format!("cleanup --tag {}", example.tag()));
    assert_eq!(example.ok("cleanup --publisher alpha")["tag"], second);

    let history = example.ok("history --publisher alpha");
    let rows: Vec<_> = history["releases"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| json!([it["tag"], it["current"], it["follows"]]))
        .collect();
    assert_eq!(rows, [json!([second, true, example.tag()]), json!([example.tag(), false, null])]);
}

#[test]
fn an_older_ticket_cannot_move_the_pointer_back() {
    let example = Example::staged();
    let second = example.stage_next("alpha");
    example.ok(PUBLISH);
    example.fails(&publish_first(&example), 1, "POINTER_AHEAD").complains(expect![[r#"
        error: G5 lineage: current/alpha.json names index-alpha-<1>, whose corpus commit <2> is not an ancestor of this ticket's, <3>
        changed: claimed publication-runs/alpha/<4>.json
        hint: a pointer never moves back; `lexops ticket list` shows what can still be published
    "#]]);
    assert_eq!(
        (example.public_tags(), example.pointed("alpha")),
        (vec![second.clone()], Some(second))
    );
}

#[test]
fn an_older_ticket_for_the_same_corpus_cannot_either() {
    let example = Example::staged();
    example.commit("app", "main", "echo faster > builder.txt");
    example.ok("ticket build --queue");
    example.build("alpha");
    example.stage("alpha");
    example.ok(PUBLISH);
    example.fails(&publish_first(&example), 1, "POINTER_AHEAD").says("whose queue commit");
}

#[test]
fn a_third_publisher_needs_configuration_only() {
    let example = Example::new();
    let mut registry = read_json(example.path("publishers.json"));
    registry["publishers"]
        .as_array_mut()
        .unwrap()
        .push(json!({ "id": "gamma-3", "corpus_repo": "others/gamma", "enabled": true }));
    example.write("publishers.json", registry.to_string());
    let tag = example.stage_next("gamma-3");
    assert_eq!(example.ok("ticket build")["ticket"]["entries"].as_array().unwrap().len(), 3);
    assert_eq!(example.ok("publish index --publisher gamma-3")["repository"], "others/gamma");
    example.ok(&format!("fetch {tag} --out fetched"));
    example.ok("verify fetched");
}

#[test]
fn rule_6_a_pointer_that_moved_before_publishing_names_abandon() {
    let example = Example::staged();
    let second = example.stage_next("alpha");
    example.stop_before("signature", PUBLISH);
    example.ok(&publish_first(&example));
    example.fails(PUBLISH, 4, "POINTER_MOVED").complains(expect![[r#"
        error: current/alpha.json holds index-alpha-<1>, and the release was sealed to replace nothing
        changed: took over publication-runs/alpha/<2>.json in the state `drafted`
        hint: give this attempt up with `lexops abandon --tag index-alpha-<2>`, then publish again
    "#]]);
    assert_eq!(example.public_tags(), [example.tag()]);
    example.ok("abandon");
    example.ok(PUBLISH);
    assert_eq!(example.pointed("alpha"), Some(second));
}

#[test]
fn rule_6_a_pointer_that_moved_later_publishes_and_names_pointer_advance() {
    let example = Example::staged();
    let second = example.stage_next("alpha");
    example.stop_before("patch", PUBLISH);
    example.ok(&publish_first(&example));
    example.fails(PUBLISH, 4, "POINTER_MOVED").says(&format!("lexops pointer advance {second}"));
    assert_eq!((example.public_tags().len(), example.pointed("alpha")), (2, Some(example.tag())));
    assert_eq!(example.ok(&format!("pointer advance {second}"))["pointer"]["state"], "moved");
    assert_eq!(example.ok(PUBLISH)["changed"], json!([]));
    assert_eq!(example.ok("status")["publishers"][0]["publications"], json!([]));
}

#[test]
fn rule_8_only_the_named_pointer_may_be_replaced() {
    let example = Example::staged();
    example.put_blob("current/alpha.json", "junk");
    example.run("pointer show").exits(1).says("nothing readable").says(&sha256("junk"));
    example.fails(PUBLISH, 1, "POINTER_UNAUTHENTIC");
    example.fails(
        &format!("{PUBLISH} --replace-pointer {}", sha256("other")),
        1,
        "POINTER_UNAUTHENTIC",
    );
    example.ok(&format!("{PUBLISH} --replace-pointer {}", sha256("junk")));
    example.assert_finished();

    // Beta's pointer is authentic, but not as alpha's.
    example.stage("beta");
    example.ok("publish index --publisher beta");
    let foreign = example.blob("current/beta.json").unwrap();
    example.put_blob("current/alpha.json", &foreign);
    let advance = format!("pointer advance {}", example.tag());
    example.fails(&advance, 1, "POINTER_UNAUTHENTIC");
    example.ok(&format!("{advance} --replace-pointer {}", sha256(foreign)));
    assert_eq!(example.pointed("alpha"), Some(example.tag()));
}

#[test]
fn a_version_1_pointer_is_authenticated_by_its_digest_manifest_and_files_and_then_replaced() {
    let example = Example::staged();
    let corpus = example.sh("git -C repos/corpus-alpha.git rev-parse main");
    let made = example.ok(&format!(
        "artifact manifest --root build --file index-alpha.db --manifest old.json --signature old.sig \
         --keyfile .lexops/keys/release.pem --key-id release-1 --code-commit old --source collection=alpha --source corpus_commit={corpus}"
    ));
    let prefix = format!("releases/alpha/{}", text(&made["manifest_sha256"]));
    example.put_blob(&format!("{prefix}/index-alpha.manifest.json"), example.read("old.json"));
    example.put_blob(&format!("{prefix}/index-alpha.manifest.sig"), example.read("old.sig"));
    example.put_blob(&format!("{prefix}/index-alpha.db"), example.read("build/index-beta.db"));
    let pointer = json!({
        "schema": "lex-artifact-pointer/1", "collection": "alpha", "corpus_commit": corpus,
        "manifest_sha256": made["manifest_sha256"], "prefix": prefix, "published_at": "2025-12-01T00:00:00Z",
    });
    example.put_blob("current/alpha.json", pointer.to_string());

    example.fails(PUBLISH, 1, "POINTER_UNAUTHENTIC").says("legacy_pointer_sha256");
    example.configure(
        "publishers.alpha.legacy_pointer_sha256",
        &format!("\"{}\"", sha256(pointer.to_string())),
    );
    example.fails(PUBLISH, 1, "POINTER_UNAUTHENTIC").says("index-alpha.db: sha256 differs");
    example.put_blob(&format!("{prefix}/index-alpha.db"), example.read("build/index-alpha.db"));
    example.ok(PUBLISH);
    example.assert_finished();
}

#[test]
fn only_configured_release_keys_count_whatever_else_the_roots_hold() {
    let example = Example::published();
    example.stage_next("alpha");
    example.sh("mkdir ../new");
    example.ok("-C ../new init");
    let new = example
        .ok("artifact trust-root --keyfile ../new/.lexops/keys/release.pem --key-id release-2");
    example.write(
        "trust-roots.json",
        json!([read_json(example.path("trust-roots.json"))[0], new["trust_roots"][0]]).to_string(),
    );
    example.configure(
        "signing",
        r#"{ key_id = "release-2", key_file = "../new/.lexops/keys/release.pem" }"#,
    );
    example
        .fails(PUBLISH, 1, "POINTER_UNAUTHENTIC")
        .says("the key `release-1` may not sign releases");
    example.configure("trust.earlier_key_ids", r#"["release-1"]"#);
    example.ok(PUBLISH);
    assert_eq!(example.ok("history --publisher alpha")["releases"].as_array().unwrap().len(), 2);
}
