//! Flows in a folder of their own, with operators that only record what they are asked to do.

mod artifact;
mod authority;
mod kernel;
mod rules;
mod syntax;
mod work;

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use async_trait::async_trait;
use futures::executor::block_on;

use super::{
    Approval, Decision, FlowError, Flows, Id, Request, Run, Selection, State, Verb, WorkView,
    catalog::{Digests, Facts, Handlers},
    predicate::Facets,
};
use crate::{
    documents::Sha256,
    error::{Code, Error, Result},
    system::{Silent, clock::ManualClock},
};

const STOCK: &str = include_str!("../../../manifests/flows/index-release.flow.ts");
const ESSAY: &str = include_str!("essay.flow.ts");
const SOURCE: &str = ".lexops/flows/index-release.flow.ts";
const ARTIFACT: &str = ".lexops/flows/index-release.flow.ir.json";
const SETTINGS: &str = r#"
    lock = "deps.lock"
    hosts = ["codex", "claude"]
    identity.release-owner = { kind = "literal", value = "owner" }
"#;
/// As they stand in [`STOCK`].
const ACTIVATION: &str = "      requires: { authorities: [\"human\"] },\n";
const DELEGATION: &str = "      delegation: trustedDelegation(\"autonomy\"),\n";

#[track_caller]
fn edited(source: &str, from: &str, to: &str) -> String {
    assert!(source.contains(from), "the source lacks {from}");
    source.replacen(from, to, 1)
}

fn id(text: &str) -> Id {
    Id::known(text)
}

/// What the trusted operators act on.
#[derive(Default)]
struct Outside {
    facets: RefCell<BTreeMap<&'static str, &'static str>>,
    performed: RefCell<Vec<String>>,
    is_unreachable: Cell<bool>,
    has_no_login: Cell<bool>,
    /// Operators report success, and change nothing.
    is_inert: Cell<bool>,
    /// The next operator has its effect, and then fails with this code.
    then_fails: Cell<Option<Code>>,
}

fn failure(code: Code) -> Error {
    Error::from(FlowError::NoSource).recast(code)
}

#[async_trait(?Send)]
impl Handlers for Outside {
    async fn observe(&self, facts: &Facts<'_>) -> Result<Facets> {
        if self.is_unreachable.get() {
            return Err(failure(Code::SERVICE_UNAVAILABLE));
        }
        let mut seen =
            BTreeMap::from([("staging", "empty"), ("release", "none"), ("pointer", "behind")]);
        seen.extend(self.facets.borrow().iter());
        seen.retain(|_, _| !facts.digests.is_empty());
        Ok(seen.into_iter().map(|(facet, value)| (id(facet), value.to_owned())).collect())
    }

    async fn lacks(&self, _: &Id, _: &Facts<'_>) -> Result<Option<String>> {
        Ok(self.has_no_login.get().then(|| "there is no login".to_owned()))
    }

    fn digests(&self, _: &Id, facts: &Facts<'_>) -> Result<Digests> {
        let built =
            facts.outputs.iter().map(|(id, bytes)| (id.to_string(), Sha256::of(bytes).to_string()));
        Ok(facts.digests.clone().into_iter().chain(built).collect())
    }

    async fn perform(&self, operator: &Id, _: &str, _: &Facts<'_>) -> Result<Digests> {
        self.performed.borrow_mut().push(operator.to_string());
        let change = match operator.as_str() {
            "index.stage" => Some(("staging", "staged")),
            "release.publish" => Some(("release", "verified")),
            "pointer.swap" => Some(("pointer", "current")),
            "staging.cleanup" => Some(("staging", "empty")),
            _ => None,
        };
        self.facets.borrow_mut().extend(change.filter(|_| !self.is_inert.get()));
        let learnt = [("ticket_id".to_owned(), "1".to_owned())].into();
        self.then_fails.take().map_or(Ok(learnt), |code| Err(failure(code)))
    }
}

struct Repo {
    _folder: tempfile::TempDir,
    flows: Flows,
    outside: Outside,
    clock: Arc<ManualClock>,
    /// Of every input. Another value names another run.
    input: Cell<&'static str>,
}

