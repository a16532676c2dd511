//! What each pointer says, and whether the release that it names bears that out.

use futures::{StreamExt, stream};
use serde::Serialize;

use super::Next;
use crate::{
    config::Project,
    documents::{AssetName, Channel, Pointer, Repository, Sha256, Tag, Time},
    error::{Code, Error, Result, same, same_or_absent},
    files::{
        channels::{self, Origin},
        default_channel,
    },
    inspect::Alteration,
    transaction::{CurrentPointer, named_release},
    verify::{
        Keys,
        channels::format::{TIMESTAMP, pointer_target},
    },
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
    /// The assets of a release in a bucket whose names no longer give the locked bytes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) altered: Vec<AssetName>,
    /// These two are null for a pointer that is not part of signed channels.
    pub(crate) repository: Option<Repository>,
    pub(crate) expires: Option<Time>,
    /// Whether it has expired, or is about to.
    pub(crate) needs_renewal: bool,
    /// `--repo` with its value, for signed channels of another repository than the configured one.
    #[serde(skip)]
    repo_flag: String,
    #[serde(skip)]
    basis: Basis,
}

enum Basis {
    /// A record of its own: an index's, or a channel's from before signed channels.
    Record(CurrentPointer),
    /// Signed channels, with the keys that their roots lead to.
    Signed(Keys),
    /// It stands for signed channels that are lost, or do not verify.
    Broken,
}

fn message<S: serde::Serializer>(error: &Option<Error>, serializer: S) -> Result<S::Ok, S::Error> {
    error.as_ref().map(Error::to_string).serialize(serializer)
}

impl PointerStatus {
    /// Every pointer and channel of the project. Their releases are not yet verified.
    pub(crate) async fn read_all(project: &Project) -> Result<Vec<Self>> {
        let mut pointers = Self::read_under(project, project.keys()).await?;
        if let Ok(ours) = project.repository(None)
            && pointers.iter().all(|it| it.repository.as_ref() != Some(&ours))
            && !project.signed_repositories().await?.contains(&ours)
        {
            let is_new = async {
                project.maintainer(&ours, project.keys().await?, None).require_never_signed().await
            };
            pointers.extend(is_new.await.err().map(|error| Self::broken(&ours, error)));
        }
        Ok(pointers)
    }

    /// Those that the store has, with these `keys` for the signed channels.
    pub(crate) async fn read_under(
        project: &Project,
        keys: impl Future<Output = Result<Keys>>,
    ) -> Result<Vec<Self>> {
        let records = match &project.blobs {
            Some(blobs) => CurrentPointer::read_all(&**blobs).await?,
            None => Vec::new(),
        };
        let (mut pointers, signed) = (Vec::new(), project.signed_repositories().await?);
        if !signed.is_empty() {
            let keys = keys.await?;
            for repository in &signed {
                pointers.extend(Self::of_channels(project, repository, &keys).await?);
            }
        }
        for (owner, current) in records {
            // Signed channels have taken in the pointers that preceded them.
            let is_taken_in = match current.parse() {
                Ok(Pointer::Channel(it)) => {
                    signed.contains(&it.release_repository)
                        && channels::are_signed(&*project.require_blobs()?, &it.release_repository)
                            .await?
                }
                Ok(_) => false,
                Err(_) => pointers.iter().any(|it: &Self| it.owner == owner),
            };
            pointers.extend((!is_taken_in).then(|| Self::of_record(owner, current)));
        }
        Ok(pointers)
    }

    pub(crate) fn of_record(owner: Channel, current: CurrentPointer) -> Self {
        let (name, pointer, problem) =
            (current.name.clone(), current.parse().ok(), current.parse().err());
        Self { problem, ..Self::new(owner, name, current.sha256, pointer, Basis::Record(current)) }
    }

    fn broken(repository: &Repository, error: Error) -> Self {
        let (stable, name) = (default_channel(false), TIMESTAMP.to_owned());
        Self {
            problem: Some(channels::with_maintainers_hint(error)),
            repository: Some(repository.clone()),
            ..Self::new(stable, name, Sha256::of(b""), None, Basis::Broken)
        }
    }

    fn new(
        owner: Channel,
        name: String,
        sha256: Sha256,
        pointer: Option<Pointer>,
        basis: Basis,
    ) -> Self {
        let tag = pointer.as_ref().and_then(|it| Some(it.release()?.1.clone()));
        Self {
            owner,
            name,
            sha256,
            tag,
            pointer,
            verified: None,
            problem: None,
            altered: Vec::new(),
            repository: None,
            expires: None,
            needs_renewal: false,
            repo_flag: String::new(),
            basis,
        }
    }

