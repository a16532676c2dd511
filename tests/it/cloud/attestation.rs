//! GitHub's release attestations: a real one, and the fake's through the same code.

use base64::{Engine, engine::general_purpose::STANDARD};
use lexops_peers::github::{Attestation, Quirks};
use serde_json::{Value, json};

use crate::support::{Sandbox, Tool, read_json, sha256, shared, text, utf16};

const VERIFY: &str = "attestation verify bundle.json --repo jdx/communique --tag v0.1.9";
const NAME: &str = "communique-aarch64-apple-darwin.tar.gz";
const DIGEST: &str = "76f1fe8593bf227cca2c089e3c16dc95014a8d3e89c5dd220530469ca043c428";

fn real() -> Option<Sandbox> {
    let (data, sandbox) = (shared::data("services/release-attestation")?, Sandbox::new());
    for (from, to) in
        [("communique-v0.1.9.sigstore.json", "bundle.json"), ("trusted_root.json", "root.json")]
    {
        sandbox.write(to, fs_err::read(data.join(from)).unwrap());
    }
    Some(sandbox)
}

fn edit(sandbox: &Sandbox, path: &str, change: impl FnOnce(&mut Value)) {
    let mut json = read_json(sandbox.path(path));
    change(&mut json);
    sandbox.write(path, json.to_string());
}

#[test]
fn the_real_bundle_verifies_offline_although_its_certificate_has_expired() {
    let Some(sandbox) = real() else { return };
    let line = format!(
        "{VERIFY} --asset {NAME}={DIGEST} --repo-id 1155542902 --tag-object 43d0bd191f16d1fe3484a4b58aa69118f7692442"
    );
    let attested = sandbox.ok(&line);
    assert_eq!(attested["signed_at"], "2026-03-02T09:52:15Z");
    assert_eq!(attested["assets"].as_object().unwrap().len(), 5);

    // As PowerShell saves what `gh` prints: one root a line, the public Sigstore's among them.
    let root = read_json(sandbox.path("root.json"));
    let public = json!({ "mediaType": root["mediaType"] });
    sandbox.write("root.json", utf16(&format!("{public}\n{root}\n")));
    sandbox.write("bundle.json", utf16(&sandbox.text("bundle.json")));
    assert_eq!(sandbox.ok(&format!("{line} --attestation-root root.json")), attested);
}

#[test]
fn the_real_bundle_is_refused_for_anything_else() {
    let Some(sandbox) = real() else { return };
    for (line, words) in [
        (VERIFY.replace("jdx/", "other/"), "the attested repository"),
        (VERIFY.replace("v0.1.9", "v0.1.8"), "the attested tag"),
        (format!("{VERIFY} --asset other.tar.gz={DIGEST}"), "other.tar.gz"),
        (format!("{VERIFY} --asset {NAME}={}", sha256("other")), NAME),
        (format!("{VERIFY} --asset {NAME}={DIGEST} --exact"), "windows"),
        (format!("{VERIFY} --repo-id 7"), "repository id"),
        // The tagged commit, where the ref holds a tag object.
        (format!("{VERIFY} --tag-object bad004b016b26795c93eef9b67924126823b3b91"), "tag object"),
    ] {
        sandbox.fails(&line, 1, "MISMATCH").says(words);
    }
    sandbox.fails(&format!("{VERIFY} --trust-domain tenant"), 1, "ATTESTATION_INVALID");
}

#[test]
fn the_real_bundle_is_refused_once_it_is_edited() {
    let Some(sandbox) = real() else { return };
    let original = sandbox.read("bundle.json");
    edit(&sandbox, "bundle.json", |bundle| {
        let payload = &mut bundle["dsseEnvelope"]["payload"];
        let statement = String::from_utf8(STANDARD.decode(text(payload)).unwrap()).unwrap();
        *payload = STANDARD.encode(statement.replace(DIGEST, &sha256("other"))).into();
    });
    sandbox.fails(VERIFY, 1, "ATTESTATION_INVALID").says("does not cover its statement");

    sandbox.write("bundle.json", &original);
    edit(&sandbox, "bundle.json", |bundle| {
        bundle["verificationMaterial"]["timestampVerificationData"] = json!({});
    });
    sandbox.fails(VERIFY, 1, "ATTESTATION_INVALID").says("timestamp");
    sandbox.write("bundle.json", &original[..original.len() / 2]);
    sandbox.run(VERIFY).exits(1).says("bundle.json");
}

