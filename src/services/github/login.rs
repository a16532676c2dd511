//! The login that a person has made with `gh`.

use std::process::Stdio;

use super::GitHub;
use crate::services::{Secret, secret};

impl GitHub {
    /// Nothing when `gh` is missing, or has no login for this host.
    pub(crate) async fn token_of_gh(&self) -> Option<Secret> {
        let origin = self.web_origin();
        let mut gh = tokio::process::Command::new("gh");
        gh.args(["auth", "token", "--hostname", origin.split_once("://")?.1])
            .stdin(Stdio::null())
            .kill_on_drop(true);
        // It would only repeat one of these.
        secret::withheld().for_each(|name| _ = gh.env_remove(name));
        let output = gh.output().await.ok().filter(|it| it.status.success())?;
        let token = String::from_utf8(output.stdout).ok()?;
        Some(token.trim()).filter(|it| !it.is_empty()).map(Secret::new)
    }
}
