//! Verification of local bytes. Nothing here opens a socket.
//!
//! ```no_run
//! use lexops::{documents::{Document, TrustRoots}, verify::{self, Keys}};
//!
//! let roots = TrustRoots::parse(&std::fs::read("trust-roots.json")?)?;
//! let report = verify::release("downloads".as_ref(), &Keys::new(roots))?;
//! println!("{} is intact", report.tag);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub(crate) mod artifacts;
pub(crate) mod attestation;
pub(crate) mod bundle;
pub(crate) mod channels;
pub(crate) mod evidence;
mod expected;
pub(crate) mod files_bundle;
pub(crate) mod folder;
mod keys;
pub(crate) mod lex;
mod only;
pub(crate) mod reader;
pub(crate) mod tree;

use std::path::Path;

pub use attestation::AttestationRoot;
pub(crate) use attestation::{Attested, Authority, RootSource};
pub(crate) use bundle::{Bundle, Detail, Layout};
pub(crate) use expected::Expected;
pub use folder::{Check, Report};
pub(crate) use keys::Authentic;
pub use keys::Keys;
pub(crate) use only::{Only, Selector};

use crate::{
    documents::{Manifest, Sha256, Time},
    error::{Code, Diagnosis, Diagnostic, Result},
    system::Silent,
};

/// Verifies a folder that holds every file of one release, and nothing else.
///
/// It refuses the release if a fetch into this folder has learned that it is withdrawn.
pub fn release(folder: &Path, keys: &Keys) -> Result<Report> {
    release_under(folder, keys, &AttestationRoot::built_in())
}

/// As [`release`], with a root for GitHub's attestation other than the built-in one.
pub fn release_under(folder: &Path, keys: &Keys, root: &AttestationRoot) -> Result<Report> {
    folder::verify(folder, (keys, None), &Expected::default(), root, &Silent)
}

/// Verifies a signed manifest, and each file that it lists under `root`.
pub fn manifest(root: &Path, manifest: &[u8], signature: &[u8], keys: &Keys) -> Result<Manifest> {
    let manifest = keys.open(("the manifest", manifest), ("the signature", signature))?;
    artifacts::check_files(root, &manifest, &Silent)?;
    Ok(manifest)
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum VerifyError {
    #[error("the key `{key_id:.100}` is not in the trust roots, which hold: {known}")]
    UnknownKey { key_id: String, known: String },
    #[error("the key `{key_id}` may not sign releases; these may: {allowed}")]
    NotReleaseKey { key_id: String, allowed: String },
    #[error("the key `{key_id}` was revoked at {at}, so its signature does not count")]
    RevokedKey { key_id: String, at: Time },
    #[error(
        "the key `{0}` is retired, so it counts only for the earlier releases that the trust roots keep"
    )]
    RetiredKey(String),
    #[error(
        "a release needs {needed} signers, and of the keys that count, this one has only {signers}"
    )]
    TooFewSigners { signers: String, needed: usize },
    #[error(
        "{signature} is not a signature of {manifest} by the key `{key_id}` ({fingerprint:.16})"
    )]
    BadSignature { manifest: String, signature: String, key_id: String, fingerprint: Sha256 },
    #[error("{0} is missing")]
    Missing(String),
    #[error("{0} is not part of the release")]
    Unlisted(String),
    #[error("{0} is not a regular file")]
    NotAFile(String),
    #[error("{0} is a link or a file, where the release has a folder")]
    NotAFolder(String),
    #[error("{0} leads out of the folder through a link")]
    Escapes(String),
    #[error("there is no manifest, such as release.manifest.json, so this is not a signed release")]
    NotARelease,
    #[error("{0}")]
    Attestation(String),
    #[error(
        "it was signed under a certificate or timestamp authority that the attestation root does \
         not know; the root's newest authority starts {0}"
    )]
    UnknownAuthority(String),
}

impl VerifyError {
    pub(crate) const NEWER_ROOT: &str = "GitHub adds an authority about twice a year; save \
        `gh attestation trusted-root` to a file, and name it with --attestation-root";
}

impl Diagnostic for VerifyError {
    fn diagnose(&self) -> Diagnosis {
        match self {
            Self::UnknownKey { .. } | Self::NotReleaseKey { .. } => Code::KEY_UNTRUSTED.into(),
            Self::RevokedKey { .. } => Code::KEY_REVOKED.into(),
            Self::RetiredKey(_) => Code::KEY_RETIRED.into(),
            Self::TooFewSigners { .. } => Code::SIGNERS_TOO_FEW.into(),
            Self::BadSignature { .. } => Code::SIGNATURE_INVALID.into(),
            Self::Missing(_) => Code::FILE_MISSING.into(),
            Self::Unlisted(_) => Code::FILE_UNLISTED.hint("keep your own files in another folder; a verified folder holds only the release"),
            Self::NotAFolder(_) => Code::PATH_UNSAFE.hint("move it away, and run `lexops fetch` again"),
            Self::NotAFile(_) | Self::Escapes(_) => Code::PATH_UNSAFE.into(),
            Self::NotARelease => Code::NOT_A_RELEASE.hint(
"`lexops attestation verify` checks a release that is only attested, such as a dataset",
),
            Self::Attestation(_) => Code::ATTESTATION_INVALID.into(),
            Self::UnknownAuthority(_) => Code::ATTESTATION_AUTHORITY_UNKNOWN.hint(Self::NEWER_ROOT),
        }
    }
}
