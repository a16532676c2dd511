//! `artifact`: manifests and signatures, with the flags and output of Lex's own commands.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use clap::{Args, Subcommand};
use serde_json::json;

use super::{CliError, Output, Session};
use crate::{
    config::key_file,
    documents::{Document, Manifest, ManifestPath, Sha256, Signature, Time, TrustRoots},
    error::{Context, Result, same},
    system::disk,
    verify::{Keys, artifacts},
};

#[derive(Subcommand)]
pub(super) enum Command {
    /// Write a manifest of files, and sign it if a key is given
    Manifest(Create),
    /// Sign a manifest, with a key file or with the configured key
    Sign {
        /// The manifest to sign
        #[arg(long, value_name = "FILE")]
        manifest: PathBuf,
        /// Where to write the signature; by default beside the manifest, as .sig
        #[arg(long, value_name = "OUT")]
        signature: Option<PathBuf>,
        /// A P-256 private key in PEM
        #[arg(long, value_name = "PEM")]
        keyfile: Option<PathBuf>,
    },
    /// Verify a manifest's signature and every file that it lists
    Verify {
        /// The folder that the manifest's paths start from
        #[arg(long, value_name = "DIR")]
        root: PathBuf,
        /// The manifest that lists the files
        #[arg(long, value_name = "FILE")]
        manifest: PathBuf,
        /// The manifest's signature
        #[arg(long, value_name = "FILE")]
        signature: PathBuf,
        /// The public keys to trust, such as trust-roots.json
        #[arg(long, value_name = "FILE")]
        trust_roots: PathBuf,
    },
    /// Print a trust-roots file for one key
    TrustRoot {
        /// A P-256 private key in PEM
        #[arg(long, value_name = "PEM")]
        keyfile: PathBuf,
        /// The id to give the key, such as release-1
        #[arg(long, value_name = "ID")]
        key_id: String,
    },
}

#[derive(Args)]
pub(super) struct Create {
    /// The folder that the paths start from
    #[arg(long, value_name = "DIR")]
    root: PathBuf,
    /// A file under the root (repeatable)
    #[arg(long = "file", value_name = "REL", required = true)]
    files: Vec<String>,
    /// Where to write the manifest
    #[arg(long, value_name = "OUT")]
    manifest: PathBuf,
    /// The id of the key that will sign it
    #[arg(long, value_name = "ID")]
    key_id: String,
    /// The commit of the code that made the files
    #[arg(long, value_name = "SHA")]
    code_commit: String,
    /// A fact about the files' origin (repeatable)
    #[arg(long = "source", value_name = "K=V")]
    sources: Vec<String>,
    /// The manifest's time. An offset is dropped and not applied
    #[arg(long, value_name = "TIME", value_parser = wall_time)]
    now: Option<Time>,
    /// Where to write the signature
    #[arg(long, value_name = "OUT", requires = "keyfile")]
    signature: Option<PathBuf>,
    /// A P-256 private key in PEM
    #[arg(long, value_name = "PEM", requires = "signature")]
    keyfile: Option<PathBuf>,
}

fn wall_time(text: &str) -> Result<Time, String> {
    let pieces = jiff::fmt::temporal::Pieces::parse(text)
        .map_err(|_| "expected a time such as 2026-08-22T03:09:23Z")?;
    let wall = pieces.date().to_datetime(pieces.time().unwrap_or_default());
    jiff::tz::Offset::UTC.to_timestamp(wall).map(Time::floor).map_err(|error| error.to_string())
}

impl Command {
    pub(super) async fn run(self, session: &Session) -> Result<Output> {
        match self {
            Self::Manifest(create) => create.run(session).await,
            Self::Sign { manifest, signature, keyfile } => {
                let signature = signature.unwrap_or_else(|| manifest.with_extension("sig"));
                sign(session, &manifest, &signature, keyfile.as_deref()).await
            }
            Self::Verify { root, manifest, signature, trust_roots } => {
                let keys = Keys::new(disk::read_document(&trust_roots)?);
                let (bytes, signed) = (
                    disk::read(&manifest, Manifest::LIMIT)?,
                    disk::read(&signature, Signature::LIMIT)?,
                );
                let manifest = keys.open(
                    (&manifest.display().to_string(), &bytes),
                    (&signature.display().to_string(), &signed),
                )?;
                let output = Output::new(json!({ "manifest_sha256": Sha256::of(&bytes), "key_id": manifest.key_id, "files": manifest.files.len() }))
                    .line(format_args!("artifact manifest valid: {} file(s)", manifest.files.len()));
                session
                    .offline(move |reporter| artifacts::check_files(&root, &manifest, reporter))
                    .await
                    .map(|()| output)
            }
            Self::TrustRoot { keyfile, key_id } => {
                let roots =
                    TrustRoots::single(&key_id, &key_file(&keyfile).key().await?.public_key());
                let line = String::from_utf8_lossy(&crate::documents::lex_json::strict(&roots))
                    .into_owned();
                Ok(Output::new(json!({ "trust_roots": roots })).line(line))
            }
        }
    }
}

