//! `key show`.

use std::path::PathBuf;

use clap::Args;
use serde_json::json;

use crate::{
    cli::{CliError, Output, Session, trust::TrustArgs},
    documents::{Document, TrustRoot, TrustRoots, json::pretty, text::counted},
    error::Result,
    operate::setup::keys,
    system::{Access, disk},
};

#[derive(Args)]
pub(in crate::cli) struct Show {
    /// Only this key
    #[arg(value_name = "ID")]
    only: Option<String>,
    /// Print only the public key, for openssl or cosign; with no ID, the newest that may sign
    #[arg(long)]
    pem: bool,
    /// Also save the whole trust roots in this new file
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    #[command(flatten)]
    trust: TrustArgs,
    /// Ignore any lexops.toml in this folder or above, and read from GitHub
    #[arg(long, requires = "trust_roots")]
    no_config: bool,
}

impl Show {
    pub(super) async fn run(self, session: &Session) -> Result<Output> {
        if self.no_config {
            session.github_alone()?;
        }
        let keys = self.trust.keys(session).await?;
        let signing = match self.trust.is_given() {
            true => None,
            false => Some(session.project()?.signing().key_id),
        };
        let roots = keys.roots();
        let state = |root: &TrustRoot| match roots.revoked_at(root.fingerprint_sha256) {
            Some(_) => "revoked",
            None if signing.as_ref() == Some(&root.key_id) => "signing",
            None if keys.allows(&root.key_id) || roots.threshold > 1 => "trusted",
            None => "unused",
        };
        let mut shown = match &self.only {
            Some(id) => Vec::from_iter(keys::find(roots, id).map(|_| roots.find(id))?),
            None => roots.roots().iter().collect(),
        };
        if let Some(path) = &self.save {
            let bytes = pretty(roots);
            if !disk::create(path, &bytes, Access::Anyone)?
                && disk::read(path, TrustRoots::LIMIT)? != bytes
            {
                let problem = format!("{} exists, and holds something else", path.display());
                return Err(CliError::Usage(problem).into());
            }
        }

        let entry = |root: &&TrustRoot| {
            let mut entry = json!(root);
            entry["state"] = state(root).into();
            entry
        };
        if self.pem {
            let rank = |root: &TrustRoot| {
                let may_sign = state(root) == "trusted" && keys.allows(&root.key_id);
                (state(root) == "signing", may_sign && !root.retired, may_sign)
            };
            let chosen = shown.iter().max_by_key(|root| rank(root));
            shown = Vec::from_iter(chosen.copied());
        }
        let output = Output::new(
            json!({ "keys": Vec::from_iter(shown.iter().map(entry)), "threshold": roots.threshold }),
        );
        if self.pem {
            // The other tool would know nothing of a revocation.
            let key = match state(shown[0]) {
                "trusted" => shown[0].public_key(),
                _ => keys.public_key(&shown[0].key_id),
            };
            return Ok(output.line(key?.to_pem()));
        }
        let width = shown.iter().map(|root| root.key_id.len()).max().unwrap_or(0);
        Ok(output
            .lines(shown.iter().map(|root| {
                let since = roots
                    .revoked_at(root.fingerprint_sha256)
                    .map(|at| format!(" at {at}"))
                    .unwrap_or_default();
                let reason =
                    root.revocation_reason.as_ref().map(|it| format!(": {it}")).unwrap_or_default();
                let kept = match roots.kept(root.fingerprint_sha256).count() {
                    0 => String::new(),
                    count => format!(", with {} kept", counted(count as i64, "manifest")),
                };
                let is_retired =
                    state(root) != "revoked" && roots.is_retired(root.fingerprint_sha256);
                let state = if is_retired { "retired" } else { state(root) };
                format!(
                    "{:width$}  {}  {state}{since}{reason}{kept}",
                    root.key_id, root.fingerprint_sha256
                )
            }))
            .lines(
                (roots.threshold > 1)
                    .then(|| format!("A release needs {} signers.", roots.threshold)),
            ))
    }
}
