//! One run at a time. The turn is a ref of the ops repository, since a night has no blob store.
//!
//! It only saves wasted work, and tells of a night that was cut short. What keeps two writers apart
//! is that every push is a fast-forward from a known commit.

use std::{
    fs::{File, TryLockError},
    io::{Read, Write},
    sync::{Arc, Mutex},
    time::Duration,
};

use super::{NightError, Nightly};
use crate::{
    documents::{
        Commit, Sha256, Time, json,
        lex::night::{Night, Record, Turn},
    },
    error::{Context, Result},
    fleet::Fleet,
    services::{Retry, git::Register},
    system::clock::renewing,
};

pub(super) struct Holding {
    register: Register,
    retry: Retry,
    lease: Duration,
    turn: Mutex<Turn>,
    /// The version that the ref was last seen to hold.
    seen: tokio::sync::Mutex<Option<Commit>>,
}

async fn register(fleet: &Fleet) -> Result<Register> {
    let reference = format!("refs/lexops/turn/{}", fleet.settings.status_branch);
    fleet.git.register(&fleet.settings.ops, reference).await
}

async fn read_from(register: &Register) -> Result<Option<(Commit, Turn)>> {
    let hint = "upgrade lexops; or, if no run is alive, delete that ref with `git push --delete`";
    register.read().await.or_hint(hint)
}

/// The turn as it stands, whether or not its holder is alive.
pub(super) async fn read(fleet: &Fleet) -> Result<Option<Turn>> {
    Ok(read_from(&register(fleet).await?).await?.map(|(_, turn)| turn))
}

impl Nightly<'_> {
    /// Waits for the turn, and keeps it for as long as `work` runs.
    pub(super) async fn in_turn<T>(
        &self,
        work: impl AsyncFnOnce(&Holding) -> Result<T>,
    ) -> Result<T> {
        let (_seat_lock, seat) = self.take_seat()?;
        let holding = Arc::new(self.take_turn(seat).await?);
        let leaving = holding.clone();
        let on_signal =
            self.datasets.transaction.shutdown.defer(async move { leaving.leave().await });
        let work = Box::pin(work(&holding));
        let result = renewing(&*holding.retry.clock, holding.lease, || holding.keep(), work).await;
        holding.leave().await;
        on_signal.dismiss();
        result
    }

    /// Names this folder to a later run in it, which then need not wait for a dead run's turn to
    /// lapse. The operating system frees the lock when a run dies.
    fn take_seat(&self) -> Result<(File, Sha256)> {
        fs_err::create_dir_all(crate::system::disk::parent(&self.seat_file))?;
        let file = fs_err::OpenOptions::new()
            .read(true)
            .append(true)
            .create(true)
            .open(&self.seat_file)?;
        let mut file = file.into_file();
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::Error(error)) => return Err(error.into()),
            // Its holder may be suspended, so this run waits for the turn, which lapses.
            Err(TryLockError::WouldBlock) => {
                return Ok((file, Sha256::of(self.retry().clock.random_hex(16).as_bytes())));
            }
        }
        let mut name = Vec::new();
        if file.read_to_end(&mut name)? == 0 {
            name = self.retry().clock.random_hex(16).into();
            file.write_all(&name)?;
        }
        // A copy of the folder is another seat.
        name.extend(self.seat_file.as_os_str().as_encoded_bytes());
        Ok((file, Sha256::of(&name)))
    }

    async fn take_turn(&self, seat: Sha256) -> Result<Holding> {
        let (retry, lease) = (self.retry().clone(), self.lease());
        let turn = Turn {
            schema: Default::default(),
            id: retry.clock.random_hex(16),
            holder: self.datasets.transaction.settings.run_name.clone(),
            seat,
            expires_at: self.now(),
            night: None,
        };
        let register = register(self.fleet).await?;
        let holding = Holding { register, retry, lease, turn: turn.into(), seen: None.into() };
        let (mut watched, mut silence) = (None, Duration::ZERO);
        loop {
            let (version, theirs) = read_from(&holding.register).await?.unzip();
            // The silence is counted here too, since the holder's clock may be far ahead.
            if let Some(theirs) =
                theirs.as_ref().filter(|it| it.seat != seat && it.expires_at > self.now())
                && (watched != version || silence < lease)
            {
                if watched.is_none() {
                    self.step(format!("waiting for {} to end", theirs.holder));
                }
                let pause = lease / 6;
                silence = if watched == version { silence + pause } else { pause };
                watched = version;
                holding.retry.clock.sleep(pause).await;
                continue;
            }
            *holding.seen.lock().await = version;
            holding.set_night(theirs.and_then(|theirs| theirs.night));
            if holding.write(Some(lease)).await? {
                return Ok(holding);
            }
        }
    }
}

impl Holding {
    /// At first, the one that an earlier run left unfinished.
    pub(super) fn night(&self) -> Option<Night> {
        self.turn.lock().unwrap().night.clone()
    }

    pub(super) fn set_night(&self, night: Option<Night>) {
        self.turn.lock().unwrap().night = night;
    }

    /// Keeps a record for whoever comes next, should this run die.
    pub(super) fn note(&self, record: &Record) {
        if let Some(night) = &mut self.turn.lock().unwrap().night {
            night.records.retain(|earlier| earlier.publisher != record.publisher);
            night.records.push(record.clone());
        }
    }

    pub(super) async fn save(&self) -> Result<()> {
        if self.write(Some(self.lease)).await? { Ok(()) } else { Err(NightError::Deposed.into()) }
    }

    /// As [`Self::save`], where hours of work should not end for a remote that is briefly away.
    pub(super) async fn keep(&self) -> Result<()> {
        match self.write(Some(self.lease)).await {
            Ok(false) => return Err(NightError::Deposed.into()),
            Err(error) => self.retry.reporter.warn(&error.to_string()),
            Ok(true) => {}
        }
        Ok(())
    }

    /// Removes the ref, or leaves it expired if it still has a night to tell of.
    async fn leave(&self) {
        if let Err(error) = self.write(self.night().map(|_| Duration::ZERO)).await {
            self.retry.reporter.warn(&format!("{error}; the turn will lapse by itself"));
        }
    }

    /// Writes the turn with this long to live, or removes it. False when the ref is another run's.
    async fn write(&self, life: Option<Duration>) -> Result<bool> {
        let mut seen = self.seen.lock().await;
        let mut turn = self.turn.lock().unwrap().clone();
        let next = match life {
            Some(life) => {
                turn.expires_at = Time::floor(self.retry.clock.after(life));
                Some(self.register.version(json::pretty(&turn), turn.expires_at).await?)
            }
            None => None,
        };
        let mut failures = 0;
        while *seen != next {
            let Err(error) = self.register.swap(seen.as_ref(), next.as_ref()).await else { break };
            let (version, found) = read_from(&self.register).await?.unzip();
            if version == *seen {
                self.retry.pause(&mut failures, error).await?;
            } else if version == next || found.is_some_and(|found| found.id == turn.id) {
                // The reply to this write was lost, or to an earlier one.
                *seen = version;
            } else {
                return Ok(false);
            }
        }
        *seen = next;
        Ok(true)
    }
}
