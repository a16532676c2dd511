//! GitHub as it stood at one time, and whose words count there.

use jiff::Timestamp;

use super::{LaneError, LaneSettings, Lanes, Step, dependencies::Ended, marker::Marker};
use crate::{
    documents::Repository,
    error::Result,
    services::issues::{Access, Change, Comment, Item, LabelChange, Login, Pull},
};

pub(crate) struct Trusted(Vec<Login>);

impl Trusted {
    pub(crate) fn new(settings: &LaneSettings, owner: Option<Login>) -> Self {
        let listed = settings
            .owner_login
            .iter()
            .chain(&settings.authorities)
            .chain(&settings.trusted_authors);
        Self(listed.map(|name| Login::new(name)).chain(owner).collect())
    }

    pub(crate) fn has(&self, author: Option<&Login>) -> bool {
        author.is_some_and(|author| self.0.contains(author))
    }

    pub(super) fn anyone(&self) -> Option<Login> {
        self.0.first().cloned()
    }

    /// For whoever is about to write markers.
    pub(crate) fn require(settings: &LaneSettings, access: &Access) -> Result<(), LaneError> {
        let is_trusted = Self::new(settings, access.owner()).has(Some(&access.viewer));
        if is_trusted { Ok(()) } else { Err(LaneError::Untrusted(access.viewer.clone())) }
    }
}

pub(super) struct Snapshot<'a> {
    pub(super) settings: &'a LaneSettings,
    pub(super) repository: Repository,
    pub(super) viewer: Login,
    /// Nothing for an organization.
    pub(super) owner: Option<Login>,
    pub(super) trusted: Trusted,
    pub(super) now: Timestamp,
    /// Those that are open, lowest number first.
    pub(super) issues: Vec<Item>,
    /// The same.
    pub(super) pulls: Vec<Pull>,
    /// Until it is read, every dependency is unresolved.
    pub(super) ended: Ended,
}

impl<'a> Lanes<'a> {
    pub(super) async fn snapshot(&self, access: &Access) -> Result<Snapshot<'a>> {
        let (issues, pulls) = futures::try_join!(self.tracker.issues(), self.tracker.pulls())?;
        Ok(Snapshot {
            settings: self.settings,
            repository: self.tracker.repository.clone(),
            viewer: access.viewer.clone(),
            owner: access.owner(),
            trusted: Trusted::new(self.settings, access.owner()),
            now: self.tracker.retry.clock.now(),
            issues,
            pulls,
            ended: Ended::default(),
        })
    }
}

impl Snapshot<'_> {
    pub(super) fn trusts(&self, item: &Item) -> bool {
        self.trusted.has(item.author.as_ref())
    }

    /// Oldest first.
    pub(super) fn trusted_comments<'i>(
        &self,
        item: &'i Item,
    ) -> impl DoubleEndedIterator<Item = &'i str> {
        item.comments
            .iter()
            .filter(|it| self.trusted.has(it.author.as_ref()))
            .map(|it| &it.body[..])
    }

    /// Forks get no lane work and no gate.
    pub(super) fn own_pulls(&self) -> impl Iterator<Item = &Pull> {
        self.pulls.iter().filter(|pull| !pull.is_fork)
    }

    /// A stranger's fork does not count, or anyone could hold any issue up.
    pub(super) fn has_pull(&self, issue: &Item) -> bool {
        self.pulls
            .iter()
            .any(|pull| pull.closes(issue.number) && (!pull.is_fork || self.trusts(&pull.item)))
    }

    /// Nothing when that has been said already.
    pub(super) fn say_once(
        &self,
        item: &Item,
        marker: &Marker,
        text: &str,
        why: &str,
    ) -> Option<Step> {
        let is_said = self.trusted_comments(item).any(|it| marker.opens(it));
        (!is_said).then(|| {
            Step::new(
                Change::Comment { number: item.number, body: format!("{marker}\n{text}") },
                why,
            )
        })
    }

    /// Takes a change in, so that later rules see it without reading GitHub again. `number` is the one that it got.
    pub(super) fn apply(&mut self, change: &Change, number: u32) {
        let author = Some(self.viewer.clone());
        if let Change::OpenIssue { title, body, labels } = change.clone() {
            return self.issues.push(Item {
                number,
                title,
                body,
                labels,
                author,
                ..Item::default()
            });
        }
        let mut items =
            self.issues.iter_mut().chain(self.pulls.iter_mut().map(|pull| &mut pull.item));
        let Some(item) = items.find(|item| item.number == number) else { return };
        match change {
            Change::Comment { body, .. } => {
                item.comments.push(Comment { author, body: body.clone() })
            }
            Change::AddLabel { label, .. } | Change::RemoveLabel { label, .. } => {
                let is_addition = matches!(change, Change::AddLabel { .. });
                item.labels.retain(|it| it.to_lowercase() != label.to_lowercase());
                item.labels.extend(is_addition.then(|| label.clone()));
                item.label_changes.push(LabelChange {
                    label: label.clone(),
                    is_addition,
                    at: self.now,
                });
            }
            _ => {}
        }
    }
}

/// One, and one more for each time that the label was taken off.
pub(super) fn round(item: &Item, label: &str) -> usize {
    1 + item.changes_of(label).filter(|it| !it.is_addition).count()
}

/// Nothing when the item is as it should be.
pub(super) fn set_label(item: &Item, label: String, is_wanted: bool, why: &str) -> Option<Step> {
    let number = item.number;
    let change = match (item.has(&label), is_wanted) {
        (false, true) => Change::AddLabel { number, label },
        (true, false) => Change::RemoveLabel { number, label },
        _ => return None,
    };
    Some(Step::new(change, why))
}
