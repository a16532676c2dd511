//! A release of evaluation evidence: an operator's draft of six files, completed and signed while
//! the candidate runs, and made public once the admission in it has expired.

mod draft;
mod release;
mod staging;

use release::EvaluationRelease;
use serde::Serialize;

use super::{
    RunIdentity,
    deploy::{Deployer, EvaluationSettings, Verifier},
    evidence,
};
use crate::{
    destinations::Forge,
    documents::{Commit, Document, Manifest, Repository, RevisionName, Sealed, Sha256, Tag},
    error::{Code, Context, Error, Gate, Result, Status, same},
    services::{Release, ServiceError},
    system::Sink,
    transaction::{DraftOwner, LockedRelease, Options, Preview, Signing, Subject, Tagging},
    verify::Keys,
};

/// A part of a publication, for a workflow that gives each part other credentials.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(crate) enum Phase {
    /// Up to a complete, signed draft whose admission has expired
    Prepare,
    /// From there to a public release; it signs nothing and runs no hook
    Publish,
    /// Read the public release back; it needs no Azure login and changes nothing
    Verify,
}

pub(crate) struct Evaluations<'a> {
    pub(crate) deployer: Deployer<'a>,
    /// Evidence is staged as a draft, so only a forge can publish it.
    pub(crate) forge: &'a Forge,
    pub(crate) settings: &'a EvaluationSettings,
    pub(crate) signing: Signing,
    pub(crate) identity: RunIdentity,
    pub(crate) keys: Keys,
}

pub(crate) struct EvaluationRequest {
    pub(crate) tag: Tag,
    pub(crate) revision: RevisionName,
    pub(crate) verifier_commit: Option<Commit>,
    /// Nothing for the whole of it.
    pub(crate) phase: Option<Phase>,
}

pub(crate) enum EvaluationOutcome {
    /// A dry run, and the gates that passed.
    WouldPublish(Preview),
    Prepared {
        url: String,
        manifest_sha256: Sha256,
    },
    Public(PublicEvidence),
}

#[derive(Serialize)]
pub(crate) struct PublicEvidence {
    pub(crate) repository: Repository,
    pub(crate) tag: Tag,
    /// The tagged commit of the ops repository.
    pub(crate) commit: Commit,
    pub(crate) code_commit: Commit,
    pub(crate) revision: RevisionName,
    pub(crate) manifest_sha256: Sha256,
    pub(crate) url: String,
    pub(crate) assets: Vec<String>,
    /// It has been promoted since, and so was left running. Null when Azure was not asked.
    pub(crate) has_traffic: Option<bool>,
}

/// The folder of these releases' claims.
pub(crate) const CLAIMS: &str = "_evaluations";

pub(crate) fn subject(repository: &Repository, tag: &Tag) -> Subject {
    let claimed = Subject::new(repository, tag, CLAIMS, format!("publish/evaluation/{tag}"));
    Subject { tagging: Tagging::Direct, draft_owner: DraftOwner::Person, ..claimed }
}

/// The command that finishes a publication. It has NAME for a revision that is not sealed yet.
pub(crate) fn resume_command(tag: &Tag, sealed: Option<&Sealed>) -> String {
    let mut documents = sealed.iter().flat_map(|sealed| sealed.contents.documents.values());
    let manifest = documents.find_map(|bytes| Manifest::parse(&bytes.0).ok());
    let revision = manifest.and_then(|it| it.source::<RevisionName>("candidate_revision").ok());
    let revision = revision.as_ref().map_or("NAME", RevisionName::as_str);
    format!("lexops publish evaluation --tag {tag} --revision {revision}")
}

