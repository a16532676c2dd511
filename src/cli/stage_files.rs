//! `stage files`, and `cleanup` of what it has staged.

use std::{collections::BTreeSet, path::PathBuf};

use clap::Args;
use serde_json::json;

use super::{
    CliError, Output, Session,
    folder_args::{self, SelectionArgs},
    output::command_line,
    stage,
};
use crate::{
    config::Project,
    destinations::workflow,
    documents::{Channel, Repository, Sha256, Tag, text::counted},
    error::{Code, Result, listed},
    files::{self, Built, TagStaging, default_channel},
    services::github::WorkflowCall,
};

#[derive(Args)]
pub(super) struct StageFiles {
    /// The folder to upload, with its subfolders. Several folders make one release
    #[arg(value_name = "DIR", required = true)]
    folders: Vec<PathBuf>,
    /// The tag that the release will have
    #[arg(long)]
    tag: Tag,
    /// The repository of the release [default: `repository` in lexops.toml]
    #[arg(long, value_name = "OWNER/REPO")]
    repo: Option<Repository>,
    #[command(flatten)]
    selection: SelectionArgs,
    /// Stage although tracked files have changed, or the tag is not at the checkout's head; the release records it
    #[arg(long)]
    allow_dirty: bool,
    /// Read back what is staged already, and overwrite what is damaged
    #[arg(long)]
    replace: bool,
    /// Then start the workflow that publishes it
    #[arg(long)]
    dispatch: bool,
    /// Start it even if this machine has, or may have, done so already
    #[arg(long, requires = "dispatch")]
    again: bool,
    /// Ask for the release to have a model.sig
    #[arg(long)]
    model: bool,
    /// Ask for the release to go to this channel
    #[arg(long, value_name = "NAME")]
    channel: Option<Channel>,
}

impl StageFiles {
    pub(super) async fn run(self, session: &Session) -> Result<Output> {
        let (project, tag) = (session.project()?, &self.tag);
        let channel = self.channel.clone().unwrap_or(default_channel(tag.is_prerelease()));
        folder_args::check_names(project, tag, &channel)?;
        let mut files = project.files(self.repo.as_ref(), None).await?;
        files.settings.is_model = self.model;
        // What would stop the command is found now, and not after a long upload.
        let (staging, repository) =
            (TagStaging::of(&files, tag).await?, &files.maintainer.repository);
        let call = match self.dispatch {
            true => Some(self.workflow_call(project, repository).await?),
            false => None,
        };
        let built = Built::around(&project.root, tag, self.allow_dirty).await?;

        let (folder, left_out) =
            folder_args::read(session, self.selection.of(&self.folders), &files.settings).await?;
        let is_staged = staging.stage(&folder, built.as_ref(), self.replace).await?;
        let sizes = Vec::from_iter(folder.tree.files().into_iter().map(|file| file.size));
        let (pin, bytes) = (folder.pin, sizes.iter().sum::<u64>());
        let output = Output::new(json!({
            "repository": repository,
            "tag": tag,
            "pin": pin,
            "files": sizes.len(),
            "bytes": bytes,
            "commit": built.as_ref().map(|it| &it.commit),
            "staging_prefix": staging.tree(pin).prefix.trim_end_matches('/'),
            "left_out": left_out,
            "published": !is_staged,
            "dispatched": self.dispatch && is_staged,
        }))
        .line(match is_staged {
            true => format!("Staged {tag} of {repository}"),
            false => format!("These files are published already, as {tag}; nothing was uploaded."),
        })
        .fact("holds", format_args!("{}, with {bytes} bytes", counted(sizes.len() as i64, "file")))
        .fact("pin", pin);
        match call {
            _ if !is_staged => Ok(output),
            None => Ok(output.line(format_args!(
                "Next, where the signing key is: {}",
                self.publish_command(pin)
            ))),
            Some(mut call) => {
                call.inputs.insert("pin".to_owned(), pin.to_string());
                let job = files.maintainer.transaction.job(&staging.subject);
                let start = async |occasion: Option<&str>| {
                    workflow::start(job, &project.github, (&call, &call), occasion).await
                };
                stage::dispatch(project, output.with("workflow", &call), &call, self.again, start)
                    .await
            }
        }
    }

