//! `fleet`.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use serde_json::json;

use super::{CliError, Output, Session};
use crate::{
    config::variable,
    documents::{Commit, PublisherId, Time, json::pretty, lex::night::Record},
    error::{Code, Context, Result, Status, listed},
    fleet::night::{Dispatched, MigrationRequest, Phase, Report, Start, history},
    system::disk,
};

#[derive(Subcommand)]
pub(super) enum Command {
    /// Ingest every publisher, derive, queue a ticket, release the dataset and record it all
    Run {
        /// Poll nobody, and queue this publisher alone [env: FORCE_INDEX_PUBLISHER]
        #[arg(long, value_name = "ID")]
        force_index_publisher: Option<PublisherId>,
        #[command(flatten)]
        start: Starting,
    },
    /// Begin a night by starting each corpus repository's workflow
    Dispatch {
        /// Start nothing, and print the commands to run elsewhere
        #[arg(long)]
        by_hand: bool,
        #[command(flatten)]
        start: Starting,
    },
    /// Ingest one publisher with all the checks of a night, and push its corpus
    Ingest {
        /// Its id in the registry
        #[arg(long, value_name = "ID")]
        publisher: PublisherId,
        /// The stamp of the night that this belongs to [default: now]
        #[arg(long, value_name = "TIME")]
        run: Option<Time>,
        /// The application's commit [default: the head of its main branch]
        #[arg(long, value_name = "COMMIT")]
        code_commit: Option<Commit>,
        /// Write the record here, after a failure too
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
    },
    /// Gather the records of the dispatched night, and go on from deriving
    Collect {
        /// Read each from DIR/<publisher>.json, and not from the workflows' artifacts
        #[arg(long, value_name = "DIR")]
        records: Option<PathBuf>,
        /// Make the status branch if there is none
        #[arg(long)]
        create_branch: bool,
    },
    /// Rebuild every corpus as lex-corpus/4, once; running it again resumes
    Migrate(Migrate),
}

#[derive(Args)]
pub(super) struct Starting {
    /// The night's stamp, such as 2026-08-22T02:17:00Z [default: now]
    #[arg(long, value_name = "TIME")]
    run: Option<Time>,
    /// Make the status branch if there is none
    #[arg(long)]
    create_branch: bool,
}

impl From<Starting> for Start {
    fn from(Starting { run, create_branch }: Starting) -> Self {
        Self { run, create_branch }
    }
}

#[derive(Args)]
pub(super) struct Migrate {
    /// The text of `migration.confirmation` in lexops.toml
    #[arg(long, value_name = "TEXT")]
    confirmation: String,
    /// The head of the application's main branch
    #[arg(long, value_name = "COMMIT")]
    code_commit: Commit,
    /// Run only this phase
    #[arg(long)]
    phase: Option<Phase>,
    /// With `--phase corpus`, only this publisher's
    #[arg(long, value_name = "ID")]
    publisher: Option<PublisherId>,
    /// Make the status branch if there is none
    #[arg(long)]
    create_branch: bool,
}

impl Command {
    pub(super) async fn run(self, session: &Session) -> Result<Output> {
        let nightly = session.project()?.nightly()?;
        match self {
            Self::Run { force_index_publisher, start } => {
                const NAME: &str = "FORCE_INDEX_PUBLISHER";
                let inherited = || variable(NAME).map(|id| id.parse().about(NAME));
                let forced = force_index_publisher.map(Ok).or_else(inherited).transpose();
                let forced = forced.map_err(|error| error.recast(Code::PUBLISHER_UNKNOWN))?;
                Ok(night(&nightly.run(start.into(), forced.as_ref()).await?))
            }
            Self::Dispatch { by_hand, start } => {
                Ok(dispatched(&nightly.dispatch(start.into(), by_hand).await?))
            }
            Self::Ingest { publisher, run, code_commit, out } => {
                if let Some(out) = &out {
                    let is_record = |path: &_| disk::holds_json(path, &["publisher", "outcome"]);
                    disk::require_replaceable(out, "a night's record", is_record)?;
                }
                let record = nightly.ingest(&publisher, run, code_commit).await?;
                out.map(|path| disk::write(&path, &pretty(&record))).transpose()?;
                let records = std::slice::from_ref(&record);
                Ok(judged(table(Output::new(&record), records), records))
            }
            Self::Collect { records, create_branch } => {
                Ok(night(&nightly.collect(records.as_deref(), create_branch).await?))
            }
            Self::Migrate(migrate) => migrate.run(&nightly).await,
        }
    }
}

