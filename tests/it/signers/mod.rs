//! Keys that are kept anywhere, and releases that need more than one of them.

mod changes;
mod encrypted;
mod homes;
mod retirement;
mod threshold;

use crate::{channels::Followed, support::Sandbox};

/// A project that needs two of `release-1`, `second` and `third`. `v1` is from before that. The
/// reader has pinned the new trust roots, and has the first ones in `first.json`.
fn two_of_three() -> Followed {
    let project = Followed::new(&["v1"]);
    for name in ["second", "third"] {
        new_key(&project, name);
        project.ok(&format!("key add {name} --public-key ../{name}.pub"));
    }
    project.ok("key threshold 2 --key ../second.pem");
    project.sh("mv ../reader/pinned.json ../reader/first.json");
    pin_again(&project);
    project.mirror();
    project
}

/// Makes `NAME.pem` and `NAME.pub` beside the project.
fn new_key(project: &Sandbox, name: &str) {
    project.ok(&format!("-C .. key generate --key-id {name}"));
    project.write(
        &format!("../{name}.pub"),
        project.run(&format!("key public ../{name}.pem")).exits(0).stdout,
    );
}

fn pin_again(project: &Sandbox) {
    project.sh("cp trust-roots.json ../reader/pinned.json");
}

/// Builds a release, has these keys approve it, and gives the command that publishes it.
fn approved(project: &Followed, tag: &str, keys: &[&str]) -> String {
    keys.iter().fold(project.build(tag), |line, key| {
        project.ok(&format!(
            "approve dist/{tag} --tag {tag} --key ../{key}.pem --out ../{key}.approval"
        ));
        format!("{line} --approval ../{key}.approval")
    })
}
