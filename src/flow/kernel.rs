//! Deciding one step, and committing it. The rows are those of the table in `docs/flows.md`.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    FlowError, Run,
    authority::{self, Request, Step, Subject},
    catalog::{Binding, Digests, Facts},
    fingerprint,
    predicate::Facets,
    program::{HUMAN, PROVIDER, StateEffect, Transition},
    state::{Receipt, State},
    values::Id,
    work_record::{WorkRecord, WorkStatus},
};
use crate::{
    documents::Sha256,
    error::{Context, Error, Result},
};

pub(crate) enum Decision {
    Done,
    Prescribed(Prescription),
    Suspended(Box<Suspension>),
}

pub(crate) struct Prescription {
    pub(crate) transition: Id,
    pub(crate) work_result: Option<Sha256>,
    pub(super) digests: Digests,
    pub(super) outputs: BTreeMap<Id, Vec<u8>>,
    authorities: Vec<Id>,
    /// Who approved it. Their grant may end while the step is being performed.
    human: Option<String>,
}

pub(crate) struct Suspension {
    pub(crate) code: &'static str,
    pub(crate) reason: String,
    pub(crate) transition: Option<Id>,
    /// What a person could approve to end it.
    pub(crate) request: Option<Request>,
    pub(crate) work: Option<super::WorkView>,
}

impl Suspension {
    fn new(code: &'static str, reason: String, transition: Option<&Transition>) -> Self {
        Self {
            code,
            reason,
            transition: transition.map(|it| it.id.clone()),
            request: None,
            work: None,
        }
    }
}

impl From<Suspension> for Decision {
    fn from(suspension: Suspension) -> Self {
        Self::Suspended(Box::new(suspension))
    }
}

/// The authorities that a run holds for a transition, a person's approval aside.
pub(super) struct Standing<'a> {
    pub(super) held: BTreeSet<&'a str>,
    /// Why it has no provider, if it needs one.
    pub(super) no_provider: Option<String>,
}

