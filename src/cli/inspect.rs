//! `fetch`, `verify`, `reproduce` and `history`: the reviewer's commands.

use std::path::PathBuf;

use clap::Args;
use serde_json::json;

use super::{
    CliError, Output, Session, output::command_line, publish::DEFAULT_CHANNEL, trust::TrustArgs,
};
use crate::{
    config::Project,
    disk,
    documents::{
        Document, Pointer, PublisherId, Repository, Sha256, Tag, dataset_layout,
        difference::Shown,
        index_layout::IndexId,
        origins::{Origin, Origins},
    },
    error::{Context, Result, Status},
    inspect::{self, HistoryRequest, Rebuilt, Series, Served, Sources, Verdict},
    transaction::CurrentPointer,
    verify::folder,
};

/// With `--repo` and `--trust-roots`, a command needs no configuration.
#[derive(Args)]
struct Whose {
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
    #[command(flatten)]
    whose: Whose,
}

#[derive(Args)]
pub(super) struct Verify {
    /// A folder that holds the assets of one release
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    #[command(flatten)]
    trust: TrustArgs,
    /// For evaluation evidence: the keys that may sign its review and its admission
    #[arg(long, value_name = "FILE")]
    review_roots: Option<PathBuf>,
}

#[derive(Args)]
pub(super) struct Reproduce {
    /// The release
    tag: Tag,
    /// Fetch it into this folder, which may hold it already; by default a temporary one
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Also compare an index that you built from the ticket
    #[arg(long, value_name = "FILE")]
    index: Option<PathBuf>,
    /// The same for its vectors
    #[arg(long, value_name = "FILE")]
    vectors: Option<PathBuf>,
    #[command(flatten)]
    whose: Whose,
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
    channel: Option<PublisherId>,
    /// Go back only as far as this release
    #[arg(long, value_name = "TAG")]
    since: Option<Tag>,
    /// A copy of the pointer, for whoever cannot read the blob store
    #[arg(long, value_name = "FILE")]
    pointer: Option<PathBuf>,
    #[command(flatten)]
    whose: Whose,
    #[command(flatten)]
    origins: OriginArgs,
}

impl Whose {
    fn project<'a>(&self, session: &'a Session, needs_keys: bool) -> Result<&'a Project> {
        let is_enough = self.repo.is_some() && (self.trust.is_given() || !needs_keys);
        match (is_enough, self.no_config) {
            (true, true) => session.github_alone(),
            (true, false) => session.project_or_github(),
            (false, true) => Err(CliError::Usage("--no-config needs --trust-roots".into()).into()),
            (false, false) => session.project().map_err(|error| match error.code() {
                Project::MISSING => {
                    error.with_hint("a reviewer needs none: add --repo and --trust-roots")
                }
                _ => error,
            }),
        }
    }
}

impl OriginArgs {
    fn resolve(self, project: &Project) -> Result<Sources> {
        let given =
            Origins { tickets: self.ops_repo, code: self.code_repo, articles: self.articles_repo };
        let configured = project.optional_fleet()?.map(|fleet| fleet.origins()).transpose()?;
        Ok(Sources { git: project.git(), origins: given.or(configured.unwrap_or_default()) })
    }
}

