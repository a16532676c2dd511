//! The hidden first line by which an issue or a comment says what it is. Only a trusted author's counts.

use std::fmt;

use super::LaneId;
use crate::documents::{Commit, PublisherId, Sha256};

const START: &str = "<!-- lexops:";

pub(super) enum Marker<'a> {
    Ticket(Sha256),
    Failure(&'a PublisherId),
    Dispatch { lane: &'a LaneId, round: usize },
    WorkOrderRequest,
    Audit { lane: &'a LaneId, head: &'a Commit, passes: bool },
    FixRound { auditor: &'a LaneId, head: &'a Commit },
    Escalation { lane: &'a LaneId, round: usize },
    Delivered { lane: &'a LaneId, round: usize },
}

impl Marker<'_> {
    pub(super) fn opens(&self, text: &str) -> bool {
        text.trim_start().starts_with(&self.to_string())
    }

    /// The ticket that an issue was filed for.
    pub(super) fn ticket_of(body: &str) -> Option<Sha256> {
        body.trim_start()
            .strip_prefix(START)?
            .strip_prefix("ticket:")?
            .split_once(" -->")?
            .0
            .parse()
            .ok()
    }

    /// Whether a comment only keeps the books. Some of those quote a hook, and so perhaps a publisher.
    pub(super) fn is_bookkeeping(text: &str) -> bool {
        let kind = text.trim_start().strip_prefix(START).unwrap_or_default();
        ["dispatch:", "work-order-request", "fix-round:", "escalation:", "delivered:"]
            .iter()
            .any(|it| kind.starts_with(it))
    }
}

impl fmt::Display for Marker<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = match self {
            Self::Ticket(id) => format!("ticket:{id}"),
            Self::Failure(publisher) => format!("failure:{publisher}"),
            Self::Dispatch { lane, round } => format!("dispatch:{lane}:{round}"),
            Self::WorkOrderRequest => "work-order-request".to_owned(),
            Self::Audit { lane, head, passes } => {
                format!("audit:{lane}:{head}:{}", if *passes { "pass" } else { "blocked" })
            }
            Self::FixRound { auditor, head } => format!("fix-round:{auditor}:{head}"),
            Self::Escalation { lane, round } => format!("escalation:{lane}:{round}"),
            Self::Delivered { lane, round } => format!("delivered:{lane}:{round}"),
        };
        write!(f, "{START}{name} -->")
    }
}
