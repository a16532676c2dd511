//! The grid of publishers by night, and the reason for each failure.

use maud::{Markup, html};

use super::{badge, nothing};
use crate::{
    documents::{
        Time,
        lex::night::{Outcome, Record},
        text::counted,
    },
    fleet::night::history::explain,
    operate::board::{
        Board,
        nights::{Nights, Row, Trouble, is_trouble},
    },
};

/// Older ones are folded away.
const OPEN_TROUBLES: usize = 4;

/// Each kind of cell: its colour, its word and its meaning.
const LOOKS: [(&str, &str, &str); 7] = [
    ("good", "new", "a change went in"),
    ("calm", "same", "nothing changed"),
    ("calm skipped", "skipped", "not polled in a forced night"),
    ("warn", "note", "with a warning"),
    ("warn", "held", "by an earlier failure"),
    ("bad", "cut", "the run ended early"),
    ("bad", "failed", "see below"),
];

fn look(record: &Record) -> (&'static str, &'static str, &'static str) {
    let [new, same, skipped, note, held, cut, failed] = LOOKS;
    match record.outcome {
        _ if record.is_healthy() && record.polled == Some(false) => skipped,
        _ if record.is_healthy() && !record.warnings.is_empty() => note,
        Outcome::RanNoChange | Outcome::SkippedNoChange => same,
        _ if record.is_healthy() => new,
        Outcome::Blocked => held,
        Outcome::Incomplete => cut,
        _ => failed,
    }
}

fn anchor(row: &Row, run: Time) -> String {
    format!("{}-{}", row.id, run.unix_seconds())
}

impl Board<'_> {
    pub(super) fn nights(&self, nights: &Nights) -> Markup {
        if nights.runs.is_empty() {
            return html! { p.quiet { "No night has run yet. " code { "lexops fleet run" } " runs one." } };
        }
        let day = |run: &Time| run.format("%F");
        let has_twins = nights.runs.windows(2).any(|pair| day(&pair[0]) == day(&pair[1]));
        let (troubles, (stages, publishers)): (_, (Vec<_>, Vec<_>)) =
            (nights.troubles(), nights.rows.iter().partition(|row| row.is_stage));
        let is_shown =
            |kind: &_| nights.rows.iter().flat_map(|row| &row.records).any(|it| look(it) == *kind);
        let (recent, earlier) = troubles.split_at(troubles.len().min(OPEN_TROUBLES));
        html! {
            div.scroll #grid {
                table.grid {
                    thead { tr {
                        th scope="col" { "Publisher" }
                        @for run in &nights.runs {
                            th scope="col" title=(run) { span { (run.format(if has_twins { "%-d %b" } else { "%a" })) } (run.format(if has_twins { "%H:%M" } else { "%-d %b" })) }
                        }
                    } }
                    @for rows in [publishers, stages] { tbody { @for row in rows { (self.row(row, &nights.runs)) } } }
                }
            }
            p.legend {
                @for (tone, word, meaning) in LOOKS.into_iter().filter(is_shown) {
                    span { (badge(tone, word)) " " (meaning) }
                }
            }
            @for trouble in recent { (self.trouble(trouble)) }
            @if !earlier.is_empty() {
                details #earlier { summary { (counted(earlier.len() as i64, "earlier report")) } @for trouble in earlier { (self.trouble(trouble)) } }
            }
        }
    }

    fn row(&self, row: &Row, runs: &[Time]) -> Markup {
        html! {
            tr.stage[row.is_stage] id={ "row-" (row.id) } {
                th scope="row" { (row.name()) @if !row.is_enabled { small { "disabled" } } }
                @for &run in runs {
                    @if let Some(record) = row.records.iter().find(|record| record.run == run) {
                        @let ((tone, word, _), href) = (look(record), is_trouble(record).then(|| format!("#{}", anchor(row, run))));
                        td id={ "cell-" (anchor(row, run)) } { a class={ "cell " (tone) } href=[href] title=(self.shown(&explain(record)[0])) { (word) } }
                    } @else {
                        td { span.cell.empty title="no record" { "·" } }
                    }
                }
            }
        }
    }

    fn trouble(&self, Trouble { row, records }: &Trouble) -> Markup {
        let (last, first) = (&records[0], &records[records.len() - 1]);
        // A forced night asks no publisher, so it cannot show that one works again.
        let newest = row.records.iter().find(|it| it.polled != Some(false));
        let is_over = newest.is_some_and(|it| it.run > last.run && it.is_healthy());
        let (failure, outcome) = (last.failure.as_ref(), format!("{:.80}", last.outcome));
        html! {
            article id={ "trouble-" (anchor(row, first.run)) } class={ "trouble " (if is_over { "calm" } else { look(last).0 }) } {
                @for record in *records { span id=(anchor(row, record.run)) {} }
                h3 {
                    (row.name()) " " code { (outcome) } " "
                    span.quiet {
                        @if records.len() > 1 { (records.len()) " nights, " (first.run.format("%-d %b")) " to " }
                        (last.run.format("%-d %b")) @if is_over { ", since recovered" }
                    }
                }
                @for warning in &last.warnings { p { "Warning: " (self.shown(&format!("{warning:.600}"))) } }
                @if let Some(failure) = failure {
                    p { (self.shown(&format!("{:.2000}", failure.message))) }
                    @if let Some(output) = failure.output.as_ref().filter(|it| !it.is_empty()) { pre { (self.shown(&format!("{output:.4096}"))) } }
                } @else if !last.is_healthy() {
                    p { (last.outcome.meaning()) }
                    @if last.outcome.is_failure() { (nothing("The record holds no reason.")) }
                }
            }
        }
    }
}
