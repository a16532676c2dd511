//! The GitHub Actions workflows that follow from a configuration, and whether those on disk do.

mod fleet;
mod render;
mod yaml;

use std::{io::ErrorKind, path::PathBuf};

pub(crate) use yaml::is_pinned;

use crate::{
    config::{ConfigError, Project},
    disk::{self, Access},
    documents::text,
    error::{Context, Diagnosis, Diagnostic, Result, refused, usage},
    fleet::INGEST_WORKFLOW,
    publish::index::WORKFLOW_FILE,
    services::git::Checkout,
};

const LIMIT: u64 = 1 << 20;

#[derive(Debug, thiserror::Error)]
enum WorkflowError {
    #[error("{0} was not generated from this lexops.toml")]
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
    /// The first line. A file without it is somebody else's, or another project's.
    header: String,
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
    let index =
        (settings.has_indexes && !settings.publishers.is_empty()).then(|| render::index(&settings));
    let release = settings.section.release.as_ref().map(|it| render::release(&settings, it));
    let evaluation = settings.evaluated_app.as_ref().map(|app| render::evaluation(&settings, app));
    let nightly = settings.fleet.as_ref().filter(|_| !settings.publishers.is_empty());
    let migration = nightly.and_then(|it| it.migration_environment.as_ref());

    let mut workflows = Vec::new();
    for (folder, name, wanted) in [
        ("workflows", WORKFLOW_FILE, index),
        ("workflows", "release.yml", release),
        ("workflows", "publish-evaluation.yml", evaluation),
        ("workflows", "nightly-fleet.yml", nightly.map(|it| fleet::nightly(&settings, it))),
        ("workflows", "migrate-fleet.yml", migration.map(|it| fleet::migration(&settings, it))),
        (
            "corpus",
            INGEST_WORKFLOW,
            nightly.filter(|it| it.fan_out).map(|it| fleet::ingest(&settings, it)),
        ),
    ] {
        let file = format!(".github/{folder}/{name}");
        let path = root.join(&file);
        let found = match fs_err::File::open(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            opened => Some(
                text::decode(&disk::read_from(opened?, &file, LIMIT)?)
                    .about(&file)?
                    .replace("\r\n", "\n"),
            ),
        };
        let workflow = Workflow {
            file,
            path,
            header: render::header(&settings),
            wanted: wanted.transpose()?,
            found,
        };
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

/// Why the workflows, as configured, may not do what is expected of them.
pub(crate) fn warnings(project: &Project) -> Result<Vec<String>> {
    let section = project.workflows()?.section;
    let mut warnings = Vec::new();
    if section.install.is_none() {
        warnings.push(
            "`workflows.install` in lexops.toml is not set, so the runner must have lexops already"
                .to_owned(),
        );
    }
    if project.has_embedded_host() {
        warnings.push(
            "releases are embedded, so a workflow would publish to its runner's disk".to_owned(),
        );
    }
    let checkout = Checkout::around(&project.root).filter(|_| section.subfolder.is_none());
    let inside = checkout.and_then(|checkout| project.root.strip_prefix(checkout.root()).ok());
    warnings.extend(inside.filter(|path| path.file_name().is_some()).map(|path| {
        format!("GitHub reads workflows only at a repository's root; set `workflows.subfolder` to {path:?}")
    }));
    Ok(warnings)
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
        self.found.as_ref().is_some_and(|text| !text.lines().any(|line| line == self.header))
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
