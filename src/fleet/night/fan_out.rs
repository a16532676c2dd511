//! A night whose ingests run elsewhere: each in its corpus repository's own workflow.

use std::{collections::BTreeMap, path::Path, time::Duration};

use async_trait::async_trait;
use serde::Serialize;

use super::{
    NightError, Nightly, Report, Start,
    ingest::UpdateFrom,
    run::{Plan, last_run},
    turn::Holding,
    workspace::{OrFail, Workspace},
};
use crate::{
    documents::{
        Commit, Document, Publisher, PublisherId, Time,
        lex::night::{FanOut, Night, Outcome, Record},
    },
    effects::{Effect, Made},
    error::{Code, Context, Result, Status, same},
    services::{
        GitHub, ServiceError,
        github::{Dispatch, WorkflowCall, WorkflowRun},
    },
    system::disk,
};

pub(crate) const INGEST_WORKFLOW: &str = "fleet-ingest.yml";
/// The artifact that the workflow uploads, and the file in it.
const ARTIFACT: [&str; 2] = ["lexops-record", "record.json"];
/// Each round asks about every publisher that is still out, so more of them mean longer pauses.
const PUBLISHERS_PER_PAUSE: usize = 10;

#[derive(Serialize)]
pub(crate) struct Dispatched {
    pub(crate) run: Time,
    pub(crate) code_commit: Commit,
    /// Those whose workflows were started.
    pub(crate) started: Vec<PublisherId>,
    /// Those that are left for the caller to ingest.
    pub(crate) to_start: Vec<PublisherId>,
    /// The records of those whose workflows could not be started.
    pub(crate) failed: Vec<Record>,
}

/// Where the publishers' records arrive.
#[derive(Clone, Copy)]
enum Inbox<'a> {
    Folder(&'a Path),
    Workflows(&'a GitHub, &'a Commit),
}

impl Nightly<'_> {
    /// Begins a night, and leaves it in the turn for [`Self::collect`].
    pub(crate) async fn dispatch(&self, start: Start, by_hand: bool) -> Result<Dispatched> {
        let dispatched = self.in_turn(async |turn| {
            let (_, night) = self.begin(turn, start).await?;
            let (run, code_commit) = (night.run, self.fleet.code().await?.tip()?.clone());
            let github = self.github.filter(|_| !by_hand);
            let fan_out = FanOut { code_commit: code_commit.clone(), by_hand: github.is_none() };
            turn.set_night(Some(Night { fan_out: Some(fan_out), ..night }));
            turn.save().await?;
            let (mut started, mut to_start, mut failed) = (Vec::new(), Vec::new(), Vec::new());
            for publisher in self.fleet.enabled() {
                let Some(github) = github else {
                    to_start.push(publisher.id.clone());
                    continue;
                };
                let call = self.call(publisher, run, &code_commit);
                let sent = self.job(run).once("dispatch", &StartIngest(github), &call).await;
                if let Err(setback) = sent.or_fail(Outcome::FailedDispatch, "dispatch") {
                    let record = self.failed(publisher, run, setback);
                    turn.note(&record);
                    failed.push(record);
                } else {
                    started.push(publisher.id.clone());
                }
            }
            Ok(Dispatched { run, code_commit, started, to_start, failed })
        });
        match dispatched.await {
            Err(error) => Err(self.report_error(error).await),
            done => done,
        }
    }

    fn call(&self, publisher: &Publisher, run: Time, code_commit: &Commit) -> WorkflowCall {
        let inputs = [
            ("publisher", publisher.id.to_string()),
            // GitHub's runner has been seen to rewrite a value that looks like a date.
            ("run", format!("night/{run}")),
            ("code_commit", code_commit.to_string()),
        ];
        WorkflowCall {
            repository: publisher.corpus_repo.clone(),
            file: INGEST_WORKFLOW.to_owned(),
            branch: self.fleet.settings.main_branch.clone(),
            inputs: inputs.into_iter().map(|(name, value)| (name.to_owned(), value)).collect(),
        }
    }

    /// One publisher's part of a night. It takes no turn, and writes nothing to the status branch.
    pub(crate) async fn ingest(
        &self,
        id: &PublisherId,
        run: Option<Time>,
        code_commit: Option<Commit>,
    ) -> Result<Record> {
        let (publisher, run) = (self.enabled(id)?, run.unwrap_or_else(|| self.now()));
        let workspace = Workspace::prepare(self, run, code_commit.as_ref()).await;
        Ok(self.ingest_in(&workspace, publisher, run, UpdateFrom::Publisher).await.record)
    }

    /// Gathers the records, from `folder` or else from the workflows, and ends the night.
    pub(crate) async fn collect(
        &self,
        folder: Option<&Path>,
        create_branch: bool,
    ) -> Result<Report> {
        if let Some(folder) = folder
            && fs_err::read_dir(folder)?.next().is_none()
        {
            return Err(NightError::NoRecords(format!("{} is empty", folder.display())).into());
        }
        let night = self.in_turn(async |turn| {
            let night = turn.night().ok_or(NightError::NotDispatched)?;
            let fan_out = night.fan_out.as_ref().ok_or(NightError::NotDispatched)?;
            let inbox = match (folder, self.github) {
                (Some(folder), _) => Inbox::Folder(folder),
                (None, Some(github)) if !fan_out.by_hand => {
                    Inbox::Workflows(github, &fan_out.code_commit)
                }
                _ => return Err(NightError::NoRecords("no workflow was started".to_owned()).into()),
            };
            if last_run(&self.fleet.read_status(create_branch).await?).await? == Some(night.run) {
                turn.set_night(None);
                return Err(NightError::NotDispatched.into());
            }
            let reports = self.gather(turn, &night, inbox).await;
            // The wait may have taken hours, and the tokens of what was opened before may have expired.
            self.fleet.forget().await;
            let status = self.fleet.read_status(create_branch).await?;
            self.finish(turn, &status, &night, Plan::Reports(reports)).await
        });
        self.raise_alarm(night.await).await
    }

    async fn gather(
        &self,
        turn: &Holding,
        night: &Night,
        inbox: Inbox<'_>,
    ) -> BTreeMap<PublisherId, Record> {
        let clock = &self.retry().clock;
        let deadline = clock.after(Duration::from_secs(self.settings.collect_seconds.into()));
        let mut reports: BTreeMap<_, _> =
            night.records.iter().map(|record| (record.publisher.clone(), record.clone())).collect();
        for round in 1.. {
            let is_late = clock.now() >= deadline;
            let out =
                Vec::from_iter(self.fleet.enabled().filter(|it| !reports.contains_key(&it.id)));
            let answers =
                self.in_parallel(out.iter().map(|it| self.report(it, night, inbox))).await;
            let mut waiting = 0usize;
            for (publisher, answer) in out.into_iter().zip(answers) {
                let may_come = match &answer {
                    Err(error) => {
                        error.status() == Status::Unavailable && !ServiceError::is_denial(error)
                    }
                    Ok(record) => record.is_none(),
                };
                if may_come && !is_late {
                    waiting += 1;
                    continue;
                }
                let silent = || {
                    NightError::NoReport(format!(
                        "no record came within {} s",
                        self.settings.collect_seconds
                    ))
                };
                let answer = answer.and_then(|record| Ok(record.ok_or_else(silent)?));
                let record = answer
                    .or_fail(Outcome::FailedReport, "collect")
                    .unwrap_or_else(|setback| self.failed(publisher, night.run, setback));
                self.step(format!("{}: {}", publisher.id, record.outcome));
                turn.note(&record);
                reports.insert(publisher.id.clone(), record);
            }
            if waiting == 0 {
                break;
            } else if round == 1 {
                self.step(format!("waiting for {waiting} of the publishers"));
            }
            let pause = self.retry().backoff(round) * waiting.div_ceil(PUBLISHERS_PER_PAUSE) as u32;
            let left = deadline.duration_since(clock.now()).try_into().unwrap_or_default();
            clock.sleep(pause.min(left)).await;
        }
        reports
    }

    /// Nothing while it may still come.
    async fn report(
        &self,
        publisher: &Publisher,
        night: &Night,
        inbox: Inbox<'_>,
    ) -> Result<Option<Record>> {
        let bytes = match inbox {
            Inbox::Workflows(github, code_commit) => {
                let call = || self.call(publisher, night.run, code_commit);
                self.retry().run(|| uploaded(github, call())).await?
            }
            Inbox::Folder(folder) => {
                let path = folder.join(format!("{}.json", publisher.id));
                if !path.try_exists()? {
                    return Err(
                        NightError::NoReport(format!("there is no {}", path.display())).into()
                    );
                }
                Some(disk::read(&path, Record::LIMIT)?)
            }
        };
        let check = |bytes: Vec<u8>| {
            let record = Record::parse(&bytes)?;
            same("publisher", &publisher.id, &record.publisher)?;
            same("run", &night.run, &record.run)?;
            Result::<_>::Ok(record)
        };
        bytes.map(check).transpose().about("its record")
    }
}