impl Fetch {
    pub(super) async fn run(self, session: &Session) -> Result<Output> {
        let dataset = dataset_layout::commit_of(&self.tag);
        let project = self.whose.project(session, dataset.is_none())?;
        let repository = project.subject(&self.tag, self.whose.repo.as_ref())?.repository;
        let transaction = project.transaction();
        let (assets, manifest) = match dataset {
            Some(commit) => {
                let locked =
                    inspect::fetch_dataset(transaction.reader(), &repository, &commit, &self.out)
                        .await?;
                (locked.contents.assets, None)
            }
            None => {
                let keys = self.whose.trust.keys(session).await?;
                let read_back = transaction.read_back(&keys);
                let (locked, manifest) =
                    inspect::fetch_signed(read_back, &repository, &self.tag, &self.out).await?;
                (locked.contents.assets, Some(manifest))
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
        // Whoever brings their own trust roots takes nothing from a lexops.toml that lies about.
        let root = match self.trust.file() {
            Some(_) => &session.runtime.attestation_root,
            None if !self.trust.is_given() && session.project()?.trust_file().is_some() => {
                &session.project()?.attestation_root
            }
            None => {
                let problem = "verify opens no connection, so it needs the trust roots in a file; \
                    `lexops key show --save FILE` makes one";
                return Err(CliError::Usage(problem.to_owned()).into());
            }
        };
        let (root, keys) = (root.load()?, self.trust.keys(session).await?);
        let reviewers = self.review_roots.as_deref().map(disk::read_document).transpose()?;
        let report = session
            .offline(move |reporter| {
                folder::verify(&self.folder, (&keys, reviewers.as_ref()), &root, reporter)
            })
            .await?;
        let line = |check: &folder::Check| {
            checklist(if check.proved { "proved" } else { NOT_CHECKED }, &check.detail)
        };
        let home = report.repository.as_ref().map(|it| format!(" of {it}")).unwrap_or_default();
        Ok(Output::new(&report)
            .line(format_args!("Verified {}{home}", report.tag))
            .lines(report.checks.iter().map(line))
            .lines(
                (report.semantic_activation == Some(false)).then_some(
                    "It is quarantined: its benchmark failed, so semantic search is off.",
                ),
            ))
    }
}

impl Reproduce {
    pub(super) async fn run(self, session: &Session) -> Result<Output> {
        let Self { tag, whose, index, vectors, .. } = self;
        if dataset_layout::commit_of(&tag).is_some() {
            let problem = "a dataset has no manifest; fetch it, and run `lexops dataset check`";
            return Err(CliError::Usage(problem.to_owned()).into());
        }
        // Before a long download.
        for path in index.iter().chain(&vectors) {
            if IndexId::from_tag(tag.as_str()).is_none() {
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
        let project = whose.project(session, true)?;
        let repository = project.subject(&tag, whose.repo.as_ref())?.repository;
        let (sources, keys) = (self.origins.resolve(project)?, whose.trust.keys(session).await?);

        let temporary = tempfile::Builder::new().prefix("lexops-reproduce-").tempdir()?;
        let (folder, transaction) =
            (self.out.as_deref().unwrap_or(temporary.path()), project.transaction());
        let release =
            inspect::fetch(transaction.read_back(&keys), &repository, &tag, folder).await?;
        let comparisons =
            inspect::reproduce(&release, folder, &sources, &Rebuilt { index, vectors }).await?;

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

impl History {
    async fn request(self, project: &Project) -> Result<(HistoryRequest, TrustArgs)> {
        let (series, repository) = match (self.publisher, self.whose.repo) {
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
        let served = match (&self.pointer, project.blobs.as_deref()) {
            // Its values are compared, so that a copy which a shell has re-encoded still counts.
            (Some(path), _) => {
                let text = crate::documents::text::decode(&disk::read(path, Pointer::LIMIT)?)
                    .about(path.display())?
                    .into_owned();
                let pointer = Pointer::parse(text.as_bytes()).about(path.display())?;
                Served::Known(Some(Sha256::of(&pointer.to_bytes())))
            }
            (None, Some(blobs)) if project.keeps_pointer(series.owner(), &repository)? => {
                Served::Known(
                    CurrentPointer::read(blobs, series.owner()).await?.map(|it| it.sha256),
                )
            }
            (None, _) => Served::Unknown,
        };
        let request = HistoryRequest {
            legacy_pointer: project.legacy_pointer(series.owner()),
            sources: self.origins.resolve(project)?,
            since: self.since,
            repository,
            series,
            served,
        };
        Ok((request, self.whose.trust))
    }

    pub(super) async fn run(self, session: &Session) -> Result<Output> {
        let project = self.whose.project(session, true)?;
        let (request, trust) = self.request(project).await?;
        let keys = trust.keys(session).await?;
        let history = inspect::history(project.transaction().read_back(&keys), &request).await?;

        let is_intact = history.is_intact();
        let mut output =
            Output::new(&history).with("repository", &request.repository).with("intact", is_intact);
        for release in &history.releases {
            let marks = [
                (release.current == Some(true), "  current"),
                (release.semantic_activation == Some(false), "  quarantined"),
            ];
            let marks: String =
                marks.into_iter().filter_map(|(applies, mark)| applies.then_some(mark)).collect();
            output = output.line(format_args!("{}  {}{marks}", release.published_at, release.tag));
        }
        let verdict = match (is_intact, history.releases.is_empty()) {
            (true, true) => {
                format!(
                    "{} has no release of `{}`; --publisher or --channel names another.",
                    request.repository,
                    request.series.owner()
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

const NOT_CHECKED: &str = "not checked";

fn checklist(verdict: &str, detail: &str) -> String {
    format!("  {verdict:<11} {detail}")
}
