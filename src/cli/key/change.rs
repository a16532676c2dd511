//! The commands that change the trust roots.

use std::path::{Path, PathBuf};

use clap::Args;
use jiff::{Timestamp, civil::Date, tz::TimeZone};
use serde_json::json;

use super::{hold, key_id};
use crate::{
    cli::{CliError, Output, Session, channel::NEW_ROOTS_NEEDED},
    config::{KeySource, Project},
    documents::{PrivateKey, PublicKey, Repository, Sha256, Time, TrustRoots, text},
    error::{Context, Result, listed},
    operate::setup::keys::{self, Editor, Keep, NewKey, Revoked, SignedRelease},
    services::signer::KeyAddress,
    system::{Lock, disk},
    verify::Keys,
};

const GIVE_READERS: &str = "Give readers the new file.";

#[derive(Args)]
struct Common {
    /// The file to change; by default, the configured one
    #[arg(long, value_name = "FILE")]
    trust_roots: Option<PathBuf>,
    /// Another repository that the project publishes in with `publish files --repo` (repeatable)
    #[arg(long = "repo", value_name = "OWNER/REPO")]
    repositories: Vec<Repository>,
    /// Too few of the keys that sign the channels are left to hand them over; every reader must then get the new trust roots
    #[arg(long)]
    old_key_lost: bool,
}

#[derive(Args)]
struct Signers {
    /// A key that consents beside the signing key: a file or a URI (repeatable)
    #[arg(long = "key", value_name = "KEY")]
    keys: Vec<String>,
}

#[derive(Args)]
struct KeepArgs {
    /// Keep this release good: its tag, or the digest of a manifest (repeatable)
    #[arg(long, value_name = "TAG")]
    keep: Vec<String>,
    /// Keep the releases that their host published before this day or time
    #[arg(long, value_name = "TIME", value_parser = day_or_time)]
    keep_before: Option<Timestamp>,
}

#[derive(Args)]
pub(in crate::cli) struct Add {
    /// Its id in the trust roots
    #[arg(value_name = "ID", value_parser = key_id)]
    key_id: String,
    /// A file with its public half, as `lexops key public` prints it
    #[arg(long, value_name = "PEM")]
    public_key: PathBuf,
    #[command(flatten)]
    signers: Signers,
    #[command(flatten)]
    common: Common,
}

#[derive(Args)]
pub(in crate::cli) struct Threshold {
    /// The number of keys, the signing key among them
    #[arg(value_name = "N", value_parser = clap::value_parser!(u8).range(1..))]
    threshold: u8,
    #[command(flatten)]
    signers: Signers,
    #[command(flatten)]
    common: Common,
}

#[derive(Args)]
pub(in crate::cli) struct Rotate {
    /// The new key's id [default: the one after the signing key's]
    #[arg(long, value_name = "ID", value_parser = key_id)]
    key_id: Option<String>,
    /// Use this key, a file or a URI, and generate none
    #[arg(long, visible_alias = "keyfile", value_name = "KEY", conflicts_with = "vault_version")]
    key: Option<String>,
    /// Use this version of the key in Key Vault
    #[arg(long, value_name = "HEX", value_parser = vault_version)]
    vault_version: Option<String>,
    /// Protect the generated key with a passphrase; it gets one anyway if the old key has one
    #[arg(long, conflicts_with_all = ["key", "vault_version"])]
    encrypt: bool,
    /// Under a threshold: a key that consents beside the old and the new one (repeatable)
    #[arg(long = "with", value_name = "KEY")]
    others: Vec<String>,
    #[command(flatten)]
    common: Common,
}

#[derive(Args)]
pub(in crate::cli) struct Retire {
    /// The key
    #[arg(value_name = "ID")]
    key_id: String,
    #[command(flatten)]
    keep: KeepArgs,
    #[command(flatten)]
    signers: Signers,
    #[command(flatten)]
    common: Common,
}

