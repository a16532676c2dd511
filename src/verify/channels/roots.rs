//! From the keys that a reader has pinned to the keys that count now.
//!
//! Trust starts at a root that the threshold of the pinned keys has signed. It passes to the next
//! root by TUF's rule: the threshold of each root's keys has signed the later one. A key that is
//! known to be revoked or retired counts for neither. What a trusted root says then takes the place
//! of what was pinned, so one key cannot start trust anew after a root has raised the threshold.
//!
//! A root with a lower serial than the pinned file is outdated. It may be the newest that there is,
//! but it changes no threshold and passes no trust on. Otherwise a threshold that was once lowered
//! could be lowered again, by showing the reader that old root.

use std::collections::{BTreeMap, BTreeSet};

use sigstore_tuf::{Metadata, Targets, TrustedMetadataSet};

use super::{
    ChannelError, RootContent,
    format::{numbered, tuf_key},
};
use crate::{
    documents::{KeptRelease, PublicKey, Sha256, Signature, Time, TrustRoot, TrustRoots},
    error::{Context, Result, same},
    verify::Keys,
};

/// A root that its own keys have signed. Nothing says yet that they are trusted.
#[derive(Clone)]
pub(crate) struct Root {
    pub(crate) content: RootContent,
    /// That of the signing key.
    pub(crate) fingerprint: Sha256,
    /// Of what was signed.
    digest: Sha256,
    /// By TUF's ids of their keys.
    signatures: BTreeMap<String, Signature>,
    pub(super) set: TrustedMetadataSet,
}

impl std::ops::Deref for Root {
    type Target = RootContent;

    fn deref(&self) -> &RootContent {
        &self.content
    }
}

impl Root {
    pub(crate) fn parse(number: u64, text: &str) -> Result<Self> {
        let (name, bytes) = (numbered(number, "root"), text.as_bytes());
        let set = TrustedMetadataSet::from_root(bytes).map_err(ChannelError::in_file(&name))?;
        same("its version", &number, &set.root().version).about(&name)?;
        let content = RootContent::read(set.root()).about(&name)?;
        let file = Metadata::<sigstore_tuf::Root>::from_slice(bytes);
        let file = file.map_err(ChannelError::in_file(&name))?;
        let signatures = file.signatures().iter().filter_map(|it| {
            Some((it.keyid.clone(), Signature::from_der(&hex::decode(&it.sig).ok()?)?))
        });
        let (fingerprint, digest) =
            (content.key.fingerprint(), Sha256::of(file.signed_canonical()));
        Ok(Self { content, fingerprint, digest, signatures: signatures.collect(), set })
    }

    /// Whether its signing key has signed these targets, whichever snapshot names them.
    pub(crate) fn has_signed(&self, targets: &Metadata<Targets>) -> bool {
        let root = self.set.root();
        root.role("targets")
            .is_some_and(|role| targets.verify_threshold(&root.keys, role, "targets").is_ok())
    }

    /// The active keys of `roots` that have signed it.
    pub(crate) fn signers(&self, roots: &TrustRoots) -> BTreeSet<Sha256> {
        let has_signed = |key: PublicKey| {
            self.signatures.get(&tuf_key(&key).0).is_some_and(|it| key.verifies(&self.digest, it))
        };
        let public_key = |key| roots.with_fingerprint(key)?.public_key().ok();
        roots.active().into_iter().filter(|key| public_key(*key).is_some_and(has_signed)).collect()
    }

    fn hands_over_to(mut self, next: &Self, text: &str, known: &TrustRoots) -> bool {
        let signers = next.signers(known).into_iter().filter(|key| self.keys.contains_key(key));
        self.facts.repository == next.facts.repository
            && signers.count() >= self.threshold
            && self.set.update_root(text.as_bytes()).is_ok()
    }

    /// Whether trust can start here.
    fn is_anchored_in(&self, known: &Keys) -> bool {
        let (roots, signers) = (known.roots(), self.signers(known.roots()));
        let is_ours =
            |it: &TrustRoot| it.fingerprint_sha256 == self.fingerprint && known.allows(&it.key_id);
        match roots.threshold {
            1 => signers.contains(&self.fingerprint) && roots.roots().iter().any(is_ours),
            threshold => signers.len() >= threshold,
        }
    }

