//! `doctor`.

use clap::Args;
use serde_json::json;

use super::{Output, Session};
use crate::{
    doctor::{self, Check, Verdict},
    error::{Result, Status},
};

#[derive(Args)]
pub(super) struct Doctor {
    /// Run only the checks that ask no service
    #[arg(long)]
    offline: bool,
}

impl Doctor {
    pub(super) async fn run(self, session: &Session) -> Result<Output> {
        let checks = doctor::examine(session.project()?, self.offline).await;
        let count = |verdict| checks.iter().filter(|check| check.verdict == verdict).count();
        let [passed, warnings, failed] = [Verdict::Pass, Verdict::Warn, Verdict::Fail].map(count);
        let lines = |Check { name, verdict, detail, hint, .. }: &Check| {
            let hint = hint.as_ref().map(|hint| format!("\nhint: {hint}")).unwrap_or_default();
            format!("{verdict}  {name:<16}  {detail}{hint}").replace('\n', &format!("\n{:24}", ""))
        };
        Ok(Output::new(
            json!({ "checks": checks, "passed": passed, "warnings": warnings, "failed": failed }),
        )
        .lines(checks.iter().map(lines))
        .line(format_args!("\n{passed} passed, {warnings} to look at, {failed} failed."))
        .exit(if failed == 0 { 0 } else { Status::Refused as u8 }))
    }
}