impl Evaluations<'_> {
    pub(crate) fn subject(&self, tag: &Tag) -> Subject {
        subject(&self.deployer.fleet.settings.ops, tag)
    }

    pub(crate) async fn publish(
        &self,
        request: &EvaluationRequest,
        options: &Options,
    ) -> Result<EvaluationOutcome> {
        let (transaction, subject) = (&self.deployer.transaction, self.subject(&request.tag));
        let mut release = match request.phase {
            Some(Phase::Verify) => {
                transaction.reader().expect(&subject.repository, &subject.tag).await?
            }
            _ => self.forge.find_staged(&subject).await?,
        };
        // A run may have died before it could take back what the host did not lock.
        let may_take_back =
            !options.dry_run && matches!(request.phase, None | Some(Phase::Publish));
        if release.draft || (may_take_back && !release.immutable) {
            let kind = EvaluationRelease::plan(self, request, release.id).await?;
            if options.dry_run {
                let preview = transaction.preview(&kind, options).await?;
                return Ok(EvaluationOutcome::WouldPublish(preview));
            }
            let result = match request.phase {
                // The setting matters only to the last request, and a later job reads it for that.
                Some(Phase::Prepare) => {
                    transaction
                        .prepare(&kind, &Options { assume_immutable: true, ..Options::default() })
                        .await
                }
                _ => transaction.ensure_public(&kind, options).await,
            };
            let result = transaction.recording_stop(&subject, result).await;
            // It may have been running already. In a conflict, it is another run's.
            if result.as_ref().is_err_and(|error| error.status() != Status::Conflict)
                && let Err(more) = self.deployer.control.deactivate(&request.revision).await
            {
                transaction.retry.reporter.warn(&more.to_string());
            }
            release = result?;
            if let Some(manifest_sha256) = kind.manifest_sha256().filter(|_| release.draft) {
                self.deployer.control.deactivate(&request.revision).await?;
                return Ok(EvaluationOutcome::Prepared { url: release.url, manifest_sha256 });
            }
        }

        let mut public = self.read_back(request, release).await?;
        if !options.dry_run && request.phase != Some(Phase::Verify) {
            public.has_traffic =
                Some(match self.deployer.control.deactivate(&request.revision).await {
                    Err(error) if error.cause() == Code::REVISION_HAS_TRAFFIC => true,
                    rested => rested.map(|_| false)?,
                });
            transaction.mark_done(&subject).await?;
        }
        Ok(EvaluationOutcome::Public(public))
    }

    /// Checks the public release (G11). It needs no running candidate, so a finished publication can be repeated.
    async fn read_back(
        &self,
        request: &EvaluationRequest,
        release: Release,
    ) -> Result<PublicEvidence> {
        let Deployer { transaction, fleet, .. } = &self.deployer;
        let (read_back, ops) = (transaction.read_back(&self.keys), &fleet.settings.ops);
        let (locked, mut evidence) =
            evidence::read_back(read_back, ops, release, &self.settings.name).await?;
        let target = evidence.findings.target().clone();
        same("the evaluated revision", &request.revision, &target.revision_name)
            .about(&request.tag)?;
        let chosen = request.verifier_commit.as_ref();
        let verifier =
            Verifier::choose(&self.deployer, self.settings, &target.code_commit, chosen).await?;
        let check = async {
            evidence.check_signers(&locked.contents, &verifier.review_roots, &self.keys)?;
            fleet.main(ops).await?.require("tagged commit", &locked.tagged.commit)?;
            self.download_anonymously(&locked).await
        };
        check.await.gate(Gate::Public)?;
        Ok(PublicEvidence {
            assets: locked.assets.keys().map(ToString::to_string).collect(),
            repository: locked.repository,
            tag: locked.tag,
            commit: locked.tagged.commit,
            code_commit: target.code_commit,
            revision: target.revision_name,
            manifest_sha256: evidence.manifest_sha256,
            url: locked.release.url,
            has_traffic: None,
        })
    }

    /// Evidence is published for people who have no token.
    async fn download_anonymously(&self, locked: &LockedRelease) -> Result<()> {
        let (http, retry) = (&self.deployer.control.app.arm.http, self.deployer.transaction.retry);
        for (name, asset) in locked.assets.iter().filter(|_| self.settings.anonymous_download) {
            let Some(url) = &asset.public_url else { continue };
            let (action, expected) =
                (format!("downloading {name} with no token"), locked.contents.assets[name]);
            let sink = Sink::discard().limited(expected.size);
            // The link may take a moment to work.
            let download = || async {
                http.download(&action, url.clone(), &sink).await.map_err(ServiceError::may_pass)
            };
            let hint = "if the repository is private, set `evaluation.anonymous_download` to false";
            retry.resume(&sink, download).await.map_err(|error: Error| error.with_hint(hint))?;
            expected.require(&sink.measure()).about(action)?;
        }
        Ok(())
    }
}
