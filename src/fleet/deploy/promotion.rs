//! Moving the traffic from one named revision to another, and back if anything then fails.
//!
//! ```text
//! check -> start and verify the target -> open a receipt -> move -> read back -> stop the former -> close
//! ```
//!
//! A run that finds the traffic moved, and the receipt of this very move open, goes on from there.

use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

use super::{
    Control, DeployError, Deployer, EvaluationSettings, Verifier,
    binding::Build,
    control::not_yet,
    receipts::{Ending, Receipt, Receipts, Switch},
};
use crate::{
    documents::{Commit, RevisionName, Tag},
    error::{Context, Gate, Result, same},
    fleet::evidence,
    services::{apps::App, github::DeploymentLog},
    transaction::LockedRelease,
    verify::{Keys, lex::evidence::Evidence},
};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Operation {
    Promote,
    Rollback,
}

pub(crate) struct SwitchRequest {
    pub(crate) operation: Operation,
    pub(crate) revision: RevisionName,
    pub(crate) expected_current: RevisionName,
    /// The target's evidence.
    pub(crate) evaluation: Tag,
    pub(crate) verifier_commit: Option<Commit>,
    /// The newest successful receipt, if the operator names it.
    pub(crate) prior_receipt: Option<u64>,
    /// The operator vouches that the target has had the traffic, where no receipt says so.
    pub(crate) assume_served: bool,
    pub(crate) dry_run: bool,
}

#[derive(Serialize)]
pub(crate) struct Switched {
    #[serde(flatten)]
    switch: Switch,
    /// Null in a dry run, and when releases are embedded.
    pub(crate) receipt: Option<u64>,
    pub(crate) already_done: bool,
}

struct Promotion<'a> {
    deployer: &'a Deployer<'a>,
    settings: &'a EvaluationSettings,
    request: &'a SwitchRequest,
    release: LockedRelease,
    evidence: Evidence,
    verifier: Verifier<'a>,
    undo: Undo,
}

impl Deployer<'_> {
    pub(crate) async fn switch(
        &self,
        settings: &EvaluationSettings,
        request: &SwitchRequest,
        keys: &Keys,
    ) -> Result<Switched> {
        let SwitchRequest { revision: target, expected_current: current, .. } = request;
        if target == current {
            return Err(DeployError::Usage(format!(
                "{target} is both the target and the current revision"
            ))
            .into());
        }
        let app = self.control.routable().await?;
        if app.weight(target) < 100 {
            self.control.require_traffic(&app, &[current])?;
        }

        let (read_back, ops) = (self.transaction.read_back(keys), &self.fleet.settings.ops);
        let release = read_back.reader.find(ops, &request.evaluation).await?;
        let (release, mut evidence) =
            evidence::read_back(read_back, ops, release, &settings.name).await?;
        let evaluated = evidence.findings.target().clone();
        same("the evaluated revision", target, &evaluated.revision_name)
            .about(&request.evaluation)?;
        let chosen = request.verifier_commit.as_ref();
        let verifier = Verifier::choose(self, settings, &evaluated.code_commit, chosen).await?;
        evidence
            .check_signers(&release.contents, &verifier.review_roots, keys)
            .gate(Gate::Bundle)?;

        let switch = Switch {
            schema: Default::default(),
            operation: request.operation,
            app: self.control.app.id.folded(),
            revision: target.clone(),
            previous_revision: current.clone(),
            image: evidence.findings.admission.candidate_image.clone(),
            evaluation_release: request.evaluation.clone(),
            evaluation_manifest_sha256: evidence.manifest_sha256,
            verifier_commit: verifier.commit.clone(),
        };
        let (control, receipts) = (self.control.clone(), self.receipts());
        let undo = Undo { control, receipts, switch, begun: Arc::default() };
        Promotion { deployer: self, settings, request, release, evidence, verifier, undo }
            .run(&app)
            .await
    }

    fn receipts(&self) -> Option<Receipts> {
        let settings = self.control.settings.receipts.clone();
        let repository = self.fleet.settings.ops.clone();
        let log =
            DeploymentLog { repository, task: settings.task, environment: settings.environment };
        Some(Receipts { control: self.control.clone(), github: self.github.clone()?, log })
    }

    pub(crate) async fn last_receipt(&self) -> Result<Option<u64>> {
        let Some(receipts) = self.receipts() else { return Ok(None) };
        Ok(receipts.last_success().await?.map(|receipt| receipt.id))
    }
}

