//! The signing key, the threshold and the earlier keys.

use std::cmp::Ordering;

use super::{Check, Verdict};
use crate::{config::Project, error::listed, verify::Keys};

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
    let mut checks = vec![
        Check::pass("trust_roots", format!("they hold {}", listed(keys.ids()))),
        Check::of("signature", trial.await),
    ];
    checks.extend(threshold(&keys));
    let is_active = |id: &&String| keys.public_key(id).is_ok() && **id != signing.key_id;
    checks.extend(project.trust().release_key_ids.iter().filter(is_active).map(|id| {
        let detail = format!(
            "`{id}` is an earlier key, and readers would still accept a new release from it"
        );
        Check::warn("retirement", detail, &format!("lexops key retire {id}"))
    }));
    checks
}

fn threshold(keys: &Keys) -> Option<Check> {
    let (needed, active) = (keys.roots().threshold, keys.roots().active());
    let detail = format!("a release needs {needed} of {}", keys.names(&active));
    (needed > 1).then(|| match active.len().cmp(&needed) {
        Ordering::Less => Check::fail("threshold", detail, "add a key, with `lexops key add`"),
        Ordering::Equal => Check::warn(
            "threshold",
            detail,
            "if one is lost, every reader must get new trust roots; add a spare, with `lexops key add`",
        ),
        Ordering::Greater => Check::pass("threshold", detail),
    })
}
