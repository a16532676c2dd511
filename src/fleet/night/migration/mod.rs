//! The one-time rebuild of every corpus as `lex-corpus/4`, and of the articles from them.
//!
//! How far it has got is read from the corpora, so running it again resumes it.

mod articles;
mod corpus;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Nightly, workspace::Workspace};
use crate::{
    documents::{Commit, PublisherId, Repository, Sha256},
    error::{Code, Context, Diagnosis, Diagnostic, Result, same},
    fleet::ticket::StatusTree,
    services::Hook,
};

#[derive(Debug, thiserror::Error)]
enum MigrationError {
    #[error("this command needs a [migration] section in lexops.toml")]
    NotConfigured,
    #[error("--confirmation is not the text that `migration.confirmation` holds")]
    NotConfirmed,
    #[error("the branch {branch} of {repository} is not protected as it must be: {shortfalls}")]
    Unprotected { repository: Repository, branch: String, shortfalls: String },
    #[error("it was rebuilt from {ingester}, which is not {code} or an ancestor of it")]
    OtherCode { ingester: Commit, code: Commit },
    #[error("its corpus has not been rebuilt from this code and scope")]
    NotRebuilt,
    #[error("rebuilding it takes {needed} bytes of disk, and {free} are free")]
    NoRoom { needed: u64, free: u64 },
    #[error("the ingest hook changed nothing")]
    NoChange,
    #[error("a hook changed files that the migration does not commit: {0}")]
    Leftovers(String),
    #[error("{0}")]
    Generation(String),
    #[error("its corpus has no works/{0} to spot-check")]
    NoSuchWork(String),
    #[error("the ticket {0:.12} has superseded the migration's")]
    Superseded(Sha256),
}

impl Diagnostic for MigrationError {
    fn diagnose(&self) -> Diagnosis {
        match self {
            Self::NotConfigured => Code::CONFIG_INVALID.into(),
            Self::NotConfirmed => Code::NOT_CONFIRMED.into(),
            Self::Unprotected { .. } => Code::BRANCH_UNPROTECTED.into(),
            Self::OtherCode { .. } => Code::MIGRATION_OTHER_CODE.into(),
            Self::NotRebuilt => Code::MIGRATION_UNFINISHED.hint("run the corpus phase first"),
            Self::NoRoom { .. } => {
                Code::DISK_FULL.hint("free some space, then run the same command again")
            }
            Self::NoChange | Self::Leftovers(_) => Code::MIGRATION_CHANGES.into(),
            Self::Generation(_) => Code::DOCUMENT_INVALID.into(),
            Self::NoSuchWork(_) => Code::FILE_MISSING.into(),
            Self::Superseded(_) => {
                Code::MIGRATION_SUPERSEDED.hint("from here on, `lexops fleet run` does the work")
            }
        }
    }
}

/// The one-time migration. It also uses the hooks of the nightly run.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct MigrationSettings {
    /// What the operator must type to start it.
    pub(crate) confirmation: String,
    /// The deployment environment whose approval the generated workflow waits for.
    #[serde(default = "environment")]
    pub(crate) environment: String,
    /// The files and folders of a corpus that are committed. Any other change is refused.
    #[serde(default = "corpus_paths")]
    pub(crate) corpus_paths: Vec<String>,
    /// The free disk that is needed besides five quarters of those paths.
    #[serde(default = "two_gib")]
    pub(crate) spare_bytes: u64,
    pub(crate) hooks: MigrationHooks,
}

/// The application's programs.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct MigrationHooks {
    /// Rebuilds `{corpus}` from the publisher, and proves that nothing was lost.
    pub(crate) ingest: Hook,
    /// Exits 0 if `{work}`, a publisher's `spot_check_work`, was derived correctly.
    pub(crate) spot_check: Option<Hook>,
}

impl MigrationHooks {
    pub(crate) fn named(&self) -> impl Iterator<Item = (&'static str, &Hook)> {
        [("ingest", &self.ingest)]
            .into_iter()
            .chain(self.spot_check.iter().map(|hook| ("spot_check", hook)))
    }
}

fn environment() -> String {
    "migration".to_owned()
}

fn corpus_paths() -> Vec<String> {
    ["works", "manifest.json", "NOTICE"].map(str::to_owned).into()
}

