//! Signing the channels again as they are: to renew them, to hand them to a new key, or to mend them.

use std::collections::BTreeMap;

use sigstore_tuf::{Metadata, Targets};

use super::{
    Maintainer, MaintainerError, NewRoot,
    earlier::Overruled,
    origin::record_name,
    write::{Contention, State, with_maintainers_hint},
};
use crate::{
    documents::{Channels, text::counted},
    error::{Code, Result, Status},
    services::store::Batch,
    transaction::{CheckedKey, Signing},
    verify::channels::{
        ChannelError, Root, RootChain, SignedChannels,
        format::{self, TARGETS_LIMIT, numbered},
    },
};

/// The key that has signed the channels until now, if that is not the configured one.
pub(crate) enum OldKey {
    Given(Signing),
    /// Unless a threshold of other keys signs the new root, every reader must then get the new trust roots.
    Lost,
}

#[derive(Default)]
pub(crate) struct Renewal {
    pub(crate) old_key: Option<OldKey>,
    /// If the channels do not verify, go on from the newest version that does, or else from the
    /// public releases.
    pub(crate) rebuild: bool,
    pub(crate) root: NewRoot,
}

impl Maintainer<'_> {
    /// Signs the next version, with a new expiry, and with any key or revocation that is new.
    pub(crate) async fn renew(&self, renewal: &Renewal) -> Result<SignedChannels> {
        let (mut contention, ours) =
            (Contention::default(), self.keys.public_key(&self.signing.key_id)?);
        loop {
            let state = match renewal {
                Renewal { old_key: None, rebuild: false, .. } => self.state(None).await?,
                _ => self.state_under_any_key(renewal.rebuild).await?,
            };
            contention.note(&state)?;
            let outgoing = state.newest_root()?.filter(|root| root.key != ours);
            match outgoing.zip(renewal.old_key.as_ref()) {
                // A run that has the old key may yet swap the timestamp that both keys have signed. So
                // the loop goes on, and ends with one that only the new key has.
                Some((root, old_key)) => {
                    let old_key = self.outgoing_key(&root, old_key).await?;
                    self.write(&state, Some(old_key.as_ref()), &renewal.root).await?;
                }
                None => match self.write(&state, None, &renewal.root).await? {
                    Some(signed) => return Ok(signed),
                    None => continue,
                },
            }
        }
    }

    /// The newest root and its number, whether or not its keys are trusted. Nothing if there is none
    /// that can be read.
    pub(crate) async fn newest_root(&self) -> Result<Option<(u64, Root)>> {
        self.timestamp().await?;
        let roots = self.origin().roots_after(Vec::new()).await?;
        let number = roots.len() as u64;
        Ok(roots.last().and_then(|text| Some((number, Root::parse(number, text).ok()?))))
    }

    pub(crate) async fn is_signed(&self) -> Result<bool> {
        Ok(self.timestamp().await?.is_some())
    }

    async fn outgoing_key<'k>(
        &self,
        root: &Root,
        old_key: &'k OldKey,
    ) -> Result<Option<CheckedKey<'k>>> {
        let OldKey::Given(signing) = old_key else { return Ok(None) };
        let problem = match signing.outgoing().await {
            Ok(key) if *key.public_key() == root.key => return Ok(Some(key)),
            Ok(_) => "the key that is here is another".to_owned(),
            Err(error) if error.status() == Status::Unavailable => return Err(error),
            Err(error) => error.to_string(),
        };
        let (repository, key_id) = (self.repository.clone(), root.facts.key_id.clone());
        Err(MaintainerError::NoOldKey { repository, key_id, problem }.into())
    }

    /// Reads channels that any key of the trust roots has signed, even one that is retired or
    /// revoked. That is what a handover starts from, and what one that was cut short leaves.
    async fn state_under_any_key(&self, rebuild: bool) -> Result<State> {
        let (origin, timestamp) = (self.origin(), self.timestamp().await?);
        let mut texts = origin.roots_after(Vec::new()).await?;
        let mut roots = Vec::new();
        for (number, text) in (1..).zip(&texts) {
            match Root::parse(number, text) {
                Err(error) if rebuild && error.cause() != Code::DOCUMENT_FOREIGN => break,
                root => roots.push(root?),
            }
        }
        let is_known = |root: &Root| {
            root.facts.repository == self.repository
                && self.keys.roots().with_fingerprint(root.fingerprint).is_some()
        };
        if rebuild {
            // Under a threshold, that a known key has signed a root is not enough.
            let is_trusted = |count: &usize| {
                self.keys.roots().threshold > 1
                    && RootChain::follow(&texts[..*count], &self.keys).is_ok_and(|it| it.is_ok())
            };
            let known = roots.iter().rposition(is_known).map_or(0, |at| at + 1);
            let count = (1..=known).rev().find(is_trusted).unwrap_or(known);
            texts.truncate(count);
            roots.truncate(count);
            self.remove_roots_after(texts.len() as u64).await?;
        }
        roots.retain(is_known);

        let (seen, text) = timestamp.unzip();
        let named = match self.under_any(&roots, text.as_deref()).await {
            Err(error)
                if rebuild && error.is_refusal() && error.cause() != Code::DOCUMENT_FOREIGN =>
            {
                None
            }
            named => named.map_err(with_maintainers_hint)?,
        };
        let channels = match roots.last() {
            Some(newest) if named.is_some() || rebuild => self.believed(named, newest).await?,
            _ => None,
        };
        let (channels, manifests) = match channels {
            Some(channels) => (channels, BTreeMap::new()),
            None if rebuild => self.take_in(None, Overruled::All).await?,
            None if seen.is_none() => {
                self.take_in(None, Overruled::One(self.replace_pointer)).await?
            }
            None => {
                let lacking = ChannelError::Incomplete("a version by the newest key".to_owned());
                return Err(with_maintainers_hint(lacking.into()));
            }
        };
        Ok(State { seen, roots: texts, signed: None, channels, manifests })
    }

    /// The channels that a timestamp names, and the newest of the roots under which it verifies.
    async fn under_any<'r>(
        &self,
        roots: &'r [Root],
        timestamp: Option<&str>,
    ) -> Result<Option<(Channels, &'r Root)>> {
        let Some(timestamp) = timestamp else { return Ok(None) };
        let mut refusal = None;
        for root in roots.iter().rev() {
            match self.origin().under(root, timestamp, None).await {
                Ok((mut reading, _, targets)) => {
                    return Ok(Some((reading.targets(&targets, root)?, root)));
                }
                Err(error) if error.is_refusal() => _ = refusal.get_or_insert(error),
                Err(error) => return Err(error),
            }
        }
        Err(refusal.unwrap_or_else(|| {
            ChannelError::Incomplete("a root with a key of the trust roots".to_owned()).into()
        }))
    }

    /// The channels to go on from: those that the timestamp has `named`, or else the last that the
    /// `newest` root's key has signed.
    ///
    /// An earlier key may have made a change while it was handing over, and that is kept. Anything
    /// else under such a key is old or forged, and must not get the newest key's signature.
    async fn believed(
        &self,
        named: Option<(Channels, &Root)>,
        newest: &Root,
    ) -> Result<Option<Channels>> {
        let named = match named {
            Some((channels, root)) if root.key == newest.key => return Ok(Some(channels)),
            named => named,
        };
        let Some(last) = self.last_signed_by(newest).await? else { return Ok(None) };
        let is_handing_over = |root: &Root| {
            root.has_signed(&last) && self.keys.roots().revoked_at(root.fingerprint).is_none()
        };
        match named {
            Some((channels, root)) if is_handing_over(root) => Ok(Some(channels)),
            _ => Ok(Some(format::read_targets(last.signed())?)
                .filter(|it| it.repository == self.repository)),
        }
    }

    /// The newest stored targets that a root's key has signed. They may be those of a run that was
    /// killed just before its swap.
    async fn last_signed_by(&self, root: &Root) -> Result<Option<Metadata<Targets>>> {
        for (number, _) in self.stored().await?.into_iter().rev().filter(|it| it.1 == "targets") {
            let bytes = match self.origin().file(&numbered(number, "targets"), TARGETS_LIMIT).await
            {
                Err(error) if error.is_refusal() => None,
                bytes => bytes?,
            };
            let targets = bytes.and_then(|bytes| Metadata::<Targets>::from_slice(&bytes).ok());
            if targets.as_ref().is_some_and(|it| root.has_signed(it)) {
                return Ok(targets);
            }
        }
        Ok(None)
    }

    async fn remove_roots_after(&self, last: u64) -> Result<()> {
        let later = self
            .stored()
            .await?
            .into_iter()
            .filter(|(number, role)| *number > last && role == "root");
        let obsolete =
            Vec::from_iter(later.map(|it| record_name(&self.repository, &numbered(it.0, "root"))));
        if !obsolete.is_empty() {
            let removal = format!(
                "removed {} that the trust roots do not bear out",
                counted(obsolete.len() as i64, "root")
            );
            self.transaction.retry.reporter.warn(&format!(
                "{removal}; a reader who has followed one must get the trust roots again"
            ));
            self.transaction.effects.note(removal);
            let _ = self.transaction.records.apply(&Batch { writes: Vec::new(), obsolete }).await?;
        }
        Ok(())
    }
}
