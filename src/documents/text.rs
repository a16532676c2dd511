//! Text from files that people edit.

use std::borrow::Cow;

use super::DocumentError;

/// Decodes UTF-8, or the UTF-16 that PowerShell writes, and drops a byte-order mark.
pub(crate) fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, DocumentError> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) => Ok(text),
        (_, _, true) => Err(DocumentError::NotText),
    }
}
