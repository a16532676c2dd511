//! Text from files that people edit, and text for pages that they read.

use std::borrow::Cow;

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

/// A command as it could be pasted into a POSIX shell or PowerShell.
pub(crate) fn command_line(
    arguments: impl IntoIterator<Item = impl AsRef<std::ffi::OsStr>>,
) -> String {
    let quote = |argument: String| match argument
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "-_./:=+".contains(c))
    {
        true if !argument.is_empty() => argument,
        _ => format!("'{}'", argument.replace('\'', if cfg!(windows) { "''" } else { r"'\''" })),
    };
    arguments
        .into_iter()
        .map(|argument| quote(argument.as_ref().display().to_string()))
        .collect::<Vec<_>>()
        .join(" ")
}
