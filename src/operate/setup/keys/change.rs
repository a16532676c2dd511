//! The changes that can be made to the trust roots, and how each reaches the signed channels.

use std::{collections::BTreeMap, path::PathBuf};

use super::{HeldKey, Keep, KeyError, keeping::without_login, write_roots};
use crate::{
    config::Project,
    documents::{PublicKey, Repository, Sha256, TrustRoots},
    error::Result,
    files::channels::Maintainer,
    transaction::Signing,
    verify::{Keys, channels::Root},
};

/// The newest root of each repository with its number, if it has one.
pub(super) type Newest = BTreeMap<Repository, Option<(u64, Root)>>;

/// Changes one trust-roots file. Its maker holds the [`super::lock`].
pub(crate) struct Editor<'a> {
    pub(crate) project: &'a Project,
    pub(crate) path: PathBuf,
    /// As they are in the file.
    pub(crate) roots: TrustRoots,
    /// Keys beside the signing key that consent to the change.
    pub(crate) held: Vec<HeldKey>,
    /// The flag that names those.
    pub(crate) key_flag: &'static str,
    /// Repositories that the project publishes in, and that nothing else names.
    pub(crate) other_repositories: Vec<Repository>,
    /// The keys of the channels' newest root cannot sign the next one, so readers need new trust roots.
    pub(crate) is_old_key_lost: bool,
}

/// What is left to do after a revocation.
pub(crate) enum Revoked {
    /// The channels of these repositories say so.
    Announced(Vec<Repository>),
    /// A key cannot vouch for its own revocation and go on signing, so a rotation announces that.
    NeedsRotation,
    /// Fewer keys count than the threshold takes.
    NeedsKey,
}

// Each of these gives the repositories whose signed channels have been told.
impl<'a> Editor<'a> {
    pub(crate) async fn add(&mut self, key_id: &str, key: &PublicKey) -> Result<Vec<Repository>> {
        let mut to = self.roots.clone();
        list(&mut to, key_id, key)?;
        if to.threshold > 1 {
            return self.agree(to, None).await;
        }
        // While one signer is enough, the channels name only the signing key. They still tell
        // whether that is so.
        if self.project.signs() {
            self.with_channels(&to).await?;
        }
        self.save(to).map(|()| Vec::new())
    }

    pub(crate) async fn set_threshold(&mut self, threshold: usize) -> Result<Vec<Repository>> {
        let (project, mut to) = (self.project, self.roots.clone());
        if threshold > 1 && (project.indexes().is_ok() || project.evaluation().is_ok()) {
            return Err(KeyError::OneSignature.into());
        }
        to.threshold = threshold;
        // A key that an older lexops rotated out must not come to count as an approver.
        self.earlier_keys().into_iter().for_each(|key| to.retire(key));
        require_enough(&to)?;
        let (is_raised, retired) =
            (threshold > self.roots.threshold, &self.roots.active() - &to.active());
        if is_raised || !retired.is_empty() {
            self.keep_verified(&mut to, |it| is_raised || retired.contains(&it.signer)).await?;
        }
        self.agree(to, None).await
    }

    /// The key signs and approves nothing new. What it has signed or approved until now stays good.
    pub(crate) async fn retire(&mut self, key: Sha256, also: &Keep) -> Result<Vec<Repository>> {
        if self.is_signing_key(key) {
            return Err(KeyError::Signing(self.roots.name_of(key)).into());
        }
        let mut to = self.roots.clone();
        to.retire(key);
        require_enough(&to)?;
        if !self.roots.is_marked(key) {
            self.keep_verified(&mut to, |it| it.involves(key)).await?;
        }
        self.keep_chosen(&mut to, key, also).await?;
        self.announce(to).await
    }

    /// Follows a revocation, which is in the file already.
    pub(crate) async fn after_revocation(&mut self, key: Sha256, chosen: &Keep) -> Result<Revoked> {
        let mut to = self.roots.clone();
        self.keep_chosen(&mut to, key, chosen).await?;
        // This waits for no signature, since the next change would otherwise lose it.
        self.save(to.clone())?;
        Ok(match require_enough(&to) {
            _ if to.revocations().into_keys().any(|it| self.is_signing_key(it)) => {
                Revoked::NeedsRotation
            }
            _ if !self.project.signs() => Revoked::Announced(Vec::new()),
            Err(_) => Revoked::NeedsKey,
            Ok(()) => Revoked::Announced(self.announce(to).await?),
        })
    }

