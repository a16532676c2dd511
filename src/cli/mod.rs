//! The command line: parse arguments, call one function, print.

#![allow(rustdoc::invalid_html_tags, reason = "these comments are the text of `--help`")]

mod actions;
mod approve;
mod args;
mod artifact;
mod attestation;
mod board;
mod channel;
mod commands;
mod dataset;
mod deploy;
mod doctor;
mod effects;
mod evaluation;
mod example;
mod fetch;
mod fleet;
mod flow;
mod folder_args;
mod help;
mod inspect;
mod key;
mod lanes;
mod manual;
mod output;
mod publish;
mod publish_files;
mod published;
mod reader;
mod recover;
mod rehearse;
mod repair;
mod setup;
mod signals;
mod stage;
mod stage_files;
mod stamp;
mod status;
mod terminal;
mod ticket;
mod trust;
mod verify;
mod workflows;

use std::{
    io::Write,
    path::{Path, PathBuf},
    process::ExitCode,
    sync::{Arc, OnceLock},
};

use clap::FromArgMatches;
use commands::{Cli, Command};
use output::Output;

use crate::{
    config::{ConfigError, Project, Runtime, variable},
    error::{Code, Context, Diagnosis, Diagnostic, Result},
    services::secret,
    system::{Reporter, SystemClock},
    verify::RootSource,
};

#[derive(Debug, thiserror::Error)]
enum CliError {
    #[error("{0}")]
    Usage(String),
    #[error("an argument is the text of a private key, so it is not repeated here")]
    KeyAsArgument,
    #[error("{} lies in the folder that it would vouch for, so it proves nothing", .0.display())]
    SelfVouching(PathBuf),
    #[error("interrupted by a signal")]
    Interrupted,
}

impl Diagnostic for CliError {
    fn diagnose(&self) -> Diagnosis {
        match self {
            Self::Usage(_) => Code::USAGE.into(),
            Self::KeyAsArgument => Code::USAGE
                .hint("give the path of the key's file; only LEXOPS_SIGNING_KEY takes its text"),
            Self::SelfVouching(_) => Code::TRUST_ROOTS_NEEDED.hint(
                "get that file from the project's maintainers by another way, and keep it outside the folder",
            ),
            Self::Interrupted => Code::INTERRUPTED.into(),
        }
    }
}

/// One run of the program.
struct Session {
    runtime: Runtime,
    json: bool,
    project: OnceLock<Project>,
    /// The folder of a download, from which no configuration and no key may be taken.
    download: OnceLock<PathBuf>,
}

impl Session {
    fn project(&self) -> Result<&Project> {
        self.project_or(|| self.find_project())
    }

    /// Reads the configuration afresh, from the current folder or above, but never from a download.
    fn find_project(&self) -> Result<Project> {
        let here = std::env::current_dir()?;
        let start = self.outside_download(&here).ok_or_else(|| ConfigError::NotFound(here.clone()));
        Project::find(start?, &self.runtime)
    }

    fn outside_download<'a>(&self, folder: &'a Path) -> Option<&'a Path> {
        folder.ancestors().find(|folder| !self.is_downloaded(folder))
    }

    fn has_project(&self) -> Result<bool> {
        let is_configured =
            self.outside_download(&std::env::current_dir()?).is_some_and(Project::exists);
        Ok(is_configured || self.project.get().is_some())
    }

    /// As [`Self::project`], with other advice for whoever has none.
    fn project_or_hint(&self, hint: &str) -> Result<&Project> {
        let is_missing = !self.has_project()?;
        self.project().map_err(|error| if is_missing { error.with_hint(hint) } else { error })
    }

    /// Says that this command checks or fills `folder`. It must precede any use of the project.
    fn distrust(&self, folder: &Path) {
        self.download.get_or_init(|| folder.to_owned());
    }

    fn is_downloaded(&self, path: &Path) -> bool {
        self.download.get().is_some_and(|folder| crate::system::disk::is_within(path, folder))
    }

    /// Requires that a file which says whom to trust did not come with what it is to vouch for.
    fn require_independent(&self, path: Option<&Path>) -> Result<()> {
        match path.filter(|path| self.is_downloaded(path)) {
            Some(path) => Err(CliError::SelfVouching(path.to_owned()).into()),
            None => Ok(()),
        }
    }

    fn optional_project(&self) -> Result<Option<&Project>> {
        self.has_project()?.then(|| self.project()).transpose()
    }

    /// For a command that was given all that it needs as flags.
    fn project_or_github(&self) -> Result<&Project> {
        self.optional_project()?.map_or_else(|| self.github_alone(), Ok)
    }

    /// The same for a reviewer, who may be standing in a stranger's checkout.
    fn reviewers_project(&self) -> Result<&Project> {
        match self.has_project()? {
            true => self.project_or(|| self.find_project()?.for_reviewer(&self.runtime)),
            false => self.github_alone(),
        }
    }

    fn github_alone(&self) -> Result<&Project> {
        self.project_or(|| Project::github_alone(&self.runtime))
    }

    fn project_or(&self, make: impl FnOnce() -> Result<Project>) -> Result<&Project> {
        if let Some(project) = self.project.get() {
            return Ok(project);
        }
        let project = make()?;
        Ok(self.project.get_or_init(|| project))
    }

    /// Prints a result that must show even if later work fails.
    fn print_now(&self, line: impl std::fmt::Display) {
        if !self.json {
            let _ = writeln!(std::io::stdout(), "{}", output::printable(&line.to_string()));
        }
    }

    /// Runs work on local bytes off the main thread, where a signal can still be heard.
    async fn offline<T: Send + 'static>(
        &self,
        work: impl FnOnce(&dyn Reporter) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let reporter = self.runtime.reporter.clone();
        crate::system::disk::blocking(move || work(&*reporter)).await
    }
}

