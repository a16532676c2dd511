//! The promises of `docs/guarantees.md`, checked from outside after every write. A read changes
//! nothing that they speak of. Promise 3 is in `schedule.rs`, since it takes a run to show it,
//! and promise 6 in `channels.rs`.

use std::collections::BTreeMap;

use super::{
    channels::{Follower, Write},
    earlier,
    fixture::{Build, Fixture, Flavour, RELEASES},
    jobs::Job,
    network::RunId,
    remote::Remote,
    signer::KEYS,
};
use crate::{
    documents::{Contents, Measure, claim::State},
    effects::OperationId,
    error::{Code, Gate, Result, Status},
    services::Release,
    verify::{Bundle, Layout},
};

/// What has been seen so far. Releases are known by their place in the fixture.
#[derive(Clone, Default)]
pub(super) struct Witness {
    pub(super) public: BTreeMap<usize, (u64, Build)>,
    /// Every release that the pointer has named, in order.
    pub(super) pointed: Vec<usize>,
    pub(super) channel: Follower,
    staged: [usize; RELEASES],
}

type Setting<'a> = (&'a Fixture, Flavour);

impl Witness {
    /// `run`, which is doing `job`, has just written.
    pub(super) fn observe(&mut self, setting: Setting, remote: &Remote, run: RunId, job: Job) {
        let (fixture, flavour) = setting;
        let pointed = remote.pointed();
        for release in 0..RELEASES {
            let tag = fixture.subject(flavour, release).tag.as_str();
            let public =
                Vec::from_iter(remote.releases().iter().filter(|it| !it.draft && it.tag == tag));
            match (&public[..], self.public.get(&release)) {
                ([], None) => {}
                ([new], None) => {
                    let build = check_new_release(setting, remote, new, job);
                    self.public.insert(release, (new.id, build));
                }
                ([same], Some((id, _))) if same.id == *id => {}
                _ => panic!("promise 4: {tag} was public once, and now has {public:?}"),
            }
            let has_read_back = || has_read_back(remote, run, tag);

            if pointed.as_deref() == Some(tag) && self.pointed.last() != Some(&release) {
                assert!(
                    has_read_back(),
                    "promise 2: the pointer names {tag}, which has not passed G11"
                );
                assert!(
                    self.pointed.last() < Some(&release),
                    "promise 2: the pointer moved back to {tag}"
                );
                self.pointed.push(release);
                if job == Job::PublishAsBefore {
                    self.channel.start_at(release);
                }
            }

            let staged = fixture.staged(remote, release).len();
            if staged < std::mem::replace(&mut self.staged[release], staged) {
                let is_reached = self.pointed.last() >= Some(&release);
                assert!(
                    job == Job::Cleanup(release) && has_read_back() && is_reached,
                    "promise 5: staging of {tag} was deleted with no G11 of its own, or before the pointer"
                );
            }
        }
        let position = |release| match flavour {
            // This host has no dates, so its releases are in the order of their ids.
            Flavour::Unversioned => self.public[&release].0,
            _ => release as u64,
        };
        let has_read_back =
            |it| has_read_back(remote, run, fixture.subject(flavour, it).tag.as_str());
        self.channel.observe(
            setting,
            remote,
            &Write { job, has_read_back: &has_read_back, position: &position },
        );
    }

    /// Whether what a run says of itself is true.
    pub(super) fn judge(&self, flavour: Flavour, job: Job, result: &Result<()>) {
        match (job, result) {
            (Job::Publish(build), Ok(())) => {
                let public = self.public.get(&build.release).map(|&(_, build)| build);
                assert_eq!(public, Some(build), "promise 1: a run succeeded with other pins");
                let is_reached = match flavour {
                    Flavour::Index => self.pointed.last() >= Some(&build.release),
                    _ => self.channel.listed[build.release],
                };
                assert!(is_reached, "a run succeeded, and the pointer has not reached its release");
            }
            (Job::Withdraw(release), Ok(())) => {
                assert!(
                    self.channel.withdrawn[release],
                    "a withdrawal succeeded, and is not signed"
                );
            }
            // Nobody here cheats, so a refusal needs a reason: a race alone is exit 4 or 5.
            (_, Err(error))
                if !matches!(error.status(), Status::Conflict | Status::Unavailable) =>
            {
                let has_reason = match (job, error.cause()) {
                    (Job::Publish(_), Code::MISMATCH) => error.gate() == Some(Gate::Staging),
                    (Job::Publish(_) | Job::Advance(_), Code::POINTER_AHEAD) => {
                        flavour != Flavour::Index
                            || self.pointed.last().is_some_and(|&last| last != job.release())
                    }
                    (Job::Advance(release) | Job::Promote(release), Code::RELEASE_WITHDRAWN) => {
                        self.channel.withdrawn[release]
                    }
                    (
                        Job::Cleanup(_) | Job::Advance(_) | Job::Promote(_) | Job::Withdraw(_),
                        code,
                    ) => [Code::RELEASE_MISSING, Code::POINTER_BEHIND].contains(&code),
                    _ => false,
                };
                assert!(has_reason, "an honest run was refused: {error}");
            }
            _ => {}
        }
    }
}

/// Whether a run has downloaded every asset of a tag's release while that was public.
fn has_read_back(remote: &Remote, run: RunId, tag: &str) -> bool {
    let is_read = |public: &Release| {
        remote.assets_of(public.id).all(|it| remote.read_back.contains(&(run, it.asset.id)))
    };
    remote.public(tag).is_some_and(is_read)
}

/// Promise 1. Gives what the release holds.
fn check_new_release((fixture, _): Setting, remote: &Remote, release: &Release, job: Job) -> Build {
    let tag = &release.tag;
    let stored =
        Vec::from_iter(remote.assets_of(release.id).map(|it| (it.asset.name.parse().unwrap(), it)));
    let documents = Layout::detect(stored.iter().map(|(_, it)| it.asset.name.as_str()))
        .map_or(Vec::new(), |it| it.documents(stored.iter().map(|(name, _)| name)));
    let mut contents = Contents::default();
    for (name, stored) in stored {
        assert!(stored.asset.is_finished(), "promise 1: {tag} is public with {name} unfinished");
        match documents.contains(&name) {
            true => drop(contents.add_document(name, stored.bytes.to_vec())),
            false => drop(contents.assets.insert(name, Measure::of(&stored.bytes))),
        }
    }
    let bundle = Bundle::check(&contents, &KEYS)
        .unwrap_or_else(|error| panic!("promise 1: {tag} is public and fails G9: {error}"));
    assert!(
        bundle.tag.as_str() == tag
            && bundle.commit == remote.tags[tag].1
            && !release.notes.contains(OperationId::MARKER_START),
        "promise 1: {tag} is mislabelled"
    );
    let build = match job {
        Job::Publish(build) => build,
        Job::PublishAsBefore => earlier::BUILD,
        _ => panic!("{job:?} has published {tag}"),
    };
    assert!(
        fixture.pins(build).iter().all(|(name, pin)| contents.assets.get(name) == Some(pin)),
        "promise 1: {tag} differs from the pins of the run that published it"
    );
    let claim = remote.claim(tag).map(|claim| (claim.state, claim.draft_id));
    assert_eq!(
        claim,
        Some((State::Publishing, Some(release.id))),
        "promise 1: {tag} was not meant to be public"
    );
    build
}
