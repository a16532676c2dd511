//! The application's own programs: no shell, a time limit, and only the environment they are granted.

mod transcript;

use std::{
    ffi::OsString,
    path::PathBuf,
    process::{ExitStatus, Stdio},
    sync::Arc,
    time::Duration,
};

use schemars::JsonSchema;
use serde::Deserialize;
use tokio::process::Command;
use transcript::Transcript;

use super::{process_tree::ProcessTree, secret};
use crate::{
    documents::text,
    error::{Code, Diagnosis, Diagnostic, Result, listed},
    system::Reporter,
};

/// Every hook sees these. Windows keeps the places of its own folders in the environment, and
/// programs such as NuGet fail without them.
const ALWAYS_GRANTED: &[&str] = &[
    "PATH",
    "ALLUSERSPROFILE",
    "APPDATA",
    "CommonProgramFiles",
    "CommonProgramFiles(x86)",
    "CommonProgramW6432",
    "COMPUTERNAME",
    "ComSpec",
    "HOMEDRIVE",
    "HOMEPATH",
    "LOCALAPPDATA",
    "NUMBER_OF_PROCESSORS",
    "OS",
    "PATHEXT",
    "PROCESSOR_ARCHITECTURE",
    "ProgramData",
    "ProgramFiles",
    "ProgramFiles(x86)",
    "ProgramW6432",
    "PUBLIC",
    "SystemDrive",
    "SystemRoot",
    "TEMP",
    "TMP",
    "USERNAME",
    "USERPROFILE",
    "windir",
];

/// A program that belongs to the application.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Hook {
    /// The program and its arguments. `{name}` stands for a value that lexops supplies.
    pub(crate) command: Vec<String>,
    /// When to kill it, and everything that it started.
    #[serde(default = "an_hour")]
    pub(crate) timeout_seconds: u64,
    /// The environment variables that it may see, besides `PATH` and those that Windows needs.
    #[serde(default)]
    pub(crate) env: Vec<String>,
}

fn an_hour() -> u64 {
    3600
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum HookError {
    #[error("the {name} hook could not be started: {program}: {source}")]
    NotStarted { name: String, program: String, source: std::io::Error },
    #[error("the {name} hook names {{{unknown}}}, and its placeholders are: {known}")]
    Placeholder { name: String, unknown: String, known: String },
    #[error("{hook} was killed after its limit of {seconds} s{output}")]
    TimedOut { hook: String, seconds: u64, output: String },
    #[error("{hook} ended with {status}{output}")]
    Failed { hook: String, status: String, output: String },
}

impl Diagnostic for HookError {
    fn diagnose(&self) -> Diagnosis {
        match self {
            Self::NotStarted { .. } | Self::Placeholder { .. } => {
                Code::HOOK_NOT_STARTED.hint("check its `command` in lexops.toml")
            }
            Self::TimedOut { .. } => {
                Code::HOOK_TIMED_OUT.hint("its `timeout_seconds` is set in lexops.toml")
            }
            Self::Failed { .. } => Code::HOOK_FAILED.into(),
        }
    }
}

/// What a hook's placeholders stand for.
pub(crate) type Values = Vec<(&'static str, OsString)>;

impl Hook {
    pub(crate) fn mentions(&self, placeholder: &str) -> bool {
        self.command.iter().any(|argument| argument.contains(&format!("{{{placeholder}}}")))
    }

    pub(crate) fn with_arguments(&self, more: &[String]) -> Self {
        Self { command: [&self.command, more].concat(), ..self.clone() }
    }

    /// A misspelt one would be passed as it is, and the hook might succeed on the wrong files.
    fn unknown_placeholder(&self, values: &Values) -> Option<&str> {
        let mut names = self.command.iter().flat_map(|argument| {
            let opened =
                argument.match_indices('{').filter(|(at, _)| !argument[..*at].ends_with('$'));
            opened.filter_map(|(at, _)| Some(argument[at + 1..].split_once('}')?.0))
        });
        names.find(|name| {
            let is_word = name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'_' | b'-'));
            is_word && !name.is_empty() && !values.iter().any(|(known, _)| known == name)
        })
    }

    /// The command, with its placeholders filled in.
    pub(crate) fn arguments(&self, values: &Values) -> Vec<OsString> {
        self.command.iter().map(|it| text::fill_argument(it, "{}", values)).collect()
    }

    /// `key` is what precedes the names of its keys in a message.
    pub(crate) fn validate(&self, key: &str) -> Result<(), String> {
        let is_credential =
            |name: &&String| secret::VARIABLES.iter().any(|it| it.eq_ignore_ascii_case(name));
        match self.env.iter().find(is_credential) {
            _ if self.command.is_empty() => Err(format!("`{key}command` is empty")),
            _ if self.env.iter().any(|name| name.contains('=')) => {
                Err(format!("`{key}env` takes names, and no values"))
            }
            Some(name) => {
                Err(format!("`{key}env` grants {name}, but no hook may see a credential of lexops"))
            }
            None => Ok(()),
        }
    }
}

