//! When the channels get a new root, and who signs it.

use super::{Maintainer, MaintainerError, Renewal, origin::record_name, write::State};
use crate::{
    error::Result,
    services::store::{Batch, Write},
    verify::channels::{
        RootChain, RootContent,
        format::{Unsigned, numbered},
    },
};

#[derive(Default)]
pub(crate) enum NewRoot {
    /// Only for a new signing key or a new revocation. A checkout that is out of date knows less
    /// than the stored roots do, and that calls for no new one.
    #[default]
    IfNeeded,
    /// If the newest root does not say just what the trust roots do.
    IfDifferent,
    /// This one, which a threshold of keys has signed beforehand.
    Signed(String),
}

impl Maintainer<'_> {
    /// The root that the signing key is to sign with the next version, if one is due.
    pub(super) fn next_root(&self, state: &State, when: &NewRoot) -> Result<Option<Unsigned>> {
        let (roots, ours) = (self.keys.roots(), self.own_fingerprint()?);
        let chain = RootChain::follow(&state.roots, &self.keys)?.ok();
        let chain = chain.filter(|it| it.newest.fingerprint == ours);
        let newest = state.newest_root()?;
        let needed = newest.as_ref().map_or(1, |it| it.threshold).max(roots.threshold);
        if matches!(when, NewRoot::Signed(_)) || (needed > 1 && chain.is_some()) {
            return Ok(None);
        }
        if needed > 1 {
            let repository = self.repository.clone();
            return Err(MaintainerError::RootUnsigned { repository, needed }.into());
        }

        let mut content = RootContent::of(roots, &self.signing.key_id, &self.repository)?;
        let earlier = roots.roots().iter().filter(|it| self.keys.allows(&it.key_id));
        content
            .facts
            .retired
            .extend(earlier.map(|it| it.fingerprint_sha256).filter(|it| *it != ours));
        content.facts.serial = newest.map_or(0, |it| it.facts.serial);
        let is_current = chain.is_some_and(|chain| match when {
            NewRoot::IfDifferent => chain.newest.content == content,
            _ => content.facts.revoked.keys().all(|it| chain.revoked.contains_key(it)),
        });
        Ok((!is_current).then(|| content.unsigned(state.roots.len() as u64 + 1)))
    }

    /// Renews the channels if their newest root does not say what the trust roots do.
    pub(crate) async fn announce_keys(&self) -> Result<()> {
        let renewal = Renewal { root: NewRoot::IfDifferent, ..Renewal::default() };
        match self.next_root(&self.state(None).await?, &renewal.root)? {
            Some(_) => self.renew(&renewal).await.map(drop),
            None => Ok(()),
        }
    }

    /// Stores a signed root that keeps the signing key. The other files stay good under it, so that
    /// key need not be here.
    pub(crate) async fn append_root(&self, number: u64, text: &str) -> Result<()> {
        let name = record_name(&self.repository, &numbered(number, "root"));
        let write = Write { name, seen: None, bytes: text.to_owned().into() };
        let batch = Batch { writes: vec![write], obsolete: Vec::new() };
        match self.swap(batch, ("root", number), text).await? {
            true => Ok(()),
            false => Err(MaintainerError::Contended(self.repository.clone()).into()),
        }
    }
}
