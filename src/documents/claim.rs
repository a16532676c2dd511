//! The publication claim: who works on a release, and which bytes it will have.

use std::{collections::BTreeMap, fmt};

use base64::{Engine, engine::general_purpose::STANDARD};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error as _};
use serde_json::Value;

use super::{
    AssetName, Commit, Document, DocumentError, Measure, Repository, Tag, lex::LegacyClaim,
};
use crate::error::{Code, Context, Error, Result};

/// The name of every claim starts with this.
pub(crate) const PREFIX: &str = "publication-runs/";

constant!(pub(crate) ClaimSchema = "lexops-publication-run/1");

/// The one blob through which runs agree on a release. Every change is a compare-and-swap.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Claim {
    pub(crate) schema: ClaimSchema,
    pub(crate) repository: Repository,
    pub(crate) tag: Tag,
    pub(crate) state: State,
    /// Drawn anew for each attempt at the release. It is part of every effect key, and so of the
    /// draft's marker.
    pub(crate) seal_id: String,
    /// Null when nobody is working.
    pub(crate) holder: Option<Holder>,
    /// The release's bytes and listing, from `sealed` until it is done or its drafts are deleted.
    pub(crate) sealed: Option<Sealed>,
    /// The draft that will be published, from `drafted` on. A bucket has no drafts.
    pub(crate) draft_id: Option<u64>,
    /// Assets that some holder has decided to delete. Each holder deletes them all.
    #[serde(rename = "doomed_assets")]
    pub(crate) assets_to_delete: Vec<u64>,
    /// The host has said that this tag can never be published again.
    pub(crate) tag_spent: bool,
    /// The run of Lex's former scripts whose claim this one replaced.
    pub(crate) replaced_run: Option<String>,
    /// Why the last run was refused, until another takes the claim.
    #[serde(default)]
    pub(crate) stopped: Option<Stop>,
}

impl Claim {
    /// What an unfinished attempt has sealed.
    pub(crate) fn live_seal(&self) -> Option<&Sealed> {
        self.sealed.as_ref().filter(|_| self.state != State::Abandoned)
    }
}

/// An error, kept for `lexops status`. Nothing else depends on it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Stop {
    pub(crate) code: String,
    /// Its first line, since the others may be a hook's output.
    pub(crate) message: String,
}