    /// Adds what it says to the `known` roots.
    fn teach(&self, known: &mut TrustRoots, pinned: &TrustRoots) {
        let facts = &self.facts;
        for (fingerprint, key) in &self.keys {
            let id = facts.approvers.get(fingerprint).unwrap_or(&facts.key_id);
            if known.find(id).is_none() {
                known.add(id, key);
            } else if known.with_fingerprint(*fingerprint).is_none() {
                known.add(&fingerprint.to_string(), key);
            }
        }
        let others = known.active().into_iter().filter(|key| !self.keys.contains_key(key));
        let is_retired = |key: &Sha256| {
            self.threshold > 1 || (facts.retired.contains(key) && facts.kept.contains_key(key))
        };
        others.filter(is_retired).for_each(|key| known.retire(key));
        facts.revoked.iter().for_each(|(key, at)| known.revoke(*key, *at, None));
        for (&key, digests) in &facts.kept {
            // Only a root that knows of a revocation keeps a release in spite of it, and of a key
            // that the pinned file revokes, only that file does.
            let is_informed = facts.revoked.contains_key(&key) == known.revoked_at(key).is_some();
            if is_informed && pinned.revoked_at(key).is_none() {
                known.keep(
                    key,
                    digests
                        .iter()
                        .map(|&manifest_sha256| KeptRelease { tag: None, manifest_sha256 }),
                );
            }
        }
        // Only a later change can lower the threshold.
        known.threshold = match facts.serial > known.serial {
            true => self.threshold,
            false => self.threshold.max(known.threshold),
        };
        known.serial = known.serial.max(facts.serial);
    }
}

/// The roots of one repository, the newest of which is trusted.
#[derive(Clone)]
pub(crate) struct RootChain {
    pub(crate) newest: Root,
    /// The pinned keys, with all that trusted roots have said since.
    pub(crate) keys: Keys,
    /// The revocations of the trusted roots alone.
    pub(crate) revoked: BTreeMap<Sha256, Time>,
}

impl RootChain {
    /// The outer error is a root that is damaged. The inner says why the newest is not trusted.
    pub(crate) fn follow(texts: &[String], keys: &Keys) -> Result<Result<Self, ChannelError>> {
        let (pinned, mut known) = (keys.roots(), keys.roots().clone());
        let (mut revoked, mut retired) =
            (BTreeMap::<Sha256, Time>::new(), BTreeSet::<Sha256>::new());
        let mut trusted = Err::<Root, _>(ChannelError::Incomplete(numbered(1, "root")));
        for (number, text) in (1..).zip(texts) {
            let root = Root::parse(number, text)?;
            let (key_id, fingerprint) = (root.facts.key_id.clone(), root.fingerprint);
            let is_current = |root: &Root| root.facts.serial >= pinned.serial;
            let follows = trusted.is_ok_and(|earlier| {
                is_current(&earlier) && earlier.hands_over_to(&root, text, &known)
            });
            let is_reached = follows || root.is_anchored_in(&keys.with_roots(known.clone()));
            trusted =
                if pinned.revoked_at(fingerprint).is_some() || revoked.contains_key(&fingerprint) {
                    Err(ChannelError::RevokedSigner(key_id))
                } else if retired.contains(&fingerprint) || known.is_retired(fingerprint) {
                    Err(ChannelError::RetiredSigner(key_id))
                } else if !is_reached && known.threshold > 1 {
                    let signers = keys.with_roots(known.clone()).names(&root.signers(&known));
                    Err(ChannelError::TooFewSigners { signers, needed: known.threshold })
                } else if !is_reached {
                    Err(ChannelError::UnknownSigner { key_id, fingerprint })
                } else {
                    if is_current(&root) {
                        root.teach(&mut known, pinned);
                    }
                    revoked.extend(&root.facts.revoked);
                    retired.extend(&root.facts.retired);
                    Ok(root)
                };
            revoked.iter().for_each(|(key, at)| known.revoke(*key, *at, None));
        }
        Ok(trusted.map(|newest| Self { newest, keys: keys.with_roots(known), revoked }))
    }
}
