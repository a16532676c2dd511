//! Each entry of a flow, written out as a skill for a coding agent.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    program::{Entry, Program},
    values::Id,
};
use crate::documents::{ManifestPath, text};

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum Agent {
    /// Under `.agents/skills`.
    Codex,
    /// Under `.claude/skills`.
    Claude,
}

/// A file that lacks this line is somebody else's, or another flow's.
pub(super) fn marker(program: &Id) -> String {
    format!(
        "<!-- Generated from the flow `{program}`. Change that, and run `lexops flow compile`. -->"
    )
}

/// The name of a skill may hold only letters, digits and hyphens.
pub(super) fn name(program: &Id, entry: &Id) -> String {
    format!("lexops-{program}-{entry}").replace(['.', '_'], "-")
}

pub(super) fn render(program: &Program, entry: &Entry, agent: Agent) -> (ManifestPath, String) {
    let (flow, name) = (program.id(), name(program.id(), &entry.id));
    let root = match agent {
        Agent::Codex => ".agents",
        Agent::Claude => ".claude",
    };
    let about = entry.description.as_ref().or(program.program.description.as_ref());
    let about =
        about.map_or(String::new(), |text| format!("{} ", text.replace(char::is_control, " ")));
    // A JSON string is a YAML string too.
    let description =
        serde_json::json!(format!("{about}Use it only when asked to run the lexops flow {flow}."));
    let inputs: String =
        entry.inputs.iter().map(|input| format!(" --input {input}=VALUE")).collect();
    let explain = match entry.diagnostics.explain_on_suspend {
        true => include_str!("../../manifests/flows/skill-explain.md"),
        false => "",
    };
    let context = format!("--flow {flow} --entry {}", entry.id);
    let values = [("context", &*context), ("inputs", &inputs), ("target", entry.target.as_str())];
    let body = text::fill(
        &format!("{}{explain}", include_str!("../../manifests/flows/skill.md")),
        "@@",
        &values,
    );
    let path = format!("{root}/skills/{name}/SKILL.md").parse().expect("ids are safe in a path");
    (
        path,
        format!("---\nname: {name}\ndescription: {description}\n---\n{}\n\n{body}", marker(flow)),
    )
}
