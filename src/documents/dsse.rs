//! A DSSE envelope around an in-toto statement, with one signature.

use serde::{Deserialize, Serialize};

use super::{Document, Sha256, claim::Base64};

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
    /// `signature` is over [`Self::signed_bytes`] of the payload.
    pub(crate) fn new(payload: Vec<u8>, signature: Vec<u8>) -> Self {
        Self {
            payload_type: PayloadType::Only,
            payload: Base64(payload),
            signatures: [EnvelopeSignature { sig: Base64(signature) }],
        }
    }

    /// DSSE's pre-authentication encoding.
    pub(crate) fn signed_bytes(payload: &[u8]) -> Vec<u8> {
        let header = format!("DSSEv1 {} {PAYLOAD_TYPE} {} ", PAYLOAD_TYPE.len(), payload.len());
        [header.as_bytes(), payload].concat()
    }

    /// The payload, if `verifies` accepts the signature of this digest.
    pub(crate) fn open(self, verifies: impl FnOnce(&Sha256, &[u8]) -> bool) -> Option<Vec<u8>> {
        let digest = Sha256::of(&Self::signed_bytes(&self.payload.0));
        verifies(&digest, &self.signatures[0].sig.0).then_some(self.payload.0)
    }
}

impl Document for Envelope {
    const NAME: &str = "DSSE envelope";
    const SCHEMAS: &[&str] = &[];
    const LIMIT: u64 = 4 << 20;
}
