//! G6 for a release of files: they are read once, which gives their tree.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    FilesSettings, OwnKeys, Selection,
    fit::{self, Plan},
    walk::{Entry, Found, LeftOut, RENAME},
};
use crate::{
    documents::{
        Document, DocumentError, FilesNames, Hasher, ManifestPath, Measure, Sha256, Tree, TreeFile,
        checksums,
        portable::{self, Paths},
        tree::{Group, TreeAsset},
    },
    error::{Code, Context, Diagnosis, Diagnostic, Error, Result, listed, some_of},
    services::Body,
    system::{
        Meter, Reporter,
        disk::{self, Stamp},
    },
};

/// Small enough to be still in the processor's cache when it is hashed.
const CHUNK: u64 = 256 << 10;

#[derive(Debug, thiserror::Error)]
enum FolderError {
    #[error("{folders} holds no file to publish; left out: {left_out}")]
    Empty { folders: String, left_out: String },
    #[error("{0} and {1} differ, and a release has only one file of a name")]
    Clash(String, String),
    #[error("{0} changed while lexops was working on it")]
    Changed(String),
}

impl Diagnostic for FolderError {
    fn diagnose(&self) -> Diagnosis {
        match self {
            Self::Empty { .. } => Code::FOLDER_EMPTY.into(),
            Self::Clash(..) => Code::NAME_TAKEN.hint("give each build's file its own name"),
            Self::Changed(_) => Code::FILE_CHANGED
                .hint("wait for the build to end, then run the same command again"),
        }
    }
}

/// The files to publish, hashed.
pub(crate) struct Folder {
    pub(crate) tree: Tree,
    pub(crate) pin: Sha256,
    /// For each group of the tree, where its files are.
    sources: Vec<Arc<[PathBuf]>>,
}

impl Folder {
    /// Finds and hashes the selected files. A refusal names every fault that they have.
    pub(crate) fn read(
        selection: &Selection,
        settings: &FilesSettings,
        reporter: &dyn Reporter,
    ) -> Result<(Self, Vec<LeftOut>)> {
        let Found { mut files, folders, mut left_out, mut faults } = selection.walk(reporter)?;
        left_out.sort_by(|left, right| left.name.cmp(&right.name));
        if files.is_empty() && faults.is_empty() {
            let folders = listed(selection.folders.iter().map(|folder| folder.display()));
            let left_out = some_of(left_out.iter().map(|it| &it.name));
            return Err(FolderError::Empty { folders, left_out }.into());
        }
        faults.extend(merge(&mut files)?);
        let empty_folders = empty(folders, &files);
        Ok((Self::hash(files, empty_folders, faults, settings, reporter)?, left_out))
    }

    /// The `files` must be in the order of their paths. `faults` are those that are known already.
    pub(super) fn hash(
        files: Vec<Entry>,
        empty_folders: Vec<ManifestPath>,
        mut faults: Vec<Error>,
        settings: &FilesSettings,
        reporter: &dyn Reporter,
    ) -> Result<Self> {
        let own_checksums = files.iter().find(|it| it.path.as_str() == FilesNames::CHECKSUMS);
        faults.extend(check_paths(&files, &empty_folders, own_checksums.is_some(), settings));
        let mut plans = fit::fit(&files, !empty_folders.is_empty(), settings)?;
        // The largest decides when the work ends, so it starts first.
        plans.sort_by_cached_key(|plan| {
            std::cmp::Reverse(plan.files.iter().map(|it| it.size).sum::<u64>())
        });
        let meter = reporter.meter("hashing", files.iter().map(|file| file.size).sum());
        let read = disk::parallel(&plans, |plan| read_group(plan, &settings.own_keys, &meter))?;

        let mut groups = Vec::new();
        for (plan, (group, leaks)) in plans.iter().zip(read) {
            faults.extend(leaks);
            groups.push((group, plan.files.iter().map(|file| file.source.clone()).collect()));
        }
        groups.sort_by(|left, right| left.0.files[0].path.cmp(&right.0.files[0].path));
        let (groups, sources) = groups.into_iter().unzip();
        let tree = Tree::new(groups, empty_folders);
        if let Some(file) = own_checksums.filter(|_| faults.is_empty()) {
            faults.extend(check_checksums(file, &tree).about(file.shown()).err());
        }
        Error::all(faults)?;
        if tree.to_bytes().len() as u64 > Tree::LIMIT {
            let error = Error::from(DocumentError::TooLarge { limit: Tree::LIMIT });
            return Err(error.about("the list of the files").recast(Code::TREE_TOO_LARGE));
        }
        Ok(Self { pin: tree.pin(), tree, sources })
    }