impl Stop {
    pub(crate) fn cause(&self) -> Option<Code> {
        Code::parse(&self.code)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum State {
    /// Nothing is decided yet.
    Claimed,
    /// The release's bytes are decided.
    Sealed,
    /// One draft is pinned by its id.
    Drafted,
    /// The release may have been made public.
    Publishing,
    /// The release is public and the pointer has reached it.
    Done,
    /// A person gave this attempt up.
    Abandoned,
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Holder {
    /// Random, and new for each run.
    pub(crate) id: String,
    /// The run's name, for people.
    pub(crate) name: String,
    #[schemars(with = "String")]
    pub(crate) expires_at: Timestamp,
    /// How long one renewal lasts. A claim that stays unchanged for this long is free, whatever
    /// its holder's clock wrote as the expiry.
    pub(crate) lease_seconds: u32,
}

impl Holder {
    /// An expiry far ahead was written by a clock that is wrong, or is read by one.
    pub(crate) fn looks_alive(&self, now: Timestamp) -> bool {
        let left = self.expires_at.duration_since(now);
        left.is_positive() && left.as_secs() <= 2 * i64::from(self.lease_seconds)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Sealed {
    pub(crate) listing: Listing,
    pub(crate) contents: Contents,
}

/// How a release appears at its host.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Listing {
    pub(crate) target: Commit,
    pub(crate) title: String,
    pub(crate) notes: String,
    pub(crate) prerelease: bool,
    pub(crate) latest: bool,
    /// Shown as the release's target in place of the commit. The tag still decides.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) branch: Option<String>,
}

impl Listing {
    pub(crate) fn shown_target(&self) -> &str {
        self.branch.as_deref().unwrap_or(self.target.as_str())
    }
}

/// The assets of a release: every one by size and digest, and the signed documents in full.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Contents {
    pub(crate) assets: BTreeMap<AssetName, Measure>,
    /// In base64.
    #[schemars(with = "BTreeMap<AssetName, String>")]
    pub(crate) documents: BTreeMap<AssetName, Base64>,
}

impl Contents {
    pub(crate) fn add_document(&mut self, name: AssetName, bytes: Vec<u8>) -> Measure {
        let measure = Measure::of(&bytes);
        self.assets.insert(name.clone(), measure);
        self.documents.insert(name, Base64(bytes));
        measure
    }

    /// The largest transfer decides when the work ends, so it starts first.
    pub(crate) fn largest_first(&self) -> Vec<(&AssetName, Measure)> {
        let mut assets = Vec::from_iter(self.assets.iter().map(|(name, it)| (name, *it)));
        assets.sort_by_key(|(_, measure)| std::cmp::Reverse(measure.size));
        assets
    }

    pub(crate) fn document(&self, name: &AssetName) -> Option<&[u8]> {
        self.documents.get(name).map(|bytes| bytes.0.as_slice())
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Base64(pub(crate) Vec<u8>);

impl Serialize for Base64 {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&STANDARD.encode(&self.0))
    }
}

impl<'de> Deserialize<'de> for Base64 {
    fn deserialize<D: Deserializer<'de>>(parser: D) -> Result<Self, D::Error> {
        STANDARD.decode(String::deserialize(parser)?).map(Self).map_err(D::Error::custom)
    }
}

/// What a run finds under the name of a claim.
pub(crate) enum ClaimRecord {
    Readable(Box<Claim>),
    /// No run can be holding it, so `abandon` may replace it.
    Damaged(Error),
    /// A later lexops wrote it, and may be holding it.
    TooNew(Error),
    /// Another program wrote it, and may be holding it.
    Foreign(LegacyClaim),
}

impl ClaimRecord {
    pub(crate) fn parse(name: &str, bytes: &[u8]) -> Self {
        let error = match StoredClaim::parse(bytes).about(name) {
            Ok(StoredClaim::Current(claim)) => return Self::Readable(claim),
            Ok(StoredClaim::Legacy(claim)) => return Self::Foreign(claim),
            Err(error) => error,
        };
        let value: Value = serde_json::from_slice(bytes).unwrap_or_default();
        match value["schema"].as_str().and_then(|it| it.strip_prefix("lexops-publication-run/")) {
            None | Some("1") => Self::Damaged(error),
            Some(_) => Self::TooNew(error.with_hint("a later lexops wrote it, so upgrade lexops")),
        }
    }
}

/// The formats of a claim.
#[derive(Clone, Debug)]
pub(crate) enum StoredClaim {
    Current(Box<Claim>),
    Legacy(LegacyClaim),
}

impl<'de> Deserialize<'de> for StoredClaim {
    fn deserialize<D: Deserializer<'de>>(parser: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(parser)?;
        match value["schema"] == LegacyClaim::SCHEMA {
            true => {
                LegacyClaim::read(&value).map(Self::Legacy).ok_or(D::Error::missing_field("run_id"))
            }
            false => serde_json::from_value(value).map(Self::Current).map_err(D::Error::custom),
        }
    }
}

impl Document for StoredClaim {
    const NAME: &str = "publication claim";
    const SCHEMAS: &[&str] = &["lexops-publication-run/1", LegacyClaim::SCHEMA];
    const LIMIT: u64 = 8 << 20;

    fn validate(&self) -> Result<()> {
        let Self::Current(claim) = self else { return Ok(()) };
        let missing = match claim.state {
            State::Sealed | State::Drafted | State::Publishing if claim.sealed.is_none() => {
                "sealed"
            }
            State::Drafted if claim.draft_id.is_none() => "draft_id",
            _ => return Ok(()),
        };
        Err(DocumentError::invalid(missing, format!("is required in the state `{}`", claim.state))
            .into())
    }
}
