//! `publish files`.

use std::path::{Path, PathBuf};

use clap::Args;

use super::{
    Output, Session,
    args::OptionArgs,
    folder_args::{self, SelectionArgs},
    help::RARE,
    published::describe,
};
use crate::{
    documents::{Approval, Channel, Repository, Sha256, Tag, text},
    error::{Context, Result},
    files::{self, FilesRequest, Input, Offered, Reminder, default_channel},
    system::disk,
    transaction::Options,
};

#[derive(Args)]
pub(super) struct Files {
    /// The folder to publish, with its subfolders. Several folders make one release
    #[arg(value_name = "DIR", required_unless_present = "staged")]
    folders: Vec<PathBuf>,
    /// The release's name, such as v1.2.0. On GitHub, a missing git tag is made at the checkout's head
    #[arg(long)]
    tag: Tag,
    /// Publish what `stage files` uploaded, in place of a folder. PIN is the digest that it printed
    #[arg(long, value_name = "PIN", value_parser = Sha256::any_case, conflicts_with_all = ["folders", "selection"])]
    staged: Option<Sha256>,
    /// The channel that is to name this release, unless it has a higher version [default: stable, or prerelease for a prerelease]
    #[arg(long, value_name = "NAME")]
    channel: Option<Channel>,
    /// The repository to publish in [default: `repository` in lexops.toml]
    #[arg(long, value_name = "OWNER/REPO", help_heading = RARE)]
    repo: Option<Repository>,
    /// The release's notes, in Markdown
    #[arg(long, value_name = "FILE")]
    notes_file: Option<PathBuf>,
    #[command(flatten)]
    selection: SelectionArgs,
    /// Another signer's file from `lexops approve` (repeatable). LEXOPS_APPROVALS can hold their text instead
    #[arg(long = "approval", value_name = "FILE")]
    approvals: Vec<PathBuf>,
    /// Add model.sig, which `model_signing verify` checks
    #[arg(long)]
    model: bool,
    /// Publish it as a prerelease, whatever its tag says
    #[arg(long, help_heading = RARE)]
    prerelease: bool,
    /// Publish it as a full release, although its tag looks like v1.2.0-rc.1
    #[arg(long, conflicts_with = "prerelease", help_heading = RARE)]
    no_prerelease: bool,
    /// Sign although tracked files have changed, or the tag is not at the checkout's head; the release records it
    #[arg(long, help_heading = RARE)]
    allow_dirty: bool,
    #[command(flatten)]
    options: OptionArgs,
}

impl Files {
    pub(super) async fn run(self, session: &Session) -> Result<Output> {
        let (project, options) = (session.project()?, self.options.resolve());
        let prerelease = (self.prerelease || self.no_prerelease).then_some(self.prerelease);
        let channel = self
            .channel
            .clone()
            .unwrap_or(default_channel(prerelease.unwrap_or(self.tag.is_prerelease())));
        let notes = self.notes_file.as_deref().map(read_notes).transpose()?;
        folder_args::check_names(project, &self.tag, &channel)?;
        let mut files = project.files(self.repo.as_ref(), options.replace_pointer).await?;
        files.settings.is_model = self.model;
        for path in &self.approvals {
            let approvals =
                Approval::parse_all(&disk::read(path, Approval::LIMIT)?).about(path.display())?;
            let file = Some(path.display().to_string());
            files.approvals.extend(
                approvals.into_iter().map(|approval| Offered { approval, file: file.clone() }),
            );
            files.settings.has_approvals = true;
        }
        notes.iter().try_for_each(|notes| files::check_notes(notes, &files.settings.own_keys))?;

        let (input, left_out) = match self.staged {
            Some(pin) => (Input::Staged(files.staging.clone()?, pin), Vec::new()),
            None => {
                let (folder, left_out) =
                    folder_args::read(session, self.selection.of(&self.folders), &files.settings)
                        .await?;
                (Input::Folder(folder.into()), left_out)
            }
        };
        let release = (&files.maintainer.repository, &self.tag);
        let request = FilesRequest {
            channel: self.channel.clone(),
            prerelease,
            notes,
            allow_dirty: self.allow_dirty,
            reminder: Some(Reminder::new(
                &project.root,
                release,
                channel,
                self.arguments(&options),
            )?),
            ..files.request(self.tag.clone(), input)
        };
        let outcome = files::publish(&files.maintainer, &request, &options).await?;
        let repo = project.repo_flag(&files.maintainer.repository);
        let output = describe(outcome, &repo);
        let next = format!("To delete the staged copy: lexops cleanup --tag {}{repo}", self.tag);
        Ok(output
            .with("pin", request.input.pin())
            .with("left_out", left_out)
            .lines((self.staged.is_some() && !options.dry_run).then_some(next)))
    }

    /// What a run that finishes this one must be given.
    fn arguments(&self, options: &Options) -> Vec<String> {
        let shown = |path: &PathBuf| path.display().to_string();
        let mut arguments = vec!["publish".to_owned(), "files".to_owned()];
        arguments.extend(self.folders.iter().map(shown));
        let values = [
            ("--staged", self.staged.map(|pin| pin.to_string())),
            ("--tag", Some(self.tag.to_string())),
            ("--channel", self.channel.as_ref().map(ToString::to_string)),
            ("--repo", self.repo.as_ref().map(ToString::to_string)),
            ("--notes-file", self.notes_file.as_ref().map(shown)),
        ];
        let approvals = self.approvals.iter().map(|path| ("--approval", Some(shown(path))));
        for (flag, value) in values.into_iter().chain(approvals) {
            arguments.extend(value.into_iter().flat_map(|value| [flag.to_owned(), value]));
        }
        arguments.extend(self.selection.arguments());
        let switches = [
            ("--model", self.model),
            ("--prerelease", self.prerelease),
            ("--no-prerelease", self.no_prerelease),
            ("--allow-dirty", self.allow_dirty),
            ("--assume-immutable", options.assume_immutable),
        ];
        arguments
            .extend(switches.iter().filter(|(_, is_on)| *is_on).map(|(flag, _)| flag.to_string()));
        arguments
    }
}

fn read_notes(path: &Path) -> Result<String> {
    let bytes = disk::read(path, 1 << 20)?;
    Ok(text::decode(&bytes).about(path.display())?.replace("\r\n", "\n").trim_end().to_owned())
}
