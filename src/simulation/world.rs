//! The scheduler. It takes one event at a time, lets the run that it concerns go as far as it
//! can, and has the promises checked.

use std::{
    pin::Pin,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    task::{Context, Poll, Wake, Waker},
};

use jiff::SignedDuration;

use super::{
    fixture::{Fixture, Flavour},
    jobs::{Job, Process},
    network::{Event, Instant, Link, Network, RunId, Shared},
    promises::Witness,
    remote::Remote,
    weather::{Verb, Weather},
};
use crate::{
    effects::Ledger,
    error::Result,
    system::{Clock, Shutdown},
};

/// Far more than any schedule takes, unless a run never ends.
const MAX_STEPS: usize = 50_000;

type Task<'a> = Pin<Box<dyn Future<Output = Result<()>> + 'a>>;

/// Runs on one machine share its ledger and its clock.
#[derive(Clone)]
pub(super) struct Machine {
    ledger: Ledger,
    clock_error: SignedDuration,
}

pub(super) struct Run<'a> {
    pub(super) job: Job,
    /// Nothing while it runs, and for good if it is killed or interrupted.
    pub(super) result: Option<Result<()>>,
    task: Task<'a>,
    state: State,
    shutdown: Arc<Shutdown>,
    woken: Arc<Woken>,
}

#[derive(PartialEq)]
enum State {
    Working,
    ShuttingDown,
    /// A killed run's task is kept, since dropping it would tidy up.
    Ended,
}

struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::Relaxed);
    }
}

pub(super) struct World<'a> {
    pub(super) fixture: &'a Fixture,
    pub(super) flavour: Flavour,
    pub(super) network: Shared,
    pub(super) runs: Vec<Run<'a>>,
    pub(super) witness: Witness,
    /// What has happened, a line for each write and each ending.
    pub(super) story: Arc<Mutex<Vec<String>>>,
    steps: usize,
}

impl<'a> World<'a> {
    pub(super) fn new(fixture: &'a Fixture, flavour: Flavour, chance: fastrand::Rng) -> Self {
        let remote = Remote { versions_follow_bytes: chance.clone().bool(), ..Remote::default() };
        let network = Network::new(remote, Weather::default(), chance);
        let (runs, witness, story) = Default::default();
        Self {
            fixture,
            flavour,
            network: Shared(Arc::new(network.into())),
            runs,
            witness,
            story,
            steps: 0,
        }
    }

    /// The world as it would be if every run died now, and nothing that they have sent arrived.
    pub(super) fn fork(&self) -> Self {
        let network = &mut *self.network.lock();
        let fork = Self::new(self.fixture, self.flavour, network.chance.fork());
        fork.network.lock().remote =
            Remote { read_back: Default::default(), ..network.remote.clone() };
        fork.story.lock().unwrap().clone_from(&self.story.lock().unwrap());
        Self { witness: self.witness.clone(), ..fork }
    }

    pub(super) fn tell(&self, line: impl std::fmt::Display) {
        let now = self.network.lock().remote.now;
        self.story.lock().unwrap().push(format!("{now:>7} ms  {line}"));
    }

    pub(super) fn link(&self, clock_error: SignedDuration) -> Link {
        Link { network: self.network.clone(), run: self.runs.len(), clock_error }
    }

    pub(super) fn new_machine(&self, clock_error: SignedDuration) -> Machine {
        Machine { ledger: Ledger::in_memory(Arc::new(self.link(clock_error))), clock_error }
    }

    pub(super) fn start(&mut self, job: Job, machine: &Machine, delay: Instant) -> RunId {
        let (link, shutdown) = (self.link(machine.clock_error), Arc::<Shutdown>::default());
        self.tell(format_args!("run {} will {job:?} in {delay} ms", link.run));
        let process = Process {
            fixture: self.fixture,
            flavour: self.flavour,
            link: link.clone(),
            ledger: machine.ledger.clone(),
            shutdown: shutdown.clone(),
        };
        let task = async move {
            link.sleep(std::time::Duration::from_millis(delay)).await;
            process.run(job).await
        };
        self.spawn(job, shutdown, Box::pin(task))
    }

    pub(super) fn spawn(&mut self, job: Job, shutdown: Arc<Shutdown>, task: Task<'a>) -> RunId {
        let woken = Arc::new(Woken(true.into()));
        self.runs.push(Run { job, result: None, task, state: State::Working, shutdown, woken });
        self.poll(self.runs.len() - 1);
        self.runs.len() - 1
    }

    pub(super) fn has_ended(&self, run: RunId) -> bool {
        self.runs[run].state == State::Ended
    }

    /// False when nothing is left to happen.
    pub(super) fn step(&mut self) -> bool {
        self.steps += 1;
        assert!(self.steps < MAX_STEPS, "a run never ends");
        let next = self.network.lock().next();
        let Some((run, event)) = next else { return false };
        match event {
            Event::Arrive { verb, about, work, is_answered } => {
                let delivery = work(&mut self.network.lock().remote);
                if verb != Verb::Read {
                    self.tell(format_args!("run {run}: {verb:?} {about}"));
                    let remote = &self.network.lock().remote;
                    self.witness.observe(
                        (self.fixture, self.flavour),
                        remote,
                        run,
                        self.runs[run].job,
                    );
                }
                let network = &mut *self.network.lock();
                let latency = network.latency();
                let delivery = if is_answered { delivery } else { Box::new(|| drop(delivery)) };
                network.schedule(latency, run, Event::Deliver(delivery));
            }
            Event::Deliver(deliver) => deliver(),
            Event::Resume => self.network.lock().paused.retain(|&paused| paused != run),
            Event::Interrupt if self.runs[run].state == State::Working => {
                self.tell(format_args!("run {run} is interrupted"));
                let Run { task, state, shutdown, woken, .. } = &mut self.runs[run];
                let shutdown = shutdown.clone();
                *task = Box::pin(async move {
                    for (_, work) in shutdown.take() {
                        work.await;
                    }
                    Ok(())
                });
                *state = State::ShuttingDown;
                woken.clone().wake();
            }
            Event::Kill | Event::Interrupt => {
                self.tell(format_args!("run {run} is killed"));
                self.runs[run].state = State::Ended;
            }
        }
        self.poll(run);
        true
    }

    fn poll(&mut self, id: RunId) {
        let waker = Waker::from(self.runs[id].woken.clone());
        while !self.has_ended(id)
            && !self.network.lock().paused.contains(&id)
            && self.runs[id].woken.0.swap(false, Ordering::Relaxed)
        {
            let run = &mut self.runs[id];
            let Poll::Ready(result) = run.task.as_mut().poll(&mut Context::from_waker(&waker))
            else {
                continue;
            };
            if std::mem::replace(&mut run.state, State::Ended) == State::Working {
                run.result = Some(result.clone());
                let outcome = result.as_ref().map_err(|error| format!("{}: {error}", error.code()));
                self.tell(format_args!("run {id} ends with {outcome:?}"));
                self.witness.judge(self.flavour, self.runs[id].job, &result);
            }
        }
    }
}
