//! Time and chance, behind one trait so that tests can decide both.

use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;

use super::random_bytes;
use crate::error::Result;

#[async_trait]
pub(crate) trait Clock: Send + Sync {
    fn now(&self) -> Timestamp;
    async fn sleep(&self, duration: Duration);

    /// Draws `bytes` random bytes, as hexadecimal.
    fn random_hex(&self, bytes: usize) -> String {
        hex::encode(random_bytes(bytes))
    }

    /// Draws a number from 0 to 1.
    fn chance(&self) -> f64 {
        let drawn = u16::from_str_radix(&self.random_hex(2), 16).unwrap_or_default();
        f64::from(drawn) / f64::from(u16::MAX)
    }

    fn after(&self, duration: Duration) -> Timestamp {
        self.now().checked_add(duration).unwrap_or(Timestamp::MAX)
    }
}

/// Runs `work` under a lease, which it renews three times in each `lease`. A renewal that fails
/// stops the work.
pub(crate) async fn renewing<T, F: Future<Output = Result<()>>>(
    clock: &dyn Clock,
    lease: Duration,
    renew: impl Fn() -> F,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let renewals = async {
        loop {
            clock.sleep(lease / 3).await;
            renew().await?;
        }
    };
    tokio::select! {
        biased;
        result = work => result,
        lost = renewals => lost,
    }
}

pub(crate) struct SystemClock;

#[async_trait]
impl Clock for SystemClock {
    fn now(&self) -> Timestamp {
        Timestamp::now()
    }

    async fn sleep(&self, duration: Duration) {
        tokio::time::sleep(duration).await;
    }
}

#[cfg(test)]
pub(crate) use manual::ManualClock;

#[cfg(test)]
mod manual {
    use std::{collections::VecDeque, sync::Mutex};

    use super::*;

    /// Moves only when told to, or when slept on.
    #[derive(Default)]
    pub(crate) struct ManualClock {
        elapsed: Mutex<Duration>,
        draws: Mutex<VecDeque<String>>,
    }

    impl ManualClock {
        pub(crate) fn advance(&self, duration: Duration) {
            *self.elapsed.lock().unwrap() += duration;
        }

        /// Fixes the next random draws.
        pub(crate) fn script(&self, draws: &[&str]) {
            self.draws.lock().unwrap().extend(draws.iter().map(|draw| draw.to_string()));
        }
    }

    #[async_trait]
    impl Clock for ManualClock {
        fn now(&self) -> Timestamp {
            Timestamp::from_second(1_800_000_000).unwrap() + *self.elapsed.lock().unwrap()
        }

        async fn sleep(&self, duration: Duration) {
            tokio::task::yield_now().await;
            self.advance(duration);
        }

        fn random_hex(&self, bytes: usize) -> String {
            let scripted = self.draws.lock().unwrap().pop_front();
            scripted.unwrap_or_else(|| hex::encode(random_bytes(bytes)))
        }
    }
}
