//! The publications that have begun and not ended, and the command that takes each further.

use std::sync::Arc;

use serde::Serialize;

use super::PointerStatus;
use crate::{
    config::Project,
    documents::{
        Channel, Claim, ClaimRecord, Repository, Tag,
        claim::{State, Stop},
        lex::LegacyClaim,
    },
    error::{Code, Result},
    kinds::{Kind, NamedRelease},
    services::Records,
    transaction::read_claims,
};

#[derive(Serialize)]
pub(crate) struct Publication {
    pub(crate) tag: Tag,
    /// Null for an index, whose tag says where it lives.
    pub(crate) repository: Option<Repository>,
    /// The claim's state, or `legacy`, `damaged` or `too_new`.
    pub(crate) state: String,
    /// The run that is working on it now.
    pub(crate) holder: Option<String>,
    /// Why the last run was refused.
    pub(crate) stopped: Option<Stop>,
    pub(crate) next: Option<String>,
    /// The channel that it moves, where that is known.
    #[serde(skip)]
    channel: Option<Channel>,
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
            self.stopped.as_ref().and_then(Stop::cause) == Some(Code::POINTER_UNAUTHENTIC);
        if is_stopped
            && pointer.verified == Some(false)
            && self.channel.as_ref() == Some(&pointer.owner)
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
    (records, folder): (Arc<dyn Records>, &str),
    unpointed: Option<&Tag>,
) -> Result<Vec<Publication>> {
    let now = project.retry.clock.now();
    let mut publications = Vec::new();
    for (name, record) in read_claims(&*records, folder).await? {
        let Some((repository, tag)) = Kind::claimed(&name) else { continue };
        let release = NamedRelease::resolve(project, &tag, repository.as_ref())?;
        // Under today's configuration its tag is of another kind, so no command could finish it.
        if !release.subject.claim.eq_ignore_ascii_case(&name) {
            continue;
        }
        let idle = |state: &str, next| Publication {
            tag: tag.clone(),
            repository: repository.clone(),
            state: state.to_owned(),
            holder: None,
            stopped: None,
            next,
            channel: release.channel(),
            legacy_run: None,
        };
        publications.push(match record {
            ClaimRecord::Damaged(_) => idle("damaged", Some(abandon_command(&release))),
            ClaimRecord::TooNew(_) => idle("too_new", None),
            // The scripts never end a claim, so only the release and the pointer show that they finished.
            ClaimRecord::Foreign(_) if unpointed == Some(&tag) => {
                idle("legacy", Some(release.resume_command(None)))
            }
            ClaimRecord::Foreign(_)
                if project
                    .destination()
                    .find(&release.subject.repository, &tag)
                    .await?
                    .is_some() =>
            {
                continue;
            }
            ClaimRecord::Foreign(LegacyClaim { run_id }) => {
                let next = format!("{} --take-over {run_id:.40}", release.resume_command(None));
                Publication { legacy_run: Some(run_id), ..idle("legacy", Some(next)) }
            }
            ClaimRecord::Readable(claim) if has_ended(&claim) => continue,
            ClaimRecord::Readable(claim) => {
                let idle = idle(&claim.state.to_string(), Some(next_command(&release, &claim)));
                match claim.holder.filter(|holder| holder.looks_alive(now)) {
                    Some(holder) => Publication { holder: Some(holder.name), next: None, ..idle },
                    None => Publication { stopped: claim.stopped, ..idle },
                }
            }
        });
    }
    Ok(publications)
}

/// An abandoned claim keeps its seal for as long as that may have a draft.
fn has_ended(claim: &Claim) -> bool {
    claim.state == State::Done || (claim.state == State::Abandoned && claim.sealed.is_none())
}

fn next_command(release: &NamedRelease, claim: &Claim) -> String {
    use Code::*;
    match (claim.state, claim.stopped.as_ref().and_then(Stop::cause)) {
        (State::Publishing, Some(POINTER_MOVED)) => {
            format!("lexops pointer advance {}{}", release.subject, release.repo_flag())
        }
        (State::Abandoned, _)
        | (_, Some(POINTER_MOVED | POINTER_AHEAD | DRAFT_GONE | ASSET_TAKEN | TAG_TAKEN))
        | (State::Sealed | State::Drafted, Some(SEALED_DIFFERENTLY | FILE_CHANGED)) => {
            abandon_command(release)
        }
        _ if claim.tag_spent => abandon_command(release),
        _ => release.resume_command(claim.sealed.as_ref()),
    }
}

fn abandon_command(release: &NamedRelease) -> String {
    format!("lexops abandon --tag {}{}", release.subject, release.repo_flag())
}
