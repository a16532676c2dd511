//! Throwaway certificate authorities.

use std::{path::PathBuf, sync::LazyLock};

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, KeyUsagePurpose,
};

pub(crate) const ORGANIZATION: &str = "GitHub, Inc.";

pub(crate) struct Tls {
    pub(crate) ca_pem: String,
    pub(crate) certificate: rcgen::Certificate,
    pub(crate) key: KeyPair,
    ca_file: PathBuf,
}

/// For every HTTPS peer of this process.
pub(crate) static TLS: LazyLock<Tls> = LazyLock::new(|| {
    let (ca, key) = (authority("Test CA"), p256());
    let server = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
    let certificate = server.signed_by(&key, &ca).unwrap();
    Tls { ca_file: crate::keep("ca.pem", &ca.pem()), ca_pem: ca.pem(), certificate, key }
});

/// What a client must trust to reach the HTTPS peers.
pub fn ca_file() -> PathBuf {
    TLS.ca_file.clone()
}

pub(crate) fn named(name: &str) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, name);
    params
}

pub(crate) fn authority(name: &str) -> CertifiedIssuer<'static, KeyPair> {
    let mut params = named(name);
    // By this `gh` tells GitHub's authority from the public Sigstore's.
    params.distinguished_name.push(DnType::OrganizationName, ORGANIZATION);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    CertifiedIssuer::self_signed(params, p256()).unwrap()
}

/// A new P-256 key. The library's default curve is another.
pub(crate) fn p256() -> KeyPair {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap()
}
