//! The other files under `.github/workflows`, as far as they concern the generated ones.

use std::path::Path;

use crate::{documents::text, error::Result, system::disk};

pub(super) struct Other {
    /// From the repository's root.
    pub(super) file: String,
    pub(super) text: String,
}

/// Every workflow file that is not among `known`. One that is no text is no workflow.
pub(super) fn others(root: &Path, known: &[&str]) -> Result<Vec<Other>> {
    let mut others = Vec::new();
    for entry in std::fs::read_dir(root.join(super::FOLDER)).into_iter().flatten() {
        let path = entry?.path();
        let file = super::in_folder(&path.file_name().unwrap_or_default().to_string_lossy());
        let is_workflow = path.extension().is_some_and(|it| it == "yml" || it == "yaml");
        if is_workflow && !known.contains(&file.as_str()) {
            let read = disk::read(&path, super::LIMIT).ok();
            let text = read.and_then(|bytes| Some(text::decode(&bytes).ok()?.into_owned()));
            others.extend(text.map(|text| Other { file, text }));
        }
    }
    others.sort_by(|left, right| left.file.cmp(&right.file));
    Ok(others)
}

/// The name under which GitHub lists a workflow.
pub(super) fn name_of(workflow: &str) -> Option<&str> {
    let value = workflow.lines().find_map(|line| line.strip_prefix("name:"))?;
    Some(value.split(" #").next()?.trim().trim_matches(['"', '\'']))
}
