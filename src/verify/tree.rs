//! Comparing a folder with the signed tree that it should hold.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::FileType,
    path::Path,
};

use super::{VerifyError, artifacts};
use crate::{
    documents::{Tree, files_layout::EVIDENCE},
    error::{Context, Error, Result, same},
    system::{Reporter, disk},
};

/// Something in a folder. A link is not followed.
pub(crate) struct Entry {
    /// From the top of the folder, with `/` separators.
    pub(crate) path: String,
    pub(crate) kind: FileType,
    /// Also a folder of no release that has only hidden things in it, as `.DS_Store` may leave one.
    pub(crate) is_hidden: bool,
}

fn has_only_hidden(folder: &Path) -> bool {
    let is_hidden = |entry: std::fs::DirEntry| {
        entry.file_name().as_encoded_bytes().starts_with(b".")
            || (entry.file_type().is_ok_and(|it| it.is_dir()) && has_only_hidden(&entry.path()))
    };
    let mut entries = std::fs::read_dir(folder).into_iter().flatten().peekable();
    entries.peek().is_some() && entries.all(|entry| entry.is_ok_and(is_hidden))
}

/// What lies in `root`, and in those of the `known` folders that it has, in the order of the paths.
pub(crate) fn entries(root: &Path, known: &BTreeSet<&str>) -> Result<Vec<Entry>> {
    let (mut entries, mut unread) = (Vec::new(), vec![String::new()]);
    while let Some(prefix) = unread.pop() {
        for entry in fs_err::read_dir(root.join(&prefix))? {
            let entry = entry?;
            // The quotes keep a name that is not Unicode from passing for one that is.
            let name = entry.file_name().into_string().unwrap_or_else(|name| format!("{name:?}"));
            let (path, kind) = (format!("{prefix}{name}"), entry.file_type()?);
            let mut is_hidden = name.starts_with('.');
            match kind.is_dir() {
                true if known.contains(&*path) => unread.push(format!("{path}/")),
                true => is_hidden = is_hidden || has_only_hidden(&entry.path()),
                false => {}
            }
            entries.push(Entry { path, kind, is_hidden });
        }
    }
    entries.sort_by(|left, right| left.path.cmp(&right.path));
    Ok(entries)
}

/// What a check of a folder has seen, beside that its files are the signed ones.
#[derive(Default)]
pub(super) struct Findings {
    pub(super) checked: usize,
    /// Hidden files and folders that are no part of the release.
    pub(super) hidden: Vec<String>,
    /// What the folder lacks, and need not have.
    pub(super) absent: Vec<String>,
    /// Programs without their executable bit.
    pub(super) not_executable: Vec<String>,
    /// Other files that have it. A user may have set it, and some disks show it on every file.
    pub(super) made_executable: Vec<String>,
}

/// Requires that the folder has each path of the tree that it `needs`, and no other visible one.
pub(super) fn check(
    folder: &Path,
    tree: &Tree,
    needs: &dyn Fn(&str) -> bool,
    reporter: &dyn Reporter,
) -> Result<Findings> {
    let (mut findings, mut folders, mut present) =
        (Findings::default(), tree.folders(), Vec::new());
    let mut files = BTreeMap::from_iter(tree.files().into_iter().map(|it| (it.path.as_str(), it)));
    for entry in entries(folder, &folders)? {
        match files.remove(&*entry.path) {
            Some(file) if entry.kind.is_file() => present.push((file, folder.join(&entry.path))),
            Some(file) => present.push((file, artifacts::locate(folder, &file.path)?)),
            None if folders.remove(&*entry.path) => require_folder(&entry)?,
            None if entry.path == EVIDENCE => {}
            None if entry.is_hidden => findings.hidden.push(entry.path),
            None => return Err(unlisted(entry.path, tree)),
        }
    }
    let empty = tree.empty_folders.iter().map(|it| it.as_str()).filter(|it| folders.contains(it));
    for path in files.into_keys().chain(empty) {
        if needs(path) {
            return Err(VerifyError::Missing(path.to_owned()).into());
        }
        findings.absent.push(path.to_owned());
    }

    // Sizes first: they cost nothing, and a cut download is the usual fault.
    for (file, path) in &present {
        let found = fs_err::metadata(path)?;
        same("size", &file.size, &found.len()).about(&file.path)?;
        match (file.executable, disk::is_executable(&found)) {
            (true, Some(false)) => findings.not_executable.push(file.path.to_string()),
            (false, Some(true)) => findings.made_executable.push(file.path.to_string()),
            _ => {}
        }
    }
    let paths = Vec::from_iter(present.iter().map(|(_, path)| path));
    let measures = disk::measure_all(&paths, |total| reporter.meter("hashing", total))?;
    for ((file, _), found) in present.iter().zip(measures) {
        file.measure().require(&found).about(&file.path)?;
    }
    Ok(Findings { checked: present.len(), ..findings })
}

fn require_folder(entry: &Entry) -> Result<(), VerifyError> {
    if entry.kind.is_dir() { Ok(()) } else { Err(VerifyError::NotAFolder(entry.path.clone())) }
}

fn unlisted(path: String, tree: &Tree) -> Error {
    let is_asset = tree.assets().keys().any(|name| name.as_str() == path);
    let error = Error::from(VerifyError::Unlisted(path));
    match is_asset {
        true => error.with_hint(
            "that is an asset as the host keeps it; `lexops fetch` makes the release's files from those",
        ),
        false => error,
    }
}
