//! `key`.

use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use serde_json::json;

use super::{
    CliError, Output, Session, channel::PIN_AGAIN, output::command_line, trust::TrustArgs,
};
use crate::{
    config::Project,
    documents::{Time, TrustRoot, TrustRoots, json::pretty},
    error::{Result, listed},
    operate::setup::{
        self,
        keys::{self, NewKey, SignedRelease},
    },
    system::{Access, disk},
};

#[derive(Subcommand)]
pub(super) enum Command {
    /// Make a P-256 key, and print its public half; an existing file is kept
    Generate {
        /// Its id in the trust roots [default: the one after the signing key's, or release-1]
        #[arg(long, value_name = "ID", value_parser = key_id)]
        key_id: Option<String>,
        /// [default: ID.pem, in a project under .lexops/keys]
        #[arg(long, value_name = "PEM")]
        out: Option<PathBuf>,
    },
    /// List the trusted keys, and say which may sign
    Show(Show),
    /// Sign with a new key from now on; what the old one signed still verifies
    Rotate {
        /// The new key's id [default: the one after the signing key's]
        #[arg(long, value_name = "ID", value_parser = key_id)]
        key_id: Option<String>,
        /// Use this key, and generate none
        #[arg(long, value_name = "PEM", conflicts_with = "vault_version")]
        keyfile: Option<PathBuf>,
        /// Use this version of the key in Key Vault
        #[arg(long, value_name = "HEX", value_parser = vault_version)]
        vault_version: Option<String>,
        /// The old key cannot sign the handover of the channels; every reader must then pin again
        #[arg(long)]
        old_key_lost: bool,
        /// The file to add it to; by default, the configured one
        #[arg(long, value_name = "FILE")]
        trust_roots: Option<PathBuf>,
    },
    /// Stop trusting a key, for all that it ever signed
    Revoke {
        /// The key
        #[arg(value_name = "ID")]
        key_id: String,
        /// Recorded beside the key
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
        /// The file to mark it in; by default, the configured one
        #[arg(long, value_name = "FILE")]
        trust_roots: Option<PathBuf>,
    },
}

#[derive(Args)]
pub(super) struct Show {
    /// Only this key
    #[arg(value_name = "ID")]
    only: Option<String>,
    /// Print only the public key, for openssl or cosign; with no ID, the newest that may sign
    #[arg(long)]
    pem: bool,
    /// Also save the whole trust roots in this new file
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    #[command(flatten)]
    trust: TrustArgs,
    /// Ignore any lexops.toml in this folder or above, and read from GitHub
    #[arg(long, requires = "trust_roots")]
    no_config: bool,
}

fn key_id(text: &str) -> Result<String, &'static str> {
    let fits = (1..=100).contains(&text.len()) && text.chars().all(keys::is_id_character);
    fits.then(|| text.to_owned()).ok_or("expected up to 100 letters, digits and `._-`")
}

fn vault_version(text: &str) -> Result<String, &'static str> {
    let fits = text.len() == 32 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    fits.then(|| text.to_ascii_lowercase())
        .ok_or("expected the 32 hexadecimal digits that end the key's URL")
}

impl Command {
    pub(super) async fn run(self, session: &Session) -> Result<Output> {
        match self {
            Self::Generate { key_id, out } => {
                generate(session.optional_project()?, key_id, out).await
            }
            Self::Show(show) => show.run(session).await,
            Self::Rotate { key_id, keyfile, vault_version, old_key_lost, trust_roots } => {
                let new = keyfile.map(NewKey::File).or(vault_version.map(NewKey::VaultVersion));
                let roots = keys::roots_path(session.project()?, trust_roots)?;
                let _lock = keys::lock(&roots)?;
                // Another rotation may have ended while this one waited.
                let mut project = session.find_project()?;
                project.effects = session.project()?.effects.clone();
                rotate(&project, roots, key_id, new.unwrap_or(NewKey::Generated), old_key_lost)
                    .await
            }
            Self::Revoke { key_id, reason, trust_roots } => {
                let path =
                    trust_roots.map_or_else(|| keys::roots_path(session.project()?, None), Ok)?;
                revoke(session, &path, &key_id, reason.as_deref()).await
            }
        }
    }
}