    /// All of it but the pin.
    async fn workflow_call(
        &self,
        project: &Project,
        repository: &Repository,
    ) -> Result<WorkflowCall> {
        stage::require_github(project)?;
        let file = project.staged_workflow()?.to_owned();
        let inputs = [
            ("tag", self.tag.to_string()),
            ("channel", self.channel.as_ref().map(Channel::to_string).unwrap_or_default()),
            ("model", self.model.to_string()),
        ];
        let inputs = inputs.map(|(name, value)| (name.to_owned(), value)).into();
        let branch =
            project.retry.run(|| project.github.repository(repository)).await?.default_branch;
        Ok(WorkflowCall { repository: repository.clone(), file, branch, inputs })
    }

    fn publish_command(&self, pin: Sha256) -> String {
        let flags = [
            Some(format!(" --tag {}", command_line([self.tag.as_str()]))),
            self.repo.as_ref().map(|it| format!(" --repo {it}")),
            self.channel.as_ref().map(|it| format!(" --channel {it}")),
            self.model.then(|| " --model".to_owned()),
        ];
        format!(
            "lexops publish files --staged {pin}{}",
            String::from_iter(flags.into_iter().flatten())
        )
    }
}

/// `cleanup` for a release of files. With a `pin`, that tree goes whether or not it is published.
pub(super) async fn clean_up(
    project: &Project,
    (repository, tag): (Option<&Repository>, Option<Tag>),
    pin: Option<Sha256>,
) -> Result<Output> {
    let repo = project.repo_flag(&project.repository(repository)?);
    let project = project.files(repository, None).await?;
    let staged =
        files::staged_trees(&*project.staging.clone()?, &project.maintainer.repository).await?;
    let tags = Vec::from_iter(BTreeSet::from_iter(staged.iter().map(|(tag, _)| tag)));
    let tag = match (tag, &tags[..]) {
        (Some(tag), _) => tag,
        (None, [only]) => (*only).clone(),
        (None, []) => {
            return Ok(
                Output::new(json!({ "tag": null, "deleted": [] })).line("Nothing is staged.")
            );
        }
        (None, _) => {
            let problem =
                format!("several releases are staged, so name one with --tag: {}", listed(tags));
            return Err(CliError::Usage(problem).into());
        }
    };
    let staging = TagStaging::of(&project, &tag).await?;
    let others = |gone: Sha256| {
        Vec::from_iter(staged.iter().filter(|it| it.0 == tag && it.1 != gone).map(|it| it.1))
    };
    let (output, deleted, others) = match pin {
        Some(pin) => (
            Output::new(json!({ "tag": tag })).line(format_args!("{tag}, under {pin:.12}")),
            staging.discard(pin).await?,
            Vec::new(),
        ),
        None => {
            let hint = "a tree that will never be published goes with `lexops cleanup --tag TAG --staged PIN`";
            let (verified, deleted) =
                staging.clean_up().await.map_err(|error| match error.cause() {
                    Code::RELEASE_MISSING => error.with_hint(hint),
                    _ => error,
                })?;
            let output = Output::new(
                json!({ "tag": tag, "manifest_sha256": verified.bundle.manifest_sha256 }),
            );
            (
                output.line(format_args!("Verified {tag} again")),
                deleted,
                others(verified.bundle.files()?.pin()),
            )
        }
    };
    let remains = |pin| {
        format!(
            "  Other files are staged for {tag}. To delete them: lexops cleanup --tag {tag} --staged {pin}{repo}"
        )
    };
    Ok(output
        .fact("staging", if deleted.is_empty() { "was empty already" } else { "deleted" })
        .with("deleted", deleted)
        .lines(others.iter().map(remains))
        .with("still_staged", others))
}
