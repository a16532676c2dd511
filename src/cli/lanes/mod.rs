//! `lanes`.

mod init;
mod report;

use std::path::PathBuf;

use clap::{Args, Subcommand};

use super::{CliError, Output, Session, args::or_variable};
use crate::{
    config::{Acting, Project, variable},
    documents::{Repository, Time, json::pretty},
    error::{Error, Result},
    fleet::ticket::TicketPrefix,
    lanes::{self, Decision, LaneId, Mode, Outcome, WorkResult},
    operate::status,
    services::secret,
    system::disk,
};

#[derive(Subcommand)]
pub(super) enum Command {
    /// Write the lanes' documents and workflows, and create their labels
    Init(init::Init),
    /// Run one cycle: file tickets and failures, keep pull requests up, and hand issues to lanes
    Dispatch {
        #[command(flatten)]
        place: Place,
        /// Print the same decisions, and write nothing
        #[arg(long)]
        dry_run: bool,
        /// How much work each lane may have in hand [env: LEXOPS_MAX_WIP]
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
        max_wip: Option<u32>,
    },
    /// Do one unit of a lane's work on this machine: a fix, an audit or a build
    Run {
        #[command(flatten)]
        place: Place,
        /// The lane
        #[arg(long, value_name = "LANE")]
        lane: LaneId,
    },
    /// Show the pull requests, checks, runs and next action; it is safe to paste
    Status(View),
    /// Decide what is to happen next; it changes nothing
    Control {
        #[command(flatten)]
        view: View,
        /// The same as --mode dry-run
        #[arg(long, conflicts_with = "mode")]
        dry_run: bool,
        /// How strict to be about merging
        #[arg(long, value_enum, default_value_t)]
        mode: Mode,
        /// Append the decision to this file, as a line of JSON
        #[arg(long, value_name = "FILE")]
        event_file: Option<PathBuf>,
    },
    /// Check a ticket out, build and stage each index, and start its publication
    BuildIndex {
        /// The ticket's id, or its first digits [env: LEXOPS_LANE_TICKET] [default: each publisher's newest that waits]
        #[arg(long, value_name = "ID")]
        ticket: Option<TicketPrefix>,
        /// Start the publication even if this machine has, or may have, done so already
        #[arg(long)]
        again: bool,
    },
    /// The hook of a lane's checkout
    #[command(hide = true)]
    PrePush {
        #[arg(long)]
        rules: PathBuf,
    },
}

#[derive(Args)]
pub(super) struct Place {
    /// The repository of the issues [default: the checkout's remote]
    #[arg(long, value_name = "OWNER/REPO")]
    pub(super) repo: Option<Repository>,
}

#[derive(Args)]
pub(super) struct View {
    #[command(flatten)]
    pub(super) place: Place,
    /// Do not redact the paths of this machine
    #[arg(long)]
    pub(super) show_local_paths: bool,
}

impl View {
    fn shown(&self, project: &Project, output: Output) -> Output {
        if self.show_local_paths {
            output
        } else {
            output.redact(|text| secret::hide_paths(text, &project.root))
        }
    }
}

impl Command {
    pub(super) async fn run(self, session: &Session) -> Result<Output> {
        match self {
            Self::Init(init) => init.run(session).await,
            Self::Dispatch { place, dry_run, max_wip } => {
                let project = session.project()?;
                let (cap, acting) = (
                    project.lane_settings().and(project.max_wip(max_wip))?,
                    if dry_run { Acting::Anyone } else { Acting::Dispatcher },
                );
                let lanes = project.lanes(place.repo.as_ref(), acting).await?;
                project.adopt_login(acting).await;
                let gates = project.gate_tracker(&lanes.tracker.repository);
                let cycle =
                    lanes.dispatch(&project.intake()?, gates.as_ref(), cap, dry_run).await?;
                Ok(report::cycle(&cycle, dry_run).with("repository", &lanes.tracker.repository))
            }
            Self::Run { place, lane } => {
                let project = session.project()?;
                project.lane_settings()?.named(&lane)?;
                let lanes = project.lanes(place.repo.as_ref(), Acting::Runner).await?;
                Ok(report::unit(
                    &lane,
                    lanes.run(&project.runner(lane.clone(), &lanes.tracker)?).await?,
                ))
            }
            Self::Status(view) => {
                let project = session.project_or_github()?;
                let overview = status::lanes(project, view.place.repo.as_ref()).await?;
                Ok(view.shown(
                    project,
                    report::overview(&overview, &Decision::new(&overview, Mode::DryRun)),
                ))
            }
            Self::Control { view, mode, event_file, .. } => {
                let project = session.project()?;
                project.lane_settings()?;
                let overview = status::lanes(project, view.place.repo.as_ref()).await?;
                let mut decision = Decision::new(&overview, mode);
                let output = view.shown(project, report::decision(&overview, &decision));
                if let Some(file) = event_file {
                    decision.next_action = secret::hide_paths(&decision.next_action, &project.root);
                    decision.record(
                        &file,
                        overview.repository.as_ref(),
                        Time::floor(session.runtime.clock.now()),
                    )?;
                }
                Ok(output)
            }
            Self::BuildIndex { ticket, again } => {
                let built = build_index(session, ticket, again).await;
                variable("LEXOPS_LANE_RESULT").map_or(Ok(()), |file| {
                    disk::write(file.as_ref(), &pretty(&result_of(&built)))
                })?;
                built
            }
            Self::PrePush { rules } => {
                let updates = disk::read_from(std::io::stdin(), "the list of updates", 16 << 20)?;
                lanes::check_push(&rules, &String::from_utf8_lossy(&updates))
                    .map(|()| Output::silent())
            }
        }
    }
}

async fn build_index(
    session: &Session,
    ticket: Option<TicketPrefix>,
    again: bool,
) -> Result<Output> {
    let ticket = or_variable(ticket, "LEXOPS_LANE_TICKET", str::parse)?;
    let project = session.project()?;
    if ticket.is_none() && variable("LEXOPS_LANE").is_some() {
        let problem = "this issue was not filed for a ticket, and this lane builds nothing else";
        return Err(Error::from(CliError::Usage(problem.to_owned()))
            .with_hint("give it to another lane, or close it"));
    }
    let github = (!project.has_embedded_host()).then_some(&*project.github);
    if github.is_some() {
        project.adopt_login(Acting::Runner).await;
        // Found out now, and not after hours of building.
        if project.github.credentials.is_anonymous() {
            project.token_for(Acting::Runner).await?;
        }
    }
    Ok(report::built(&lanes::build_index(&project.indexes()?, github, ticket, again).await?))
}

fn result_of(built: &Result<Output>) -> WorkResult {
    match built {
        Ok(output) => WorkResult {
            outcome: Outcome::Done,
            summary: output.text().to_owned(),
            actions: Vec::new(),
        },
        Err(error) => WorkResult {
            outcome: Outcome::NeedsOwner,
            summary: error.to_string(),
            actions: vec![format!(
                "Mend the cause below{}",
                error.hint().map_or(".".to_owned(), |hint| format!(": {hint}"))
            )],
        },
    }
}
