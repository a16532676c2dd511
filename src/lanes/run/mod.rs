//! One unit of a lane's work, on this machine: a fix, an audit or a build.

mod command;
mod report;
mod unit;

use std::path::{Path, PathBuf};

pub(crate) use report::{Outcome, WorkResult};
use serde::Serialize;
use unit::Unit;

use super::{
    Delivery, LaneError, LaneId, Lanes, Step, Trusted, lane_document, lease::Lease, push::MayPush,
};
use crate::{
    documents::text,
    error::{Context, Result},
    services::{Git, ServiceError, git::Start, issues::Change},
    system::disk,
};

const DOCUMENT_LIMIT: u64 = 1 << 20;

/// What this machine adds to a lane's settings.
pub(crate) struct Runner {
    pub(crate) lane: LaneId,
    pub(crate) git: Git,
    /// The root of the repository that holds the lane's document.
    pub(crate) documents: PathBuf,
    pub(crate) takes_audits: bool,
    /// Appended to the command.
    pub(crate) extra_flags: Vec<String>,
    /// The variable in which the workflows get GitHub's token.
    pub(crate) token_variable: String,
}

/// What came of a unit.
#[derive(Serialize)]
pub(crate) struct Report {
    /// `fix`, `audit` or `build`.
    pub(crate) unit: &'static str,
    pub(crate) number: u32,
    pub(crate) outcome: Outcome,
    /// In lexops's own words, why a person is needed.
    pub(crate) reason: Option<String>,
    pub(crate) steps: Vec<Step>,
    /// From the folder of `lexops.toml`.
    pub(crate) log: String,
}

/// The files of one unit, which stay if it is escalated. None lies inside its checkout, so none can be committed.
struct Desk(PathBuf);

impl Desk {
    const LOG: &str = "output.log";

    fn file(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    fn checkout(&self) -> PathBuf {
        self.file("checkout")
    }

    fn rules(&self) -> PathBuf {
        self.file("push-rules.json")
    }

    fn result(&self) -> PathBuf {
        self.file("result.json")
    }
}

/// With the rules gone, the checkout can push nothing.
impl Drop for Desk {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(self.rules());
    }
}

impl Lanes<'_> {
    /// Nothing when the lane has no work.
    pub(crate) async fn run(&self, runner: &Runner) -> Result<Option<Report>> {
        let (id, lane) = (&runner.lane, self.settings.named(&runner.lane)?);
        if lane.command.is_empty() {
            return Err(LaneError::Hosted(id.clone()).into());
        }
        let document = read_document(&runner.documents.join(lane_document(id)))?;
        let lease = Lease::take(self, id.as_str(), lane.unit_minutes())?;
        let access = self.tracker.access().await?;
        Trusted::require(self.settings, &access)?;
        let mut snapshot = self.snapshot(&access).await?;
        self.resolve_dependencies(&mut snapshot).await?;
        let Some(unit) = snapshot.next_unit(id, runner.takes_audits) else { return Ok(None) };

        let (number, prefixes) = (unit.item().number, self.settings.prefixes(id));
        let folder = format!(".lexops/state/lanes/{id}/{}-{number}", unit.name());
        let (desk, log) = (Desk(self.root.join(&folder)), format!("{folder}/{}", Desk::LOG));
        let plan = match unit {
            Unit::Fix(pull) if self.settings.lane_of_branch(&pull.branch) != Some(id) => None,
            Unit::Fix(pull) => {
                Some((Start::Branch(&pull.branch), MayPush::Exactly(pull.branch.clone())))
            }
            Unit::Audit(pull) => Some((Start::Commit(&pull.head), MayPush::Nothing)),
            Unit::Build(_) => Some((Start::DefaultBranch, MayPush::Under(prefixes))),
        };
        let ending = match plan {
            _ if snapshot.has_begun_escalation(id, unit.item()) => report::Ending::cut_short(),
            None => report::Ending::foreign_branch(id),
            Some((start, may_push)) => {
                self.tracker.retry.reporter.step(&format!(
                    "starting the {} of #{number}; its output goes to {log}",
                    unit.name()
                ));
                runner.git.clone_afresh(&self.tracker.repository, start, &desk.checkout()).await?;
                let may_push =
                    if lane.delivers == Delivery::Artifact { MayPush::Nothing } else { may_push };
                may_push.enforce(&desk.checkout(), &desk.rules()).await?;
                let job = command::Job {
                    runner,
                    lane,
                    desk: &desk,
                    log: &log,
                    lease: &lease,
                    signing_variables: self.signing_variables,
                    variables: snapshot.variables(id, unit),
                };
                self.execute(job, &snapshot.prompt(id, unit, &document)).await?
            }
        };
        let (outcome, reason, steps) = self.conclude(&snapshot, id, unit, ending).await?;
        for step in &steps {
            let Err(error) = self.write(&self.tracker, &access.viewer, &step.change).await else {
                continue;
            };
            // On a locked issue, say. Unlabelled, it would be taken again and again, before any other.
            if ServiceError::is_denial(&error) {
                let label =
                    Change::AddLabel { number, label: self.settings.labels.needs_owner.clone() };
                self.write(&self.tracker, &access.viewer, &label).await?;
            }
            return Err(error);
        }
        if outcome != Outcome::NeedsOwner {
            let _ = std::fs::remove_dir_all(desk.checkout());
        }
        Ok(Some(Report { unit: unit.name(), number, outcome, reason, steps, log }))
    }
}

/// It comes from the working copy, and never from the branch that is being worked on.
fn read_document(path: &Path) -> Result<String> {
    let bytes = disk::read(path, DOCUMENT_LIMIT)
        .or_hint("`lexops lanes init --apply` writes each lane's document")?;
    Ok(text::decode(&bytes).about(path.display())?.replace("\r\n", "\n"))
}
