//! What a root of the signed channels says. It follows from the trust roots.
//!
//! The signing key alone signs the targets, the snapshot and the timestamp. While one signer is
//! enough it signs the roots too. Otherwise a root takes the threshold of all the active keys.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::format::{self, EXTENSION, Unsigned, tuf_key};
use crate::{
    documents::{Document, PublicKey, Repository, Sha256, Time, TrustRoots, constant},
    error::{Mismatch, Result, same},
    verify::Keys,
};

/// The signing key signs the timestamp too, so a root's expiry would prove nothing more. And each
/// renewal would add a root that every new reader must fetch.
const EXPIRES: &str = "2999-01-01T00:00:00Z";
/// So many digests fit in a root. For an older release, a reader needs the trust-roots file that keeps it.
const MOST_KEPT: usize = 4000;

constant!(RootSchema = "lexops-channel-root/1");

#[derive(Clone, PartialEq)]
pub(crate) struct RootContent {
    /// The signing key.
    pub(crate) key: PublicKey,
    /// Those that sign roots, by their fingerprints. The signing key is one.
    pub(crate) keys: BTreeMap<Sha256, PublicKey>,
    /// How many of them must sign.
    pub(crate) threshold: usize,
    pub(crate) facts: RootFacts,
}

/// What TUF has no place for. Keys are named by their fingerprints.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct RootFacts {
    schema: RootSchema,
    pub(crate) repository: Repository,
    /// What manifests call the signing key.
    pub(crate) key_id: String,
    /// The ids of the root's other keys.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) approvers: BTreeMap<Sha256, String>,
    /// That of the trust roots.
    #[serde(default)]
    pub(crate) serial: u64,
    /// The keys that sign no channel any more.
    pub(crate) retired: BTreeSet<Sha256>,
    pub(crate) revoked: BTreeMap<Sha256, Time>,
    /// The manifests that stay good, by the key that signed them. A retired key with an entry here
    /// counts for no other release.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) kept: BTreeMap<Sha256, BTreeSet<Sha256>>,
}

impl Document for RootFacts {
    const NAME: &str = "root of signed channels";
    const SCHEMAS: &[&str] = &["lexops-channel-root/1"];
}

impl RootContent {
    /// `key_id` names the signing key.
    pub(crate) fn of(roots: &TrustRoots, key_id: &str, repository: &Repository) -> Result<Self> {
        let key = Keys::new(roots.clone()).public_key(key_id)?;
        let mut keys = BTreeMap::from([(key.fingerprint(), key.clone())]);
        let (mut approvers, mut retired, mut kept) =
            (BTreeMap::new(), BTreeSet::new(), BTreeMap::new());
        let mut room = MOST_KEPT;
        for root in roots.roots().iter().rev() {
            let it = root.fingerprint_sha256;
            if roots.threshold > 1 && !roots.is_marked(it) && it != key.fingerprint() {
                keys.insert(it, root.public_key()?);
                approvers.insert(it, root.key_id.clone());
            }
            retired.extend(roots.is_retired(it).then_some(it));
            if !kept.contains_key(&it) && (roots.is_retired(it) || roots.kept(it).next().is_some())
            {
                let newest = roots.kept(it).rev().take(room).map(|it| it.manifest_sha256);
                room -= kept.entry(it).or_insert(BTreeSet::from_iter(newest)).len();
            }
        }
        let facts = RootFacts {
            schema: RootSchema::Only,
            repository: repository.clone(),
            key_id: key_id.to_owned(),
            serial: roots.serial,
            revoked: roots.revocations(),
            approvers,
            retired,
            kept,
        };
        Ok(Self { key, keys, threshold: roots.threshold, facts })
    }

    /// Whether it has a key, a revocation or a retirement that `roots` lack.
    pub(crate) fn knows_more_than(&self, roots: &TrustRoots) -> bool {
        let (facts, is_listed) =
            (&self.facts, |key: &&Sha256| roots.with_fingerprint(**key).is_some());
        let retired = facts.retired.iter().filter(|key| facts.kept.contains_key(key));
        !self.keys.keys().all(|key| is_listed(&key))
            || facts.revoked.keys().filter(is_listed).any(|key| roots.revoked_at(*key).is_none())
            || retired.filter(is_listed).any(|key| !roots.is_marked(*key))
    }

