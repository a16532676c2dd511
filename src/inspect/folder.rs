//! The folder that a release is fetched into, and what of the user's it may not lose.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use super::{InspectError, Saved, download::Unpacked};
use crate::{
    documents::{
        FilesNames, Sha256, TreeFile,
        files_layout::{EVIDENCE, WAITING},
        portable::parents,
    },
    error::{Error, Result, some_of},
    system::{
        Meter,
        disk::{self, Stamp},
    },
    verify::{
        Only, VerifyError,
        evidence::{Evidence, FetchedFiles, record},
        tree::{self, Entry},
    },
};

#[derive(Clone, Copy)]
pub(crate) struct OutFolder<'a> {
    pub(crate) folder: &'a Path,
    pub(crate) on_difference: OnDifference,
    /// The files to get beside the signed documents.
    pub(crate) only: &'a Only,
    /// Whether a folder that a fetch has filled may have gained other files since.
    pub(crate) is_shared: bool,
    /// Whether it is to hold the assets as the host has them, as a mirror does, and not the tree.
    pub(crate) keeps_assets: bool,
}

/// What becomes of a file that has a path of the release and other bytes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum OnDifference {
    /// It is replaced if an earlier fetch put exactly that file there, and otherwise refused.
    Update,
    Replace,
    /// The folder is itself being checked, so a difference is a finding, and nothing is mended.
    Report,
}

/// What it takes to make a folder hold a release.
#[derive(Default)]
pub(super) struct Plan<'a> {
    /// The files that it is to hold.
    wanted: BTreeMap<&'a str, &'a TreeFile>,
    empty_folders: Vec<&'a str>,
    pub(super) missing: BTreeMap<&'a str, &'a TreeFile>,
    /// Each comes before those that lie in it.
    pub(super) missing_folders: BTreeSet<&'a str>,
    /// Files whose bytes are right, and whose executable bit is not.
    pub(super) wrong_bit: Vec<&'a TreeFile>,
    /// Files that an earlier fetch put there, and that are still as it left them.
    pub(super) obsolete: Vec<String>,
    /// Folders that an earlier fetch made, each before those that lie in it. They go if they are empty.
    pub(super) obsolete_folders: Vec<String>,
    foreign: Vec<String>,
    /// The files that may be replaced, removed or given another bit, as they were before they were read.
    examined: BTreeSet<Stamp>,
    pub(super) fetched: FetchedFiles,
}

impl<'a> Plan<'a> {
    /// The folders that it is to hold.
    fn folders(&self) -> BTreeSet<&'a str> {
        let above = self.wanted.keys().chain(&self.empty_folders).flat_map(|path| parents(path));
        above.chain(self.empty_folders.iter().copied()).collect()
    }

    /// Requires that the plan can still do no harm. A download may take hours.
    pub(super) fn require_unchanged(&self, folder: &Path) -> Result<()> {
        let bits = self.wrong_bit.iter().map(|file| file.path.as_str());
        let files = self
            .missing
            .keys()
            .copied()
            .chain(self.obsolete.iter().map(String::as_str))
            .chain(bits);
        let emptied = self.obsolete_folders.iter().map(String::as_str);
        let above = BTreeSet::from_iter(
            files.clone().flat_map(parents).chain(emptied).chain(self.folders()),
        );
        let is_new = |path: &&str| {
            Stamp::of(&folder.join(path)).is_some_and(|it| !self.examined.contains(&it))
        };
        let changed = above
            .into_iter()
            .find(|path| folder.join(path).is_symlink())
            .or_else(|| files.clone().find(is_new));
        changed.map_or(Ok(()), |path| {
            Err(InspectError::Changed(folder.join(path).display().to_string()).into())
        })
    }

    pub(super) fn is_done(&self) -> bool {
        self.missing.is_empty()
            && self.missing_folders.is_empty()
            && self.wrong_bit.is_empty()
            && self.obsolete.is_empty()
            && self.obsolete_folders.is_empty()
    }

    /// Adds what the folder is to hold to a list of fetched files.
    pub(super) fn recorded_in(&self, mut files: FetchedFiles) -> FetchedFiles {
        self.wanted
            .iter()
            .for_each(|(path, it)| record(&mut files, path.to_string(), Some(it.sha256)));
        self.empty_folders.iter().for_each(|path| record(&mut files, format!("{path}/"), None));
        files
    }
}

