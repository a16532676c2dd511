//! Issues, their comments and labels, and the statuses of commits. Pull requests are listed among the issues.

use serde_json::{Value, json};

use super::{Call, error, invalid, not_found};
use crate::{
    now,
    server::{self, Response},
};

/// Its number is one more than its place in the repository's list.
#[derive(Clone, Default)]
pub struct Issue {
    pub title: String,
    /// Its own text, then each comment.
    pub posts: Vec<Post>,
    pub labels: Vec<String>,
    /// Each label that was added or removed, and when. One that has since been deleted has no name.
    pub events: Vec<(String, bool, i64)>,
    pub is_assigned: bool,
    /// Only some may comment on it.
    pub is_locked: bool,
    pub closed_at: Option<i64>,
    pub pull: Option<Pull>,
}

#[derive(Clone)]
pub struct Post {
    /// An app's ends in `[bot]`.
    pub author: String,
    pub body: String,
}

#[derive(Clone, Default)]
pub struct Pull {
    pub branch: String,
    /// When it is empty, the tip of that branch under `git_root`.
    pub head: String,
    pub is_fork: bool,
    pub is_draft: bool,
    /// Such as `BEHIND`; `CLEAN` by default.
    pub merge_state: Option<&'static str>,
    /// How many reads will still miss what it closes.
    pub unlinked_for: u32,
}

impl Issue {
    pub fn new(author: &str, title: &str, body: &str) -> Self {
        let mut issue = Self { title: title.to_owned(), ..Self::default() };
        issue.say(author, body);
        issue
    }

    pub fn say(&mut self, author: &str, body: &str) {
        self.posts.push(Post { author: author.to_owned(), body: body.to_owned() });
    }

    pub fn label(&mut self, label: &str, is_added: bool) {
        if self.labels.iter().any(|it| it.eq_ignore_ascii_case(label)) != is_added {
            self.labels.retain(|it| !it.eq_ignore_ascii_case(label));
            self.labels.extend(is_added.then(|| label.to_owned()));
            self.events.push((label.to_owned(), is_added, now()));
        }
    }

    pub fn close(&mut self) {
        self.closed_at = Some(now());
    }

    pub fn closed(mut self) -> Self {
        self.close();
        self
    }
}

fn named(labels: &[String]) -> Vec<Value> {
    labels.iter().map(|name| json!({ "name": name })).collect()
}