impl Repo {
    fn uncompiled(source: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let flows = Flows {
            root: folder.path().canonicalize().unwrap(),
            repository: "example/ops".to_owned(),
            settings: toml::from_str(SETTINGS).unwrap(),
            configuration: ("lexops.toml", Sha256::of(b"")),
        };
        let (outside, clock) = Default::default();
        let repo = Self { _folder: folder, flows, outside, clock, input: Cell::new("first") };
        for (path, text) in [
            ("lexops.toml", ""),
            ("deps.lock", "1"),
            ("notes.md", "Take notes."),
            ("facts.json", r#"{ "required": ["count"] }"#),
            (".lexops/flows/build-index.md", "Build it."),
            (".lexops/flows/build.schema.json", "{}"),
            (SOURCE, source),
        ] {
            repo.write(path, text);
        }
        repo
    }

    fn new(source: &str) -> Self {
        let repo = Self::uncompiled(source);
        repo.compile();
        repo
    }

    /// The stock flow, or one like it, approved and with its work done.
    fn built(source: &str) -> Self {
        let repo = Self::new(source);
        repo.approve();
        assert_eq!(repo.drive(), "WORK_REQUIRED");
        repo.do_work("{}").unwrap();
        repo
    }

    fn path(&self, path: &str) -> PathBuf {
        self.flows.root.join(path)
    }

    fn write(&self, path: impl AsRef<Path>, bytes: impl AsRef<[u8]>) {
        let path = self.flows.root.join(path);
        fs_err::create_dir_all(path.parent().unwrap()).unwrap();
        fs_err::write(path, bytes).unwrap();
    }

    fn read(&self, path: &str) -> String {
        fs_err::read_to_string(self.path(path)).unwrap()
    }

    #[track_caller]
    fn edit(&self, path: &str, from: &str, to: &str) {
        self.write(path, edited(&self.read(path), from, to));
    }

    /// Every file but the locks.
    fn files(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let (mut files, mut open) = (BTreeMap::new(), vec![self.flows.root.clone()]);
        while let Some(path) = open.pop() {
            match fs_err::read_dir(&path) {
                Ok(entries) => open.extend(entries.map(|entry| entry.unwrap().path())),
                Err(_) if path.ends_with("compile.lock") => {}
                Err(_) => _ = files.insert(path.clone(), fs_err::read(path).unwrap()),
            }
        }
        files
    }

    #[track_caller]
    fn compile(&self) -> Sha256 {
        self.flows.compile(None).unwrap().0[0].program_fingerprint
    }

    fn open(&self) -> Result<Run<'_>> {
        let inputs = self.flows.program(None)?.entries.remove(0).inputs;
        let inputs = inputs.into_iter().map(|id| (id, self.input.get().to_owned())).collect();
        self.flows.open(
            Selection { inputs, ..Selection::default() },
            &self.outside,
            self.clock.clone(),
        )
    }

    fn state(&self) -> State {
        self.open().unwrap().read().unwrap()
    }

    fn state_file(&self) -> PathBuf {
        self.open().unwrap().folder.join("state.json")
    }

    /// `done`, the prescribed transition, or the code of the suspension or of the error.
    fn next(&self) -> String {
        outcome(self.open().and_then(|run| block_on(run.next())))
    }

    fn drive(&self) -> String {
        outcome(self.open().and_then(|run| block_on(run.drive(&Silent))))
    }

    fn performed(&self) -> String {
        self.outside.performed.take().join(" ")
    }

    fn request(&self) -> Option<Request> {
        match block_on(self.open().unwrap().next()).unwrap().0 {
            Decision::Suspended(suspension) => suspension.request,
            _ => None,
        }
    }

    /// A yes to the request that is open now.
    #[track_caller]
    fn approval(&self) -> Approval {
        let Request { fingerprint, subject, .. } = self.request().expect("no request is open");
        let provider = subject.human_identity_provider_fingerprint;
        Approval { request: fingerprint, provider, human: "owner".to_owned(), expires_in: None }
    }

    /// Whether it was new, or the code of the error.
    fn authorize(&self, approval: &Approval) -> Result<bool, &'static str> {
        block_on(self.open().unwrap().authorize(approval)).map(|it| it.1).map_err(|it| it.code())
    }

    #[track_caller]
    fn approve(&self) {
        assert_eq!(self.authorize(&self.approval()), Ok(true));
    }

    fn work(&self, verb: Verb) -> Result<WorkView> {
        let run = self.open()?;
        block_on(run.work(&run.program().work[0].id, verb))
    }

    /// Writes the first output, and completes the work.
    fn do_work(&self, output: impl AsRef<[u8]>) -> Result<WorkView> {
        self.write(&self.work(Verb::Show)?.outputs[0].file, output);
        self.work(Verb::Complete)
    }
}

fn outcome(decided: Result<(Decision, State)>) -> String {
    match decided {
        Ok((Decision::Done, _)) => "done".to_owned(),
        Ok((Decision::Prescribed(step), _)) => step.transition.to_string(),
        Ok((Decision::Suspended(suspension), _)) => suspension.code.to_owned(),
        Err(error) => error.code().to_owned(),
    }
}

/// The code of the error, and its message.
#[track_caller]
fn refusal<T>(result: Result<T>) -> (&'static str, String) {
    let error = result.err().expect("it was accepted");
    (error.code(), error.to_string())
}
