//! One run of `git`, with a token only where it is needed and never in an argument or a file.

use std::{ffi::OsStr, io::Write, path::Path, process::Stdio};

use jiff::Timestamp;
use tokio::{io::AsyncWriteExt, process::Command};

use super::GitError;
use crate::{
    documents::{Commit, Time},
    error::Result,
    services::{Secret, ServiceError, secret},
};

/// Set inside a git hook, these would send every command to the hook's repository.
const AMBIENT: [&str; 6] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
];

const CREDENTIAL_HELPER: &str =
    r#"!f() { echo username=x-access-token; echo "password=$LEXOPS_GIT_TOKEN"; }; f"#;

/// What git says when another attempt would only be refused again.
const DENIALS: [&str; 7] = [
    "Authentication failed",
    "couldn't find remote ref",
    "declined",
    "could not read Username",
    "not found",
    "Permission denied",
    "returned error: 403",
];

/// What git says when a repository or a setting on this machine must be mended first.
const BROKEN_SETUPS: [&str; 7] = [
    "bad config",
    "invalid gitfile",
    "mismatched algorithms",
    "must be run in a work tree",
    "not a git repository",
    "unknown repository extension",
    "unknown option",
];

/// The folder that git will not read because another user owns it. Git quotes it for a shell.
fn distrusted_folder(said: &str) -> Option<&str> {
    said.split_once("--add safe.directory ")?.1.lines().next()
}

/// A token, and the one host that may see it.
#[derive(Clone)]
pub(super) struct Token {
    pub(super) origin: String,
    pub(super) secret: Secret,
}

pub(super) struct GitCommand {
    command: Command,
    action: String,
    input: Vec<u8>,
}

impl GitCommand {
    pub(super) fn in_folder(folder: &Path) -> Self {
        let mut command = Command::new("git");
        for name in AMBIENT.iter().chain(secret::withheld()) {
            command.env_remove(name);
        }
        command
            .envs([
                ("GIT_TERMINAL_PROMPT", "0"),
                ("GIT_NO_REPLACE_OBJECTS", "1"),
                ("GIT_LITERAL_PATHSPECS", "1"),
                ("LC_ALL", "C"),
            ])
            .args([
                "-c",
                "gc.auto=0",
                "-c",
                "maintenance.auto=false",
                "-c",
                "log.showSignature=false",
            ])
            // Drops a transfer that has stalled for a minute.
            .args(["-c", "http.lowSpeedLimit=1", "-c", "http.lowSpeedTime=60", "-C"])
            .arg(folder)
            .kill_on_drop(true);
        Self { command, action: "running git".to_owned(), input: Vec::new() }
    }

    pub(super) fn in_repository(git_dir: &Path) -> Self {
        Self::in_folder(git_dir).args(["--git-dir=."])
    }

    /// Says what the command is for, should it fail.
    pub(super) fn about(self, action: String) -> Self {
        Self { action, ..self }
    }

    pub(super) fn token(mut self, token: Option<&Token>) -> Self {
        if let Some(Token { origin, secret }) = token {
            // The empty value drops the user's own helpers, which would store the token.
            let helper = format!("credential.{origin}.helper={CREDENTIAL_HELPER}");
            self.command
                .args(["-c", "credential.helper=", "-c", &helper])
                .env("LEXOPS_GIT_TOKEN", secret.expose());
        }
        self
    }

    pub(super) fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    pub(super) fn signed_by(mut self, name: &str, time: Time) -> Self {
        let date = format!("@{} +0000", time.unix_seconds());
        for role in ["AUTHOR", "COMMITTER"] {
            let parts = [("NAME", name), ("EMAIL", "lexops@invalid"), ("DATE", &date)];
            self.command.envs(parts.map(|(part, value)| (format!("GIT_{role}_{part}"), value)));
        }
        self
    }

    pub(super) fn input(self, input: Vec<u8>) -> Self {
        Self { input, ..self }
    }

    pub(super) async fn run(self) -> Result<Vec<u8>> {
        Ok(self.run_unless(None).await?.unwrap_or_default())
    }

    pub(super) async fn text(self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.run().await?).trim_end().to_owned())
    }

    /// Gives nothing when git exits with `no`, the code by which this command answers no.
    pub(super) async fn run_unless(mut self, no: Option<i32>) -> Result<Option<Vec<u8>>> {
        let piped =
            self.command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = piped.spawn().map_err(GitError::NotInstalled)?;
        let mut stdin = child.stdin.take().expect("standard input is piped");
        // If git leaves without reading, its exit code says why.
        let feed = async move { stdin.write_all(&self.input).await.ok() };
        let output = tokio::join!(feed, child.wait_with_output()).1?;
        match output.status.code() {
            Some(0) => Ok(Some(output.stdout)),
            code if code.is_some() && code == no => Ok(None),
            _ => {
                let said = secret::redact(&String::from_utf8_lossy(&output.stderr));
                let problem = format!("git said: {:.600}", said.trim());
                Err(if let Some(folder) = distrusted_folder(&said) {
                    GitError::ForeignOwner(folder.to_owned()).into()
                } else if BROKEN_SETUPS.iter().any(|words| said.contains(words)) {
                    GitError::Unusable { action: self.action, problem }.into()
                } else if DENIALS.iter().any(|denial| said.contains(denial)) {
                    let hint = "check `git.url`, and that GH_TOKEN has access to the repository";
                    ServiceError::denied(self.action, problem, hint).into()
                } else if said.contains("No space left on device") {
                    let problem = format!("{} failed: {problem}", self.action);
                    std::io::Error::new(std::io::ErrorKind::StorageFull, problem).into()
                } else {
                    ServiceError::transient(self.action, problem).into()
                })
            }
        }
    }

    pub(super) async fn resolve(self, revision: &str) -> Result<Option<Commit>> {
        let found = self
            .args(["rev-parse", "--quiet", "--verify", "--end-of-options", revision])
            .run_unless(Some(1))
            .await?;
        found.map(|id| String::from_utf8_lossy(&id).trim().parse()).transpose()
    }

    /// Makes a commit that has the files of `parent` and these, and none of the `removed` paths.
    pub(super) async fn import(
        self,
        parent: Option<&Commit>,
        (files, removed): (&[(String, Vec<u8>)], &[String]),
        message: &str,
        time: Time,
    ) -> Result<Commit> {
        let mut script = Vec::new();
        writeln!(
            script,
            "commit refs/lexops/next\nmark :1\ncommitter lexops <lexops@invalid> {} +0000",
            time.unix_seconds()
        )?;
        writeln!(script, "data {}\n{message}", message.len() + 1)?;
        if let Some(parent) = parent {
            writeln!(script, "from {parent}")?;
        }
        removed.iter().try_for_each(|path| writeln!(script, "D {path}"))?;
        for (path, bytes) in files {
            writeln!(script, "M 100644 inline {path}\ndata {}", bytes.len())?;
            script.extend(bytes);
            script.push(b'\n');
        }
        script.extend(b"\nget-mark :1\n");
        self.args(["fast-import", "--quiet", "--force"]).input(script).text().await?.parse()
    }

    pub(super) async fn commit_time(self, commit: &Commit) -> Result<Time> {
        let seconds =
            self.args(["log", "-1", "--format=%ct", commit.as_str(), "--"]).text().await?;
        let time = seconds.parse().ok().and_then(|seconds| Timestamp::from_second(seconds).ok());
        Ok(Time::floor(time.ok_or_else(|| {
            ServiceError::transient(format!("dating {commit}"), "git gave no time")
        })?))
    }
}
