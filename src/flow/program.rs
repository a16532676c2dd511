//! `lexops-flow/1`, the program that a flow is compiled to.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    fingerprint,
    predicate::Predicate,
    values::{Id, Scalar},
};
use crate::documents::{ManifestPath, Sha256, constant};

constant!(pub(super) ProgramSchema = "lexops-flow/1");

pub(super) const HUMAN: &str = "human";
pub(super) const AUTONOMY: &str = "autonomy";
pub(super) const PROVIDER: &str = "external-provider";

/// A compiled flow. Its parts are sorted by id, and its sets by value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Program {
    pub(super) schema: ProgramSchema,
    pub(super) program: Header,
    pub(super) declarations: Declarations,
    pub(super) facets: Vec<Facet>,
    pub(super) evidence: Vec<Evidence>,
    pub(super) operators: Vec<Operator>,
    pub(super) work: Vec<Work<Asset>>,
    pub(super) transitions: Vec<Transition>,
    pub(super) targets: Vec<Target>,
    pub(super) entries: Vec<Entry>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Header {
    pub(super) id: Id,
    pub(super) version: String,
    /// The role under `[flows.identity]` whose holder approves.
    pub(super) human_identity: Option<Id>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) description: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub(super) struct Declarations {
    pub(super) capabilities: Vec<Id>,
    pub(super) authorities: Vec<Id>,
    pub(super) effects: Vec<Id>,
    pub(super) verifiers: Vec<Id>,
}

/// One variable of a run. It starts unset.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Facet {
    pub(super) id: Id,
    pub(super) kind: FacetKind,
    /// Those of an `enum`.
    #[serde(default)]
    pub(super) values: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) description: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum FacetKind {
    Enum,
    String,
    Boolean,
}

/// What `explain` cites for a facet.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Evidence {
    pub(super) id: Id,
    pub(super) subject: Id,
    pub(super) kind: EvidenceKind,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) description: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(super) enum EvidenceKind {
    Receipt,
    WorkResult,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Operator {
    pub(super) id: Id,
    #[serde(default)]
    pub(super) capabilities: Vec<Id>,
    #[serde(default)]
    pub(super) authority: Authority,
    #[serde(default)]
    pub(super) effects: Vec<Id>,
    pub(super) verifier: Option<Id>,
    /// The transition to take when this one started and did not commit.
    pub(super) recovery: Option<Id>,
    pub(super) state_effect: StateEffect,
    /// Only a trusted operator has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) binding: Option<BindingRef>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) description: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub(super) struct Authority {
    pub(super) any_of: Vec<Id>,
    pub(super) all_of: Vec<Id>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum StateEffect {
    /// Sets the flow's own facets.
    Assignments(Vec<Assignment>),
    /// Calls this handler of lexops.
    Native(Id),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Assignment {
    pub(super) facet: Id,
    pub(super) value: Scalar,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct BindingRef {
    pub(super) reference: String,
    pub(super) version: u32,
    pub(super) fingerprint: Sha256,
}

/// Something that a person or an agent does in the foreground. A source names each asset by its path.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Work")]
pub(super) struct Work<A> {
    pub(super) id: Id,
    pub(super) instructions: A,
    #[serde(default)]
    pub(super) inputs: Vec<Id>,
    pub(super) outputs: Vec<Output<A>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) description: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Output")]
pub(super) struct Output<A> {
    pub(super) id: Id,
    /// Under the request's own folder.
    pub(super) path: ManifestPath,
    pub(super) media_type: MediaType,
    #[serde(default = "yes")]
    pub(super) required: bool,
    #[serde(default = "one_mib")]
    pub(super) max_bytes: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) schema: Option<A>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) description: Option<String>,
}

fn yes() -> bool {
    true
}

fn one_mib() -> u64 {
    1 << 20
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(super) enum MediaType {
    #[serde(rename = "text/plain")]
    Text,
    #[serde(rename = "text/markdown")]
    Markdown,
    #[serde(rename = "application/json")]
    Json,
}

/// A text file of the repository. Its digest is that of its text in UTF-8, with LF.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Asset {
    pub(super) path: ManifestPath,
    pub(super) sha256: Sha256,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Transition {
    pub(super) id: Id,
    pub(super) operator: Id,
    pub(super) guard: Predicate,
    /// What must hold once it has been performed.
    pub(super) target: Predicate,
    /// The lowest goes first.
    pub(super) priority: u32,
    pub(super) requires: Requires,
    pub(super) work: Option<Id>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) description: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub(super) struct Requires {
    pub(super) authorities: Vec<Id>,
}

/// A state that ends a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Target {
    pub(super) id: Id,
    pub(super) predicate: Predicate,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) description: Option<String>,
}

/// A way to start a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Entry {
    pub(super) id: Id,
    pub(super) target: Id,
    #[serde(default)]
    pub(super) inputs: Vec<Id>,
    #[serde(default)]
    pub(super) requires: Requires,
    pub(super) delegation: Option<Delegation>,
    #[serde(default)]
    pub(super) diagnostics: Diagnostics,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) description: Option<String>,
}

