//! What every signer must do. Each back end runs this unchanged.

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
        assert!(key.public_key.verifies(&digest, &signature));
        assert!(!key.public_key.verifies(&Sha256::of(b"other"), &signature));
    }
}
