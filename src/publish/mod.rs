//! One module for each kind of release, with its own gates and bundle.

pub(crate) mod dataset;
pub(crate) mod evaluation;
pub(crate) mod files;
pub(crate) mod index;
mod pointers;
mod run_identity;
mod signing;
#[cfg(test)]
mod simulation;

pub(crate) use pointers::named_release;
pub(crate) use run_identity::{ActionsRun, RunIdentity};
use serde::Serialize;
pub(crate) use signing::{Notary, Signing, Trust, TrustSource};

use crate::{
    documents::{Commit, PublisherId, Repository, Sha256, Tag},
    error::{Diagnosis, Diagnostic, Result, Status, conflict, refused, usage},
    transaction::{
        Advanced, Lineage, Mandate, Overrides, Preview, SignedKind, Subject, Transaction,
        VerifiedRelease,
    },
};

#[derive(Debug, thiserror::Error)]
pub(crate) enum PublishError {
    #[error("the signing key is {0}")]
    KeyState(&'static str),
    #[error(
        "{name} names {current}, whose {role} {theirs} is not an ancestor of this ticket's, {ours}"
    )]
    NotAfter { name: String, current: String, role: &'static str, theirs: Commit, ours: Commit },
    #[error("the benchmark hook exited with {exit} and wrote no report")]
    NoReport { exit: i32 },

    #[error("the notes {0}")]
    Notes(&'static str),
    #[error("{tag} is public without {missing}, and a public release never changes")]
    Incomplete { tag: Tag, missing: String },
    #[error("the admission is valid until {until}, and a run waits for at most {seconds} s")]
    AdmissionLive { until: jiff::Timestamp, seconds: u32 },
    #[error("the draft of {0} holds no signed evidence yet")]
    NotPrepared(Tag),
    #[error("{0} is public already")]
    AlreadyPublic(Tag),
    #[error("{0}")]
    Setting(String),
    #[error("{what}: {candidates}")]
    Ambiguous { what: &'static str, candidates: String },
}

impl Diagnostic for PublishError {
    fn diagnose(&self) -> Diagnosis {
        match self {
            Self::KeyState(_) => refused("KEY_UNFIT").hint("change the key's settings in its vault, or pin another version in lexops.toml"),
            Self::NotAfter { .. } => refused("POINTER_AHEAD").hint("a pointer never moves back; `lexops ticket list` shows what can still be published"),
            Self::NoReport { .. } => refused("REPORT_MISSING").hint("the hook must write its report to the path that {report} stands for"),

            Self::Notes(_) => refused("NOTES_INVALID"),
            Self::Incomplete { .. } => conflict("RELEASE_INCOMPLETE").hint("if it is not immutable, delete it and run this again; otherwise publish the next articles commit"),
            Self::AdmissionLive { .. } => Diagnosis::new(Status::Waiting, "ADMISSION_LIVE").hint("whoever read it could call the candidate; run the same command again nearer that time"),
            Self::NotPrepared(_) => Diagnosis::new(Status::Waiting, "NOT_PREPARED").hint("run the same command with --phase prepare first"),
            Self::AlreadyPublic(_) => conflict("RELEASE_PUBLIC").hint("a public release never changes; a new report gives a new tag"),
            Self::Setting(_) => usage("CONFIG_INVALID"),
            Self::Ambiguous { .. } => usage("TAG_NEEDED").hint("name one with --tag"),
        }
    }
}

/// How a publication is run, whatever its kind.
#[derive(Clone, Default)]
pub(crate) struct Options {
    pub(crate) dry_run: bool,
    pub(crate) overrides: Overrides,
    /// Rule 8: the digest of a pointer that may be replaced although it is not authentic.
    pub(crate) replace_pointer: Option<Sha256>,
}

pub(crate) enum Outcome {
    Published(Published),
    /// A dry run of a release that is public already.
    AlreadyPublic(Published, Preview),
    /// A dry run of one that is not.
    WouldPublish {
        repository: Repository,
        tag: Tag,
        preview: Preview,
    },
}

#[derive(Serialize)]
pub(crate) struct Published {
    pub(crate) repository: Repository,
    pub(crate) tag: Tag,
    pub(crate) commit: Commit,
    pub(crate) manifest_sha256: Sha256,
    pub(crate) url: String,
    pub(crate) assets: Vec<String>,
    /// Null in a dry run, and when there is no blob store.
    pub(crate) pointer: Option<Advanced>,
    /// The channel, or the publisher of an index.
    pub(crate) channel: PublisherId,
    pub(crate) prerelease: bool,
    /// The head of a checkout that `--allow-dirty` let pass.
    pub(crate) dirty_checkout: Option<Commit>,
    /// The tag of what GitHub shows as the latest release. Null but for files on GitHub.
    pub(crate) latest: Option<String>,
    /// Null for anything but an index.
    pub(crate) semantic_activation: Option<bool>,
    pub(crate) gate_failures: Vec<String>,
}

impl Published {
    pub(crate) fn new(verified: &VerifiedRelease, pointer: Option<Advanced>) -> Self {
        let bundle = &verified.bundle;
        let index = bundle.index().ok();
        Self {
            repository: bundle.repository.clone(),
            tag: bundle.tag.clone(),
            commit: bundle.commit.clone(),
            manifest_sha256: bundle.manifest_sha256,
            url: verified.release.url.clone(),
            assets: verified.contents.assets.keys().map(ToString::to_string).collect(),
            pointer,
            channel: bundle.pointer.owner().clone(),
            prerelease: verified.release.prerelease,
            dirty_checkout: bundle.files().ok().and_then(|it| it.place.dirty_checkout.clone()),
            latest: None,
            semantic_activation: index.map(|index| index.receipt.semantic_activation),
            gate_failures: index
                .map(|index| index.report.gate_failures.clone())
                .unwrap_or_default(),
        }
    }
}

async fn run(
    transaction: &Transaction<'_>,
    kind: &dyn SignedKind,
    lineage: &dyn Lineage,
    options: &Options,
) -> Result<Outcome> {
    if options.dry_run {
        let Subject { repository, tag, .. } = kind.subject().clone();
        return Ok(match transaction.rehearse_public(kind, lineage).await? {
            Some((verified, preview)) => {
                Outcome::AlreadyPublic(Published::new(&verified, None), preview)
            }
            None => {
                let preview = transaction.rehearse(kind, &options.overrides).await?;
                Outcome::WouldPublish { repository, tag, preview }
            }
        });
    }
    let publish = async {
        let verified = transaction.publish(kind, &options.overrides).await?;
        let pointer = match transaction.blobs {
            Some(_) => Some(transaction.advance(&verified, lineage, Mandate::Predecessor).await?),
            None => None,
        };
        Ok(Outcome::Published(Published::new(&verified, pointer)))
    };
    let outcome = publish.await;
    if let Err(error) = &outcome {
        transaction.record_stop(kind.subject(), error).await;
    }
    outcome
}
