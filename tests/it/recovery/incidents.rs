//! What went wrong for Lex's former scripts, in production or on paper, played again.

use lexops_peers::{Fault, github::Quirks};
use serde_json::json;

use crate::support::{CloudFleet, PUBLISH, Tool, sha256, text};

const CLEANUP: &str = "cleanup --publisher alpha";

impl CloudFleet {
    /// Runs a publication until `server` has carried out its `nth` request like
    /// `pattern`, and kills it. The next run is on a new machine, and has waited for the claim.
    fn kill_after(&self, server: &lexops_peers::Server, pattern: &'static str, nth: usize) {
        let (done, carried_out) = std::sync::mpsc::channel();
        let mut seen = 0;
        server.intercept(move |request| {
            request.matches(pattern).then(|| seen += 1)?;
            // What would follow it must not get there first.
            (seen >= nth)
                .then(|| if seen == nth { Fault::Withhold(done.clone()) } else { Fault::Hang })
        });
        let mut child = self.spawn(&format!("{PUBLISH} {}", self.pins()));
        let _ = carried_out.recv_timeout(std::time::Duration::from_secs(120));
        child.kill().unwrap();
        let ran = self.finish(child);
        assert_eq!(ran.exit, None, "{}", ran.stderr);
        self.cloud.heal();
        self.forget_all();
        self.expire_claims();
    }

    fn publish(&self) -> serde_json::Value {
        self.ok(&format!("{PUBLISH} {}", self.pins()))
    }
}

#[test]
fn signing_is_checked_before_long_work_and_no_bad_signature_leaves_the_machine() {
    let Some(fleet) = CloudFleet::staged() else { return };
    let (vault, storage) = (&fleet.cloud.vault, &fleet.cloud.storage.server);
    fleet.wrap_benchmark("touch benchmarked; benchmark");
    vault.server.fail("GET /keys/", u32::MAX, Fault::status(403));
    fleet.fails(PUBLISH, 5, "SERVICE_DENIED").says("G2");
    assert!(storage.requests("GET index-alpha.db").is_empty());

    fleet.cloud.heal();
    let kid = format!("{}/keys/release/{}", vault.server.url(), lexops_peers::Vault::VERSION);
    let body = json!({ "kid": kid, "value": format!("{}Q", "AQEB".repeat(21) + "A") }).to_string();
    vault.server.fail("POST /sign", 1, Fault::Refuse { status: 200, headers: Vec::new(), body });
    fleet.fails(PUBLISH, 1, "SIGNATURE_INVALID").says("the signer's answer");
    assert!(!fleet.path("benchmarked").exists() && fleet.claim()["sealed"].is_null());
    assert!(fleet.cloud.github.state().releases.is_empty());
    fleet.ok(PUBLISH);
}

#[test]
fn a_pair_staged_under_the_wrong_labels_is_refused_by_field_and_repaired_with_no_upload() {
    let Some(fleet) = CloudFleet::staged() else { return };
    let (storage, blob) = (&fleet.cloud.storage, fleet.staged_blob("index-alpha.db"));
    let relabel = |comp: &str, header| {
        storage.direct("PUT", &format!("/{blob}?comp={comp}"), &[header], "").0
    };
    let refused = |words| {
        drop(
            fleet.fails(PUBLISH, 1, "MISMATCH").says(&blob).says(words).says("lexops stage repair"),
        )
    };

    assert_eq!(relabel("properties", ("x-ms-blob-content-type", "application/octet-stream")), 200);
    refused(
        "content type differs: expected application/vnd.sqlite3, found application/octet-stream",
    );
    assert_eq!(relabel("metadata", ("x-ms-meta-generation_sha256", "0")), 200);
    refused("metadata.articles_commit differs: expected");

    fleet.ok("stage repair --publisher alpha");
    assert!(storage.server.requests("PUT blockid=").is_empty());
    fleet.ok(PUBLISH);
}

#[test]
fn a_killed_runs_claim_blocks_no_later_run_with_another_id() {
    let Some(mut fleet) = CloudFleet::staged() else { return };
    let stops = [
        ("PUT publication-runs", 1),
        ("PUT publication-runs", 2),
        ("PUT publication-runs", 2),
        ("PUT current", 1),
    ];
    for (run, (pattern, nth)) in (9..).zip(stops) {
        fleet.set("GITHUB_REPOSITORY", "example/ops");
        fleet.set("GITHUB_RUN_ID", run);
        fleet.commit("ops", "main", "date >> tool-version");
        fleet.kill_after(&fleet.cloud.storage.server, pattern, nth);
    }
    fleet.set("GITHUB_RUN_ID", 16);
    fleet.publish();
    fleet.assert_finished();
}

