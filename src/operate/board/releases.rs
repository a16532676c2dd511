//! The latest releases of each repository and of each publisher, verified as `history` verifies them.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use crate::{
    config::Project,
    documents::{Approval, Pointer, Publisher, PublisherId, Repository, Tag, Tree},
    error::{Code, Result},
    fleet::{Fleet, index::reproduce::SourceBranches, night::public_indexes},
    inspect::{
        self, History, IndexRequest, RepositoryHistory, RepositoryRequest, Served, Verdicts,
    },
    lanes::Reading,
    operate::status::ProjectStatus,
    transaction::{AttestedRelease, CurrentPointer},
    verify::Keys,
};

const FILE_RELEASES: usize = 10;
const INDEX_RELEASES: usize = 6;

pub(super) struct FileReleases {
    pub(super) history: RepositoryHistory,
    /// Of each release that verifies.
    pub(super) contents: BTreeMap<Tag, Contents>,
}

pub(super) struct Contents {
    pub(super) tree: Reading<Rc<Tree>>,
    /// The ids of the keys whose approvals hold.
    pub(super) approvers: Vec<String>,
}

pub(super) struct IndexReleases {
    pub(super) is_enabled: bool,
    pub(super) history: History,
    /// How many releases precede those that were read.
    pub(super) earlier: usize,
}

/// Those of the configured repository, and of any other that has channels in the project's store.
pub(super) async fn of_files(
    project: &Project,
    verdicts: &Verdicts,
    status: Option<&ProjectStatus>,
) -> BTreeMap<String, Reading<FileReleases>> {
    let pointers = status.iter().flat_map(|it| &it.channels);
    let pointers = pointers.filter(|it| matches!(it.pointer, Some(Pointer::Channel(_))));
    let pointed = Vec::from_iter(pointers.filter_map(|it| Some((&it.owner, it.release()?))));
    let ours = project.repository(None).ok();
    // If the store cannot be listed, the status says so.
    let mut repositories = project.signed_repositories().await.unwrap_or_default();
    repositories.extend(ours.clone());
    repositories.extend(pointed.iter().map(|(_, (repository, _))| (*repository).clone()));

    let mut all = BTreeMap::new();
    for repository in BTreeSet::from_iter(repositories) {
        // The releases alone do not tell which of them is current, or was withdrawn.
        let mut channels = status.iter().flat_map(|it| &it.channels);
        if let Some(loss) = channels.find_map(|it| it.loss_of(&repository)) {
            all.insert(repository.to_string(), Err(loss.clone()).into());
            continue;
        }
        let heads = pointed.iter().filter(|(_, (named, _))| **named == repository);
        let heads = heads.map(|&(channel, (_, tag))| (channel.clone(), tag.clone())).collect();
        let request = RepositoryRequest {
            repository: repository.clone(),
            signed: None,
            heads,
            newest: FILE_RELEASES,
        };
        match of_repository(project, verdicts, request).await {
            // Another project shares the store.
            Err(error)
                if error.cause() == Code::KEY_UNTRUSTED && ours.as_ref() != Some(&repository) => {}
            read => _ = all.insert(repository.to_string(), read.into()),
        }
    }
    all
}

async fn of_repository(
    project: &Project,
    verdicts: &Verdicts,
    mut request: RepositoryRequest,
) -> Result<FileReleases> {
    let (repository, mut keys): (&Repository, _) = (&request.repository, project.keys().await?);
    if let Some(signed) = project.channels_origin(repository).await?.read(&keys, None).await? {
        (request.signed, keys) = (Some(signed.channels), signed.chain.keys);
    }
    let history = inspect::repository_history(project.read_back(&keys), verdicts, request).await?;
    let mut contents = BTreeMap::new();
    for release in history.releases.iter().filter_map(|it| it.attested.as_ref()) {
        let tree = verdicts.tree(project.reader(), release).await.into();
        contents
            .insert(release.tag.clone(), Contents { tree, approvers: approvers(release, &keys)? });
    }
    Ok(FileReleases { history, contents })
}

/// A key that has been retired since did approve. One that is revoked shows nothing.
fn approvers(release: &AttestedRelease, keys: &Keys) -> Result<Vec<String>> {
    let (roots, approvals) = (keys.roots(), &release.bundle.files()?.place.approvals);
    let name = |approval: &Approval| {
        let root = roots.with_fingerprint(approval.key)?;
        let holds = approval.is_signed_by(&root.public_key().ok()?);
        (holds && roots.revoked_at(approval.key).is_none()).then(|| root.key_id.clone())
    };
    Ok(approvals.iter().filter_map(name).collect())
}

/// A disabled publisher is left out only if it has never published.
pub(super) async fn of_indexes(
    project: &Project,
    verdicts: &Verdicts,
    fleet: &Fleet,
) -> BTreeMap<PublisherId, Reading<IndexReleases>> {
    let mut all = BTreeMap::new();
    for publisher in &fleet.settings.registry.publishers {
        let read = of_publisher(project, verdicts, fleet, publisher).await;
        all.extend(read.transpose().map(|read| (publisher.id.clone(), read.into())));
    }
    all
}

async fn of_publisher(
    project: &Project,
    verdicts: &Verdicts,
    fleet: &Fleet,
    publisher: &Publisher,
) -> Result<Option<IndexReleases>> {
    let channel = publisher.id.channel();
    let pointer = CurrentPointer::read(&*project.require_blobs()?, &channel).await?;
    let public = public_indexes(project.destination(), publisher).await;
    // One that is only planned may not have its repository yet.
    if !publisher.enabled && pointer.is_none() && !public.as_ref().is_ok_and(|it| !it.is_empty()) {
        return Ok(None);
    }
    let public = public?;
    let earlier = public.len().saturating_sub(INDEX_RELEASES);
    let request = IndexRequest {
        repository: publisher.corpus_repo.clone(),
        publisher: publisher.id.clone(),
        served: Served::Known(pointer.map(|it| it.sha256)),
        legacy_pointer: project.legacy_pointer(&channel),
        sources: SourceBranches { git: project.git(), origins: fleet.origins()? },
        since: (earlier > 0).then(|| public[earlier].id.tag()),
    };
    let keys = project.keys().await?;
    let history = inspect::index_history(project.read_back(&keys), verdicts, &request).await?;
    Ok(Some(IndexReleases { is_enabled: publisher.enabled, history, earlier }))
}