fn two_gib() -> u64 {
    2 << 30
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(crate) enum Phase {
    /// Check the commit and every branch's protection, and change nothing
    Check,
    /// Rebuild the corpora
    Corpus,
    /// Derive the articles, and queue the ticket
    Derive,
}

pub(crate) struct MigrationRequest {
    pub(crate) confirmation: String,
    pub(crate) code_commit: Commit,
    /// Nothing for all three.
    pub(crate) phase: Option<Phase>,
    /// The corpus phase is for this one alone.
    pub(crate) publisher: Option<PublisherId>,
    pub(crate) create_branch: bool,
    /// The ref at which the workflow runs, if this is one.
    pub(crate) workflow_ref: Option<String>,
}

#[derive(Default, Serialize)]
pub(crate) struct Migrated {
    /// False for an embedded fleet, whose branches have none.
    pub(crate) protection_checked: bool,
    pub(crate) corpora: Vec<corpus::Rebuilt>,
    /// The rest is null until the derive phase.
    pub(crate) articles_commit: Option<Commit>,
    pub(crate) ticket_id: Option<Sha256>,
    pub(crate) published_status_commit: Option<Commit>,
}

struct Migration<'a> {
    workspace: Workspace<'a>,
    settings: &'a MigrationSettings,
}

impl Nightly<'_> {
    pub(crate) async fn migrate(&self, request: &MigrationRequest) -> Result<Migrated> {
        let settings = self.migration.ok_or(MigrationError::NotConfigured)?;
        if request.confirmation != settings.confirmation {
            return Err(MigrationError::NotConfirmed.into());
        }
        let publishers = match &request.publisher {
            Some(id) => vec![self.enabled(id)?],
            None => self.fleet.enabled().collect(),
        };
        self.check_gate(request, &publishers).await?;
        let mut migrated =
            Migrated { protection_checked: self.github.is_some(), ..Migrated::default() };
        let open = async |run| {
            let workspace = Workspace::prepare(self, run, Some(&request.code_commit)).await;
            Result::<_>::Ok(Migration { workspace: workspace?, settings })
        };
        match request.phase {
            Some(Phase::Check) => {}
            // The workflow runs these side by side, so they cannot each hold the turn.
            Some(Phase::Corpus) if request.publisher.is_some() => {
                migrated.corpora = open(self.now()).await?.corpora(&publishers, true).await?.0;
            }
            phase => {
                let work = self.in_turn(async |turn| {
                    let status = self.settle(turn, request.create_branch).await?;
                    let migration = open(self.stamp(&status, None).await?).await?;
                    let (rebuilt, corpora) =
                        migration.corpora(&publishers, phase != Some(Phase::Derive)).await?;
                    migrated.corpora = rebuilt;
                    if phase != Some(Phase::Corpus) {
                        migration.articles(&status, &corpora, &mut migrated).await?;
                    }
                    Ok(())
                });
                work.await?;
            }
        }
        Ok(migrated)
    }

    async fn check_gate(
        &self,
        request: &MigrationRequest,
        publishers: &[&crate::documents::Publisher],
    ) -> Result<()> {
        let (settings, phase) = (&self.fleet.settings, request.phase);
        let main = &settings.main_branch;
        if let Some(found) = &request.workflow_ref {
            same("the workflow's ref", &format!("refs/heads/{main}"), found)?;
        }
        let code = self.fleet.code().await?;
        match phase {
            None | Some(Phase::Check) => {
                same(format_args!("the head of {code}"), &request.code_commit, code.tip()?)
                    .or_hint("the migration starts only from the newest code")?
            }
            Some(_) => code.require("code commit", &request.code_commit)?,
        }

        let Some(github) = self.github else { return Ok(()) };
        let corpora = publishers.iter().map(|it| (&it.corpus_repo, main, false));
        let written_last =
            [(&settings.articles, main, false), (&settings.ops, &settings.status_branch, false)];
        let branches = [(&settings.code, main, true)]
            .into_iter()
            .chain(corpora.filter(|_| phase != Some(Phase::Derive)))
            .chain(written_last.into_iter().filter(|_| phase != Some(Phase::Corpus)));
        for (repository, branch, needs_reviews) in branches {
            let protection =
                self.retry().run(|| github.classic_protection(repository, branch)).await?;
            let shortfalls = protection.shortfalls(needs_reviews);
            if !shortfalls.is_empty() {
                let (repository, branch) = (repository.clone(), branch.clone());
                return Err(MigrationError::Unprotected {
                    repository,
                    branch,
                    shortfalls: shortfalls.join(", "),
                }
                .into());
            }
        }
        Ok(())
    }
}

impl Migration<'_> {
    /// The end of each commit's message.
    fn origin(&self) -> String {
        let Workspace { nightly, code_commit, .. } = &self.workspace;
        format!("from {} {code_commit:.12}", nightly.fleet.settings.code.name())
    }
}

/// Comes before any change, which could only give another ticket than the one that stands.
async fn refuse_if_superseded(status: &StatusTree) -> Result<()> {
    match status.ticket().await? {
        Some(standing) => Err(MigrationError::Superseded(standing.ticket.ticket_id).into()),
        None => Ok(()),
    }
}
