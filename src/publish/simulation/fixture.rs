//! What there is to publish: three successive releases, each of which has been built twice.

use std::path::PathBuf;

use serde_json::json;

use super::{blobs::plain_labels, remote::Remote};
use crate::{
    documents::{AssetName, Commit, Document, Measure, Repository, Sha256, TicketDraft},
    ticket::Order,
    transaction::Subject,
};

pub(super) const RELEASES: usize = 3;

/// The kind of release that a schedule is about.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Flavour {
    Index,
    Files,
    /// Files with no blob store, as a dataset is published: no claim, and one run at a time.
    Unclaimed,
}

/// One set of bytes that somebody vouches for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Build {
    pub(super) release: usize,
    pub(super) is_rebuilt: bool,
}

pub(super) struct Fixture {
    pub(super) orders: [Order; RELEASES],
    root: tempfile::TempDir,
}

impl Fixture {
    pub(super) fn new() -> Self {
        let fixture =
            Self { orders: std::array::from_fn(order), root: tempfile::tempdir().unwrap() };
        for build in Self::builds() {
            fs_err::create_dir(fixture.folder(build)).unwrap();
            for (name, text) in fixture.files(build) {
                fs_err::write(fixture.folder(build).join(name.as_str()), text).unwrap();
            }
        }
        fixture
    }

    fn builds() -> impl Iterator<Item = Build> {
        (0..RELEASES)
            .flat_map(|release| [false, true].map(|is_rebuilt| Build { release, is_rebuilt }))
    }

    pub(super) fn repository(&self) -> &Repository {
        &self.orders[0].entry.corpus_repo
    }

    pub(super) fn subject(&self, flavour: Flavour, release: usize) -> Subject {
        match flavour {
            Flavour::Index => Subject::index(self.repository(), &self.orders[release].id()),
            _ => Subject::files(self.repository(), &format!("v{release}").parse().unwrap()),
        }
    }

    pub(super) fn folder(&self, build: Build) -> PathBuf {
        self.root.path().join(format!("{}-{}", build.release, build.is_rebuilt))
    }

    fn files(&self, build: Build) -> [(AssetName, String); 2] {
        let names = self.orders[build.release].id().names();
        [names.index, names.vectors].map(|name| (name.clone(), format!("{name} of {build:?}")))
    }

    pub(super) fn pins(&self, build: Build) -> [(AssetName, Measure); 2] {
        self.files(build).map(|(name, text)| (name, Measure::of(text.as_bytes())))
    }

    /// The build that has a file with these bytes.
    pub(super) fn build_with(&self, measure: &Measure) -> Option<Build> {
        Self::builds().find(|&build| self.pins(build).iter().any(|(_, pin)| pin == measure))
    }

    pub(super) fn stage(&self, remote: &mut Remote, build: Build) {
        for (name, text) in self.files(build) {
            remote.store(
                &self.orders[build.release].id().staged(&name),
                text.into(),
                plain_labels(),
            );
        }
    }

    /// What each of a release's staged blobs holds.
    pub(super) fn staged(&self, remote: &Remote, release: usize) -> Vec<Build> {
        let prefix = self.orders[release].id().staging_prefix();
        let blobs = remote.blobs.iter().filter(|(name, _)| name.starts_with(&prefix));
        blobs.filter_map(|(_, (_, bytes))| self.build_with(&Measure::of(bytes))).collect()
    }
}

fn order(release: usize) -> Order {
    let commit: Commit = (release + 1).to_string().repeat(40).parse().unwrap();
    let digest = Sha256::of(b"");
    let draft = json!({
        "schema": "lex-index-build-queue/2",
        "mode": "prebuilt",
        "build_code_commit": commit,
        "articles_commit": commit,
        "articles_generation_sha256": digest,
        "entries": [{
            "collection": "alpha",
            "corpus_repo": "simulated/corpus",
            "corpus_commit": commit,
            "corpus_manifest_sha256": digest,
            "ingester_code_commit": commit,
            "deriver_code_commit": commit,
            "deriver_tree_id": commit,
            "profiles_sha256": digest,
            "source_configuration_kind": "code_only",
            "source_configuration_sha256": null,
        }],
    });
    let draft = TicketDraft::parse(draft.to_string().as_bytes()).unwrap();
    let ticket = draft.seal("2026-01-01T00:00:00Z".parse().unwrap()).unwrap();
    Order { entry: ticket.entries[0].clone(), ticket, queue_commit: commit }
}
