//! What the `lanes` commands print.

use std::collections::BTreeMap;

use serde_json::json;

use crate::{
    cli::Output,
    documents::text::word,
    error::{Status, listed},
    lanes::{
        Built, Cycle, Decision, LaneId, LeaseView, Overview, Publication, PullView, Report, Step,
        Work,
    },
};

const UNCLAIMED: &str = "ready, but for no configured lane";

fn numbers(all: &[u32]) -> String {
    const SHOWN: usize = 12;
    let more = all.len().checked_sub(SHOWN + 1).map(|rest| format!("and {} more", rest + 1));
    listed(all.iter().take(SHOWN).map(|number| format!("#{number}")).chain(more))
}

fn listing(heading: &str, all: &[u32]) -> Option<String> {
    (!all.is_empty()).then(|| format!("{heading}: {}", numbers(all)))
}

fn step(Step { change, why }: &Step) -> String {
    format!("  {change} ({why})")
}

pub(super) fn cycle(cycle: &Cycle, is_dry: bool) -> Output {
    let headline = match (cycle.steps.is_empty(), is_dry) {
        (true, _) => "Nothing has to change.",
        (false, true) => "Nothing was written. A real cycle would have:",
        (false, false) => "This cycle has:",
    };
    let mut output = Output::new(cycle)
        .with("dry_run", is_dry)
        .line(headline)
        .lines(cycle.steps.iter().map(step));
    for queue in &cycle.lanes {
        output = output.line(format_args!(
            "{}: {} of {} in hand before this cycle",
            queue.lane, queue.wip, queue.cap
        ));
        output = output.fact("takes", numbers(&queue.dispatched));
        let mut by_reason = BTreeMap::<_, Vec<_>>::new();
        queue.skipped.iter().for_each(|it| by_reason.entry(it.reason).or_default().push(it.number));
        for (reason, skipped) in by_reason {
            output = output.fact("skips", format_args!("{}: {reason}", numbers(&skipped)));
        }
    }
    let unfiled = |text: &str| {
        cycle
            .unfiled
            .iter()
            .fold(text.to_owned(), |text, it| text.replace(&format!("#{it}"), "the new issue"))
    };
    output.lines(listing(UNCLAIMED, &cycle.unclaimed)).redact(unfiled)
}

pub(super) fn unit(lane: &LaneId, report: Option<Report>) -> Output {
    let Some(report) = report else {
        return Output::new(json!({ "lane": lane, "unit": null, "outcome": null }))
            .line(format_args!("The lane {lane} has no work."));
    };
    let Report { unit, number, outcome, reason, steps, log } = &report;
    let output = Output::new(&report)
        .with("lane", lane)
        .line(format_args!("The {unit} of #{number}: {outcome}"))
        .lines(steps.iter().map(step));
    let Some(reason) = reason else { return output };
    let (exit, hint) = (
        Status::Waiting as u8,
        format!("do what the comment on #{number} lists; the output is in {log}"),
    );
    let error =
        json!({ "code": "NEEDS_OWNER", "message": reason, "hint": hint, "exit_code": exit });
    output.line(format_args!("Next: {hint}")).with("error", error).exit(exit)
}

pub(super) fn built(all: &[Built]) -> Output {
    let line = |Built { publisher, tag, publication, run_url }: &Built| {
        let then = match publication {
            Publication::Started => "Its publication was started.".to_owned(),
            Publication::StartedEarlier => "This machine has started its publication before; `lexops lanes build-index --again` starts another.".to_owned(),
            Publication::NotStarted => format!("Next: lexops publish index --publisher {publisher}"),
        };
        format!("Staged {tag}. {then} {}", run_url.as_deref().unwrap_or_default())
    };
    Output::new(json!({ "built": all }))
        .lines(all.iter().map(|it| line(it).trim_end().to_owned()))
        .lines(
            all.is_empty()
                .then_some("Nothing is left to build: it is published, or a newer ticket waits."),
        )
}

