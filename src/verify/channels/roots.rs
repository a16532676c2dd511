//! From the keys that a reader has pinned to the key that signs the channels now.
//!
//! Each root names one key. Trust starts at a root whose key is pinned, and passes to the next root
//! if the key of each has signed that. A key that is revoked or retired starts and passes on nothing.

use std::collections::{BTreeMap, BTreeSet};

use sigstore_tuf::{Metadata, Targets, TrustedMetadataSet};

use super::{
    ChannelError,
    format::{self, RootFacts, numbered},
};
use crate::{
    documents::{PublicKey, Sha256, Time, TrustRoot},
    error::{Context, Result, same},
    verify::Keys,
};

/// A root that its own key has signed. Nothing says yet that the key is trusted.
#[derive(Clone)]
pub(crate) struct Root {
    pub(crate) facts: RootFacts,
    pub(crate) key: PublicKey,
    pub(crate) fingerprint: Sha256,
    pub(super) set: TrustedMetadataSet,
}

impl std::ops::Deref for Root {
    type Target = RootFacts;

    fn deref(&self) -> &RootFacts {
        &self.facts
    }
}

impl Root {
    pub(crate) fn parse(number: u64, text: &str) -> Result<Self> {
        let name = numbered(number, "root");
        let set =
            TrustedMetadataSet::from_root(text.as_bytes()).map_err(ChannelError::in_file(&name))?;
        same("its version", &number, &set.root().version).about(&name)?;
        let (key, facts) = format::read_root(set.root()).about(&name)?;
        Ok(Self { facts, fingerprint: key.fingerprint(), key, set })
    }

    /// Whether its key has signed these targets, whichever snapshot names them.
    pub(crate) fn has_signed(&self, targets: &Metadata<Targets>) -> bool {
        let root = self.set.root();
        root.role("targets")
            .is_some_and(|role| targets.verify_threshold(&root.keys, role, "targets").is_ok())
    }

    fn hands_over_to(mut self, next: &Self, text: &str) -> bool {
        self.repository == next.repository && self.set.update_root(text.as_bytes()).is_ok()
    }
}

/// The roots of one repository, the newest of which is trusted.
#[derive(Clone)]
pub(crate) struct RootChain {
    pub(crate) newest: Root,
    /// The pinned keys, with the later keys and the revocations that trusted roots have brought.
    pub(crate) keys: Keys,
    /// The revocations of the trusted roots alone.
    pub(crate) revoked: BTreeMap<Sha256, Time>,
}

impl RootChain {
    /// The outer error is a root that is damaged. The inner says why the newest is not trusted.
    pub(crate) fn follow(texts: &[String], pinned: &Keys) -> Result<Result<Self, ChannelError>> {
        let mut known = pinned.roots().clone();
        let (mut revoked, mut retired) =
            (BTreeMap::<Sha256, Time>::new(), BTreeSet::<Sha256>::new());
        let mut trusted = Err::<Root, _>(ChannelError::Incomplete(numbered(1, "root")));
        for (number, text) in (1..).zip(texts) {
            let root = Root::parse(number, text)?;
            let (key_id, fingerprint) = (root.key_id.clone(), root.fingerprint);
            let is_it = |it: &&TrustRoot| it.fingerprint_sha256 == fingerprint;
            let is_pinned =
                pinned.roots().roots().iter().filter(is_it).any(|it| pinned.allows(&it.key_id));
            let follows = trusted.is_ok_and(|earlier| earlier.hands_over_to(&root, text));
            let listed = known.with_fingerprint(fingerprint);
            trusted = if listed.and_then(|it| known.revoked_at(it)).is_some()
                || revoked.contains_key(&fingerprint)
            {
                Err(ChannelError::RevokedSigner(key_id))
            } else if retired.contains(&fingerprint) || known.retired().any(|it| it == fingerprint)
            {
                Err(ChannelError::RetiredSigner(key_id))
            } else if !is_pinned && !follows {
                Err(ChannelError::UnknownSigner { key_id, fingerprint })
            } else {
                if known.find(&key_id).is_none() {
                    known.add(&key_id, &root.key);
                }
                revoked.extend(&root.revoked);
                retired.extend(&root.retired);
                Ok(root)
            };
        }
        revoked.iter().for_each(|(fingerprint, at)| known.revoke(*fingerprint, *at, None));
        Ok(trusted.map(|newest| Self { newest, keys: pinned.with_roots(known), revoked }))
    }
}
