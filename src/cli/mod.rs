//! The command line: parse arguments, call one function, print.

#![allow(rustdoc::invalid_html_tags, reason = "these comments are the text of `--help`")]

mod actions;
mod approve;
mod args;
mod artifact;
mod attestation;
mod board;
mod channel;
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

use clap::{Parser, Subcommand};
use output::Output;

use crate::{
    config::{ConfigError, Project, Runtime, variable},
    error::{Code, Context, Diagnosis, Diagnostic, Result},
    services::secret,
    system::{Reporter, SystemClock},
    verify::RootSource,
};

const EXIT_CODES: &str = "\
Exit codes:
  0  done, or already done
  1  refused, because a check failed
  2  bad usage or configuration
  3  waiting for a person or for work
  4  conflict with another writer
  5  a service was unavailable; running the same command again is safe";

/// Sign artifacts and publish them as immutable, attested releases
#[derive(Parser)]
#[command(name = "lexops", version, after_help = EXIT_CODES, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Run as if started in this folder
    #[arg(short = 'C', global = true, value_name = "DIR", help_heading = "Global options")]
    directory: Option<PathBuf>,
    /// Print one JSON object, for a failure too
    #[arg(long, global = true, help_heading = "Global options")]
    json: bool,
    /// Print no progress
    #[arg(long, short, global = true, help_heading = "Global options")]
    quiet: bool,
    /// Print every request to a service, and what the network libraries log
    #[arg(long, short, global = true, conflicts_with = "quiet", help_heading = "Global options")]
    verbose: bool,
    /// Check GitHub's attestations against this root [env: LEXOPS_ATTESTATION_ROOT]
    #[arg(long, global = true, value_name = "FILE", help_heading = "Global options")]
    attestation_root: Option<PathBuf>,
    /// Accept attestations of this GitHub enterprise with data residency [default: dotcom]
    #[arg(
        long,
        global = true,
        value_name = "NAME",
        help_heading = "Global options",
        hide_short_help = true
    )]
    trust_domain: Option<String>,
}

