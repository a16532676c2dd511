//! The embedded host's attestation: GitHub's statement in a DSSE envelope, signed by the store's key.

use serde::{Deserialize, Serialize};

use super::{Attested, invalid};
use crate::{
    documents::{Document, PrivateKey, PublicKey, Signature, constant, dsse::Envelope},
    error::Result,
};

constant!(StatementSchema = "lexops-release-statement/1");

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Signed {
    schema: StatementSchema,
    host_key_pem: String,
    envelope: Envelope,
}

impl Document for Signed {
    const NAME: &str = "release statement";
    const SCHEMAS: &[&str] = &["lexops-release-statement/1"];
    const LIMIT: u64 = super::LIMIT;
}

pub(crate) fn sign(attested: &Attested, key: &PrivateKey) -> Vec<u8> {
    let payload = attested.to_payload();
    let signature = key.sign(&Envelope::digest(&payload));
    let envelope = Envelope::new(payload, signature.to_raw());
    let signed =
        Signed { schema: StatementSchema::Only, host_key_pem: key.public_key().to_pem(), envelope };
    serde_json::to_vec(&signed).expect("an envelope has only string keys")
}

/// Whether this is meant to be a statement of the embedded host, and not a Sigstore bundle.
pub(crate) fn is_statement(attestation: &[u8]) -> bool {
    #[derive(Deserialize)]
    struct Peek {
        schema: Option<serde::de::IgnoredAny>,
    }
    serde_json::from_slice::<Peek>(attestation).is_ok_and(|it| it.schema.is_some())
}

/// The key that a statement says signed it. Nothing vouches for that key.
pub(crate) fn claimed_key(attestation: &[u8]) -> Result<PublicKey> {
    PublicKey::from_pem(&Signed::parse(attestation)?.host_key_pem)
}

pub(super) fn open(attestation: &[u8], key: &PublicKey) -> Result<Attested> {
    let payload = Signed::parse(attestation)?.envelope.open(|digest, raw| {
        Signature::from_raw(raw).is_ok_and(|signature| key.verifies(digest, &signature))
    });
    match payload {
        Some(payload) => Attested::parse(&payload),
        None => invalid(format!("it is not signed by the host's key ({:.16})", key.fingerprint())),
    }
}
