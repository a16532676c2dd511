//! Time, chance and the wire. Every request and every sleep of a run becomes an event here, and
//! the seed alone decides when it happens and what becomes of it.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use async_trait::async_trait;
use futures::channel::oneshot;
use jiff::{SignedDuration, Timestamp};

use super::{
    remote::Remote,
    weather::{Fault, Verb, Weather},
};
use crate::{error::Result, services::ServiceError, system::Clock};

/// Milliseconds since the schedule began.
pub(super) type Instant = u64;
pub(super) type RunId = usize;

pub(super) const LEASE: Duration = Duration::from_secs(3);
/// Several leases, so that other runs can take over, and even finish, meanwhile.
const LONGEST_DELAY: Instant = 20_000;

/// What a request does at the remote. It gives the action that delivers its answer.
type Work = Box<dyn FnOnce(&mut Remote) -> Delivery + Send>;
/// Dropping this instead loses the answer.
type Delivery = Box<dyn FnOnce() + Send>;

pub(super) enum Event {
    Arrive { verb: Verb, about: String, work: Work, is_answered: bool },
    Deliver(Delivery),
    Resume,
    Kill,
    Interrupt,
}

pub(super) struct Network {
    pub(super) remote: Remote,
    pub(super) weather: Weather,
    pub(super) chance: fastrand::Rng,
    pub(super) faults: usize,
    pub(super) paused: Vec<RunId>,
    queue: BTreeMap<Place, (RunId, Event)>,
    /// Delayed events, each of which is let go early when a certain verb is sent. That
    /// aims them at the narrow windows which a random delay would nearly always miss.
    ambushes: Vec<Ambush>,
    sequence: u64,
}

type Place = (Instant, u64);

struct Ambush {
    target: Verb,
    /// A run does not end its own pause.
    paused: Option<RunId>,
    place: Place,
}

impl Network {
    pub(super) fn new(remote: Remote, weather: Weather, chance: fastrand::Rng) -> Self {
        let (faults, paused, queue, ambushes) = Default::default();
        Self { remote, weather, chance, faults, paused, queue, ambushes, sequence: 0 }
    }

    pub(super) fn schedule(&mut self, delay: Instant, run: RunId, event: Event) -> Place {
        self.sequence += 1;
        let place = (self.remote.now + delay, self.sequence);
        self.queue.insert(place, (run, event));
        place
    }

    /// Moves time to the next event.
    pub(super) fn next(&mut self) -> Option<(RunId, Event)> {
        let ((due, _), next) = self.queue.pop_first()?;
        self.remote.now = due;
        Some(next)
    }

    pub(super) fn latency(&mut self) -> Instant {
        self.chance.u64(1..30)
    }

    fn send(&mut self, run: RunId, verb: Verb, about: String, work: Work) -> Result<(), Fault> {
        let fault = self.weather.fault(verb, &mut self.chance);
        self.faults += usize::from(fault.is_some());
        let is_answered = fault != Some(Fault::LoseReply);
        let arrive = Event::Arrive { verb, about, work, is_answered };

        let delay = self.latency() + self.spring_ambushes(run, verb);
        match fault {
            None | Some(Fault::LoseReply) => drop(self.schedule(delay, run, arrive)),
            Some(Fault::Fail) => return Err(Fault::Fail),
            Some(Fault::ArriveLate) => {
                self.hold_back(run, [arrive]);
                return Err(Fault::ArriveLate);
            }
            Some(Fault::Pause) => {
                self.paused.push(run);
                self.hold_back(run, [arrive, Event::Resume]);
            }
            Some(fault @ (Fault::Kill | Fault::Interrupt)) => {
                let end = if fault == Fault::Kill { Event::Kill } else { Event::Interrupt };
                self.schedule(0, run, end);
                match self.chance.bool() {
                    true => self.hold_back(run, [arrive]),
                    false => drop(self.schedule(delay, run, arrive)),
                }
            }
        }
        Ok(())
    }

    fn hold_back(&mut self, run: RunId, events: impl IntoIterator<Item = Event>) {
        let longest = self.chance.choice([500, LONGEST_DELAY, LONGEST_DELAY]).unwrap();
        let delay = self.chance.u64(longest / 8..longest);
        // Nothing can undo these two, so they are the likeliest targets.
        let targets = [&Verb::WRITES[..], &[Verb::Publish; 5], &[Verb::PutPointer; 2]].concat();
        let target = self.chance.choice(targets).unwrap();
        for event in events {
            let place = self.schedule(delay, run, event);
            let paused = self.paused.contains(&run).then_some(run);
            self.ambushes.push(Ambush { target, paused, place });
        }
    }

    /// Gives how long the request that sprang them must wait, so that they may get ahead of it.
    fn spring_ambushes(&mut self, sender: RunId, verb: Verb) -> Instant {
        let is_sprung = |it: &mut Ambush| it.target == verb && it.paused != Some(sender);
        let sprung = Vec::from_iter(self.ambushes.extract_if(.., is_sprung));
        let mut wait = 0;
        for Ambush { place, .. } in sprung {
            if let Some((run, event)) = self.queue.remove(&place) {
                self.schedule(15, run, event);
                wait = self.chance.choice([0, 30, 30, 300]).unwrap();
            }
        }
        wait
    }
}

#[derive(Clone)]
pub(super) struct Shared(pub(super) Arc<Mutex<Network>>);

impl Shared {
    pub(super) fn lock(&self) -> MutexGuard<'_, Network> {
        self.0.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }
}

/// One run's connection. It is that run's clock, blob store and release host.
#[derive(Clone)]
pub(super) struct Link {
    pub(super) network: Shared,
    pub(super) run: RunId,
    pub(super) clock_error: SignedDuration,
}

impl Link {
    pub(super) async fn ask<T: Send + 'static>(
        &self,
        verb: Verb,
        about: impl ToString,
        work: impl FnOnce(&mut Remote) -> T + Send + 'static,
    ) -> Result<T> {
        let (answer, answered) = oneshot::channel();
        let work: Work = Box::new(|remote| {
            let value = work(remote);
            Box::new(|| drop(answer.send(value)))
        });
        let sent = self.network.lock().send(self.run, verb, about.to_string(), work);
        let failed = || ServiceError::transient(format!("{verb:?}"), "there was no answer").into();
        sent.map_err(|_| failed())?;
        answered.await.map_err(|_| failed())
    }

    /// A moment of the recent past, which is what a lagging read sees.
    pub(super) fn lagging(&self) -> Instant {
        let network = &mut *self.network.lock();
        network.chance.u64(..=network.weather.lag)
    }
}

#[async_trait]
impl Clock for Link {
    fn now(&self) -> Timestamp {
        let elapsed = Duration::from_millis(self.network.lock().remote.now);
        Timestamp::constant(1_800_000_000, 0) + elapsed + self.clock_error
    }

    async fn sleep(&self, duration: Duration) {
        let (wake, woken) = oneshot::channel();
        let event = Event::Deliver(Box::new(|| wake.send(()).unwrap_or_default()));
        self.network.lock().schedule(duration.as_millis() as Instant, self.run, event);
        let _ = woken.await;
    }

    fn random_hex(&self, bytes: usize) -> String {
        let mut drawn = vec![0; bytes];
        self.network.lock().chance.fill(&mut drawn);
        hex::encode(drawn)
    }
}