#[derive(Args)]
pub(in crate::cli) struct Revoke {
    /// The key
    #[arg(value_name = "ID")]
    key_id: String,
    /// Recorded beside the key
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    #[command(flatten)]
    keep: KeepArgs,
    #[command(flatten)]
    signers: Signers,
    #[command(flatten)]
    common: Common,
}

fn vault_version(text: &str) -> Result<String, &'static str> {
    KeyAddress::is_version(text)
        .then(|| text.to_ascii_lowercase())
        .ok_or("expected the 32 hexadecimal digits that end the key's URL")
}

/// A day starts at midnight in UTC.
fn day_or_time(text: &str) -> Result<Timestamp, &'static str> {
    let day =
        || Date::strptime("%F", text)?.to_zoned_datetime(TimeZone::UTC).map(|it| it.timestamp());
    text.parse()
        .or_else(|_| day())
        .map_err(|_| "expected a day such as 2026-08-22, or a time such as 2026-08-22T03:09:23Z")
}

/// The trust-roots file, which no other run changes meanwhile.
struct Locked {
    path: PathBuf,
    _lock: Lock,
}

impl Common {
    fn lock(&self, session: &Session) -> Result<Locked> {
        let path =
            self.trust_roots.clone().map_or_else(|| keys::roots_path(session.project()?), Ok)?;
        Ok(Locked { _lock: keys::lock(&path)?, path })
    }

    /// `keys` are what the `flag` was given.
    async fn editor<'a>(
        &self,
        project: &'a Project,
        file: &Locked,
        (flag, keys): (&'static str, &[String]),
    ) -> Result<Editor<'a>> {
        let mut held = Vec::new();
        for key in keys {
            held.push(hold(project, flag, key).await?);
        }
        let repositories = self.repositories.iter().map(|it| project.repository(Some(it)));
        Ok(Editor {
            project,
            path: file.path.clone(),
            roots: disk::read_document(&file.path)?,
            held,
            key_flag: flag,
            other_repositories: repositories.collect::<Result<_>>()?,
            is_old_key_lost: self.old_key_lost,
        })
    }
}

/// Reads the configuration again, since a rotation may have ended while this run waited for the lock.
fn current_project(session: &Session) -> Result<Project> {
    let mut project = session.find_project()?;
    project.effects = session.project()?.effects.clone();
    Ok(project)
}

impl From<KeepArgs> for Keep {
    fn from(KeepArgs { keep, keep_before }: KeepArgs) -> Self {
        Self { named: keep, before: keep_before }
    }
}

/// What every change ends with.
fn changed(output: Output, editor: &Editor, channels: &[Repository]) -> Output {
    let (threshold, keys) = (editor.roots.threshold, Keys::new(editor.roots.clone()));
    let signers = keys.names(&editor.roots.active());
    output
        .with("trust_roots", &editor.path)
        .with("threshold", threshold)
        .with("channels", channels)
        .line(match threshold {
            1 => format!("Readers accept a release from any one of: {signers}"),
            _ => format!("A release needs {threshold} of: {signers}"),
        })
        .lines((!channels.is_empty()).then(|| match editor.is_old_key_lost {
            true => NEW_ROOTS_NEEDED.to_owned(),
            false => format!("The signed channels of {} tell their readers.", listed(channels)),
        }))
        .line(format_args!("Commit {}, and give it to readers.", editor.path.display()))
}

impl Add {
    pub(super) async fn run(self, session: &Session) -> Result<Output> {
        let (key, file) = (read_public_key(&self.public_key)?, self.common.lock(session)?);
        let project = current_project(session)?;
        let mut editor = self.common.editor(&project, &file, ("--key", &self.signers.keys)).await?;
        let channels = editor.add(&self.key_id, &key).await?;
        let output =
            Output::new(json!({ "key_id": self.key_id, "fingerprint_sha256": key.fingerprint() }))
                .line(format_args!("Added `{}`", self.key_id))
                .fact("sha256", key.fingerprint());
        let next = "To require a second signer: lexops key threshold 2";
        Ok(changed(output, &editor, &channels).lines((editor.roots.threshold == 1).then_some(next)))
    }
}

