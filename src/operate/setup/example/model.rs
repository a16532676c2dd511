//! The example's embedding model: a list of stop words, and a hash of the words that remain.

use std::path::Path;

use crate::{
    documents::{ModelManifest, Sha256, json::pretty, text},
    error::Result,
    system::disk,
};

pub(super) const DIMENSIONS: usize = 384;
/// A sign bit for each dimension, then a byte for each.
pub(super) const RECORD_BYTES: usize = DIMENSIONS / 8 + DIMENSIONS;
pub(super) const HEADER_BYTES: usize = 32;

const FILE: &str = "stop-words.txt";
const STOP_WORDS: &str = "a\nbe\nfrom\nis\nit\nof\non\nshall\nthe\nto\n";

/// Writes the model where a model host would serve it, and gives the manifest that pins it.
pub(super) fn host(folder: &Path) -> Result<Vec<u8>> {
    let digest = Sha256::of(STOP_WORDS.as_bytes());
    let manifest = ModelManifest {
        schema: Default::default(),
        model_id: "example/bag-of-words".to_owned(),
        revision: format!("{digest:.40}").parse()?,
        dimensions: DIMENSIONS as u32,
        files: [(FILE.parse()?, digest)].into(),
    };
    disk::write(&folder.join(manifest.revision.as_str()).join(FILE), STOP_WORDS.as_bytes())?;
    Ok(pretty(&manifest))
}

pub(crate) struct Model {
    stop_words: String,
}

impl Model {
    pub(crate) fn load(folder: &Path) -> Result<Self> {
        Ok(Self {
            stop_words: text::decode(&disk::read(&folder.join(FILE), 1 << 20)?)?.into_owned(),
        })
    }

    /// How often the words of `text` fall into each dimension.
    pub(crate) fn embed(&self, text: &str) -> [u8; DIMENSIONS] {
        let mut counts = [0u8; DIMENSIONS];
        for word in text.to_lowercase().split(|c: char| !c.is_alphanumeric()) {
            if !word.is_empty() && !self.stop_words.lines().any(|stop| stop == word) {
                let [high, low, ..] = *Sha256::of(word.as_bytes()).as_bytes();
                let count = &mut counts[usize::from(u16::from_be_bytes([high, low])) % DIMENSIONS];
                *count = (*count + 1).min(i8::MAX as u8);
            }
        }
        counts
    }

    /// A vectors file in Lex's layout, with one record for each text.
    pub(super) fn vectors_file(&self, texts: &[&str]) -> Vec<u8> {
        let mut file = b"LEXVEC3\0".to_vec();
        file.extend([1, DIMENSIONS as u32].map(u32::to_le_bytes).as_flattened());
        file.extend((texts.len() as u64).to_le_bytes());
        file.extend([RECORD_BYTES as u32, 0].map(u32::to_le_bytes).as_flattened());
        for embedding in texts.iter().map(|text| self.embed(text)) {
            file.extend(embedding.chunks(8).map(|eight| {
                eight.iter().rev().fold(0, |bits, &count| bits << 1 | u8::from(count > 0))
            }));
            file.extend(embedding);
        }
        file
    }
}
