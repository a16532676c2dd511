//! G8: the application benchmarks the index, and its report decides whether it is quarantined.

use std::{collections::BTreeMap, path::Path};

use serde_json::Value;

use super::Indexes;
use crate::{
    documents::{BenchmarkReport, Document, PublisherId},
    error::{Context, Mismatch, Result, same},
    fleet::FleetError,
    services::hooks::Values,
    system::disk,
    verify::lex::index::ReportSubject,
};

const PASSED: i32 = 0;
/// The report is still written, and the release is published with semantic search off.
const FAILED_ITS_GATE: i32 = 5;

impl Indexes<'_> {
    /// Gives the report's bytes, and whether its gate passed.
    pub(super) async fn benchmark(
        &self,
        publisher: &PublisherId,
        subject: &ReportSubject<'_>,
        mut values: Values,
        path: &Path,
    ) -> Result<(Vec<u8>, bool)> {
        values.extend([
            ("report", path.into()),
            ("manifest_id", subject.manifest.to_string().into()),
        ]);
        self.step("running the benchmark hook");
        let exit = self
            .hooks
            .run("benchmark", &self.settings.benchmark, values, &[PASSED, FAILED_ITS_GATE])
            .await?;
        if !path.is_file() {
            return Err(FleetError::NoReport { exit }.into());
        }
        let bytes =
            disk::read_from(fs_err::File::open(path)?, "the report", BenchmarkReport::LIMIT)?;
        let check = || {
            let report = BenchmarkReport::parse(&bytes)?;
            same(
                format_args!("activation_gate_passed, after exit {exit},"),
                &(exit == PASSED),
                &report.activation_gate_passed,
            )?;
            subject.check(&report)?;
            Ok::<_, crate::Error>(check_baseline(&self.publisher(publisher)?.baseline, &report)?)
        };
        check().about("the report")?;
        Ok((bytes, exit == PASSED))
    }
}

fn check_baseline(
    baseline: &BTreeMap<String, Value>,
    report: &BenchmarkReport,
) -> Result<(), Mismatch> {
    let report = serde_json::json!(report);
    for (member, expected) in baseline {
        let found = &report[member];
        let is_same_number = expected.as_f64().is_some_and(|number| found.as_f64() == Some(number));
        if found != expected && !is_same_number {
            return Err(Mismatch::new(member, expected, format!("{:.200}", found.to_string())));
        }
    }
    Ok(())
}
