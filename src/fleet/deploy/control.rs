//! Every change to the app. Nothing excludes other writers, so each change reads the state again
//! just before it is sent, and is believed only once it has been read back.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{DeployError, DeploySettings};
use crate::{
    documents::{ResourceId, RevisionName},
    effects::{Effect, Effects, Job, Made},
    error::{Context, Error, Result, listed, same},
    services::{
        Retry,
        apps::{App, ContainerApp, Revision, Route},
    },
    system::{Shutdown, shutdown::Deferred},
};

/// It owns all that it needs, so that it can go on after a signal has dropped the command.
#[derive(Clone)]
pub(crate) struct Control {
    pub(crate) app: ContainerApp,
    pub(crate) settings: Arc<DeploySettings>,
    pub(crate) effects: Effects,
    pub(crate) shutdown: Arc<Shutdown>,
}

/// One look at something that is changing. The inner error means "not yet", and says what was seen.
pub(super) type Look<T> = Result<Result<T, Error>>;

pub(super) fn not_yet<T>(seen: String) -> Look<T> {
    Ok(Err(DeployError::NotReady(seen).into()))
}

/// How a revision came to rest.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Rested {
    Deactivated,
    AlreadyInactive,
    Absent,
}

fn without_traffic(app: &App, revision: Revision) -> Result<Revision> {
    match app.weight(&revision.name).max(revision.properties.traffic_weight.unwrap_or(0)) {
        0 => Ok(revision),
        weight => Err(DeployError::HasTraffic { revision: revision.name, weight }.into()),
    }
}

impl Control {
    pub(super) fn retry(&self) -> &Retry {
        &self.app.arm.retry
    }

