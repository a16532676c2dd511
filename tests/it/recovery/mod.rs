//! What `docs/guarantees.md` promises, shown with real processes.

mod faults;
mod sweep;
