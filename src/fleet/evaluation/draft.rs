//! G6 for evidence: the operator's draft holds exactly the six files, and they agree.

use super::Evaluations;
use crate::{
    destinations::ForgeError,
    documents::{AssetName, Commit, Contents, Document, Manifest, lex::evaluation_layout::Staged},
    error::{Context, Gate, Mismatch, Result, listed, same},
    fleet::deploy::Verifier,
    services::Asset,
    system::Sink,
    transaction::Subject,
    verify::lex::evidence::Findings,
};

/// The six files, which agree with each other and have their reviewer's signatures.
pub(super) struct StagedFiles<'a> {
    pub(super) contents: Contents,
    pub(super) findings: Findings,
    pub(super) verifier: Verifier<'a>,
}

impl<'a> Evaluations<'a> {
    pub(super) fn staged_names(&self) -> Staged<AssetName> {
        self.settings.files.staged().map(|file| file.name.clone())
    }

    /// The three files that publication adds.
    pub(super) fn added_names(&self) -> [AssetName; 3] {
        let signed = self.settings.name.signed();
        [self.settings.files.browser.name.clone(), signed.manifest, signed.signature]
    }

    pub(super) async fn check(
        &'a self,
        contents: Contents,
        chosen: Option<&Commit>,
    ) -> Result<StagedFiles<'a>> {
        let findings = Findings::read(&self.settings.name, self.staged_names(), &contents)
            .gate(Gate::Staging)?;
        let evaluated = &findings.target().code_commit;
        let verifier = Verifier::choose(&self.deployer, self.settings, evaluated, chosen).await?;
        findings
            .check_signers(&contents, &verifier.review_roots, &self.keys)
            .gate(Gate::Staging)?;
        Ok(StagedFiles { contents, findings, verifier })
    }

    pub(super) async fn draft_assets(&self, subject: &Subject, id: u64) -> Result<Vec<Asset>> {
        let assets = self.forge.host.assets(&subject.repository, id).await?;
        Ok(assets.ok_or_else(|| ForgeError::DraftGone { subject: subject.clone(), id })?)
    }

    /// What an earlier attempt added may be there too.
    pub(super) async fn read_draft(&self, subject: &Subject, id: u64) -> Result<Contents> {
        let (mut assets, added) = (self.draft_assets(subject, id).await?, self.added_names());
        assets.retain(|asset| !added.iter().any(|name| name.as_str() == asset.name));
        assets.sort_by(|left, right| left.name.cmp(&right.name));
        let mut files = self.settings.files.staged().all().map(|file| *file);
        files.sort_by_key(|file| &file.name);

        let [expected, found] = [
            Vec::from_iter(files.iter().map(|file| file.name.as_str())),
            Vec::from_iter(assets.iter().map(|asset| asset.name.as_str())),
        ];
        if expected != found {
            let beyond = |these: &[&str], those: &[&str]| {
                listed(these.iter().filter(|it| !those.contains(it)))
            };
            let (missing, extra) = (beyond(&expected, &found), beyond(&found, &expected));
            let found = format!("{} (missing: {missing}; extra: {extra})", listed(&found));
            return Err(Mismatch::new(
                format_args!("what the draft {id} holds"),
                listed(expected),
                found,
            )
            .into());
        }
        for (file, asset) in files.iter().zip(&assets) {
            same("the state", Asset::UPLOADED, &asset.state).about(&asset.name)?;
            file.require_size(asset.size)?;
        }
        self.download(subject, &assets).await
    }

    pub(super) async fn download(&self, subject: &Subject, assets: &[Asset]) -> Result<Contents> {
        let mut contents = Contents::default();
        for asset in assets {
            let (name, sink) = (&asset.name, Sink::memory(Manifest::LIMIT));
            self.forge.host.download(&subject.repository, asset, &sink).await.about(name)?;
            let found = contents.add_document(name.parse()?, sink.into_bytes());
            same("size", &asset.size, &found.size)
                .and(same("sha256", &asset.sha256.unwrap_or(found.sha256), &found.sha256))
                .about(name)?;
        }
        Ok(contents)
    }
}
