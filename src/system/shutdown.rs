//! Work that must still happen when a signal ends a command, such as giving up a claim.

use std::{
    sync::{Arc, Mutex, Weak},
    time::Duration,
};

use futures::future::BoxFuture;

/// With how long it may take.
type Work = (Duration, BoxFuture<'static, ()>);
type Slot = Mutex<Option<Work>>;

/// How long deferred work may take after a signal. GitHub Actions allows 7.5 s.
const GRACE: Duration = Duration::from_secs(7);

/// A signal drops the running command, which stops its hooks and transfers at once. Whatever was
/// deferred here and not yet dismissed runs afterwards.
#[derive(Default)]
pub(crate) struct Shutdown(Mutex<Vec<Arc<Slot>>>);

/// Dropping this leaves the work deferred, since a drop is exactly what a signal causes.
pub(crate) struct Deferred(Weak<Slot>);

impl Shutdown {
    pub(crate) fn defer(&self, work: impl Future<Output = ()> + Send + 'static) -> Deferred {
        self.defer_for(GRACE, work)
    }

    /// For work that is worth a longer wait, where nothing kills the process sooner.
    pub(crate) fn defer_for(
        &self,
        limit: Duration,
        work: impl Future<Output = ()> + Send + 'static,
    ) -> Deferred {
        let slot: Arc<Slot> = Arc::new(Mutex::new(Some((limit, Box::pin(work)))));
        let deferred = Deferred(Arc::downgrade(&slot));
        self.0.lock().unwrap().push(slot);
        deferred
    }

    /// Runs what is still deferred, each within its limit.
    pub(crate) async fn run(&self) {
        for (limit, work) in self.take() {
            let _ = tokio::time::timeout(limit, work).await;
        }
    }

    /// What is still deferred, newest first.
    pub(crate) fn take(&self) -> impl Iterator<Item = Work> + use<> {
        let slots = std::mem::take(&mut *self.0.lock().unwrap());
        slots.into_iter().rev().filter_map(|slot| slot.lock().unwrap().take())
    }
}

impl Deferred {
    pub(crate) fn dismiss(self) {
        if let Some(slot) = self.0.upgrade() {
            slot.lock().unwrap().take();
        }
    }
}
