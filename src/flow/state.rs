//! What a run remembers: its position, its approvals and its work. It is one file, replaced whole.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    authority::{Grant, Grants},
    catalog::Digests,
    origin::Origin,
    predicate::Facets,
    values::Id,
    work_record::WorkRecord,
};
use crate::documents::{Document, Sha256, constant};

pub(super) const FOLDER: &str = ".lexops/state/flows";
/// Only a flow that never ends has more.
const KEPT_RECEIPTS: usize = 1024;
constant!(pub(super) StateSchema = "lexops-flow-run/1");

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct State {
    pub(super) schema: StateSchema,
    pub(crate) origin: Origin,
    pub(super) program: Sha256,
    /// Raised by each commit, each observed change and each new program.
    pub(crate) revision: u64,
    pub(crate) facets: Facets,
    pub(super) digests: Digests,
    /// The transition that may have had an effect, and has not committed.
    pub(super) started: Option<Id>,
    /// Set while `started` is not to be replayed. It says what a person can do about that.
    pub(super) uncertain: Option<String>,
    pub(super) grants: Grants,
    pub(super) work: Option<WorkRecord>,
    /// Oldest first.
    pub(crate) receipts: Vec<Receipt>,
}

/// One committed transition.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Receipt {
    pub(crate) transition: Id,
    /// The one that it made.
    pub(super) revision: u64,
    pub(super) program: Sha256,
    /// The facets that it changed.
    pub(super) facets: Facets,
    pub(super) authorities: Vec<Id>,
    /// Who approved this very transition.
    pub(super) human: Option<String>,
    pub(super) work_result: Option<Sha256>,
    pub(crate) digests: Digests,
    pub(super) at: Timestamp,
}

impl Document for State {
    const NAME: &str = "flow's state";
    const SCHEMAS: &[&str] = &["lexops-flow-run/1"];
    const LIMIT: u64 = 64 << 20;
}

impl State {
    pub(super) fn new(origin: Origin, program: Sha256) -> Self {
        Self {
            schema: Default::default(),
            origin,
            program,
            revision: 0,
            facets: Facets::new(),
            digests: Digests::new(),
            started: None,
            uncertain: None,
            grants: Grants::default(),
            work: None,
            receipts: Vec::new(),
        }
    }

    /// Those that are in force.
    pub(crate) fn grants(&self) -> Vec<&Grant> {
        self.grants.all().collect()
    }

    /// Work, and the approval of a transition, are for one revision.
    pub(super) fn advance(&mut self) {
        self.revision += 1;
        self.work = None;
        self.grants.withdraw_transition();
    }

    pub(super) fn record(&mut self, receipt: Receipt) {
        self.receipts.push(receipt);
        self.receipts.drain(..self.receipts.len().saturating_sub(KEPT_RECEIPTS));
    }
}
