//! A host's signed statement that it locked a release with exactly these assets.

pub(crate) mod embedded;
mod statement;

pub(crate) use statement::Attested;

use super::VerifyError;
use crate::{documents::PublicKey, error::Result};

/// The largest accepted attestation, in bytes.
pub(crate) const LIMIT: u64 = 4 << 20;

/// Who must have signed an attestation.
#[derive(Clone)]
pub(crate) enum Authority {
    /// The embedded host with this key.
    Embedded(PublicKey),
}

impl Authority {
    /// Checks the signature, and gives what was signed. The caller compares that with the release.
    pub(crate) fn open(&self, attestation: &[u8]) -> Result<Attested> {
        match self {
            Self::Embedded(key) => embedded::open(attestation, key),
        }
    }
}

fn invalid<T>(problem: impl Into<String>) -> Result<T> {
    Err(VerifyError::Attestation(problem.into()).into())
}
