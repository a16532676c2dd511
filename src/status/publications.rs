//! The publications that have begun and not ended, and the command that takes each further.

use serde::Serialize;

use crate::{
    config::Project,
    documents::{
        claim::{Claim, State, Stop, StoredClaim},
        index_layout::IndexId,
    },
    error::Result,
    transaction::{Subject, read_claims},
};

#[derive(Serialize)]
pub(crate) struct Publication {
    pub(crate) tag: String,
    /// The claim's state, or `legacy` or `damaged`.
    pub(crate) state: String,
    /// The run that is working on it now.
    pub(crate) holder: Option<String>,
    /// Why the last run was refused.
    pub(crate) stopped: Option<Stop>,
    pub(crate) next: Option<String>,
}

/// Those whose claims lie in `folder`: a publisher's id, or that of another kind.
pub(crate) async fn unfinished(project: &Project, folder: &str) -> Result<Vec<Publication>> {
    let now = project.retry.clock.now();
    let mut publications = Vec::new();
    for (tag, claim) in read_claims(&**project.store()?, folder).await? {
        let idle = |state: &str, next| Publication {
            tag: tag.clone(),
            state: state.to_owned(),
            holder: None,
            stopped: None,
            next: Some(next),
        };
        publications.push(match claim {
            Err(_) => idle("damaged", abandon_command(&tag)),
            Ok(StoredClaim::Legacy { run_id }) => {
                idle("legacy", format!("{} --take-over {run_id:.40}", resume_command(folder, &tag)))
            }
            Ok(StoredClaim::Current(claim)) if has_ended(&claim) => continue,
            Ok(StoredClaim::Current(claim)) => {
                let idle = idle(&claim.state.to_string(), mend_command(folder, &tag, &claim));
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

fn mend_command(folder: &str, tag: &str, claim: &Claim) -> String {
    let code = claim.stopped.as_ref().map_or("", |stop| &stop.code);
    match (claim.state, code) {
        (State::Publishing, "POINTER_MOVED") => format!("lexops pointer advance {tag}"),
        (State::Abandoned, _)
        | (_, "POINTER_MOVED" | "POINTER_AHEAD" | "DRAFT_GONE" | "ASSET_TAKEN" | "TAG_TAKEN") => {
            abandon_command(tag)
        }
        _ if claim.tag_spent => abandon_command(tag),
        _ => resume_command(folder, tag),
    }
}

fn abandon_command(tag: &str) -> String {
    format!("lexops abandon --tag {tag}")
}

fn resume_command(folder: &str, tag: &str) -> String {
    match IndexId::from_tag(tag) {
        Some(id) => publish_command(&id),
        None if folder == Subject::EVALUATIONS_FOLDER => {
            format!("lexops publish evaluation --tag {tag} --revision NAME")
        }
        None => format!("lexops publish files DIR --tag {tag}"),
    }
}

pub(super) fn publish_command(id: &IndexId) -> String {
    format!("lexops publish index --publisher {} --ticket {:.12}", id.publisher, id.ticket)
}
