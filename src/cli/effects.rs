//! `effects`.

use clap::Subcommand;
use serde_json::{Value, json};

use super::{Output, Session};
use crate::{effects::Entry, error::Result};

#[derive(Subcommand)]
pub(super) enum Command {
    /// List every effect, oldest first
    List {
        /// Only those of jobs whose id starts with this, such as publish/alpha
        #[arg(long, value_name = "PREFIX", default_value = "", hide_default_value = true)]
        workflow: String,
    },
    /// Show one effect with its input
    Show {
        /// Its operation id, or the start of that
        #[arg(value_name = "OPERATION_ID")]
        id: String,
    },
}

impl Command {
    pub(super) fn run(self, session: &Session) -> Result<Output> {
        let ledger = &session.project()?.ledger;
        match self {
            Self::List { workflow } => {
                let mut entries = ledger.inventory()?;
                entries.retain(|entry| entry.intent.identity.workflow_id.starts_with(&workflow));
                let line = |Entry { intent, state, attempts, .. }: &Entry| {
                    let identity = &intent.identity;
                    format!(
                        "{:.15}  {state:<9}  {attempts:>2}  {:<17}  {:.40}",
                        identity.operation_id, identity.adapter_id, identity.workflow_id
                    )
                };
                Ok(Output::new(json!({ "effects": entries }))
                    .lines(entries.iter().map(line))
                    .lines(entries.is_empty().then_some("No effect is recorded.")))
            }
            Self::Show { id } => {
                let entry = ledger.search(&id)?;
                let identity = &entry.intent.identity;
                let mut output = Output::new(&entry)
                    .with("input", entry.intent.input_json.parse::<Value>().ok())
                    .line(&identity.operation_id)
                    .fact("job", &identity.workflow_id)
                    .fact("key", &identity.effect_key)
                    .fact(
                        "adapter",
                        format_args!("{} ({})", identity.adapter_id, entry.intent.policy),
                    )
                    .fact("input", &entry.intent.input_json)
                    .fact("state", format_args!("{} since {}", entry.state, entry.updated_at))
                    .fact("attempts", entry.attempts);
                if let Some(receipt) = &entry.receipt {
                    output = output.fact(
                        "result",
                        format_args!(
                            "sha256 {}{}",
                            receipt.receipt_hash,
                            if receipt.sensitive { " (sensitive)" } else { "" }
                        ),
                    );
                }
                Ok(entry.error.iter().fold(output, |output, error| output.fact("error", error)))
            }
        }
    }
}
