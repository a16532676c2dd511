//! An articles tree as JSONL, one row for each version of a provision, byte for byte as Lex writes it.

use std::{
    path::{Path, PathBuf},
    sync::atomic::{AtomicU64, Ordering},
};

use serde_json::Value;

use super::{Options, error::DatasetError, gzip};
use crate::{
    documents::{json, lex::dataset_layout, lex_json, text},
    error::{Context, Result},
    system::{
        Reporter,
        disk::{self, Pending},
    },
};

const VERSION_FILE_LIMIT: u64 = 256 << 20;
const IN_FLIGHT: usize = 16 << 20;

pub(crate) struct Exported {
    pub(crate) publisher: String,
    pub(crate) jsonl: PathBuf,
    pub(crate) rows: u64,
}

/// Writes `<publisher>-provisions.jsonl.gz` for each folder that has `works`: all of them, or none.
pub(crate) fn export(
    articles: &Path,
    out: &Path,
    options: &Options,
    reporter: &dyn Reporter,
) -> Result<Vec<Exported>> {
    let mut written = Vec::new();
    for (publisher, entry) in entries(articles)? {
        if !entry.path().join("works").is_dir() {
            continue;
        }
        let mut files = Vec::new();
        find_versions(&entry, publisher.clone(), &mut files)?;
        files.sort_by(|left, right| lex_json::ordinal(&left.name, &right.name));
        let meter =
            reporter.meter(&format!("exporting {publisher}"), files.iter().map(|it| it.size).sum());

        let jsonl = out.join(dataset_layout::jsonl(&publisher));
        let (mut file, rows) = (Pending::new(&jsonl, disk::Access::Anyone)?, AtomicU64::new(0));
        let work = |version: VersionFile| {
            let rendered = disk::read(&version.path, VERSION_FILE_LIMIT).and_then(render);
            let (text, count) = rendered.about(&version.name)?;
            rows.fetch_add(count, Ordering::Relaxed);
            meter.advance(version.size);
            Ok(text)
        };
        std::thread::scope(|scope| {
            let (stage, files) = (options.stage(IN_FLIGHT), files.into_iter().map(Ok));
            let texts = stage.map(scope, files, |version| version.size as usize, work);
            gzip::write(scope, stage, texts, &mut file)
        })?;
        written.push((file, Exported { publisher, jsonl, rows: rows.into_inner() }));
    }
    if written.is_empty() {
        return Err(DatasetError::NoArticles(articles.display().to_string()).into());
    }
    written.into_iter().map(|(file, exported)| file.commit().map(|()| exported)).collect()
}

struct VersionFile {
    /// Its path in the tree, with `/`. The order is that of this whole text, not of its segments.
    name: String,
    path: PathBuf,
    size: u64,
}

fn entries(folder: &Path) -> Result<Vec<(String, fs_err::DirEntry)>> {
    let mut entries = Vec::new();
    for entry in fs_err::read_dir(folder)? {
        let entry = entry?;
        entries.push((entry.file_name().to_string_lossy().into_owned(), entry));
    }
    entries.sort_by(|left, right| left.0.cmp(&right.0));
    Ok(entries)
}

/// Every `*.json` whose grandparent is named `versions`.
fn find_versions(
    entry: &fs_err::DirEntry,
    name: String,
    found: &mut Vec<VersionFile>,
) -> Result<()> {
    let (path, kind) = (entry.path(), entry.file_type()?);
    if kind.is_symlink() {
        let problem = format!("{name} is a link, which could bring any file into the dataset");
        return Err(DatasetError::Article(problem).into());
    }
    if kind.is_dir() {
        for (child, entry) in entries(&path)? {
            find_versions(&entry, format!("{name}/{child}"), found)?;
        }
    } else if name.ends_with(".json") && name.rsplit('/').nth(2) == Some("versions") {
        found.push(VersionFile { name, path, size: entry.metadata()?.len() });
    }
    Ok(())
}

/// The rows of a version file, and their number.
pub(super) fn render(bytes: Vec<u8>) -> Result<(Vec<u8>, u64)> {
    let (file, size) =
        (json::value(text::decode(&bytes)?.as_bytes(), json::Numbers::Any)?, bytes.len());
    drop(bytes);
    let lacks = |what: &str| DatasetError::Article(format!("it has no {what}"));
    let provisions = file["provisions"].as_array().ok_or_else(|| lacks("`provisions` array"))?;
    let mut rows = Vec::with_capacity(size);
    for (number, provision) in (1..).zip(provisions) {
        if let Some(member) = ["derived_from", "generator"].iter().find(|it| !file[it].is_object())
        {
            return Err(lacks(&format!("`{member}` object")).into());
        }
        if !provision.is_object() {
            return Err(lacks(&format!("object as its provision {number}")).into());
        }
        write_row(&mut rows, &file, provision);
    }
    Ok((rows, provisions.len() as u64))
}

/// Whatever is missing, or is not a string, becomes null.
fn write_row(out: &mut Vec<u8>, file: &Value, provision: &Value) {
    let [own, shared] =
        [provision, file].map(|object| move |name: &'static str| (name, &object[name]));
    let columns = [
        own("provision_id"),
        shared("lex_id"),
        own("anchor"),
        own("type"),
        own("num"),
        own("heading"),
        shared("language"),
        shared("valid_from"),
        shared("valid_to"),
        own("article_valid_from"),
        shared("title"),
        own("text_md"),
        own("text_sha256"),
        ("source_sha256", &file["derived_from"]["sha256"]),
        ("source_uri", &file["derived_from"]["source_uri"]),
        ("profile", &file["generator"]["profile"]),
        shared("license"),
        shared("attribution"),
    ];
    lex_json::relaxed_object(out, columns.map(|(name, value)| (name, value.as_str())));
    out.push(b'\n');
}
