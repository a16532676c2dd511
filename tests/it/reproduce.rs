//! `reproduce`, against releases that verify and yet are not what their sources give.

use expect_test::expect;
use serde_json::json;

use crate::support::{CloudFleet, Example, PUBLISH, lex::TinyLex, sha256, text};

/// Publishes alpha's release again as a faulty tool with the real key would: `edit` changes each
/// file, though not its length, and every digest and signature is made to fit.
fn forge(fleet: &CloudFleet, edit: impl Fn(&str, String) -> String) {
    let (github, tag) = (&fleet.cloud.github, fleet.tag());
    fleet.ok(&format!("fetch {tag} --out forged"));
    let mut digests: Vec<[String; 2]> = Vec::new();
    let mut rewrite = |name: String| {
        let path = format!("forged/{name}");
        let before = fleet.text(&path);
        let linked = digests.iter().fold(before.clone(), |it, [old, new]| it.replace(old, new));
        fleet.write(&path, edit(&name, linked));
        if let Some(stem) = path.strip_suffix(".sig") {
            fleet.ok(&format!("artifact sign --manifest {stem}.json"));
        }
        digests.push([sha256(before), sha256(fleet.read(&path))]);
    };
    rewrite("stop-words.txt".into());
    rewrite("model-manifest.json".into());
    for stem in ["index", "retrieval-benchmark", "staging-cleanup"] {
        let endings = ["json", "manifest.json", "manifest.sig"]
            .into_iter()
            .skip(usize::from(stem == "index"));
        endings.for_each(|ending| rewrite(format!("{stem}-alpha.{ending}")));
    }

    let genuine = github.state().releases.pop().unwrap();
    github.state().repositories.clear();
    let draft = json!({ "tag_name": tag, "target_commitish": genuine.target, "body": genuine.notes, "draft": true });
    let id = github.direct("POST", "/repos/example/corpus-alpha/releases", draft).1["id"]
        .as_u64()
        .unwrap();
    for name in fleet.sh("ls forged").lines() {
        github.state().add_asset(id, name, &fleet.read(&format!("forged/{name}")));
    }
    let patch = json!({ "tag_name": tag, "target_commitish": genuine.target, "draft": false });
    assert_eq!(
        github.direct("PATCH", &format!("/repos/example/corpus-alpha/releases/{id}"), patch).0,
        200
    );
}

#[test]
fn a_model_or_a_time_that_the_sources_do_not_give_is_shown_field_by_field() {
    let Some(fleet) = CloudFleet::staged() else { return };
    fleet.ok(PUBLISH);
    forge(&fleet, |name, text| match name {
        "stop-words.txt" => text.to_uppercase(),
        _ => text.replace("2026-01-02T00:00:00Z", "2027-01-02T00:00:00Z"),
    });
    let line = format!("reproduce {} --out fetched", fleet.tag());
    let printed = fleet
        .run(&line)
        .exits(1)
        .says("COULD NOT REPRODUCE")
        .says("published  2027-01-02T00:00:00Z");
    assert!(printed.stdout.contains("same        corpus"));
    fleet.ok("verify fetched");

    let index = &fleet.run(&format!("{line} --json")).json()["comparisons"][0];
    let fields = Vec::from_iter(
        index["differences"].as_array().unwrap().iter().map(|it| text(&it["field"])),
    );
    assert_eq!(
        fields,
        ["created_at", "files[model-manifest.json].sha256", "files[stop-words.txt].sha256"]
    );
}

#[test]
fn the_same_values_in_other_bytes_are_a_difference() {
    let Some(fleet) = CloudFleet::staged() else { return };
    fleet.ok(PUBLISH);
    forge(
        &fleet,
        |name, text| if name == "staging-cleanup-alpha.manifest.json" { text + "\n" } else { text },
    );
    let ran = fleet.run(&format!("reproduce {}", fleet.tag())).exits(1);
    assert_eq!(ran.says("but in how it is written").stdout.matches("DIFFERS").count(), 1);
}

#[test]
fn an_index_that_the_reviewer_built_is_compared() {
    let example = Example::published();
    example.build("alpha");
    let reproduce = |built: &str| {
        example.run(&format!(
            "reproduce {} --index build/index-{built}.db --vectors build/index-{built}.vectors",
            example.tag()
        ))
    };
    reproduce("alpha").exits(0).prints(expect![[r#"
        Reproduced index-alpha-<1> of example/corpus-alpha
          same        index-alpha.manifest.json: all 1233 bytes
          same        retrieval-benchmark-alpha.manifest.json: all 690 bytes
          same        staging-cleanup-alpha.json: all 2778 bytes
          same        staging-cleanup-alpha.manifest.json: all 828 bytes
          same        code: <2> is on the branch main of example/app
          same        corpus: <3> is on the branch main of example/corpus-alpha, with the ticket's manifest
          same        articles: <4> is on the branch main of example/articles, with the ticket's generation
          same        stamp: it names the ticket's sources, and the rows have its digest
          same        index: the content digest and the stamp, but not every byte; the digest leaves out the search tables
          same        vectors: every byte
          not checked taken: the benchmark's figures, and the run and ETags that only the receipt records
    "#]]);
    example.write("build/index-beta.vectors", "other");
    reproduce("beta")
        .exits(1)
        .says("DIFFERS     index")
        .says("content_digest")
        .says("DIFFERS     vectors");
    reproduce("none").exits(2).says("index-none.db");

    // Other bytes with the same rows pass, and other rows under the same stamp do not.
    let db = rusqlite::Connection::open(example.path("build/index-alpha.db")).unwrap();
    db.execute_batch("PRAGMA page_size = 1024; VACUUM").unwrap();
    reproduce("alpha").exits(0).says("but not every byte");
    db.execute_batch("UPDATE docs SET valid_to = '2999-01-01'").unwrap();
    reproduce("alpha").exits(1).says("--index").says("the rows hash to");
}

#[test]
fn sources_come_from_the_notes_or_from_flags_and_must_still_be_on_their_branches() {
    let example = Example::published();
    let line = format!("reproduce {} --repo example/corpus-alpha", example.tag());
    example.configure("fleet", "");
    example.ok(&line);

    example.host_sql("UPDATE releases SET notes = ''");
    example.fails(&line, 2, "ORIGIN_UNKNOWN").says("--ops-repo");
    let line = line
        + " --ops-repo example/ops --code-repo example/app@main --articles-repo example/articles";
    example.ok(&line);
    example.sh("cd repos/corpus-alpha.git; git update-ref refs/heads/main $(git commit-tree -m rewritten main^{tree})");
    example.run(&line).exits(1).says("DIFFERS     corpus").says("is not on the branch main");
}

#[test]
fn lexs_own_indexes_are_reproduced() {
    let Some(lex) = TinyLex::new() else { return };
    for publisher in crate::support::lex::PUBLISHERS {
        lex.sandbox.ok(&lex.stage_line(publisher));
        lex.sandbox.ok(&format!("publish index --publisher {publisher}"));
        let result = lex.sandbox.ok(&format!("reproduce {}", lex.tag(publisher)));
        let by_lex = lex.stored(publisher, &format!("index-{publisher}.manifest.json"));
        assert_eq!(result["manifest_sha256"], sha256(fs_err::read(by_lex).unwrap()));
        assert_eq!(result["comparisons"][0]["verdict"], "same");
    }
}
