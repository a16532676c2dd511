//! A repository with two lanes, `a` and `b`, that audit each other.
//!
//! `Example` owns it, `dispatcher` and the runner's user `writer` are trusted, and `stranger` is not.

use std::ops::{Deref, DerefMut};

use lexops_peers::{
    GitHub,
    github::{Issue, Pull, Quirks},
};
use serde_json::{Value, json};

use super::{Sandbox, attach_github};

pub const OPS: &str = "example/ops";
pub const LANES: &str = r#"{
    authorities = ["Boss"], trusted_authors = ["dispatcher", "writer", "helper[bot]"],
    lane.a = { command = ["sh", "-e", "{root}/lane.sh"], mention = "@a-agent", audits = true },
    lane.b = { command = ["sh", "-e", "{root}/lane.sh"], audits = true },
}"#;

/// What a stub command can call.
const PRELUDE: &str = r#"
    root=$(dirname "$0"); cat >"$root/prompt"; env >"$root/env"; echo "$@" >"$root/flags"
    export GIT_AUTHOR_NAME=test GIT_AUTHOR_EMAIL=test@invalid GIT_COMMITTER_NAME=test GIT_COMMITTER_EMAIL=test@invalid
    result() { printf '{"outcome": "%s", "summary": "%s"}' "$1" "$2" >"$LEXOPS_LANE_RESULT"; }
    commit() { git commit -q --allow-empty -m "$1"; }
    open_pull() {
        curl -sSf --noproxy '*' -H "authorization: Bearer $(gh auth token)" "$API/repos/$LEXOPS_LANE_REPO/pulls" \
            -d "{\"head\": \"$1\", \"body\": \"Closes #$LEXOPS_LANE_NUMBER\"}"
    }
"#;

pub struct Team {
    sandbox: Sandbox,
    pub github: GitHub,
}

impl Deref for Team {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl DerefMut for Team {
    fn deref_mut(&mut self) -> &mut Sandbox {
        &mut self.sandbox
    }
}

impl Sandbox {
    /// Gives the machine a `gh` that is logged in as `writer`, and the tokens of a dispatching job.
    pub fn join_team(&mut self, github: &GitHub) {
        self.write(
            "../bin/gh",
            format!("#!/bin/sh\necho ${{GH_TOKEN:-{}}}\n", GitHub::WRITER_TOKEN),
        );
        self.sh("chmod +x ../bin/gh");
        let path = format!("{}:{}", self.path("../bin").display(), std::env::var("PATH").unwrap());
        self.set("PATH", path);
        self.set("API", github.api_url());
        self.set("DISPATCH_TOKEN", GitHub::DISPATCH_TOKEN);
        self.set("GITHUB_TOKEN", GitHub::ACTIONS_TOKEN);
    }
}

impl Team {
    pub fn new() -> Self {
        Self::with(Quirks::default())
    }

    pub fn with(quirks: Quirks) -> Self {
        let (mut sandbox, github) = (Sandbox::new(), GitHub::start(quirks));
        sandbox.write(
            "lexops.toml",
            format!("version = 1\nrepository = {OPS:?}\ngit.url = 'repos/{{name}}.git'"),
        );
        attach_github(&github, &mut sandbox);
        sandbox.configure("releases", "");
        sandbox.configure("lanes", LANES);
        sandbox.join_team(&github);
        sandbox.sh("git init -q -b main ../seed; git -C ../seed commit -q --allow-empty -m start; git clone -q --bare ../seed repos/ops.git");
        sandbox.ok("lanes init --apply --skip-github-labels");
        Self { sandbox, github }
    }

    /// Gives its number.
    pub fn add(&self, mut issue: Issue, labels: &str) -> usize {
        labels.split_whitespace().for_each(|label| issue.label(label, true));
        let mut state = self.github.state();
        state.repository(OPS).issues.push(issue);
        state.repository(OPS).issues.len()
    }

    /// An issue of the owner's that is ready for the lane `a`.
    pub fn ready(&self, body: &str) -> usize {
        self.add(Issue::new("Example", "A task", body), "tier:R builder:a")
    }

    /// Its head is its number, padded with zeros.
    pub fn pull(&self, branch: &str, body: &str, labels: &str) -> usize {
        let head = (self.github.state().repository(OPS).issues.len() + 1).to_string();
        let pull = Pull { branch: branch.to_owned(), head, ..Pull::default() };
        self.add(Issue { pull: Some(pull), ..Issue::new("writer", "A change", body) }, labels)
    }

    pub fn edit<T>(&self, number: usize, edit: impl FnOnce(&mut Issue) -> T) -> T {
        edit(&mut self.github.state().repository(OPS).issues[number - 1])
    }

    pub fn edit_pull(&self, number: usize, edit: impl FnOnce(&mut Pull)) {
        self.edit(number, |issue| edit(issue.pull.as_mut().unwrap()));
    }

    pub fn say(&self, number: usize, author: &str, body: &str) {
        self.edit(number, |issue| issue.say(author, body));
    }

    pub fn head(&self, number: usize) -> String {
        match self.edit(number, |issue| issue.pull.clone().unwrap()) {
            Pull { head, branch, .. } if head.is_empty() => {
                self.sh(&format!("git -C repos/ops.git rev-parse {branch}"))
            }
            Pull { head, .. } => format!("{head:0>40}"),
        }
    }

    pub fn audit(&self, number: usize, author: &str, lane: &str, verdict: &str) {
        self.say(
            number,
            author,
            &format!("<!-- lexops:audit:{lane}:{}:{verdict} -->\nSo it is.", self.head(number)),
        );
    }

    pub fn check(&self, number: usize, conclusion: Option<&str>) {
        let head = self.head(number);
        self.github
            .state()
            .repository(OPS)
            .check_runs
            .insert(head, vec![json!({ "conclusion": conclusion })]);
    }

    /// Sorted, with spaces between them.
    pub fn labels(&self, number: usize) -> String {
        let mut labels = self.edit(number, |issue| issue.labels.clone());
        labels.sort();
        labels.join(" ")
    }

    pub fn comments(&self, number: usize) -> Vec<String> {
        self.edit(number, |issue| issue.posts[1..].iter().map(|post| post.body.clone()).collect())
    }

    pub fn gate(&self, number: usize) -> Value {
        let head = self.head(number);
        let mut state = self.github.state();
        state
            .repository(OPS)
            .statuses
            .get(&head)
            .and_then(|all| all.last())
            .map_or(Value::Null, |it| it["state"].clone())
    }

    #[track_caller]
    pub fn cycle(&self) -> Value {
        self.ok("lanes dispatch")
    }

    /// How many requests so far could have changed anything.
    pub fn writes(&self) -> usize {
        self.github
            .api
            .log()
            .iter()
            .filter(|it| it.method != "GET" && !it.path().ends_with("graphql"))
            .count()
    }

    /// Makes this the command of both lanes. It leaves the files `prompt`, `env` and `flags`.
    pub fn script(&self, script: &str) {
        self.write("lane.sh", format!("{PRELUDE}\n{script}\n"));
    }
}