#[test]
fn the_scripts_claim_and_empty_drafts_are_taken_over_under_the_claims_etag() {
    let Some(fleet) = CloudFleet::staged() else { return };
    let (github, storage) = (&fleet.cloud.github, &fleet.cloud.storage);
    let head = |repository| fleet.sh(&format!("git -C repos/{repository}.git rev-parse main"));
    let blob = json!({ "sha256": sha256(""), "etag": "0x1", "size": 1 });
    let claim = json!({
        "schema": "lex-prebuilt-publication-run/1", "repository": "example/ops", "publisher": "alpha",
        "queue_ticket_id": fleet.ticket, "queue_commit": fleet.queue_commit, "workflow_commit": head("ops"),
        "run_id": "15", "staging_prefix": fleet.staged_blob(""), "staging": { "index": blob, "vectors": blob },
    });
    storage.put(&fleet.claim_blob(), &claim.to_string());
    let draft = json!({
        "tag_name": fleet.tag(), "target_commitish": head("corpus-alpha"), "draft": true,
        "name": format!("index-alpha {:.12}", fleet.ticket),
    });
    for _ in 0..2 {
        assert_eq!(
            github.direct("POST", "/repos/example/corpus-alpha/releases", draft.clone()).0,
            201
        );
    }

    fleet.fails(PUBLISH, 4, "LEGACY_CLAIM");
    let next = text(&fleet.ok("status")["publishers"][0]["next"]).to_owned();
    assert!(next.ends_with("--take-over 15"));
    fleet.ok(next.strip_prefix("lexops ").unwrap());

    fleet.assert_finished();
    assert!(
        storage
            .server
            .requests("PUT publication-runs")
            .iter()
            .all(|it| it.header("if-match").is_some())
    );
}

#[test]
fn a_draft_is_found_without_its_tag_and_a_failed_lookup_never_makes_a_second() {
    let Some(fleet) = CloudFleet::staged() else { return };
    let github = &fleet.cloud.github;
    github.state().quirks.lag = 0;
    fleet.kill_after(&github.api, "POST /releases$", 1);
    let orphan = github.drafts();

    github.api.fail("GET /releases$", u32::MAX, Fault::status(502));
    fleet.fails(&format!("{PUBLISH} {}", fleet.pins()), 5, "SERVICE_UNAVAILABLE");
    fleet.cloud.heal();
    fleet.publish();

    assert_eq!(github.api.requests("POST /releases$").len(), 1);
    assert_eq!(Vec::from_iter(github.state().releases.iter().map(|it| it.id)), orphan);
    fleet.assert_finished();
}

#[test]
fn a_run_resumes_from_no_draft_an_empty_a_partial_or_a_complete_one_and_a_public_release() {
    for (server, pattern, nth, drafts, assets) in [
        (3, "PUT publication-runs", 2, 0, 0..=0),
        (0, "POST /releases$", 1, 1, 0..=0),
        // Those that were in flight beside it may still land.
        (1, "POST /assets", 1, 1, 1..=3),
        (0, "POST /git/refs", 1, 1, 12..=12),
        (3, "PUT publication-runs", 4, 1, 12..=12),
        (0, "PATCH /releases/", 1, 0, 12..=12),
    ] {
        let Some(mut fleet) = CloudFleet::staged() else { return };
        fleet.set("LEXOPS_CLAIM_SECONDS", 3600);
        let github = &fleet.cloud.github;
        fleet.kill_after(fleet.cloud.servers()[server], pattern, nth);
        let found = github.state().assets.clone();
        assert!(github.drafts().len() == drafts && assets.contains(&found.len()), "{pattern}");

        fleet.publish();
        let is_kept = |id| github.state().assets.iter().any(|asset| asset.id == id);
        assert!(found.iter().all(|asset| asset.sha256.is_none() || is_kept(asset.id)), "{pattern}");
        fleet.assert_finished();
    }
}

