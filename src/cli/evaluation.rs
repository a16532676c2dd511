//! `stage evaluation` and `publish evaluation`.

use std::{path::PathBuf, str::FromStr};

use clap::Args;
use serde_json::json;

use super::{
    CliError, Output, Session,
    args::{RunArgs, or_variable, required},
    published::would_publish,
};
use crate::{
    documents::{Commit, RevisionName, Tag, lex::evaluation_layout::Staged},
    error::Result,
    fleet::evaluation::{EvaluationOutcome, EvaluationRequest, Phase},
};

#[derive(Args)]
pub(super) struct VerifierArg {
    /// Judge the evidence with the code at this later commit of the main branch [env: VERIFIER_CODE_COMMIT]
    #[arg(long, value_name = "SHA", value_parser = any_case)]
    verifier_commit: Option<Commit>,
}

impl VerifierArg {
    pub(super) fn resolve(self) -> Result<Option<Commit>> {
        or_variable(self.verifier_commit, "VERIFIER_CODE_COMMIT", any_case)
    }
}

fn any_case(text: &str) -> Result<Commit> {
    text.to_ascii_lowercase().parse()
}

#[derive(Args)]
pub(super) struct Stage {
    /// The folder that holds each file that no flag names, under its configured name
    #[arg(value_name = "DIR", default_value = ".")]
    folder: PathBuf,
    /// The report
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// The catalog of cases
    #[arg(long, value_name = "FILE")]
    cases: Option<PathBuf>,
    /// The review of the cases
    #[arg(long, value_name = "FILE")]
    review: Option<PathBuf>,
    /// Its signature
    #[arg(long, value_name = "FILE")]
    review_signature: Option<PathBuf>,
    /// The admission
    #[arg(long, value_name = "FILE")]
    admission: Option<PathBuf>,
    /// Its signature
    #[arg(long, value_name = "FILE")]
    admission_signature: Option<PathBuf>,
    #[command(flatten)]
    verifier: VerifierArg,
}

impl Stage {
    pub(super) async fn run(self, session: &Session) -> Result<Output> {
        let evaluations = session.project()?.evaluations().await?;
        let usual =
            evaluations.settings.files.staged().map(|file| self.folder.join(file.name.as_str()));
        let paths = Staged {
            report: self.report.unwrap_or(usual.report),
            cases: self.cases.unwrap_or(usual.cases),
            review: self.review.unwrap_or(usual.review),
            review_signature: self.review_signature.unwrap_or(usual.review_signature),
            admission: self.admission.unwrap_or(usual.admission),
            admission_signature: self.admission_signature.unwrap_or(usual.admission_signature),
        };
        let staged = evaluations.stage(&paths, self.verifier.resolve()?.as_ref()).await?;
        let (tag, revision) = (&staged.tag, &staged.revision);
        Ok(Output::new(&staged)
            .line(format_args!("Staged {tag} as a private draft"))
            .fact("at", &staged.url)
            .fact("admission", format_args!("expires at {}", staged.admission_expires_at))
            .line(format_args!(
                "Next: lexops publish evaluation --tag {tag} --revision {revision}"
            )))
    }
}

#[derive(Args)]
pub(super) struct Publish {
    /// The staged draft [env: EVALUATION_RELEASE]
    #[arg(long)]
    tag: Option<Tag>,
    /// The candidate that it must be about [env: CANDIDATE_REVISION]
    #[arg(long, value_name = "NAME")]
    revision: Option<RevisionName>,
    /// Do only this part
    #[arg(long, conflicts_with = "dry_run")]
    phase: Option<Phase>,
    #[command(flatten)]
    verifier: VerifierArg,
    #[command(flatten)]
    run: RunArgs,
}

impl Publish {
    pub(super) async fn run(self, session: &Session) -> Result<Output> {
        let request = EvaluationRequest {
            tag: required(self.tag, "--tag", "EVALUATION_RELEASE", Tag::from_str)?,
            revision: candidate(self.revision)?,
            verifier_commit: self.verifier.resolve()?,
            phase: self.phase,
        };
        let (project, tag, options) = (session.project()?, &request.tag, self.run.resolve());
        let series = &project.evaluation()?.name;
        if !series.owns(tag) {
            let problem = format!(
                "{tag} is not of the form {series}-<commit>-<report>, with 12 digits of each"
            );
            return Err(CliError::Usage(problem).into());
        }
        let evaluations = project.evaluations().await?;
        let repository = evaluations.subject(tag).repository;
        Ok(match evaluations.publish(&request, &options).await? {
            EvaluationOutcome::WouldPublish(preview) => would_publish(&repository, tag, &preview)
                .line("The candidate was not started, so no hook has run."),
            EvaluationOutcome::Prepared { url, manifest_sha256 } => Output::new(json!({
                "repository": repository, "tag": tag, "revision": request.revision, "url": url,
                "manifest_sha256": manifest_sha256, "public": false, "dry_run": false,
            }))
            .line(format_args!("Prepared {tag}; it is signed, and still private"))
            .fact("at", url)
            .line("Next: the same command with --phase publish"),
            EvaluationOutcome::Public(public) => {
                let is_read_only = options.dry_run || request.phase == Some(Phase::Verify);
                let state = public
                    .has_traffic
                    .map(|it| if it { ", which has traffic" } else { ", which is inactive" });
                Output::new(&public)
                    .with("public", true)
                    .with("dry_run", options.dry_run)
                    .line(format_args!(
                        "{} {tag}",
                        if is_read_only { "Verified" } else { "Published" }
                    ))
                    .fact("in", format_args!("{repository}, with {} assets", public.assets.len()))
                    .fact("at", &public.url)
                    .fact("of", format_args!("{}{}", public.revision, state.unwrap_or_default()))
                    .line(format_args!("published_manifest={}", public.manifest_sha256))
            }
        })
    }
}

pub(super) fn candidate(flag: Option<RevisionName>) -> Result<RevisionName> {
    required(flag, "--revision", "CANDIDATE_REVISION", RevisionName::from_str)
}
