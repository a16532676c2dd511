//! Two TUF clients that were written elsewhere, each at its default settings.

use lexops_peers::Server;
use serde_json::{Value, json};

use super::Followed;
use crate::support::{ROOT, sha256, shared, text};

/// `client` is a command that takes a folder, an address and targets.
fn follows_the_mirror(client: &str) {
    let project = Followed::new(&["v1.0.0"]);
    let server = Server::of_folder(project.path("../mirror"));
    project.sh("mkdir ../client; cp ../mirror/tuf/1.root.json ../client/root.json");
    let line = |targets: &str| format!("{client} ../client {} {targets}", server.url());
    let read = |target: &str| {
        project.mirror();
        serde_json::from_str::<Value>(&project.sh(&line(target))).unwrap()[target].take()
    };
    let pointer = |channel: &str| {
        let target = read(&format!("channels/{channel}.json"));
        target["text"].as_str().map_or(Value::Null, |it| serde_json::from_str(it).unwrap())
    };
    let named = |channel: &str| pointer(channel)["release_tag"].take();

    assert_eq!(named("stable"), "v1.0.0");
    project.publish("cli/v2.0.0+a --channel edge");
    let manifest = read("releases/cli/v2.0.0+a/release.manifest.json");
    assert_eq!(pointer("edge")["manifest_sha256"], sha256(text(&manifest["text"])));
    project.ok("channel promote cli/v2.0.0+a --to stable");
    assert_eq!(named("stable"), "cli/v2.0.0+a");

    let reason = "naïve \"fix\" in C:\\ 💥";
    project.output(project.command("channel withdraw cli/v2.0.0+a --reason").arg(reason)).exits(0);
    assert_eq!(json!([named("stable"), named("edge")]), json!(["v1.0.0", null]));
    let manifest = read("releases/cli/v2.0.0+a/release.manifest.json");
    assert_eq!(manifest["custom"]["withdrawn"]["reason"], reason);

    project.sh("cp -R ../mirror ../before");
    project.ok("key rotate");
    project.publish("v1.1.0 --channel stable");
    project.ok("key revoke release-1");
    assert_eq!(named("stable"), "v1.1.0");
    assert_eq!(
        crate::support::read_json(project.path("../client/root.json"))["signed"]["version"],
        3
    );

    // The client is really checking.
    project.sh("cp ../before/tuf/timestamp.json ../mirror/tuf");
    project.output(project.program("sh").args(["-c", &line("channels/stable.json")])).exits(1);
}

#[test]
fn python_tuf_follows_a_publication_a_promotion_a_withdrawal_and_a_rotation() {
    let Some(python) = shared::installed("python") else { return };
    follows_the_mirror(&format!(
        "{}/bin/python {ROOT}/tests/peers/tuf_client.py",
        python.display()
    ));
}

#[test]
fn tuf_js_follows_a_publication_a_promotion_a_withdrawal_and_a_rotation() {
    let Some(modules) = shared::installed("tuf-js/node_modules") else { return };
    follows_the_mirror(&format!("node {ROOT}/tests/peers/tuf_client.cjs {}", modules.display()));
}
