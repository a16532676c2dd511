//! Issues and pull requests, as `queries.graphql` asks for them.

use std::{collections::BTreeMap, fmt};

use jiff::Timestamp;
use serde::{Deserialize, Deserializer};

use crate::documents::{Commit, Repository};

/// In lower case. An app's ends in `[bot]`, so it is never that of a person with the same name.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "Actor")]
pub(crate) struct Login(String);

#[derive(Deserialize)]
pub(super) struct Actor {
    login: String,
    /// REST calls it `type`.
    #[serde(default, rename = "__typename", alias = "type")]
    kind: String,
}

impl From<Actor> for Login {
    fn from(Actor { login, kind }: Actor) -> Self {
        let is_unmarked = kind == "Bot" && !login.ends_with("[bot]");
        Self::new(&if is_unmarked { login + "[bot]" } else { login })
    }
}

impl Login {
    pub(crate) fn new(name: &str) -> Self {
        Self(name.trim().trim_start_matches('@').to_lowercase())
    }

    pub(crate) fn is_bot(&self) -> bool {
        self.0.ends_with("[bot]")
    }
}

impl fmt::Display for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// Whose token it is, and whose repository.
#[derive(Deserialize)]
pub(crate) struct Access {
    pub(crate) viewer: Login,
    repository: Owned,
}

#[derive(Deserialize)]
struct Owned {
    owner: Actor,
}

impl Access {
    /// Nothing for an organization.
    pub(crate) fn owner(&self) -> Option<Login> {
        let Actor { login, kind } = &self.repository.owner;
        (kind == "User").then(|| Login::new(login))
    }
}

/// An issue, or what a pull request shares with one.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Item {
    pub(crate) number: u32,
    pub(crate) title: String,
    pub(crate) body: String,
    /// Nothing when the account is gone.
    pub(crate) author: Option<Login>,
    #[serde(deserialize_with = "names")]
    pub(crate) labels: Vec<String>,
    #[serde(rename = "assignees", deserialize_with = "any")]
    pub(crate) is_assigned: bool,
    /// Oldest first.
    #[serde(deserialize_with = "nodes")]
    pub(crate) comments: Vec<Comment>,
    /// Oldest first.
    #[serde(rename = "timelineItems", deserialize_with = "nodes")]
    pub(crate) label_changes: Vec<LabelChange>,
    pub(crate) closed_at: Option<Timestamp>,
}

impl Item {
    /// GitHub compares labels without case.
    pub(crate) fn has(&self, label: &str) -> bool {
        self.labels.iter().any(|it| it.to_lowercase() == label.to_lowercase())
    }

    /// Oldest first.
    pub(crate) fn changes_of(&self, label: &str) -> impl Iterator<Item = &LabelChange> {
        let label = label.to_lowercase();
        self.label_changes.iter().filter(move |it| it.label.to_lowercase() == label)
    }
}

#[derive(Clone, Deserialize)]
pub(crate) struct Comment {
    #[serde(alias = "user")]
    pub(crate) author: Option<Login>,
    pub(crate) body: String,
}

#[derive(Clone, Deserialize)]
pub(crate) struct LabelChange {
    /// Empty once the label has been deleted.
    #[serde(deserialize_with = "name")]
    pub(crate) label: String,
    #[serde(rename = "__typename", deserialize_with = "is_addition")]
    pub(crate) is_addition: bool,
    #[serde(rename = "createdAt")]
    pub(crate) at: Timestamp,
}

#[derive(Clone, Deserialize)]
pub(crate) struct Pull {
    #[serde(flatten)]
    pub(crate) item: Item,
    #[serde(rename = "headRefName")]
    pub(crate) branch: String,
    #[serde(rename = "headRefOid")]
    pub(crate) head: Commit,
    #[serde(rename = "isCrossRepository")]
    pub(crate) is_fork: bool,
    #[serde(rename = "isDraft")]
    pub(crate) is_draft: bool,
    #[serde(rename = "closingIssuesReferences", deserialize_with = "nodes")]
    references: Vec<Reference>,
}

#[derive(Clone, Deserialize)]
struct Reference {
    number: u32,
    repository: Named,
}

impl Pull {
    pub(super) fn keep_references_to(&mut self, repository: &Repository) {
        self.references.retain(|it| it.repository.name.eq_ignore_ascii_case(repository.as_str()));
    }

    /// Whether merging it would close this issue. A mere mention does not.
    pub(crate) fn closes(&self, issue: u32) -> bool {
        self.references.iter().any(|it| it.number == issue)
    }
}

#[derive(Deserialize)]
pub(super) struct Numbered {
    pub(super) repository: BTreeMap<String, Option<Item>>,
}

#[derive(Clone, Deserialize)]
pub(super) struct Named {
    #[serde(alias = "nameWithOwner")]
    pub(super) name: String,
}

/// A node is null when the token may not see it.
pub(super) fn nodes<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    parser: D,
) -> Result<Vec<T>, D::Error> {
    #[derive(Deserialize)]
    struct Connection<T> {
        nodes: Vec<Option<T>>,
    }
    Ok(Connection::deserialize(parser)?.nodes.into_iter().flatten().collect())
}

fn name<'de, D: Deserializer<'de>>(parser: D) -> Result<String, D::Error> {
    Ok(Option::<Named>::deserialize(parser)?.map(|it| it.name).unwrap_or_default())
}

fn names<'de, D: Deserializer<'de>>(parser: D) -> Result<Vec<String>, D::Error> {
    Ok(nodes(parser)?.into_iter().map(|it: Named| it.name).collect())
}

fn any<'de, D: Deserializer<'de>>(parser: D) -> Result<bool, D::Error> {
    BTreeMap::<String, u64>::deserialize(parser).map(|counts| counts.values().any(|&it| it > 0))
}

fn is_addition<'de, D: Deserializer<'de>>(parser: D) -> Result<bool, D::Error> {
    String::deserialize(parser).map(|kind| kind == "LabeledEvent")
}