impl Promotion<'_> {
    async fn run(&self, app: &App) -> Result<Switched> {
        let Undo { control, receipts, switch, .. } = &self.undo;
        let done =
            |receipt, already_done| Switched { switch: switch.clone(), receipt, already_done };
        let has_moved = app.weight(&switch.revision) == 100;
        let (mut open, mut prior) = (None, None);
        if !has_moved {
            prior = self.check(app).await?;
        } else if let Some(receipts) = receipts {
            let is_ours = |it: &Receipt| {
                it.ending != Some(Ending::Failure) && it.switch.as_ref() == Some(switch)
            };
            match receipts.find(|_| true).await?.filter(is_ours) {
                Some(Receipt { id, ending: None, .. }) => open = Some(id),
                Some(Receipt { id, .. }) => return Ok(done(Some(id), true)),
                None => control.require_traffic(app, &[&switch.previous_revision])?,
            }
        } else if !control.has_routed(&switch.previous_revision, &switch.revision)? {
            control.require_traffic(app, &[&switch.previous_revision])?;
        } else if !control.revision(&switch.previous_revision).await?.is_active() {
            return Ok(done(None, true));
        }
        if self.request.dry_run {
            return Ok(done(None, false));
        }

        let bench = match has_moved {
            true => None,
            false => Some(self.verifier.prepare(&self.evidence.findings).await?),
        };
        let undo = self.undo.clone();
        let on_signal = control.on_signal(async move { undo.run().await });
        let forward = async {
            if let Some(bench) = &bench {
                self.verify(bench).await?;
                open = self.commit(prior).await?;
            }
            self.undo.begun.get_or_init(|| open);
            self.finish(open).await
        };
        let result = forward.await;
        let undone = match &result {
            Ok(()) => Ok(()),
            Err(_) => self.undo.run().await,
        };
        on_signal.dismiss();
        match (result, undone) {
            (Ok(()), _) => Ok(done(open, false)),
            (Err(error), Ok(())) => Err(error),
            (Err(error), Err(more)) => {
                control.retry().reporter.warn(&format!("it could not be undone: {more}"));
                Err(error.with_hint(
                    "`lexops deploy status` shows where the traffic is; the same command goes on from there",
                ))
            }
        }
    }

    /// All that can be refused with nothing changed. Gives the newest successful receipt.
    async fn check(&self, app: &App) -> Result<Option<u64>> {
        let (control, target) = (&self.undo.control, &self.request.revision);
        control.require_rest(app, Some(target)).await?;
        control.check_at_rest(&control.idle(target).await?, &self.evidence.findings).await?;
        let prior = self.deployer.last_receipt().await?;
        if self.request.prior_receipt.is_some() {
            same_receipt(self.request.prior_receipt, prior)?;
        }
        if self.request.operation == Operation::Rollback && !self.has_served().await? {
            return Err(DeployError::NeverServed(target.clone()).into());
        }
        Ok(prior)
    }

    /// A rollback accepts old evidence, and so must not be a way to promote.
    async fn has_served(&self) -> Result<bool> {
        let Undo { receipts, switch, .. } = &self.undo;
        let names_it =
            |it: &Switch| [&it.revision, &it.previous_revision].contains(&&switch.revision);
        let is_proof = |it: &Receipt| {
            it.ending == Some(Ending::Success) && it.switch.as_ref().is_some_and(names_it)
        };
        match receipts {
            Some(receipts) if !self.request.assume_served => {
                Ok(receipts.find(is_proof).await?.is_some())
            }
            _ => Ok(self.request.assume_served),
        }
    }

    async fn verify(&self, bench: &super::Workbench<'_>) -> Result<()> {
        let (control, findings) = (&self.undo.control, &self.evidence.findings);
        let running = control.start_evaluated(findings).await?;
        if let Some(hook) = &self.settings.hooks.verify_release {
            let hook = match self.request.operation {
                Operation::Promote => hook.clone(),
                Operation::Rollback => hook.with_arguments(&self.settings.rollback_arguments),
            };
            bench
                .run(("verify_release", &hook), &self.release.contents, &running, Vec::new())
                .await?;
        }
        let values = control.values(&running, &Build::of(findings));
        self.deployer.try_out("probe", &control.settings.hooks.probe, &values).await
    }

    /// The last look, and the receipt that says what is about to happen.
    async fn commit(&self, prior: Option<u64>) -> Result<Option<u64>> {
        let Undo { control, receipts, switch, .. } = &self.undo;
        control.require_traffic(&control.settled().await?, &[&switch.previous_revision])?;
        let is_running = control.revision(&switch.revision).await?.is_running();
        same("being active and running", &true, &is_running).about(&switch.revision)?;
        same_receipt(prior, self.deployer.last_receipt().await?)?;
        let Some(receipts) = receipts else { return Ok(None) };
        receipts.open(switch, &self.release.tagged.commit).await.map(Some)
    }

    async fn finish(&self, receipt: Option<u64>) -> Result<()> {
        let Undo { control, receipts, switch, .. } = &self.undo;
        control.route(&switch.previous_revision, &switch.revision).await?;
        control.publicly_serving(&Build::of(&self.evidence.findings)).await?;
        self.trim().await?;
        control.deactivate(&switch.previous_revision).await?;
        match receipts.as_ref().zip(receipt) {
            Some((receipts, id)) => receipts.close(id, Ending::Success).await,
            None => Ok(()),
        }
    }

    /// Azure purges the oldest inactive revisions. The former one must not be among them.
    async fn trim(&self) -> Result<()> {
        let Undo { control, switch, .. } = &self.undo;
        let Some(kept) = control.settings.keep_inactive else { return Ok(()) };
        let revisions = control.app.revisions().await?;
        let from_former = revisions.iter().skip_while(|it| it.name != switch.previous_revision);
        let needed = from_former.filter(|it| it.name != switch.revision).count();
        control.keep(kept.max(needed.try_into().unwrap_or(kept))).await
    }
}

