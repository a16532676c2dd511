//! What each pointer says, and whether the release that it names bears that out.

use futures::{StreamExt, stream};
use serde::Serialize;

use crate::{
    config::Project,
    documents::{Channel, Pointer, Sha256, Tag},
    error::{Code, Error, Result, same_or_absent},
    services::Records,
    transaction::{CurrentPointer, named_release},
    verify::Keys,
};

const CHECKS_IN_FLIGHT: usize = 4;

#[derive(Serialize)]
pub(crate) struct PointerStatus {
    pub(crate) owner: Channel,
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
    pub(crate) async fn read(records: &dyn Records, owner: &Channel) -> Result<Option<Self>> {
        Ok(CurrentPointer::read(records, owner).await?.map(|current| Self {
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

    pub(crate) async fn read_all(records: &dyn Records) -> Result<Vec<Self>> {
        let mut pointers = Vec::new();
        for name in records.names(Pointer::PREFIX).await? {
            let owner = name.strip_prefix(Pointer::PREFIX).and_then(|it| it.strip_suffix(".json"));
            if let Some(Ok(owner)) = owner.map(str::parse) {
                pointers.extend(Self::read(records, &owner).await?);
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
                Err(error) if error.cause() == Code::ATTESTATION_AUTHORITY_UNKNOWN => None,
                Err(error) => error.is_refusal().then_some(false),
            };
            pointer.problem = outcome.err();
        };
        stream::iter(pointers).map(verify).buffer_unordered(CHECKS_IN_FLIGHT).collect().await
    }

    async fn verify(&self, project: &Project, keys: &Keys) -> Result<()> {
        let pointer = self.current.parse()?;
        let publisher =
            project.optional_fleet()?.and_then(|it| it.publisher(&self.owner.publisher()).ok());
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
