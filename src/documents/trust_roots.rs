//! The keys that a reader trusts, and how many of them must sign a release.
//!
//! While one is enough, the file is the array that Lex reads too. With a higher threshold it is an
//! object with a version, which a reader who knows of no threshold refuses.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Document, DocumentError, PublicKey, Sha256, Time, first_repeat, json};
use crate::error::{Context, Result, same};

constant!(RootsSchema = "lexops-trust-roots/1");

/// The keys that a reader trusts, with distinct ids, and how many must sign a release.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(from = "Written", into = "Written")]
pub struct TrustRoots {
    keys: Vec<TrustRoot>,
    pub(crate) threshold: usize,
    /// Counts the changes that have taken a threshold.
    pub(crate) serial: u64,
}

/// The keys that a reader trusts: an array while one signature is enough, and otherwise an object.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
enum Written {
    Array(Vec<TrustRoot>),
    Versioned(Versioned),
}

/// The trust roots of a project that requires several signers.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Versioned {
    schema: RootsSchema,
    /// How many different keys must sign or approve a release.
    #[schemars(range(min = 1))]
    threshold: usize,
    /// Rises with each change, so that a reader can tell whether the signed channels are ahead of this file.
    #[serde(default)]
    serial: u64,
    keys: Vec<TrustRoot>,
}

/// One trusted key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct TrustRoot {
    /// The name by which a manifest refers to the key.
    pub key_id: String,
    /// The digest of the key's SubjectPublicKeyInfo in DER.
    #[serde(deserialize_with = "Sha256::deserialize_any_case")]
    pub fingerprint_sha256: Sha256,
    /// The key, as a `PUBLIC KEY` block.
    pub public_key_pem: String,
    /// If set, what the key signed does not count, before that time or after. Lex ignores this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revoked_at: Option<Time>,
    /// Why it was revoked, for people.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revocation_reason: Option<String>,
    /// If true, the key signs and approves nothing new. Lex ignores this.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub retired: bool,
    /// Releases that it signed, and that stay good whatever the threshold is and whichever keys are retired.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    kept: Vec<KeptRelease>,
    /// Takes the place of `kept` once the key is revoked.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    kept_after_revocation: Vec<KeptRelease>,
    /// Only in the array of a project that has once had a threshold: the serial of the whole file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    serial: Option<u64>,
    // What other people have noted here survives a rewrite.
    #[serde(flatten)]
    #[schemars(skip)]
    other: Map<String, Value>,
}

/// An earlier release that stays good.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct KeptRelease {
    /// For people. Only the digest decides.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) tag: Option<String>,
    #[serde(deserialize_with = "Sha256::deserialize_any_case")]
    pub(crate) manifest_sha256: Sha256,
}

// A key is known by its fingerprint, so what is said of it under one id holds under any other.
impl TrustRoots {
    /// Trusts one key.
    pub fn single(key_id: &str, key: &PublicKey) -> Self {
        Written::Array(vec![TrustRoot::new(key_id, key)]).into()
    }

    /// Every root, in file order.
    pub fn roots(&self) -> &[TrustRoot] {
        &self.keys
    }

    /// How many different keys must sign or approve a release.
    pub fn threshold(&self) -> usize {
        self.threshold
    }

    pub(crate) fn find(&self, key_id: &str) -> Option<&TrustRoot> {
        self.keys.iter().find(|root| root.key_id == key_id)
    }

    pub(crate) fn with_fingerprint(&self, key: Sha256) -> Option<&TrustRoot> {
        self.entries(key).next()
    }

    /// What messages call a key: its id, or its fingerprint if it has none here.
    pub(crate) fn name_of(&self, key: Sha256) -> String {
        self.with_fingerprint(key).map_or_else(|| format!("{key:.16}"), |it| it.key_id.clone())
    }

    pub(crate) fn revoked_at(&self, key: Sha256) -> Option<Time> {
        self.entries(key).filter_map(|root| root.revoked_at).min()
    }

    pub(crate) fn revocations(&self) -> BTreeMap<Sha256, Time> {
        self.fingerprints().filter_map(|key| Some((key, self.revoked_at(key)?))).collect()
    }

    pub(crate) fn is_retired(&self, key: Sha256) -> bool {
        self.entries(key).any(|root| root.retired)
    }

    /// Whether the key is listed as retired or revoked.
    pub(crate) fn is_marked(&self, key: Sha256) -> bool {
        self.is_retired(key) || self.revoked_at(key).is_some()
    }

    /// The keys that count toward the threshold.
    pub(crate) fn active(&self) -> BTreeSet<Sha256> {
        self.fingerprints().filter(|key| !self.is_marked(*key)).collect()
    }

    /// The releases that a key has signed and that stay good, oldest first.
    pub(crate) fn kept(&self, key: Sha256) -> impl DoubleEndedIterator<Item = &KeptRelease> {
        let is_revoked = self.revoked_at(key).is_some();
        self.entries(key)
            .flat_map(move |root| if is_revoked { &root.kept_after_revocation } else { &root.kept })
    }

    pub(crate) fn keeps(&self, key: Sha256, manifest: Sha256) -> bool {
        self.kept(key).any(|release| release.manifest_sha256 == manifest)
    }

    /// The caller has seen that the id is free.
    pub(crate) fn add(&mut self, key_id: &str, key: &PublicKey) {
        self.keys.push(TrustRoot::new(key_id, key));
    }

