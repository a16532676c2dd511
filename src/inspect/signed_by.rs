//! Which releases a key has signed, and so which stop verifying when it is revoked.

use futures::{StreamExt, TryStreamExt, stream};

use crate::{
    documents::{Document, Manifest, Repository},
    error::{Error, Result},
    services::Release,
    system::Sink,
    transaction::Reader,
};

/// The tags of the public releases whose manifests name one of `key_ids`, oldest first. No signature is checked:
/// a release that only claims such a key stops verifying just the same.
pub(crate) async fn signed_by(
    reader: Reader<'_>,
    repository: &Repository,
    key_ids: &[String],
) -> Result<Vec<String>> {
    let mut releases = reader.destination.list(repository).await?;
    releases.sort_by_key(|release| release.id);
    let check = async |release: Release| {
        let is_signed =
            signers(reader, repository, &release).await?.iter().any(|id| key_ids.contains(id));
        Ok::<_, Error>(is_signed.then_some(release.tag))
    };
    let checked = stream::iter(releases).map(check).buffered(Reader::DOWNLOADS_IN_FLIGHT);
    Ok(checked.try_collect::<Vec<_>>().await?.into_iter().flatten().collect())
}

async fn signers(
    reader: Reader<'_>,
    repository: &Repository,
    release: &Release,
) -> Result<Vec<String>> {
    let mut ids = Vec::new();
    for asset in reader.destination.assets(repository, release.id).await?.unwrap_or_default() {
        if asset.name.ends_with(".manifest.json") && asset.size <= Manifest::LIMIT {
            let sink = Sink::memory(Manifest::LIMIT);
            reader.destination.download(repository, &asset, &sink).await?;
            ids.extend(Manifest::parse(&sink.into_bytes()).map(|manifest| manifest.key_id));
        }
    }
    Ok(ids)
}
