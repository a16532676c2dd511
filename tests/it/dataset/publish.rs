//! `publish dataset`.

use expect_test::expect;
use lexops_peers::Fault;
use serde_json::json;

use super::gunzip;
use crate::support::{CloudFleet, Example, text};

const PUBLISH: &str = "publish dataset";
const ASSETS: [&str; 4] = [
    "alpha-provisions.jsonl.gz",
    "alpha-provisions.parquet",
    "beta-provisions.jsonl.gz",
    "beta-provisions.parquet",
];

impl Example {
    fn articles_head(&self) -> String {
        self.sh("git -C repos/articles.git rev-parse main")
    }

    fn dataset_tag(&self) -> String {
        format!("dataset-{}", self.articles_head())
    }
}

#[test]
fn a_dataset_needs_no_key_and_no_blob_store() {
    let example = Example::new();
    example.configure("blobs", r#"{ kind = "none" }"#);
    example.sh("rm -r .lexops/keys trust-roots.json");

    example.run(PUBLISH).exits(0).prints(expect![[r#"
        Published dataset-<1>
          in        example/articles, with 4 assets
          at        <root>/.lexops/store/releases/example/articles/1
    "#]]);

    assert_eq!(example.host_column::<String>("SELECT title FROM releases"), ["dataset 2026-01-02"]);
    assert!(
        example.host_column::<String>("SELECT notes FROM releases")[0]
            .contains(&example.articles_head())
    );
    assert_eq!(example.blob_names(""), [""; 0]);
    assert_eq!(
        example.ok(&format!("fetch {} --out got", example.dataset_tag()))["assets"],
        json!(ASSETS)
    );
    assert_eq!(
        example.ok("dataset check got/beta-provisions.jsonl.gz got/beta-provisions.parquet")["rows"],
        4
    );
}

#[test]
fn a_dry_run_converts_and_changes_nothing() {
    let example = Example::new();

    example.run("publish dataset --dry-run").exits(0).prints(expect![[r#"
        Would publish dataset-<1> in example/articles
          commit    <1>
          file      alpha-provisions.jsonl.gz, 674 bytes, sha256 <2>
          file      alpha-provisions.parquet, 3423 bytes, sha256 <3>
          file      beta-provisions.jsonl.gz, 673 bytes, sha256 <4>
          file      beta-provisions.parquet, 3417 bytes, sha256 <5>
          passed    the release host, the sources, the files
          unchecked the signatures, the upload, the public release; a dry run stops before them
        Nothing was signed or changed.
    "#]]);

    assert_eq!(example.remote_state(), [""; 0]);
    example.commit("articles", "main", "echo '{}' > beta/works/act-1/versions/2026-01-01/fr.json");
    for line in ["publish dataset --dry-run", PUBLISH] {
        example
            .fails(line, 1, "ARTICLE_INVALID")
            .says("beta/works/act-1/versions/2026-01-01/fr.json");
    }
    assert_eq!(example.remote_state(), [""; 0]);
}

#[test]
fn a_run_that_stopped_is_finished_by_one_with_no_local_state() {
    for stop in ["draft", "tag", "patch"] {
        let example = Example::new();
        example.stop_before(stop, PUBLISH);
        let uploaded = example.host_column::<u32>("SELECT id FROM assets");
        example.forget_local_state();

        assert_eq!(example.ok(PUBLISH)["skipped"], false);

        assert_eq!(
            (example.public_tags(), example.drafts()),
            (vec![example.dataset_tag()], vec![])
        );
        assert!(
            example.host_column::<u32>("SELECT id FROM assets").starts_with(&uploaded),
            "{stop}"
        );
    }
}

#[test]
fn a_draft_can_be_abandoned() {
    let example = Example::new();
    example.stop_before("tag", PUBLISH);
    example.run("status").exits(0).says("lexops publish dataset --commit");

    let abandoned = example.ok("abandon");

    assert_eq!((&abandoned["found"], example.drafts()), (&json!(true), vec![]));
    assert_eq!(example.ok(PUBLISH)["assets"], json!(ASSETS));
}

#[test]
fn only_committed_and_pushed_articles_are_published() {
    let example = Example::new();
    example.sh("git clone -q repos/articles.git clone; cd clone; sed -i.bak s/Bees/Wasps/ alpha/works/*/versions/*/en.json");

    let tag = text(&example.ok("publish dataset --articles clone")["tag"]).to_owned();

    example.ok(&format!("fetch {tag} --out got"));
    assert!(gunzip(&example.read("got/alpha-provisions.jsonl.gz")).contains("Bees"));
    let local = example.sh("cd clone; git commit -qam wasps; git rev-parse HEAD");
    example.fails(
        &format!("publish dataset --articles clone --commit {local}"),
        1,
        "COMMIT_NOT_ON_BRANCH",
    );
}

#[test]
fn a_tag_at_another_commit_is_refused_before_and_after_publication() {
    let example = Example::new();
    let (tag, other) = (example.dataset_tag(), "1".repeat(40));
    example.stop_before("patch", PUBLISH);
    let move_tag = |to: &str| example.host_sql(&format!("UPDATE tags SET target = '{to}'"));

    move_tag(&other);
    example.fails(PUBLISH, 1, "MISMATCH").says("G1 host").says(&other);
    move_tag(&example.articles_head());
    example.ok(PUBLISH);
    move_tag(&other);
    example.fails(PUBLISH, 1, "MISMATCH").says("G11 public").says(&other);

    example.fails(&format!("publish files build --tag {tag}"), 2, "USAGE");
}

#[test]
fn a_public_release_that_lacks_a_file_is_neither_complete_nor_replaced() {
    let example = Example::new();
    example.ok(PUBLISH);
    example.host_sql("DELETE FROM assets WHERE name = 'beta-provisions.parquet'");
    let before = example.remote_state();

    example.fails(PUBLISH, 4, "RELEASE_INCOMPLETE").says("without beta-provisions.parquet");

    assert_eq!(example.remote_state(), before);
}

#[test]
fn a_publisher_with_no_articles_yet_is_named_and_blocks_nothing() {
    let example = Example::new();
    example.commit("articles", "main", "git rm -qr beta");

    let published =
        example.run("publish dataset --json").exits(0).says("the dataset lacks beta").json();

    assert_eq!(published["assets"], json!(ASSETS[..2]));
    assert_eq!(example.ok(PUBLISH)["skipped"], true);
}

#[test]
fn on_github_a_failed_upload_is_retried_and_a_complete_release_is_a_cheap_skip() {
    let Some(fleet) = CloudFleet::new() else { return };
    let github = &fleet.cloud.github;
    github.uploads.fail("POST beta-provisions.parquet", 99, Fault::status(502));
    fleet.run(PUBLISH).exits(5);
    assert_eq!(github.public_tags(), [""; 0]);
    fleet.cloud.heal();
    fleet.forget_local_state();

    assert_eq!(fleet.ok(PUBLISH)["assets"], json!(ASSETS));

    assert_eq!((github.public_tags(), github.drafts()), (vec![fleet.dataset_tag()], vec![]));
    // The failure of one upload may have cut this one short.
    let uploads = github.uploads.requests("POST alpha-provisions.parquet");
    assert_eq!(uploads.iter().filter(|it| it.status != 400).count(), 1);
    assert!(fleet.cloud.vault.server.log().is_empty() && fleet.cloud.entra.server.log().is_empty());

    fleet.cloud.clear_logs();
    fleet.forget_local_state();
    let skipped = fleet.ok(PUBLISH);

    assert_eq!(
        [&skipped["skipped"], &skipped["attested"], &skipped["changed"]],
        [&json!(true), &json!(true), &json!([])]
    );
    assert!(github.api.log().iter().all(|request| request.method == "GET"));
    assert!(
        github.uploads.log().is_empty() && github.downloads.requests("GET provisions").is_empty()
    );
    assert!(!fleet.path(".lexops/state/work").exists());
}

#[test]
fn an_older_commit_does_not_become_the_latest() {
    let Some(fleet) = CloudFleet::new() else { return };
    let older = fleet.articles_head();
    fleet.ok("example amend --publisher alpha");

    fleet.ok(PUBLISH);
    fleet.ok(&format!("publish dataset --commit {older}"));

    let github = &fleet.cloud.github;
    assert_eq!(github.public_tags().len(), 2);
    let first = github.api.requests("PATCH /releases/")[0].json.clone().unwrap();
    assert_eq!(first["tag_name"], fleet.dataset_tag());
    assert_eq!(github.state().repository("example/articles").latest, first["id"].as_u64());
}
