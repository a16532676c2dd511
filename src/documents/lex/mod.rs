//! The documents and names that are Lex's own: its tickets, indexes, datasets and evaluations.

pub(super) mod benchmark;
pub(super) mod catalog;
pub(super) mod corpus;
pub(crate) mod dataset_layout;
pub(crate) mod evaluation;
pub(crate) mod evaluation_layout;
pub(super) mod generation;
pub(crate) mod index_layout;
pub(crate) mod legacy_claim;
pub(super) mod model;
pub(crate) mod night;
pub(crate) mod origins;
pub(super) mod receipt;
pub(super) mod registry;
pub(super) mod ticket;

pub(crate) use evaluation_layout::Series;
pub(crate) use index_layout::{IndexId, IndexNames};
pub(crate) use legacy_claim::LegacyClaim;
pub(crate) use origins::{Origin, Origins};
