//! `reproduce` and `history`: the commands by which a reviewer examines releases.

use std::path::PathBuf;

use clap::Args;
use serde_json::json;

use super::{
    CliError, Output, Session,
    help::INDEXES,
    reader::{ConsumerArgs, ReaderArgs},
    verify::{NOT_CHECKED, checklist},
};
use crate::{
    config::Project,
    documents::{
        Channel, Document, Pointer, PublisherId, Repository, Sha256, Tag,
        channels::{Action, Step},
        difference::Shown,
        lex::{Origin, Origins},
        text,
    },
    error::{Code, Context, Diagnosis, Diagnostic, Gate, Result, Status, listed},
    files::{STABLE, default_channel},
    fleet::index::reproduce::{Rebuilt, SourceBranches},
    inspect::{self, ChannelRequest, Download, IndexRequest, OnDifference, OutFolder, Served},
    kinds::{self, Kind, NamedRelease},
    system::disk,
    transaction::{CurrentPointer, reproduce::Verdict},
};

#[derive(Args)]
#[command(next_help_heading = INDEXES)]
struct OriginArgs {
    /// The ops repository, if a release's notes do not name it [default branch: fleet-status]
    #[arg(long, value_name = "OWNER/REPO[@BRANCH]", value_parser = |text: &str| Origin::parse(text, Origin::STATUS_BRANCH))]
    ops_repo: Option<Origin>,
    /// The application's repository, likewise [default branch: main]
    #[arg(long, value_name = "OWNER/REPO[@BRANCH]", value_parser = |text: &str| Origin::parse(text, Origin::MAIN_BRANCH))]
    code_repo: Option<Origin>,
    /// The articles' repository, likewise [default branch: main]
    #[arg(long, value_name = "OWNER/REPO[@BRANCH]", value_parser = |text: &str| Origin::parse(text, Origin::MAIN_BRANCH))]
    articles_repo: Option<Origin>,
}

#[derive(Args)]
pub(super) struct Reproduce {
    /// The release
    tag: Tag,
    /// Fetch it into this folder, or check the copy that is there; by default a temporary one
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Also compare this index, which you built from the same sources
    #[arg(long, value_name = "FILE", help_heading = INDEXES)]
    index: Option<PathBuf>,
    /// Also compare these vectors, which you built with it
    #[arg(long, value_name = "FILE", help_heading = INDEXES)]
    vectors: Option<PathBuf>,
    #[command(flatten)]
    reader: ReaderArgs,
    #[command(flatten)]
    origins: OriginArgs,
}

#[derive(Args)]
pub(super) struct History {
    /// The publisher whose index releases to list
    #[arg(long, value_name = "ID", conflicts_with = "from", help_heading = INDEXES)]
    publisher: Option<PublisherId>,
    /// The channel whose releases to list [default: stable]
    #[arg(long, value_name = "NAME", conflicts_with = "publisher")]
    channel: Option<Channel>,
    /// Go back only as far as this release
    #[arg(long, value_name = "TAG")]
    since: Option<Tag>,
    /// A copy of the publisher's pointer, if you cannot read the project's store
    #[arg(long, value_name = "FILE", help_heading = INDEXES)]
    pointer: Option<PathBuf>,
    #[command(flatten)]
    source: ConsumerArgs,
    #[command(flatten)]
    origins: OriginArgs,
}

impl OriginArgs {
    fn resolve(self, project: &Project) -> Result<SourceBranches> {
        let given =
            Origins { tickets: self.ops_repo, code: self.code_repo, articles: self.articles_repo };
        let configured = project.optional_fleet()?.map(|fleet| fleet.origins()).transpose()?;
        Ok(SourceBranches { git: project.git(), origins: given.or(configured.unwrap_or_default()) })
    }
}

