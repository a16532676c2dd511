//! What a lane's command says of its work, whether that holds, and what is posted about it.

use std::{fmt, process::ExitStatus};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::unit::Unit;
use crate::{
    documents::{Document, text::fenced},
    error::Result,
    lanes::{
        Delivery, LaneId, Lanes, Snapshot, Step,
        marker::Marker,
        snapshot::{round, set_label},
    },
    services::{
        issues::{Change, Item, Pull},
        secret,
    },
};

/// Two of these, and the fences around them, stay within the 65,536 characters of a comment.
const MOST_CHARACTERS: usize = 10_000;

/// What a lane's command writes to the file that `LEXOPS_LANE_RESULT` names.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct WorkResult {
    pub(crate) outcome: Outcome,
    /// It is posted as text.
    #[serde(default)]
    pub(crate) summary: String,
    /// With `needs-owner`: what a person must do, in order.
    #[serde(default)]
    pub(crate) actions: Vec<String>,
}

impl Document for WorkResult {
    const NAME: &str = "lane's result";
    const SCHEMAS: &[&str] = &[];
    const EDITED: bool = true;
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Outcome {
    /// Of a build or a fix.
    Done,
    /// Of an audit.
    Pass,
    /// Of an audit.
    Blocked,
    NeedsOwner,
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&crate::documents::text::word(self))
    }
}

pub(super) struct Ending {
    result: WorkResult,
    /// Why the result does not count, if it does not.
    fault: Option<String>,
}

impl Ending {
    /// `ended` is the exit status, or the minutes after which the command was killed.
    pub(super) fn of(
        log: &str,
        ended: Result<ExitStatus, u32>,
        result: Option<Result<WorkResult>>,
    ) -> Self {
        let fault = match (ended, &result) {
            (Err(minutes), _) => {
                Some(format!("its command was killed at its limit of {minutes} min"))
            }
            (Ok(status), _) if !status.success() => {
                Some(format!("its command ended with {status}"))
            }
            (_, None) => Some("its command wrote no result".to_owned()),
            (_, Some(Err(_))) => Some("its command's result cannot be read".to_owned()),
            _ => None,
        };
        let unsaid =
            |summary| WorkResult { outcome: Outcome::NeedsOwner, summary, actions: Vec::new() };
        let mut result = result.map_or(unsaid(String::new()), |it| {
            it.unwrap_or_else(|error| unsaid(error.to_string()))
        });
        if result.actions.is_empty() {
            result.actions.push(format!("Read {log} on the runner, and mend the cause."));
        }
        Self { result, fault }
    }

    pub(super) fn foreign_branch(lane: &LaneId) -> Self {
        let actions = vec![format!("Mend it by hand, or move it to a branch of the lane {lane}.")];
        let result = WorkResult { outcome: Outcome::NeedsOwner, summary: String::new(), actions };
        Self { result, fault: Some("it may not push to this branch".to_owned()) }
    }

    /// An earlier run was killed between its comment and its label.
    pub(super) fn cut_short() -> Self {
        let result = WorkResult {
            outcome: Outcome::NeedsOwner,
            summary: String::new(),
            actions: Vec::new(),
        };
        Self { result, fault: None }
    }
}

impl Snapshot<'_> {
    fn escalation<'l>(&self, lane: &'l LaneId, item: &Item) -> Marker<'l> {
        Marker::Escalation { lane, round: round(item, &self.settings.labels.needs_owner) }
    }

    pub(super) fn has_begun_escalation(&self, lane: &LaneId, item: &Item) -> bool {
        self.trusted_comments(item).any(|comment| self.escalation(lane, item).opens(comment))
    }
}