async fn revoke(
    session: &Session,
    path: &Path,
    key_id: &str,
    reason: Option<&str>,
) -> Result<Output> {
    let project = session.optional_project()?;
    let (at, ids) = keys::revoke(path, key_id, reason, Time::floor(session.runtime.clock.now()))?;
    let mut output = Output::new(
        json!({ "key_id": key_id, "revoked_at": at, "trust_roots": path, "releases": null, "channels": [] }),
    )
    .line(format_args!(
        "Revoked `{key_id}` in {}. Nothing that it signed verifies now.",
        path.display()
    ))
    .line("Give readers the new file.");
    let Some(project) = project else { return Ok(output) };

    // A key cannot vouch for its own revocation and go on signing, so a rotation announces that.
    let is_signing_key = ids.contains(&project.signing().key_id);
    let channels = match is_signing_key || !project.signs() {
        true => Vec::new(),
        false => keys::announce_revocations(project, path).await.map_err(|error| {
            error.about(format!(
                "`{key_id}` is revoked in {}, and the signed channels do not say so yet",
                path.display()
            ))
        })?,
    };
    output = output.with("channels", &channels).lines(
        (!channels.is_empty())
            .then(|| format!("The signed channels of {} tell their readers.", listed(&channels))),
    );

    // The revocation is made, and must not look as if it had failed because a service is away.
    output = match keys::releases_signed_by(project, &ids).await {
        Ok(releases) if releases.is_empty() => {
            output.with("releases", releases).line("It signed no public release.")
        }
        Ok(releases) => {
            let line = |SignedRelease { repository, tag, current_of }: &SignedRelease| {
                match &current_of[..] {
                    [] => format!("  {tag} in {repository}"),
                    owners => {
                        format!(
                            "  {tag} in {repository}, the current release of {}",
                            listed(owners)
                        )
                    }
                }
            };
            output
                .with("releases", &releases)
                .line("These releases no longer verify:")
                .lines(releases.iter().map(line))
        }
        Err(error) => output.line(format_args!(
            "Its releases could not be listed, so run this again later: {error}"
        )),
    };
    let is_fleet = project.optional_fleet().is_ok_and(|fleet| fleet.is_some());
    Ok(output
        .lines(
            is_fleet.then_some(
                "Lex ignores a revocation, and trusts the key until its entry is removed.",
            ),
        )
        .lines(
            is_signing_key.then_some("It was the signing key, so readers of the channels learn of this from its replacement. Next: lexops key rotate"),
        ))
}

async fn generate(
    project: Option<&Project>,
    key_id: Option<String>,
    out: Option<PathBuf>,
) -> Result<Output> {
    let key_id = key_id.unwrap_or_else(|| match project {
        Some(project) => {
            let roots = project.trust_file().and_then(|path| disk::read_document(&path).ok());
            keys::next_id(project, roots.as_ref())
        }
        None => setup::FIRST_KEY_ID.to_owned(),
    });
    let path = match (out, project) {
        (Some(path), _) => path,
        (None, Some(project)) => keys::key_path(project, &key_id)?,
        (None, None) => format!("{key_id}.pem").into(),
    };
    let (key, created) = keys::generate(&path)?;
    setup::private::ignore_key(&path).await?;
    let file = command_line([&path]);
    let next = match project {
        Some(_) => format!("To sign with it: lexops key rotate --key-id {key_id} --keyfile {file}"),
        None => format!(
            "To make trust roots of it: lexops artifact trust-root --key-id {key_id} --keyfile {file}"
        ),
    };
    Ok(Output::new(&TrustRoots::single(&key_id, &key).roots()[0])
        .with("key_file", &path)
        .with("created", created)
        .line(format_args!(
            "{} {}",
            if created { "Created" } else { "Kept the key in" },
            path.display()
        ))
        .fact("id", &key_id)
        .fact("sha256", key.fingerprint())
        .line(key.to_pem())
        .line(format_args!("Nobody trusts it yet. {next}")))
}

