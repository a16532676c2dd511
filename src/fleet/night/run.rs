//! A night from its start to its status commit.

use std::{collections::BTreeMap, time::Duration};

use serde::Serialize;

use super::{
    DatasetPolicy, NightError, Nightly,
    derive::Derived,
    ingest::{Ingested, UpdateFrom},
    turn::Holding,
    workspace::{OrFail, Workspace},
};
use crate::{
    documents::{
        Commit, Document, Publisher, PublisherId, Time, json,
        lex::night::{CorpusCounts, Kpi, Night, Outcome, Record, Stage},
    },
    error::{Gate, Result},
    fleet::{
        articles::{self, DatasetOutcome, DatasetRequest},
        ticket::{StatusTree, TICKET_PATH},
    },
    services::WorkingCopy,
};

#[derive(Clone, Copy, Default)]
pub(crate) struct Start {
    /// By default, now.
    pub(crate) run: Option<Time>,
    pub(crate) create_branch: bool,
}

/// Where a night's corpora get their changes from.
pub(super) enum Plan<'a> {
    Poll,
    Forced(&'a PublisherId),
    Reports(BTreeMap<PublisherId, Record>),
}

#[derive(Serialize)]
pub(crate) struct Report {
    pub(crate) run: Time,
    /// Null if the application could not be prepared.
    pub(crate) code_commit: Option<Commit>,
    /// The publishers' in the registry's order, then those of the three stages.
    pub(crate) records: Vec<Record>,
    pub(crate) kpi: Kpi,
    /// The `queue_commit` of tonight's ticket.
    pub(crate) published_status_commit: Commit,
    /// Where a failure was reported.
    pub(crate) issue_url: Option<String>,
}

