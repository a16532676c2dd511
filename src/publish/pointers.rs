//! The part of G5 that every kind shares: proving that the current pointer is authentic.

use super::Options;
use crate::{
    documents::{Pointer, Repository, Sha256},
    error::{Context, Error, Mismatch, Result, refused, same},
    transaction::{AttestedRelease, CurrentPointer, ReadBack, Transaction},
    verify::VerifyError,
};

/// Turns any refusal met while authenticating a pointer into the one that a person can overrule.
pub(super) fn authentic<T>(current: &CurrentPointer, result: Result<T>) -> Result<T> {
    let overrule = format!(
        "find out who wrote it; to overwrite it anyway, add --replace-pointer {}",
        current.sha256
    );
    result.about(format!("{} cannot be authenticated", current.name)).map_err(|error| {
        // An outdated attestation root says nothing against the pointer.
        match error.is_refusal() && error.code() != VerifyError::UNKNOWN_AUTHORITY {
            true => error.recast(refused(Transaction::UNAUTHENTIC).hint(overrule)),
            false => error,
        }
    })
}

/// Rule 8.
pub(super) fn is_overruled(error: &Error, current: &CurrentPointer, options: &Options) -> bool {
    error.code() == Transaction::UNAUTHENTIC && options.replace_pointer == Some(current.sha256)
}

/// Authenticates a pointer that names a release, by rebuilding it from that release's signed documents.
pub(crate) async fn named_release(
    read_back: ReadBack<'_>,
    current: &CurrentPointer,
    repository: &Repository,
) -> Result<AttestedRelease> {
    let pointer = current.parse()?;
    let (named, tag) = pointer
        .release()
        .ok_or_else(|| Mismatch::new("what it names", "a release", "a blob prefix"))?;
    same("release_repository", repository, named)?;
    let attested =
        read_back.attest(repository, read_back.reader.expect(repository, tag).await?).await?;
    if let Some(higher) = attested.bundle.behind() {
        let found = format!("{tag}, a backport that was published behind {higher}");
        return Err(
            Mismatch::new("what it names", "a release that moved the channel", found).into()
        );
    }
    let rebuilt = &attested.bundle.pointer;
    same("the name", &Pointer::blob_name(rebuilt.owner()), &current.name)?;
    let (expected, found) = (serde_json::json!(rebuilt), serde_json::json!(pointer));
    for (member, value) in expected.as_object().into_iter().flatten() {
        same(member, value, &found[member])?;
    }
    same("the digest of its bytes", &Sha256::of(&rebuilt.to_bytes()), &current.sha256)?;
    Ok(attested)
}
