//! The one key of the simulation. Schedules sign the same few things, so each is signed only once.

use std::{cell::RefCell, collections::BTreeMap, sync::LazyLock};

use async_trait::async_trait;

use super::{network::Link, weather::Verb};
use crate::{
    documents::{PrivateKey, PublicKey, Sha256, Signature, TrustRoots},
    error::Result,
    services::signer::{KeyInfo, Signer},
    verify::{Attested, Keys, attestation::embedded},
};

pub(super) const KEY_ID: &str = "simulated";
static KEY: LazyLock<PrivateKey> = LazyLock::new(|| PrivateKey::from_scalar(&[7; 32]).unwrap());
pub(super) static PUBLIC_KEY: LazyLock<PublicKey> = LazyLock::new(|| KEY.public_key());
pub(super) static KEYS: LazyLock<Keys> =
    LazyLock::new(|| Keys::new(TrustRoots::single(KEY_ID, &PUBLIC_KEY)));

fn remembered(digest: Sha256, sign: impl FnOnce() -> Vec<u8>) -> Vec<u8> {
    thread_local!(static SIGNED: RefCell<BTreeMap<Sha256, Vec<u8>>> = RefCell::default());
    SIGNED.with_borrow_mut(|signed| signed.entry(digest).or_insert_with(sign).clone())
}

pub(super) fn attest(attested: &Attested) -> Vec<u8> {
    remembered(Sha256::of(&attested.to_payload()), || embedded::sign(attested, &KEY))
}

#[async_trait]
impl Signer for Link {
    async fn describe(&self) -> Result<KeyInfo> {
        let key = KeyInfo::fit(PUBLIC_KEY.clone());
        self.ask(Verb::Read, "the key", |_| key).await
    }

    async fn sign(&self, digest: &Sha256) -> Result<Signature> {
        let signature = remembered(*digest, || KEY.sign(digest).to_bytes());
        Signature::parse(&self.ask(Verb::Read, "a signature", |_| signature).await?)
    }
}
