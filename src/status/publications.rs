//! The publications that have begun and not ended, and the command that takes each further.

use serde::Serialize;

use super::PointerStatus;
use crate::{
    config::Project,
    documents::{
        Document, Manifest, PublisherId, Repository, Tag,
        claim::{Claim, Sealed, State, Stop, StoredClaim},
        files_layout::{FilesNames, Place},
        index_layout::IndexId,
    },
    error::Result,
    publish::files::{Reminder, default_channel},
    transaction::{FoundClaim, StoredState, Subject, Transaction, read_claims},
};

#[derive(Serialize)]
pub(crate) struct Publication {
    pub(crate) tag: String,
    /// Null for an index, whose tag says where it lives.
    pub(crate) repository: Option<Repository>,
    /// The claim's state, or `legacy`, `damaged` or `too_new`.
    pub(crate) state: String,
    /// The run that is working on it now.
    pub(crate) holder: Option<String>,
    /// Why the last run was refused.
    pub(crate) stopped: Option<Stop>,
    pub(crate) next: Option<String>,
    /// The publisher or the channel, where that is known.
    #[serde(skip)]
    owner: Option<PublisherId>,
    /// The run of Lex's former scripts that left the claim.
    #[serde(skip)]
    legacy_run: Option<String>,
}

impl Publication {
    /// For a ticket that is blocked or superseded, which no run would publish.
    pub(super) fn give_up_if_legacy(&mut self) {
        if let Some(run_id) = &self.legacy_run {
            self.next = Some(format!("lexops abandon --tag {} --take-over {run_id:.40}", self.tag));
        }
    }

    /// A run that a wrong pointer has stopped can go on only by replacing it.
    pub(super) fn overrule(&mut self, pointer: &PointerStatus) {
        let is_stopped =
            self.stopped.as_ref().is_some_and(|it| it.code == Transaction::UNAUTHENTIC);
        if is_stopped
            && pointer.verified == Some(false)
            && self.owner.as_ref() == Some(&pointer.owner)
            && let Some(next) = &mut self.next
        {
            *next += &format!(" --replace-pointer {}", pointer.sha256);
        }
    }
}

/// Those whose claims lie in `folder`: a publisher's id, or that of another kind.
/// `unpointed` is a publisher's newest public release, if its pointer does not name that.
pub(crate) async fn unfinished(
    project: &Project,
    folder: &str,
    unpointed: Option<&Tag>,
) -> Result<Vec<Publication>> {
    let now = project.retry.clock.now();
    let mut publications = Vec::new();
    for FoundClaim { repository, tag, state } in read_claims(&**project.store()?, folder).await? {
        let commands = Commands::new(project, folder, repository.as_ref(), &tag);
        let idle = |state: &str, next| Publication {
            tag: tag.clone(),
            repository: repository.clone(),
            state: state.to_owned(),
            holder: None,
            stopped: None,
            next,
            owner: commands.owner(),
            legacy_run: None,
        };
        publications.push(match state {
            StoredState::Damaged(_) => idle("damaged", Some(commands.abandon())),
            StoredState::TooNew(_) => idle("too_new", None),
            // The scripts never end a claim, so only the release and the pointer show that they finished.
            StoredState::Readable(StoredClaim::Legacy { .. })
                if unpointed.is_some_and(|it| it.as_str() == tag) =>
            {
                idle("legacy", Some(commands.resume(None)))
            }
            StoredState::Readable(StoredClaim::Legacy { .. })
                if is_public(project, &tag).await? =>
            {
                continue;
            }
            StoredState::Readable(StoredClaim::Legacy { run_id }) => {
                let next = format!("{} --take-over {run_id:.40}", commands.resume(None));
                Publication { legacy_run: Some(run_id), ..idle("legacy", Some(next)) }
            }
            StoredState::Readable(StoredClaim::Current(claim)) if has_ended(&claim) => continue,
            StoredState::Readable(StoredClaim::Current(claim)) => {
                let idle = idle(&claim.state.to_string(), Some(commands.mend(&claim)));
                match claim.holder.filter(|holder| holder.looks_alive(now)) {
                    Some(holder) => Publication { holder: Some(holder.name), next: None, ..idle },
                    None => Publication { stopped: claim.stopped, ..idle },
                }
            }
        });
    }
    Ok(publications)
}

async fn is_public(project: &Project, tag: &str) -> Result<bool> {
    Ok(project.transaction().public(&project.subject(&tag.parse()?, None)?).await?.is_some())
}

