//! What `docs/guarantees.md` promises, shown with real processes.

mod faults;
mod incidents;
mod machine;
mod processes;
mod stuck;
mod sweep;
