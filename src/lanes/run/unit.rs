//! Choosing a unit of work, and putting it into words.

use crate::{
    lanes::{Audit, Delivery, LaneId, Snapshot, marker::Marker, queue::Skip},
    services::issues::{Item, Pull},
};

#[derive(Clone, Copy)]
pub(in crate::lanes) enum Unit<'a> {
    Fix(&'a Pull),
    Audit(&'a Pull),
    Build(&'a Item),
}

impl<'a> Unit<'a> {
    pub(in crate::lanes) fn name(self) -> &'static str {
        match self {
            Self::Fix(_) => "fix",
            Self::Audit(_) => "audit",
            Self::Build(_) => "build",
        }
    }

    pub(in crate::lanes) fn item(self) -> &'a Item {
        match self {
            Self::Fix(pull) | Self::Audit(pull) => &pull.item,
            Self::Build(issue) => issue,
        }
    }
}

impl Snapshot<'_> {
    pub(in crate::lanes) fn next_unit(
        &self,
        lane: &LaneId,
        takes_audits: bool,
    ) -> Option<Unit<'_>> {
        let pulls = || {
            self.own_pulls().map(|pull| (pull, self.review(pull))).filter(|(_, it)| !it.is_owners)
        };
        let fix = pulls().find(|(_, it)| {
            it.builders == std::slice::from_ref(lane) && !it.with(Audit::Blocked).is_empty()
        });
        let audit =
            pulls().find(|(_, it)| takes_audits && it.audits.get(lane) == Some(&Audit::Needed));
        let is_due = |issue: &&Item| {
            self.is_dispatched(issue, lane) && self.skips(issue).all(|it| it == Skip::Dispatched)
        };
        let pull = fix.map(|it| Unit::Fix(it.0)).or(audit.map(|it| Unit::Audit(it.0)));
        pull.or_else(|| self.candidates(lane).find(is_due).map(Unit::Build))
    }

    /// For a command that is a script, and reads no prose.
    pub(super) fn variables(&self, lane: &LaneId, unit: Unit) -> Vec<(&'static str, String)> {
        let mut variables = vec![
            ("LEXOPS_LANE", lane.to_string()),
            ("LEXOPS_LANE_REPO", self.repository.to_string()),
            ("LEXOPS_LANE_UNIT", unit.name().to_owned()),
            ("LEXOPS_LANE_NUMBER", unit.item().number.to_string()),
        ];
        let ticket = Marker::ticket_of(&unit.item().body).filter(|_| self.trusts(unit.item()));
        variables.push(("LEXOPS_LANE_TICKET", ticket.map(|id| id.to_string()).unwrap_or_default()));
        variables
    }

    pub(super) fn prompt(&self, lane: &LaneId, unit: Unit, document: &str) -> String {
        let (number, repository) = (unit.item().number, &self.repository);
        let (task, outcomes) = match unit {
            Unit::Build(_) if self.settings.lane[lane].delivers == Delivery::Artifact => {
                (format!("Deliver what the issue #{number} asks for. Push nothing."), "`done`")
            }
            Unit::Build(_) => {
                let prefix = &self.settings.prefixes(lane)[0];
                let task = format!(
                    "Build the issue #{number} on a new branch under `{prefix}`. Open a pull request whose body says `Closes #{number}`."
                );
                (task, "`done`")
            }
            Unit::Fix(Pull { head, .. }) => (
                format!(
                    "An audit has blocked the pull request #{number} at {head}. Its branch is checked out. Mend that, and push."
                ),
                "`done`",
            ),
            Unit::Audit(Pull { head, .. }) => (
                format!(
                    "Audit the pull request #{number} at {head}, which is checked out. Push nothing."
                ),
                "`pass`, `blocked`",
            ),
        };
        let mut parts = vec![
            format!("{}\n", document.trim()),
            format!(
                "# This unit of work\n\nThe repository is {repository}. {task}\n\nLast of all, write \
                 `{{\"outcome\": \"…\", \"summary\": \"…\", \"actions\": []}}` to the file that `LEXOPS_LANE_RESULT` names. The outcome is \
                 {outcomes} or `needs-owner`. With `needs-owner`, `actions` lists what a person must do.\n"
            ),
        ];
        match unit {
            Unit::Build(issue) => parts.push(self.account_of("Issue", issue)),
            Unit::Fix(pull) | Unit::Audit(pull) => {
                let issues = self.issues.iter().filter(|issue| pull.closes(issue.number));
                parts.extend(issues.map(|issue| self.account_of("Issue", issue)));
                parts.push(self.account_of("Pull request", &pull.item));
            }
        }
        parts.join("\n")
    }
}
