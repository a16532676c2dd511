//! `deploy`.

use clap::{Args, Subcommand};
use serde_json::json;

use super::{
    Output, Session,
    evaluation::{self, VerifierArg},
};
use crate::{
    config::Project,
    documents::{Commit, RevisionName, Tag},
    error::Result,
    fleet::deploy::{CandidateRequest, Operation, Rested, SwitchRequest},
};

#[derive(Subcommand)]
pub(super) enum Command {
    /// List the revisions with their traffic, and the newest promotion record
    Status,
    /// Build an image from verified indexes, try it as a revision with no traffic, and stop that
    Candidate(Candidate),
    /// Verify a candidate's evidence and give it all the traffic; a failure puts the traffic back
    Promote(Switch),
    /// Give the traffic back to a revision that has had it before; its evidence may be old
    Rollback {
        #[command(flatten)]
        switch: Switch,
        /// Take it that the target has had the traffic, though no promotion record says so
        #[arg(long)]
        assume_served: bool,
    },
    /// Stop a revision that a killed run left running; one that has traffic is refused
    Deactivate {
        /// The revision [env: CANDIDATE_REVISION]
        #[arg(long, value_name = "NAME")]
        revision: Option<RevisionName>,
    },
}

#[derive(Args)]
pub(super) struct Candidate {
    /// An index release; give one for each enabled publisher
    #[arg(long = "index", value_name = "TAG", required = true)]
    indexes: Vec<Tag>,
    /// The code to build [default: the head of its main branch]
    #[arg(long, value_name = "SHA")]
    commit: Option<Commit>,
    /// Raise it to make another revision of the same commit and indexes
    #[arg(long, value_name = "N", default_value = "1", value_parser = clap::value_parser!(u32).range(1..1000))]
    attempt: u32,
}

#[derive(Args)]
pub(super) struct Switch {
    /// The revision that is to have the traffic
    #[arg(long, value_name = "NAME")]
    revision: RevisionName,
    /// The revision that has it now; if another does, nothing is changed
    #[arg(long, value_name = "NAME")]
    expected_current: RevisionName,
    /// The public release of the target's evidence
    #[arg(long, value_name = "TAG")]
    evaluation: Tag,
    /// The id of the newest successful promotion record, which is then required
    #[arg(long, value_name = "ID")]
    prior_receipt: Option<u64>,
    #[command(flatten)]
    verifier: VerifierArg,
    /// Check all that needs no running target, and change nothing
    #[arg(long)]
    dry_run: bool,
}

impl Command {
    pub(super) async fn run(self, session: &Session) -> Result<Output> {
        let project = session.project()?;
        match self {
            Self::Status => status(project).await,
            Self::Candidate(candidate) => candidate.run(project).await,
            Self::Promote(switch) => switch.run(project, Operation::Promote, false).await,
            Self::Rollback { switch, assume_served } => {
                switch.run(project, Operation::Rollback, assume_served).await
            }
            Self::Deactivate { revision } => {
                let (control, revision) = (project.control()?, evaluation::candidate(revision)?);
                let rested = control.deactivate(&revision).await?;
                control.require_rest(&control.settled().await?, None).await?;
                Ok(Output::new(json!({ "revision": revision, "state": rested })).line(
                    match rested {
                        Rested::Deactivated => format!("Deactivated {revision}"),
                        Rested::AlreadyInactive => format!("{revision} is inactive already."),
                        Rested::Absent => format!(
                            "There is no revision {revision}, and no other is left running."
                        ),
                    },
                ))
            }
        }
    }
}

async fn status(project: &Project) -> Result<Output> {
    let deployer = project.deployer()?;
    let (control, names) = (&deployer.control, &deployer.control.settings.variables);
    let (app, receipt) = (control.app.read().await?, deployer.last_receipt().await?);
    let (mut listed, mut lines) = (Vec::new(), Vec::new());
    for revision in control.app.revisions().await?.iter().rev() {
        let (name, weight) = (&revision.name, app.weight(&revision.name));
        listed.push(json!({
            "name": name,
            "active": revision.is_active(),
            "traffic": weight,
            "running_state": revision.properties.running_state,
            "created_at": revision.properties.created_time,
            "image": revision.image(),
            "code_commit": revision.variable(&names.code_commit),
            "manifest_set": revision.variable(&names.manifest_set),
        }));
        lines.push(match (revision.is_active(), weight) {
            (true, 0) => format!(
                "    0 %  active    {name}; to stop it: lexops deploy deactivate --revision {name}"
            ),
            (true, _) => format!("  {weight:>3} %  active    {name}"),
            (false, _) => format!("  {weight:>3} %  inactive  {name}"),
        });
    }
    Ok(Output::new(json!({ "app": control.app.id, "revisions": listed, "receipt": receipt }))
        .line(format_args!("{}, newest first", control.app.name()))
        .lines(lines)
        .lines(receipt.map(|id| format!("The newest successful promotion record is {id}."))))
}

impl Candidate {
    async fn run(self, project: &Project) -> Result<Output> {
        let Self { mut indexes, commit, attempt } = self;
        for tag in &mut indexes {
            *tag = project.whole_tag(tag.clone()).await?;
        }
        let (deployer, keys) = (project.deployer()?, project.keys().await?);
        let made =
            deployer.candidate(&CandidateRequest { commit, indexes, attempt }, &keys).await?;
        let state = match made.has_traffic {
            true => "has traffic already, and was left alone",
            false => "passed its smoke tests; it is inactive, and has no traffic",
        };
        Ok(Output::new(&made)
            .line(format_args!("{} {state}", made.revision))
            .fact("commit", &made.code_commit)
            .fact("manifests", made.manifest_set)
            .fact("image", &made.image))
    }
}

impl Switch {
    async fn run(
        self,
        project: &Project,
        operation: Operation,
        assume_served: bool,
    ) -> Result<Output> {
        let Self { revision, expected_current, evaluation, prior_receipt, verifier, dry_run } =
            self;
        let verifier_commit = verifier.resolve()?;
        let request = SwitchRequest {
            operation,
            revision,
            expected_current,
            evaluation,
            verifier_commit,
            prior_receipt,
            assume_served,
            dry_run,
        };
        let (deployer, settings) = (project.deployer()?, project.evaluation()?);
        let switched = deployer.switch(settings, &request, &project.keys().await?).await?;

        let SwitchRequest { revision, expected_current: former, .. } = &request;
        let headline = match (switched.already_done, dry_run) {
            (true, _) => format!("{revision} has had all the traffic since it replaced {former}."),
            (false, true) => {
                format!("Would move all the traffic from {former} to {revision}. No hook has run.")
            }
            (false, false) => format!("Moved all the traffic from {former} to {revision}"),
        };
        let output = Output::new(&switched).with("dry_run", dry_run).line(headline);
        Ok(switched.receipt.iter().fold(output, |output, id| output.fact("receipt", id)))
    }
}
