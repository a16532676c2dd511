//! A release of any folder of files, in a channel.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    sync::Arc,
};

use async_trait::async_trait;
use serde_json::json;

use super::{
    Notary, Options, Outcome, PublishError, Signing,
    pointers::{authentic, is_overruled, named_release},
};
use crate::{
    disk,
    documents::{
        AssetName, Commit, Measure, PublisherId, Repository, Tag, Time,
        claim::{Contents, Listing},
        dsse::Envelope,
        files_layout::{self, Builder, FilesNames, Place},
    },
    effects::OperationId,
    error::{Context, Gate, Mismatch, Result, same, same_or_absent},
    progress::Reporter,
    services::{git::Checkout, releases::MAX_ASSETS},
    staging::check_size,
    transaction::{
        CurrentPointer, Kind, Lineage, Opened, ReadBack, Relation, SignedKind, Subject, Transaction,
    },
    verify::{Keys, artifacts, bundle::Bundle},
};

/// GitHub takes 125,000 characters, and the draft's marker needs some.
pub(crate) const MAX_NOTES: usize = 120_000;

pub(crate) struct FilesRequest {
    pub(crate) folder: PathBuf,
    pub(crate) repository: Repository,
    pub(crate) tag: Tag,
    pub(crate) channel: PublisherId,
    pub(crate) notes: String,
    pub(crate) prerelease: bool,
    /// The checkout whose head is tagged.
    pub(crate) checkout: Option<Checkout>,
    /// Whether the host accepts a release that belongs to no commit.
    pub(crate) may_lack_commit: bool,
    pub(crate) builder: Builder,
}

struct FilesRelease<'a> {
    transaction: &'a Transaction<'a>,
    signing: &'a Signing,
    keys: &'a Keys,
    request: &'a FilesRequest,
    options: &'a Options,
    subject: Subject,
    target: Commit,
    files: BTreeMap<AssetName, Measure>,
}

pub(crate) async fn publish(
    transaction: &Transaction<'_>,
    signing: &Signing,
    keys: &Keys,
    request: &FilesRequest,
    options: &Options,
) -> Result<Outcome> {
    if request.notes.chars().count() > MAX_NOTES {
        return Err(PublishError::Notes("are longer than 120,000 characters").into());
    }
    if request.notes.contains(OperationId::MARKER_START) {
        return Err(PublishError::Notes("hold the marker of a lexops draft").into());
    }
    let (folder, reporter) = (request.folder.clone(), transaction.retry.reporter.clone());
    let files = disk::blocking(move || read_folder(&folder, reporter)).await.gate(Gate::Staging)?;
    publish_measured(transaction, signing, keys, request, files, options).await
}

/// `files` are those of the request's folder.
pub(super) async fn publish_measured(
    transaction: &Transaction<'_>,
    signing: &Signing,
    keys: &Keys,
    request: &FilesRequest,
    files: BTreeMap<AssetName, Measure>,
    options: &Options,
) -> Result<Outcome> {
    let release = FilesRelease {
        files,
        target: target(transaction, request).await?,
        subject: Subject::files(&request.repository, &request.tag),
        transaction,
        signing,
        keys,
        request,
        options,
    };
    super::run(transaction, &release, &FilesLineage(transaction.read_back(keys)), options).await
}

/// G6 for a folder: every name and size is one that the host will keep as it is.
fn read_folder(folder: &Path, reporter: Arc<dyn Reporter>) -> Result<BTreeMap<AssetName, Measure>> {
    let reserved = FilesNames::new().all();
    let mut paths =
        fs_err::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.sort();
    let mut names = Vec::new();
    let mut folded =
        BTreeSet::from_iter(reserved.iter().map(|name| name.as_str().to_ascii_lowercase()));
    for path in &paths {
        if path.is_dir() {
            return Err(PublishError::NestedFolder(path.display().to_string()).into());
        }
        let name: AssetName = path
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .parse()
            .or_hint("rename or remove that file")?;
        // Names that differ only in case cannot be fetched into one folder everywhere.
        if !folded.insert(name.as_str().to_ascii_lowercase()) {
            return Err(PublishError::NameTaken(name.to_string()).into());
        }
        check_size(&name, fs_err::metadata(artifacts::locate(folder, &(&name).into())?)?.len())?;
        names.push(name);
    }
    if names.is_empty() {
        return Err(PublishError::NothingToPublish(folder.display().to_string()).into());
    }
    if folded.len() > MAX_ASSETS {
        return Err(Mismatch::new(
            "the number of files",
            format!("at most {}", MAX_ASSETS - reserved.len()),
            names.len(),
        )
        .into());
    }
    let measures =
        artifacts::measure(folder, &names.iter().map(Into::into).collect::<Vec<_>>(), &*reporter)?;
    Ok(names.into_iter().zip(measures).collect())
}

/// The commit of the tag at the host, else of the tag in the checkout, else the checkout's head.
async fn target(transaction: &Transaction<'_>, request: &FilesRequest) -> Result<Commit> {
    if let Some(found) = transaction.host.tag(&request.repository, &request.tag).await? {
        return Ok(found.commit);
    }
    if let Some(checkout) = &request.checkout {
        if let Some(commit) = checkout.tag(&request.tag).await? {
            return Ok(commit);
        }
        if let Some(head) = checkout.head().await? {
            return Ok(head);
        }
    }
    if request.may_lack_commit {
        return Ok(Commit::null());
    }
    Err(PublishError::Setting(format!(
        "the tag {} does not exist, and this is no git checkout whose head could be tagged",
        request.tag
    ))
    .into())
}

