//! The places where releases become public. Each is a [`Destination`](crate::transaction::Destination).

mod bucket;
mod forge;
pub(crate) mod workflow;

pub(crate) use bucket::{BucketError, BucketReleases, LockSettings};
pub(crate) use forge::{Forge, ForgeError};
