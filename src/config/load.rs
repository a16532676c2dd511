//! Finding, reading and checking `lexops.toml`.

use std::path::{Path, PathBuf};

use super::{ConfigError, ConfigFile, FILE_NAME};
use crate::{
    documents::{ManifestPath, Tag, text},
    error::{Code, Context, Error, Result},
    services::{Hook, secret},
    system::disk,
};

pub(super) const LIMIT: u64 = 1 << 20;

/// The nearest folder, from `start` upward, that has the file.
pub(super) fn find(start: &Path) -> Option<PathBuf> {
    start.ancestors().find(|folder| folder.join(FILE_NAME).exists()).map(Path::to_owned)
}

pub(super) fn read(path: &Path) -> Result<ConfigFile> {
    let bytes = disk::read(path, LIMIT).map_err(as_configuration)?;
    ConfigFile::parse(&bytes).about(path.display()).map_err(as_configuration)
}

/// A hook that stands alone in a file.
pub(super) fn read_hook(path: &Path) -> Result<Hook> {
    let parse = |bytes: Vec<u8>| -> Result<Hook> {
        let hook: Hook = from_toml(&text::decode(&bytes)?)?;
        hook.validate("").map_err(ConfigError::Invalid)?;
        Ok(hook)
    };
    disk::read(path, LIMIT)
        .and_then(|bytes| parse(bytes).about(path.display()))
        .map_err(as_configuration)
}

fn from_toml<T: serde::de::DeserializeOwned>(text: &str) -> Result<T, ConfigError> {
    let mut lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
    if lines.any(secret::holds_private_key) {
        let problem = "it holds the text of a private key; `signing.key_file` takes the path \
            of a file, and only LEXOPS_SIGNING_KEY takes the text";
        return Err(ConfigError::Invalid(problem.to_owned()));
    }
    toml::from_str(text).map_err(|error| {
        // It quotes the line at fault, however long that is.
        let lines = Vec::from_iter(error.to_string().lines().map(|line| format!("{line:.600}")));
        ConfigError::Invalid(lines.join("\n"))
    })
}

/// A file that the configuration consists of is bad usage when it is wrong, and never a refusal.
pub(super) fn as_configuration(error: Error) -> Error {
    if error.is_refusal() { error.recast(Code::CONFIG_INVALID) } else { error }
}

impl ConfigFile {
    pub(crate) fn parse(bytes: &[u8]) -> Result<Self> {
        let file: Self = from_toml(&text::decode(bytes)?)?;
        file.validate().map_err(ConfigError::Invalid)?;
        Ok(file)
    }

    fn validate(&self) -> Result<(), String> {
        if self.version != 1 {
            return Err(format!(
                "its version is {}, and this lexops reads version 1",
                self.version
            ));
        }
        if self.claim_seconds == 0 || self.network.attempts == 0 || self.network.stall_seconds == 0
        {
            return Err("`claim_seconds`, `network.attempts` and `network.stall_seconds` must be at least 1".to_owned());
        }
        if self.trust.file.is_some() && self.trust.code_path.is_some() {
            return Err("`trust.file` and `trust.code_path` exclude each other".to_owned());
        }
        self.signing.validate()?;
        self.channels.validate()?;
        self.releases.validate()?;
        if url::Url::parse(self.git.url.as_deref().unwrap_or_default())
            .is_ok_and(|url| url.scheme().starts_with("http") && url.authority().contains('@'))
        {
            return Err("`git.url` may not hold a credential; put the token in GH_TOKEN".to_owned());
        }
        for branch in self.fleet.iter().flat_map(|fleet| [&fleet.main_branch, &fleet.status_branch])
        {
            branch.parse::<Tag>().map_err(|_| format!("{branch:?} is not a usable branch name"))?;
        }
        if self.fleet.as_ref().is_some_and(|fleet| fleet.deriver_path.as_deref() == Some("")) {
            return Err("`fleet.deriver_path` is empty; leave it out for the whole tree".to_owned());
        }
        if self.nightly.as_ref().is_some_and(|nightly| nightly.parallel == 0) {
            return Err("`nightly.parallel` must be at least 1".to_owned());
        }
        let nightly = self.nightly.iter().map(|it| ("nightly", &it.corpus_paths));
        let migration = self.migration.iter().map(|it| ("migration", &it.corpus_paths));
        for (section, paths) in nightly.chain(migration) {
            for path in paths {
                path.trim_end_matches('/')
                    .parse::<ManifestPath>()
                    .map_err(|error| format!("`{section}.corpus_paths`: {error}"))?;
            }
        }
        self.validate_deployment()?;
        self.lanes.iter().try_for_each(|lanes| lanes.validate())?;
        self.workflows.files.validate()?;
        self.files.validate()?;
        self.forbid_grants(self.signing.shared_variables())?;
        self.hooks()
            .try_for_each(|(section, name, hook)| hook.validate(&format!("{section}.{name}.")))
    }

    /// Requires that no hook is granted one of these `variables`, which lead to the signing key.
    pub(super) fn forbid_grants(&self, variables: &[&str]) -> Result<(), String> {
        let is_forbidden =
            |name: &&String| variables.iter().any(|it| it.eq_ignore_ascii_case(name));
        self.hooks().try_for_each(|(section, name, hook)| match hook.env.iter().find(is_forbidden) {
            Some(variable) => Err(format!("`{section}.{name}.env` grants {variable}, with which that hook could use the signing key")),
            None => Ok(()),
        })
    }
}
