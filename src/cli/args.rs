//! Arguments that several commands share.

use std::str::FromStr;

use clap::Args;

use super::{CliError, help::RARE};
use crate::{
    config::variable,
    documents::{Commit, ETag, PublisherId, Sha256, Time},
    error::Result,
    fleet::{
        index::PinRequest,
        ticket::{Selector, TicketPrefix},
    },
    transaction::Options,
};

/// A flag's value, or else its variable's. An empty variable is an input that was left out.
pub(super) fn or_variable<T, E: std::fmt::Display>(
    flag: Option<T>,
    name: &str,
    parse: impl Fn(&str) -> Result<T, E>,
) -> Result<Option<T>> {
    let parsed = |text: String| {
        parse(&text).map_err(|error| CliError::Usage(format!("{name}: {error}")).into())
    };
    flag.map(Ok).or_else(|| variable(name).map(parsed)).transpose()
}

pub(super) fn required<T, E: std::fmt::Display>(
    given: Option<T>,
    flag: &str,
    name: &str,
    parse: impl Fn(&str) -> Result<T, E>,
) -> Result<T> {
    let missing = || CliError::Usage(format!("{flag}, or the variable {name}, is required")).into();
    or_variable(given, name, parse)?.ok_or_else(missing)
}

pub(super) fn required_publisher(flag: Option<PublisherId>) -> Result<PublisherId> {
    required(flag, "--publisher", "PUBLISHER", PublisherId::from_str)
}

fn size(text: &str) -> Result<u64, String> {
    text.parse().map_err(|_| format!("{text:?} is not a number of bytes"))
}

/// Any RFC 3339 time, cut to seconds. An offset is applied.
pub(super) fn time(text: &str) -> Result<Time, String> {
    text.parse()
        .map(Time::floor)
        .map_err(|_| "expected a time such as 2026-08-22T03:09:23Z".to_owned())
}

#[derive(Args)]
pub(super) struct WhichTicket {
    /// The publisher whose index it is [env: PUBLISHER]
    #[arg(long, value_name = "ID")]
    publisher: Option<PublisherId>,
    /// The commit of the status branch that holds the ticket [env: QUEUE_COMMIT]
    #[arg(long, value_name = "SHA")]
    queue_commit: Option<Commit>,
    /// The ticket's id, or its first digits
    #[arg(long, value_name = "ID", conflicts_with = "queue_commit")]
    ticket: Option<TicketPrefix>,
}

impl WhichTicket {
    pub(super) fn resolve(self) -> Result<(PublisherId, Option<Selector>)> {
        let selector = match self.ticket {
            Some(prefix) => Some(Selector::IdPrefix(prefix)),
            None => or_variable(self.queue_commit, "QUEUE_COMMIT", Commit::from_str)?
                .map(Selector::QueueCommit),
        };
        Ok((required_publisher(self.publisher)?, selector))
    }
}

#[derive(Args)]
pub(super) struct PinArgs {
    #[command(flatten)]
    which: WhichTicket,
    /// The index's digest; by default, that of this machine's last upload [env: EXPECTED_INDEX_SHA256]
    #[arg(long, value_name = "HEX", value_parser = Sha256::any_case, help_heading = "Pins")]
    index_sha256: Option<Sha256>,
    /// The vectors' digest, with the same default [env: EXPECTED_VECTORS_SHA256]
    #[arg(long, value_name = "HEX", value_parser = Sha256::any_case, help_heading = "Pins")]
    vectors_sha256: Option<Sha256>,
    /// Require this size of the index [env: EXPECTED_INDEX_SIZE]
    #[arg(long, value_name = "BYTES", help_heading = "Pins")]
    index_size: Option<u64>,
    /// Require this size of the vectors [env: EXPECTED_VECTORS_SIZE]
    #[arg(long, value_name = "BYTES", help_heading = "Pins")]
    vectors_size: Option<u64>,
    /// Require this ETag of the staged index [env: EXPECTED_INDEX_ETAG]
    #[arg(long, value_name = "ETAG", value_parser = ETag::unquote, help_heading = "Pins")]
    index_etag: Option<ETag>,
    /// Require this ETag of the staged vectors [env: EXPECTED_VECTORS_ETAG]
    #[arg(long, value_name = "ETAG", value_parser = ETag::unquote, help_heading = "Pins")]
    vectors_etag: Option<ETag>,
    /// Require that both are staged under this prefix [env: STAGING_PREFIX]
    #[arg(long, value_name = "PREFIX", help_heading = "Pins")]
    staging_prefix: Option<String>,
}

impl PinArgs {
    pub(super) fn resolve(self) -> Result<PinRequest> {
        let (publisher, selector) = self.which.resolve()?;
        Ok(PinRequest {
            publisher,
            selector,
            digests: [
                or_variable(self.index_sha256, "EXPECTED_INDEX_SHA256", Sha256::any_case)?,
                or_variable(self.vectors_sha256, "EXPECTED_VECTORS_SHA256", Sha256::any_case)?,
            ],
            sizes: [
                or_variable(self.index_size, "EXPECTED_INDEX_SIZE", size)?,
                or_variable(self.vectors_size, "EXPECTED_VECTORS_SIZE", size)?,
            ],
            etags: [
                or_variable(self.index_etag, "EXPECTED_INDEX_ETAG", ETag::unquote)?,
                or_variable(self.vectors_etag, "EXPECTED_VECTORS_ETAG", ETag::unquote)?,
            ],
            staging_prefix: self.staging_prefix.or_else(|| variable("STAGING_PREFIX")),
        })
    }
}

#[derive(Args)]
pub(super) struct RunArgs {
    /// Show what would be published, run the checks that precede signing, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Go on although the token may not read whether releases are immutable. If they are not, the release becomes a draft again
    #[arg(long, help_heading = RARE)]
    assume_immutable: bool,
}

#[derive(Args)]
pub(super) struct OptionArgs {
    #[command(flatten)]
    run: RunArgs,
    /// After the error POINTER_UNAUTHENTIC: overwrite the pointer that has this digest
    #[arg(long, value_name = "SHA256", value_parser = Sha256::any_case, help_heading = RARE)]
    replace_pointer: Option<Sha256>,
}

impl RunArgs {
    pub(super) fn resolve(&self) -> Options {
        let Self { dry_run, assume_immutable } = *self;
        Options { dry_run, assume_immutable, replace_pointer: None }
    }
}

impl OptionArgs {
    pub(super) fn resolve(&self) -> Options {
        Options { replace_pointer: self.replace_pointer, ..self.run.resolve() }
    }
}
