//! `key`.

mod approve;
mod change;
mod show;

use std::path::PathBuf;

use clap::Subcommand;

use super::{Output, Session, output::command_line};
use crate::{
    config::{KeySource, Project},
    documents::TrustRoots,
    error::Result,
    operate::setup::{
        self,
        keys::{self, HeldKey},
    },
    system::disk,
};

#[derive(Subcommand)]
pub(super) enum Command {
    /// Make a P-256 key, and print its public half; an existing file is kept
    Generate {
        /// Its id in the trust roots [default: the one after the signing key's, or release-1]
        #[arg(long, value_name = "ID", value_parser = key_id)]
        key_id: Option<String>,
        /// The file to write [default: ID.pem, in a project under .lexops/keys]
        #[arg(long, value_name = "PEM")]
        out: Option<PathBuf>,
        /// Protect it with a passphrase, from a prompt or LEXOPS_KEY_PASSPHRASE
        #[arg(long)]
        encrypt: bool,
    },
    /// Print the public half of a key that you hold, for `key add`
    Public {
        /// A private key's file, or a URI
        #[arg(value_name = "KEY")]
        key: String,
    },
    /// List the trusted keys, and say which may sign
    Show(show::Show),
    /// Trust one more key, so that it can approve releases
    Add(change::Add),
    /// Set how many different keys must sign or approve each release
    Threshold(change::Threshold),
    /// Sign with a new key from now on; the old one is retired
    Rotate(change::Rotate),
    /// Stop a key from signing or approving anything new; its earlier releases stay good
    Retire(change::Retire),
    /// Stop trusting a key that has leaked, for its earlier releases too
    Revoke(change::Revoke),
    /// Add your signature to a change of the keys or the threshold that another has begun
    Approve(approve::Approve),
}

fn key_id(text: &str) -> Result<String, &'static str> {
    let fits = (1..=100).contains(&text.len()) && text.chars().all(keys::is_id_character);
    fits.then(|| text.to_owned()).ok_or("expected up to 100 letters, digits and `._-`")
}

/// Opens the key that an argument names. Clap does not parse it, since its errors repeat the text.
pub(super) async fn hold(project: &Project, what: &str, text: &str) -> Result<HeldKey> {
    HeldKey::open(project, KeySource::parse(what, text)?).await
}

impl Command {
    pub(super) async fn run(self, session: &Session) -> Result<Output> {
        match self {
            Self::Generate { key_id, out, encrypt } => {
                generate(session.optional_project()?, key_id, out, encrypt).await
            }
            Self::Public { key } => {
                let key = hold(session.project_or_github()?, "KEY", &key).await?;
                let pem = key.public_key.to_pem();
                let json = serde_json::json!({ "fingerprint_sha256": key.fingerprint(), "public_key_pem": pem });
                Ok(Output::new(json).line(pem))
            }
            Self::Show(command) => command.run(session).await,
            Self::Add(command) => command.run(session).await,
            Self::Threshold(command) => command.run(session).await,
            Self::Rotate(command) => command.run(session).await,
            Self::Retire(command) => command.run(session).await,
            Self::Revoke(command) => command.run(session).await,
            Self::Approve(command) => command.run(session).await,
        }
    }
}

async fn generate(
    project: Option<&Project>,
    key_id: Option<String>,
    out: Option<PathBuf>,
    is_encrypted: bool,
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
    let (HeldKey { public_key: key, .. }, created) = keys::generate(&path, is_encrypted).await?;
    setup::private::ignore_key(&path).await?;
    let file = command_line([&path]);
    let next = match project {
        Some(_) => format!("To sign with it: lexops key rotate --key-id {key_id} --key {file}"),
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
        .line(format_args!("Nobody trusts it yet. {next}"))
        .line(format_args!("To approve releases with it, give a maintainer what this prints: lexops key public {file}")))
}
