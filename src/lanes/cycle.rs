//! One cycle of dispatch: intake, the upkeep of pull requests, expiry, and then new work.

use std::collections::BTreeSet;

use serde::Serialize;

use super::{Lanes, Snapshot, Step, Trusted, lease::Lease, queue::Queue};
use crate::{
    error::{Context, Error, Result},
    fleet::Fleet,
    services::{
        ServiceError,
        issues::{Change, Tracker},
    },
    system::Reporter,
    transaction::Destination,
};

const LEASE_MINUTES: u32 = 15;

/// Where tickets and failures are read.
pub(crate) struct Intake<'a> {
    pub(crate) fleet: Option<&'a Fleet>,
    pub(crate) destination: &'a dyn Destination,
    pub(crate) reporter: &'a dyn Reporter,
}

#[derive(Default, Serialize)]
pub(crate) struct Cycle {
    pub(crate) steps: Vec<Step>,
    pub(crate) lanes: Vec<Queue>,
    /// Ready, with no label of a configured lane.
    pub(crate) unclaimed: Vec<u32>,
    /// In a dry run, the numbers that stand in for issues which are yet to be filed.
    pub(crate) unfiled: Vec<u32>,
}

/// A cycle under way. A dry run takes the same path, and differs only in [`Self::take`].
struct Turn<'a> {
    lanes: &'a Lanes<'a>,
    snapshot: Snapshot<'a>,
    is_dry: bool,
    cycle: Cycle,
    /// One locked issue, or an unreadable status branch, must not hold all the rest up.
    setback: Option<Error>,
    refused: BTreeSet<u32>,
}

impl Lanes<'_> {
    /// `gates` has the token that may set statuses. Without it, none is read or set.
    pub(crate) async fn dispatch(
        &self,
        intake: &Intake<'_>,
        gates: Option<&Tracker>,
        cap: u32,
        is_dry: bool,
    ) -> Result<Cycle> {
        let _lease = (!is_dry).then(|| Lease::take(self, "dispatch", LEASE_MINUTES)).transpose()?;
        let access = self.tracker.access().await?;
        let mut snapshot = self.snapshot(&access).await?;
        match Trusted::require(self.settings, &access) {
            // It shows what a trusted token would do.
            Err(_) if is_dry => {
                snapshot.viewer = snapshot.trusted.anyone().unwrap_or(access.viewer)
            }
            trusted => trusted?,
        }
        self.resolve_dependencies(&mut snapshot).await?;
        let mut turn = Turn {
            lanes: self,
            snapshot,
            is_dry,
            cycle: Cycle::default(),
            setback: None,
            refused: BTreeSet::new(),
        };

        match self
            .intake(&turn.snapshot, intake)
            .await
            .about("nothing was filed, but the rest of the cycle ran")
        {
            Ok(steps) => turn.take(&self.tracker, steps).await?,
            Err(error) => turn.setback = Some(error),
        }
        turn.take(&self.tracker, turn.snapshot.upkeep()).await?;
        let has_pulls = turn.snapshot.own_pulls().next().is_some();
        match gates {
            _ if !has_pulls => {}
            None => intake.reporter.warn("no merge status is set, since that takes GITHUB_TOKEN"),
            Some(gates) => match gates.checks().await {
                Ok(checked) => turn.take(gates, turn.snapshot.gates(&checked)).await?,
                Err(error) => _ = turn.setback.get_or_insert(error),
            },
        }
        turn.take(&self.tracker, turn.snapshot.expiries()).await?;
        for lane in self.settings.lane.keys() {
            let (queue, steps) = turn.snapshot.dispatches(lane, cap);
            turn.take(&self.tracker, steps).await?;
            turn.cycle.lanes.push(queue);
        }
        turn.cycle.unclaimed = turn.snapshot.unclaimed();
        turn.setback.map_or(Ok(turn.cycle), Err)
    }
}

impl Turn<'_> {
    async fn take(&mut self, tracker: &Tracker, steps: Vec<Step>) -> Result<()> {
        for step in steps {
            let change = &step.change;
            // A label must not follow a comment that failed. A gate, though, must never be left stale.
            if self.refused.contains(&change.number()) && !matches!(change, Change::SetGate { .. })
            {
                continue;
            }
            let number = match change {
                Change::OpenIssue { .. } if self.is_dry => {
                    self.cycle.unfiled.push(u32::MAX - self.cycle.unfiled.len() as u32);
                    Ok(self.cycle.unfiled[self.cycle.unfiled.len() - 1])
                }
                _ if self.is_dry => Ok(change.number()),
                _ => self.lanes.write(tracker, &self.snapshot.viewer, change).await,
            };
            match number {
                Ok(number) => {
                    self.snapshot.apply(change, number);
                    self.cycle.steps.push(step);
                }
                Err(error) if ServiceError::is_denial(&error) => {
                    self.refused.insert(change.number());
                    self.setback.get_or_insert(error);
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}
