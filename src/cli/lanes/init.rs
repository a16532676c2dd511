//! `lanes init`.

use clap::{ArgGroup, Args};
use serde_json::json;

use super::Place;
use crate::{
    cli::{CliError, Output, Session},
    config::{Acting, FILE_NAME, Project},
    error::{Error, Result},
    lanes::LaneId,
    operate::setup::{self, workflows},
};

#[derive(Args)]
#[command(group(ArgGroup::new("how").args(["dry_run", "apply"]).required(true)))]
pub(in crate::cli) struct Init {
    #[command(flatten)]
    place: Place,
    /// The lanes of a new lexops.toml; `index` is the ready-made one for tickets
    #[arg(long, value_name = "LANE,...", value_delimiter = ',', value_parser = |text: &str| text.trim().parse::<LaneId>())]
    builders: Vec<LaneId>,
    /// Print the files and the labels, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Write the files, and create the labels; nothing is committed
    #[arg(long)]
    apply: bool,
    /// Leave GitHub alone
    #[arg(long)]
    skip_github_labels: bool,
}

impl Init {
    pub(super) async fn run(self, session: &Session) -> Result<Output> {
        let section = setup::lanes::starter(&self.builders);
        let starter =
            session.optional_project()?.is_none().then(|| format!("version = 1\n\n{section}"));
        let project = match &starter {
            Some(_) if self.builders.is_empty() => {
                return Err(CliError::Usage(
                    "there is no lexops.toml, so --builders must name the lanes".to_owned(),
                )
                .into());
            }
            Some(text) => session.project_or(|| Project::unwritten(text, &session.runtime))?,
            None => session.project()?,
        };
        let Some(settings) = project.optional_lanes() else {
            let problem =
                "lexops.toml has no [lanes] section, and this command never changes that file";
            let hint = match self.builders.is_empty() {
                true => "add --builders, to be shown one".to_owned(),
                false => format!("add this to it, and run the same command again:\n\n{section}"),
            };
            return Err(Error::from(CliError::Usage(problem.to_owned())).with_hint(hint));
        };
        self.builders.iter().try_for_each(|lane| settings.named(lane).map(drop))?;

        // All that could refuse comes before the first write.
        let planned = workflows::plan_for_lanes(project)?;
        let lanes = match self.apply && !self.skip_github_labels {
            true => Some(project.lanes(self.place.repo.as_ref(), Acting::Anyone).await?),
            false => None,
        };
        let mut files =
            Vec::from_iter(workflows::stale(&planned, false)?.iter().map(|it| it.file.clone()));
        if self.apply {
            workflows::write(&planned, false)?;
        }
        files.extend(setup::lanes::seed_documents(project, self.dry_run)?);
        files.extend(setup::lanes::write_configuration(project, starter.as_deref(), self.dry_run)?);
        files.sort_by_key(|file| file != FILE_NAME);
        workflows::warnings(project)?.iter().for_each(|it| session.runtime.reporter.warn(it));
        let created = match lanes {
            Some(lanes) => lanes.create_labels().await?,
            None => Vec::new(),
        };

        let labels =
            Vec::from_iter(settings.labels.all(settings).into_iter().map(|(label, ..)| label));
        let output = Output::new(
            json!({ "dry_run": self.dry_run, "files": files, "labels": labels, "created_labels": created }),
        );
        let indented =
            |names: &[String]| Vec::from_iter(names.iter().map(|name| format!("  {name}")));
        Ok(match self.dry_run {
            true => output
                .line("Files to write")
                .lines(indented(&files))
                .line("Labels to ensure")
                .lines(indented(&labels)),
            false if files.is_empty() && created.is_empty() => {
                output.line("Nothing had to change.")
            }
            false => output
                .lines(files.iter().map(|file| format!("Wrote {file}")))
                .lines(created.iter().map(|label| format!("Created the label {label}")))
                .line("Next: commit the files, and follow the rehearsal in docs/build-loop.md"),
        })
    }
}