    pub(crate) fn revoke(&mut self, key: Sha256, at: Time, reason: Option<&str>) {
        for root in self.entries_mut(key) {
            root.revoked_at.get_or_insert(at);
            root.revocation_reason = reason.map(str::to_owned).or(root.revocation_reason.take());
        }
    }

    pub(crate) fn retire(&mut self, key: Sha256) {
        self.entries_mut(key).for_each(|root| root.retired = true);
    }

    /// Adds to [`Self::kept`].
    pub(crate) fn keep(&mut self, key: Sha256, releases: impl IntoIterator<Item = KeptRelease>) {
        let mut known = BTreeSet::from_iter(self.kept(key).map(|it| it.manifest_sha256));
        let is_revoked = self.revoked_at(key).is_some();
        if let Some(root) = self.entries_mut(key).next() {
            let list = if is_revoked { &mut root.kept_after_revocation } else { &mut root.kept };
            list.extend(releases.into_iter().filter(|it| known.insert(it.manifest_sha256)));
        }
    }

    /// The same roots, as if this key were neither revoked nor retired.
    pub(crate) fn trusting(mut self, key: Sha256) -> Self {
        self.entries_mut(key).for_each(|root| (root.revoked_at, root.retired) = (None, false));
        self
    }

    /// The same keys, as if none were revoked or retired, and any one were enough.
    pub(crate) fn unmarked(&self) -> Self {
        self.fingerprints().fold(Written::Array(self.keys.clone()).into(), Self::trusting)
    }

    /// These keys, under the threshold, revocations and retirements of a `newer` file too.
    pub(crate) fn restricted_by(mut self, newer: &Self) -> Self {
        self.threshold = self.threshold.max(newer.threshold);
        for key in Vec::from_iter(self.fingerprints()) {
            newer.revoked_at(key).into_iter().for_each(|at| self.revoke(key, at, None));
            if newer.is_retired(key) {
                self.retire(key);
            }
            if self.revoked_at(key).is_some() == newer.revoked_at(key).is_some() {
                self.keep(key, newer.kept(key).cloned());
            }
        }
        self
    }

    fn fingerprints(&self) -> impl Iterator<Item = Sha256> {
        self.keys.iter().map(|root| root.fingerprint_sha256)
    }

    fn entries(&self, key: Sha256) -> impl DoubleEndedIterator<Item = &TrustRoot> {
        self.keys.iter().filter(move |root| root.fingerprint_sha256 == key)
    }

    fn entries_mut(&mut self, key: Sha256) -> impl Iterator<Item = &mut TrustRoot> {
        self.keys.iter_mut().filter(move |root| root.fingerprint_sha256 == key)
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
            retired: false,
            kept: Vec::new(),
            kept_after_revocation: Vec::new(),
            serial: None,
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
        self.check_spelling()?;
        self.public_key().map(drop)
    }

    /// A revocation or a retirement that was typed in some other way must not be passed over.
    fn check_spelling(&self) -> Result<(), DocumentError> {
        let has = |start| self.other.keys().any(|it| it.to_ascii_lowercase().starts_with(start));
        let problem =
            if (self.revocation_reason.is_some() || has("revo")) && self.revoked_at.is_none() {
                "speaks of a revocation, and lacks `revoked_at`, the member that makes one"
            } else if has("retired") && !self.retired {
                "speaks of a retirement, and lacks `\"retired\": true`, the member that makes one"
            } else {
                return Ok(());
            };
        Err(DocumentError::invalid(format!("trust root `{}`", self.key_id), problem))
    }
}

impl From<Written> for TrustRoots {
    fn from(written: Written) -> Self {
        match written {
            Written::Array(mut keys) => {
                let serial = keys.iter_mut().filter_map(|root| root.serial.take()).max();
                Self { keys, threshold: 1, serial: serial.unwrap_or(0) }
            }
            Written::Versioned(Versioned { threshold, serial, keys, .. }) => {
                Self { keys, threshold, serial }
            }
        }
    }
}

impl From<TrustRoots> for Written {
    fn from(TrustRoots { mut keys, threshold, serial }: TrustRoots) -> Self {
        match threshold {
            1 => {
                keys.iter_mut().for_each(|root| root.serial = (serial > 0).then_some(serial));
                Self::Array(keys)
            }
            _ => Self::Versioned(Versioned { schema: RootsSchema::Only, threshold, serial, keys }),
        }
    }
}

impl Document for TrustRoots {
    const NAME: &str = "trust-roots file";
    const SCHEMAS: &[&str] = &["lexops-trust-roots/1"];
    const LIMIT: u64 = 16 << 20;
    const EDITED: bool = true;

    // The form is chosen first, so that an error can name the member at fault.
    fn parse(bytes: &[u8]) -> Result<Self> {
        let value = json::untyped::<Self>(bytes)?;
        let roots = Self::from(match value.get("schema") {
            Some(schema) => {
                json::require_schema::<Self>(schema.as_str())?;
                Written::Versioned(json::typed(Self::NAME, value)?)
            }
            None => Written::Array(json::typed(Self::NAME, value)?),
        });
        roots.validate().map(|()| roots)
    }

    fn validate(&self) -> Result<()> {
        if self.keys.is_empty() {
            return Err(DocumentError::invalid("the array", "has no key").into());
        }
        if self.threshold == 0 {
            return Err(DocumentError::invalid("threshold", "must be at least 1").into());
        }
        if let Some(id) = first_repeat(self.keys.iter().map(|root| &root.key_id)) {
            return Err(DocumentError::invalid(format!("key_id `{id}`"), "is repeated").into());
        }
        self.keys.iter().try_for_each(TrustRoot::validate)
    }
}
