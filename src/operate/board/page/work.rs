//! What is on its way to being a release: waiting tickets, staged files and unfinished publications.

use maud::{Markup, html};

use super::{badge, nothing, short};
use crate::{
    documents::lex::IndexId,
    operate::{
        board::Board,
        status::{ProjectStatus, Publication, PublisherStatus},
    },
};

impl Board<'_> {
    pub(super) fn tickets(&self, status: &ProjectStatus) -> Markup {
        let publishers = Vec::from_iter(
            status.publishers.iter().filter(|it| !it.waiting.is_empty() || !it.blocked.is_empty()),
        );
        html! {
            @if publishers.is_empty() { (nothing("No ticket is waiting.")) }
            ul.items {
                @for publisher in publishers {
                    @if let [newest, older @ ..] = &publisher.waiting[..] {
                        @let is_staged = publisher.staged.iter().any(|tag| tag.as_str().ends_with(&newest.to_string()));
                        li {
                            b { (publisher.id) } " " code title=(newest) { (format!("{newest:.12}")) } " "
                            (if is_staged { badge("good", "staged") } else { badge("info", "to build") })
                            @if !older.is_empty() { " " span.quiet { "and " (older.len()) " older" } }
                        }
                    }
                    @if let [newest, older @ ..] = &publisher.blocked[..] {
                        li {
                            b { (publisher.id) } " " code title=(newest.ticket_id) { (format!("{:.12}", newest.ticket_id)) } " " (badge("bad", "blocked"))
                            @if !older.is_empty() { " " span.quiet { "and " (older.len()) " older" } }
                            p { (self.shown(&newest.reason)) }
                        }
                    }
                }
            }
        }
    }

    pub(super) fn staged(&self, status: &ProjectStatus) -> Markup {
        let is_empty =
            status.staged.is_empty() && status.publishers.iter().all(|it| it.staged.is_empty());
        html! {
            @if is_empty { (nothing("Nothing is staged.")) }
            ul.items {
                @for publisher in &status.publishers { (self.staged_indexes(publisher)) }
                @for staged in &status.staged {
                    li {
                        b { (staged.tag) } " " (staged_badge(staged.is_left_over)) " "
                        span.quiet { "its pin starts with " code { (staged.pin_prefix) } }
                        (self.step(&staged.next))
                    }
                }
            }
        }
    }

    fn staged_indexes(&self, publisher: &PublisherStatus) -> Markup {
        // With no publication begun, a command that has blanks publishes the newest of these.
        let to_fill_in = publisher
            .next
            .as_ref()
            .filter(|it| publisher.publications.is_empty() && !it.blanks().is_empty());
        let ready = publisher.waiting.iter().find(|ticket| {
            publisher.staged.iter().any(|tag| tag.as_str().ends_with(&ticket.to_string()))
        });
        html! {
            @for id in publisher.staged.iter().filter_map(|tag| IndexId::from_tag(tag.as_str())) {
                li {
                    b { (publisher.id) } " " code title=(id.tag()) { (format!("{:.12}", id.ticket)) } " "
                    (staged_badge(!publisher.waiting.contains(&id.ticket)))
                    @if let Some(next) = to_fill_in.filter(|_| ready == Some(&id.ticket)) { (self.step(next)) }
                }
            }
        }
    }

    pub(super) fn publications(&self, status: &ProjectStatus) -> Markup {
        html! {
            @if status.unfinished().next().is_none() { (nothing("No publication is under way.")) }
            ul.items {
                @for Publication { tag, state, holder, stopped, next, .. } in status.unfinished() {
                    li {
                        @if let Some(id) = IndexId::from_tag(tag.as_str()) { b { (id.publisher) } " " code title=(tag) { (short(tag.as_str())) } }
                        @else { b { (short(tag.as_str())) } }
                        " " (badge("info", &state.replace('_', " "))) " "
                        @if let Some(holder) = holder { span.quiet { "held by " (format!("{holder:.100}")) } } @else { (badge("warn", "stopped")) }
                        @if let Some(stop) = stopped { p { (self.shown(&format!("{:.500}", stop.message))) } }
                        @if let Some(next) = next { (self.step(next)) }
                    }
                }
            }
        }
    }
}

fn staged_badge(is_left_over: bool) -> Markup {
    if is_left_over { badge("calm", "left over") } else { badge("info", "to publish") }
}
