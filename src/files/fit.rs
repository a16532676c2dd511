//! Fitting files to a host: which assets carry them, and under which names. Only paths and sizes
//! decide that, so the bytes need be read only once.

use std::collections::BTreeSet;

use super::{FilesSettings, walk::Entry};
use crate::{
    documents::{AssetName, FilesNames},
    error::{Code, Diagnosis, Diagnostic},
};

/// A reader who wants one packed file gets its whole pack, so packs are small if they can be.
const PACK_BYTES: u64 = 64 << 20;
/// Each pack is read by one thread, so even tiny files make several.
const PACK_FILES: usize = 4096;
/// A renamed asset is of little use to a browser, and hosts limit how fast assets may be made. So
/// where there would be more than this, the small ones are packed.
const MOST_RENAMED: usize = 100;

#[derive(Debug, thiserror::Error)]
#[error(
    "the files have {bytes} bytes, and do not fit in {assets} assets of {asset_bytes} bytes each"
)]
pub(super) struct TooLarge {
    bytes: u128,
    assets: usize,
    asset_bytes: u64,
}

impl Diagnostic for TooLarge {
    fn diagnose(&self) -> Diagnosis {
        Code::TREE_TOO_LARGE.hint("leave some out with --exclude, or publish several releases")
    }
}

/// A group of the tree, before its bytes have been read.
pub(super) struct Plan<'a> {
    /// Each with its size.
    pub(super) assets: Vec<(AssetName, u64)>,
    pub(super) files: Vec<&'a Entry>,
}

/// Which files may go in a pack.
#[derive(Clone, Copy, PartialEq)]
enum Packing {
    None,
    /// Those whose paths are no names of assets.
    Renamed,
    All,
}

/// The `files` must be in the order of their paths. It packs as little as it can.
pub(super) fn fit<'a>(
    files: &'a [Entry],
    has_empty_folders: bool,
    FilesSettings { limits, is_model, has_approvals, .. }: &FilesSettings,
) -> Result<Vec<Plan<'a>>, TooLarge> {
    let most = limits.asset_bytes;
    // A flat folder needs no asset for its tree, and may use that one too.
    let is_plain = |file: &Entry| {
        own_name(file).is_some() && (1..=most).contains(&file.size) && !file.executable
    };
    let is_flat = !has_empty_folders && files.iter().all(is_plain);
    let room = |packing| {
        let has_tree = !is_flat || packing != Packing::None;
        let optional: usize = [*is_model, *has_approvals, has_tree].map(usize::from).iter().sum();
        limits.assets - FilesNames::ALWAYS - optional
    };
    let renamed = files.iter().filter(|file| file.size > 0 && own_name(file).is_none()).count();
    let unpacked = (renamed <= MOST_RENAMED).then_some((Packing::None, 0));
    let sizes = std::iter::successors(Some(PACK_BYTES.min(most)), |&size| {
        (size < most).then(|| size.saturating_mul(2).min(most))
    });
    let packed = sizes.flat_map(|size| [(Packing::Renamed, size), (Packing::All, size)]);
    for (packing, pack_bytes) in unpacked.into_iter().chain(packed) {
        let groups = group(files, packing, pack_bytes);
        let assets: u128 = groups.iter().map(|files| u128::from(size(files).div_ceil(most))).sum();
        if assets <= room(packing) as u128 {
            return Ok(name(groups, most));
        }
    }
    let bytes = files.iter().map(|file| u128::from(file.size)).sum();
    Err(TooLarge { bytes, assets: room(Packing::All), asset_bytes: most })
}

fn group(files: &[Entry], packing: Packing, pack_bytes: u64) -> Vec<Vec<&Entry>> {
    let (mut groups, mut empty, mut pack, mut packed) = (Vec::new(), Vec::new(), Vec::new(), 0);
    for file in files {
        let may_pack = match packing {
            Packing::None => false,
            Packing::Renamed => own_name(file).is_none(),
            Packing::All => file.path.as_str() != FilesNames::CHECKSUMS,
        };
        if file.size == 0 {
            empty.push(file);
        } else if !may_pack || file.size >= pack_bytes {
            groups.push(vec![file]);
        } else {
            if packed + file.size > pack_bytes || pack.len() == PACK_FILES {
                groups.push(std::mem::take(&mut pack));
                packed = 0;
            }
            pack.push(file);
            packed += file.size;
        }
    }
    groups.extend([pack, empty].into_iter().filter(|files| !files.is_empty()));
    groups
}

fn name(groups: Vec<Vec<&Entry>>, most: u64) -> Vec<Plan<'_>> {
    // Some hosts and disks take two names for one if only their case differs.
    let own = groups.iter().flatten().filter_map(|file| own_name(file)).map(|it| it.to_string());
    let taken = FilesNames::reserved(false, true).into_iter().chain(own);
    let mut taken = BTreeSet::from_iter(taken.map(|name| name.to_ascii_lowercase()));
    let mut claim = |wish: String| {
        let mut names = std::iter::once(wish.clone()).chain((2..).map(|it| format!("{it}-{wish}")));
        let name = names.find(|name| taken.insert(name.to_ascii_lowercase()));
        name.and_then(|name| name.parse().ok()).expect("it is made of an asset's characters")
    };
    let mut packs = 0;
    let mut plans = Vec::new();
    for files in groups {
        let size = size(&files);
        let assets = match (plain_name(&files, most), &files[..]) {
            _ if size == 0 => Vec::new(),
            (Some(name), _) => vec![(name, size)],
            (None, [file]) if size <= most => vec![(claim(flattened(file)), size)],
            (None, [file]) => {
                // Equal parts finish together.
                let part = size.div_ceil(size.div_ceil(most));
                let starts = (0..size.div_ceil(part)).map(|index| (index + 1, index * part));
                let named = |(number, start): (u64, u64)| {
                    (claim(format!("{}.part-{number:03}", flattened(file))), part.min(size - start))
                };
                starts.map(named).collect()
            }
            (None, _) => {
                packs += 1;
                vec![(claim(format!("release.pack-{packs:03}")), size)]
            }
        };
        plans.push(Plan { assets, files });
    }
    plans
}

fn size(files: &[&Entry]) -> u64 {
    files.iter().map(|file| file.size).sum()
}

fn own_name(file: &Entry) -> Option<AssetName> {
    let path = file.path.as_str();
    if path.contains('/') { None } else { path.parse().ok() }
}

/// The name of a group's one file, if that can be an asset as it is. Checksums are never split,
/// since every release has an asset of that name.
fn plain_name(files: &[&Entry], most: u64) -> Option<AssetName> {
    match files {
        [file] if file.size <= most || file.path.as_str() == FilesNames::CHECKSUMS => {
            own_name(file)
        }
        _ => None,
    }
}

/// `docs/my notes.md` becomes `docs--my_notes.md`. A long path keeps its end.
fn flattened(file: &Entry) -> String {
    const KEPT: usize = 200;
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._+@-".contains(c);
    let name = file.path.as_str().replace('/', "--").replace(|c| !is_allowed(c), "_");
    let parts = name.split('.').map(|part| if part.is_empty() { "_" } else { part });
    let name = Vec::from_iter(parts).join(".");
    name[name.len().saturating_sub(KEPT)..].trim_start_matches('.').to_owned()
}