impl Run<'_> {
    pub(super) fn binding(&self, transition: &Transition) -> Option<&Binding> {
        self.catalog.binding(&transition.operator)
    }

    pub(super) fn facts<'s>(&'s self, facets: &'s Facets, digests: &'s Digests) -> Facts<'s> {
        static NONE: BTreeMap<Id, Vec<u8>> = BTreeMap::new();
        let (program, inputs) = (self.program(), &self.origin.inputs);
        Facts { program, inputs, facets, digests, outputs: &NONE }
    }

    /// Drops the transition that had started, so that its guard is asked again. One that is unsafe
    /// to repeat stays, as uncertain.
    pub(super) fn interrupt(&self, state: &mut State) {
        let started = state.started.as_ref().and_then(|id| self.program().transition(id));
        if started.and_then(|it| self.binding(it)).is_some_and(|it| it.settled_by.is_some()) {
            state.uncertain.get_or_insert_default();
        } else {
            (state.started, state.uncertain) = (None, None);
        }
    }

    fn is_bound(&self) -> bool {
        self.program().operators.iter().any(|operator| operator.binding.is_some())
    }

    /// Takes in what has changed on this machine: the program, the identity provider and the time.
    pub(super) fn refresh(&self, state: &mut State) -> Result<()> {
        if state.program != self.artifact.program_fingerprint {
            state.program = self.artifact.program_fingerprint;
            // With no digests, no trusted operator has run, and a facet of such a name was the flow's own.
            let keeps = self.is_bound() && !state.digests.is_empty();
            let is_declared = |id: &Id| self.program().facets.iter().any(|facet| facet.id == *id);
            state.facets.retain(|id, _| keeps && self.catalog.has_facet(id) && is_declared(id));
            state.digests.retain(|_, _| keeps);
            self.interrupt(state);
            state.advance();
        }
        state.grants.expire(self.clock.now());
        if let Some(subject) = self.entry_subject()? {
            state.grants.find(&subject);
        }
        self.review_work(state);
        Ok(())
    }

    pub(super) async fn decide(&self, state: &mut State) -> Result<Decision> {
        // Rows 1 and 2.
        if let Some(subject) = self.entry_subject()?.filter(|it| state.grants.find(it).is_none()) {
            let (code, wants) = match subject.entry_activation_authorities.is_empty() {
                false => ("ENTRY_ACTIVATION_AUTHORITY_REQUIRED", "sign off its start"),
                true => ("DELEGATION_REQUIRED", "delegate its steps"),
            };
            let suspension = Suspension::new(code, format!("a person must {wants}"), None);
            return Ok(Suspension { request: Some(self.ask(state, subject)?), ..suspension }.into());
        }

        // Row 3. What is observed meanwhile is the transition's own doing, so the revision stays.
        if let Some(started) = state.started.as_ref().and_then(|id| self.program().transition(id)) {
            match self.recover(state, started).await? {
                Some(decision) => return Ok(decision),
                None => state.advance(),
            }
        }

        // Rows 4 to 6.
        let facets = self.observed(&state.facets, &state.digests).await?;
        if facets != state.facets {
            state.facets = facets;
            state.advance();
        }
        let target = self.program().target_of(self.entry());
        if target.predicate.holds(&state.facets) {
            return Ok(Decision::Done);
        }
        let is_due =
            |it: &&Transition| it.guard.holds(&state.facets) && !it.target.holds(&state.facets);
        match self.program().by_priority().into_iter().find(is_due) {
            Some(transition) => self.admit(state, transition).await,
            None => {
                let wanting = target.predicate.failing(&state.facets).join(", ");
                let reason =
                    format!("no transition applies, and `{}` still needs {wanting}", target.id);
                Ok(Suspension::new("NO_ADMISSIBLE_TRANSITION", reason, None).into())
            }
        }
    }

    /// Nothing when the transition is seen to have had its effect.
    async fn recover(&self, state: &mut State, started: &Transition) -> Result<Option<Decision>> {
        if let Some(Binding { settled_by: Some(settled), sets, .. }) = self.binding(started) {
            let facets = self.observed(&state.facets, &state.digests).await?;
            if settled.holds(&facets) {
                (state.facets, state.started, state.uncertain) = (facets, None, None);
                state.facets.extend(sets.clone());
                return Ok(None);
            } else if let Some(advice) = &state.uncertain {
                let reason = format!(
                    "`{}` may have had its effect, so it is not repeated, and it waits for {settled}; {advice}",
                    started.id
                );
                let reason = reason.trim_end_matches([' ', ';']).to_owned();
                return Ok(Some(
                    Suspension::new("RECOVERY_REQUIRED", reason, Some(started)).into(),
                ));
            }
        }
        let recovery = self.program().operator_of(started).recovery.as_ref();
        let recovery = recovery.and_then(|id| self.program().transition(id));
        self.admit(state, recovery.unwrap_or(started)).await.map(Some)
    }

    /// Rows 7 to 9.
    async fn admit(&self, state: &mut State, transition: &Transition) -> Result<Decision> {
        let (id, operator) = (&transition.id, self.program().operator_of(transition));
        let work = self.require_work(state, transition);
        if let Some(record) = work.as_ref().filter(|record| record.result().is_none()) {
            let (code, waits) = match record.status {
                WorkStatus::InputRequired { .. } => ("WORK_INPUT_REQUIRED", "has a question"),
                WorkStatus::Blocked { .. } => ("WORK_BLOCKED", "is blocked"),
                _ => ("WORK_REQUIRED", "is to be done"),
            };
            let suspension = Suspension::new(
                code,
                format!("the work `{}` {waits}", record.id),
                Some(transition),
            );
            return Ok(Suspension { work: Some(self.view(record)?), ..suspension }.into());
        }
        let (outputs, work_result) =
            (self.outputs(work.as_ref())?, work.as_ref().and_then(WorkRecord::result));
        let digests = match self.binding(transition) {
            Some(_) => {
                let facts =
                    Facts { outputs: &outputs, ..self.facts(&state.facets, &state.digests) };
                self.handlers.digests(id, &facts).or_hint(self.reset_hint())?
            }
            None => state.digests.clone(),
        };

        let (delegated, mut human) = (self.delegated(state), None);
        let Standing { mut held, no_provider } =
            self.standing(&delegated, state, transition).await?;
        let missing = |held: &BTreeSet<&str>| {
            authority::missing(&operator.authority, &transition.requires, held)
        };
        let lacking = missing(&held);
        if !lacking.is_empty() {
            let why = no_provider.map(|why| format!(": {why}")).unwrap_or_default();
            let reason = format!("`{id}` needs the authority {}{why}", lacking.join(", and "));
            let suspension = Suspension::new("AUTHORITY_REQUIRED", reason, Some(transition));
            held.insert(HUMAN);
            if !missing(&held).is_empty() {
                return Ok(suspension.into());
            }
            let step = Step {
                id: id.clone(),
                revision: state.revision,
                work_result,
                digests: digests.clone(),
            };
            let subject = Subject { transition: Some(step), ..self.subject()? };
            human = state.grants.find(&subject).map(|grant| grant.human.clone());
            if human.is_none() {
                return Ok(
                    Suspension { request: Some(self.ask(state, subject)?), ..suspension }.into()
                );
            }
        }
        let named = operator.authority.any_of.iter().chain(&operator.authority.all_of);
        let used = BTreeSet::from_iter(
            named.chain(&transition.requires.authorities).filter(|id| held.contains(id.as_str())),
        );
        let authorities = used.into_iter().cloned().collect();
        Ok(Decision::Prescribed(Prescription {
            transition: id.clone(),
            work_result,
            digests,
            outputs,
            authorities,
            human,
        }))
    }

    pub(super) fn delegated(&self, state: &State) -> Vec<Id> {
        let of_entry = state.grants.all().filter(|_| self.entry().delegation.is_some());
        of_entry.flat_map(|grant| grant.delegated_authorities.clone()).collect()
    }

    pub(super) async fn standing<'s>(
        &self,
        delegated: &'s [Id],
        state: &State,
        transition: &Transition,
    ) -> Result<Standing<'s>> {
        let operator = self.program().operator_of(transition);
        // Only `autonomy` can be delegated, whatever a state file says.
        let delegated =
            delegated.iter().map(Id::as_str).filter(|id| *id == super::program::AUTONOMY);
        let mut standing = Standing { held: delegated.collect(), no_provider: None };
        let named = operator.authority.any_of.iter().chain(&operator.authority.all_of);
        if !named.chain(&transition.requires.authorities).any(|id| *id == PROVIDER) {
            return Ok(standing);
        }
        if operator.capabilities.is_empty() {
            standing.no_provider =
                Some("its operator has no capability that a provider could have".to_owned());
        }
        for capability in &operator.capabilities {
            let lacks =
                self.handlers.lacks(capability, &self.facts(&state.facets, &state.digests)).await?;
            standing.no_provider =
                standing.no_provider.or(lacks.map(|why| format!("for {capability}, {why}")));
        }
        standing.held.extend(standing.no_provider.is_none().then_some(PROVIDER));
        Ok(standing)
    }

    /// `facets`, with the trusted ones as they are outside now.
    async fn observed(&self, facets: &Facets, digests: &Digests) -> Result<Facets> {
        if !self.is_bound() {
            return Ok(facets.clone());
        }
        match self.handlers.observe(&self.facts(facets, digests)).await {
            Ok(seen) => Ok(facets.clone().into_iter().chain(seen).collect()),
            Err(error) if error.status() == crate::Status::Unavailable => {
                let hint = error.hint().unwrap_or("run the same command again").to_owned();
                Err(Error::from(FlowError::Unobserved(error.to_string())).with_hint(hint))
            }
            // A refusal is an answer, which asking again would not change.
            Err(error) => Err(error),
        }
    }

    /// Verifies a transition that has been performed, and only then changes the state.
    pub(super) async fn commit(
        &self,
        state: &mut State,
        step: Prescription,
        learnt: Digests,
    ) -> Result<()> {
        let transition = self.program().transition(&step.transition).expect("it was prescribed");
        let (mut facets, mut digests) = (state.facets.clone(), step.digests);
        digests.extend(learnt);
        match (&self.program().operator_of(transition).state_effect, self.binding(transition)) {
            (_, Some(binding)) => {
                facets.extend(binding.sets.clone());
                facets = self.observed(&facets, &digests).await?;
            }
            (StateEffect::Assignments(all), None) => {
                facets.extend(all.iter().map(|it| (it.facet.clone(), it.value.0.clone())));
            }
            (StateEffect::Native(_), None) => unreachable!("only a trusted operator is native"),
        }
        if !transition.target.holds(&facets) {
            // Others have gone past it, so no replay could help. The next decision sees what they did.
            if self.binding(transition).is_some_and(|it| !it.precondition.holds(&facets)) {
                (state.digests, state.started) = (digests, None);
                return Ok(());
            }
            let wanting = transition.target.failing(&facets).join(", ");
            return Err(FlowError::Unverified(step.transition, wanting).into());
        }

        state.grants.spend();
        let mut changed = facets.clone();
        changed.retain(|id, value| state.facets.get(id) != Some(value));
        (state.facets, state.digests) = (facets, digests.clone());
        (state.started, state.uncertain) = (None, None);
        state.advance();
        state.record(Receipt {
            transition: step.transition,
            revision: state.revision,
            program: state.program,
            facets: changed,
            authorities: step.authorities,
            human: step.human,
            work_result: step.work_result,
            digests,
            at: self.clock.now(),
        });
        Ok(())
    }

    /// Nothing for an entry that anyone may start.
    fn entry_subject(&self) -> Result<Option<Subject>> {
        let entry = self.entry();
        if entry.requires.authorities.is_empty() && entry.delegation.is_none() {
            return Ok(None);
        }
        Ok(Some(Subject {
            entry_activation_authorities: entry.requires.authorities.clone(),
            delegated_authorities: entry
                .delegation
                .iter()
                .flat_map(|it| it.authorities.clone())
                .collect(),
            ..self.subject()?
        }))
    }

    fn subject(&self) -> Result<Subject> {
        let (role, identity) = self.identity()?;
        Ok(Subject {
            run_id: self.id.clone(),
            program_fingerprint: self.artifact.program_fingerprint,
            origin: self.origin.clone(),
            target: self.entry().target.clone(),
            role: role.clone(),
            human_identity_provider_fingerprint: fingerprint(identity),
            entry_activation_authorities: Vec::new(),
            delegated_authorities: Vec::new(),
            transition: None,
        })
    }

    fn ask(&self, state: &State, subject: Subject) -> Result<Request> {
        Ok(state.grants.request(subject, self.identity()?.1.clone()))
    }
}
