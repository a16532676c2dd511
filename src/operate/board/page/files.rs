//! The channels, and the releases of files with their dates, files, signers and withdrawals.

use indicatif::HumanBytes;
use maud::{Markup, html};

use super::{badge, local, nothing, prose};
use crate::{
    documents::{Tag, Tree, text::counted},
    error::listed,
    files::STABLE,
    inspect::{Examined, ProblemKind, RepositoryHistory},
    operate::{
        board::{Board, Snapshot, releases::FileReleases},
        status::PointerStatus,
    },
};

/// A longer list of files ends in a count.
const LISTED_FILES: usize = 50;

impl Board<'_> {
    pub(super) fn channels(&self, snapshot: &Snapshot, channels: &[PointerStatus]) -> Markup {
        let mut channels = Vec::from_iter(channels);
        channels.sort_by_key(|it| it.owner.as_str() != STABLE);
        html! {
            ul.channels {
                @for channel in channels {
                    @let (tone, word) = match channel.verified {
                        Some(true) if channel.altered.is_empty() => ("good", "verified"),
                        Some(true) => ("bad", "altered"),
                        Some(false) => ("bad", "does not verify"),
                        None => ("warn", "not checked"),
                    };
                    li {
                        h3 { (channel.owner) (badge(tone, word)) }
                        strong { @if let Some(tag) = &channel.tag { (tag) } @else { "–" } }
                        @if let Some((repository, _)) = channel.release().filter(|_| snapshot.files.len() > 1) { small { "in " (repository) } }
                        @if let Some(expires) = channel.expires { small { @if expires < snapshot.at { "expired " } @else { "signed until " } (local(expires)) } }
                    }
                }
            }
        }
    }

    pub(super) fn file_releases(
        &self,
        snapshot: &Snapshot,
        name: &str,
        files: &FileReleases,
    ) -> Markup {
        let RepositoryHistory { checks, releases, earlier, .. } = &files.history;
        // The row of a release that is gone, or does not verify, says so itself.
        let has_row = |tag: &Tag| releases.iter().any(|it| it.tag == *tag);
        let problems = snapshot
            .problems(checks)
            .filter(|it| it.kind != ProblemKind::Gap || !it.tags.iter().all(has_row));
        html! {
            @if releases.is_empty() { (nothing("Nothing is published yet.")) }
            ol.releases id={ "list-" (name) } { @for release in releases { (self.release(name, files, release)) } }
            @for problem in problems { (self.problem(problem)) }
            @if *earlier > 0 { p.note { "And " (counted(*earlier as i64, "earlier release")) ". " code { "lexops history" } " verifies them all." } }
        }
    }

    fn release(&self, repository: &str, files: &FileReleases, release: &Examined) -> Markup {
        let (RepositoryHistory { checks, channels, .. }, tag) = (&files.history, &release.tag);
        let (id, withdrawal) = (format!("{repository}@{tag}"), channels.withdrawal(tag));
        let url = release
            .attested
            .as_ref()
            .map(|it| &it.release.url)
            .filter(|it| it.starts_with("https://"));
        let (naming, is_verified) = (channels.naming(tag), release.attested.is_some());
        let fault = if withdrawal.is_some() { "calm" } else { "bad" };
        html! {
            li.withdrawn[withdrawal.is_some()] id=(id) {
                div {
                    h3 { a href=[url] { (tag) } }
                    @if let Some(at) = release.published_at { small { "published " (local(at)) } }
                }
                div {
                    p.marks {
                        @for channel in &naming { (badge(if is_verified { "good" } else { "bad" }, channel.as_str())) " " }
                        @if withdrawal.is_some() { (badge("warn", "withdrawn")) " " }
                        @if let Some((attested, contents)) = release.attested.as_ref().zip(files.contents.get(tag)) {
                            span {
                                "Signed by " b { (attested.bundle.key_id) }
                                @if !contents.approvers.is_empty() { ", approved by " b { (listed(&contents.approvers)) } }
                            }
                        } @else if let Some(refusal) = checks.refusal(tag) {
                            (badge(fault, "does not verify")) " " span { (prose(&self.shown(&refusal.message))) }
                        } @else {
                            (badge(fault, "gone")) " " span { "The channels list it, but the host has no signed release with this tag." }
                        }
                    }
                    @if let Some(it) = withdrawal { p.withdrawal { "Withdrawn " (local(it.at)) ": " q { (it.reason) } } }
                    @if let Some(contents) = files.contents.get(tag) { (self.part(&contents.tree, |it| tree(&id, it))) }
                }
            }
        }
    }
}

fn tree(id: &str, tree: &Tree) -> Markup {
    let files = tree.files();
    let size = files.iter().map(|file| file.size).fold(0, u64::saturating_add);
    html! {
        details id={ (id) "-files" } {
            summary { (counted(files.len() as i64, "file")) ", " (HumanBytes(size)) }
            table.files {
                @for file in files.iter().take(LISTED_FILES) {
                    tr {
                        td { code { (file.path) } }
                        td { (HumanBytes(file.size)) }
                        td { code title={ "SHA-256 " (file.sha256) } { (format!("{:.12}", file.sha256)) } }
                    }
                }
            }
            @if files.len() > LISTED_FILES { p.quiet { "and " (files.len() - LISTED_FILES) " more" } }
        }
    }
}
