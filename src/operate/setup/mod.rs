//! What is written before any release: a configuration, keys, workflows, or a whole example fleet.

pub(crate) mod example;
pub(crate) mod flows;
pub(crate) mod keys;
pub(crate) mod lanes;
pub(crate) mod private;
pub(crate) mod schemas;
pub(crate) mod workflows;

use std::path::Path;

use crate::{
    config::{DEFAULT_KEY, DEFAULT_TRUST_ROOTS, FILE_NAME, Project, s3_settings_of_environment},
    documents::{Repository, TrustRoots, json, text},
    error::{Code, Diagnosis, Diagnostic, Result},
    services::{s3::BucketUrl, signer, store_home::StoreHome},
    system::{Access, disk},
};

pub(crate) const FIRST_KEY_ID: &str = "release-1";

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
            Self::NotEmpty(_) => Code::FOLDER_IN_USE.hint("choose a new or empty folder"),
            Self::ForeignRoots(_) => {
                Code::FOLDER_IN_USE.hint("put its private key there, or move the file aside")
            }
            Self::Example(_) => Code::EXAMPLE_FAILED.into(),
        }
    }
}

/// Where a new project publishes.
#[derive(Clone, Copy)]
pub(crate) enum Home<'a> {
    Embedded,
    /// With the action by which the workflow installs lexops.
    GitHub {
        repository: &'a Repository,
        action: Option<&'a str>,
    },
    S3(&'a BucketUrl),
}

/// Sets a folder up for `publish files`, and gives the files that it made. It overwrites nothing.
pub(crate) fn init(root: &Path, home: Home) -> Result<Vec<&'static str>> {
    if let Home::GitHub { repository, action } = home {
        let install = match action {
            Some(action) => format!("install = {{ uses = {action:?} }}"),
            None => r#"# install = { uses = "OWNER/lexops@COMMIT" }"#.to_owned(),
        };
        let values = [("repository", repository.as_str()), ("install", &install)];
        let template = include_str!("../../../manifests/init/lexops.github.toml");
        return write_project(root, &text::fill(template, "@@", &values));
    }
    let name =
        std::path::absolute(root)?.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let repository = format!("local/{name}")
        .parse::<Repository>()
        .map_or_else(|_| "local/releases".to_owned(), |it| it.to_string());
    let Home::S3(url) = home else {
        let template = include_str!("../../../manifests/init/lexops.toml");
        return write_project(root, &template.replace("@repository@", &repository));
    };
    let values = [("repository", repository.as_str()), ("url", &url.to_string())];
    let mut config =
        text::fill(include_str!("../../../manifests/init/lexops.s3.toml"), "@@", &values);
    // Otherwise a shell that lacks these variables would send the same login to AWS.
    for (at, (key, value)) in s3_settings_of_environment()?.into_iter().enumerate() {
        config += if at == 0 { "\n[aws]\n" } else { "" };
        config += &format!("{key} = {}\n", toml::Value::from(value));
    }
    write_project(root, &config)
}

/// Whether the keys in this folder have been rotated or revoked, which a new configuration ignores.
pub(crate) fn has_changed_keys(root: &Path) -> bool {
    root.join(keys::ROOTS_COPY).exists()
}

/// Has `lexops.toml` name the embedded store in this folder, and says whether that was still to do.
/// A store that is missing stays so, unless a `new` one is wanted.
pub(crate) fn name_store(project: &Project, new: bool) -> Result<bool> {
    let home = project.store_home();
    let is_unnamed = project.store_id().is_none() && !home.is_in_new_clone();
    if project.embedded_folders().is_empty() || !(new || is_unnamed) {
        return Ok(false);
    }
    let id = home.establish()?;
    home.forget_starts()?;
    let is_named = project.store_id() == Some(&id);
    if !is_named {
        project.set_store_id(&id)?;
    }
    Ok(!is_named)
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
    note(private::IGNORE_FILE, private::ignore_folders(root)?);
    note(DEFAULT_KEY, signer::create_key_file(&key_path)?);
    let key = signer::read_key_file(&key_path)?.public_key();
    let copy = root.join(keys::ROOTS_COPY);
    let roots = match copy.try_exists()? {
        true => disk::read_document(&copy)?,
        false => TrustRoots::single(FIRST_KEY_ID, &key),
    };
    note(DEFAULT_TRUST_ROOTS, disk::create(&roots_path, &json::pretty(&roots), Access::Anyone)?);

    let roots: TrustRoots = disk::read_document(&roots_path)?;
    let ours = roots
        .roots()
        .iter()
        .find(|root| root.fingerprint_sha256 == key.fingerprint())
        .ok_or_else(foreign)?;
    let home = StoreHome { root: root.to_owned() };
    let store_id = template.contains("@store_id@").then(|| home.establish()).transpose()?;
    private::protect_folders(root)?;
    let config = template
        .replace("@store_id@", &store_id.unwrap_or_default())
        .replace("@fingerprint@", &key.fingerprint().to_string())
        .replace("\"@key_id@\"", &toml::Value::from(ours.key_id.as_str()).to_string());
    note(FILE_NAME, disk::create(&root.join(FILE_NAME), config.as_bytes(), Access::Anyone)?);
    Ok(created)
}
