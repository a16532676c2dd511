//! Issues and their comments.

use reqwest::Method;
use serde::Deserialize;
use serde_json::json;

use super::GitHub;
use crate::{documents::Repository, error::Result};

/// An issue, or a comment on one.
#[derive(Deserialize)]
pub(crate) struct Post {
    /// Zero for a comment.
    #[serde(default)]
    pub(crate) number: u64,
    #[serde(default)]
    pub(crate) title: String,
    body: Option<String>,
    pub(crate) html_url: String,
    author_association: String,
    user: Option<User>,
    pull_request: Option<serde::de::IgnoredAny>,
}

#[derive(Deserialize)]
struct User {
    #[serde(rename = "type")]
    kind: String,
}

impl Post {
    /// In a public repository anyone can post anything, a marker too.
    pub(crate) fn is_from_insider(&self) -> bool {
        matches!(&self.author_association[..], "OWNER" | "MEMBER" | "COLLABORATOR")
            || self.user.as_ref().is_some_and(|user| user.kind == "Bot")
    }

    pub(crate) fn says(&self, words: &str) -> bool {
        self.body.as_ref().is_some_and(|body| body.contains(words))
    }
}

impl GitHub {
    /// Newest first, and without the pull requests that GitHub lists among them.
    pub(crate) async fn open_issues(&self, repository: &Repository) -> Result<Vec<Post>> {
        let issues = self.call(repository, "listing issues").list::<Post>(&["issues"]).await?;
        Ok(issues.into_iter().flatten().filter(|it| it.pull_request.is_none()).collect())
    }

    pub(crate) async fn comments(&self, repository: &Repository, issue: u64) -> Result<Vec<Post>> {
        let call = self.call(repository, "listing comments");
        Ok(call.list(&["issues", &issue.to_string(), "comments"]).await?.unwrap_or_default())
    }

    /// Each call opens another.
    pub(crate) async fn open_issue(
        &self,
        repository: &Repository,
        title: &str,
        body: &str,
    ) -> Result<Post> {
        let call = self.call(repository, "opening an issue");
        call.send_json(Method::POST, &["issues"], json!({ "title": title, "body": body }))
            .await?
            .json()
    }

    /// Each call adds another.
    pub(crate) async fn comment(
        &self,
        repository: &Repository,
        issue: u64,
        body: &str,
    ) -> Result<Post> {
        let call = self.call(repository, "commenting on an issue");
        let path = ["issues", &issue.to_string(), "comments"];
        call.send_json(Method::POST, &path, json!({ "body": body })).await?.json()
    }
}
