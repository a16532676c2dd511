//! The committed artifact: a program, with the digest of everything that it was made from.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    FOLDER, FlowError, Flows, fingerprint,
    frontend::{IR_LIMIT, SOURCE_LIMIT},
    inputs::{Inputs, read_text},
    program::{Asset, Program},
    projection, release,
    resolve::with_assets,
    validate::{Fault, validate},
    values::Id,
};
use crate::{
    documents::{ManifestPath, Sha256, constant, difference::Difference, json::pretty},
    error::{Error, Result, Status, listed},
    system::disk,
};

/// Raised only when the same source would give another artifact.
const COMPILER_VERSION: u32 = 1;
pub(super) const SCHEMA: &str = "lexops-flow-artifact/1";
pub(super) const SUFFIX: &str = ".flow.ir.json";
constant!(ArtifactSchema = "lexops-flow-artifact/1");

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Artifact {
    schema: ArtifactSchema,
    compiler_version: u32,
    pub(super) program: Program,
    pub(super) program_fingerprint: Sha256,
    /// Unlike the fingerprint, this covers descriptions and diagnostics.
    program_sha256: Sha256,
    bindings: BTreeMap<String, Sha256>,
    pub(super) source: Asset,
    lock: Option<Asset>,
    assets: Vec<Asset>,
    projections: Vec<Asset>,
}

/// An artifact, and the text of every file that goes with it.
pub(super) struct Rendered {
    pub(super) artifact: Artifact,
    pub(super) text: String,
    pub(super) projections: BTreeMap<ManifestPath, String>,
}

pub(super) fn path_of(program: &Id) -> ManifestPath {
    format!("{FOLDER}/{program}{SUFFIX}").parse().expect("an id is safe in a path")
}

impl Flows {
    /// `program` is valid and sorted.
    pub(super) fn render(
        &self,
        program: Program,
        source: Asset,
        inputs: &mut Inputs,
    ) -> Result<Rendered> {
        let mut projections = BTreeMap::new();
        for entry in &program.entries {
            projections.extend(
                self.settings.hosts.iter().map(|&agent| projection::render(&program, entry, agent)),
            );
        }
        let digest = |(path, text): (&ManifestPath, &String)| Asset {
            path: path.clone(),
            sha256: Sha256::of(text.as_bytes()),
        };
        let schemas =
            program.work.iter().flat_map(|it| &it.outputs).filter_map(|it| it.schema.as_ref());
        let mut assets =
            Vec::from_iter(program.work.iter().map(|it| &it.instructions).chain(schemas).cloned());
        assets.sort_by(|left, right| left.path.cmp(&right.path));
        assets.dedup();
        let bound = program.operators.iter().filter_map(|operator| operator.binding.as_ref());
        let artifact = Artifact {
            schema: Default::default(),
            compiler_version: COMPILER_VERSION,
            program_fingerprint: program.fingerprint(),
            program_sha256: fingerprint(&program),
            bindings: bound.map(|it| (it.reference.clone(), it.fingerprint)).collect(),
            lock: self
                .settings
                .lock
                .as_ref()
                .map(|path| inputs.read(path, IR_LIMIT))
                .transpose()?
                .map(|it| it.0),
            projections: projections.iter().map(digest).collect(),
            program,
            source,
            assets,
        };
        let mut value = json!(artifact);
        value.sort_all_objects();
        let text = String::from_utf8(pretty(&value)).expect("JSON is text");
        if text.len() as u64 > IR_LIMIT {
            let (source, limit) = (&artifact.source.path, IR_LIMIT >> 20);
            return Err(FlowError::Invalid(format!(
                "{source}: its artifact would be over {limit} MiB"
            ))
            .into());
        }
        Ok(Rendered { artifact, text, projections })
    }