impl Reproduce {
    pub(super) async fn run(self, session: &Session) -> Result<Output> {
        let Self { tag, reader, index, vectors, .. } = self;
        self.out.iter().for_each(|out| session.distrust(out));
        let tag = reader.whole_tag(session, tag).await?;
        let kind = Kind::of(&tag, None);
        if let Some((noun, check)) = kind.unsigned() {
            let problem = format!("{noun} has no manifest; fetch it, and run `{check}`");
            return Err(CliError::Usage(problem).into());
        }
        // Before a long download.
        for path in index.iter().chain(&vectors) {
            if !matches!(kind, Kind::Index(_)) {
                let problem =
                    format!("{tag} is no index release, so --index and --vectors do not apply");
                return Err(CliError::Usage(problem).into());
            }
            let (path, out) = (fs_err::canonicalize(path)?, self.out.as_ref());
            if out.and_then(|out| out.canonicalize().ok()).is_some_and(|out| path.starts_with(out))
            {
                let problem =
                    format!("{} lies in --out, where the release would replace it", path.display());
                return Err(CliError::Usage(problem).into());
            }
        }
        let project = reader.project(session, true)?;
        let repository =
            NamedRelease::resolve(project, &tag, reader.repo.as_ref())?.subject.repository;
        let (sources, keys) = (self.origins.resolve(project)?, reader.trust.keys(session).await?);

        let temporary = crate::system::disk::Scratch::temporary()?;
        let folder = self.out.as_deref().unwrap_or(temporary.path());
        let public = project.reader().find(&repository, &tag).await?;
        let release =
            project.read_back(&keys).attest(&repository, public).await.gate(Gate::Public)?;
        let mut download = Download::attested(project.reader(), &release);
        inspect::save(&mut download, OutFolder::new(folder, OnDifference::Report), None).await?;
        let comparisons =
            kinds::reproduce(&release, folder, &sources, &Rebuilt { index, vectors }).await?;

        let reproduced = comparisons.iter().all(|it| it.verdict != Verdict::Differs);
        let mut output = Output::new(json!({
            "repository": repository,
            "tag": tag,
            "manifest_sha256": release.bundle.manifest_sha256,
            "reproduced": reproduced,
            "comparisons": comparisons,
        }))
        .line(format_args!(
            "{} {tag} of {repository}",
            if reproduced { "Reproduced" } else { "COULD NOT REPRODUCE" }
        ));
        for comparison in &comparisons {
            let verdict = match comparison.verdict {
                Verdict::Same => "same",
                Verdict::Differs => "DIFFERS",
                Verdict::NotChecked => NOT_CHECKED,
            };
            output = output
                .line(checklist(verdict, &format!("{}: {}", comparison.name, comparison.detail)));
            for difference in &comparison.differences {
                output = output
                    .line(format_args!("    {}", difference.field))
                    .line(format_args!("      rebuilt    {}", Shown(&difference.expected)))
                    .line(format_args!("      published  {}", Shown(&difference.found)));
            }
        }
        Ok(output.exit(if reproduced { 0 } else { Status::Refused as u8 }))
    }
}

#[derive(Debug, thiserror::Error)]
#[error(
    "{repository} has no release of `{owner}`, so nothing was checked; it has releases of: {others}"
)]
struct NoHistory {
    repository: Repository,
    owner: Channel,
    others: String,
}

impl Diagnostic for NoHistory {
    fn diagnose(&self) -> Diagnosis {
        Code::HISTORY_EMPTY.hint("check the spelling of that name, and of the repository")
    }
}

/// Whether an empty history is simply true: the project itself names this series, and knows its store.
fn awaits_first_release(
    project: &Project,
    repository: &Repository,
    owner: &Channel,
) -> Result<bool> {
    let publisher = project.optional_fleet()?.and_then(|it| it.publisher(&owner.publisher()).ok());
    let own = match publisher {
        Some(publisher) => Some(publisher.corpus_repo.clone()),
        None => project.repository(None).ok().filter(|_| owner.as_str() == STABLE),
    };
    let knows_store =
        project.store_id().is_some() || project.embedded_folders().iter().all(|it| it.exists());
    Ok(knows_store && own.as_ref() == Some(repository))
}

fn describe_step(Step { at, action, tag, current, .. }: &Step) -> String {
    let done = match action {
        Action::Publish => "published",
        Action::Promote => "promoted",
        Action::Withdraw => "withdrew",
    };
    match current {
        Some(current) if current == tag => format!("{at}  {done} {tag}"),
        Some(current) => format!("{at}  {done} {tag}, leaving {current} current"),
        None => format!("{at}  {done} {tag}, leaving no release current"),
    }
}

impl History {
    /// The copy that `--pointer` names. Its values count, so that a shell may have re-encoded it.
    fn given_pointer(&self) -> Result<Option<Pointer>> {
        let read = |path: &PathBuf| {
            let bytes = disk::read(path, Pointer::LIMIT)?;
            Pointer::parse(text::decode(&bytes).about(path.display())?.as_bytes())
                .about(path.display())
        };
        self.pointer.as_ref().map(read).transpose()
    }

