//! Foreground work: a request for files, and the sealing of exactly the bytes that came back.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use serde::Serialize;
use serde_json::{Value, json};

use super::{
    FlowError, Run, fingerprint,
    inputs::{Inputs, regular_file},
    program::{Asset, MediaType, Output, Transition, Work},
    resolve::{INSTRUCTIONS_LIMIT, SCHEMA_LIMIT},
    state::State,
    values::Id,
    work_record::{Answered, WorkRecord, WorkStatus},
};
use crate::{
    documents::{DocumentError, ManifestPath, Measure, Numbers, Sha256, json, text},
    error::{Code, Context, Result, same},
    system::{Access, disk},
    verify::VerifyError,
};

const ANSWER_LIMIT: u64 = 1 << 20;

pub(crate) enum Verb {
    Show,
    InputRequired { prompt: String },
    Answer { question_id: String, file: PathBuf },
    Complete,
    Block { reason: String },
}

/// All that whoever does the work needs to know.
#[derive(Serialize)]
pub(crate) struct WorkView {
    #[serde(flatten)]
    pub(crate) record: WorkRecord,
    pub(crate) instructions: String,
    pub(crate) inputs: BTreeMap<Id, String>,
    pub(crate) staging_root: PathBuf,
    pub(crate) outputs: Vec<OutputView>,
    /// In the order of `answered`.
    pub(crate) answers: Vec<Value>,
}

#[derive(Serialize)]
pub(crate) struct OutputView {
    #[serde(flatten)]
    declared: Output<Asset>,
    pub(crate) file: PathBuf,
}

