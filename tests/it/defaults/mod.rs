//! What someone who publishes their own files gets with no flags: the right release is current, the
//! signature is true, no key or file is lost, and no check passes that was not made.

mod channels;
mod checks;
mod hints;
mod input;
mod keys;
mod outputs;
mod processes;
mod provenance;
mod store;
mod unlocked;

use crate::support::Sandbox;

const KEY: &str = ".lexops/keys/release.pem";

/// A project in a git repository, with one commit and one file to publish.
fn project() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.sh("git init -q; echo /dist > .gitignore; echo one > source.txt");
    sandbox.ok("init");
    sandbox.sh("git add -A; git commit -qm start");
    sandbox.write("dist/tool.txt", "tool");
    sandbox
}

fn publish(tag: &str) -> String {
    format!("publish files dist --tag {tag}")
}

/// The same project, with each of these tags published in turn.
fn published(tags: &[&str]) -> Sandbox {
    let sandbox = project();
    for tag in tags {
        sandbox.write("dist/tool.txt", tag);
        sandbox.ok(&publish(tag));
    }
    sandbox
}
