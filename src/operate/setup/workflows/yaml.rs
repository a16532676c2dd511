//! Fills a workflow's template. What comes from the configuration stays text: to YAML, to
//! Actions' expressions, and to the shell.

use crate::{
    config::{ConfigError, Step},
    documents::{Commit, text::shell_quoted},
};

type Result<T> = std::result::Result<T, ConfigError>;

/// YAML that is safe to insert, as lines.
#[derive(Clone, Default)]
pub(super) struct Yaml(Vec<String>);

impl Yaml {
    /// Lines of our own.
    pub(super) fn lines(lines: impl IntoIterator<Item = &'static str>) -> Self {
        Self(lines.into_iter().map(str::to_owned).collect())
    }

    /// Steps that download the artifacts `NAME-0`, `NAME-1` and so on, each into a folder of its own.
    /// Merged into one, two files of the same name could be mixed.
    pub(super) fn downloads(name: &'static str, count: usize) -> Self {
        const ACTION: &str =
            "actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1";
        let step = |number| {
            [
                format!("- uses: {ACTION}"),
                "  with:".to_owned(),
                format!("    name: {name}-{number}"),
                format!("    path: ${{{{ runner.temp }}}}/{name}/{number}"),
            ]
        };
        Self((0..count).flat_map(step).collect())
    }

    pub(super) fn text(text: &str) -> Result<Self> {
        Ok(Self(vec![quoted(text)?]))
    }

    /// One that needs no quotes anywhere.
    pub(super) fn name(name: &str) -> Result<Self> {
        is_name(name, "-_")
            .then(|| Self(vec![name.to_owned()]))
            .ok_or_else(|| invalid(name, "is not a name"))
    }

    pub(super) fn comment(line: &str) -> Result<Self> {
        quoted(line).map(|_| Self(vec![line.to_owned()]))
    }

    pub(super) fn list(items: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        let items = items.into_iter().map(|item| quoted(item.as_ref()));
        Ok(Self(vec![format!("[{}]", items.collect::<Result<Vec<_>>>()?.join(", "))]))
    }

    pub(super) fn entry(key: &'static str, text: Option<&str>) -> Result<Self> {
        Ok(Self(
            text.map(quoted).transpose()?.iter().map(|text| format!("{key}: {text}")).collect(),
        ))
    }

    pub(super) fn secret(name: &str) -> Result<Self> {
        Ok(Self(vec![secret(name, "")?]))
    }

    pub(super) fn secret_or_own_token(name: &str) -> Result<Self> {
        Ok(Self(vec![secret(name, " || github.token")?]))
    }

    /// Variables, each with the secret that it gets.
    pub(super) fn secrets<'a>(pairs: impl Iterator<Item = (&'a str, &'a str)>) -> Result<Self> {
        let line = |(variable, name)| Ok(format!("{variable}: {}", secret(name, "")?));
        pairs.map(line).collect::<Result<_>>().map(Self)
    }

    pub(super) fn filled(template: &'static str, values: &[(&str, Self)]) -> Self {
        Self(fill(template, values).lines().map(str::to_owned).collect())
    }

    pub(super) fn join(parts: impl IntoIterator<Item = Self>) -> Self {
        Self(parts.into_iter().flat_map(|part| part.0).collect())
    }

    pub(super) fn steps<'a>(steps: impl IntoIterator<Item = &'a Step>) -> Result<Self> {
        let mut lines = Vec::new();
        for Step { run, uses, with } in steps {
            match uses {
                None if !run.is_empty() && with.is_empty() => {
                    let command = Vec::from_iter(
                        run.iter().enumerate().map(|(at, word)| shell_word(word, at == 0)),
                    );
                    lines.push(format!("- run: {}", quoted(&command.join(" "))?));
                }
                Some(action) if !is_pinned(action) => {
                    return Err(invalid(
                        action,
                        "is neither OWNER/REPO@COMMIT, with all 40 digits, nor ./PATH",
                    ));
                }
                Some(action) if run.is_empty() => lines.push(format!("- uses: {action}")),
                _ => {
                    let problem =
                        "each step of [workflows] has either `run`, or `uses` and perhaps `with`";
                    return Err(ConfigError::Invalid(problem.to_owned()));
                }
            }
            lines.extend((!with.is_empty()).then(|| "  with:".to_owned()));
            for (name, value) in with {
                lines.push(format!("    {}: {}", quoted(name)?, quoted(value)?));
            }
        }
        Ok(Self(lines))
    }
}

/// Replaces each `<<name>>`. One that stands alone becomes any number of lines, at its indentation.
pub(super) fn fill(template: &str, values: &[(&str, Yaml)]) -> String {
    let mut filled = String::new();
    for line in template.lines() {
        let parts =
            line.split_once("<<").and_then(|(before, rest)| Some((before, rest.split_once(">>")?)));
        let Some((before, (name, after))) = parts else {
            filled.extend([line, "\n"]);
            continue;
        };
        let (_, value) =
            values.iter().find(|(key, _)| *key == name).expect("a template's names are ours");
        for inserted in &value.0 {
            filled.extend([before, inserted, after, "\n"]);
        }
    }
    filled
}

fn secret(name: &str, otherwise: &str) -> Result<String> {
    if !is_name(name, "_") {
        return Err(invalid(name, "is not the name of a secret"));
    }
    Ok(format!("${{{{ secrets.{name}{otherwise} }}}}"))
}

/// A JSON string is a YAML string too, as long as it holds nothing that YAML takes for a line's end.
fn quoted(text: &str) -> Result<String> {
    if text.contains("${{") {
        return Err(invalid(text, "holds `${{`, which GitHub would evaluate"));
    }
    if text.contains(|c: char| {
        c.is_control()
            || matches!(c, '\u{2028}' | '\u{2029}' | '\u{FEFF}' | '\u{FFFE}' | '\u{FFFF}')
    }) {
        return Err(invalid(text, "holds a control character"));
    }
    Ok(serde_json::Value::from(text).to_string())
}

/// As a command's first word, `A=b` would be an assignment.
pub(super) fn shell_word(word: &str, is_program: bool) -> String {
    match is_name(word, if is_program { "-_./:+" } else { "-_./:+=@," }) {
        true => word.to_owned(),
        false => shell_quoted(word),
    }
}

/// Whoever could move an action's tag could take the signing key.
pub(crate) fn is_pinned(action: &str) -> bool {
    let has_commit = action.split_once('@').is_some_and(|(_, it)| it.parse::<Commit>().is_ok());
    let is_remote = has_commit && action.starts_with(char::is_alphanumeric) && action.contains('/');
    is_name(action, "-_./@") && (is_remote || action.starts_with("./"))
}

fn is_name(text: &str, others: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || others.contains(c))
}

fn invalid(text: &str, problem: &str) -> ConfigError {
    ConfigError::Invalid(format!("{text:?} in lexops.toml cannot go into a workflow: it {problem}"))
}
