//! The GitHub Actions workflows that follow from a configuration, and whether those on disk do.

mod fleet;
mod lanes;
mod render;
mod strays;
mod yaml;

use std::{io::ErrorKind, path::PathBuf};

pub(crate) use yaml::is_pinned;

use crate::{
    config::{ConfigError, Project, WorkflowFiles},
    documents::text,
    error::{Code, Context, Diagnosis, Diagnostic, Result},
    fleet::night::INGEST_WORKFLOW,
    lanes::LOOP_DOCUMENT,
    services::Checkout,
    system::{Access, disk},
};

const LIMIT: u64 = 1 << 20;
const FOLDER: &str = ".github/workflows";

#[derive(Debug, thiserror::Error)]
enum WorkflowError {
    #[error("{0} was not generated from this lexops.toml")]
    Foreign(String),
    #[error("{0}")]
    Stale(String),
    #[error("{0}")]
    Namesake(String),
}

impl Diagnostic for WorkflowError {
    fn diagnose(&self) -> Diagnosis {
        match self {
            Self::Foreign(_) => Code::WORKFLOW_FOREIGN
                .hint("move it aside, or replace it with `lexops workflows write --force`"),
            Self::Namesake(_) => Code::WORKFLOW_DUPLICATE
                .hint("delete it if the generated workflow replaces it, and otherwise give it another name"),
            Self::Stale(_) => Code::WORKFLOW_STALE.hint("lexops workflows write"),
        }
    }
}

pub(crate) struct Workflow {
    /// From the repository's root.
    pub(crate) file: String,
    path: PathBuf,
    /// A line of it. A file without that is somebody else's, or another project's.
    header: String,
    /// Nothing when the configuration no longer asks for it.
    wanted: Option<String>,
    /// With LF, whatever git has made of it.
    found: Option<String>,
}

/// Each workflow that is wanted, or that lexops once wrote.
pub(crate) fn plan(project: &Project) -> Result<Vec<Workflow>> {
    let settings = project.workflows()?;
    let index =
        (settings.has_indexes && !settings.publishers.is_empty()).then(|| render::index(&settings));
    let release = settings.section.release.as_ref().map(|it| render::release(&settings, it));
    let evaluation = settings.evaluated_app.as_ref().map(|app| render::evaluation(&settings, app));
    let nightly = settings.fleet.as_ref().filter(|_| !settings.publishers.is_empty());
    let migration = nightly.and_then(|it| it.migration_environment.as_ref());

    let (night, migration) = (
        nightly.map(|it| fleet::nightly(&settings, it)),
        migration.map(|it| fleet::migration(&settings, it)),
    );
    let ingest = nightly.filter(|it| it.fan_out).map(|it| fleet::ingest(&settings, it));

    let renewal = settings.short_life.map(|days| render::renewal(&settings, days));
    let staged = settings.section.staged.as_ref().map(|it| render::staged(&settings, it));

    let files = settings.section.files.all().map(in_folder);
    let texts =
        files.into_iter().zip([index, release, evaluation, night, migration, renewal, staged]);
    let texts = texts.chain([(format!(".github/corpus/{INGEST_WORKFLOW}"), ingest)]);
    let mut workflows = compare(project, &render::header(&settings), texts)?;
    workflows.extend(plan_for_lanes(project)?);
    // What was generated under a usual name, before `workflows.files` gave it another.
    let usual = WorkflowFiles::default().all().map(in_folder);
    let is_planned = |file: &String| workflows.iter().any(|it| it.file == *file);
    let others =
        Vec::from_iter(usual.into_iter().filter(|it| !is_planned(it)).map(|file| (file, None)));
    workflows.extend(compare(project, &render::header(&settings), others)?);
    if workflows.is_empty() {
        let sections = "[workflows.release], [workflows.staged], [lanes], or a fleet with an enabled publisher,";
        return Err(ConfigError::Missing(sections).into());
    }
    Ok(workflows)
}