impl Nightly<'_> {
    pub(crate) async fn run(&self, start: Start, forced: Option<&PublisherId>) -> Result<Report> {
        forced.map(|id| self.enabled(id)).transpose()?;
        let night = self.in_turn(async |turn| {
            let (status, night) = self.begin(turn, start).await?;
            self.finish(turn, &status, &night, forced.map_or(Plan::Poll, Plan::Forced)).await
        });
        self.raise_alarm(night.await).await
    }

    /// Reads the status branch, and first records there any night that was cut short.
    pub(super) async fn settle(&self, turn: &Holding, may_create: bool) -> Result<StatusTree> {
        let status = self.fleet.read_status(may_create).await?;
        let Some(night) = turn.night() else { return Ok(status) };
        if last_run(&status).await? == Some(night.run) {
            turn.set_night(None);
            return Ok(status);
        }
        self.warn(format!("the run of {} did not reach its end", night.run));
        let records = super::history::as_far_as(self.fleet, &night);
        self.fleet.write_status(&status, &files(&records), night.run, &self.job(night.run)).await?;
        turn.set_night(None);
        self.report_records(night.run, &records, None).await;
        self.fleet.read_status(false).await
    }

    pub(super) async fn begin(&self, turn: &Holding, start: Start) -> Result<(StatusTree, Night)> {
        let status = self.settle(turn, start.create_branch).await?;
        let run = self.stamp(&status, start.run).await?;
        let night = Night { run, fan_out: None, records: Vec::new() };
        turn.set_night(Some(night.clone()));
        turn.save().await?;
        Ok((status, night))
    }

    /// Runs are told apart by their stamps alone, so no two may share one.
    pub(super) async fn stamp(&self, status: &StatusTree, given: Option<Time>) -> Result<Time> {
        match (given, last_run(status).await?) {
            (Some(given), Some(last)) if given <= last => {
                Err(NightError::NotLater { given, last }.into())
            }
            (Some(given), _) => Ok(given),
            (None, last) => {
                while last == Some(self.now()) {
                    self.retry().clock.sleep(Duration::from_millis(100)).await;
                }
                Ok(self.now())
            }
        }
    }

    pub(super) async fn finish(
        &self,
        turn: &Holding,
        status: &StatusTree,
        night: &Night,
        plan: Plan<'_>,
    ) -> Result<Report> {
        let run = night.run;
        let pinned = night.fan_out.as_ref().map(|it| &it.code_commit);
        let workspace = Workspace::prepare(self, run, pinned).await;
        let one = async |publisher| {
            let ingested = self.ingest_in(&workspace, publisher, run, plan.source(publisher)).await;
            turn.note(&ingested.record);
            ingested
        };
        let ingested = self.in_parallel(self.fleet.enabled().map(one)).await;
        turn.keep().await?;
        let corpora = Vec::from_iter(ingested.iter().filter_map(|it| it.corpus.as_ref()));
        let mut records = Vec::from_iter(ingested.iter().map(|it| it.record.clone()));

        let record = match unhealthy(&records) {
            failed if corpora.is_empty() => Record::blocked(Stage::Derive, run, failed),
            failed => Record {
                warnings: failed.iter().map(|id| format!("{id} keeps its earlier files")).collect(),
                ..Record::of_stage(Stage::Derive, run, Outcome::RanNoChange)
            },
        };
        let Derived { record, counts, articles } = match &workspace {
            Ok(workspace) => workspace.derive(&corpora, record).await,
            Err(_) => Derived::nothing(record),
        };
        turn.note(&record);
        turn.keep().await?;
        records.push(record);
        // The branches have moved since they were last read.
        self.fleet.forget().await;

        let forced = if let Plan::Forced(id) = plan { Some(id) } else { None };
        let (record, ticket) = match (&workspace, &articles, forced) {
            (_, _, Some(id)) if unhealthy(&records).contains(id) => {
                (Record::blocked(Stage::Ticket, run, vec![id.clone()]), None)
            }
            (Ok(workspace), Some((_, commit)), _) => {
                workspace.queue(status, &corpora, commit, forced).await
            }
            _ => (Record::blocked(Stage::Ticket, run, vec![Stage::Derive.id()]), None),
        };
        records.push(record);
        let record = self.dataset(run, articles.as_ref(), unhealthy(&records)).await;
        turn.note(&record);
        records.push(record);

        let sum = |count: fn(&CorpusCounts) -> u64| {
            ingested.iter().map(|it| count(&it.counts)).fold(0, u64::saturating_add)
        };
        let corpus = CorpusCounts { works: sum(|it| it.works), versions: sum(|it| it.versions) };
        let kpi = Kpi { run, corpus, articles: counts };
        let mut files = files(&records);
        files.extend(ticket.map(|ticket| (TICKET_PATH.to_owned(), ticket.to_bytes())));
        files.push((Kpi::PATH.to_owned(), with_line(status.file(Kpi::PATH).await?, &kpi)));
        let published_status_commit =
            self.fleet.write_status(status, &files, run, &self.job(run)).await?;
        turn.set_night(None);
        let code_commit = workspace.as_ref().ok().map(|it| it.code_commit.clone());
        Ok(Report { run, code_commit, records, kpi, published_status_commit, issue_url: None })
    }

    pub(super) async fn ingest_in<'p>(
        &self,
        workspace: &Result<Workspace<'_>, super::workspace::Setback>,
        publisher: &'p Publisher,
        run: Time,
        source: UpdateFrom<'_>,
    ) -> Ingested<'p> {
        match workspace {
            Ok(workspace) => workspace.ingest(publisher, source).await,
            Err(setback) => {
                let record = self.failed(publisher, run, setback.clone());
                Ingested { record, counts: CorpusCounts::default(), corpus: None }
            }
        }
    }

    /// A release that is complete is "no change" on any night. One that is due never is.
    async fn dataset(
        &self,
        run: Time,
        articles: Option<&(WorkingCopy, Commit)>,
        failed: Vec<PublisherId>,
    ) -> Record {
        let mut record = Record::of_stage(Stage::Dataset, run, Outcome::SkippedNoChange);
        if self.settings.dataset == DatasetPolicy::Never {
            return record;
        }
        let Some((copy, commit)) = articles else {
            return Record::blocked(Stage::Dataset, run, vec![Stage::Derive.id()]);
        };
        let subject = articles::subject(&copy.repository, commit);
        let is_held_back = self.settings.dataset == DatasetPolicy::AllHealthy && !failed.is_empty();
        let release = async {
            if is_held_back && self.datasets.transaction.public(&subject).await?.is_none() {
                return Ok(None);
            }
            let request = DatasetRequest {
                commit: Some(commit.clone()),
                clone: Some(copy.folder.clone()),
                ..DatasetRequest::default()
            };
            Box::pin(self.datasets.publish(&request, &Default::default())).await.map(Some)
        };
        let released = match release.await {
            Err(error) if error.gate() == Some(Gate::Staging) => {
                Err(error).or_fail(Outcome::FailedBuild, "build")
            }
            other => other.or_fail(Outcome::FailedRelease, "release"),
        };
        match released {
            Ok(None) => record = Record::blocked(Stage::Dataset, run, failed),
            Ok(Some(DatasetOutcome::Public(public))) if !public.skipped => {
                record.outcome = Outcome::RanPublished
            }
            Ok(Some(_)) => {}
            Err(setback) => self.fail(&mut record, setback),
        }
        Record { tag: Some(subject.tag), ..record }
    }
}

impl Plan<'_> {
    fn source(&self, publisher: &Publisher) -> UpdateFrom<'_> {
        match self {
            Self::Poll => UpdateFrom::Publisher,
            Self::Forced(_) => UpdateFrom::Nobody,
            Self::Reports(reports) => UpdateFrom::Report(&reports[&publisher.id]),
        }
    }
}

fn unhealthy(records: &[Record]) -> Vec<PublisherId> {
    records.iter().filter(|it| !it.is_healthy()).map(|it| it.publisher.clone()).collect()
}

pub(super) fn files(records: &[Record]) -> Vec<(String, Vec<u8>)> {
    records.iter().map(|record| (Record::path(&record.publisher), json::pretty(record))).collect()
}

/// Every run writes this record. A damaged one names no run, and is about to be replaced.
pub(super) async fn last_run(status: &StatusTree) -> Result<Option<Time>> {
    let bytes = status.file(&Record::path(&Stage::Derive.id())).await?;
    Ok(bytes.and_then(|bytes| Record::parse(&bytes).ok()).map(|record| record.run))
}

fn with_line(lines: Option<Vec<u8>>, kpi: &Kpi) -> Vec<u8> {
    let mut lines = lines.unwrap_or_default();
    if lines.last().is_some_and(|&byte| byte != b'\n') {
        lines.push(b'\n');
    }
    serde_json::to_writer(&mut lines, kpi).expect("a vector takes any bytes");
    lines.push(b'\n');
    lines
}