    /// Where the bytes with this digest are, if an asset or a file has them.
    pub(crate) fn body(&self, wanted: &Measure) -> Option<Body> {
        let groups = || self.tree.groups.iter().zip(&self.sources);
        let as_asset = groups().find_map(|(group, sources)| {
            let at = group.assets.iter().position(|asset| asset.measure() == *wanted)?;
            let offset = group.assets[..at].iter().map(|asset| asset.size).sum();
            Some(match group.assets.len() {
                1 => Body::Files(sources.clone()),
                _ => Body::Part { file: sources[0].clone(), offset, size: wanted.size },
            })
        });
        as_asset.or_else(|| {
            Some(Body::file(self.files().find(|it| it.0.measure() == *wanted)?.1.clone()))
        })
    }

    /// Makes a folder that holds exactly the tree, and shares nothing with the files that are published.
    pub(super) fn copy_to(&self, folder: &Path, reporter: &dyn Reporter) -> Result<()> {
        fs_err::create_dir(folder)?;
        self.tree.folders().iter().try_for_each(|path| fs_err::create_dir(folder.join(path)))?;
        let meter = reporter.meter("copying", self.files().map(|(file, _)| file.size).sum());
        let copy = |(file, source): &(&TreeFile, &PathBuf)| {
            let copy = folder.join(file.path.as_str());
            fs_err::copy(source, &copy)?;
            disk::set_executable(&copy, file.executable)?;
            match disk::measure(&copy, &meter)? == file.measure() {
                true => Ok(()),
                false => Err(FolderError::Changed(file.path.to_string()).into()),
            }
        };
        disk::parallel(&Vec::from_iter(self.files()), copy).map(drop)
    }

    pub(super) fn stamps(&self) -> Vec<Option<Stamp>> {
        self.files().map(|(_, source)| Stamp::of(source)).collect()
    }

    pub(super) fn require_unchanged(&self, stamps: &[Option<Stamp>]) -> Result<()> {
        match self.files().zip(stamps).find(|((_, source), stamp)| Stamp::of(source) != **stamp) {
            Some(((file, _), _)) => Err(FolderError::Changed(file.path.to_string()).into()),
            None => Ok(()),
        }
    }

    fn files(&self) -> impl Iterator<Item = (&TreeFile, &PathBuf)> {
        self.tree
            .groups
            .iter()
            .zip(&self.sources)
            .flat_map(|(group, sources)| group.files.iter().zip(&**sources))
    }
}

#[cfg(test)]
impl Folder {
    /// For files whose digests are known.
    pub(crate) fn measured(folder: &Path, files: &crate::documents::files_layout::Payload) -> Self {
        let sources = files.keys().map(|name| [folder.join(name.as_str())].into()).collect();
        let tree = Tree::flat(files);
        Self { pin: tree.pin(), tree, sources }
    }
}

/// Sorts the files, and keeps one of each path. Gives the faults of those whose copies differ.
fn merge(files: &mut Vec<Entry>) -> Result<Vec<Error>> {
    files.sort_by(|left, right| left.path.cmp(&right.path));
    let mut faults = Vec::new();
    for pair in files.windows(2).filter(|pair| pair[0].path == pair[1].path) {
        let [one, other] = [0, 1].map(|at| disk::measure(&pair[at].source, &Meter::default()));
        if one? != other? {
            faults.push(FolderError::Clash(pair[0].shown(), pair[1].shown()).into());
        }
    }
    // A build on Windows has no executable bit to give.
    files.dedup_by(|later, first| {
        first.executable |= later.path == first.path && later.executable;
        later.path == first.path
    });
    Ok(faults)
}

