//! Evidence that must not be published. Each refusal names the field and both values (incident 23).

use jiff::Timestamp;
use serde_json::{Value, json};

use super::writes;
use crate::support::{
    CloudFleet, Ran,
    deployed::{ADMISSION, AT_REST, BROWSER, Deployed, NEW, OLD, REPORT, minutes_from_now},
    sha256,
};

/// Nothing is public, nothing was signed, and the candidate is inactive. Clears the draft away.
#[track_caller]
fn refused(app: &Deployed, line: &str, code: &str) -> Ran {
    let ran = app.fails(line, 1, code);
    assert_eq!((app.cloud.github.public_tags().len(), app.picture()), (0, AT_REST.to_owned()));
    assert!(app.cloud.vault.state().signatures.is_empty());
    app.cloud.github.state().releases.clear();
    ran
}

#[test]
fn a_draft_holds_exactly_the_six_files() {
    let Some(fleet) = CloudFleet::new() else { return };
    let app = Deployed::on(&fleet);
    let evaluation = app.evaluation(NEW);
    let extra =
        app.staged_by_hand(&evaluation, |files| files.push(("notes.txt".into(), b"x".into())));
    refused(&app, &extra, "MISMATCH")
        .says("expected assistant-cases-v3.json,")
        .says("(missing: none; extra: notes.txt)");
    let missing =
        app.staged_by_hand(&evaluation, |files| files.retain(|(name, _)| name != ADMISSION));
    refused(&app, &missing, "MISMATCH").says(&format!("(missing: {ADMISSION}; extra: none)"));
    refused(&app, &missing, "DRAFT_MISSING");

    let twice = [(); 2].map(|()| app.staged_by_hand(&evaluation, |_| ()));
    app.run(&twice[0]);
    app.fails(&twice[0], 4, "DRAFT_AMBIGUOUS");
    app.fails(&format!("publish evaluation --tag v1 --revision {NEW}"), 2, "USAGE");
}

#[test]
fn incident_26_an_admission_of_65536_bytes_passes_and_one_more_does_not() {
    let Some(fleet) = CloudFleet::new() else { return };
    let app = Deployed::on(&fleet);
    let mut evaluation = app.evaluation(NEW);
    evaluation.admission_size = Some(65_537);
    let words = format!("the size of {ADMISSION} differs: expected 1 to 65536 bytes, found 65537");
    refused(&app, &app.staged_by_hand(&evaluation, |_| ()), "MISMATCH").says(&words);
    evaluation.write(&app);
    refused(&app, "stage evaluation run", "MISMATCH").says(&words);
    evaluation.admission_size = Some(65_536);
    app.ok(&app.staged_by_hand(&evaluation, |_| ()));
}

#[test]
fn a_wrong_signer_is_refused() {
    let Some(fleet) = CloudFleet::new() else { return };
    let app = Deployed::on(&fleet);
    for (signers, file) in [([8, 7], "assistant-cases-v3.review.json"), ([7, 8], ADMISSION)] {
        let mut evaluation = app.evaluation(NEW);
        evaluation.signers = signers;
        refused(&app, &app.staged_by_hand(&evaluation, |_| ()), "SIGNATURE_INVALID")
            .says(&format!("is not a signature of {file} by the key `review-1`"));
    }
    for (field, words) in [
        ("key_id", "expected review-1, found other"),
        ("reviewer_id", "expected entra:reviewer, found other"),
    ] {
        let mut evaluation = app.evaluation(NEW);
        evaluation.admission[field] = "other".into();
        refused(&app, &app.staged_by_hand(&evaluation, |_| ()), "KEY_UNTRUSTED").says(words);
    }

    let reviewers: Value = serde_json::from_str(&app.text("review-roots.json")).unwrap();
    let mut revoked = reviewers.clone();
    revoked["authorities"][0]["revoked_at"] = "2026-09-01T00:00:00Z".into();
    app.write("revoked.json", revoked.to_string());
    app.commit("app", "main", "cp $OLDPWD/revoked.json review-roots.json");
    refused(&app, &app.staged_by_hand(&app.evaluation(NEW), |_| ()), "KEY_REVOKED");
    app.commit("app", "main", "cp $OLDPWD/review-roots.json .");

    let mut roots: Value = serde_json::from_str(&app.text("trust-roots.json")).unwrap();
    roots.as_array_mut().unwrap().push(reviewers["authorities"][0].clone());
    app.write("trust-roots.json", roots.to_string());
    refused(&app, &app.staged_by_hand(&app.evaluation(NEW), |_| ()), "KEY_UNTRUSTED")
        .says("a key of the reviewer's own");
    assert_eq!(writes(&app), 0);
}

