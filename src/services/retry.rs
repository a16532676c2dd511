//! The one retry policy. The clients below it never repeat a request themselves.
//!
//! A read is simply repeated, by `Retrying`. A write is repeated only by code that reads back first: an effect,
//! whose lookup precedes each attempt, or the publication claim.

use std::{sync::Arc, time::Duration};

use crate::{
    error::{Error, Result},
    system::{Clock, Reporter, Sink},
};

/// A service that asks for a longer wait than this is reported instead.
const LONGEST_WAIT: Duration = Duration::from_secs(15 * 60);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);

#[derive(Clone, Copy)]
pub(crate) struct RetrySettings {
    pub(crate) attempts: u32,
    /// The longest that the first pause can be. That doubles with each failure.
    pub(crate) first_pause: Duration,
    /// How long to wait for something that exists but is not visible yet.
    pub(crate) patience: Duration,
}

#[derive(Clone)]
pub(crate) struct Retry {
    pub(crate) settings: RetrySettings,
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) reporter: Arc<dyn Reporter>,
}

impl Retry {
    /// For work that involves no network.
    pub(crate) fn never(clock: Arc<dyn Clock>) -> Self {
        let settings =
            RetrySettings { attempts: 1, first_pause: Duration::ZERO, patience: Duration::ZERO };
        Self { settings, clock, reporter: Arc::new(crate::system::progress::Silent) }
    }

    pub(crate) async fn run<T, F: Future<Output = Result<T>>>(
        &self,
        mut attempt: impl FnMut() -> F,
    ) -> Result<T> {
        let mut failures = 0;
        loop {
            match attempt().await {
                Err(error) => self.pause(&mut failures, error).await?,
                done => return done,
            }
        }
    }

    /// Repeats a download that goes on where it was cut. A bad line is forgiven for as long as
    /// each attempt brings something.
    pub(crate) async fn resume<T, F: Future<Output = Result<T>>>(
        &self,
        sink: &Sink,
        mut attempt: impl FnMut() -> F,
    ) -> Result<T> {
        let mut failures = 0;
        loop {
            let before = sink.len();
            let error = match attempt().await {
                Err(error) => error,
                done => return done,
            };
            if sink.len() > before {
                failures = 0;
            }
            self.pause(&mut failures, error).await?;
        }
    }

    /// Counts a failure and waits before the next attempt, or gives the error back.
    pub(crate) async fn pause(&self, failures: &mut u32, error: Error) -> Result<()> {
        *failures += 1;
        match error.retry_after() {
            Some(asked) if *failures < self.settings.attempts && asked <= LONGEST_WAIT => {
                // Runs that failed together, or met one rate limit, must not all return together.
                let pause =
                    asked + self.backoff(*failures).mul_f64(1.0 - self.clock.chance() / 2.0);
                self.reporter.warn(&format!("{error}; trying again in {pause:.1?}"));
                self.clock.sleep(pause).await;
                Ok(())
            }
            // No caller further up starts the count again.
            _ => Err(error.without_retry()),
        }
    }

    /// Reads until something appears. Nothing means that patience ran out.
    pub(crate) async fn until_visible<T, F: Future<Output = Result<Option<T>>>>(
        &self,
        what: &str,
        mut read: impl FnMut() -> F,
    ) -> Result<Option<T>> {
        let mut waited = Duration::ZERO;
        for round in 1.. {
            let found = read().await?;
            if found.is_some() || waited >= self.settings.patience {
                return Ok(found);
            }
            if round == 1 {
                self.reporter.step(&format!("waiting for {what} to appear"));
            }
            let pause =
                self.backoff(round).min(Duration::from_secs(5)).max(Duration::from_millis(10));
            self.clock.sleep(pause).await;
            waited += pause;
        }
        Ok(None)
    }

    /// The same policy with a twelfth of the patience, for something that may well not exist.
    pub(crate) fn briefly(&self) -> Self {
        Self {
            settings: RetrySettings { patience: self.settings.patience / 12, ..self.settings },
            ..self.clone()
        }
    }

    pub(crate) fn backoff(&self, round: u32) -> Duration {
        self.settings
            .first_pause
            .saturating_mul(2u32.saturating_pow(round - 1))
            .min(LONGEST_BACKOFF)
    }
}

#[cfg(test)]
impl Retry {
    pub(crate) fn quick(clock: Arc<dyn Clock>) -> Self {
        let settings = RetrySettings {
            attempts: 3,
            first_pause: Duration::from_millis(1),
            patience: Duration::from_secs(2),
        };
        Self { settings, clock, reporter: Arc::new(crate::system::progress::Silent) }
    }
}

#[tokio::test]
async fn pauses_differ_and_are_never_shorter_than_the_service_asked() {
    use crate::{services::ServiceError, system::clock::ManualClock};
    let mut retry = Retry::quick(Arc::new(ManualClock::default()));
    retry.settings.first_pause = Duration::from_secs(2);
    let mut pauses = std::collections::BTreeSet::new();
    for _ in 0..20 {
        let (start, asked) = (retry.clock.now(), Some(Duration::from_secs(10)));
        let error = ServiceError::transient("", "").not_before(asked);
        retry.pause(&mut 0, error.into()).await.unwrap();
        pauses.insert(retry.clock.now().duration_since(start).as_millis());
    }
    assert!(
        pauses.len() > 10 && pauses.iter().all(|it| (11_000..=12_000).contains(it)),
        "{pauses:?}"
    );
}
