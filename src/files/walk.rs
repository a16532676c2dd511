//! Finding the files that a release is to have. Nothing here reads their bytes.

use std::{
    fs::Metadata,
    io::ErrorKind,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde::Serialize;

use super::Pattern;
use crate::{
    documents::{
        ManifestPath,
        portable::{self, MAX_ENTRIES, PathError},
    },
    error::{Code, Context, Diagnosis, Diagnostic, Error, Result},
    system::{Reporter, disk},
    verify::VerifyError,
};

pub(super) const RENAME: &str = "rename that file, or leave it out with --exclude";

#[derive(Debug, thiserror::Error)]
enum WalkError {
    #[error("{} is a link that leads out of the folder, to {}", .0.display(), .1.display())]
    Outside(PathBuf, PathBuf),
    #[error("{} is a link to {}, which is left out of the release", .0.display(), .1)]
    LeftOut(PathBuf, String),
    #[error("{} is a link to nothing", .0.display())]
    Dangling(PathBuf),
    #[error("{} is a link to a folder that holds the link itself", .0.display())]
    Loop(PathBuf),
    #[error("{} leads into .git or .lexops, which are never published", .0.display())]
    Private(PathBuf),
    #[error("the name of {0:?} is not Unicode")]
    NotUnicode(PathBuf),
}

impl Diagnostic for WalkError {
    fn diagnose(&self) -> Diagnosis {
        match self {
            Self::Outside(..) => Code::PATH_UNSAFE.hint(
                "--follow-links publishes what such links lead to, as a Hugging Face cache needs",
            ),
            Self::LeftOut(..) => Code::PATH_UNSAFE.hint(
                "leave the link out too with --exclude, or publish those bytes with --follow-links",
            ),
            Self::Dangling(_) => {
                Code::FILE_MISSING.hint("mend the link, or leave it out with --exclude")
            }
            Self::Loop(_) | Self::Private(_) => {
                Code::PATH_UNSAFE.hint("leave it out with --exclude")
            }
            Self::NotUnicode(_) => Code::PATH_UNSAFE.hint(RENAME),
        }
    }
}

/// Which files the user has asked for.
#[derive(Clone, Default)]
pub(crate) struct Selection {
    /// Their files make one release together.
    pub(crate) folders: Vec<PathBuf>,
    pub(crate) exclusions: Vec<Pattern>,
    pub(crate) hidden: bool,
    /// Whether a link may lead out of its folder, or to something that is left out.
    pub(crate) follow_links: bool,
}

/// A file that has been found, and not yet read.
pub(super) struct Entry {
    pub(super) path: ManifestPath,
    /// The folder that it was found in, as the user spelled it.
    pub(super) root: Arc<Path>,
    /// Where its bytes are, with every link resolved.
    pub(super) source: PathBuf,
    pub(super) size: u64,
    pub(super) executable: bool,
}

impl Entry {
    pub(super) fn shown(&self) -> String {
        self.root.join(self.path.as_str()).display().to_string()
    }
}

#[derive(Serialize)]
pub(crate) struct LeftOut {
    pub(crate) name: String,
    /// `hidden`, `excluded`, or `private` for `.git` and `.lexops` under `--hidden`.
    pub(crate) reason: &'static str,
}

#[derive(Default)]
pub(super) struct Found {
    /// Several folders may have one path.
    pub(super) files: Vec<Entry>,
    pub(super) folders: Vec<ManifestPath>,
    pub(super) left_out: Vec<LeftOut>,
    /// They are collected, so that one refusal can name them all.
    pub(super) faults: Vec<Error>,
}

impl Selection {
    pub(super) fn walk(&self, reporter: &dyn Reporter) -> Result<Found> {
        let (mut found, mut is_used) = (Found::default(), vec![false; self.exclusions.len()]);
        for root in &self.folders {
            // Its error names a folder that is missing more plainly than the next one's does.
            fs_err::read_dir(root)?;
            let real = fs_err::canonicalize(root)?;
            if is_private(&real) {
                let error = Error::from(WalkError::Private(root.clone()));
                return Err(error.with_hint("name the folder that holds the files to publish"));
            }
            let (ancestors, root) = (vec![real], root.as_path().into());
            Walk { selection: self, root, ancestors, found: &mut found, is_used: &mut is_used }
                .folder("")?;
        }
        for (idle, _) in self.exclusions.iter().zip(is_used).filter(|(_, is_used)| !is_used) {
            reporter.warn(&format!("--exclude {} matches no file", idle.as_str()));
        }
        Ok(found)
    }
}

/// The walk through one of the user's folders.
struct Walk<'a> {
    selection: &'a Selection,
    root: Arc<Path>,
    /// Where the folder that is being read really lies, after those that led to it.
    ancestors: Vec<PathBuf>,
    found: &'a mut Found,
    /// For each exclusion, whether anything has matched it.
    is_used: &'a mut [bool],
}

