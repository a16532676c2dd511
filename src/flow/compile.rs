//! Compiling: everything is rendered first, and each artifact is renamed into place last.

use std::{collections::BTreeSet, path::Path};

use serde::Serialize;
use serde_json::Value;

use super::{
    FOLDER, FlowError, Flows,
    artifact::{self, Rendered, drift, path_of},
    frontend::{FlowFile, IR_LIMIT, SOURCE_LIMIT},
    inputs::{Inputs, read_text},
    program::{Asset, Program},
    projection, release,
    resolve::{AssetKind, resolve},
    state,
    validate::{Fault, fault, validate},
    values::Id,
    work,
};
use crate::{
    documents::{ManifestPath, Sha256},
    error::Result,
    system::disk,
};

#[derive(Serialize)]
pub(crate) struct Compiled {
    pub(crate) flow: Id,
    pub(crate) source: ManifestPath,
    pub(crate) artifact: ManifestPath,
    pub(crate) program_fingerprint: Sha256,
    pub(crate) projections: Vec<ManifestPath>,
}

/// All that a compilation is going to do.
pub(super) struct Plan<'a> {
    flows: &'a Flows,
    inputs: Inputs<'a>,
    rendered: Vec<Rendered>,
    /// Generated files that nothing asks for any more. Artifacts come last.
    obsolete: Vec<ManifestPath>,
}

/// As much of an existing artifact as can be read. It may be damaged, or of another version.
struct Previous {
    id: Id,
    source: Option<ManifestPath>,
    projections: Vec<ManifestPath>,
}

fn program_of(
    source: &FlowFile,
    read: &mut dyn FnMut(&ManifestPath, AssetKind) -> Result<Asset>,
) -> Result<Program> {
    let (exported, catalog) = (source.read()?, &*release::CATALOG);
    let program = resolve(exported.to_value(), catalog, read).and_then(|program| {
        validate(&program, catalog)?;
        let mut names = BTreeSet::new();
        match program
            .entries
            .iter()
            .position(|it| !names.insert(projection::name(program.id(), &it.id)))
        {
            Some(at) => fault(
                format!("entries/{at}/id"),
                "its skill would have the name of another entry's",
            ),
            None => Ok(program),
        }
    });
    let mut program = program.map_err(|Fault { path, message }| {
        source.error(exported.locate(&path, message.starts_with("unknown field")), &message)
    })?;
    program.sort();
    Ok(program)
}

impl Flows {
    /// Gives what was compiled, and the files that changed.
    pub(crate) fn compile(&self, only: Option<&Path>) -> Result<(Vec<Compiled>, Vec<String>)> {
        let _lock = disk::Lock::take(&self.root.join(state::FOLDER).join("compile.lock"))?;
        let plan = self.plan(only)?;
        let mut changed = plan.write_projections()?;
        changed.extend(plan.write_artifacts()?);
        Ok((plan.describe(), changed))
    }

    /// Compiles in memory, and requires that no file would change.
    pub(crate) fn check(&self, only: Option<&Path>) -> Result<Vec<Compiled>> {
        let plan = self.plan(only)?;
        plan.rendered.iter().try_for_each(|rendered| self.require_current(rendered))?;
        match plan.obsolete.last() {
            Some(path) => Err(FlowError::Drift(format!("no flow gives {path} any more")).into()),
            None => Ok(plan.describe()),
        }
    }

    pub(super) fn plan(&self, only: Option<&Path>) -> Result<Plan<'_>> {
        let previous =
            self.compiled()?.into_iter().map(|id| self.previous(id)).collect::<Result<Vec<_>>>()?;
        let previous = Vec::from_iter(previous.into_iter().flatten());
        let exists = |path: &&ManifestPath| self.root.join(path.as_str()).exists();
        let sources: BTreeSet<ManifestPath> = match only {
            Some(path) => [self.inside(path)?].into(),
            None => {
                let here = self
                    .files(".flow.ts")?
                    .into_iter()
                    .map(|name| format!("{FOLDER}/{name}").parse());
                let elsewhere = previous.iter().filter_map(|it| it.source.as_ref()).filter(exists);
                here.chain(elsewhere.cloned().map(Ok)).collect::<Result<_>>()?
            }
        };
        if sources.is_empty() && previous.is_empty() {
            return Err(FlowError::NoSource.into());
        }

