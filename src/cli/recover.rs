//! `cleanup`, `abandon` and `pointer`: what follows a publication, or replaces it.

use std::str::FromStr;

use clap::{Args, Subcommand};
use serde_json::json;

use super::{
    CliError, Output, Session,
    args::{or_variable, required_publisher},
    help::INDEXES,
    published::summary,
    stage_files,
    status::pointer,
};
use crate::{
    config::Project,
    documents::{Channel, Commit, PublisherId, Repository, Sha256, Tag, lex::IndexId},
    error::{Error, Result, listed},
    files,
    fleet::FleetError,
    kinds::{Kind, NamedRelease},
    operate::status::{self, PointerStatus},
    transaction::{Abandoned, CurrentPointer},
};

#[derive(Args)]
pub(super) struct Cleanup {
    /// The publisher whose index to clean up after [env: PUBLISHER]
    #[arg(long, value_name = "ID", help_heading = INDEXES)]
    publisher: Option<PublisherId>,
    /// The release; needed when several are staged
    #[arg(long)]
    tag: Option<Tag>,
    /// Name the index by its queue commit, in place of --tag [env: QUEUE_COMMIT]
    #[arg(long, value_name = "SHA", conflicts_with = "tag", help_heading = INDEXES)]
    queue_commit: Option<Commit>,
    /// The release's repository [default: the one in lexops.toml]
    #[arg(long, value_name = "OWNER/REPO", conflicts_with_all = ["publisher", "queue_commit"])]
    repo: Option<Repository>,
    /// Delete the files that are staged under this pin, although they are not published
    #[arg(long, value_name = "PIN", value_parser = Sha256::any_case, requires = "tag", conflicts_with = "publisher")]
    staged: Option<Sha256>,
}

#[derive(Args)]
pub(super) struct Abandon {
    /// Look only at this publisher's publications
    #[arg(long, value_name = "ID", help_heading = INDEXES)]
    publisher: Option<PublisherId>,
    /// The release; needed when several are unfinished
    #[arg(long)]
    tag: Option<Tag>,
    /// The release's repository [default: the one in lexops.toml]
    #[arg(long, value_name = "OWNER/REPO")]
    repo: Option<Repository>,
    /// After the error LEGACY_CLAIM: give up the claim that this run left
    #[arg(long, value_name = "RUN_ID", help_heading = INDEXES)]
    take_over: Option<String>,
}

#[derive(Subcommand)]
pub(super) enum PointerCommand {
    /// Show and verify the current release of each channel, and of each search index
    Show {
        /// Only this publisher's index
        #[arg(long, value_name = "ID", help_heading = INDEXES)]
        publisher: Option<PublisherId>,
        /// Only this channel
        #[arg(long, value_name = "NAME", conflicts_with = "publisher")]
        channel: Option<Channel>,
    },
    /// Verify a public release again, and make it current unless a later one is
    Advance {
        /// The release
        #[arg(value_name = "TAG", required_unless_present = "tag")]
        release: Option<Tag>,
        /// The release, given as a flag
        #[arg(long, conflicts_with = "release")]
        tag: Option<Tag>,
        /// Require that the release is this publisher's
        #[arg(long, value_name = "ID", help_heading = INDEXES)]
        publisher: Option<PublisherId>,
        /// The release's repository [default: the one in lexops.toml]
        #[arg(long, value_name = "OWNER/REPO")]
        repo: Option<Repository>,
        /// After the error POINTER_UNAUTHENTIC: overwrite the pointer that has this digest
        #[arg(long, value_name = "SHA256", value_parser = Sha256::any_case)]
        replace_pointer: Option<Sha256>,
    },
}

/// The index that `tag` names, which must be `publisher`'s if one is given.
fn index_of(tag: &Tag, publisher: Option<&PublisherId>) -> Result<Option<IndexId>> {
    match (IndexId::from_tag(tag.as_str()), publisher) {
        (id, Some(publisher)) if id.as_ref().is_none_or(|id| id.publisher != *publisher) => {
            Err(CliError::Usage(format!("{tag} is not a release of the publisher `{publisher}`"))
                .into())
        }
        (id, _) => Ok(id),
    }
}

impl Cleanup {
    pub(super) async fn run(mut self, session: &Session) -> Result<Output> {
        let project = session.project()?;
        if let Some(tag) = self.tag {
            self.tag = Some(project.whole_tag(tag).await?);
        }
        let is_of_files = match &self.tag {
            Some(tag) => matches!(Kind::in_project(tag, project), Kind::Files),
            None => self.repo.is_some() || project.optional_fleet()?.is_none(),
        };
        if is_of_files && self.publisher.is_none() && self.queue_commit.is_none() {
            return stage_files::clean_up(project, (self.repo.as_ref(), self.tag), self.staged)
                .await;
        }
        if self.staged.is_some() || self.repo.is_some() {
            return Err(CliError::Usage(
                "--staged and --repo are only for a release of files".to_owned(),
            )
            .into());
        }
        let indexes = project.indexes()?;
        let id = match &self.tag {
            Some(tag) => index_of(tag, self.publisher.as_ref())?.ok_or_else(|| {
                CliError::Usage(format!(
                    "{tag} is no index and no release of files, so nothing of it is staged"
                ))
            })?,
            None => {
                let queue_commit =
                    or_variable(self.queue_commit, "QUEUE_COMMIT", Commit::from_str)?;
                indexes
                    .cleanup_candidate(&required_publisher(self.publisher)?, queue_commit)
                    .await?
            }
        };
        let (verified, deleted) = indexes.cleanup(&id).await.map_err(Error::numbered)?;
        let published = &verified.bundle;
        Ok(Output::new(json!({ "tag": published.tag, "manifest_sha256": published.manifest_sha256, "deleted": deleted }))
            .line(format_args!("Verified {} again", published.tag))
            .fact("staging", if deleted.is_empty() { "was empty already" } else { "deleted" })
            .line(format_args!("postflight_cleanup_manifest={}", published.manifest_sha256)))
    }
}

