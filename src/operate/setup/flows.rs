//! The stock flow, and the files with which an editor checks any flow.

use std::path::Path;

use crate::{
    error::Result,
    flow::FOLDER,
    system::{Access, disk},
};

const TYPES: (&str, &str) = ("lexops.d.ts", include_str!("../../../manifests/flows/lexops.d.ts"));
const PROJECT: (&str, &str) =
    ("tsconfig.json", include_str!("../../../manifests/flows/tsconfig.json"));
const STOCK: [(&str, &str); 3] = [
    ("build-index.md", include_str!("../../../manifests/flows/build-index.md")),
    ("build.schema.json", include_str!("../../../manifests/flows/build.schema.json")),
    ("index-release.flow.ts", include_str!("../../../manifests/flows/index-release.flow.ts")),
];

/// Gives the files that it wrote. It replaces only type declarations that another lexops wrote.
pub(crate) fn init(root: &Path, with_stock: bool) -> Result<Vec<String>> {
    let mut written = Vec::new();
    for (name, text) in [TYPES, PROJECT].into_iter().chain(STOCK.into_iter().filter(|_| with_stock))
    {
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
