//! What the commands that read a folder of files share.

use std::path::PathBuf;

use clap::Args;

use super::{CliError, Session};
use crate::{
    config::Project,
    documents::{Channel, Tag},
    error::{Context, Gate, Result, some_of},
    files::{FilesSettings, Folder, LeftOut, Pattern, Selection},
    kinds::Kind,
};

#[derive(Args)]
#[group(id = "selection")]
pub(super) struct SelectionArgs {
    /// Leave out the files and folders whose names or paths match, such as '*.pdb' (repeatable)
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<Pattern>,
    /// Take hidden files and folders too, apart from .git and .lexops
    #[arg(long)]
    hidden: bool,
    /// Follow links that lead out of the folder or to what is left out, as a Hugging Face cache needs
    #[arg(long)]
    follow_links: bool,
}

impl SelectionArgs {
    pub(super) fn of(&self, folders: &[PathBuf]) -> Selection {
        let (folders, exclusions) = (folders.to_vec(), self.exclude.clone());
        Selection { folders, exclusions, hidden: self.hidden, follow_links: self.follow_links }
    }

    /// As they were given.
    pub(super) fn arguments(&self) -> impl Iterator<Item = String> {
        let patterns = self.exclude.iter().flat_map(|it| ["--exclude", it.as_str()]);
        let switches =
            [self.hidden.then_some("--hidden"), self.follow_links.then_some("--follow-links")];
        patterns.chain(switches.into_iter().flatten()).map(str::to_owned)
    }
}

/// Hashes the selected files, and says at once what is left out.
pub(super) async fn read(
    session: &Session,
    selection: Selection,
    settings: &FilesSettings,
) -> Result<(Folder, Vec<LeftOut>)> {
    let settings = settings.clone();
    let read = session.offline(move |reporter| Folder::read(&selection, &settings, reporter));
    let (folder, left_out) = read.await.gate(Gate::Staging)?;
    if !left_out.is_empty() {
        let names = some_of(left_out.iter().map(|it| format!("{} ({})", it.name, it.reason)));
        session.print_now(format_args!("Left out: {names}"));
    }
    Ok((folder, left_out))
}

/// Refuses a tag that is a slip, and names that belong to another kind of release.
pub(super) fn check_names(project: &Project, tag: &Tag, channel: &Channel) -> Result<()> {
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
