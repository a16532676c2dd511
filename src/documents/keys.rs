//! ECDSA P-256 keys and signatures, spelled as Lex spells them.

use std::fmt;

use aws_lc_rs::{
    digest::{Digest, SHA256},
    signature::{ECDSA_P256_SHA256_FIXED, UnparsedPublicKey},
};
use base64::{
    Engine,
    engine::general_purpose::{STANDARD, STANDARD_PAD_INDIFFERENT},
};
use p256::{
    ecdsa,
    pkcs8::{DecodePublicKey, EncodePublicKey, LineEnding},
};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{DocumentError, Sha256, text};
use crate::error::Result;

/// The public half of a signing key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PublicKey(pub(super) ecdsa::VerifyingKey);

impl PublicKey {
    /// The object id of the curve P-256, in DER.
    pub(crate) const CURVE_ID: &[u8] = b"\x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07";

    /// Reads a `PUBLIC KEY` block.
    pub fn from_pem(pem: &str) -> Result<Self> {
        let key = ecdsa::VerifyingKey::from_public_key_pem(pem.trim());
        Ok(Self(key.map_err(|_| DocumentError::NotKeyMaterial("a P-256 public key in PEM"))?))
    }

    /// Reads a SubjectPublicKeyInfo.
    pub(crate) fn from_der(der: &[u8]) -> Option<Self> {
        ecdsa::VerifyingKey::from_public_key_der(der).ok().map(Self)
    }

    /// Reads the coordinates of a JSON Web Key, with however many zeros they start.
    pub(crate) fn from_coordinates(x: &[u8], y: &[u8]) -> Option<Self> {
        let mut point = vec![4];
        for coordinate in [x, y] {
            let digits = &coordinate[coordinate.iter().take_while(|&&byte| byte == 0).count()..];
            point.extend(std::iter::repeat_n(0, 32usize.checked_sub(digits.len())?));
            point.extend(digits);
        }
        ecdsa::VerifyingKey::from_sec1_bytes(&point).ok().map(Self)
    }

    /// Writes a `PUBLIC KEY` block, with no final newline.
    pub fn to_pem(&self) -> String {
        let pem = self.0.to_public_key_pem(LineEnding::LF).expect("a valid key encodes");
        pem.trim_end().to_owned()
    }

    /// The digest of the key's SubjectPublicKeyInfo in DER.
    pub fn fingerprint(&self) -> Sha256 {
        Sha256::of(self.0.to_public_key_der().expect("a valid key encodes").as_bytes())
    }

    /// Whether this key made `signature` over bytes with this digest. Low and high `s` both count.
    pub fn verifies(&self, digest: &Sha256, signature: &Signature) -> bool {
        // AWS-LC verifies many times faster than `p256`, which is kept for its deterministic signing.
        let key = UnparsedPublicKey::new(&ECDSA_P256_SHA256_FIXED, self.0.to_sec1_bytes());
        Digest::import_less_safe(digest.as_bytes(), &SHA256)
            .and_then(|digest| key.verify_digest(&digest, &signature.0.to_bytes()))
            .is_ok()
    }
}

/// An ECDSA P-256 signature.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signature(pub(super) ecdsa::Signature);

impl Signature {
    /// The largest accepted signature file, in bytes.
    pub const LIMIT: u64 = 4096;

    /// Reads a signature file: 64 bytes in base64 or base64url, padded or not.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        if bytes.len() as u64 > Self::LIMIT {
            return Err(DocumentError::TooLarge { limit: Self::LIMIT }.into());
        }
        let text = text::decode(bytes)?.trim_ascii().replace('-', "+").replace('_', "/");
        let raw = STANDARD_PAD_INDIFFERENT.decode(text);
        Self::from_raw(&raw.map_err(|_| DocumentError::NotKeyMaterial("a signature in base64"))?)
    }

    /// Reads `r` then `s`, 32 bytes each.
    pub(crate) fn from_raw(raw: &[u8]) -> Result<Self> {
        let expected = "a signature of 64 raw bytes, r then s (DER is not accepted)";
        Ok(Self(
            ecdsa::Signature::from_slice(raw)
                .map_err(|_| DocumentError::NotKeyMaterial(expected))?,
        ))
    }

    pub(crate) fn to_raw(&self) -> Vec<u8> {
        self.0.to_vec()
    }

    /// The form that OpenSSL and Sigstore's tools read.
    pub(crate) fn to_der(&self) -> Vec<u8> {
        self.0.to_der().as_bytes().to_vec()
    }

    pub(crate) fn from_der(der: &[u8]) -> Option<Self> {
        ecdsa::Signature::from_der(der).ok().map(Self)
    }

    /// The bytes of a `.sig` file: padded base64 and LF.
    pub fn to_bytes(&self) -> Vec<u8> {
        format!("{self}\n").into_bytes()
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&STANDARD.encode(self.0.to_bytes()))
    }
}

impl Serialize for Signature {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Signature {
    fn deserialize<D: Deserializer<'de>>(parser: D) -> Result<Self, D::Error> {
        Self::parse(String::deserialize(parser)?.as_bytes()).map_err(serde::de::Error::custom)
    }
}
