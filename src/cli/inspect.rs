//! `fetch`, `verify` and `history`: the reviewer's commands.

use std::path::PathBuf;

use clap::Args;
use serde_json::json;

use super::{Output, Session, args::TrustArgs, output::command_line, publish::DEFAULT_CHANNEL};
use crate::{
    documents::{PublisherId, Repository, Tag, dataset_layout},
    error::{Result, Status},
    inspect::{self, Series},
    transaction::CurrentPointer,
    verify::folder,
};

#[derive(Args)]
pub(super) struct Fetch {
    /// The release
    tag: Tag,
    /// Where to put its assets, with the evidence under .evidence/
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// By default, the one that lexops.toml or the registry gives
    #[arg(long, value_name = "OWNER/REPO")]
    repo: Option<Repository>,
    #[command(flatten)]
    trust: TrustArgs,
}

#[derive(Args)]
pub(super) struct Verify {
    /// A folder that holds the assets of one release
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    #[command(flatten)]
    trust: TrustArgs,
}

#[derive(Args)]
pub(super) struct History {
    /// The publisher whose index releases to list
    #[arg(long, value_name = "ID")]
    publisher: Option<PublisherId>,
    /// Or the channel whose releases of files to list [default: stable]
    #[arg(long, value_name = "NAME", conflicts_with = "publisher")]
    channel: Option<PublisherId>,
    /// By default, the one that lexops.toml or the registry gives
    #[arg(long, value_name = "OWNER/REPO")]
    repo: Option<Repository>,
    #[command(flatten)]
    trust: TrustArgs,
}

impl Fetch {
    pub(super) async fn run(self, session: &Session) -> Result<Output> {
        let project = session.project()?;
        let repository = project.subject(&self.tag, self.repo.as_ref())?.repository;
        let transaction = project.transaction();
        let (assets, manifest) = match dataset_layout::commit_of(&self.tag) {
            Some(commit) => {
                let locked =
                    inspect::fetch_dataset(transaction.reader(), &repository, &commit, &self.out)
                        .await?;
                (locked.contents.assets, None)
            }
            None => {
                let keys = self.trust.keys(session).await?;
                let signed =
                    inspect::fetch(transaction.read_back(&keys), &repository, &self.tag, &self.out)
                        .await?;
                (signed.contents.assets.clone(), Some(signed.bundle.manifest_sha256))
            }
        };
        Ok(Output::new(json!({
            "repository": repository,
            "tag": self.tag,
            "manifest_sha256": manifest,
            "directory": self.out.display().to_string(),
            "assets": assets.keys().collect::<Vec<_>>(),
        }))
        .line(format_args!("Fetched and verified {}", self.tag))
        .fact("assets", format_args!("{}, in {}", assets.len(), command_line([&self.out])))
        .lines(
            manifest.is_none().then_some("  A dataset is attested by its host, and not signed."),
        ))
    }
}

impl Verify {
    pub(super) async fn run(self, session: &Session) -> Result<Output> {
        let root = self.trust.attestation_root(session)?;
        let keys = self.trust.keys(session).await?;
        let report = session
            .offline(move |reporter| folder::verify(&self.folder, &keys, &root, reporter))
            .await?;
        let line = |check: &folder::Check| {
            format!(
                "  {:<11} {}",
                if check.proved { "proved" } else { "not checked" },
                check.detail
            )
        };
        Ok(Output::new(&report)
            .line(format_args!("Verified {} of {}", report.tag, report.repository))
            .lines(report.checks.iter().map(line))
            .lines(
                (report.semantic_activation == Some(false)).then_some(
                    "It is quarantined: its benchmark failed, so semantic search is off.",
                ),
            ))
    }
}

impl History {
    pub(super) async fn run(self, session: &Session) -> Result<Output> {
        let project = session.project()?;
        let (series, repository) = match (self.publisher, self.repo) {
            (Some(id), Some(repository)) => (Series::Publisher(id), repository),
            (Some(id), None) => (
                Series::Publisher(id.clone()),
                project.fleet()?.publisher(&id)?.corpus_repo.clone(),
            ),
            (None, repo) => (
                Series::Channel(self.channel.map_or_else(|| DEFAULT_CHANNEL.parse(), Ok)?),
                project.repository(repo.as_ref())?,
            ),
        };
        let keys = self.trust.keys(session).await?;
        let current = match project.blobs.as_deref() {
            Some(blobs) => CurrentPointer::read(blobs, series.owner()).await?,
            None => None,
        };
        let history = inspect::history(
            project.transaction().read_back(&keys),
            &repository,
            &series,
            current.as_ref(),
        )
        .await?;

        let mut output = Output::new(&history).with("repository", &repository);
        for release in &history.releases {
            let marks = [
                (release.current == Some(true), "  current"),
                (release.semantic_activation == Some(false), "  quarantined"),
            ];
            let marks: String =
                marks.into_iter().filter_map(|(applies, mark)| applies.then_some(mark)).collect();
            output = output.line(format_args!("{}  {}{marks}", release.published_at, release.tag));
        }
        let is_empty = history.releases.is_empty() && history.unverified.is_empty();
        Ok(output
            .lines(history.unverified.iter().map(|release| {
                format!("DOES NOT VERIFY       {}: {}", release.tag, release.message)
            }))
            .lines(is_empty.then(|| format!("{repository} has no release of {}.", series.owner())))
            .exit(if history.unverified.is_empty() { 0 } else { Status::Refused as u8 }))
    }
}
