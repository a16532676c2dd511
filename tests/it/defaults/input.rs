//! Ordinary input is accepted, or its fault is named with the way out.

use expect_test::expect;
use serde_json::json;

use super::{project, publish};
use crate::support::{Tool, read_json, utf16};

#[test]
fn hidden_and_excluded_files_are_left_out_and_listed() {
    let sandbox = project();
    sandbox.sh("cd dist; mkdir .cache docs; for file in .gitignore .DS_Store tool.pdb 'a b.pdb' docs/x log; do echo x > \"$file\"; done");
    let line = publish("v1 --exclude *.pdb --exclude docs/ --exclude ./dist/log --exclude typo");
    sandbox
        .run(&line)
        .exits(0)
        .says(".DS_Store (hidden), .cache (hidden), .gitignore (hidden), a b.pdb (excluded)")
        .says("--exclude typo matches no file");
    let release = sandbox.ok(&line);
    assert_eq!(release["left_out"][4], json!({ "name": "docs", "reason": "excluded" }));
    assert_eq!(release["assets"].as_array().unwrap().len(), 6);
    sandbox.fails(&publish("v2 --exclude *"), 1, "FOLDER_EMPTY").says("tool.txt");
    sandbox.fails(&publish("v2 --exclude [a"), 2, "USAGE");
}

#[test]
fn all_the_faults_of_a_folder_come_in_one_run() {
    let sandbox = project();
    sandbox.sh("cd dist; mkdir docs; : > docs/CON; echo x > 'my: tool.zip'; echo x > TOOL.TXT; cp ../.lexops/keys/release.pem .; ln -s ../source.txt link");
    sandbox.run(&publish("v1")).exits(1).complains(expect![[r#"
        error: there are 5 faults:
          - "docs/CON" cannot be fetched on every system, because Windows keeps that name for a device
          - dist/link is a link that leads out of the folder, to <root>/source.txt
          - "my: tool.zip" cannot be fetched on every system, because Windows allows none of < > : " \ | ? * in a name
          - "TOOL.TXT" and "tool.txt" would have one name on Windows or macOS
          - dist/release.pem holds a private key of this project, with which any reader could sign its releases
        changed: nothing
        hint: rename that file, or leave it out with --exclude
              --follow-links publishes what such links lead to, as a Hugging Face cache needs
              take the key out; if others have had that file, revoke and rotate the key
    "#]]);
}

#[test]
fn a_checkout_that_git_will_not_read_is_a_matter_of_configuration() {
    let mut sandbox = project();
    sandbox.set("GIT_TEST_ASSUME_DIFFERENT_OWNER", 1);
    let error = sandbox.fails(&publish("v1"), 2, "GIT_UNSAFE_DIRECTORY").json();
    sandbox.sh(error["error"]["hint"].as_str().unwrap().split('`').nth(1).unwrap());
    sandbox.ok(&publish("v1"));

    sandbox.sh("rm -r .git; echo 'gitdir: /nowhere' > .git");
    sandbox.fails(&publish("v2"), 2, "GIT_UNUSABLE");
}

#[test]
fn an_attestation_verifies_in_each_form_in_which_it_is_handed_out() {
    let tool = Tool::new();
    let [other, ours] = ["v0.9.0", "v1.0.0"].map(|tag| {
        tool.ok(&publish(tag));
        tool.ok(&format!("fetch {tag} --out {tag}"));
        read_json(tool.path(&format!("{tag}/.evidence/attestation.json")))
    });
    let entry = |bundle| json!({ "repository_id": 1, "bundle_url": "https://example.invalid", "bundle": bundle });
    let reply = json!({ "attestations": [entry(&other), entry(&ours)] });
    let verify = "attestation verify given.json --repo me/tool --tag v1.0.0";
    for given in [
        format!("{reply:#}").into_bytes(),
        utf16(&format!("{reply:#}\n")),
        format!("{other}\n{ours}\n").into_bytes(),
        json!({ "attestation": entry(&ours), "verificationResult": {} }).to_string().into_bytes(),
        json!([{ "attestation": entry(&ours) }]).to_string().into_bytes(),
    ] {
        tool.write("given.json", given);
        assert_eq!(tool.ok(verify)["tag"], "v1.0.0");
    }
    tool.write("given.json", format!("{other}\n"));
    tool.fails(verify, 1, "MISMATCH");
    tool.write("given.json", json!({ "attestations": [entry(&json!(null))] }).to_string());
    tool.fails(verify, 1, "ATTESTATION_INVALID").says("bundle_url");
    tool.write("given.json", format!("{ours}\n{{\"cut"));
    tool.fails(verify, 1, "DOCUMENT_INVALID").says("truncated");
}
