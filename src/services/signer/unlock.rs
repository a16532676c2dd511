//! The passphrase of a key file, or the PIN of a token: from a variable, or else from a prompt.

use std::io::IsTerminal;

use crate::{
    error::{Code, Diagnosis, Diagnostic, Result},
    services::Secret,
};

#[derive(Debug, thiserror::Error)]
enum UnlockError {
    #[error("{what} is needed, {variable} is not set, and there is no terminal to ask at")]
    NoTerminal { what: String, variable: &'static str },
    #[error("{0} is empty, or was not typed the same way twice")]
    NotRepeated(String),
}

impl Diagnostic for UnlockError {
    fn diagnose(&self) -> Diagnosis {
        Code::KEY_UNUSABLE.into()
    }
}

/// Its methods wait for a person, so they belong on a thread that may block.
#[derive(Clone)]
pub(crate) struct Unlock {
    pub(crate) variable: &'static str,
    pub(crate) value: Option<Secret>,
}

impl Unlock {
    pub(super) fn can_ask() -> bool {
        !cfg!(test) && std::io::stderr().is_terminal()
    }

    /// `what` is such as "the PIN of the token `release`".
    pub(super) fn get(&self, what: &str) -> Result<Secret> {
        self.value.clone().map_or_else(|| self.ask(what), Ok)
    }

    /// The same for one that is being chosen, and so is typed twice.
    pub(super) fn choose(&self, what: &str) -> Result<Secret> {
        let secret = self.get(what)?;
        let is_sure = |it: &Secret| !it.expose().is_empty() && it.expose() == secret.expose();
        match is_sure(&self.get("it again")?) {
            true => Ok(secret),
            false => Err(UnlockError::NotRepeated(what.to_owned()).into()),
        }
    }

    pub(super) fn ask(&self, what: &str) -> Result<Secret> {
        if !Self::can_ask() {
            return Err(
                UnlockError::NoTerminal { what: what.to_owned(), variable: self.variable }.into()
            );
        }
        let what = what.replace(char::is_control, "");
        Ok(Secret::local(rpassword::prompt_password(format!("Enter {what}: "))?))
    }
}
