//! `flow`.

mod report;

use std::path::PathBuf;

use clap::{Args, Subcommand};
use futures::FutureExt;
use jiff::{SignedDuration, Span, SpanRelativeTo};
use serde_json::json;

use super::{Output, Session, folder_args::check_names};
use crate::{
    config::Project,
    documents::Sha256,
    error::Result,
    flow::{Approval, FilesOperators, Flows, Id, ReleaseOperators, Selection, Verb},
    operate::setup,
};

#[derive(Subcommand)]
pub(super) enum Command {
    /// Write the stock flow, and the type declarations for editors, under .lexops/flows
    Init {
        /// Write only the declarations and tsconfig.json
        #[arg(long)]
        types_only: bool,
    },
    /// Turn each source into its artifact and its skills; nothing in a source is executed
    Compile(Sources),
    /// Exit 1 if compiling would change any file
    Check(Sources),
    /// Decide a run's next step, and change nothing outside this machine
    Next(WhichRun),
    /// Take steps until the run is done, or must wait for a person or for work
    Run(WhichRun),
    /// Show a run's state, and what holds up each transition; it writes nothing
    Explain(WhichRun),
    /// Draw a flow as a Mermaid chart; given a run, mark where that stands
    Graph(WhichRun),
    /// List the compiled flows, and this machine's runs
    List,
    /// Record a person's sign-off of exactly one request
    Authorize(Authorize),
    /// End every sign-off of a run; nothing is undone
    Revoke {
        /// The run
        #[arg(long, value_name = "ID")]
        run_id: String,
        /// Who revokes them
        #[arg(long, value_name = "ACTOR", value_parser = actor)]
        human: String,
    },
    /// Start a run over, with no work and no sign-offs; nothing is undone
    Reset(KnownRun),
    /// Show, ask about, complete or block the work that a run has requested
    #[command(subcommand)]
    Work(WorkCommand),
}

#[derive(Args)]
pub(super) struct Sources {
    /// Only this source [default: every .lexops/flows/*.flow.ts]
    #[arg(long, value_name = "FILE")]
    source: Option<PathBuf>,
}

#[derive(Args)]
pub(super) struct Context {
    /// The flow's program id; needed when there are several
    #[arg(long, value_name = "ID")]
    flow: Option<Id>,
    /// Its entry; needed when there are several
    #[arg(long, value_name = "ID")]
    entry: Option<Id>,
    /// One of the entry's inputs (repeatable)
    #[arg(long = "input", value_name = "NAME=VALUE", value_parser = input)]
    inputs: Vec<(Id, String)>,
}

#[derive(Args)]
pub(super) struct WhichRun {
    #[command(flatten)]
    context: Context,
    /// A run that has begun; its stored inputs apply
    #[arg(long, value_name = "ID")]
    run_id: Option<String>,
}

#[derive(Args)]
pub(super) struct KnownRun {
    #[command(flatten)]
    context: Context,
    /// The run
    #[arg(long, value_name = "ID")]
    run_id: String,
}

#[derive(Args)]
pub(super) struct Authorize {
    #[command(flatten)]
    run: KnownRun,
    /// The request that the person was shown
    #[arg(long, value_name = "SHA256")]
    request_fingerprint: Sha256,
    /// The identity provider that they were shown
    #[arg(long, value_name = "SHA256")]
    human_identity_provider_fingerprint: Sha256,
    /// Who signs off. The name is recorded, and not authenticated; a literal role takes only its own
    #[arg(long, value_name = "ACTOR", value_parser = actor)]
    human: String,
    /// How long the sign-off lasts, such as 90m or 2d [default: until it is spent or revoked]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    expires_in: Option<SignedDuration>,
}

#[derive(Args)]
pub(super) struct WhichWork {
    #[command(flatten)]
    run: KnownRun,
    /// The work
    #[arg(long, value_name = "ID")]
    work_id: Id,
}

#[derive(Subcommand)]
pub(super) enum WorkCommand {
    /// Show its instructions, inputs, outputs and answers
    Show(WhichWork),
    /// Ask a question, which suspends the run; this also reopens blocked work
    InputRequired {
        #[command(flatten)]
        which: WhichWork,
        /// The question
        #[arg(long, value_name = "TEXT", value_parser = remark)]
        prompt: String,
    },
    /// Answer the open question; an answer is no sign-off
    Answer {
        #[command(flatten)]
        which: WhichWork,
        /// The question
        #[arg(long, value_name = "ID")]
        question_id: String,
        /// A file of JSON, up to 1 MiB
        #[arg(long, value_name = "FILE")]
        answer: PathBuf,
    },
    /// Check the outputs, and record exactly those bytes
    Complete(WhichWork),
    /// Say that it cannot be done
    Block {
        #[command(flatten)]
        which: WhichWork,
        /// Why
        #[arg(long, value_name = "TEXT", value_parser = remark)]
        reason: String,
    },
}

fn input(text: &str) -> Result<(Id, String), String> {
    let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE")?;
    Ok((name.parse()?, value.to_owned()))
}

fn actor(text: &str) -> Result<String, &'static str> {
    let name = text.trim();
    let fits = (1..=200).contains(&name.len())
        && !name.contains(char::is_control)
        && name != report::ACTOR;
    fits.then(|| name.to_owned())
        .ok_or("expected the person's name, on one line of up to 200 bytes")
}

fn remark(text: &str) -> Result<String, &'static str> {
    (1..=16_384)
        .contains(&text.trim().len())
        .then(|| text.to_owned())
        .ok_or("expected 1 to 16,384 bytes of text")
}