    async fn of_publisher(
        self,
        session: &Session,
        publisher: PublisherId,
    ) -> Result<(Repository, inspect::History)> {
        let (reader, owner) = (&self.source.reader, publisher.channel());
        let project = reader.project(session, true)?;
        let repository = match &reader.repo {
            Some(repository) => repository.clone(),
            None => project.fleet()?.publisher(&publisher)?.corpus_repo.clone(),
        };
        let served = match (self.given_pointer()?, &project.blobs) {
            (Some(pointer), _) => Served::Known(Some(Sha256::of(&pointer.to_bytes()))),
            (None, Some(blobs)) if project.keeps_pointer(&owner, &repository)? => {
                Served::Known(CurrentPointer::read(&**blobs, &owner).await?.map(|it| it.sha256))
            }
            (None, _) => Served::Unknown,
        };
        let (legacy_pointer, sources) =
            (project.legacy_pointer(&owner), self.origins.resolve(project)?);
        let since = match self.since {
            Some(tag) => Some(project.whole_tag(tag).await?),
            None => None,
        };
        let request =
            IndexRequest { repository, publisher, served, since, legacy_pointer, sources };
        let keys = reader.trust.keys(session).await?;
        let history =
            inspect::index_history(project.read_back(&keys), &Default::default(), &request).await?;
        Ok((request.repository, history))
    }

    async fn of_channel(
        self,
        session: &Session,
        channel: Channel,
    ) -> Result<(Repository, inspect::History)> {
        let (project, consumer) =
            (self.source.project(session)?, self.source.consumer(session, false).await?);
        let (signed, keys) = match consumer.channels().await? {
            Some(signed) => (Some(signed.channels), signed.chain.keys),
            None if self.source.from.is_some() => return Err(consumer.missing()),
            None => (None, consumer.keys),
        };
        let Some(repository) = consumer.repository else {
            if self.since.is_some() || self.pointer.is_some() {
                return Err(CliError::Usage("--since and --pointer need --repo".to_owned()).into());
            }
            let signed = signed.expect("only a mirror's reader names no repository");
            let history = inspect::History::of_steps(&signed, &channel);
            return Ok((signed.repository, history));
        };
        let mut pointer = self.given_pointer()?;
        if let Some(blobs) =
            project.blobs.as_ref().filter(|_| signed.is_none() && pointer.is_none())
        {
            let earlier = CurrentPointer::read(&**blobs, &channel)
                .await?
                .map(|it| it.parse().about(&it.name))
                .transpose()?;
            pointer =
                earlier.filter(|it| it.release().is_some_and(|(named, _)| *named == repository));
        }
        let request = ChannelRequest { repository, channel, since: self.since, signed, pointer };
        let history = inspect::channel_history(project.read_back(&keys), &request).await?;
        Ok((request.repository, history))
    }

    pub(super) async fn run(self, session: &Session) -> Result<Output> {
        let owner = self.publisher.as_ref().map(PublisherId::channel).or(self.channel.clone());
        let owner = owner.unwrap_or(default_channel(false));
        let date = if self.publisher.is_some() { "ticket of " } else { "" };
        let (repository, history) = match self.publisher.clone() {
            Some(publisher) => self.of_publisher(session, publisher).await?,
            None => self.of_channel(session, owner.clone()).await?,
        };
        let is_intact = history.is_intact();
        if is_intact
            && history.releases.is_empty()
            && history.steps.is_empty()
            && !awaits_first_release(session.project()?, &repository, &owner)?
        {
            return Err(NoHistory { repository, owner, others: listed(&history.others) }.into());
        }
        let mut output =
            Output::new(&history).with("repository", &repository).with("intact", is_intact);
        for release in &history.releases {
            let marks = [
                (release.current == Some(true), "  current"),
                (release.behind.is_some(), "  backport"),
                (release.withdrawn.is_some(), "  withdrawn"),
                (release.semantic_activation == Some(false), "  quarantined"),
            ];
            let marks: String =
                marks.into_iter().filter_map(|(applies, mark)| applies.then_some(mark)).collect();
            output =
                output.line(format_args!("{date}{}  {}{marks}", release.published_at, release.tag));
        }
        if !history.steps.is_empty() {
            output = output
                .line(format_args!("The steps of `{owner}`:"))
                .lines(history.steps.iter().map(describe_step));
        }
        let verdict = match (is_intact, history.releases.is_empty() && history.steps.is_empty()) {
            (true, true) => {
                format!("{repository} has no release of `{owner}` yet.")
            }
            (true, false) => "No gap, fork or rollback was found.".to_owned(),
            (false, _) => "The history is not intact.".to_owned(),
        };
        let unverified = history
            .unverified
            .iter()
            .map(|it| checklist("UNVERIFIED", &format!("{}: {}", it.tag, it.message)));
        let problems = history
            .problems
            .iter()
            .map(|it| checklist(&format!("{:?}", it.kind).to_uppercase(), &it.message));
        Ok(output
            .line(verdict)
            .lines(unverified.chain(problems))
            .lines(history.unchecked.iter().map(|what| checklist(NOT_CHECKED, what)))
            .exit(if is_intact { 0 } else { Status::Refused as u8 }))
    }
}
