//! The places where releases become public. Each is a [`Destination`](crate::transaction::Destination).

mod forge;
pub(crate) mod workflow;

pub(crate) use forge::{Forge, ForgeError};