impl From<Plan<'_>> for Saved {
    fn from(Plan { wanted, missing, obsolete, foreign, .. }: Plan) -> Self {
        let [assets, downloaded] =
            [wanted, missing].map(|it| it.into_keys().map(str::to_owned).collect());
        Self { assets, downloaded, removed: obsolete, left_alone: foreign }
    }
}

impl<'a> OutFolder<'a> {
    pub(crate) fn new(folder: &'a Path, on_difference: OnDifference) -> Self {
        Self { folder, on_difference, only: Only::ALL, is_shared: false, keeps_assets: false }
    }

    /// Refuses a folder whose hidden parts are links, since those would be written through.
    pub(super) fn evidence(&self) -> Result<Evidence<'a>> {
        match [WAITING, EVIDENCE].into_iter().find(|name| self.folder.join(name).is_symlink()) {
            Some(name) => Err(VerifyError::Escapes(name.to_owned()).into()),
            None => Ok(Evidence(self.folder)),
        }
    }

    /// Compares the folder with a release. It refuses one in which getting that would do harm.
    pub(super) async fn plan<'r>(&self, release: &'r Unpacked) -> Result<Plan<'r>> {
        let files =
            BTreeMap::from_iter(release.tree.files().into_iter().map(|it| (it.path.as_str(), it)));
        let (mut plan, fetched) = (self.select(release, &files)?, self.evidence()?.fetched()?);
        let none = FetchedFiles::new();
        let earlier = if self.on_difference == OnDifference::Report { &none } else { &fetched };
        let (folders, earlier_folders) = (
            release.tree.folders(),
            BTreeSet::from_iter(earlier.keys().flat_map(|it| parents(it))),
        );
        let entries = self.entries(&(&folders | &earlier_folders), &plan.missing_folders)?;
        let stamps =
            Vec::from_iter(entries.iter().map(|it| Stamp::of(&self.folder.join(&it.path))));
        let digests = self.digests(&entries, &files, earlier).await?;
        // A release that lists no executable bit says nothing against one that the user has set.
        let clears_bits = release.has_tree_document || earlier.contains_key(FilesNames::TREE);

        let mut changed = Vec::new();
        for ((entry, found), stamp) in entries.into_iter().zip(digests).zip(stamps) {
            let (path, file) = (&*entry.path, files.get_key_value(&*entry.path));
            if entry.kind.is_dir() && (folders.contains(path) || earlier_folders.contains(path)) {
                plan.missing_folders.remove(path);
                plan.obsolete_folders.extend(earlier_folders.contains(path).then_some(entry.path));
                continue;
            }
            let is_ours =
                found.zip(earlier.get(path)).is_some_and(|(found, it)| it.contains(&found.sha256));
            plan.examined.extend(stamp.filter(|_| is_ours || file.is_some()));
            let is_in_the_way = plan.missing_folders.contains(path)
                || parents(path).any(|folder| plan.wanted.contains_key(folder));
            match (file.filter(|_| !entry.kind.is_dir()), found) {
                // One that --only leaves out stays for as long as it is right.
                (Some((path, file)), Some(found)) if found.sha256 == file.sha256 => {
                    plan.wanted.insert(path, file);
                    plan.missing.remove(path);
                    let is_wrong = found.executable.is_some_and(|it| it != file.executable);
                    plan.wrong_bit
                        .extend((is_wrong && (file.executable || clears_bits)).then_some(file));
                }
                (Some(_), _) if plan.wanted.contains_key(path) => {
                    changed.extend((!is_ours).then_some(entry.path))
                }
                _ if is_ours => plan.obsolete.push(entry.path),
                _ if file.is_some() || is_in_the_way => return Err(self.in_use(entry)),
                _ if entry.is_hidden => {}
                _ if self.is_shared && !earlier.is_empty() => plan.foreign.push(entry.path),
                _ => return Err(self.in_use(entry)),
            }
        }
        let needed = plan.folders();
        plan.obsolete_folders.retain(|path| !needed.contains(path.as_str()));
        self.refuse_changes(&plan, changed).map(|()| Plan { fetched, ..plan })
    }

    /// The plan for an empty folder.
    fn select<'r>(
        &self,
        release: &'r Unpacked,
        files: &BTreeMap<&'r str, &'r TreeFile>,
    ) -> Result<Plan<'r>> {
        let empty = release.tree.empty_folders.iter().map(|it| it.as_str());
        self.only.require_matches(release.tree.paths())?;
        let mut wanted = files.clone();
        wanted.retain(|path, _| release.is_added(path) || self.only.takes(path));
        let empty_folders = Vec::from_iter(empty.filter(|path| self.only.takes(path)));
        let plan = Plan { missing: wanted.clone(), wanted, empty_folders, ..Plan::default() };
        Ok(Plan { missing_folders: plan.folders(), ..plan })
    }

    /// What lies at the top and in the `known` folders. None of the `needed` ones may be a link.
    fn entries(&self, known: &BTreeSet<&str>, needed: &BTreeSet<&str>) -> Result<Vec<Entry>> {
        // The disk is asked, since it may find a link under another spelling than the one it lists.
        if let Some(link) = needed.iter().find(|path| self.folder.join(path).is_symlink()) {
            return Err(
                VerifyError::NotAFolder(self.folder.join(link).display().to_string()).into()
            );
        }
        if self.folder.try_exists()? { tree::entries(self.folder, known) } else { Ok(Vec::new()) }
    }

    /// Hashes each regular file that could be the release's, or one that an earlier fetch left.
    async fn digests(
        &self,
        entries: &[Entry],
        files: &BTreeMap<&str, &TreeFile>,
        earlier: &FetchedFiles,
    ) -> Result<Vec<Option<Found>>> {
        let job = |entry: &Entry| {
            let (file, earlier) = (files.get(&*entry.path), earlier.get(&entry.path));
            let may_be_earlier =
                earlier.into_iter().flatten().any(|it| Some(*it) != file.map(|it| it.sha256));
            let size = file.filter(|_| !may_be_earlier).map(|file| file.size);
            (entry.kind.is_file() && (file.is_some() || may_be_earlier))
                .then(|| (self.folder.join(&entry.path), size))
        };
        let jobs = Vec::from_iter(entries.iter().map(job));
        disk::blocking(move || {
            disk::parallel(&jobs, |job| job.as_ref().map_or(Ok(None), Found::at))
        })
        .await
    }

    fn refuse_changes(&self, plan: &Plan, changed: Vec<String>) -> Result<()> {
        let folder = self.folder.display().to_string();
        match self.on_difference {
            OnDifference::Update if !changed.is_empty() => {
                Err(InspectError::WouldReplace { folder, files: some_of(changed) }.into())
            }
            // Once a fetch has filled the folder, a file that is gone is a difference too.
            OnDifference::Report if self.is_filled() && !plan.missing.is_empty() => {
                Err(InspectError::NotAsPublished { folder, files: some_of(plan.missing.keys()) }
                    .into())
            }
            OnDifference::Report if !changed.is_empty() => {
                Err(InspectError::NotAsPublished { folder, files: some_of(changed) }.into())
            }
            _ => Ok(()),
        }
    }

    /// Whether a fetch has ended here, as its evidence shows.
    pub(super) fn is_filled(&self) -> bool {
        self.folder.join(EVIDENCE).exists() && !self.folder.join(WAITING).exists()
    }

    fn in_use(&self, entry: Entry) -> Error {
        InspectError::FolderInUse { folder: self.folder.display().to_string(), entry: entry.path }
            .into()
    }
}

/// A file as it lies in the folder.
#[derive(Clone, Copy)]
struct Found {
    sha256: Sha256,
    executable: Option<bool>,
}

impl Found {
    /// Nothing if the file lacks the one `size` that it would need to match anything.
    fn at((path, size): &(PathBuf, Option<u64>)) -> Result<Option<Self>> {
        let metadata = fs_err::symlink_metadata(path)?;
        if size.is_some_and(|size| size != metadata.len()) {
            return Ok(None);
        }
        let sha256 = disk::measure(path, &Meter::default())?.sha256;
        Ok(Some(Self { sha256, executable: disk::is_executable(&metadata) }))
    }
}
