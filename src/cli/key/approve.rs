//! `key approve`.

use std::path::PathBuf;

use clap::Args;
use serde_json::json;

use crate::{
    cli::{Output, Session},
    documents::{KeptRelease, Sha256, TrustRoots},
    error::{Result, listed},
    operate::setup::keys::Proposal,
    system::disk,
};

#[derive(Args)]
pub(in crate::cli) struct Approve {
    /// The file that the waiting command wrote. Your signature is added to it
    #[arg(value_name = "FILE")]
    file: PathBuf,
    /// Your key: a file or a URI. Without it, the change is only shown
    #[arg(long, value_name = "KEY")]
    key: Option<String>,
    /// The trust roots as you know them, to compare with; by default, the configured ones
    #[arg(long, value_name = "FILE")]
    trust_roots: Option<PathBuf>,
}

impl Approve {
    pub(super) async fn run(self, session: &Session) -> Result<Output> {
        let (project, mut proposal) = (session.project_or_github()?, Proposal::read(&self.file)?);
        let known = self.trust_roots.or(project.trust_file().filter(|_| project.is_configured));
        let known: Option<TrustRoots> = known.as_deref().map(disk::read_document).transpose()?;
        let (change, file) = (&proposal.0, self.file.display());
        let output = Output::new(json!({
            "repositories": Vec::from_iter(change.roots.iter().map(|it| &it.repository)),
            "threshold": change.trust_roots.threshold,
            "signing_key_id": change.signing_key_id,
            "keys": change.trust_roots.roots(),
            "signed_by": null,
        }))
        .line(format_args!(
            "After this change of {}:",
            listed(change.roots.iter().map(|it| &it.repository))
        ))
        .lines(describe(&change.trust_roots, &change.signing_key_id, known.as_ref()));
        let Some(key) = self.key else {
            return Ok(output.line("Nothing is signed. To consent to this, add --key."));
        };
        let key = super::hold(project, "--key", &key).await?;
        proposal.sign(&key).await?;
        proposal.write(&self.file)?;
        let id = key.id_in(&proposal.0.trust_roots)?;
        Ok(output.with("signed_by", &id).line(format_args!(
            "`{id}` has signed it in {file}. If all of that is what you meant, pass the file on; if not, delete it."
        )))
    }
}

/// All that the change leaves in force, with what differs from the `known` roots in capitals.
fn describe(roots: &TrustRoots, signing: &str, known: Option<&TrustRoots>) -> Vec<String> {
    let was = known.map(|it| it.threshold).filter(|it| *it != roots.threshold);
    let was = was.map(|it| format!(" (WAS {it})")).unwrap_or_default();
    let mut lines = vec![format!("  signers that a release needs: {}{was}", roots.threshold)];
    let state = |roots: &TrustRoots, key: Sha256| match roots.revoked_at(key) {
        _ if roots.with_fingerprint(key).is_none() => "absent",
        Some(_) => "revoked",
        None if roots.is_retired(key) => "retired",
        None => "counts",
    };
    let gone = known
        .into_iter()
        .flat_map(|it| it.roots())
        .filter(|it| roots.with_fingerprint(it.fingerprint_sha256).is_none());
    for root in roots.roots().iter().chain(gone) {
        let (key, id) = (root.fingerprint_sha256, &root.key_id);
        let was = known.map(|it| state(it, key)).filter(|it| *it != state(roots, key));
        let was = was.map(|it| format!(" (WAS {})", it.to_uppercase())).unwrap_or_default();
        let role = if id == signing { ", as the signing key" } else { "" };
        lines.push(format!("  {key}  {}{was}{role}: {id:?}", state(roots, key)));
        let shown = |what: &str, it: &KeptRelease| {
            format!(
                "    {what} the manifest {} of {:?}",
                it.manifest_sha256,
                it.tag.as_deref().unwrap_or("no tag")
            )
        };
        let new = roots
            .kept(key)
            .filter(|it| known.is_none_or(|known| !known.keeps(key, it.manifest_sha256)));
        let dropped = known
            .into_iter()
            .flat_map(|it| it.kept(key))
            .filter(|it| !roots.keeps(key, it.manifest_sha256));
        lines.extend(
            new.map(|it| shown("KEEPS", it)).chain(dropped.map(|it| shown("NO LONGER KEEPS", it))),
        );
    }
    lines
}