    async fn announce(&mut self, to: TrustRoots) -> Result<Vec<Repository>> {
        if to.threshold > 1 {
            return self.agree(to, None).await;
        }
        let repositories = self.with_channels(&to).await?;
        self.save(to)?;
        for repository in &repositories {
            self.maintainer(repository, &self.roots, None).announce_keys().await?;
        }
        Ok(repositories)
    }

    pub(super) fn save(&mut self, to: TrustRoots) -> Result<()> {
        if write_roots(&self.path, &to)? {
            self.project.effects.note(format!("changed {}", self.path.display()));
        }
        self.roots = to;
        Ok(())
    }

    /// Those that have signed channels of this project's, or are to have them.
    pub(super) async fn repositories(&self) -> Result<Vec<Repository>> {
        let project = self.project;
        let mut repositories = Vec::from_iter(project.repository(None));
        let signed = match project.signed_repositories().await {
            listed if repositories.is_empty() => without_login(listed)?,
            listed => listed?,
        };
        for repository in signed.iter().chain(&self.other_repositories) {
            if repositories.contains(repository) {
                continue;
            }
            let newest = self.maintainer(repository, &self.roots, None).newest_root().await?;
            let is_ours = newest
                .is_some_and(|(_, root)| self.roots.with_fingerprint(root.fingerprint).is_some());
            if is_ours || self.other_repositories.contains(repository) {
                repositories.push(repository.clone());
            }
        }
        Ok(repositories)
    }

    /// Requires that the channels know of no key, revocation or retirement that `to` lacks. A change
    /// that was made from an old file would undo those.
    pub(super) async fn newest_roots(&self, to: &TrustRoots) -> Result<Newest> {
        let mut newest = Newest::new();
        for repository in self.repositories().await? {
            let root = self.maintainer(&repository, to, None).newest_root().await?;
            if root.as_ref().is_some_and(|(_, root)| root.knows_more_than(to)) {
                return Err(KeyError::Stale(repository).into());
            }
            newest.insert(repository, root);
        }
        Ok(newest)
    }

    /// For a change that one signer makes: the repositories whose channels have a root.
    pub(super) async fn with_channels(&self, to: &TrustRoots) -> Result<Vec<Repository>> {
        let check = |(repository, root): (Repository, Option<(u64, Root)>)| {
            Some(match root?.1.facts.serial > to.serial {
                true => Err(KeyError::Stale(repository).into()),
                false => Ok(repository),
            })
        };
        self.newest_roots(to).await?.into_iter().filter_map(check).collect()
    }

    /// With `roots` as the trust roots, and a `successor` to the configured signing key if there is one.
    pub(super) fn maintainer(
        &self,
        repository: &Repository,
        roots: &TrustRoots,
        successor: Option<&Signing>,
    ) -> Maintainer<'a> {
        let signing = successor.cloned().unwrap_or_else(|| self.project.signing());
        let ids = self.project.trust().release_key_ids.into_iter().chain([signing.key_id.clone()]);
        Maintainer {
            signing,
            ..self.project.maintainer(repository, Keys::new(roots.clone()).only(ids), None)
        }
    }

    /// The keys that `lexops.toml` names as having signed before the signing key.
    pub(super) fn earlier_keys(&self) -> Vec<Sha256> {
        let ids = self.project.trust().release_key_ids;
        let keys = ids.iter().filter_map(|id| Some(self.roots.find(id)?.fingerprint_sha256));
        keys.filter(|key| !self.is_signing_key(*key)).collect()
    }

    pub(super) fn is_signing_key(&self, key: Sha256) -> bool {
        self.roots
            .find(&self.project.signing().key_id)
            .is_some_and(|it| it.fingerprint_sha256 == key)
    }
}

/// Adds a key under this id, unless it is there already.
pub(super) fn list(roots: &mut TrustRoots, key_id: &str, key: &PublicKey) -> Result<()> {
    match (roots.find(key_id), roots.with_fingerprint(key.fingerprint())) {
        (Some(root), _) if root.fingerprint_sha256 == key.fingerprint() => {
            Ok(Keys::new(roots.clone()).require_active(root)?)
        }
        (_, Some(root)) => Err(KeyError::ListedAs(root.key_id.clone()).into()),
        (Some(_), None) => Err(KeyError::IdTaken(key_id.to_owned()).into()),
        (None, None) => {
            roots.add(key_id, key);
            Ok(())
        }
    }
}

pub(super) fn require_enough(roots: &TrustRoots) -> Result<(), KeyError> {
    let (active, needed) = (roots.active(), roots.threshold);
    match active.len() >= needed {
        true => Ok(()),
        false => {
            Err(KeyError::TooFewKeys { needed, active: Keys::new(roots.clone()).names(&active) })
        }
    }
}
