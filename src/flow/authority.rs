//! Who may let a run begin or a transition happen, and the exact requests that people approve.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    catalog::Digests,
    fingerprint,
    origin::Origin,
    program::{Authority, Requires},
    values::Id,
};
use crate::documents::Sha256;

/// What is still needed. Nothing means that the transition is admitted.
pub(super) fn missing(
    authority: &Authority,
    requires: &Requires,
    held: &BTreeSet<&str>,
) -> Vec<String> {
    let is_held = |id: &Id| held.contains(id.as_str());
    let mandatory = authority.all_of.iter().chain(&requires.authorities).filter(|id| !is_held(id));
    let mut missing = Vec::from_iter(BTreeSet::from_iter(mandatory.map(Id::to_string)));
    let choices = Vec::from_iter(authority.any_of.iter().map(Id::as_str));
    let is_covered =
        authority.any_of.iter().any(|id| is_held(id) || missing.contains(&id.to_string()));
    if !choices.is_empty() && !is_covered {
        missing.push(choices.join(" or "));
    }
    missing
}

/// How an approver's name is found. lexops runs nothing: whoever asks for the approval does.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, tag = "kind", rename_all = "lowercase")]
pub(crate) enum Identity {
    /// Always this name. No other may approve.
    Literal { value: String },
    /// What this program prints.
    Command {
        command: String,
        #[serde(default)]
        args: Vec<String>,
    },
}

/// All that an approval is of.
#[derive(Clone, PartialEq, Serialize)]
pub(crate) struct Subject {
    pub(super) run_id: String,
    pub(super) program_fingerprint: Sha256,
    #[serde(flatten)]
    pub(crate) origin: Origin,
    pub(crate) target: Id,
    pub(crate) role: Id,
    pub(crate) human_identity_provider_fingerprint: Sha256,
    pub(crate) entry_activation_authorities: Vec<Id>,
    pub(crate) delegated_authorities: Vec<Id>,
    /// Null in a request for the entry.
    pub(crate) transition: Option<Step>,
}

#[derive(Clone, PartialEq, Serialize)]
pub(crate) struct Step {
    pub(crate) id: Id,
    pub(crate) revision: u64,
    pub(crate) work_result: Option<Sha256>,
    pub(crate) digests: Digests,
}

#[derive(Clone, Serialize)]
pub(crate) struct Request {
    #[serde(flatten)]
    pub(crate) subject: Subject,
    pub(crate) generation: u64,
    /// Of all the above.
    pub(crate) fingerprint: Sha256,
    pub(crate) identity: Identity,
}

/// A person's yes.
pub(crate) struct Approval {
    pub(crate) request: Sha256,
    pub(crate) provider: Sha256,
    pub(crate) human: String,
    pub(crate) expires_in: Option<SignedDuration>,
}

impl Approval {
    pub(super) fn expiry(&self, given_at: Timestamp) -> Option<Timestamp> {
        self.expires_in.map(|it| given_at.checked_add(it).unwrap_or(Timestamp::MAX))
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Grant {
    pub(crate) request: Sha256,
    pub(crate) human: String,
    pub(crate) at: Timestamp,
    pub(crate) expires_at: Option<Timestamp>,
    pub(crate) entry_activation_authorities: Vec<Id>,
    /// Each is a receipt that serves the whole run.
    pub(crate) delegated_authorities: Vec<Id>,
    pub(crate) transition: Option<Id>,
}

/// A subject that has been put to a person, and their answer so far.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Question {
    subject: Sha256,
    grant: Option<Grant>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Revocation {
    human: String,
    at: Timestamp,
}

/// Whenever a question is withdrawn unspent, the generation rises, so it can never be asked again
/// under the same fingerprint.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Grants {
    generation: u64,
    entry: Option<Question>,
    transition: Option<Question>,
    last_revocation: Option<Revocation>,
}

impl Grants {
    fn slot(&mut self, subject: &Subject) -> &mut Option<Question> {
        if subject.transition.is_some() { &mut self.transition } else { &mut self.entry }
    }

    /// The grant for exactly this subject, if there is one. Any other in its place is withdrawn.
    pub(super) fn find(&mut self, subject: &Subject) -> Option<&Grant> {
        let asked = Question { subject: fingerprint(subject), grant: None };
        if self.slot(subject).take_if(|it| it.subject != asked.subject).is_some() {
            self.generation += 1;
        }
        self.slot(subject).get_or_insert(asked).grant.as_ref()
    }

    pub(super) fn request(&self, subject: Subject, identity: Identity) -> Request {
        let fingerprint = fingerprint(&(&subject, self.generation));
        Request { subject, generation: self.generation, fingerprint, identity }
    }

    pub(super) fn grant(
        &mut self,
        request: &Request,
        approval: &Approval,
        now: Timestamp,
    ) -> Grant {
        let subject = &request.subject;
        let grant = Grant {
            request: request.fingerprint,
            human: approval.human.clone(),
            at: now,
            expires_at: approval.expiry(now),
            entry_activation_authorities: subject.entry_activation_authorities.clone(),
            delegated_authorities: subject.delegated_authorities.clone(),
            transition: subject.transition.as_ref().map(|step| step.id.clone()),
        };
        *self.slot(subject) =
            Some(Question { subject: fingerprint(subject), grant: Some(grant.clone()) });
        grant
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Grant> {
        self.entry.iter().chain(&self.transition).filter_map(|question| question.grant.as_ref())
    }

    pub(super) fn expire(&mut self, now: Timestamp) {
        for slot in [&mut self.entry, &mut self.transition] {
            let expired = slot.take_if(|it| {
                it.grant.as_ref().and_then(|it| it.expires_at).is_some_and(|at| at <= now)
            });
            self.generation += u64::from(expired.is_some());
        }
    }

    pub(super) fn spend(&mut self) {
        self.transition = None;
    }

    pub(super) fn withdraw_transition(&mut self) {
        self.generation += u64::from(self.transition.take().is_some());
    }

    /// Gives how many grants it ended.
    pub(super) fn revoke(&mut self, human: &str, at: Timestamp) -> usize {
        self.last_revocation = Some(Revocation { human: human.to_owned(), at });
        self.end_all()
    }

    pub(super) fn end_all(&mut self) -> usize {
        let ended = self.all().count();
        (self.generation, self.entry, self.transition) = (self.generation + 1, None, None);
        ended
    }
}
