//! `verify`.

use std::path::PathBuf;

use clap::Args;

use super::{CliError, Output, Session, help::INDEXES, published::WITHDRAWN, trust::TrustArgs};
use crate::{
    documents::{Repository, Tag},
    error::{Code, Context, Result},
    files::Pattern,
    system::disk,
    verify::{Expected, Only, RootSource, evidence::Evidence, folder},
};

pub(super) const NOT_CHECKED: &str = "not checked";

#[derive(Args)]
pub(super) struct Verify {
    /// A folder that holds the files of one release. No key or configuration is taken from it
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    #[command(flatten)]
    trust: TrustArgs,
    /// Refuse any other release
    #[arg(long)]
    tag: Option<Tag>,
    /// Refuse a release of any other repository
    #[arg(long, value_name = "OWNER/REPO")]
    repo: Option<Repository>,
    /// Refuse it unless it has GitHub's attestation that exactly these files are locked
    #[arg(long)]
    require_attestation: bool,
    /// Require only the files whose names or paths match, as after `fetch --only` (repeatable)
    #[arg(long, value_name = "GLOB")]
    only: Vec<Pattern>,
    /// Accept the release although a fetch into the folder has learned that it is withdrawn
    #[arg(long)]
    allow_withdrawn: bool,
    /// For evaluation evidence: the keys that may sign its review and its admission
    #[arg(long, value_name = "FILE", help_heading = INDEXES)]
    review_roots: Option<PathBuf>,
}

impl Verify {
    pub(super) async fn run(self, session: &Session) -> Result<Output> {
        session.distrust(&self.folder);
        let source = self.attestation_root(session)?.clone();
        session.require_independent(source.file.as_deref())?;
        session.require_independent(source.tuf_root.as_deref())?;
        session.require_independent(self.review_roots.as_deref())?;
        let (root, keys) = (source.load()?, self.trust.keys(session).await?);
        let reviewers = self.review_roots.as_deref().map(disk::read_document).transpose()?;
        let expected = Expected {
            tag: self.tag,
            repository: self.repo,
            attestation: self.require_attestation,
            only: Only::new(&self.only),
            allow_withdrawn: self.allow_withdrawn,
        };
        let report = session
            .offline(move |reporter| {
                let keys = (&keys, reviewers.as_ref());
                let under = |root| folder::verify(&self.folder, keys, &expected, &root, reporter);
                // The built-in root goes first, since a later lexops may be past the folder's proof.
                match under(root) {
                    Err(error) if error.cause() == Code::ATTESTATION_AUTHORITY_UNKNOWN => {
                        under(Evidence(&self.folder).proved_root(&source)?.ok_or(error)?)
                    }
                    Err(error) if error.cause() == Code::FILE_MISSING => Err(error).or_hint(
                        "run `lexops fetch` again; if that had --only, give `verify` the same",
                    ),
                    Err(error) if error.cause() == Code::RELEASE_WITHDRAWN => Err(error).or_hint(
                        "the files are genuine, but do not use them; if you must, add --allow-withdrawn",
                    ),
                    report => report,
                }
            })
            .await?;

        let line = |check: &folder::Check| {
            checklist(if check.proved { "proved" } else { NOT_CHECKED }, &check.detail)
        };
        let home = report.repository.as_ref().map(|it| format!(" of {it}")).unwrap_or_default();
        let mark = if report.withdrawn.is_some() { WITHDRAWN } else { "" };
        let origin = self.trust.origin(session)?;
        Ok(Output::new(&report)
            .with("trust_roots", &origin)
            .line(format_args!("Verified {}{home}{mark}", report.tag))
            .line(checklist("keys from", &origin))
            .lines(report.checks.iter().map(line))
            .lines(report.withdrawn.iter().map(|reason| format!("It has been withdrawn: {reason}")))
            .lines(
                (report.semantic_activation == Some(false)).then_some(
                    "It is quarantined: its benchmark failed, so semantic search is off.",
                ),
            ))
    }

    /// Whoever brings their own trust roots takes nothing from a lexops.toml that lies about.
    fn attestation_root<'a>(&self, session: &'a Session) -> Result<&'a RootSource> {
        if self.trust.file().is_some() {
            return Ok(&session.runtime.attestation_root);
        }
        let hint = "name the project's keys with --trust-roots; none are taken from the folder being checked";
        let project =
            (!self.trust.is_given()).then(|| session.project_or_hint(hint)).transpose()?;
        match project.filter(|project| project.trust_file().is_some()) {
            Some(project) => Ok(&project.attestation_root),
            None => {
                let problem = "verify opens no connection, so it needs the trust roots in a file; \
                    `lexops key show --save FILE` makes one";
                Err(CliError::Usage(problem.to_owned()).into())
            }
        }
    }
}

pub(super) fn checklist(verdict: &str, detail: &str) -> String {
    format!("  {verdict:<11} {detail}")
}
