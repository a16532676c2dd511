//! One schedule: who runs when and in what weather, and then the finish that must be possible.

use jiff::SignedDuration;

use super::{
    fixture::{Build, Flavour, RELEASES},
    jobs::Job,
    network::{Instant, LEASE},
    weather::Weather,
    world::World,
};
use crate::{
    documents::{Claim, claim::State},
    error::{Code, Result},
};

/// How long a publication takes when nothing is in its way, roughly.
const SPAN: Instant = 3000;

impl World<'_> {
    fn draw<T>(&self, draw: impl FnOnce(&mut fastrand::Rng) -> T) -> T {
        draw(&mut self.network.lock().chance)
    }

    fn happens(&self, chance: f64) -> bool {
        self.draw(|it| it.f64() < chance)
    }

    /// Gives a copy from some step in the middle, whose finish is still to be tried.
    pub(super) fn play(&mut self) -> Option<Self> {
        let first = |release| Build { release, is_rebuilt: false };
        if self.flavour == Flavour::Index {
            (0..RELEASES)
                .for_each(|it| self.fixture.stage(&mut self.network.lock().remote, first(it)));
        }
        if self.flavour != Flavour::Index && self.happens(0.25) {
            self.alone(Job::PublishAsBefore).unwrap();
        } else if self.happens(0.25) {
            self.alone(Job::Publish(first(0))).unwrap();
        }
        let weather = match self.happens(0.05) {
            true => Weather::fair(self.draw(|it| it.u64(..SPAN))),
            false => self.draw(Weather::draw),
        };
        self.tell(format_args!("{:?} in {weather:?}", self.flavour));
        let is_fair = weather.is_fair();
        self.network.lock().weather = weather;

        let mut jobs = vec![Job::Publish(first(1)); self.draw(|it| it.usize(2..=4))];
        if !is_fair {
            self.add_rivals(&mut jobs);
        }
        let clock_errors = if !is_fair && self.happens(0.15) { [0, 1, -1, 0] } else { [0; 4] };
        let machines =
            clock_errors.map(|hours| self.new_machine(SignedDuration::from_hours(hours)));
        let spread = self.draw(|it| it.choice([SPAN / 10, SPAN, 5 * SPAN]).unwrap());

        let (mut fork_in, mut fork) = (self.draw(|it| it.usize(..600)), None);
        let mut step = |world: &mut Self| {
            if fork_in == 0 && fork.is_none() {
                fork = Some(world.fork());
            }
            fork_in = fork_in.saturating_sub(1);
            world.maybe_restage();
            world.step()
        };
        for job in jobs {
            let delay = match job {
                Job::Publish(_) => self.draw(|it| it.u64(..spread)),
                _ => self.draw(|it| it.u64(..spread + 3 * SPAN)),
            };
            self.start(job, &machines[self.draw(|it| it.usize(..4))], delay);
        }
        while step(self) {}

        assert!((0..self.runs.len()).all(|run| self.has_ended(run)), "a run waits for nothing");
        if is_fair {
            let failed = self.runs.iter().any(|run| !matches!(run.result, Some(Ok(()))));
            assert!(!failed, "promise 4: runs that only raced did not all succeed");
        }
        fork
    }

    fn add_rivals(&mut self, jobs: &mut Vec<Job>) {
        let build = |release, is_rebuilt| Job::Publish(Build { release, is_rebuilt });
        let is_index = self.flavour == Flavour::Index;
        if !is_index && self.happens(0.5) {
            let steps = [
                Job::Withdraw(1),
                Job::Withdraw(2),
                Job::Withdraw(0),
                Job::Promote(0),
                Job::Promote(1),
                Job::Renew,
            ];
            jobs.extend(steps.into_iter().filter(|_| self.happens(0.35)));
        }
        if self.happens(0.5) {
            jobs.extend(vec![build(2, false); self.draw(|it| it.usize(1..=2))]);
            jobs.extend([1, 1, 2].map(Job::Advance).into_iter().filter(|_| self.happens(0.4)));
            jobs.extend(Some(Job::Cleanup(2)).filter(|_| is_index && self.happens(0.3)));
        }
        jobs.extend(Some(build(1, true)).filter(|_| self.happens(0.25)));
        jobs.extend([Job::Abandon(1); 2].into_iter().filter(|_| self.happens(0.3)));
        jobs.extend([Job::Cleanup(1); 2].into_iter().filter(|_| is_index && self.happens(0.4)));
        self.draw(|it| it.shuffle(jobs));
    }

    /// A builder stages the other bytes, at a moment when `stage upload --replace` may.
    fn maybe_restage(&self) {
        let rebuilt = Build { release: 1, is_rebuilt: true };
        let is_wanted = self.flavour == Flavour::Index
            && self.runs.iter().any(|run| run.job == Job::Publish(rebuilt));
        if is_wanted && self.happens(0.02) && self.staged(1) != Some(rebuilt) {
            let claim = self.claim(1);
            if claim.is_none_or(|claim| claim.state == State::Abandoned) {
                self.tell("the other bytes are staged");
                self.fixture.stage(&mut self.network.lock().remote, rebuilt);
            }
        }
    }

    fn claim(&self, release: usize) -> Option<Claim> {
        self.network.lock().remote.claim(self.fixture.subject(self.flavour, release).tag.as_str())
    }

    fn staged(&self, release: usize) -> Option<Build> {
        self.fixture.staged(&self.network.lock().remote, release).pop()
    }

    /// Runs one job on a new machine, with nothing else going on.
    fn alone(&mut self, job: Job) -> Result<()> {
        let run = self.start(job, &self.new_machine(SignedDuration::ZERO), 0);
        while self.step() {}
        self.runs[run].result.clone().expect("nothing stops a run in fair weather")
    }

    /// Promise 3. An operator runs the same commands again, and does no more than their hints say.
    pub(super) fn finish(&mut self, begun: &[usize]) {
        self.tell("the finish begins");
        self.network.lock().weather = Weather::fair(0);
        self.network.lock().remote.now += LEASE.as_millis() as Instant;
        let mut releases = begun.to_vec();
        self.draw(|it| it.shuffle(&mut releases));
        for &release in &releases {
            self.finish_release(release, begun.len() > 1);
        }

        let drafts = Vec::from_iter(
            self.network.lock().remote.releases().iter().filter(|it| it.draft).map(|it| it.id),
        );
        assert_eq!(drafts, [0; 0], "promise 3: a stray draft has survived");
        for &release in begun {
            let claim = self.claim(release);
            let expected = if self.witness.public.contains_key(&release) {
                State::Done
            } else {
                State::Abandoned
            };
            assert_eq!(claim.map_or(expected, |claim| claim.state), expected, "promise 3");
        }
        let current = match self.flavour {
            Flavour::Index => self.witness.pointed.last(),
            Flavour::Files if !self.witness.channel.was_steered => {
                self.witness.channel.current.as_ref()
            }
            _ => return,
        };
        assert_eq!(current, begun.iter().max(), "promise 3: the pointer is behind");
    }

    fn finish_release(&mut self, release: usize, has_rival: bool) {
        let publish = Job::Publish(self.vouched_for(release));
        for _ in 0..2 {
            let Err(error) = self.alone(publish) else {
                if self.flavour == Flavour::Index {
                    self.alone(Job::Cleanup(release)).expect("promise 3: cleanup fails");
                    assert_eq!(self.staged(release), None);
                }
                return;
            };
            assert!(
                has_rival && self.flavour == Flavour::Index && error.code().starts_with("POINTER_"),
                "promise 3: the same command fails: {error}"
            );
            let hint = error.hint().unwrap_or_default();
            let mend = if hint.contains("pointer advance") {
                Job::Advance(release)
            } else {
                Job::Abandon(release)
            };
            self.alone(mend).expect("promise 3: the hint fails");
            if error.cause() == Code::POINTER_AHEAD {
                return;
            }
        }
        panic!("promise 3: following the hints does not finish {publish:?}");
    }

    /// The bytes that are public, or else sealed, or else staged.
    fn vouched_for(&self, release: usize) -> Build {
        let claim = self.claim(release);
        let sealed = claim.filter(|claim| claim.state != State::Abandoned).and_then(|claim| {
            claim
                .sealed?
                .contents
                .assets
                .values()
                .find_map(|measure| self.fixture.build_with(measure))
        });
        let public = self.witness.public.get(&release).map(|&(_, build)| build);
        public.or(sealed).or(self.staged(release)).unwrap_or(Build { release, is_rebuilt: false })
    }
}
