//! One run of a flow: finding it, and the commands that move it.
//!
//! One lock covers each short change of its state, and another a whole `run`. So an approval can be
//! revoked while a long step is being performed, and the next step will see that.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc, time::Duration};

use super::{
    Approval, Decision, FlowError, Flows, Identity,
    artifact::Artifact,
    authority::Grant,
    catalog::{Catalog, Digests, Facts, Handlers},
    fingerprint,
    kernel::Prescription,
    origin::Origin,
    program::{Entry, Program},
    release,
    state::{self, State},
    values::Id,
};
use crate::{
    documents::json::pretty,
    error::{Code, Context, Error, Result, listed, same, same_or_absent},
    system::{Clock, Lock, Reporter, disk},
};

const MAX_STEPS: u32 = 256;

/// How a command names a run. What is left out is taken from the run, or is the only one there is.
#[derive(Default)]
pub(crate) struct Selection {
    pub(crate) flow: Option<Id>,
    pub(crate) entry: Option<Id>,
    pub(crate) inputs: Vec<(Id, String)>,
    pub(crate) run_id: Option<String>,
}

pub(crate) struct Run<'a> {
    pub(crate) id: String,
    pub(crate) origin: Origin,
    pub(super) flows: &'a Flows,
    pub(super) artifact: Artifact,
    pub(super) catalog: &'a Catalog,
    pub(super) handlers: &'a dyn Handlers,
    pub(super) clock: Arc<dyn Clock>,
    pub(super) folder: PathBuf,
}

fn only(kind: &str, given: Option<Id>, known: Vec<Id>) -> Result<Id, FlowError> {
    match (given, &known[..]) {
        (Some(id), _) => Ok(id),
        (None, [id]) => Ok(id.clone()),
        (None, []) => Err(FlowError::Drift("no flow has been compiled".to_owned())),
        (None, _) => Err(FlowError::Usage(format!("--{kind} must name one of: {}", listed(known)))),
    }
}

impl Flows {
    fn run_folder(&self, id: &str) -> PathBuf {
        self.root.join(state::FOLDER).join(id)
    }

    pub(super) fn stored(&self, id: &str) -> Result<Option<State>> {
        let is_id =
            id.strip_prefix("run-").is_some_and(|it| it.bytes().all(|it| it.is_ascii_hexdigit()));
        let (folder, path) = (self.run_folder(id), self.run_folder(id).join("state.json"));
        if !is_id || !path.try_exists()? {
            return Ok(None);
        }
        disk::read_document(&path)
            .map(Some)
            .or_hint(format!("delete {}, and start the run again", folder.display()))
    }

    /// This machine's runs, each with its id.
    pub(crate) fn runs(&self) -> Result<Vec<(String, State)>> {
        let mut runs = Vec::new();
        for id in disk::names_in(&self.root.join(state::FOLDER))? {
            runs.extend(self.stored(&id)?.map(|state| (id, state)));
        }
        Ok(runs)
    }

    pub(crate) fn program(&self, flow: Option<Id>) -> Result<Program> {
        Ok(self.load(&only("flow", flow, self.compiled()?)?)?.program)
    }

    pub(crate) fn open<'a>(
        &'a self,
        selection: Selection,
        handlers: &'a dyn Handlers,
        clock: Arc<dyn Clock>,
    ) -> Result<Run<'a>> {
        let Selection { flow, entry, inputs: given, run_id } = selection;
        let mut inputs = BTreeMap::new();
        for (id, value) in given {
            if value.is_empty() || inputs.insert(id.clone(), value).is_some() {
                return Err(FlowError::Usage(format!("the input `{id}` needs one value")).into());
            }
        }
        let stored = run_id.as_ref().map(|id| {
            self.stored(id)?.ok_or_else(|| Error::from(FlowError::NoRun(format!("{id:.80}"))))
        });
        let stored = stored.transpose()?.map(|state| state.origin);

        let artifact = self.load(&only(
            "flow",
            flow.or(stored.as_ref().map(|it| it.flow.clone())),
            self.compiled()?,
        )?)?;
        let entries = Vec::from_iter(artifact.program.entries.iter().map(|it| it.id.clone()));
        let entry =
            only("entry", entry.or(stored.as_ref().map(|it| it.entry.clone())), entries.clone())?;
        let unknown = || {
            FlowError::Usage(format!(
                "there is no entry `{entry}`; there are: {}",
                listed(&entries)
            ))
        };
        let wanted =
            &artifact.program.entries.iter().find(|it| it.id == entry).ok_or_else(unknown)?.inputs;

        let mut origin = Origin {
            flow: artifact.program.id().clone(),
            entry: entry.clone(),
            inputs,
            repository: self.repository.clone(),
            worktree: self.root.to_string_lossy().into_owned(),
        };
        if let Some((id, stored)) = run_id.zip(stored) {
            let given = std::mem::replace(&mut origin.inputs, stored.inputs.clone());
            given
                .iter()
                .try_for_each(|(id, value)| {
                    same_or_absent(
                        format_args!("the input `{id}`"),
                        stored.inputs.get(id),
                        Some(value),
                    )
                })
                .and(same_origin(&id, &stored, &origin))
                .map_err(|it| {
                    Error::from(it)
                        .recast(Code::RUN_MISMATCH.hint("leave --run-id out to start another run"))
                })
                .about(id)?;
        }
        if !origin.inputs.keys().eq(wanted) {
            let (wanted, given) = (listed(wanted), listed(origin.inputs.keys()));
            let problem = format!(
                "the entry `{entry}` takes these inputs, each as --input NAME=VALUE: {wanted}; it was given: {given}"
            );
            return Err(FlowError::Usage(problem).into());
        }
        let id = origin.run_id();
        Ok(Run {
            folder: self.run_folder(&id),
            id,
            origin,
            flows: self,
            artifact,
            catalog: &release::CATALOG,
            handlers,
            clock,
        })
    }

    /// Ends every grant of a run, and gives their number. It works however the flow has drifted.
    pub(crate) async fn revoke(&self, id: &str, human: &str, clock: &dyn Clock) -> Result<usize> {
        let missing = || FlowError::NoRun(format!("{id:.80}"));
        self.stored(id)?.ok_or_else(missing)?;
        let _lock = wait_for_lock(self.run_folder(id), clock).await?;
        let mut state = self.stored(id)?.ok_or_else(missing)?;
        let ended = state.grants.revoke(human, clock.now());
        disk::write(&self.run_folder(id).join("state.json"), &pretty(&state)).map(|()| ended)
    }
}