/// The text around the block does not matter, so all that `key generate` prints will do.
fn read_public_key(path: &Path) -> Result<PublicKey> {
    let bytes = disk::read(path, PrivateKey::LIMIT)?;
    let text = text::decode(&bytes).about(path.display())?;
    if text.contains(PrivateKey::PEM_MARK) {
        let problem = format!("{} is a private key, which stays with its holder", path.display());
        return Err(CliError::Usage(problem))
            .or_hint("`lexops key public KEY` prints its public half");
    }
    let lines = text.lines().map(str::trim).skip_while(|line| !line.starts_with("-----BEGIN"));
    let block = Vec::from_iter(lines.take_while(|line| !line.starts_with("-----END"))).join("\n");
    PublicKey::from_pem(&format!("{block}\n-----END PUBLIC KEY-----")).about(path.display())
}

impl Threshold {
    pub(super) async fn run(self, session: &Session) -> Result<Output> {
        let file = self.common.lock(session)?;
        let project = current_project(session)?;
        let mut editor = self.common.editor(&project, &file, ("--key", &self.signers.keys)).await?;
        let channels = editor.set_threshold(self.threshold.into()).await?;
        let output =
            Output::new(json!({})).line(format_args!("The threshold is {}.", self.threshold));
        Ok(changed(output, &editor, &channels).lines((self.threshold > 1).then_some(
            "Earlier releases stay good. A reader with the old file, and no fetched folder, still accepts one signer.",
        )))
    }
}

impl Retire {
    pub(super) async fn run(self, session: &Session) -> Result<Output> {
        let file = self.common.lock(session)?;
        let project = current_project(session)?;
        let mut editor = self.common.editor(&project, &file, ("--key", &self.signers.keys)).await?;
        let key = keys::find(&editor.roots, &self.key_id)?;
        let channels = editor.retire(key, &self.keep.into()).await?;
        let output = Output::new(json!({ "key_id": self.key_id })).line(format_args!(
            "Retired `{}`. Its earlier releases stay good, and it counts for no new one.",
            self.key_id
        ));
        Ok(changed(output, &editor, &channels))
    }
}

impl Rotate {
    pub(super) async fn run(self, session: &Session) -> Result<Output> {
        let named = self.key.map(|text| KeySource::parse("--key", &text)).transpose()?;
        let new = named.map(NewKey::Named).or(self.vault_version.map(NewKey::VaultVersion));
        let file = self.common.lock(session)?;
        let project = current_project(session)?;
        let mut editor = self.common.editor(&project, &file, ("--with", &self.others)).await?;
        let rotated = editor
            .rotate(self.key_id, new.unwrap_or(NewKey::Generated { is_encrypted: self.encrypt }))
            .await?;
        let output = Output::new(&rotated);
        let Some(previous) = &rotated.previous_key_id else {
            return Ok(
                output.line(format_args!("`{}` is the signing key already.", rotated.key_id))
            );
        };
        if project.evaluation().is_ok() {
            project.retry.reporter.warn(&format!(
                "the application verifies evaluation evidence too, and may have the id `{previous}` in \
                 its code, as Lex does; it must accept `{}` before the next evaluation is published",
                rotated.key_id
            ));
        }
        let old = keys::find(&editor.roots, previous).ok();
        let kept = old.map_or(0, |key| editor.roots.kept(key).count());
        let is_revoked = old.is_some_and(|key| editor.roots.revoked_at(key).is_some());
        Ok(output
            .line(format_args!(
                "`{}` signs from now on. `{previous}` is {}, and counts only for the {} that the trust roots keep.",
                rotated.key_id,
                if is_revoked { "revoked" } else { "retired" },
                text::counted(kept as i64, "manifest"),
            ))
            .fact("sha256", rotated.fingerprint_sha256)
            .lines((!rotated.channels.is_empty()).then(|| match editor.is_old_key_lost {
                true => NEW_ROOTS_NEEDED.to_owned(),
                false => format!("The channels of {} have been handed over, and their readers follow that.", listed(&rotated.channels)),
            }))
            .line(format_args!("Commit lexops.toml and {}, and give readers the latter.", file.path.display()))
            .line(match &rotated.key_file {
                Some(path) => format!("Keep a copy of {}. Wherever LEXOPS_SIGNING_KEY is set, put its text there.", path.display()),
                None => "If a generated workflow signs, run: lexops workflows write".to_owned(),
            }))
    }
}

