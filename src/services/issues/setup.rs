//! What a repository has for its workflows: labels, secrets, variables, runners and runs.

use reqwest::Method;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Tracker, models::Named};
use crate::{documents::Time, error::Result};

#[derive(Serialize, Deserialize)]
pub(crate) struct RecentRun {
    /// The workflow's file, from the repository's root.
    pub(crate) path: String,
    pub(crate) status: Option<String>,
    /// Null until it has ended.
    pub(crate) conclusion: Option<String>,
    pub(crate) created_at: Time,
    pub(crate) id: u64,
}

impl Tracker {
    pub(crate) async fn labels(&self) -> Result<Vec<String>> {
        let call = self.call("listing labels");
        let labels = self.retry.run(|| call.list::<Named>(&["labels"])).await?;
        Ok(labels.into_iter().flatten().map(|label| label.name).collect())
    }

    /// The last hundred of any workflow, newest first.
    pub(crate) async fn recent_runs(&self) -> Result<Vec<RecentRun>> {
        #[derive(Deserialize)]
        struct Page {
            workflow_runs: Vec<RecentRun>,
        }
        let call = self.call("listing workflow runs");
        let mut url = call.url(&["actions", "runs"]);
        url.set_query(Some("per_page=100"));
        let read = || async { call.send(Method::GET, url.clone()).await?.json::<Page>() };
        Ok(self.retry.run(read).await?.workflow_runs)
    }

    /// The repository's own, with those that its organization shares.
    pub(crate) async fn secret_names(&self, is_organizations: bool) -> Result<Vec<String>> {
        let secrets = self.settings("secrets", is_organizations).await?;
        Ok(secrets.iter().map(|it| text(&it["name"])).collect())
    }

    /// By name, the repository's own first.
    pub(crate) async fn variables(&self, is_organizations: bool) -> Result<Vec<(String, String)>> {
        let variables = self.settings("variables", is_organizations).await?;
        Ok(variables.iter().map(|it| (text(&it["name"]), text(&it["value"]))).collect())
    }

    /// The labels of each of the repository's own runners.
    pub(crate) async fn runner_labels(&self) -> Result<Vec<Vec<String>>> {
        let labels = |runner: &Value| {
            runner["labels"].as_array().into_iter().flatten().map(|it| text(&it["name"])).collect()
        };
        Ok(self.settings("runners", false).await?.iter().map(labels).collect())
    }

    async fn settings(&self, kind: &str, with_shared: bool) -> Result<Vec<Value>> {
        let (call, mut all) = (self.call(format_args!("listing the {kind}")), Vec::new());
        for path in
            [kind.to_owned()].into_iter().chain(with_shared.then(|| format!("organization-{kind}")))
        {
            let read = || async {
                let url = call.url(&["actions", &path]);
                match call.pages::<Value>(url.clone()).await? {
                    Some(pages) => Ok(pages),
                    // These lists always exist, so their 404 is a refusal.
                    None => Err(call.send(Method::GET, url).await?.failure()),
                }
            };
            for page in self.retry.run(read).await? {
                all.extend(page[kind].as_array().into_iter().flatten().cloned());
            }
        }
        Ok(all)
    }
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

impl RecentRun {
    pub(crate) fn file(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    pub(crate) fn state(&self) -> &str {
        self.conclusion.as_deref().or(self.status.as_deref()).unwrap_or("unknown")
    }
}
