//! A parallel map that keeps its order and bounds its memory.

use std::{
    sync::{
        Arc, Mutex,
        mpsc::{Receiver, Sender, channel},
    },
    thread::Scope,
};

use crate::error::Result;

#[derive(Clone, Copy)]
pub(super) struct Stage {
    pub(super) threads: usize,
    /// No item is drawn while those that the consumer has not finished with weigh this much.
    pub(super) budget: usize,
}

/// What workers take turns at. Whoever draws an item also works on it, while it is in that cache.
struct Feed<I, T> {
    items: I,
    /// Tells the consumer where each result will arrive, in order.
    queue: Sender<(usize, Receiver<Result<T>>)>,
    consumed: Receiver<usize>,
    in_flight: usize,
}

impl Stage {
    /// Dropping the result stops the workers.
    pub(super) fn map<'scope, S, T: Send + 'scope>(
        self,
        scope: &'scope Scope<'scope, '_>,
        items: impl Iterator<Item = Result<S>> + Send + 'scope,
        weigh: fn(&S) -> usize,
        work: impl Fn(S) -> Result<T> + Copy + Send + 'scope,
    ) -> Box<dyn Iterator<Item = Result<T>> + Send + 'scope>
    where
        S: 'scope,
    {
        const MAX_THREADS: usize = 16;
        if self.threads == 1 {
            return Box::new(items.map(move |item| work(item?)));
        }
        let ((queue, results), (done, consumed)) = (channel(), channel());
        let feed = Arc::new(Mutex::new(Some(Feed { items, queue, consumed, in_flight: 0 })));
        for _ in 0..self.threads.min(MAX_THREADS) {
            let feed = feed.clone();
            let draw = move || {
                let mut feed = feed.lock().ok()?;
                let drawn = feed.as_mut()?.draw(self.budget, weigh);
                feed.take_if(|_| drawn.is_none());
                drawn
            };
            scope.spawn(move || {
                while let Some((item, slot)) = draw() {
                    let _ = slot.send(item.and_then(work));
                }
            });
        }
        let mut held = 0;
        // A result is missing only after a panic, which the scope passes on.
        Box::new(std::iter::from_fn(move || {
            let _ = done.send(held);
            let slot;
            (held, slot) = results.recv().ok()?;
            slot.recv().ok()
        }))
    }
}

impl<S, T, I: Iterator<Item = Result<S>>> Feed<I, T> {
    fn draw(
        &mut self,
        budget: usize,
        weigh: fn(&S) -> usize,
    ) -> Option<(Result<S>, Sender<Result<T>>)> {
        while self.in_flight >= budget {
            self.in_flight -= self.consumed.recv().ok()?;
        }
        let item = self.items.next()?;
        let (weight, (slot, result)) = (item.as_ref().map_or(budget, weigh), channel());
        self.in_flight += weight;
        self.queue.send((weight, result)).ok()?;
        Some((item, slot))
    }
}
