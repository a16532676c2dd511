//! The application's own code, at the commit that is trusted to judge some evidence.

use super::{
    Deployer, EvaluationSettings,
    binding::{Build, Running},
};
use crate::{
    documents::{Commit, Contents, Document, lex::evaluation::ReviewRoots},
    error::{Context, Gate, Mismatch, Result},
    services::{Hook, hooks::Values},
    system::{Scratch, disk},
    verify::lex::evidence::Findings,
};

pub(crate) struct Verifier<'a> {
    deployer: &'a Deployer<'a>,
    settings: &'a EvaluationSettings,
    pub(crate) commit: Commit,
    pub(crate) review_roots: ReviewRoots,
}

/// A checkout of the verifier that is ready to run, and a folder for the evidence.
pub(crate) struct Workbench<'a> {
    verifier: &'a Verifier<'a>,
    findings: &'a Findings,
    code: Scratch,
    pub(crate) evidence: Scratch,
}

impl<'a> Verifier<'a> {
    /// The evaluated commit, or a later one on the main branch that mends the verifier.
    pub(crate) async fn choose(
        deployer: &'a Deployer<'a>,
        settings: &'a EvaluationSettings,
        evaluated: &Commit,
        chosen: Option<&Commit>,
    ) -> Result<Self> {
        let choose = async {
            let (code, commit) = (deployer.fleet.code().await?, chosen.unwrap_or(evaluated));
            code.require("evaluated commit", evaluated)?;
            code.require("verifier commit", commit)?;
            if commit != evaluated {
                if !code.leads_to(evaluated, commit).await? {
                    let expected = format!("a descendant of the evaluated commit {evaluated}");
                    return Err(Mismatch::new("the verifier commit", expected, commit).into());
                }
                let warning = format!("the verifier is {commit}, not the evaluated {evaluated}");
                deployer.transaction.retry.reporter.warn(&warning);
            }
            let (path, tip) = (&settings.review_roots, code.tip()?);
            let read = async |commit| {
                let bytes = code.read(commit, path, ReviewRoots::LIMIT).await?;
                ReviewRoots::parse(&bytes).about(code.describe(commit, path))
            };
            let mut review_roots = read(commit).await?;
            if tip != commit {
                review_roots.revoke_as(&read(tip).await?);
            }
            Result::<_>::Ok(Self { deployer, settings, commit: commit.clone(), review_roots })
        };
        choose.await.gate(Gate::Sources)
    }

    /// The slow work, which is done before any revision is started.
    pub(crate) async fn prepare(&'a self, findings: &'a Findings) -> Result<Workbench<'a>> {
        let Deployer { fleet, hooks, work, .. } = self.deployer;
        let (code, evidence) = (Scratch::new(work)?, Scratch::new(work)?);
        fleet.git.checkout(&fleet.settings.code, &self.commit, code.path()).await?;
        for hook in &self.settings.hooks.prepare {
            self.deployer.announce("prepare");
            hooks.run("prepare", hook, vec![("code", code.path().into())], &[0]).await?;
        }
        Ok(Workbench { verifier: self, findings, code, evidence })
    }
}

impl Workbench<'_> {
    /// Runs a hook beside a fresh copy of `contents`, so that no hook sees what another has changed.
    pub(crate) async fn run(
        &self,
        (name, hook): (&'static str, &Hook),
        contents: &Contents,
        running: &Running,
        more: Values,
    ) -> Result<()> {
        let Verifier { deployer, settings, .. } = self.verifier;
        disk::write_documents(self.evidence.path(), contents)?;
        let mut values = deployer.control.values(running, &Build::of(self.findings));
        let signed = settings.name.signed();
        let files = self.findings.names.named().into_iter();
        let files = files.chain([("manifest", &signed.manifest), ("signature", &signed.signature)]);
        values.extend(files.map(|(key, name)| (key, self.evidence.join(name.as_str()).into())));
        values.extend([
            ("code", self.code.path().into()),
            ("evidence", self.evidence.path().into()),
            ("evidence_sha256", self.findings.target().evidence_sha256.to_string().into()),
        ]);
        values.extend(more);
        deployer.announce(name);
        deployer.hooks.run(name, hook, values, &[0]).await.map(drop)
    }
}

impl Deployer<'_> {
    pub(super) fn announce(&self, hook: &str) {
        self.transaction.retry.reporter.step(&format!("running the {hook} hook"));
    }
}
