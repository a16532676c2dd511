//! A tree in private staging, where a builder with no key leaves it for whoever signs.
//!
//! It lies under its tag and its pin, as its assets and the tree's document. That document is
//! written last and deleted first, so where it is, the tree is whole.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
    sync::Arc,
};

use async_trait::async_trait;

use super::{
    FilesSettings, Folder,
    restore::{self, Supplier},
    source::Built,
    walk::Entry,
};
use crate::{
    documents::{AssetName, Document, FilesNames, Measure, Repository, Sha256, Tag, Tree, sources},
    error::{Code, Context, Diagnosis, Diagnostic, Error, Gate, Mismatch, Result, same, some_of},
    services::{Body, Labels, StagedFile, Staging},
    system::{Scratch, Sink, disk},
    transaction::{
        Subject, Transaction,
        staging::{DIGEST_LABEL, Outgoing, Replace, Stager},
    },
};

const UPLOADS_IN_FLIGHT: usize = 2;
const PIN_LABEL: &str = "pin";
const COMMIT_LABEL: &str = "commit";
const DIRTY_LABEL: &str = "dirty";
const STAGE_AGAIN: &str =
    "nothing was signed; stage the files again with `lexops stage files --replace`";

#[derive(Debug, thiserror::Error)]
enum StagingError {
    #[error("no whole tree is staged for {tag} under the pin {pin}{others}")]
    Empty { tag: Tag, pin: Sha256, others: String },
    #[error("{0} is no part of the staged tree")]
    Foreign(String),
}

impl Diagnostic for StagingError {
    fn diagnose(&self) -> Diagnosis {
        match self {
            Self::Empty { .. } => Code::STAGING_EMPTY
                .hint("give the tag and the pin that `lexops stage files` printed when it ended"),
            Self::Foreign(_) => Code::STAGING_FOREIGN
                .hint("move or delete that blob, then run the same command again"),
        }
    }
}

fn prefix_of(repository: &Repository) -> String {
    format!("staging/{}/{}/", super::CLAIMS, repository.as_str().to_ascii_lowercase())
}

/// The tag and the pin of each tree of which anything is staged.
pub(crate) async fn staged_trees(
    store: &dyn Staging,
    repository: &Repository,
) -> Result<BTreeSet<(Tag, Sha256)>> {
    let prefix = prefix_of(repository);
    let parse = |blob: StagedFile| {
        let (tag, pin) = blob.name.strip_prefix(&prefix)?.rsplit_once('/')?.0.rsplit_once('/')?;
        Some((tag.parse().ok()?, pin.parse().ok()?))
    };
    Ok(store.list(&prefix).await?.into_iter().filter_map(parse).collect())
}

/// The place of one tree, whether or not anything is there.
pub(crate) struct StagedTree<'a> {
    stager: Stager<'a>,
    subject: &'a Subject,
    pin: Sha256,
    pub(crate) prefix: String,
}

/// A staged tree on this machine, checked.
pub(super) struct Downloaded {
    pub(super) folder: Arc<Folder>,
    _files: Scratch,
}

impl<'a> StagedTree<'a> {
    pub(crate) fn new(
        store: &'a dyn Staging,
        transaction: &'a Transaction<'a>,
        subject: &'a Subject,
        pin: Sha256,
    ) -> Self {
        let job = transaction.effects.job(subject.job.replacen("publish/", "stage/", 1));
        let prefix = format!("{}{}/{pin}/", prefix_of(&subject.repository), subject.tag);
        Self { stager: Stager::new(store, transaction, job), subject, pin, prefix }
    }

    /// Sends what is not there yet. `built` says which commit made the files.
    pub(crate) async fn upload(
        &self,
        folder: &Folder,
        built: Option<&Built>,
        replace: bool,
    ) -> Result<()> {
        let (mut assets, replace) = (Vec::new(), replace.then_some(self as &dyn Replace));
        for group in &folder.tree.groups {
            let shown = match &group.files[..] {
                [file] => file.path.to_string(),
                files => format!("one of {}", some_of(files.iter().map(|file| &file.path))),
            };
            for asset in &group.assets {
                let body = folder.body(&asset.measure()).expect("it is an asset of that folder");
                assets.push(self.outgoing(&asset.name, shown.clone(), body, asset.measure(), None));
            }
        }
        self.stager.upload(&assets, replace, UPLOADS_IN_FLIGHT).await?;

        let (name, bytes) = (FilesNames::new().tree, folder.tree.to_bytes());
        let measure = Measure::of(&bytes);
        let document =
            self.outgoing(&name, name.to_string(), Body::Memory(bytes.into()), measure, built);
        self.stager.upload(std::slice::from_ref(&document), replace, 1).await?;
        // The same files may have been staged from another commit.
        match self.document().await? {
            found if found.labels == document.labels => Ok(()),
            found => self.stager.relabel(&found, &document.labels).await,
        }
    }

    fn outgoing(
        &self,
        name: &AssetName,
        shown: String,
        body: Body,
        measure: Measure,
        built: Option<&Built>,
    ) -> Outgoing {
        let metadata = sources([
            (COMMIT_LABEL, built.map(|it| it.commit.to_string())),
            (DIRTY_LABEL, built.filter(|it| it.is_dirty).map(|_| "true".to_owned())),
            (PIN_LABEL, Some(self.pin.to_string())),
            (DIGEST_LABEL, Some(measure.sha256.to_string())),
        ]);
        let labels = Labels { content_type: "application/octet-stream".to_owned(), metadata };
        Outgoing { name: format!("{}{name}", self.prefix), shown, body, measure, labels }
    }

    /// The tree's document, if the tree is whole.
    pub(crate) async fn find(&self) -> Result<Option<StagedFile>> {
        self.stager.store.head(&format!("{}{}", self.prefix, FilesNames::new().tree)).await
    }

