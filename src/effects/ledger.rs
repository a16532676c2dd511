//! The ledger's store. Each call is one transaction, and a refused call changes nothing.

use std::{path::PathBuf, sync::Arc, time::Duration};

use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, Params, Row, params, types::FromSqlError};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{
    EffectError, Identity, OperationId,
    record::{Descriptor, EffectClaim, Entry, Intent, Policy, State},
};
use crate::{
    documents::{Canonical, Sha256},
    error::Result,
    services::{
        Secret,
        database::{Database, parsed},
    },
    system::{Access, Clock},
};

const MIGRATIONS: &[&str] = &["
    CREATE TABLE effect_intents(
        operation_id TEXT PRIMARY KEY, workflow_id TEXT NOT NULL, effect_key TEXT NOT NULL,
        adapter_id TEXT NOT NULL, input_hash TEXT NOT NULL, input_json TEXT NOT NULL,
        policy TEXT NOT NULL, unsafe_authorized INTEGER NOT NULL, created_at TEXT NOT NULL,
        state TEXT NOT NULL DEFAULT 'pending', attempts INTEGER NOT NULL DEFAULT 0,
        claim_token TEXT, claim_expires_at TEXT, error_json TEXT, updated_at TEXT NOT NULL);
    CREATE TABLE effect_claim_tokens(
        claim_token TEXT PRIMARY KEY, operation_id TEXT NOT NULL REFERENCES effect_intents,
        issued_at TEXT NOT NULL);
    CREATE TABLE effect_receipts(
        operation_id TEXT PRIMARY KEY REFERENCES effect_intents, adapter_receipt_id TEXT NOT NULL,
        receipt_json TEXT NOT NULL, receipt_hash TEXT NOT NULL, sensitive INTEGER NOT NULL,
        completed_at TEXT NOT NULL, claim_token TEXT NOT NULL REFERENCES effect_claim_tokens);
"];

const ENTRIES: &str = "
    SELECT i.*, r.adapter_receipt_id, r.receipt_hash, r.sensitive, r.completed_at
    FROM effect_intents i LEFT JOIN effect_receipts r USING (operation_id)";

const TOKEN_BYTES: usize = 24;
const TOKEN_DRAWS: usize = 8;

#[derive(Clone)]
pub(crate) struct Ledger {
    database: Database,
    clock: Arc<dyn Clock>,
}

impl Ledger {
    pub(crate) fn new(path: PathBuf, clock: Arc<dyn Clock>) -> Self {
        Self { database: Database::new(path, MIGRATIONS, Access::OwnerOnly), clock }
    }

    #[cfg(test)]
    pub(crate) fn in_memory(clock: Arc<dyn Clock>) -> Self {
        Self { database: Database::in_memory(MIGRATIONS), clock }
    }

    /// Checks the policy, derives the identity and records the intent.
    pub(super) fn prepare(
        &self,
        identity: Identity,
        input: &Canonical,
        policy: Policy,
        allow_unsafe: bool,
    ) -> Result<Entry> {
        let unsafe_authorized = allow_unsafe && policy == Policy::Unsafe;
        let intent =
            Intent { identity, input_json: input.as_str().to_owned(), policy, unsafe_authorized };
        require_runnable(&intent)?;
        self.ensure_intent(&intent)
    }

    /// Records an intent, unless it is there. Its hash and its id are computed again, however
    /// well-formed they look.
    pub(super) fn ensure_intent(&self, intent: &Intent) -> Result<Entry> {
        let input = Canonical::parse(&intent.input_json)?;
        let intent = Intent { input_json: input.as_str().to_owned(), ..intent.clone() };
        let Identity { operation_id, workflow_id, effect_key, adapter_id, input_hash } =
            &intent.identity;
        let mismatch = || EffectError::Identity(operation_id.clone()).into();
        if Identity::derive(workflow_id, effect_key, adapter_id, &input)? != intent.identity {
            return Err(mismatch());
        }
        self.database.write(|db| {
            execute(
                db,
                "INSERT OR IGNORE INTO effect_intents(
                     operation_id, workflow_id, effect_key, adapter_id, input_hash, input_json, policy,
                     unsafe_authorized, created_at, updated_at)
                 VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?9)",
                params![
                    operation_id.0, workflow_id, effect_key, adapter_id, input_hash.to_string(), intent.input_json,
                    intent.policy.to_string(), intent.unsafe_authorized, self.now()
                ],
            )?;
            Some(find(db, operation_id)?).filter(|stored| stored.intent == intent).ok_or_else(mismatch)
        })
    }

    /// Nothing when the effect is final, held by another worker, or barred by its policy.
    pub(super) fn claim(&self, id: &OperationId, ttl: Duration) -> Result<Option<EffectClaim>> {
        self.database.write(|db| {
            let expires_at = self.expiry(ttl)?;
            let entry = find(db, id)?;
            let is_free = match (entry.state, entry.intent.policy) {
                (State::Pending, Policy::Idempotent | Policy::Unsafe) => true,
                (State::Claimed, Policy::Idempotent) => self.has_expired(&entry),
                _ => false,
            };
            if !is_free {
                return Ok(None);
            }
            let token = self.issue_token(db, id)?;
            execute(
                db,
                "UPDATE effect_intents SET state = 'claimed', attempts = attempts + 1, claim_token = ?,
                     claim_expires_at = ?, updated_at = ? WHERE operation_id = ?",
                [&token, &expires_at, &self.now(), &id.0],
            )?;
            Ok(Some(EffectClaim { operation_id: id.clone(), token: Secret::local(token) }))
        })
    }

    /// Draws a token that has never been issued, for any effect, so that no old holder can have it.
    fn issue_token(&self, db: &Connection, id: &OperationId) -> Result<String> {
        for _ in 0..TOKEN_DRAWS {
            let token = self.clock.random_hex(TOKEN_BYTES);
            if execute(
                db,
                "INSERT OR IGNORE INTO effect_claim_tokens VALUES (?, ?, ?)",
                [&token, &id.0, &self.now()],
            )? == 1
            {
                return Ok(token);
            }
        }
        Err(EffectError::TokensExhausted.into())
    }

    pub(super) fn renew(&self, claim: &EffectClaim, ttl: Duration) -> Result<()> {
        self.database.write(|db| {
            self.live(db, claim)?;
            let update = "UPDATE effect_intents SET claim_expires_at = ?, updated_at = ? WHERE operation_id = ?";
            Ok(execute(db, update, [&self.expiry(ttl)?, &self.now(), &claim.operation_id.0]).map(drop)?)
        })
    }

    /// Stores the receipt and the state together. It refuses a receipt that has a repeated key or
    /// names another effect, and an effect that was never allowed to run.
    pub(super) fn complete(
        &self,
        claim: &EffectClaim,
        receipt: &str,
        sensitive: bool,
    ) -> Result<()> {
        let id = &claim.operation_id;
        let receipt = Canonical::parse(receipt)?;
        if !receipt.value().is_object()
            || receipt.value().get("operation_id").is_some_and(|named| *named != id.0)
        {
            return Err(EffectError::Receipt(id.clone()).into());
        }
        let hash = receipt.digest().to_string();
        let receipt_id = receipt.value()["adapter_receipt_id"].as_str().unwrap_or(&hash);
        self.database.write(|db| {
            require_runnable(&self.live(db, claim)?.intent)?;
            let row = params![
                id.0,
                receipt_id,
                receipt.as_str(),
                hash,
                sensitive,
                self.now(),
                claim.token.expose()
            ];
            execute(db, "INSERT INTO effect_receipts VALUES (?, ?, ?, ?, ?, ?, ?)", row)?;
            self.finish(db, id, State::Completed, None)
        })
    }

    pub(super) fn fail(&self, claim: &EffectClaim, error: &str) -> Result<()> {
        let error = Canonical::parse(error)?;
        self.database.write(|db| {
            self.live(db, claim)?;
            self.finish(db, &claim.operation_id, State::Failed, Some(error.as_str()))
        })
    }

    fn finish(
        &self,
        db: &Connection,
        id: &OperationId,
        state: State,
        error: Option<&str>,
    ) -> Result<()> {
        let update = "UPDATE effect_intents SET state = ?, error_json = ?, claim_expires_at = NULL, updated_at = ?
                      WHERE operation_id = ?";
        Ok(execute(db, update, params![state.to_string(), error, self.now(), id.0]).map(drop)?)
    }

    /// The stored row, if `claim` is live on it.
    pub(super) fn owned(&self, claim: &EffectClaim) -> Result<Entry> {
        self.database.read(|db| self.live(db, claim))
    }

    /// A claim that has expired may be taken by another worker, which replaces its token. Until
    /// then it stands, so that a run which was only paused goes on.
    fn live(&self, db: &Connection, claim: &EffectClaim) -> Result<Entry> {
        let entry = find(db, &claim.operation_id)?;
        let is_ours = entry.claim_token_sha256 == Some(Sha256::of(claim.token.expose().as_bytes()));
        if entry.state == State::Claimed && is_ours {
            return Ok(entry);
        }
        Err(EffectError::NotLive(claim.operation_id.clone()).into())
    }

    /// The instant of expiry counts as expired. A clock that is set back ends a claim as one that
    /// goes forward does, or else a dead run's claim would last until the clock had caught up.
    pub(super) fn has_expired(&self, entry: &Entry) -> bool {
        let since = |time: Timestamp| time.duration_since(entry.updated_at);
        entry.claim_expires_at.is_none_or(|expiry| since(self.clock.now()).abs() >= since(expiry))
    }

    /// The only way to read a receipt, sensitive or not.
    pub(crate) fn payload(&self, id: &OperationId) -> Result<Option<Value>> {
        let query = "SELECT receipt_json FROM effect_receipts WHERE operation_id = ?";
        self.database.read(|db| {
            Ok(db.query_row(query, [&id.0], |row| parsed(row, "receipt_json")).optional()?)
        })
    }

    pub(super) fn entry(&self, id: &OperationId) -> Result<Entry> {
        self.database.read(|db| find(db, id))
    }

    /// Every intent, runnable or not, oldest first.
    pub(crate) fn inventory(&self) -> Result<Vec<Entry>> {
        self.database.read(|db| {
            Ok(db
                .prepare(&format!("{ENTRIES} ORDER BY i.rowid"))?
                .query_map([], entry)?
                .collect::<Result<_, _>>()?)
        })
    }

    /// The one effect whose id starts with `prefix`.
    pub(crate) fn search(&self, prefix: &str) -> Result<Entry> {
        let mut found = self.inventory()?;
        found.retain(|entry| entry.intent.id().0.starts_with(prefix));
        match <[Entry; 1]>::try_from(found) {
            Ok([entry]) => Ok(entry),
            Err(found) if found.is_empty() => {
                Err(EffectError::Unknown(format!("`{prefix}`")).into())
            }
            Err(_) => {
                Err(EffectError::Unknown(format!("that alone starts with `{prefix}`")).into())
            }
        }
    }

    fn now(&self) -> String {
        self.clock.now().to_string()
    }

    fn expiry(&self, ttl: Duration) -> Result<String, EffectError> {
        if ttl.is_zero() { Err(EffectError::NoTime) } else { Ok(self.clock.after(ttl).to_string()) }
    }
}