fn pull(view: &PullView) -> String {
    let audits = view.audits.iter().map(|(lane, state)| format!("{lane} {}", word(state)));
    let marks = [
        (view.is_draft, "; draft"),
        (view.needs_owner, "; needs the owner"),
        (view.is_behind_or_conflicted == Some(true), "; not mergeable"),
    ];
    let marks =
        String::from_iter(marks.into_iter().filter_map(|(applies, mark)| applies.then_some(mark)));
    format!(
        "#{} {:.80}: audits {}; merge status {}; checks {}{marks}",
        view.number,
        view.branch,
        listed(audits),
        view.gate,
        word(&view.checks)
    )
}

fn work(mut output: Output, work: &Work) -> Output {
    let mut by_lane = BTreeMap::<_, Vec<_>>::new();
    work.pulls.iter().for_each(|it| by_lane.entry(it.builders.first()).or_default().push(it));
    let show = |output: Output, pulls: Vec<&PullView>| {
        pulls.into_iter().fold(output, |output, it| output.fact("pull", pull(it)))
    };
    for lane in &work.lanes {
        output =
            output.line(format_args!("lane {}: {} of {} in hand", lane.lane, lane.wip, lane.cap));
        for (name, issues) in
            [("ready", &lane.ready), ("handed", &lane.dispatched), ("held", &lane.held)]
        {
            output = if issues.is_empty() { output } else { output.fact(name, numbers(issues)) };
        }
        output = show(output, by_lane.remove(&Some(&lane.lane)).unwrap_or_default());
    }
    for (lane, pulls) in by_lane {
        output = show(
            output.line(lane.map_or("no lane".to_owned(), |lane| format!("lane {lane}"))),
            pulls,
        );
    }
    output
        .lines(listing("waiting for the owner", &work.owners_issues))
        .lines(listing(UNCLAIMED, &work.unclaimed))
}

pub(super) fn overview(overview: &Overview, decision: &Decision) -> Output {
    let mut output = Output::new(overview)
        .with("next_action", &decision.next_action)
        .lines(&overview.repository);
    let unavailable =
        |output: Output, name, reason| output.fact(name, format_args!("unavailable: {reason}"));
    output = match overview.main.get() {
        Ok(main) => output.fact(
            "main",
            format_args!(
                "{}: checks {}",
                main.name.as_deref().unwrap_or("no branch"),
                word(&main.checks)
            ),
        ),
        Err(reason) => unavailable(output, "main", reason),
    };
    output = match overview.runs.get() {
        Ok(runs) => runs.iter().fold(output, |output, run| {
            output.fact("run", format_args!("{} {}: {}", run.created_at, run.file(), run.state()))
        }),
        Err(reason) => unavailable(output, "runs", reason),
    };
    let LeaseView { state, provider, expires_at } = &overview.lease;
    let holder = provider
        .as_ref()
        .zip(*expires_at)
        .map(|(provider, until)| format!(", by {provider} until {until}"));
    output = output.fact("lease", format_args!("{}{}", word(state), holder.unwrap_or_default()));
    output = overview.processes.iter().fold(output, |output, it| {
        output.fact("process", format_args!("{}, as {}", it.kind, it.pid))
    });
    output = match overview.work.get() {
        Ok(found) => work(output, found),
        Err(reason) => unavailable(output, "work", reason),
    };
    output.line(format_args!("Next: {}", decision.next_action))
}

pub(super) fn decision(overview: &Overview, decision: &Decision) -> Output {
    let lanes = overview.work.get().ok().map(|work| &work.lanes);
    let mut output =
        Output::new(decision).with("repository", &overview.repository).with("lanes", lanes);
    output = output.line(format_args!("{} ({})", decision.decision, word(&decision.mode)));
    output = decision.pull.iter().fold(output, |output, it| output.fact("pull", pull(it)));
    for lane in lanes.into_iter().flatten() {
        output = output.fact(
            "queue",
            format_args!(
                "{}: {} ready, {} of {} in hand",
                lane.lane,
                lane.ready.len(),
                lane.wip,
                lane.cap
            ),
        );
    }
    output.line(format_args!("Next: {}", decision.next_action))
}
