//! Credentials, which must reach no log, error, ledger row, argument list or hook.

mod paths;

use std::{collections::BTreeSet, fmt, sync::Mutex};

pub(crate) use paths::hide_paths;

use crate::documents::PrivateKey;

/// The variables that may hold a credential. No child process inherits them.
pub(crate) const VARIABLES: &[&str] = &[
    "ACTIONS_ID_TOKEN_REQUEST_TOKEN",
    "ACTIONS_ID_TOKEN_REQUEST_URL",
    "ACTIONS_RUNTIME_TOKEN",
    "DISPATCH_TOKEN",
    "GH_ENTERPRISE_TOKEN",
    "GH_TOKEN",
    "GITHUB_ENTERPRISE_TOKEN",
    "GITHUB_TOKEN",
    "LEXOPS_ADMIN_TOKEN",
    "LEXOPS_APP_KEY",
    "LEXOPS_JOB_TOKEN",
    "LEXOPS_KEY_PASSPHRASE",
    "LEXOPS_PKCS11_PIN",
    "LEXOPS_SAS_URL",
    "LEXOPS_SIGNING_KEY",
];

/// These are credentials too, and other programs have their own uses for them. So a project may
/// grant one to a hook, unless it leads to the signing key.
pub(crate) const SHARED_VARIABLES: &[&str] =
    &["AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "VAULT_TOKEN"];

/// What the programs that lexops runs for its own purposes do not inherit.
pub(crate) fn withheld() -> impl Iterator<Item = &'static &'static str> {
    VARIABLES.iter().chain(SHARED_VARIABLES)
}

/// Anything shorter is a placeholder, and hiding it would garble ordinary words.
pub(super) const SHORTEST: usize = 8;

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
    if text.len() >= SHORTEST {
        KNOWN.lock().unwrap().insert(text.to_owned());
    }
}

/// Whether text that was meant to be a path or a name holds a private key, which an error about
/// it would print.
pub(crate) fn holds_private_key(text: &str) -> bool {
    text.contains(PrivateKey::PEM_MARK)
        || text.split(['"', '\'', '=', ' ']).any(|word| {
            // A key of P-256 takes at least 68 digits, and the split has dropped their padding.
            let padding = "=".repeat(word.len().wrapping_neg() % 4);
            word.len() >= 64 && PrivateKey::from_pem_body(&[word, &padding].concat()).is_some()
        })
}

/// For whatever a service said, before it is kept or shown.
pub(crate) fn redact(text: &str) -> String {
    // A colour code may stand in the middle of a secret.
    let (text, known) = (without_colour(text), KNOWN.lock().unwrap());
    // In reverse order a secret comes before any other that it starts with.
    known.iter().rev().fold(text, |text, secret| text.replace(secret, "[secret]"))
}

/// Drops a terminal's colour codes and other controls, which anything else would show as boxes.
pub(crate) fn without_colour(text: &str) -> String {
    // Line by line, so that a code which was cut short takes no later line with it.
    let plain = |line| anstream::adapter::strip_str(line).to_string();
    Vec::from_iter(text.split('\n').map(plain)).join("\n")
}

/// For text from a program with secrets of its own: hides a URL's login and query, GitHub's tokens,
/// JSON web tokens, and what follows `Bearer` or `Basic`.
pub(crate) fn redact_lookalikes(text: &str) -> String {
    const STARTS: [&str; 7] = ["ghp_", "gho_", "ghr_", "ghs_", "ghu_", "github_pat_", "eyJ"];
    let mut follows_scheme = false;
    let hide = |piece: &str| {
        let word = piece.trim_end();
        let secret_from = match std::mem::replace(
            &mut follows_scheme,
            word.ends_with("Bearer") || word.ends_with("Basic"),
        ) {
            true if word.len() >= SHORTEST => Some(0),
            _ => {
                let query = word.find("://").and_then(|at| Some(at + word[at..].find('?')? + 1));
                STARTS.iter().filter_map(|start| word.find(start)).chain(query).min()
            }
        };
        let shown = &word[..secret_from.unwrap_or(word.len())];
        let login = shown.split_once("://").and_then(|(scheme, rest)| {
            let at = rest.split('/').next()?.rfind('@')?;
            Some(format!("{scheme}://[secret]{}", &rest[at..]))
        });
        let hidden = if secret_from.is_some() { "[secret]" } else { "" };
        [login.as_deref().unwrap_or(shown), hidden, &piece[word.len()..]].concat()
    };
    text.split_inclusive(char::is_whitespace).map(hide).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn colour_codes_are_dropped_and_hide_no_secret() {
        conceal("a-secret-in-two-colours");
        let said = "\x1b[31merror\x1b[0m: é a-secret-in\x1b[1m-two-colours\x1b]0;cut\n\tnext";
        assert_eq!(redact(said), "error: é [secret]\n\tnext");
    }

    #[test]
    fn what_looks_like_a_credential_is_hidden_and_the_rest_is_kept() {
        for (said, shown) in [
            (
                "GET https://me:pw@host/a@b?key=1 gave 403\n",
                "GET https://[secret]@host/a@b?[secret] gave 403\n",
            ),
            (
                "token=ghp_abc é\tAuthorization: Bearer 0123456789",
                "token=[secret] é\tAuthorization: Bearer [secret]",
            ),
            ("Basic law? see https://host/a", "Basic law? see https://host/a"),
        ] {
            assert_eq!(redact_lookalikes(said), shown);
        }
    }
}