fn duration(text: &str) -> Result<SignedDuration, &'static str> {
    let duration =
        text.parse().and_then(|span: Span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    duration
        .ok()
        .filter(SignedDuration::is_positive)
        .ok_or("expected a length of time such as 90m or 2d")
}

impl Context {
    fn with(self, run_id: Option<String>) -> Selection {
        Selection { flow: self.flow, entry: self.entry, inputs: self.inputs, run_id }
    }
}

impl From<WhichRun> for Selection {
    fn from(which: WhichRun) -> Self {
        which.context.with(which.run_id)
    }
}

impl From<KnownRun> for Selection {
    fn from(which: KnownRun) -> Self {
        which.context.with(Some(which.run_id))
    }
}

impl WorkCommand {
    fn split(self) -> (WhichWork, Verb) {
        match self {
            Self::Show(which) => (which, Verb::Show),
            Self::InputRequired { which, prompt } => (which, Verb::InputRequired { prompt }),
            Self::Answer { which, question_id, answer } => {
                (which, Verb::Answer { question_id, file: answer })
            }
            Self::Complete(which) => (which, Verb::Complete),
            Self::Block { which, reason } => (which, Verb::Block { reason }),
        }
    }
}

fn operators<'a>(project: &'a Project, flows: &'a Flows) -> ReleaseOperators<'a> {
    let open = move |tag, channel| {
        async move {
            check_names(project, &tag, &channel)?;
            project.files(None, None).await
        }
        .boxed_local()
    };
    let files =
        FilesOperators { open: Box::new(open), host: project.destination(), root: &flows.root };
    ReleaseOperators { index: project.index_operators(flows), files }
}

impl Command {
    pub(super) async fn run(self, session: &Session) -> Result<Output> {
        let (project, clock) = (session.project()?, &session.runtime.clock);
        let flows = project.flows()?;
        let handlers = operators(project, &flows);
        let open = |selection: Selection| flows.open(selection, &handlers, clock.clone());
        Ok(match self {
            Self::Init { types_only } => {
                let stock = match project.optional_fleet()? {
                    _ if types_only => &[][..],
                    Some(_) => setup::flows::OF_INDEX,
                    None => setup::flows::OF_FILES,
                };
                let (created, role) = (setup::flows::init(&flows.root, stock)?, setup::flows::ROLE);
                let is_added =
                    created.iter().any(|it| it.ends_with(".flow.ts")) && project.add_role(role)?;
                Output::new(json!({ "created": created }))
                    .lines(created.iter().map(|file| format!("Created {file}")))
                    .lines(is_added.then(|| {
                        format!(
                            "Added [flows.identity.{role}] to lexops.toml, which says who signs off"
                        )
                    }))
                    .line("Next: lexops flow compile")
            }
            Self::Compile(Sources { source }) => {
                let flows = flows.clone();
                let (compiled, changed) =
                    session.offline(move |_| flows.compile(source.as_deref())).await?;
                report::compiled(&compiled, "Compiled")
                    .with("files", &changed)
                    .lines(changed.iter().map(|it| format!("  {it}")))
            }
            Self::Check(Sources { source }) => {
                report::compiled(&flows.check(source.as_deref())?, "Current:")
            }
            Self::Next(which) => {
                let run = open(which.into())?;
                let (decision, state) = run.next().await?;
                report::decision(&run, &decision, &state)
            }
            Self::Run(which) => {
                let run = open(which.into())?;
                let (decision, state) = run.drive(&*session.runtime.reporter).await?;
                report::decision(&run, &decision, &state)
            }
            Self::Explain(which) => {
                let run = open(which.into())?;
                report::explanation(&run, &run.explain().await?)
            }
            Self::Graph(which) => {
                let chart = match Selection::from(which) {
                    Selection { flow, entry: None, inputs, run_id: None } if inputs.is_empty() => {
                        flows.program(flow)?.graph(None)
                    }
                    selection => {
                        let run = open(selection)?;
                        run.program().graph(Some(&run.explain().await?))
                    }
                };
                Output::new(json!({ "mermaid": chart })).line(chart)
            }
            Self::List => report::list(&flows.compiled()?, &flows.runs()?),
            Self::Authorize(given) => {
                let run = open(given.run.into())?;
                let approval = Approval {
                    request: given.request_fingerprint,
                    provider: given.human_identity_provider_fingerprint,
                    human: given.human,
                    expires_in: given.expires_in,
                };
                let (grant, is_new) = run.authorize(&approval).await?;
                let what =
                    grant.transition.as_ref().map_or("the run".to_owned(), ToString::to_string);
                let output =
                    Output::new(json!({ "run_id": run.id, "grant": grant, "recorded": is_new }))
                        .line(format_args!(
                            "{} has signed off {what}{}.",
                            grant.human,
                            if is_new { "" } else { " already" }
                        ));
                report::then(output, report::resume(&run))
            }
            Self::Revoke { run_id, human } => {
                let ended = flows.revoke(&run_id, &human, &**clock).await?;
                Output::new(json!({ "run_id": run_id, "revoked": ended })).line(format_args!(
                    "Sign-offs of {run_id} that have ended: {ended}. Nothing was undone."
                ))
            }
            Self::Reset(which) => {
                let run = open(which.into())?;
                run.reset().await?;
                let output = Output::new(json!({ "run_id": run.id }))
                    .line(format_args!("{} starts over. Nothing was undone.", run.id));
                report::then(output, report::resume(&run))
            }
            Self::Work(command) => {
                let (WhichWork { run, work_id }, verb) = command.split();
                let run = open(run.into())?;
                report::work(&run, &run.work(&work_id, verb).await?)
            }
        })
    }
}
