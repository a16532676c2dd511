//! What is going on, read from the remote, and the command that takes each thing further.

mod alarms;
mod next;
mod pointers;
mod publications;
mod staged;

pub(crate) use next::Next;
pub(crate) use pointers::PointerStatus;
pub(crate) use publications::{Publication, unfinished};
use serde::Serialize;

use crate::{
    config::{Acting, Project},
    documents::{Publisher, PublisherId, Repository, Sha256, Tag, Time, lex::IndexId},
    error::{Code, Result},
    fleet::{
        index::{publish_command, staging},
        night::{
            history::{self, History, LastNight, Track},
            public_indexes,
        },
        ticket::{Listed, Standing},
    },
    kinds::Kind,
    lanes::{LeaseView, Overview},
    services::Release,
    transaction::AttestedRelease,
};

#[derive(Default, Serialize)]
pub(crate) struct ProjectStatus {
    /// Null before the first nightly run.
    pub(crate) night: Option<LastNight>,
    pub(crate) publishers: Vec<PublisherStatus>,
    pub(crate) channels: Vec<PointerStatus>,
    /// Unfinished releases of files, of evidence and of datasets.
    pub(crate) publications: Vec<Publication>,
    pub(crate) staged: Vec<staged::StagedFiles>,
}

#[derive(Serialize)]
pub(crate) struct PublisherStatus {
    pub(crate) id: PublisherId,
    pub(crate) enabled: bool,
    /// Null until a night has left a record for it.
    pub(crate) nights: Option<Track>,
    /// Whole days since its newest index was published.
    pub(crate) index_age_days: Option<i64>,
    pub(crate) pointer: Option<PointerStatus>,
    /// Newest first.
    pub(crate) waiting: Vec<Sha256>,
    pub(crate) blocked: Vec<Blocked>,
    pub(crate) staged: Vec<Tag>,
    pub(crate) publications: Vec<Publication>,
    pub(crate) next: Option<Next>,
}

#[derive(Serialize)]
pub(crate) struct Blocked {
    pub(crate) ticket_id: Sha256,
    pub(crate) reason: String,
}

impl PublisherStatus {
    /// Whether it has a ticket that cannot be published, and none that can.
    pub(crate) fn is_blocked(&self) -> bool {
        self.waiting.is_empty() && !self.blocked.is_empty()
    }
}

impl ProjectStatus {
    /// Each publisher's pointer, and then each channel's.
    pub(crate) fn pointers(&self) -> impl Iterator<Item = &PointerStatus> + Clone {
        self.publishers.iter().flat_map(|it| &it.pointer).chain(&self.channels)
    }

    /// The unfinished publications of every kind.
    pub(crate) fn unfinished(&self) -> impl Iterator<Item = &Publication> {
        self.publishers.iter().flat_map(|it| &it.publications).chain(&self.publications)
    }
}

/// Reads the state of the project, and verifies the release that each pointer and channel names.
pub(crate) async fn status(project: &Project) -> Result<ProjectStatus> {
    let mut channels = PointerStatus::read_all(project).await?;
    PointerStatus::verify_all(project, &mut channels).await;
    let staged = staged::read(project, &channels).await?;
    let mut status = ProjectStatus { channels, staged, ..ProjectStatus::default() };
    for folder in Kind::claim_folders(project)? {
        status.publications.extend(unfinished(project, folder, None).await?);
    }
    status.publications.iter_mut().for_each(|it| it.fit_to(&status.channels));
    let Some(fleet) = project.optional_fleet()? else { return Ok(status) };

    let now = Time::floor(project.retry.clock.now());
    let History { night, publishers: mut tracks, .. } =
        history::read(fleet, now, &*project.retry.reporter).await?;
    status.night = night;
    let backlog = fleet
        .backlog(
            &fleet.enabled().collect::<Vec<_>>(),
            project.destination(),
            &*project.retry.reporter,
        )
        .await?;
    for publisher in &fleet.settings.registry.publishers {
        let pointer = status
            .channels
            .extract_if(.., |pointer| pointer.owner == publisher.id.channel())
            .next();
        let tickets: Vec<_> =
            backlog.iter().filter(|listed| listed.id.publisher == publisher.id).collect();
        let nights = tracks.remove(&publisher.id);
        let mut own = publisher_status(project, publisher, pointer, nights, &tickets).await?;
        if publisher.enabled {
            let index = public_indexes(project.destination(), publisher).await?.pop();
            own.index_age_days = index.map(|index| index.age_in_days(now));
        }
        status.publishers.push(own);
    }
    Ok(status)
}