    pub(super) fn job(&self) -> Job<'_> {
        self.effects.job(format!("deploy/{}", self.app.name()))
    }

    /// When patience runs out, the error is the last thing that was seen.
    pub(super) async fn wait<T, F: Future<Output = Look<T>>>(
        &self,
        until: &str,
        look: impl FnMut() -> F,
    ) -> Result<T> {
        self.watch(until, look).await?
    }

    /// As [`Self::wait`], for a caller that can go on when patience has run out.
    pub(super) async fn watch<T, F: Future<Output = Look<T>>>(
        &self,
        until: &str,
        mut look: impl FnMut() -> F,
    ) -> Look<T> {
        let Retry { clock, reporter, .. } = self.retry();
        let (end, mut announced) = (clock.after(self.settings.patience()), false);
        loop {
            match look().await? {
                Err(seen) if clock.now() >= end => {
                    let seconds = self.settings.patience_seconds;
                    return Ok(Err(seen).about(format!("after waiting {seconds} s until {until}")));
                }
                Err(_) if !std::mem::replace(&mut announced, true) => {
                    reporter.step(&format!("waiting until {until}"));
                }
                Err(_) => {}
                found => return Ok(found),
            }
            clock.sleep(self.settings.poll()).await;
        }
    }

    /// The app, once no write to it is being applied.
    pub(crate) async fn settled(&self) -> Result<App> {
        let look = || async {
            let app = self.app.read().await?;
            if app.is_busy() {
                not_yet("an operation is in progress".to_owned())
            } else {
                Ok(Ok(app))
            }
        };
        self.wait(&format!("{} has settled", self.app.name()), look).await
    }

    /// In single mode, a new or activated revision would take all the traffic.
    pub(crate) async fn routable(&self) -> Result<App> {
        let app = self.settled().await?;
        same(format_args!("activeRevisionsMode of {}", self.app.name()), "multiple", &app.mode())?;
        Ok(app)
    }

    pub(crate) async fn revision(&self, name: &RevisionName) -> Result<Revision> {
        let missing =
            || DeployError::NoRevision { app: self.app.name().to_owned(), revision: name.clone() };
        Ok(self.app.revision(name).await?.ok_or_else(missing)?)
    }

    /// The revision, provided that neither it nor the app's table gives it any traffic.
    pub(crate) async fn idle(&self, name: &RevisionName) -> Result<Revision> {
        let app = self.settled().await?;
        without_traffic(&app, self.revision(name).await?)
    }

    /// Runs `work`, which may start the revision, and deactivates that whatever happens.
    pub(crate) async fn borrow<T>(
        &self,
        name: &RevisionName,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let (control, owned) = (self.clone(), name.clone());
        let on_signal = self.on_signal(async move { control.stop(&owned, true).await.map(drop) });
        let result = work.await;
        let stopped = self.stop(name, true).await.about(format!("{name} may still be running"));
        on_signal.dismiss();
        match (result, stopped) {
            (Ok(value), stopped) => stopped.map(|_| value),
            (Err(error), stopped) => {
                stopped.inspect_err(|more| self.retry().reporter.warn(&more.to_string())).ok();
                Err(error)
            }
        }
    }

    pub(super) fn on_signal(
        &self,
        work: impl Future<Output = Result<()>> + Send + 'static,
    ) -> Deferred {
        let reporter = self.retry().reporter.clone();
        self.shutdown.defer_for(self.settings.patience() * 2, async move {
            if let Err(error) = work.await {
                reporter.warn(&format!("{error}; `lexops deploy status` shows what is left"));
            }
        })
    }

    pub(crate) async fn activate(&self, name: &RevisionName) -> Result<()> {
        self.set_active(name, true, false).await
    }

    /// Refuses a revision that has traffic.
    pub(crate) async fn deactivate(&self, name: &RevisionName) -> Result<Rested> {
        self.stop(name, false).await
    }

    /// An activation that `may_be_starting` does not show yet, so it is countermanded unseen.
    pub(super) async fn stop(&self, name: &RevisionName, may_be_starting: bool) -> Result<Rested> {
        let app = self.settled().await?;
        let Some(revision) = self.app.revision(name).await? else { return Ok(Rested::Absent) };
        if !without_traffic(&app, revision)?.is_active() && !may_be_starting {
            return Ok(Rested::AlreadyInactive);
        }
        self.set_active(name, false, may_be_starting).await.map(|()| Rested::Deactivated)
    }

    async fn set_active(&self, name: &RevisionName, active: bool, must_send: bool) -> Result<()> {
        let input = Activity { app: self.app.id.clone(), revision: name.clone(), active };
        let effect = SetActive { control: self, must_send: must_send.into() };
        self.job().ensure("revision", &effect, &input).await.map(drop)
    }

    /// Requires that no revision is active without traffic, but perhaps this one.
    pub(crate) async fn require_rest(&self, app: &App, but: Option<&RevisionName>) -> Result<()> {
        let mut stray = self.app.revisions().await?;
        stray.retain(|it| it.is_active() && app.weight(&it.name) == 0 && Some(&it.name) != but);
        match stray.is_empty() {
            true => Ok(()),
            false => Err(DeployError::StrayActive(listed(stray.iter().map(|it| &it.name))).into()),
        }
    }

    /// Requires that these revisions have all the traffic between them.
    pub(super) fn require_traffic(&self, app: &App, holders: &[&RevisionName]) -> Result<()> {
        if holders.iter().map(|name| app.weight(name)).sum::<u32>() == 100 {
            return Ok(());
        }
        let expected = Vec::from_iter(holders.iter().map(ToString::to_string)).join(" or ");
        Err(self.other_traffic(app, format!("all of it on {expected}")))
    }

    pub(super) fn other_traffic(&self, app: &App, expected: String) -> Error {
        let routes = app.routes().into_iter().filter(|route| route.weight > 0);
        let found = listed(
            routes.filter_map(|it| Some(format!("{} % on {}", it.weight, it.revision_name?))),
        );
        DeployError::Traffic { app: self.app.name().to_owned(), expected, found }.into()
    }

    /// Gives `to` all the traffic, provided that no third revision has any.
    pub(super) async fn route(&self, from: &RevisionName, to: &RevisionName) -> Result<()> {
        let input = Move { app: self.app.id.clone(), from: from.clone(), to: to.clone() };
        self.job().ensure("traffic", &MoveTraffic(self), &input).await?;
        let look = || async {
            let weights = [self.revision(from).await?, self.revision(to).await?];
            match weights.map(|it| it.properties.traffic_weight.unwrap_or(0)) {
                [0, 100] => Ok(Ok(())),
                [left, moved] => not_yet(format!("{from} has {left} %, and {to} has {moved} %")),
            }
        };
        self.wait(&format!("{to} has all the traffic"), look).await
    }

    /// Whether this machine has ever set out to make that move.
    pub(super) fn has_routed(&self, from: &RevisionName, to: &RevisionName) -> Result<bool> {
        let input = Move { app: self.app.id.clone(), from: from.clone(), to: to.clone() };
        self.job().has_begun::<MoveTraffic>("traffic", &input)
    }

    /// Raises Azure's limit so far that it purges nothing when this revision is deactivated.
    pub(super) async fn make_room(&self, name: &RevisionName) -> Result<()> {
        let Some(kept) = self.settings.keep_inactive else { return Ok(()) };
        let revisions = self.app.revisions().await?;
        let others = revisions.iter().filter(|it| !it.is_active() && it.name != *name).count();
        let needed = kept.max(others.try_into().unwrap_or(kept)) + 1;
        match self.settled().await?.inactive_limit() {
            Some(limit) if limit >= needed => Ok(()),
            _ => self.keep(needed).await,
        }
    }

    /// Sets how many inactive revisions Azure keeps.
    pub(super) async fn keep(&self, limit: u32) -> Result<()> {
        let input = Limit { app: self.app.id.clone(), limit };
        self.job().ensure("limit", &SetLimit(self), &input).await.map(drop)
    }

    /// Sends a change, and waits until `shows` finds it.
    pub(super) async fn patch<F: Future<Output = Result<Option<Made>>>>(
        &self,
        action: &str,
        properties: Value,
        shows: impl Fn() -> F,
    ) -> Result<Made> {
        self.app.patch(action, properties, self.settings.patience()).await?;
        let look = || async {
            shows()
                .await?
                .map_or_else(|| not_yet("it does not show".to_owned()), |made| Ok(Ok(made)))
        };
        self.wait(&format!("{action} has taken effect"), look).await
    }
}

