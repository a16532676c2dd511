//! The fleet and its lanes on one page. Nothing here changes a service.

mod events;
mod lineage;
mod nights;
mod page;
mod serve;

use std::{cell::RefCell, collections::BTreeMap, rc::Rc};

use lineage::Lineage;
use nights::Nights;
pub(crate) use serve::Server;

use super::status::{self, ProjectStatus};
use crate::{
    config::{Acting, Project},
    documents::{PublisherId, Repository, Time},
    error::Result,
    fleet::night::history,
    lanes::{Decision, LeaseView, Mode, Overview, Reading},
    services::secret,
};

pub(crate) struct Board<'a> {
    project: &'a Project,
    repository: Option<Repository>,
    shows_local_paths: bool,
    /// A release never changes, so it is not verified again at each look.
    lineages: RefCell<BTreeMap<PublisherId, Rc<Lineage>>>,
}

/// Each part is read by itself, so that one service's outage leaves the others in view.
pub(crate) struct Snapshot {
    at: Time,
    title: String,
    /// Nothing without a fleet.
    nights: Option<Reading<Nights>>,
    /// Nothing where nothing is published.
    status: Option<Reading<ProjectStatus>>,
    lineages: BTreeMap<PublisherId, Reading<Rc<Lineage>>>,
    /// Nothing where no lanes are wanted, so that an embedded project asks GitHub nothing.
    lanes: Option<Overview>,
    /// Nothing without `[lanes]`.
    decision: Option<Decision>,
    lease: LeaseView,
}

impl<'a> Board<'a> {
    pub(crate) fn new(
        project: &'a Project,
        repository: Option<Repository>,
        shows_local_paths: bool,
    ) -> Self {
        Self { project, repository, shows_local_paths, lineages: RefCell::default() }
    }

    pub(crate) async fn read(&self) -> Result<Snapshot> {
        let (project, now) = (self.project, self.project.retry.clock.now());
        let (at, fleet) = (Time::floor(now), project.optional_fleet()?);
        if project.releases_on_github() {
            project.adopt_login(Acting::Anyone).await;
        }
        let (mut nights, mut lineages) = (None, BTreeMap::new());
        if let Some(fleet) = fleet {
            fleet.forget().await;
            let history = history::read(fleet, at, &*project.retry.reporter).await;
            nights = Some(history.map(|history| Nights::new(fleet, history)).into());
            for publisher in fleet.enabled() {
                lineages.insert(publisher.id.clone(), self.lineage(fleet, publisher).await.into());
            }
        }
        let status = match project.signs() || fleet.is_some() {
            true => Some(status::status(project).await.into()),
            false => None,
        };
        let lanes = match project.optional_lanes().is_some()
            || self.repository.is_some()
            || !project.is_configured
        {
            true => Some(status::lanes(project, self.repository.as_ref()).await?),
            false => None,
        };
        let named = fleet
            .map(|it| it.settings.ops.clone())
            .or(lanes.as_ref().and_then(|it| it.repository.clone()));
        Ok(Snapshot {
            title: named
                .or(project.repository(None).ok())
                .map_or("lexops".to_owned(), |it| it.to_string()),
            decision: project
                .optional_lanes()
                .and(lanes.as_ref())
                .map(|it| Decision::new(it, Mode::DryRun)),
            lease: LeaseView::read(&project.root, now),
            at,
            nights,
            status,
            lineages,
            lanes,
        })
    }

    /// For text that an error or a hook has had a hand in.
    fn shown(&self, text: &str) -> String {
        if self.shows_local_paths {
            text.to_owned()
        } else {
            secret::hide_paths(text, &self.project.root)
        }
    }
}