impl Lanes<'_> {
    /// Gives the outcome that counts, why a person is needed if one is, and what is to be written.
    pub(super) async fn conclude(
        &self,
        snapshot: &Snapshot<'_>,
        lane: &LaneId,
        unit: Unit<'_>,
        Ending { result, fault }: Ending,
    ) -> Result<(Outcome, Option<String>, Vec<Step>)> {
        let (item, labels, summary) =
            (unit.item(), &self.settings.labels, self.quoted(&result.summary));
        let delivers_artifact = self.settings.lane[lane].delivers == Delivery::Artifact;
        let steps = match (fault, unit, result.outcome) {
            (Some(fault), ..) => Err(fault),
            (_, _, Outcome::NeedsOwner) => Err("it needs a person".to_owned()),
            (_, Unit::Audit(Pull { head, .. }), verdict @ (Outcome::Pass | Outcome::Blocked)) => {
                let marker = Marker::Audit { lane, head, passes: verdict == Outcome::Pass };
                let text =
                    format!("The audit of `{lane}` says **{verdict}** for {head}.\n\n{summary}");
                Ok(Vec::from_iter(snapshot.say_once(item, &marker, &text, "the verdict")))
            }
            (_, Unit::Build(_), Outcome::Done) if delivers_artifact => {
                let marker =
                    Marker::Delivered { lane, round: round(item, &labels.dispatched(lane)) };
                let comment = snapshot.say_once(
                    item,
                    &marker,
                    &format!("The lane `{lane}` has delivered this.\n\n{summary}"),
                    "the summary",
                );
                let close =
                    Step::new(Change::CloseIssue { number: item.number }, "it was delivered");
                Ok(comment.into_iter().chain([close]).collect())
            }
            (_, Unit::Build(_) | Unit::Fix(_), Outcome::Done) => {
                self.shortfall(unit).await?.map_or(Ok(Vec::new()), Err)
            }
            (_, _, outcome) => Err(format!("`{outcome}` is no outcome of this {}", unit.name())),
        };
        let reason = match steps {
            Ok(steps) => return Ok((result.outcome, None, steps)),
            Err(reason) => reason,
        };

        let last = format!("Remove the label {}.", labels.needs_owner);
        let actions = result
            .actions
            .iter()
            .take(50)
            .map(|it| format!("{:.1000}", Vec::from_iter(it.split_whitespace()).join(" ")));
        let list = String::from_iter(
            actions.chain([last]).zip(1..).map(|(action, at)| format!("{at}. {action}\n")),
        );
        let text = format!(
            "The lane `{lane}` has stopped this {}: {reason}. To go on:\n\n{}\n{summary}",
            unit.name(),
            self.quoted(&list)
        );
        let marker = snapshot.escalation(lane, item);
        let comment = snapshot.say_once(item, &marker, &text, &reason);
        let steps =
            comment.into_iter().chain(set_label(item, labels.needs_owner.clone(), true, &reason));
        Ok((Outcome::NeedsOwner, Some(reason), steps.collect()))
    }

    /// Why `done` is not believed, if it is not. GitHub links a pull request to its issue a little late.
    async fn shortfall(&self, unit: Unit<'_>) -> Result<Option<String>> {
        let number = unit.item().number;
        let look = || async {
            let mut own = self.tracker.pulls().await?.into_iter().filter(|it| !it.is_fork);
            let is_done = match unit {
                // One that was merged or closed meanwhile needs nothing more.
                Unit::Fix(before) => {
                    own.all(|it| it.item.number != number || it.head != before.head)
                }
                _ => {
                    own.any(|it| it.closes(number))
                        || !self.tracker.closed_among(&[number]).await?.is_empty()
                }
            };
            Ok(is_done.then_some(()))
        };
        let wanted = if let Unit::Fix(_) = unit {
            "a new head"
        } else {
            "a pull request that closes the issue"
        };
        let found = self.tracker.retry.briefly().until_visible(wanted, look).await?;
        Ok(found.is_none().then(|| format!("its command said `done` without {wanted}")))
    }

    /// A command's words, as text that is no markup, shows no secret or path, and calls nobody.
    fn quoted(&self, text: &str) -> String {
        let text =
            secret::hide_paths(&secret::redact_lookalikes(&secret::redact(text)), &self.root);
        // An agent that waits for its name may not care that this is a block of code.
        let text = format!("{:.MOST_CHARACTERS$}", text.trim()).replace('@', "@\u{2060}");
        if text.is_empty() { text } else { fenced(&format!("{text}\n")) }
    }
}
