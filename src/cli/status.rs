//! `status`.

use super::{Output, Session};
use crate::{
    documents::{Pointer, claim::Stop},
    error::{Result, listed},
    status::{self, PointerStatus, Publication, PublisherStatus},
};

pub(super) async fn run(session: &Session) -> Result<Output> {
    let status = status::status(session.project()?).await?;
    let mut output = status.publishers.iter().fold(Output::new(&status), publisher);
    for channel in &status.channels {
        output = output
            .line(format_args!("channel {}", channel.owner))
            .fact("current", describe_pointer(channel));
    }
    for publication in &status.publications {
        output = output.line(&publication.tag).fact("claim", describe_claim(publication));
        output = why_stopped(output, publication);
        output = publication.next.iter().fold(output, |output, next| output.fact("next", next));
    }
    let is_empty = status.publishers.is_empty()
        && status.channels.is_empty()
        && status.publications.is_empty();
    Ok(output
        .lines(is_empty.then_some("No pointer names a release, and no publication is unfinished.")))
}

fn publisher(mut output: Output, status: &PublisherStatus) -> Output {
    output = output
        .line(format_args!("{}{}", status.id, if status.enabled { "" } else { " (disabled)" }))
        .fact(
            "current",
            status.pointer.as_ref().map_or("nothing yet".to_owned(), describe_pointer),
        );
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
    status.next.iter().fold(output, |output, next| output.fact("next", next))
}

fn why_stopped(output: Output, publication: &Publication) -> Output {
    let Some(Stop { code, message }) = &publication.stopped else { return output };
    output.fact("stopped", format_args!("{code:.40}: {message:.500}"))
}

fn describe_claim(Publication { state, holder, .. }: &Publication) -> String {
    format!("{state}, held by {}", holder.as_deref().unwrap_or("nobody"))
}

pub(super) fn describe_pointer(status: &PointerStatus) -> String {
    match &status.pointer {
        Some(Pointer::Index(pointer)) if !pointer.semantic_activation => {
            format!("{} (quarantined)", pointer.release_tag)
        }
        Some(Pointer::Index(pointer)) => pointer.release_tag.to_string(),
        Some(Pointer::Channel(pointer)) => {
            format!("{} in {}", pointer.release_tag, pointer.release_repository)
        }
        Some(Pointer::Legacy(pointer)) => format!("the blobs under {} (version 1)", pointer.prefix),
        None => format!("nothing readable: {}", status.problem.as_deref().unwrap_or_default()),
    }
}
