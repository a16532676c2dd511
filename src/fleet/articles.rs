//! A release of each publisher's provisions at one articles commit, as JSONL and as Parquet.
//!
//! It has no key and no pointer. Its bytes follow from the commit, and the host's attestation is
//! what vouches for them.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use async_trait::async_trait;
use serde::Serialize;
use tokio::sync::OnceCell;

use super::{Fleet, FleetError, Trust};
use crate::{
    dataset::{
        self,
        export::export,
        files::{self, Input},
    },
    documents::{
        AssetName, Commit, Contents, Listing, Measure, Repository, Tag, lex::dataset_layout,
    },
    error::{Code, Context, Gate, Result, listed, same, same_or_absent},
    services::{Asset, Body, Git, Release},
    system::{Reporter, Scratch, disk},
    transaction::{
        Checked, LockedRelease, Options, Preview, Publishable, Reader, Subject, Transaction,
        require_one_signer, same_notes,
    },
};

pub(crate) struct Datasets<'a> {
    pub(crate) transaction: Transaction<'a>,
    pub(crate) fleet: &'a Fleet,
    pub(crate) trust: Option<Trust>,
    /// Where to check out and convert.
    pub(crate) work: PathBuf,
}

#[derive(Default)]
pub(crate) struct DatasetRequest {
    /// By default, the head of the main branch.
    pub(crate) commit: Option<Commit>,
    /// A clone that has the commit, to spare the download. Its working copy is not read.
    pub(crate) clone: Option<PathBuf>,
    pub(crate) reading: dataset::Options,
}

pub(crate) enum DatasetOutcome {
    Public(PublicDataset),
    /// A dry run.
    WouldPublish {
        repository: Repository,
        tag: Tag,
        preview: Preview,
    },
}

#[derive(Serialize)]
pub(crate) struct PublicDataset {
    pub(crate) repository: Repository,
    pub(crate) tag: Tag,
    pub(crate) commit: Commit,
    pub(crate) url: String,
    pub(crate) assets: Vec<String>,
    /// It was complete already, so nothing was exported or downloaded.
    pub(crate) skipped: bool,
    /// False for a release from before the repository's releases were immutable.
    pub(crate) attested: bool,
}

struct DatasetRelease<'a> {
    datasets: &'a Datasets<'a>,
    request: &'a DatasetRequest,
    subject: Subject,
    listing: Listing,
    /// The assets without which the release is partial.
    required: Vec<String>,
    built: OnceCell<Built>,
}

struct Built {
    folder: Scratch,
    assets: BTreeMap<AssetName, Measure>,
}

/// The folder of these releases' claims.
pub(crate) const CLAIMS: &str = "_datasets";

pub(crate) fn subject(repository: &Repository, articles: &Commit) -> Subject {
    let job = format!("publish/dataset/{articles}");
    Subject {
        successor: "a later commit",
        ..Subject::new(repository, &dataset_layout::tag(articles), CLAIMS, job)
    }
}

/// Checks a public dataset for a reader (G11). It has no signature: its host attests to its digests,
/// and its tag names its commit.
pub(crate) async fn attest(
    reader: Reader<'_>,
    repository: &Repository,
    commit: &Commit,
) -> Result<LockedRelease> {
    let release = reader.find(repository, &dataset_layout::tag(commit)).await?;
    let assets = reader.assets(repository, &release).await?;
    let locked =
        reader.destination.prove_lock(repository, release, assets).await.gate(Gate::Public)?;
    same("the tag's commit", commit, &locked.tagged.commit).gate(Gate::Public).map(|()| locked)
}

