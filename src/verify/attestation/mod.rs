//! A host's signed statement that it locked a release with exactly these assets.

pub(crate) mod embedded;
mod handout;
mod sigstore;
mod statement;

pub(crate) use handout::bundle_in;
pub use sigstore::AttestationRoot;
pub(crate) use sigstore::RootSource;
pub(crate) use statement::Attested;

use super::VerifyError;
use crate::{
    documents::{PublicKey, Tag},
    error::Result,
};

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
}

/// What an attestation says, with nothing to vouch for it.
pub(crate) fn claimed(attestation: &[u8]) -> Result<Attested> {
    match embedded::is_statement(attestation) {
        true => embedded::open(attestation, &embedded::claimed_key(attestation)?),
        false => Ok(sigstore::read(attestation)?.1),
    }
}

/// Whether a bundle says that it is about another tag. That is only a reason to pass it over.
pub(crate) fn names_other_tag(attestation: &[u8], tag: &Tag) -> bool {
    sigstore::read(attestation).is_ok_and(|(_, claimed)| claimed.tag != tag.as_str())
}

fn invalid<T>(problem: impl Into<String>) -> Result<T> {
    Err(VerifyError::Attestation(problem.into()).into())
}
