//! Downloads a release. No file gets its final name until all of them are verified, and a run
//! that was cut short is taken up where it stopped.

use std::path::{Path, PathBuf};

use futures::{StreamExt, TryStreamExt, stream};
use serde::Serialize;

use super::{
    Download, InspectError, OnDifference, OutFolder,
    folder::{Plan, WAITING},
};
use crate::{
    documents::{AssetName, Measure, Sha256},
    error::{Context, Error, Gate, Result},
    system::{Lock, Meter, Sink, disk},
    transaction::Reader,
    verify::{channels::Metadata, evidence::Evidence},
};

/// What a fetch has done to its folder.
#[derive(Default, Serialize)]
pub(crate) struct Saved {
    /// Those that the folder has now.
    pub(crate) assets: Vec<AssetName>,
    pub(crate) downloaded: Vec<AssetName>,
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

/// Puts the assets of a release in a folder, with the evidence for them.
pub(crate) async fn save(
    download: &Download<'_>,
    to: OutFolder<'_>,
    floor: Option<FloorChange<'_>>,
) -> Result<Saved> {
    let plan = to.plan(&download.contents).await?;
    if to.on_difference == OnDifference::Report && to.is_filled() {
        return Evidence(to.folder)
            .require_attestation_of(&download.contents)
            .map(|()| plan.into());
    }
    let fill = async || {
        let evidence = Evidence(to.folder);
        if evidence.fetched()? != plan.fetched {
            return Err(busy(to.folder));
        }
        let arrived = receive(download, &plan.missing, to.folder).await.gate(Gate::Public)?;
        floor.iter().try_for_each(|floor| floor.store(to.folder))?;
        replace(download, &plan, arrived, to.folder)
    };
    locked(to.folder, fill).await.map(|()| plan.into())
}

/// Takes the folder from one release to the other. `verify` refuses it until this has ended.
fn replace(
    download: &Download,
    plan: &Plan,
    arrived: Vec<(PathBuf, PathBuf)>,
    folder: &Path,
) -> Result<()> {
    let evidence = Evidence(folder);
    // From here on a file may be of either release, and a rerun must know both as its own.
    let (mut either, ours) = (plan.fetched.clone(), plan.wanted_files());
    ours.iter().for_each(|(name, digests)| either.entry(name.clone()).or_default().extend(digests));
    evidence.write_fetched(either)?;
    // These go first, since on some disks a new name that differs only in case is the same file.
    plan.obsolete.iter().try_for_each(|name| fs_err::remove_file(folder.join(name)))?;
    arrived.into_iter().try_for_each(|(from, to)| fs_err::rename(from, to))?;
    disk::sync_folder(folder)?;
    if let Some(locked) = download.proof() {
        evidence.write_attestation(&locked.attestation, locked.root_proof.as_deref())?;
    }
    evidence.settle(&download.contents, ours)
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

/// Gives where each of the `missing` assets waits, and where it belongs.
async fn receive(
    download: &Download<'_>,
    missing: &[AssetName],
    folder: &Path,
) -> Result<Vec<(PathBuf, PathBuf)>> {
    let mut assets = download.contents.largest_first();
    assets.retain(|(name, _)| missing.contains(name));
    let total = assets.iter().map(|(_, measure)| measure.size).sum();
    let meter = download.retry().reporter.meter("downloading", total);
    let receive = async |(name, measure): (&AssetName, Measure)| {
        // What a fetch of another release left under this name is not taken up.
        let key = Sha256::of(format!("{name} {}", measure.sha256).as_bytes());
        let from = folder.join(WAITING).join(key.to_string());
        match download.contents.document(name) {
            Some(bytes) => disk::write(&from, bytes)?,
            None => resume(download, name, &from, &meter).await?,
        }
        Ok::<_, Error>((from, folder.join(name.as_str())))
    };
    let downloads = stream::iter(assets).map(receive);
    downloads.buffer_unordered(Reader::DOWNLOADS_IN_FLIGHT).try_collect().await
}

async fn resume(
    download: &Download<'_>,
    name: &AssetName,
    path: &Path,
    meter: &Meter,
) -> Result<()> {
    let receive = async |sink: Sink| {
        let sink = sink.limited(download.contents.assets[name].size).metered(meter.clone());
        download.receive(name, &sink).await?;
        Ok::<_, Error>(disk::blocking(move || sink.sync()).await?)
    };
    // The file is made here, and not on the other thread. That thread outlives a refusal of another
    // asset, and could make it in the waiting folder while that is being removed.
    let file = fs_err::OpenOptions::new().read(true).append(true).create(true).open(path)?;
    let sink = disk::blocking(move || Sink::append(file)).await?;
    let kept = sink.len();
    if kept > 0 {
        download.retry().reporter.step(&format!("resuming {name} after {kept} bytes"));
        meter.advance(kept);
    }
    match receive(sink).await {
        // The fault may be in what was kept, as after a power cut.
        Err(error) if error.is_refusal() && kept > 0 => receive(Sink::file(path)?).await,
        result => result,
    }
}
