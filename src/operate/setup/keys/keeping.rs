//! Which earlier releases stay good when a key stops counting, or the threshold rises.

use std::collections::{BTreeMap, BTreeSet, btree_map::Entry};

use jiff::Timestamp;
use serde::Serialize;

use super::{Editor, KeyError};
use crate::{
    config::ConfigError,
    documents::{Channel, Claim, ClaimRecord, KeptRelease, Repository, Sha256, TrustRoots},
    error::{Code, Context, Result},
    inspect::{Survey, Surveyed},
    operate::status::PointerStatus,
    services::Records,
    transaction::read_claims,
    verify::Keys,
};

/// The releases of a key that its maintainers vouch for.
#[derive(Default)]
pub(crate) struct Keep {
    /// Each is a tag, or the digest of a manifest.
    pub(crate) named: Vec<String>,
    /// Those that their host published before this.
    pub(crate) before: Option<Timestamp>,
}

/// A public release that does not verify.
#[derive(Serialize)]
pub(crate) struct SignedRelease {
    pub(crate) repository: Repository,
    pub(crate) tag: String,
    /// The channels and publishers whose pointers name it.
    pub(crate) current_of: Vec<Channel>,
}

impl Editor<'_> {
    /// Has `to` keep each release that verifies now, and that is `wanted`.
    pub(super) async fn keep_verified(
        &self,
        to: &mut TrustRoots,
        wanted: impl Fn(&Surveyed) -> bool,
    ) -> Result<()> {
        let found =
            self.survey(&self.roots).await.about("listing the releases that are to stay good")?;
        keep(to, found.iter().filter(|it| it.verifies && wanted(it)));
        Ok(())
    }

    /// Has `to` keep the `chosen` releases of a key, whatever has become of that.
    pub(super) async fn keep_chosen(
        &self,
        to: &mut TrustRoots,
        key: Sha256,
        chosen: &Keep,
    ) -> Result<()> {
        let mut tags = Vec::new();
        for name in &chosen.named {
            match Sha256::any_case(name) {
                Ok(manifest_sha256) => to.keep(key, [KeptRelease { tag: None, manifest_sha256 }]),
                Err(_) => tags.push(name),
            }
        }
        if tags.is_empty() && chosen.before.is_none() {
            return Ok(());
        }
        // Its approvers may have been revoked too. A signing key's releases are kept only under that key.
        let marked = self.roots.roots().iter().map(|it| it.fingerprint_sha256);
        let mut found = self.survey(&marked.fold(self.roots.clone(), TrustRoots::trusting)).await?;
        let stands = |it: &Surveyed| {
            !self.roots.is_marked(it.signer) || self.roots.keeps(it.signer, it.manifest_sha256)
        };
        found.retain(|it| it.verifies && (it.signer == key || (it.involves(key) && stands(it))));
        if let Some(tag) = tags.iter().find(|tag| !found.iter().any(|it| it.tag == ***tag)) {
            return Err(
                KeyError::NotKeepable { key_id: to.name_of(key), tag: tag.to_string() }.into()
            );
        }
        let is_early =
            |it: &Surveyed| it.published_at.zip(chosen.before).is_some_and(|(at, end)| at < end);
        keep(to, found.iter().filter(|it| is_early(it) || tags.contains(&&it.tag)));
        Ok(())
    }

    /// The public releases that a key has signed or approved, and that do not verify.
    pub(crate) async fn lost_with(&self, key: Sha256) -> Result<Vec<SignedRelease>> {
        let (pointers, mut lost) = (self.pointers().await?, self.survey(&self.roots).await?);
        lost.retain(|it| it.involves(key) && !it.verifies && it.published_at.is_some());
        lost.dedup_by(|left, right| {
            (&left.repository, &left.tag) == (&right.repository, &right.tag)
        });
        let describe = |Surveyed { repository, tag, .. }| {
            let owners = pointers.iter().filter(|it| it.1 == repository && it.2 == tag);
            SignedRelease { current_of: owners.map(|it| it.0.clone()).collect(), repository, tag }
        };
        Ok(lost.into_iter().map(describe).collect())
    }

    /// The manifests in every repository that the project is known to publish in, judged by `roots`.
    async fn survey(&self, roots: &TrustRoots) -> Result<Vec<Surveyed>> {
        let project = self.project;
        let mut repositories = BTreeSet::from_iter(self.repositories().await?);
        repositories.extend(self.pointers().await?.into_iter().map(|it| it.1));
        if let Some(fleet) = project.optional_fleet()? {
            repositories
                .extend(fleet.settings.registry.publishers.iter().map(|it| it.corpus_repo.clone()));
            repositories.extend(project.evaluation().map(|_| fleet.settings.ops.clone()));
        }
        if repositories.is_empty() {
            return Err(ConfigError::Missing("--repo, or `repository`").into());
        }
        let (keys, mut claims, mut found) =
            (&Keys::new(roots.clone()), BTreeMap::new(), Vec::new());
        for repository in &repositories {
            let records = project.records(repository);
            let claims = match claims.entry(records.location()) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(place) => place.insert(readable_claims(&*records).await?),
            };
            let survey = Survey { reader: project.reader(), keys, repository };
            found.extend(survey.run(claims).await?);
        }
        Ok(found)
    }

    /// Each channel and publisher, with the release that it names.
    async fn pointers(&self) -> Result<Vec<(Channel, Repository, String)>> {
        // The channels may be signed by the very key that has stopped counting.
        let keys = async { Ok(Keys::new(self.roots.unmarked())) };
        let pointers = without_login(PointerStatus::read_under(self.project, keys).await)?;
        let named = |it: &PointerStatus| {
            let (repository, tag) = it.pointer.as_ref()?.release()?;
            Some((it.owner.clone(), repository.clone(), tag.to_string()))
        };
        Ok(pointers.iter().filter_map(named).collect())
    }
}

async fn readable_claims(records: &dyn Records) -> Result<Vec<Claim>> {
    let readable =
        |(_, record)| if let ClaimRecord::Readable(it) = record { Some(*it) } else { None };
    Ok(without_login(read_claims(records, "").await)?.into_iter().filter_map(readable).collect())
}

fn keep<'a>(roots: &mut TrustRoots, releases: impl Iterator<Item = &'a Surveyed>) {
    let mut by_signer = BTreeMap::<_, Vec<_>>::new();
    for it in releases {
        let release =
            KeptRelease { tag: Some(it.tag.clone()), manifest_sha256: it.manifest_sha256 };
        by_signer.entry(it.signer).or_default().push(release);
    }
    by_signer.into_iter().for_each(|(key, releases)| roots.keep(key, releases));
}

/// A fleet's keys can be changed with no login to its store. The host still lists its releases.
pub(super) fn without_login<T: Default>(read: Result<T>) -> Result<T> {
    read.or_else(
        |error| if error.cause() == Code::LOGIN_MISSING { Ok(T::default()) } else { Err(error) },
    )
}
