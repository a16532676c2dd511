//! Workflow runs and their artifacts. A test plays the runner, and says how each run ends.

use std::io::Write;

use serde_json::{Value, json};

use super::{Call, State, assets::LINK_SIGNATURE, error, lags, not_found};
use crate::server::{self, Response};

#[derive(Clone, Default)]
pub struct Run {
    pub file: String,
    pub branch: String,
    pub inputs: Value,
    pub event: &'static str,
    /// Nothing while it runs.
    pub conclusion: Option<&'static str>,
    /// The bytes of `record.json` in the artifact `lexops-record`.
    pub record: Option<Vec<u8>>,
    pub hidden_for: u32,
}

impl Call<'_> {
    pub(super) fn actions(&mut self, path: &[&str]) -> Response {
        match (self.request.method.as_str(), path) {
            ("POST", ["workflows", file, "dispatches"]) => self.dispatch(file),
            ("GET", ["workflows", file, "runs"]) => self.runs(file),
            ("GET", ["runs"]) => {
                let runs = self.repository().runs.iter().enumerate().rev().map(|(at, run)| {
                    let status = if run.conclusion.is_some() { "completed" } else { "in_progress" };
                    json!({
                        "id": at + 1, "path": format!(".github/workflows/{}", run.file), "status": status,
                        "conclusion": run.conclusion, "created_at": super::json::TIME,
                    })
                });
                let runs = runs.collect();
                self.page(runs, |runs| json!({ "workflow_runs": runs }))
            }
            ("GET", [_]) if !self.caller.administers => self.caller.refusal(),
            ("GET", [list]) => {
                let all = self.repository().settings.get(*list).cloned().unwrap_or_default();
                self.page(all, |items| json!({ list.trim_start_matches("organization-"): items }))
            }
            ("GET", ["runs", id, "artifacts"]) => {
                let run = &self.repository().runs[id.parse::<usize>().unwrap() - 1];
                let record = json!({ "id": id.parse::<u64>().unwrap(), "name": "lexops-record" });
                let all = [json!({ "id": 0, "name": "logs" })].into_iter();
                let all = all.chain(run.record.as_ref().map(|_| record)).collect();
                self.page(all, |artifacts| json!({ "artifacts": artifacts }))
            }
            // Even a public repository's artifacts take a token.
            ("GET", ["artifacts", _, "zip"]) if !self.caller.is_known => self.caller.refusal(),
            ("GET", ["artifacts", id, "zip"]) => {
                let (host, repository) = (&self.state.urls[2], &self.repository);
                let link = format!("{host}/artifacts/{repository}/{id}?{LINK_SIGNATURE}");
                server::with(server::bytes(302, ""), "location", link)
            }
            _ => not_found(),
        }
    }

    fn dispatch(&mut self, file: &str) -> Response {
        let (body, name, hidden_for) =
            (self.body.clone(), self.repository.clone(), self.state.quirks.lag);
        let repository = self.repository();
        let Some(declared) = repository.workflows.get(file) else { return not_found() };
        let inputs = body["inputs"].as_object().cloned().unwrap_or_default();
        if inputs.iter().any(|(name, value)| !declared.contains(name) || !value.is_string()) {
            return error(422, "Unexpected inputs provided");
        }
        let branch = body["ref"].as_str().unwrap_or_default().to_owned();
        let (file, event) = (file.to_owned(), "workflow_dispatch");
        repository.runs.push(Run {
            file,
            branch,
            inputs: inputs.into(),
            event,
            hidden_for,
            ..Run::default()
        });
        let id = repository.runs.len();
        let url = page(&name, id);
        match body["return_run_details"] == true && !self.state.quirks.enterprise {
            true => {
                server::json(200, json!({ "workflow_run_id": id, "run_url": url, "html_url": url }))
            }
            false => server::bytes(204, ""),
        }
    }

    fn runs(&mut self, file: &str) -> Response {
        let (name, event) = (self.repository.clone(), self.request.query().remove("event"));
        if !self.repository().workflows.contains_key(file) {
            return not_found();
        }
        let mut listed = Vec::new();
        for (at, run) in self.repository().runs.iter_mut().enumerate().rev() {
            if run.file == file
                && event.as_ref().is_none_or(|it| it == run.event)
                && !lags(&mut run.hidden_for)
            {
                let [publisher, stamp] =
                    ["publisher", "run"].map(|it| run.inputs[it].as_str().unwrap_or_default());
                listed.push(json!({
                    "id": at + 1,
                    "display_title": format!("Ingest {publisher} for {stamp}"),
                    "html_url": page(&name, at + 1),
                    "conclusion": run.conclusion,
                }));
            }
        }
        self.page(listed, |runs| json!({ "workflow_runs": runs }))
    }
}

fn page(repository: &str, id: usize) -> String {
    format!("https://github.invalid/{repository}/actions/runs/{id}")
}

/// As the uploader does, it streams: an entry's sizes come after its bytes.
pub(super) fn zipped(state: &mut State, repository: &str, run: &str) -> Response {
    let run = &state.repository(repository).runs[run.parse::<usize>().unwrap() - 1];
    let mut archive = zip::ZipWriter::new_stream(Vec::new());
    archive.start_file("record.json", zip::write::SimpleFileOptions::default()).unwrap();
    archive.write_all(run.record.as_ref().unwrap()).unwrap();
    server::bytes(200, archive.finish().unwrap().into_inner())
}
