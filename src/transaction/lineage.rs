//! G5: whether the current pointer is authentic, and where its release stands beside ours.

use async_trait::async_trait;

use super::{AttestedRelease, ReadBack, Subject};
use crate::{
    documents::{Channel, Document, Pointer, Repository, Sha256, Tag},
    error::{Code, Context, Error, Mismatch, Result, same},
    services::{Records, Version},
    verify::Bundle,
};

/// The bytes at a pointer's name. Nothing about them is proved yet.
#[derive(Clone)]
pub(crate) struct CurrentPointer {
    pub(crate) name: String,
    pub(crate) bytes: Vec<u8>,
    pub(crate) sha256: Sha256,
    pub(crate) version: Version,
}

impl CurrentPointer {
    pub(crate) async fn read(records: &dyn Records, channel: &Channel) -> Result<Option<Self>> {
        let name = Pointer::record_name(channel);
        let record = records.read(&name, Pointer::LIMIT).await?;
        Ok(record.map(|record| Self {
            name,
            sha256: Sha256::of(&record.bytes),
            bytes: record.bytes,
            version: record.version,
        }))
    }

    /// Every pointer of a store, each with its publisher's or channel's name.
    pub(crate) async fn read_all(records: &dyn Records) -> Result<Vec<(Channel, Self)>> {
        let mut pointers = Vec::new();
        for name in records.names(Pointer::PREFIX).await? {
            let owner = name.strip_prefix(Pointer::PREFIX).and_then(|it| it.strip_suffix(".json"));
            if let Some(Ok(owner)) = owner.map(str::parse) {
                pointers.extend(Self::read(records, &owner).await?.map(|it| (owner, it)));
            }
        }
        Ok(pointers)
    }

    pub(crate) fn parse(&self) -> Result<Pointer> {
        Pointer::parse(&self.bytes)
    }

    /// The tag that it says that it names.
    pub(crate) fn tag(&self) -> Option<Tag> {
        Some(self.parse().ok()?.release()?.1.clone())
    }

    /// Whether a person has chosen to replace it, and `error` is the one refusal that this overrules
    /// (rule 8).
    pub(crate) fn is_overruled(&self, error: &Error, replace: Option<Sha256>) -> bool {
        error.cause() == Code::POINTER_UNAUTHENTIC && replace == Some(self.sha256)
    }

    /// That tag, or failing that its digest.
    pub(crate) fn describe(&self) -> String {
        self.tag().map_or_else(|| format!("the pointer {}", self.sha256), |tag| tag.to_string())
    }
}

/// Where the release that a pointer names stands, seen from ours.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Relation {
    Earlier,
    Later,
}

/// The order of one kind's releases.
#[async_trait]
pub(crate) trait Lineage: Sync {
    /// Says where the pointer's release stands, and refuses a pointer that is not authentic.
    async fn relate(&self, current: &CurrentPointer, ours: &Bundle) -> Result<Relation>;

    /// The release of this kind that has this tag. Nothing if none could have it.
    fn subject(&self, repository: &Repository, tag: &Tag) -> Option<Subject>;
}

/// Turns any refusal met while authenticating a pointer into the one that a person can overrule.
pub(crate) fn authentic<T>(current: &CurrentPointer, result: Result<T>) -> Result<T> {
    let overrule = format!(
        "find out who wrote it; to overwrite it anyway, add --replace-pointer {}",
        current.sha256
    );
    // `status` finds this digest in the claim's record of why the run stopped.
    let subject = format!("{} (sha256 {:.12})", current.name, current.sha256);
    result.about(format!("{subject} cannot be authenticated")).map_err(|error| {
        // An outdated attestation root says nothing against the pointer.
        match error.is_refusal() && error.cause() != Code::ATTESTATION_AUTHORITY_UNKNOWN {
            true => error.recast(Code::POINTER_UNAUTHENTIC.hint(overrule)),
            false => error,
        }
    })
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
    let link = attested.bundle.files().ok().and_then(|files| files.place.link.as_ref());
    if let Some(higher) = link.and_then(|link| link.behind.as_ref()) {
        let found = format!("{tag}, a backport that was published behind {higher}");
        return Err(
            Mismatch::new("what it names", "a release that moved the channel", found).into()
        );
    }
    let rebuilt = &attested.bundle.pointer;
    same("the name", &Pointer::record_name(&attested.bundle.channel), &current.name)?;
    let (expected, found) = (serde_json::json!(rebuilt), serde_json::json!(pointer));
    for (member, value) in expected.as_object().into_iter().flatten() {
        same(member, value, &found[member])?;
    }
    same("the digest of its bytes", &Sha256::of(&rebuilt.to_bytes()), &current.sha256)?;
    Ok(attested)
}