/// The runs of this call, oldest first. The workflow puts its inputs in its `run-name`.
async fn runs(github: &GitHub, call: &WorkflowCall) -> Result<Vec<WorkflowRun>> {
    let title = format!("Ingest {} for {}", call.inputs["publisher"], call.inputs["run"]);
    let runs = github.dispatched_runs(call).await?;
    Ok(runs.into_iter().rev().filter(|run| run.display_title == title).collect())
}

/// After a lost reply there can be two runs. The first to leave a record did the work.
async fn uploaded(github: &GitHub, call: WorkflowCall) -> Result<Option<Vec<u8>>> {
    let mut ended = None;
    for run in runs(github, &call).await? {
        let Some(conclusion) = run.conclusion else { return Ok(None) };
        match github.artifact_file(&call.repository, run.id, ARTIFACT, Record::LIMIT).await? {
            Some(bytes) => return Ok(Some(bytes)),
            None => {
                ended =
                    Some(format!("{} ended as `{conclusion}`, and left no record", run.html_url))
            }
        }
    }
    ended.map_or(Ok(None), |problem| Err(NightError::NoReport(problem).into()))
}

/// A repeat is harmless: the workflow's runs wait for each other, and a second finds no change.
struct StartIngest<'a>(&'a GitHub);

#[async_trait]
impl Effect for StartIngest<'_> {
    const ID: &'static str = "github.ingest.v1";
    type Input = WorkflowCall;
    type Receipt = Made;

    async fn lookup(&self, call: &WorkflowCall) -> Result<Option<Made>> {
        Ok(runs(self.0, call).await?.first().map(|_| Made {}))
    }

    async fn perform(&self, call: &WorkflowCall) -> Result<Made> {
        match self.0.dispatch(call).await? {
            Dispatch::Started(_) => Ok(Made {}),
            Dispatch::Refused(error) => {
                let hint = error.hint().unwrap_or_default().to_owned();
                Err(error.recast(Code::DISPATCH_REFUSED.hint(hint)))
            }
        }
    }

    fn describe(&self, call: &WorkflowCall) -> String {
        format!("started {} in {}", call.file, call.repository)
    }
}
