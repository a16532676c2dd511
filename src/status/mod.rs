//! What is going on, read from the remote, and the command that takes each thing further.

mod publications;

use publications::publish_command;
pub(crate) use publications::{Publication, unfinished};
use serde::Serialize;

use crate::{
    config::Project,
    documents::{Pointer, Publisher, PublisherId, Sha256, Tag, index_layout::IndexId},
    error::Result,
    services::blobs::BlobStore,
    staging,
    ticket::{Listed, Standing},
    transaction::{CurrentPointer, Subject},
};

#[derive(Serialize)]
pub(crate) struct Status {
    pub(crate) publishers: Vec<PublisherStatus>,
    pub(crate) channels: Vec<PointerStatus>,
    /// Unfinished releases of files.
    pub(crate) publications: Vec<Publication>,
}

#[derive(Serialize)]
pub(crate) struct PublisherStatus {
    pub(crate) id: PublisherId,
    pub(crate) enabled: bool,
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

/// What a pointer says. `history` and G5 authenticate it; this does not.
#[derive(Serialize)]
pub(crate) struct PointerStatus {
    pub(crate) owner: PublisherId,
    pub(crate) name: String,
    pub(crate) sha256: Sha256,
    pub(crate) tag: Option<Tag>,
    /// Null when it cannot be parsed.
    pub(crate) pointer: Option<Pointer>,
    pub(crate) problem: Option<String>,
}

impl PointerStatus {
    pub(crate) async fn read(blobs: &dyn BlobStore, owner: &PublisherId) -> Result<Option<Self>> {
        Ok(CurrentPointer::read(blobs, owner).await?.map(|current| {
            let parsed = current.parse();
            let tag = parsed.as_ref().ok().and_then(Pointer::release).map(|(_, tag)| tag.clone());
            let problem = parsed.as_ref().err().map(ToString::to_string);
            Self {
                owner: owner.clone(),
                name: current.name,
                sha256: current.sha256,
                tag,
                pointer: parsed.ok(),
                problem,
            }
        }))
    }

    pub(crate) async fn read_all(blobs: &dyn BlobStore) -> Result<Vec<Self>> {
        let mut pointers = Vec::new();
        for blob in blobs.list("current/").await? {
            if let Some(Ok(owner)) = blob
                .name
                .strip_prefix("current/")
                .and_then(|name| name.strip_suffix(".json"))
                .map(str::parse)
            {
                pointers.extend(Self::read(blobs, &owner).await?);
            }
        }
        Ok(pointers)
    }
}

pub(crate) async fn status(project: &Project) -> Result<Status> {
    let mut status =
        Status { publishers: Vec::new(), channels: Vec::new(), publications: Vec::new() };
    let Some(blobs) = project.blobs.as_deref() else { return Ok(status) };
    status.channels = PointerStatus::read_all(blobs).await?;
    status.publications = unfinished(project, Subject::FILES_FOLDER).await?;
    let Some(fleet) = project.optional_fleet()? else { return Ok(status) };

    let backlog = fleet
        .backlog(&fleet.enabled().collect::<Vec<_>>(), &*project.host, &*project.retry.reporter)
        .await?;
    for publisher in &fleet.settings.registry.publishers {
        let pointer =
            status.channels.extract_if(.., |pointer| pointer.owner == publisher.id).next();
        let tickets: Vec<_> =
            backlog.iter().filter(|listed| listed.id.publisher == publisher.id).collect();
        status.publishers.push(publisher_status(project, publisher, pointer, &tickets).await?);
    }
    Ok(status)
}

async fn publisher_status(
    project: &Project,
    publisher: &Publisher,
    pointer: Option<PointerStatus>,
    tickets: &[&Listed],
) -> Result<PublisherStatus> {
    let id = &publisher.id;
    let staged = staging::staged_tickets(&**project.store()?, id).await?;
    let publications = unfinished(project, id.as_str()).await?;
    let with = |standing| tickets.iter().filter(move |listed| listed.standing == standing);

    let next = if let Some(publication) = publications.first() {
        publication.next.clone()
    } else if let Some(done) = with(Standing::Published).find(|listed| staged.contains(&listed.id))
    {
        Some(format!("lexops cleanup --tag {}", done.id.tag()))
    } else if let Some(ready) = with(Standing::Waiting).find(|listed| staged.contains(&listed.id)) {
        Some(publish_command(&ready.id))
    } else if with(Standing::Waiting).next().is_some() {
        Some(format!("lexops ticket checkout --publisher {id}"))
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
        pointer,
        waiting: with(Standing::Waiting).map(|listed| listed.id.ticket).collect(),
        blocked: tickets.iter().filter_map(blocked).collect(),
        staged: staged.iter().map(IndexId::tag).collect(),
        publications,
        next,
    })
}
