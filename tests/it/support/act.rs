//! Real `act`, which runs a workflow's jobs on this machine as GitHub's runner would.

use std::path::PathBuf;

use lexops_peers::GitHub;

use super::{ROOT, Ran, Sandbox, runner::CARGO, shared, text, yaml};

/// GitHub's own two actions cannot be downloaded here, so these keep artifacts in a folder. Like
/// those, they drop the executable bit. /// act has no `strategy.job-index`, which ends an artifact's name and is 0 for one runner.
const UPLOAD: &str = r#"NAME=${NAME%0}0; mkdir -p "$ARTIFACTS/$NAME"; find "$FOLDER" -type f -exec install -m 644 -t "$ARTIFACTS/$NAME" {} +"#;
const DOWNLOAD: &str = r#"mkdir -p "$FOLDER"; cp -R "$ARTIFACTS/$NAME"/. "$FOLDER""#;

pub struct Act<'a> {
    program: PathBuf,
    github: &'a GitHub,
    repository: &'a str,
    origin: PathBuf,
    signing_key: String,
}

impl<'a> Act<'a> {
    /// Nothing, and a skip, when it is not installed. `origin` is the bare repository.
    pub fn new(
        github: &'a GitHub,
        repository: &'a str,
        origin: PathBuf,
        signing_key: String,
    ) -> Option<Self> {
        Some(Self {
            program: shared::installed("act/bin/act")?,
            github,
            repository,
            origin,
            signing_key,
        })
    }

    /// Runs `release.yml` on a new machine, as the push of this tag would.
    pub fn push(&self, tag: &str, attempt: u32) -> Ran {
        let mut machine = Sandbox::new();
        machine.sh(&format!(
            "git clone -q --branch {tag} {} .; git remote set-url origin {}/{}.git",
            self.origin.display(),
            self.github.api.url(),
            self.repository
        ));
        let beside = |name: &str| machine.path("").with_file_name(name).display().to_string();
        let [bin, artifacts, actions, socket] =
            ["bin", "artifacts", "actions", "none.sock"].map(beside);
        machine.write("../bin/cargo", CARGO);
        machine.write("../event.json", format!(r#"{{"ref": "refs/tags/{tag}"}}"#));
        machine.sh(&format!(
            "chmod +x ../bin/cargo; mkdir -p ../actions/lexops; cd {ROOT}; cp -R action.yml Cargo.toml scripts {actions}/lexops"
        ));
        machine.set("PATH", format!("{bin}:{}", std::env::var("PATH").unwrap()));
        machine.set("ACT_DISABLE_VERSION_CHECK", "1");
        machine.set("DOCKER_HOST", format!("unix://{socket}"));

        let workflow = yaml(&machine.text(".github/workflows/release.yml"));
        let mut act = machine.program(&self.program);
        act.args(
            "push --eventpath ../event.json -P ubuntu-latest=-self-hosted --no-cache-server"
                .split(' '),
        );
        act.args("--action-offline-mode --container-daemon-socket -".split(' '));
        let steps = workflow["jobs"]
            .as_object()
            .unwrap()
            .values()
            .flat_map(|job| job["steps"].as_array().unwrap());
        for action in steps.filter_map(|step| step["uses"].as_str()) {
            let name = action.split(['/', '@']).nth(1).unwrap();
            let script = match name {
                "checkout" => continue,
                "lexops" => None,
                "upload-artifact" => Some(UPLOAD),
                "download-artifact" => Some(DOWNLOAD),
                _ => panic!("{action} is unknown here"),
            };
            if let Some(script) = script {
                machine.write(&format!("../actions/{name}/action.yml"), composite(script));
            }
            act.arg("--local-repository").arg(format!("{action}={actions}/{name}"));
        }

        // act has one token for all jobs. It gets the one that the publishing job asks for.
        let permissions = &workflow["jobs"]["publish"]["permissions"];
        assert_eq!(text(&permissions["contents"]), "write");
        let token = GitHub::narrowed(GitHub::ACTIONS_TOKEN, permissions);
        act.args(["-s", &format!("GITHUB_TOKEN={token}")]);
        act.args(["-s", "LEXOPS_SIGNING_KEY"]).env("LEXOPS_SIGNING_KEY", &self.signing_key);
        let workflow_ref =
            format!("{}/.github/workflows/release.yml@refs/tags/{tag}", self.repository);
        for (name, value) in [
            ("GITHUB_API_URL", self.github.api_url()),
            ("GITHUB_SERVER_URL", self.github.api.url().to_owned()),
            ("GITHUB_GRAPHQL_URL", format!("{}/graphql", self.github.api_url())),
            ("GITHUB_REPOSITORY", self.repository.to_owned()),
            ("GITHUB_RUN_ATTEMPT", attempt.to_string()),
            ("GITHUB_WORKFLOW_REF", workflow_ref),
            ("ARTIFACTS", artifacts),
            ("LEXOPS_ATTESTATION_ROOT", lexops_peers::attestation_root().display().to_string()),
        ] {
            act.args(["--env", &format!("{name}={value}")]);
        }
        machine.output(&mut act)
    }
}

fn composite(script: &str) -> String {
    let env = serde_json::json!({ "NAME": "${{ inputs.name }}", "FOLDER": "${{ inputs.path }}" });
    let action = serde_json::json!({
        "name": "stand-in",
        "description": "stand-in",
        "inputs": { "name": { "description": "name" }, "path": { "description": "path" } },
        "runs": { "using": "composite", "steps": [{ "shell": "bash", "env": env, "run": script }] },
    });
    action.to_string()
}
