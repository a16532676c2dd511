//! A release of any folder of files, in a channel.

mod approvals;
mod builder;
pub(crate) mod channels;
pub(crate) mod checks;
mod fit;
mod folder;
mod leak;
mod pattern;
mod release;
mod reminder;
mod reproduce;
pub(crate) mod restore;
mod sign;
mod source;
mod staging;
mod walk;

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

pub(crate) use approvals::Offered;
pub(crate) use builder::TagStaging;
use channels::IfListed;
pub(crate) use channels::{Maintainer, STABLE, default_channel};
pub(crate) use folder::Folder;
pub(crate) use leak::OwnKeys;
pub(crate) use pattern::Pattern;
use release::FilesRelease;
pub(crate) use reminder::{Reminder, resume_command, sealed_place};
pub(crate) use reproduce::reproduce;
#[cfg(test)]
pub(crate) use sign::sign;
pub(crate) use source::Built;
use staging::StagedTree;
pub(crate) use staging::staged_trees;
pub(crate) use walk::{LeftOut, Selection};

use crate::{
    documents::{Channel, ClaimRecord, Repository, Sha256, Tag, claim, files_layout::Builder},
    effects::OperationId,
    error::{Code, Context, Diagnosis, Diagnostic, Gate, Result},
    services::{Checkout, Hook, Hooks, Staging},
    transaction::{
        Advanced, Limits, Movement, Options, Outcome, Published, Subject, Transaction,
        TransactionError, VerifiedRelease,
    },
};

/// GitHub takes 125,000 characters, and the draft's marker needs some.
const MAX_NOTES: usize = 120_000;

/// The folder of these releases' claims. No publisher's id starts with an underscore.
pub(crate) const CLAIMS: &str = "_files";

pub(crate) fn subject(repository: &Repository, tag: &Tag) -> Subject {
    let job = format!("publish/files/{}", tag.as_str().replace(['+', '@'], "_"));
    Subject::new(repository, tag, CLAIMS, job)
}

/// The same, with the one claim that all runs share, however they spell the repository. A new claim
/// has the name in lower case.
pub(crate) async fn claimed_subject(
    transaction: &Transaction<'_>,
    repository: &Repository,
    tag: &Tag,
) -> Result<Subject> {
    let in_lower_case: Repository = repository.as_str().to_ascii_lowercase().parse()?;
    let shared = Subject { claim: subject(&in_lower_case, tag).claim, ..subject(repository, tag) };
    match transaction.slot(&shared).read_record().await? {
        // The draft's marker depends on the spelling.
        Some((_, ClaimRecord::Readable(claim))) if claim.repository == *repository => {
            return Ok(Subject { claim: shared.claim, ..subject(&claim.repository, tag) });
        }
        Some(_) => return Ok(shared),
        None => {}
    }
    // A claim from before signed channels has whatever spelling its run was given. Listing them all
    // takes ever longer, so that stops once the repository has signed channels.
    let names = match channels::are_signed(&*transaction.records, repository).await? {
        true if in_lower_case.as_str() == repository.as_str() => return Ok(shared),
        true => transaction.records.names(&subject(repository, tag).claim).await?,
        false => transaction.records.names(&format!("{}{CLAIMS}/", claim::PREFIX)).await?,
    };
    let mut claimed = names.iter().filter_map(|name| Subject::parse_claim_name(name));
    let earlier = claimed.find(|found| (&found.0, &found.1) == (repository, tag));
    Ok(earlier.map_or(shared, |(spelling, _)| subject(&spelling, tag)))
}

/// What decides how a folder is read and checked.
#[derive(Clone)]
pub(crate) struct FilesSettings {
    pub(crate) own_keys: Arc<OwnKeys>,
    pub(crate) limits: Limits,
    /// Whether the release gets a `model.sig`.
    pub(crate) is_model: bool,
    /// Whether it may get approvals, which take one asset.
    pub(crate) has_approvals: bool,
    pub(crate) checks: BTreeMap<String, Hook>,
    pub(crate) hooks: Hooks,
    /// Where temporary copies go.
    pub(crate) work: PathBuf,
}

/// What a project brings to the releases of files of one repository.
pub(crate) struct FilesProject<'a> {
    pub(crate) maintainer: Maintainer<'a>,
    pub(crate) settings: FilesSettings,
    /// An error in a project that has no blob store.
    pub(crate) staging: Result<Arc<dyn Staging>>,
    pub(crate) builder: Builder,
    pub(crate) approvals: Vec<Offered>,
    /// The folder of `lexops.toml`. Files are said to come from the checkout that it lies in.
    pub(crate) root: PathBuf,
}

impl FilesProject<'_> {
    /// A publication with every default.
    pub(crate) fn request(&self, tag: Tag, input: Input) -> FilesRequest {
        FilesRequest {
            input,
            settings: self.settings.clone(),
            repository: self.maintainer.repository.clone(),
            tag,
            channel: None,
            prerelease: None,
            notes: None,
            checkout: Checkout::around(&self.root),
            allow_dirty: false,
            builder: self.builder.clone(),
            approvals: self.approvals.clone(),
            reminder: None,
        }
    }
}