    async fn of_channels(
        project: &Project,
        repository: &Repository,
        keys: &Keys,
    ) -> Result<Vec<Self>> {
        let is_ours = project.repository(None).is_ok_and(|ours| ours == *repository);
        let read = match Origin::Store(project.records(repository), repository.clone())
            .read(keys, None)
            .await
        {
            // There is a root and no timestamp. Either the first publication is unfinished, or that is lost.
            Ok(None) if is_ours => {
                project.maintainer(repository, keys.clone(), None).read().await.map(|_| None)
            }
            read => read,
        };
        let signed = match read {
            Ok(Some(signed)) => signed,
            // Another project shares the store.
            Err(error) if error.cause() == Code::KEY_UNTRUSTED && !is_ours => return Ok(Vec::new()),
            Err(error) if error.is_refusal() => return Ok(vec![Self::broken(repository, error)]),
            absent => return absent.map(|_| Vec::new()),
        };
        let status = |(channel, pointer): (&Channel, Pointer)| {
            let (sha256, basis) =
                (Sha256::of(&pointer.to_bytes()), Basis::Signed(signed.chain.keys.clone()));
            Self {
                repository: Some(signed.channels.repository.clone()),
                expires: Some(signed.expires),
                repo_flag: project.repo_flag(repository),
                needs_renewal: signed
                    .require_fresh(project.retry.clock.after(project.expiry_notice()))
                    .is_err(),
                ..Self::new(channel.clone(), pointer_target(channel), sha256, Some(pointer), basis)
            }
        };
        Ok(signed.channels.pointers().map(status).collect())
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
                Ok(_) => Some(true),
                // An outdated attestation root says nothing against the pointer.
                Err(error) if error.cause() == Code::ATTESTATION_AUTHORITY_UNKNOWN => None,
                Err(error) => error.is_refusal().then_some(false),
            };
            pointer.problem = outcome.map(|altered| pointer.altered = altered).err();
        };
        stream::iter(pointers).map(verify).buffer_unordered(CHECKS_IN_FLIGHT).collect().await
    }

    /// Gives the assets that are altered.
    async fn verify(&self, project: &Project, keys: &Keys) -> Result<Vec<AssetName>> {
        let current = match (&self.basis, &self.pointer) {
            (Basis::Record(current), _) => current,
            (Basis::Signed(keys), Some(Pointer::Channel(pointer))) => {
                let (read_back, repository) =
                    (project.read_back(keys), &pointer.release_repository);
                let release = read_back.reader.expect(repository, &pointer.release_tag).await?;
                let found = read_back.attest(repository, release).await?;
                same(
                    "the digest of its manifest",
                    &pointer.manifest_sha256,
                    &found.bundle.manifest_sha256,
                )?;
                return project.destination().altered(&found).await;
            }
            _ => return self.problem.clone().map_or(Ok(Vec::new()), Err),
        };
        let pointer = current.parse()?;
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
                same_or_absent(field, configured.as_ref(), Some(&self.sha256))?;
                return Ok(Vec::new());
            }
        };
        let found = named_release(project.read_back(keys), current, repository).await?;
        project.destination().altered(&found).await
    }

    /// Whether it is a record of its own, which a publication must authenticate before it goes on.
    pub(crate) fn is_record(&self) -> bool {
        matches!(self.basis, Basis::Record(_))
    }

    /// The error, if it stands for the channels of this repository, and they are lost.
    pub(crate) fn loss_of(&self, repository: &Repository) -> Option<&Error> {
        let problem = self.problem.as_ref().filter(|it| it.cause() == Code::CHANNELS_MISSING);
        problem.filter(|_| self.repository.as_ref() == Some(repository))
    }

    /// The repository and the tag of the release that it names.
    pub(crate) fn release(&self) -> Option<(&Repository, &Tag)> {
        self.pointer.as_ref()?.release()
    }

    pub(crate) fn is_quarantined(&self) -> bool {
        matches!(&self.pointer, Some(Pointer::Index(it)) if !it.semantic_activation)
    }

    pub(crate) fn alteration(&self) -> Option<Alteration> {
        let (repository, tag) = self.release()?;
        Alteration::of(repository, tag, &self.altered)
    }

    /// What to do about one that is known to be wrong.
    pub(crate) fn remedy(&self) -> String {
        match (&self.basis, &self.tag) {
            (Basis::Record(_), _) => format!(
                "find out why; then publish a new release with --replace-pointer {}",
                self.sha256
            ),
            (Basis::Signed(_), Some(tag)) => format!(
                "publish a new release, or run `lexops channel withdraw {tag} --reason TEXT{}`",
                self.repo_flag
            ),
            _ => self.problem.as_ref().and_then(Error::hint).unwrap_or("find out why").to_owned(),
        }
    }

    /// The command that renews its signed channels, if they need that.
    pub(crate) fn renewal(&self) -> Option<Next> {
        self.needs_renewal.then(|| Next::new(format!("lexops channel renew{}", self.repo_flag)))
    }

    /// Says when its signed channels expire, if that calls for a renewal.
    pub(crate) fn expiry_warning(&self, now: Time) -> Option<String> {
        let (repository, expires) =
            self.repository.as_ref().zip(self.expires).filter(|_| self.needs_renewal)?;
        let verb = if expires < now { "expired" } else { "expire" };
        Some(format!("the signed channels of {repository} {verb} at {expires}"))
    }
}
