//! `docs/guides/keys.md`, and the approvals that a generated workflow is given.

use std::array::from_fn;

use lexops_peers::GitHub;
use serde_json::json;

use super::{ACTION, blocks, follow, machine, release_runner};
use crate::support::Sandbox;

/// The page's blocks, by its sections.
struct Page {
    show: String,
    home: [String; 3],
    signers: [String; 4],
    rerun: String,
    change: [String; 3],
    rotate: [String; 2],
    leak: [String; 4],
    loss: String,
}

fn page() -> Page {
    let mut blocks = blocks::<19>("docs/guides/keys.md", "sh").into_iter();
    let mut next = || blocks.next().unwrap();
    Page {
        show: next(),
        home: from_fn(|_| next()),
        signers: from_fn(|_| next()),
        rerun: next(),
        change: from_fn(|_| next()),
        rotate: from_fn(|_| next()),
        leak: from_fn(|_| next()),
        loss: next(),
    }
}

/// A project in git that has published `v1.0.0`.
fn project() -> Sandbox {
    let mut machine = machine(&GitHub::start(Default::default()));
    machine.set("LEXOPS_KEY_PASSPHRASE", "one for every key");
    follow(
        &machine,
        "git init -q; lexops init; git add .; git commit -qm start; mkdir dist; echo 1 >dist/tool
         lexops publish files dist --tag v1.0.0",
    );
    machine
}

#[test]
fn a_maintainer_moves_the_key_to_another_home() {
    let (mut machine, Page { show, home, .. }) = (project(), page());
    follow(&machine, &show).says("release-1");
    // A file stands in for the service. `tests/it/signers` rotates to each real one.
    machine.ok("key generate --out ../elsewhere.pem");
    machine.set("KEY", "../elsewhere.pem");
    let [encrypt, elsewhere, _] = &home;
    follow(&machine, &format!("{encrypt}{elsewhere}")).says("`release-3` signs from now on");
    machine.ok("fetch v1.0.0 --out ../got");
}

#[test]
fn a_maintainer_adds_signers_rotates_and_revokes() {
    let (machine, Page { home, signers, change, rotate, leak, .. }) = (project(), page());
    follow(&machine, &home[0]);
    let new_signer = |name| signers[0].replace("second", name);
    follow(&machine, &[new_signer("third"), new_signer("fourth"), signers.concat()].concat());
    follow(&machine, &[change.concat(), rotate.concat()].concat()).says("Retired `third`");
    follow(&machine, &format!("{} --key ~/second.pem --key ~/fourth.pem", leak[1].trim_end()));
    assert_eq!(machine.ok("key show")["threshold"], 3);
    for tag in ["v1.0.0", "v1.1.0"] {
        machine.ok(&format!("fetch {tag} --out ../got"));
    }
}

#[test]
fn a_consumer_follows_the_recovery_from_a_leak_and_needs_new_trust_roots_after_a_loss() {
    let (machine, Page { leak, loss, .. }) = (project(), page());
    machine.ok("publish files dist --tag v0.9.0");
    machine.write("../first.json", machine.read("trust-roots.json"));
    let fetch = |roots: &str| {
        machine.ok("mirror ../site");
        format!("fetch --from ../site --trust-roots {roots} --out ../app")
    };
    machine.ok(&fetch("../first.json"));

    follow(&machine, &leak.concat()).says("stable  v1.0.0");
    machine.fails("fetch v0.9.0 --out ../not-kept", 1, "KEY_REVOKED");
    machine.ok(&fetch("../first.json"));

    machine.sh("rm .lexops/keys/*.pem");
    follow(&machine, &loss);
    machine.fails(&fetch("../first.json"), 1, "KEY_UNTRUSTED");
    machine.ok(&fetch("trust-roots.json"));
}

#[test]
fn the_release_workflow_waits_for_approvals_and_a_rerun_takes_them_from_a_variable() {
    let github = GitHub::start(Default::default());
    let mut maintainer = machine(&github);
    maintainer.set("GH_TOKEN", GitHub::OWNER_TOKEN);
    follow(
        &maintainer,
        &format!(
            "git init -q; git init -q --bare ../origin.git; git remote add origin ../origin.git
             lexops init --github me/tool --action {ACTION}
             lexops key generate --out ../second.pem >../second.pub
             lexops key add second --public-key ../second.pub
             lexops key threshold 2 --key ../second.pem
             git add .; git commit -qm start; git tag v1.0.0; git push -q origin HEAD v1.0.0"
        ),
    );
    let mut runner = release_runner(&github, &maintainer);
    let log = runner.run("release.yml", "refs/tags/v1.0.0", &json!({})).unwrap_err();
    assert!(github.state().releases.is_empty());

    // The approver builds the same files, and runs the command that the log gives.
    let command =
        log.lines().find(|line| line.contains("lexops approve")).unwrap_or_else(|| panic!("{log}"));
    let command = command
        .replace("DIR", "dist")
        .replace("KEY", "../second.pem")
        .replace("FILE", "second.approval");
    follow(
        &maintainer,
        &format!("mkdir dist; git archive --output dist/source.tar.gz HEAD\n{command}"),
    );
    // The fake GitHub has no variables or reruns, so a function stands in for `gh`.
    let gh = r#"gh() { if [ "$1 $2" = "variable set" ]; then cat >"../$3"; fi; }"#;
    follow(&maintainer, &format!("{gh}\n{}", page().rerun));
    runner.vars = json!({ "LEXOPS_APPROVALS": maintainer.text("../LEXOPS_APPROVALS") });
    runner.run("release.yml", "refs/tags/v1.0.0", &json!({})).unwrap();
    maintainer.ok("fetch v1.0.0 --out ../got");

    let [_, _, write_workflows] = page().home;
    follow(&maintainer, &write_workflows);
}