    pub(super) async fn document(&self) -> Result<StagedFile> {
        if let Some(document) = self.find().await? {
            return Ok(document);
        }
        // A pin must come from the builder and not from staging, so only its start is shown.
        let mut others = staged_trees(self.stager.store, &self.subject.repository).await?;
        others.retain(|(tag, pin)| (*tag == self.subject.tag) != (*pin == self.pin));
        let others = match others.is_empty() {
            true => String::new(),
            false => format!(
                "; staging has {}",
                some_of(others.iter().map(|(tag, pin)| format!("{tag} under {pin:.12}…")))
            ),
        };
        Err(StagingError::Empty { tag: self.subject.tag.clone(), pin: self.pin, others }.into())
    }

    /// What the builder says of its checkout. Nothing if it had none, or the tree is not there.
    pub(super) async fn built(&self) -> Result<Option<Built>> {
        let labels = self.find().await?.map(|it| it.labels.metadata).unwrap_or_default();
        let commit = labels.get(COMMIT_LABEL).map(|commit| commit.parse()).transpose();
        let commit = commit.about("the commit of the staged tree").or_hint(STAGE_AGAIN)?;
        Ok(commit.map(|commit| Built { commit, is_dirty: labels.contains_key(DIRTY_LABEL) }))
    }

    /// Downloads the files, requires that they have the pin, and reads them as any folder is read (G6).
    pub(super) async fn download(&self, settings: &FilesSettings) -> Result<Downloaded> {
        let (document, scratch) =
            (self.document().await.gate(Gate::Staging)?, Scratch::new(&settings.work)?);
        let receive = async {
            let tree = self.read_tree(&document).await.about(&document.name)?;
            let blobs = self.stager.store.list(&self.prefix).await?;
            let assets = Assets {
                staged: self,
                blobs: blobs.into_iter().map(|it| (it.name.clone(), it)).collect(),
            };
            let reporter = &*self.stager.retry.reporter;
            restore::receive((&assets, &tree), &|_| true, scratch.path(), reporter)
                .await
                .map(|()| tree)
        };
        let tree = receive.await.or_hint(STAGE_AGAIN).gate(Gate::Staging)?;

        // The pin does not cover the names of the assets, so those are chosen again.
        let (settings, reporter) = (settings.clone(), self.stager.retry.reporter.clone());
        let hash = move || {
            let root: Arc<Path> = Path::new("").into();
            let files = Vec::from_iter(tree.files().into_iter().map(|file| Entry {
                path: file.path.clone(),
                root: root.clone(),
                source: restore::waiting_file(scratch.path(), file),
                size: file.size,
                executable: file.executable,
            }));
            let Tree { mut empty_folders, .. } = tree;
            empty_folders.sort();
            let folder = Folder::hash(files, empty_folders, Vec::new(), &settings, &*reporter)?;
            Ok::<_, Error>(Downloaded { folder: folder.into(), _files: scratch })
        };
        let downloaded = disk::blocking(hash).await.gate(Gate::Staging)?;
        same("the pin", &self.pin, &downloaded.folder.pin).gate(Gate::Staging).map(|()| downloaded)
    }

    async fn read_tree(&self, document: &StagedFile) -> Result<Tree> {
        let sink = Sink::memory(Tree::LIMIT);
        self.stager.download(document, &sink).await?;
        let tree = Tree::parse(&sink.into_bytes())?;
        Ok(same("the pin", &self.pin, &tree.pin()).map(|()| tree)?)
    }

    /// Deletes all that lexops has staged here, and gives the names.
    pub(crate) async fn delete(&self) -> Result<Vec<String>> {
        let (mut blobs, pin) = (self.stager.store.list(&self.prefix).await?, self.pin.to_string());
        // A longer tag may start with this one and this pin.
        blobs.retain(|blob| !blob.name[self.prefix.len()..].contains('/'));
        blobs.sort_by_key(|blob| !blob.name.ends_with(&format!("/{}", FilesNames::new().tree)));
        let measure = |blob: &StagedFile| {
            let labels = Some(&blob.labels.metadata).filter(|it| it.get(PIN_LABEL) == Some(&pin));
            let sha256 = labels.and_then(|labels| labels.get(DIGEST_LABEL)?.parse().ok());
            let sha256 = sha256.ok_or_else(|| StagingError::Foreign(blob.name.clone()))?;
            Ok(Measure { size: blob.size, sha256 })
        };
        let measures = blobs.iter().map(measure).collect::<Result<Vec<_>>>()?;
        for (blob, measure) in blobs.iter().zip(measures) {
            self.stager.delete("cleanup", blob, measure).await?;
        }
        self.stager.discard_unfinished(&self.prefix).await?;
        Ok(blobs.into_iter().map(|blob| blob.name).collect())
    }
}

// A publication takes only the bytes that its pin vouches for, so no other can mislead it.
#[async_trait]
impl Replace for StagedTree<'_> {
    async fn require_unused(&self) -> Result<()> {
        Ok(())
    }
}

struct Assets<'a> {
    staged: &'a StagedTree<'a>,
    blobs: BTreeMap<String, StagedFile>,
}

#[async_trait]
impl Supplier for Assets<'_> {
    async fn supply(&self, name: &AssetName, sink: &Sink) -> Result<()> {
        let name = format!("{}{name}", self.staged.prefix);
        let blob = self
            .blobs
            .get(&name)
            .ok_or_else(|| crate::verify::VerifyError::Missing(name.clone()))?;
        blob.lacks
            .map_or(Ok(()), |property| Err(Mismatch::new(property, true, false)))
            .about(&name)?;
        self.staged.stager.download(blob, sink).await.about(&name)
    }
}
