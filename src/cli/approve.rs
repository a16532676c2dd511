//! `approve`.

use std::path::PathBuf;

use clap::Args;
use serde_json::json;

use super::{
    CliError, Output, Session,
    folder_args::{self, SelectionArgs},
    key,
    output::command_line,
};
use crate::{
    config::Project,
    documents::{Approved, Commit, Repository, Sha256, Tag, json, text::counted},
    error::{Context, Result},
    files::OwnKeys,
    services::Checkout,
    system::disk,
};

#[derive(Args)]
pub(super) struct Approve {
    /// The folder, as `publish files` will be given it
    #[arg(value_name = "DIR", required_unless_present = "pin")]
    folders: Vec<PathBuf>,
    /// Approve the files that have this pin, where you have checked them in another way
    #[arg(long, value_name = "PIN", value_parser = Sha256::any_case, conflicts_with_all = ["folders", "selection"])]
    pin: Option<Sha256>,
    /// The release's tag
    #[arg(long)]
    tag: Tag,
    /// Your key: a file or a URI
    #[arg(long, value_name = "KEY")]
    key: String,
    /// Where to write the approval
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// The repository of the release [default: `repository` in lexops.toml]
    #[arg(long, value_name = "OWNER/REPO")]
    repo: Option<Repository>,
    /// The commit that the release will name [default: that of the tag in this checkout, or else its head]
    #[arg(long, value_name = "SHA")]
    commit: Option<Commit>,
    #[command(flatten)]
    selection: SelectionArgs,
}

impl Approve {
    pub(super) async fn run(self, session: &Session) -> Result<Output> {
        let project = session.project_or_github()?;
        let (repository, commit) =
            (project.repository(self.repo.as_ref())?, self.commit(project).await?);
        if self.folders.iter().any(|folder| disk::is_within(&self.out, folder)) {
            let problem =
                "--out lies in the folder, so the approval would change the files that it approves";
            return Err(CliError::Usage(problem.to_owned()).into());
        }
        disk::require_replaceable(&self.out, "an approval", |path| {
            disk::holds_json(path, &["pin", "key", "signature"])
        })?;
        let key = key::hold(project, "--key", &self.key).await?;
        // An approver who has no checkout has no trust roots either, and then `publish` checks this.
        let trusted = if project.is_configured { Some(project.keys().await?) } else { None };
        let key_id = trusted.as_ref().map(|it| key.id_in(it.roots())).transpose()?;
        if let Some((keys, key_id)) = trusted.as_ref().zip(key_id.as_ref()) {
            keys.require_active(keys.root(key_id)?)?;
        }
        if key_id == Some(project.signing().key_id) {
            let problem = "that is the signing key, which counts once already".to_owned();
            return Err(CliError::Usage(problem))
                .or_hint("an approval takes another key of `lexops key show`");
        }

        let (pin, holds) = match self.pin {
            Some(pin) => (pin, None),
            None => {
                let own_keys =
                    trusted.map_or(OwnKeys([key.fingerprint()].into()), |it| project.own_keys(&it));
                let settings = project.files_settings(own_keys);
                let (folder, _) =
                    folder_args::read(session, self.selection.of(&self.folders), &settings).await?;
                (folder.pin, Some(counted(folder.tree.files().len() as i64, "file")))
            }
        };
        let approved = Approved { repository, tag: self.tag, commit, pin };
        let approval = approved.by(key.fingerprint(), key.sign(approved.digest()).await?);
        disk::write(&self.out, &json::compact(&approval))?;
        let Approved { repository, tag, commit, .. } = &approved;
        let output = Output::new(json!({ "approval": self.out, "key_id": key_id }))
            .with_all(&approval)
            .line(format_args!("Approved {tag} of {repository}"));
        Ok(holds
            .iter()
            .fold(output, |output, holds| output.fact("holds", holds))
            .fact("pin", pin)
            .fact("commit", commit)
            .fact("key", key_id.unwrap_or(key.fingerprint().to_string()))
            .line(format_args!(
                "Whoever publishes it adds: --approval {}",
                command_line([&self.out])
            )))
    }

    /// The one that `publish files` would name, if it ran here.
    async fn commit(&self, project: &Project) -> Result<Commit> {
        let found = match (&self.commit, Checkout::around(&project.root)) {
            (Some(commit), _) => Some(commit.clone()),
            (None, Some(checkout)) => match checkout.tag(&self.tag).await? {
                Some(tagged) => Some(tagged),
                None => checkout.head().await?,
            },
            (None, None) => None,
        };
        let unknown = || {
            CliError::Usage(
                "this is no git checkout, so name the release's commit with --commit".to_owned(),
            )
        };
        // Only GitHub needs a commit for a release.
        Ok(found
            .or_else(|| (!project.releases_on_github()).then(Commit::null))
            .ok_or_else(unknown)?)
    }
}
