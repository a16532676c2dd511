//! `attestation verify`.

use std::path::PathBuf;

use clap::Subcommand;

use super::{Output, Session};
use crate::{
    documents::{Commit, Repository, Sha256},
    error::{Context, Result, same, same_or_absent},
    system::disk,
    verify::{Authority, attestation},
};

#[derive(Subcommand)]
pub(super) enum Command {
    /// Check a release attestation's timestamp, chain and signer, then what it says
    Verify {
        /// A Sigstore bundle, as `fetch` saves it, or as the REST API or `gh` hands it out
        bundle: PathBuf,
        /// The repository that it must name
        #[arg(long, value_name = "OWNER/REPO")]
        repo: Repository,
        /// The tag that it must name
        #[arg(long)]
        tag: String,
        /// An asset that it must name, with this digest (repeatable)
        #[arg(long = "asset", value_name = "NAME=SHA256", value_parser = asset)]
        assets: Vec<(String, Sha256)>,
        /// Require that it names no other asset
        #[arg(long, requires = "assets")]
        exact: bool,
        /// What the tag's ref must hold: the commit, or the object of an annotated tag
        #[arg(long, value_name = "SHA")]
        tag_object: Option<Commit>,
        /// The repository's numeric id, which differs when its name has been reused
        #[arg(long, value_name = "ID")]
        repo_id: Option<u64>,
    },
}

fn asset(text: &str) -> Result<(String, Sha256), String> {
    let (name, digest) = text.rsplit_once('=').ok_or("expected NAME=SHA256")?;
    let digest = Sha256::any_case(digest.trim_start_matches("sha256:"));
    Ok((name.to_owned(), digest.map_err(|error| error.to_string())?))
}

impl Command {
    pub(super) fn run(self, session: &Session) -> Result<Output> {
        let Self::Verify { bundle, repo, tag, assets, exact, tag_object, repo_id } = self;
        let authority = Authority::GitHub(session.runtime.attestation_root.load()?);
        let found = attestation::bundle_in(&disk::read(&bundle, attestation::LIMIT)?, &tag);
        let attested = found.and_then(|it| authority.open(&it)).about(bundle.display())?;
        attested.require_release(&repo, &tag)?;
        if let Some(expected) = &tag_object {
            same("the attested tag object", expected, &attested.tag_object)?;
        }
        if repo_id.is_some() {
            attested.require_repository_id(repo_id)?;
        }
        for (name, digest) in &assets {
            let field = format_args!("the attested digest of {name}");
            same_or_absent(field, Some(digest), attested.assets.get(name))?;
        }
        if exact {
            attested
                .require_assets(assets.iter().map(|(name, digest)| (name.as_str(), *digest)))?;
        }

        let line = |(name, digest): (&String, &Sha256)| {
            let is_compared = assets.iter().any(|(given, _)| given == name);
            format!("  {digest}  {name}{}", if is_compared { "" } else { "  (not compared)" })
        };
        Ok(Output::new(&attested)
            .line(format_args!("GitHub attested {} of {}", attested.tag, attested.repository))
            .lines(
                attested.signed_at.map(|time| {
                    format!("  at {time}, with the tag object {}", attested.tag_object)
                }),
            )
            .lines(attested.assets.iter().map(line)))
    }
}
