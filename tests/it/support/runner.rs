//! A stand-in for GitHub's runner, for the workflows that need what `act` cannot give.
//!
//! A job gets the secrets only in their environment, an OIDC endpoint and a token only as its
//! permissions grant them, and the name of the operating system that its label asks for.

use std::path::{Path, PathBuf};

use lexops_peers::{Entra, GitHub};
use regex::{Captures, Regex};
use serde_json::{Value, json};

use super::{ROOT, Sandbox, text};

/// Stands for the minutes of a real build, which `scripts/check-install` covers.
pub(super) const CARGO: &str = concat!(
    "#!/bin/sh -e\nfor last; do :; done\n",
    r#"case $1 in install) test -f "$4/Cargo.toml"; to=$last/bin ;; build) to=target/release ;; esac"#,
    "\nmkdir -p $to; cd $to; printf '#!/bin/sh\\nexec ",
    env!("CARGO_BIN_EXE_lexops"),
    " \"$@\"\\n' | tee lexops >lexops.exe; chmod +x lexops lexops.exe\n"
);

/// Runs the command here, if it was meant for Debian 12.
const DOCKER: &str = r#"#!/bin/sh -e
until case $1 in rust:*-bookworm) true ;; *) false ;; esac; do shift; done
shift; echo "Built on Debian 12"; exec "$@"
"#;

pub struct Runner<'a> {
    pub github: &'a GitHub,
    pub entra: Option<&'a Entra>,
    pub repository: &'a str,
    /// The bare repository that holds the workflow.
    pub origin: PathBuf,
    pub environment: &'a str,
    pub secrets: Value,
    pub vars: Value,
    /// The environment of a self-hosted runner.
    pub own: Vec<(String, String)>,
}

pub fn yaml(text: &str) -> Value {
    serde_norway::from_str(text).unwrap()
}

/// Judges `needs.JOB.PATH != 'TEXT'`.
fn differs(needed: &Value, condition: &str) -> bool {
    let (path, text) = condition.split_once(" != ").unwrap();
    path.split('.').skip(2).fold(needed, |value, key| &value[key]) != text.trim_matches('\'')
}

