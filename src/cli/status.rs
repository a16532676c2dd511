//! `status`.

use clap::Args;

use super::{Output, Session};
use crate::{
    documents::{Pointer, Time, claim::Stop, lex::night::Kpi, text::counted},
    error::{self, Result, listed},
    fleet::night::history::{LastNight, NightState, Track, explain},
    operate::status::{self, Next, PointerStatus, Publication, PublisherStatus},
    services::secret::without_colour,
};

#[derive(Args)]
pub(super) struct StatusArgs {
    /// Exit with 1 if something needs a person, so that a monitor can raise an alarm
    #[arg(long)]
    strict: bool,
}

impl StatusArgs {
    pub(super) async fn run(self, session: &Session) -> Result<Output> {
        let project = session.project()?;
        let status = status::status(project).await?;
        let now = Time::floor(session.runtime.clock.now());
        let alarms = status.alarms(now);
        let output = show(&status, now).with("alarms", &alarms);
        Ok(match self.strict && !alarms.is_empty() {
            true => output
                .lines(alarms.iter().map(|alarm| format!("ALARM  {alarm}")))
                .exit(error::Status::Refused as u8),
            false => output,
        })
    }
}

fn show(status: &status::ProjectStatus, now: Time) -> Output {
    let mut output = status.night.iter().fold(Output::new(status), night);
    output = status.publishers.iter().fold(output, publisher);
    for channel in &status.channels {
        output =
            pointer(output.line(format_args!("channel {}", channel.owner)), "current", channel);
        if let Some(expires) = channel.expires.filter(|_| channel.needs_renewal) {
            let label = if expires < now { "EXPIRED" } else { "expires" };
            output = next(output.fact(label, expires), channel.renewal().as_ref());
        }
    }
    for publication in &status.publications {
        output = output.line(&publication.tag).fact("claim", describe_claim(publication));
        output = next(why_stopped(output, publication), publication.next.as_ref());
    }
    for staged in &status.staged {
        output = output
            .line(&staged.tag)
            .fact("staged", format_args!("under the pin {}…", staged.pin_prefix));
        output = next(output, Some(&staged.next));
    }
    let is_empty = status.publishers.is_empty()
        && status.channels.is_empty()
        && status.staged.is_empty()
        && status.publications.is_empty();
    output
        .lines(is_empty.then_some("No channel names a release, and no publication is unfinished."))
}

/// Only a command that runs as it is shown is called `next`.
fn next(output: Output, next: Option<&Next>) -> Output {
    let Some(next) = next else { return output };
    let blanks = next.blanks();
    let output = output.fact(if blanks.is_empty() { "next" } else { "fill in" }, next);
    blanks.iter().fold(output, |output, (word, meaning)| {
        output.fact("", format_args!("{word} is {meaning}"))
    })
}

fn night(mut output: Output, night: &LastNight) -> Output {
    let state = match night.state {
        NightState::Running => {
            format!("is running, as {}", night.holder.as_deref().unwrap_or_default())
        }
        NightState::Dispatched => "is waiting to be collected".to_owned(),
        NightState::Incomplete => "is incomplete: it ended early".to_owned(),
        NightState::Failed => "failed".to_owned(),
        NightState::Succeeded => "succeeded".to_owned(),
    };
    output = output.line(format_args!("the run of {} {state}", night.run));
    for stage in &night.stages {
        output = track(output, stage.last.publisher.as_str().trim_start_matches("lex-"), stage);
    }
    if let Some(Kpi { run, corpus, articles }) = night.kpi {
        let (works, versions, anchors) = (corpus.works, corpus.versions, articles.anchors);
        output = output.fact(
            "size",
            format_args!("{works} works, {versions} versions and {anchors} anchors at {run:.10}"),
        );
    }
    night.next.iter().fold(output, |output, next| output.fact("next", next))
}

fn track(
    output: Output,
    name: &str,
    Track { last, failed_in_a_row, last_success, .. }: &Track,
) -> Output {
    let mut lines = explain(last);
    lines[0] = format!("{:.10} {}", last.run, lines[0]);
    if *failed_in_a_row > 0 {
        let success = last_success.map_or("none is recorded".to_owned(), |run| run.to_string());
        lines.push(format!(
            "{} in a row failed; last success: {success}",
            counted(*failed_in_a_row as i64, "night")
        ));
    }
    output.fact(name, without_colour(&lines.join("\n            ")))
}

fn publisher(mut output: Output, status: &PublisherStatus) -> Output {
    output = output.line(format_args!(
        "{}{}",
        status.id,
        if status.enabled { "" } else { " (disabled)" }
    ));
    output = status.nights.iter().fold(output, |output, it| track(output, "night", it));
    output = match &status.pointer {
        Some(found) => pointer(output, "current", found),
        None => output.fact("current", "nothing yet"),
    };
    if status.pointer.as_ref().is_some_and(PointerStatus::is_quarantined) {
        output =
            output.fact("", "it failed its search benchmark, so semantic search is off for it");
    }
    if let Some(days) = status.index_age_days {
        output = output.fact("index", format_args!("{} old", counted(days, "day")));
    }
    if !status.waiting.is_empty() {
        output = output.fact(
            "waiting",
            listed(status.waiting.iter().map(|ticket| format!("ticket {ticket:.12}"))),
        );
    }
    for blocked in &status.blocked {
        output = output
            .fact("blocked", format_args!("ticket {:.12}: {}", blocked.ticket_id, blocked.reason));
    }
    output = status.staged.iter().fold(output, |output, tag| output.fact("staged", tag));
    for publication in &status.publications {
        output = output
            .fact("claim", format_args!("{}: {}", publication.tag, describe_claim(publication)));
        output = why_stopped(output, publication);
    }
    next(output, status.next.as_ref())
}

fn why_stopped(output: Output, publication: &Publication) -> Output {
    if publication.holder.is_some() {
        return output.fact("", "if that run has been killed, run its command again");
    }
    let Some(Stop { code, message }) = &publication.stopped else { return output };
    output.fact("stopped", format_args!("{code:.40}: {message:.500}"))
}

fn describe_claim(Publication { state, holder, .. }: &Publication) -> String {
    format!("{state}, held by {}", holder.as_deref().unwrap_or("nobody"))
}

/// Only a pointer that is verified gets the `label`.
pub(super) fn pointer(output: Output, label: &str, status: &PointerStatus) -> Output {
    let Some(problem) = &status.problem else {
        let output = output.fact(label, describe_pointer(status));
        let Some(alteration) = status.alteration() else { return output };
        return output.fact("ALTERED", alteration.what).fact("next", alteration.repair);
    };
    let is_wrong = status.verified == Some(false);
    let output = output
        .fact(if is_wrong { "INVALID" } else { "UNCHECKED" }, describe_pointer(status))
        .fact("because", format_args!("{}: {problem}", problem.code()));
    if is_wrong { output.fact("hint", status.remedy()) } else { output }
}

fn describe_pointer(status: &PointerStatus) -> String {
    match &status.pointer {
        Some(Pointer::Index(pointer)) if !pointer.semantic_activation => {
            format!("{} (quarantined)", pointer.release_tag)
        }
        Some(Pointer::Index(pointer)) => pointer.release_tag.to_string(),
        Some(Pointer::Channel(pointer)) => {
            format!("{} in {}", pointer.release_tag, pointer.release_repository)
        }
        Some(Pointer::Legacy(pointer)) => format!("the blobs under {} (version 1)", pointer.prefix),
        None => "nothing readable".to_owned(),
    }
}