impl Run<'_> {
    fn request_for(&self, state: &State, transition: &Id, work: &Work<Asset>) -> Sha256 {
        fingerprint(&json!({
            "origin": state.origin, "program": state.program, "revision": state.revision,
            "transition": transition, "work": work.id,
        }))
    }

    /// Drops a record that was made for anything else than this run as it stands.
    pub(super) fn review_work(&self, state: &mut State) {
        let is_current = |record: &WorkRecord| {
            let work = self
                .program()
                .transition(&record.transition)
                .and_then(|it| self.program().work_of(it));
            work.is_some_and(|work| {
                work.id == record.id
                    && record.request == self.request_for(state, &record.transition, work)
            }) && match &record.status {
                WorkStatus::Completed { result, sealed } => *result == record.fingerprint(sealed),
                _ => true,
            }
        };
        if !state.work.as_ref().is_none_or(is_current) {
            state.work = None;
        }
    }

    /// The record of a transition's work, which is requested now if it has not been.
    pub(super) fn require_work(
        &self,
        state: &mut State,
        transition: &Transition,
    ) -> Option<WorkRecord> {
        let work = self.program().work_of(transition)?;
        let request = self.request_for(state, &transition.id, work);
        state.work.take_if(|record| record.request != request);
        let (id, transition) = (work.id.clone(), transition.id.clone());
        let new = WorkRecord {
            id,
            transition,
            request,
            status: WorkStatus::Requested,
            answered: Vec::new(),
            asked: 0,
        };
        Some(state.work.get_or_insert(new).clone())
    }

    pub(super) fn staging_root(&self, record: &WorkRecord) -> PathBuf {
        self.folder.join("work").join(format!("{:.12}", record.request))
    }

    pub(super) fn make_staging_root(&self, record: &WorkRecord) -> Result<()> {
        let mut builder = std::fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        let root = self.staging_root(record);
        builder.recursive(true).create(&root).about(root.display())
    }

    fn declared(&self, record: &WorkRecord) -> &Work<Asset> {
        self.program().work.iter().find(|work| work.id == record.id).expect("the record is current")
    }

    /// The text that the program was compiled with.
    fn asset(&self, asset: &Asset, limit: u64) -> Result<String> {
        match Inputs::new(&self.flows.root).read(&asset.path, limit)? {
            (found, text) if found == *asset => Ok(text),
            _ => Err(FlowError::Drift(format!("{} has changed", asset.path)).into()),
        }
    }

    pub(super) fn view(&self, record: &WorkRecord) -> Result<WorkView> {
        let (work, root) = (self.declared(record), self.staging_root(record));
        let output = |it: &Output<Asset>| OutputView {
            declared: it.clone(),
            file: root.join(it.path.as_str()),
        };
        let answer = |it: &Answered| Ok(json::value(&self.unseal(it.sha256)?, Numbers::Any)?);
        let inputs = self.origin.inputs.iter().filter(|(id, _)| work.inputs.contains(id));
        Ok(WorkView {
            record: record.clone(),
            instructions: self.asset(&work.instructions, INSTRUCTIONS_LIMIT)?,
            inputs: inputs.map(|(id, value)| (id.clone(), value.clone())).collect(),
            outputs: work.outputs.iter().map(output).collect(),
            answers: record.answered.iter().map(answer).collect::<Result<_>>()?,
            staging_root: root,
        })
    }

    /// It asks no service, and changes nothing but the work's own record.
    pub(crate) async fn work(&self, id: &Id, verb: Verb) -> Result<WorkView> {
        let current = |state: &State| {
            state.work.clone().filter(|it| it.id == *id).ok_or(FlowError::NotRequested(id.clone()))
        };
        if let Verb::Show = verb {
            return self.view(&current(&self.read()?)?);
        }
        let change = async |state: &mut State| {
            let mut record = current(state)?;
            self.apply(&mut record, verb)?;
            self.view(state.work.insert(record))
        };
        self.update(change).await
    }

    fn apply(&self, record: &mut WorkRecord, verb: Verb) -> Result<()> {
        record.status = match (record.status.clone(), verb) {
            (
                WorkStatus::Requested | WorkStatus::Blocked { .. },
                Verb::InputRequired { prompt },
            ) => {
                record.asked += 1;
                let question_id =
                    format!("q-{:.16}", fingerprint(&(record.request, record.asked, &prompt)));
                WorkStatus::InputRequired { question_id, prompt }
            }
            (
                WorkStatus::InputRequired { question_id, prompt },
                Verb::Answer { question_id: given, file },
            ) => {
                same("the open question", &question_id, &given)?;
                let answer = text::decode(&disk::read(&file, ANSWER_LIMIT)?)
                    .about(file.display())?
                    .into_owned();
                json::value(answer.as_bytes(), Numbers::Any).about(file.display())?;
                record.answered.push(Answered {
                    question_id,
                    prompt,
                    sha256: self.seal(answer.as_bytes())?.sha256,
                });
                WorkStatus::Requested
            }
            (WorkStatus::Requested | WorkStatus::InputRequired { .. }, Verb::Block { reason }) => {
                WorkStatus::Blocked { reason }
            }
            (WorkStatus::Requested, Verb::Complete) => {
                let sealed = self.collect(record)?;
                WorkStatus::Completed { result: record.fingerprint(&sealed), sealed }
            }
            (status, verb) => {
                let verb = match verb {
                    Verb::Show => "show",
                    Verb::InputRequired { .. } => "input-required",
                    Verb::Answer { .. } => "answer",
                    Verb::Complete => "complete",
                    Verb::Block { .. } => "block",
                };
                return Err(FlowError::WorkState {
                    work: record.id.clone(),
                    state: status.name(),
                    verb,
                }
                .into());
            }
        };
        Ok(())
    }

    /// Reads each declared output once. What is checked is what is sealed.
    fn collect(&self, record: &WorkRecord) -> Result<BTreeMap<Id, Measure>> {
        let mut sealed = BTreeMap::new();
        for output in &self.declared(record).outputs {
            let root = self.staging_root(record);
            let bytes =
                self.read_output(&root, output).about(format!("the output `{}`", output.id));
            let hint = || {
                format!("mend {}, and run this again", root.join(output.path.as_str()).display())
            };
            let bytes = bytes.map_err(|error| match error.is_refusal() {
                true => error.recast(Code::WORK_OUTPUT_INVALID.hint(hint())),
                false => error,
            })?;
            if let Some(bytes) = bytes {
                sealed.insert(output.id.clone(), self.seal(&bytes)?);
            }
        }
        Ok(sealed)
    }

    fn read_output(&self, root: &Path, output: &Output<Asset>) -> Result<Option<Vec<u8>>> {
        if root.is_symlink() {
            return Err(VerifyError::Escapes(output.path.to_string()).into());
        }
        let Some(file) = regular_file(root, &output.path)? else {
            return if output.required {
                Err(VerifyError::Missing(output.path.to_string()).into())
            } else {
                Ok(None)
            };
        };
        let bytes = disk::read_from(fs_err::File::open(file)?, &output.path, output.max_bytes)?;
        let problem = "is not UTF-8; Windows PowerShell needs `-Encoding utf8` for that".to_owned();
        let text = str::from_utf8(&bytes)
            .map_err(|_| DocumentError::Invalid { field: output.path.to_string(), problem })?;
        if output.media_type == MediaType::Json {
            let value = json::value(text.trim_start_matches('\u{FEFF}').as_bytes(), Numbers::Any)
                .about(&output.path)?;
            if let Some(schema) = &output.schema
                && let Err(error) =
                    validator(&schema.path, &self.asset(schema, SCHEMA_LIMIT)?)?.validate(&value)
            {
                let problem = format!(
                    "does not meet {}: at `{}`, {:.300}",
                    schema.path,
                    error.instance_path(),
                    error.to_string()
                );
                return Err(
                    DocumentError::Invalid { field: output.path.to_string(), problem }.into()
                );
            }
        }
        Ok(Some(bytes))
    }

    fn seal(&self, bytes: &[u8]) -> Result<Measure> {
        let measure = Measure::of(bytes);
        let path = self.folder.join("sealed").join(measure.sha256.to_string());
        if self.unseal(measure.sha256).is_err() {
            let _ = std::fs::remove_file(&path);
            disk::create(&path, bytes, Access::OwnerOnly)?;
        }
        Ok(measure)
    }

    fn unseal(&self, sha256: Sha256) -> Result<Vec<u8>> {
        let bytes = disk::read(&self.folder.join("sealed").join(sha256.to_string()), 16 << 20);
        let checked = bytes.and_then(|bytes| {
            Ok(same("the digest of a sealed file", &sha256, &Sha256::of(&bytes)).map(|()| bytes)?)
        });
        checked.or_hint(self.reset_hint())
    }

    pub(super) fn outputs(&self, record: Option<&WorkRecord>) -> Result<BTreeMap<Id, Vec<u8>>> {
        let Some(WorkStatus::Completed { sealed, .. }) = record.map(|it| &it.status) else {
            return Ok(BTreeMap::new());
        };
        sealed.iter().map(|(id, measure)| Ok((id.clone(), self.unseal(measure.sha256)?))).collect()
    }
}

/// JSON Schema 2020-12. The library is built with no way to fetch anything, so an outside `$ref` fails.
pub(super) fn validator(path: &ManifestPath, text: &str) -> Result<jsonschema::Validator> {
    let schema = json::value(text.as_bytes(), Numbers::Any).about(path)?;
    jsonschema::draft202012::new(&schema).map_err(|error| {
        let problem = format!("is not a self-contained JSON Schema: {:.300}", error.to_string());
        DocumentError::Invalid { field: path.to_string(), problem }.into()
    })
}
