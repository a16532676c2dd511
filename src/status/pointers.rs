//! What each pointer says, and whether the release that it names bears that out.

use futures::{StreamExt, stream};
use serde::Serialize;

use crate::{
    config::Project,
    documents::{Pointer, PublisherId, Sha256, Tag},
    error::{Error, Result, same_or_absent},
    publish::named_release,
    services::blobs::BlobStore,
    transaction::CurrentPointer,
    verify::{Keys, VerifyError},
};

const CHECKS_IN_FLIGHT: usize = 4;

#[derive(Serialize)]
pub(crate) struct PointerStatus {
    pub(crate) owner: PublisherId,
    pub(crate) name: String,
    pub(crate) sha256: Sha256,
    pub(crate) tag: Option<Tag>,
    /// Null when it cannot be parsed.
    pub(crate) pointer: Option<Pointer>,
    /// Whether a public release, signed by a key that is still trusted, has exactly this pointer.
    /// Null when that could not be checked.
    pub(crate) verified: Option<bool>,
    /// Why it is not verified.
    #[serde(serialize_with = "message")]
    pub(crate) problem: Option<Error>,
    #[serde(skip)]
    current: CurrentPointer,
}

fn message<S: serde::Serializer>(error: &Option<Error>, serializer: S) -> Result<S::Ok, S::Error> {
    error.as_ref().map(Error::to_string).serialize(serializer)
}

impl PointerStatus {
    /// It is not yet verified.
    pub(crate) async fn read(blobs: &dyn BlobStore, owner: &PublisherId) -> Result<Option<Self>> {
        Ok(CurrentPointer::read(blobs, owner).await?.map(|current| Self {
            owner: owner.clone(),
            name: current.name.clone(),
            sha256: current.sha256,
            tag: current.tag(),
            pointer: current.parse().ok(),
            verified: None,
            problem: current.parse().err(),
            current,
        }))
    }

    pub(crate) async fn read_all(blobs: &dyn BlobStore) -> Result<Vec<Self>> {
        let mut pointers = Vec::new();
        for blob in blobs.list("current/").await? {
            if let Some(Ok(owner)) = blob
                .name
                .strip_prefix("current/")
                .and_then(|name| name.strip_suffix(".json"))
                .map(str::parse)
            {
                pointers.extend(Self::read(blobs, &owner).await?);
            }
        }
        Ok(pointers)
    }

    /// Sets `verified` and `problem` of each. It reads the signed documents, and no large asset.
    pub(crate) async fn verify_all(
        project: &Project,
        pointers: impl IntoIterator<Item = &mut Self>,
    ) {
        let keys = tokio::sync::OnceCell::new();
        let verify = async |pointer: &mut Self| {
            let outcome = match keys.get_or_init(|| project.keys()).await {
                Ok(keys) => pointer.verify(project, keys).await,
                Err(error) => Err(error.clone()),
            };
            pointer.verified = match &outcome {
                Ok(()) => Some(true),
                // An outdated attestation root says nothing against the pointer.
                Err(error) if error.code() == VerifyError::UNKNOWN_AUTHORITY => None,
                Err(error) => error.is_refusal().then_some(false),
            };
            pointer.problem = outcome.err();
        };
        stream::iter(pointers).map(verify).buffer_unordered(CHECKS_IN_FLIGHT).collect().await
    }

    async fn verify(&self, project: &Project, keys: &Keys) -> Result<()> {
        let pointer = self.current.parse()?;
        let publisher = project.optional_fleet()?.and_then(|it| it.publisher(&self.owner).ok());
        let repository = match (pointer.release(), publisher) {
            (Some(_), Some(publisher)) => &publisher.corpus_repo,
            (Some((repository, _)), None) => repository,
            // A version 1 pointer names no release, and is known by its configured digest.
            (None, _) => {
                let field =
                    format!("its digest, by `publishers.{}.legacy_pointer_sha256`,", self.owner);
                let configured = project.legacy_pointer(&self.owner);
                return Ok(same_or_absent(field, configured.as_ref(), Some(&self.sha256))?);
            }
        };
        named_release(project.transaction().read_back(keys), &self.current, repository)
            .await
            .map(drop)
    }

    /// What to do about one that is known to be wrong.
    pub(crate) fn remedy(&self) -> String {
        format!("find out why; then publish a new release with --replace-pointer {}", self.sha256)
    }
}
