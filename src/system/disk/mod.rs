//! Local bytes: bounded reads, atomic writes, hashing, and folders that clean up after a kill.

mod lock;
mod output;
mod pending;
mod scratch;
mod sink;
mod stamp;

use std::{
    io::{self, Read, Write},
    path::Path,
    sync::atomic::{AtomicUsize, Ordering},
};

pub(crate) use lock::{Lock, LockBusy};
pub(crate) use output::{holds_json, require_replaceable};
pub(crate) use pending::Pending;
pub(crate) use scratch::Scratch;
pub(crate) use sink::Sink;
pub(crate) use stamp::Stamp;

use super::Meter;
use crate::{
    documents::{Contents, Document, DocumentError, Measure},
    error::{Context, Result},
};

/// Reads a whole file, but never more than `limit` bytes of it.
pub(crate) fn read(path: &Path, limit: u64) -> Result<Vec<u8>> {
    read_from(fs_err::File::open(path)?, path.display(), limit)
}

pub(crate) fn read_from(
    reader: impl Read,
    name: impl std::fmt::Display,
    limit: u64,
) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(limit + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit {
        return Err(DocumentError::TooLarge { limit }).about(name);
    }
    Ok(bytes)
}

pub(crate) fn read_document<T: Document>(path: &Path) -> Result<T> {
    T::parse(&read(path, T::LIMIT)?).about(path.display())
}

/// The names in a folder, sorted. A folder that does not exist has none.
pub(crate) fn names_in(folder: &Path) -> Result<Vec<String>> {
    let entries = match fs_err::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries?,
    };
    let names = entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
    let mut names = names.collect::<Result<Vec<_>>>()?;
    names.sort();
    Ok(names)
}

/// Replaces a file so that a reader, or a crash, sees the old bytes or the new ones.
pub(crate) fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    staged(path, bytes, Access::Anyone)?.commit()
}

pub(crate) fn write_documents(folder: &Path, contents: &Contents) -> Result<()> {
    contents.documents.iter().try_for_each(|(name, it)| write(&folder.join(name.as_str()), &it.0))
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Access {
    Anyone,
    OwnerOnly,
}

/// Writes a file whole, unless there is one already. Says whether it did.
pub(crate) fn create(path: &Path, bytes: &[u8], access: Access) -> Result<bool> {
    staged(path, bytes, access)?.commit_if_new()
}

fn staged(path: &Path, bytes: &[u8], access: Access) -> Result<Pending> {
    let mut file = Pending::new(path, access)?;
    file.write_all(bytes)?;
    Ok(file)
}

/// Whether `path` lies in `folder`, or leads there through a link. Neither need exist.
pub(crate) fn is_within(path: &Path, folder: &Path) -> bool {
    let (Ok(path), Ok(folder)) = (std::path::absolute(path), folder.canonicalize()) else {
        return false;
    };
    // A `..` leaves the folder that the path has named so far.
    let steps = path.ancestors().take_while(|step| step.file_name().is_some());
    let start = path.ancestors().find(|step| step.file_name().is_none());
    steps.chain(start).any(|step| step.canonicalize().is_ok_and(|it| it.starts_with(&folder)))
}

pub(crate) fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Makes a rename into `folder` durable. Only Unix needs this, or allows it.
pub(crate) fn sync_folder(folder: &Path) -> io::Result<()> {
    if cfg!(unix) { fs_err::File::open(folder)?.sync_all() } else { Ok(()) }
}

/// Nothing on a system that has no executable bit.
#[cfg(unix)]
pub(crate) fn is_executable(file: &std::fs::Metadata) -> Option<bool> {
    Some(std::os::unix::fs::MetadataExt::mode(file) & 0o100 != 0)
}

#[cfg(not(unix))]
pub(crate) fn is_executable(_: &std::fs::Metadata) -> Option<bool> {
    None
}

/// Lets whoever may read a file execute it, or nobody.
#[cfg(unix)]
pub(crate) fn set_executable(path: &Path, executable: bool) -> io::Result<()> {
    use std::os::unix::fs::PermissionsExt;
    let old = fs_err::metadata(path)?.permissions().mode();
    let new = if executable { old | (old & 0o444) >> 2 } else { old & !0o111 };
    if new == old { Ok(()) } else { fs_err::set_permissions(path, PermissionsExt::from_mode(new)) }
}

#[cfg(not(unix))]
pub(crate) fn set_executable(_: &Path, _: bool) -> io::Result<()> {
    Ok(())
}

pub(crate) fn measure(path: &Path, meter: &Meter) -> Result<Measure> {
    let sink = Sink::discard().metered(meter.clone());
    sink.fill(fs_err::File::open(path)?)?;
    Ok(sink.measure())
}

/// Measures files on all cores. The largest starts first, since it decides when the work ends.
pub(crate) fn measure_all(
    paths: &[impl AsRef<Path> + Sync],
    meter: impl FnOnce(u64) -> Meter,
) -> Result<Vec<Measure>> {
    let sizes =
        paths.iter().map(|path| Ok(fs_err::metadata(path)?.len())).collect::<Result<Vec<_>>>()?;
    let meter = meter(sizes.iter().sum());
    let mut order: Vec<_> = (0..paths.len()).collect();
    order.sort_by_key(|&index| std::cmp::Reverse(sizes[index]));
    let measures = parallel(&order, |&index| measure(paths[index].as_ref(), &meter))?;
    let mut measured: Vec<_> = order.into_iter().zip(measures).collect();
    measured.sort_by_key(|(index, _)| *index);
    Ok(measured.into_iter().map(|(_, measure)| measure).collect())
}

/// Maps `jobs` on all cores, starting them in order. The error is that of the earliest failed job.
pub(crate) fn parallel<J: Sync, T: Send>(
    jobs: &[J],
    work: impl Fn(&J) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    const MAX_THREADS: usize = 8;
    let next = AtomicUsize::new(0);
    let worker = || {
        let mut done = Vec::new();
        loop {
            let index = next.fetch_add(1, Ordering::Relaxed);
            let Some(job) = jobs.get(index) else { return done };
            let result = work(job);
            if result.is_err() {
                next.fetch_max(jobs.len(), Ordering::Relaxed);
            }
            done.push((index, result));
        }
    };
    let threads = std::thread::available_parallelism()
        .map_or(1, usize::from)
        .min(jobs.len())
        .min(MAX_THREADS);
    let mut done: Vec<_> = std::thread::scope(|scope| {
        let workers: Vec<_> = (0..threads).map(|_| scope.spawn(worker)).collect();
        workers.into_iter().flat_map(|worker| worker.join().expect("a worker panicked")).collect()
    });
    done.sort_by_key(|(index, _)| *index);
    done.into_iter().map(|(_, result)| result).collect()
}

/// Runs blocking work on its own thread, so that claims go on being renewed meanwhile.
#[cfg(feature = "cli")]
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(value) => value,
        Err(error) => std::panic::resume_unwind(error.into_panic()),
    }
}
