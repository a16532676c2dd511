//! A host's signed statement that it locked a release with exactly these assets.

pub(crate) mod embedded;
mod handout;
mod sigstore;
mod statement;
#[cfg(feature = "cli")]
mod tuf;

pub(crate) use handout::bundle_in;
pub use sigstore::AttestationRoot;
pub(crate) use sigstore::RootSource;
pub(crate) use statement::Attested;
#[cfg(feature = "cli")]
pub(crate) use tuf::RootProof;

use super::VerifyError;
use crate::{documents::PublicKey, error::Result};

/// The largest accepted attestation, in bytes.
pub(crate) const LIMIT: u64 = 4 << 20;

/// Who must have signed an attestation.
#[derive(Clone)]
pub(crate) enum Authority {
    /// The embedded host with this key.
    Embedded(PublicKey),
    GitHub(AttestationRoot),
}

impl Authority {
    /// Checks the signature, and gives what was signed. The caller compares that with the release.
    pub(crate) fn open(&self, attestation: &[u8]) -> Result<Attested> {
        match self {
            Self::Embedded(key) => embedded::open(attestation, key),
            Self::GitHub(root) => root.open(attestation),
        }
    }

    /// What an offline reader needs in order to trust this authority too, if anything.
    pub(crate) fn proof(&self) -> Option<std::sync::Arc<[u8]>> {
        match self {
            Self::Embedded(_) => None,
            Self::GitHub(root) => root.proof.clone(),
        }
    }
}

/// What an attestation says, with nothing to vouch for it.
pub(crate) fn claimed(attestation: &[u8]) -> Result<Attested> {
    match embedded::is_statement(attestation) {
        true => embedded::open(attestation, &embedded::claimed_key(attestation)?),
        false => Ok(sigstore::read(attestation)?.1),
    }
}

fn invalid<T>(problem: impl Into<String>) -> Result<T> {
    Err(VerifyError::Attestation(problem.into()).into())
}
