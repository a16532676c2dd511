//! The two workflows of lanes, the script that one of them calls, and the page that describes the loop.

use super::{
    render::{header, named, shared},
    yaml::{Yaml, fill, shell_word},
};
use crate::{
    config::WorkflowSettings,
    documents::text,
    error::Result,
    lanes::{Delivery, LaneSettings},
};

pub(super) fn dispatch(settings: &WorkflowSettings) -> Result<String> {
    let values = named(settings, &settings.section.files.dispatch_lanes)?;
    Ok(fill(include_str!("../../../../manifests/workflows/dispatch-lanes.yml"), &values))
}

/// Nothing when every lane is hosted.
pub(super) fn runner(settings: &WorkflowSettings, lanes: &LaneSettings) -> Option<Result<String>> {
    let mut local = lanes.lane.iter().filter(|(_, lane)| !lane.command.is_empty()).peekable();
    local.peek()?;
    let jobs = local.map(|(id, lane)| {
        let mut values = shared(settings)?;
        values.extend([
            ("lane", Yaml::name(id.as_str())?),
            ("enabling", Yaml::name(&lanes.runner_enabled_var)?),
            ("labels", Yaml::list(&lane.runner_labels)?),
            ("minutes", Yaml::name(&lane.unit_minutes().to_string())?),
        ]);
        Ok(fill(include_str!("../../../../manifests/workflows/lane-runner.job.yml"), &values))
    });
    let head = named(settings, &settings.section.files.lane_runner).map(|values| {
        fill(include_str!("../../../../manifests/workflows/lane-runner.yml"), &values)
    });
    Some(head.and_then(|head| Ok(head + &jobs.collect::<Result<Vec<_>>>()?.join("\n"))))
}

pub(super) fn script(settings: &WorkflowSettings) -> Result<String> {
    let folder = settings.section.subfolder.as_ref().map_or(".".to_owned(), |it| format!("./{it}"));
    // This refuses a line's end in the folder's name.
    Yaml::comment(&header(settings))?;
    let values = [("header", header(settings)), ("folder", shell_word(&folder, false))];
    Ok(text::fill(include_str!("../../../../manifests/lanes/run-lane.sh"), "@@", &values))
}

/// Without this, a Windows runner's git would give the script CRLF, which bash cannot run.
pub(super) fn attributes(settings: &WorkflowSettings) -> Result<String> {
    Ok(format!("{}\nrun-lane.sh text eol=lf\n", header(settings)))
}

/// As a comment of Markdown.
pub(super) fn page_header(settings: &WorkflowSettings) -> String {
    format!("<!-- {} -->", header(settings).trim_start_matches("# ").replace("-->", ""))
}

pub(super) fn page(settings: &WorkflowSettings, lanes: &LaneSettings) -> String {
    let (labels, cell) = (&lanes.labels, |text: &str| {
        format!("`{}`", text.replace('|', r"\|").replace(['`', '\n'], " "))
    });
    let rows = lanes.lane.iter().map(|(id, lane)| {
        let runs = match lane.command.is_empty() {
            true => "Hosted".to_owned(),
            false => format!(
                "On {}",
                Vec::from_iter(lane.runner_labels.iter().map(|it| cell(it))).join(", ")
            ),
        };
        let pushes = match lane.delivers {
            Delivery::Pr => Vec::from_iter(lanes.prefixes(id).iter().map(|it| cell(it))).join(", "),
            Delivery::Artifact => "Nothing".to_owned(),
        };
        format!(
            "| [{id}](lanes/{id}.md) | {runs} | {pushes} | {} |",
            if lane.audits { "Yes" } else { "No" }
        )
    });
    let meanings = labels
        .all(lanes)
        .into_iter()
        .map(|(label, _, meaning)| format!("| {} | {meaning} |", cell(&label)));
    let values = [
        ("header", page_header(settings)),
        ("lanes", Vec::from_iter(rows).join("\n")),
        ("labels", Vec::from_iter(meanings).join("\n")),
        ("enabling", lanes.runner_enabled_var.clone()),
        ("ready", labels.ready.clone()),
        ("builder", labels.builder.clone()),
        ("dispatched", labels.dispatched.clone()),
        ("blocked_by", labels.blocked_by.clone()),
        ("needs_owner", labels.needs_owner.clone()),
    ];
    text::fill(include_str!("../../../../manifests/lanes/build-loop.md"), "@@", &values)
}
