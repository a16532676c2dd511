//! One row group of a column of strings, in which each distinct text is stored and compressed once.
//!
//! Half of the text of a law's versions repeats exactly, and much of the rest nearly. The `parquet`
//! crate has a dictionary too, but it fixes zstd's window at 2 MiB, and copies a 64 MiB text twice
//! over for its statistics.

use std::hash::BuildHasher;

use arrow_buffer::BooleanBufferBuilder;
use bytes::Bytes;
use hashbrown::{HashTable, hash_table::Entry};
use parquet::{
    basic::{Compression, Encoding},
    column::{
        page::{CompressedPage, Page, PageWriter},
        writer::ColumnCloseResult,
    },
    errors::Result,
    file::{
        metadata::ColumnChunkMetaData,
        statistics::{Statistics, ValueStatistics},
        writer::{SerializedPageWriter, TrackedWrite},
    },
    schema::types::ColumnDescPtr,
};
use zstd::{bulk::Compressor, zstd_safe::CParameter};

/// The most that a statistic keeps of a text.
pub(super) const STATISTIC_BYTES: usize = 128;
const LENGTH: usize = size_of::<u32>();

pub(super) struct Dictionary {
    entries: Entries,
    /// Each entry's hash and key. Hashes only find candidates, which are then compared in full.
    table: HashTable<(u64, u32)>,
    hasher: foldhash::fast::RandomState,
    /// One for each row that is not null.
    keys: Vec<u32>,
    present: BooleanBufferBuilder,
}

/// The distinct texts, laid out as the dictionary page: each follows its length.
#[derive(Default)]
struct Entries {
    page: Vec<u8>,
    ends: Vec<usize>,
}

impl Entries {
    fn get(&self, key: u32) -> &[u8] {
        let start = key.checked_sub(1).map_or(0, |previous| self.ends[previous as usize]);
        &self.page[start + LENGTH..self.ends[key as usize]]
    }

    fn push(&mut self, text: &[u8]) -> u32 {
        self.page.extend((text.len() as u32).to_le_bytes());
        self.page.extend_from_slice(text);
        self.ends.push(self.page.len());
        self.len() - 1
    }

    fn len(&self) -> u32 {
        self.ends.len() as u32
    }
}

impl Default for Dictionary {
    fn default() -> Self {
        Self {
            entries: Entries::default(),
            table: HashTable::new(),
            hasher: Default::default(),
            keys: Vec::new(),
            present: BooleanBufferBuilder::new(0),
        }
    }
}

/// Level 3, with the widest window that RFC 8878 asks every reader to support.
pub(super) fn compressor() -> std::io::Result<Compressor<'static>> {
    let mut compressor = Compressor::new(3)?;
    compressor.set_parameter(CParameter::WindowLog(23))?;
    compressor.set_parameter(CParameter::ChecksumFlag(true))?;
    Ok(compressor)
}

impl Dictionary {
    /// Gives roughly how many bytes of memory this took.
    pub(super) fn push(&mut self, text: Option<&[u8]>) -> usize {
        const ENTRY: usize = 32;
        self.present.append(text.is_some());
        let Some(text) = text else { return 0 };
        // Most columns repeat the row before.
        if let Some(&last) = self.keys.last()
            && self.entries.get(last) == text
        {
            self.keys.push(last);
            return LENGTH;
        }
        let hash = self.hasher.hash_one(text);
        let is_it = |&(theirs, key): &(u64, u32)| theirs == hash && self.entries.get(key) == text;
        let (key, grown) = match self.table.entry(hash, is_it, |entry| entry.0) {
            Entry::Occupied(entry) => (entry.get().1, 0),
            Entry::Vacant(entry) => {
                (entry.insert((hash, self.entries.push(text))).get().1, ENTRY + text.len())
            }
        };
        self.keys.push(key);
        LENGTH + grown
    }

