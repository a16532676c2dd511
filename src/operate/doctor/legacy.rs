//! Whether the key that is on its way out may leave the trust roots.

use jiff::SignedDuration;

use super::{Check, Verdict, today};
use crate::{
    config::Project,
    documents::{Channel, Repository, lex::IndexId},
    error::Result,
    fleet::{Fleet, deploy::is_candidate_name},
    operate::status::PointerStatus,
    verify::Keys,
};

const NAME: &str = "legacy_key";
/// How long production must have done without the key.
const STABLE_DAYS: i64 = 30;

pub(super) async fn check(project: &Project, fleet: Option<&Fleet>) -> Option<Check> {
    let (id, until) = project.legacy_key()?;
    let check = async {
        let keys = project.keys().await?;
        if !keys.ids().any(|known| known == id) {
            let detail = format!("`{id}` has left the trust roots");
            return Ok(Check::warn(NAME, detail, "remove `trust.legacy_key_id` from lexops.toml"));
        }
        let mut pointers = PointerStatus::read_all(project).await?;
        PointerStatus::verify_all(project, &mut pointers).await;
        let key = LegacyKey { project, keys: &keys, id, pointers: &pointers };
        let mut reasons = Vec::new();
        for (owner, repository) in series(project, fleet)? {
            reasons.extend(key.needed_by(&owner, &repository).await?);
        }
        reasons.extend(key.needed_for_rollback().await?);
        let is_early = |until: &jiff::civil::Date| today(project) <= *until;
        reasons.extend(until.filter(is_early).map(|until| format!("it is kept until {until}")));
        Ok(match reasons.is_empty() {
            true => Check::warn(
                NAME,
                format!("`{id}` may be removed: nothing has needed it for {STABLE_DAYS} days"),
                "remove it from the trust roots; releases that it signed will no longer verify",
            ),
            false => Check::pass(NAME, format!("`{id}` must stay: {}", reasons.join("; "))),
        })
    };
    Some(check.await.unwrap_or_else(|error| Check::error(NAME, Verdict::Warn, &error)))
}

/// Each publisher, or else the channel `stable`, with the repository of its releases.
fn series(project: &Project, fleet: Option<&Fleet>) -> Result<Vec<(Channel, Repository)>> {
    Ok(match fleet {
        Some(fleet) => {
            fleet.enabled().map(|it| (it.id.channel(), it.corpus_repo.clone())).collect()
        }
        None => vec![("stable".parse()?, project.repository(None)?)],
    })
}

struct LegacyKey<'a> {
    project: &'a Project,
    keys: &'a Keys,
    id: &'a str,
    pointers: &'a [PointerStatus],
}

impl LegacyKey<'_> {
    /// Why a publisher or a channel may still need the key.
    async fn needed_by(&self, owner: &Channel, repository: &Repository) -> Result<Option<String>> {
        let Self { project, keys, id, .. } = *self;
        let Some(current) = self.pointers.iter().find(|it| it.owner == *owner) else {
            return Ok(Some(format!("{owner} has no pointer yet")));
        };
        let tag = match (&current.problem, &current.tag) {
            (Some(problem), _) if current.pointer.is_none() || current.tag.is_some() => {
                return Err(problem.clone());
            }
            (_, Some(tag)) => tag,
            (_, None) => return Ok(Some(format!("{owner} still has a version 1 pointer"))),
        };
        let release = project
            .read_back(keys)
            .attest(repository, project.reader().find(repository, tag).await?)
            .await?;
        if release.bundle.key_id == id {
            return Ok(Some(format!("it signed the current release of {owner}")));
        }
        let is_stable = self.had_other_key_long_ago(owner, repository).await?;
        Ok((!is_stable)
            .then(|| format!("{owner} has had another key for less than {STABLE_DAYS} days")))
    }

    /// Whether another key signed the owner's newest release of [`STABLE_DAYS`] ago.
    async fn had_other_key_long_ago(
        &self,
        owner: &Channel,
        repository: &Repository,
    ) -> Result<bool> {
        let Self { project, keys, id, .. } = *self;
        let then = project.retry.clock.now() - SignedDuration::from_hours(24 * STABLE_DAYS);
        let mut releases = project.destination().list(repository).await?;
        releases.retain(|release| {
            release.published_at.is_some_and(|time| time <= then)
                && IndexId::from_tag(&release.tag)
                    .is_none_or(|index| index.publisher.channel() == *owner)
        });
        releases.sort_by_key(|release| (release.published_at, release.id));
        for release in releases.into_iter().rev() {
            let listed = project.reader().assets(repository, &release).await?;
            match project.read_back(keys).attest_if_signed(repository, release, listed).await {
                Ok(Some(release)) if release.bundle.channel == *owner => {
                    return Ok(release.bundle.key_id != id);
                }
                Ok(_) => {}
                Err(error) if error.is_refusal() => return Ok(false),
                Err(error) => return Err(error),
            }
        }
        Ok(false)
    }

    /// A revision does not say which keys it needs. But `deploy candidate` takes only releases of
    /// the configured keys, so its own revisions need no other.
    async fn needed_for_rollback(&self) -> Result<Vec<String>> {
        if !self.project.has_deployment() {
            return Ok(Vec::new());
        }
        let mut kept = self.project.control()?.app.revisions().await?;
        kept.retain(|revision| self.keys.allows(self.id) || !is_candidate_name(&revision.name));
        let reason = |name| format!("Azure keeps the revision {name}, which may need it");
        Ok(kept.iter().map(|revision| reason(&revision.name)).collect())
    }
}
