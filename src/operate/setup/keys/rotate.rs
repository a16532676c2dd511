//! Replacing the signing key.

use std::path::PathBuf;

use serde::Serialize;

use super::{Editor, HeldKey, KeyError, change, generate, is_id_character, key_path, stored_key};
use crate::{
    config::{KeySource, Project},
    documents::{Repository, Sha256, TrustRoots},
    error::Result,
    files::channels::{NewRoot, OldKey, Renewal},
    operate::setup::private,
    services::signer::{self, KeyAddress},
    transaction::Signing,
};

pub(crate) enum NewKey {
    /// Under `.lexops/keys`, where `generate` or a run that was cut short may have left it.
    Generated {
        is_encrypted: bool,
    },
    Named(KeySource),
    VaultVersion(String),
}

#[derive(Serialize)]
pub(crate) struct Rotated {
    pub(crate) key_id: String,
    pub(crate) fingerprint_sha256: Sha256,
    /// Null when this key was the signing key already.
    pub(crate) previous_key_id: Option<String>,
    /// Null for a key that a service or a token keeps.
    pub(crate) key_file: Option<PathBuf>,
    /// Null for a file.
    pub(crate) key_uri: Option<String>,
    pub(crate) trust_roots: PathBuf,
    /// The repositories whose signed channels the new key has taken over.
    pub(crate) channels: Vec<Repository>,
}

/// `release-2` after `release-1`. An id that the roots hold is passed over, unless a rotation to it
/// was cut short.
pub(crate) fn next_id(project: &Project, roots: Option<&TrustRoots>) -> String {
    let earlier = project.trust().release_key_ids;
    let current = project.signing().key_id.replace(|c| !is_id_character(c), "-");
    let stem = current.trim_end_matches(|c: char| c.is_ascii_digit());
    let (stem, number) = match current[stem.len()..].parse::<u32>() {
        Ok(number) => (stem.to_owned(), u64::from(number)),
        Err(_) => (format!("{current}-"), 1),
    };
    let is_free = |id: &String| {
        let (path, listed) =
            (stored_key(project, id), roots.and_then(|it| Some((it, it.find(id)?))));
        // One that is encrypted is compared once it has been opened.
        let is_ours = |key| {
            signer::read_key_file(&path)
                .map_or(path.exists(), |it| it.public_key().fingerprint() == key)
        };
        !earlier.contains(id)
            && listed.is_none_or(|(roots, it)| {
                !roots.is_marked(it.fingerprint_sha256) && is_ours(it.fingerprint_sha256)
            })
    };
    (number + 1..)
        .map(|number| format!("{stem}{number}"))
        .find(is_free)
        .expect("the numbers never end")
}

impl Editor<'_> {
    /// Makes the key, hands the signed channels over to it, retires the old one, and changes the
    /// configuration last. So the same command finishes one that was cut short.
    pub(crate) async fn rotate(&mut self, key_id: Option<String>, new: NewKey) -> Result<Rotated> {
        let (project, current) = (self.project, self.project.signing().key_id);
        let wanted = key_id.clone().unwrap_or_else(|| next_id(project, Some(&self.roots)));
        let key = self.obtain(new, &wanted).await?;
        project.check_switch(&key.source)?;
        let (fingerprint, mut to) = (key.fingerprint(), self.roots.clone());
        let key_id = key_id.or(key.id_in(&to).ok()).unwrap_or(wanted);
        change::list(&mut to, &key_id, &key.public_key)?;

        let signing =
            Signing { signer: key.signer.clone(), key_id: key_id.clone(), fingerprint: None };
        let channels = match to.threshold {
            _ if key_id == current => Vec::new(),
            1 => self.hand_over(to, &signing, fingerprint).await?,
            _ => {
                self.retire_earlier(&mut to, fingerprint).await?;
                self.held.push(key.clone());
                self.agree(to, Some(&signing)).await?
            }
        };
        project.switch_key(&key_id, fingerprint, &key.source)?;
        if let Some(path) = key.source.file() {
            private::ignore_key(path).await?;
        }
        Ok(Rotated {
            previous_key_id: (key_id != current).then_some(current),
            fingerprint_sha256: fingerprint,
            key_file: key.source.file().map(Into::into),
            key_uri: key.source.file().is_none().then(|| key.source.to_string()),
            trust_roots: self.path.clone(),
            channels,
            key_id,
        })
    }

    /// While one signer is enough, the old key and the new sign the handover.
    async fn hand_over(
        &mut self,
        mut to: TrustRoots,
        new: &Signing,
        key: Sha256,
    ) -> Result<Vec<Repository>> {
        let listing_it = to.clone();
        self.retire_earlier(&mut to, key).await?;
        let repositories = self.with_channels(&to).await?;
        self.save(listing_it)?;
        loop {
            let old_key = if self.is_old_key_lost {
                OldKey::Lost
            } else {
                OldKey::Given(self.project.signing())
            };
            let renewal =
                Renewal { old_key: Some(old_key), rebuild: false, root: NewRoot::IfDifferent };
            for repository in &repositories {
                self.maintainer(repository, &to, Some(new)).renew(&renewal).await?;
            }
            // The old key could publish until now, so look again.
            let announced = to.clone();
            if !repositories.is_empty() {
                self.retire_earlier(&mut to, key).await?;
            }
            if to == announced {
                return self.save(to).map(|()| repositories);
            }
        }
    }

    /// Retires every key that has been the signing key but the `new` one, and keeps their releases.
    async fn retire_earlier(&self, to: &mut TrustRoots, new: Sha256) -> Result<()> {
        let current = self.roots.active().into_iter().chain(self.roots.revocations().into_keys());
        let mut earlier = self.earlier_keys();
        earlier.extend(current.filter(|key| self.is_signing_key(*key)));
        earlier.retain(|key| *key != new);
        earlier.iter().for_each(|key| to.retire(*key));
        change::require_enough(to)?;
        earlier.retain(|key| !self.roots.is_marked(*key));
        match earlier.is_empty() {
            true => Ok(()),
            false => self.keep_verified(to, |it| earlier.iter().any(|key| it.involves(*key))).await,
        }
    }

    async fn obtain(&self, new: NewKey, key_id: &str) -> Result<HeldKey> {
        let project = self.project;
        let source = match (new, project.key_source()) {
            (NewKey::Named(KeySource::File(path)), _) => {
                KeySource::File(std::path::absolute(path)?)
            }
            (NewKey::Named(source), _) => source,
            (NewKey::VaultVersion(version), current) => match current? {
                KeySource::KeyVault(key) => KeySource::KeyVault(KeyAddress { version, ..key }),
                _ => return Err(KeyError::NoVault.into()),
            },
            (NewKey::Generated { is_encrypted }, _) => {
                // A new key is no less protected than the old one.
                let was_encrypted =
                    project.key_text().ok_or(KeyError::NeedsKey)?.encrypted_digest().is_some();
                let path = key_path(project, key_id)?;
                if self.roots.find(key_id).is_some() && !path.try_exists()? {
                    return Err(KeyError::IdTaken(key_id.to_owned()).into());
                }
                return Ok(generate(&path, is_encrypted || was_encrypted).await?.0);
            }
        };
        HeldKey::open(project, source).await
    }
}