pub(crate) struct Ended {
    /// Such as "the derive hook of alpha".
    hook: String,
    /// Nothing when it ran out of time.
    status: Option<ExitStatus>,
    limit_seconds: u64,
    /// Its first and last lines, redacted.
    pub(crate) output: String,
}

impl Ended {
    pub(crate) fn exit_code(&self) -> Option<i32> {
        self.status?.code()
    }

    pub(crate) fn require(&self, expected: &[i32]) -> Result<i32, HookError> {
        // Behind a bar, no log can take a line for a command.
        let output = self.output.lines().map(|line| format!("\n  | {line}")).collect();
        let hook = self.hook.clone();
        self.exit_code().filter(|code| expected.contains(code)).ok_or(match self.status {
            Some(status) => HookError::Failed { hook, status: status.to_string(), output },
            None => HookError::TimedOut { hook, seconds: self.limit_seconds, output },
        })
    }
}

#[derive(Clone)]
pub(crate) struct Hooks {
    /// Where hooks run: the folder of `lexops.toml`.
    pub(crate) root: PathBuf,
    pub(crate) reporter: Arc<dyn Reporter>,
}

impl Hooks {
    /// Adds the two values that every hook has.
    pub(crate) fn values(&self, mut values: Values) -> Result<Values> {
        values.extend([
            ("root", self.root.clone().into()),
            ("lexops", std::env::current_exe()?.into()),
        ]);
        Ok(values)
    }

    /// Runs a hook, and gives its exit code if that is one of `expected`.
    pub(crate) async fn run(
        &self,
        name: &str,
        hook: &Hook,
        values: Values,
        expected: &[i32],
    ) -> Result<i32> {
        Ok(self.finish(name, hook, values).await?.require(expected)?)
    }

    /// Runs a hook to its end, whatever that is.
    pub(crate) async fn finish(&self, name: &str, hook: &Hook, values: Values) -> Result<Ended> {
        let values = self.values(values)?;
        if let Some(unknown) = hook.unknown_placeholder(&values) {
            let known = listed(values.iter().map(|(name, _)| name));
            return Err(HookError::Placeholder {
                name: name.to_owned(),
                unknown: unknown.to_owned(),
                known,
            }
            .into());
        }
        let arguments = hook.arguments(&values);
        let mut tree = self.spawn(name, hook, &arguments)?;
        let publisher = values.iter().find(|(key, _)| *key == "publisher");
        let whose = publisher.map(|(_, id)| format!(" of {}", id.display())).unwrap_or_default();
        let transcript = Transcript::new(format!("{name}{whose}"), &hook.env, &*self.reporter);
        let (stdout, stderr) = (tree.program.stdout().take(), tree.program.stderr().take());
        let wait = async {
            let status = tree.wait(Duration::from_secs(hook.timeout_seconds)).await;
            drop(tree);
            status
        };
        let mut drain = std::pin::pin!(futures::future::maybe_done(async {
            tokio::join!(transcript.follow(stdout), transcript.follow(stderr))
        }));
        let mut wait = std::pin::pin!(wait);
        let status = tokio::select! {
            status = &mut wait => status,
            () = &mut drain => wait.await,
        };
        let _ = tokio::time::timeout(Duration::from_secs(1), drain).await;

        Ok(Ended {
            hook: format!("the {name} hook{whose}"),
            status: status?,
            limit_seconds: hook.timeout_seconds,
            output: transcript.excerpt(),
        })
    }

    /// Where a hook's program is. Nothing when it is made only once the hook is about to run.
    pub(crate) fn locate(&self, name: &str, hook: &Hook) -> Result<Option<PathBuf>> {
        let program = &hook.arguments(&self.values(Vec::new())?)[0];
        if program.to_string_lossy().contains('{') {
            return Ok(None);
        }
        Ok(Some(self.find(name, program)?))
    }

    /// A bare name is looked for on the path, and any other starts at the project's folder. Windows
    /// would by itself find only an `.exe`, and not a `.cmd` such as `npm`.
    fn find(&self, name: &str, program: &OsString) -> Result<PathBuf, HookError> {
        which::which_in(program, std::env::var_os("PATH"), &self.root).map_err(|_| {
            let source = std::io::Error::other("no such program can be executed");
            HookError::NotStarted {
                name: name.to_owned(),
                program: program.display().to_string(),
                source,
            }
        })
    }

    fn spawn(
        &self,
        name: &str,
        hook: &Hook,
        arguments: &[OsString],
    ) -> Result<ProcessTree, HookError> {
        let granted = ALWAYS_GRANTED.iter().copied().chain(hook.env.iter().map(String::as_str));
        let mut command = Command::new(self.find(name, &arguments[0])?);
        command
            .args(&arguments[1..])
            .current_dir(&self.root)
            .env_clear()
            .envs(granted.filter_map(|name| Some((name, std::env::var_os(name)?))))
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let program = arguments[0].display().to_string();
        ProcessTree::spawn(command).map_err(|source| HookError::NotStarted {
            name: name.to_owned(),
            program,
            source,
        })
    }
}
