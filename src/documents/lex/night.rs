//! What a nightly run leaves on the status branch, and what it says of itself while it runs.

use std::{collections::BTreeMap, fmt};

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use crate::documents::{Commit, CorpusManifest, Document, PublisherId, Sha256, Tag, Time, text};

constant!(pub(crate) TurnSchema = "lexops-turn/1");

/// The work that follows ingesting. Each has a record beside the publishers'.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Stage {
    Derive,
    Ticket,
    Dataset,
}

impl Stage {
    pub(crate) const ALL: [Self; 3] = [Self::Derive, Self::Ticket, Self::Dataset];

    /// What stands in its record's `publisher`.
    pub(crate) fn id(self) -> PublisherId {
        let name = match self {
            Self::Derive => "lex-articles",
            Self::Ticket => "lex-ticket",
            Self::Dataset => "lex-dataset",
        };
        name.parse().expect("it is an id")
    }
}

/// What came of one night's work for one publisher, or of one later stage: `status/<publisher>.json`.
///
/// This is version 1, which has no `schema` member.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Record {
    /// A publisher, or `lex-articles`, `lex-ticket` or `lex-dataset`.
    pub(crate) publisher: PublisherId,
    /// When the run began.
    pub(crate) run: Time,
    pub(crate) outcome: Outcome,
    /// Only in a publisher's record, and null when the works were not counted.
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub(crate) works: Option<Option<u64>>,
    /// What a migration committed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) corpus_commit: Option<Commit>,
    /// What a migration committed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) articles_commit: Option<Commit>,
    /// False when the corpus was only verified, as a forced run does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) polled: Option<bool>,
    /// The ticket that was written or reused.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) ticket_id: Option<Sha256>,
    /// Whose index is due, and why.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) queued: BTreeMap<PublisherId, String>,
    /// The dataset's release.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) tag: Option<Tag>,
    /// The records that say why this work was not done.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) blocked_by: Vec<PublisherId>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) warnings: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) failure: Option<Failure>,
}

/// Tells a member that is null from one that is absent.
fn present<'de, D: Deserializer<'de>>(parser: D) -> Result<Option<Option<u64>>, D::Error> {
    Option::deserialize(parser).map(Some)
}

/// Why the work failed.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Failure {
    /// A hook's name, or a step of lexops such as `clone` or `push`.
    pub(crate) step: String,
    /// As `error.code` on the command line.
    pub(crate) code: String,
    pub(crate) message: String,
    /// Null unless a hook exited by itself.
    pub(crate) exit_code: Option<i32>,
    /// The beginning and the end of what the hook printed, redacted.
    pub(crate) output: Option<String>,
}

impl Record {
    pub(crate) fn of_stage(stage: Stage, run: Time, outcome: Outcome) -> Self {
        Self { works: None, ..Self::of_publisher(&stage.id(), run, outcome) }
    }

    pub(crate) fn of_publisher(publisher: &PublisherId, run: Time, outcome: Outcome) -> Self {
        Self {
            publisher: publisher.clone(),
            run,
            outcome,
            works: Some(None),
            corpus_commit: None,
            articles_commit: None,
            polled: None,
            ticket_id: None,
            queued: BTreeMap::new(),
            tag: None,
            blocked_by: Vec::new(),
            warnings: Vec::new(),
            failure: None,
        }
    }

    pub(crate) fn blocked(stage: Stage, run: Time, blocked_by: Vec<PublisherId>) -> Self {
        Self { blocked_by, ..Self::of_stage(stage, run, Outcome::Blocked) }
    }

    pub(crate) fn path(publisher: &PublisherId) -> String {
        format!("status/{publisher}.json")
    }

    pub(crate) fn is_healthy(&self) -> bool {
        use Outcome::*;
        matches!(
            self.outcome,
            RanCommitted | RanNoChange | RanPublished | SkippedNoChange | FreshV4Committed
        )
    }
}