fn same_origin(id: &str, stored: &Origin, found: &Origin) -> Result<(), crate::error::Mismatch> {
    same("the flow", &stored.flow, &found.flow)?;
    same("the entry", &stored.entry, &found.entry)?;
    same("the repository", &stored.repository, &found.repository)?;
    same("the worktree", &stored.worktree, &found.worktree)?;
    same("the id that its state gives", id, &stored.run_id())
}

/// It polls, so that a signal is still heard.
async fn wait_for_lock(folder: PathBuf, clock: &dyn Clock) -> Result<Lock> {
    let (path, end) = (folder.join("state.lock"), clock.after(Lock::PATIENCE));
    while clock.now() < end {
        match Lock::try_take(&path)? {
            Some(lock) => return Ok(lock),
            None => clock.sleep(Duration::from_millis(20)).await,
        }
    }
    Err(disk::LockBusy(path).into())
}

impl Run<'_> {
    pub(crate) fn program(&self) -> &Program {
        &self.artifact.program
    }

    pub(super) fn entry(&self) -> &Entry {
        self.program()
            .entries
            .iter()
            .find(|it| it.id == self.origin.entry)
            .expect("it was found on opening")
    }

    pub(crate) fn target(&self) -> &Id {
        &self.entry().target
    }

    pub(super) fn identity(&self) -> Result<(&Id, &Identity)> {
        let role = self.program().program.human_identity.as_ref();
        let role = role
            .ok_or(FlowError::Usage("this flow has nothing that a person signs off".to_owned()))?;
        let missing = || {
            let problem = format!(
                "the flow names the role `{role}`, and lexops.toml has no [flows.identity.{role}]"
            );
            Error::from(FlowError::Usage(problem))
                .recast(Code::CONFIG_INVALID.hint(r#"give it kind = "literal" and value = "NAME""#))
        };
        Ok((role, self.flows.settings.identity.get(role).ok_or_else(missing)?))
    }

    pub(super) fn reset_hint(&self) -> String {
        format!("to do the work again, start over with `lexops flow reset --run-id {}`", self.id)
    }

    /// The state as it stands now. Nothing is written.
    pub(super) fn read(&self) -> Result<State> {
        let new = || State::new(self.origin.clone(), self.artifact.program_fingerprint);
        let mut state = self.flows.stored(&self.id)?.unwrap_or_else(new);
        same_origin(&self.id, &state.origin, &self.origin).about(&self.id)?;
        self.refresh(&mut state).map(|()| state)
    }

    /// What `change` has done is kept even if it then fails, since that may be a withdrawn grant.
    pub(super) async fn update<T>(
        &self,
        change: impl AsyncFnOnce(&mut State) -> Result<T>,
    ) -> Result<T> {
        let _lock = wait_for_lock(self.folder.clone(), &*self.clock).await?;
        let mut state = self.read()?;
        let result = change(&mut state).await;
        state.work.iter().try_for_each(|record| self.make_staging_root(record))?;
        if self.flows.stored(&self.id)?.as_ref() != Some(&state) {
            disk::write(&self.folder.join("state.json"), &pretty(&state))?;
        }
        result
    }

    /// Decides one step, and changes nothing outside this machine.
    pub(crate) async fn next(&self) -> Result<(Decision, State)> {
        self.update(async |state| Ok((self.decide(state).await?, state.clone()))).await
    }

    /// Decides, performs, verifies and commits, until the run is done or suspended.
    pub(crate) async fn drive(&self, reporter: &dyn Reporter) -> Result<(Decision, State)> {
        let _driving = Lock::try_take(&self.folder.join("run.lock"))?
            .ok_or(FlowError::Busy(self.id.clone()))?;
        for taken in 0..=MAX_STEPS {
            // The step is decided and marked as started under one lock, so nothing changes between.
            let begin = async |state: &mut State| {
                let decision = self.decide(state).await?;
                let Decision::Prescribed(step) = &decision else {
                    return Ok((decision, state.clone()));
                };
                if taken == MAX_STEPS {
                    return Err(FlowError::Endless(MAX_STEPS).into());
                }
                if let Some(binding) = self.catalog.binding(&step.transition) {
                    state.started = Some(step.transition.clone());
                    // Whatever settles it must be of these very digests.
                    if binding.settled_by.is_some() {
                        state.digests = step.digests.clone();
                    }
                }
                Ok((decision, state.clone()))
            };
            // A file may have changed during the last step.
            if taken > 0
                && self.flows.load(&self.origin.flow)?.program_fingerprint
                    != self.artifact.program_fingerprint
            {
                return Err(FlowError::Drift(
                    "the flow was compiled again during this run".to_owned(),
                )
                .into());
            }
            let (step, before) = match self.update(begin).await? {
                (Decision::Prescribed(step), state) => (step, state),
                ended => return Ok(ended),
            };
            reporter.step(&format!("performing {}", step.transition));
            let learnt = match self.perform(&step, &before).await {
                Err(error) if error.cause() == Code::EFFECT_UNCERTAIN => {
                    let advice = error.hint().unwrap_or_default().to_owned();
                    self.update(async |state| Ok(state.uncertain.replace(advice))).await?;
                    continue;
                }
                performed => performed?,
            };
            let commit = async |state: &mut State| match state.revision == before.revision {
                true => self.commit(state, step, learnt).await,
                // Another command has moved the run on, so the next round decides anew.
                false => Ok(()),
            };
            self.update(commit).await?;
        }
        Err(FlowError::Endless(MAX_STEPS).into())
    }

    async fn perform(&self, step: &Prescription, state: &State) -> Result<Digests> {
        if self.catalog.binding(&step.transition).is_none() {
            return Ok(Digests::new());
        }
        let facts = Facts { outputs: &step.outputs, ..self.facts(&state.facets, &step.digests) };
        let occasion = format!("{}-{}", self.id, state.revision);
        match self.handlers.perform(&step.transition, &occasion, &facts).await {
            // The fault is in the work, and that is sealed.
            Err(error) if step.work_result.is_some() && error.is_refusal() => {
                let own = error.hint().map(|hint| format!("{hint}; ")).unwrap_or_default();
                Err(error.with_hint(own + &self.reset_hint()))
            }
            performed => performed,
        }
    }

    /// Gives the grant, and whether it is new.
    pub(crate) async fn authorize(&self, approval: &Approval) -> Result<(Grant, bool)> {
        let authorize = async |state: &mut State| {
            let (role, identity) = self.identity()?;
            let (expected, found) = (fingerprint(identity), approval.provider);
            if expected != found {
                return Err(FlowError::OtherProvider { role: role.clone(), expected, found }.into());
            }
            if let Identity::Literal { value } = identity
                && value.trim() != approval.human
            {
                let (expected, found) = (value.clone(), approval.human.clone());
                return Err(FlowError::OtherHuman { role: role.clone(), expected, found }.into());
            }
            let decision = self.decide(state).await?;
            if let Some(grant) = state
                .grants
                .all()
                .find(|it| it.request == approval.request && it.human == approval.human)
            {
                return match grant.expires_at == approval.expiry(grant.at) {
                    true => Ok((grant.clone(), false)),
                    false => Err(FlowError::OtherExpiry(grant.human.clone()).into()),
                };
            }
            let request = match decision {
                Decision::Suspended(suspension) => suspension.request,
                _ => None,
            };
            match request {
                Some(request) if request.fingerprint == approval.request => {
                    Ok((state.grants.grant(&request, approval, self.clock.now()), true))
                }
                // The current fingerprint is not shown here: it comes only with what it stands for.
                other => {
                    let expected = if other.is_some() {
                        "the one that is open now"
                    } else {
                        "none, since none is open"
                    };
                    Err(FlowError::OtherRequest {
                        expected: expected.to_owned(),
                        found: approval.request,
                    }
                    .into())
                }
            }
        };
        self.update(authorize).await
    }

    /// Starts over with no facets, work or grants. Nothing outside is undone.
    pub(crate) async fn reset(&self) -> Result<()> {
        let _driving = Lock::try_take(&self.folder.join("run.lock"))?
            .ok_or(FlowError::Busy(self.id.clone()))?;
        let reset = async |state: &mut State| {
            self.interrupt(state);
            if state.started.is_none() {
                (state.facets, state.digests) = Default::default();
            }
            state.grants.end_all();
            state.advance();
            Ok(())
        };
        self.update(reset).await
    }
}
