//! JSON Lines to Parquet, and the proof that both hold the same rows. Nothing here opens a socket.
//!
//! ```
//! use lexops::dataset::{self, Options};
//!
//! let (rows, mut parquet) = (br#"{"lex_id": "act-1", "text_md": "Be kind."}"#, Vec::new());
//! let converted = dataset::convert(&rows[..], &mut parquet, &Options::default())?;
//! assert_eq!(converted.rows, 1);
//! # Ok::<(), lexops::Error>(())
//! ```

// A conversion is one pipeline. Each `=>` is parallel, and keeps its order.
//
//   source -> lines => batch (flat, or else columns) -> group => write
mod batch;
mod check;
mod columns;
mod error;
pub(crate) mod export;
pub(crate) mod files;
mod flat;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod group;
mod gzip;
mod infer;
mod json;
mod layout;
mod lines;
mod number;
mod ordered;
mod source;
#[cfg(test)]
mod tests;
mod time;
mod write;

use std::{
    io::{Read, Write},
    num::NonZeroUsize,
    path::Path,
};

use group::{Group, Groups};
use layout::Layout;
use lines::Chunk;
use ordered::Stage;
use serde::Serialize;
use write::Writer;

use crate::{documents::DatasetSchema, error::Result};

/// How rows are read.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The columns. A field that it does not name is refused.
    pub schema: DatasetSchema,
    /// The longest row, in UTF-8 and without its line ending. It counts as 1 GiB at most.
    pub max_row_bytes: u32,
    /// How many threads to keep busy. The output does not depend on it.
    pub threads: NonZeroUsize,
}

impl Options {
    pub(crate) const DEFAULT_MAX_ROW_BYTES: u32 = 64 << 20;
    /// A Parquet page cannot reach 2 GiB.
    pub(crate) const HIGHEST_MAX_ROW_BYTES: u32 = 1 << 30;

    fn row_limit(&self) -> usize {
        self.max_row_bytes.min(Self::HIGHEST_MAX_ROW_BYTES) as usize
    }

    /// `budget` bytes of work may be under way or waiting.
    fn stage(&self, budget: usize) -> Stage {
        Stage { threads: self.threads.get(), budget }
    }
}

impl Default for Options {
    fn default() -> Self {
        Self {
            schema: DatasetSchema::default(),
            max_row_bytes: Self::DEFAULT_MAX_ROW_BYTES,
            threads: std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN),
        }
    }
}

/// What a conversion wrote.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Converted {
    /// Blank lines do not count.
    pub rows: u64,
    /// A reader can skip a row group by its statistics.
    pub row_groups: u64,
    /// The size of the Parquet file.
    pub bytes: u64,
}

const CHUNKS_IN_FLIGHT: usize = 16 << 20;
const GROUPS_IN_FLIGHT: usize = 64 << 20;

/// Converts plain, gzip or zstd JSONL in one pass. The same rows always give the same bytes.
///
/// After an error, `parquet` holds a part of a file.
pub fn convert(
    jsonl: impl Read + Send,
    parquet: impl Write + Send,
    options: &Options,
) -> Result<Converted> {
    let (mut writer, encoder) = Writer::new(parquet, &options.schema)?;
    let layout = &Layout::new(&options.schema);
    let parse = |chunk: Chunk| match flat::parse(&chunk, options.schema.columns()) {
        Some(batch) => Ok(batch),
        None => columns::parse(&chunk, layout, options),
    };
    lines::read(jsonl, options, |chunks| {
        std::thread::scope(|scope| {
            let batches = options.stage(CHUNKS_IN_FLIGHT).map(scope, chunks, Chunk::weight, parse);
            let groups = Groups::new(batches, layout);
            let encode = |group| encoder.encode(group);
            let mut encoded =
                options.stage(GROUPS_IN_FLIGHT).map(scope, groups, Group::weight, encode);
            encoded.try_for_each(|group| writer.append(group?))
        })
    })?;
    writer.finish()
}

/// Requires that both hold the same rows in the same order, and gives their number.
///
/// The columns are those of the Parquet file, which any program may have written.
pub fn check(jsonl: impl Read + Send, parquet: &Path, options: &Options) -> Result<u64> {
    check::compare(jsonl, parquet, options)
}
