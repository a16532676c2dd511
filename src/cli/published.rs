//! What a publication, or its dry run, prints.

use serde_json::json;

use super::Output;
use crate::{
    documents::{Repository, Tag, lex::IndexId},
    error::{Gate, listed},
    transaction::{Advanced, Movement, Outcome, Preview, Published},
};

/// Ends the first line about such a release, so that nobody takes it for a good one.
pub(super) const WITHDRAWN: &str = ", which is WITHDRAWN";
const FILES_SHOWN: usize = 50;

/// The gates that a dry run cannot reach.
const AFTER_SIGNING: [Gate; 3] = [Gate::Bundle, Gate::Draft, Gate::Public];

pub(super) fn would_publish(repository: &Repository, tag: &Tag, preview: &Preview) -> Output {
    // An index's benchmark is run on its signed manifest.
    let benchmark = is_index(tag).then_some(Gate::Benchmark);
    let unchecked = Vec::from_iter(benchmark.into_iter().chain(AFTER_SIGNING));
    let subjects = |gates: &[Gate]| listed(gates.iter().map(|gate| gate.subject()));
    let output = Output::new(json!({ "dry_run": true, "repository": repository, "tag": tag, "manifest_sha256": null, "unchecked": unchecked }))
        .line(format_args!("Would publish {tag} in {repository}"));
    plan(output, tag, preview)
        .fact("passed", subjects(&preview.passed))
        .fact("unchecked", format_args!("{}; a dry run stops before them", subjects(&unchecked)))
        .line("Nothing was signed or changed.")
}

fn is_index(tag: &Tag) -> bool {
    IndexId::from_tag(tag.as_str()).is_some()
}

fn plan(output: Output, tag: &Tag, preview: &Preview) -> Output {
    let commit = if preview.commit.is_null() { "none" } else { preview.commit.as_str() };
    let mut output = output.with_all(preview).fact("commit", commit);
    for file in preview.files.iter().take(FILES_SHOWN) {
        output = output.fact(
            "file",
            format_args!("{}, {} bytes, sha256 {}", file.name, file.size, file.sha256),
        );
    }
    if let more @ 1.. = preview.files.len().saturating_sub(FILES_SHOWN) {
        output = output.fact("", format_args!("and {more} more, which --json lists"));
    }
    let Some(Movement { channel, before, after }) = &preview.movement else { return output };
    let [before, after] = [before, after].map(|tag| tag.as_ref().map_or("nothing", Tag::as_str));
    let name = if is_index(tag) { "pointer" } else { "channel" };
    output.fact(name, channel).fact("before", before).fact("after", after)
}

/// `repo_flag` ends each command that it suggests.
pub(super) fn describe(outcome: Outcome, repo_flag: &str) -> Output {
    match outcome {
        Outcome::WouldPublish { repository, tag, preview } => {
            would_publish(&repository, &tag, &preview)
        }
        Outcome::AlreadyPublic(published, preview) => plan(
            summary(&published, "Already public:", repo_flag),
            &published.verified.bundle.tag,
            &preview,
        )
        .with("dry_run", true)
        .line("Nothing was changed."),
        Outcome::Published(published) => summary(&published, "Published", repo_flag)
            .with("dry_run", false)
            .line(format_args!("published_manifest={}", published.verified.bundle.manifest_sha256)),
    }
}

pub(super) fn summary(
    Published { verified, pointer, latest, withdrawn, is_new_channel }: &Published,
    verb: &str,
    repo_flag: &str,
) -> Output {
    let (bundle, assets) = (&verified.bundle, Vec::from_iter(verified.contents.assets.keys()));
    let (tag, channel, index) = (&bundle.tag, &bundle.channel, bundle.index().ok());
    let dirty_checkout = bundle.files().ok().and_then(|it| it.place.dirty_checkout.as_ref());
    let semantic_activation = index.map(|index| index.receipt.semantic_activation);
    let gate_failures = index.map_or(&[][..], |index| &index.report.gate_failures);
    let mut output = Output::new(json!({
        "repository": bundle.repository,
        "tag": tag,
        "commit": bundle.commit,
        "manifest_sha256": bundle.manifest_sha256,
        "url": verified.release.url,
        "assets": assets,
        "pointer": pointer,
        "channel": channel,
        "prerelease": verified.release.prerelease,
        "dirty_checkout": dirty_checkout,
        "latest": latest,
        "withdrawn": withdrawn,
        "semantic_activation": semantic_activation,
        "gate_failures": gate_failures,
    }))
    .line(format_args!("{verb} {tag}{}", if withdrawn.is_some() { WITHDRAWN } else { "" }))
    .fact("in", format_args!("{}, with {} assets", bundle.repository, assets.len()))
    .fact("at", &verified.release.url);
    if let Some(pointer) = pointer {
        let state = match pointer {
            Advanced::Moved => "moved to this release".to_owned(),
            Advanced::AlreadyCurrent => "already names this release".to_owned(),
            Advanced::Superseded { by } if withdrawn.is_some() => format!("stays at {by}"),
            Advanced::Superseded { by } if index.is_some() => {
                format!("stays at {by}, which is later")
            }
            Advanced::Superseded { by } => {
                let why = match by.parse::<Tag>().is_ok_and(|by| by.outranks(tag)) {
                    true => "a higher version",
                    false => "which was published or promoted later",
                };
                format!(
                    "stays at {by}, {why}. To move it: lexops channel promote {tag} --to {channel}{repo_flag}"
                )
            }
        };
        let name = if index.is_some() { "pointer" } else { "channel" };
        output = output.fact(name, format_args!("{channel} {state}"));
    }
    output = output.lines(is_new_channel.then(|| {
        format!("  `{channel}` is a NEW channel. If you meant another: lexops channel promote {tag} --to NAME{repo_flag}")
    }));
    output = match latest {
        Some(latest) if latest == tag.as_str() => output.fact("latest", "is this release"),
        Some(latest) => output.fact("latest", format_args!("stays at {latest}")),
        None => output,
    };
    output = output.lines(verified.release.prerelease.then_some("  It is a prerelease.")).lines(
        dirty_checkout
            .map(|head| format!("  It records that it came from a dirty checkout at {head:.12}.")),
    );
    output =
        output.lines(withdrawn.iter().map(|reason| format!("  It has been withdrawn: {reason}")));
    if semantic_activation == Some(false) {
        output = output
            .line("  It is quarantined, with semantic search off, because its benchmark failed:")
            .lines(gate_failures.iter().map(|failure| format!("    - {failure}")));
    }
    output
}
