//! G6 for a release of files: which files it has, and whether the destination will keep each as it is.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    str::FromStr,
};

use globset::{Glob, GlobMatcher};
use serde::Serialize;

use super::OwnKeys;
use crate::{
    documents::{AssetName, FilesNames, files_layout::Payload},
    error::{Code, Context, Diagnosis, Diagnostic, Error, Mismatch, Result, listed},
    system::{Reporter, disk},
    transaction::Limits,
    verify::{VerifyError, artifacts},
};

#[derive(Debug, thiserror::Error)]
enum FolderError {
    #[error("{folders} holds no file to publish; left out: {left_out}")]
    Empty { folders: String, left_out: String },
    #[error("{0} is a folder, and a release has only files")]
    Nested(String),
    #[error(
        "{0} has the name of a file that lexops adds to the release, or of another file in another case"
    )]
    NameTaken(String),
    #[error("{} and {} differ, and a release has only one file of a name", .0.display(), .1.display())]
    Clash(PathBuf, PathBuf),
}

impl Diagnostic for FolderError {
    fn diagnose(&self) -> Diagnosis {
        match self {
            Self::Empty { .. } => Code::FOLDER_EMPTY.into(),
            Self::Nested(_) => {
                Code::PATH_UNSAFE.hint("pack it into an archive, or leave it out with --exclude")
            }
            Self::NameTaken(_) => Code::NAME_TAKEN.hint(RENAME),
            Self::Clash(..) => Code::NAME_TAKEN.hint("give each build's file its own name"),
        }
    }
}

const RENAME: &str = "rename that file, or leave it out with --exclude";

/// A pattern of `--exclude` or `--only`.
#[derive(Clone)]
pub(crate) struct Pattern(GlobMatcher);

impl FromStr for Pattern {
    type Err = globset::Error;

    fn from_str(pattern: &str) -> Result<Self, Self::Err> {
        let pattern = pattern.trim_start_matches("./").trim_end_matches('/');
        Ok(Self(Glob::new(pattern)?.compile_matcher()))
    }
}

impl Pattern {
    /// Whether `--only` with these patterns takes an asset. With none it takes all.
    pub(crate) fn selects(patterns: &[Self], name: &AssetName) -> bool {
        patterns.is_empty() || patterns.iter().any(|it| it.covers(name.as_str().as_ref()))
    }

    pub(crate) fn as_str(&self) -> &str {
        self.0.glob().glob()
    }

    /// By its name alone, or by its path as the command line spells it.
    pub(crate) fn covers(&self, path: &Path) -> bool {
        path.file_name().is_some_and(|name| self.0.is_match(name))
            || self.0.is_match(path.strip_prefix(".").unwrap_or(path))
    }
}

#[derive(Serialize)]
pub(crate) struct LeftOut {
    pub(crate) name: String,
    /// `hidden` or `excluded`.
    pub(crate) reason: &'static str,
}

/// The files to publish, hashed.
#[derive(Default)]
pub(crate) struct Folder {
    pub(crate) files: Payload,
    pub(crate) left_out: Vec<LeftOut>,
    paths: BTreeMap<AssetName, PathBuf>,
}

impl Folder {
    /// Takes the files of all `folders` together. A refusal names every fault that they have.
    pub(crate) fn read(
        folders: &[PathBuf],
        exclusions: &[Pattern],
        own_keys: &OwnKeys,
        limits: Limits,
        reporter: &dyn Reporter,
    ) -> Result<Self> {
        let (mut read, mut found, mut faults) = (Self::default(), Vec::new(), Vec::new());
        let entries = entries(folders)?;
        for idle in exclusions.iter().filter(|it| !entries.iter().any(|path| it.covers(path))) {
            reporter.warn(&format!("--exclude {} matches no file", idle.as_str()));
        }
        for path in entries {
            let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            if name.starts_with('.') {
                read.left_out.push(LeftOut { name, reason: "hidden" });
            } else if exclusions.iter().any(|exclusion| exclusion.covers(&path)) {
                read.left_out.push(LeftOut { name, reason: "excluded" });
            } else {
                match Candidate::check(path, &name, limits) {
                    Ok(candidate) => found.push(candidate),
                    Err(fault) if fault.is_refusal() => faults.push(fault),
                    Err(error) => return Err(error),
                }
            }
        }
        faults.extend(check_names(&found, limits));
        faults.extend(read.hash(found, own_keys, reporter)?);
        Error::all(faults)?;
        if read.files.is_empty() {
            let folders = listed(folders.iter().map(|folder| folder.display()));
            let left_out = listed(read.left_out.iter().map(|it| &it.name));
            return Err(FolderError::Empty { folders, left_out }.into());
        }
        Ok(read)
    }

