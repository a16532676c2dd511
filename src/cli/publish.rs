//! `publish`.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use serde_json::json;

use super::{CliError, Output, Session, args::PinArgs};
use crate::{
    config, disk,
    documents::{
        Commit, PublisherId, Repository, Sha256, Tag, dataset_layout, index_layout::IndexId, text,
    },
    error::{Context, Gate, Result},
    publish::{
        Options, Outcome, Published,
        dataset::{DatasetOutcome, DatasetRequest},
        files::{self, FilesRequest},
    },
    services::git::Checkout,
    transaction::{Advanced, Overrides},
};

pub(super) const DEFAULT_CHANNEL: &str = "stable";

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
    /// Run the gates that precede signing, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Go on if the credential may not read the immutability setting; gate G11 still decides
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
pub(super) struct Files {
    /// Every file in it becomes an asset
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// The release's tag. If it does not exist, it is made at the checkout's head
    #[arg(long)]
    tag: Tag,
    /// The pointer to move [default: stable, or prerelease with --prerelease]
    #[arg(long, value_name = "NAME")]
    channel: Option<PublisherId>,
    /// By default, `repository` in lexops.toml
    #[arg(long, value_name = "OWNER/REPO")]
    repo: Option<Repository>,
    /// The release's notes, in Markdown
    #[arg(long, value_name = "FILE")]
    notes_file: Option<PathBuf>,
    /// Mark it as a prerelease, which does not become the latest
    #[arg(long)]
    prerelease: bool,
    #[command(flatten)]
    options: OptionArgs,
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
    pub(super) fn resolve(self, take_over: Option<String>) -> Options {
        let overrides = Overrides { assume_immutable: self.assume_immutable, take_over };
        Options { dry_run: self.dry_run, overrides, replace_pointer: None }
    }
}

impl OptionArgs {
    fn resolve(self, take_over: Option<String>) -> Options {
        Options { replace_pointer: self.replace_pointer, ..self.run.resolve(take_over) }
    }
}

impl Command {
    pub(super) async fn run(self, session: &Session) -> Result<Output> {
        match self {
            Self::Index { options, take_over, pins } => {
                let (request, options) = (pins.resolve()?, options.resolve(take_over));
                let outcome = session.project()?.indexes()?.publish(&request, &options).await?;
                Ok(describe(
                    outcome,
                    &options,
                    &[Gate::Benchmark, Gate::Bundle, Gate::Draft, Gate::Public],
                ))
            }
            Self::Files(files) => files.run(session).await,
            Self::Dataset(dataset) => dataset.run(session).await,
            Self::Evaluation(evaluation) => Box::pin(evaluation.run(session)).await,
        }
    }
}

impl Files {
    async fn run(self, session: &Session) -> Result<Output> {
        let project = session.project()?;
        let channel = self.channel.map_or_else(
            || if self.prerelease { "prerelease" } else { DEFAULT_CHANNEL }.parse(),
            Ok,
        )?;
        if project.optional_fleet()?.is_some_and(|fleet| fleet.publisher(&channel).is_ok()) {
            return Err(CliError::Usage(format!(
                "the channel `{channel}` would share its pointer with the publisher of that name"
            ))
            .into());
        }
        if IndexId::from_tag(self.tag.as_str()).is_some() {
            return Err(CliError::Usage(
                "a tag of the form index-<publisher>-<ticket> is kept for `publish index`"
                    .to_owned(),
            )
            .into());
        }
        if dataset_layout::commit_of(&self.tag).is_some() {
            let problem = "a tag of the form dataset-<commit> is kept for `publish dataset`";
            return Err(CliError::Usage(problem.to_owned()).into());
        }
        if project.evaluation().is_ok_and(|evaluation| evaluation.name.owns(&self.tag)) {
            let problem = format!("a tag like {} is kept for `publish evaluation`", self.tag);
            return Err(CliError::Usage(problem).into());
        }
        let notes = match &self.notes_file {
            Some(path) => text::decode(&disk::read(path, 1 << 20)?)
                .about(path.display())?
                .replace("\r\n", "\n")
                .trim_end()
                .to_owned(),
            None => String::new(),
        };
        let request = FilesRequest {
            folder: self.folder,
            repository: project.repository(self.repo.as_ref())?,
            tag: self.tag,
            channel,
            notes,
            prerelease: self.prerelease,
            checkout: Checkout::around(&project.root),
            may_lack_commit: project.has_embedded_host(),
            builder: config::builder(),
        };
        let options = self.options.resolve(None);
        let outcome = files::publish(
            &project.transaction(),
            &project.signing(),
            &project.keys().await?,
            &request,
            &options,
        )
        .await?;
        Ok(describe(outcome, &options, &[Gate::Bundle, Gate::Draft, Gate::Public]))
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
            DatasetOutcome::WouldPublish { repository, tag, passed } => {
                return Ok(would_publish(
                    &repository,
                    &tag,
                    &passed,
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
    passed: &[Gate],
    unchecked: &[Gate],
) -> Output {
    Output::new(json!({ "dry_run": true, "repository": repository, "tag": tag, "manifest_sha256": null, "passed": passed, "unchecked": unchecked }))
        .line(format_args!("Would publish {tag} in {repository}"))
        .lines(passed.iter().map(|gate| format!("  {gate:<13} passed")))
        .lines(unchecked.iter().map(|gate| format!("  {gate:<13} unchecked; a dry run stops before it")))
        .line("Nothing was signed or changed.")
}

/// `after_signing` are the gates that a dry run cannot reach.
fn describe(outcome: Outcome, options: &Options, after_signing: &[Gate]) -> Output {
    match outcome {
        Outcome::WouldPublish { repository, tag, passed } => {
            would_publish(&repository, &tag, &passed, after_signing)
        }
        Outcome::Published(published) if options.dry_run => summary(&published, "Already public:")
            .with("dry_run", true)
            .line("Nothing was changed."),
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
    output = match &published.pointer {
        Some(Advanced::Moved) => output.fact("pointer", "moved to this release"),
        Some(Advanced::AlreadyCurrent) => output.fact("pointer", "already names this release"),
        Some(Advanced::Superseded { by }) => {
            output.fact("pointer", format_args!("stays at {by}, which is later"))
        }
        None => output,
    };
    if published.semantic_activation == Some(false) {
        output = output
            .line("  It is quarantined, with semantic search off, because its benchmark failed:")
            .lines(published.gate_failures.iter().map(|failure| format!("    - {failure}")));
    }
    output
}
