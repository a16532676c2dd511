//! Setting a project up, and seeing how it stands.

pub(crate) mod board;
pub(crate) mod doctor;
pub(crate) mod setup;
pub(crate) mod status;
