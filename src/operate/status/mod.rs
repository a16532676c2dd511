//! What is going on, read from the remote, and the command that takes each thing further.

mod alarms;
mod pointers;
mod publications;
mod staged;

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
    pub(crate) next: Option<String>,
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
    /// Verifies each publisher's pointer too. The board has their histories instead.
    pub(crate) async fn verify_publishers(&mut self, project: &Project) {
        let pointers = self.publishers.iter_mut().filter_map(|it| it.pointer.as_mut());
        PointerStatus::verify_all(project, pointers).await;
        for PublisherStatus { pointer, publications, next, .. } in &mut self.publishers {
            if let Some((pointer, publication)) = pointer.as_ref().zip(publications.first_mut()) {
                publication.overrule(pointer);
                next.clone_from(&publication.next);
            }
        }
    }
}

/// Only the channels' pointers are verified.
pub(crate) async fn status(project: &Project) -> Result<ProjectStatus> {
    let mut status = read(project).await?;
    PointerStatus::verify_all(project, &mut status.channels).await;
    for publication in &mut status.publications {
        status.channels.iter().for_each(|pointer| publication.overrule(pointer));
    }
    Ok(status)
}

async fn read(project: &Project) -> Result<ProjectStatus> {
    let channels = PointerStatus::read_all(project).await?;
    let mut status = ProjectStatus {
        channels,
        staged: staged::read(project).await?,
        ..ProjectStatus::default()
    };
    for folder in Kind::claim_folders(project)? {
        status.publications.extend(unfinished(project, folder, None).await?);
    }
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

    for publication in &mut publications {
        if !with(Standing::Waiting).any(|listed| listed.id.tag() == publication.tag) {
            publication.give_up_if_legacy();
        }
    }
    // A ticket from the same articles would be blocked too, and only a night derives them again.
    let needs_deriving = with(Standing::Blocked)
        .filter_map(|listed| listed.problem.as_ref())
        .any(|it| it.cause() == Code::SOURCE_LINE_ENDINGS);
    let has_failed = nights.as_ref().is_some_and(|it| it.failed_in_a_row > 0);

    let next = if let Some(publication) = publications.first() {
        publication.next.clone()
    } else if let Some(done) = with(Standing::Published).find(|listed| staged.contains(&listed.id))
    {
        Some(format!("lexops cleanup --tag {}", done.id.tag()))
    } else if let Some(ready) = with(Standing::Waiting).find(|listed| staged.contains(&listed.id)) {
        Some(publish_command(&ready.id))
    } else if with(Standing::Waiting).next().is_some() {
        Some(format!("lexops ticket checkout --publisher {id}"))
    } else if publisher.enabled && (has_failed || needs_deriving) {
        Some("lexops fleet run".to_owned())
    } else if publisher.enabled && (tickets.is_empty() || with(Standing::Blocked).next().is_some())
    {
        Some(format!("lexops ticket build --publisher {id} --queue"))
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