#[test]
fn a_new_tag_is_awaited_and_not_made_again_and_one_at_another_commit_fails_at_once() {
    let tool = Tool::with(Quirks { lag: 6, ..Quirks::default() });
    tool.ok(Tool::PUBLISH);
    assert_eq!(tool.github.api.requests("POST /git/refs").len(), 1);

    let Some(fleet) = CloudFleet::staged() else { return };
    let github = &fleet.cloud.github;
    github.state().repository("example/corpus-alpha").tags.insert(fleet.tag(), ("f".repeat(40), 0));
    fleet.fails(PUBLISH, 1, "MISMATCH").says("G1").says(&"f".repeat(40));
    assert_eq!(github.api.requests("GET /git/ref/").len(), 1);
    assert!(github.state().releases.is_empty());
}

#[test]
fn a_login_that_expires_midway_is_renewed_in_cleanup_too_and_never_printed() {
    let Some(fleet) = CloudFleet::staged() else { return };
    let entra = &fleet.cloud.entra;
    // Each assertion is good for one exchange, and each token is about to expire when it is issued.
    entra.state().token_seconds = 1;
    for line in [PUBLISH, CLEANUP] {
        fleet.cloud.clear_logs();
        let ran = fleet.run(&format!("{line} --verbose")).exits(0);
        let exchanges = entra.server.requests("POST /token");
        assert!(exchanges.len() > 2 && exchanges.iter().all(|exchange| exchange.status == 200));
        assert_eq!(entra.server.requests("GET /idtoken").len(), exchanges.len());
        let said = ran.stdout + &ran.stderr;
        assert!(entra.state().issued.iter().all(|token| !said.contains(token)));
    }
}

#[test]
fn a_cut_download_is_resumed_a_stalled_one_dropped_and_the_result_still_hashed() {
    let tool = Tool::new();
    tool.ok(Tool::PUBLISH);
    tool.configure("network.stall_seconds", "2");
    let asset =
        tool.github.state().assets.iter().find(|it| it.name == "tool.tar.gz").unwrap().clone();
    let (downloads, pattern) = (&tool.github.downloads, format!("GET /assets/{}$", asset.id));
    let spoil = || {
        downloads.clear_log();
        downloads.fail(&pattern, 1, Fault::CutAfter(100_000));
        downloads.fail(&pattern, 1, Fault::StallAfter(100_000));
    };
    spoil();
    tool.ok("fetch v1.0.0 --out fetched");
    let ranges = downloads.requests(&pattern);
    let ranges = Vec::from_iter(ranges.iter().map(|it| it.header("range")));
    assert_eq!(ranges, [None, Some("bytes=100000-"), Some("bytes=200000-")]);
    assert_eq!(tool.read("fetched/tool.tar.gz"), tool.read("dist/tool.tar.gz"));

    spoil();
    fs_err::write(&asset.file, "tool ".repeat(59_999) + "evil ").unwrap();
    tool.fails("fetch v1.0.0 --out other", 1, "MISMATCH").says("tool.tar.gz: sha256");
}

#[test]
fn another_run_completes_the_pointer_and_cleanup_of_a_public_release_and_then_writes_nothing() {
    let Some(mut fleet) = CloudFleet::staged() else { return };
    fleet.set("GITHUB_RUN_ID", 1);
    fleet.kill_after(&fleet.cloud.github.api, "PATCH /releases/", 1);
    assert_eq!(
        fleet.cloud.storage.direct("DELETE", &format!("/{}", fleet.claim_blob()), &[], "").0,
        202
    );
    fleet.commit("ops", "main", "date > tool-version");
    fleet.set("GITHUB_RUN_ID", 2);

    assert_eq!(fleet.publish()["pointer"]["state"], "moved");
    assert_eq!(fleet.ok(CLEANUP)["deleted"].as_array().unwrap().len(), 2);

    fleet.cloud.clear_logs();
    assert_eq!(fleet.publish()["changed"], json!([]));
    assert_eq!(fleet.ok(CLEANUP)["changed"], json!([]));
    let services = &fleet.cloud.servers()[..5];
    assert!(
        services.iter().flat_map(|it| it.log()).all(|it| ["GET", "HEAD"].contains(&&*it.method))
    );
}

#[test]
fn with_a_signer_that_randomizes_a_run_killed_after_each_upload_is_still_finished() {
    let Some(fleet) = CloudFleet::staged() else { return };
    let github = &fleet.cloud.github;
    let uploaded = || github.state().assets.iter().filter(|it| it.sha256.is_some()).count();
    while let before @ ..12 = uploaded() {
        fleet.kill_after(&github.uploads, "POST /assets", 1);
        assert!(uploaded() > before);
    }
    fleet.publish();
    fleet.assert_finished();
    assert_eq!(fleet.cloud.vault.state().signatures.len(), 3, "the first run's are the only ones");
}
