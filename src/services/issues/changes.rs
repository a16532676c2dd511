//! Each change that can be made, and how to tell that it has been.

use std::fmt;

use reqwest::Method;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Comment, GATE, Login, Tracker, models::Named};
use crate::{documents::Commit, error::Result};

/// The first line of a `body` is its marker, by which a repeat is known.
#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "snake_case")]
pub(crate) enum Change {
    OpenIssue { title: String, body: String, labels: Vec<String> },
    CloseIssue { number: u32 },
    Comment { number: u32, body: String },
    AddLabel { number: u32, label: String },
    RemoveLabel { number: u32, label: String },
    SetGate { number: u32, head: Commit, status: CommitStatus },
    CreateLabel { label: String, color: String, description: String },
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct CommitStatus {
    pub(crate) state: StatusState,
    pub(crate) description: Option<String>,
}

/// From best to worst. GraphQL writes them in upper case, and REST in lower.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum StatusState {
    #[serde(alias = "SUCCESS")]
    Success,
    #[serde(alias = "PENDING", alias = "EXPECTED")]
    Pending,
    #[serde(alias = "FAILURE", alias = "ERROR", alias = "error")]
    Failure,
}

impl fmt::Display for StatusState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&crate::documents::text::word(self))
    }
}

impl Change {
    /// Of the issue or pull request. Zero where there is none yet.
    pub(crate) fn number(&self) -> u32 {
        match *self {
            Self::OpenIssue { .. } | Self::CreateLabel { .. } => 0,
            Self::CloseIssue { number }
            | Self::Comment { number, .. }
            | Self::AddLabel { number, .. }
            | Self::RemoveLabel { number, .. }
            | Self::SetGate { number, .. } => number,
        }
    }
}

/// In the past tense.
impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OpenIssue { title, .. } => write!(f, "opened the issue \"{title}\""),
            Self::CloseIssue { number } => write!(f, "closed #{number}"),
            Self::Comment { number, .. } => write!(f, "commented on #{number}"),
            Self::AddLabel { number, label } => write!(f, "added {label} to #{number}"),
            Self::RemoveLabel { number, label } => write!(f, "removed {label} from #{number}"),
            Self::SetGate { number, status, .. } => {
                write!(f, "set {GATE} of #{number} to {}", status.state)
            }
            Self::CreateLabel { label, .. } => write!(f, "created the label {label}"),
        }
    }
}

impl Tracker {
    /// The number that the change is about, if it is in place. A marker counts only in what `author` wrote.
    pub(crate) async fn find(&self, change: &Change, author: &Login) -> Result<Option<u32>> {
        let (call, number) =
            (self.call("looking for an earlier change"), change.number().to_string());
        let is_ours = |user: &Option<Login>, found: &str, body: &str| {
            user.as_ref() == Some(author) && found.lines().next() == body.lines().next()
        };
        let is_made = match change {
            Change::OpenIssue { body, .. } => {
                #[derive(Deserialize)]
                struct Issue {
                    number: u32,
                    user: Option<Login>,
                    body: Option<String>,
                }
                let mut url = call.url(&["issues"]);
                url.query_pairs_mut().append_pair("creator", &author.to_string());
                let mut issues =
                    call.pages::<Vec<Issue>>(url).await?.into_iter().flatten().flatten();
                let ours = issues
                    .find(|it| is_ours(&it.user, it.body.as_deref().unwrap_or_default(), body));
                return Ok(ours.map(|issue| issue.number));
            }
            Change::CloseIssue { .. } => call
                .get::<Value>(&["issues", &number])
                .await?
                .is_some_and(|it| it["state"] == "closed"),
            Change::Comment { body, .. } => {
                let comments = call.list::<Comment>(&["issues", &number, "comments"]).await?;
                comments.iter().flatten().any(|it| is_ours(&it.author, &it.body, body))
            }
            Change::AddLabel { label, .. } | Change::RemoveLabel { label, .. } => {
                let labels = call.list::<Named>(&["issues", &number, "labels"]).await?;
                let is_there = labels
                    .iter()
                    .flatten()
                    .any(|it| it.name.to_lowercase() == label.to_lowercase());
                is_there == matches!(change, Change::AddLabel { .. })
            }
            Change::SetGate { head, status, .. } => {
                // Newest first.
                let all = call.list::<Value>(&["commits", head.as_str(), "statuses"]).await?;
                let latest = all.iter().flatten().find(|it| it["context"] == GATE);
                latest.is_some_and(|it| CommitStatus::deserialize(it).is_ok_and(|it| it == *status))
            }
            Change::CreateLabel { label, .. } => {
                call.get::<Named>(&["labels", label]).await?.is_some()
            }
        };
        Ok(is_made.then_some(change.number()))
    }

    /// Each call opens another issue, or adds another comment. Gives the number that it is about.
    pub(crate) async fn make(&self, change: &Change) -> Result<u32> {
        let number = change.number().to_string();
        let (action, method, path, body): (_, _, &[&str], _) = match change {
            Change::OpenIssue { title, body, labels } => (
                "opening an issue",
                Method::POST,
                &["issues"],
                json!({ "title": title, "body": body, "labels": labels }),
            ),
            Change::CloseIssue { .. } => (
                "closing an issue",
                Method::PATCH,
                &["issues", &number],
                json!({ "state": "closed", "state_reason": "completed" }),
            ),
            Change::Comment { body, .. } => (
                "commenting",
                Method::POST,
                &["issues", &number, "comments"],
                json!({ "body": body }),
            ),
            Change::AddLabel { label, .. } => (
                "adding a label",
                Method::POST,
                &["issues", &number, "labels"],
                json!({ "labels": [label] }),
            ),
            Change::RemoveLabel { label, .. } => (
                "removing a label",
                Method::DELETE,
                &["issues", &number, "labels", label],
                json!({}),
            ),
            Change::SetGate { head, status: CommitStatus { state, description }, .. } => {
                let body = json!({ "context": GATE, "state": state, "description": description });
                ("setting the gate", Method::POST, &["statuses", head.as_str()], body)
            }
            Change::CreateLabel { label, color, description } => {
                let body = json!({ "name": label, "color": color, "description": description });
                ("creating a label", Method::POST, &["labels"], body)
            }
        };
        let made: Value = self.call(action).send_json(method, path, body).await?.json()?;
        Ok(u32::deserialize(&made["number"]).unwrap_or(change.number()))
    }
}
