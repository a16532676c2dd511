//! The claim that Lex's former scripts left. It never expires, and they never removed it.

use serde_json::Value;

use crate::{
    documents::Tag,
    error::{Code, Diagnosis, Diagnostic, Error},
};

#[derive(Clone, Debug)]
pub(crate) struct LegacyClaim {
    pub(crate) run_id: String,
}

impl LegacyClaim {
    pub(crate) const SCHEMA: &str = "lex-prebuilt-publication-run/1";

    pub(crate) fn read(document: &Value) -> Option<Self> {
        match &document["run_id"] {
            Value::String(run_id) => Some(Self { run_id: run_id.clone() }),
            Value::Number(run_id) => Some(Self { run_id: run_id.to_string() }),
            _ => None,
        }
    }

    /// Why lexops will not work on this tag.
    pub(crate) fn refusal(self, tag: &Tag) -> Error {
        Claimed(tag.clone(), self.run_id).into()
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0} is claimed by run {1:.40} of Lex's former scripts, whose claims never expire")]
struct Claimed(Tag, String);

impl Diagnostic for Claimed {
    fn diagnose(&self) -> Diagnosis {
        Code::LEGACY_CLAIM
            .hint(format!("make sure that run has ended, then add --take-over {:.40}", self.1))
    }
}
