//! Issues and their comments. Pull requests are listed among them.

use serde_json::{Value, json};

use super::{Call, invalid, not_found};
use crate::server::{self, Response};

#[derive(Clone, Default)]
pub struct Issue {
    pub title: String,
    /// Its own text, then each comment's.
    pub posts: Vec<String>,
    pub is_closed: bool,
    pub is_pull_request: bool,
    /// Opened by somebody with no part in the repository.
    pub is_strangers: bool,
}

impl Call<'_> {
    pub(super) fn issues(&mut self, path: &[&str]) -> Response {
        let [title, body] =
            ["title", "body"].map(|it| self.body[it].as_str().unwrap_or_default().to_owned());
        if body.chars().count() > 65_536 {
            return invalid("Issue", "body", "custom", Some("body is too long"));
        }
        let issues = self.repository().issues.clone();
        match (self.request.method.as_str(), path) {
            ("GET", []) => {
                let open = (0..issues.len()).rev().filter(|&at| !issues[at].is_closed);
                let listed = open.map(|at| self.post(at, 0)).collect();
                self.page(listed, Value::from)
            }
            ("POST", []) => {
                self.repository().issues.push(Issue {
                    title,
                    posts: vec![body],
                    ..Issue::default()
                });
                server::json(201, self.post(issues.len(), 0))
            }
            (method, [number, "comments"]) => {
                let at = number.parse::<usize>().unwrap() - 1;
                let count = issues[at].posts.len();
                if method == "GET" {
                    let listed = (1..count).map(|post| self.post(at, post)).collect();
                    return self.page(listed, Value::from);
                }
                self.repository().issues[at].posts.push(body);
                server::json(201, self.post(at, count))
            }
            _ => not_found(),
        }
    }

    /// A workflow's token posts as a bot, which is no member of anything.
    fn post(&mut self, at: usize, post: usize) -> Value {
        let url = format!("https://github.invalid/{}/issues/{}#{post}", self.repository, at + 1);
        let issue = &self.repository().issues[at];
        let kind = if issue.is_strangers && post == 0 { "User" } else { "Bot" };
        let mut json = json!({
            "body": issue.posts.get(post), "html_url": url, "author_association": "NONE",
            "user": { "type": kind },
        });
        if post == 0 {
            (json["number"], json["title"]) = ((at + 1).into(), issue.title.clone().into());
        }
        if issue.is_pull_request {
            json["pull_request"] = json!({});
        }
        json
    }
}
