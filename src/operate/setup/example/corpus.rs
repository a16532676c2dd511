//! The example's ingester. A publisher is a folder of acts, each with a line for every article.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use serde_json::json;

use crate::{
    documents::{
        Commit, CorpusManifest, Document, PublisherId, Sha256, SourceKind, json::pretty,
        lex::night::CorpusCounts, text,
    },
    error::{Context, Result, same},
    fleet::ticket::sources::SCOPE_LIMIT,
    operate::setup::SetupError,
    system::disk,
};

const ACT_LIMIT: u64 = 1 << 20;

/// The text of each act, by its file's stem.
pub(super) type Acts = BTreeMap<String, String>;

#[derive(clap::Args)]
pub(crate) struct IngestRequest {
    #[arg(long)]
    publisher: PublisherId,
    /// The publisher's folder
    #[arg(long)]
    from: PathBuf,
    #[arg(long)]
    corpus: PathBuf,
    #[arg(long)]
    code_commit: Commit,
    #[arg(long)]
    scope: Option<PathBuf>,
    /// Write the manifest even if nothing has changed
    #[arg(long)]
    fresh: bool,
}

/// Makes the corpus a copy of what the publisher has. Gives the number of works.
pub(crate) fn ingest(request: &IngestRequest) -> Result<usize> {
    let (published, held) = (read_acts(&request.from)?, works(&request.corpus)?);
    let scope = request.scope.as_ref().map(|path| disk::read(path, SCOPE_LIMIT)).transpose()?;
    let scope = scope.as_deref().map(Sha256::of);
    let path = request.corpus.join(CorpusManifest::PATH);
    let is_current =
        |old: CorpusManifest| old.source_configuration_sha256 == scope && held == published;
    if request.fresh || !disk::read_document(&path).is_ok_and(is_current) {
        let file = |slug| request.corpus.join(format!("works/{slug}.txt"));
        for slug in held.keys().filter(|slug| !published.contains_key(*slug)) {
            fs_err::remove_file(file(slug))?;
        }
        for (slug, act) in published.iter().filter(|(slug, act)| held.get(*slug) != Some(act)) {
            disk::write(&file(slug), act.as_bytes())?;
        }
        disk::write(
            &path,
            &manifest(&request.publisher, published.len() as u64, &request.code_commit, scope),
        )?;
    }
    Ok(published.len())
}

/// Requires that the manifest counts the works, and that each of them can be split into articles.
pub(crate) fn verify(corpus: &Path) -> Result<usize> {
    fs_err::read_dir(corpus)?;
    let (works, path) = (works(corpus)?, corpus.join(CorpusManifest::PATH));
    let counts =
        if path.try_exists()? { disk::read_document(&path)? } else { CorpusCounts::default() };
    same("the number of works", &counts.works, &(works.len() as u64))
        .about(CorpusManifest::NAME)?;
    for (slug, act) in &works {
        if let Some(line) = act.lines().find(|line| !line.contains(": ")) {
            return Err(
                SetupError::Example(format!("{slug}: {line:.80?} is not `Heading: text`")).into()
            );
        }
    }
    Ok(works.len())
}

pub(super) fn manifest(
    id: &PublisherId,
    works: u64,
    code_commit: &Commit,
    scope: Option<Sha256>,
) -> Vec<u8> {
    pretty(&json!({
        "schema": "lex-corpus/4",
        "publisher": { "id": id },
        "works": works,
        "versions": works,
        "ingester_code_commit": code_commit,
        "source_configuration_kind": if scope.is_some() { SourceKind::EngineeringScope } else { SourceKind::CodeOnly },
        "source_configuration_sha256": scope,
    }))
}

/// A new corpus has none.
pub(super) fn works(corpus: &Path) -> Result<Acts> {
    let folder = corpus.join("works");
    if folder.try_exists()? { read_acts(&folder) } else { Ok(Acts::new()) }
}

fn read_acts(folder: &Path) -> Result<Acts> {
    let mut acts = Acts::new();
    for entry in fs_err::read_dir(folder)? {
        let path = entry?.path();
        if let Some(slug) = path.file_name().and_then(|name| name.to_str()?.strip_suffix(".txt")) {
            let bytes = disk::read(&path, ACT_LIMIT)?;
            let act = text::decode(&bytes).about(path.display())?;
            let lines = act.split(['\r', '\n']).map(str::trim).filter(|line| !line.is_empty());
            acts.insert(slug.to_owned(), lines.flat_map(|line| [line, "\n"]).collect());
        }
    }
    Ok(acts)
}
