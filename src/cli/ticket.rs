//! `ticket`.

use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use serde_json::json;

use super::{
    CliError, Output, Session,
    args::{self, WhichTicket},
    output::command_line,
};
use crate::{
    documents::{
        Commit, CorpusManifest, Document, Generation, PublisherId, Ticket, TicketDraft, Time,
    },
    error::{Context, Gate, Result, listed},
    fleet::{
        index::CheckedOut,
        ticket::{
            BuildRequest, Listed, Selector, Standing, entry_of,
            sources::{self, SourceFile},
        },
    },
    system::disk,
};

#[derive(Subcommand)]
pub(super) enum Command {
    /// Make a ticket from git commits; the same commits give the same ticket
    Build(Build),
    /// Sort a ticket's entries and give it its id
    Seal {
        /// A ticket, with or without `ticket_id`; - for standard input
        #[arg(default_value = "-")]
        file: PathBuf,
        /// Its time; by default its own `generated_at`, or else now
        #[arg(long, value_name = "TIME", value_parser = args::time)]
        now: Option<Time>,
        /// Write it here, and not to standard output
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
    },
    /// Check a ticket's form and id, and compare it with any source files that are given
    Verify(Verify),
    /// List the tickets that have no release yet, from the status branch's whole history
    List {
        /// Only this publisher's
        #[arg(long, value_name = "ID")]
        publisher: Option<PublisherId>,
        /// Published and superseded ones too
        #[arg(long)]
        all: bool,
    },
    /// Get the exact sources and model of a ticket, by default the publisher's newest
    Checkout {
        #[command(flatten)]
        which: WhichTicket,
        /// Where to put them [default: sources/<publisher>-<ticket>]
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
    },
}

#[derive(Args)]
pub(super) struct Build {
    /// A publisher to include (repeatable); by default every enabled one
    #[arg(long = "publisher", value_name = "ID")]
    publishers: Vec<PublisherId>,
    /// By default, the head of the main branch
    #[arg(long, value_name = "SHA")]
    code_commit: Option<Commit>,
    /// By default, the head of the main branch
    #[arg(long, value_name = "SHA")]
    articles_commit: Option<Commit>,
    /// One publisher's corpus (repeatable); by default, the head of the main branch
    #[arg(long = "corpus-commit", value_name = "ID=SHA", value_parser = corpus_commit)]
    corpus_commits: Vec<(PublisherId, Commit)>,
    /// Its time; by default that of its newest commit
    #[arg(long, value_name = "TIME", value_parser = args::time)]
    now: Option<Time>,
    /// Write it here, and not to standard output
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Commit it to the status branch, and push
    #[arg(long)]
    queue: bool,
    /// Start the status branch if there is none
    #[arg(long, requires = "queue")]
    create_branch: bool,
}

#[derive(Args)]
pub(super) struct Verify {
    /// The ticket; - for standard input
    file: PathBuf,
    /// Whose entry the files are compared with; needed when there are several
    #[arg(long, value_name = "ID")]
    publisher: Option<PublisherId>,
    /// The corpus's manifest.json, as committed
    #[arg(long, value_name = "FILE")]
    corpus_manifest: Option<PathBuf>,
    /// The articles' generation.json, as committed
    #[arg(long, value_name = "FILE")]
    articles_generation: Option<PathBuf>,
    /// The publisher's scope file, as committed
    #[arg(long, value_name = "FILE")]
    scope: Option<PathBuf>,
}

fn corpus_commit(text: &str) -> Result<(PublisherId, Commit)> {
    let (id, commit) =
        text.split_once('=').ok_or_else(|| CliError::Usage("expected ID=SHA".to_owned()))?;
    Ok((id.parse()?, commit.parse()?))
}

