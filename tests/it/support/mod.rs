//! A folder to run `lexops` in, and what came of running it.

mod act;
mod bucket;
mod cloud;
pub mod deployed;
mod embedded;
mod example;
pub mod lex;
mod runner;
mod team;

use std::{
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

pub use act::Act;
pub use bucket::{BucketProject, noise};
pub use cloud::{Cloud, CloudFleet, Saved, Tool, attach_github};
pub use example::{Example, PUBLISH};
use expect_test::Expect;
pub use lexops_peers::shared;
pub use runner::{Runner, yaml};
use serde_json::Value;
use sha2::Digest;
pub use team::{LANES, OPS, Team};

/// The checkout.
pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// The program under test. Another build can stand in, to show that a test fails with it.
pub fn lexops() -> String {
    std::env::var("LEXOPS_UNDER_TEST").unwrap_or_else(|_| env!("CARGO_BIN_EXE_lexops").to_owned())
}

pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(sha2::Sha256::digest(bytes))
}

pub fn read_json(path: impl AsRef<Path>) -> Value {
    serde_json::from_slice(&fs_err::read(path.as_ref()).unwrap()).unwrap()
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string"))
}

/// As PowerShell's `>` writes text.
pub fn utf16(text: &str) -> Vec<u8> {
    format!("\u{FEFF}{}", text.replace('\n', "\r\n"))
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect()
}

/// The tag that a channel names, found as a TUF client finds it among the `records` of a store.
pub fn channel_in(
    records: &dyn Fn(&str) -> Option<Vec<u8>>,
    repository: &str,
    channel: &str,
) -> Option<String> {
    let read = |path: &str| {
        serde_json::from_slice::<Value>(&records(&format!("tuf/{repository}/{path}"))?).ok()
    };
    let mut file = read("metadata/timestamp.json")?;
    for role in ["snapshot.json", "targets.json"] {
        file =
            read(&format!("metadata/{}.{role}", file["signed"]["meta"][role]["version"])).unwrap();
    }
    let sha256 = file["signed"]["targets"][format!("channels/{channel}.json")]["hashes"]["sha256"]
        .as_str()?;
    Some(
        text(&read(&format!("targets/channels/{sha256}.{channel}.json")).unwrap()["release_tag"])
            .to_owned(),
    )
}

