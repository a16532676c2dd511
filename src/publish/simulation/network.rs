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

use super::remote::Remote;
use crate::{clock::Clock, error::Result, services::ServiceError};

/// Milliseconds since the schedule began.
pub(super) type Instant = u64;
pub(super) type RunId = usize;

pub(super) const LEASE: Duration = Duration::from_secs(3);
/// Several leases, so that other runs can take over, and even finish, meanwhile.
const LONGEST_DELAY: Instant = 20_000;

/// What a request does, as far as the scheduler cares.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Verb {
    Read,
    PutClaim,
    PutPointer,
    ChangeBlob,
    CreateDraft,
    CreateTag,
    StartUpload,
    FinishUpload,
    DeleteAsset,
    DeleteRelease,
    Publish,
}

impl Verb {
    const WRITES: [Self; 10] = [
        Self::PutClaim,
        Self::PutPointer,
        Self::ChangeBlob,
        Self::CreateDraft,
        Self::CreateTag,
        Self::StartUpload,
        Self::FinishUpload,
        Self::DeleteAsset,
        Self::DeleteRelease,
        Self::Publish,
    ];
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fault {
    /// It is not carried out.
    Fail,
    LoseReply,
    /// The run gives up on it, and it is carried out much later all the same.
    ArriveLate,
    /// The whole run stands still, renewals too, just before it sends this.
    Pause,
    /// The run dies while this is on its way.
    Kill,
    /// The same by a signal, after which the run may still give its claim up.
    Interrupt,
}

/// How unkind one schedule is. Each has its own few troubles, often, since a schedule with a
/// little of everything seldom gets deep into any of them.
#[derive(Clone, Debug, Default)]
pub(super) struct Weather {
    /// The chance of each fault, for requests with each verb.
    troubles: Vec<(Verb, Fault, f64)>,
    /// How far behind a list of releases, a tag or an attestation may be.
    pub(super) lag: Instant,
}

impl Weather {
    pub(super) fn draw(chance: &mut fastrand::Rng) -> Self {
        use Fault::*;
        let mut troubles = Vec::new();
        for verb in Verb::WRITES.into_iter().chain([Verb::Read]) {
            // The more often a verb is used, the less often each use goes wrong.
            let most = match verb {
                Verb::Read => 0.01,
                Verb::StartUpload | Verb::FinishUpload | Verb::PutClaim => 0.2,
                _ => 0.9,
            };
            for fault in [Fail, LoseReply, ArriveLate, ArriveLate, Pause, Pause, Kill, Interrupt] {
                if chance.f64() < 0.2 {
                    troubles.push((verb, fault, most * chance.f64()));
                }
            }
        }
        chance.shuffle(&mut troubles);
        Self { troubles, lag: chance.choice([0, 300, 3000]).unwrap() }
    }

    pub(super) fn is_fair(&self) -> bool {
        self.troubles.is_empty()
    }

    pub(super) fn fair(lag: Instant) -> Self {
        Self { troubles: Vec::new(), lag }
    }
}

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
    /// Each fault that has been dealt, and to whom.
    pub(super) faults: Vec<(RunId, Verb, Fault)>,
    pub(super) paused: Vec<RunId>,
    queue: BTreeMap<Place, (RunId, Event)>,
    /// Delayed events, each of which is let go early when another run sends a certain verb. That
    /// aims them at the narrow windows which a random delay would nearly always miss.
    ambushes: Vec<(Verb, RunId, Place)>,
    sequence: u64,
}

type Place = (Instant, u64);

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
        let Self { weather, chance, .. } = self;
        let trouble = weather.troubles.iter().find(|it| it.0 == verb && chance.f64() < it.2);
        let fault = trouble.map(|&(_, fault, _)| fault);
        self.faults.extend(fault.map(|fault| (run, verb, fault)));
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
                self.schedule(
                    0,
                    run,
                    if fault == Fault::Kill { Event::Kill } else { Event::Interrupt },
                );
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
            self.ambushes.push((
                target,
                if self.paused.contains(&run) { run } else { RunId::MAX },
                place,
            ));
        }
    }

    /// Gives how long the request that sprang them must wait, so that they may get ahead of it.
    fn spring_ambushes(&mut self, sender: RunId, verb: Verb) -> Instant {
        let is_sprung = |it: &mut (Verb, RunId, Place)| it.0 == verb && it.1 != sender;
        let sprung = Vec::from_iter(self.ambushes.extract_if(.., is_sprung));
        let mut wait = 0;
        for (.., place) in sprung {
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
