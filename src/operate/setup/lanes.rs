//! What `lanes init` writes besides the generated files: a starter configuration, and each lane's document.

use std::{fmt::Write, path::Path};

use super::private::{IGNORE_FILE, ignore_folders};
use crate::{
    config::{FILE_NAME, Project},
    error::Result,
    lanes::{Delivery, LaneId, lane_document},
    system::{Access, disk},
};

/// The `[lanes]` section for these builders.
pub(crate) fn starter(builders: &[LaneId]) -> String {
    let mut text = include_str!("../../../manifests/lanes/starter.toml").to_owned();
    let (tickets, others): (Vec<_>, Vec<_>) =
        builders.iter().partition(|lane| lane.as_str() == "index");
    if !tickets.is_empty() {
        let failure =
            others.first().map(|lane| format!(", failure = \"{lane}\"")).unwrap_or_default();
        let _ = writeln!(text, "intake = {{ ticket = \"index\"{failure} }}");
    }
    for lane in builders {
        let settings = match lane.as_str() {
            "index" => "command = [\"{lexops}\", \"-C\", \"{root}\", \"lanes\", \"build-index\"]\ndelivers = \"artifact\"\nmax_minutes = 600".to_owned(),
            name => {
                let arguments = if name == "codex" { r#", "exec", "-""# } else { "" };
                format!("# It gets the prompt on its standard input. A hosted lane has a `mention` instead.\n# If it has a sandbox, see the runner checklist in docs/build-loop.md.\ncommand = [\"{name}\"{arguments}]\naudits = true")
            }
        };
        let _ = write!(text, "\n[lanes.lane.{lane}]\n{settings}\n");
    }
    text
}

/// Each lane's document that does not exist yet, from the repository's root. Unless `is_dry`, it is written.
pub(crate) fn seed_documents(project: &Project, is_dry: bool) -> Result<Vec<String>> {
    let documents = project.lane_settings()?.lane.iter().map(|(id, lane)| {
        let template = match lane.delivers {
            Delivery::Pr => include_str!("../../../manifests/lanes/lane.md"),
            Delivery::Artifact => include_str!("../../../manifests/lanes/artifact-lane.md"),
        };
        (lane_document(id), template.replace("@lane@", id.as_str()))
    });
    create_missing(&project.repository_root()?, documents, is_dry)
}

/// The starter, if there is one, and what keeps `.lexops/state` out of git. Gives those that were missing.
pub(crate) fn write_configuration(
    project: &Project,
    starter: Option<&str>,
    is_dry: bool,
) -> Result<Vec<String>> {
    let is_new = match is_dry {
        true => !project.root.join(IGNORE_FILE).try_exists()?,
        false => ignore_folders(&project.root)?,
    };
    let starter = starter.map(|text| (FILE_NAME.to_owned(), text.to_owned()));
    let created = create_missing(&project.root, starter.into_iter(), is_dry)?;
    Ok(is_new.then(|| IGNORE_FILE.to_owned()).into_iter().chain(created).collect())
}

fn create_missing(
    root: &Path,
    files: impl Iterator<Item = (String, String)>,
    is_dry: bool,
) -> Result<Vec<String>> {
    let mut missing = Vec::new();
    for (name, text) in files {
        let path = root.join(&name);
        let is_new = if is_dry {
            !path.try_exists()?
        } else {
            disk::create(&path, text.as_bytes(), Access::Anyone)?
        };
        missing.extend(is_new.then_some(name));
    }
    Ok(missing)
}
