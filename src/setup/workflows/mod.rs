//! The GitHub Actions workflows that follow from a configuration, and whether those on disk do.

mod render;
mod yaml;

use std::{io::ErrorKind, path::PathBuf};

pub(crate) use yaml::is_pinned;

use crate::{
    config::{ConfigError, Project},
    disk::{self, Access},
    documents::text,
    error::{Context, Diagnosis, Diagnostic, Result, refused, usage},
    publish::index::WORKFLOW_FILE,
};

/// The first line. A file without it is somebody else's.
const HEADER: &str = "# Generated from lexops.toml. Change that, and run `lexops workflows write`.";
const LIMIT: u64 = 1 << 20;

#[derive(Debug, thiserror::Error)]
enum WorkflowError {
    #[error("{0} was not written by lexops")]
    Foreign(String),
    #[error("{0}")]
    Stale(String),
}

impl Diagnostic for WorkflowError {
    fn diagnose(&self) -> Diagnosis {
        match self {
            Self::Foreign(_) => {
                usage("WORKFLOW_FOREIGN").hint("move it aside, or replace it with --force")
            }
            Self::Stale(_) => refused("WORKFLOW_STALE").hint("lexops workflows write"),
        }
    }
}

pub(crate) struct Workflow {
    /// From the repository's root.
    pub(crate) file: String,
    path: PathBuf,
    /// Nothing when the configuration no longer asks for it.
    wanted: Option<String>,
    /// With LF, whatever git has made of it.
    found: Option<String>,
}

/// Each workflow that is wanted, or that lexops once wrote.
pub(crate) fn plan(project: &Project) -> Result<Vec<Workflow>> {
    let settings = project.workflows()?;
    let mut root = project.root.clone();
    if let Some(subfolder) = &settings.section.subfolder {
        if !root.ends_with(subfolder.as_str()) {
            let problem = format!(
                "`workflows.subfolder` is {subfolder}, but lexops.toml is in {}",
                root.display()
            );
            return Err(ConfigError::Invalid(problem).into());
        }
        subfolder.as_str().split('/').for_each(|_| _ = root.pop());
    }
    let index = (!settings.publishers.is_empty()).then(|| render::index(&settings));
    let release = settings.section.release.as_ref().map(|it| render::release(&settings, it));

    let mut workflows = Vec::new();
    for (name, wanted) in [(WORKFLOW_FILE, index), ("release.yml", release)] {
        let file = format!(".github/workflows/{name}");
        let path = root.join(&file);
        let found = match fs_err::File::open(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            opened => Some(
                text::decode(&disk::read_from(opened?, &file, LIMIT)?)
                    .about(&file)?
                    .replace("\r\n", "\n"),
            ),
        };
        let workflow = Workflow { file, path, wanted: wanted.transpose()?, found };
        if workflow.wanted.is_some() || (workflow.found.is_some() && !workflow.is_foreign()) {
            workflows.push(workflow);
        }
    }
    if workflows.is_empty() {
        return Err(ConfigError::Missing(
            "[workflows.release], or a fleet with an enabled publisher,",
        )
        .into());
    }
    Ok(workflows)
}

/// Writes those that are stale, and removes those that are no longer wanted. Gives both.
pub(crate) fn write(workflows: &[Workflow], force: bool) -> Result<Vec<&Workflow>> {
    if let Some(foreign) = workflows.iter().find(|it| it.is_foreign() && !force) {
        return Err(WorkflowError::Foreign(foreign.file.clone()).into());
    }
    let stale = Vec::from_iter(workflows.iter().filter(|it| it.drift().is_some()));
    for workflow in &stale {
        match &workflow.wanted {
            Some(text) => disk::write(&workflow.path, text.as_bytes())?,
            None => fs_err::remove_file(&workflow.path)?,
        }
    }
    Ok(stale)
}

pub(crate) fn check(workflows: &[Workflow]) -> Result<()> {
    let drifts = Vec::from_iter(workflows.iter().filter_map(Workflow::drift));
    if drifts.is_empty() { Ok(()) } else { Err(WorkflowError::Stale(drifts.join("\n")).into()) }
}

impl Workflow {
    pub(crate) fn is_wanted(&self) -> bool {
        self.wanted.is_some()
    }

    /// Writes it, unless there is a file of its name. Says whether it did.
    pub(crate) fn create(&self) -> Result<bool> {
        self.wanted
            .as_ref()
            .map_or(Ok(false), |text| disk::create(&self.path, text.as_bytes(), Access::Anyone))
    }

    pub(crate) fn is_foreign(&self) -> bool {
        self.found.as_ref().is_some_and(|text| !text.lines().any(|line| line == HEADER))
    }

    fn drift(&self) -> Option<String> {
        let file = &self.file;
        let (wanted, found) = match (&self.wanted, &self.found) {
            (Some(wanted), Some(found)) => (wanted, found),
            (Some(_), None) => return Some(format!("{file} is missing")),
            (None, _) => return Some(format!("{file} is no longer asked for by lexops.toml")),
        };
        let lines = |text| str::lines(text).map(Some).chain([None]);
        let (at, (wanted, found)) = lines(wanted)
            .zip(lines(found))
            .enumerate()
            .find(|(_, (ours, theirs))| ours != theirs)?;
        let [wanted, found] = [wanted, found].map(|line| line.unwrap_or("the end of the file"));
        Some(format!(
            "{file} differs from line {}:\n  expected  {wanted}\n  found     {found:.200}",
            at + 1
        ))
    }
}
