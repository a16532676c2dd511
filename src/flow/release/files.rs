//! The operators for a release of files.

use std::path::Path;

use async_trait::async_trait;
use futures::future::LocalBoxFuture;
use serde::{Deserialize, Serialize};

use super::catalog::{
    BLOBS, CLEAN_STAGED, PUBLISH_FILES, PUBLISH_STAGED, RELEASES, SIGNER, STAGE_FILES,
};
use crate::{
    documents::{Channel, Document, ManifestPath, Sha256, Tag},
    error::{Code, Context, Error, Gate, Result, same},
    files::{self, Built, FilesProject, Folder, Input, Selection, TagStaging, default_channel},
    flow::{
        FlowError,
        catalog::{Digests, Facts, Handlers},
        predicate::Facets,
        values::Id,
    },
    system::disk,
    transaction::{Destination, Options},
};

const PIN: &str = "pin";
const MODEL: &str = "model";

/// The work output `build`. The files are too large to seal, so their pin is.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct FilesBuild {
    /// Inside the worktree, which itself is `.`.
    pub(crate) folders: Vec<String>,
    #[serde(default)]
    pub(crate) exclude: Vec<String>,
    #[serde(default)]
    pub(crate) hidden: bool,
    #[serde(default)]
    pub(crate) follow_links: bool,
    #[serde(default)]
    pub(crate) model: bool,
    pub(crate) pin: Sha256,
}

impl Document for FilesBuild {
    const NAME: &str = "description of a build";
    const SCHEMAS: &[&str] = &[];
    const EDITED: bool = true;
}

impl FilesBuild {
    fn of(facts: &Facts) -> Result<Self> {
        Self::parse(facts.outputs.get("build").map_or(&[][..], Vec::as_slice))
            .about("the output `build`")
    }

    /// Reads the files again, and requires that they still have the pin.
    async fn read(self, root: &Path, project: &FilesProject<'_>) -> Result<Folder> {
        // A pattern may match a path as it is spelled from the top of the worktree.
        let root = root.strip_prefix(std::env::current_dir()?).unwrap_or(root);
        let folder = |path: &String| match path.as_str() {
            "." => Ok(root.join(".")),
            path => path.parse().map(|path: ManifestPath| root.join(path.as_str())),
        };
        let folders = self.folders.iter().map(folder).collect::<Result<_>>()?;
        let pattern =
            |text: &String| text.parse().map_err(|error| FlowError::Usage(format!("{error}")));
        let exclusions = self.exclude.iter().map(pattern).collect::<Result<_, _>>()?;
        let selection =
            Selection { folders, exclusions, hidden: self.hidden, follow_links: self.follow_links };
        let (settings, reporter) =
            (project.settings.clone(), project.settings.hooks.reporter.clone());
        let read = disk::blocking(move || Folder::read(&selection, &settings, &*reporter));
        let (folder, _) = read.await.gate(Gate::Staging)?;
        same("the pin", &self.pin, &folder.pin)
            .about("the files have changed since they were described")?;
        Ok(folder)
    }
}

/// Opens the project for this tag and channel, and refuses names that a release of files may not have.
type Open<'a> = Box<dyn Fn(Tag, Channel) -> LocalBoxFuture<'a, Result<FilesProject<'a>>> + 'a>;

pub(crate) struct FilesOperators<'a> {
    pub(crate) open: Open<'a>,
    pub(crate) host: &'a dyn Destination,
    pub(crate) root: &'a Path,
}

/// A value that an earlier step has learnt, or else the input of that name.
fn known<'a>(facts: &'a Facts, name: &str) -> Option<&'a str> {
    facts.digests.get(name).or(facts.inputs.get(name)).map(String::as_str)
}

fn parsed<T: std::str::FromStr<Err = Error>>(facts: &Facts, name: &str) -> Result<Option<T>> {
    known(facts, name).map(str::parse).transpose().about(format_args!("the input `{name}`"))
}

impl<'a> FilesOperators<'a> {
    async fn open(&self, facts: &Facts<'_>) -> Result<(FilesProject<'a>, Tag)> {
        let tag: Tag = known(facts, "tag").unwrap_or_default().parse().about("the input `tag`")?;
        let channel = parsed(facts, "channel")?.unwrap_or(default_channel(tag.is_prerelease()));
        let mut project = (self.open)(tag.clone(), channel).await?;
        project.settings.is_model = known(facts, MODEL) == Some("true");
        Ok((project, tag))
    }

    async fn publish(
        project: &FilesProject<'_>,
        tag: Tag,
        input: Input,
        facts: &Facts<'_>,
    ) -> Result<()> {
        let request = files::FilesRequest {
            channel: parsed(facts, "channel")?,
            ..project.request(tag, input)
        };
        files::publish(&project.maintainer, &request, &Options::default()).await.map(drop)
    }
}