impl Runner<'_> {
    /// Gives the log, as an error if a step failed.
    pub fn run(&self, file: &str, git_ref: &str, inputs: &Value) -> Result<String, String> {
        let artifacts = Sandbox::new();
        let git = |line: String| artifacts.sh(&format!("git -C {} {line}", self.origin.display()));
        let sha = git(format!("rev-parse {git_ref}^{{commit}}"));
        let workflow = yaml(&git(format!("show {sha}:.github/workflows/{file}")));
        let by_name = &workflow["jobs"];
        let mut jobs = Vec::from_iter(by_name.as_object().unwrap());
        jobs.sort_by_key(|&(_, job)| {
            std::iter::successors(Some(job), |job| by_name.get(job["needs"].as_str()?)).count()
        });

        let (mut log, mut has_failed) = (String::new(), false);
        let mut results = json!({});
        for (name, job) in jobs {
            let needed = &results[job["needs"].as_str().unwrap_or_default()];
            let is_due = match job["if"].as_str().and_then(|it| it.strip_prefix("always() && ")) {
                Some(conditions) => conditions.split(" && ").all(|it| differs(needed, it)),
                None if let Some(name) =
                    job["if"].as_str().and_then(|it| it.strip_prefix("vars.")) =>
                {
                    self.vars[name.trim_end_matches(" == 'true'")] == "true"
                }
                None if let Some(condition) = job["if"].as_str() => {
                    needed["result"] == "success" && differs(needed, condition)
                }
                None => needed.is_null() || needed["result"] == "success",
            };
            results[name]["result"] = if is_due { "success" } else { "skipped" }.into();
            if !is_due {
                continue;
            }
            let matrix = job["strategy"]["matrix"].as_object().and_then(|it| it.iter().next());
            let plain = json!([job["runs-on"]]);
            let (axis, values) = matrix.map_or(("runner", &plain), |(axis, values)| (axis, values));
            for (index, value) in values.as_array().unwrap().iter().enumerate() {
                let label = if axis == "runner" { value } else { &job["runs-on"] };
                let mut machine =
                    self.machine(label.as_str().unwrap_or("self-hosted"), job, inputs);
                machine.context["matrix"] = json!({ axis: value });
                machine.context["strategy"] = json!({ "job-index": index.to_string() });
                for (name, value) in workflow["env"].as_object().into_iter().flatten() {
                    let value = machine.expand(text(value));
                    machine.sandbox.set(name, value);
                }
                for (name, value) in [
                    ("GITHUB_SHA", &sha[..]),
                    ("GITHUB_REF", git_ref),
                    ("GITHUB_REF_NAME", git_ref.splitn(3, '/').last().unwrap()),
                    (
                        "GITHUB_WORKFLOW_REF",
                        &format!("{}/.github/workflows/{file}@{git_ref}", self.repository),
                    ),
                    ("ORIGIN", &self.origin.display().to_string()),
                    ("ARTIFACTS", &artifacts.path("").display().to_string()),
                ] {
                    machine.sandbox.set(name, value);
                }
                let ran = machine.steps(&job["steps"]);
                if ran.is_err() {
                    (has_failed, results[name]["result"]) = (true, "failure".into());
                }
                for (key, value) in
                    machine.sandbox.text("../outputs").lines().flat_map(|it| it.split_once('='))
                {
                    if job["outputs"].get(key).is_some() {
                        results[name]["outputs"][key] = value.into();
                    }
                }
                log += &ran.unwrap_or_else(|log| log);
            }
        }
        if has_failed { Err(log) } else { Ok(log) }
    }

    pub fn machine(&self, label: &str, job: &Value, inputs: &Value) -> Machine {
        let mut sandbox = Sandbox::new();
        sandbox.write("../bin/cargo", CARGO);
        sandbox.write("../bin/docker", DOCKER);
        sandbox.write("../path", "");
        sandbox.write("../outputs", "");
        sandbox.sh("chmod +x ../bin/*; mkdir ../temp");
        let beside = |name: &str| sandbox.path("..").join(name).display().to_string();
        let [temp, path, bin, outputs] = ["temp", "path", "bin", "outputs"].map(beside);
        let os = match label.split('-').next() {
            Some("macos") => "macOS",
            Some("windows") => "Windows",
            _ => "Linux",
        };
        for (name, value) in [
            ("GITHUB_ACTIONS", "true"),
            ("GITHUB_API_URL", &self.github.api_url()),
            ("GITHUB_SERVER_URL", self.github.api.url()),
            ("GITHUB_REPOSITORY", self.repository),
            ("GITHUB_RUN_ID", &fastrand::u32(..).to_string()),
            ("GITHUB_RUN_ATTEMPT", "1"),
            ("GITHUB_PATH", &path),
            ("GITHUB_OUTPUT", &outputs),
            ("RUNNER_TEMP", &temp),
            ("RUNNER_OS", os),
            ("RUNNER_ARCH", "X64"),
            ("PATH", &format!("{bin}:{}", std::env::var("PATH").unwrap())),
            ("LEXOPS_ATTESTATION_ROOT", &lexops_peers::attestation_root().display().to_string()),
        ] {
            sandbox.set(name, value);
        }
        sandbox.env.extend(self.own.iter().filter(|_| label == "self-hosted").cloned());
        let may_write = |scope: &str| job["permissions"][scope] == "write";
        if let Some(entra) = self.entra.filter(|_| may_write("id-token")) {
            sandbox.set("ACTIONS_ID_TOKEN_REQUEST_URL", entra.oidc_url());
            sandbox.set("ACTIONS_ID_TOKEN_REQUEST_TOKEN", Entra::RUNNER_TOKEN);
        }
        let token = if may_write("contents") || may_write("statuses") {
            GitHub::ACTIONS_TOKEN
        } else {
            GitHub::READER_TOKEN
        };
        let is_admitted = job["environment"].as_str().unwrap_or_default() == self.environment;
        let context = json!({
            "inputs": inputs,
            "secrets": is_admitted.then_some(&self.secrets),
            "vars": is_admitted.then_some(&self.vars),
            "github": { "token": GitHub::narrowed(token, &job["permissions"]) },
            "runner": { "temp": temp },
        });
        Machine { sandbox, context }
    }
}

