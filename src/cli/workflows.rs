//! `workflows`.

use clap::Subcommand;
use serde_json::json;

use super::{Output, Session};
use crate::{error::Result, operate::setup::workflows};

#[derive(Subcommand)]
pub(super) enum Command {
    /// Generate them from lexops.toml, under .github/workflows
    Write {
        /// Replace a file that lexops did not write
        #[arg(long)]
        force: bool,
    },
    /// Exit 1 if one is missing, differs from what `write` would make, or shares its name with another
    Check,
}

impl Command {
    pub(super) fn run(self, session: &Session) -> Result<Output> {
        let project = session.project()?;
        let planned = workflows::plan(project)?;
        let names = workflows::check_names(project, &planned);
        let changed = match self {
            Self::Write { force } => workflows::write(&planned, force)?,
            Self::Check => workflows::check(&planned).and(names.clone()).map(|()| Vec::new())?,
        };
        if let Err(error) = names {
            session
                .runtime
                .reporter
                .warn(&format!("{error}; {}", error.hint().unwrap_or_default()));
        }
        workflows::warnings(project)?.iter().for_each(|it| session.runtime.reporter.warn(it));
        let states = Vec::from_iter(planned.iter().map(|workflow| {
            let state =
                match (changed.iter().any(|it| it.file == workflow.file), workflow.is_wanted()) {
                    (false, _) => "current",
                    (true, true) => "written",
                    (true, false) => "removed",
                };
            (&workflow.file, state)
        }));
        let listed = states.iter().map(|(file, state)| json!({ "file": file, "state": state }));
        Ok(Output::new(json!({ "workflows": Vec::from_iter(listed) }))
            .lines(states.iter().map(|(file, state)| format!("{state}  {file}"))))
    }
}
