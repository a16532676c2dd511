//! What the status branch and the turn say of past nights.

use std::collections::BTreeMap;

use serde::Serialize;

use super::turn;
use crate::{
    documents::{
        Document, PublisherId, Time,
        lex::night::{Failure, Kpi, Night, Outcome, Record, Stage},
    },
    error::{Context, Result, listed},
    fleet::{Fleet, ticket::MAX_FILE_BYTES},
    system::Reporter,
};

#[derive(Serialize)]
pub(crate) struct LastNight {
    pub(crate) run: Time,
    pub(crate) state: NightState,
    /// The run that is working on it now.
    pub(crate) holder: Option<String>,
    /// Deriving, the ticket and the dataset, as far as they have records.
    pub(crate) stages: Vec<Track>,
    /// Of the last run that reached its end.
    pub(crate) kpi: Option<Kpi>,
    pub(crate) next: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum NightState {
    Running,
    /// Its ingests were started elsewhere, and nobody is collecting them.
    Dispatched,
    Incomplete,
    Failed,
    Succeeded,
}

/// How one publisher, or one stage, has fared.
#[derive(Serialize)]
pub(crate) struct Track {
    pub(crate) last: Record,
    /// Newest first.
    #[serde(skip)]
    pub(crate) earlier: Vec<Record>,
    /// Runs since the last success, those that were blocked or cut short among them.
    pub(crate) failed_in_a_row: usize,
    pub(crate) last_success: Option<Time>,
}

#[derive(Default)]
pub(crate) struct History {
    pub(crate) night: Option<LastNight>,
    pub(crate) publishers: BTreeMap<PublisherId, Track>,
    /// Oldest first.
    pub(crate) kpis: Vec<Kpi>,
}

/// The days since the last night, if that is too many. A schedule that has stopped reports no failure.
pub(crate) fn overdue_days(last: Time, now: Time) -> Option<i64> {
    Some((now.unix_seconds() - last.unix_seconds()) / 86_400).filter(|&days| days >= 2)
}

pub(crate) async fn read(fleet: &Fleet, now: Time, reporter: &dyn Reporter) -> Result<History> {
    let (status, turn) = (fleet.status_branch().await?, turn::read(fleet).await?);
    let mut records = BTreeMap::new();
    let publishers = fleet.settings.registry.publishers.iter().map(|it| it.id.clone());
    for id in publishers.chain(Stage::ALL.map(Stage::id)) {
        let (path, mut versions) = (Record::path(&id), Vec::new());
        for (commit, bytes) in status.versions(&path, MAX_FILE_BYTES).await? {
            match Record::parse(&bytes).about(status.describe(&commit, &path)) {
                Ok(record) => versions.push(Record { publisher: id.clone(), ..record }),
                Err(error) => reporter.warn(&format!("skipped {error}")),
            }
        }
        records.insert(id, versions);
    }
    let lines = match status.tip() {
        Ok(tip) => match status.read(tip, Kpi::PATH, MAX_FILE_BYTES).await {
            Err(error) if error.is_refusal() => Vec::new(),
            lines => lines?,
        },
        Err(_) => Vec::new(),
    };
    let kpis =
        Vec::from_iter(lines.split(|&byte| byte == b'\n').filter_map(|it| Kpi::parse(it).ok()));
    let kpi = kpis.last().copied();

    let holder = turn.as_ref().filter(|turn| turn.expires_at > now).map(|turn| turn.holder.clone());
    let committed = records[&Stage::Derive.id()].first().map(|record| record.run);
    let open = turn.and_then(|turn| turn.night).filter(|night| Some(night.run) != committed);
    let state = open.as_ref().map(|night| match (&holder, night.fan_out.is_some()) {
        (Some(_), _) => NightState::Running,
        (None, true) => NightState::Dispatched,
        (None, false) => NightState::Incomplete,
    });
    for record in open
        .iter()
        .filter(|_| state == Some(NightState::Incomplete))
        .flat_map(|night| as_far_as(fleet, night))
    {
        records.entry(record.publisher.clone()).or_default().insert(0, record);
    }

    let mut tracks: BTreeMap<_, _> =
        records.into_iter().filter_map(|(id, all)| Some((id, track(all)?))).collect();
    flag_hidden_block(&mut tracks);
    let stages = Vec::from_iter(Stage::ALL.iter().filter_map(|stage| tracks.remove(&stage.id())));
    let enabled = fleet.enabled().filter_map(|publisher| tracks.get(&publisher.id));
    let last = Vec::from_iter(enabled.chain(&stages).map(|track| &track.last));
    let by_hand = open.iter().flat_map(|night| &night.fan_out).any(|it| it.by_hand);
    let run = open.map(|night| night.run).or(last.iter().map(|record| record.run).max());
    let night = run.map(|run| {
        let state = state.unwrap_or_else(|| judge(run, &last, kpi));
        let next = match state {
            NightState::Dispatched if by_hand => Some("lexops fleet collect --records records"),
            NightState::Dispatched => Some("lexops fleet collect"),
            NightState::Incomplete | NightState::Failed => Some("lexops fleet run"),
            NightState::Running | NightState::Succeeded => None,
        };
        let holder = holder.filter(|_| state == NightState::Running);
        (run, state, holder, next.map(str::to_owned))
    });
    let night =
        night.map(|(run, state, holder, next)| LastNight { run, state, holder, stages, kpi, next });
    Ok(History { night, publishers: tracks, kpis })
}

/// Lex's scripts published whatever was on disk, so only the KPI line shows that a run ended.
fn judge(run: Time, records: &[&Record], kpi: Option<Kpi>) -> NightState {
    let mut tonight = records.iter().filter(|record| record.run == run);
    let has_ended = kpi.is_some_and(|kpi| kpi.run == run)
        || tonight.clone().any(|record| record.outcome == Outcome::FreshV4Committed);
    match tonight.all(|record| record.is_healthy()) {
        _ if !has_ended => NightState::Incomplete,
        true => NightState::Succeeded,
        false => NightState::Failed,
    }
}

/// Lex's scripts, which kept no record of the ticket, called a blocked dataset "no change".
fn flag_hidden_block(tracks: &mut BTreeMap<PublisherId, Track>) {
    let [derive, ticket, _] = Stage::ALL.map(|stage| tracks.get(&stage.id()).map(|it| &it.last));
    let changed = derive.filter(|it| it.outcome == Outcome::RanCommitted).map(|it| it.run);
    let changed = changed.filter(|&run| ticket.is_none_or(|ticket| ticket.run != run));
    if let Some(Track { last, .. }) = tracks.get_mut(&Stage::Dataset.id())
        && last.outcome == Outcome::SkippedNoChange
        && Some(last.run) == changed
    {
        last.warnings.push("the articles had changed, so one was due and held back".to_owned());
    }
}

/// `records` are newest first.
fn track(mut records: Vec<Record>) -> Option<Track> {
    records.dedup_by_key(|record| record.run);
    // A forced run asks no publisher, so it shows neither that one works nor that it fails.
    let mut telling = records.iter().filter(|record| record.polled != Some(false));
    Some(Track {
        failed_in_a_row: telling.clone().take_while(|record| !record.is_healthy()).count(),
        last_success: telling.find(|record| record.is_healthy()).map(|record| record.run),
        last: (!records.is_empty()).then(|| records.remove(0))?,
        earlier: records,
    })
}

/// Every record of a night that was cut short, so that no older one can pass for that night's.
pub(super) fn as_far_as(fleet: &Fleet, night: &Night) -> Vec<Record> {
    let publishers =
        fleet.enabled().map(|it| Record::of_publisher(&it.id, night.run, Outcome::Incomplete));
    let stages = Stage::ALL.map(|stage| Record::of_stage(stage, night.run, Outcome::Incomplete));
    let noted = |record: Record| {
        night
            .records
            .iter()
            .find(|noted| noted.publisher == record.publisher)
            .cloned()
            .unwrap_or(record)
    };
    publishers.chain(stages).map(noted).collect()
}

/// A record in words: its outcome, then a line for each further thing that it says.
pub(crate) fn explain(record: &Record) -> Vec<String> {
    let Record { outcome, blocked_by, .. } = record;
    let is_ticket = record.ticket_id.is_some();
    let mut head = match outcome {
        Outcome::Blocked => format!("{outcome} by {}", listed(blocked_by)),
        Outcome::RanCommitted if is_ticket => format!("{outcome}: a ticket was queued"),
        Outcome::RanNoChange if is_ticket => format!("{outcome}: the ticket was reused"),
        Outcome::RanNoChange if record.polled == Some(false) => {
            format!("{outcome}: verified, and not polled")
        }
        _ => format!("{outcome:.80}: {}", outcome.meaning()),
    };
    if let Some(Some(works)) = record.works {
        head += &format!(" ({works} {})", if works == 1 { "work" } else { "works" });
    }
    let mut lines = vec![head];
    lines.extend(record.ticket_id.map(|id| format!("ticket {id:.12}")));
    lines.extend(record.queued.iter().map(|(id, reason)| format!("{id} is due: {reason}")));
    lines.extend(record.warnings.iter().map(|warning| format!("warning: {warning}")));
    match &record.failure {
        Some(Failure { message, output, .. }) => {
            lines.extend(message.lines().map(str::to_owned));
            lines.extend(output.iter().flat_map(|it| it.lines()).map(|line| format!("| {line}")));
        }
        None if outcome.is_failure() => lines.push("the record holds no reason".to_owned()),
        None => {}
    }
    lines
}