impl Revoke {
    pub(super) async fn run(self, session: &Session) -> Result<Output> {
        let (file, key_id, keep) =
            (self.common.lock(session)?, &self.key_id, Keep::from(self.keep));
        let is_keeping = !keep.named.is_empty() || keep.before.is_some();
        // This comes first, and takes no service and nobody's consent. It can only make a reader stricter.
        let mut roots: TrustRoots = disk::read_document(&file.path)?;
        let key = keys::find(&roots, key_id)?;
        let at = roots.revoked_at(key).unwrap_or(Time::floor(session.runtime.clock.now()));
        roots.revoke(key, at, self.reason.as_deref());
        let is_news = keys::write_roots(&file.path, &roots)?;
        let (path, except) =
            (file.path.display(), if is_keeping { ", but the releases that you keep" } else { "" });
        let output = Output::new(
            json!({ "key_id": key_id, "revoked_at": at, "trust_roots": file.path, "releases": null, "channels": [] }),
        )
        .line(format_args!("Revoked `{key_id}` in {path}. Nothing that it signed verifies now{except}."));
        if !is_keeping && !session.has_project()? {
            return Ok(output.line(GIVE_READERS));
        }

        let follow_up = async {
            let project = current_project(session)?;
            if is_news {
                project.effects.note(format!("revoked `{key_id}` in {path}"));
            }
            let mut editor =
                self.common.editor(&project, &file, ("--key", &self.signers.keys)).await?;
            let revoked = editor.after_revocation(key, &keep).await?;
            Ok::<_, crate::Error>(report(output, &editor, key, revoked).await)
        };
        follow_up.await.about(format!(
            "`{key_id}` is revoked in {path}, and the signed channels do not say so yet"
        ))
    }
}

async fn report(output: Output, editor: &Editor<'_>, key: Sha256, revoked: Revoked) -> Output {
    let line = |SignedRelease { repository, tag, current_of }: &SignedRelease| match &current_of[..]
    {
        [] => format!("  {tag} in {repository}"),
        owners => format!("  {tag} in {repository}, the current release of {}", listed(owners)),
    };
    // The revocation is made, and must not look as if it had failed because a service is away.
    let output = match editor.lost_with(key).await {
        Ok(releases) if releases.is_empty() => output.with("releases", releases).line("No public release stops verifying."),
        Ok(releases) => output
            .with("releases", &releases)
            .line("These releases no longer verify:")
            .lines(releases.iter().map(line))
            .line("To keep those that you know to be yours, run this again with --keep TAG or --keep-before DAY."),
        Err(error) => output.line(format_args!("Its releases could not be listed, so run this again later: {error}")),
    };
    let is_fleet = editor.project.optional_fleet().is_ok_and(|fleet| fleet.is_some());
    let output = output.lines(
        is_fleet
            .then_some("Lex ignores a revocation, and trusts the key until its entry is removed."),
    );
    match revoked {
        Revoked::Announced(channels) if channels.is_empty() => output.line(GIVE_READERS),
        Revoked::Announced(channels) => output
            .line(format_args!("The signed channels of {} tell their readers.", listed(&channels)))
            .line(GIVE_READERS)
            .with("channels", channels),
        Revoked::NeedsRotation => output.line(
            "The signing key is revoked, so readers of the channels learn of this from its replacement. Give them the file after that. Next: lexops key rotate",
        ),
        Revoked::NeedsKey => output.line(
            "Too few keys are left for the threshold, so readers of the channels learn of this with the next. Give them the file after that. Next: lexops key add",
        ),
    }
}
