//! `doctor`.

use clap::Args;
use serde_json::json;

use super::{Output, Session};
use crate::{
    documents::Repository,
    error::{Result, Status},
    operate::doctor::{self, Check, Verdict},
};

#[derive(Args)]
pub(super) struct Doctor {
    /// Run only the checks that ask no service
    #[arg(long)]
    offline: bool,
    /// Also check the lanes' labels, secret, logins, runners and variables on GitHub
    #[arg(long, conflicts_with = "offline", help_heading = "For lanes")]
    github: bool,
    /// The repository of the lanes [default: the checkout's remote]
    #[arg(long, value_name = "OWNER/REPO", requires = "github", help_heading = "For lanes")]
    repo: Option<Repository>,
    /// For a monitor: exit 1 on a warning too
    #[arg(long)]
    strict: bool,
}

impl Doctor {
    pub(super) async fn run(self, session: &Session) -> Result<Output> {
        let mut checks = doctor::examine(session.project()?, self.offline).await;
        if self.github {
            checks.extend(doctor::examine_lanes(session.project()?, self.repo.as_ref()).await);
        }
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
        .exit(if failed == 0 && (warnings == 0 || !self.strict) {
            0
        } else {
            Status::Refused as u8
        }))
    }
}
