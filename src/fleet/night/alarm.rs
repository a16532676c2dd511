//! The issue that a failed night opens, or the comment that it adds to the one still open.

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::{Nightly, Report, history};
use crate::{
    documents::{Repository, Time, lex::night::Record, text::fenced},
    effects::Effect,
    error::{Error, Result, Status},
    services::{GitHub, github::Post},
};

const TITLE: &str = "fleet-status: nightly failed";
/// GitHub refuses a body of over 65,536 characters.
const MAX_CHARACTERS: usize = 20_000;

impl Nightly<'_> {
    pub(super) async fn raise_alarm(&self, night: Result<Report>) -> Result<Report> {
        match night {
            Ok(report) => {
                let issue_url =
                    self.report_records(report.run, &report.records, self.run_url.as_deref()).await;
                Ok(Report { issue_url, ..report })
            }
            Err(error) => Err(self.report_error(error).await),
        }
    }

    /// For a night that could not even leave its records.
    pub(super) async fn report_error(&self, error: Error) -> Error {
        if error.status() != Status::Usage {
            let text = format!("{}\n", self.without_paths(&error.to_string()));
            self.post(self.now(), &text, self.run_url.as_deref()).await;
        }
        error
    }

    pub(super) async fn report_records(
        &self,
        run: Time,
        records: &[Record],
        run_url: Option<&str>,
    ) -> Option<String> {
        let failed = records.iter().filter(|record| !record.is_healthy());
        let text: String = failed
            .map(|it| format!("{}: {}\n", it.publisher, history::explain(it).join("\n  ")))
            .collect();
        if text.is_empty() { None } else { self.post(run, &text, run_url).await }
    }

    /// The night's own result stands, whether or not this can be said.
    async fn post(&self, run: Time, text: &str, run_url: Option<&str>) -> Option<String> {
        let github = self.github?;
        let job = self.job(run);
        let input = Input { repository: self.fleet.settings.ops.clone(), run };
        let marker = job.identity::<Raise>("alarm", &input).ok()?.operation_id.marker();
        let link = run_url.map(|url| format!(" [Its log]({url}) says more.")).unwrap_or_default();
        let text = fenced(&format!("{:.MAX_CHARACTERS$}\n", text.trim_end()));
        let body = format!(
            "The run of {run} failed.{link} `lexops status` shows where each publisher stands.\n\n{text}\n{marker}"
        );
        let raised = job.once("alarm", &Raise { github, body, marker }, &input).await;
        let raised = raised.inspect_err(|error| self.warn(format!("no issue was opened: {error}")));
        raised.ok().map(|posted| posted.url)
    }
}

struct Raise<'a> {
    github: &'a GitHub,
    body: String,
    marker: String,
}

#[derive(Serialize, Deserialize)]
struct Input {
    repository: Repository,
    run: Time,
}

#[derive(Serialize, Deserialize)]
struct Posted {
    url: String,
}

impl Raise<'_> {
    async fn open_issue(&self, repository: &Repository) -> Result<Option<Post>> {
        let issues = self.github.open_issues(repository).await?;
        Ok(issues
            .into_iter()
            .find(|issue| issue.title.starts_with(TITLE) && issue.is_from_insider()))
    }
}

#[async_trait]
impl Effect for Raise<'_> {
    const ID: &'static str = "github.alarm.v1";
    type Input = Input;
    type Receipt = Posted;

    async fn lookup(&self, Input { repository, .. }: &Input) -> Result<Option<Posted>> {
        let Some(issue) = self.open_issue(repository).await? else { return Ok(None) };
        let comments = self.github.comments(repository, issue.number).await?;
        let mut posts = comments.into_iter().chain([issue]);
        let ours = posts.find(|post| post.is_from_insider() && post.says(&self.marker));
        Ok(ours.map(|post| Posted { url: post.html_url }))
    }

    async fn perform(&self, Input { repository, run }: &Input) -> Result<Posted> {
        let post = match self.open_issue(repository).await? {
            Some(issue) => self.github.comment(repository, issue.number, &self.body).await?,
            None => {
                self.github
                    .open_issue(repository, &format!("{TITLE} {run:.10}"), &self.body)
                    .await?
            }
        };
        Ok(Posted { url: post.html_url })
    }

    fn describe(&self, Input { repository, run }: &Input) -> String {
        format!("reported the run of {run} in an issue of {repository}")
    }
}
