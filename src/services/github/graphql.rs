//! GitHub's GraphQL API. It answers 200 to most failures, and gives what it could read beside them.

use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Call, MAX_PAGES};
use crate::{error::Result, services::ServiceError};

/// One operation of a document. It may take the repository as the variables `owner` and `name`.
#[derive(Clone, Copy)]
pub(in crate::services) struct Query<'a> {
    pub(in crate::services) document: &'a str,
    pub(in crate::services) operation: &'a str,
}

#[derive(Deserialize)]
struct Answer {
    #[serde(default)]
    data: Value,
    #[serde(default)]
    errors: Vec<Fault>,
}

#[derive(Deserialize)]
struct Fault {
    #[serde(default, rename = "type")]
    kind: String,
    message: String,
    #[serde(default)]
    path: Vec<Value>,
}

impl Fault {
    /// Of an item that was asked for by its number, or of a label that has been deleted.
    fn is_absence(&self) -> bool {
        (self.kind == "NOT_FOUND" && self.path.len() == 2)
            || self.path.last().is_some_and(|it| it == "label")
    }
}

impl Call<'_> {
    /// The whole answer, or an error. Only what does not exist may be null.
    pub(in crate::services) async fn query(
        &self,
        query: Query<'_>,
        mut variables: Value,
    ) -> Result<Value> {
        if query.document.contains("$owner") {
            variables["owner"] = self.repository.owner().into();
            variables["name"] = self.repository.name().into();
        }
        let mut url = self.github.api.clone();
        // An API at `/api/v3` has its GraphQL at `/api/graphql`.
        url.set_path(&format!(
            "{}/graphql",
            url.path().trim_end_matches('/').trim_end_matches("/v3")
        ));
        let body = json!({ "query": query.document, "operationName": query.operation, "variables": variables });
        let request = self.request(Method::POST, url).await?.json(&body);
        let Answer { data, errors } = self.finish(request).await?.json()?;
        let hint = "check the repository's name, and what the token may read there";
        match errors.iter().find(|it| !it.is_absence()) {
            Some(Fault { kind, message, .. }) => Err(match &kind[..] {
                "NOT_FOUND" | "FORBIDDEN" | "INSUFFICIENT_SCOPES" => {
                    ServiceError::denied(&self.action, message, hint)
                }
                _ => ServiceError::transient(&self.action, message),
            }
            .into()),
            None => Ok(data),
        }
    }

    /// Adds every later page to `connection`, which the query has at `pointer` and resumes at `$after`.
    pub(in crate::services) async fn complete(
        &self,
        connection: &mut Value,
        (query, pointer): (Query<'_>, &str),
        mut variables: Value,
    ) -> Result<()> {
        for _ in 0..MAX_PAGES {
            if connection["pageInfo"]["hasNextPage"] == false {
                return Ok(());
            }
            variables["after"] = connection["pageInfo"]["endCursor"].take();
            let mut data = self.query(query, variables.clone()).await?;
            let Some(page) = data.pointer_mut(pointer) else { break };
            let (Some(all), Some(more)) =
                (connection["nodes"].as_array_mut(), page["nodes"].as_array_mut())
            else {
                break;
            };
            all.append(more);
            connection["pageInfo"] = page["pageInfo"].take();
        }
        Err(ServiceError::transient(&self.action, "a page is missing, or the pages never end")
            .into())
    }
}