#[test]
fn incident_23_documents_that_disagree_name_the_field_and_both_values() {
    let Some(fleet) = CloudFleet::new() else { return };
    let app = Deployed::on(&fleet);
    let (other, set, commit) = (sha256("other"), sha256("set"), "1".repeat(40));
    for (path, value, words) in [
        (
            "/report/gate_failures",
            json!(["too slow"]),
            r#"expected none, found "too slow""#.to_owned(),
        ),
        ("/report/activation_gate_passed", json!(false), "expected true, found false".to_owned()),
        ("/report/admission_sha256", json!(other), format!("found {other}")),
        ("/report/cases_sha256", json!(other), format!("found {other}")),
        ("/report/admission_run_identity", json!("0123"), "found 0123".to_owned()),
        ("/review/decision", json!("rejected"), "expected approved, found rejected".to_owned()),
        ("/review/cases_sha256", json!(other), format!("found {other}")),
        ("/review/reviewer_id", json!("system:author"), "found system:author".to_owned()),
        ("/review/reviewed_at", json!("2026-08-15T00:00:00Z"), "found 2026-08-15".to_owned()),
        ("/admission/candidate_revision", json!(OLD), format!("expected {NEW}, found {OLD}")),
        ("/admission/candidate_image", json!("web:latest"), "found web:latest".to_owned()),
        (
            "/admission/code_commit",
            json!(commit),
            format!("expected {}, found {commit}", app.commit),
        ),
        (
            "/admission/artifact_manifest_set",
            json!(other),
            format!("expected {set}, found {other}"),
        ),
        ("/admission/catalog_sha256", json!(other), format!("found {other}")),
        (
            "/admission/expires_at",
            json!(minutes_from_now(-11)),
            "holds the report's run_at".to_owned(),
        ),
    ] {
        let mut evaluation = app.evaluation(NEW);
        let (document, field) = path[1..].split_once('/').unwrap();
        match document {
            "report" => evaluation.report[field] = value,
            "review" => evaluation.review[field] = value,
            _ => evaluation.admission[field] = value,
        }
        let ran = refused(&app, &app.staged_by_hand(&evaluation, |_| ()), "MISMATCH").says(&words);
        assert!(
            field == "expires_at" || ran.stderr.contains(&format!("{field} differs")),
            "{}",
            ran.stderr
        );
    }

    let of_another = app.staged_by_hand(&app.evaluation(OLD), |_| ());
    refused(&app, &of_another, "MISMATCH")
        .says(&format!("revision differs: expected {NEW}, found {OLD}"));
    let retagged = app.staged_by_hand(&app.evaluation(NEW), |files| files[0].1.push(b' '));
    refused(&app, &retagged, "MISMATCH").says("the tag that follows from the report");
    let marked = app.staged_by_hand(&app.evaluation(NEW), |files| {
        drop(files[0].1.splice(..0, *b"\xEF\xBB\xBF"))
    });
    refused(&app, &marked, "DOCUMENT_INVALID")
        .says(&format!("{REPORT}: it starts with a byte-order mark"));
    assert_eq!(writes(&app), 0);
}

#[test]
fn another_model_or_revision_than_azures_is_refused() {
    let Some(fleet) = CloudFleet::new() else { return };
    let app = Deployed::on(&fleet);
    for (path, value, words) in [
        ("/grader_model/sku", "Standard", "sku differs: expected Standard, found GlobalStandard"),
        (
            "/candidate_model/sku",
            "globalstandard",
            "sku differs: expected globalstandard, found GlobalStandard",
        ),
        ("/candidate_model/model_version", "2024", "expected 2024, found 2025-08-07"),
        ("/candidate_model/deployment", "large", "expected large, found small"),
        ("/grader_model/deployment", "../..", "found no such deployment"),
        (
            "/grader_model/endpoint",
            "https://elsewhere.invalid",
            "found https://grading.openai.invalid",
        ),
    ] {
        let mut evaluation = app.evaluation(NEW);
        *evaluation.report["identity"].pointer_mut(path).unwrap() = value.into();
        refused(&app, &app.staged_by_hand(&evaluation, |_| ()), "MISMATCH").says(words);
    }
    let mut evaluation = app.evaluation(NEW);
    evaluation.report["identity"]["grader_model"] =
        evaluation.report["identity"]["candidate_model"].clone();
    refused(&app, &app.staged_by_hand(&evaluation, |_| ()), "MISMATCH")
        .says("another than the candidate's");
    evaluation.report["identity"]["grader_model"]["resource_id"] =
        "/subscriptions/../tenants".into();
    refused(&app, &app.staged_by_hand(&evaluation, |_| ()), "DOCUMENT_INVALID")
        .says("Azure resource id");

    let evaluation = app.evaluation(NEW);
    app.cloud.arm.state().revision(NEW).template["containers"][0]["image"] = "web:latest".into();
    refused(&app, &app.staged_by_hand(&evaluation, |_| ()), "MISMATCH").says("found web:latest");
    assert_eq!(writes(&app), 0);

    app.cloud.arm.state().revision(NEW).template = app.template(NEW);
    app.cloud.arm.state().manifest_ids.pop();
    refused(&app, &app.staged_by_hand(&evaluation, |_| ()), "MISMATCH")
        .says("index_manifest_ids differs");
}