pub(super) fn require_runnable(intent: &Intent) -> Result<(), EffectError> {
    match intent.may_run() {
        true => Ok(()),
        false => Err(EffectError::Policy { id: intent.id().clone(), policy: intent.policy }),
    }
}

/// Every effect repeats the same few statements, which cost more to compile than to run.
fn execute(db: &Connection, sql: &str, values: impl Params) -> rusqlite::Result<usize> {
    db.prepare_cached(sql)?.execute(values)
}

fn find(db: &Connection, id: &OperationId) -> Result<Entry> {
    let found = db
        .prepare_cached(&format!("{ENTRIES} WHERE operation_id = ?"))?
        .query_row([&id.0], entry)
        .optional()?;
    Ok(found.ok_or_else(|| EffectError::Unknown(id.to_string()))?)
}

fn entry(row: &Row) -> rusqlite::Result<Entry> {
    let operation_id: OperationId = text(row, "operation_id")?;
    let receipt = match text(row, "receipt_hash")? {
        None => None,
        Some(receipt_hash) => Some(Descriptor {
            operation_id: operation_id.clone(),
            adapter_receipt_id: row.get("adapter_receipt_id")?,
            receipt_hash,
            receipt_present: true,
            sensitive: row.get("sensitive")?,
            completed_at: text(row, "completed_at")?,
        }),
    };
    let identity = Identity {
        operation_id,
        workflow_id: row.get("workflow_id")?,
        effect_key: row.get("effect_key")?,
        adapter_id: row.get("adapter_id")?,
        input_hash: text(row, "input_hash")?,
    };
    Ok(Entry {
        intent: Intent {
            identity,
            input_json: row.get("input_json")?,
            policy: text(row, "policy")?,
            unsafe_authorized: row.get("unsafe_authorized")?,
        },
        state: text(row, "state")?,
        attempts: row.get("attempts")?,
        claim_token_sha256: row
            .get::<_, Option<String>>("claim_token")?
            .map(|token| Sha256::of(token.as_bytes())),
        claim_expires_at: text(row, "claim_expires_at")?,
        error: row.get::<_, Option<String>>("error_json")?.and_then(|error| error.parse().ok()),
        created_at: text(row, "created_at")?,
        updated_at: text(row, "updated_at")?,
        receipt,
    })
}

/// Reads a text or NULL column as anything that JSON spells that way.
fn text<T: DeserializeOwned>(row: &Row, column: &str) -> rusqlite::Result<T> {
    let value = Value::from(row.get::<_, Option<String>>(column)?);
    serde_json::from_value(value).map_err(|error| FromSqlError::Other(Box::new(error)).into())
}