/// What one approval hands to a whole run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Delegation {
    pub(super) authorities: Vec<Id>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub(super) struct Diagnostics {
    pub(super) explain_on_suspend: bool,
}

/// Each look-up is of a reference that validation has checked.
impl Program {
    pub(crate) fn id(&self) -> &Id {
        &self.program.id
    }

    pub(super) fn transition(&self, id: &Id) -> Option<&Transition> {
        self.transitions.iter().find(|it| it.id == *id)
    }

    pub(super) fn operator_of(&self, transition: &Transition) -> &Operator {
        self.operators.iter().find(|it| it.id == transition.operator).expect("it is declared")
    }

    pub(super) fn work_of(&self, transition: &Transition) -> Option<&Work<Asset>> {
        self.work.iter().find(|it| Some(&it.id) == transition.work.as_ref())
    }

    pub(super) fn target_of(&self, entry: &Entry) -> &Target {
        self.targets.iter().find(|it| it.id == entry.target).expect("it is declared")
    }

    pub(super) fn by_priority(&self) -> Vec<&Transition> {
        let mut transitions = Vec::from_iter(&self.transitions);
        transitions.sort_by_key(|it| it.priority);
        transitions
    }

    /// Of all that decides what a run does, which descriptions and diagnostics do not.
    pub(super) fn fingerprint(&self) -> Sha256 {
        fn strip(value: &mut Value) {
            match value {
                Value::Object(members) => {
                    members.retain(|key, _| key != "description" && key != "diagnostics");
                    members.values_mut().for_each(strip);
                }
                Value::Array(items) => items.iter_mut().for_each(strip),
                _ => {}
            }
        }
        let mut value = serde_json::json!(self);
        strip(&mut value);
        fingerprint(&value)
    }

    /// Puts it in the one order that is fingerprinted.
    pub(super) fn sort(&mut self) {
        let Declarations { capabilities, authorities, effects, verifiers } = &mut self.declarations;
        let mut sets = vec![capabilities, authorities, effects, verifiers];
        self.facets.sort_by(|left, right| left.id.cmp(&right.id));
        self.facets.iter_mut().for_each(|facet| facet.values.sort());
        self.evidence.sort_by(|left, right| left.id.cmp(&right.id));
        self.operators.sort_by(|left, right| left.id.cmp(&right.id));
        for Operator { capabilities, authority, effects, state_effect, .. } in &mut self.operators {
            sets.extend([capabilities, effects, &mut authority.any_of, &mut authority.all_of]);
            if let StateEffect::Assignments(assignments) = state_effect {
                assignments.sort_by(|left, right| left.facet.cmp(&right.facet));
            }
        }
        self.work.sort_by(|left, right| left.id.cmp(&right.id));
        for Work { inputs, outputs, .. } in &mut self.work {
            sets.push(inputs);
            outputs.sort_by(|left, right| left.id.cmp(&right.id));
        }
        self.transitions.sort_by(|left, right| left.id.cmp(&right.id));
        for Transition { guard, target, requires, .. } in &mut self.transitions {
            sets.push(&mut requires.authorities);
            guard.sort();
            target.sort();
        }
        self.targets.sort_by(|left, right| left.id.cmp(&right.id));
        self.targets.iter_mut().for_each(|target| target.predicate.sort());
        self.entries.sort_by(|left, right| left.id.cmp(&right.id));
        sets.extend(self.entries.iter_mut().map(|entry| &mut entry.inputs));
        sets.into_iter().for_each(|set| set.sort());
    }
}