impl Document for Record {
    const NAME: &str = "status record";
    const SCHEMAS: &[&str] = &[];
    const LIMIT: u64 = 256 << 10;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Outcome {
    RanCommitted,
    RanNoChange,
    RanPublished,
    SkippedNoChange,
    FreshV4Committed,
    Blocked,
    Incomplete,
    Failed,
    FailedPrepare,
    FailedClone,
    FailedBaseIntegrity,
    FailedIngest,
    FailedIntegrity,
    FailedAnomaly,
    FailedPush,
    FailedDispatch,
    FailedReport,
    FailedProvenance,
    FailedNondeterminism,
    FailedSweep,
    FailedTicket,
    FailedBuild,
    FailedRelease,
    /// One that this version does not know. It never counts as a success.
    #[serde(untagged)]
    Other(String),
}

impl Outcome {
    /// Its own failure, and not one that held it back or cut it short.
    pub(crate) fn is_failure(&self) -> bool {
        self.to_string().starts_with("failed")
    }

    pub(crate) fn meaning(&self) -> &'static str {
        match self {
            Self::RanCommitted => "a change was committed",
            Self::RanNoChange => "nothing had changed",
            Self::RanPublished => "it was released",
            Self::SkippedNoChange => "nothing was due",
            Self::FreshV4Committed => "the migration rebuilt it",
            Self::Blocked => "an earlier failure held it back",
            Self::Incomplete => "the run ended before this was done",
            Self::Failed => "nothing was committed",
            Self::FailedPrepare => "the application could not be made ready",
            Self::FailedClone => "the repository could not be cloned",
            Self::FailedBaseIntegrity => "the committed corpus does not verify",
            Self::FailedIngest => "the ingest hook failed",
            Self::FailedIntegrity => "what was ingested does not verify",
            Self::FailedAnomaly => "over 5 % of the works would have been lost",
            Self::FailedPush => "the commit could not be pushed",
            Self::FailedDispatch => "its workflow could not be started",
            Self::FailedReport => "no usable record came from its workflow",
            Self::FailedProvenance => "generation.json is missing or invalid",
            Self::FailedNondeterminism => "the same inputs gave other files",
            Self::FailedSweep => "the age of an index could not be read",
            Self::FailedTicket => "the ticket was refused",
            Self::FailedBuild => "the dataset could not be built",
            Self::FailedRelease => "the dataset could not be released",
            Self::Other(_) => "this version of lexops does not know that outcome",
        }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&text::word(self))
    }
}

/// One line of `status/kpi.jsonl`. Only a run that reached its end adds one.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Kpi {
    pub(crate) run: Time,
    pub(crate) corpus: CorpusCounts,
    pub(crate) articles: ArticleCounts,
}

impl Kpi {
    pub(crate) const PATH: &str = "status/kpi.jsonl";
}

impl Document for Kpi {
    const NAME: &str = "KPI line";
    const SCHEMAS: &[&str] = &[];
}

/// What a corpus manifest of any version says of its size.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct CorpusCounts {
    pub(crate) works: u64,
    pub(crate) versions: u64,
}

impl Document for CorpusCounts {
    const NAME: &str = CorpusManifest::NAME;
    const SCHEMAS: &[&str] = &[];
    const LIMIT: u64 = CorpusManifest::LIMIT;
}

/// The sums of the articles' catalog.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub(crate) struct ArticleCounts {
    pub(crate) works: u64,
    pub(crate) derived_versions: u64,
    pub(crate) anchors: u64,
}

/// Who runs the fleet now. A turn that outlives its holder tells the next one what was cut short.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Turn {
    pub(crate) schema: TurnSchema,
    /// Random, and new for each run.
    pub(crate) id: String,
    /// The run, for people.
    pub(crate) holder: String,
    /// The folder that it runs in. No two runs are ever alive in the same one.
    pub(crate) seat: Sha256,
    /// By the holder's clock.
    pub(crate) expires_at: Time,
    /// Null before a night has begun, and during a migration.
    pub(crate) night: Option<Night>,
}

/// A night that is not yet on the status branch.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Night {
    pub(crate) run: Time,
    /// Null unless its ingests run elsewhere, and `fleet collect` goes on with it.
    pub(crate) fan_out: Option<FanOut>,
    /// Of the work that has ended so far.
    pub(crate) records: Vec<Record>,
}

/// How a night's ingests were handed out.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub(crate) struct FanOut {
    pub(crate) code_commit: Commit,
    /// No workflow was started, so the records will come as files.
    pub(crate) by_hand: bool,
}

impl Document for Turn {
    const NAME: &str = "turn";
    const SCHEMAS: &[&str] = &["lexops-turn/1"];
    const LIMIT: u64 = 16 << 20;
}
