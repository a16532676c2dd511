//! One row group of a column of texts, in which each distinct text is stored and compressed once.
//!
//! Half of the text of a law's versions repeats exactly, and much of the rest nearly. The `parquet`
//! crate has a dictionary too, but it fixes zstd's window at 2 MiB, and copies a 64 MiB text twice
//! over for its statistics.

use std::{hash::BuildHasher, ops::Range};

use hashbrown::{HashTable, hash_table::Entry};
use parquet::file::statistics::{Statistics, ValueStatistics};

use super::chunk::{Pages, append_keys, key_width};
use crate::dataset::batch::Texts;

/// The most that a statistic keeps of a text.
const STATISTIC_BYTES: usize = 128;
const LENGTH: usize = size_of::<u32>();
/// What a distinct text takes in memory, besides its place in the page.
const ENTRY: usize = 32;

#[derive(Default)]
pub(in crate::dataset) struct Dictionary {
    entries: Entries,
    /// Each entry's hash and key. Hashes only find candidates, which are then compared in full.
    table: HashTable<(u32, u32)>,
    hasher: foldhash::fast::RandomState,
    /// One for each value.
    keys: Vec<u32>,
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

impl Dictionary {
    /// Gives roughly how many bytes of memory this took.
    pub(in crate::dataset) fn extend(&mut self, texts: &Texts, indexes: Range<usize>) -> usize {
        let before = self.weight();
        for (text, repeats) in texts.runs(indexes) {
            let key = self.key_of(text);
            self.keys.extend(std::iter::repeat_n(key, repeats));
        }
        self.weight() - before
    }

    /// The most that `extend` could give for so many texts, which have so many bytes together.
    pub(in crate::dataset) fn most_taken_by(texts: usize, bytes: usize) -> usize {
        bytes + (ENTRY + 2 * LENGTH) * texts
    }

    fn weight(&self) -> usize {
        self.entries.page.len() + ENTRY * self.table.len() + LENGTH * self.keys.len()
    }

    fn key_of(&mut self, text: &[u8]) -> u32 {
        // Half a hash keeps twice as much of the table in a cache. The table looks at both its ends.
        let (hash, doubled) =
            (self.hasher.hash_one(text) as u32, |it| u64::from(it) * (1 << 32 | 1));
        let is_it = |&(theirs, key): &(u32, u32)| theirs == hash && self.entries.get(key) == text;
        match self.table.entry(doubled(hash), is_it, |entry| doubled(entry.0)) {
            Entry::Occupied(entry) => entry.get().1,
            Entry::Vacant(entry) => entry.insert((hash, self.entries.push(text))).get().1,
        }
    }

    /// `data` holds the levels already.
    pub(super) fn pages(self, mut data: Vec<u8>, nulls: u64, has_bounds: bool) -> Pages {
        let statistics = self.statistics(nulls, has_bounds);
        if self.is_better_plain() {
            self.keys.iter().for_each(|&key| data.extend(self.entries.with_length(key)));
            return Pages { dictionary: None, data, statistics };
        }
        let count = self.entries.len();
        append_keys(&self.keys, count, &mut data);
        Pages { dictionary: Some((self.entries.page, count)), data, statistics }
    }

    /// Keys that only count upward, as those of an id do, would not compress. Long texts keep theirs,
    /// which cost them nothing and spare a copy.
    fn is_better_plain(&self) -> bool {
        let (entries, keys) =
            (self.entries.page.len(), self.keys.len() * key_width(self.entries.len()));
        let plain =
            || self.keys.iter().map(|&key| self.entries.with_length(key).len()).sum::<usize>();
        entries <= 100 * keys && plain() <= entries + keys
    }

    fn statistics(&self, nulls: u64, has_bounds: bool) -> Statistics {
        let texts =
            || (0..self.entries.len()).filter(|_| has_bounds).map(|key| self.entries.get(key));
        let (least, greatest) = (texts().min(), texts().max());
        let is_whole = |text: Option<&[u8]>| text.is_some_and(|it| it.len() <= STATISTIC_BYTES);
        let bounds = least.map(start).zip(greatest.and_then(upper_bound));
        let (min, max) = bounds.map(|(min, max)| (min.into(), max.into_bytes().into())).unzip();
        let statistics = ValueStatistics::new(min, max, None, Some(nulls), false);
        Statistics::ByteArray(
            statistics.with_min_is_exact(is_whole(least)).with_max_is_exact(is_whole(greatest)),
        )
    }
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
