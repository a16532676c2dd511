//! The application at one commit, the clones that its hooks work in, and how a step of that fails.

use std::path::PathBuf;

use super::{NightError, Nightly};
use crate::{
    documents::{
        Commit, Document, Publisher, Time,
        lex::night::{Failure, Outcome, Record},
    },
    error::{Context, Error, Result},
    fleet::ticket::{Push, PushInput},
    services::{Hook, WorkingCopy, hooks::Values},
    system::{Scratch, disk},
};

const CORPUS_DEPTH: u32 = 50;

/// A step that failed, and the outcome that this gives its record.
#[derive(Clone)]
pub(super) struct Setback {
    outcome: Outcome,
    step: &'static str,
    error: Error,
    exit_code: Option<i32>,
    output: Option<String>,
}

/// The migration keeps no record of a failure, and simply stops.
impl From<Setback> for Error {
    fn from(setback: Setback) -> Self {
        setback.error
    }
}

pub(super) trait OrFail<T> {
    fn or_fail(self, outcome: Outcome, step: &'static str) -> Result<T, Setback>;
}

impl<T, E: Into<Error>> OrFail<T> for Result<T, E> {
    fn or_fail(self, outcome: Outcome, step: &'static str) -> Result<T, Setback> {
        self.map_err(|error| Setback {
            outcome,
            step,
            error: error.into(),
            exit_code: None,
            output: None,
        })
    }
}

impl Nightly<'_> {
    /// The record may become public, and must not depend on where the work was done.
    pub(super) fn fail(&self, record: &mut Record, setback: Setback) {
        let Setback { outcome, step, error, exit_code, output } = setback;
        self.warn(format!("{}: {error}", record.publisher));
        let message = error.to_string();
        // A hook's error goes on with its output.
        let message = if output.is_some() { message.lines().next() } else { Some(&*message) };
        let hint = error.hint().filter(|_| error.is_refusal());
        let message = format!("{:.2000}", message.unwrap_or_default())
            + &hint.map(|hint| format!("; {hint}")).unwrap_or_default();
        record.outcome = outcome;
        record.failure = Some(Failure {
            step: step.to_owned(),
            code: error.code().to_owned(),
            message: self.without_paths(&message),
            exit_code,
            output: output.map(|output| self.without_paths(&output)),
        });
    }

    /// The record of a publisher whose work never began here.
    pub(super) fn failed(&self, publisher: &Publisher, run: Time, setback: Setback) -> Record {
        let mut record = Record::of_publisher(&publisher.id, run, Outcome::Failed);
        self.fail(&mut record, setback);
        record
    }

    pub(super) fn without_paths(&self, text: &str) -> String {
        let work = self.datasets.work.display().to_string();
        let mut pieces = text.split(&work);
        let mut text = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            // A scratch folder's random name follows.
            let named = piece.strip_prefix(std::path::is_separator).unwrap_or(piece);
            text.extend(["{work}", named.trim_start_matches(|c: char| c.is_ascii_hexdigit())]);
        }
        text.replace(&self.hooks.root.display().to_string(), "{root}")
    }
}

pub(super) struct Workspace<'a> {
    pub(super) nightly: &'a Nightly<'a>,
    pub(super) run: Time,
    pub(super) code_commit: Commit,
    pub(super) deriver_tree: Commit,
    folder: Scratch,
}

impl<'a> Workspace<'a> {
    /// Checks the code out if a hook needs it, by default at its head, and runs the `prepare` hook.
    pub(super) async fn prepare(
        nightly: &'a Nightly<'a>,
        run: Time,
        code_commit: Option<&Commit>,
    ) -> Result<Self, Setback> {
        let open = async {
            let (fleet, folder) = (nightly.fleet, Scratch::new(&nightly.datasets.work)?);
            let code = fleet.code().await?;
            let code_commit = code_commit.map_or_else(|| code.tip(), Ok)?;
            code.require("code commit", code_commit)?;
            let deriver_tree = match &fleet.settings.deriver_path {
                Some(path) => code.tree_id(code_commit, path).await?,
                None => code.root_tree(code_commit).await?,
            };
            if nightly.needs_code() {
                fleet.git.checkout(&fleet.settings.code, code_commit, &folder.join("code")).await?;
            }
            Result::<_>::Ok(Self {
                nightly,
                run,
                code_commit: code_commit.clone(),
                deriver_tree,
                folder,
            })
        };
        let workspace = open.await.or_fail(Outcome::FailedPrepare, "checkout")?;
        if let Some(hook) = &nightly.settings.hooks.prepare {
            workspace.hook("prepare", hook, Vec::new(), Outcome::FailedPrepare).await?;
        }
        Ok(workspace)
    }

    pub(super) fn path(&self) -> &std::path::Path {
        self.folder.path()
    }

    pub(super) fn corpus_folder(&self, publisher: &Publisher) -> PathBuf {
        self.folder.join("corpora").join(publisher.id.as_str())
    }

