//! The embedded host's attestation: GitHub's statement in a DSSE envelope, signed by the store's key.

use serde::{Deserialize, Serialize};

use super::{Attested, invalid, statement::PAYLOAD_TYPE};
use crate::{
    documents::{Document, PrivateKey, PublicKey, Sha256, Signature, claim::Base64, constant},
    error::{Result, same},
};

constant!(StatementSchema = "lexops-release-statement/1");

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Signed {
    schema: StatementSchema,
    host_key_pem: String,
    envelope: Envelope,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Envelope {
    payload_type: String,
    payload: Base64,
    signatures: [EnvelopeSignature; 1],
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct EnvelopeSignature {
    sig: String,
}

impl Document for Signed {
    const NAME: &str = "release statement";
    const SCHEMAS: &[&str] = &["lexops-release-statement/1"];
    const LIMIT: u64 = super::LIMIT;
}

pub(crate) fn sign(attested: &Attested, key: &PrivateKey) -> Vec<u8> {
    let payload = attested.to_payload();
    let signatures = [EnvelopeSignature { sig: key.sign(&signed_digest(&payload)).to_string() }];
    let envelope =
        Envelope { payload_type: PAYLOAD_TYPE.to_owned(), payload: Base64(payload), signatures };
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
    let Envelope { payload_type, payload, signatures: [signature] } =
        Signed::parse(attestation)?.envelope;
    same("payloadType", PAYLOAD_TYPE, &payload_type)?;
    if !key.verifies(&signed_digest(&payload.0), &Signature::parse(signature.sig.as_bytes())?) {
        return invalid(format!("it is not signed by the host's key ({:.16})", key.fingerprint()));
    }
    Attested::parse(&payload.0)
}

/// DSSE's pre-authentication encoding.
fn signed_digest(payload: &[u8]) -> Sha256 {
    let header = format!("DSSEv1 {} {PAYLOAD_TYPE} {} ", PAYLOAD_TYPE.len(), payload.len());
    Sha256::of(&[header.as_bytes(), payload].concat())
}