    pub(crate) fn unsigned(&self, number: u64) -> Unsigned {
        let keys = Map::from_iter(self.keys.values().map(tuf_key));
        let members = json!({
            "consistent_snapshot": true,
            "keys": keys,
            "roles": self.roles(),
            EXTENSION: self.facts,
        });
        Unsigned::new("root", number, EXPIRES, members)
    }

    fn roles(&self) -> Value {
        let all = BTreeSet::from_iter(self.keys.values().map(|key| tuf_key(key).0));
        let signing = json!({ "keyids": [tuf_key(&self.key).0], "threshold": 1 });
        json!({
            "root": { "keyids": all, "threshold": self.threshold },
            "targets": signing,
            "snapshot": signing,
            "timestamp": signing,
        })
    }

    /// Requires that the keys and the roles are just as [`Self::unsigned`] writes them.
    pub(super) fn read(root: &sigstore_tuf::Root) -> Result<Self> {
        let (facts, mut keys, mut signing) =
            (format::extension(&root.extra)?, BTreeMap::new(), None);
        for (id, written) in &root.keys {
            let key = PublicKey::from_pem(&written.keyval.public)?;
            // The TUF client parses the text for itself, and could find another key in any other form of it.
            same("the id of its key", &tuf_key(&key).0, &written.key_id().unwrap_or_default())?;
            // TUF counts ids, so a key must have only one.
            same("the id of its key", &tuf_key(&key).0, id)?;
            if root.role("targets").is_some_and(|role| role.keyids.contains(id)) {
                signing = Some(key.clone());
            }
            keys.insert(key.fingerprint(), key);
        }
        let key = signing.ok_or_else(|| Mismatch::new("the number of its signing keys", 1, 0))?;
        let threshold = root.role("root").map_or(1, |role| role.threshold.max(1));
        let content = Self { key, keys, threshold, facts };
        same("its roles", &content.roles(), &json!(root.roles))?;
        Ok(content)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::documents::{KeptRelease, PrivateKey};

    fn key(seed: u8) -> PublicKey {
        PrivateKey::from_scalar(&[seed; 32]).unwrap().public_key()
    }

    fn written(roots: &TrustRoots) -> Value {
        RootContent::of(roots, "release-1", &"me/tool".parse().unwrap()).unwrap().unsigned(1).0
    }

    fn read(root: &Value) -> Result<RootContent> {
        RootContent::read(&serde_json::from_value(root.clone()).unwrap())
    }

    /// The TUF client would check signatures against the first of these keys, and we would trust the second.
    #[test]
    fn a_root_whose_key_can_be_read_in_two_ways_is_refused() {
        let (pinned, other) = (key(1), key(2));
        let mut root = written(&TrustRoots::single("release-1", &pinned));
        assert!(read(&root).unwrap().key == pinned);

        let both =
            format!("-----BEGINX {}\n{}\n", other.to_pem().replace('\n', ""), pinned.to_pem());
        assert!(PublicKey::from_pem(&both).unwrap() == pinned);
        root["keys"][tuf_key(&pinned).0]["keyval"]["public"] = both.into();
        assert_eq!(read(&root).err().unwrap().code(), "MISMATCH");
    }

    #[test]
    fn one_key_has_one_id_in_a_root() {
        let mut roots = TrustRoots::single("release-1", &key(1));
        [("twin", 1), ("second", 2)].into_iter().for_each(|(id, seed)| roots.add(id, &key(seed)));
        roots.threshold = 2;
        let mut root = written(&roots);
        assert_eq!(read(&root).unwrap().keys.len(), 2);

        root["keys"]["twin"] = tuf_key(&key(1)).1;
        root["roles"]["root"]["keyids"].as_array_mut().unwrap().push("twin".into());
        assert_eq!(read(&root).err().unwrap().code(), "MISMATCH");
    }

    #[test]
    fn a_root_has_room_for_the_newest_kept_releases() {
        let mut roots = TrustRoots::single("release-1", &key(1));
        let digest = |number: u32| Sha256::of(&number.to_le_bytes());
        let releases = (0..9000).map(|it| KeptRelease { tag: None, manifest_sha256: digest(it) });
        roots.keep(key(1).fingerprint(), releases);
        let root = written(&roots);
        assert!((root.to_string().len() as u64) < format::ROOT_LIMIT);
        let kept = &read(&root).unwrap().facts.kept[&key(1).fingerprint()];
        assert!(kept.contains(&digest(8999)) && !kept.contains(&digest(0)));
    }
}
