//! `publish`.

use std::path::PathBuf;

use clap::{Args, Subcommand};

use super::{
    Output, Session,
    args::{OptionArgs, PinArgs, RunArgs},
    help::RARE,
    publish_files::Files,
    published::{describe, would_publish},
};
use crate::{
    documents::Commit,
    error::{Error, Result},
    fleet::articles::{DatasetOutcome, DatasetRequest},
};

#[derive(Subcommand)]
pub(super) enum Command {
    /// Sign a folder, publish it as a release, and make it the current one of its channel
    Files(Box<Files>),
    /// For a search service: check a staged index, benchmark it, and publish it
    Index {
        #[command(flatten)]
        options: OptionArgs,
        /// Replace the claim, and the draft, that this run of Lex's former scripts left
        #[arg(long, value_name = "RUN_ID", help_heading = RARE)]
        take_over: Option<String>,
        #[command(flatten)]
        pins: Box<PinArgs>,
    },
    /// For a search service: publish its articles as JSON Lines and as Parquet
    Dataset(Dataset),
    /// For a search service: check the staged evaluation of a revision, and publish it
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
        let published = match self {
            Self::Files(files) => return files.run(session).await,
            Self::Index { options, take_over, pins } => {
                let (request, options) = (pins.resolve()?, options.resolve());
                let indexes = session.project()?.indexes()?;
                let outcome = indexes.publish(&request, &options, take_over.as_deref()).await;
                outcome.map(|outcome| describe(outcome, ""))
            }
            Self::Dataset(dataset) => dataset.run(session).await,
            Self::Evaluation(evaluation) => Box::pin(evaluation.run(session)).await,
        };
        published.map_err(Error::numbered)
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
                return Ok(would_publish(&repository, &tag, &preview));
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