impl Call<'_> {
    fn text(&self, field: &str) -> String {
        self.body[field].as_str().unwrap_or_default().to_owned()
    }

    pub(super) fn issues(&mut self, path: &[&str]) -> Response {
        let (method, login, body) =
            (self.request.method.clone(), self.caller.login, self.text("body"));
        if body.chars().count() > 65_536 {
            return invalid("Issue", "body", "custom", Some("body is too long"));
        }
        let labels: Vec<String> =
            serde_json::from_value(self.body["labels"].clone()).unwrap_or_default();
        let Some((number, rest)) = path.split_first() else {
            if method == "GET" {
                return self.list_issues();
            }
            let mut issue = Issue::new(login, &self.text("title"), &body);
            labels.iter().for_each(|label| issue.label(label, true));
            return self.add(issue);
        };
        let at = number.parse::<usize>().unwrap() - 1;
        let Some(issue) = self.repository().issues.get_mut(at) else { return not_found() };
        let (count, had) = (issue.posts.len(), issue.labels.clone());
        match (&method[..], rest) {
            ("GET", []) => server::json(200, self.post(at, 0)),
            ("PATCH", []) => {
                issue.close();
                server::json(200, self.post(at, 0))
            }
            ("GET", ["comments"]) => {
                let listed = (1..count).map(|post| self.post(at, post)).collect();
                self.page(listed, Value::from)
            }
            ("POST", ["comments"]) if issue.is_locked => {
                error(403, "Unable to create comment because issue is locked.")
            }
            ("POST", ["comments"]) => {
                issue.say(login, &body);
                server::json(201, self.post(at, count))
            }
            ("GET", ["labels"]) => self.page(named(&had), Value::from),
            ("POST", ["labels"]) => {
                labels.iter().for_each(|label| issue.label(label, true));
                server::json(200, named(&issue.labels).into())
            }
            ("DELETE", ["labels", label])
                if had.iter().any(|it| it.eq_ignore_ascii_case(label)) =>
            {
                issue.label(label, false);
                server::json(200, named(&issue.labels).into())
            }
            _ => not_found(),
        }
    }

    fn list_issues(&mut self) -> Response {
        let (creator, issues) =
            (self.request.query().remove("creator"), self.repository().issues.clone());
        let is_asked = |it: &Issue| {
            it.closed_at.is_none()
                && creator.as_ref().is_none_or(|name| it.posts[0].author.eq_ignore_ascii_case(name))
        };
        let listed = (0..issues.len())
            .rev()
            .filter(|&at| is_asked(&issues[at]))
            .map(|at| self.post(at, 0))
            .collect();
        self.page(listed, Value::from)
    }

    fn add(&mut self, issue: Issue) -> Response {
        let at = self.repository().issues.len();
        self.repository().issues.push(issue);
        server::json(201, self.post(at, 0))
    }

    pub(super) fn open_pull(&mut self) -> Response {
        let pull = Pull {
            branch: self.text("head"),
            unlinked_for: self.state.quirks.lag,
            ..Pull::default()
        };
        self.add(Issue {
            pull: Some(pull),
            ..Issue::new(self.caller.login, &self.text("title"), &self.text("body"))
        })
    }

    pub(super) fn labels(&mut self, path: &[&str]) -> Response {
        let (name, labels) = (
            path.first().map_or(self.text("name"), |it| it.to_string()),
            self.repository().labels.clone(),
        );
        match (&self.request.method[..], labels.iter().any(|it| it.eq_ignore_ascii_case(&name))) {
            ("GET", _) if path.is_empty() => self.page(named(&labels), Value::from),
            ("GET", true) => server::json(200, json!({ "name": name })),
            ("POST", true) => invalid("Label", "name", "already_exists", None),
            ("POST", false) => {
                self.repository().labels.push(name.clone());
                server::json(201, json!({ "name": name }))
            }
            _ => not_found(),
        }
    }

    pub(super) fn statuses(&mut self, commit: &str) -> Response {
        if self.caller.lacks_statuses {
            return self.caller.refusal();
        } else if self.text("description").chars().count() > 140 {
            return invalid("Status", "description", "custom", Some("description is too long"));
        }
        let (is_read, status) = (self.request.method == "GET", self.body.clone());
        let all = self.repository().statuses.entry(commit.to_owned()).or_default();
        if is_read {
            let listed = all.iter().rev().cloned().collect();
            return self.page(listed, Value::from);
        }
        all.push(status.clone());
        server::json(201, status)
    }

    /// An app is no member of anything.
    fn post(&mut self, at: usize, post: usize) -> Value {
        let url = format!("https://github.invalid/{}/issues/{}#{post}", self.repository, at + 1);
        let issue = &self.repository().issues[at];
        let Post { author, body } = &issue.posts[post];
        let association = match &author[..] {
            "Example" => "OWNER",
            "writer" | "dispatcher" => "COLLABORATOR",
            _ => "NONE",
        };
        let mut json = json!({
            "body": Some(body).filter(|it| post > 0 || !it.is_empty()), "html_url": url, "author_association": association,
            "user": { "login": author, "type": if author.ends_with("[bot]") { "Bot" } else { "User" } },
        });
        if post == 0 {
            (json["number"], json["title"]) = ((at + 1).into(), issue.title.clone().into());
            json["state"] = if issue.closed_at.is_some() { "closed" } else { "open" }.into();
        }
        if issue.pull.is_some() {
            json["pull_request"] = json!({});
        }
        json
    }
}
