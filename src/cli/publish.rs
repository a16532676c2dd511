//! `publish`.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use serde_json::json;

use super::{Output, Session, args::PinArgs, publish_files::Files};
use crate::{
    documents::{Commit, Repository, Sha256, Tag},
    error::{Gate, Result},
    publish::{
        Options, Outcome, Published,
        dataset::{DatasetOutcome, DatasetRequest},
    },
    transaction::{Advanced, Movement, Overrides, Preview},
};

#[derive(Subcommand)]
pub(super) enum Command {
    /// Publish a staged index, with its companions, benchmark and receipt
    Index {
        #[command(flatten)]
        options: OptionArgs,
        /// Replace the claim, and the draft, that this run of Lex's former scripts left
        #[arg(long, value_name = "RUN_ID")]
        take_over: Option<String>,
        #[command(flatten)]
        pins: Box<PinArgs>,
    },
    /// Publish the files of a folder
    Files(Files),
    /// Export the articles, convert them to Parquet, and publish both; a complete release is skipped
    Dataset(Dataset),
    /// Check a staged evaluation against its candidate, sign it, and publish it once its admission expires
    Evaluation(super::evaluation::Publish),
}

#[derive(Args)]
pub(super) struct RunArgs {
    /// Show what would be published, run the checks that precede signing, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Go on if the credential may not read the immutability setting; a release that is not locked becomes a draft again
    #[arg(long)]
    assume_immutable: bool,
}

#[derive(Args)]
pub(super) struct OptionArgs {
    #[command(flatten)]
    run: RunArgs,
    /// Overwrite the pointer with this digest, although it cannot be authenticated
    #[arg(long, value_name = "SHA256", value_parser = Sha256::any_case)]
    replace_pointer: Option<Sha256>,
}

#[derive(Args)]
pub(super) struct Dataset {
    /// The articles commit [default: the head of its main branch]
    #[arg(long)]
    commit: Option<Commit>,
    /// Take the commit from this clone, and download nothing. Uncommitted changes are ignored
    #[arg(long, value_name = "DIR")]
    articles: Option<PathBuf>,
    #[command(flatten)]
    run: RunArgs,
    #[command(flatten)]
    reading: super::dataset::Reading,
}

impl RunArgs {
    pub(super) fn resolve(&self, take_over: Option<String>) -> Options {
        let overrides = Overrides { assume_immutable: self.assume_immutable, take_over };
        Options { dry_run: self.dry_run, overrides, replace_pointer: None }
    }
}

impl OptionArgs {
    pub(super) fn resolve(&self, take_over: Option<String>) -> Options {
        Options { replace_pointer: self.replace_pointer, ..self.run.resolve(take_over) }
    }
}

impl Command {
    pub(super) async fn run(self, session: &Session) -> Result<Output> {
        match self {
            Self::Index { options, take_over, pins } => {
                let (request, options) = (pins.resolve()?, options.resolve(take_over));
                let outcome = session.project()?.indexes()?.publish(&request, &options).await?;
                Ok(describe(outcome, &[Gate::Benchmark, Gate::Bundle, Gate::Draft, Gate::Public]))
            }
            Self::Files(files) => files.run(session).await,
            Self::Dataset(dataset) => dataset.run(session).await,
            Self::Evaluation(evaluation) => Box::pin(evaluation.run(session)).await,
        }
    }
}

impl Dataset {
    async fn run(self, session: &Session) -> Result<Output> {
        let request = DatasetRequest {
            commit: self.commit,
            clone: self.articles,
            reading: self.reading.options(),
        };
        let options = self.run.resolve(None);
        let public = match session.project()?.datasets()?.publish(&request, &options).await? {
            DatasetOutcome::Public(public) => public,
            DatasetOutcome::WouldPublish { repository, tag, preview } => {
                return Ok(would_publish(
                    &repository,
                    &tag,
                    &preview,
                    &[Gate::Bundle, Gate::Draft, Gate::Public],
                ));
            }
        };
        let verb = if public.skipped { "Already complete:" } else { "Published" };
        Ok(Output::new(&public)
            .with("dry_run", options.dry_run)
            .with("manifest_sha256", ())
            .line(format_args!("{verb} {}", public.tag))
            .fact("in", format_args!("{}, with {} assets", public.repository, public.assets.len()))
            .fact("at", &public.url)
            .lines(
                (!public.attested)
                    .then_some("  It is not immutable, so only its names were checked."),
            ))
    }
}

