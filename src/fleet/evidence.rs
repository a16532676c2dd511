//! Reading public evaluation evidence back (G11), for its publication, a promotion or a reviewer.

use crate::{
    documents::{Repository, lex::Series},
    error::{Context, Gate, Result, same},
    services::Release,
    transaction::{LockedRelease, ReadBack},
    verify::lex::evidence::Evidence,
};

/// All of it is read whole.
pub(crate) async fn read_back(
    ReadBack { reader, keys }: ReadBack<'_>,
    repository: &Repository,
    release: Release,
    series: &Series,
) -> Result<(LockedRelease, Evidence)> {
    let verify = async {
        same("being a prerelease", &false, &release.prerelease)?;
        let listed = reader.assets(repository, &release).await?;
        same("the number of assets", &Series::ASSETS, &listed.len())?;
        let mut locked = reader.destination.prove_lock(repository, release, listed).await?;
        let names = locked.assets.keys().cloned().collect();
        reader.read_documents(&mut locked, names).await?;
        let evidence = Evidence::check(series, &locked.contents, keys)?;
        same("the tag", &evidence.findings.tag, &locked.tag)?;
        same("what the tag holds", &locked.tagged.commit, &locked.tagged.object)?;
        Result::<_>::Ok((locked, evidence))
    };
    verify.await.gate(Gate::Public)
}
