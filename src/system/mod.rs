//! This machine and this process: files, time, chance, progress and signals.

#[cfg(feature = "cli")]
pub(crate) mod clock;
pub(crate) mod disk;
pub(crate) mod progress;
pub(crate) mod random;
#[cfg(feature = "cli")]
pub(crate) mod shutdown;

#[cfg(feature = "cli")]
pub(crate) use clock::{Clock, SystemClock};
pub(crate) use disk::{Access, Lock, Scratch, Sink};
pub(crate) use progress::{Meter, Reporter, Silent};
pub(crate) use random::random_bytes;
#[cfg(feature = "cli")]
pub(crate) use shutdown::Shutdown;
