//! Text from files that people edit, and text for pages that they read.

use std::{
    borrow::Cow,
    ffi::{OsStr, OsString},
};

use super::DocumentError;

/// Decodes UTF-8, or the UTF-16 that PowerShell writes, and drops a byte-order mark.
pub(crate) fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, DocumentError> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) => Ok(text),
        (_, _, true) => Err(DocumentError::NotText),
    }
}

/// As a block of Markdown. A fence longer than any inside it keeps the text from being markup.
pub(crate) fn fenced(text: &str) -> String {
    let fence = "`".repeat(3 + text.split(|c| c != '`').map(str::len).max().unwrap_or(0));
    format!("{fence}text\n{text}{fence}\n")
}

/// The word that stands for a variant in JSON.
pub(crate) fn word(variant: &impl serde::Serialize) -> String {
    serde_json::json!(variant).as_str().unwrap_or_default().to_owned()
}

pub(crate) fn counted(count: i64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// A command as it could be pasted into this system's shell: a POSIX one, or PowerShell.
pub(crate) fn command_line(arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./:=+".contains(c);
    let quote = |word: String| match !word.is_empty() && word.chars().all(is_plain) {
        true => word,
        false if cfg!(windows) => format!("'{}'", word.replace('\'', "''")),
        false => shell_quoted(&word),
    };
    Vec::from_iter(arguments.into_iter().map(|it| quote(it.as_ref().display().to_string())))
        .join(" ")
}

/// As one word of a POSIX shell.
pub(crate) fn shell_quoted(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}

/// Replaces each placeholder, which is a name between two `marks` such as `{}` or `@@`. It makes
/// one pass, so that a value is never read as a placeholder itself. An unknown name stays.
pub(crate) fn fill(template: &str, marks: &str, values: &[(&str, impl AsRef<OsStr>)]) -> String {
    fill_argument(template, marks, values).display().to_string()
}

/// The same for an argument of a program, which need not be Unicode.
pub(crate) fn fill_argument(
    template: &str,
    marks: &str,
    values: &[(&str, impl AsRef<OsStr>)],
) -> OsString {
    let ((open, close), mut filled, mut rest) = (marks.split_at(1), OsString::new(), template);
    while let Some((before, after)) = rest.split_once(open) {
        let found = values.iter().find_map(|(name, value)| {
            Some((value.as_ref(), after.strip_prefix(name)?.strip_prefix(close)?))
        });
        let value;
        (value, rest) = found.unwrap_or((open.as_ref(), after));
        filled.extend([before.as_ref(), value]);
    }
    filled.push(rest);
    filled
}
