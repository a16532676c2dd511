//! Signs artifacts and publishes them as immutable, attested releases.
//!
//! Most people want the `lexops` command. As a library, this crate offers the [`documents`] that
//! releases are made of, offline [`verify`]ing, and [`dataset`] conversion. The rest is private.

// A module imports only from those below it.
#[doc(hidden)]
pub mod cli;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzz;

mod board;

mod doctor;
mod setup;
mod status;

mod config;

mod flow;
mod lanes;

mod fleet;

mod inspect;
mod publish;

mod deploy;

mod transaction;

mod staging;
mod ticket;

mod effects;

mod services;

pub mod dataset;
mod stamp;
pub mod verify;

mod disk;

pub mod documents;

mod clock;
mod error;
mod progress;
mod shutdown;

pub use error::{Error, Result, Status};
