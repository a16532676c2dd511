//! `example`: the example fleet's hooks, so that they need no other program. Not a stable interface.

use std::path::PathBuf;

use clap::Subcommand;
use serde_json::json;

use super::{Output, Session};
use crate::{
    documents::PublisherId,
    error::Result,
    operate::setup::example::{
        self, BenchmarkRequest, DeriveRequest, IndexRequest, IngestRequest, Model,
    },
};

#[derive(Subcommand)]
pub(super) enum Command {
    /// Add an act to a publisher's corpus, and derive its articles
    Amend {
        #[arg(long)]
        publisher: PublisherId,
    },
    /// Copy a publisher's acts into its corpus
    Ingest(IngestRequest),
    /// Check a corpus against its manifest
    Verify {
        #[arg(long)]
        corpus: PathBuf,
    },
    /// Split a corpus's acts into articles
    Derive(DeriveRequest),
    /// List every derived work
    Catalog {
        #[arg(long)]
        articles: PathBuf,
    },
    /// Build an index from a ticket's checkout
    Build(IndexRequest),
    /// Embed one sentence
    Smoke {
        #[arg(long)]
        model_dir: PathBuf,
    },
    /// Search an index and write a report; exits 5 when a case fails
    Benchmark(BenchmarkRequest),
}

impl Command {
    pub(super) async fn run(self, session: &Session) -> Result<Output> {
        match self {
            Self::Amend { publisher } => {
                let commit = example::amend(session.project()?, &publisher).await?;
                Ok(Output::new(json!({ "corpus_commit": commit }))
                    .line(format_args!("The corpus of {publisher} is now at {commit:.12}."))
                    .line(format_args!(
                        "Next: lexops ticket build --publisher {publisher} --queue"
                    )))
            }
            Self::Ingest(request) => example::ingest(&request).map(works),
            Self::Verify { corpus } => example::verify(&corpus).map(works),
            Self::Derive(request) => example::derive(&request).map(works),
            Self::Catalog { articles } => example::catalog(&articles).map(works),
            Self::Build(request) => {
                let index = request.index.display().to_string();
                session.offline(move |_| example::build_index(&request)).await?;
                Ok(Output::new(json!({ "index": index })).line(format_args!("Built {index}")))
            }
            Self::Smoke { model_dir } => {
                let active = Model::load(&model_dir)?
                    .embed("A swarm of bees")
                    .iter()
                    .filter(|&&count| count > 0)
                    .count();
                Ok(Output::new(json!({ "active_dimensions": active }))
                    .line(format_args!("{active} dimensions are active"))
                    .exit((active == 0).into()))
            }
            Self::Benchmark(request) => {
                let passed = session.offline(move |_| example::benchmark(&request)).await?;
                Ok(Output::new(json!({ "passed": passed }))
                    .line(if passed { "passed" } else { "failed" })
                    .exit(if passed { 0 } else { 5 }))
            }
        }
    }
}

fn works(count: usize) -> Output {
    Output::new(json!({ "works": count })).line(format_args!("works: {count}"))
}