impl Create {
    async fn run(self, session: &Session) -> Result<Output> {
        let mut sources = BTreeMap::new();
        for source in &self.sources {
            let (key, value) = source.split_once('=').unwrap_or((source, ""));
            if sources.insert(key.to_owned(), value.to_owned()).is_some() {
                return Err(CliError::Usage(format!("the source `{key}` is given twice")).into());
            }
        }
        let paths = self
            .files
            .iter()
            .map(|file| ManifestPath::normalize(file))
            .collect::<Result<Vec<_>>>()?;
        let key = match &self.keyfile {
            Some(path) => Some(key_file(path).key().await?),
            None => None,
        };
        let listed: Vec<_> =
            paths.iter().map(|path| self.root.join(path.as_str())).chain(self.keyfile).collect();
        refuse_overwrite(&self.manifest, &listed)?;
        let is_manifest = |path: &_| disk::holds_json(path, &["algorithm", "key_id", "files"]);
        disk::require_replaceable(&self.manifest, "a manifest", is_manifest)?;
        if let Some(signature) = &self.signature {
            check_signature_output(signature, listed.iter().chain([&self.manifest]))?;
        }

        let files = session
            .offline(move |reporter| {
                Ok(artifacts::measure(&self.root, &paths, reporter)?.into_iter().zip(paths))
            })
            .await?;
        let now = self.now.unwrap_or_else(|| Time::floor(session.runtime.clock.now()));
        let manifest = Manifest::new(
            &self.key_id,
            now,
            &self.code_commit,
            sources,
            files.map(|(measure, path)| (path, measure)),
        )?;
        let bytes = manifest.to_bytes();
        disk::write(&self.manifest, &bytes)?;
        if let Some((key, path)) = key.zip(self.signature.as_ref()) {
            disk::write(path, &key.sign(&Sha256::of(&bytes)).to_bytes())?;
        }
        Ok(written(&self.manifest, self.signature.as_deref(), &manifest, &bytes))
    }
}

async fn sign(
    session: &Session,
    path: &Path,
    out: &Path,
    keyfile: Option<&Path>,
) -> Result<Output> {
    check_signature_output(out, [path].into_iter().chain(keyfile))?;
    let bytes = disk::read(path, Manifest::LIMIT)?;
    let manifest = Manifest::parse(&bytes).about(path.display())?;
    let signature = match keyfile {
        Some(keyfile) => key_file(keyfile).key().await?.sign(&Sha256::of(&bytes)),
        None => {
            let project = session.project()?;
            let signing = project.signing();
            same("key_id", &signing.key_id, &manifest.key_id).about(path.display())?;
            signing
                .check_alone(&project.keys().await?)
                .await?
                .sign(&path.display().to_string(), &bytes)
                .await?
        }
    };
    disk::write(out, &signature.to_bytes())?;
    Ok(written(path, Some(out), &manifest, &bytes))
}

fn check_signature_output(
    out: &Path,
    inputs: impl IntoIterator<Item = impl AsRef<Path>>,
) -> Result<()> {
    refuse_overwrite(out, inputs)?;
    disk::require_replaceable(out, "a signature", |path| {
        disk::read(path, Signature::LIMIT).and_then(|bytes| Signature::parse(&bytes)).is_ok()
    })
}

/// A slip of the flags must not cost a key or an artifact.
fn refuse_overwrite(out: &Path, inputs: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<()> {
    let resolve =
        |path: &Path| std::fs::canonicalize(path).or_else(|_| std::path::absolute(path)).ok();
    let target = resolve(out);
    match inputs.into_iter().any(|input| resolve(input.as_ref()) == target) {
        true => Err(CliError::Usage(format!(
            "{} would overwrite another file that this command names",
            out.display()
        ))
        .into()),
        false => Ok(()),
    }
}

fn written(path: &Path, signature: Option<&Path>, manifest: &Manifest, bytes: &[u8]) -> Output {
    let (path, signature) =
        (path.display().to_string(), signature.map(|path| path.display().to_string()));
    let (files, key_id) = (manifest.files.len(), &manifest.key_id);
    Output::new(json!({ "manifest": path, "signature": signature, "manifest_sha256": Sha256::of(bytes), "files": files, "key_id": key_id }))
        .line(format_args!("manifest={path} signature={} files={files} key_id={key_id}", signature.as_deref().unwrap_or("external")))
}
