//! From what a source exports to a whole program: bindings and assets resolved, and defaults filled.
//!
//! The source's own parts keep their positions, so that a fault in one can be traced back to it.

use serde::Deserialize;
use serde_json::Value;

use super::{
    catalog::Catalog,
    predicate::Predicate,
    program::{
        Asset, Declarations, Entry, Evidence, Facet, Header, Operator, Output, Program, Requires,
        Target, Transition, Work,
    },
    validate::{Fault, fault},
    values::Id,
};
use crate::{
    documents::ManifestPath,
    error::{Result, listed},
};

pub(super) const INSTRUCTIONS_LIMIT: u64 = 256 << 10;
pub(super) const SCHEMA_LIMIT: u64 = 1 << 20;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum AssetKind {
    Instructions,
    Schema,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Draft {
    program: Header,
    #[serde(default)]
    declarations: Declarations,
    #[serde(default)]
    facets: Vec<Facet>,
    #[serde(default)]
    evidence: Vec<Evidence>,
    #[serde(default)]
    operators: Vec<Operator>,
    #[serde(default)]
    work: Vec<Work<ManifestPath>>,
    transitions: Vec<DraftTransition>,
    targets: Vec<Target>,
    entries: Vec<Entry>,
    #[serde(rename = "$flow")]
    _mark: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct DraftTransition {
    id: Id,
    operator: Option<Id>,
    guard: Option<Predicate>,
    target: Option<Predicate>,
    priority: u32,
    #[serde(default)]
    requires: Requires,
    work: Option<Id>,
    description: Option<String>,
    #[serde(default, rename = "$trusted")]
    is_trusted: bool,
}

pub(super) fn resolve(
    exported: Value,
    catalog: &Catalog,
    read: &mut dyn FnMut(&ManifestPath, AssetKind) -> Result<Asset>,
) -> Result<Program, Fault> {
    let draft: Draft = serde_path_to_error::deserialize(exported).map_err(|error| {
        let path = Vec::from_iter(
            error.path().iter().map(|step| step.to_string().replace(['[', ']'], "")),
        );
        // The marks are no fields that a source could write.
        let message =
            error.inner().to_string().replace(", `$flow`", "").replace(", `$trusted`", "");
        Fault { path: path.join("/"), message }
    })?;
    if let Some(at) = draft
        .operators
        .iter()
        .position(|it| it.binding.is_some() || catalog.binding(&it.id).is_some())
    {
        return fault(
            format!("operators/{at}"),
            "a trusted operator cannot be declared; use `trustedTransition`",
        );
    }
    let work = draft
        .work
        .into_iter()
        .enumerate()
        .map(|(at, work)| with_assets(work, &format!("work/{at}"), read));
    let mut program = Program {
        schema: Default::default(),
        work: work.collect::<Result<_, _>>()?,
        program: draft.program,
        declarations: draft.declarations,
        facets: draft.facets,
        evidence: draft.evidence,
        operators: draft.operators,
        transitions: Vec::new(),
        targets: draft.targets,
        entries: draft.entries,
    };
    let own_facets = Vec::from_iter(program.facets.iter().map(|facet| facet.id.clone()));
    let own_effects = program.declarations.effects.iter();
    let is_trusted =
        |effect: &Id| catalog.bindings.iter().any(|it| it.operator.effects.contains(effect));
    if let Some((at, effect)) = own_effects.enumerate().find(|(_, effect)| is_trusted(effect)) {
        return fault(
            format!("declarations/effects/{at}"),
            format!("`{effect}` is a trusted effect"),
        );
    }
    for (at, transition) in draft.transitions.into_iter().enumerate() {
        if transition.is_trusted
            && let Some(at) = own_facets.iter().position(|id| catalog.has_facet(id))
        {
            return fault(
                format!("facets/{at}/id"),
                format!("`{}` is a trusted facet", own_facets[at]),
            );
        }
        let transition = transition.resolve(&format!("transitions/{at}"), catalog, &mut program)?;
        program.transitions.push(transition);
    }
    Ok(program)
}

pub(super) fn with_assets<A: AsRef<ManifestPath>>(
    Work { id, instructions, inputs, outputs, description }: Work<A>,
    at: &str,
    read: &mut dyn FnMut(&ManifestPath, AssetKind) -> Result<Asset>,
) -> Result<Work<Asset>, Fault> {
    let mut read = |asset: A, kind, field: String| {
        read(asset.as_ref(), kind).or_else(|error| fault(format!("{at}/{field}"), error))
    };
    let instructions = read(instructions, AssetKind::Instructions, "instructions".to_owned())?;
    let outputs = outputs.into_iter().enumerate().map(|(at, output)| {
        let Output { id, path, media_type, required, max_bytes, schema, description } = output;
        let schema = schema
            .map(|it| read(it, AssetKind::Schema, format!("outputs/{at}/schema")))
            .transpose()?;
        Ok(Output { id, path, media_type, required, max_bytes, schema, description })
    });
    Ok(Work { id, instructions, inputs, outputs: outputs.collect::<Result<_, _>>()?, description })
}

impl AsRef<ManifestPath> for ManifestPath {
    fn as_ref(&self) -> &Self {
        self
    }
}

impl AsRef<ManifestPath> for Asset {
    fn as_ref(&self) -> &ManifestPath {
        &self.path
    }
}

impl DraftTransition {
    /// A trusted one brings its operator, facets and declarations into `program`.
    fn resolve(
        self,
        at: &str,
        catalog: &Catalog,
        program: &mut Program,
    ) -> Result<Transition, Fault> {
        let Self { id, operator, guard, target, priority, requires, work, description, is_trusted } =
            self;
        let (operator, guard, target) = match (catalog.binding(&id), operator, target) {
            (None, ..) if is_trusted => {
                let known = listed(catalog.bindings.iter().map(|it| &it.operator.id));
                return fault(
                    format!("{at}/id"),
                    format!("there is no trusted `{id}`; there are: {known}"),
                );
            }
            (Some(binding), None, None) if is_trusted => {
                let (operator, declared) = (catalog.operator(binding), &mut program.declarations);
                add(&mut declared.capabilities, &operator.capabilities);
                add(
                    &mut declared.authorities,
                    &[&operator.authority.any_of[..], &operator.authority.all_of].concat(),
                );
                add(&mut declared.effects, &operator.effects);
                add(&mut declared.verifiers, operator.verifier.as_slice());
                add(&mut program.facets, &binding.facets);
                add(&mut program.operators, &[operator]);
                let guard = guard.into_iter().chain([binding.precondition.clone()]).collect();
                (id.clone(), Predicate::All(guard), binding.postcondition.clone())
            }
            (Some(_), operator, _) if is_trusted => {
                let field = if operator.is_some() { "operator" } else { "target" };
                return fault(
                    format!("{at}/{field}"),
                    format!("the {field} of a trusted transition is fixed"),
                );
            }
            (Some(_), ..) => {
                return fault(
                    format!("{at}/id"),
                    format!("`{id}` is trusted; use `trustedTransition`"),
                );
            }
            (None, Some(operator), Some(target)) => {
                (operator, guard.unwrap_or(Predicate::True(true)), target)
            }
            (None, ..) => return fault(at, "a transition needs an `operator` and a `target`"),
        };
        Ok(Transition { id, operator, guard, target, priority, requires, work, description })
    }
}

fn add<T: Clone + PartialEq>(set: &mut Vec<T>, more: &[T]) {
    for item in more {
        if !set.contains(item) {
            set.push(item.clone());
        }
    }
}
