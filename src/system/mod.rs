//! This machine and this process: files, time, chance, progress and signals.

#[cfg(feature = "cli")]
pub(crate) mod clock;
pub(crate) mod disk;
pub(crate) mod progress;
pub(crate) mod random;
#[cfg(feature = "cli")]
pub(crate) mod shutdown;