        let mut plan = Plan {
            flows: self,
            inputs: Inputs::new(&self.root),
            rendered: Vec::new(),
            obsolete: Vec::new(),
        };
        for path in &sources {
            let rendered = self.compile_one(path, &mut plan.inputs)?;
            let id = rendered.artifact.program.id();
            let now =
                plan.rendered.iter().map(|it| (it.artifact.program.id(), &it.artifact.source.path));
            let untouched =
                previous.iter().filter_map(|it| Some((&it.id, it.source.as_ref().filter(exists)?)));
            let mut taken = now.chain(untouched.filter(|(_, source)| !sources.contains(source)));
            if let Some((_, other)) = taken.find(|(other, _)| *other == id) {
                return Err(FlowError::Invalid(format!(
                    "{path} and {other} both declare the flow `{id}`"
                ))
                .into());
            }
            if let Some(shared) = rendered.projections.keys().find(|it| plan.projects(it)) {
                return Err(FlowError::Invalid(format!(
                    "{path} and another flow both give {shared}"
                ))
                .into());
            }
            plan.rendered.push(rendered);
        }
        for old in &previous {
            let is_kept = plan.rendered.iter().any(|it| *it.artifact.program.id() == old.id);
            if is_kept
                || only.is_none()
                || old.source.as_ref().is_some_and(|source| sources.contains(source))
            {
                let unwanted = old
                    .projections
                    .iter()
                    .filter(|it| !plan.projects(it) && self.is_generated(it, &old.id));
                let unwanted =
                    Vec::from_iter(unwanted.cloned().chain((!is_kept).then(|| path_of(&old.id))));
                plan.obsolete.extend(unwanted);
            }
        }
        Ok(plan)
    }

    fn compile_one(&self, path: &ManifestPath, inputs: &mut Inputs) -> Result<Rendered> {
        let (source, text) = inputs.read(path, SOURCE_LIMIT)?;
        let mut read = |path: &ManifestPath, kind| {
            inputs.asset(path, kind, |text| match kind {
                AssetKind::Schema => work::validator(path, text).map(drop),
                AssetKind::Instructions => Ok(()),
            })
        };
        let program = program_of(&FlowFile { path: path.as_str(), text: &text }, &mut read)?;
        self.render(program, source, inputs)
    }

    /// Nothing when the file is not an artifact at all.
    fn previous(&self, id: Id) -> Result<Option<Previous>> {
        let text =
            read_text(&self.root, &path_of(&id), IR_LIMIT).map_err(drift)?.unwrap_or_default();
        let value: Value = serde_json::from_str(&text).unwrap_or_default();
        let path = |file: &Value| file["path"].as_str()?.parse().ok();
        let projections =
            value["projections"].as_array().into_iter().flatten().filter_map(path).collect();
        Ok(text.contains(artifact::SCHEMA).then(|| Previous {
            id,
            source: path(&value["source"]),
            projections,
        }))
    }

    fn is_generated(&self, path: &ManifestPath, by: &Id) -> bool {
        let text = read_text(&self.root, path, IR_LIMIT)
            .ok()
            .flatten()
            .filter(|_| path.as_str().ends_with("/SKILL.md"));
        text.is_some_and(|text| text.lines().any(|line| line == projection::marker(by)))
    }

    /// A path as it was typed, from the root.
    pub(crate) fn inside(&self, path: &Path) -> Result<ManifestPath> {
        let whole =
            fs_err::canonicalize(disk::parent(path))?.join(path.file_name().unwrap_or_default());
        let outside = || {
            FlowError::Usage(format!("{} is not inside {}", path.display(), self.root.display()))
        };
        ManifestPath::normalize(
            &whole.strip_prefix(&self.root).map_err(|_| outside())?.to_string_lossy(),
        )
    }
}

