//! Each publisher's line of index releases.

use maud::{Markup, html};

use super::{badge, local, nothing, prose, short};
use crate::{
    documents::text::counted,
    inspect::Entry,
    operate::board::{Board, Snapshot, findings::QUARANTINE, releases::IndexReleases},
};

impl Board<'_> {
    pub(super) fn indexes(&self, snapshot: &Snapshot) -> Markup {
        let read = snapshot.indexes.values().filter_map(|it| it.get().ok());
        let has_quarantined = read.flat_map(|it| &it.history.releases).any(is_quarantined);
        html! {
            @for (publisher, releases) in &snapshot.indexes {
                div.lineage id={ "indexes-" (publisher) } {
                    h3 { (publisher) @if releases.get().is_ok_and(|it| !it.is_enabled) { small { "disabled" } } }
                    div { (self.part(releases, |it| self.line(snapshot, it))) }
                }
            }
            @if has_quarantined { p.legend { (QUARANTINE) } }
        }
    }

    fn line(
        &self,
        snapshot: &Snapshot,
        IndexReleases { history, earlier, .. }: &IndexReleases,
    ) -> Markup {
        html! {
            @if history.releases.is_empty() && history.is_intact() { (nothing("Nothing is published yet.")) }
            ol {
                @for release in &history.releases {
                    @let is_current = release.current == Some(true);
                    li.current[is_current].quarantined[is_quarantined(release)] id={ "index-" (release.manifest_sha256) } {
                        span {
                            a href=[Some(&release.url).filter(|it| it.starts_with("https://"))] title=(release.tag) { code { (short(release.tag.as_str())) } }
                            @if is_current { " " (badge("good", "current")) }
                            @if is_quarantined(release) { " " (badge("warn", "quarantined")) }
                        }
                        @if let Some(at) = release.released_at { small { "published " (local(at)) } }
                        small { "ticket of " (local(release.published_at)) }
                    }
                }
                @if *earlier > 0 { li.earlier { (counted(*earlier as i64, "earlier release")) } }
            }
            @for release in history.releases.iter().filter(|it| is_quarantined(it)) {
                @let failures = format!("{:.600}", release.benchmark_failures.join("; "));
                p.note { code { (short(release.tag.as_str())) } " failed its benchmark: " (prose(&self.shown(&failures))) }
            }
            @for it in &history.unverified {
                p.note { (badge("bad", "does not verify")) " " code title=(it.tag) { (short(&it.tag)) } " " (prose(&self.shown(&it.message))) }
            }
            @for problem in snapshot.problems(history) { (self.problem(problem)) }
        }
    }
}

fn is_quarantined(release: &Entry) -> bool {
    release.semantic_activation == Some(false)
}
