//! The publications that have begun and not ended, and the command that takes each further.

use std::sync::Arc;

use serde::Serialize;

use super::{Next, PointerStatus};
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
    pub(crate) next: Option<Next>,
    /// The channel that it moves, where that is known.
    #[serde(skip)]
    channel: Option<Channel>,
    /// The run of Lex's former scripts that left the claim.
    #[serde(skip)]
    legacy_run: Option<String>,
    /// Whether its bytes are decided, by a seal or by a public release.
    #[serde(skip)]
    pub(super) is_decided: bool,
    /// The command that finishes it without its files. Only a public release has one, and only
    /// where the usual command would need them named.
    #[serde(skip)]
    advance: Option<Next>,
}

impl Publication {
    /// For a ticket that is blocked or superseded, which no run would publish.
    pub(super) fn give_up_if_legacy(&mut self) {
        if let Some(run_id) = &self.legacy_run {
            self.next = Some(Next::new(format!(
                "lexops abandon --tag {} --take-over {run_id:.40}",
                self.tag
            )));
        }
    }

    /// Fits its command to the pointer that it will move, if that is among these.
    pub(super) fn fit_to<'a>(&mut self, pointers: impl IntoIterator<Item = &'a PointerStatus>) {
        let Some(next) = &mut self.next else { return };
        let pointer = pointers.into_iter().find(|it| {
            self.channel.as_ref() == Some(&it.owner)
                && (it.repository.is_none() || it.repository == self.repository)
        });
        // `pointer advance` refuses a backport, which leaves its channel where it is.
        let is_behind =
            pointer.and_then(|it| it.tag.as_ref()).is_some_and(|it| it.outranks(&self.tag));
        if let Some(advance) = self.advance.take().filter(|_| !is_behind) {
            *next = advance;
        }
        let refusal =
            self.stopped.as_ref().filter(|it| it.cause() == Some(Code::POINTER_UNAUTHENTIC));
        if let Some(pointer) = pointer.filter(|it| it.is_record() || refusal.is_some()) {
            let digest = format!("{:.12}", pointer.sha256);
            next.replace_if_invalid(
                pointer,
                refusal.is_some_and(|it| it.message.contains(&digest)),
            );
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
            channel: release.channel(None),
            legacy_run: None,
            is_decided: false,
            advance: None,
        };
        publications.push(match record {
            ClaimRecord::Damaged(_) => idle("damaged", Some(abandon_command(&release))),
            ClaimRecord::TooNew(_) => idle("too_new", None),
            // The scripts never end a claim, so only the release and the pointer show that they finished.
            ClaimRecord::Foreign(_) if unpointed == Some(&tag) => {
                let next = Next::moving_pointer(release.resume_command(None));
                Publication { is_decided: true, ..idle("legacy", Some(next)) }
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
                Publication {
                    legacy_run: Some(run_id),
                    ..idle("legacy", Some(Next::moving_pointer(next)))
                }
            }
            ClaimRecord::Readable(claim) if has_ended(&claim) => continue,
            ClaimRecord::Readable(claim) => {
                let next = next_command(&release, &claim);
                let can_advance = claim.state == State::Publishing
                    && release.has_pointer()
                    && !next.blanks().is_empty()
                    && project
                        .destination()
                        .find(&release.subject.repository, &tag)
                        .await?
                        .is_some();
                let idle = Publication {
                    channel: release.channel(claim.sealed.as_ref()),
                    is_decided: claim.sealed.is_some(),
                    advance: can_advance.then(|| advance_command(&release)),
                    ..idle(&claim.state.to_string(), Some(next))
                };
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

fn next_command(release: &NamedRelease, claim: &Claim) -> Next {
    use Code::*;
    match (claim.state, claim.stopped.as_ref().and_then(Stop::cause)) {
        (State::Publishing, Some(POINTER_MOVED)) => advance_command(release),
        (State::Abandoned, _)
        | (_, Some(POINTER_MOVED | POINTER_AHEAD | DRAFT_GONE | ASSET_TAKEN | TAG_TAKEN))
        | (State::Sealed | State::Drafted, Some(SEALED_DIFFERENTLY | FILE_CHANGED)) => {
            abandon_command(release)
        }
        _ if claim.tag_spent => abandon_command(release),
        // A dataset and an evaluation have no pointer.
        _ if !release.has_pointer() => Next::new(release.resume_command(claim.sealed.as_ref())),
        _ => Next::moving_pointer(release.resume_command(claim.sealed.as_ref())),
    }
}

fn advance_command(release: &NamedRelease) -> Next {
    Next::moving_pointer(format!(
        "lexops pointer advance {}{}",
        release.subject,
        release.repo_flag()
    ))
}

fn abandon_command(release: &NamedRelease) -> Next {
    Next::new(format!("lexops abandon --tag {}{}", release.subject, release.repo_flag()))
}
