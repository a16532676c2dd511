//! An evaluation from its six files to a public release, and what a reviewer can do with that.

use expect_test::expect;
use lexops_peers::{Fault, GitHub};
use serde_json::json;

use super::writes;
use crate::support::{
    CloudFleet,
    deployed::{ADMISSION, AT_REST, BROWSER, Deployed, NEW, REPORT, review_roots},
    read_json, sha256, text,
};

#[test]
fn a_full_run_publishes_nine_files_that_verify_accepts() {
    let Some(fleet) = CloudFleet::new() else { return };
    let app = Deployed::on(&fleet);
    let (publish, tag) = app.staged(NEW);
    assert_eq!(app.ok(&format!("{publish} --dry-run"))["passed"], json!(["G1", "G2", "G4", "G6"]));
    assert_eq!((writes(&app), app.hooks_run()), (0, String::new()));

    let published = app.ok(&publish);
    assert_eq!(published["assets"].as_array().unwrap().len(), 9);
    assert_eq!(app.hooks_run(), "prepare verify_report browser verify_release");
    assert_eq!(app.picture(), AT_REST);
    let release = app.cloud.github.state().releases[0].clone();
    assert_eq!((release.draft, release.immutable, &release.target[..]), (false, true, "main"));
    assert_eq!(release.title, format!("Evaluation {:.12}", app.commit));
    assert_eq!(app.cloud.github.state().repository("example/ops").latest, None);
    assert_eq!(app.ok("status")["publications"], json!([]));

    app.ok(&format!("fetch {tag} --out fetched"));
    let manifest = read_json(app.path("fetched/assistant-eval.manifest.json"));
    assert_eq!(manifest["code_commit"], app.commit);
    assert_eq!(
        manifest["sources"],
        json!({
            "admission_run_identity": sha256("n".repeat(43))[..16],
            "admission_sha256": sha256(app.read(&format!("run/{ADMISSION}"))),
            "artifact_manifest_set": sha256("set"),
            "browser_evidence_sha256": sha256(app.read(&format!("fetched/{BROWSER}"))),
            "candidate_evidence_sha256": read_json(app.path(&format!("run/{REPORT}")))["identity"]["target"]["evidence_sha256"],
            "candidate_revision": NEW,
            "cases_sha256": sha256(app.read("run/assistant-cases-v3.json")),
            "purpose": "assistant-evaluation",
            "report_schema": "lex-assistant-eval-report/3",
        })
    );
    let verify = "verify fetched --trust-roots trust-roots.json";
    app.run(verify).exits(0).says("not checked who signed the review");
    let verified = app.ok(&format!("{verify} --review-roots review-roots.json"));
    let checks = verified["checks"].as_array().unwrap().iter().filter(|it| it["proved"] == true);
    let proved = Vec::from_iter(checks.map(|it| text(&it["name"])));
    assert_eq!(proved, ["signature", "assets", "documents", "review", "attestation"]);
    assert_eq!((&verified["tag"], &verified["repository"]), (&json!(tag), &json!("example/ops")));

    app.write("other-roots.json", review_roots(8));
    app.fails(&format!("{verify} --review-roots other-roots.json"), 1, "SIGNATURE_INVALID");
    app.sh("rm -r fetched/.evidence");
    app.ok(verify);
    app.write("fetched/notes.txt", "more");
    app.fails(verify, 1, "FILE_UNLISTED");
    app.sh(&format!("rm fetched/notes.txt; echo >>fetched/{BROWSER}"));
    app.fails(verify, 1, "MISMATCH").says(BROWSER);
}

#[test]
fn l13_a_repeat_exits_0_and_activates_nothing() {
    let Some(fleet) = CloudFleet::new() else { return };
    let app = Deployed::on(&fleet);
    let (publish, _) = app.staged(NEW);
    let first = app.ok(&publish);
    app.hooks_run();
    app.forget_all();
    app.cloud.clear_logs();

    let again = app.ok(&publish);
    assert_eq!(
        (&again["manifest_sha256"], &again["changed"]),
        (&first["manifest_sha256"], &json!([]))
    );
    assert_eq!(
        (writes(&app), app.hooks_run(), app.cloud.vault.server.log().len()),
        (0, String::new(), 0)
    );
    app.fails("stage evaluation run", 4, "RELEASE_PUBLIC");

    app.cloud.arm.state().revision(NEW).is_wanted = true;
    assert_eq!(app.ok(&publish)["changed"], json!([format!("deactivated {NEW}")]));
    assert_eq!(app.picture(), AT_REST);
}

