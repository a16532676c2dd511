//! The rules of a program. They are checked when it is compiled, and again each time it is loaded.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Display,
};

use super::{
    catalog::{Binding, Catalog},
    predicate::Predicate,
    program::{
        AUTONOMY, Asset, Entry, Facet, FacetKind, HUMAN, MediaType, Operator, Program, StateEffect,
        Transition, Work,
    },
    values::{Id, Scalar},
};
use crate::error::listed;

const LARGEST_OUTPUT: u64 = 16 << 20;
/// Of each kind. It keeps every look-up quick.
const MAX_PARTS: usize = 1000;

/// What is wrong, and at which path of the program.
pub(super) struct Fault {
    pub(super) path: String,
    pub(super) message: String,
}

type Checked = Result<(), Fault>;

pub(super) fn fault<T>(path: impl ToString, message: impl ToString) -> Result<T, Fault> {
    Err(Fault { path: path.to_string(), message: message.to_string() })
}

/// Requires that no value occurs twice. `field` leads from an item to its value.
fn distinct<T: Ord + Display>(
    path: &str,
    field: &str,
    values: impl IntoIterator<Item = T>,
) -> Result<BTreeSet<T>, Fault> {
    let mut seen = BTreeSet::new();
    for (at, value) in values.into_iter().enumerate() {
        if at == MAX_PARTS {
            return fault(
                format!("{path}/{at}"),
                format!("there can be at most {MAX_PARTS} of these"),
            );
        } else if let Some(twice) = seen.replace(value) {
            return fault(format!("{path}/{at}{field}"), format!("`{twice}` is declared twice"));
        }
    }
    Ok(seen)
}

/// The ids of one kind of part.
struct Known<'a> {
    kind: &'static str,
    ids: BTreeSet<&'a Id>,
}

impl<'a> Known<'a> {
    fn new(
        kind: &'static str,
        path: &str,
        ids: impl IntoIterator<Item = &'a Id>,
    ) -> Result<Self, Fault> {
        Ok(Self { kind, ids: distinct(path, "/id", ids)? })
    }

    fn has(&self, path: impl Display, id: &Id) -> Checked {
        match self.ids.contains(id) {
            true => Ok(()),
            false => fault(
                path,
                format!(
                    "the {} `{id}` is not declared; these are: {}",
                    self.kind,
                    listed(&self.ids)
                ),
            ),
        }
    }

    fn has_all(&self, path: &str, ids: &[Id]) -> Checked {
        distinct(path, "", ids)?;
        ids.iter().enumerate().try_for_each(|(at, id)| self.has(format_args!("{path}/{at}"), id))
    }
}

struct Validator<'a> {
    program: &'a Program,
    catalog: &'a Catalog,
    /// Whether it uses any trusted operator, and so has their facets.
    is_bound: bool,
    facets: Known<'a>,
    facet_by_id: BTreeMap<&'a Id, &'a Facet>,
    capabilities: Known<'a>,
    authorities: Known<'a>,
    effects: Known<'a>,
    verifiers: Known<'a>,
    operators: Known<'a>,
    work: Known<'a>,
    transitions: Known<'a>,
    targets: Known<'a>,
}

pub(super) fn validate(program: &Program, catalog: &Catalog) -> Checked {
    let Program {
        declarations: declared,
        facets,
        evidence,
        operators,
        work,
        transitions,
        targets,
        entries,
        ..
    } = program;
    let it = Validator {
        program,
        catalog,
        is_bound: operators.iter().any(|it| it.binding.is_some()),
        facets: Known::new("facet", "facets", facets.iter().map(|it| &it.id))?,
        facet_by_id: facets.iter().map(|it| (&it.id, it)).collect(),
        capabilities: Known::new(
            "capability",
            "declarations/capabilities",
            &declared.capabilities,
        )?,
        authorities: Known::new("authority", "declarations/authorities", &declared.authorities)?,
        effects: Known::new("effect", "declarations/effects", &declared.effects)?,
        verifiers: Known::new("verifier", "declarations/verifiers", &declared.verifiers)?,
        transitions: Known::new("transition", "transitions", transitions.iter().map(|it| &it.id))?,
        operators: Known::new("operator", "operators", operators.iter().map(|it| &it.id))?,
        work: Known::new("work", "work", work.iter().map(|it| &it.id))?,
        targets: Known::new("target", "targets", targets.iter().map(|it| &it.id))?,
    };
    distinct("evidence", "/id", evidence.iter().map(|it| &it.id))?;
    distinct("entries", "/id", entries.iter().map(|it| &it.id))?;
    distinct("transitions", "/priority", transitions.iter().map(|it| it.priority))?;
    if entries.is_empty() {
        return fault("entries", "a flow needs an entry");
    }
    each("facets", facets, check_facet)?;
    each("evidence", evidence, |at, part| {
        it.facets.has(format_args!("{at}/subject"), &part.subject)
    })?;
    each("operators", operators, |at, part| it.operator(at, part))?;
    each("transitions", transitions, |at, part| it.transition(at, part))?;
    each("work", work, |at, part| it.work(at, part))?;
    each("targets", targets, |at, part| it.predicate(&format!("{at}/predicate"), &part.predicate))?;
    each("entries", entries, |at, part| it.entry(at, part))?;

    let by_operators =
        operators.iter().flat_map(|it| it.authority.any_of.iter().chain(&it.authority.all_of));
    let mut asked = by_operators.chain(transitions.iter().flat_map(|it| &it.requires.authorities));
    let by_entry =
        entries.iter().any(|it| !it.requires.authorities.is_empty() || it.delegation.is_some());
    if program.program.human_identity.is_none() && (by_entry || asked.any(|id| *id == HUMAN)) {
        return fault(
            "program",
            "a person may have to sign off, so it needs `human_identity`, their role",
        );
    }
    Ok(())
}

