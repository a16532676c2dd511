//! A change that takes several signers, who may be on different machines.
//!
//! They sign a new root for the channels of each repository. Until enough have, their signatures
//! wait in a file, and nothing else changes. Then the roots are stored, and the trust roots last.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use super::{Editor, HeldKey, KeyError, change::Newest};
use crate::{
    config::ConfigError,
    documents::{
        Repository, Sha256, TrustRoots, json,
        key_change::{KeyChange, PendingRoot},
    },
    error::{Context, Error, Result, Status},
    files::channels::{NewRoot, OldKey, Renewal},
    system::disk,
    transaction::Signing,
    verify::{
        Keys,
        channels::{Root, RootContent, format::Unsigned},
    },
};

pub(crate) struct Proposal(pub(crate) KeyChange);

/// So many of these keys must sign.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Quorum {
    keys: BTreeSet<Sha256>,
    needed: usize,
}

impl Proposal {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        disk::read_document(path).map(Self)
    }

    pub(crate) fn write(&self, path: &Path) -> Result<()> {
        disk::write(path, &json::pretty(&self.0))
    }

    /// Adds the signatures of a key, which the new trust roots must list.
    pub(crate) async fn sign(&mut self, key: &HeldKey) -> Result<()> {
        key.id_in(&self.0.trust_roots)?;
        for at in 0..self.0.roots.len() {
            if !self.signers(&self.0.roots[at])?.contains(&key.fingerprint()) {
                let signature = key.sign(self.digest(&self.0.roots[at])?).await?;
                self.0.roots[at].signatures.insert(key.fingerprint(), signature);
            }
        }
        Ok(())
    }

    fn content(&self, repository: &Repository) -> Result<RootContent> {
        RootContent::of(&self.0.trust_roots, &self.0.signing_key_id, repository)
    }

    fn unsigned(&self, root: &PendingRoot) -> Result<Unsigned> {
        Ok(self.content(&root.repository)?.unsigned(root.number))
    }

    fn digest(&self, root: &PendingRoot) -> Result<Sha256> {
        Ok(Sha256::of(&self.unsigned(root)?.canonical()))
    }

    /// The keys whose signatures of this root hold.
    fn signers(&self, root: &PendingRoot) -> Result<BTreeSet<Sha256>> {
        let (digest, roots) = (self.digest(root)?, &self.0.trust_roots);
        let holds = |key: &Sha256| {
            let public_key = roots.with_fingerprint(*key).and_then(|it| it.public_key().ok());
            public_key.is_some_and(|it| it.verifies(&digest, &root.signatures[key]))
        };
        Ok(root.signatures.keys().copied().filter(holds).collect())
    }

    fn signed_text(&self, root: &PendingRoot) -> Result<String> {
        let public_key =
            |key| self.0.trust_roots.with_fingerprint(key).expect("it has signed").public_key();
        let keys = self.signers(root)?.into_iter().map(public_key).collect::<Result<Vec<_>>>()?;
        let signatures = keys.iter().map(|key| (key, root.signatures[&key.fingerprint()].clone()));
        Ok(self.unsigned(root)?.signed_by(&Vec::from_iter(signatures)))
    }

    /// Takes over those signatures of an `earlier` run that are of the same roots. Says whether any
    /// had to be left.
    fn adopt(&mut self, earlier: Self) -> Result<bool> {
        let mut has_left = false;
        for theirs in &earlier.0.roots {
            let Some(at) = self.0.roots.iter().position(|it| it.repository == theirs.repository)
            else {
                continue;
            };
            match earlier.digest(theirs).ok() == Some(self.digest(&self.0.roots[at])?) {
                true => self.0.roots[at].signatures = theirs.signatures.clone(),
                false => has_left |= !theirs.signatures.is_empty(),
            }
        }
        Ok(has_left)
    }
}

