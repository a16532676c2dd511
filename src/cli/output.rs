//! A command's result, for people or as JSON.

use std::{fmt::Write as _, io::Write as _, process::ExitCode};

use anstyle::{AnsiColor, Style};
use serde::Serialize;
use serde_json::{Value, json};

use super::actions;
pub(super) use crate::documents::text::command_line;
use crate::{
    documents::json::map_text,
    error::{Error, Status},
};

pub(super) struct Output {
    json: Value,
    text: String,
    exit: u8,
}

impl Output {
    /// `json` must serialize as an object.
    pub(super) fn new(json: impl Serialize) -> Self {
        Self { json: json!(json), text: String::new(), exit: 0 }
    }

    /// For a command that has said all that it had to.
    pub(super) fn silent() -> Self {
        Self::new(Value::Null)
    }

    /// Adds a member to the JSON.
    pub(super) fn with(mut self, key: &str, value: impl Serialize) -> Self {
        self.json[key] = json!(value);
        self
    }

    /// Adds each member of an object.
    pub(super) fn with_all(mut self, object: impl Serialize) -> Self {
        if let (Value::Object(json), Value::Object(members)) = (&mut self.json, json!(object)) {
            json.extend(members);
        }
        self
    }

    /// Adds a line to the text.
    pub(super) fn line(mut self, line: impl std::fmt::Display) -> Self {
        let _ = writeln!(self.text, "{line}");
        self
    }

    pub(super) fn lines(self, lines: impl IntoIterator<Item = impl std::fmt::Display>) -> Self {
        lines.into_iter().fold(self, Self::line)
    }

    /// Adds an indented fact.
    pub(super) fn fact(self, name: &str, value: impl std::fmt::Display) -> Self {
        self.line(format_args!("  {name:<9} {value}"))
    }

    /// Changes the text, and every string of the JSON.
    pub(super) fn redact(mut self, change: impl Fn(&str) -> String) -> Self {
        map_text(&mut self.json, &change);
        Self { text: change(&self.text), ..self }
    }

    pub(super) fn text(&self) -> &str {
        &self.text
    }

    pub(super) fn exit(self, exit: u8) -> Self {
        Self { exit, ..self }
    }

    pub(super) fn print(mut self, changes: Option<Vec<String>>, as_json: bool) -> ExitCode {
        if self.json.is_null() {
            return ExitCode::SUCCESS;
        }
        if let Some(changes) = changes {
            self.json["changed"] = json!(changes);
        }
        let text = printable(&self.text);
        actions::report(&self.json, &text);
        let shown = if as_json { format!("{:#}\n", self.json) } else { text };
        match std::io::stdout().write_all(shown.as_bytes()) {
            Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
                failure(&error.into(), None, false)
            }
            _ => self.exit.into(),
        }
    }
}

/// `changes` is nothing for a command that works only on local files.
pub(super) fn failure(error: &Error, changes: Option<Vec<String>>, as_json: bool) -> ExitCode {
    let exit = error.status() as u8;
    let changed =
        changes.as_ref().filter(|changes| error.status() != Status::Usage || !changes.is_empty());
    let changed = changed.map(|changes| {
        if changes.is_empty() { "nothing".to_owned() } else { changes.join(";\n         ") }
    });
    let parts = [
        ("error", AnsiColor::Red, Some(error.to_string())),
        ("changed", AnsiColor::Yellow, changed),
        ("hint", AnsiColor::Cyan, error.hint().map(str::to_owned)),
    ];
    let mut plain = String::new();
    for (label, colour, text) in parts {
        let Some(text) = text.as_deref().map(printable) else { continue };
        let style = Style::new().bold().fg_color(Some(colour.into()));
        let _ = writeln!(anstream::stderr(), "{style}{label}:{style:#} {text}");
        let _ = writeln!(plain, "{label}: {text}");
    }
    actions::report(&json!({ "error_code": error.code() }), &plain);
    if as_json {
        let error = json!({
            "code": error.code(),
            "message": error.to_string(),
            "hint": error.hint(),
            "gate": error.gate(),
            "changed": changes.unwrap_or_default(),
            "exit_code": exit,
        });
        let _ = writeln!(std::io::stdout(), "{:#}", json!({ "error": error }));
    }
    exit.into()
}

/// Text from files, hooks and remotes must not steer a terminal, or a GitHub Actions runner.
pub(super) fn printable(text: &str) -> String {
    let defuse = |line: &str| {
        let line = line
            .replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), "\u{FFFD}")
            .replace("##[", "## [");
        if line.trim_start().starts_with("::") { format!("| {line}") } else { line }
    };
    text.split_inclusive('\n').map(defuse).collect()
}