fn each<T>(path: &str, parts: &[T], mut check: impl FnMut(&str, &T) -> Checked) -> Checked {
    parts.iter().enumerate().try_for_each(|(at, part)| check(&format!("{path}/{at}"), part))
}

fn check_facet(at: &str, facet: &Facet) -> Checked {
    distinct(&format!("{at}/values"), "", &facet.values)?;
    match (facet.kind, facet.values.is_empty()) {
        (FacetKind::Enum, true) => fault(at, "an `enum` needs `values`"),
        (FacetKind::String | FacetKind::Boolean, false) => {
            fault(format!("{at}/values"), "only an `enum` has `values`")
        }
        _ => Ok(()),
    }
}

impl Validator<'_> {
    fn value(&self, at: &str, facet: &Id, Scalar(value): &Scalar) -> Checked {
        let facet = self.facet_by_id[facet];
        let allowed = match facet.kind {
            FacetKind::String => return Ok(()),
            FacetKind::Boolean => &["false", "true"].map(str::to_owned)[..],
            FacetKind::Enum => &facet.values,
        };
        match allowed.contains(value) {
            true => Ok(()),
            false => fault(
                at,
                format!("`{}` is never `{value:.80}`; it is one of: {}", facet.id, listed(allowed)),
            ),
        }
    }

    fn predicate(&self, at: &str, predicate: &Predicate) -> Checked {
        match predicate {
            Predicate::True(true) => Ok(()),
            Predicate::True(false) => fault(at, "write `not(always())` for what never holds"),
            Predicate::All(parts) | Predicate::Any(parts) if parts.is_empty() => {
                fault(at, "it needs a predicate")
            }
            Predicate::All(parts) => {
                each(&format!("{at}/all"), parts, |at, part| self.predicate(at, part))
            }
            Predicate::Any(parts) => {
                each(&format!("{at}/any"), parts, |at, part| self.predicate(at, part))
            }
            Predicate::Not(inner) => self.predicate(&format!("{at}/not"), inner),
            Predicate::Fact { facet, values } => {
                self.facets.has(format_args!("{at}/fact/facet"), facet)?;
                each(&format!("{at}/fact/values"), values, |at, value| self.value(at, facet, value))
            }
        }
    }

    fn operator(&self, at: &str, operator: &Operator) -> Checked {
        let Operator { id, capabilities, authority, effects, verifier, recovery, .. } = operator;
        self.capabilities.has_all(&format!("{at}/capabilities"), capabilities)?;
        self.authorities.has_all(&format!("{at}/authority/any_of"), &authority.any_of)?;
        self.authorities.has_all(&format!("{at}/authority/all_of"), &authority.all_of)?;
        self.effects.has_all(&format!("{at}/effects"), effects)?;
        verifier.iter().try_for_each(|id| self.verifiers.has(format_args!("{at}/verifier"), id))?;
        recovery
            .iter()
            .try_for_each(|id| self.transitions.has(format_args!("{at}/recovery"), id))?;
        if !effects.is_empty() && recovery.is_none() {
            return fault(at, format!("`{id}` has effects, so it needs a `recovery`"));
        }
        match (self.catalog.binding(id), &operator.state_effect) {
            (Some(binding), _) => {
                let has_facets = binding
                    .facets
                    .iter()
                    .all(|facet| self.facet_by_id.get(&facet.id) == Some(&facet));
                match has_facets && *operator == self.catalog.operator(binding) {
                    true => Ok(()),
                    false => {
                        fault(at, format!("`{id}` is not the trusted operator of this lexops"))
                    }
                }
            }
            (None, StateEffect::Assignments(assignments)) if operator.binding.is_none() => {
                let is_trusted = |effect: &&Id| {
                    self.catalog.bindings.iter().any(|it| it.operator.effects.contains(effect))
                };
                if let Some(effect) = effects.iter().find(is_trusted) {
                    return fault(
                        format!("{at}/effects"),
                        format!("`{effect}` is a trusted effect"),
                    );
                }
                let at = format!("{at}/state_effect/assignments");
                distinct(&at, "/facet", assignments.iter().map(|it| &it.facet))?;
                each(&at, assignments, |at, it| {
                    self.facets.has(format_args!("{at}/facet"), &it.facet)?;
                    if self.is_bound && self.catalog.has_facet(&it.facet) {
                        return fault(
                            format!("{at}/facet"),
                            format!("`{}` is trusted, and cannot be assigned", it.facet),
                        );
                    }
                    self.value(&format!("{at}/value"), &it.facet, &it.value)
                })
            }
            (None, _) => fault(format!("{at}/state_effect"), "only a trusted operator is native"),
        }
    }

    fn transition(&self, at: &str, transition: &Transition) -> Checked {
        let Transition { id, operator, guard, target, requires, .. } = transition;
        if transition.priority == 0 {
            return fault(format!("{at}/priority"), "a priority is at least 1");
        }
        if id != operator && [id, operator].iter().any(|id| self.catalog.binding(id).is_some()) {
            return fault(
                format!("{at}/operator"),
                "a trusted operator is used only by `trustedTransition`",
            );
        }
        self.operators.has(format_args!("{at}/operator"), operator)?;
        self.authorities.has_all(&format!("{at}/requires/authorities"), &requires.authorities)?;
        transition.work.iter().try_for_each(|id| self.work.has(format_args!("{at}/work"), id))?;
        self.predicate(&format!("{at}/target"), target)?;
        match self.catalog.binding(id) {
            Some(binding) => self.trusted(at, transition, binding),
            None => self.predicate(&format!("{at}/guard"), guard),
        }
    }

    /// Whatever else its guard says, the precondition is one of the things that must all hold.
    fn trusted(&self, at: &str, transition: &Transition, binding: &Binding) -> Checked {
        let id = &transition.id;
        // The two kinds of release give one facet different meanings. Their inputs tell them apart.
        let mut others =
            self.program.operators.iter().filter_map(|it| self.catalog.binding(&it.id));
        if let Some(other) = others.find(|other| other.inputs != binding.inputs) {
            return fault(
                at,
                format!("`{id}` and `{}` are for different kinds of release", other.operator.id),
            );
        }
        match &transition.guard {
            Predicate::All(parts)
                if parts.contains(&binding.precondition)
                    && transition.target == binding.postcondition =>
            {
                parts.iter().try_for_each(|part| self.predicate(&format!("{at}/guard"), part))?;
            }
            _ => return fault(at, format!("`{id}` lacks its precondition or its postcondition")),
        }
        let Some(needed) = &binding.output else { return Ok(()) };
        let mut outputs =
            self.program.work_of(transition).into_iter().flat_map(|work| &work.outputs);
        match outputs.any(|it| it.id == *needed && it.required && it.media_type == MediaType::Json)
        {
            true => Ok(()),
            false => fault(
                format!("{at}/work"),
                format!("`{id}` needs work with a required JSON output `{needed}`"),
            ),
        }
    }

    fn work(&self, at: &str, Work { id, inputs, outputs, .. }: &Work<Asset>) -> Checked {
        if !self.program.transitions.iter().any(|it| it.work.as_ref() == Some(id)) {
            return fault(format!("{at}/id"), format!("no transition uses the work `{id}`"));
        } else if outputs.is_empty() {
            return fault(format!("{at}/outputs"), "work needs an output");
        }
        distinct(&format!("{at}/inputs"), "", inputs)?;
        let at = format!("{at}/outputs");
        distinct(&at, "/id", outputs.iter().map(|it| &it.id))?;
        distinct(&at, "/path", outputs.iter().map(|it| it.path.as_str().to_lowercase()))?;
        each(&at, outputs, |at, output| {
            if !(1..=LARGEST_OUTPUT).contains(&output.max_bytes) {
                fault(
                    format!("{at}/max_bytes"),
                    format!("`max_bytes` is from 1 to {LARGEST_OUTPUT}"),
                )
            } else if output.schema.is_some() && output.media_type != MediaType::Json {
                fault(format!("{at}/schema"), "only `application/json` can have a schema")
            } else {
                Ok(())
            }
        })
    }

    fn entry(&self, at: &str, entry: &Entry) -> Checked {
        self.targets.has(format_args!("{at}/target"), &entry.target)?;
        let inputs = distinct(&format!("{at}/inputs"), "", &entry.inputs)?;
        if !matches!(&entry.requires.authorities[..], [] | [_])
            || entry.requires.authorities.iter().any(|id| *id != HUMAN)
        {
            return fault(
                format!("{at}/requires/authorities"),
                "an entry can require only `human`",
            );
        }
        if entry.delegation.as_ref().is_some_and(|it| it.authorities != [AUTONOMY]) {
            return fault(format!("{at}/delegation"), "only `autonomy` can be delegated");
        }
        // The kernel may select any transition, whichever entry the run began at.
        let of_work = self.program.work.iter().map(|work| (&work.id, &work.inputs));
        let bound = self
            .program
            .operators
            .iter()
            .filter_map(|it| Some((&it.id, &self.catalog.binding(&it.id)?.inputs)));
        for (user, needed) in of_work.chain(bound) {
            if let Some(input) = needed.iter().find(|input| !inputs.contains(input)) {
                return fault(
                    format!("{at}/inputs"),
                    format!("`{user}` needs the input `{input}`, which this entry lacks"),
                );
            }
        }
        Ok(())
    }
}
