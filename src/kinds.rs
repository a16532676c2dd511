//! The kinds of release. This is the one place that lists them: a command that is given a tag
//! resolves its kind here, and every `match` below names each kind.

use std::{path::Path, sync::Arc};

use crate::{
    config::Project,
    documents::{
        AssetName, Channel, Commit, Repository, Sealed, Sha256, Tag,
        claim::State,
        lex::{IndexId, Series, dataset_layout},
    },
    error::Result,
    files::{self, Reminder},
    fleet::{
        FleetSettings, articles, evaluation,
        index::{
            self,
            reproduce::{Rebuilt, SourceBranches},
        },
        take_over,
    },
    inspect::Download,
    services::Records,
    transaction::{
        Abandoned, AttestedRelease, MayReplace, Published, Subject, Transaction,
        reproduce::Comparison,
    },
    verify::{Detail, Keys},
};

pub(crate) enum Kind {
    /// Any folder. It has every tag that no other kind keeps for itself.
    Files,
    Index(IndexId),
    /// Of the articles at this commit.
    Dataset(Commit),
    Evaluation,
}

impl Kind {
    /// The folders of claims, each with its store, beside the one that each publisher has for its indexes.
    pub(crate) fn claim_folders(
        project: &Project,
    ) -> Result<Vec<(Arc<dyn Records>, &'static str)>> {
        let mut folders = Vec::from_iter(project.own_records().map(|it| (it, files::CLAIMS)));
        if let Some(FleetSettings { ops, articles, .. }) =
            project.optional_fleet()?.map(|it| &it.settings)
        {
            folders.extend([
                (project.records(ops), evaluation::CLAIMS),
                (project.dataset_records(articles), articles::CLAIMS),
            ]);
        }
        Ok(folders)
    }

    /// Only a project's configuration says which tags are those of `evaluations`.
    pub(crate) fn of(tag: &Tag, evaluations: Option<&Series>) -> Self {
        if let Some(commit) = dataset_layout::commit_of(tag) {
            Self::Dataset(commit)
        } else if evaluations.is_some_and(|series| series.owns(tag)) {
            Self::Evaluation
        } else {
            IndexId::from_tag(tag.as_str()).map_or(Self::Files, Self::Index)
        }
    }

    pub(crate) fn in_project(tag: &Tag, project: &Project) -> Self {
        Self::of(tag, project.evaluation().ok().map(|settings| &settings.name))
    }

    /// The release that a claim is about, by its name alone. An index's name has no repository.
    pub(crate) fn claimed(name: &str) -> Option<(Option<Repository>, Tag)> {
        match IndexId::from_claim_name(name) {
            Some(id) => Some((None, id.tag())),
            None => {
                Subject::parse_claim_name(name).map(|(repository, tag)| (Some(repository), tag))
            }
        }
    }

    /// For a kind that has no signature: what messages call it, and the command that checks its files.
    pub(crate) fn unsigned(&self) -> Option<(&'static str, &'static str)> {
        match self {
            Self::Files | Self::Index(_) | Self::Evaluation => None,
            Self::Dataset(_) => Some(("a dataset", "lexops dataset check")),
        }
    }

    /// Whether the signed channels of its repository may list it.
    pub(crate) fn has_channels(&self) -> bool {
        match self {
            Self::Files => true,
            Self::Index(_) | Self::Dataset(_) | Self::Evaluation => false,
        }
    }

    /// Why `publish files` may not use a tag of this kind.
    pub(crate) fn reservation(&self, tag: &Tag) -> Option<String> {
        let (tags, command) = match self {
            Self::Files => return None,
            Self::Index(_) => ("of the form index-<publisher>-<ticket>".to_owned(), "index"),
            Self::Dataset(_) => ("of the form dataset-<commit>".to_owned(), "dataset"),
            Self::Evaluation => (format!("like {tag}"), "evaluation"),
        };
        Some(format!("a tag {tags} is kept for `publish {command}`"))
    }
}

/// The release that a tag means in a project, whether or not it exists yet.
pub(crate) struct NamedRelease<'a> {
    project: &'a Project,
    kind: Kind,
    pub(crate) subject: Subject,
}

impl<'a> NamedRelease<'a> {
    /// It is in the `given` repository, or else in the one where the project publishes its kind.
    pub(crate) fn resolve(
        project: &'a Project,
        tag: &Tag,
        given: Option<&Repository>,
    ) -> Result<Self> {
        let (kind, fleet) = (Kind::in_project(tag, project), project.fleet());
        let subject = match &kind {
            Kind::Files => files::subject(&project.repository(given)?, tag),
            Kind::Index(id) => {
                let corpus = || Result::<_>::Ok(&fleet?.publisher(&id.publisher)?.corpus_repo);
                index::subject(given.map_or_else(corpus, Ok)?, id)
            }
            Kind::Dataset(commit) => {
                articles::subject(given.map_or(fleet.map(|it| &it.settings.articles), Ok)?, commit)
            }
            Kind::Evaluation => {
                evaluation::subject(given.map_or(fleet.map(|it| &it.settings.ops), Ok)?, tag)
            }
        };
        Ok(Self { project, kind, subject })
    }