impl Editor<'_> {
    /// Makes `to` the trust roots, once enough keys have signed. Gives the repositories whose channels
    /// say so. A `successor` is to be the signing key.
    pub(super) async fn agree(
        &mut self,
        to: TrustRoots,
        successor: Option<&Signing>,
    ) -> Result<Vec<Repository>> {
        let newest = self.newest_roots(&to).await?;
        let is_ahead =
            newest.values().flatten().any(|(_, root)| root.facts.serial > self.roots.serial);
        if !is_ahead && to.threshold == 1 && self.roots.threshold == 1 {
            return self.save(to).map(|()| Vec::new());
        }
        let key_id =
            successor.map_or_else(|| self.project.signing().key_id, |it| it.key_id.clone());
        let (mut proposal, file) =
            (self.propose(to, key_id, &newest)?, self.path.with_extension("change.json"));
        if file.try_exists()?
            && proposal
                .adopt(Proposal::read(&file).or_hint("delete it, and the signing starts over")?)?
        {
            self.project.retry.reporter.warn(&format!(
                "the signatures in {} were for another change, or for this one before the latest release",
                file.display()
            ));
        }
        self.add_signatures(&mut proposal).await?;
        // Also if it is complete, so that a run which is cut short loses no signature.
        if !proposal.0.roots.is_empty() {
            proposal.write(&file)?;
        }
        let note = |_: &Error| {
            self.project.effects.note(format!("wrote the signatures so far to {}", file.display()))
        };
        self.require_quorums(&proposal, &newest, &file).inspect_err(note)?;
        for (repository, root) in &newest {
            self.store(&proposal, repository, root.as_ref().map(|it| &it.1), successor).await?;
        }
        self.save(proposal.0.trust_roots)?;
        if file.try_exists()? {
            fs_err::remove_file(file)?;
        }
        Ok(newest.into_keys().collect())
    }

    fn propose(
        &self,
        mut to: TrustRoots,
        signing_key_id: String,
        newest: &Newest,
    ) -> Result<Proposal> {
        if newest.is_empty() {
            return Err(ConfigError::Missing("--repo, or `repository`").into());
        }
        let (own, mut serial, mut begun, mut is_done) =
            (&self.roots, self.roots.serial, None, to == self.roots);
        for (repository, root) in newest {
            let Some((_, root)) = root else {
                is_done = false;
                continue;
            };
            to.serial = root.facts.serial;
            let has_it = root.content == RootContent::of(&to, &signing_key_id, repository)?;
            match (has_it, root.facts.serial > own.serial) {
                // A run of this command was cut short after it had stored this root.
                (true, true) => begun = Some(root.facts.serial),
                (false, true) if !self.is_old_key_lost => {
                    return Err(KeyError::Stale(repository.clone()).into());
                }
                _ => is_done &= has_it && root.facts.serial == own.serial,
            }
            serial = serial.max(root.facts.serial);
        }
        to.serial = begun.unwrap_or(if is_done { own.serial } else { serial.saturating_add(1) });
        let mut proposal = Proposal(KeyChange {
            schema: Default::default(),
            trust_roots: to,
            signing_key_id,
            roots: Vec::new(),
        });
        for (repository, root) in newest {
            let content = proposal.content(repository)?;
            if root.as_ref().is_none_or(|(_, root)| root.content != content) {
                let number = root.as_ref().map_or(1, |(number, _)| number + 1);
                proposal.0.roots.push(PendingRoot {
                    repository: repository.clone(),
                    number,
                    signatures: BTreeMap::new(),
                });
            }
        }
        Ok(proposal)
    }

    /// Those of the keys that were named, and that of the signing key if it is here.
    async fn add_signatures(&self, proposal: &mut Proposal) -> Result<()> {
        for key in &self.held {
            proposal.sign(key).await?;
        }
        let signing = self.project.signing();
        let Some(own) = self.roots.find(&signing.key_id).map(|it| it.fingerprint_sha256) else {
            return Ok(());
        };
        if proposal.0.roots.iter().all(|root| root.signatures.contains_key(&own)) {
            return Ok(());
        }
        let sign = async {
            proposal.sign(&HeldKey::new(signing.signer, self.project.key_source()?).await?).await
        };
        match sign.await {
            Err(error) if error.status() != Status::Unavailable => {
                self.project
                    .retry
                    .reporter
                    .step(&format!("`{}` does not sign here: {error}", signing.key_id));
                Ok(())
            }
            signed => signed,
        }
    }

    /// Each root needs the consent of the keys that count now, and then what TUF asks: the threshold
    /// of the root before it, and its own.
    fn require_quorums(&self, proposal: &Proposal, newest: &Newest, file: &Path) -> Result<()> {
        let of_root = |it: &RootContent| Quorum {
            keys: it.keys.keys().copied().collect(),
            needed: it.threshold,
        };
        let (mut all, mut unmet) = (BTreeSet::new(), BTreeSet::new());
        for (repository, stored) in newest {
            // After a revocation there may be too few keys left, and then it takes them all.
            let keys = self.roots.active();
            let mut quorums = vec![Quorum { needed: self.roots.threshold.min(keys.len()), keys }];
            let signers = match proposal.0.roots.iter().find(|it| it.repository == *repository) {
                Some(root) => {
                    quorums.extend(
                        stored.as_ref().filter(|_| !self.is_old_key_lost).map(|it| of_root(&it.1)),
                    );
                    quorums.push(of_root(&proposal.content(repository)?));
                    proposal.signers(root)?
                }
                None => stored.as_ref().map(|it| it.1.signers(&self.roots)).unwrap_or_default(),
            };
            for Quorum { keys, needed } in quorums {
                let needed = needed.saturating_sub(keys.intersection(&signers).count());
                unmet.extend((needed > 0).then(|| Quorum { keys: &keys - &signers, needed }));
            }
            all.extend(signers);
        }
        let is_implied = |it: &&Quorum| {
            unmet.iter().any(|other| {
                other != *it && other.needed >= it.needed && other.keys.is_subset(&it.keys)
            })
        };
        let keys = Keys::new(proposal.0.trust_roots.clone());
        let needs = unmet.iter().filter(|it| !is_implied(it));
        let needs =
            Vec::from_iter(needs.map(|it| format!("{} of {}", it.needed, keys.names(&it.keys))));
        if needs.is_empty() {
            return Ok(());
        }
        let (signers, file) = (keys.names(&all), file.display().to_string());
        Err(KeyError::Waiting { signers, needs: needs.join("; and "), file, flag: self.key_flag }
            .into())
    }

    /// Stores the new root of one repository, or finishes doing so.
    async fn store(
        &self,
        proposal: &Proposal,
        repository: &Repository,
        stored: Option<&Root>,
        successor: Option<&Signing>,
    ) -> Result<()> {
        let maintainer = self.maintainer(repository, &proposal.0.trust_roots, successor);
        let pending = proposal.0.roots.iter().find(|it| it.repository == *repository);
        let text = pending.map(|root| proposal.signed_text(root)).transpose()?;
        let keeps_key = stored.is_some_and(|it| {
            Some(&it.key) == proposal.content(repository).ok().map(|it| it.key).as_ref()
        });
        if keeps_key && successor.is_none() && maintainer.is_signed().await? {
            return match pending.zip(text) {
                Some((root, text)) => maintainer.append_root(root.number, &text).await,
                None => Ok(()),
            };
        }
        // The root needs no old key. With one, readers meet no moment in which the files disagree.
        let old = self.project.signing();
        let is_here = old
            .outgoing()
            .await
            .is_ok_and(|key| stored.is_none_or(|it| it.key == *key.public_key()));
        let old_key = Some(if is_here { OldKey::Given(old) } else { OldKey::Lost });
        let root = text.map_or(NewRoot::IfNeeded, NewRoot::Signed);
        maintainer.renew(&Renewal { old_key, rebuild: false, root }).await.map(drop)
    }
}
