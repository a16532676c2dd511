//! Refreshing the attestation root, from a TUF repository that real python-tuf has made.

use lexops_peers::{Fault, Server};
use serde_json::{Value, json};

use crate::support::{ROOT, Tool, read_json, shared, text};

const PROOF: &str = "fetched/.evidence/attestation-root.json";
const VERIFY: &str = "verify fetched --trust-roots trust-roots.json --require-attestation";

/// The built-in root does not know the fake's authority, just as it will not know GitHub's next.
fn with_repository(days: i32, target: &str) -> Option<(Tool, Server)> {
    let (python, mut tool) = (shared::installed("python")?.join("bin/python"), Tool::new());
    tool.sh(&format!(
        "{} {ROOT}/tests/peers/tuf_repository.py ../tuf {days} {target}={}; cp ../tuf/1.root.json ../anchor.json",
        python.display(),
        lexops_peers::attestation_root().display()
    ));
    let (server, anchor) = (Server::of_folder(tool.path("../tuf")), tool.path("../anchor.json"));
    tool.set("LEXOPS_ATTESTATION_ROOT", "");
    tool.set("LEXOPS_TUF_URL", server.url());
    tool.set("LEXOPS_TUF_ROOT", anchor.display());
    Some((tool, server))
}

#[test]
fn a_new_authority_is_learnt_before_publication_and_a_fetched_folder_proves_it_offline() {
    let Some((mut tool, tuf)) = with_repository(7, "trusted_root.json") else { return };
    tool.ok(&format!("{} --dry-run", Tool::PUBLISH));
    assert_eq!(tuf.requests("GET timestamp.json").len(), 1);
    tool.ok(Tool::PUBLISH);
    assert_eq!(tuf.requests("GET timestamp.json").len(), 2, "once for a run");
    assert!(tuf.log().iter().all(|request| request.bearer().is_none()));
    tool.run("doctor").says("it is the newest that GitHub has published");
    tool.ok("fetch v1.0.0 --out fetched");

    tuf.clear_log();
    tool.ok(VERIFY);
    assert!(tuf.log().is_empty());

    // The folder cannot bring a root of its own.
    let genuine = tool.text(PROOF);
    tool.replace(PROOF, "fulcio.invalid", "fulcio.example");
    tool.fails(VERIFY, 1, "ATTESTATION_INVALID").says("attestation-root.json");
    tool.write(PROOF, genuine);
    tool.set("LEXOPS_TUF_ROOT", "");
    tool.fails(VERIFY, 1, "ATTESTATION_INVALID").says("TUF does not vouch");
}

#[test]
fn a_repository_that_is_away_or_expired_is_never_a_refusal_of_the_release() {
    let Some((mut tool, tuf)) = with_repository(7, "trusted_root.json") else { return };
    tuf.fail("GET timestamp.json", 2, Fault::status(503));
    tool.fails(Tool::PUBLISH, 5, "SERVICE_UNAVAILABLE")
        .says("the built-in root is used instead")
        .says("--attestation-root");
    tuf.fail("GET timestamp.json", 1, Fault::status(503));
    tool.ok(Tool::PUBLISH);
    tool.assert_finished();

    tuf.clear_log();
    tool.set("LEXOPS_ATTESTATION_ROOT", lexops_peers::attestation_root().display());
    tool.ok("fetch v1.0.0 --out fetched");
    assert!(tuf.log().is_empty(), "the user's own root is not refreshed");

    let Some((tool, _tuf)) = with_repository(-1, "trusted_root.json") else { return };
    tool.fails(Tool::PUBLISH, 5, "SERVICE_UNAVAILABLE").says("expired");

    // A folder that was fetched before the metadata expired still verifies.
    let root = lexops_peers::attestation_root();
    tool.ok(&format!("fetch v1.0.0 --out fetched --attestation-root {}", root.display()));
    let paths = tool.sh("cd ../tuf; ls *.json targets/*");
    let files =
        Value::from_iter(paths.lines().map(|path| (path, tool.text(&format!("../tuf/{path}")))));
    tool.write(PROOF, json!({ "schema": "lexops-attestation-root/1", "files": files }).to_string());
    tool.ok(VERIFY);
}

#[test]
fn an_enterprise_with_data_residency_has_a_root_of_its_own() {
    let Some((tool, tuf)) = with_repository(7, "tenant.trusted_root.json") else { return };
    tool.configure("github.trust_domain", r#""tenant""#);
    tool.run("doctor").says("it is the newest that GitHub has published");
    let targets = read_json(tool.path("../tuf/1.targets.json"));
    let digest =
        text(&targets["signed"]["targets"]["tenant.trusted_root.json"]["hashes"]["sha256"]);
    assert_eq!(tuf.requests(&format!("GET /targets/{digest}.tenant.")).len(), 1);
}