#[derive(Subcommand)]
enum Command {
    /// Write a configuration and a signing key, or make an example fleet
    Init(setup::Init),
    /// Make an example fleet, then stage, publish, clean up, fetch and verify
    Rehearse(rehearse::Rehearse),
    /// Show what is published, what is waiting and what to do next
    Status(status::StatusArgs),
    /// Show the whole fleet on one page
    #[command(subcommand)]
    Board(board::Command),
    /// Check the configuration, the credentials and the services' settings
    Doctor(doctor::Doctor),
    /// Sign and publish a release; running it again is always safe
    #[command(subcommand)]
    Publish(publish::Command),
    /// Consent to a release of files, as one more of the signers that the project requires
    Approve(approve::Approve),
    /// Run the night that ingests, derives and queues, or the one-time migration
    #[command(subcommand)]
    Fleet(fleet::Command),
    /// Compile the repository's release flows, and run one with exact approvals
    #[command(subcommand)]
    Flow(flow::Command),
    /// Hand tickets, failures and issues to builders, and gate their pull requests
    #[command(subcommand)]
    Lanes(lanes::Command),
    /// Make a candidate revision of the application, promote it, or roll back
    #[command(subcommand)]
    Deploy(deploy::Command),
    /// Build, check and list the tickets that say what to index
    #[command(subcommand)]
    Ticket(ticket::Command),
    /// Hand a built index, or an evaluation, over, privately, for publication
    #[command(subcommand)]
    Stage(stage::Command),
    /// Verify a published release again, then delete its staged copy
    Cleanup(recover::Cleanup),
    /// Give up a publication that has not become public
    Abandon(recover::Abandon),
    /// Put back the files of a release in a bucket that someone has overwritten or deleted
    Repair(repair::Repair),
    /// Show or move the pointers that name the current releases
    #[command(subcommand)]
    Pointer(recover::PointerCommand),
    /// Show the signed channels, promote or withdraw a release, or renew them
    #[command(subcommand)]
    Channel(channel::Command),
    /// Download a release, or a channel's current one, and verify it; a cut download resumes
    Fetch(fetch::Fetch),
    /// Write or update a copy of the channels and their releases, for any static web server
    Mirror(fetch::Mirror),
    /// Verify a downloaded release, offline
    Verify(verify::Verify),
    /// Make a release's manifests again from its assets and sources, and compare the bytes
    Reproduce(inspect::Reproduce),
    /// Follow the releases of a publisher or channel, and report any gap, fork or rollback
    History(inspect::History),
    /// Make, add, rotate, retire and revoke keys, and set how many must sign
    #[command(subcommand)]
    Key(key::Command),
    /// Generate the GitHub Actions workflows, or detect drift in them
    #[command(subcommand)]
    Workflows(workflows::Command),
    /// Check GitHub's attestation of any release, offline
    #[command(subcommand)]
    Attestation(attestation::Command),
    /// Make, sign and verify manifests, as Lex does
    #[command(subcommand)]
    Artifact(artifact::Command),
    /// Convert JSON Lines to Parquet, compare the two, or export provisions
    #[command(subcommand)]
    Dataset(dataset::Command),
    /// Check the stamp inside an index
    #[command(subcommand)]
    Stamp(stamp::Command),
    /// Read this machine's ledger of outside changes
    #[command(subcommand)]
    Effects(effects::Command),
    /// Write the JSON Schema of every document
    Schemas(setup::Schemas),
    /// Print a shell's completion script
    Completions(manual::Completions),
    /// Write the man pages
    Man(manual::Man),
    /// Print the command reference, in Markdown
    #[command(hide = true)]
    Reference,
    /// Print every error code with its meaning and remedy, in Markdown
    #[command(hide = true)]
    Errors,
    /// The example fleet's application
    #[command(subcommand, hide = true)]
    Example(example::Command),
}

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
                "get that file from the publisher by another way, and keep it outside the folder",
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
    let cli = match Cli::try_parse() {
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
            result = Box::pin(dispatch(cli.command, session)) => result,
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

async fn dispatch(command: Command, session: &Session) -> Result<Output> {
    match command {
        Command::Init(init) => init.run(session).await,
        Command::Rehearse(rehearse) => rehearse.run(session).await,
        Command::Status(command) => command.run(session).await,
        Command::Doctor(doctor) => doctor.run(session).await,
        Command::Attestation(command) => command.run(session),
        Command::Publish(command) => command.run(session).await,
        Command::Fleet(command) => Box::pin(command.run(session)).await,
        Command::Flow(command) => Box::pin(command.run(session)).await,
        Command::Lanes(command) => Box::pin(command.run(session)).await,
        Command::Board(command) => Box::pin(command.run(session)).await,
        Command::Deploy(command) => Box::pin(command.run(session)).await,
        Command::Ticket(command) => command.run(session).await,
        Command::Stage(command) => command.run(session).await,
        Command::Cleanup(cleanup) => cleanup.run(session).await,
        Command::Abandon(abandon) => abandon.run(session).await,
        Command::Repair(repair) => repair.run(session).await,
        Command::Pointer(command) => command.run(session).await,
        Command::Channel(command) => Box::pin(command.run(session)).await,
        Command::Mirror(mirror) => mirror.run(session).await,
        Command::Fetch(fetch) => fetch.run(session).await,
        Command::Verify(verify) => verify.run(session).await,
        Command::Reproduce(reproduce) => reproduce.run(session).await,
        Command::History(history) => history.run(session).await,
        Command::Artifact(command) => command.run(session).await,
        Command::Dataset(command) => command.run(session).await,
        Command::Stamp(command) => command.run(session).await,
        Command::Effects(command) => command.run(session),
        Command::Schemas(schemas) => schemas.run(),
        Command::Key(command) => Box::pin(command.run(session)).await,
        Command::Approve(approve) => approve.run(session).await,
        Command::Workflows(command) => command.run(session),
        Command::Completions(completions) => Ok(completions.run()),
        Command::Man(man) => man.run(),
        Command::Reference => Ok(manual::reference()),
        Command::Errors => Ok(manual::errors()),
        Command::Example(command) => command.run(session).await,
    }
}
