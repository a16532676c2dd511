use crate::{
    documents::Repository,
    error::{Code, Diagnosis, Diagnostic},
};

#[derive(Debug, thiserror::Error)]
pub(super) enum KeyError {
    #[error("the trust roots lie in the code repository, which lexops does not write to")]
    RootsInCode,
    #[error("the trust roots have no key `{key_id}`; they hold: {known}")]
    Unknown { key_id: String, known: String },
    #[error("the key {0} is not in the trust roots")]
    NotListed(String),
    #[error("the trust roots have another key under the id `{0}`")]
    IdTaken(String),
    #[error("the trust roots have this key already, as `{0}`")]
    ListedAs(String),
    #[error("`{0}` is the signing key")]
    Signing(String),
    #[error("the signing key is not a file, so the new one must be named")]
    NeedsKey,
    #[error("the signing key is not in Key Vault, so there is no vault to take a version from")]
    NoVault,
    #[error("{0} is disabled or exportable, so lexops does not sign with it")]
    Unfit(String),
    #[error("`{key_id}` has signed or approved no release {tag} that could be kept")]
    NotKeepable { key_id: String, tag: String },
    #[error("a threshold of {needed} takes as many keys, and only these would count: {active}")]
    TooFewKeys { needed: usize, active: String },
    #[error("this project publishes indexes or evaluations, whose formats hold one signature")]
    OneSignature,
    #[error("the channels of {0} know of a later change of the keys than the trust roots do")]
    Stale(Repository),
    #[error("the change has been signed by {signers}, and still needs {needs}")]
    Waiting { signers: String, needs: String, file: String, flag: &'static str },
    #[error("{0} exists, and has no passphrase")]
    NotEncrypted(String),
}

impl Diagnostic for KeyError {
    fn diagnose(&self) -> Diagnosis {
        match self {
            Self::RootsInCode => Code::TRUST_ROOTS_NEEDED
                .hint("name the file in a checkout of that repository with --trust-roots, then commit it there"),
            Self::Unknown { .. } => Code::KEY_UNKNOWN.into(),
            Self::NotListed(_) => Code::KEY_UNKNOWN.hint("`lexops key show` lists the keys, and `lexops key add` adds one"),
            Self::IdTaken(_) => Code::KEY_ID_TAKEN.hint("choose another id"),
            Self::ListedAs(_) => Code::KEY_ID_TAKEN.hint("a key counts once, so it has one id"),
            Self::Signing(_) => Code::USAGE.hint("`lexops key rotate` replaces it, and retires it"),
            Self::NeedsKey => Code::USAGE.hint(
                "make a new key or version where this one is, and name it with --key URI; in Key Vault, --vault-version will do",
            ),
            Self::NoVault => Code::USAGE.hint("name the new key with --key URI"),
            Self::Unfit(_) => Code::KEY_UNFIT.into(),
            Self::NotKeepable { .. } => Code::RELEASE_MISSING.hint("check the tag, and add --repo for another repository; if the key that signed it is revoked too, keep it under that key"),
            Self::TooFewKeys { .. } => Code::THRESHOLD_UNREACHABLE
                .hint("add a key first, with `lexops key add`, or choose a lower threshold with `lexops key threshold`"),
            Self::OneSignature => Code::THRESHOLD_UNREACHABLE.hint("publish the files from a project of their own"),
            Self::Stale(_) => Code::TRUST_ROOTS_STALE.hint(
                "get the current trust roots; if no maintainer made that change, see `lexops channel renew --rebuild`",
            ),
            Self::NotEncrypted(_) => Code::KEY_UNUSABLE
                .hint("give it one with `openssl pkcs8 -topk8`; or, if nothing uses it, delete it"),
            Self::Waiting { file, flag, .. } => Code::KEY_CHANGE_WAITING.hint(format!(
                "name keys that are here with {flag}. Or send {file} to their holders, who each run\n        \
                 lexops key approve FILE --key KEY\n      \
                 and pass it on. Put it back, and run this command again"
            )),
        }
    }
}
