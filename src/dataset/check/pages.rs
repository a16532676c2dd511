//! Takes the repetition levels out of a column's pages, and decodes them apart.
//!
//! The `parquet` crate reads a repeated column by whole rows, and one row can have millions of
//! values. Without those levels the column looks flat to it, and it reads as few as it is asked for.

use std::sync::mpsc::Sender;

use bytes::{Buf, Bytes};
use parquet::{
    basic::Encoding,
    column::page::{Page, PageMetadata, PageReader},
    errors::Result,
};

use super::damaged;

pub(super) struct Flattened {
    pub(super) pages: Box<dyn PageReader>,
    pub(super) max_repetition: i16,
    /// Gets the levels of each data page as the page is handed out.
    pub(super) levels: Sender<Repetitions>,
}

impl PageReader for Flattened {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        while let Some(mut page) = self.pages.get_next_page()? {
            let entries = page.num_values() as usize;
            let bytes = match &mut page {
                // The crate would make room for them all before it reads one.
                Page::DictionaryPage { buf, .. } if entries > buf.len() => {
                    return Err(damaged("a dictionary counts more values than it has"));
                }
                Page::DictionaryPage { .. } => return Ok(Some(page)),
                _ if entries == 0 => continue,
                Page::DataPage { .. } if self.max_repetition == 0 => Some(Bytes::new()),
                Page::DataPage { buf, rep_level_encoding: Encoding::RLE, .. } => {
                    buf.try_get_u32_le().ok().and_then(|length| split(buf, length))
                }
                Page::DataPage { .. } => None,
                Page::DataPageV2 { buf, rep_levels_byte_len, .. } => {
                    split(buf, std::mem::take(rep_levels_byte_len))
                }
            };
            let bytes = bytes.ok_or_else(|| damaged("a page's levels cannot be read"))?;
            let width = i16::BITS - self.max_repetition.leading_zeros();
            let _ = self.levels.send(Repetitions { entries, bytes, width, ..Default::default() });
            return Ok(Some(page));
        }
        Ok(None)
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.pages.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.get_next_page().map(drop)
    }
}

impl Iterator for Flattened {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}

fn split(bytes: &mut Bytes, length: u32) -> Option<Bytes> {
    (length as usize <= bytes.len()).then(|| bytes.split_to(length as usize))
}

/// The levels of one page: runs of one level, and runs of levels that take `width` bits each.
#[derive(Default)]
pub(super) struct Repetitions {
    /// How many are left in the page, and in the current run.
    pub(super) entries: usize,
    in_run: u64,
    bytes: Bytes,
    width: u32,
    is_packed: bool,
    /// The run's level, or else the `held` bits that were read and not used yet.
    bits: u32,
    held: u32,
}

impl Repetitions {
    /// Gives nothing if the page has fewer.
    pub(super) fn read(&mut self, count: usize, levels: &mut Vec<u8>) -> Option<()> {
        self.entries = self.entries.checked_sub(count)?;
        if self.width == 0 {
            levels.resize(count, 0);
            return Some(());
        }
        (0..count).try_for_each(|_| self.next().map(|level| levels.push(level)))
    }

    fn next(&mut self) -> Option<u8> {
        while self.in_run == 0 {
            let header = self.varint()?;
            self.is_packed = header & 1 == 1;
            (self.in_run, self.bits, self.held) = match self.is_packed {
                true => (8 * (header >> 1), 0, 0),
                false => (header >> 1, self.byte()?, 0),
            };
        }
        self.in_run -= 1;
        if !self.is_packed {
            return Some(self.bits as u8);
        }
        if self.held < self.width {
            self.bits |= self.byte()? << self.held;
            self.held += 8;
        }
        let level = self.bits & ((1 << self.width) - 1);
        (self.bits, self.held) = (self.bits >> self.width, self.held - self.width);
        Some(level as u8)
    }

    fn varint(&mut self) -> Option<u64> {
        let mut number = 0;
        for shift in (0..u32::BITS).step_by(7) {
            let byte = self.byte()?;
            number |= u64::from(byte & 0x7F) << shift;
            if byte < 0x80 {
                return Some(number);
            }
        }
        None
    }

    fn byte(&mut self) -> Option<u32> {
        self.bytes.try_get_u8().ok().map(u32::from)
    }
}
