//! The command that began a publication of files, so that `status` can print it whole. The claim
//! cannot hold it, since its paths mean something only on this machine.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::default_channel;
use crate::{
    documents::{
        Channel, Document, FilesNames, Manifest, Place, Repository, Sealed, Sha256, Tag, constant,
        json, text,
    },
    error::Result,
    system::disk,
    transaction::Subject,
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
    pub(crate) channel: Channel,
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
        channel: Channel,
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

    /// As it must be typed in the current folder. Paths in the project are relative, so that it still
    /// runs where this machine's paths are hidden.
    fn command(&self, root: &Path) -> String {
        let (here, there) =
            (std::env::current_dir().unwrap_or_default(), Path::new(&self.directory));
        let elsewhere = ["-C".to_owned(), relative(&self.directory, &here, root)];
        let elsewhere = elsewhere.into_iter().filter(|_| here != there);
        let arguments = self.arguments.iter().map(|it| relative(it, there, root));
        text::command_line(["lexops".to_owned()].into_iter().chain(elsewhere).chain(arguments))
    }

    pub(super) fn save(&self) -> Result<()> {
        disk::write(&self.file, &json::pretty(self))
    }

    pub(super) fn discard(&self) {
        let _ = std::fs::remove_file(&self.file);
    }
}

/// The way to `path` from the folder `from`, if both lie in the project at `root`. Otherwise `path`.
fn relative(path: &str, from: &Path, root: &Path) -> String {
    let mut shared = from.ancestors().take_while(|folder| folder.starts_with(root)).enumerate();
    let way = shared.find_map(|(ups, folder)| {
        let down = Path::new(path).strip_prefix(folder).ok()?;
        Some(PathBuf::from_iter(std::iter::repeat_n("..".as_ref(), ups).chain(down)))
    });
    match way.map(|way| way.display().to_string()) {
        Some(way) if way.is_empty() => ".".to_owned(),
        Some(way) if !way.starts_with('-') => way,
        _ => path.to_owned(),
    }
}

fn file(root: &Path, repository: &Repository, tag: &Tag) -> PathBuf {
    let release = format!("{} {tag}", repository.as_str().to_ascii_lowercase());
    root.join(format!(".lexops/state/commands/{}.json", Sha256::of(release.as_bytes())))
}

/// The command that finishes a publication. A word in capitals stands for what only the machine that
/// began it knows. `repo_flag` is empty where the tag alone leads to the repository.
pub(crate) fn resume_command(
    root: &Path,
    Subject { repository, tag, .. }: &Subject,
    repo_flag: &str,
    sealed: Option<&Sealed>,
) -> String {
    let flags = sealed.and_then(sealed_flags).unwrap_or_default();
    let general = || format!("lexops publish files DIR --tag {tag}{repo_flag}{flags}");
    Reminder::find(root, repository, tag).map_or_else(general, |reminder| reminder.command(root))
}

/// What a seal says of its release. Nothing has checked its signature.
pub(crate) fn sealed_place(sealed: &Sealed) -> Option<Place> {
    let manifest =
        Manifest::parse(sealed.contents.document(&FilesNames::new().signed.manifest)?).ok()?;
    Place::read(&manifest).ok()
}

/// The flags without which a run would ask for something other than what is sealed.
fn sealed_flags(sealed: &Sealed) -> Option<String> {
    let (Place { tag, channel, model_signature, .. }, listing) =
        (sealed_place(sealed)?, &sealed.listing);
    let flags = [
        (channel != default_channel(listing.prerelease), &*format!(" --channel {channel}")),
        (listing.prerelease && !tag.is_prerelease(), " --prerelease"),
        (!listing.prerelease && tag.is_prerelease(), " --no-prerelease"),
        (model_signature.is_some(), " --model"),
        (!listing.notes.is_empty(), " --notes-file FILE"),
    ]
    .map(|(is_needed, flag)| if is_needed { flag.to_owned() } else { String::new() });
    Some(flags.concat())
}