/// Whatever cannot be read is marked so, and the rest is shown.
pub(crate) async fn lanes(project: &Project, repository: Option<&Repository>) -> Result<Overview> {
    let (settings, cap) = (project.lane_settings_or_default(), project.max_wip(None)?);
    let lease = LeaseView::read(&project.root, project.retry.clock.now());
    let lanes = project.lanes(repository, Acting::Anyone).await;
    Ok(Overview::read(lanes, settings, cap, &project.workflow_files().all(), lease).await)
}

async fn attest(
    project: &Project,
    repository: &Repository,
    release: Release,
) -> Result<AttestedRelease> {
    project.read_back(&project.keys().await?).attest(repository, release).await
}

async fn publisher_status(
    project: &Project,
    publisher: &Publisher,
    pointer: Option<PointerStatus>,
    nights: Option<Track>,
    tickets: &[&Listed],
) -> Result<PublisherStatus> {
    let id = &publisher.id;
    let with = |standing| tickets.iter().filter(move |listed| listed.standing == standing);
    let current = pointer.as_ref().and_then(|it| it.tag.as_ref());
    let newest_public = with(Standing::Published).next().map(|listed| listed.id.tag());
    let unpointed = newest_public.as_ref().filter(|&tag| Some(tag) != current);
    let (staged, mut publications) = match project.staging.as_deref() {
        Some(store) => (
            staging::staged_tickets(store, id).await?,
            unfinished(project, (project.require_blobs()?, id.as_str()), unpointed).await?,
        ),
        None => Default::default(),
    };

    let handoffs = project.handoffs().read(id).unwrap_or_default();
    let has_digests = |tag: &Tag| {
        IndexId::from_tag(tag.as_str())
            .is_some_and(|id| handoffs.iter().any(|it| it.ticket_id == id.ticket))
    };
    for publication in &mut publications {
        if !with(Standing::Waiting).any(|listed| listed.id.tag() == publication.tag) {
            publication.give_up_if_legacy();
        }
        if let Some(next) = &mut publication.next
            && !publication.is_decided
            && !has_digests(&publication.tag)
        {
            next.ask_for_digests();
        }
        publication.fit_to(&pointer);
    }
    // A ticket from the same articles would be blocked too, and only a night derives them again.
    let needs_deriving = with(Standing::Blocked)
        .filter_map(|listed| listed.problem.as_ref())
        .any(|it| it.cause() == Code::SOURCE_LINE_ENDINGS);
    let has_failed = nights.as_ref().is_some_and(|it| it.failed_in_a_row > 0);

    // `cleanup` needs a release that verifies, and a pointer that does.
    let mut to_clean = None;
    if pointer.as_ref().is_none_or(|it| it.verified != Some(false)) {
        for done in with(Standing::Published).filter(|listed| staged.contains(&listed.id)) {
            let (repository, tag) = (&publisher.corpus_repo, done.id.tag());
            if let Some(release) = project.destination().find(repository, &tag).await?
                && !attest(project, repository, release).await.is_err_and(|it| it.is_refusal())
            {
                to_clean = Some(tag);
                break;
            }
        }
    }

    let next = if let Some(publication) = publications.first() {
        publication.next.clone()
    } else if let Some(tag) = to_clean {
        Some(Next::new(format!("lexops cleanup --tag {tag}")))
    } else if let Some(ready) = with(Standing::Waiting).find(|listed| staged.contains(&listed.id)) {
        let mut next = Next::moving_pointer(publish_command(&ready.id));
        if !has_digests(&ready.id.tag()) {
            next.ask_for_digests();
        }
        pointer.iter().for_each(|pointer| next.replace_if_invalid(pointer, false));
        Some(next)
    } else if with(Standing::Waiting).next().is_some() {
        Some(Next::new(format!("lexops ticket checkout --publisher {id}")))
    } else if publisher.enabled && (has_failed || needs_deriving) {
        Some(Next::new("lexops fleet run"))
    } else if publisher.enabled && (tickets.is_empty() || with(Standing::Blocked).next().is_some())
    {
        Some(Next::new(format!("lexops ticket build --publisher {id} --queue")))
    } else {
        None
    };
    let blocked = |listed: &&Listed| {
        Some(Blocked { ticket_id: listed.id.ticket, reason: listed.problem.as_ref()?.to_string() })
    };
    Ok(PublisherStatus {
        id: id.clone(),
        enabled: publisher.enabled,
        nights,
        index_age_days: None,
        pointer,
        waiting: with(Standing::Waiting).map(|listed| listed.id.ticket).collect(),
        blocked: tickets.iter().filter_map(blocked).collect(),
        staged: staged.iter().map(IndexId::tag).collect(),
        publications,
        next,
    })
}
