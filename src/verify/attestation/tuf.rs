//! GitHub's newest attestation root, as its TUF repository vouches for it.
//!
//! TUF (The Update Framework) leads from a built-in key, through signed metadata, to a file. The
//! metadata can be kept, and then leads to the same file with no network.

use std::{collections::BTreeMap, path::PathBuf};

use futures::FutureExt;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sigstore_tuf::{Repository, Updater, transport::FetchFuture};
use sigstore_verify::trust_root::SigstoreInstance;

use super::{AttestationRoot, RootSource, invalid};
use crate::{
    documents::{Document, constant},
    error::{Context, Result},
    system::disk,
};

constant!(ProofSchema = "lexops-attestation-root/1");

/// The files of the repository that one refresh read, by their paths there.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct RootProof {
    schema: ProofSchema,
    pub(crate) files: BTreeMap<String, String>,
}

impl Document for RootProof {
    const NAME: &str = "proof of an attestation root";
    const SCHEMAS: &[&str] = &["lexops-attestation-root/1"];
    const LIMIT: u64 = super::LIMIT;
}

impl RootSource {
    pub(crate) fn github_repository() -> &'static str {
        SigstoreInstance::GitHub.tuf_url()
    }

    /// Runs TUF's checks on `repository`, and gives the root that it holds.
    pub(crate) async fn follow(
        &self,
        repository: impl Repository + 'static,
        now: Timestamp,
    ) -> Result<AttestationRoot> {
        let anchor = anchor(self.tuf_root.as_ref())?;
        let target = match self.trust_domain.as_deref() {
            None | Some("dotcom") => "trusted_root.json".to_owned(),
            Some(domain) => format!("{domain}.trusted_root.json"),
        };
        let read = async {
            let mut updater = Updater::new(repository, &anchor)?;
            updater.refresh(now).await?;
            updater.get_target(&target, now).await
        };
        match read.await {
            Ok(bytes) => Ok(self.in_domain(AttestationRoot::parse(&bytes).about(target)?)),
            Err(error) => invalid(format!("TUF does not vouch for a newer root: {error}")),
        }
    }

    /// The root that a kept proof leads to. TUF's metadata expires within days, and a fetched
    /// folder must verify for years, so expiry is not checked here.
    pub(crate) fn replay(&self, proof: RootProof) -> Result<AttestationRoot> {
        let follow = self.follow(proof, Timestamp::MIN);
        follow.now_or_never().expect("a proof has its files at hand")
    }
}

fn anchor(file: Option<&PathBuf>) -> Result<Vec<u8>> {
    let built_in = || Ok(SigstoreInstance::GitHub.tuf_root().to_vec());
    file.map_or_else(built_in, |path| disk::read(path, super::LIMIT))
}

impl Repository for RootProof {
    fn fetch_metadata<'a>(&'a self, name: &'a str, _: u64) -> FetchFuture<'a> {
        Box::pin(async move { Ok(self.files.get(name).map(|text| text.clone().into_bytes())) })
    }

    fn fetch_target<'a>(&'a self, path: &'a str, limit: u64) -> FetchFuture<'a> {
        Box::pin(async move { self.fetch_metadata(&format!("targets/{path}"), limit).await })
    }
}

#[test]
fn the_built_in_anchor_is_signed_by_its_own_keys() {
    let updater = Updater::new(RootProof::default(), &anchor(None).unwrap()).unwrap();
    assert!(updater.trusted().root().version >= 9);
}
