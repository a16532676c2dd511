//! The signing key, and the key that it replaces.

use super::{Check, Verdict, today};
use crate::{
    config::Project,
    documents::{Pointer, PublisherId, Repository},
    error::{Result, listed},
    publish::named_release,
    ticket::Fleet,
    transaction::CurrentPointer,
};

/// No reader takes this for a manifest, so its signature is worth nothing.
const TRIAL: &[u8] = b"lexops doctor: a trial signature\n";

pub(super) async fn signing(project: &Project) -> Vec<Check> {
    let keys = match project.keys().await {
        Ok(keys) => keys,
        Err(error) => return vec![Check::error("trust_roots", Verdict::Fail, &error)],
    };
    let signing = project.signing();
    let trial = async {
        signing.check(&keys).await?.sign("the trial text", TRIAL).await?;
        Ok(format!("`{}` made a trial signature, and it verifies", signing.key_id))
    };
    vec![
        Check::pass("trust_roots", format!("they hold {}", listed(keys.ids()))),
        Check::of("signature", trial.await),
    ]
}

/// A legacy key may go once nothing current depends on it, and its day has come.
pub(super) async fn legacy(project: &Project, fleet: Option<&Fleet>) -> Option<Check> {
    const NAME: &str = "legacy_key";
    let (id, until) = project.legacy_key()?;
    let check = async {
        if !project.keys().await?.ids().any(|known| known == id) {
            let detail = format!("`{id}` has left the trust roots");
            return Ok(Check::warn(NAME, detail, "remove `trust.legacy_key_id` from lexops.toml"));
        }
        let mut reasons = dependants(project, fleet, id).await?;
        let is_early = |until: &jiff::civil::Date| today(project) <= *until;
        reasons.extend(until.filter(is_early).map(|until| format!("it is kept until {until}")));
        Ok(match reasons.is_empty() {
            true => Check::warn(
                NAME,
                format!("`{id}` may be retired: every current release is signed by another key"),
                "remove it from the trust roots; releases that it signed will no longer verify",
            ),
            false => Check::pass(NAME, format!("`{id}` must stay: {}", reasons.join("; "))),
        })
    };
    Some(check.await.unwrap_or_else(|error| Check::error(NAME, Verdict::Warn, &error)))
}

/// Why each publisher, or the channel `stable`, may still need the key.
async fn dependants(project: &Project, fleet: Option<&Fleet>, id: &str) -> Result<Vec<String>> {
    let series: Vec<(PublisherId, Repository)> = match fleet {
        Some(fleet) => fleet.enabled().map(|it| (it.id.clone(), it.corpus_repo.clone())).collect(),
        None => vec![("stable".parse()?, project.repository(None)?)],
    };
    let (keys, transaction) = (project.keys().await?, project.transaction());
    let mut reasons = Vec::new();
    for (owner, repository) in series {
        let Some(current) = CurrentPointer::read(&**project.store()?, &owner).await? else {
            reasons.push(format!("{owner} has no pointer yet"));
            continue;
        };
        if matches!(current.parse(), Ok(Pointer::Legacy(_))) {
            reasons.push(format!("{owner} still has a version 1 pointer"));
            continue;
        }
        let release = named_release(transaction.read_back(&keys), &current, &repository).await?;
        if release.bundle.key_id == id {
            reasons.push(format!("it signed the current release of {owner}"));
        }
    }
    Ok(reasons)
}