pub(super) fn would_publish(
    repository: &Repository,
    tag: &Tag,
    preview: &Preview,
    unchecked: &[Gate],
) -> Output {
    let output = Output::new(json!({ "dry_run": true, "repository": repository, "tag": tag, "manifest_sha256": null, "unchecked": unchecked }))
        .line(format_args!("Would publish {tag} in {repository}"));
    plan(output, preview)
        .lines(preview.passed.iter().map(|gate| format!("  {gate:<13} passed")))
        .lines(
            unchecked
                .iter()
                .map(|gate| format!("  {gate:<13} unchecked; a dry run stops before it")),
        )
        .line("Nothing was signed or changed.")
}

fn plan(output: Output, preview: &Preview) -> Output {
    let commit = if preview.commit.is_null() { "none" } else { preview.commit.as_str() };
    let mut output = output.with_all(preview).fact("commit", commit);
    for file in &preview.files {
        output = output.fact(
            "file",
            format_args!("{}, {} bytes, sha256 {}", file.name, file.size, file.sha256),
        );
    }
    let Some(Movement { channel, before, after }) = &preview.movement else { return output };
    let [before, after] = [before, after].map(|tag| tag.as_ref().map_or("nothing", Tag::as_str));
    output.fact("channel", channel).fact("before", before).fact("after", after)
}

/// `after_signing` are the gates that a dry run cannot reach.
pub(super) fn describe(outcome: Outcome, after_signing: &[Gate]) -> Output {
    match outcome {
        Outcome::WouldPublish { repository, tag, preview } => {
            would_publish(&repository, &tag, &preview, after_signing)
        }
        Outcome::AlreadyPublic(published, preview) => {
            plan(summary(&published, "Already public:"), &preview)
                .with("dry_run", true)
                .line("Nothing was changed.")
        }
        Outcome::Published(published) => summary(&published, "Published")
            .with("dry_run", false)
            .line(format_args!("published_manifest={}", published.manifest_sha256)),
    }
}

pub(super) fn summary(published: &Published, verb: &str) -> Output {
    let mut output = Output::new(published)
        .line(format_args!("{verb} {}", published.tag))
        .fact(
            "in",
            format_args!("{}, with {} assets", published.repository, published.assets.len()),
        )
        .fact("at", &published.url);
    let Published { channel, tag, .. } = published;
    output = match &published.pointer {
        Some(Advanced::Moved) => {
            output.fact("pointer", format_args!("{channel} moved to this release"))
        }
        Some(Advanced::AlreadyCurrent) => {
            output.fact("pointer", format_args!("{channel} already names this release"))
        }
        Some(Advanced::Superseded { by }) => output.fact(
            "pointer",
            format_args!("{channel} stays at {by}, since it is past this release"),
        ),
        None => output,
    };
    output = match &published.latest {
        Some(latest) if latest == tag.as_str() => output.fact("latest", "is this release"),
        Some(latest) => output.fact("latest", format_args!("stays at {latest}")),
        None => output,
    };
    if published.prerelease {
        output = output.line("  It is a prerelease.");
    }
    if let Some(head) = &published.dirty_checkout {
        output = output
            .line(format_args!("  It records that it came from a dirty checkout at {head:.12}."));
    }
    if published.semantic_activation == Some(false) {
        output = output
            .line("  It is quarantined, with semantic search off, because its benchmark failed:")
            .lines(published.gate_failures.iter().map(|failure| format!("    - {failure}")));
    }
    output
}