pub struct Machine {
    pub sandbox: Sandbox,
    context: Value,
}

impl Machine {
    pub fn steps(&mut self, steps: &Value) -> Result<String, String> {
        steps.as_array().unwrap().iter().map(|step| self.step(step)).collect()
    }

    fn step(&mut self, step: &Value) -> Result<String, String> {
        let Some(action) = step["uses"].as_str() else {
            assert!(!text(&step["run"]).contains("${{"), "an expression is part of a script");
            return self.bash(text(&step["run"]), step);
        };
        let path = || self.expand(text(&step["with"]["path"]));
        match action.split('@').next().unwrap() {
            "actions/checkout" => {
                self.bash("git clone -q $ORIGIN .; git checkout -q $GITHUB_SHA", step)
            }
            "actions/upload-artifact" => {
                let to = format!("$ARTIFACTS/{}", self.expand(text(&step["with"]["name"])));
                self.bash(&format!("mkdir -p {to}; cp $(find {} -type f) {to}", path()), step)
            }
            "actions/download-artifact" => {
                let (from, to) = (self.expand(text(&step["with"]["name"])), path());
                self.bash(&format!("mkdir -p {to}; cp $ARTIFACTS/{from}/* {to}"), step)
            }
            "actions/setup-dotnet" => Ok(String::new()),
            "./" => self.composite(&self.sandbox.path(""), "", &step["with"]),
            repository => {
                assert!(repository.ends_with("/lexops"), "{action} is unknown here");
                self.composite(Path::new(ROOT), repository, &step["with"])
            }
        }
    }

    fn composite(
        &mut self,
        folder: &Path,
        repository: &str,
        with: &Value,
    ) -> Result<String, String> {
        let action = yaml(&fs_err::read_to_string(folder.join("action.yml")).unwrap());
        self.sandbox.set("GITHUB_ACTION_PATH", folder.display());
        self.context["github"]["action_repository"] = repository.into();
        let outer = std::mem::replace(&mut self.context["inputs"], with.clone());
        let log = self.steps(&action["runs"]["steps"]);
        self.context["inputs"] = outer;
        log
    }

    fn bash(&self, script: &str, step: &Value) -> Result<String, String> {
        let added = r#"while read -r folder; do PATH=$folder:$PATH; done <"$GITHUB_PATH""#;
        let mut command = self.sandbox.program("bash");
        command.args(["-eo", "pipefail", "-c", &format!("{added}\n{script}")]);
        command.current_dir(self.sandbox.path(step["working-directory"].as_str().unwrap_or("")));
        for (name, value) in step["env"].as_object().into_iter().flatten() {
            command.env(name, self.expand(text(value)));
        }
        let ran = self.sandbox.output(&mut command);
        let log = ran.stderr + &ran.stdout;
        if ran.exit == Some(0) { Ok(log) } else { Err(log) }
    }

    /// As on GitHub, what is not set is empty.
    fn expand(&self, template: &str) -> String {
        let value = |found: &Captures| {
            self.context[&found[1]][&found[2]].as_str().unwrap_or_default().to_owned()
        };
        Regex::new(r"\$\{\{ (\w+)\.([\w-]+) \}\}")
            .unwrap()
            .replace_all(template, value)
            .into_owned()
    }
}
