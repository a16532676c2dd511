//! `publish files`.

use std::path::{Path, PathBuf};

use clap::Args;

use super::{CliError, Output, Session, args::OptionArgs, published::describe};
use crate::{
    config::{self, Project},
    documents::{Channel, Repository, Tag, text},
    error::{Context, Gate, Result, listed},
    files::{self, FilesRequest, Folder, Pattern, Reminder},
    kinds::Kind,
    services::Checkout,
    system::disk,
    transaction::Options,
};

#[derive(Args)]
pub(super) struct Files {
    /// Each file in it becomes an asset, unless it is hidden. Several folders make one release
    #[arg(value_name = "DIR", required = true)]
    folders: Vec<PathBuf>,
    /// The release's tag. If it does not exist, it is made at the checkout's head
    #[arg(long)]
    tag: Tag,
    /// The channel to move, unless it has a higher version [default: stable, or prerelease for a prerelease]
    #[arg(long, value_name = "NAME")]
    channel: Option<Channel>,
    /// By default, `repository` in lexops.toml
    #[arg(long, value_name = "OWNER/REPO")]
    repo: Option<Repository>,
    /// The release's notes, in Markdown
    #[arg(long, value_name = "FILE")]
    notes_file: Option<PathBuf>,
    /// Leave out the files and folders whose names match, such as '*.pdb' (repeatable)
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<Pattern>,
    /// Publish it as a prerelease, whatever its tag says
    #[arg(long)]
    prerelease: bool,
    /// Publish it as a full release, although its tag looks like v1.2.0-rc.1
    #[arg(long, conflicts_with = "prerelease")]
    no_prerelease: bool,
    /// Sign although tracked files have changed, or the tag is not at the checkout's head; the release records it
    #[arg(long)]
    allow_dirty: bool,
    #[command(flatten)]
    options: OptionArgs,
}

impl Files {
    pub(super) async fn run(self, session: &Session) -> Result<Output> {
        let (project, options) = (session.project()?, self.options.resolve());
        let repository = project.repository(self.repo.as_ref())?;
        let prerelease = (self.prerelease || self.no_prerelease).then_some(self.prerelease);
        let mut request = FilesRequest {
            folder: Folder::default(),
            repository,
            tag: self.tag.clone(),
            channel: self.channel.clone(),
            prerelease,
            notes: self.notes_file.as_deref().map(read_notes).transpose()?,
            checkout: Checkout::around(&project.root),
            allow_dirty: self.allow_dirty,
            host_is_embedded: project.has_embedded_host(),
            builder: config::builder(),
            reminder: None,
        };
        check_names(project, &request.tag, &request.channel())?;
        let (release, arguments) = ((&request.repository, &request.tag), self.arguments(&options));
        request.reminder =
            Some(Reminder::new(&project.root, release, request.channel(), arguments)?);

        let keys = project.keys().await?;
        let (own_keys, limits) = (project.own_keys(&keys), project.destination().limits());
        request.notes.iter().try_for_each(|notes| files::check_notes(notes, &own_keys))?;
        request.folder = session
            .offline(move |reporter| {
                Folder::read(&self.folders, &self.exclude, &own_keys, limits, reporter)
            })
            .await
            .gate(Gate::Staging)?;
        let left_out = &request.folder.left_out;
        if !left_out.is_empty() {
            let names = listed(left_out.iter().map(|it| format!("{} ({})", it.name, it.reason)));
            session.print_now(format_args!("Left out: {names}"));
        }

        let maintainer = project.maintainer(&request.repository, keys, options.replace_pointer);
        let outcome = files::publish(&maintainer, &request, &options).await?;
        let unchecked = [Gate::Bundle, Gate::Draft, Gate::Public];
        Ok(describe(outcome, &unchecked).with("left_out", left_out))
    }

    /// What a run that finishes this one must be given.
    fn arguments(&self, options: &Options) -> Vec<String> {
        let shown = |path: &PathBuf| path.display().to_string();
        let mut arguments = vec!["publish".to_owned(), "files".to_owned()];
        arguments.extend(self.folders.iter().map(shown));
        let values = [
            ("--tag", Some(self.tag.to_string())),
            ("--channel", self.channel.as_ref().map(ToString::to_string)),
            ("--repo", self.repo.as_ref().map(ToString::to_string)),
            ("--notes-file", self.notes_file.as_ref().map(shown)),
        ];
        let patterns = self.exclude.iter().map(|it| ("--exclude", Some(it.as_str().to_owned())));
        for (flag, value) in values.into_iter().chain(patterns) {
            arguments.extend(value.into_iter().flat_map(|value| [flag.to_owned(), value]));
        }
        let switches = [
            ("--prerelease", self.prerelease),
            ("--no-prerelease", self.no_prerelease),
            ("--allow-dirty", self.allow_dirty),
            ("--assume-immutable", options.assume_immutable),
        ];
        arguments
            .extend(switches.iter().filter(|(_, is_on)| *is_on).map(|(flag, _)| flag.to_string()));
        arguments
    }
}

fn read_notes(path: &Path) -> Result<String> {
    let bytes = disk::read(path, 1 << 20)?;
    Ok(text::decode(&bytes).about(path.display())?.replace("\r\n", "\n").trim_end().to_owned())
}

/// Refuses a tag that is a slip, and names that belong to another kind of release.
fn check_names(project: &Project, tag: &Tag, channel: &Channel) -> Result<()> {
    let problem = if let Some(name) = tag.as_str().strip_prefix("refs/tags/") {
        format!("{tag} is the full name of a git ref; give the tag's own name: --tag {name}")
    } else if tag.as_str().starts_with("refs/") || tag.as_str() == "HEAD" {
        format!("{tag} names a git ref that is no tag; give the name of a tag, such as v1.2.0")
    } else if let Some(reservation) = Kind::in_project(tag, project).reservation(tag) {
        reservation
    } else if project
        .optional_fleet()?
        .is_some_and(|fleet| fleet.publisher(&channel.publisher()).is_ok())
    {
        format!("the channel `{channel}` would share its pointer with the publisher of that name")
    } else {
        return Ok(());
    };
    Err(CliError::Usage(problem).into())
}
