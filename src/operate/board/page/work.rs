//! From a waiting ticket, through a publication, to a publisher's line of releases.

use maud::{Markup, html};

use super::{badge, command, local, nothing, read};
use crate::{
    documents::{lex::IndexId, text::counted},
    operate::{
        board::{Board, Lineage, Snapshot},
        status::{ProjectStatus, Publication},
    },
};

/// An index's tag ends in a ticket's id, of which people read only the start.
fn short(tag: &str) -> String {
    IndexId::from_tag(tag).map_or(format!("{tag:.80}"), |id| format!("{:.12}", id.ticket))
}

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

    pub(super) fn publications(&self, status: &ProjectStatus) -> Markup {
        let indexes = status
            .publishers
            .iter()
            .flat_map(|it| it.publications.iter().map(|publication| (Some(&it.id), publication)));
        let all = Vec::from_iter(indexes.chain(status.publications.iter().map(|it| (None, it))));
        html! {
            @if all.is_empty() { (nothing("No publication is under way.")) }
            ul.items {
                @for (publisher, Publication { tag, state, holder, stopped, next, .. }) in all {
                    li {
                        @if let Some(publisher) = publisher { b { (publisher) } " " }
                        code title=(tag) { (short(tag.as_str())) } " " (badge("info", state)) " "
                        @if let Some(holder) = holder { span.quiet { "held by " (format!("{holder:.100}")) } } @else { (badge("warn", "stopped")) }
                        @if let Some(stop) = stopped { p { (self.shown(&format!("{:.500}", stop.message))) } }
                        @if let Some(next) = next { p { (command(&self.shown(next))) } }
                    }
                }
            }
        }
    }

    pub(super) fn releases(&self, snapshot: &Snapshot) -> Markup {
        let channels = read(&snapshot.status).map_or(&[][..], |status| &status.channels);
        html! {
            @if snapshot.lineages.is_empty() && channels.is_empty() { (nothing("No pointer names a release.")) }
            @for (publisher, lineage) in &snapshot.lineages {
                div.lineage { h3 { (publisher) } div { (self.part(lineage, |it| self.line(it))) } }
            }
            @for channel in channels {
                div.lineage {
                    h3 { (channel.owner) small { "channel" } }
                    @if let Some(problem) = &channel.problem {
                        p { (badge("bad", "not verified")) " " @if let Some(tag) = &channel.tag { code { (tag) } ": " } (self.shown(&problem.to_string())) }
                    } @else if let Some(tag) = &channel.tag {
                        ol { li.current { code { (tag) } (badge("good", "current")) } }
                        @if let Some((what, repair)) = channel.alteration() { p { (badge("bad", "altered")) " " (what) } p { (command(&repair)) } }
                    } @else { (nothing("Its pointer names no release.")) }
                }
            }
        }
    }

    fn line(&self, lineage: &Lineage) -> Markup {
        let history = &lineage.history;
        let unverified = history.unverified.iter().map(|it| format!("{}: {}", it.tag, it.message));
        html! {
            @if history.releases.is_empty() { (nothing("Nothing is published yet.")) }
            ol {
                @for release in &history.releases {
                    @let (is_current, is_quarantined) = (release.current == Some(true), release.semantic_activation == Some(false));
                    li.current[is_current].quarantined[is_quarantined] {
                        a href=[Some(&release.url).filter(|it| it.starts_with("https://"))] title=(release.tag) { code { (short(release.tag.as_str())) } }
                        small { (local(release.published_at)) }
                        span { @if is_current { (badge("good", "current")) " " } @if is_quarantined { (badge("warn", "quarantined")) } }
                    }
                }
                @if lineage.earlier() > 0 { li.earlier { (counted(lineage.earlier() as i64, "earlier release")) } }
            }
            @for problem in unverified.chain(history.problems.iter().map(|it| it.message.clone())) {
                p { (badge("bad", "not intact")) " " (self.shown(&problem)) }
            }
        }
    }
}
