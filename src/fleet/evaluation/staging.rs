//! The operator's part: six files from this machine become a draft, under their configured names.

use std::path::PathBuf;

use async_trait::async_trait;
use serde::Serialize;

use super::{Evaluations, draft::StagedFiles};
use crate::{
    documents::{
        AssetName, Commit, Contents, Document, Listing, Manifest, Repository, RevisionName, Tag,
        lex::evaluation_layout::Staged,
    },
    error::{Context, Gate, Result},
    fleet::FleetError,
    services::Body,
    system::disk,
    transaction::{Checked, Preview, Publishable, Subject},
    verify::VerifyError,
};

#[derive(Serialize)]
pub(crate) struct StagedEvidence {
    pub(crate) repository: Repository,
    pub(crate) tag: Tag,
    pub(crate) revision: RevisionName,
    pub(crate) url: String,
    pub(crate) admission_expires_at: jiff::Timestamp,
}

struct Draft {
    subject: Subject,
    listing: Listing,
    contents: Contents,
}

impl Evaluations<'_> {
    pub(crate) async fn stage(
        &self,
        paths: &Staged<PathBuf>,
        verifier: Option<&Commit>,
    ) -> Result<StagedEvidence> {
        let mut contents = Contents::default();
        for (file, path) in self.settings.files.staged().all().into_iter().zip(paths.all()) {
            file.require_size(fs_err::metadata(path)?.len())
                .about(path.display())
                .gate(Gate::Staging)?;
            contents.add_document(file.name.clone(), disk::read(path, Manifest::LIMIT)?);
        }
        let StagedFiles { contents, findings, .. } = self.check(contents, verifier).await?;
        let (transaction, subject) = (&self.deployer.transaction, self.subject(&findings.tag));
        if transaction.public(&subject).await?.is_some() {
            return Err(FleetError::AlreadyPublic(subject.tag).into());
        }

        let target = findings.target();
        let listing = Listing {
            // Publication chooses the commit. Leaving it out lets a later rerun find this draft.
            target: Commit::null(),
            branch: Some(self.deployer.fleet.settings.main_branch.clone()),
            title: format!("Pending {} {:.12}", self.settings.title, target.code_commit),
            notes: format!(
                "The evaluation of `{}`, not yet verified or signed.",
                target.revision_name
            ),
            prerelease: false,
            latest: false,
        };
        let draft = Draft { subject, listing, contents };
        Ok(StagedEvidence {
            url: self.forge.stage(transaction, &draft).await?.url,
            repository: draft.subject.repository,
            tag: draft.subject.tag,
            revision: target.revision_name.clone(),
            admission_expires_at: findings.admission.expires_at,
        })
    }
}

#[async_trait]
impl Publishable for Draft {
    fn subject(&self) -> &Subject {
        &self.subject
    }

    fn target(&self) -> &Commit {
        &self.listing.target
    }

    async fn check_inputs(&self) -> Result<Vec<Gate>> {
        Ok(vec![Gate::Sources, Gate::Staging])
    }

    async fn preview(&self) -> Result<Preview> {
        Ok(Preview::new([], self.target(), &self.contents.assets))
    }

    async fn assemble(&self, _: &str) -> Result<Contents> {
        Ok(self.contents.clone())
    }

    async fn verify_contents(&self, _: &Contents) -> Result<Checked> {
        Ok(Checked { listing: self.listing.clone(), bundle: None })
    }

    // Every file is a document, and so is in memory.
    async fn body(&self, name: &AssetName, _: &Contents) -> Result<Body> {
        Err(VerifyError::Missing(name.to_string()).into())
    }
}