/// Those of the `folders` that no other path lies in.
fn empty(folders: Vec<ManifestPath>, files: &[Entry]) -> Vec<ManifestPath> {
    let paths = files.iter().map(|file| &file.path).chain(&folders);
    let filled = BTreeSet::from_iter(paths.flat_map(|path| portable::parents(path.as_str())));
    let empty = BTreeSet::from_iter(folders.iter().filter(|it| !filled.contains(it.as_str())));
    empty.into_iter().cloned().collect()
}

fn check_paths(
    files: &[Entry],
    empty: &[ManifestPath],
    has_checksums: bool,
    settings: &FilesSettings,
) -> Vec<Error> {
    let mut reserved = FilesNames::reserved(has_checksums, settings.is_model);
    reserved.extend(settings.has_approvals.then(|| FilesNames::APPROVALS.to_owned()));
    let mut paths = Paths::new(reserved);
    let all = files.iter().map(|file| (&file.path, false)).chain(empty.iter().map(|it| (it, true)));
    let mut faults =
        Vec::from_iter(all.filter_map(|(path, is_folder)| {
            paths.add(path.as_str(), is_folder).or_hint(RENAME).err()
        }));
    // Each file of a folder repeats the fault of that folder.
    faults.dedup_by_key(|fault| fault.to_string());
    faults
}

fn check_checksums(file: &Entry, tree: &Tree) -> Result<()> {
    let bytes = disk::read(&file.source, Tree::LIMIT)?;
    if tree.own_checksums().map(TreeFile::measure) != Some(Measure::of(&bytes)) {
        return Err(FolderError::Changed(file.shown()).into());
    }
    Ok(checksums::check(&bytes, tree)?)
}

/// Hashes a group's files and its assets in one reading, so that the two cannot disagree. Also
/// gives a fault for each file that holds a key of the project.
fn read_group(plan: &Plan, own_keys: &OwnKeys, meter: &Meter) -> Result<(Group, Vec<Error>)> {
    let is_whole = plan.files.len() == 1 && plan.assets.len() == 1;
    let mut assets = AssetHasher { plan, hasher: Hasher::new(), filled: 0, done: Vec::new() };
    let largest = plan.files.iter().map(|file| file.size).max().unwrap_or_default();
    let (mut files, mut leaks, mut buffer) =
        (Vec::new(), Vec::new(), vec![0; CHUNK.min(largest + 1) as usize]);
    for entry in &plan.files {
        let (mut hasher, mut size) = (Hasher::new(), 0);
        let changed = || Error::from(FolderError::Changed(entry.shown()));
        let has_key = own_keys.scan(&entry.source, &mut buffer, |bytes| {
            size += bytes.len() as u64;
            if size > entry.size {
                return Err(changed());
            }
            hasher.update(bytes);
            if !is_whole {
                assets.update(bytes);
            }
            meter.advance(bytes.len() as u64);
            Ok(())
        })?;
        if size != entry.size {
            return Err(changed());
        }
        leaks.extend(has_key.then(|| OwnKeys::found_in(entry.shown())));
        let (path, executable) = (entry.path.clone(), entry.executable);
        files.push(TreeFile { path, size, sha256: hasher.finish(), executable });
    }
    let digests = if is_whole { vec![files[0].sha256] } else { assets.done };
    let asset = |((name, size), sha256): (&(_, u64), _)| TreeAsset {
        name: Clone::clone(name),
        size: *size,
        sha256,
    };
    Ok((Group { assets: plan.assets.iter().zip(digests).map(asset).collect(), files }, leaks))
}

/// Cuts the bytes of a group where its assets end, and hashes each piece.
struct AssetHasher<'a> {
    plan: &'a Plan<'a>,
    hasher: Hasher,
    /// How much of the next asset it has had.
    filled: u64,
    done: Vec<Sha256>,
}

impl AssetHasher<'_> {
    fn update(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let size = self.plan.assets[self.done.len()].1;
            let piece;
            (piece, bytes) = bytes.split_at((size - self.filled).min(bytes.len() as u64) as usize);
            self.hasher.update(piece);
            self.filled += piece.len() as u64;
            if self.filled == size {
                self.done.push(std::mem::replace(&mut self.hasher, Hasher::new()).finish());
                self.filled = 0;
            }
        }
    }
}
