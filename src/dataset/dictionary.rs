//! One row group of a column of strings, in which each distinct text is stored and compressed once.
//!
//! Half of the text of a law's versions repeats exactly, and much of the rest nearly. The `parquet`
//! crate has a dictionary too, but it fixes zstd's window at 2 MiB, and copies a 64 MiB text twice
//! over for its statistics.

use std::{hash::BuildHasher, ops::Range};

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

use super::batch::Texts;

/// The most that a statistic keeps of a text.
pub(super) const STATISTIC_BYTES: usize = 128;
const LENGTH: usize = size_of::<u32>();
/// What a distinct text takes in memory, besides its place in the page.
const ENTRY: usize = 32;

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
    #[inline]
    fn get(&self, key: u32) -> &[u8] {
        &self.with_length(key)[LENGTH..]
    }

    #[inline]
    fn with_length(&self, key: u32) -> &[u8] {
        let start = key.checked_sub(1).map_or(0, |previous| self.ends[previous as usize]);
        &self.page[start..self.ends[key as usize]]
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
    // In prose, shorter matches cost more than they save.
    compressor.set_parameter(CParameter::MinMatch(6))?;
    compressor.set_parameter(CParameter::ChecksumFlag(true))?;
    Ok(compressor)
}

impl Dictionary {
    /// Gives roughly how many bytes of memory this took.
    pub(super) fn extend(&mut self, texts: &Texts, rows: Range<usize>) -> usize {
        let before = self.weight();
        for run in texts.runs(rows) {
            self.present.append_n(run.rows, run.text.is_some());
            if let Some(text) = run.text {
                let key = self.key_of(text);
                self.keys.extend(std::iter::repeat_n(key, run.rows));
            }
        }
        self.weight() - before
    }

    /// The most that `extend` could give for all of these.
    pub(super) fn most_taken_by(texts: &Texts) -> usize {
        texts.bytes.len() + (ENTRY + 2 * LENGTH) * texts.len()
    }

    fn weight(&self) -> usize {
        self.entries.page.len() + ENTRY * self.table.len() + LENGTH * self.keys.len()
    }

    fn key_of(&mut self, text: &[u8]) -> u32 {
        let hash = self.hasher.hash_one(text);
        let is_it = |&(theirs, key): &(u64, u32)| theirs == hash && self.entries.get(key) == text;
        match self.table.entry(hash, is_it, |entry| entry.0) {
            Entry::Occupied(entry) => entry.get().1,
            Entry::Vacant(entry) => entry.insert((hash, self.entries.push(text))).get().1,
        }
    }

    /// The column chunk: one page of data, after the dictionary if there is one.
    pub(super) fn encode(
        self,
        column: ColumnDescPtr,
        zstd: &mut Compressor,
    ) -> Result<(Bytes, ColumnCloseResult)> {
        let (rows, statistics) = (self.present.len(), self.statistics());
        let mut chunk = TrackedWrite::new(Vec::new());
        let mut pages = SerializedPageWriter::new(&mut chunk);
        let (mut data, mut dictionary) = (self.levels(), None);
        let encoding = if self.is_better_plain() {
            self.keys.iter().for_each(|&key| data.extend(self.entries.with_length(key)));
            Encoding::PLAIN
        } else {
            self.append_keys(&mut data);
            let page = Page::DictionaryPage {
                buf: zstd.compress(&self.entries.page)?.into(),
                num_values: self.entries.len(),
                encoding: Encoding::PLAIN,
                is_sorted: false,
            };
            let page = CompressedPage::new(page, self.entries.page.len());
            drop(self);
            dictionary = Some(pages.write_page(page)?);
            Encoding::RLE_DICTIONARY
        };
        let page = Page::DataPage {
            buf: zstd.compress(&data)?.into(),
            num_values: rows as u32,
            encoding,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        };
        let data = pages.write_page(CompressedPage::new(page, data.len()))?;

        let chunk = chunk.into_inner()?;
        let uncompressed = dictionary.iter().chain([&data]).map(|page| page.uncompressed_size);
        let metadata = ColumnChunkMetaData::builder(column)
            .set_compression(Compression::ZSTD(Default::default()))
            .set_encodings(vec![Encoding::PLAIN, Encoding::RLE, encoding])
            .set_num_values(rows as i64)
            .set_dictionary_page_offset(dictionary.as_ref().map(|page| page.offset as i64))
            .set_data_page_offset(data.offset as i64)
            .set_total_compressed_size(chunk.len() as i64)
            .set_total_uncompressed_size(uncompressed.sum::<usize>() as i64)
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

    /// Keys that only count upward, as those of an id do, would not compress. Long texts keep theirs,
    /// which cost them nothing and spare a copy.
    fn is_better_plain(&self) -> bool {
        let (entries, keys) = (self.entries.page.len(), self.keys.len() * self.key_width());
        let plain =
            || self.keys.iter().map(|&key| self.entries.with_length(key).len()).sum::<usize>();
        entries <= 100 * keys && plain() <= entries + keys
    }

    /// How a data page starts: which rows have a value, as one bit-packed run.
    fn levels(&self) -> Vec<u8> {
        let levels = [&run_header(self.present.len()), self.present.as_slice()].concat();
        [&(levels.len() as u32).to_le_bytes(), &levels[..]].concat()
    }

    /// Keys take whole bytes, because zstd then finds their runs and repeats better than Parquet's
    /// own encoding does.
    fn key_width(&self) -> usize {
        self.entries.len().saturating_sub(1).max(1).ilog(256) as usize + 1
    }

    fn append_keys(&self, page: &mut Vec<u8>) {
        let width = self.key_width();
        page.push(8 * width as u8);
        page.extend(run_header(self.keys.len()));
        let start = page.len();
        page.resize(start + width * self.keys.len().next_multiple_of(8), 0);
        for byte in 0..width {
            let places = page.iter_mut().skip(start + byte).step_by(width);
            places.zip(&self.keys).for_each(|(place, key)| *place = key.to_le_bytes()[byte]);
        }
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
