//! The flags of every command that only reads releases.

use clap::Args;

use super::{CliError, Session, help::RARE, trust::TrustArgs};
use crate::{
    config::Project,
    documents::{Repository, Tag},
    error::{Code, Result},
    files::channels::Origin,
    fleet::ticket::ShortTag,
    inspect::Consumer,
    services::MirrorAddress,
};

/// With `--repo` and `--trust-roots`, a command needs no configuration.
#[derive(Args)]
pub(super) struct ReaderArgs {
    /// The repository that has the releases [default: the one in lexops.toml]
    #[arg(long, value_name = "OWNER/REPO")]
    pub(super) repo: Option<Repository>,
    #[command(flatten)]
    pub(super) trust: TrustArgs,
    /// Ignore any lexops.toml in this folder or above, and read from GitHub
    #[arg(long, help_heading = RARE)]
    no_config: bool,
}

/// The same, for a command that can read a mirror.
#[derive(Args)]
pub(super) struct ConsumerArgs {
    /// Read a mirror: a folder, an https:// address or an s3:// bucket
    #[arg(long, value_name = "URL")]
    pub(super) from: Option<MirrorAddress>,
    #[command(flatten)]
    pub(super) reader: ReaderArgs,
}

impl ReaderArgs {
    /// As [`Project::whole_tag`]. A tag that cannot be short needs no project.
    pub(super) async fn whole_tag(&self, session: &Session, tag: Tag) -> Result<Tag> {
        match ShortTag::of(&tag) {
            Some(_) => self.project(session, true)?.whole_tag(tag).await,
            None => Ok(tag),
        }
    }

    pub(super) fn project<'a>(
        &self,
        session: &'a Session,
        needs_keys: bool,
    ) -> Result<&'a Project> {
        self.project_for(session, self.repo.is_some(), needs_keys)
    }

    fn project_for<'a>(
        &self,
        session: &'a Session,
        has_address: bool,
        needs_keys: bool,
    ) -> Result<&'a Project> {
        let project = match (has_address && (self.trust.is_given() || !needs_keys), self.no_config)
        {
            (true, true) => session.github_alone(),
            (true, false) => session.reviewers_project(),
            (false, true) => {
                let lacking = if has_address { "--trust-roots" } else { "--repo" };
                Err(CliError::Usage(format!("--no-config needs {lacking}")).into())
            }
            (false, false) if has_address => {
                session.project_or_hint("to read releases with no lexops.toml, add --trust-roots FILE")
            }
            (false, false) => {
                session.project_or_hint("to read releases with no lexops.toml, add --trust-roots FILE, and --repo OWNER/REPO or --from URL")
            }
        }?;
        session.require_independent(project.attestation_root.file.as_deref()).map(|()| project)
    }
}

impl ConsumerArgs {
    pub(super) fn project<'a>(&self, session: &'a Session) -> Result<&'a Project> {
        self.reader.project_for(session, self.from.is_some() || self.reader.repo.is_some(), true)
    }

    /// With `is_optional`, channels that it would take a login to read count as unknown.
    pub(super) async fn consumer<'a>(
        &self,
        session: &'a Session,
        is_optional: bool,
    ) -> Result<Consumer<'a>> {
        let (project, ReaderArgs { repo, trust, .. }) = (self.project(session)?, &self.reader);
        let (origin, repository) = match &self.from {
            Some(address) => {
                let configured = project.repository(None).ok().filter(|_| !trust.is_given());
                (Some(Origin::Mirror(project.mirror(address.clone()))), repo.clone().or(configured))
            }
            None => {
                let repository = project.repository(repo.as_ref())?;
                match project.channels_origin(&repository).await {
                    Err(error) if error.cause() == Code::LOGIN_MISSING && is_optional => {
                        (None, Some(repository))
                    }
                    origin => (Some(origin?), Some(repository)),
                }
            }
        };
        Ok(Consumer {
            origin,
            host: project.reader(),
            repository,
            keys: trust.keys(session).await?,
        })
    }
}
