//! The pages of the docs, followed word for word.

mod builder;
mod consumer;
mod deployment;
mod fleet;
mod flows;
mod keys;
mod lanes;
mod newcomer;
mod releases;
mod reviewer;
mod verifier;
mod workflow;

use std::path::Path;

use lexops_peers::{GitHub, Storage, Vault};
use serde_json::json;

use crate::support::{CloudFleet, ROOT, Ran, Runner, Sandbox, shared};

const ACTION: &str = "example/lexops@0123456789abcdef0123456789abcdef01234567";

/// Every block of a page that is in this language. A new one fails the test until it is run too.
#[track_caller]
pub fn blocks<const N: usize>(page: &str, language: &str) -> [String; N] {
    let page = fs_err::read_to_string(Path::new(ROOT).join(page)).unwrap();
    let blocks = page
        .split(&format!("```{language}\n"))
        .skip(1)
        .map(|rest| rest.split("```").next().unwrap().to_owned())
        .collect::<Vec<_>>();
    blocks.try_into().unwrap()
}

/// Somebody's own machine: lexops and git, and the address of the fake GitHub.
fn machine(github: &GitHub) -> Sandbox {
    let mut sandbox = Sandbox::new();
    let folder = Path::new(env!("CARGO_BIN_EXE_lexops")).parent().unwrap().display();
    sandbox.set("PATH", format!("{folder}:{}", std::env::var("PATH").unwrap()));
    sandbox.set("GITHUB_API_URL", github.api_url());
    sandbox.set("LEXOPS_ATTESTATION_ROOT", lexops_peers::attestation_root().display());
    sandbox.write(
        "../.gitconfig",
        "[user]\nname = test\nemail = test@invalid\n[init]\ndefaultBranch = main\n",
    );
    sandbox
}

#[track_caller]
fn follow(machine: &Sandbox, script: &str) -> Ran {
    machine.output(machine.program("bash").args(["-euo", "pipefail", "-c", script])).exits(0)
}

/// The example fleet as a team would keep it: configured in its ops repository, with git on GitHub.
fn hosted_fleet() -> Option<CloudFleet> {
    let fleet = CloudFleet::new()?;
    fleet.configure("git", "");
    fleet.configure("blobs.account", &json!(Storage::ACCOUNT).to_string());
    fleet.configure("index.model.url", &json!(fleet.path("models/{revision}/{file}")).to_string());
    fleet.configure("workflows.install.uses", &json!(ACTION).to_string());
    let files = "lexops.toml publishers.json publishers trust-roots.json benchmark-cases.json";
    fleet.commit("ops", "main", &format!("(cd $OLDPWD; tar c {files}) | tar x"));
    fleet.cloud.github.state().anyone_may_clone = true;
    Some(fleet)
}

fn fleet_runner(fleet: &CloudFleet) -> Runner<'_> {
    Runner {
        github: &fleet.cloud.github,
        entra: Some(&fleet.cloud.entra),
        repository: "example/ops",
        origin: fleet.path("repos/ops.git"),
        environment: "production",
        own: Vec::new(),
        secrets: json!({ "LEXOPS_TOKEN": GitHub::OWNER_TOKEN }),
        vars: json!({
            "AZURE_CLIENT_ID": lexops_peers::Entra::CLIENT,
            "AZURE_TENANT_ID": lexops_peers::Entra::TENANT,
            "AZURE_SUBSCRIPTION_ID": lexops_peers::Arm::SUBSCRIPTION,
            "AZURE_KEY_VAULT": "vault",
            "AZURE_KEY_NAME": Vault::KEY,
        }),
    }
}

#[test]
fn completions_and_man_pages_are_installed_as_the_page_says_and_work() {
    let [_, _, extras] = blocks("docs/guides/installing.md", "sh");
    let machine = machine(&GitHub::start(Default::default()));
    let completions = "~/.local/share/bash-completion/completions";
    follow(&machine, &extras);
    let complete = format!(
        "set +u; . {completions}/lexops; COMP_WORDS=(lexops key ro) COMP_CWORD=2; _lexops lexops ro key; echo ${{COMPREPLY[@]}}"
    );
    assert_eq!(follow(&machine, &complete).stdout, "rotate\n");
    assert!(
        machine.text("../.local/share/man/man1/lexops-stage-upload.1").contains(r"\-\-dispatch")
    );
    for shell in ["elvish", "fish", "powershell", "zsh"] {
        machine.run(&format!("completions {shell}")).exits(0).says("reproduce");
    }
}

fn checker(name: &str) -> Option<std::path::PathBuf> {
    shared::installed(&format!("checkers/bin/{name}"))
}

/// Runs the workflows of a maintainer who has pushed `me/tool`, and stored its key as a secret.
fn release_runner<'a>(github: &'a GitHub, maintainer: &Sandbox) -> Runner<'a> {
    Runner {
        own: Vec::new(),
        github,
        entra: None,
        repository: "me/tool",
        origin: maintainer.path("../origin.git"),
        environment: "release",
        secrets: json!({ "LEXOPS_SIGNING_KEY": maintainer.text(".lexops/keys/release.pem") }),
        vars: json!({}),
    }
}