impl Command {
    pub(super) async fn run(self, session: &Session) -> Result<Output> {
        match self {
            Self::Build(build) => build.run(session).await,
            Self::Seal { file, now, out } => {
                check_output(out.as_deref())?;
                let draft: TicketDraft = session.offline(move |_| read(&file)).await?;
                let time = now
                    .or(draft.generated_at)
                    .unwrap_or_else(|| Time::floor(session.runtime.clock.now()));
                emit(&draft.seal(time)?, out.as_deref(), None)
            }
            Self::Verify(verify) => session.offline(move |_| verify.run()).await,
            Self::List { publisher, all } => list(session, publisher, all).await,
            Self::Checkout { which, out } => checkout(session, which, out).await,
        }
    }
}

fn read<T: Document>(path: &Path) -> Result<T> {
    const STDIN: &str = "standard input";
    if path == "-" {
        T::parse(&disk::read_from(std::io::stdin(), STDIN, T::LIMIT)?).about(STDIN)
    } else {
        disk::read_document(path)
    }
}

fn check_output(out: Option<&Path>) -> Result<()> {
    let is_ticket = |path: &_| disk::holds_json(path, &["schema", "entries"]);
    out.map_or(Ok(()), |out| disk::require_replaceable(out, "a ticket", is_ticket))
}

/// The ticket itself is printed unless it went somewhere else.
fn emit(ticket: &Ticket, out: Option<&Path>, queue_commit: Option<&Commit>) -> Result<Output> {
    let mut output = Output::new(
        json!({ "ticket_id": ticket.ticket_id, "queue_commit": queue_commit, "ticket": ticket }),
    );
    if out.is_none() && queue_commit.is_none() {
        return Ok(output.line(String::from_utf8_lossy(&ticket.to_bytes()).trim_end()));
    }
    output = output.line(format_args!("ticket_id={}", ticket.ticket_id));
    out.map_or(Ok(()), |path| disk::write(path, &ticket.to_bytes()))?;
    Ok(output.lines(queue_commit.map(|commit| format!("published_status_commit={commit}"))))
}

impl Build {
    async fn run(self, session: &Session) -> Result<Output> {
        check_output(self.out.as_deref())?;
        let project = session.project()?;
        let request = BuildRequest {
            publishers: self.publishers,
            code_commit: self.code_commit,
            articles_commit: self.articles_commit,
            corpus_commits: self.corpus_commits.into_iter().collect(),
            generated_at: self.now,
        };
        let ticket = project.fleet()?.build_ticket(&request).await?;
        if !self.queue {
            return emit(&ticket, self.out.as_deref(), None);
        }
        let queued = project.fleet()?.queue(ticket, self.create_branch, &project.effects).await?;
        emit(&queued.ticket, self.out.as_deref(), Some(&queued.queue_commit))
    }
}

impl Verify {
    fn run(self) -> Result<Output> {
        let ticket: Ticket = read(&self.file)?;
        let load = |path: &Option<PathBuf>, limit| {
            let file = |path: &PathBuf| {
                Ok::<_, crate::Error>(SourceFile {
                    name: path.display().to_string(),
                    bytes: disk::read(path, limit)?,
                })
            };
            path.as_ref().map(file).transpose()
        };
        let manifest = load(&self.corpus_manifest, CorpusManifest::LIMIT)?;
        let generation = load(&self.articles_generation, Generation::LIMIT)?;
        let scope = load(&self.scope, sources::SCOPE_LIMIT)?;
        let compared: Vec<_> = [&manifest, &generation, &scope]
            .into_iter()
            .flatten()
            .map(|file| file.name.clone())
            .collect();
        let entry = || match (&self.publisher, &ticket.entries[..]) {
            (Some(publisher), _) => Ok(entry_of(&ticket, publisher)?),
            (None, [only]) => Ok(only),
            (None, _) => Err(crate::Error::from(CliError::Usage(
                "the ticket has several entries; choose one with --publisher".to_owned(),
            ))),
        };
        if self.publisher.is_some() || !compared.is_empty() {
            let entry = entry()?;
            manifest
                .map_or(Ok(()), |file| sources::check_corpus_manifest(entry, &file))
                .gate(Gate::Sources)?;
            generation
                .map_or(Ok(()), |file| sources::check_generation(&ticket, entry, &file))
                .gate(Gate::Sources)?;
            scope
                .map_or(Ok(()), |file| sources::check_scope(entry, Some(&file)))
                .gate(Gate::Sources)?;
        }
        let publishers: Vec<_> = ticket.entries.iter().map(|entry| &entry.collection).collect();
        Ok(Output::new(json!({ "ticket_id": ticket.ticket_id, "publishers": publishers, "compared": compared }))
            .line(format_args!("ticket valid: {} ({})", ticket.ticket_id, listed(publishers)))
            .lines(compared.iter().map(|name| format!("  agrees with {name}"))))
    }
}