fn same_receipt(expected: Option<u64>, found: Option<u64>) -> Result<(), DeployError> {
    let [expected, found] =
        [expected, found].map(|id| id.map_or("none".to_owned(), |id| id.to_string()));
    if expected == found { Ok(()) } else { Err(DeployError::OtherReceipt { expected, found }) }
}

/// Puts things back as they were. It goes by what it reads, since a reply may have been lost.
#[derive(Clone)]
struct Undo {
    control: Control,
    receipts: Option<Receipts>,
    switch: Switch,
    /// Set, with its receipt, once the move is this run's own. Before that, it is another run's.
    begun: Arc<OnceLock<Option<u64>>>,
}

impl Undo {
    async fn run(&self) -> Result<()> {
        let Self { control, receipts, switch, begun } = self;
        let (target, former) = (&switch.revision, &switch.previous_revision);
        let app = control.settled().await?;
        if app.weight(target) > 0 {
            if begun.get().is_none() {
                return Ok(());
            }
            // With traffic on a third revision, someone else is at work.
            control.require_traffic(&app, &[former, target])?;
            self.restart_former().await?;
            control.route(target, former).await?;
            control.make_room(target).await?;
        }
        control.stop(target, true).await?;
        let Some(receipts) = receipts else { return Ok(()) };
        let receipt = match begun.get() {
            Some(receipt) => *receipt,
            None => receipts.still_open(switch).await?,
        };
        match receipt {
            Some(id) => receipts.close(id, Ending::Failure).await,
            None => Ok(()),
        }
    }

    /// One that is scaled to zero never says "running", so only a failed start is a reason to stop.
    async fn restart_former(&self) -> Result<()> {
        let (control, former) = (&self.control, &self.switch.previous_revision);
        if control.revision(former).await?.is_active() {
            return Ok(());
        }
        control.activate(former).await?;
        let look = || async {
            let revision = control.revision(former).await?;
            let seen = format!("its runningState is {:?}", revision.properties.running_state);
            match revision.is_running() {
                true => Ok(Ok(())),
                false if revision.has_failed() => {
                    Err(DeployError::Failed(former.clone(), seen).into())
                }
                false => not_yet(seen),
            }
        };
        if let Err(late) = control.watch(&format!("{former} runs"), look).await? {
            control.retry().reporter.warn(&late.to_string());
        }
        Ok(())
    }
}