fn night(report: &Report) -> Output {
    let output = Output::new(report).line(format_args!("The run of {}", report.run));
    let queued = report.records.iter().find(|record| record.ticket_id.is_some());
    let next = queued.and_then(|record| record.queued.keys().next());
    let output = table(output, &report.records)
        .line(format_args!("published_status_commit={}", report.published_status_commit))
        .lines(report.issue_url.iter().map(|url| format!("Reported in {url}")))
        .lines(next.map(|id| format!("Next: lexops ticket checkout --publisher {id}")));
    judged(output.with("ticket_id", queued.and_then(|record| record.ticket_id)), &report.records)
}

fn dispatched(night: &Dispatched) -> Output {
    let Dispatched { run, code_commit, started, to_start, failed } = night;
    let command = |id| {
        format!(
            "  lexops fleet ingest --publisher {id} --run {run} --code-commit {code_commit} --out records/{id}.json"
        )
    };
    let output = Output::new(night).line(format_args!("The run of {run}"));
    let output = match &to_start[..] {
        [] => table(output.line(format_args!("  started: {}", listed(started))), failed)
            .line("Next: lexops fleet collect"),
        _ => output
            .lines(to_start.iter().map(command))
            .line("After those: lexops fleet collect --records records"),
    };
    judged(output, failed)
}

fn table(output: Output, records: &[Record]) -> Output {
    let width = records.iter().map(|it| it.publisher.as_str().len()).max().unwrap_or(0);
    let indent = format!("\n{:1$}", "", width + 4);
    output.lines(
        records
            .iter()
            .map(|it| format!("  {:width$}  {}", it.publisher, history::explain(it).join(&indent))),
    )
}

/// The records are the result even when one of them is a failure.
fn judged(output: Output, records: &[Record]) -> Output {
    let failed = Vec::from_iter(records.iter().filter(|it| !it.is_healthy()));
    if failed.is_empty() {
        return output;
    }
    let message = listed(failed.iter().map(|it| format!("{}: {}", it.publisher, it.outcome)));
    let (exit, hint) = (Status::Refused as u8, "mend the cause, then run it again");
    let error =
        json!({ "code": "NIGHT_FAILED", "message": message, "hint": hint, "exit_code": exit });
    output.with("error", error).exit(exit)
}

impl Migrate {
    async fn run(self, nightly: &crate::fleet::night::Nightly<'_>) -> Result<Output> {
        let Self { confirmation, code_commit, phase, publisher, create_branch } = self;
        if publisher.is_some() && phase != Some(Phase::Corpus) {
            return Err(CliError::Usage("--publisher needs --phase corpus".to_owned()).into());
        }
        let workflow_ref = variable("GITHUB_REF").filter(|_| variable("GITHUB_ACTIONS").is_some());
        let request = MigrationRequest {
            confirmation,
            code_commit,
            phase,
            publisher,
            create_branch,
            workflow_ref,
        };
        let migrated = nightly.migrate(&request).await?;
        let corpora = migrated.corpora.iter().map(|it| {
            let how = if it.reused { "was rebuilt earlier" } else { "is rebuilt" };
            format!("{} {how}: {} works at {:.12}", it.publisher, it.works, it.corpus_commit)
        });
        Ok(Output::new(&migrated)
            .line(match migrated.protection_checked {
                true => "The commit and the branches' protection are as they must be.",
                false => "The commit is as it must be. An embedded fleet has no branch protection to check.",
            })
            .lines(corpora)
            .lines(migrated.articles_commit.iter().map(|it| format!("The articles are at {it:.12}.")))
            .lines(migrated.ticket_id.map(|id| format!("The ticket {id:.12} is queued.")))
            .lines(migrated.published_status_commit.iter().map(|it| format!("published_status_commit={it}"))))
    }
}
