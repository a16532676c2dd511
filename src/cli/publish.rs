//! `publish`.

use std::path::PathBuf;

use clap::{Args, Subcommand};

use super::{
    Output, Session,
    args::{OptionArgs, PinArgs, RunArgs},
    publish_files::Files,
    published::{describe, would_publish},
};
use crate::{
    documents::Commit,
    error::{Gate, Result},
    fleet::articles::{DatasetOutcome, DatasetRequest},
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
    Files(Box<Files>),
    /// Export the articles, convert them to Parquet, and publish both; a complete release is skipped
    Dataset(Dataset),
    /// Check a staged evaluation against its candidate, sign it, and publish it once its admission expires
    Evaluation(super::evaluation::Publish),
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

impl Command {
    pub(super) async fn run(self, session: &Session) -> Result<Output> {
        match self {
            Self::Index { options, take_over, pins } => {
                let (request, options) = (pins.resolve()?, options.resolve());
                let indexes = session.project()?.indexes()?;
                let outcome = indexes.publish(&request, &options, take_over.as_deref()).await?;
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
        let options = self.run.resolve();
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
