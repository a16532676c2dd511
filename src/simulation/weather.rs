//! What can go wrong with a request, and how often it does in one schedule.

use super::network::Instant;

/// What a request does, as far as the scheduler cares.
#[derive(Clone, Copy, Debug, PartialEq)]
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
    pub(super) const WRITES: [Self; 10] = [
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

#[derive(Clone, Copy, Debug, PartialEq)]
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

    /// What goes wrong with the next request, if anything.
    pub(super) fn fault(&self, verb: Verb, chance: &mut fastrand::Rng) -> Option<Fault> {
        let trouble = self.troubles.iter().find(|it| it.0 == verb && chance.f64() < it.2);
        trouble.map(|&(_, fault, _)| fault)
    }

    pub(super) fn is_fair(&self) -> bool {
        self.troubles.is_empty()
    }

    pub(super) fn fair(lag: Instant) -> Self {
        Self { troubles: Vec::new(), lag }
    }
}