/// Where the files of a release come from.
pub(crate) enum Input {
    Folder(Arc<Folder>),
    /// A builder has staged them under this pin.
    Staged(Arc<dyn Staging>, Sha256),
}

impl Input {
    pub(crate) fn pin(&self) -> Sha256 {
        match self {
            Self::Folder(folder) => folder.pin,
            Self::Staged(_, pin) => *pin,
        }
    }
}

pub(crate) struct FilesRequest {
    pub(crate) input: Input,
    pub(crate) settings: FilesSettings,
    pub(crate) repository: Repository,
    pub(crate) tag: Tag,
    /// These three are nothing where the user has left them to their defaults.
    pub(crate) channel: Option<Channel>,
    pub(crate) prerelease: Option<bool>,
    pub(crate) notes: Option<String>,
    /// The checkout that the files are said to come from.
    pub(crate) checkout: Option<Checkout>,
    pub(crate) allow_dirty: bool,
    pub(crate) builder: Builder,
    pub(crate) approvals: Vec<Offered>,
    pub(crate) reminder: Option<Reminder>,
}

impl FilesRequest {
    pub(crate) fn is_prerelease(&self) -> bool {
        self.prerelease.unwrap_or_else(|| self.tag.is_prerelease())
    }

    pub(crate) fn channel(&self) -> Channel {
        self.channel.clone().unwrap_or_else(|| default_channel(self.is_prerelease()))
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the notes {0}")]
struct BadNotes(&'static str);

impl Diagnostic for BadNotes {
    fn diagnose(&self) -> Diagnosis {
        Code::NOTES_INVALID.into()
    }
}

pub(crate) fn check_notes(notes: &str, own_keys: &OwnKeys) -> Result<()> {
    own_keys.forbid_in_notes(notes)?;
    if notes.chars().count() > MAX_NOTES {
        return Err(BadNotes("are longer than 120,000 characters").into());
    }
    if notes.contains(OperationId::MARKER_START) {
        return Err(BadNotes("hold the marker of a lexops draft").into());
    }
    Ok(())
}

pub(crate) async fn publish(
    maintainer: &Maintainer<'_>,
    request: &FilesRequest,
    options: &Options,
) -> Result<Outcome> {
    let transaction = &maintainer.transaction;
    let tagged =
        transaction.destination.tag(&request.repository, &request.tag).await?.map(|it| it.commit);
    let subject = claimed_subject(transaction, &request.repository, &request.tag).await?;
    let release = FilesRelease::new(maintainer, request, &subject, tagged).await?;
    if options.dry_run {
        let movement = async |verified: &VerifiedRelease| {
            let (changed, channel) = (maintainer.preview(verified).await?, request.channel());
            let [before, after] =
                [&changed.before, &changed.after].map(|it| it.current(&channel).cloned());
            Ok(Movement { channel, before, after })
        };
        return Ok(
            match (transaction.preview_signed(&release, options, movement).await?, &request.input) {
                (Outcome::AlreadyPublic(published, preview), Input::Folder(folder)) => {
                    Outcome::AlreadyPublic(published, preview.of_tree(&folder.tree))
                }
                (outcome, _) => outcome,
            },
        );
    }
    let publish = async {
        let verified = transaction.publish(&release, options).await?;
        finish(maintainer, &subject, verified, IfListed::Leave).await
    };
    let published = transaction.recording_stop(&subject, publish.await).await?;
    request.reminder.iter().for_each(Reminder::discard);
    Ok(Outcome::Published(published))
}

/// `pointer advance`: ends a publication whose release is public, and refuses to leave it behind.
pub(crate) async fn advance(
    maintainer: &Maintainer<'_>,
    verified: VerifiedRelease,
) -> Result<Published> {
    let subject =
        claimed_subject(&maintainer.transaction, &verified.repository, &verified.tag).await?;
    let published = finish(maintainer, &subject, verified, IfListed::Raise).await?;
    match published.pointer {
        Some(Advanced::Superseded { by }) => {
            let name = format!("the channel `{}`", published.verified.bundle.channel);
            Err(TransactionError::Superseded { tag: subject.tag, name, current: by })
                .gate(Gate::Lineage)
                .or_hint("`lexops channel promote` points a channel at any release")
        }
        _ => Ok(published),
    }
}

/// Adds a verified release to the channels, which is the last step of its publication.
async fn finish(
    maintainer: &Maintainer<'_>,
    subject: &Subject,
    verified: VerifiedRelease,
    if_listed: IfListed,
) -> Result<Published> {
    let changed = maintainer.add(&verified, if_listed).await?;
    maintainer.transaction.mark_done(subject).await?;
    let pointer = Some(changed.advanced(&verified.bundle.channel, &verified.tag));
    let withdrawn = changed.after.withdrawal(&verified.tag).map(|it| it.reason.clone());
    let channel = &verified.bundle.channel;
    let is_new_channel = changed.before.steps_of(channel).next().is_none()
        && ![false, true].map(default_channel).contains(channel);
    Ok(Published { verified, pointer, latest: changed.latest, withdrawn, is_new_channel })
}