/// An abandoned claim keeps its seal for as long as that may have a draft.
fn has_ended(claim: &Claim) -> bool {
    claim.state == State::Done || (claim.state == State::Abandoned && claim.sealed.is_none())
}

/// The commands that act on one publication.
struct Commands<'a> {
    folder: &'a str,
    tag: &'a str,
    /// `--repo` with its value, unless the tag alone leads to that repository.
    repo_flag: String,
    reminder: Option<Reminder>,
}

impl<'a> Commands<'a> {
    fn new(
        project: &Project,
        folder: &'a str,
        repository: Option<&Repository>,
        tag: &'a str,
    ) -> Self {
        let release = repository.zip(tag.parse::<Tag>().ok());
        let other = release.as_ref().filter(|(repository, tag)| {
            !project.subject(tag, None).is_ok_and(|usual| usual.repository == **repository)
        });
        Self {
            folder,
            tag,
            repo_flag: other
                .map(|(repository, _)| format!(" --repo {repository}"))
                .unwrap_or_default(),
            reminder: release
                .and_then(|(repository, tag)| Reminder::find(&project.root, repository, &tag)),
        }
    }

    fn owner(&self) -> Option<PublisherId> {
        let channel = self.reminder.as_ref().map(|reminder| reminder.channel.clone());
        channel.or_else(|| self.folder.parse().ok())
    }

    fn mend(&self, claim: &Claim) -> String {
        let code = claim.stopped.as_ref().map_or("", |stop| &stop.code);
        match (claim.state, code) {
            (State::Publishing, "POINTER_MOVED") => {
                format!("lexops pointer advance {}{}", self.tag, self.repo_flag)
            }
            (State::Abandoned, _)
            | (_, "POINTER_MOVED" | "POINTER_AHEAD" | "DRAFT_GONE" | "ASSET_TAKEN" | "TAG_TAKEN")
            | (State::Sealed | State::Drafted, "SEALED_DIFFERENTLY" | "FILE_CHANGED") => {
                self.abandon()
            }
            _ if claim.tag_spent => self.abandon(),
            _ => self.resume(claim.sealed.as_ref()),
        }
    }

    fn abandon(&self) -> String {
        format!("lexops abandon --tag {}{}", self.tag, self.repo_flag)
    }

    /// A word in capitals stands for what only the machine that began the publication knows.
    fn resume(&self, sealed: Option<&Sealed>) -> String {
        let Self { tag, repo_flag, .. } = self;
        match (IndexId::from_tag(tag), &self.reminder) {
            (Some(id), _) => publish_command(&id),
            _ if self.folder == Subject::EVALUATIONS_FOLDER => {
                let revision = sealed.and_then(evaluated_revision);
                let revision = revision.as_ref().map_or("NAME", |name| name.as_str());
                format!("lexops publish evaluation --tag {tag} --revision {revision}")
            }
            (None, Some(reminder)) => reminder.command(),
            (None, None) => {
                let flags = sealed.and_then(sealed_flags).unwrap_or_default();
                format!("lexops publish files DIR --tag {tag}{repo_flag}{flags}")
            }
        }
    }
}

/// The flags without which a run would ask for something other than what is sealed.
fn sealed_flags(Sealed { listing, contents }: &Sealed) -> Option<String> {
    let manifest = Manifest::parse(contents.document(&FilesNames::new().signed.manifest)?).ok()?;
    let Place { tag, channel, .. } = Place::read(&manifest).ok()?;
    let flags = [
        (channel != default_channel(listing.prerelease), &*format!(" --channel {channel}")),
        (listing.prerelease && !tag.is_prerelease(), " --prerelease"),
        (!listing.prerelease && tag.is_prerelease(), " --no-prerelease"),
        (!listing.notes.is_empty(), " --notes-file FILE"),
    ]
    .map(|(is_needed, flag)| if is_needed { flag.to_owned() } else { String::new() });
    Some(flags.concat())
}

fn evaluated_revision(sealed: &Sealed) -> Option<crate::documents::RevisionName> {
    let mut documents = sealed.contents.documents.values();
    documents.find_map(|bytes| Manifest::parse(&bytes.0).ok())?.source("candidate_revision").ok()
}

pub(super) fn publish_command(id: &IndexId) -> String {
    format!("lexops publish index --publisher {} --ticket {:.12}", id.publisher, id.ticket)
}
