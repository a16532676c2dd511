//! Downloads a release. No file gets its final name until all of them are verified, and a run
//! that was cut short is taken up where it stopped.

use std::{
    fs::{File, TryLockError},
    path::{Path, PathBuf},
};

use futures::{StreamExt, TryStreamExt, stream};

use super::InspectError;
use crate::{
    disk::{self, Sink},
    documents::{
        AssetName, Commit, Measure, Repository, Sha256, Tag, claim::Contents, dataset_layout,
        evaluation_layout::Series,
    },
    error::{Context, Error, Gate, Result, same},
    progress::Meter,
    transaction::{AttestedRelease, LockedRelease, ReadBack, Reader},
    verify::{
        VerifyError,
        folder::{self, EVIDENCE},
    },
};

/// Where downloads wait, inside the destination so that the last step is a rename.
const PARTIAL: &str = ".partial";

pub(crate) async fn fetch(
    read_back: ReadBack<'_>,
    repository: &Repository,
    tag: &Tag,
    folder: &Path,
) -> Result<AttestedRelease> {
    let release = read_back.reader.find(repository, tag).await?;
    let attested = read_back.attest(repository, release).await.gate(Gate::Public)?;
    save(read_back.reader, &attested, folder).await.map(|()| attested)
}

/// As [`fetch`], for evaluation evidence too. Gives the id of the manifest.
pub(crate) async fn fetch_signed(
    read_back: ReadBack<'_>,
    repository: &Repository,
    tag: &Tag,
    folder: &Path,
) -> Result<(LockedRelease, Sha256)> {
    let (other, reader) = match fetch(read_back, repository, tag, folder).await {
        Ok(attested) => return Ok(((*attested).clone(), attested.bundle.manifest_sha256)),
        Err(error) if error.code() == "NOT_A_RELEASE" => (error, read_back.reader),
        Err(error) => return Err(error),
    };
    let release = reader.find(repository, tag).await?;
    let assets = reader.assets(repository, &release).await?;
    let series = Series::detect(assets.iter().map(|asset| asset.name.as_str())).ok_or(other)?;
    let (locked, evidence) = read_back.evidence(repository, release, &series).await?;
    save(reader, &locked, folder).await.map(|()| (locked, evidence.manifest_sha256))
}

/// A dataset has no signature. Its host attests to its digests, and its tag names its commit.
pub(crate) async fn fetch_dataset(
    reader: Reader<'_>,
    repository: &Repository,
    commit: &Commit,
    folder: &Path,
) -> Result<LockedRelease> {
    let release = reader.find(repository, &dataset_layout::tag(commit)).await?;
    let assets = reader.assets(repository, &release).await?;
    let locked = reader.locked(repository, release, assets).await.gate(Gate::Public)?;
    same("the tag's commit", commit, &locked.tagged.commit).gate(Gate::Public)?;
    save(reader, &locked, folder).await.map(|()| locked)
}

async fn save(reader: Reader<'_>, locked: &LockedRelease, folder: &Path) -> Result<()> {
    fs_err::create_dir_all(folder)?;
    refuse_other_contents(folder, &locked.contents).await?;
    let waiting = folder.join(PARTIAL);
    let lock = claim(&waiting)?;
    let result = download(reader, locked, folder).await.gate(Gate::Public).and_then(|arrived| {
        folder::write_evidence(folder, &locked.attestation)?;
        arrived.into_iter().try_for_each(|(from, to)| fs_err::rename(from, to))?;
        Ok(disk::sync_folder(folder)?)
    });
    // What has arrived stays for the next run, unless the release itself is at fault.
    if result.as_ref().map_or_else(Error::is_refusal, |()| true) {
        let _ = std::fs::remove_dir_all(&waiting);
    }
    drop(lock);
    result
}

/// A file with an asset's name and other bytes is replaced only in a folder that a fetch has filled.
async fn refuse_other_contents(folder: &Path, contents: &Contents) -> Result<()> {
    let is_ours = [PARTIAL, EVIDENCE].iter().any(|name| folder.join(name).exists());
    for entry in fs_err::read_dir(folder)? {
        let entry = entry?;
        let (path, is_link) = (entry.path(), entry.file_type()?.is_symlink());
        let entry = entry.file_name().to_string_lossy().into_owned();
        // A link in an asset's place is replaced, but these two would be written through.
        if is_link && [PARTIAL, EVIDENCE].contains(&entry.as_str()) {
            return Err(VerifyError::Escapes(entry).into());
        }
        let belongs =
            match entry.parse().ok().and_then(|name: AssetName| contents.assets.get(&name)) {
                Some(asset) => is_ours || is_link || holds(&path, *asset).await?,
                None => entry.starts_with('.'),
            };
        if !belongs {
            let folder = folder.display().to_string();
            return Err(InspectError::FolderInUse { folder, entry }.into());
        }
    }
    Ok(())
}

/// Takes the waiting folder over from any run that died, for as long as the file is kept open.
fn claim(waiting: &Path) -> Result<File> {
    fs_err::create_dir_all(waiting)?;
    for entry in fs_err::read_dir(waiting)? {
        let entry = entry?;
        if entry.file_type()?.is_symlink() {
            fs_err::remove_file(entry.path())?;
        }
    }
    let lock = fs_err::File::create(waiting.join("lock"))?.into_file();
    match lock.try_lock() {
        Ok(()) => Ok(lock),
        Err(TryLockError::Error(error)) => Err(error).about(waiting.display()),
        Err(TryLockError::WouldBlock) => {
            Err(InspectError::FolderBusy(disk::parent(waiting).display().to_string()).into())
        }
    }
}

/// Gets each asset that `folder` lacks. Gives where each one waits, and where it belongs.
async fn download(
    reader: Reader<'_>,
    locked: &LockedRelease,
    folder: &Path,
) -> Result<Vec<(PathBuf, PathBuf)>> {
    let assets = locked.largest_first();
    let total = assets.iter().map(|(_, measure)| measure.size).sum();
    let meter = reader.retry.reporter.meter("downloading", total);
    let download = async |(name, measure): (&AssetName, Measure)| {
        let to = folder.join(name.as_str());
        if holds(&to, measure).await? {
            meter.advance(measure.size);
            return Ok(None);
        }
        // What a fetch of another release left under this name is not taken up.
        let key = Sha256::of(format!("{name} {}", measure.sha256).as_bytes());
        let from = folder.join(PARTIAL).join(key.to_string());
        match locked.contents.document(name) {
            Some(bytes) => disk::write(&from, bytes)?,
            None => resume(reader, locked, name, &from, &meter).await?,
        }
        Ok::<_, Error>(Some((from, to)))
    };
    let downloads =
        stream::iter(assets).map(download).buffer_unordered(Reader::DOWNLOADS_IN_FLIGHT);
    Ok(downloads.try_collect::<Vec<_>>().await?.into_iter().flatten().collect())
}

async fn holds(path: &Path, expected: Measure) -> Result<bool> {
    if !path.symlink_metadata().is_ok_and(|it| it.is_file() && it.len() == expected.size) {
        return Ok(false);
    }
    let path = path.to_owned();
    Ok(disk::blocking(move || disk::measure(&path, &Meter::default())).await? == expected)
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
    let owned = path.to_owned();
    let sink = disk::blocking(move || Sink::append(&owned)).await?;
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