#[test]
fn an_authority_that_the_root_lacks_is_named_as_the_cause() {
    for authorities in ["certificateAuthorities", "timestampAuthorities"] {
        let Some(sandbox) = real() else { return };
        edit(&sandbox, "root.json", |root| {
            drop(root[authorities].as_array_mut().unwrap().remove(4))
        });
        sandbox
            .fails(
                &format!("{VERIFY} --attestation-root root.json"),
                1,
                "ATTESTATION_AUTHORITY_UNKNOWN",
            )
            .says("gh attestation trusted-root");
    }
}

#[test]
fn a_release_under_a_newer_authority_is_finished_with_a_newer_root() {
    let mut tool = Tool::new();
    tool.set("LEXOPS_ATTESTATION_ROOT", "");
    tool.fails(Tool::PUBLISH, 1, "ATTESTATION_AUTHORITY_UNKNOWN")
        .at_gate("G11")
        .says("--attestation-root");
    let root = format!("--attestation-root {}", lexops_peers::attestation_root().display());
    tool.ok(&format!("{} {root}", Tool::PUBLISH));
    tool.ok(&format!("fetch v1.0.0 --out fetched {root}"));
    let digest = sha256(tool.read("dist/tool.tar.gz"));
    tool.ok(&format!(
        "attestation verify fetched/.evidence/attestation.json --repo me/tool --tag v1.0.0 --asset tool.tar.gz={digest} {root}"
    ));
    tool.fails("verify fetched --trust-roots trust-roots.json", 1, "ATTESTATION_AUTHORITY_UNKNOWN");
}

#[test]
fn a_late_attestation_is_waited_for_and_an_absent_one_is_never_a_pass() {
    let tool = Tool::with(Quirks { lag: 4, ..Quirks::default() });
    tool.run(Tool::PUBLISH).exits(0).says("waiting for the attestation of v1.0.0");
    tool.github.state().repository("me/tool").attestations.clear();
    tool.configure("network.patience_seconds", "0");
    tool.fails(Tool::PUBLISH, 5, "NOT_VISIBLE");
}

#[test]
fn other_attestations_of_the_same_commit_are_passed_over() {
    let tool = Tool::new();
    tool.github.state().repository("me/tool").attestations.push(Attestation {
        tag_object: tool.head.clone(),
        initiator: "user",
        bundle: json!({}),
        hidden_for: 0,
    });
    for tag in ["v1", "v2", "v3", "v4", "v5"] {
        tool.ok(&format!("publish files dist --tag {tag}"));
    }
    tool.ok("fetch v5 --out fetched");
}

#[test]
fn an_attestation_of_another_repository_or_of_other_assets_is_refused() {
    let tool = Tool::new();
    tool.ok(Tool::PUBLISH);
    tool.ok(&format!("{} --repo me/fork", Tool::PUBLISH));
    let fetch = "fetch v1.0.0 --out fetched";
    let swap = || {
        let mut state = tool.github.state();
        let [ours, theirs] =
            ["me/tool", "me/fork"].map(|it| state.repository(it).attestations.clone());
        (state.repository("me/tool").attestations, state.repository("me/fork").attestations) =
            (theirs, ours);
    };
    swap();
    tool.fails(fetch, 1, "MISMATCH").says("the attested repository");
    swap();
    tool.github.state().repository("me/tool").id += 50;
    tool.fails(fetch, 1, "MISMATCH").says("the attested repository id");
    tool.github.state().repository("me/tool").id -= 50;
    tool.github.state().assets.retain(|asset| asset.name != "tool.tar.gz");
    tool.fails(fetch, 1, "MISMATCH").says("tool.tar.gz, by the attestation");
}
