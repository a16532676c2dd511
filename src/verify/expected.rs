//! What a reader asks for beyond a good signature. An old release, or another project's under the
//! same key, is just as genuine as the one that was wanted.

use super::{Only, Report};
use crate::{
    documents::{Repository, Tag},
    error::{Code, Diagnosis, Diagnostic, Result, same},
};

#[derive(Default)]
pub(crate) struct Expected {
    pub(crate) tag: Option<Tag>,
    pub(crate) repository: Option<Repository>,
    /// Whether GitHub's attestation must be there, and be proved.
    pub(crate) attestation: bool,
    /// Which files must be there.
    pub(crate) only: Only,
    /// Whether to accept a release that the folder's floor says is withdrawn.
    pub(crate) allow_withdrawn: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("GitHub's attestation is required, and {0}")]
struct Unattested(String);

impl Diagnostic for Unattested {
    fn diagnose(&self) -> Diagnosis {
        Code::ATTESTATION_MISSING.hint("a folder has one if it was fetched from GitHub by lexops")
    }
}

impl Expected {
    pub(super) fn require(&self, report: &Report) -> Result<()> {
        if let Some(tag) = &self.tag {
            same("the signed tag", tag, &report.tag)?;
        }
        // Evaluation evidence does not sign its repository, so only its attestation can prove that.
        let is_evidence = report.checks.iter().any(|check| check.name == "review");
        let needs_attestation = self.attestation || (is_evidence && self.repository.is_some());
        let unproved =
            report.checks.iter().find(|check| check.name == "attestation" && !check.proved);
        if let Some(check) = unproved.filter(|_| needs_attestation) {
            return Err(Unattested(check.detail.clone()).into());
        }
        if let Some((expected, found)) = self.repository.as_ref().zip(report.repository.as_ref()) {
            same("the signed repository", expected, found)?;
        }
        Ok(())
    }
}
