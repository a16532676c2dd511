//! `fetch`, `reproduce` and `history`: the commands that read releases from their host.

use std::path::PathBuf;

use clap::Args;
use serde_json::json;

use super::{
    CliError, Output, Session,
    output::command_line,
    trust::TrustArgs,
    verify::{NOT_CHECKED, checklist},
};
use crate::{
    config::Project,
    documents::{
        Channel, Document, Pointer, PublisherId, Repository, Sha256, Tag,
        difference::Shown,
        lex::{Origin, Origins},
    },
    error::{Code, Context, Diagnosis, Diagnostic, Gate, Result, Status, listed},
    files::STABLE,
    fleet::index::reproduce::{Rebuilt, SourceBranches},
    inspect::{self, HistoryRequest, OnDifference, OutFolder, Series, Served},
    kinds::{self, Kind, NamedRelease},
    system::disk,
    transaction::{CurrentPointer, reproduce::Verdict},
};

/// With `--repo` and `--trust-roots`, a command needs no configuration.
#[derive(Args)]
struct ReaderArgs {
    /// Where the releases are; by default, as lexops.toml or the registry says
    #[arg(long, value_name = "OWNER/REPO")]
    repo: Option<Repository>,
    #[command(flatten)]
    trust: TrustArgs,
    /// Ignore any lexops.toml in this folder or above, and read from GitHub
    #[arg(long, requires = "repo")]
    no_config: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Sources, where a release's notes do not name them")]
struct OriginArgs {
    /// Holds the tickets [default branch: fleet-status]
    #[arg(long, value_name = "OWNER/REPO[@BRANCH]", value_parser = |text: &str| Origin::parse(text, Origin::STATUS_BRANCH))]
    ops_repo: Option<Origin>,
    /// Holds the application [default branch: main]
    #[arg(long, value_name = "OWNER/REPO[@BRANCH]", value_parser = |text: &str| Origin::parse(text, Origin::MAIN_BRANCH))]
    code_repo: Option<Origin>,
    /// Holds the derived articles [default branch: main]
    #[arg(long, value_name = "OWNER/REPO[@BRANCH]", value_parser = |text: &str| Origin::parse(text, Origin::MAIN_BRANCH))]
    articles_repo: Option<Origin>,
}

#[derive(Args)]
pub(super) struct Fetch {
    /// The release
    tag: Tag,
    /// Where to put its assets, with the evidence under .evidence/
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Replace files there that have an asset's name, even if no fetch put them there or they were edited
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    reader: ReaderArgs,
}

#[derive(Args)]
pub(super) struct Reproduce {
    /// The release
    tag: Tag,
    /// Fetch it into this folder, or check the copy that is there; by default a temporary one
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Also compare an index that you built from the ticket
    #[arg(long, value_name = "FILE")]
    index: Option<PathBuf>,
    /// The same for its vectors
    #[arg(long, value_name = "FILE")]
    vectors: Option<PathBuf>,
    #[command(flatten)]
    reader: ReaderArgs,
    #[command(flatten)]
    origins: OriginArgs,
}

#[derive(Args)]
pub(super) struct History {
    /// The publisher whose index releases to list
    #[arg(long, value_name = "ID")]
    publisher: Option<PublisherId>,
    /// Or the channel whose releases of files to list [default: stable]
    #[arg(long, value_name = "NAME", conflicts_with = "publisher")]
    channel: Option<Channel>,
    /// Go back only as far as this release
    #[arg(long, value_name = "TAG")]
    since: Option<Tag>,
    /// A copy of the pointer, for whoever cannot read the blob store
    #[arg(long, value_name = "FILE")]
    pointer: Option<PathBuf>,
    #[command(flatten)]
    reader: ReaderArgs,
    #[command(flatten)]
    origins: OriginArgs,
}

impl ReaderArgs {
    fn project<'a>(&self, session: &'a Session, needs_keys: bool) -> Result<&'a Project> {
        let is_enough = self.repo.is_some() && (self.trust.is_given() || !needs_keys);
        match (is_enough, self.no_config) {
            (true, true) => session.github_alone(),
            (true, false) => session.reviewers_project(),
            (false, true) => Err(CliError::Usage("--no-config needs --trust-roots".into()).into()),
            (false, false) => {
                session.project_or_hint("a reviewer needs none: add --repo and --trust-roots")
            }
        }
    }
}

impl OriginArgs {
    fn resolve(self, project: &Project) -> Result<SourceBranches> {
        let given =
            Origins { tickets: self.ops_repo, code: self.code_repo, articles: self.articles_repo };
        let configured = project.optional_fleet()?.map(|fleet| fleet.origins()).transpose()?;
        Ok(SourceBranches { git: project.git(), origins: given.or(configured.unwrap_or_default()) })
    }
}