    pub(super) async fn clone_corpus(&self, publisher: &Publisher) -> Result<WorkingCopy, Setback> {
        let (fleet, folder) = (self.nightly.fleet, self.corpus_folder(publisher));
        let (repository, branch) = (&publisher.corpus_repo, &fleet.settings.main_branch);
        let copy = fleet.git.working_copy(repository, branch, CORPUS_DEPTH, folder).await;
        copy.or_fail(Outcome::FailedClone, "clone")
    }

    pub(super) async fn clone_articles(&self) -> Result<WorkingCopy, Setback> {
        let (fleet, folder) = (self.nightly.fleet, self.folder.join("articles"));
        let (repository, branch) = (&fleet.settings.articles, &fleet.settings.main_branch);
        let copy = fleet.git.working_copy(repository, branch, 1, folder).await;
        copy.or_fail(Outcome::FailedClone, "clone")
    }

    /// The placeholders of a hook that works on one publisher.
    pub(super) fn values(&self, publisher: &Publisher) -> Values {
        let scope = self.nightly.fleet.settings.scopes.get(&publisher.id);
        vec![
            ("publisher", publisher.id.as_str().into()),
            ("corpus", self.corpus_folder(publisher).into()),
            ("corpus_name", publisher.corpus_repo.name().into()),
            (
                "scope",
                scope.map(|path| self.folder.join("code").join(path)).unwrap_or_default().into(),
            ),
        ]
    }

    pub(super) async fn hook(
        &self,
        name: &'static str,
        hook: &Hook,
        mut values: Values,
        failed: Outcome,
    ) -> Result<(), Setback> {
        values.extend([
            ("code", self.folder.join("code").into()),
            ("code_commit", self.code_commit.as_str().into()),
            ("deriver_tree_id", self.deriver_tree.as_str().into()),
            ("articles", self.folder.join("articles").into()),
            ("now", self.run.to_string().into()),
        ]);
        let ended = self.nightly.hooks.finish(name, hook, values).await;
        let ended = ended.or_fail(failed.clone(), name)?;
        ended.require(&[0]).map(drop).or_fail(failed, name).map_err(|setback| Setback {
            exit_code: ended.exit_code(),
            output: Some(ended.output),
            ..setback
        })
    }

    pub(super) async fn verify(
        &self,
        publisher: &Publisher,
        failed: Outcome,
    ) -> Result<(), Setback> {
        let hook = &self.nightly.settings.hooks.verify;
        self.hook("verify", hook, self.values(publisher), failed).await
    }

    /// Runs a hook that asks the publisher, with that publisher's own arguments added.
    pub(super) async fn poll(&self, publisher: &Publisher, hook: &Hook) -> Result<(), Setback> {
        self.nightly.step(format!("ingesting {}", publisher.id));
        let own = self.nightly.publishers.get(&publisher.id);
        let hook = hook.with_arguments(own.map_or(&[], |own| &own.ingest_arguments));
        self.hook("ingest", &hook, self.values(publisher), Outcome::FailedIngest).await
    }

    pub(super) async fn commit(&self, copy: &WorkingCopy, message: &str) -> Result<Commit> {
        copy.commit(message, self.nightly.fleet.settings.ops.name(), self.run).await
    }

    pub(super) async fn push(&self, copy: &WorkingCopy, commit: &Commit) -> Result<(), Setback> {
        let input = PushInput {
            repository: copy.repository.clone(),
            branch: copy.branch.clone(),
            base: Some(copy.base.clone()),
            commit: commit.clone(),
        };
        let push = Push { git: &self.nightly.fleet.git, copy };
        let pushed = self.nightly.job(self.run).ensure("push", &push, &input).await;
        pushed.map(drop).or_fail(Outcome::FailedPush, "push")
    }
}

impl Nightly<'_> {
    pub(super) fn job(&self, run: Time) -> crate::effects::Job<'_> {
        self.effects().job(format!("night/{run}"))
    }

    fn needs_code(&self) -> bool {
        let hooks = self
            .settings
            .hooks
            .named()
            .chain(self.migration.into_iter().flat_map(|it| it.hooks.named()));
        let ingest = &self.settings.hooks.ingest;
        let own = self.publishers.values().map(|own| ingest.with_arguments(&own.ingest_arguments));
        let mut all = hooks.map(|(_, hook)| hook.clone()).chain(own);
        all.any(|hook| hook.mentions("code") || hook.mentions("scope"))
    }
}

/// A file of a clone, if it has that.
pub(super) fn read(copy: &WorkingCopy, file: &str, limit: u64) -> Result<Option<Vec<u8>>> {
    let path = copy.join(file);
    path.try_exists()?.then(|| disk::read(&path, limit)).transpose()
}

pub(super) fn read_document<T: Document>(copy: &WorkingCopy, file: &str) -> Result<Option<T>> {
    let parse = |bytes: Vec<u8>| T::parse(&bytes).about(format!("{file} in {}", copy.repository));
    read(copy, file, T::LIMIT)?.map(parse).transpose()
}

pub(super) fn require_document<T: Document>(copy: &WorkingCopy, file: &'static str) -> Result<T> {
    let missing = || NightError::Missing { repository: copy.repository.clone(), file };
    Ok(read_document(copy, file)?.ok_or_else(missing)?)
}