/// Runs the `lexops` command. Only the program's own `main` should call this.
pub fn main() -> ExitCode {
    let arguments = Vec::from_iter(std::env::args_os().map(|it| it.display().to_string()));
    let wants_json = arguments.iter().any(|argument| argument == "--json");
    // A shell splits a key that is not quoted into several arguments.
    if secret::holds_private_key(&arguments.join(" ")) {
        return output::failure(&CliError::KeyAsArgument.into(), None, wants_json);
    }
    let parsed = help::command().try_get_matches().and_then(|it| Cli::from_arg_matches(&it));
    let cli = match parsed.map_err(|error| help::with_tip(error, &arguments)) {
        Ok(cli) => cli,
        Err(error) if error.use_stderr() && wants_json => {
            let message = error.to_string();
            return output::failure(
                &CliError::Usage(message.trim().trim_start_matches("error: ").to_owned()).into(),
                None,
                true,
            );
        }
        Err(error) => error.exit(),
    };
    let reporter = Arc::new(terminal::Terminal::new(cli.quiet, cli.verbose));
    if cli.verbose {
        reporter.clone().show_library_events();
    }
    let runtime = Runtime {
        clock: Arc::new(SystemClock),
        reporter: reporter.clone(),
        shutdown: Arc::default(),
        attestation_root: RootSource {
            file: cli
                .attestation_root
                .clone()
                .or_else(|| variable("LEXOPS_ATTESTATION_ROOT").map(Into::into)),
            trust_domain: cli.trust_domain.clone(),
            tuf_root: variable("LEXOPS_TUF_ROOT").map(Into::into),
        },
    };
    let session =
        Session { runtime, json: cli.json, project: OnceLock::new(), download: OnceLock::new() };
    let result = run(cli, &session);
    reporter.clear();
    let changes = session.project.get().map(|project| project.effects.changes());
    match result {
        Ok(output) => output.print(changes, session.json),
        Err(error) => output::failure(&error, changes, session.json),
    }
}

fn run(cli: Cli, session: &Session) -> Result<Output> {
    if let Some(directory) = &cli.directory {
        std::env::set_current_dir(directory).about(format!("-C {}", directory.display()))?;
    }
    let executor = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let stopped = match cli.command {
        // That is how a server is meant to end.
        Command::Board(board::Command::Serve { .. }) => Ok(Output::silent()),
        _ => Err(CliError::Interrupted.into()),
    };
    let result = executor.block_on(async {
        let result = tokio::select! {
            biased;
            signal = signals::next() => signal.and(stopped),
            result = Box::pin(cli.command.run(session)) => result,
        };
        // A project that `init` did not set up, or whose store is new, has this still to do.
        if let Some(project) = session.project.get().filter(|it| !it.effects.changes().is_empty())
            && let Err(error) = crate::operate::setup::private::protect(project).await
        {
            session
                .runtime
                .reporter
                .warn(&format!("git could delete the keys or the store: {error}"));
        }
        tokio::select! {
            biased;
            () = session.runtime.shutdown.run() => {}
            // Whoever sends a second signal will not wait.
            Ok(()) = signals::next() => {}
        }
        result
    });
    // A hash or a copy that a signal left running is not waited for.
    executor.shutdown_background();
    crate::system::disk::Pending::discard_all();
    result
}