    /// The column chunk: the dictionary page, and one page of keys.
    pub(super) fn encode(
        self,
        column: ColumnDescPtr,
        zstd: &mut Compressor,
    ) -> Result<(Bytes, ColumnCloseResult)> {
        let (rows, statistics, keys) = (self.present.len(), self.statistics(), self.page_of_keys());
        let dictionary = Page::DictionaryPage {
            buf: zstd.compress(&self.entries.page)?.into(),
            num_values: self.entries.len(),
            encoding: Encoding::PLAIN,
            is_sorted: false,
        };
        let dictionary = CompressedPage::new(dictionary, self.entries.page.len());
        drop(self);
        let data = Page::DataPage {
            buf: zstd.compress(&keys)?.into(),
            num_values: rows as u32,
            encoding: Encoding::RLE_DICTIONARY,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        };
        let data = CompressedPage::new(data, keys.len());

        let mut chunk = TrackedWrite::new(Vec::new());
        let mut pages = SerializedPageWriter::new(&mut chunk);
        let (dictionary, data) = (pages.write_page(dictionary)?, pages.write_page(data)?);
        let chunk = chunk.into_inner()?;
        let metadata = ColumnChunkMetaData::builder(column)
            .set_compression(Compression::ZSTD(Default::default()))
            .set_encodings(vec![Encoding::PLAIN, Encoding::RLE, Encoding::RLE_DICTIONARY])
            .set_num_values(rows as i64)
            .set_dictionary_page_offset(Some(0))
            .set_data_page_offset(data.offset as i64)
            .set_total_compressed_size(chunk.len() as i64)
            .set_total_uncompressed_size(
                (dictionary.uncompressed_size + data.uncompressed_size) as i64,
            )
            .set_statistics(statistics)
            .build()?;
        let closed = ColumnCloseResult {
            bytes_written: chunk.len() as u64,
            rows_written: rows as u64,
            metadata,
            bloom_filter: None,
            column_index: None,
            offset_index: None,
        };
        Ok((chunk.into(), closed))
    }

    /// Which rows have a value, then their keys, each as one bit-packed run. Keys take whole bytes,
    /// because zstd then finds their runs and repeats better than Parquet's own encoding does.
    fn page_of_keys(&self) -> Vec<u8> {
        let mut levels = run_header(self.present.len());
        levels.extend(self.present.as_slice());
        let mut page = [&(levels.len() as u32).to_le_bytes(), &levels[..]].concat();

        let width = self.entries.len().saturating_sub(1).max(1).ilog(256) as usize + 1;
        page.push(8 * width as u8);
        page.extend(run_header(self.keys.len()));
        let padded = page.len() + width * self.keys.len().next_multiple_of(8);
        page.extend(self.keys.iter().flat_map(|key| key.to_le_bytes().into_iter().take(width)));
        page.resize(padded, 0);
        page
    }

    fn statistics(&self) -> Statistics {
        let texts = || (0..self.entries.len()).map(|key| self.entries.get(key));
        let (least, greatest) = (texts().min(), texts().max());
        let is_whole = |text: Option<&[u8]>| text.is_some_and(|it| it.len() <= STATISTIC_BYTES);
        let bounds = least.map(start).zip(greatest.and_then(upper_bound));
        let (min, max) = bounds.map(|(min, max)| (min.into(), max.into_bytes().into())).unzip();
        let nulls = self.present.len() - self.keys.len();
        let statistics = ValueStatistics::new(min, max, None, Some(nulls as u64), false);
        Statistics::ByteArray(
            statistics.with_min_is_exact(is_whole(least)).with_max_is_exact(is_whole(greatest)),
        )
    }
}

/// Announces `values` bit-packed values, which come in eights.
fn run_header(values: usize) -> Vec<u8> {
    let (mut number, mut varint) = (values.div_ceil(8) << 1 | 1, Vec::new());
    while number >= 0x80 {
        varint.push(number as u8 | 0x80);
        number >>= 7;
    }
    varint.push(number as u8);
    varint
}

/// The whole characters that fit in a statistic.
fn start(text: &[u8]) -> &str {
    text[..text.len().min(STATISTIC_BYTES)].utf8_chunks().next().map_or("", |chunk| chunk.valid())
}

/// The text if it is short, or else a short one that sorts after it.
fn upper_bound(text: &[u8]) -> Option<String> {
    let start = start(text);
    if start.len() == text.len() {
        return Some(start.to_owned());
    }
    let raised =
        |(at, last): (usize, char)| Some(format!("{}{}", &start[..at], (last..=char::MAX).nth(1)?));
    start.char_indices().rev().find_map(raised)
}
