//! GitHub's attestations: Sigstore bundles under GitHub's own authorities. This is the only module
//! that knows the `sigstore-verify` crate.

use std::{path::PathBuf, sync::Arc};

use jiff::Timestamp;
use sigstore_verify::{
    CertificateError, Error as SigstoreError, TimestampError, VerificationPolicy, Verifier,
    trust_root::{SigstoreInstance, TrustedRoot},
    types::{Bundle, Sha256Hash, SignatureContent},
};

use super::{Attested, invalid};
use crate::{
    documents::{Document, DocumentError, dsse::PAYLOAD_TYPE, text},
    error::{Context, Error, Result, same},
    system::disk,
    verify::VerifyError,
};

/// The authorities under which GitHub signs and timestamps its release attestations.
///
/// GitHub adds new ones about twice a year, so the built-in root will stop verifying new releases.
#[derive(Clone)]
pub struct AttestationRoot {
    verifier: Arc<Verifier>,
    newest_authority: Option<Timestamp>,
    signer: String,
    /// For a root that came from GitHub's TUF repository: the `RootProof` that leads to it.
    pub(super) proof: Option<Arc<[u8]>>,
    /// For the built-in root: why a newer one could not be had.
    refresh_failure: Option<Error>,
}

/// Where a root comes from. It is read when it is first needed.
#[derive(Clone, Default)]
pub(crate) struct RootSource {
    /// Nothing means the built-in root.
    pub(crate) file: Option<PathBuf>,
    pub(crate) trust_domain: Option<String>,
    /// The `root.json` from which a refresh starts. Nothing means GitHub's, which is built in.
    pub(crate) tuf_root: Option<PathBuf>,
}

impl RootSource {
    pub(crate) fn load(&self) -> Result<AttestationRoot> {
        let root = match &self.file {
            Some(path) => {
                AttestationRoot::parse(&disk::read(path, super::LIMIT)?).about(path.display())?
            }
            None => AttestationRoot::built_in(),
        };
        Ok(self.in_domain(root))
    }

    pub(super) fn in_domain(&self, root: AttestationRoot) -> AttestationRoot {
        match &self.trust_domain {
            Some(domain) => root.in_trust_domain(domain),
            None => root,
        }
    }
}

impl AttestationRoot {
    /// The root of github.com as it stood when this version of lexops was built.
    pub fn built_in() -> Self {
        let root = SigstoreInstance::GitHub.embedded_trusted_root_json();
        Self::parse(root.as_bytes()).expect("the built-in root is valid")
    }

    /// Reads a `trusted_root.json`, or the output of `gh attestation trusted-root`.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let shape = |problem: String| DocumentError::Shape { name: "attestation root", problem };
        let text = text::decode(bytes)?;
        let mut roots = serde_json::Deserializer::from_str(&text)
            .into_iter::<TrustedRoot>()
            .collect::<Result<Vec<_>, _>>()
            .map_err(|error| shape(error.to_string()))?;
        // gh prints the public Sigstore root too. GitHub's own is the one with no transparency log.
        roots.retain(|root| root.tlogs.is_empty() && !root.certificate_authorities.is_empty());
        let [root] = &roots[..] else {
            let problem = format!("it holds {} roots of GitHub's kind, not one", roots.len());
            return Err(shape(problem).into());
        };
        let starts = root.certificate_authorities.iter().filter_map(|ca| Some(ca.valid_for?.start));
        let root = Self {
            newest_authority: starts.max(),
            verifier: Arc::new(Verifier::new(root).map_err(|error| shape(error.to_string()))?),
            signer: String::new(),
            proof: None,
            refresh_failure: None,
        };
        Ok(root.in_trust_domain("dotcom"))
    }

    /// For an enterprise with data residency, whose releases have a signer of their own.
    pub fn in_trust_domain(self, domain: &str) -> Self {
        Self { signer: format!("https://{domain}.releases.github.com"), ..self }
    }

    pub(crate) fn proved_by(self, proof: Vec<u8>) -> Self {
        Self { proof: Some(proof.into()), ..self }
    }

    pub(crate) fn standing_in_after(self, refresh_failure: Error) -> Self {
        Self { refresh_failure: Some(refresh_failure), ..self }
    }

    pub(crate) fn is_refreshed(&self) -> bool {
        self.proof.is_some()
    }

    pub(crate) fn newest_authority(&self) -> Option<Timestamp> {
        self.newest_authority
    }

    /// Checks the timestamp, the chain as of that time, the signer and the signature.
    pub(super) fn open(&self, attestation: &[u8]) -> Result<Attested> {
        let (bundle, mut attested) = read(attestation)?;
        // The crate wants the digest of some subject. Which ones there must be is up to our callers.
        let Some(digest) = attested.assets.values().next() else {
            return invalid("it attests no asset, and only a release with assets can be checked");
        };
        // GitHub uses no transparency log, and its certificates name no issuer.
        let policy = VerificationPolicy::any_identity()
            .require_identity(&self.signer)
            .skip_tlog_unsafe()
            .skip_sct();
        match self.verifier.verify(Sha256Hash::new(*digest.as_bytes()), &bundle, &policy) {
            Ok(verified) => attested.signed_at = verified.verified_timestamps().first().copied(),
            Err(error) if is_from_unknown_authority(&error) => {
                if let Some(failure) = self.refresh_failure.clone() {
                    return Err(failure.with_hint(VerifyError::NEWER_ROOT))
                        .about("the built-in root does not know its authority");
                }
                let newest = self.newest_authority.map(|start| start.strftime("%F").to_string());
                return Err(VerifyError::UnknownAuthority(newest.unwrap_or("never".into())).into());
            }
            Err(SigstoreError::SignatureInvalid { .. }) => {
                return invalid("its signature does not cover its statement");
            }
            Err(error) => return invalid(error.to_string()),
        }
        Ok(attested)
    }
}

/// What a bundle says, before any of it is checked.
pub(super) fn read(attestation: &[u8]) -> Result<(Bundle, Attested)> {
    let Unchecked(bundle) = Unchecked::parse(attestation)?;
    let SignatureContent::DsseEnvelope(envelope) = &bundle.content else {
        return invalid("it signs a file, and not a statement about a release");
    };
    same("payloadType", PAYLOAD_TYPE, &envelope.payload_type)?;
    let attested = Attested::parse(envelope.payload.as_bytes())?;
    Ok((bundle, attested))
}

#[derive(serde::Deserialize)]
#[serde(transparent)]
struct Unchecked(Bundle);

impl Document for Unchecked {
    const NAME: &str = "Sigstore bundle";
    const SCHEMAS: &[&str] = &[];
    const LIMIT: u64 = super::LIMIT;
    // Only the statement inside is signed, so a shell may re-encode the file.
    const EDITED: bool = true;
}

fn is_from_unknown_authority(error: &SigstoreError) -> bool {
    match error {
        SigstoreError::Certificate(CertificateError::ChainInvalid(why)) => {
            // A later authority has the same name as its predecessors, and another key.
            why.contains("UnknownIssuer") || why.contains("InvalidSignatureForPublicKey")
        }
        SigstoreError::Timestamp(TimestampError::Invalid(why)) => {
            why.contains("does not match any trusted") || why.contains("no timestamp authorities")
        }
        SigstoreError::Certificate(CertificateError::NoValidAuthority { .. })
        | SigstoreError::Timestamp(TimestampError::OutsideAuthorityValidity { .. }) => true,
        _ => false,
    }
}
