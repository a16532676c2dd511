//! A DSSE envelope around an in-toto statement, with one signature, and the Sigstore bundle around that.

use serde::{Deserialize, Serialize};

use super::{Document, Hasher, PublicKey, Sha256, claim::Base64, json};

pub(crate) const STATEMENT_TYPE: &str = "https://in-toto.io/Statement/v1";
pub(crate) const PAYLOAD_TYPE: &str = "application/vnd.in-toto+json";
constant!(PayloadType = "application/vnd.in-toto+json");

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Envelope {
    payload_type: PayloadType,
    payload: Base64,
    signatures: [EnvelopeSignature; 1],
}

// It has no `keyid`, because cosign passes over a signature whose id is not spelled as its own.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct EnvelopeSignature {
    sig: Base64,
}

impl Envelope {
    /// `signature` is over the [`Self::digest`] of the payload.
    pub(crate) fn new(payload: Vec<u8>, signature: Vec<u8>) -> Self {
        Self {
            payload_type: PayloadType::Only,
            payload: Base64(payload),
            signatures: [EnvelopeSignature { sig: Base64(signature) }],
        }
    }

    /// The digest of DSSE's pre-authentication encoding, which is what is signed.
    pub(crate) fn digest(payload: &[u8]) -> Sha256 {
        let mut hasher = Hasher::new();
        hasher.update(
            format!("DSSEv1 {} {PAYLOAD_TYPE} {} ", PAYLOAD_TYPE.len(), payload.len()).as_bytes(),
        );
        hasher.update(payload);
        hasher.finish()
    }

    /// The bytes of a Sigstore bundle with a plain key and no log entry. A reader makes them again
    /// and compares them, so they must never change.
    pub(crate) fn to_bundle(&self, key: &PublicKey) -> Vec<u8> {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Bundle<'a> {
            media_type: &'static str,
            verification_material: serde_json::Value,
            dsse_envelope: &'a Envelope,
        }
        // `model_signing` requires the digest of the key's text, and not its fingerprint.
        let hint = Sha256::of(format!("{}\n", key.to_pem()).as_bytes());
        json::compact(&Bundle {
            media_type: "application/vnd.dev.sigstore.bundle.v0.3+json",
            verification_material: serde_json::json!({ "publicKey": { "hint": hint }, "tlogEntries": [] }),
            dsse_envelope: self,
        })
    }

    /// The payload, if `verifies` accepts the signature of this digest.
    pub(crate) fn open(self, verifies: impl FnOnce(&Sha256, &[u8]) -> bool) -> Option<Vec<u8>> {
        let digest = Self::digest(&self.payload.0);
        verifies(&digest, &self.signatures[0].sig.0).then_some(self.payload.0)
    }
}

impl Document for Envelope {
    const NAME: &str = "DSSE envelope";
    const SCHEMAS: &[&str] = &[];
    const LIMIT: u64 = 4 << 20;
}
