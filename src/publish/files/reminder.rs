//! The command that began a publication of files, so that `status` can print it whole. The claim
//! cannot hold it, since its paths mean something only on this machine.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::{
    disk,
    documents::{Document, PublisherId, Repository, Sha256, Tag, constant, json, text},
    error::Result,
};

constant!(ReminderSchema = "lexops-command/1");

#[derive(Serialize, Deserialize)]
pub(crate) struct Reminder {
    schema: ReminderSchema,
    #[serde(skip)]
    file: PathBuf,
    /// Where the command ran.
    directory: String,
    arguments: Vec<String>,
    pub(crate) channel: PublisherId,
}

impl Document for Reminder {
    const NAME: &str = "command";
    const SCHEMAS: &[&str] = &["lexops-command/1"];
}

impl Reminder {
    /// Of a command that runs in the current folder, in the project at `root`.
    pub(crate) fn new(
        root: &Path,
        (repository, tag): (&Repository, &Tag),
        channel: PublisherId,
        arguments: Vec<String>,
    ) -> Result<Self> {
        let directory = std::env::current_dir()?.display().to_string();
        let file = file(root, repository, tag);
        Ok(Self { schema: ReminderSchema::Only, file, directory, arguments, channel })
    }

    /// Nothing if another machine began the publication, or the local state has been deleted.
    pub(crate) fn find(root: &Path, repository: &Repository, tag: &Tag) -> Option<Self> {
        disk::read_document(&file(root, repository, tag)).ok()
    }

    /// As it must be typed in the current folder.
    pub(crate) fn command(&self) -> String {
        let is_here = std::env::current_dir().is_ok_and(|here| here == Path::new(&self.directory));
        let elsewhere = ["-C", &self.directory].into_iter().filter(|_| !is_here);
        let arguments = self.arguments.iter().map(String::as_str);
        text::command_line(["lexops"].into_iter().chain(elsewhere).chain(arguments))
    }

    pub(super) fn save(&self) -> Result<()> {
        disk::write(&self.file, &json::pretty(self))
    }

    pub(super) fn discard(&self) {
        let _ = std::fs::remove_file(&self.file);
    }
}

fn file(root: &Path, repository: &Repository, tag: &Tag) -> PathBuf {
    let release = format!("{} {tag}", repository.as_str().to_ascii_lowercase());
    root.join(format!(".lexops/state/commands/{}.json", Sha256::of(release.as_bytes())))
}