impl Walk<'_> {
    fn folder(&mut self, prefix: &str) -> Result<()> {
        let mut entries = Vec::new();
        let here = self.ancestors.last().expect("it starts with the root").clone();
        for entry in fs_err::read_dir(self.root.join(prefix))? {
            let name = entry?.file_name();
            let path = format!("{prefix}{}", name.to_string_lossy());
            // In a folder that a link has led to, a file has a second path.
            let real = self.path_of(&here.join(&name)).filter(|real| *real != path);
            match self.reason_to_leave(&path).or(real.and_then(|it| self.reason_to_leave(&it))) {
                Some(reason) => self.found.left_out.push(LeftOut { name: path, reason }),
                None => entries.push((path, name)),
            }
            if self.found.files.len() + self.found.folders.len() + entries.len() > MAX_ENTRIES {
                return Err(PathError::TooMany.into());
            }
        }
        entries.sort();
        for (path, name) in entries {
            let visited = match name.to_str() {
                Some(_) => self.entry(&path, here.join(name)),
                None => Err(WalkError::NotUnicode(self.root.join(prefix).join(name)).into()),
            };
            match visited {
                Err(fault) if fault.is_refusal() && fault.cause() != Code::TREE_TOO_LARGE => {
                    self.found.faults.push(fault);
                }
                visited => visited?,
            }
        }
        Ok(())
    }

    /// The path from the root to something that really lies under it.
    fn path_of(&self, real: &Path) -> Option<String> {
        let names =
            real.strip_prefix(&self.ancestors[0]).ok()?.iter().map(|it| it.to_string_lossy());
        Some(Vec::from_iter(names).join("/"))
    }

    fn reason_to_leave(&mut self, path: &str) -> Option<&'static str> {
        let (name, mut is_excluded) = (path.rsplit('/').next().unwrap_or_default(), false);
        for (pattern, is_used) in self.selection.exclusions.iter().zip(&mut *self.is_used) {
            if pattern.matches(path) || pattern.matches_spelling(&self.root.join(path)) {
                (is_excluded, *is_used) = (true, true);
            }
        }
        match name.starts_with('.') {
            true if !self.selection.hidden => Some("hidden"),
            true if portable::is_private(name) => Some("private"),
            _ => is_excluded.then_some("excluded"),
        }
    }

    fn entry(&mut self, path: &str, mut source: PathBuf) -> Result<()> {
        portable::check(path).or_hint(RENAME)?;
        let mut metadata = fs_err::symlink_metadata(&source)?;
        if metadata.is_symlink() {
            (source, metadata) = self.follow(&source, self.root.join(path))?;
        }
        if metadata.is_dir() {
            self.found.folders.push(path.parse()?);
            self.ancestors.push(source);
            let walked = self.folder(&format!("{path}/"));
            self.ancestors.pop();
            return walked;
        }
        if !metadata.is_file() {
            let shown = self.root.join(path).display().to_string();
            return Err(VerifyError::NotAFile(shown)).or_hint("leave it out with --exclude");
        }
        self.found.files.push(Entry {
            path: path.parse()?,
            root: self.root.clone(),
            source,
            size: metadata.len(),
            executable: disk::is_executable(&metadata).unwrap_or(false),
        });
        Ok(())
    }

    fn follow(&mut self, link: &Path, shown: PathBuf) -> Result<(PathBuf, Metadata)> {
        let target = match fs_err::canonicalize(link) {
            Err(error) if error.kind() != ErrorKind::PermissionDenied => {
                return Err(WalkError::Dangling(shown).into());
            }
            target => target?,
        };
        let fault = match self.path_of(&target) {
            _ if is_private(&target) => WalkError::Private(shown),
            None if !self.selection.follow_links => WalkError::Outside(shown, target),
            _ if self.ancestors.iter().any(|folder| folder.starts_with(&target)) => {
                WalkError::Loop(shown)
            }
            Some(path)
                if !self.selection.follow_links
                    && portable::parents(&path)
                        .chain([&*path])
                        .any(|it| self.reason_to_leave(it).is_some()) =>
            {
                WalkError::LeftOut(shown, path)
            }
            _ => return Ok((target.clone(), fs_err::metadata(target)?)),
        };
        Err(fault.into())
    }
}

fn is_private(path: &Path) -> bool {
    path.iter().any(|name| portable::is_private(&name.to_string_lossy()))
}
