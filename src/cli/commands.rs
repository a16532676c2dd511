//! The top-level commands, and the flags that all of them take.

use std::path::PathBuf;

use clap::{Parser, Subcommand};

use super::{
    Output, Session, approve, artifact, attestation, board, channel, dataset, deploy, doctor,
    effects, example, fetch, fleet, flow, inspect, key, lanes, manual, publish, recover, rehearse,
    repair, setup, stage, stamp, status, ticket, verify, workflows,
};
use crate::error::{Error, Result};

const GLOBAL: &str = "Global options";

/// Sign a folder, publish it as a release that cannot change, and let others verify and follow it
#[derive(Parser)]
#[command(name = "lexops", version, max_term_width = 100)]
pub(super) struct Cli {
    #[command(subcommand)]
    pub(super) command: Command,
    /// Run as if started in this folder
    #[arg(short = 'C', global = true, value_name = "DIR", help_heading = GLOBAL)]
    pub(super) directory: Option<PathBuf>,
    /// Print one JSON object, for a failure too
    #[arg(long, global = true, help_heading = GLOBAL)]
    pub(super) json: bool,
    /// Print no progress
    #[arg(long, short, global = true, help_heading = GLOBAL)]
    pub(super) quiet: bool,
    /// Print every request to a service, and what the network libraries log
    #[arg(long, short, global = true, conflicts_with = "quiet", help_heading = GLOBAL)]
    pub(super) verbose: bool,
    /// Check GitHub's attestations against this file from `gh attestation trusted-root` [env: LEXOPS_ATTESTATION_ROOT]
    #[arg(long, global = true, value_name = "FILE", hide = true)]
    pub(super) attestation_root: Option<PathBuf>,
    /// Accept attestations of this GitHub enterprise with data residency [default: dotcom]
    #[arg(long, global = true, value_name = "NAME", hide = true)]
    pub(super) trust_domain: Option<String>,
}

// In the order of `help::GROUPS`.
#[derive(Subcommand)]
pub(super) enum Command {
    /// Set up a project here: lexops.toml, a signing key and its public half
    Init(setup::Init),
    /// Sign and publish a release; running it again is always safe
    #[command(subcommand)]
    Publish(publish::Command),
    /// See which release is current, promote one, or take one back
    #[command(subcommand)]
    Channel(channel::Command),
    /// Show what is published, what is unfinished and what to do next
    Status(status::StatusArgs),
    /// Check the configuration, the credentials and the services' settings
    Doctor(doctor::Doctor),

    /// Download and verify a release, or update a folder to a channel's current one
    Fetch(fetch::Fetch),
    /// Verify a downloaded release, offline
    Verify(verify::Verify),
    /// Copy the channels and their releases to a folder that any web server can serve
    Mirror(fetch::Mirror),
    /// List the releases, and report any that was deleted, altered or rolled back
    History(inspect::History),

    /// Make, add, rotate and revoke signing keys, and set how many must sign
    #[command(subcommand)]
    Key(key::Command),
    /// Add your signature to a release that needs several signers
    Approve(approve::Approve),
    /// Upload a build privately, from a machine that has no signing key
    #[command(subcommand)]
    Stage(stage::Command),
    /// Generate the GitHub Actions workflows, or check that they are current
    #[command(subcommand)]
    Workflows(workflows::Command),
    /// Run a release in the order, and with the sign-offs, that your team has set
    #[command(subcommand)]
    Flow(flow::Command),
    /// Show the project's state as a web page
    #[command(subcommand)]
    Board(board::Command),

    /// Verify a published release again, then delete its staged copy
    Cleanup(recover::Cleanup),
    /// Give up a publication that has not become public
    Abandon(recover::Abandon),
    /// Put back a release's files that were overwritten or deleted in a bucket
    Repair(repair::Repair),
    /// Verify the current releases, or make a public one current after a failed run
    #[command(subcommand)]
    Pointer(recover::PointerCommand),
    /// List the uploads and other outside changes that this machine has made
    #[command(subcommand)]
    Effects(effects::Command),

