//! Releases of any folder: how it is fitted to a host, staged, checked and restored.

mod checks;
mod checksums;
mod forged;
mod other_tools;
mod random;
mod refusals;
mod shapes;
mod staging;
mod updates;

use std::{collections::BTreeMap, os::unix::fs::PermissionsExt, path::Path};

use serde_json::Value;

use crate::support::{Sandbox, sha256, text};

const PUBLISH: &str = "publish files dist --tag v1";
/// What lexops adds at the top of a fetched folder.
const ADDED: [&str; 8] = [
    ".evidence",
    "SHA256SUMS",
    "model.sig",
    "release.intoto.jsonl",
    "release.manifest.json",
    "release.manifest.sig",
    "release.sigstore.json",
    "release.tree.json",
];

/// Each path, with its digest and whether it is executable. Links are followed.
type Picture = BTreeMap<String, String>;

fn picture(root: &Path) -> Picture {
    let (mut picture, mut unread) = (Picture::new(), vec![root.to_owned()]);
    while let Some(folder) = unread.pop() {
        for path in fs_err::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            let name = path.strip_prefix(root).unwrap().display().to_string();
            if ADDED.contains(&&*name) {
                continue;
            }
            if path.is_dir() {
                picture.insert(name, "folder".to_owned());
                unread.push(path);
            } else {
                let bit = fs_err::metadata(&path).unwrap().permissions().mode() & 0o100;
                picture.insert(name, format!("{} {bit:o}", sha256(fs_err::read(path).unwrap())));
            }
        }
    }
    picture
}

#[track_caller]
fn assert_same(sandbox: &Sandbox, source: &str, fetched: &str) {
    assert_eq!(picture(&sandbox.path(fetched)), picture(&sandbox.path(source)));
}

/// Fetches a release, and requires that it verifies and is the `source` folder again.
#[track_caller]
fn assert_comes_back(sandbox: &Sandbox, tag: &str, source: &str) {
    sandbox.ok(&format!("fetch {tag} --out ../back-{tag}"));
    sandbox.ok(&format!("verify ../back-{tag} --tag {tag}"));
    assert_same(sandbox, source, &format!("../back-{tag}"));
}

/// A project on the embedded back ends, which splits what has over 1,000 bytes.
fn project() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.ok("init");
    sandbox.configure("files.max_asset_bytes", "1000");
    sandbox
}

/// Bytes in which no two parts of a split file are alike.
fn noise(seed: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

/// Fills `dist` with one thing of each sort that no host takes as it is.
fn write_awkward(sandbox: &Sandbox) {
    sandbox.write("dist/README.md", "read me");
    sandbox.write("dist/weights.bin", noise(1, 2500));
    sandbox.write("dist/bin/run", "#!/bin/sh\necho ran\n");
    sandbox.write("dist/docs/my notes~é.md", "notes");
    sandbox.write("dist/pkg/__init__.py", "");
    sandbox.sh("chmod +x dist/bin/run; mkdir -p dist/logs");
}

/// Adds so many files that they go in packs.
pub fn write_many(sandbox: &Sandbox) {
    (0..120).for_each(|number| {
        sandbox.write(&format!("dist/data/{number}.txt"), format!("{number}\n"))
    });
}

fn strings(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(text).collect()
}

/// The assets of a publication that carry its files.
fn payload(published: &Value) -> Vec<&str> {
    strings(&published["assets"]).into_iter().filter(|name| !ADDED.contains(name)).collect()
}

#[track_caller]
fn assert_nothing_signed(sandbox: &Sandbox) {
    assert_eq!(sandbox.blob_names("publication-runs/"), [""; 0]);
    assert_eq!((sandbox.public_tags().len(), sandbox.drafts().len()), (0, 0));
}