pub fn wait_until(what: &str, mut is_so: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_so() {
        assert!(start.elapsed() < Duration::from_secs(60), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

pub struct Sandbox {
    root: PathBuf,
    _folder: Option<tempfile::TempDir>,
    /// Set for every command, on top of an otherwise empty environment.
    pub env: Vec<(String, String)>,
}

impl Sandbox {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap().join("project");
        fs_err::create_dir(&root).unwrap();
        Self { root, _folder: Some(folder), env: Vec::new() }
    }

    /// In a folder that the caller makes and removes.
    pub fn at(root: PathBuf) -> Self {
        Self { root, _folder: None, env: Vec::new() }
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.root.join(path)
    }

    pub fn write(&self, path: &str, bytes: impl AsRef<[u8]>) {
        fs_err::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs_err::write(self.path(path), bytes).unwrap();
    }

    pub fn read(&self, path: &str) -> Vec<u8> {
        fs_err::read(self.path(path)).unwrap()
    }

    pub fn text(&self, path: &str) -> String {
        String::from_utf8(self.read(path)).unwrap()
    }

    pub fn replace(&self, path: &str, from: &str, to: &str) {
        assert!(self.text(path).contains(from), "{path} does not hold {from}");
        self.write(path, self.text(path).replace(from, to));
    }

    /// Sets one value of `lexops.toml`, given in TOML. An empty value removes the key.
    pub fn configure(&self, key: &str, value: &str) {
        let mut config: toml::Table = self.text("lexops.toml").parse().unwrap();
        let (parents, last) = key.rsplit_once('.').unwrap_or(("", key));
        let table = parents.split_terminator('.').fold(&mut config, |table, name| {
            table.entry(name).or_insert(toml::Table::new().into()).as_table_mut().unwrap()
        });
        match value {
            "" => table.remove(last),
            value => table.insert(last.to_owned(), value.parse().unwrap()),
        };
        self.write("lexops.toml", config.to_string());
    }

    /// Sets a variable for every later command. To lexops an empty one is unset.
    pub fn set(&mut self, name: &str, value: impl ToString) {
        self.env.push((name.to_owned(), value.to_string()));
    }

    pub fn program(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(&self.root)
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("HOME", self.root.parent().unwrap())
            .env("TMPDIR", self.root.parent().unwrap())
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .envs(self.env.iter().cloned())
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    /// `line` is split at spaces.
    pub fn command(&self, line: &str) -> Command {
        let mut command = self.program(lexops());
        command.args(line.split_whitespace());
        command
    }

    pub fn finish(&self, child: Child) -> Ran {
        let output = child.wait_with_output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr]
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        assert!(!stderr.contains("panicked"), "{stderr}");
        Ran { exit: output.status.code(), stdout, stderr, root: self.root.display().to_string() }
    }

    pub fn spawn(&self, line: &str) -> Child {
        self.command(line).spawn().unwrap()
    }

    pub fn output(&self, command: &mut Command) -> Ran {
        self.finish(command.spawn().unwrap())
    }

    pub fn run(&self, line: &str) -> Ran {
        self.finish(self.spawn(line))
    }

    /// Runs a command under these flags of `ulimit`, such as `-d 1024 -t 1`.
    pub fn run_within(&self, limits: &str, line: &str) -> Ran {
        let script = format!("ulimit {limits}; exec \"$0\" {line}");
        self.output(self.program("bash").args(["-ec", &script, &lexops()]))
    }

    /// Runs a command that must succeed, and gives its JSON.
    #[track_caller]
    pub fn ok(&self, line: &str) -> Value {
        self.run(&format!("{line} --json")).exits(0).json()
    }

    /// Runs a command that must fail in this way.
    #[track_caller]
    pub fn fails(&self, line: &str, exit: i32, code: &str) -> Ran {
        self.run(&format!("{line} --json --quiet")).fails(exit, code)
    }

    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        let mut command = self.program("sh");
        for role in ["AUTHOR", "COMMITTER"] {
            command
                .env(format!("GIT_{role}_NAME"), "test")
                .env(format!("GIT_{role}_EMAIL"), "test@invalid");
        }
        self.output(command.args(["-ec", script])).exits(0).stdout.trim().to_owned()
    }

    /// A file of the branch that holds a bare repository's signed channels.
    pub fn on_branch(&self, git_dir: &Path, name: &str) -> Option<Vec<u8>> {
        let shown = self.output(
            self.program("git")
                .arg("-C")
                .arg(git_dir)
                .args(["show", &format!("lexops-channels:{name}")]),
        );
        (shown.exit == Some(0)).then(|| shown.stdout.into())
    }

    /// Runs `script` in a clone of a branch, commits what it changed and pushes. Gives the commit.
    #[track_caller]
    pub fn commit(&self, repository: &str, branch: &str, script: &str) -> String {
        self.sh(&format!(
            "clone=$(mktemp -d); git clone -q -b {branch} repos/{repository}.git $clone; cd $clone
             {script}
             git add -A; git commit -q --allow-empty -m change; git push -q origin HEAD; git rev-parse HEAD"
        ))
    }
}

pub struct Ran {
    pub exit: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    root: String,
}

impl Ran {
    #[track_caller]
    pub fn exits(self, expected: i32) -> Self {
        assert_eq!(self.exit, Some(expected), "\n{}{}", self.stdout, self.stderr);
        self
    }

    /// Requires that its JSON names this gate, such as `G6`, as the one that failed.
    #[track_caller]
    pub fn at_gate(self, gate: &str) -> Self {
        assert_eq!(self.json()["error"]["gate"], gate, "{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn fails(self, exit: i32, code: &str) -> Self {
        let ran = self.exits(exit);
        assert_eq!(ran.json()["error"]["code"], code, "{}", ran.stderr);
        ran
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        let value: Value = serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("{error}: {}", self.stdout));
        assert!(value.is_object());
        value
    }

    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert!(
            self.stderr.contains(words) || self.stdout.contains(words),
            "{words:?} is not in:\n{}{}",
            self.stdout,
            self.stderr
        );
        self
    }

    /// Compares standard error with a snapshot.
    pub fn complains(&self, expected: Expect) {
        expected.assert_eq(&self.normalize(&self.stderr));
    }

    /// Compares standard output with a snapshot.
    pub fn prints(&self, expected: Expect) {
        expected.assert_eq(&self.normalize(&self.stdout));
    }

    /// Ids become `<1>`, `<2>` and so on, so that a snapshot still shows which are the same.
    fn normalize(&self, text: &str) -> String {
        let mut seen = Vec::new();
        let number = |found: &regex::Captures| {
            let start = found[0][..12].to_owned();
            if !seen.contains(&start) {
                seen.push(start.clone());
            }
            format!("<{}>", 1 + seen.iter().position(|known| *known == start).unwrap())
        };
        let ids = regex::Regex::new(r"\b([0-9a-f]{12,64}|0x[0-9A-F]{12,})\b").unwrap();
        ids.replace_all(&text.replace(&self.root, "<root>"), number).into_owned()
    }
}
