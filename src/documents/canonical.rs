//! Canonical JSON: no whitespace, keys sorted by their UTF-8 bytes, integers only.

use serde::Serialize;
use serde_json::Value;

use super::{DocumentError, Numbers, Sha256, json};

/// A value in the one spelling that is hashed.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Canonical {
    text: String,
    value: Value,
}

impl Canonical {
    pub(crate) fn parse(text: &str) -> Result<Self, DocumentError> {
        let mut value = json::value(text.as_bytes(), Numbers::Integers)?;
        value.sort_all_objects();
        Ok(Self { text: value.to_string(), value })
    }

    /// Goes through text, so that a `Serialize` which repeats a key is caught too.
    pub(crate) fn of(value: &impl Serialize) -> Result<Self, DocumentError> {
        Self::parse(&serde_json::to_string(value).map_err(DocumentError::Syntax)?)
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.text
    }

    pub(crate) fn value(&self) -> &Value {
        &self.value
    }

    pub(crate) fn digest(&self) -> Sha256 {
        Sha256::of(self.text.as_bytes())
    }
}

/// The form of pointers and receipts: canonical, with one final LF.
pub(super) fn line(document: &impl Serialize) -> Vec<u8> {
    let canonical = Canonical::of(document).expect("these documents hold no fractions");
    (canonical.text + "\n").into_bytes()
}
