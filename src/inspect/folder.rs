//! The folder that a release is fetched into, and what of the user's it may not lose.

use std::{collections::BTreeSet, path::Path};

use super::{InspectError, Saved};
use crate::{
    documents::{AssetName, Contents, Measure, Sha256, files_layout::Payload},
    error::{Result, listed},
    files::Pattern,
    system::{Meter, disk},
    verify::{
        VerifyError,
        evidence::{EVIDENCE, Evidence, FetchedFiles},
    },
};

/// Where downloads wait, inside the folder so that the last step is a rename.
pub(super) const WAITING: &str = ".lexops-fetch";

#[derive(Clone, Copy)]
pub(crate) struct OutFolder<'a> {
    pub(crate) folder: &'a Path,
    pub(crate) on_difference: OnDifference,
    /// The assets to get beside the signed documents. With no pattern, all.
    pub(crate) only: &'a [Pattern],
    /// Whether a folder that a fetch has filled may have gained other files since.
    pub(crate) is_shared: bool,
}

/// What becomes of a file that has an asset's name and other bytes.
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
pub(super) struct Plan {
    /// The assets that it is to hold.
    wanted: Payload,
    pub(super) missing: Vec<AssetName>,
    /// Files that an earlier fetch put there, and that are still as it left them.
    pub(super) obsolete: Vec<String>,
    foreign: Vec<String>,
    pub(super) fetched: FetchedFiles,
}

impl Plan {
    pub(super) fn wanted_files(&self) -> FetchedFiles {
        self.wanted.iter().map(|(name, it)| (name.to_string(), [it.sha256].into())).collect()
    }
}

impl From<Plan> for Saved {
    fn from(Plan { wanted, missing, obsolete, foreign, .. }: Plan) -> Self {
        Self {
            assets: wanted.into_keys().collect(),
            downloaded: missing,
            removed: obsolete,
            left_alone: foreign,
        }
    }
}

impl<'a> OutFolder<'a> {
    pub(crate) fn new(folder: &'a Path, on_difference: OnDifference) -> Self {
        Self { folder, on_difference, only: &[], is_shared: false }
    }

    /// Refuses a folder whose hidden parts are links, since those would be written through.
    pub(super) fn evidence(&self) -> Result<Evidence<'a>> {
        match [WAITING, EVIDENCE].into_iter().find(|name| self.folder.join(name).is_symlink()) {
            Some(name) => Err(VerifyError::Escapes(name.to_owned()).into()),
            None => Ok(Evidence(self.folder)),
        }
    }

    /// Compares the folder with a release. It refuses one in which getting that would do harm.
    pub(super) async fn plan(&self, release: &Contents) -> Result<Plan> {
        let mut plan = Plan {
            wanted: self.wanted(release)?,
            fetched: self.evidence()?.fetched()?,
            ..Plan::default()
        };
        let (mut present, mut changed) = (BTreeSet::new(), Vec::new());
        for (name, is_folder) in self.entries()? {
            let asset = name.parse().ok().and_then(|name| release.assets.get_key_value(&name));
            let earlier =
                plan.fetched.get(&name).filter(|_| self.on_difference != OnDifference::Report);
            let found = digest(&self.folder.join(&name), asset.map(|it| it.1), earlier).await?;
            let is_ours =
                found.zip(earlier).is_some_and(|(found, earlier)| earlier.contains(&found));
            match asset.filter(|_| !is_folder) {
                // One that --only leaves out stays for as long as it is right.
                Some((asset, expected)) if found == Some(expected.sha256) => {
                    plan.wanted.insert(asset.clone(), *expected);
                    present.insert(asset);
                }
                Some((asset, _)) if plan.wanted.contains_key(asset) => {
                    changed.extend((!is_ours).then_some(name))
                }
                _ if is_ours => plan.obsolete.push(name),
                _ if self.is_shared && !plan.fetched.is_empty() && asset.is_none() => {
                    plan.foreign.push(name)
                }
                _ => {
                    return Err(
                        InspectError::FolderInUse { folder: self.name(), entry: name }.into()
                    );
                }
            }
        }
        plan.missing = plan.wanted.keys().filter(|name| !present.contains(name)).cloned().collect();
        match self.on_difference {
            OnDifference::Update if !changed.is_empty() => {
                Err(InspectError::WouldReplace { folder: self.name(), files: listed(changed) }
                    .into())
            }
            // Once a fetch has filled the folder, a file that is gone is a difference too.
            OnDifference::Report
                if !changed.is_empty() || (self.is_filled() && !plan.missing.is_empty()) =>
            {
                let files = if self.is_filled() { listed(&plan.missing) } else { listed(changed) };
                Err(InspectError::NotAsPublished { folder: self.name(), files }.into())
            }
            _ => Ok(plan),
        }
    }

    /// Whether a fetch has ended here, as its evidence shows.
    pub(super) fn is_filled(&self) -> bool {
        self.folder.join(EVIDENCE).exists() && !self.folder.join(WAITING).exists()
    }

    fn wanted(&self, release: &Contents) -> Result<Payload> {
        let names = || release.assets.keys();
        if let Some(idle) =
            self.only.iter().find(|it| !names().any(|name| it.covers(name.as_str().as_ref())))
        {
            return Err(InspectError::NoMatch {
                pattern: idle.as_str().to_owned(),
                assets: listed(names()),
            }
            .into());
        }
        let mut wanted = release.assets.clone();
        wanted.retain(|name, _| {
            release.document(name).is_some() || Pattern::selects(self.only, name)
        });
        Ok(wanted)
    }

    /// The names in the folder that are not hidden, in order, each with whether it is a folder.
    fn entries(&self) -> Result<Vec<(String, bool)>> {
        let mut entries = Vec::new();
        for entry in self
            .folder
            .try_exists()?
            .then(|| fs_err::read_dir(self.folder))
            .transpose()?
            .into_iter()
            .flatten()
        {
            let entry = entry?;
            entries.push((
                entry.file_name().to_string_lossy().into_owned(),
                entry.file_type()?.is_dir(),
            ));
        }
        entries.retain(|(name, _)| !name.starts_with('.'));
        entries.sort();
        Ok(entries)
    }

    fn name(&self) -> String {
        self.folder.display().to_string()
    }
}

/// Nothing for a link or a folder, or where it is plain that no digest could match.
async fn digest(
    path: &Path,
    expected: Option<&Measure>,
    earlier: Option<&BTreeSet<Sha256>>,
) -> Result<Option<Sha256>> {
    let may_be_earlier =
        earlier.into_iter().flatten().any(|it| Some(*it) != expected.map(|it| it.sha256));
    if expected.is_none() && !may_be_earlier {
        return Ok(None);
    }
    let found = fs_err::symlink_metadata(path)?;
    if !found.is_file() || (expected.is_some_and(|it| it.size != found.len()) && !may_be_earlier) {
        return Ok(None);
    }
    let path = path.to_owned();
    Ok(Some(disk::blocking(move || disk::measure(&path, &Meter::default())).await?.sha256))
}
