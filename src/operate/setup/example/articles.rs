//! The example's deriver, which splits each act into its articles, and its catalog.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{corpus, index::Version};
use crate::{
    documents::{
        Catalog, Commit, CorpusManifest, Document, Generation, GenerationEntry, PublisherId,
        Sha256, json::pretty,
    },
    error::Result,
    system::disk,
};

const PROFILE: &str = "plain-text/1";
pub(super) const VERSION_FILE: &str = "versions/2026-01-01/en.json";

/// What a publisher's articles follow from.
#[derive(clap::Args)]
pub(super) struct Inputs {
    #[arg(long)]
    pub(super) publisher: PublisherId,
    #[arg(long)]
    pub(super) corpus_name: String,
    #[arg(long)]
    pub(super) corpus_commit: Commit,
    #[arg(long)]
    pub(super) code_commit: Commit,
    #[arg(long)]
    pub(super) deriver_tree_id: Commit,
}

#[derive(clap::Args)]
pub(crate) struct DeriveRequest {
    #[command(flatten)]
    inputs: Inputs,
    #[arg(long)]
    corpus: PathBuf,
    #[arg(long)]
    articles: PathBuf,
}

/// Gives the number of works.
pub(crate) fn derive(DeriveRequest { inputs, corpus, articles }: &DeriveRequest) -> Result<usize> {
    let (id, works) = (&inputs.publisher, corpus::works(corpus)?);
    let folder = articles.join(id.as_str());
    if folder.try_exists()? {
        fs_err::remove_dir_all(&folder)?;
    }
    for (slug, act) in &works {
        let path = folder.join("works").join(slug).join(VERSION_FILE);
        fs_err::create_dir_all(disk::parent(&path))?;
        fs_err::write(path, version(id, slug, act))?;
    }
    let path = articles.join(Generation::PATH);
    let mut generation =
        if path.try_exists()? { disk::read_document(&path)? } else { Generation::default() };
    let manifest = disk::read(&corpus.join(CorpusManifest::PATH), CorpusManifest::LIMIT)?;
    generation.publishers.insert(id.clone(), inputs.entry(&manifest)?);
    fs_err::write(path, generation.to_bytes())?;
    Ok(works.len())
}

impl Inputs {
    pub(super) fn entry(&self, manifest: &[u8]) -> Result<GenerationEntry> {
        let profiles = vec![PROFILE.to_owned()];
        Ok(GenerationEntry {
            collection: self.publisher.clone(),
            corpus_repository: self.corpus_name.clone(),
            corpus_commit: self.corpus_commit.clone(),
            corpus_manifest_sha256: Sha256::of(manifest),
            ingester_code_commit: CorpusManifest::parse(manifest)?.ingester_code_commit,
            deriver_code_commit: self.code_commit.clone(),
            deriver_tree_id: self.deriver_tree_id.clone(),
            profiles_sha256: GenerationEntry::digest_profiles(&profiles),
            profiles,
            other: Default::default(),
        })
    }
}

pub(super) fn version(id: &PublisherId, slug: &str, source: &str) -> Vec<u8> {
    let provision = |(number, (heading, text)): (usize, (&str, &str))| {
        json!({
            "provision_id": format!("{id}:{slug}#art_{number}"),
            "anchor": format!("art_{number}"),
            "type": "article",
            "num": number.to_string(),
            "heading": heading,
            "text_md": text,
            "text_sha256": Sha256::of(text.as_bytes()),
        })
    };
    let provisions: Vec<_> =
        (1..).zip(source.lines().filter_map(|line| line.split_once(": "))).map(provision).collect();
    pretty(&json!({
        "lex_id": format!("{id}:{slug}"),
        "language": "en",
        "valid_from": "2026-01-01",
        "title": format!("An invented act ({slug})"),
        "derived_from": { "sha256": Sha256::of(source.as_bytes()) },
        "generator": { "profile": PROFILE },
        "provisions": provisions,
    }))
}

/// The catalog in full, which the nightly run only counts.
#[derive(Default, Deserialize)]
pub(super) struct Listing {
    works: Vec<Listed>,
}

#[derive(Serialize, Deserialize)]
struct Listed {
    lex_work_id: String,
    derived_versions: usize,
    anchors: usize,
}

impl Document for Listing {
    const NAME: &str = Catalog::NAME;
    const SCHEMAS: &[&str] = &[];
}

impl Listing {
    pub(super) fn add(&mut self, version: Version) {
        self.works.push(Listed {
            lex_work_id: version.lex_id,
            derived_versions: 1,
            anchors: version.provisions.len(),
        });
    }

    pub(super) fn to_bytes(&self) -> Vec<u8> {
        let works = BTreeMap::from_iter(self.works.iter().map(|work| (&work.lex_work_id, work)));
        pretty(&json!({ "schema": "lex-articles/1", "works": Vec::from_iter(works.values()) }))
    }
}

/// Gives the number of works.
pub(crate) fn catalog(articles: &Path) -> Result<usize> {
    let generation: Generation = disk::read_document(&articles.join(Generation::PATH))?;
    let mut listing = Listing::default();
    for id in generation.publishers.keys() {
        versions(articles, id)?.into_iter().for_each(|version| listing.add(version));
    }
    fs_err::write(articles.join(Catalog::PATH), listing.to_bytes())?;
    Ok(listing.works.len())
}

/// In the order of their paths.
pub(super) fn versions(articles: &Path, id: &PublisherId) -> Result<Vec<Version>> {
    let folder = articles.join(id.as_str()).join("works");
    let works = disk::names_in(&folder)?;
    works.iter().map(|work| disk::read_document(&folder.join(work).join(VERSION_FILE))).collect()
}
