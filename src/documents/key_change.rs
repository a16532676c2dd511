//! `lexops-key-change/1`: a change of the keys or of the threshold, on its way from signer to signer.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Document, Repository, Sha256, Signature, TrustRoots};
use crate::error::Result;

constant!(pub(crate) ChangeSchema = "lexops-key-change/1");

/// What is signed is a new root for the channels of each repository. A signer derives those from
/// the rest, and so signs only what they are shown.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct KeyChange {
    pub(crate) schema: ChangeSchema,
    /// As they will be.
    pub(crate) trust_roots: TrustRoots,
    pub(crate) signing_key_id: String,
    pub(crate) roots: Vec<PendingRoot>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct PendingRoot {
    pub(crate) repository: Repository,
    pub(crate) number: u64,
    /// By the fingerprints of their keys.
    pub(crate) signatures: BTreeMap<Sha256, Signature>,
}

impl Document for KeyChange {
    const NAME: &str = "change of keys";
    const SCHEMAS: &[&str] = &["lexops-key-change/1"];
    const LIMIT: u64 = 2 * TrustRoots::LIMIT;
    const EDITED: bool = true;

    fn validate(&self) -> Result<()> {
        self.trust_roots.validate()
    }
}
