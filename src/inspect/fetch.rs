//! Downloads a release. No file gets its final name until all of them are verified, and a run
//! that was cut short is taken up where it stopped.

use std::path::{Path, PathBuf};

use futures::{StreamExt, TryStreamExt, stream};

use super::{InspectError, OnDifference, OutFolder, folder::WAITING};
use crate::{
    documents::{AssetName, Measure, Sha256},
    error::{Context, Error, Gate, Result},
    system::{Lock, Meter, Sink, disk},
    transaction::{LockedRelease, Reader},
    verify::folder,
};

/// Puts the assets of a release in a folder, with the evidence of its lock.
pub(crate) async fn save(
    reader: Reader<'_>,
    locked: &LockedRelease,
    to: OutFolder<'_>,
) -> Result<()> {
    let (folder, waiting) = (to.folder, to.folder.join(WAITING));
    fs_err::create_dir_all(folder)?;
    let missing = to.missing(locked).await?;
    if to.on_difference == OnDifference::Report && to.is_filled() {
        return folder::require_evidence_of(folder, &locked.contents);
    }
    let lock = claim(&waiting)?;
    let arrived = download(reader, locked, &missing, folder).await.gate(Gate::Public);
    let result = arrived.and_then(|arrived| {
        arrived.into_iter().try_for_each(|(from, to)| fs_err::rename(from, to))?;
        disk::sync_folder(folder)?;
        // Until now the earlier evidence says which of the files a rerun may replace.
        folder::write_evidence(folder, &locked.attestation, locked.root_proof.as_deref())
    });
    // What has arrived stays for the next run, unless the release itself is at fault.
    if result.as_ref().map_or_else(Error::is_refusal, |()| true) {
        let _ = std::fs::remove_dir_all(&waiting);
    }
    drop(lock);
    result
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
    let busy = || InspectError::FolderBusy(disk::parent(waiting).display().to_string()).into();
    Lock::try_take(&waiting.join("lock"))?.ok_or_else(busy)
}

/// Gives where each of the `missing` assets waits, and where it belongs.
async fn download(
    reader: Reader<'_>,
    locked: &LockedRelease,
    missing: &[AssetName],
    folder: &Path,
) -> Result<Vec<(PathBuf, PathBuf)>> {
    let mut assets = locked.largest_first();
    assets.retain(|(name, _)| missing.contains(name));
    let total = assets.iter().map(|(_, measure)| measure.size).sum();
    let meter = reader.retry.reporter.meter("downloading", total);
    let download = async |(name, measure): (&AssetName, Measure)| {
        // What a fetch of another release left under this name is not taken up.
        let key = Sha256::of(format!("{name} {}", measure.sha256).as_bytes());
        let from = folder.join(WAITING).join(key.to_string());
        match locked.contents.document(name) {
            Some(bytes) => disk::write(&from, bytes)?,
            None => resume(reader, locked, name, &from, &meter).await?,
        }
        Ok::<_, Error>((from, folder.join(name.as_str())))
    };
    let downloads = stream::iter(assets).map(download);
    downloads.buffer_unordered(Reader::DOWNLOADS_IN_FLIGHT).try_collect().await
}

async fn resume(
    reader: Reader<'_>,
    locked: &LockedRelease,
    name: &AssetName,
    path: &Path,
    meter: &Meter,
) -> Result<()> {
    let receive = async |sink: Sink| {
        let sink = sink.limited(locked.contents.assets[name].size).metered(meter.clone());
        reader.receive(locked, name, &sink).await?;
        Ok::<_, Error>(disk::blocking(move || sink.sync()).await?)
    };
    // The file is made here, and not on the other thread. That thread outlives a refusal of another
    // asset, and could make it in the waiting folder while that is being removed.
    let file = fs_err::OpenOptions::new().read(true).append(true).create(true).open(path)?;
    let sink = disk::blocking(move || Sink::append(file)).await?;
    let kept = sink.len();
    if kept > 0 {
        reader.retry.reporter.step(&format!("resuming {name} after {kept} bytes"));
        meter.advance(kept);
    }
    match receive(sink).await {
        // The fault may be in what was kept, as after a power cut.
        Err(error) if error.is_refusal() && kept > 0 => receive(Sink::file(path)?).await,
        result => result,
    }
}