    /// Make a release's signed documents again, and compare them with the published ones
    Reproduce(inspect::Reproduce),
    /// Check GitHub's attestation of any release, offline
    #[command(subcommand)]
    Attestation(attestation::Command),
    /// Make, sign and verify a list of files, with no release
    #[command(subcommand)]
    Artifact(artifact::Command),
    /// Convert JSON Lines to Parquet, and prove that both hold the same rows
    #[command(subcommand)]
    Dataset(dataset::Command),

    /// Try it all on an example: stage, publish, fetch and verify two search indexes
    Rehearse(rehearse::Rehearse),
    /// Collect new documents from every source, and order the indexes that are due
    #[command(subcommand)]
    Fleet(fleet::Command),
    /// Make, list and check out the orders that say what to index
    #[command(subcommand)]
    Ticket(ticket::Command),
    /// Check the signed record inside an index of what it was built from
    #[command(subcommand)]
    Stamp(stamp::Command),
    /// Hand builds, failures and issues to programs and agents, and audit their work
    #[command(subcommand)]
    Lanes(lanes::Command),
    /// Try a new revision of the search application, promote it, or roll back
    #[command(subcommand)]
    Deploy(deploy::Command),

    /// Print a shell's completion script
    Completions(manual::Completions),
    /// Write the man pages
    Man(manual::Man),
    /// Write the JSON Schema of lexops.toml and of every document
    Schemas(setup::Schemas),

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

impl Command {
    pub(super) async fn run(self, session: &Session) -> Result<Output> {
        match self {
            Self::Init(init) => init.run(session).await,
            Self::Publish(command) => command.run(session).await,
            Self::Channel(command) => Box::pin(command.run(session)).await,
            Self::Status(command) => command.run(session).await,
            Self::Doctor(doctor) => doctor.run(session).await,
            Self::Fetch(fetch) => fetch.run(session).await,
            Self::Verify(verify) => verify.run(session).await,
            Self::Mirror(mirror) => mirror.run(session).await,
            Self::History(history) => history.run(session).await,
            Self::Key(command) => Box::pin(command.run(session)).await,
            Self::Approve(approve) => approve.run(session).await,
            Self::Stage(command) => command.run(session).await,
            Self::Workflows(command) => command.run(session),
            Self::Flow(command) => Box::pin(command.run(session)).await,
            Self::Board(command) => Box::pin(command.run(session)).await,
            Self::Cleanup(cleanup) => cleanup.run(session).await,
            Self::Abandon(abandon) => abandon.run(session).await,
            Self::Repair(repair) => repair.run(session).await,
            Self::Pointer(command) => command.run(session).await,
            Self::Effects(command) => command.run(session),
            Self::Reproduce(reproduce) => reproduce.run(session).await,
            Self::Attestation(command) => command.run(session),
            Self::Artifact(command) => command.run(session).await,
            Self::Dataset(command) => command.run(session).await,
            Self::Rehearse(rehearse) => rehearse.run(session).await,
            Self::Fleet(command) => Box::pin(command.run(session)).await.map_err(Error::numbered),
            Self::Ticket(command) => command.run(session).await.map_err(Error::numbered),
            Self::Stamp(command) => command.run(session).await,
            Self::Lanes(command) => Box::pin(command.run(session)).await.map_err(Error::numbered),
            Self::Deploy(command) => Box::pin(command.run(session)).await.map_err(Error::numbered),
            Self::Completions(completions) => Ok(completions.run()),
            Self::Man(man) => man.run(),
            Self::Schemas(schemas) => schemas.run(),
            Self::Reference => Ok(manual::reference()),
            Self::Errors => Ok(manual::errors()),
            Self::Example(command) => command.run(session).await,
        }
    }
}
