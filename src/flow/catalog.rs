//! What the kernel is told of trusted operators: their fixed terms, and who carries them out.

use std::collections::BTreeMap;

use async_trait::async_trait;
use serde::Serialize;

use super::{
    fingerprint,
    predicate::{Facets, Predicate},
    program::{BindingRef, Facet, Operator, Program},
    values::Id,
};
use crate::error::Result;

/// The digests that a run acts on, by name. An approval covers them.
pub(super) type Digests = BTreeMap<String, String>;

/// The operators of one importable module.
pub(super) struct Catalog {
    pub(super) module: &'static str,
    pub(super) bindings: Vec<Binding>,
}

/// One trusted operator, and the transition of the same id. All of it is under its fingerprint.
#[derive(Serialize)]
pub(super) struct Binding {
    /// Raised when its handler comes to mean something else.
    pub(super) version: u32,
    /// Without its `binding`.
    pub(super) operator: Operator,
    pub(super) precondition: Predicate,
    pub(super) postcondition: Predicate,
    pub(super) facets: Vec<Facet>,
    /// Those that it sets by having been performed. An observer has the last word.
    pub(super) sets: Facets,
    /// The entry inputs that it reads.
    pub(super) inputs: Vec<Id>,
    /// The output that its transition's work must have.
    pub(super) output: Option<Id>,
    /// For one that is unsafe to repeat: what shows that an uncertain attempt arrived.
    pub(super) settled_by: Option<Predicate>,
}

impl Catalog {
    pub(super) fn binding(&self, id: &Id) -> Option<&Binding> {
        self.bindings.iter().find(|binding| binding.operator.id == *id)
    }

    /// As it stands in a program.
    pub(super) fn operator(&self, binding: &Binding) -> Operator {
        let reference = format!("{}#{}", self.module, binding.operator.id);
        let bound =
            BindingRef { reference, version: binding.version, fingerprint: fingerprint(binding) };
        Operator { binding: Some(bound), ..binding.operator.clone() }
    }

    pub(super) fn has_facet(&self, id: &Id) -> bool {
        self.bindings.iter().flat_map(|it| &it.facets).any(|facet| facet.id == *id)
    }
}

/// What a handler may know of a run.
pub(crate) struct Facts<'a> {
    pub(super) program: &'a Program,
    pub(super) inputs: &'a BTreeMap<Id, String>,
    /// As the run last knew them.
    pub(super) facets: &'a Facets,
    pub(super) digests: &'a Digests,
    /// The sealed outputs of the transition's work.
    pub(super) outputs: &'a BTreeMap<Id, Vec<u8>>,
}

#[async_trait(?Send)]
pub(crate) trait Handlers {
    /// The facets that are read from outside. It changes nothing.
    async fn observe(&self, facts: &Facts<'_>) -> Result<Facets>;

    /// Why there is no live credential for a capability, if there is none.
    async fn lacks(&self, capability: &Id, facts: &Facts<'_>) -> Result<Option<String>>;

    /// Those of `facts`, and whatever more the operator would act on.
    fn digests(&self, operator: &Id, facts: &Facts<'_>) -> Result<Digests>;

    /// Gives the digests that it has learnt. Every replay of a step has the same `occasion`. Where
    /// a replay could repeat an unsafe effect, it fails with the code `EFFECT_UNCERTAIN` instead.
    async fn perform(&self, operator: &Id, occasion: &str, facts: &Facts<'_>) -> Result<Digests>;
}