async fn rotate(
    project: &Project,
    roots: PathBuf,
    key_id: Option<String>,
    new: NewKey,
    is_old_key_lost: bool,
) -> Result<Output> {
    let rotated = keys::rotate(project, roots, key_id, new, is_old_key_lost).await?;
    let output = Output::new(&rotated);
    let Some(previous) = &rotated.previous_key_id else {
        return Ok(output.line(format_args!("`{}` is the signing key already.", rotated.key_id)));
    };
    if project.evaluation().is_ok() {
        project.retry.reporter.warn(&format!(
            "the application verifies evaluation evidence too, and may have the id `{previous}` in \
             its code, as Lex does; it must accept `{}` before the next evaluation is published",
            rotated.key_id
        ));
    }
    Ok(output
        .line(format_args!(
            "`{}` signs from now on. What `{previous}` signed verifies only while that key is not revoked.",
            rotated.key_id
        ))
        .fact("sha256", rotated.fingerprint_sha256)
        .lines((!rotated.channels.is_empty()).then(|| match is_old_key_lost {
            true => PIN_AGAIN.to_owned(),
            false => format!("Both keys have signed the handover of the channels of {}, so their readers follow it.", listed(&rotated.channels)),
        }))
        .line(format_args!(
            "Commit lexops.toml and {}, and give readers the latter.",
            rotated.trust_roots.display()
        ))
        .lines(rotated.key_file.iter().map(|path| {
            format!(
                "Keep a copy of {}. Wherever LEXOPS_SIGNING_KEY is set, put its text there.",
                path.display()
            )
        })))
}

impl Show {
    async fn run(self, session: &Session) -> Result<Output> {
        if self.no_config {
            session.github_alone()?;
        }
        let keys = self.trust.keys(session).await?;
        let signing = match self.trust.is_given() {
            true => None,
            false => Some(session.project()?.signing().key_id),
        };
        let roots = keys.roots();
        let state = |root: &TrustRoot| match roots.revoked_at(root) {
            Some(_) => "revoked",
            None if signing.as_ref() == Some(&root.key_id) => "signing",
            None if keys.allows(&root.key_id) => "trusted",
            None => "unused",
        };
        let mut shown = match &self.only {
            Some(id) => vec![roots.find(id).ok_or_else(|| keys::unknown(roots, id))?],
            None => roots.roots().iter().collect(),
        };
        if let Some(path) = &self.save {
            let bytes = pretty(roots);
            if !disk::create(path, &bytes, Access::Anyone)? && disk::read(path, 1 << 20)? != bytes {
                let problem = format!("{} exists, and holds something else", path.display());
                return Err(CliError::Usage(problem).into());
            }
        }

        let entry = |root: &&TrustRoot| {
            let mut entry = json!(root);
            entry["state"] = state(root).into();
            entry
        };
        if self.pem {
            let chosen = shown
                .iter()
                .max_by_key(|root| (state(root) == "signing", state(root) == "trusted"));
            shown = Vec::from_iter(chosen.copied());
        }
        let output = Output::new(json!({ "keys": Vec::from_iter(shown.iter().map(entry)) }));
        if self.pem {
            // The other tool would know nothing of a revocation.
            return Ok(output.line(keys.public_key(&shown[0].key_id)?.to_pem()));
        }
        let width = shown.iter().map(|root| root.key_id.len()).max().unwrap_or(0);
        Ok(output.lines(shown.iter().map(|root| {
            let since = roots.revoked_at(root).map(|at| format!(" at {at}")).unwrap_or_default();
            let reason =
                root.revocation_reason.as_ref().map(|it| format!(": {it}")).unwrap_or_default();
            format!(
                "{:width$}  {}  {}{since}{reason}",
                root.key_id,
                root.fingerprint_sha256,
                state(root)
            )
        })))
    }
}
