//! Making a tree's files from its assets, for a fetch and for a staged release.
//!
//! They wait in one folder, under names that no tree can choose, until all of them are verified. A
//! later run takes up what it finds there.

use std::{
    io::{BufRead, BufReader, Read, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::RwLock;

use crate::{
    documents::{
        AssetName, Hasher, Measure, Sha256, Tree, TreeFile,
        tree::{Group, TreeAsset},
    },
    error::{Context, Result},
    system::{Meter, Reporter, Sink, disk},
    transaction::Reader,
};

/// A place that has a tree's assets.
#[async_trait]
pub(crate) trait Supplier: Sync {
    /// Appends the rest of an asset to `sink`.
    async fn supply(&self, name: &AssetName, sink: &Sink) -> Result<()>;
}

/// Where a file waits. What a fetch of another release left for that path is not taken up.
pub(crate) fn waiting_file(waiting: &Path, file: &TreeFile) -> PathBuf {
    waiting.join(Sha256::of(format!("{} {}", file.path, file.sha256).as_bytes()).to_string())
}

/// Leaves each wanted file at its [`waiting_file`], verified.
pub(crate) async fn receive(
    (supplier, tree): (&dyn Supplier, &Tree),
    is_wanted: &(dyn Fn(&TreeFile) -> bool + Sync),
    waiting: &Path,
    reporter: &dyn Reporter,
) -> Result<()> {
    let mut groups = Vec::from_iter(tree.groups.iter().filter(|it| it.files.iter().any(is_wanted)));
    // The largest transfer decides when the work ends, so it starts first.
    groups.sort_by_key(|group| std::cmp::Reverse(group.size()));
    let meter = reporter.meter("downloading", groups.iter().map(|group| group.size()).sum());
    let restore =
        Restore { supplier, is_wanted, waiting, reporter, meter, unpacking: Arc::default() };
    let work = Vec::from_iter(groups.into_iter().map(|group| restore.group(group)));
    let result =
        stream::iter(work).buffer_unordered(Reader::DOWNLOADS_IN_FLIGHT).try_collect().await;
    // A thread that unpacks outlives the failure of another group. It must not make files while the
    // caller removes the folder.
    drop(restore.unpacking.write().await);
    result
}

struct Restore<'a> {
    supplier: &'a dyn Supplier,
    is_wanted: &'a (dyn Fn(&TreeFile) -> bool + Sync),
    waiting: &'a Path,
    reporter: &'a dyn Reporter,
    meter: Meter,
    /// Each thread that unpacks holds it for reading.
    unpacking: Arc<RwLock<()>>,
}

impl Restore<'_> {
    async fn group(&self, group: &Group) -> Result<()> {
        let ([file], [_, more @ ..]) = (&group.files[..], &group.assets[..]) else {
            return self.pack(group).await;
        };
        let path = waiting_file(self.waiting, file);
        self.join(group, &path).await?;
        if more.is_empty() {
            return Ok(());
        }
        let meter = self.reporter.meter(&format!("hashing {}", file.path), file.size);
        let found = disk::blocking(move || disk::measure(&path, &meter)).await?;
        file.measure().require(&found).about(&file.path)
    }

    async fn pack(&self, group: &Group) -> Result<()> {
        let mut members = Vec::new();
        let mut offset = 0;
        for file in &group.files {
            if (self.is_wanted)(file) {
                members.push(Member {
                    file: file.clone(),
                    offset,
                    path: waiting_file(self.waiting, file),
                });
            }
            offset += file.size;
        }
        let members = disk::blocking(move || {
            Vec::from_iter(members.into_iter().filter(|it| !it.has_arrived()))
        })
        .await;
        if members.is_empty() {
            self.meter.advance(group.size());
            return Ok(());
        }
        let digests = String::from_iter(group.assets.iter().map(|it| it.sha256.to_string()));
        let key = Sha256::of(format!("{} {digests}", group.files[0].path).as_bytes());
        let pack = self.waiting.join(format!("{key}.pack"));
        fs_err::OpenOptions::new().append(true).create(true).open(&pack)?;
        self.join(group, &pack).await?;
        let held = self.unpacking.clone().read_owned().await;
        disk::blocking(move || {
            let _held = held;
            unpack(&pack, &members)?;
            Ok(fs_err::remove_file(pack)?)
        })
        .await
    }

    /// Downloads a group's assets into one file, each after the last.
    async fn join(&self, group: &Group, path: &Path) -> Result<()> {
        let mut start = 0;
        for asset in &group.assets {
            let kept = self.open(path, start, group.size(), asset).await?;
            let length = kept.len();
            if length > 0 {
                self.reporter.step(&format!("resuming {} after {length} bytes", asset.name));
                self.meter.advance(length);
            }
            match self.download(asset, kept).await {
                // The fault may be in what was kept, as after a power cut.
                Err(error) if error.is_refusal() && length > 0 => {
                    self.download(asset, self.open(path, start, start, asset).await?).await?;
                }
                result => result?,
            }
            start += asset.size;
        }
        Ok(())
    }

    /// A sink for the asset that lies at `start`. Of the file, only `keep` bytes stay.
    async fn open(&self, path: &Path, start: u64, keep: u64, asset: &TreeAsset) -> Result<Sink> {
        // The file is made here, and not on the other thread, which may outlive a failure.
        let mut file = fs_err::OpenOptions::new()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .open(path)?;
        file.set_len(file.metadata()?.len().min(keep))?;
        file.seek(SeekFrom::Start(start))?;
        let size = asset.size;
        Ok(disk::blocking(move || Sink::append(file, size)).await?.metered(self.meter.clone()))
    }

    async fn download(&self, asset: &TreeAsset, sink: Sink) -> Result<()> {
        if sink.len() < asset.size {
            self.supplier.supply(&asset.name, &sink).await?;
        }
        asset.measure().require(&sink.measure()).about(&asset.name)?;
        Ok(disk::blocking(move || sink.sync()).await?)
    }
}

/// A file in a pack.
struct Member {
    file: TreeFile,
    offset: u64,
    /// Where it is to wait.
    path: PathBuf,
}

impl Member {
    fn has_arrived(&self) -> bool {
        disk::measure(&self.path, &Meter::default()).is_ok_and(|found| found == self.file.measure())
    }
}

/// The files are not flushed one by one, which would take far longer than writing them.
fn unpack(pack: &Path, members: &[Member]) -> Result<()> {
    let (mut pack, mut position) =
        (BufReader::with_capacity(256 << 10, fs_err::File::open(pack)?), 0);
    for Member { file, offset, path } in members {
        if *offset != position {
            pack.seek(SeekFrom::Start(*offset))?;
        }
        let (mut source, mut output) = ((&mut pack).take(file.size), fs_err::File::create(path)?);
        let (mut hasher, mut size) = (Hasher::new(), 0);
        while let bytes @ [_, ..] = source.fill_buf()? {
            output.write_all(bytes)?;
            hasher.update(bytes);
            let length = bytes.len();
            source.consume(length);
            size += length as u64;
        }
        file.measure().require(&Measure { size, sha256: hasher.finish() }).about(&file.path)?;
        position = offset + size;
    }
    Ok(())
}
