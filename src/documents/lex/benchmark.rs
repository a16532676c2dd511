//! `lex-retrieval-benchmark/3`: the report that decides whether semantic search is switched on.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    documents::{Commit, Document, DocumentError, Sha256},
    error::Result,
};

constant!(pub(crate) ReportSchema = "lex-retrieval-benchmark/3");

/// The members of a benchmark report that bind it to a release.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct BenchmarkReport {
    pub(crate) schema: ReportSchema,
    /// The code that built and queried the index.
    pub code_commit: Commit,
    /// The corpus in the index.
    pub corpus_commit: Commit,
    /// The id of the index manifest.
    pub manifest_id: Sha256,
    /// The size of the index.
    pub index_bytes: u64,
    /// The size of the vectors file.
    pub vector_bytes: u64,
    /// True exactly when there are no failures.
    pub activation_gate_passed: bool,
    /// Why the gate failed, in sentences.
    pub gate_failures: Vec<String>,
    /// The measurements and the baseline's identity, which belong to the application.
    #[serde(flatten)]
    pub other: BTreeMap<String, Value>,
}

impl Document for BenchmarkReport {
    const NAME: &str = "benchmark report";
    const SCHEMAS: &[&str] = &["lex-retrieval-benchmark/3"];

    fn validate(&self) -> Result<()> {
        let problem = if self.activation_gate_passed {
            (!self.gate_failures.is_empty()).then_some("must be empty when the gate passed")
        } else {
            let silent = self.gate_failures.iter().all(|failure| failure.trim().is_empty());
            silent.then_some("must give a reason when the gate failed")
        };
        problem
            .map_or(Ok(()), |problem| Err(DocumentError::invalid("gate_failures", problem).into()))
    }
}
