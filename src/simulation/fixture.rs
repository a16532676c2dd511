//! What there is to publish: three successive releases, each of which has been built twice.

use std::path::PathBuf;

use bytes::Bytes;
use serde_json::json;

use super::{remote::Remote, store::plain_labels};
use crate::{
    documents::{AssetName, Commit, Document, Measure, Sha256, TicketDraft},
    files,
    fleet::{index, ticket::Order},
    transaction::Subject,
};

pub(super) const RELEASES: usize = 3;

/// The kind of release that a schedule is about.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Flavour {
    Index,
    /// Files whose tags are rising versions.
    Files,
    /// Files whose tags have no version, so that only their publication orders them.
    Unversioned,
}

/// One set of bytes that somebody vouches for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Build {
    pub(super) release: usize,
    pub(super) is_rebuilt: bool,
}

pub(super) struct Fixture {
    pub(super) orders: [Order; RELEASES],
    /// Of each release as an index, as files with a version, and as files with none.
    subjects: [[Subject; 3]; RELEASES],
    files: Vec<File>,
    root: tempfile::TempDir,
}

struct File {
    build: Build,
    name: AssetName,
    blob: String,
    bytes: Bytes,
    measure: Measure,
}

impl Fixture {
    pub(super) fn new() -> Self {
        let orders: [Order; RELEASES] = std::array::from_fn(order);
        let subjects = std::array::from_fn(|release| {
            let (repository, tag) = (&orders[release].entry.corpus_repo, format!("v{release}"));
            [
                index::subject(repository, &orders[release].id()),
                files::subject(repository, &tag.parse().unwrap()),
                files::subject(repository, &["red", "green", "blue"][release].parse().unwrap()),
            ]
        });
        let mut fixture =
            Self { orders, subjects, files: Vec::new(), root: tempfile::tempdir().unwrap() };
        for release in 0..RELEASES {
            [false, true]
                .into_iter()
                .for_each(|is_rebuilt| fixture.build(Build { release, is_rebuilt }));
        }
        fixture
    }

    fn build(&mut self, build: Build) {
        let id = self.orders[build.release].id();
        fs_err::create_dir(self.folder(build)).unwrap();
        for name in [id.names().index, id.names().vectors] {
            let bytes = Bytes::from(format!("{name} of {build:?}"));
            fs_err::write(self.folder(build).join(name.as_str()), &bytes).unwrap();
            self.files.push(File {
                build,
                blob: id.staged(&name),
                measure: Measure::of(&bytes),
                name,
                bytes,
            });
        }
    }

    pub(super) fn subject(&self, flavour: Flavour, release: usize) -> &Subject {
        let [index, versioned, unversioned] = &self.subjects[release];
        match flavour {
            Flavour::Index => index,
            Flavour::Files => versioned,
            Flavour::Unversioned => unversioned,
        }
    }

    pub(super) fn folder(&self, build: Build) -> PathBuf {
        self.root.path().join(format!("{}-{}", build.release, build.is_rebuilt))
    }

    fn files(&self, build: Build) -> impl Iterator<Item = &File> {
        self.files.iter().filter(move |file| file.build == build)
    }

    pub(super) fn pins(&self, build: Build) -> [(AssetName, Measure); 2] {
        let pins = self.files(build).map(|file| (file.name.clone(), file.measure));
        Vec::from_iter(pins).try_into().unwrap()
    }

    /// The build that has a file with these bytes.
    pub(super) fn build_with(&self, measure: &Measure) -> Option<Build> {
        self.files.iter().find(|file| file.measure == *measure).map(|file| file.build)
    }

    pub(super) fn stage(&self, remote: &mut Remote, build: Build) {
        for file in self.files(build) {
            remote.store(&file.blob, file.bytes.clone(), plain_labels());
        }
    }

    /// What each of a release's staged blobs holds.
    pub(super) fn staged(&self, remote: &Remote, release: usize) -> Vec<Build> {
        let is_staged = |file: &&File| {
            file.build.release == release
                && remote.blobs.get(&file.blob).is_some_and(|(_, bytes)| *bytes == file.bytes)
        };
        self.files.iter().filter(is_staged).map(|file| file.build).collect()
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
