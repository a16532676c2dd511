//! `stage`.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use serde_json::{Value, json};

use super::{
    CliError, Output, Session,
    args::{PinArgs, WhichTicket},
    folder_args::{self, SelectionArgs},
    stage_files::StageFiles,
};
use crate::{
    config::Project,
    destinations::workflow::Run,
    documents::{StagedPair, json::pretty},
    error::{Error, Result},
    fleet::{
        index::{Indexes, Staged},
        ticket::Order,
    },
    flow::{BuildOutput, FilesBuild},
    services::github::WorkflowCall,
    system::disk,
};

#[derive(Subcommand)]
pub(super) enum Command {
    /// Upload a folder privately, for whoever has the key to publish; a cut upload resumes
    Files(StageFiles),
    /// For a search service: check a built index, and upload it; a cut upload resumes
    Upload(Upload),
    /// For a search service: read a staged index back, and compare it with its digests
    Verify(PinArgs),
    /// For a search service: mend a staged index's metadata, with no new upload
    Repair(PinArgs),
    /// Write the digests of a built folder or index, as the work of a flow asks for them
    Describe(Describe),
    /// For a search service: check an evaluation, and put it in a private draft
    Evaluation(super::evaluation::Stage),
}

#[derive(Args)]
pub(super) struct Upload {
    #[command(flatten)]
    which: WhichTicket,
    /// The index. Its stamp selects the ticket, unless one is named
    #[arg(long, value_name = "FILE")]
    db: PathBuf,
    /// The file of vectors that was built with the index
    #[arg(long, value_name = "FILE")]
    vectors: PathBuf,
    /// Overwrite other staged bytes, provided that no publication has begun
    #[arg(long)]
    replace: bool,
    /// Then start the workflow that publishes it, with every input filled in
    #[arg(long)]
    dispatch: bool,
    /// Start it even if this machine has, or may have, done so already
    #[arg(long, requires = "dispatch")]
    again: bool,
}

#[derive(Args)]
pub(super) struct Describe {
    /// A folder of files, inside the project's folder. Several make one release
    #[arg(value_name = "DIR", required_unless_present = "db")]
    folders: Vec<PathBuf>,
    #[command(flatten)]
    selection: SelectionArgs,
    /// Ask for the release to have a model.sig
    #[arg(long)]
    model: bool,
    /// Or an index, inside the project's folder
    #[arg(long, value_name = "FILE", requires = "vectors", conflicts_with_all = ["folders", "selection", "model"])]
    db: Option<PathBuf>,
    /// The file of vectors that was built with the index
    #[arg(long, value_name = "FILE", requires = "db")]
    vectors: Option<PathBuf>,
    /// Where to write the description
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
}

impl Describe {
    async fn run(self, session: &Session) -> Result<Output> {
        let is_description = |path: &_| {
            disk::holds_json(path, &["db", "vectors"])
                || disk::holds_json(path, &["folders", "pin"])
        };
        disk::require_replaceable(&self.out, "the description of a build", is_description)?;
        let build = match self.db.clone().zip(self.vectors.clone()) {
            Some(pair) => Self::of_index(session, pair.into()).await?,
            None => self.of_folders(session).await?,
        };
        disk::write(&self.out, &pretty(&build))?;
        Ok(Output::new(&build).line(format_args!("Wrote {}", self.out.display())))
    }

    async fn of_folders(&self, session: &Session) -> Result<Value> {
        let (project, selection) = (session.project()?, self.selection.of(&self.folders));
        let (flows, mut settings) = (project.flows()?, project.files(None, None).await?.settings);
        settings.is_model = self.model;
        let inside = |folder: &PathBuf| match fs_err::canonicalize(folder)? == flows.root {
            true => Ok(".".to_owned()),
            false => flows.inside(folder).map(|path| path.to_string()),
        };
        Ok(json!(FilesBuild {
            folders: self.folders.iter().map(inside).collect::<Result<_>>()?,
            exclude: selection.exclusions.iter().map(|it| it.as_str().to_owned()).collect(),
            hidden: selection.hidden,
            follow_links: selection.follow_links,
            model: self.model,
            pin: folder_args::read(session, selection.clone(), &settings).await?.0.pin,
        }))
    }

    async fn of_index(session: &Session, files: [PathBuf; 2]) -> Result<Value> {
        let flows = session.project()?.flows()?;
        let [db, vectors] = [flows.inside(&files[0])?, flows.inside(&files[1])?];
        let measures = session
            .offline(move |reporter| {
                disk::measure_all(&files, |total| reporter.meter("hashing", total))
            })
            .await?;
        Ok(json!(BuildOutput::new([(db, measures[0]), (vectors, measures[1])])))
    }
}

pub(super) fn require_github(project: &Project) -> Result<()> {
    if project.has_embedded_host() || project.github.credentials.is_anonymous() {
        let problem = "--dispatch needs releases on GitHub or in a bucket, and a token with Actions write in GH_TOKEN";
        return Err(CliError::Usage(problem.to_owned()).into());
    }
    Ok(())
}

