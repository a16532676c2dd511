//! The latest nights as a grid, and what went wrong in them.

use std::collections::BTreeSet;

use crate::{
    documents::{
        PublisherId, Time,
        lex::night::{Kpi, Record},
    },
    fleet::{
        Fleet,
        night::history::{History, NightState, Track, explain},
    },
};

const NIGHTS: usize = 14;
const KPI_POINTS: usize = 90;

pub(super) struct Nights {
    /// When each began, oldest first.
    pub(super) runs: Vec<Time>,
    /// The publishers, and then the later stages.
    pub(super) rows: Vec<Row>,
    /// Oldest first.
    pub(super) kpis: Vec<Kpi>,
    /// Nothing before the first night.
    pub(super) last: Option<(Time, NightState)>,
    pub(super) next: Option<String>,
}

pub(super) struct Row {
    pub(super) id: PublisherId,
    pub(super) is_stage: bool,
    pub(super) is_enabled: bool,
    pub(super) failed_in_a_row: usize,
    /// Newest first, and only those of `runs`.
    pub(super) records: Vec<Record>,
}

/// Nights in a row that went wrong in the same way.
pub(super) struct Trouble<'a> {
    pub(super) row: &'a Row,
    /// Newest first.
    pub(super) records: &'a [Record],
}

impl Nights {
    pub(super) fn new(fleet: &Fleet, History { night, mut publishers, mut kpis }: History) -> Self {
        let row = |id: PublisherId, is_stage, is_enabled, track: Option<Track>| {
            let failed_in_a_row = track.as_ref().map_or(0, |it| it.failed_in_a_row);
            let records =
                track.into_iter().flat_map(|it| [it.last].into_iter().chain(it.earlier)).collect();
            Row { id, is_stage, is_enabled, failed_in_a_row, records }
        };
        let registry = fleet.settings.registry.publishers.iter();
        let mut rows = Vec::from_iter(
            registry.map(|it| row(it.id.clone(), false, it.enabled, publishers.remove(&it.id))),
        );
        let (last, next) = (
            night.as_ref().map(|it| (it.run, it.state)),
            night.as_ref().and_then(|it| it.next.clone()),
        );
        let stages = night.into_iter().flat_map(|it| it.stages);
        rows.extend(stages.map(|track| row(track.last.publisher.clone(), true, true, Some(track))));

        let recorded = rows.iter().flat_map(|row| &row.records).map(|record| record.run);
        let all = BTreeSet::from_iter(recorded.chain(kpis.iter().map(|kpi| kpi.run)));
        let runs = Vec::from_iter(all.iter().copied().skip(all.len().saturating_sub(NIGHTS)));
        rows.iter_mut().for_each(|row| row.records.retain(|record| runs.contains(&record.run)));
        kpis.sort_by_key(|kpi| kpi.run);
        kpis.drain(..kpis.len().saturating_sub(KPI_POINTS));
        Self { runs, rows, kpis, last, next }
    }

    /// Newest first. What an earlier failure merely held back is left out.
    pub(super) fn troubles(&self) -> Vec<Trouble<'_>> {
        let mut troubles = Vec::from_iter(self.rows.iter().flat_map(|row| {
            let spells = row.records.chunk_by(|later, earlier| explain(later) == explain(earlier));
            spells.filter(|it| is_trouble(&it[0])).map(move |records| Trouble { row, records })
        }));
        troubles.sort_by_key(|trouble| std::cmp::Reverse(trouble.records[0].run));
        troubles
    }
}

pub(super) fn is_trouble(record: &Record) -> bool {
    (!record.is_healthy() && record.blocked_by.is_empty()) || !record.warnings.is_empty()
}

impl Row {
    /// False if the last night was a forced one, which asks no publisher.
    pub(super) fn was_polled_last(&self) -> bool {
        self.records.first().is_none_or(|record| record.polled != Some(false))
    }

    pub(super) fn name(&self) -> &str {
        if self.is_stage { self.id.as_str().trim_start_matches("lex-") } else { self.id.as_str() }
    }
}