#[test]
fn each_phase_needs_only_its_own_credentials_with_a_store_or_without() {
    for has_store in [true, false] {
        let Some(mut fleet) = CloudFleet::new() else { return };
        if !has_store {
            fleet.configure("blobs", r#"{ kind = "none" }"#);
        }
        fleet.set("GH_TOKEN", GitHub::ACTIONS_TOKEN);
        let app = Deployed::on(&fleet);
        let (publish, _) = app.staged(NEW);
        let second = format!("{publish} --phase publish --assume-immutable");
        app.fails(&second, 3, "NOT_PREPARED");
        app.fails(&format!("{publish} --phase verify"), 1, "RELEASE_MISSING");

        let prepared = app.ok(&format!("{publish} --phase prepare"));
        assert_eq!(
            (app.cloud.github.drafts().len(), app.cloud.github.state().assets.len()),
            (1, 9)
        );
        assert_eq!((app.picture(), &prepared["public"]), (AT_REST.to_owned(), &json!(false)));
        app.forget_all();
        app.hooks_run();
        app.cloud.clear_logs();

        app.fails(&format!("{publish} --phase publish"), 5, "SERVICE_DENIED");
        assert_eq!(app.ok(&second)["manifest_sha256"], prepared["manifest_sha256"]);
        assert_eq!(
            (writes(&app), app.hooks_run(), app.cloud.vault.server.log().len()),
            (0, String::new(), 0)
        );

        app.cloud.clear_logs();
        let mut verify = app.command(&format!("{publish} --phase verify"));
        app.output(verify.env("GH_TOKEN", GitHub::READER_TOKEN)).exits(0).says("Verified");
        assert!(app.cloud.entra.server.log().is_empty());
        assert_eq!(app.cloud.github.api.requests("GET /releases/download/").len(), 9);
    }
}

#[test]
fn what_an_earlier_attempt_added_is_replaced_and_abandon_leaves_the_draft() {
    let Some(fleet) = CloudFleet::new() else { return };
    let app = Deployed::on(&fleet);
    let stale = [BROWSER, "assistant-eval.manifest.json", "assistant-eval.manifest.sig"];
    let publish = app.staged_by_hand(&app.evaluation(NEW), |files| {
        files.extend(stale.map(|name| (name.to_owned(), b"stale".to_vec())));
    });
    app.fails(&format!("{publish} --phase publish"), 1, "DOCUMENT_INVALID");
    let prepared = app.ok(&format!("{publish} --phase prepare"));
    let status = app.ok("status");
    assert!(
        text(&status["publications"][0]["next"])
            .contains("publish evaluation --tag assistant-eval-")
    );

    assert_eq!(app.ok("abandon")["deleted_drafts"], json!([]));
    assert_ne!(app.ok(&publish)["manifest_sha256"], prepared["manifest_sha256"]);
    assert_eq!(
        (app.cloud.github.public_tags().len(), app.cloud.github.state().assets.len()),
        (1, 9)
    );
}

#[test]
fn racing_runs_give_one_release() {
    let Some(fleet) = CloudFleet::new() else { return };
    let app = Deployed::on(&fleet);
    let (publish, _) = app.staged(NEW);
    let runs = [(); 4].map(|()| app.spawn(&format!("{publish} --json")));
    let ids = runs.map(|run| app.finish(run).exits(0).json()["manifest_sha256"].clone());
    assert!(ids.iter().all(|id| *id == ids[0]));
    assert_eq!(app.hooks_run(), "prepare verify_report browser verify_release");
    assert_eq!(app.picture(), AT_REST);
}

#[test]
fn incident_20_a_token_that_cannot_see_drafts_is_told_so() {
    let Some(fleet) = CloudFleet::new() else { return };
    let app = Deployed::on(&fleet);
    let mut publish = app.command(&format!("{} --json", app.staged(NEW).0));
    app.output(publish.env("GH_TOKEN", GitHub::READER_TOKEN))
        .fails(5, "SERVICE_DENIED")
        .complains(expect![[r#"
            error: G1 host could not be checked: this credential has no push access to example/ops, so drafts are invisible to it
            changed: nothing
            hint: use a token that may write the repository's contents
        "#]]);
    assert_eq!(writes(&app), 0);
}

#[test]
fn incident_24_and_l16_a_later_verifier_on_main_is_used_and_recorded() {
    let Some(fleet) = CloudFleet::new() else { return };
    let app = Deployed::on(&fleet);
    let (publish, _) = app.staged(NEW);
    let older = app.sh("git -C repos/app.git rev-parse main~");
    app.sh("git -C repos/app.git branch unmerged main");
    let unmerged = app.commit("app", "unmerged", "echo 1 >other");
    let mended = app.commit("app", "main", "echo mended >verifier");
    for (commit, code) in [
        (older, "MISMATCH"),
        (unmerged, "COMMIT_NOT_ON_BRANCH"),
        ("1".repeat(40), "COMMIT_NOT_ON_BRANCH"),
    ] {
        app.fails(&format!("{publish} --verifier-commit {commit}"), 1, code).says(&commit);
    }
    assert_eq!(writes(&app), 0);

    app.write("verify_report.sh", r#"grep -q mended "$4/verifier""#);
    app.run(&format!("{publish} --verifier-commit {}", mended.to_uppercase()))
        .exits(0)
        .says("warning: the verifier is");
    assert!(
        app.cloud.github.state().releases[0].notes.contains(&format!("Verifier commit: {mended}"))
    );
}

#[test]
fn l12_a_merge_to_the_ops_repository_blocks_nothing() {
    for stopped_at in ["POST /git/refs", "PATCH /releases/"] {
        let Some(fleet) = CloudFleet::new() else { return };
        let app = Deployed::on(&fleet);
        let (publish, _) = app.staged(NEW);
        app.write("verify_report.sh", "exit 1");
        app.fails(&publish, 1, "HOOK_FAILED");
        assert!(app.cloud.github.state().repository("example/ops").tags.is_empty());
        app.write("verify_report.sh", "");

        let first = app.sh("git -C repos/ops.git rev-parse main");
        app.cloud.github.api.fail(stopped_at, u32::MAX, Fault::status(503));
        app.run(&publish).exits(5);
        app.cloud.heal();
        for _ in 0..2 {
            app.commit("ops", "main", "");
            assert_eq!(app.ok(&publish)["commit"], first);
        }
    }
}

#[test]
fn l17_files_are_staged_under_their_configured_names() {
    let Some(fleet) = CloudFleet::new() else { return };
    let app = Deployed::on(&fleet);
    let mut evaluation = app.evaluation(NEW);
    evaluation.write(&app);
    app.sh(&format!("mv run/{REPORT} 'final(2).json'"));
    app.fails("stage evaluation run", 2, "FILE_UNUSABLE").says(REPORT);
    let stage = "stage evaluation run --report final(2).json";
    app.ok(stage);
    assert!(app.cloud.github.state().assets.iter().any(|asset| asset.name == REPORT));
    app.commit("ops", "main", "");
    app.forget_all();
    assert_eq!(app.ok(stage)["changed"], json!([]));

    evaluation.review["reviewed_at"] = "2026-08-21T00:00:00Z".into();
    evaluation.write(&app);
    app.fails(stage, 4, "DRAFT_AMBIGUOUS");
    assert_eq!(app.cloud.github.drafts().len(), 1);
}

#[test]
fn evidence_can_be_published_to_the_embedded_host() {
    let Some(fleet) = CloudFleet::new() else { return };
    fleet.configure("releases", "");
    let app = Deployed::on(&fleet);
    let promote = format!("deploy promote {}", app.evaluated(NEW, "web--old"));
    assert_eq!((app.public_tags().len(), app.drafts().len()), (1, 0));
    assert_eq!(app.ok(&promote)["receipt"], json!(null));
    assert_eq!(app.ok(&promote)["already_done"], true);
    app.cloud.arm.state().add("web--third", json!({}), true);
    app.fails(&promote.replace("web--old", "web--third"), 4, "TRAFFIC_DIFFERS");
}