impl Abandon {
    pub(super) async fn run(self, session: &Session) -> Result<Output> {
        let project = session.project()?;
        let named = match self.tag {
            Some(tag) => {
                let tag = project.whole_tag(tag).await?;
                index_of(&tag, self.publisher.as_ref()).map(|_| Some((tag, self.repo)))?
            }
            None => only_unfinished(project, self.publisher.as_ref(), self.repo.as_ref()).await?,
        };
        let Some((tag, repository)) = named else {
            let nothing = Abandoned::default();
            return Ok(Output::new(nothing).with("tag", ()).line("No publication is unfinished."));
        };
        let mut release = NamedRelease::resolve(project, &tag, repository.as_ref())?;
        let abandoned = release.abandon(self.take_over.as_deref()).await?;
        let output = Output::new(&abandoned).with("tag", &tag);
        if !abandoned.found {
            return Ok(output.line(format_args!("No publication of {tag} has begun.")));
        }
        Ok(output
            .line(format_args!("Abandoned {tag}"))
            .lines(
                abandoned.deleted_drafts.iter().map(|id| format!("  The draft {id} was deleted.")),
            )
            .lines(abandoned.tag_remains.then(|| {
                format!(
                    "  The tag stays in {}, so the next attempt must come from its commit.",
                    release.subject.repository
                )
            })))
    }
}

async fn only_unfinished(
    project: &Project,
    publisher: Option<&PublisherId>,
    repository: Option<&Repository>,
) -> Result<Option<(Tag, Option<Repository>)>> {
    let mut folders = Vec::new();
    match (publisher, project.optional_fleet()?.zip(project.blobs.as_ref())) {
        (Some(id), _) => {
            folders.push((project.require_blobs()?, project.fleet()?.publisher(id)?.id.as_str()))
        }
        (None, indexes) => {
            if let Some((fleet, blobs)) = indexes {
                folders.extend(
                    fleet
                        .settings
                        .registry
                        .publishers
                        .iter()
                        .map(|it| (blobs.clone(), it.id.as_str())),
                );
            }
            folders.extend(Kind::claim_folders(project)?);
        }
    }
    // With no blob store, another repository's claims are in that repository.
    let other = repository.filter(|it| {
        project.blobs.is_none()
            && project.releases_on_github()
            && project.repository(None).ok().as_ref() != Some(it)
    });
    folders.extend(other.map(|it| (project.records(it), files::CLAIMS)));
    let mut unfinished = Vec::new();
    for folder in folders {
        unfinished.extend(status::unfinished(project, folder, None).await?);
    }
    unfinished.retain(|it| {
        repository.is_none() || it.repository.is_none() || it.repository.as_ref() == repository
    });
    if unfinished.len() > 1 {
        return Err(FleetError::Ambiguous {
            what: "several publications are unfinished",
            candidates: listed(unfinished.iter().map(|it| &it.tag)),
        }
        .into());
    }
    Ok(unfinished.pop().map(|it| (it.tag, it.repository)))
}

impl PointerCommand {
    pub(super) async fn run(self, session: &Session) -> Result<Output> {
        let project = session.project()?;
        match self {
            Self::Show { publisher, channel } => {
                if let Some(id) = &publisher {
                    project.fleet()?.publisher(id)?;
                }
                let owner = publisher.as_ref().map(PublisherId::channel).or(channel);
                let mut pointers = match publisher.map(|id| id.channel()) {
                    Some(id) => {
                        let current = CurrentPointer::read(&*project.require_blobs()?, &id).await?;
                        Vec::from_iter(current.map(|it| PointerStatus::of_record(id, it)))
                    }
                    None => PointerStatus::read_all(project).await?,
                };
                if let Some(owner) = &owner {
                    // Several repositories of one store may have the channel. Ours goes first.
                    pointers.retain(|it| {
                        it.owner == *owner || (it.repository.is_some() && it.pointer.is_none())
                    });
                    pointers.sort_by_key(|it| it.repository != project.repository(None).ok());
                    pointers.truncate(1);
                }
                PointerStatus::verify_all(project, &mut pointers).await;
                let output = match (owner, pointers.first()) {
                    (None, _) => Output::new(json!({ "pointers": pointers })),
                    (Some(_), Some(found)) => Output::new(found),
                    (Some(owner), None) => {
                        Output::new(json!({ "owner": owner, "tag": null, "pointer": null }))
                    }
                };
                let describe = |output: Output, found: &PointerStatus| {
                    pointer(output.line(&found.name), "names", found).fact("sha256", found.sha256)
                };
                let exits =
                    pointers.iter().filter_map(|it| Some(it.problem.as_ref()?.status() as u8));
                Ok(pointers
                    .iter()
                    .fold(output, describe)
                    .lines(pointers.is_empty().then_some("No release is current yet."))
                    .exit(exits.min().unwrap_or(0)))
            }
            Self::Advance { release, tag, publisher, repo, replace_pointer } => {
                let tag = release.or(tag).expect("clap requires one of the two");
                let tag = project.whole_tag(tag).await?;
                index_of(&tag, publisher.as_ref())?;
                let release = NamedRelease::resolve(project, &tag, repo.as_ref())?;
                let published = release.advance(replace_pointer).await?;
                Ok(summary(&published, "Verified", &release.repo_flag()))
            }
        }
    }
}