/// The same, of only the lanes' files. Three of them are no workflows, but follow from the same settings.
pub(crate) fn plan_for_lanes(project: &Project) -> Result<Vec<Workflow>> {
    let settings = project.workflows()?;
    let [.., dispatch, runner] = settings.section.files.all().map(in_folder);
    let wanted = settings.lanes.as_ref();
    let runs = wanted.and_then(|it| lanes::runner(&settings, it));
    let texts = [
        ("tools/lanes/run-lane.sh".to_owned(), runs.as_ref().map(|_| lanes::script(&settings))),
        (
            "tools/lanes/.gitattributes".to_owned(),
            runs.as_ref().map(|_| lanes::attributes(&settings)),
        ),
        (dispatch, wanted.map(|_| lanes::dispatch(&settings))),
        (runner, runs),
    ];
    let page = (LOOP_DOCUMENT.to_owned(), wanted.map(|it| Ok(lanes::page(&settings, it))));
    let mut files = compare(project, &lanes::page_header(&settings), [page])?;
    files.extend(compare(project, &render::header(&settings), texts)?);
    Ok(files)
}

fn in_folder(name: &str) -> String {
    format!("{FOLDER}/{name}")
}

/// Each file with the text that is wanted in it, if any is.
fn compare(
    project: &Project,
    header: &str,
    texts: impl IntoIterator<Item = (String, Option<Result<String>>)>,
) -> Result<Vec<Workflow>> {
    let (root, mut workflows) = (project.repository_root()?, Vec::new());
    for (file, wanted) in texts {
        let path = root.join(&file);
        let found = match fs_err::File::open(&path) {
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                None
            }
            opened => Some(
                text::decode(&disk::read_from(opened?, &file, LIMIT)?)
                    .about(&file)?
                    .replace("\r\n", "\n"),
            ),
        };
        let workflow =
            Workflow { file, path, header: header.to_owned(), wanted: wanted.transpose()?, found };
        if workflow.wanted.is_some() || (workflow.found.is_some() && !workflow.is_foreign()) {
            workflows.push(workflow);
        }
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
    if project.has_embedded_host() && project.signs() {
        warnings.push(
            "releases are embedded, so a workflow would publish to its runner's disk".to_owned(),
        );
    }
    let has_fleet = project.optional_fleet()?.is_some();
    warnings.extend(project.optional_lanes().iter().flat_map(|lanes| lanes.warnings(has_fleet)));
    let checkout = Checkout::around(&project.root).filter(|_| section.subfolder.is_none());
    let inside = checkout.and_then(|checkout| project.root.strip_prefix(checkout.root()).ok());
    warnings.extend(inside.filter(|path| path.file_name().is_some()).map(|path| {
        format!("GitHub reads workflows only at a repository's root; set `workflows.subfolder` to {path:?}")
    }));
    Ok(warnings)
}

/// Those that `write` would change.
pub(crate) fn stale(workflows: &[Workflow], force: bool) -> Result<Vec<&Workflow>> {
    match workflows.iter().find(|it| it.is_foreign() && !force) {
        Some(foreign) => Err(WorkflowError::Foreign(foreign.file.clone()).into()),
        None => Ok(workflows.iter().filter(|it| it.drift().is_some()).collect()),
    }
}

/// Writes those that are stale, and removes those that are no longer wanted. Gives both.
pub(crate) fn write(workflows: &[Workflow], force: bool) -> Result<Vec<&Workflow>> {
    let stale = stale(workflows, force)?;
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

/// Refuses another workflow that has the name of a generated one. That is most likely the one that
/// it replaces, and both would run.
pub(crate) fn check_names(project: &Project, workflows: &[Workflow]) -> Result<()> {
    let known = Vec::from_iter(workflows.iter().map(|it| it.file.as_str()));
    let mut namesakes = Vec::new();
    for other in strays::others(&project.repository_root()?, &known)? {
        let Some(name) = strays::name_of(&other.text) else { continue };
        let has_name = |ours: &&Workflow| {
            let own = ours.wanted.as_deref().filter(|_| ours.file.starts_with(FOLDER));
            own.and_then(strays::name_of).is_some_and(|own| own.eq_ignore_ascii_case(name))
        };
        let ours = workflows.iter().find(has_name);
        namesakes.extend(
            ours.map(|ours| format!("{} is named {name}, as {} is", other.file, ours.file)),
        );
    }
    if namesakes.is_empty() {
        Ok(())
    } else {
        Err(WorkflowError::Namesake(namesakes.join("\n")).into())
    }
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
