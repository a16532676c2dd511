//! The checks of Lex's own kinds of release.

pub(crate) mod evidence;
pub(crate) mod index;
mod review;
