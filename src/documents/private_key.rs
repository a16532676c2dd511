//! A signing key, read from PEM however its lines have been treated.

use base64::{Engine, engine::general_purpose::STANDARD};
use p256::{
    ecdsa::{self, signature::hazmat::PrehashSigner},
    pkcs8::{DecodePrivateKey, EncodePrivateKey, LineEnding, PrivateKeyInfoRef},
};

use super::{PublicKey, Sha256, Signature, text};
use crate::error::{Code, Diagnosis, Diagnostic, Result};

/// Why some text is no usable key. None of these repeats any of the text.
#[derive(Debug, PartialEq, thiserror::Error)]
enum Unusable {
    #[error("it is not a private key in PEM: it has no line `-----BEGIN … KEY-----` of that kind")]
    NoKey,
    #[error("it is a public key, and signing takes the private one")]
    Public,
    #[error("the private key is encrypted, and not as PKCS#8 is")]
    Encrypted,
    #[error("the private key is in cosign's own format")]
    Cosign,
    #[error("the private key is in OpenSSH's own format")]
    OpenSsh,
    #[error("it is {0}, and lexops signs only with ECDSA on the curve P-256")]
    OtherKind(&'static str),
    #[error("the private key is cut short or damaged")]
    Damaged,
}

impl Diagnostic for Unusable {
    fn diagnose(&self) -> Diagnosis {
        Code::DOCUMENT_INVALID.hint(match self {
            Self::NoKey | Self::Public | Self::Cosign | Self::OtherKind(_) => {
                "`lexops key generate` makes a key of the right kind"
            }
            Self::Encrypted => "`openssl pkcs8 -topk8 -in KEY -out NEW` converts it",
            Self::OpenSsh => "`ssh-keygen -p -m pkcs8 -f KEY` converts it",
            Self::Damaged => "copy it again, from its BEGIN line to its END line",
        })
    }
}

/// A signing key. It has no `Debug`, so that it cannot be logged.
#[derive(Clone)]
pub(crate) struct PrivateKey(p256::SecretKey);

impl PrivateKey {
    pub(crate) const LIMIT: u64 = 16 << 10;
    /// How the first line of every private key in PEM ends.
    pub(crate) const PEM_MARK: &str = "PRIVATE KEY-----";

    /// Nothing when these 32 bytes are not a valid scalar, which is so for one draw in four billion.
    pub(crate) fn from_scalar(bytes: &[u8]) -> Option<Self> {
        p256::SecretKey::from_slice(bytes).ok().map(Self)
    }

    /// Reads PKCS#8 or SEC1.
    pub(crate) fn from_der(der: &[u8]) -> Option<Self> {
        let key = p256::SecretKey::from_pkcs8_der(der).ok();
        key.or_else(|| p256::SecretKey::from_sec1_der(der).ok()).map(Self)
    }

    /// Reads the same in PEM. Other blocks may come first, as `openssl ecparam` puts the curve there.
    pub(crate) fn from_pem(bytes: &[u8]) -> Result<Self> {
        let text = text::decode(bytes)?;
        let Some((label, body)) = text.split_once(Self::PEM_MARK) else {
            let is_public = text.contains("PUBLIC KEY-----");
            return Err(if is_public { Unusable::Public } else { Unusable::NoKey }.into());
        };
        let fault = || match label.trim_end() {
            label if label.ends_with("SIGSTORE") || label.ends_with("COSIGN") => Unusable::Cosign,
            label if label.ends_with("OPENSSH") => Unusable::OpenSsh,
            _ if body.contains(",ENCRYPTED") => Unusable::Encrypted,
            label if label.ends_with("RSA") => Unusable::OtherKind("an RSA key"),
            _ => explain(&der(body).unwrap_or_default()),
        };
        Self::from_pem_body(body).ok_or_else(|| fault().into())
    }

    /// As [`Self::from_der`], with the reason if it is no usable key.
    pub(crate) fn from_decrypted(der: &[u8]) -> Result<Self> {
        Self::from_der(der).ok_or_else(|| explain(der).into())
    }

    /// The DER of a key in PEM that is encrypted as PKCS#8. Nothing for any other text.
    pub(crate) fn encrypted_in(bytes: &[u8]) -> Option<Vec<u8>> {
        let text = text::decode(bytes).ok()?;
        let (label, body) = text.split_once(Self::PEM_MARK)?;
        label.trim_end().ends_with("BEGIN ENCRYPTED").then(|| der(body))?
    }

    /// Reads the text that follows [`Self::PEM_MARK`].
    pub(crate) fn from_pem_body(body: &str) -> Option<Self> {
        Self::from_der(&der(body)?)
    }

    pub(crate) fn to_pem(&self) -> impl AsRef<[u8]> + use<> {
        self.0.to_pkcs8_pem(LineEnding::LF).expect("a valid key encodes")
    }

    /// As PKCS#8.
    pub(crate) fn to_der(&self) -> p256::pkcs8::SecretDocument {
        self.0.to_pkcs8_der().expect("a valid key encodes")
    }

    pub(crate) fn public_key(&self) -> PublicKey {
        PublicKey(self.0.public_key().into())
    }

    /// Deterministic, as RFC 6979 describes.
    pub(crate) fn sign(&self, digest: &Sha256) -> Signature {
        let signature = ecdsa::SigningKey::from(&self.0).sign_prehash(digest.as_bytes());
        Signature(signature.expect("the digest has the curve's length"))
    }
}

/// A secret that has been through a form or a JSON string has spaces, `\n` or nothing for its line
/// breaks. They carry no meaning, so all of these give the same bytes.
pub(crate) fn der(body: &str) -> Option<Vec<u8>> {
    let mut digits = body.split('-').next()?.replace("\\n", "").replace("\\r", "");
    digits.retain(|c| !c.is_whitespace());
    STANDARD.decode(digits).ok()
}

fn explain(der: &[u8]) -> Unusable {
    /// By the DER of the object id of an algorithm or a curve.
    const KINDS: [(&[u8], &str); 5] = [
        (b"\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x01\x01", "an RSA key"),
        (b"\x06\x03\x2b\x65\x70", "an Ed25519 key"),
        (b"\x06\x05\x2b\x81\x04\x00\x22", "a key on the curve P-384"),
        (b"\x06\x05\x2b\x81\x04\x00\x23", "a key on the curve P-521"),
        (b"\x06\x05\x2b\x81\x04\x00\x0a", "a key on the curve secp256k1"),
    ];
    let names = |id: &[u8]| memchr::memmem::find(der, id).is_some();
    match KINDS.iter().find(|(id, _)| names(id)) {
        Some((_, kind)) => Unusable::OtherKind(kind),
        None if !names(PublicKey::CURVE_ID) && PrivateKeyInfoRef::try_from(der).is_ok() => {
            Unusable::OtherKind("a key of another algorithm or curve")
        }
        None => Unusable::Damaged,
    }
}