impl FilesRelease<'_> {
    /// G5.
    async fn place(&self) -> Result<Place> {
        let FilesRequest { repository, tag, channel, .. } = self.request;
        let mut place = Place {
            repository: repository.clone(),
            tag: tag.clone(),
            channel: channel.clone(),
            has_pointer: self.transaction.blobs.is_some(),
            previous_release: None,
            previous_pointer: None,
        };
        let Some(blobs) = self.transaction.blobs.as_deref() else { return Ok(place) };
        let Some(current) = CurrentPointer::read(blobs, channel).await? else { return Ok(place) };
        place.previous_pointer = Some(current.sha256);
        match FilesLineage(self.transaction.read_back(self.keys))
            .authenticate(&current, repository)
            .await
        {
            Ok(previous) => place.previous_release = Some(previous.tag),
            Err(error) if is_overruled(&error, &current, self.options) => {}
            Err(error) => return Err(error),
        }
        Ok(place)
    }

    /// With no claim, every run must arrive at the same bytes, so the clock is left out.
    async fn time(&self) -> Result<Time> {
        if self.transaction.blobs.is_some() {
            return Ok(Time::floor(self.transaction.retry.clock.now()));
        }
        match &self.request.checkout {
            Some(checkout) if checkout.head().await?.is_some() => {
                checkout.commit_time(&self.target).await
            }
            _ => Ok(Time::floor(jiff::Timestamp::UNIX_EPOCH)),
        }
    }
}

#[async_trait]
impl Kind for FilesRelease<'_> {
    fn subject(&self) -> &Subject {
        &self.subject
    }

    fn target(&self) -> &Commit {
        &self.target
    }

    async fn admit(&self) -> Result<Vec<Gate>> {
        Ok(vec![Gate::Staging])
    }

    async fn rehearse(&self) -> Result<Vec<Gate>> {
        self.signing.check(self.keys).await?;
        self.place().await.gate(Gate::Lineage)?;
        Ok(vec![Gate::Key, Gate::Lineage])
    }

    async fn assemble(&self, _: &str) -> Result<Contents> {
        let key = self.signing.check(self.keys).await?;
        let place = self.place().await.gate(Gate::Lineage)?;
        let mut contents = Contents::default();
        let (names, mut files) = (FilesNames::new(), self.files.clone());

        // With no claim, the bytes may not depend on which run makes them.
        let mut builder = self.request.builder.clone();
        builder.run.take_if(|_| !place.has_pointer);
        let statement = place.provenance(&files, &self.target, &builder).to_string().into_bytes();
        let signed = Envelope::signed_bytes(&statement);
        let signature = key.sign(names.provenance.as_str(), &signed).await?;
        let provenance = format!("{}\n", json!(Envelope::new(statement, signature.to_der())));
        for (name, bytes) in [
            (names.checksums, files_layout::checksums(&self.files)),
            (names.provenance, provenance.into_bytes()),
        ] {
            files.insert(name.clone(), contents.add_document(name, bytes));
        }

        let origin = (self.time().await?, &self.target);
        key.sign_into(&mut contents, &names.signed, origin, place.sources(), files).await?;
        Ok(contents)
    }

    async fn open(&self, contents: &Contents) -> Result<Opened> {
        Opened::signed(self, contents).await
    }

    async fn local_copy(&self, name: &AssetName, _: &Measure) -> Result<PathBuf> {
        artifacts::locate(&self.request.folder, &name.into())
    }
}

#[async_trait]
impl SignedKind for FilesRelease<'_> {
    fn keys(&self) -> &Keys {
        self.keys
    }

    async fn compare(&self, bundle: &Bundle) -> Result<()> {
        let found = bundle.files()?;
        same("the repository", &self.request.repository, &bundle.repository)?;
        same("the tag", &self.request.tag, &bundle.tag)?;
        same("the channel", &self.request.channel, &found.place.channel)?;
        for name in self.files.keys().chain(found.files.keys()) {
            let [ours, theirs] = [&self.files, &found.files]
                .map(|files| files.get(name).map(|measure| &measure.sha256));
            same_or_absent(format_args!("the digest of {name}"), ours, theirs)?;
        }
        Ok(())
    }

    fn listing(&self, bundle: &Bundle) -> Result<Listing> {
        let FilesRequest { tag, notes, prerelease, .. } = self.request;
        Ok(Listing {
            target: bundle.commit.clone(),
            title: tag.to_string(),
            notes: notes.clone(),
            prerelease: *prerelease,
            latest: !prerelease,
            branch: None,
        })
    }
}

/// Each manifest names the channel's previous release, so later releases lead back to earlier ones.
pub(crate) struct FilesLineage<'a>(pub(crate) ReadBack<'a>);

impl FilesLineage<'_> {
    async fn authenticate(
        &self,
        current: &CurrentPointer,
        repository: &Repository,
    ) -> Result<Bundle> {
        let named = named_release(self.0, current, repository).await;
        authentic(
            current,
            named.and_then(|named| named.bundle.files().map(drop).map(|()| named.bundle)),
        )
    }
}

#[async_trait]
impl Lineage for FilesLineage<'_> {
    async fn relate(&self, current: &CurrentPointer, ours: &Bundle) -> Result<Relation> {
        let mut link = self.authenticate(current, &ours.repository).await?;
        let fork = &ours.files()?.place.previous_release;
        let mut seen = BTreeSet::new();
        while let Some(previous) = link.files()?.place.previous_release.clone() {
            if previous == ours.tag {
                return Ok(Relation::Later);
            }
            if Some(&previous) == fork.as_ref() || !seen.insert(previous.clone()) {
                break;
            }
            let Some(release) =
                self.0.reader.host.public_release(&ours.repository, &previous).await?
            else {
                break;
            };
            link = self.0.attest(&ours.repository, release).await?.bundle;
        }
        Ok(Relation::Sibling)
    }
}
