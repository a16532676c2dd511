//! What is written before any release: a configuration, keys, workflows, or a whole example fleet.

pub(crate) mod example;
pub(crate) mod flows;
pub(crate) mod keys;
pub(crate) mod lanes;
pub(crate) mod schemas;
pub(crate) mod workflows;

use std::path::Path;

use crate::{
    config::{DEFAULT_KEY, DEFAULT_TRUST_ROOTS, FILE_NAME},
    disk::{self, Access},
    documents::{Repository, TrustRoots, json},
    error::{Diagnosis, Diagnostic, Result, usage},
    services::signer,
};

pub(crate) const FIRST_KEY_ID: &str = "release-1";
const IGNORE_FILE: &str = ".lexops/.gitignore";
const IGNORED: &str = "/keys/\n/state/\n/store/\n";

#[derive(Debug, thiserror::Error)]
pub(crate) enum SetupError {
    #[error("{0} is not empty")]
    NotEmpty(String),
    #[error("{0} exists, and does not hold the key in {DEFAULT_KEY}")]
    ForeignRoots(String),
    #[error("{0}")]
    Example(String),
}

impl Diagnostic for SetupError {
    fn diagnose(&self) -> Diagnosis {
        match self {
            Self::NotEmpty(_) => usage("FOLDER_IN_USE").hint("choose a new or empty folder"),
            Self::ForeignRoots(_) => {
                usage("FOLDER_IN_USE").hint("put its private key there, or move the file aside")
            }
            Self::Example(_) => crate::error::refused("EXAMPLE_FAILED"),
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct OnGitHub<'a> {
    pub(crate) repository: &'a Repository,
    /// The action with which the workflow installs lexops.
    pub(crate) action: Option<&'a str>,
}

/// Sets a folder up for `publish files`, and gives the files that it made. It overwrites nothing.
pub(crate) fn init(root: &Path, github: Option<OnGitHub>) -> Result<Vec<&'static str>> {
    if let Some(OnGitHub { repository, action }) = github {
        let install = match action {
            Some(action) => format!("install = {{ uses = {action:?} }}"),
            None => r#"# install = { uses = "OWNER/lexops@COMMIT" }"#.to_owned(),
        };
        let template = include_str!("../../manifests/init/lexops.github.toml")
            .replace("@repository@", repository.as_str())
            .replace("@install@", &install);
        return write_project(root, &template);
    }
    let name =
        std::path::absolute(root)?.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let repository = format!("local/{name}")
        .parse::<Repository>()
        .map_or_else(|_| "local/releases".to_owned(), |it| it.to_string());
    write_project(
        root,
        &include_str!("../../manifests/init/lexops.toml").replace("@repository@", &repository),
    )
}

/// Says whether that had yet to be done.
fn ignore_private_folders(root: &Path) -> Result<bool> {
    disk::create(&root.join(IGNORE_FILE), IGNORED.as_bytes(), Access::Anyone)
}

/// The configuration is written last, so that a run which was cut short can be repeated.
fn write_project(root: &Path, template: &str) -> Result<Vec<&'static str>> {
    let mut created = Vec::new();
    if root.join(FILE_NAME).try_exists()? {
        return Ok(created);
    }
    let (key_path, roots_path) = (root.join(DEFAULT_KEY), root.join(DEFAULT_TRUST_ROOTS));
    let foreign = || SetupError::ForeignRoots(roots_path.display().to_string());
    if roots_path.try_exists()? && !key_path.try_exists()? {
        return Err(foreign().into());
    }
    let mut note = |name, is_new: bool| created.extend(is_new.then_some(name));
    note(IGNORE_FILE, ignore_private_folders(root)?);
    note(DEFAULT_KEY, signer::create_key_file(&key_path)?);
    let key = signer::read_key_file(&key_path)?.public_key();
    note(
        DEFAULT_TRUST_ROOTS,
        disk::create(
            &roots_path,
            &json::pretty(&TrustRoots::single(FIRST_KEY_ID, &key)),
            Access::Anyone,
        )?,
    );

    let roots: TrustRoots = disk::read_document(&roots_path)?;
    let ours = roots
        .roots()
        .iter()
        .find(|root| root.fingerprint_sha256 == key.fingerprint())
        .ok_or_else(foreign)?;
    let config = template
        .replace("@fingerprint@", &key.fingerprint().to_string())
        .replace("\"@key_id@\"", &toml::Value::from(ours.key_id.as_str()).to_string());
    note(FILE_NAME, disk::create(&root.join(FILE_NAME), config.as_bytes(), Access::Anyone)?);
    Ok(created)
}