    fn transaction(&self) -> Transaction<'a> {
        let (project, repository) = (self.project, &self.subject.repository);
        project.transaction(match &self.kind {
            Kind::Files | Kind::Index(_) | Kind::Evaluation => project.records(repository),
            Kind::Dataset(_) => project.dataset_records(repository),
        })
    }

    /// The channel that its publication moves, if this machine can tell.
    pub(crate) fn channel(&self, sealed: Option<&Sealed>) -> Option<Channel> {
        let Subject { repository, tag, .. } = &self.subject;
        match &self.kind {
            Kind::Files => match sealed.and_then(files::sealed_place) {
                Some(place) => Some(place.channel),
                None => Some(Reminder::find(&self.project.root, repository, tag)?.channel),
            },
            Kind::Index(id) => Some(id.publisher.channel()),
            Kind::Dataset(_) | Kind::Evaluation => None,
        }
    }

    /// Whether its publication ends by moving a pointer or a channel.
    pub(crate) fn has_pointer(&self) -> bool {
        match &self.kind {
            Kind::Files | Kind::Index(_) => true,
            Kind::Dataset(_) | Kind::Evaluation => false,
        }
    }

    /// `--repo` with its value, unless the tag alone leads to the repository.
    pub(crate) fn repo_flag(&self) -> String {
        let Subject { repository, tag, .. } = &self.subject;
        match Self::resolve(self.project, tag, None) {
            Ok(usual) if usual.subject.repository == *repository => String::new(),
            _ => format!(" --repo {repository}"),
        }
    }

    /// The command that takes its publication further.
    pub(crate) fn resume_command(&self, sealed: Option<&Sealed>) -> String {
        match &self.kind {
            Kind::Files => {
                files::resume_command(&self.project.root, &self.subject, &self.repo_flag(), sealed)
            }
            Kind::Index(id) => index::publish_command(id),
            Kind::Dataset(commit) => format!("lexops publish dataset --commit {commit}"),
            Kind::Evaluation => evaluation::resume_command(&self.subject.tag, sealed),
        }
    }

    /// `old_run` is the run of Lex's former scripts whose claim may be given up.
    pub(crate) async fn abandon(&mut self, old_run: Option<&str>) -> Result<Abandoned> {
        let (transaction, Subject { repository, tag, .. }) = (self.transaction(), &self.subject);
        match (&self.kind, old_run) {
            (Kind::Files, _) => {
                self.subject = files::claimed_subject(&transaction, repository, tag).await?
            }
            (Kind::Index(_), Some(run_id)) => {
                take_over::replace_claim(&transaction, &self.subject, run_id, State::Abandoned)
                    .await?
            }
            (Kind::Index(_), None) | (Kind::Dataset(_) | Kind::Evaluation, _) => {}
        }
        transaction.abandon(&self.subject).await
    }

    /// Verifies the locked release again, and has its names give those bytes. Gives the assets whose
    /// names did not.
    pub(crate) async fn repair(&self) -> Result<Vec<AssetName>> {
        let (Subject { repository, tag, .. }, keys) = (&self.subject, self.project.keys().await?);
        let transaction = self.project.transaction(self.project.records(repository));
        let (read_back, destination) = (transaction.read_back(&keys), transaction.destination);
        let verified =
            read_back.verify(repository, read_back.reader.find(repository, tag).await?).await?;
        destination.tidy(&transaction, &self.subject, verified.release.id).await
    }

    /// Verifies the public release again, and points at it. `replace` is the digest of a pointer that
    /// may be replaced although it does not verify.
    pub(crate) async fn advance(&self, replace: Option<Sha256>) -> Result<Published> {
        let (Subject { repository, tag, .. }, keys) = (&self.subject, self.project.keys().await?);
        let read_back = self.project.read_back(&keys);
        let verified =
            read_back.verify(repository, read_back.reader.find(repository, tag).await?).await?;
        match &verified.bundle.detail {
            Detail::Files(_) => {
                files::advance(&self.project.maintainer(repository, keys, replace), verified).await
            }
            Detail::Index(_) => {
                let (indexes, may_replace) =
                    (self.project.indexes()?, MayReplace::AnyEarlier { replace });
                let advanced = indexes
                    .transaction
                    .advance(&verified, &indexes.lineage(&keys), may_replace)
                    .await?;
                Ok(Published::new(verified, Some(advanced)))
            }
        }
    }

    /// Checks all of the public release but the bytes of its large assets.
    pub(crate) async fn download(
        &self,
        keys: impl Future<Output = Result<Keys>>,
    ) -> Result<Download<'a>> {
        let (Subject { repository, tag, .. }, reader) = (&self.subject, self.project.reader());
        match &self.kind {
            Kind::Files | Kind::Index(_) | Kind::Evaluation => {
                Download::from_host(reader, &keys.await?, repository, tag).await
            }
            Kind::Dataset(commit) => Ok(Download::locked(
                reader,
                articles::attest(reader, repository, commit).await?,
                None,
            )),
        }
    }
}

/// Makes a release's signed documents again, and compares the bytes. `folder` holds it, verified.
pub(crate) async fn reproduce(
    release: &AttestedRelease,
    folder: &Path,
    sources: &SourceBranches,
    rebuilt: &Rebuilt,
) -> Result<Vec<Comparison>> {
    match &release.bundle.detail {
        Detail::Files(bundle) => files::reproduce(release, bundle, folder).await,
        Detail::Index(bundle) => {
            index::reproduce::reproduce(release, bundle, folder, &sources.of(release), rebuilt)
                .await
        }
    }
}
