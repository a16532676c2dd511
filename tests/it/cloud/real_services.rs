//! `scripts/check-services`, which is meant for the real services, on the fakes and on MinIO.

use lexops_peers::github::Quirks;

use crate::support::{BucketProject, Cloud, ROOT, Sandbox, lexops, shared};

fn unit_tests() -> Option<String> {
    let built = std::env::var("LEXOPS_UNIT_TESTS").ok().filter(|path| !path.is_empty());
    built.or_else(|| shared::skip(shared::Need::Peer, "scripts/test has not built the unit tests"))
}

#[test]
fn the_script_passes_and_leaves_no_draft() {
    let Some(unit_tests) = unit_tests() else { return };
    let Some(cloud) = Cloud::start(Quirks::default()) else { return };
    let mut project = Sandbox::new();
    project.ok("init --github me/scratch");
    cloud.attach(&mut project);
    project.write("trust-roots.json", cloud.trust_roots("release-1"));
    project.sh("git init -q; git add .; git commit -qm start");
    project.set("LEXOPS_UNIT_TESTS", unit_tests);
    project.set("LEXOPS_UNDER_TEST", lexops());

    let mut script = project.program(format!("{ROOT}/scripts/check-services"));
    project
        .output(script.arg("."))
        .exits(0)
        .says("3 passed; 0 failed")
        .says("The services conform");
    assert_eq!((cloud.github.public_tags().len(), cloud.github.drafts().len()), (1, 0));
    assert!(cloud.vault.state().signatures.len() > 16);
    assert_eq!(cloud.storage.names("").len(), 7, "only the claim and the channels stay");
}

#[test]
fn the_script_passes_on_a_bucket() {
    let (Some(unit_tests), Some(mut project)) = (unit_tests(), BucketProject::new()) else {
        return;
    };
    project.set("LEXOPS_UNIT_TESTS", unit_tests);
    project.set("LEXOPS_UNDER_TEST", lexops());
    let mut script = project.program(format!("{ROOT}/scripts/check-services"));
    project
        .output(script.arg("."))
        .exits(0)
        .says("3 passed; 0 failed")
        .says("The services conform");
}
