//! The keys that a reader trusts, in a file that Lex reads too.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Document, DocumentError, PublicKey, Sha256, Time, first_repeat};
use crate::error::{Context, Result, same};

/// The keys that a reader trusts: a non-empty array with distinct ids.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct TrustRoots(Vec<TrustRoot>);

/// One trusted key.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct TrustRoot {
    /// The name by which a manifest refers to the key.
    pub key_id: String,
    /// The digest of the key's SubjectPublicKeyInfo in DER.
    #[serde(deserialize_with = "Sha256::deserialize_any_case")]
    pub fingerprint_sha256: Sha256,
    /// The key, as a `PUBLIC KEY` block.
    pub public_key_pem: String,
    /// If set, nothing that the key signed counts, before that time or after. Lex ignores this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revoked_at: Option<Time>,
    /// Why it was revoked, for people.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revocation_reason: Option<String>,
    /// The ids of the keys that signed before this one. They sign no channel any more. Lex ignores this.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub replaces: Vec<String>,
    // What other people have noted here survives a rewrite.
    #[serde(flatten)]
    #[schemars(skip)]
    other: Map<String, Value>,
}

impl TrustRoots {
    /// Trusts one key.
    pub fn single(key_id: &str, key: &PublicKey) -> Self {
        Self(vec![TrustRoot::new(key_id, key)])
    }

    /// Every root, in file order.
    pub fn roots(&self) -> &[TrustRoot] {
        &self.0
    }

    pub(crate) fn find(&self, key_id: &str) -> Option<&TrustRoot> {
        self.0.iter().find(|root| root.key_id == key_id)
    }

    /// The caller has seen that the id is free.
    pub(crate) fn add(&mut self, key_id: &str, key: &PublicKey) {
        self.0.push(TrustRoot::new(key_id, key));
    }

    /// A key that is listed twice is revoked under both its ids.
    pub(crate) fn revoked_at(&self, key: &TrustRoot) -> Option<Time> {
        let twins = self.0.iter().filter(|root| root.fingerprint_sha256 == key.fingerprint_sha256);
        twins.filter_map(|root| root.revoked_at).min()
    }

    pub(crate) fn revoke(&mut self, fingerprint: Sha256, at: Time, reason: Option<&str>) {
        for root in self.0.iter_mut().filter(|root| root.fingerprint_sha256 == fingerprint) {
            root.revoked_at.get_or_insert(at);
            root.revocation_reason = reason.map(str::to_owned).or(root.revocation_reason.take());
        }
    }

    pub(crate) fn with_fingerprint(&self, fingerprint: Sha256) -> Option<&TrustRoot> {
        self.0.iter().find(|root| root.fingerprint_sha256 == fingerprint)
    }

    /// The fingerprints of the keys that a later one has replaced.
    pub(crate) fn retired(&self) -> impl Iterator<Item = Sha256> {
        let ids = self.0.iter().flat_map(|root| &root.replaces);
        ids.filter_map(|id| Some(self.find(id)?.fingerprint_sha256))
    }

    /// Records that a key has replaced the `earlier` ones. Says whether that was news.
    pub(crate) fn retire(&mut self, by: &str, earlier: &[String]) -> bool {
        let Some(own) = self.find(by).map(|root| root.fingerprint_sha256) else { return false };
        let known = Vec::from_iter(self.retired().chain([own]));
        let is_news =
            |id: &&String| self.find(id).is_some_and(|it| !known.contains(&it.fingerprint_sha256));
        let news = Vec::from_iter(earlier.iter().filter(is_news).cloned());
        let root = self.0.iter_mut().find(|root| root.key_id == by).expect("it was found");
        root.replaces.extend_from_slice(&news);
        !news.is_empty()
    }

    /// The same keys, as if none were revoked or retired.
    pub(crate) fn unmarked(&self) -> Self {
        let unmark =
            |root: &TrustRoot| TrustRoot { revoked_at: None, replaces: Vec::new(), ..root.clone() };
        Self(self.0.iter().map(unmark).collect())
    }

    pub(crate) fn with_revocations_of(mut self, newer: &Self) -> Self {
        for root in &mut self.0 {
            root.revoked_at = root.revoked_at.or(newer.revoked_at(root));
        }
        self
    }
}

impl TrustRoot {
    fn new(key_id: &str, key: &PublicKey) -> Self {
        Self {
            key_id: key_id.to_owned(),
            fingerprint_sha256: key.fingerprint(),
            public_key_pem: key.to_pem(),
            revoked_at: None,
            revocation_reason: None,
            replaces: Vec::new(),
            other: Map::new(),
        }
    }

    /// The key, once it is seen to have the stated fingerprint.
    pub fn public_key(&self) -> Result<PublicKey> {
        let subject = format!("trust root `{}`", self.key_id);
        let key = PublicKey::from_pem(&self.public_key_pem).about(&subject)?;
        same("fingerprint_sha256", &key.fingerprint(), &self.fingerprint_sha256).about(&subject)?;
        Ok(key)
    }

    pub(super) fn validate(&self) -> Result<()> {
        self.check_revocation()?;
        self.public_key().map(drop)
    }

    /// A revocation that was typed in some other way must not be passed over.
    fn check_revocation(&self) -> Result<(), DocumentError> {
        let is_meant = self.revocation_reason.is_some()
            || self.other.keys().any(|member| member.to_ascii_lowercase().starts_with("revo"));
        if is_meant && self.revoked_at.is_none() {
            let problem =
                "speaks of a revocation, and lacks `revoked_at`, the member that makes one";
            return Err(DocumentError::invalid(format!("trust root `{}`", self.key_id), problem));
        }
        Ok(())
    }
}

impl Document for TrustRoots {
    const NAME: &str = "trust-roots file";
    const SCHEMAS: &[&str] = &[];
    const EDITED: bool = true;

    fn validate(&self) -> Result<()> {
        if self.0.is_empty() {
            return Err(DocumentError::invalid("the array", "has no key").into());
        }
        if let Some(id) = first_repeat(self.0.iter().map(|root| &root.key_id)) {
            return Err(DocumentError::invalid(format!("key_id `{id}`"), "is repeated").into());
        }
        self.0.iter().try_for_each(TrustRoot::validate)
    }
}
