//! `rehearse`: the main job on an example fleet, by running the ordinary commands.

use std::{
    io::Write,
    path::{Path, PathBuf},
    process::Stdio,
};

use anstyle::Style;
use clap::Args;
use serde_json::{Value, json};

use super::{Output, Session, output::command_line};
use crate::{
    documents::lex::IndexId,
    error::{Code, Diagnosis, Diagnostic, Result, Status},
    operate::setup::example::{self, ExampleOptions},
    services::secret,
};

/// Variables that would make a command mean something other than what is shown.
const AMBIENT: [&str; 8] = [
    "EXPECTED_",
    "GITHUB_",
    "GH_",
    "LEXOPS_",
    "PUBLISHER",
    "QUEUE_COMMIT",
    "STAGING_PREFIX",
    "WORKFLOW_COMMIT",
];

#[derive(Args)]
pub(super) struct Rehearse {
    /// Keep the fleet in this new folder; by default it is temporary
    #[arg(value_name = "DIR")]
    folder: Option<PathBuf>,
    /// Pad each index to about this many MiB
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = clap::value_parser!(u32).range(..=4096))]
    index_mib: u32,
    /// Make the benchmark fail, to show a quarantined release
    #[arg(long)]
    quarantine: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("`{command}` ended with {status}")]
struct StepFailed {
    command: String,
    status: std::process::ExitStatus,
}

impl Diagnostic for StepFailed {
    fn diagnose(&self) -> Diagnosis {
        let same = [Status::Refused, Status::Usage, Status::Conflict]
            .into_iter()
            .find(|&status| self.status.code() == Some(status as i32));
        Diagnosis::from(Code::REHEARSAL_FAILED).exiting(same.unwrap_or(Status::Unavailable))
    }
}

impl Rehearse {
    pub(super) async fn run(self, session: &Session) -> Result<Output> {
        let temporary = crate::system::disk::Scratch::temporary()?;
        let folder = self.folder.as_deref().unwrap_or(temporary.path());
        show(session, &format!("lexops init --example {}", command_line([folder])));
        let options = ExampleOptions { index_mib: self.index_mib, quarantine: self.quarantine };
        let example = example::create(folder, options, &session.runtime).await?;

        let (mut steps, mut releases) = (Vec::new(), Vec::new());
        for id in example::PUBLISHERS {
            let tag = IndexId { publisher: id.parse()?, ticket: example.ticket_id }.tag();
            for arguments in [
                format!(
                    "stage upload --publisher {id} --db build/index-{id}.db --vectors build/index-{id}.vectors"
                ),
                format!("publish index --publisher {id}"),
                format!("cleanup --publisher {id}"),
                format!("fetch {tag} --out fetched/{id}"),
                format!("verify fetched/{id} --trust-roots trust-roots.json"),
            ] {
                steps.push(step(session, folder, &arguments).await?);
            }
            let verified = &steps[steps.len() - 1]["result"];
            releases.push(json!({ "tag": tag, "manifest_sha256": verified["manifest_sha256"] }));
        }
        steps.push(step(session, folder, "status").await?);

        let kept = self.folder.is_some().then_some(example.directory);
        let ending = match &kept {
            Some(folder) => format!("The fleet is in {}.", folder.display()),
            None => "The fleet was temporary; `lexops rehearse DIR` keeps it.".to_owned(),
        };
        Ok(Output::new(json!({ "directory": kept, "releases": releases, "steps": steps })).line(
            format_args!(
                "\nBoth indexes were staged, published, cleaned up, fetched and verified. {ending}"
            ),
        ))
    }
}

fn show(session: &Session, command: &str) {
    if !session.json {
        let bold = Style::new().bold();
        let _ = writeln!(anstream::stdout(), "\n{bold}$ {command}{bold:#}");
    }
}

async fn step(session: &Session, folder: &Path, arguments: &str) -> Result<Value> {
    let shown = format!("lexops {arguments}");
    show(session, &shown);
    let mut command = tokio::process::Command::new(std::env::current_exe()?);
    command.args(arguments.split(' ')).current_dir(folder).kill_on_drop(true);
    for (name, _) in std::env::vars_os()
        .filter(|(name, _)| AMBIENT.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)))
    {
        command.env_remove(name);
    }
    secret::withheld().for_each(|name| _ = command.env_remove(name));
    if session.json {
        command.arg("--json").stdout(Stdio::piped());
    }
    let output = command.spawn()?.wait_with_output().await?;
    if !output.status.success() {
        return Err(StepFailed { command: shown, status: output.status }.into());
    }
    Ok(json!({ "command": shown, "result": serde_json::from_slice::<Value>(&output.stdout).ok() }))
}