impl Plan<'_> {
    fn projects(&self, path: &ManifestPath) -> bool {
        self.rendered.iter().any(|it| it.projections.contains_key(path))
    }

    /// Checks all that could refuse, and only then writes. Gives the files that changed.
    pub(super) fn write_projections(&self) -> Result<Vec<String>> {
        let (flows, root) = (self.flows, &self.flows.root);
        self.inputs.require_unchanged()?;
        let (configuration, digest) = flows.configuration;
        if Sha256::of(&fs_err::read(root.join(configuration))?) != digest {
            return Err(FlowError::InputChanged(configuration.to_owned()).into());
        }
        for Rendered { artifact, projections, .. } in &self.rendered {
            let (id, own) = (artifact.program.id(), path_of(artifact.program.id()));
            let exists =
                |path: &ManifestPath| read_text(root, path, IR_LIMIT).map(|text| text.is_some());
            if exists(&own)? && flows.previous(id.clone())?.is_none() {
                return Err(FlowError::Foreign(own.to_string()).into());
            }
            for path in projections.keys() {
                if exists(path)? && !flows.is_generated(path, id) {
                    return Err(FlowError::Foreign(path.to_string()).into());
                }
            }
        }

        let mut changed = Vec::new();
        for (path, text) in self.rendered.iter().flat_map(|it| &it.projections) {
            changed.extend(self.write(path, text)?);
        }
        for path in &self.obsolete {
            let file = root.join(path.as_str());
            fs_err::remove_file(&file)?;
            // Only a folder that is empty goes.
            let _ = std::fs::remove_dir(disk::parent(&file));
            changed.push(format!("removed {path}"));
        }
        Ok(changed)
    }

    fn write_artifacts(&self) -> Result<Vec<String>> {
        let written =
            self.rendered.iter().map(|it| self.write(&path_of(it.artifact.program.id()), &it.text));
        written.filter_map(Result::transpose).collect()
    }

    fn write(&self, path: &ManifestPath, text: &str) -> Result<Option<String>> {
        if read_text(&self.flows.root, path, IR_LIMIT)?.as_deref() == Some(text) {
            return Ok(None);
        }
        disk::write(&self.flows.root.join(path.as_str()), text.as_bytes())?;
        Ok(Some(format!("wrote {path}")))
    }

    fn describe(&self) -> Vec<Compiled> {
        let describe = |Rendered { artifact, projections, .. }: &Rendered| Compiled {
            flow: artifact.program.id().clone(),
            source: artifact.source.path.clone(),
            artifact: path_of(artifact.program.id()),
            program_fingerprint: artifact.program_fingerprint,
            projections: projections.keys().cloned().collect(),
        };
        self.rendered.iter().map(describe).collect()
    }
}

/// Compiles with stand-ins for the assets.
#[cfg(any(test, fuzzing))]
pub(super) fn in_memory(text: &str) -> Result<Program> {
    let mut read =
        |path: &ManifestPath, _| Ok(Asset { path: path.clone(), sha256: Sha256::of(b"") });
    program_of(&FlowFile { path: "a.flow.ts", text }, &mut read)
}

/// What compiles must load again as the same valid program.
#[cfg(any(test, fuzzing))]
pub(crate) fn fuzz(bytes: &[u8]) {
    match in_memory(&String::from_utf8_lossy(bytes)) {
        Ok(program) => {
            let mut again: Program =
                serde_json::from_slice(&serde_json::to_vec(&program).unwrap()).unwrap();
            assert!(validate(&again, &release::CATALOG).is_ok());
            again.sort();
            assert_eq!(again, program);
        }
        Err(error) => assert_eq!(error.code(), "FLOW_INVALID"),
    }
}
