//! The gates of an evaluation, and the three files that its publication adds.

use std::{sync::OnceLock, time::Duration};

use async_trait::async_trait;
use jiff::Timestamp;

use super::{EvaluationRequest, Evaluations, Phase, draft::StagedFiles};
use crate::{
    documents::{AssetName, Commit, Contents, Document, Listing, Manifest, Sha256, Time},
    error::{Context, Gate, Mismatch, Result, same},
    fleet::{
        FleetError,
        deploy::{Control, DeployError, Deployer, Running, Workbench},
    },
    services::Body,
    system::disk,
    transaction::{Checked, Notary, Preview, Publishable, Subject},
    verify::{
        VerifyError,
        lex::evidence::{Evidence, SKEW},
    },
};

pub(super) struct EvaluationRelease<'a> {
    evaluations: &'a Evaluations<'a>,
    request: &'a EvaluationRequest,
    subject: Subject,
    draft: u64,
    staged: StagedFiles<'a>,
    listing: Listing,
    /// Known once G9 has passed.
    manifest_sha256: OnceLock<Sha256>,
}

impl<'a> EvaluationRelease<'a> {
    pub(super) async fn plan(
        evaluations: &'a Evaluations<'a>,
        request: &'a EvaluationRequest,
        draft: u64,
    ) -> Result<Self> {
        let subject = evaluations.subject(&request.tag);
        let contents = evaluations.read_draft(&subject, draft).await.gate(Gate::Staging)?;
        let staged = evaluations.check(contents, request.verifier_commit.as_ref()).await?;
        let target = staged.findings.target();
        same("the evaluated revision", &request.revision, &target.revision_name)
            .and(same("the tag that follows from the report", &request.tag, &staged.findings.tag))
            .gate(Gate::Staging)?;

        let listing = Listing {
            target: Self::tagged_commit(evaluations, &subject).await?,
            title: format!("{} {:.12}", evaluations.settings.title, target.code_commit),
            // The manifest's sources are fixed, so this is the record of the verifier.
            notes: format!(
                "Signed evidence of the evaluation of `{}`. A promotion verifies it again.\n\n\
                 Evaluated commit: {}\nVerifier commit: {}",
                target.revision_name, target.code_commit, staged.verifier.commit
            ),
            prerelease: false,
            latest: false,
            branch: Some(evaluations.deployer.fleet.settings.main_branch.clone()),
        };
        Ok(Self {
            evaluations,
            request,
            subject,
            draft,
            staged,
            listing,
            manifest_sha256: OnceLock::new(),
        })
    }

    /// This run's commit, unless an earlier attempt chose another one of the main branch.
    async fn tagged_commit(evaluations: &Evaluations<'_>, subject: &Subject) -> Result<Commit> {
        let Deployer { transaction, fleet, .. } = &evaluations.deployer;
        let own = evaluations.identity.check(fleet, transaction.retry).await.gate(Gate::Key)?;
        let earlier = match transaction.destination.tag(&subject.repository, &subject.tag).await? {
            Some(tagged) => Some(tagged.commit),
            None => transaction.live_seal(subject).await?.map(|sealed| sealed.listing.target),
        };
        let Some(earlier) = earlier.filter(|earlier| *earlier != own) else { return Ok(own) };
        let main = fleet.main(&subject.repository).await.gate(Gate::Host)?;
        main.require("tagged commit", &earlier)
            .or_hint("lexops never moves a tag; delete it if it is a mistake")
            .gate(Gate::Host)?;
        Ok(earlier)
    }

    pub(super) fn manifest_sha256(&self) -> Option<Sha256> {
        self.manifest_sha256.get().copied()
    }

    fn control(&self) -> &Control {
        &self.evaluations.deployer.control
    }

    fn now(&self) -> Timestamp {
        self.evaluations.deployer.transaction.retry.clock.now()
    }

    /// How long the admission stays valid. At the very instant of its expiry it still is.
    fn admission_left(&self) -> Option<Duration> {
        self.staged.findings.admission.expires_at.duration_since(self.now()).try_into().ok()
    }

    async fn check_candidate(&self) -> Result<()> {
        self.control().routable().await?;
        let revision = self.control().idle(&self.request.revision).await?;
        self.control().check_at_rest(&revision, &self.staged.findings).await
    }

    /// All that needs the candidate to run. Gives all nine files.
    async fn examine(&self, bench: &Workbench<'_>, key: &impl Notary) -> Result<Contents> {
        let (settings, findings) = (self.evaluations.settings, &self.staged.findings);
        let (hooks, mut contents) = (&settings.hooks, self.staged.contents.clone());
        let running = self.control().start_evaluated(findings).await?;
        bench.run(("verify_report", &hooks.verify_report), &contents, &running, Vec::new()).await?;

        let name = &settings.files.browser.name;
        let browser = contents.add_document(name.clone(), self.sample(bench, &running).await?);
        let origin = (Time::floor(self.now()), &findings.target().code_commit);
        let (sources, files) = (findings.sources(browser.sha256), contents.assets.clone());
        key.sign_into(&mut contents, &settings.name.signed(), origin, sources, files).await?;
        if let Some(hook) = &hooks.verify_release {
            bench.run(("verify_release", hook), &contents, &running, Vec::new()).await?;
        }
        Ok(contents)
    }

