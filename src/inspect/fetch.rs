//! Downloads a release. No file gets its final name until all of them are verified, and a run
//! that was cut short is taken up where it stopped.

use std::path::Path;

use serde::Serialize;

use super::{Download, InspectError, OnDifference, OutFolder, folder::Plan};
use crate::{
    documents::{TreeFile, files_layout::WAITING},
    error::{Context, Error, Gate, Result},
    files::restore,
    system::{Lock, disk},
    verify::{channels::Metadata, evidence::Evidence},
};

/// What a fetch has done to its folder.
#[derive(Default, Serialize)]
pub(crate) struct Saved {
    /// The paths of the files that the folder has now.
    pub(crate) assets: Vec<String>,
    pub(crate) downloaded: Vec<String>,
    /// Files of the earlier release, which this one lacks.
    pub(crate) removed: Vec<String>,
    /// Files that are no part of the release, and that no fetch put there.
    pub(crate) left_alone: Vec<String>,
}

/// The floor that a folder had when the run read it, and the one that it is to have.
#[derive(Clone, Copy)]
pub(crate) struct FloorChange<'a> {
    pub(super) from: Option<&'a Metadata>,
    pub(super) to: &'a Metadata,
}

/// Puts the files of a release in a folder, with the evidence for them.
pub(crate) async fn save(
    download: &mut Download<'_>,
    to: OutFolder<'_>,
    floor: Option<FloorChange<'_>>,
) -> Result<Saved> {
    let release = download.unpacked(to.keeps_assets).await.gate(Gate::Public)?;
    let (download, mut plan) = (&*download, to.plan(&release).await?);
    if to.on_difference == OnDifference::Report && to.is_filled() {
        if download.attestation().is_some() {
            Evidence(to.folder).require_attestation_of(&download.contents)?;
        }
        return Ok(plan.into());
    }
    let fill = async || {
        if Evidence(to.folder).fetched()? != plan.fetched {
            return Err(busy(to.folder));
        }
        let is_missing = |file: &TreeFile| plan.missing.contains_key(file.path.as_str());
        let (waiting, reporter) = (to.folder.join(WAITING), &*download.retry().reporter);
        restore::receive((download, &release.tree), &is_missing, &waiting, reporter)
            .await
            .gate(Gate::Public)?;
        plan.require_unchanged(to.folder)?;
        floor.iter().try_for_each(|floor| floor.store(to.folder))?;
        replace(download, &mut plan, to.folder)
    };
    locked(to.folder, fill).await.map(|()| plan.into())
}

/// Takes the folder from one release to the other. `verify` refuses it until this has ended.
fn replace(download: &Download, plan: &mut Plan, folder: &Path) -> Result<()> {
    let (evidence, earlier) = (Evidence(folder), std::mem::take(&mut plan.fetched));
    // From here on a file may be of either release, and a rerun must know both as its own.
    evidence.write_fetched(plan.recorded_in(earlier))?;
    // These go first, since on some disks a new name that differs only in case is the same file.
    plan.obsolete.iter().try_for_each(|path| fs_err::remove_file(folder.join(path)))?;
    for path in plan.obsolete_folders.iter().rev() {
        // One that holds the user's own files stays.
        let _ = std::fs::remove_dir(folder.join(path));
    }
    plan.missing_folders.iter().try_for_each(|path| fs_err::create_dir_all(folder.join(path)))?;
    for (path, file) in &plan.missing {
        let arrived = restore::waiting_file(&folder.join(WAITING), file);
        if file.executable {
            disk::set_executable(&arrived, true)?;
        }
        fs_err::rename(arrived, folder.join(path))?;
    }
    for file in &plan.wrong_bit {
        // Some disks show every file as executable, and refuse to change that.
        let set = disk::set_executable(&folder.join(file.path.as_str()), file.executable);
        set.or_else(|error| if file.executable { Err(error) } else { Ok(()) })?;
    }
    disk::sync_folder(folder)?;
    if let Some((attestation, root_proof)) = download.attestation() {
        evidence.write_attestation(attestation, root_proof)?;
    }
    evidence.settle(&download.contents, plan.recorded_in(Default::default()))
}

impl FloorChange<'_> {
    /// Saves the floor alone.
    pub(super) async fn save(self, folder: &Path) -> Result<()> {
        match self.from == Some(self.to) {
            true => Ok(()),
            false => locked(folder, async || self.store(folder)).await,
        }
    }

    fn store(self, folder: &Path) -> Result<()> {
        match Evidence(folder).floor()? {
            found if found.as_ref() == Some(self.to) => Ok(()),
            found if found.as_ref() == self.from => Evidence(folder).write_floor(self.to),
            _ => Err(busy(folder)),
        }
    }
}

/// Does `work` while no other run can change the folder.
async fn locked(folder: &Path, work: impl AsyncFnOnce() -> Result<()>) -> Result<()> {
    let waiting = folder.join(WAITING);
    let lock = claim(&waiting)?;
    let result = work().await;
    // What has arrived stays for the next run, unless the release itself is at fault.
    if result.as_ref().map_or_else(Error::is_refusal, |()| true) {
        let _ = std::fs::remove_dir_all(&waiting);
    }
    drop(lock);
    let _ = std::fs::remove_dir(&waiting);
    result
}

fn busy(folder: &Path) -> Error {
    InspectError::FolderBusy(folder.display().to_string()).into()
}

/// Takes the waiting folder over from any run that died.
fn claim(waiting: &Path) -> Result<Lock> {
    fs_err::create_dir_all(waiting)?;
    for entry in fs_err::read_dir(waiting)? {
        let entry = entry?;
        if entry.file_type()?.is_symlink() {
            fs_err::remove_file(entry.path())?;
        }
    }
    Lock::try_take(&waiting.join("lock"))?.ok_or_else(|| busy(disk::parent(waiting)))
}