    pub(crate) fn path(&self, name: &AssetName) -> Result<PathBuf> {
        Ok(self.paths.get(name).ok_or_else(|| VerifyError::Missing(name.to_string()))?.clone())
    }

    /// Adds the files, and gives the faults that show only in their bytes.
    fn hash(
        &mut self,
        mut found: Vec<Candidate>,
        own_keys: &OwnKeys,
        reporter: &dyn Reporter,
    ) -> Result<Vec<Error>> {
        // The largest decides when the work ends, so it starts first.
        found.sort_by_key(|file| std::cmp::Reverse(file.size));
        let meter = reporter.meter("hashing", found.iter().map(|file| file.size).sum());
        let scanned = disk::parallel(&found, |file| own_keys.measure(&file.resolved, &meter))?;
        let (mut faults, mut first_paths) = (Vec::new(), BTreeMap::new());
        for (Candidate { name, path, resolved, .. }, (measure, has_key)) in
            found.into_iter().zip(scanned)
        {
            faults.extend(has_key.then(|| OwnKeys::found_in(path.display())));
            let first = first_paths.entry(name.clone()).or_insert_with(|| path.clone());
            if *self.files.entry(name.clone()).or_insert(measure) != measure {
                let (one, other) = (first.clone().min(path.clone()), first.clone().max(path));
                faults.push(FolderError::Clash(one, other).into());
            }
            self.paths.entry(name).or_insert(resolved);
        }
        Ok(faults)
    }
}

#[cfg(test)]
impl Folder {
    /// For files whose digests are known.
    pub(crate) fn measured(folder: &Path, files: Payload) -> Self {
        let paths = files.keys().map(|name| (name.clone(), folder.join(name.as_str()))).collect();
        Self { files, paths, left_out: Vec::new() }
    }
}

fn entries(folders: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for folder in folders {
        for entry in fs_err::read_dir(folder)? {
            paths.push(entry?.path());
        }
    }
    paths.sort();
    Ok(paths)
}

/// A file whose name and size the host accepts.
struct Candidate {
    name: AssetName,
    path: PathBuf,
    /// Where it is, if `path` is a link.
    resolved: PathBuf,
    size: u64,
}

impl Candidate {
    fn check(path: PathBuf, name: &str, limits: Limits) -> Result<Self> {
        if path.is_dir() {
            return Err(FolderError::Nested(path.display().to_string()).into());
        }
        let name: AssetName = name.parse().or_hint(RENAME)?;
        let resolved = artifacts::locate(disk::parent(&path), &(&name).into())?;
        let size = fs_err::metadata(&resolved)?.len();
        limits.check_size(&name, size)?;
        Ok(Self { name, path, resolved, size })
    }
}

fn check_names(found: &[Candidate], limits: Limits) -> Vec<Error> {
    let reserved = FilesNames::new().all();
    // Names that differ only in case cannot be fetched into one folder everywhere.
    let fold = |name: &AssetName| name.as_str().to_ascii_lowercase();
    let mut owners = BTreeMap::from_iter(reserved.iter().map(|name| (fold(name), None)));
    let mut faults = Vec::new();
    for Candidate { name, .. } in found {
        if *owners.entry(fold(name)).or_insert(Some(name)) != Some(name) {
            faults.push(FolderError::NameTaken(name.to_string()).into());
        }
    }
    if owners.len() > limits.assets {
        let most = format!("at most {}", limits.assets - reserved.len());
        faults
            .push(Mismatch::new("the number of files", most, owners.len() - reserved.len()).into());
    }
    faults
}
