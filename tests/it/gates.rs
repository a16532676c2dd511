//! Each gate refuses, says why, and leaves nothing public and the pointer where it was.

use expect_test::expect;

use crate::support::{Example, PUBLISH, Ran, read_json, sha256, text};

#[track_caller]
fn refuse(example: &Example, flags: &str, gate: &str) -> Ran {
    let before = (example.public_tags(), example.blob("current/alpha.json"));
    let ran = example.run(&format!("{PUBLISH} {flags} --json --quiet")).exits(1);
    assert_eq!(ran.json()["error"]["gate"], gate, "{}", ran.stderr);
    assert_eq!((example.public_tags(), example.blob("current/alpha.json")), before);
    if gate[1..].parse::<u8>().unwrap() < 9 {
        assert!(example.claim()["sealed"].is_null() && example.drafts().is_empty());
    }
    ran
}

/// Queues the example's ticket with one change. Gives the flag that selects it.
fn queue_edited(example: &Example, edit: impl FnOnce(&mut serde_json::Value)) -> String {
    let mut ticket = example.ok("ticket build")["ticket"].clone();
    edit(&mut ticket);
    example.write("edited.json", ticket.to_string());
    example.ok("ticket seal edited.json --out edited.json");
    let copy = format!("cp {} status/index-queue.json", example.path("edited.json").display());
    format!("--queue-commit {}", example.commit("ops", "fleet-status", &copy))
}

