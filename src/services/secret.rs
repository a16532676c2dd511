//! Credentials, which must reach no log, error, ledger row, argument list or hook.

use std::{collections::BTreeSet, fmt, sync::Mutex};

/// The variables that may hold a credential. No child process inherits them.
pub(crate) const VARIABLES: &[&str] = &[
    "ACTIONS_ID_TOKEN_REQUEST_TOKEN",
    "ACTIONS_ID_TOKEN_REQUEST_URL",
    "ACTIONS_RUNTIME_TOKEN",
    "GH_TOKEN",
    "GITHUB_TOKEN",
    "LEXOPS_ADMIN_TOKEN",
    "LEXOPS_APP_KEY",
    "LEXOPS_SAS_URL",
    "LEXOPS_SIGNING_KEY",
];

/// Every secret of this process. A service, or a proxy before it, may quote a request in an error.
static KNOWN: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

/// Text that cannot be printed by accident.
#[derive(Clone)]
pub(crate) struct Secret(String);

impl Secret {
    pub(crate) fn new(text: impl Into<String>) -> Self {
        let text = text.into();
        conceal(&text);
        Self(text)
    }

    /// One that is sent nowhere, so that [`redact`] need not search for it ever after.
    pub(crate) fn local(text: String) -> Self {
        Self(text)
    }

    pub(crate) fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[secret]")
    }
}

/// Makes [`redact`] hide a credential that a library holds.
pub(crate) fn conceal(text: &str) {
    // Anything shorter is a placeholder, and hiding it would garble ordinary words.
    if text.len() >= 8 {
        KNOWN.lock().unwrap().insert(text.to_owned());
    }
}

/// For whatever a service said, before it is kept or shown.
pub(crate) fn redact(text: &str) -> String {
    let known = KNOWN.lock().unwrap();
    // In reverse order a secret comes before any other that it starts with.
    known.iter().rev().fold(text.to_owned(), |text, secret| text.replace(secret, "[secret]"))
}
