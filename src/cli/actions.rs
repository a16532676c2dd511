//! Step outputs and the step summary of GitHub Actions.

use std::{fmt::Write as _, io::Write as _};

use serde_json::Value;

use crate::{config::variable, documents::text::fenced, system::random_bytes};

/// Each top-level scalar of `json` becomes an output, and `text` the summary.
pub(super) fn report(json: &Value, text: &str) {
    if variable("GITHUB_ACTIONS").as_deref() != Some("true") {
        return;
    }
    let mut outputs = String::new();
    for (name, value) in json.as_object().into_iter().flatten() {
        let value = match value {
            Value::String(text) => text.clone(),
            Value::Bool(_) | Value::Number(_) => value.to_string(),
            _ => continue,
        };
        let _ = if value.contains(['\n', '\r']) {
            writeln!(outputs, "{name}<<{0}\n{value}\n{0}", hex::encode(random_bytes(16)))
        } else {
            writeln!(outputs, "{name}={value}")
        };
    }
    append("GITHUB_OUTPUT", &outputs);
    append("GITHUB_STEP_SUMMARY", &fenced(text));
}

/// The command's own result stands, whether or not this can be written.
fn append(variable_name: &str, text: &str) {
    let Some(path) = variable(variable_name) else { return };
    let file = fs_err::OpenOptions::new().append(true).create(true).open(path);
    if let Err(error) = file.and_then(|mut file| file.write_all(text.as_bytes())) {
        let _ = writeln!(std::io::stderr(), "warning: {error}");
    }
}