/// The `configuration` that sends everything to `serving`. Labels stay on their revisions.
pub(super) fn traffic(app: &App, serving: &RevisionName, idle: &RevisionName) -> Value {
    let mut routes = app.routes();
    routes.retain(|route| route.label.is_some());
    routes.iter_mut().for_each(|route| route.weight = 0);
    for (name, weight) in [(serving, 100), (idle, 0)] {
        match routes.iter_mut().find(|route| route.revision_name.as_ref() == Some(name)) {
            Some(route) => route.weight = weight,
            None => routes.push(Route { revision_name: Some(name.clone()), weight, label: None }),
        }
    }
    json!({ "ingress": { "traffic": routes } })
}

struct SetActive<'a> {
    control: &'a Control,
    must_send: AtomicBool,
}

#[derive(Serialize, Deserialize)]
struct Activity {
    app: ResourceId,
    revision: RevisionName,
    active: bool,
}

#[async_trait]
impl Effect for SetActive<'_> {
    const ID: &'static str = "apps.revision.v1";
    type Input = Activity;
    type Receipt = Made;

    async fn lookup(&self, input: &Activity) -> Result<Option<Made>> {
        if self.must_send.load(Ordering::Relaxed) {
            return Ok(None);
        }
        // Azure may purge a revision as soon as it is inactive.
        let is_active =
            self.control.app.revision(&input.revision).await?.is_some_and(|it| it.is_active());
        Ok((is_active == input.active).then_some(Made {}))
    }

    async fn perform(&self, input: &Activity) -> Result<Made> {
        let Activity { revision, active, .. } = input;
        if !active {
            self.control.idle(revision).await?;
        }
        self.control.app.set_active(revision, *active).await?;
        self.must_send.store(false, Ordering::Relaxed);
        let look = || async {
            let seen = || not_yet(format!("its `active` is {}", !active));
            self.lookup(input).await?.map_or_else(seen, |made| Ok(Ok(made)))
        };
        let state = if *active { "active" } else { "inactive" };
        self.control.wait(&format!("{revision} is {state}"), look).await
    }

    fn describe(&self, input: &Activity) -> String {
        format!("{} {}", if input.active { "activated" } else { "deactivated" }, input.revision)
    }
}

struct MoveTraffic<'a>(&'a Control);

#[derive(Serialize, Deserialize)]
struct Move {
    app: ResourceId,
    from: RevisionName,
    to: RevisionName,
}

#[async_trait]
impl Effect for MoveTraffic<'_> {
    const ID: &'static str = "apps.traffic.v1";
    type Input = Move;
    type Receipt = Made;

    async fn lookup(&self, input: &Move) -> Result<Option<Made>> {
        Ok((self.0.settled().await?.weight(&input.to) == 100).then_some(Made {}))
    }

    async fn perform(&self, input: &Move) -> Result<Made> {
        let Move { from, to, .. } = input;
        let app = self.0.settled().await?;
        self.0.require_traffic(&app, &[from, to])?;
        let properties = json!({ "configuration": traffic(&app, to, from) });
        self.0
            .patch(&format!("moving the traffic to {to}"), properties, || self.lookup(input))
            .await
    }

    fn describe(&self, input: &Move) -> String {
        format!("moved the traffic to {}", input.to)
    }
}

struct SetLimit<'a>(&'a Control);

#[derive(Serialize, Deserialize)]
struct Limit {
    app: ResourceId,
    limit: u32,
}

#[async_trait]
impl Effect for SetLimit<'_> {
    const ID: &'static str = "apps.limit.v1";
    type Input = Limit;
    type Receipt = Made;

    async fn lookup(&self, input: &Limit) -> Result<Option<Made>> {
        Ok((self.0.settled().await?.inactive_limit() == Some(input.limit)).then_some(Made {}))
    }

    async fn perform(&self, input: &Limit) -> Result<Made> {
        let properties = json!({ "configuration": { "maxInactiveRevisions": input.limit } });
        self.0.patch("setting maxInactiveRevisions", properties, || self.lookup(input)).await
    }

    fn describe(&self, input: &Limit) -> String {
        format!("set maxInactiveRevisions to {}", input.limit)
    }
}
