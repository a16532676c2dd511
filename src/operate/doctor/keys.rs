//! The signing key.

use super::{Check, Verdict};
use crate::{config::Project, error::listed};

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
