//! What every signer must do. Each back end runs this unchanged.

use std::process::Command;

use super::*;

pub(crate) async fn run(signer: &dyn Signer) {
    let key = signer.describe().await.unwrap();
    assert!(key.enabled && !key.exportable);
    assert_eq!(signer.describe().await.unwrap().public_key, key.public_key);
    assert_eq!(PublicKey::from_pem(&key.public_key.to_pem()).unwrap(), key.public_key);

    for round in 0..16u8 {
        let digest = Sha256::of(&[round]);
        let file = signer.sign(&digest).await.unwrap().to_bytes();
        assert_eq!(file.len(), 89);
        let signature = Signature::parse(&file).unwrap();
        assert!(!key.public_key.verifies(&Sha256::of(b"other"), &signature));
        require_valid(&key.public_key, &[round], &signature);
    }
}

/// Signs until it has met a high `s`, and an `r` and an `s` that start with a zero byte. DER writes
/// each of those with another length. One signature in 256 has such a zero.
pub(crate) async fn awkward_signatures(signer: &dyn Signer) {
    let key = signer.describe().await.unwrap().public_key;
    let mut unmet: Vec<fn(&[u8]) -> bool> =
        vec![|raw| raw[32] >= 0x80, |raw| raw[0] == 0, |raw| raw[32] == 0];
    for message in (0..10_000u32).map(u32::to_be_bytes) {
        let signature = signer.sign(&Sha256::of(&message)).await.unwrap();
        assert!(key.verifies(&Sha256::of(&message), &signature));
        if unmet.extract_if(.., |is_met| is_met(&signature.to_raw())).count() > 0 {
            require_valid(&key, &message, &signature);
        }
        if unmet.is_empty() {
            return;
        }
    }
    panic!("{} kinds of signature never came", unmet.len());
}

/// By lexops' own check, and by real OpenSSL's.
fn require_valid(key: &PublicKey, message: &[u8], signature: &Signature) {
    assert!(key.verifies(&Sha256::of(message), signature));
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in
        [("key", key.to_pem().as_bytes()), ("message", message), ("signature", &signature.to_der())]
    {
        std::fs::write(folder.path().join(name), bytes).unwrap();
    }
    let mut openssl = Command::new("openssl");
    openssl
        .current_dir(&folder)
        .args("dgst -sha256 -verify key -signature signature message".split(' '));
    assert_eq!(String::from_utf8_lossy(&openssl.output().unwrap().stdout), "Verified OK\n");
}
