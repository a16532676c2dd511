//! Signs artifacts and publishes them as immutable, attested releases.
//!
//! Most people want the `lexops` command. As a library, this crate offers the [`documents`] that
//! releases are made of, and two modules that each have a Cargo feature of the same name:
//!
//! - `verify` checks a release in a folder, with no network.
//! - `dataset` converts JSON Lines to Parquet.
//!
//! The default feature, `cli`, is the command and includes both. Turn it off to build without any
//! client for GitHub or Azure.

#![cfg_attr(
    not(feature = "cli"),
    allow(dead_code, unused_imports, reason = "the command uses the rest of the shared modules")
)]

// A module imports only from the groups below it. `docs/architecture.md` says what each is for.
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzz;
#[cfg(all(test, feature = "cli"))]
mod simulation;

#[cfg(feature = "cli")]
mod operate;

#[cfg(feature = "cli")]
mod kinds;

#[cfg(feature = "cli")]
mod config;

#[cfg(feature = "cli")]
mod flow;
#[cfg(feature = "cli")]
mod inspect;
#[cfg(feature = "cli")]
mod lanes;

#[cfg(feature = "cli")]
mod fleet;

#[cfg(feature = "cli")]
mod destinations;
#[cfg(feature = "cli")]
mod files;

#[cfg(feature = "cli")]
mod transaction;

#[cfg(feature = "cli")]
mod effects;

#[cfg(feature = "cli")]
mod services;

#[cfg(feature = "dataset")]
pub mod dataset;
#[cfg(feature = "verify")]
pub mod verify;

mod system;

pub mod documents;

mod error;

pub use error::{Error, Result, Status};
