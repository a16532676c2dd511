//! What in a status needs a person. A monitor fails on these.

use std::collections::BTreeSet;

use super::{PointerStatus, ProjectStatus, Publication};
use crate::{
    documents::{Time, text::counted},
    fleet::night::history::{NightState, overdue_days},
};

impl ProjectStatus {
    /// A sentence for each. Work that is under way, or that waits for a builder, is not among them.
    pub(crate) fn alarms(&self, now: Time) -> Vec<String> {
        let mut alarms = Vec::new();
        if let Some(night) = &self.night {
            if matches!(night.state, NightState::Incomplete | NightState::Failed) {
                alarms.push(format!("the night of {} did not succeed", night.run));
            }
            alarms.extend(
                overdue_days(night.run, now)
                    .map(|days| format!("no night has run for {days} days")),
            );
        }
        for publisher in self.publishers.iter().filter(|it| it.enabled) {
            let id = &publisher.id;
            if let Some(failed @ 1..) = publisher.nights.as_ref().map(|it| it.failed_in_a_row) {
                alarms.push(format!("{id} has failed for {}", counted(failed as i64, "night")));
            }
            if publisher.is_blocked() {
                alarms.push(format!("the ticket of {id} cannot be published"));
            }
        }
        let pointers = self.pointers();
        alarms.extend(pointers.clone().filter_map(unverified));
        alarms.extend(pointers.filter_map(|it| Some(it.alteration()?.what)));
        alarms.extend(BTreeSet::from_iter(
            self.channels.iter().filter_map(|it| it.expiry_warning(now)),
        ));
        alarms.extend(self.unfinished().filter_map(stopped));
        alarms
    }
}

fn unverified(pointer: &PointerStatus) -> Option<String> {
    match pointer.verified {
        Some(true) => None,
        Some(false) => Some(format!("{} does not verify", pointer.name)),
        None => Some(format!("{} could not be checked", pointer.name)),
    }
}

fn stopped(Publication { tag, holder, .. }: &Publication) -> Option<String> {
    holder.is_none().then(|| format!("the publication of {tag} has stopped"))
}