impl Fetch {
    pub(super) async fn run(self, session: &Session) -> Result<Output> {
        let unsigned = Kind::of(&self.tag, None).unsigned().map(|(noun, _)| noun);
        if let Some(noun) = unsigned.filter(|_| self.reader.trust.names_keys()) {
            let problem = format!("{noun} is not signed, so no --key-id can be required of it");
            return Err(CliError::Usage(problem).into());
        }
        session.distrust(&self.out);
        let on_difference = if self.force { OnDifference::Replace } else { OnDifference::Update };
        let to = OutFolder { folder: &self.out, on_difference };
        let project = self.reader.project(session, unsigned.is_none())?;
        session.require_independent(project.attestation_root.file.as_deref())?;
        let release = NamedRelease::resolve(project, &self.tag, self.reader.repo.as_ref())?;
        let (locked, manifest) = release.attest(self.reader.trust.keys(session)).await?;
        inspect::save(project.transaction().reader(), &locked, to).await?;
        let (repository, assets) = (release.subject.repository, locked.contents.assets);
        let trust_roots = manifest.map(|_| self.reader.trust.origin(session)).transpose()?;
        let keys = match unsigned {
            Some(noun) => format!("none; {noun} is attested by its host, and not signed"),
            None => format!("from {}", listed(&trust_roots)),
        };
        Ok(Output::new(json!({
            "repository": repository,
            "trust_roots": trust_roots,
            "tag": self.tag,
            "manifest_sha256": manifest,
            "directory": self.out.display().to_string(),
            "assets": assets.keys().collect::<Vec<_>>(),
        }))
        .line(format_args!("Fetched and verified {}", self.tag))
        .fact("assets", format_args!("{}, in {}", assets.len(), command_line([&self.out])))
        .fact("keys", keys))
    }
}

impl Reproduce {
    pub(super) async fn run(self, session: &Session) -> Result<Output> {
        let Self { tag, reader, index, vectors, .. } = self;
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
        self.out.iter().for_each(|out| session.distrust(out));
        let project = reader.project(session, true)?;
        session.require_independent(project.attestation_root.file.as_deref())?;
        let repository =
            NamedRelease::resolve(project, &tag, reader.repo.as_ref())?.subject.repository;
        let (sources, keys) = (self.origins.resolve(project)?, reader.trust.keys(session).await?);

        let temporary = crate::system::disk::Scratch::temporary()?;
        let (folder, transaction) =
            (self.out.as_deref().unwrap_or(temporary.path()), project.transaction());
        let to = OutFolder { folder, on_difference: OnDifference::Report };
        let public = transaction.reader().find(&repository, &tag).await?;
        let release =
            transaction.read_back(&keys).attest(&repository, public).await.gate(Gate::Public)?;
        inspect::save(transaction.reader(), &release, to).await?;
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
        Code::HISTORY_EMPTY.hint("check the spelling of --channel, --publisher and --repo")
    }
}

/// Whether an empty history is simply true: the project itself names this series, and knows its store.
fn awaits_first_release(project: &Project, request: &HistoryRequest) -> Result<bool> {
    let own = match &request.series {
        Series::Channel(channel) => {
            project.repository(None).ok().filter(|_| channel.as_str() == STABLE)
        }
        Series::Publisher(id) => project
            .optional_fleet()?
            .and_then(|fleet| Some(fleet.publisher(id).ok()?.corpus_repo.clone())),
    };
    let knows_store =
        project.store_id().is_some() || project.embedded_folders().iter().all(|it| it.exists());
    Ok(knows_store && own.as_ref() == Some(&request.repository))
}

impl History {
    async fn request(self, project: &Project) -> Result<(HistoryRequest, TrustArgs)> {
        let (series, repository) = match (self.publisher, self.reader.repo) {
            (Some(id), Some(repository)) => (Series::Publisher(id), repository),
            (Some(id), None) => (
                Series::Publisher(id.clone()),
                project.fleet()?.publisher(&id)?.corpus_repo.clone(),
            ),
            (None, repo) => (
                Series::Channel(self.channel.map_or_else(|| STABLE.parse(), Ok)?),
                project.repository(repo.as_ref())?,
            ),
        };
        let served = match (&self.pointer, project.records.as_deref()) {
            // Its values are compared, so that a copy which a shell has re-encoded still counts.
            (Some(path), _) => {
                let text = crate::documents::text::decode(&disk::read(path, Pointer::LIMIT)?)
                    .about(path.display())?
                    .into_owned();
                let pointer = Pointer::parse(text.as_bytes()).about(path.display())?;
                Served::Known(Some(Sha256::of(&pointer.to_bytes())))
            }
            (None, Some(records)) if project.keeps_pointer(&series.channel(), &repository)? => {
                Served::Known(
                    CurrentPointer::read(records, &series.channel()).await?.map(|it| it.sha256),
                )
            }
            (None, _) => Served::Unknown,
        };
        let request = HistoryRequest {
            legacy_pointer: project.legacy_pointer(&series.channel()),
            sources: self.origins.resolve(project)?,
            since: self.since,
            repository,
            series,
            served,
        };
        Ok((request, self.reader.trust))
    }

    pub(super) async fn run(self, session: &Session) -> Result<Output> {
        let project = self.reader.project(session, true)?;
        let (request, trust) = self.request(project).await?;
        let keys = trust.keys(session).await?;
        let history = inspect::history(project.transaction().read_back(&keys), &request).await?;

        let is_intact = history.is_intact();
        if is_intact && history.releases.is_empty() && !awaits_first_release(project, &request)? {
            let HistoryRequest { repository, series, .. } = request;
            return Err(NoHistory {
                repository,
                owner: series.channel(),
                others: listed(&history.others),
            }
            .into());
        }
        let mut output =
            Output::new(&history).with("repository", &request.repository).with("intact", is_intact);
        for release in &history.releases {
            let marks = [
                (release.current == Some(true), "  current"),
                (release.behind.is_some(), "  backport"),
                (release.semantic_activation == Some(false), "  quarantined"),
            ];
            let marks: String =
                marks.into_iter().filter_map(|(applies, mark)| applies.then_some(mark)).collect();
            output = output.line(format_args!("{}  {}{marks}", release.published_at, release.tag));
        }
        let verdict = match (is_intact, history.releases.is_empty()) {
            (true, true) => {
                format!(
                    "{} has no release of `{}` yet.",
                    request.repository,
                    request.series.channel()
                )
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
