//! `stage`: rule 11.

use expect_test::expect;
use serde_json::json;

use crate::support::{Example, PUBLISH, sha256, text};

#[test]
fn the_stamp_is_checked_before_anything_is_uploaded() {
    let example = Example::new();
    example.fails("stage upload --publisher alpha --db build/index-beta.db --vectors build/index-beta.vectors", 1, "STAMP_PROVENANCE");
    example.fails("stage upload --publisher alpha --db build/index-alpha.vectors --vectors build/index-alpha.db", 1, "STAMP_MALFORMED");
    example.fails(
        "stage upload --publisher alpha --db build/index-alpha.db --vectors absent",
        2,
        "FILE_UNUSABLE",
    );
    for size in [0, 2 << 30] {
        fs_err::File::create(example.path("odd")).unwrap().set_len(size).unwrap();
        example.fails(
            "stage upload --publisher alpha --db build/index-alpha.db --vectors odd",
            1,
            "ASSET_SIZE",
        );
    }
    assert_eq!(example.blob_names(""), [""; 0]);
}

#[test]
fn an_index_finds_its_own_ticket_and_is_staged_under_its_canonical_name() {
    let example = Example::new();
    example.ok("example amend --publisher alpha");
    example.ok("ticket build --queue");
    example.sh("mv build/index-alpha.db mine.sqlite");
    let line =
        "stage upload --publisher alpha --db mine.sqlite --vectors build/index-alpha.vectors";
    example.run(line).exits(0).prints(expect![[r#"
        Staged ticket <1> for alpha
          index     65536 bytes, sha256 <2>
          vectors   1760 bytes, sha256 <3>
        Next, on this machine: lexops publish index --publisher alpha
        Elsewhere, add --queue-commit, --index-sha256 and --vectors-sha256, as below.
        On GitHub, publish-prebuilt-index.yml in example/ops would take:
          index_etag=<4>
          index_sha256=<2>
          index_size=65536
          publisher=alpha
          queue_commit=<5>
          staging_prefix=staging/alpha/<1>
          vectors_etag=<6>
          vectors_sha256=<3>
          vectors_size=1760
          workflow_commit=<7>
    "#]]);
    assert_eq!(
        example.blob_names(""),
        ["index-alpha.db", "index-alpha.vectors"].map(|name| example.staged_blob(name))
    );
    example.forget_local_state();
    assert_eq!(example.ok(line)["changed"], json!([]));
}

#[test]
fn a_cut_upload_sends_only_the_missing_blocks() {
    let example = Example::with("--index-mib 9");
    example.blobs_sql(
        "CREATE TRIGGER outage BEFORE INSERT ON blobs BEGIN SELECT RAISE(ABORT, 'outage'); END",
    );
    example.run(&Example::stage_line("alpha")).exits(5);
    let blocks = || {
        example
            .sh("ls -i .lexops/store/blobs/blocks/*")
            .lines()
            .map(str::to_owned)
            .collect::<Vec<_>>()
    };
    let sent = blocks();
    assert_eq!(sent.len(), 3);
    assert!(sent.iter().any(|block| block.ends_with(&sha256(&example.read("build/index-alpha.db")[..4 << 20]))));

    example.sh(&format!(
        "mv .lexops/store/blobs/blocks/*/{} ../lost",
        sent[0].split_whitespace().last().unwrap()
    ));
    example.forget_local_state();
    example.run(&Example::stage_line("alpha")).exits(5);
    assert!(
        blocks()[0] != sent[0] && blocks()[1..] == sent[1..],
        "only the lost block is a new file"
    );

    example.blobs_sql("DROP TRIGGER outage");
    example.stage("alpha");
    example.ok("stage verify --publisher alpha");
}

#[test]
fn other_bytes_are_overwritten_only_on_request_and_never_once_public() {
    let example = Example::staged();
    let (line, replace) =
        (Example::stage_line("alpha"), Example::stage_line("alpha") + " --replace");
    example.build("alpha");
    example.fails(&line, 4, "STAGING_OCCUPIED");
    assert_eq!(
        example.ok(&replace)["changed"].as_array().unwrap().len(),
        1,
        "the vectors are the same"
    );

    // Damage under a correct label is found by `stage verify`, and mended by --replace.
    example
        .write(&example.blob_file(&example.staged_blob("index-alpha.vectors")).unwrap(), [0; 1760]);
    example.fails("stage verify --publisher alpha", 1, "MISMATCH");
    example.ok(&replace);
    example.ok(PUBLISH);
    example.ok("cleanup --publisher alpha");

    assert_eq!(example.ok(&line)["published"], true);
    example.build("alpha");
    example.fails(&replace, 4, "RELEASE_DIFFERS");
    assert_eq!(example.blob_names("staging/"), [""; 0]);
}

#[test]
fn repair_mends_labels_with_no_upload_and_only_for_the_pinned_bytes() {
    const REPAIR: &str = "stage repair --publisher alpha";
    let example = Example::staged();
    let (name, mislabel) = (
        example.staged_blob("index-alpha.db"),
        "UPDATE blobs SET content_type = 'application/octet-stream',
                metadata = replace(metadata, 'articles_generation_sha256', 'generation_sha256') WHERE name LIKE '%.db'",
    );
    let file = example.blob_file(&name);
    example.blobs_sql(mislabel);
    example.fails("stage verify --publisher alpha", 1, "MISMATCH").complains(expect![[r#"
        error: G6 staging: staging/alpha/<1>/index-alpha.db: metadata.articles_generation_sha256 differs: expected <2>, found nothing
        changed: nothing
        hint: `lexops stage repair --publisher alpha` mends this with no new upload
    "#]]);
    example.fails(PUBLISH, 1, "MISMATCH");
    example.fails(&format!("{REPAIR} --index-sha256 {}", "f".repeat(64)), 1, "MISMATCH");
    assert_eq!(example.ok(REPAIR)["repaired"], json!([name]));
    example.forget_local_state();
    assert_eq!(example.ok(REPAIR)["repaired"], json!([]));
    assert_eq!(example.blob_file(&name), file);

    example.stop_before("draft", PUBLISH);
    example.blobs_sql(mislabel);
    example.fails(REPAIR, 4, "STAGING_IN_USE");
}

#[test]
fn elsewhere_the_pins_come_from_the_workflows_variables_and_never_from_staging() {
    let mut example = Example::new();
    let staged = example.stage("alpha");
    example.sh("rm -r .lexops/store/handoffs");
    example.fails(PUBLISH, 2, "PINS_MISSING");
    example.env.push(("EXPECTED_INDEX_SHA256".into(), "abc".into()));
    example.fails(PUBLISH, 2, "USAGE").says("EXPECTED_INDEX_SHA256");

    let variables = [
        ("PUBLISHER", "alpha".to_owned()),
        ("QUEUE_COMMIT", example.queue_commit.clone()),
        ("EXPECTED_INDEX_SHA256", text(&staged["index"]["sha256"]).to_uppercase()),
        ("EXPECTED_VECTORS_SHA256", format!(" {}\r\n", text(&staged["vectors"]["sha256"]))),
        ("EXPECTED_INDEX_ETAG", staged["index"]["etag"].to_string()),
        ("EXPECTED_INDEX_SIZE", staged["index"]["size"].to_string()),
        ("EXPECTED_VECTORS_ETAG", String::new()),
        ("STAGING_PREFIX", text(&staged["staging_prefix"]).to_owned()),
    ];
    example.env.extend(variables.map(|(name, value)| (name.to_owned(), value)));
    example.ok("publish index");
    example.ok("cleanup");
    example.assert_finished();
}
