//! One repository's issues and pull requests: read whole, and changed one step at a time.
//!
//! Reading takes GraphQL. REST has no closing references, and would spend a request on each issue.

mod changes;
mod checks;
mod models;
mod setup;

use std::sync::Arc;

pub(crate) use changes::{Change, CommitStatus, StatusState};
pub(crate) use checks::{Checked, ChecksState, Trunk};
pub(crate) use models::{Access, Comment, Item, LabelChange, Login, Pull};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
pub(crate) use setup::RecentRun;

use super::{
    GitHub, Retry, ServiceError,
    github::{Call, Query},
};
use crate::{
    documents::{Repository, Time},
    error::Result,
};

/// The name of the commit status that lexops sets. `queries.graphql` has it too.
pub(crate) const GATE: &str = "lexops/gate";

fn query(operation: &str) -> Query<'_> {
    Query { document: include_str!("queries.graphql"), operation }
}

#[derive(Clone)]
pub(crate) struct Tracker {
    pub(crate) github: Arc<GitHub>,
    pub(crate) repository: Repository,
    pub(crate) retry: Retry,
}

impl Tracker {
    pub(crate) async fn access(&self) -> Result<Access> {
        self.one("finding out whose token this is", query("Access")).await
    }

    /// The open ones, lowest number first.
    pub(crate) async fn issues(&self) -> Result<Vec<Item>> {
        let mut issues: Vec<Item> = self.all("listing issues", "Issues", json!({})).await?;
        issues.sort_by_key(|issue| issue.number);
        Ok(issues)
    }

    /// The open ones, lowest number first.
    pub(crate) async fn pulls(&self) -> Result<Vec<Pull>> {
        let mut pulls: Vec<Pull> = self.all("listing pull requests", "Pulls", json!({})).await?;
        pulls.sort_by_key(|pull| pull.item.number);
        pulls.iter_mut().for_each(|pull| pull.keep_references_to(&self.repository));
        Ok(pulls)
    }

    /// Closed issues, without comments. Those that changed `since` come with their bodies; all, without.
    pub(crate) async fn closed(&self, since: Option<Time>) -> Result<Vec<Item>> {
        let variables = json!({ "since": since, "bodies": since.is_some() });
        self.all("listing closed issues", "Closed", variables).await
    }

    /// Those of these issues and pull requests that exist and are closed, with only their labels.
    pub(crate) async fn closed_among(&self, numbers: &[u32]) -> Result<Vec<Item>> {
        let mut closed = Vec::new();
        for numbers in numbers.chunks(100) {
            let fields = "{ number closedAt labels(first: 100) { nodes { name } } }";
            let item =
                |number| format!("n{number}: issueOrPullRequest(number: {number}) {{ ...Ended }} ");
            let document = format!(
                "query Numbered($owner: String!, $name: String!) {{ repository(owner: $owner, name: $name) {{ {}}} }}
                 fragment Ended on IssueOrPullRequest {{ __typename ... on Issue {fields} ... on PullRequest {fields} }}",
                String::from_iter(numbers.iter().map(item)),
            );
            let query = Query { document: &document, operation: "Numbered" };
            let found: models::Numbered = self.one("looking up dependencies", query).await?;
            closed.extend(
                found.repository.into_values().flatten().filter(|it| it.closed_at.is_some()),
            );
        }
        Ok(closed)
    }

    fn call(&self, action: impl ToString) -> Call<'_> {
        self.github.call(&self.repository, action)
    }

    async fn one<T: DeserializeOwned>(&self, action: &str, query: Query<'_>) -> Result<T> {
        let call = self.call(action);
        typed(&call, self.retry.run(|| call.query(query, json!({}))).await?)
    }

    /// Every page of a list, and of each list inside its items.
    async fn all<T: DeserializeOwned>(
        &self,
        action: &str,
        operation: &str,
        variables: Value,
    ) -> Result<Vec<T>> {
        let call = self.call(action);
        let read = || async {
            let mut list = json!({ "nodes": [], "pageInfo": { "hasNextPage": true } });
            call.complete(&mut list, (query(operation), "/repository/list"), variables.clone())
                .await?;
            for item in list["nodes"].as_array_mut().into_iter().flatten() {
                let number = json!({ "number": item["number"] });
                for (field, more) in [
                    ("comments", "MoreComments"),
                    ("timelineItems", "MoreLabelChanges"),
                    ("closingIssuesReferences", "MoreCloses"),
                ] {
                    if let Some(inner) = item.get_mut(field) {
                        call.complete(
                            inner,
                            (query(more), "/repository/item/list"),
                            number.clone(),
                        )
                        .await?;
                    }
                }
            }
            Ok(list["nodes"].take())
        };
        typed(&call, self.retry.run(read).await?)
    }
}

/// The error would quote somebody's text, so it only names the place.
fn typed<T: DeserializeOwned>(call: &Call, value: Value) -> Result<T> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        ServiceError::transient(
            &call.action,
            format!("the answer is unreadable at {}", error.path()),
        )
        .into()
    })
}