// In every other test the fake spells 1.0 as 1.000 or 1, and changes the case of ids and hosts.
#[test]
fn incident_22_a_number_counts_by_its_value() {
    let Some(fleet) = CloudFleet::new() else { return };
    let app = Deployed::on(&fleet);
    let evaluation = app.evaluation(NEW);
    let resources = |resources| {
        app.cloud.arm.state().revision(NEW).template["containers"][0]["resources"] = resources
    };
    resources(json!({ "cpu": 0.5, "memory": "2Gi" }));
    refused(&app, &app.staged_by_hand(&evaluation, |_| ()), "MISMATCH")
        .says(r#"the report says: {"cpu":1.0}"#)
        .says("cpu 0.5, memory 2147483648");
    resources(json!({ "cpu": 1, "memory": "2048Mi" }));
    app.configure("deploy.resource_group", r#""PLATFORM""#);
    app.ok(&app.staged_by_hand(&evaluation, |_| ()));
}

#[test]
fn incident_25_with_no_good_samples_nothing_is_signed() {
    let Some(fleet) = CloudFleet::new() else { return };
    let app = Deployed::on(&fleet);
    let evaluation = app.evaluation(NEW);
    let edit = |from: &str, to: &str| format!(r#"sed -i 's|{from}|{to}|' "$1""#);
    for (script, code, words) in [
        ("echo no such button; exit 1".to_owned(), "HOOK_FAILED", "no such button"),
        (r#"rm "$1""#.to_owned(), "HOOK_OUTPUT_MISSING", BROWSER),
        (r#": >"$1""#.to_owned(), "MISMATCH", "expected 1 to 262144 bytes, found 0"),
        (edit("12.5, 40, 8", "12.5, 40"), "MISMATCH", "expected 5 to 20, found 4"),
        (
            edit(": 40.0", ": 31.25"),
            "MISMATCH",
            "p95_milliseconds differs: expected 40, found 31.25",
        ),
        (edit(": 500", ": 39"), "MISMATCH", "expected at most 39, found 40"),
        (edit("true", "false"), "MISMATCH", "passed differs"),
        (edit("chromium", "lynx"), "MISMATCH", "expected chromium, found lynx"),
        (edit(r#": "web--new"#, r#": "web--old"#), "MISMATCH", "expected web--new, found web--old"),
        (edit("/web--new", "/web"), "MISMATCH", "base_url differs"),
        (edit(r#"run_at": "20"#, r#"run_at": "19"#), "MISMATCH", "a time after the report's"),
        (edit(r#"run_at": "20"#, r#"run_at": "21"#), "MISMATCH", "a time before"),
    ] {
        app.write("browser.sh", script);
        refused(&app, &app.staged_by_hand(&evaluation, |_| ()), code).says(words);
    }
}

#[test]
fn l14_nothing_is_public_while_the_admission_is_live() {
    let Some(fleet) = CloudFleet::new() else { return };
    let app = Deployed::on(&fleet);
    let mut evaluation = app.evaluation(NEW);
    evaluation.admission["expires_at"] = minutes_from_now(31).into();
    app.fails(&app.staged_by_hand(&evaluation, |_| ()), 3, "ADMISSION_LIVE");
    assert_eq!(writes(&app), 0);

    evaluation.admission["expires_at"] = minutes_from_now(25).into();
    let mut waiting = app.spawn(&app.staged_by_hand(&evaluation, |_| ()));
    let log = std::io::BufRead::lines(std::io::BufReader::new(waiting.stderr.as_mut().unwrap()));
    assert!(log.map(Result::unwrap).any(|line| line.contains("for the admission to expire")));
    assert_eq!((app.picture(), app.cloud.github.public_tags().len()), (AT_REST.to_owned(), 0));
    waiting.kill().unwrap();
    waiting.wait().unwrap();

    let expiry = Timestamp::now() + jiff::SignedDuration::from_millis(4500);
    evaluation.admission["expires_at"] = expiry.to_string().into();
    let (sent, patched) = std::sync::mpsc::channel();
    app.cloud.github.api.intercept(move |request| {
        request.matches("PATCH /releases/").then(|| sent.send(Timestamp::now())).and(None)
    });
    app.ok(&app.staged_by_hand(&evaluation, |_| ()));
    assert!(patched.recv().unwrap() > expiry);
}