    async fn sample(&self, bench: &Workbench<'_>, running: &Running) -> Result<Vec<u8>> {
        let settings = self.evaluations.settings;
        let file = &settings.files.browser;
        let out = bench.evidence.join(file.name.as_str());
        let hook = ("browser", &settings.hooks.browser);
        bench.run(hook, &self.staged.contents, running, vec![("out", out.clone().into())]).await?;
        if !out.exists() {
            return Err(
                DeployError::NoOutput { hook: "browser", what: file.name.to_string() }.into()
            );
        }
        file.require_size(fs_err::metadata(&out)?.len())?;
        let bytes = disk::read(&out, Manifest::LIMIT)?;
        let browser = self.staged.findings.check_browser(&bytes).about(&file.name)?;
        let base_url = browser.base_url.trim_end_matches('/').to_ascii_lowercase();
        same("base_url", &running.base_url.to_ascii_lowercase(), &base_url).about(&file.name)?;
        if browser.run_at.duration_since(self.now()) > SKEW {
            let expected = format!("a time before {:.0}", self.now());
            return Err(Mismatch::new("run_at", expected, browser.run_at)).about(&file.name);
        }
        Ok(bytes)
    }

    /// With no claim to hold them, the prepared files are in the draft alone.
    async fn prepared(&self) -> Result<Contents> {
        let added = self.evaluations.added_names();
        let mut assets = self.evaluations.draft_assets(&self.subject, self.draft).await?;
        assets.retain(|it| it.is_finished() && added.iter().any(|name| name.as_str() == it.name));
        if assets.len() < added.len() {
            return Err(FleetError::NotPrepared(self.subject.tag.clone()).into());
        }
        let mut contents = self.evaluations.download(&self.subject, &assets).await?;
        contents.assets.extend(self.staged.contents.assets.clone());
        Ok(contents)
    }
}

#[async_trait]
impl Publishable for EvaluationRelease<'_> {
    fn subject(&self) -> &Subject {
        &self.subject
    }

    fn target(&self) -> &Commit {
        &self.listing.target
    }

    async fn check_inputs(&self) -> Result<Vec<Gate>> {
        let seconds = self.evaluations.settings.max_wait_seconds;
        if self.admission_left().is_some_and(|left| left > Duration::from_secs(seconds.into())) {
            let until = self.staged.findings.admission.expires_at;
            return Err(FleetError::AdmissionLive { until, seconds }.into());
        }
        Ok(vec![Gate::Sources, Gate::Staging])
    }

    async fn preview(&self) -> Result<Preview> {
        self.evaluations.signing.check_alone(&self.evaluations.keys).await?;
        self.check_candidate().await?;
        Ok(Preview::new([Gate::Key], self.target(), &self.staged.contents.assets))
    }

    async fn assemble(&self, _: &str) -> Result<Contents> {
        if self.request.phase == Some(Phase::Publish) {
            return self.prepared().await;
        }
        let key = self.evaluations.signing.check_alone(&self.evaluations.keys).await?;
        self.check_candidate().await?;
        let bench = self.staged.verifier.prepare(&self.staged.findings).await?;
        let mut contents =
            self.control().borrow(&self.request.revision, self.examine(&bench, &key)).await?;
        // The claim need not hold what the draft does.
        contents.documents.retain(|name, _| self.staged.contents.document(name).is_none());
        Ok(contents)
    }

    async fn verify_contents(&self, contents: &Contents) -> Result<Checked> {
        let Evaluations { settings, keys, .. } = self.evaluations;
        let mut whole = contents.clone();
        whole.documents.extend(self.staged.contents.documents.clone());
        let evidence = Evidence::check(&settings.name, &whole, keys).gate(Gate::Bundle)?;
        self.manifest_sha256.get_or_init(|| evidence.manifest_sha256);
        Ok(Checked { listing: self.listing.clone(), bundle: None })
    }

    // Only the operator has the staged files, should one leave the draft.
    async fn body(&self, name: &AssetName, _: &Contents) -> Result<Body> {
        Err(VerifyError::Missing(name.to_string())).about(format!("the draft {}", self.draft))
    }

    fn staged_draft(&self) -> Option<u64> {
        Some(self.draft)
    }

    async fn wait_until_publishable(&self) -> Result<()> {
        let retry = self.evaluations.deployer.transaction.retry;
        while let Some(left) = self.admission_left() {
            let pause = Duration::from_secs(left.as_secs() + 1);
            retry.reporter.step(&format!("waiting {pause:?} for the admission to expire"));
            retry.clock.sleep(pause).await;
        }
        self.control().idle(&self.request.revision).await.map(drop)
    }
}
