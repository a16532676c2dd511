//! The application's own programs: no shell, a time limit, and only the environment they are granted.

use std::{
    collections::VecDeque,
    ffi::OsString,
    path::PathBuf,
    process::{ExitStatus, Stdio},
    sync::Mutex,
    time::Duration,
};

use schemars::JsonSchema;
use serde::Deserialize;
use tokio::{
    io::{AsyncRead, AsyncReadExt},
    process::Command,
};

use super::{process_tree::ProcessTree, secret};
use crate::error::{Diagnosis, Diagnostic, Result, listed, refused, usage};

/// How much of the end of a hook's output is kept.
const TAIL_BYTES: usize = 4096;
/// Without these, a program cannot be found, or on Windows cannot start.
const ALWAYS_GRANTED: [&str; 3] = ["PATH", "SystemRoot", "PATHEXT"];

/// A program that belongs to the application.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Hook {
    /// The program and its arguments. `{name}` stands for a value that lexops supplies.
    pub(crate) command: Vec<String>,
    /// When to kill it, and everything that it started.
    #[serde(default = "an_hour")]
    pub(crate) timeout_seconds: u64,
    /// The environment variables that it may see, besides `PATH`.
    #[serde(default)]
    pub(crate) env: Vec<String>,
}

fn an_hour() -> u64 {
    3600
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum HookError {
    #[error("the {name} hook could not be started: {program}: {source}")]
    NotStarted { name: &'static str, program: String, source: std::io::Error },
    #[error("the {name} hook names {{{unknown}}}, and its placeholders are: {known}")]
    Placeholder { name: &'static str, unknown: String, known: String },
    #[error("the {name} hook was killed after its limit of {seconds} s{tail}")]
    TimedOut { name: &'static str, seconds: u64, tail: String },
    #[error("the {name} hook ended with {status}{tail}")]
    Failed { name: &'static str, status: String, tail: String },
}

impl Diagnostic for HookError {
    fn diagnose(&self) -> Diagnosis {
        match self {
            Self::NotStarted { .. } | Self::Placeholder { .. } => {
                usage("HOOK_NOT_STARTED").hint("check its `command` in lexops.toml")
            }
            Self::TimedOut { .. } => {
                refused("HOOK_TIMED_OUT").hint("its `timeout_seconds` is set in lexops.toml")
            }
            Self::Failed { .. } => refused("HOOK_FAILED"),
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

    /// Fills each argument in one pass, so that a value is never read as a placeholder itself.
    pub(crate) fn arguments(&self, values: &Values) -> Vec<OsString> {
        let fill = |template: &String| {
            let mut pieces = template.split('{');
            let mut argument = OsString::from(pieces.next().unwrap_or_default());
            for piece in pieces {
                match values.iter().find_map(|(name, value)| {
                    Some((value, piece.strip_prefix(name)?.strip_prefix('}')?))
                }) {
                    Some((value, rest)) => argument.extend([value.as_os_str(), rest.as_ref()]),
                    None => argument.push(format!("{{{piece}")),
                }
            }
            argument
        };
        self.command.iter().map(fill).collect()
    }

    /// Its output may become public, and a variable that it was granted may hold a credential.
    fn redact(&self, output: &str) -> String {
        let mut output = secret::redact(output);
        for name in &self.env {
            let value = std::env::var(name).unwrap_or_default();
            for line in value.lines().filter(|line| line.len() >= secret::SHORTEST) {
                output = output.replace(line, &format!("${name}"));
            }
        }
        secret::redact_lookalikes(&output)
    }
}

pub(crate) struct Ended {
    name: &'static str,
    /// Nothing when it ran out of time.
    status: Option<ExitStatus>,
    limit_seconds: u64,
    /// Its last lines, redacted.
    pub(crate) output: String,
}

impl Ended {
    pub(crate) fn exit_code(&self) -> Option<i32> {
        self.status?.code()
    }

    pub(crate) fn require(&self, expected: &[i32]) -> Result<i32, HookError> {
        // Behind a bar, no log can take a line for a command.
        let tail = self.output.lines().map(|line| format!("\n  | {line}")).collect();
        let name = self.name;
        self.exit_code().filter(|code| expected.contains(code)).ok_or(match self.status {
            Some(status) => HookError::Failed { name, status: status.to_string(), tail },
            None => HookError::TimedOut { name, seconds: self.limit_seconds, tail },
        })
    }
}

#[derive(Clone)]
pub(crate) struct Hooks {
    /// Where hooks run: the folder of `lexops.toml`.
    pub(crate) root: PathBuf,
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
        name: &'static str,
        hook: &Hook,
        values: Values,
        expected: &[i32],
    ) -> Result<i32> {
        Ok(self.finish(name, hook, values).await?.require(expected)?)
    }

    /// Runs a hook to its end, whatever that is.
    pub(crate) async fn finish(
        &self,
        name: &'static str,
        hook: &Hook,
        values: Values,
    ) -> Result<Ended> {
        let values = self.values(values)?;
        if let Some(unknown) = hook.unknown_placeholder(&values) {
            let known = listed(values.iter().map(|(name, _)| name));
            return Err(HookError::Placeholder { name, unknown: unknown.to_owned(), known }.into());
        }
        let arguments = hook.arguments(&values);
        let mut tree = self.spawn(hook, &arguments).map_err(|source| HookError::NotStarted {
            name,
            program: arguments[0].display().to_string(),
            source,
        })?;
        let tail = Tail::default();
        let (stdout, stderr) = (tree.program.stdout().take(), tree.program.stderr().take());
        let wait = async {
            let status = tree.wait(Duration::from_secs(hook.timeout_seconds)).await;
            drop(tree);
            status
        };
        let mut drain = std::pin::pin!(futures::future::maybe_done(async {
            tokio::join!(tail.drain(stdout), tail.drain(stderr))
        }));
        let mut wait = std::pin::pin!(wait);
        let status = tokio::select! {
            status = &mut wait => status,
            () = &mut drain => wait.await,
        };
        let _ = tokio::time::timeout(Duration::from_secs(1), drain).await;

        Ok(Ended {
            name,
            status: status?,
            limit_seconds: hook.timeout_seconds,
            output: hook.redact(&tail.last_lines()),
        })
    }

    /// Where a hook's program is. Nothing when it is made only once the hook is about to run.
    pub(crate) fn locate(&self, name: &'static str, hook: &Hook) -> Result<Option<PathBuf>> {
        let program = &hook.arguments(&self.values(Vec::new())?)[0];
        if program.to_string_lossy().contains('{') {
            return Ok(None);
        }
        let missing = |_| HookError::NotStarted {
            name,
            program: program.display().to_string(),
            source: std::io::Error::other("no such program can be executed"),
        };
        Ok(Some(which::which(self.program(program)).map_err(missing)?))
    }

    /// A bare name is looked for on the path, and any other starts at the project's folder.
    fn program(&self, program: &OsString) -> PathBuf {
        let program = PathBuf::from(program);
        if program.components().count() > 1 { self.root.join(program) } else { program }
    }

    fn spawn(&self, hook: &Hook, arguments: &[OsString]) -> std::io::Result<ProcessTree> {
        let granted = ALWAYS_GRANTED.into_iter().chain(hook.env.iter().map(String::as_str));
        let mut command = Command::new(self.program(&arguments[0]));
        command
            .args(&arguments[1..])
            .current_dir(&self.root)
            .env_clear()
            .envs(granted.filter_map(|name| Some((name, std::env::var_os(name)?))))
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        ProcessTree::spawn(command)
    }
}

#[derive(Default)]
struct Tail(Mutex<VecDeque<u8>>);

impl Tail {
    async fn drain(&self, stream: Option<impl AsyncRead + Unpin>) {
        let Some(mut stream) = stream else { return };
        let mut buffer = vec![0; 64 << 10];
        while let Ok(length @ 1..) = stream.read(&mut buffer).await {
            let mut kept = self.0.lock().unwrap();
            kept.extend(&buffer[length.saturating_sub(TAIL_BYTES)..length]);
            let excess = kept.len().saturating_sub(TAIL_BYTES);
            kept.drain(..excess);
        }
    }

    fn last_lines(&self) -> String {
        let mut kept = self.0.lock().unwrap();
        let is_cut = kept.len() == TAIL_BYTES;
        let text = String::from_utf8_lossy(kept.make_contiguous());
        // Half a secret would not be recognized.
        let whole = text.split_once(char::is_whitespace).filter(|_| is_cut);
        let lines: Vec<_> = whole.map_or(&*text, |(_, rest)| rest).lines().collect();
        lines[lines.len().saturating_sub(20)..].join("\n")
    }
}
