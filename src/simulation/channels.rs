//! Promise 6, and promise 2 for releases of files: what a reader of the signed channels sees after
//! each write. It works the rules out by itself, and takes only the signed steps from the product.

use bytes::Bytes;

use super::{
    fixture::{Fixture, Flavour, RELEASES},
    jobs::Job,
    remote::Remote,
    signer::KEYS,
};
use crate::{
    documents::{Channels, Sha256, Tag},
    files::default_channel,
    verify::channels::{
        Metadata, RootChain,
        format::{TIMESTAMP, manifest_target, numbered, pointer_files, target_path},
    },
};

/// The channel as a reader last saw it. Releases are known by their place in the fixture.
#[derive(Clone, Default)]
pub(super) struct Follower {
    timestamp: Option<Sha256>,
    version: u64,
    channels: Option<Channels>,
    pub(super) listed: [bool; RELEASES],
    pub(super) withdrawn: [bool; RELEASES],
    /// What the channel has named, in order.
    named: Vec<usize>,
    pub(super) current: Option<usize>,
    /// Whether there has been a promotion or a withdrawal.
    pub(super) was_steered: bool,
}

/// What the outside knows of one write.
pub(super) struct Write<'a> {
    pub(super) job: Job,
    /// Whether the writing run has downloaded all of this release while it was public.
    pub(super) has_read_back: &'a dyn Fn(usize) -> bool,
    /// Where a public release belongs among the others.
    pub(super) position: &'a dyn Fn(usize) -> u64,
}

impl Follower {
    /// The release that an old pointer names, which the first write must take in.
    pub(super) fn start_at(&mut self, release: usize) {
        (self.listed[release], self.current, self.named) = (true, Some(release), vec![release]);
    }

    pub(super) fn observe(
        &mut self,
        (fixture, flavour): (&Fixture, Flavour),
        remote: &Remote,
        write: &Write,
    ) {
        let Some(timestamp) = file(remote, TIMESTAMP) else { return };
        let is_new = self.timestamp.replace(Sha256::of(timestamp)) != self.timestamp;
        // Removing outdated files must never take one that is in use.
        let named =
            serde_json::from_slice::<serde_json::Value>(timestamp).unwrap()["signed"]["version"]
                .as_u64()
                .unwrap();
        let text = |path: &str| {
            String::from_utf8(
                file(remote, path).unwrap_or_else(|| panic!("a reader lacks {path}")).to_vec(),
            )
            .unwrap()
        };
        let [snapshot, targets] = ["snapshot", "targets"].map(|role| text(&numbered(named, role)));
        if !is_new {
            return;
        }
        let roots = vec![text(&numbered(1, "root"))];
        let chain = RootChain::follow(&roots, &KEYS).unwrap().unwrap();
        let signed = Metadata {
            schema: Default::default(),
            roots,
            timestamp: text(TIMESTAMP),
            snapshot,
            targets,
        }
        .open(chain);
        let signed = signed.unwrap_or_else(|error| panic!("a reader is refused: {error}"));
        assert!(
            std::mem::replace(&mut self.version, signed.version) < signed.version,
            "promise 6: the version fell"
        );
        let channels = signed.channels;
        let manifests = channels
            .releases
            .iter()
            .map(|(tag, it)| target_path(&manifest_target(tag), it.manifest.sha256));
        manifests.chain(pointer_files(&channels).into_keys()).for_each(|path| drop(text(&path)));
        if let Some(earlier) = &self.channels {
            assert!(
                channels.steps.starts_with(&earlier.steps),
                "promise 6: a signed step has been lost"
            );
        }

        let tags: [&Tag; RELEASES] = std::array::from_fn(|it| &fixture.subject(flavour, it).tag);
        let current = channels
            .current(&default_channel(false))
            .and_then(|tag| tags.iter().position(|it| *it == tag));
        self.expect(write);
        assert_eq!(
            current, self.current,
            "promise 6: {:?} has left the channel at another release",
            write.job
        );
        assert_eq!(
            tags.map(|tag| channels.releases.contains_key(tag)),
            self.listed,
            "promise 6: what is listed"
        );
        assert_eq!(
            tags.map(|tag| channels.withdrawal(tag).is_some()),
            self.withdrawn,
            "promise 6: what is withdrawn"
        );
        self.channels = Some(channels);
    }

    /// Does to this model what the job may do to the channel.
    fn expect(&mut self, Write { job, has_read_back, position }: &Write) {
        let (release, before) = (job.release(), self.current);
        let is_new = *job != Job::Renew && !std::mem::replace(&mut self.listed[release], true);
        let is_higher = before
            .is_none_or(|current| *job != Job::Renew && position(release) > position(current));
        match job {
            Job::Publish(_) | Job::Advance(_) if is_new && !is_higher => {}
            Job::Publish(_) | Job::Advance(_) | Job::Promote(_) => {
                assert!(
                    is_new || is_higher || *job == Job::Promote(release),
                    "promise 6: {job:?} has lowered the channel"
                );
                assert!(
                    !self.withdrawn[release],
                    "promise 6: the channel names a withdrawn release"
                );
                assert!(
                    has_read_back(release),
                    "promise 2: the channel names a release that has not passed G11"
                );
                self.current = Some(release);
            }
            Job::Withdraw(_) => {
                self.withdrawn[release] = true;
                if before == Some(release) {
                    self.current = self.named.iter().copied().rfind(|it| !self.withdrawn[*it]);
                }
            }
            _ => {}
        }
        self.was_steered |= job.is_about_channels() && *job != Job::Renew;
        self.named.extend(self.current);
    }
}

fn file<'a>(remote: &'a Remote, path: &str) -> Option<&'a Bytes> {
    let folder = if path.starts_with("targets/") { "" } else { "metadata/" };
    remote.blobs.get(&format!("tuf/simulated/corpus/{folder}{path}")).map(|(_, bytes)| bytes)
}