#[test]
fn g1_host() {
    let example = Example::staged();
    example.host_sql("INSERT INTO mutable_repositories VALUES ('example/corpus-alpha')");
    refuse(&example, "--assume-immutable", "G1").complains(expect![[r#"
        error: G1 host: example/corpus-alpha does not have immutable releases enabled
        changed: nothing
        hint: enable release immutability in the repository's settings
    "#]]);
    let tag = format!("('example/corpus-alpha', '{}', '{}')", example.tag(), "f".repeat(40));
    example.host_sql(&format!("DELETE FROM mutable_repositories; INSERT INTO tags VALUES {tag}"));
    refuse(&example, "", "G1").complains(expect![[r#"
        error: G1 host: the commit of the tag index-alpha-<1> differs: expected <2>, found <3>
        changed: nothing
        hint: lexops never moves a tag; delete it if it is a mistake
    "#]]);
}

#[test]
fn g2_key() {
    let mut example = Example::staged();
    example.sh("mkdir ../other");
    example.ok("-C ../other init");
    example.configure("signing.key_file", r#""../other/.lexops/keys/release.pem""#);
    refuse(&example, "", "G2").complains(expect![[r#"
        error: G2 key: the signing key's fingerprint differs: expected <1>, found <2>
        changed: claimed publication-runs/alpha/<3>.json
        hint: this is not the key that `signing.fingerprint` in lexops.toml pins
    "#]]);
    example.configure("signing.fingerprint", "");
    refuse(&example, "", "G2").says("the fingerprint of `release-1` differs");
    example.configure("signing.key_id", r#""stranger""#);
    refuse(&example, "", "G2").complains(expect![[r#"
        error: G2 key: the key `stranger` is not in the trust roots, which hold: release-1
        changed: claimed publication-runs/alpha/<1>.json
        hint: `lexops key show` lists the trusted keys, and `lexops key rotate` adds a new one
    "#]]);

    example.env.push(("WORKFLOW_COMMIT".into(), "f".repeat(40)));
    refuse(&example, "", "G2").says("WORKFLOW_COMMIT differs");
    example.configure("fleet.environment", r#""production""#);
    example.env.extend(
        [("GITHUB_ACTIONS", "true"), ("GITHUB_REPOSITORY", "fork/ops")]
            .map(|(name, value)| (name.into(), value.into())),
    );
    refuse(&example, "", "G2").complains(expect![[r#"
        error: G2 key: GITHUB_REPOSITORY differs: expected example/ops, found fork/ops
        changed: nothing
        hint: this is published only by the ops repository's own workflow
    "#]]);
}

#[test]
fn g3_ticket() {
    let example = Example::staged();
    let main = example.sh("git -C repos/ops.git rev-parse main");
    refuse(&example, &format!("--queue-commit {main}"), "G3").complains(expect![[r#"
        error: G3 ticket: the queue commit <1> is not on the branch fleet-status of example/ops
        changed: nothing
    "#]]);
    refuse(&example, &queue_edited(&example, |ticket| ticket["mode"] = "hosted".into()), "G3")
        .says("expected prebuilt, found hosted");
    refuse(
        &example,
        &queue_edited(&example, |ticket| drop(ticket["entries"].as_array_mut().unwrap().remove(0))),
        "G3",
    )
    .says("does not name `alpha`");
    refuse(
        &example,
        &queue_edited(&example, |ticket| ticket["entries"][0]["corpus_repo"] = "fork/alpha".into()),
        "G3",
    )
    .says("corpus_repo differs");
    let forged = example.commit(
        "ops",
        "fleet-status",
        "sed s,fork/alpha,example/corpus-alpha, status/* > new; mv new status/index-queue.json",
    );
    refuse(&example, &format!("--queue-commit {forged}"), "G3").says("ticket_id differs");
    example.replace("publishers.json", "true", "false");
    refuse(&example, "", "G3").says("is disabled");
}

#[test]
fn g4_sources() {
    let example = Example::staged();
    for (repository, member) in [
        ("app", "/build_code_commit"),
        ("articles", "/articles_commit"),
        ("corpus-alpha", "/entries/0/corpus_commit"),
    ] {
        let unmerged = example.commit(repository, "main", "git checkout -qb side");
        let flag = queue_edited(&example, |ticket| {
            *ticket.pointer_mut(member).unwrap() = unmerged.as_str().into()
        });
        refuse(&example, &flag, "G4")
            .says(&format!("{unmerged} is not on the branch main of example/{repository}"));
    }
    refuse(
        &example,
        &queue_edited(&example, |ticket| {
            ticket["entries"][0]["deriver_tree_id"] = "f".repeat(40).into()
        }),
        "G4",
    )
    .complains(expect![[r#"
        error: G4 sources: generation.json in example/articles at <1>, entry `alpha`: deriver_tree_id differs: expected <2>, found <3>
        changed: nothing
        hint: derive again from the committed sources, then queue a new ticket with `lexops ticket build --queue`
    "#]]);
    refuse(
        &example,
        &queue_edited(&example, |ticket| {
            ticket["articles_generation_sha256"] = "f".repeat(64).into()
        }),
        "G4",
    )
    .says("generation.json");
    example.configure("publishers.alpha.scope", r#""scopes/beta-scope.json""#);
    refuse(&example, "", "G4").says("expected engineering_scope, found code_only");
    example.configure("index.runtime_guard", &format!("\"{}\"", "f".repeat(40)));
    refuse(&example, "", "G4").complains(expect![[r#"
        error: G4 sources: the runtime guard <1> is not on the branch main of example/app
        changed: nothing
        hint: check `index.runtime_guard` in lexops.toml
    "#]]);
}

#[test]
fn g5_lineage() {
    let example = Example::published();
    example.stage_next("alpha");
    let genuine = String::from_utf8(example.blob("current/alpha.json").unwrap()).unwrap();
    example.put_blob(
        "current/alpha.json",
        genuine.replace("\"semantic_activation\":true", "\"semantic_activation\":false"),
    );
    refuse(&example, "", "G5").complains(expect![[r#"
        error: G5 lineage: current/alpha.json (sha256 <1>) cannot be authenticated: semantic_activation differs: expected true, found false
        changed: claimed publication-runs/alpha/<2>.json
        hint: find out who wrote it; to overwrite it anyway, add --replace-pointer <1>
    "#]]);

    example.put_blob("current/alpha.json", &genuine);
    let old_guard = example.sh("git -C repos/app.git rev-parse main");
    example.configure(
        "index.runtime_guard",
        &format!("\"{}\"", example.commit("app", "main", "true")),
    );
    refuse(&example, "", "G5").says("runtime guard differs");
    example.configure("index.earlier_runtime_guards", &format!("[\"{old_guard}\"]"));
    example.ok(PUBLISH);
}

#[test]
fn g6_staging() {
    let example = Example::new();
    refuse(&example, "", "G6").complains(expect![[r#"
        error: G6 staging: nothing is staged under staging/alpha/<1>/
        changed: nothing
        hint: lexops stage upload --publisher alpha --db FILE --vectors FILE
    "#]]);
    example.stage("alpha");
    refuse(&example, &format!("--index-sha256 {}", "F".repeat(64)), "G6").complains(expect![[r#"
        error: G6 staging: staging/alpha/<1>/index-alpha.db: sha256 differs: expected <2>, found <3>
        changed: claimed publication-runs/alpha/<1>.json
        hint: check the pins; if they are right, stage the files again with `lexops stage upload --replace`
    "#]]);
    refuse(&example, "--vectors-size 1", "G6").says("size differs: expected 1, found 1760");
    refuse(&example, "--index-etag \"0xAB\"", "G6").says("etag differs: expected 0xAB");
    refuse(&example, "--staging-prefix staging/alpha/other", "G6")
        .says("the staging prefix differs");

    example.put_blob(&example.staged_blob("notes.txt"), "x");
    refuse(&example, "", "G6").says("found index-alpha.db, index-alpha.vectors, notes.txt");
    example.blobs_sql("DELETE FROM blobs WHERE name LIKE '%notes.txt'");
    example
        .write(&example.blob_file(&example.staged_blob("index-alpha.vectors")).unwrap(), [0; 1760]);
    refuse(&example, "", "G6").complains(expect![[r#"
        error: G6 staging: staging/alpha/<1>/index-alpha.vectors: sha256 differs: expected <2>, found <3>
        changed: claimed publication-runs/alpha/<1>.json
        hint: check the pins; if they are right, stage the files again with `lexops stage upload --replace`
    "#]]);
}

#[test]
fn g7_stamp() {
    let example = Example::staged();
    example.configure(
        "index.hooks.smoke.command",
        r#"["sh", "-c", "echo '::error::no model' >&2; exit 3"]"#,
    );
    refuse(&example, "", "G7").complains(expect![[r#"
        error: G7 stamp: the smoke hook of alpha ended with exit status: 3
          | ::error::no model
        changed: claimed publication-runs/alpha/<1>.json
    "#]]);
    example.sh("for model in models/*/stop-words.txt; do echo more >> $model; done");
    refuse(&example, "", "G7").complains(expect![[r#"
        error: G7 stamp: stop-words.txt: sha256 differs: expected <1>, found <2>
        changed: claimed publication-runs/alpha/<3>.json
        hint: the model's host no longer serves the bytes that the model manifest pins
    "#]]);

    // Another publisher's index, staged under alpha's name by some other tool.
    let (name, other) =
        (example.staged_blob("index-alpha.db"), example.read("build/index-beta.db"));
    example.write(&example.blob_file(&name).unwrap(), &other);
    let (digest, size) = (sha256(&other), other.len());
    example.blobs_sql(&format!("UPDATE blobs SET size = {size}, metadata = json_set(metadata, '$.sha256', '{digest}') WHERE name = '{name}'"));
    refuse(&example, &format!("--index-sha256 {digest}"), "G7").complains(expect![[r#"
        error: G7 stamp: index-alpha.db: the stamp's collection differs: expected alpha, found beta
        changed: claimed publication-runs/alpha/<1>.json
        hint: the index was built from other sources; `lexops ticket checkout` gets the right ones
    "#]]);
}

#[test]
fn g8_benchmark() {
    let example = Example::staged();
    let edit = |expression: &str| {
        format!("benchmark; sed '{expression}' $report > edited; cp edited $report")
    };
    example.wrap_benchmark("benchmark; exit 5");
    refuse(&example, "", "G8").complains(expect![[r#"
        error: G8 benchmark: the report: activation_gate_passed, after exit 5, differs: expected false, found true
        changed: claimed publication-runs/alpha/<1>.json
    "#]]);
    for (script, words) in [
        ("echo out of memory; exit 1".to_owned(), "  | out of memory"),
        ("kill -9 $$".to_owned(), "SIGKILL"),
        ("exit 0".to_owned(), "wrote no report"),
        ("echo '{' > $report".to_owned(), "truncated"),
        ("head -c 2000000 /dev/zero > $report".to_owned(), "larger than the limit"),
        (
            edit("s/\"activation_gate_passed\": true/\"activation_gate_passed\": false/")
                + "; exit 5",
            "must give a reason",
        ),
        (edit("s/\"gate_failures\": \\[/&\"slow\"/"), "must be empty"),
        (edit("s/\"vector_bytes\": /&1/"), "vector_bytes differs"),
        (edit("s/example-baseline/other-baseline/"), "baseline_schema differs"),
        (format!("id={}; benchmark", "f".repeat(64)), "manifest_id differs"),
    ] {
        example.wrap_benchmark(&script);
        refuse(&example, "", "G8").says(words);
    }
    example.wrap_benchmark("echo started; sleep 600 & echo $! > child; wait");
    example.configure("index.hooks.benchmark.timeout_seconds", "1");
    refuse(&example, "", "G8").complains(expect![[r#"
        error: G8 benchmark: the benchmark hook of alpha was killed after its limit of 1 s
          | started
        changed: claimed publication-runs/alpha/<1>.json
        hint: its `timeout_seconds` is set in lexops.toml
    "#]]);
    crate::rules::wait_for_death(&example, "child");
}

#[test]
fn g9_bundle() {
    let example = Example::staged();
    example.stop_before("draft", PUBLISH);
    let sealed = example.claim();
    let documents = &sealed["sealed"]["contents"]["documents"];
    example.edit_claim(|claim| {
        claim["sealed"]["contents"]["documents"]["index-alpha.manifest.sig"] =
            documents["staging-cleanup-alpha.manifest.sig"].clone();
    });
    refuse(&example, "", "G9").complains(expect![[r#"
        error: G9 bundle: the bundle in the claim: index-alpha.manifest.sig is not a signature of index-alpha.manifest.json by the key `release-1` (<1>)
        changed: took over publication-runs/alpha/<2>.json in the state `sealed`
        hint: give this attempt up with `lexops abandon --tag index-alpha-<2>`, then publish again
    "#]]);
    example.edit_claim(|claim| {
        *claim = sealed.clone();
        claim["sealed"]["contents"]["assets"]["extra.bin"] =
            sealed["sealed"]["contents"]["assets"]["index-alpha.db"].clone();
    });
    refuse(&example, "", "G9").says("extra.bin is not part of the release");
    assert_eq!(example.drafts(), [0; 0]);
}

#[test]
fn g10_draft() {
    let example = Example::staged();
    example.stop_before("signature", PUBLISH);
    example.host_sql(
        "INSERT INTO assets(release_id, name, state, size) VALUES (1, 'extra.exe', 'uploaded', 1)",
    );
    // Uploads finish in any order, so the snapshot is of the next run, which has none left.
    let first = refuse(&example, "", "G10").says("found extra.exe").json();
    let changed = first["error"]["changed"].as_array().unwrap();
    let mut uploaded: Vec<_> = changed[1..].iter().map(|change| change.as_str().unwrap()).collect();
    assert!(uploaded.pop().unwrap().starts_with("tagged "));
    uploaded.sort_unstable();
    assert_eq!(
        uploaded,
        [
            "uploaded index-alpha.manifest.sig",
            "uploaded retrieval-benchmark-alpha.manifest.sig",
            "uploaded staging-cleanup-alpha.manifest.sig",
            "uploaded stop-words.txt",
        ]
    );
    refuse(&example, "", "G10").complains(expect![[r#"
        error: G10 draft: what the draft 1 holds beside the sealed assets differs: expected none, found extra.exe
        changed: took over publication-runs/alpha/<1>.json in the state `drafted`
        hint: give this attempt up with `lexops abandon --tag index-alpha-<1>`, then publish again
    "#]]);
    example.host_sql(
        "DELETE FROM assets WHERE name = 'extra.exe'; CREATE TABLE good AS SELECT * FROM releases",
    );
    for (change, words) in [
        ("tag = 'untagged-1'", "the tag differs"),
        ("target = 'main'", "the target differs"),
        ("title = 'Other'", "the title differs"),
        ("notes = 'Other'", "the notes differs"),
        ("prerelease = 1", "being a prerelease differs"),
    ] {
        example.host_sql(&format!("UPDATE releases SET (tag, target, title, notes, prerelease) = (SELECT tag, target, title, notes, 0 FROM good); UPDATE releases SET {change}"));
        refuse(&example, "", "G10").says(words);
    }
    example.host_sql(&format!("UPDATE releases SET prerelease = 0; UPDATE assets SET sha256 = '{}' WHERE name = 'index-alpha.db'", "f".repeat(64)));
    refuse(&example, "", "G10").says("index-alpha.db: sha256 differs");

    // With no digest from the host, the asset is downloaded instead.
    example.host_sql("UPDATE assets SET sha256 = NULL WHERE name = 'index-alpha.db'");
    example.stop_before("patch", PUBLISH);
    example.write(".lexops/store/releases/example/corpus-alpha/1/index-alpha.db", "other");
    refuse(&example, "", "G10").says("index-alpha.db: size differs");
}

#[test]
fn g10_checks_the_host_again() {
    let example = Example::staged();
    let child = example.publish_until_benchmark();
    example.host_sql("INSERT INTO mutable_repositories VALUES ('example/corpus-alpha')");
    example.write("go", "");
    example.finish(child).fails(1, "RELEASES_MUTABLE").says("G10 draft");
    assert_eq!((example.public_tags(), example.pointed("alpha")), (vec![], None));
}

/// G11 follows the patch, so here the release is public. What matters is that the pointer stays.
#[test]
fn g11_public() {
    let example = Example::staged();
    example.stop_before("pointer", PUBLISH);
    let asset = ".lexops/store/releases/example/corpus-alpha/1/index-alpha.vectors";
    let genuine = example.read(asset);
    example.write(asset, [0; 1760]);
    refuse(&example, "", "G11").complains(expect![[r#"
        error: G11 public: index-alpha.vectors: sha256 differs: expected <1>, found <2>
        changed: nothing
        hint: if the fault is in the release, it cannot be mended: delete it at its host, run `lexops abandon --tag index-alpha-<3>`, and publish under a new tag or ticket
    "#]]);
    example.fails(&format!("pointer advance {}", example.tag()), 1, "MISMATCH");
    example.write(asset, genuine);

    example.host_sql("UPDATE releases SET immutable = 0");
    example
        .fails(&format!("pointer advance {}", example.tag()), 1, "MISMATCH")
        .says("being immutable differs");
    example.host_sql("UPDATE releases SET immutable = 1");

    let f40 = "f".repeat(40);
    for (table, change, words) in [
        ("releases", "UPDATE releases SET prerelease = 1".to_owned(), "being a prerelease differs"),
        ("releases", "UPDATE releases SET target = 'main'".to_owned(), "the target differs"),
        ("releases", "UPDATE releases SET notes = 'Enjoy'".to_owned(), "Semantic activation: true"),
        ("assets", "DELETE FROM assets WHERE name = 'stop-words.txt'".to_owned(), "stop-words.txt, by the attestation,"),
        ("assets", "UPDATE assets SET state = 'starter' WHERE name = 'index-alpha.db'".to_owned(), "found starter"),
        ("attestations", "UPDATE attestations SET statement = CAST(replace(statement, '\"payload\":\"e', '\"payload\":\"f') AS BLOB)".to_owned(), "not signed by the host's key"),
        ("tags", format!("UPDATE tags SET target = '{f40}'; UPDATE attestations SET target = '{f40}'"), "the attested tag object differs"),
    ] {
        example.host_sql(&format!("PRAGMA foreign_keys = OFF; CREATE TABLE good AS SELECT * FROM {table}; {change}"));
        refuse(&example, "", "G11").says(words);
        example.host_sql(&format!("PRAGMA foreign_keys = OFF; DELETE FROM {table}; INSERT INTO {table} SELECT * FROM good; DROP TABLE good"));
    }
    example.host_sql("DELETE FROM attestations");
    example.fails(PUBLISH, 5, "NOT_VISIBLE").says("G11 public could not be checked");
    assert_eq!(example.pointed("alpha"), None);
}

#[test]
fn a_failed_benchmark_gate_publishes_as_quarantined() {
    let example = Example::with("--quarantine");
    example.stage("alpha");
    example.run(PUBLISH).exits(0).prints(expect![[r#"
        Published index-alpha-<1>
          in        example/corpus-alpha, with 12 assets
          at        <root>/.lexops/store/releases/example/corpus-alpha/1
          pointer   alpha moved to this release
          It is quarantined, with semantic search off, because its benchmark failed:
            - the keyword search for `dragon licence` did not rank `Dragons` first
            - the vector search for `dragon licence` did not rank `Dragons` first
        published_manifest=<2>
    "#]]);
    assert_eq!(
        example.ok("pointer show --publisher alpha")["pointer"]["semantic_activation"],
        false
    );
    let report = read_json(
        example
            .path(".lexops/store/releases/example/corpus-alpha/1/retrieval-benchmark-alpha.json"),
    );
    assert!(text(&report["gate_failures"][0]).contains("dragon"));
}

#[test]
fn a_dry_run_checks_what_precedes_signing_and_changes_nothing() {
    let example = Example::staged();
    example.wrap_benchmark("touch benchmarked; benchmark");
    let before = (example.remote_state(), example.ok("effects list"));
    example.run(&format!("{PUBLISH} --dry-run")).exits(0).prints(expect![[r#"
        Would publish index-alpha-<1> in example/corpus-alpha
          commit    <2>
          file      index-alpha.db, 65536 bytes, sha256 <3>
          file      index-alpha.vectors, 1760 bytes, sha256 <4>
          file      model-manifest.json, 264 bytes, sha256 <5>
          file      stop-words.txt, 35 bytes, sha256 <6>
          pointer   alpha
          before    nothing
          after     index-alpha-<1>
          passed    the release host, the signing key, the ticket, the sources, the earlier releases, the files, the stamp
          unchecked the benchmark, the signatures, the upload, the public release; a dry run stops before them
        Nothing was signed or changed.
    "#]]);
    refuse(&example, "--dry-run --vectors-size 1", "G6");
    assert_eq!((example.remote_state(), example.ok("effects list")), before);
    assert!(!example.path("benchmarked").exists());

    example.stop_before("pointer", PUBLISH);
    let before = example.remote_state();
    example.run(&format!("{PUBLISH} --dry-run")).exits(0).says("Already public");
    assert_eq!(example.remote_state(), before);
}

#[test]
fn a_hook_sees_only_what_it_is_granted_and_cannot_change_what_is_published() {
    let mut example = Example::staged();
    example.env.extend(
        [("GH_TOKEN", "secret"), ("GRANTED", "yes"), ("OTHER", "no")]
            .map(|(name, value)| (name.into(), value.into())),
    );
    example.configure("index.hooks.benchmark.env", r#"["GH_TOKEN"]"#);
    example.fails(PUBLISH, 2, "CONFIG_INVALID").says("no hook may see a credential");

    example.configure("index.hooks.benchmark.env", r#"["GRANTED"]"#);
    example
        .wrap_benchmark("env > seen; head -c 50000000 /dev/zero; benchmark; echo more >> $index");
    example.ok(PUBLISH);
    let seen = example.text("seen");
    assert!(
        seen.contains("GRANTED=yes") && !seen.contains("secret") && !seen.contains("OTHER"),
        "{seen}"
    );
    example.assert_finished();
    example.ok(&format!("fetch {} --out out", example.tag()));
    assert_eq!(example.read("out/index-alpha.db"), example.read("build/index-alpha.db"));
}
