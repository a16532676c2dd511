//! A project's releases, and a fleet's nights and lanes, on one page. Nothing here changes a service.

mod events;
mod findings;
mod nights;
mod page;
mod releases;
mod serve;

use std::{cell::RefCell, collections::BTreeMap, rc::Rc};

use nights::Nights;
use releases::{FileReleases, IndexReleases};
pub(crate) use serve::Server;

use super::status::{self, ProjectStatus};
use crate::{
    config::{Acting, Project, Runtime},
    documents::{PublisherId, Repository, Sha256, Time},
    error::Result,
    fleet::night::history,
    inspect::Verdicts,
    lanes::{Decision, LeaseView, Mode, Overview, Reading},
    services::secret,
};

/// After this long every release is verified again, whether or not anything seems to have changed.
const VERDICT_SECONDS: i64 = 3600;

pub(crate) struct Board<'a> {
    /// As it was at the start. Each look reads the configuration again.
    project: &'a Project,
    runtime: &'a Runtime,
    /// The repository of the lanes, if one was named.
    repository: Option<Repository>,
    shows_local_paths: bool,
    kept: RefCell<Option<Kept>>,
}

struct Kept {
    verdicts: Rc<Verdicts>,
    settings: Sha256,
    since: Time,
}

/// Each part is read by itself, so that one service's outage leaves the others in view.
pub(crate) struct Snapshot {
    at: Time,
    title: String,
    /// Nothing without a fleet.
    nights: Option<Reading<Nights>>,
    /// Nothing where nothing is published.
    status: Option<Reading<ProjectStatus>>,
    indexes: BTreeMap<PublisherId, Reading<IndexReleases>>,
    /// By the name of the repository.
    files: BTreeMap<String, Reading<FileReleases>>,
    /// Nothing where no lanes are wanted, so that an embedded project asks GitHub nothing.
    lanes: Option<Overview>,
    /// Nothing without `[lanes]`.
    decision: Option<Decision>,
    lease: LeaseView,
}

impl Snapshot {
    fn nights(&self) -> Option<&Nights> {
        self.nights.as_ref()?.get().ok()
    }

    fn status(&self) -> Option<&ProjectStatus> {
        self.status.as_ref()?.get().ok()
    }
}

impl<'a> Board<'a> {
    pub(crate) fn new(
        (project, runtime): (&'a Project, &'a Runtime),
        repository: Option<Repository>,
        shows_local_paths: bool,
    ) -> Self {
        Self { project, runtime, repository, shows_local_paths, kept: RefCell::default() }
    }

    /// Reads the project as it is now. Its keys, its publishers and its store may all have changed.
    pub(crate) async fn read(&self) -> Result<Snapshot> {
        match self.project.is_configured {
            true => self.read_from(&Project::find(&self.project.root, self.runtime)?).await,
            false => self.read_from(self.project).await,
        }
    }

    async fn read_from(&self, project: &Project) -> Result<Snapshot> {
        let now = project.retry.clock.now();
        let (at, fleet) = (Time::floor(now), project.optional_fleet()?);
        if project.releases_on_github() {
            project.adopt_login(Acting::Anyone).await;
        }
        let verdicts = self.verdicts(project, at);
        let mut snapshot = Snapshot {
            at,
            title: String::new(),
            nights: None,
            status: None,
            indexes: BTreeMap::new(),
            files: BTreeMap::new(),
            lanes: None,
            decision: None,
            lease: LeaseView::read(&project.root, now),
        };
        if project.signs() || fleet.is_some() {
            snapshot.status = Some(Box::pin(status::status(project)).await.into());
            snapshot.files =
                Box::pin(releases::of_files(project, &verdicts, snapshot.status())).await;
        }
        if let Some(fleet) = fleet {
            let history = history::read(fleet, at, &*project.retry.reporter).await;
            snapshot.nights = Some(history.map(|history| Nights::new(fleet, history)).into());
            snapshot.indexes = Box::pin(releases::of_indexes(project, &verdicts, fleet)).await;
        }
        let has_lanes = project.optional_lanes().is_some();
        if has_lanes || self.repository.is_some() || !project.is_configured {
            let lanes = status::lanes(project, self.repository.as_ref()).await?;
            snapshot.decision = has_lanes.then(|| Decision::new(&lanes, Mode::DryRun));
            snapshot.lanes = Some(lanes);
        }
        let named = fleet
            .map(|it| it.settings.ops.clone())
            .or(snapshot.lanes.as_ref().and_then(|it| it.repository.clone()))
            .or(project.repository(None).ok());
        snapshot.title = named.map_or("lexops".to_owned(), |it| it.to_string());
        Ok(snapshot)
    }

    /// What earlier looks have verified under the same settings. The embedded host's files can change
    /// with no trace in its listing, and are quick to read, so nothing is kept of them.
    fn verdicts(&self, project: &Project, now: Time) -> Rc<Verdicts> {
        let (mut kept, settings) = (self.kept.borrow_mut(), project.settings_digest());
        kept.take_if(|it| {
            let age = now.unix_seconds() - it.since.unix_seconds();
            it.settings != settings
                || !(0..VERDICT_SECONDS).contains(&age)
                || project.has_embedded_host()
        });
        kept.get_or_insert_with(|| Kept { verdicts: Rc::default(), settings, since: now })
            .verdicts
            .clone()
    }

    /// For text that an error or a hook has had a hand in.
    fn shown(&self, text: &str) -> String {
        let text = secret::without_colour(text);
        if self.shows_local_paths { text } else { secret::hide_paths(&text, &self.project.root) }
    }
}
