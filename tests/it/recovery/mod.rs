//! What `docs/guarantees.md` promises, shown with real processes.

mod faults;
mod incidents;
mod machine;
mod points;
mod processes;
mod stuck;
mod sweep;