    /// Requires that every file on disk is as it was rendered.
    pub(super) fn require_current(&self, rendered: &Rendered) -> Result<()> {
        let path = path_of(rendered.artifact.program.id());
        for (path, wanted) in [(&path, &rendered.text)].into_iter().chain(&rendered.projections) {
            let problem = match read_text(&self.root, path, IR_LIMIT).map_err(drift)? {
                Some(found) if found == *wanted => continue,
                Some(found) => format!("{path} is out of date{}", what_changed(wanted, &found)),
                None => format!("{path} is missing"),
            };
            return Err(FlowError::Drift(problem).into());
        }
        Ok(())
    }

    /// The programs that have an artifact.
    pub(crate) fn compiled(&self) -> Result<Vec<Id>> {
        Ok(self
            .files(SUFFIX)?
            .iter()
            .filter_map(|name| name.strip_suffix(SUFFIX)?.parse().ok())
            .collect())
    }

    /// The names in the folder of flows that end so, sorted.
    pub(super) fn files(&self, suffix: &str) -> Result<Vec<String>> {
        let mut names = disk::names_in(&self.root.join(FOLDER))?;
        names.retain(|name| name.ends_with(suffix));
        Ok(names)
    }

    /// An artifact that still agrees with all that it names. The source is hashed, and never parsed.
    pub(super) fn load(&self, id: &Id) -> Result<Artifact> {
        let path = path_of(id);
        let Some(text) = read_text(&self.root, &path, IR_LIMIT).map_err(drift)? else {
            let known = listed(self.compiled()?);
            return Err(FlowError::Drift(format!(
                "{path} is missing; the compiled flows are: {known}"
            ))
            .into());
        };
        let broken = |problem: String| {
            FlowError::Drift(format!("{path} is not a valid artifact: {problem:.400}"))
        };
        let Artifact { mut program, source, .. } =
            serde_json::from_str(&text).map_err(|error| broken(error.to_string()))?;
        if program.id() != id {
            return Err(broken(format!("it holds the flow `{}`", program.id())).into());
        }
        let at = |Fault { path, message }| broken(format!("{path}: {message}"));
        validate(&program, &release::CATALOG).map_err(at)?;
        program.sort();

        let mut inputs = Inputs::new(&self.root);
        let mut read = |path: &ManifestPath, kind| inputs.asset(path, kind, |_| Ok(()));
        let work = std::mem::take(&mut program.work)
            .into_iter()
            .map(|work| with_assets(work, "", &mut read));
        program.work =
            work.collect::<Result<_, _>>().map_err(|it: Fault| FlowError::Drift(it.message))?;
        let (source, _) = inputs.read(&source.path, SOURCE_LIMIT).map_err(drift)?;
        let rendered = self.render(program, source, &mut inputs).map_err(drift)?;
        self.require_current(&rendered).map(|()| rendered.artifact)
    }
}

/// A file that an artifact names, and that is gone or can no longer be read, has changed too.
pub(super) fn drift(error: Error) -> Error {
    match error.status() {
        Status::Refused => FlowError::Drift(error.to_string()).into(),
        _ => error,
    }
}

/// Names the files whose digests differ between two artifacts, or else the first field that does.
fn what_changed(wanted: &str, found: &str) -> String {
    let [Ok(wanted), Ok(found)] = [wanted, found].map(serde_json::from_str::<Value>) else {
        return String::new();
    };
    let files = |artifact: &Value| {
        let assets = artifact["assets"].as_array().cloned().unwrap_or_default();
        [artifact["source"].clone(), artifact["lock"].clone()].into_iter().chain(assets)
    };
    let changed = files(&wanted).filter(|file| !files(&found).any(|it| it == *file));
    let changed =
        Vec::from_iter(changed.filter_map(|file| file["path"].as_str().map(str::to_owned)));
    match Difference::all(&wanted, &found).first() {
        _ if !changed.is_empty() => format!(": it was not made from today's {}", listed(changed)),
        Some(first) => format!(": {} differs", first.field),
        None => String::new(),
    }
}
