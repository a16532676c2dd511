//! The stock flows, and the files with which an editor checks any flow.

use std::path::Path;

use crate::{
    error::Result,
    flow::FOLDER,
    system::{Access, disk},
};

const TYPES: (&str, &str) = ("lexops.d.ts", include_str!("../../../manifests/flows/lexops.d.ts"));
const PROJECT: (&str, &str) =
    ("tsconfig.json", include_str!("../../../manifests/flows/tsconfig.json"));
/// The role that approves in the stock flows.
pub(crate) const ROLE: &str = "release-owner";
pub(crate) const OF_FILES: &[(&str, &str)] = &[
    ("build-files.md", include_str!("../../../manifests/flows/build-files.md")),
    ("files-release.flow.ts", include_str!("../../../manifests/flows/files-release.flow.ts")),
];
pub(crate) const OF_INDEX: &[(&str, &str)] = &[
    ("build-index.md", include_str!("../../../manifests/flows/build-index.md")),
    ("build.schema.json", include_str!("../../../manifests/flows/build.schema.json")),
    ("index-release.flow.ts", include_str!("../../../manifests/flows/index-release.flow.ts")),
];

/// Gives the files that it wrote. It replaces only type declarations that another lexops wrote.
pub(crate) fn init(root: &Path, stock: &[(&str, &str)]) -> Result<Vec<String>> {
    let mut written = Vec::new();
    for (name, text) in [TYPES, PROJECT].iter().chain(stock) {
        let (file, header) =
            (format!("{FOLDER}/{name}"), TYPES.1.lines().next().unwrap_or_default());
        let path = root.join(&file);
        if std::fs::read_to_string(&path)
            .is_ok_and(|old| old.starts_with(header) && !old.lines().eq(text.lines()))
        {
            fs_err::remove_file(&path)?;
        }
        written.extend(disk::create(&path, text.as_bytes(), Access::Anyone)?.then_some(file));
    }
    Ok(written)
}