impl Datasets<'_> {
    pub(crate) async fn publish(
        &self,
        request: &DatasetRequest,
        options: &Options,
    ) -> Result<DatasetOutcome> {
        // A dataset has no signature at all, so it cannot meet a threshold.
        if let Some(trust) = &self.trust {
            require_one_signer(&trust.keys(Some(self.fleet), None).await?).gate(Gate::Key)?;
        }
        let (transaction, kind) =
            (&self.transaction, self.plan(request).await.gate(Gate::Sources)?);
        let release = match transaction.public(&kind.subject).await? {
            // A run may have died before it could take back what the host did not lock.
            Some(release) if !release.immutable && !options.dry_run && kind.has_made(&release) => {
                transaction.ensure_public(&kind, options).await?
            }
            Some(release) => release,
            None if options.dry_run => {
                let preview = transaction.preview(&kind, options).await?;
                let Subject { repository, tag, .. } = kind.subject;
                return Ok(DatasetOutcome::WouldPublish { repository, tag, preview });
            }
            None => {
                let release = transaction.ensure_public(&kind, options).await;
                transaction.recording_stop(&kind.subject, release).await?
            }
        };
        let id = release.id;
        let public = kind.read_back(release).await.gate(Gate::Public)?;
        if !options.dry_run {
            transaction.destination.tidy(transaction, &kind.subject, id).await?;
            transaction.mark_done(&kind.subject).await?;
        }
        Ok(DatasetOutcome::Public(public))
    }

    /// All that can be known of the release without the articles themselves.
    async fn plan<'a>(&'a self, request: &'a DatasetRequest) -> Result<DatasetRelease<'a>> {
        let repository = &self.fleet.settings.articles;
        let main = self.fleet.main(repository).await?;
        let commit = request.commit.as_ref().map_or_else(|| main.tip(), Ok)?;
        main.require("articles commit", commit).or_hint("push it first")?;

        let mut required = Vec::new();
        for id in self.fleet.enabled().map(|publisher| publisher.id.as_str()) {
            match main.tree_id(commit, &format!("{id}/works")).await {
                Ok(_) => required.extend([dataset_layout::jsonl(id), dataset_layout::parquet(id)]),
                Err(error) if error.is_refusal() => {
                    self.transaction
                        .retry
                        .reporter
                        .warn(&format!("{error}, so the dataset lacks {id}"));
                }
                Err(error) => return Err(error),
            }
        }
        let listing = Listing {
            target: commit.clone(),
            // The commit's date and not today's, so that a retry finds its draft.
            title: format!("dataset {:.10}", main.commit_time(commit).await?.to_string()),
            notes: format!(
                "Every version of every provision at {commit}, one in each row. \
                 Each publisher's JSONL and Parquet files hold the same rows in the same order."
            ),
            prerelease: false,
            // Readers use `releases/latest/download/`, which an older commit must not take back.
            latest: self.is_newest(commit).await?,
            branch: None,
        };
        let subject = subject(repository, commit);
        Ok(DatasetRelease {
            datasets: self,
            request,
            subject,
            listing,
            required,
            built: OnceCell::new(),
        })
    }

    /// Whether no later commit has a dataset.
    async fn is_newest(&self, commit: &Commit) -> Result<bool> {
        let repository = &self.fleet.settings.articles;
        let main = self.fleet.main(repository).await?;
        if main.tip()? == commit {
            return Ok(true);
        }
        for release in self.transaction.destination.list(repository).await? {
            let theirs = release.tag.parse().ok().as_ref().and_then(dataset_layout::commit_of);
            if let Some(theirs) = theirs.filter(|theirs| theirs != commit)
                && main.leads_to(commit, &theirs).await?
            {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

impl DatasetRelease<'_> {
    /// Lex's former scripts wrote other notes.
    fn has_made(&self, release: &Release) -> bool {
        same_notes(&self.listing.notes, &release.notes).is_ok()
    }

    /// Exports the committed bytes, converts them, and proves that both forms agree.
    async fn build(&self) -> Result<&Built> {
        let Datasets { transaction, fleet, work, .. } = self.datasets;
        let build = async || {
            let git = match &self.request.clone {
                Some(clone) => Git {
                    url: ".".to_owned(),
                    base: std::path::absolute(clone)?,
                    ..fleet.git.clone()
                },
                None => fleet.git.clone(),
            };
            let (articles, folder) = (Scratch::new(work)?, Scratch::new(work)?);
            let (reporter, reading) =
                (transaction.retry.reporter.clone(), self.request.reading.clone());
            reporter.step(&format!(
                "checking out {} at {:.12}",
                self.subject.repository,
                self.target()
            ));
            git.checkout(&self.subject.repository, self.target(), articles.path()).await?;
            disk::blocking(move || {
                let assets = write_assets(articles.path(), folder.path(), &reading, &*reporter)?;
                Result::<_>::Ok(Built { folder, assets })
            })
            .await
        };
        self.built.get_or_try_init(build).await.gate(Gate::Staging)
    }

    /// Checks the public release (G11). Only a run that built the files downloads them again.
    async fn read_back(&self, release: Release) -> Result<PublicDataset> {
        let (reader, built) = (self.datasets.transaction.reader(), self.built.get());
        let Subject { repository, tag, .. } = &self.subject;
        let tagged = reader.tagged(repository, tag).await?;
        same(format_args!("the commit of the tag {tag}"), self.target(), &tagged.commit)?;

        let listed_assets = reader.assets(repository, &release).await?;
        let finished = listed_assets.iter().filter(|asset| asset.is_finished());
        let mut assets = Vec::from_iter(finished.map(|Asset { name, .. }| name.clone()));
        assets.sort();
        let missing = Vec::from_iter(self.required.iter().filter(|name| !assets.contains(name)));
        if !missing.is_empty() {
            return Err(
                FleetError::Incomplete { tag: tag.clone(), missing: listed(missing) }.into()
            );
        }

        let (url, attested) = (release.url.clone(), release.immutable || built.is_some());
        if attested {
            let locked = reader.destination.prove_lock(repository, release, listed_assets).await?;
            if let Some(built) = built {
                built
                    .require(&locked.contents)
                    .about(format!("{tag} is public with other contents"))?;
                reader.hash_assets(&locked, None).await?;
            }
        }
        let (repository, tag, commit) = (repository.clone(), tag.clone(), tagged.commit);
        Ok(PublicDataset {
            repository,
            tag,
            commit,
            url,
            assets,
            skipped: built.is_none(),
            attested,
        })
    }
}

fn write_assets(
    articles: &Path,
    folder: &Path,
    reading: &dataset::Options,
    reporter: &dyn Reporter,
) -> Result<BTreeMap<AssetName, Measure>> {
    let mut names = Vec::new();
    for exported in export(articles, folder, reading, reporter)? {
        let name = dataset_layout::parquet(&exported.publisher);
        let (jsonl, parquet) = (Input::new(exported.jsonl), folder.join(&name));
        files::convert(&jsonl, &parquet, reading, reporter)?;
        let checked = files::check(&jsonl, &parquet, reading, reporter)?;
        same(format_args!("the number of rows in {name}"), &exported.rows, &checked)?;
        names.extend([dataset_layout::jsonl(&exported.publisher), name]);
    }
    let paths = Vec::from_iter(names.iter().map(|name| folder.join(name)));
    let measures = disk::measure_all(&paths, |total| reporter.meter("hashing", total))?;
    names.iter().zip(measures).map(|(name, measure)| Ok((name.parse()?, measure))).collect()
}

impl Built {
    fn require(&self, public: &Contents) -> Result<()> {
        let same_digest = |name| {
            let [ours, theirs] =
                [&self.assets, &public.assets].map(|it| Some(&it.get(name)?.sha256));
            same_or_absent(format_args!("the digest of {name}"), ours, theirs)
        };
        self.assets.keys().chain(public.assets.keys()).try_for_each(same_digest).map_err(|differs| {
            let hint = "another version of lexops may have published it; compare its files with `lexops dataset check`";
            crate::Error::from(differs).recast(Code::RELEASE_DIFFERS.hint(hint))
        })
    }
}

#[async_trait]
impl Publishable for DatasetRelease<'_> {
    fn subject(&self) -> &Subject {
        &self.subject
    }

    fn target(&self) -> &Commit {
        &self.listing.target
    }

    fn needs_attestation(&self) -> bool {
        true
    }

    async fn check_inputs(&self) -> Result<Vec<Gate>> {
        Ok(vec![Gate::Sources])
    }

    async fn preview(&self) -> Result<Preview> {
        Ok(Preview::new([Gate::Staging], self.target(), &self.build().await?.assets))
    }

    // Articles that cannot be exported then leave no claim for anyone to abandon.
    async fn before_claiming(&self) -> Result<()> {
        self.build().await.map(drop)
    }

    async fn assemble(&self, _: &str) -> Result<Contents> {
        Ok(Contents { assets: self.build().await?.assets.clone(), ..Contents::default() })
    }

    async fn verify_contents(&self, contents: &Contents) -> Result<Checked> {
        self.build().await?.require(contents)?;
        Ok(Checked { listing: self.listing.clone(), bundle: None })
    }

    async fn body(&self, name: &AssetName, _: &Contents) -> Result<Body> {
        Ok(Body::file(self.build().await?.folder.join(name.as_str())))
    }
}
