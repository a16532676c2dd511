//! The lanes, their pull requests, the controller's decision and the lease.

use maud::{Markup, html};

use super::{badge, local, nothing};
use crate::{
    documents::text::word,
    lanes::{Audit, Decision, LeaseState, Overview, PullView, Verdict, Work},
    operate::board::{Board, Snapshot},
    services::issues::{ChecksState, StatusState},
};

/// Longer lists are counted.
const SHOWN: usize = 8;

fn checks(state: ChecksState) -> Markup {
    let tone = match state {
        ChecksState::None => "calm",
        ChecksState::Passed => "good",
        ChecksState::Pending => "info",
        ChecksState::Failed => "bad",
    };
    badge(tone, &word(&state))
}

/// GitHub sends `/issues/N` on to the pull request of that number.
fn links(overview: &Overview, numbers: &[u32]) -> Markup {
    html! {
        @for number in numbers.iter().take(SHOWN) { a href=[overview.url.as_ref().map(|url| format!("{url}/issues/{number}"))] { "#" (number) } " " }
        @if numbers.len() > SHOWN { span.quiet { "and " (numbers.len() - SHOWN) " more" } }
        @if numbers.is_empty() { span.quiet { "–" } }
    }
}

impl Board<'_> {
    pub(super) fn lanes(&self, snapshot: &Snapshot) -> Markup {
        let lease = &snapshot.lease;
        let tone = match lease.state {
            LeaseState::Absent => "calm",
            LeaseState::Held => "info",
            LeaseState::Expired => "warn",
        };
        html! {
            @if let Some(overview) = &snapshot.lanes { (self.part(&overview.work, |it| work(overview, it))) }
            dl {
                @if let Some((overview, decision)) = snapshot.lanes.as_ref().zip(snapshot.decision.as_ref()) {
                    dt { "Controller" } dd #controller { (self.controller(overview, decision)) }
                }
                dt { "Lease" }
                dd #lease {
                    (badge(tone, &word(&lease.state)))
                    @if let Some((provider, until)) = lease.provider.as_ref().zip(lease.expires_at) { " " b { (provider) } ", until " (local(until)) }
                }
                @if let Some(overview) = &snapshot.lanes { (self.surroundings(overview)) }
            }
        }
    }

    fn controller(&self, overview: &Overview, decision: &Decision) -> Markup {
        let tone = match decision.decision {
            Verdict::NoWork => "calm",
            Verdict::ReadyToMerge => "good",
            Verdict::DispatchBuilder | Verdict::WaitingForEvidence | Verdict::DraftPr => "info",
            Verdict::OwnerAction | Verdict::NotMergeable => "warn",
            Verdict::BlockedAudit | Verdict::FailingCheck => "bad",
        };
        html! {
            (badge(tone, &decision.decision.to_string().replace('_', " "))) " "
            @if let Some(number) = decision.issue.or(decision.pull.as_ref().map(|it| it.number)) { (links(overview, &[number])) }
            p { (self.shown(&decision.next_action)) }
        }
    }

    fn surroundings(&self, overview: &Overview) -> Markup {
        html! {
            dt { "Main branch" }
            dd { (self.part(&overview.main, |main| html! { code { (main.name.as_deref().unwrap_or("none")) } " " span.quiet { "checks " } (checks(main.checks)) })) }
            dt { "Workflow runs" }
            dd { (self.part(&overview.runs, |runs| html! {
                @if runs.is_empty() { (nothing("None lately.")) }
                @for run in runs {
                    @let tone = match run.conclusion.as_deref() { None => "info", Some("success") => "good", Some("skipped" | "cancelled") => "calm", Some(_) => "bad" };
                    p {
                        (badge(tone, &run.state().replace('_', " "))) " "
                        a href=[overview.url.as_ref().map(|url| format!("{url}/actions/runs/{}", run.id))] { (run.file()) }
                        " " span.quiet { (local(run.created_at)) }
                    }
                }
            })) }
            @if !overview.processes.is_empty() {
                dt { "On this machine" }
                dd { @for process in &overview.processes { p { (process.kind) " " span.quiet { "process " (process.pid) } } } }
            }
        }
    }
}

fn work(overview: &Overview, work: &Work) -> Markup {
    html! {
        div.lanes {
            @for lane in &work.lanes {
                div.lane {
                    h3 { (lane.lane) span.quiet { (lane.wip) " of " (lane.cap) " in hand" } }
                    meter min="0" max=(lane.cap) value=(lane.wip) {}
                    dl { @for (name, issues) in [("Ready", &lane.ready), ("Handed over", &lane.dispatched), ("Held", &lane.held)] { dt { (name) } dd { (links(overview, issues)) } } }
                }
            }
        }
        @if !work.owners_issues.is_empty() { p { (badge("warn", "needs the owner")) " " (links(overview, &work.owners_issues)) } }
        @if !work.unclaimed.is_empty() { p { (badge("warn", "ready, but for no lane")) " " (links(overview, &work.unclaimed)) } }
        @if work.pulls.is_empty() { (nothing("No pull request is open.")) }
        ul.items.pulls { @for view in &work.pulls { (pull(overview, view)) } }
    }
}

fn pull(overview: &Overview, pull: &PullView) -> Markup {
    let gate = match pull.gate {
        StatusState::Success => "good",
        StatusState::Pending => "info",
        StatusState::Failure => "bad",
    };
    let marks = [
        (pull.is_draft, "draft"),
        (pull.needs_owner, "needs the owner"),
        (pull.is_behind_or_conflicted == Some(true), "not mergeable"),
    ];
    html! {
        li {
            div {
                (links(overview, &[pull.number])) code { (pull.branch) }
                @for (_, mark) in marks.iter().filter(|(applies, _)| *applies) { " " (badge("warn", mark)) }
                p.quiet { (pull.labels.join(" · ")) }
            }
            div.evidence {
                @for (lane, state) in &pull.audits {
                    span { "audit of " (lane) " " (badge(match state { Audit::Needed => "info", Audit::Pass => "good", Audit::Blocked => "bad" }, &word(state))) }
                }
                span { "checks " (checks(pull.checks)) }
                span { "merge status " (badge(gate, &pull.gate.to_string())) }
            }
        }
    }
}