async fn list(session: &Session, publisher: Option<PublisherId>, all: bool) -> Result<Output> {
    let project = session.project()?;
    let fleet = project.fleet()?;
    let publishers = match &publisher {
        Some(id) => vec![fleet.publisher(id)?],
        None => fleet.enabled().collect(),
    };
    let mut tickets =
        fleet.backlog(&publishers, project.destination(), &*session.runtime.reporter).await?;
    tickets
        .retain(|listed| all || matches!(listed.standing, Standing::Waiting | Standing::Blocked));

    let as_json = |Listed { id, queued, standing, problem }: &Listed| {
        json!({
            "publisher": id.publisher,
            "ticket_id": id.ticket,
            "tag": id.tag(),
            "queue_commit": queued.queue_commit,
            "generated_at": queued.ticket.generated_at,
            "standing": standing,
            "problem": problem.as_ref().map(|error| json!({ "code": error.code(), "gate": error.gate(), "message": error.to_string(), "hint": error.hint() })),
        })
    };
    let mut output =
        Output::new(json!({ "tickets": tickets.iter().map(as_json).collect::<Vec<_>>() }));
    let width = tickets.iter().map(|listed| listed.id.publisher.as_str().len()).max().unwrap_or(0);
    for Listed { id, queued, standing, problem } in &tickets {
        let standing = format!("{standing:?}").to_lowercase();
        let (time, commit) = (queued.ticket.generated_at, &queued.queue_commit);
        output = output.line(format_args!(
            "{:width$}  {:.12}  {time}  {standing:<10}  queue commit {commit}",
            id.publisher, id.ticket
        ));
        if let Some(problem) = problem {
            output = output
                .fact("problem", problem.clone().numbered())
                .lines(problem.hint().map(|hint| format!("  remedy    {hint}")));
        }
    }
    Ok(output.lines(tickets.is_empty().then_some("No ticket is waiting.")))
}

async fn checkout(session: &Session, which: WhichTicket, out: Option<PathBuf>) -> Result<Output> {
    let (publisher, selector) = which.resolve()?;
    let indexes = session.project()?.indexes()?;
    let order = indexes.fleet.order(&publisher, &selector.unwrap_or(Selector::Newest)).await?;
    let folder =
        out.unwrap_or_else(|| format!("sources/{publisher}-{:.12}", order.ticket.ticket_id).into());
    let CheckedOut { order, folder, index, vectors, build_command, .. } =
        indexes.checkout(order, &folder).await?;

    let [folder, index, vectors] = [folder, index, vectors].map(|path| path.display().to_string());
    let build: Option<Vec<_>> = build_command
        .map(|command| command.iter().map(|part| part.display().to_string()).collect());
    // PowerShell would only print a program's path that is in quotes.
    let call = if cfg!(windows) { "& " } else { "" };
    let stage = [
        "lexops",
        "stage",
        "upload",
        "--publisher",
        publisher.as_str(),
        "--db",
        &index,
        "--vectors",
        &vectors,
    ];
    Ok(Output::new(json!({
        "ticket_id": order.ticket.ticket_id,
        "queue_commit": order.queue_commit,
        "directory": folder,
        "index": index,
        "vectors": vectors,
        "build_command": build,
    }))
    .line(format_args!(
        "The sources of ticket {:.12} for {publisher} are in {folder}",
        order.ticket.ticket_id
    ))
    .lines(build.map(|command| format!("Build:\n  {call}{}", command_line(command))))
    .line(format_args!("Then stage:\n  {}", command_line(stage))))
}