/// The pin of the release, if the channels list it. They list only what has passed G11.
async fn released(project: &FilesProject<'_>, tag: &Tag) -> Result<Option<Sha256>> {
    let maintainer = &project.maintainer;
    if !maintainer.read().await?.releases.contains_key(tag) {
        return Ok(None);
    }
    let (read_back, repository) =
        (maintainer.transaction.read_back(&maintainer.keys), &maintainer.repository);
    let attested =
        read_back.attest(repository, read_back.reader.expect(repository, tag).await?).await;
    Ok(Some(attested.gate(Gate::Public)?.bundle.files()?.pin()))
}

#[async_trait(?Send)]
impl Handlers for FilesOperators<'_> {
    async fn observe(&self, facts: &Facts<'_>) -> Result<Facets> {
        let ((project, tag), pin) = (self.open(facts).await?, parsed::<Sha256>(facts, PIN)?);
        let public = released(&project, &tag).await?;
        if let Some((pin, public)) = pin.zip(public) {
            let hint =
                "a public release never changes; after `lexops flow reset` the run accepts it";
            same("the pin", &pin, &public)
                .about(format!("{tag} is public with other files"))
                .map_err(|error| error.recast(Code::RELEASE_DIFFERS.hint(hint)))?;
        }
        // Part of a tree is still to be staged before a release, and still to be deleted after one.
        let is_staged = match (&project.staging, pin.or(public)) {
            (Ok(store), Some(pin)) if public.is_some() => {
                files::staged_trees(&**store, &project.maintainer.repository)
                    .await?
                    .contains(&(tag, pin))
            }
            (Ok(_), Some(pin)) => {
                TagStaging::of(&project, &tag).await?.tree(pin).find().await?.is_some()
            }
            _ => false,
        };
        let facets = [
            ("staging", if is_staged { "staged" } else { "empty" }),
            ("release", if public.is_some() { "verified" } else { "none" }),
        ];
        Ok(facets.map(|(facet, value)| (Id::known(facet), value.to_owned())).into())
    }

    async fn lacks(&self, capability: &Id, facts: &Facts<'_>) -> Result<Option<String>> {
        let (FilesProject { maintainer, staging, .. }, _) = self.open(facts).await?;
        let why = match capability.as_str() {
            BLOBS => files::staged_trees(&*staging?, &maintainer.repository).await.map(|_| None)?,
            SIGNER => maintainer.signing.signer.describe().await.map(|_| None)?,
            RELEASES => (!self.host.may_publish(&maintainer.repository).await?)
                .then_some("the GitHub token has no push access"),
            _ => Some("lexops has no provider"),
        };
        Ok(why.map(str::to_owned))
    }

    fn digests(&self, operator: &Id, facts: &Facts<'_>) -> Result<Digests> {
        let (pin, is_model) = match operator.as_str() {
            PUBLISH_FILES | STAGE_FILES => {
                FilesBuild::of(facts).map(|it| (Some(it.pin), it.model))?
            }
            _ => (parsed(facts, PIN)?, known(facts, MODEL) == Some("true")),
        };
        let values =
            [pin.map(|pin| (PIN, pin.to_string())), is_model.then(|| (MODEL, "true".to_owned()))];
        Ok(values.into_iter().flatten().map(|(name, value)| (name.to_owned(), value)).collect())
    }

    async fn perform(&self, operator: &Id, _: &str, facts: &Facts<'_>) -> Result<Digests> {
        let (project, tag) = self.open(facts).await?;
        match (operator.as_str(), parsed(facts, PIN)?) {
            (PUBLISH_FILES, _) => {
                let folder = FilesBuild::of(facts)?.read(self.root, &project).await?;
                Self::publish(&project, tag, Input::Folder(folder.into()), facts).await?;
            }
            (STAGE_FILES, _) => {
                let built = Built::around(&project.root, &tag, false).await?;
                let folder = FilesBuild::of(facts)?.read(self.root, &project).await?;
                TagStaging::of(&project, &tag).await?.stage(&folder, built.as_ref(), false).await?;
            }
            (PUBLISH_STAGED, Some(pin)) => {
                Self::publish(&project, tag, Input::Staged(project.staging.clone()?, pin), facts)
                    .await?;
            }
            (CLEAN_STAGED, _) => drop(TagStaging::of(&project, &tag).await?.clean_up().await?),
            _ => {
                unreachable!("the kernel performs only what is bound, and whose precondition holds")
            }
        }
        Ok(Digests::new())
    }
}
