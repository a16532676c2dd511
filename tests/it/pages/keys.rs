//! `docs/keys.md`, and the approvals that a generated workflow is given.

use lexops_peers::GitHub;
use serde_json::json;

use super::{ACTION, blocks, follow, machine, release_runner};

#[test]
fn a_maintainer_encrypts_adds_signers_rotates_and_revokes() {
    let mut machine = machine(&GitHub::start(Default::default()));
    machine.set("LEXOPS_KEY_PASSPHRASE", "one for every key");
    let [encrypt, new_signer, add, approve, publish, begin, sign, finish, rotate, revoke] =
        blocks("docs/keys.md", "sh");
    let start =
        "git init -q; lexops init; git add .; git commit -qm start; mkdir dist; echo 1 >dist/tool
        lexops publish files dist --tag v1.0.0\n";
    let third = new_signer.replace("second", "third");
    follow(&machine, &[start, &encrypt, &new_signer, &third, &add, &approve, &publish].concat());
    follow(&machine, &[begin, sign, finish, rotate, revoke].concat());
    assert_eq!(machine.ok("key show")["threshold"], 3);
    for tag in ["v1.0.0", "v1.1.0"] {
        machine.ok(&format!("fetch {tag} --out ../got"));
    }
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
        .replace("FILE", "../approval");
    follow(
        &maintainer,
        &format!("mkdir dist; git archive --output dist/source.tar.gz HEAD\n{command}"),
    );
    runner.vars = json!({ "LEXOPS_APPROVALS": maintainer.text("../approval") });
    runner.run("release.yml", "refs/tags/v1.0.0", &json!({})).unwrap();
    maintainer.ok("fetch v1.0.0 --out ../got");
}