/// Has `start` make the call, on a new occasion if that is to happen `again`, and adds what came of it.
pub(super) async fn dispatch(
    project: &Project,
    output: Output,
    call: &WorkflowCall,
    again: bool,
    start: impl AsyncFnOnce(Option<&str>) -> Result<Run>,
) -> Result<Output> {
    let (changes, workflow) =
        (project.effects.changes().len(), format!("{} in {}", call.file, call.repository));
    let occasion = again.then(|| hex::encode(crate::system::random::random_bytes(8)));
    let run = start(occasion.as_deref()).await?;
    Ok(output
        .with("run_url", &run.url)
        .line(match project.effects.changes().len() > changes {
            true => format!("Started {workflow}"),
            false => {
                format!("This machine has started {workflow} already; --again starts another run")
            }
        })
        .lines(run.url.map(|url| format!("  {url}"))))
}

impl Upload {
    async fn run(self, project: &Project, indexes: &Indexes<'_>) -> Result<Output> {
        if self.dispatch {
            require_github(project)?;
        }
        let (publisher, selector) = self.which.resolve()?;
        let staged = indexes
            .stage(&publisher, selector, [&self.db, &self.vectors], None, self.replace)
            .await?;
        let Staged { order, pair, is_published } = &staged;
        let headline = match is_published {
            true => format!(
                "These bytes are published already, as {}; nothing was uploaded.",
                order.id().tag()
            ),
            false => format!("Staged ticket {:.12} for {publisher}", order.ticket.ticket_id),
        };
        let output = describe(order, pair, &headline)
            .with("published", is_published)
            .with("dispatched", self.dispatch && !is_published);
        if *is_published {
            return Ok(output);
        }

        let call = indexes.workflow_call(&staged).await?;
        let (workflow, output) =
            (format!("{} in {}", call.file, call.repository), output.with("workflow", &call));
        if !self.dispatch {
            return Ok(output
                .line(format_args!(
                    "Next, on this machine: lexops publish index --publisher {publisher}"
                ))
                .line(
                    "Elsewhere, add --queue-commit, --index-sha256 and --vectors-sha256, as below.",
                )
                .line(match project.has_embedded_host() {
                    true => format!("On GitHub, {workflow} would take:"),
                    false => format!("Or add --dispatch, which starts {workflow} with:"),
                })
                .lines(call.inputs.iter().map(|(name, value)| format!("  {name}={value}"))));
        }
        let start = async |occasion: Option<&str>| {
            indexes.dispatch(&project.github, &staged, &call, occasion).await
        };
        dispatch(project, output, &call, self.again, start).await
    }
}

impl Command {
    pub(super) async fn run(self, session: &Session) -> Result<Output> {
        let is_for_files = matches!(self, Self::Files(_) | Self::Describe(_));
        let staged = self.stage(session).await;
        if is_for_files { staged } else { staged.map_err(Error::numbered) }
    }

    async fn stage(self, session: &Session) -> Result<Output> {
        let indexes = || session.project()?.indexes();
        match self {
            Self::Files(files) => Box::pin(files.run(session)).await,
            Self::Upload(upload) => upload.run(session.project()?, &indexes()?).await,
            Self::Evaluation(evaluation) => Box::pin(evaluation.run(session)).await,
            Self::Describe(describe) => describe.run(session).await,
            Self::Verify(pins) => {
                let indexes = indexes()?;
                let (order, pins) = indexes.pinned_order(&pins.resolve()?).await?;
                let staging = indexes.staging(&order);
                let pair =
                    staging.snapshot(staging.require_pins(pins.as_ref()).await?, None).await?;
                Ok(describe(&order, &pair, "Staging is exact, and holds the pinned bytes"))
            }
            Self::Repair(pins) => {
                let indexes = indexes()?;
                let (order, pins) = indexes.pinned_order(&pins.resolve()?).await?;
                let staging = indexes.staging(&order);
                let repaired = staging.repair(staging.require_pins(pins.as_ref()).await?).await?;
                Ok(Output::new(json!({ "repaired": repaired }))
                    .lines(repaired.iter().map(|name| format!("Repaired {name}")))
                    .line(if repaired.is_empty() {
                        "Nothing needed repair."
                    } else {
                        "Their ETags have changed."
                    }))
            }
        }
    }
}

fn describe(order: &Order, pair: &StagedPair, headline: &str) -> Output {
    let id = order.id();
    let blob = |blob: &crate::documents::StagedBlob| {
        format!("{} bytes, sha256 {}", blob.size, blob.sha256)
    };
    Output::new(json!({
        "publisher": id.publisher,
        "ticket_id": id.ticket,
        "tag": id.tag(),
        "queue_commit": order.queue_commit,
        "staging_prefix": id.staging_prefix(),
        "index": pair.index,
        "vectors": pair.vectors,
    }))
    .line(headline)
    .fact("index", blob(&pair.index))
    .fact("vectors", blob(&pair.vectors))
}
