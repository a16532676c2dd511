//! Why a run stands where it does. It writes nothing, and grants nothing.

use serde::Serialize;

use super::{
    Decision, Run, authority,
    program::{EvidenceKind, Facet, HUMAN, Transition},
    state::State,
    values::Id,
};
use crate::{documents::Sha256, error::Result};

pub(crate) struct Explanation {
    /// An error when something could not be observed. The rest is then as it was last seen.
    pub(crate) decision: Result<Decision>,
    pub(crate) state: State,
    /// False until `next` or `run` has recorded this state. No other command can act on it before.
    pub(crate) is_recorded: bool,
    pub(crate) facets: Vec<FacetView>,
    pub(crate) transitions: Vec<TransitionView>,
}

#[derive(Serialize)]
pub(crate) struct FacetView {
    pub(crate) id: Id,
    pub(crate) value: Option<String>,
    /// The transition that last changed it to this. Null when it was only observed.
    pub(crate) set_by: Option<Id>,
    pub(crate) evidence: Vec<Citation>,
}

#[derive(Serialize)]
pub(crate) struct Citation {
    pub(crate) id: Id,
    kind: EvidenceKind,
    /// Of the receipt, or of the work's result. Null while there is none.
    pub(crate) fingerprint: Option<Sha256>,
}

#[derive(Serialize)]
pub(crate) struct TransitionView {
    pub(crate) id: Id,
    priority: u32,
    pub(crate) target_holds: bool,
    /// The leaves of its guard that do not hold.
    pub(crate) failing: Vec<String>,
    pub(crate) missing_authority: Vec<String>,
    /// Its status, or `not-requested`. Null when it has no work.
    pub(crate) work: Option<&'static str>,
}

impl Run<'_> {
    pub(crate) async fn explain(&self) -> Result<Explanation> {
        let mut state = self.read()?;
        let decision = self.decide(&mut state).await;
        let mut transitions = Vec::new();
        for transition in self.program().by_priority() {
            transitions.push(self.explain_transition(&state, transition).await);
        }
        let facets =
            self.program().facets.iter().map(|facet| self.explain_facet(&state, facet)).collect();
        let is_recorded = self.flows.stored(&self.id)?.as_ref() == Some(&state);
        Ok(Explanation { decision, state, is_recorded, facets, transitions })
    }

    fn explain_facet(&self, state: &State, Facet { id, .. }: &Facet) -> FacetView {
        let value = state.facets.get(id);
        let last = state.receipts.iter().rev().find(|receipt| receipt.facets.contains_key(id));
        let receipt = last.filter(|receipt| receipt.facets.get(id) == value);
        let cited =
            self.program().evidence.iter().filter(|it| it.subject == *id).map(|it| Citation {
                id: it.id.clone(),
                kind: it.kind,
                fingerprint: match it.kind {
                    EvidenceKind::Receipt => receipt.map(super::fingerprint),
                    EvidenceKind::WorkResult => receipt.and_then(|receipt| receipt.work_result),
                },
            });
        let set_by = receipt.map(|receipt| receipt.transition.clone());
        FacetView { id: id.clone(), value: value.cloned(), set_by, evidence: cited.collect() }
    }

    async fn explain_transition(&self, state: &State, transition: &Transition) -> TransitionView {
        let delegated = self.delegated(state);
        let standing = self.standing(&delegated, state, transition).await;
        // A provider that cannot be asked is not held.
        let mut held =
            standing.map_or_else(|_| delegated.iter().map(Id::as_str).collect(), |it| it.held);
        let is_approved =
            state.grants.all().any(|grant| grant.transition.as_ref() == Some(&transition.id));
        held.extend(is_approved.then_some(HUMAN));
        let record =
            state.work.as_ref().filter(|record| Some(&record.id) == transition.work.as_ref());
        TransitionView {
            id: transition.id.clone(),
            priority: transition.priority,
            target_holds: transition.target.holds(&state.facets),
            failing: transition.guard.failing(&state.facets),
            missing_authority: authority::missing(
                &self.program().operator_of(transition).authority,
                &transition.requires,
                &held,
            ),
            work: transition
                .work
                .as_ref()
                .map(|_| record.map_or("not-requested", |record| record.status.name())),
        }
    }
}
