//! What long work says while it runs. Drawing it is the command line's job.

use std::sync::Arc;

pub(crate) trait Reporter: Send + Sync {
    /// Something was done or decided.
    fn step(&self, message: &str);
    /// A request that was made, for whoever asked to see them all.
    fn detail(&self, _message: &str) {}
    /// Something that the user should know about, though the work goes on.
    fn warn(&self, message: &str);
    /// Starts to measure work on `total` bytes. Dropping the meter ends it.
    fn meter(&self, label: &str, total: u64) -> Meter;
}

/// Counts bytes toward a total, from any thread.
#[derive(Clone, Default)]
pub(crate) struct Meter(Option<Arc<dyn Fn(u64) + Send + Sync>>);

impl Meter {
    pub(crate) fn new(on_bytes: impl Fn(u64) + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(on_bytes)))
    }

    pub(crate) fn advance(&self, bytes: u64) {
        if let Some(on_bytes) = &self.0 {
            on_bytes(bytes);
        }
    }
}

/// Reports nothing.
pub(crate) struct Silent;

impl Reporter for Silent {
    fn step(&self, _: &str) {}
    fn warn(&self, _: &str) {}
    fn meter(&self, _: &str, _: u64) -> Meter {
        Meter::default()
    }
}
