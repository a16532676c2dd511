//! The rows of one chunk, node by node.
//!
//! A node has a *slot* wherever it could have a value: one for each row, or for each value of the
//! struct that it is a field of, or for each item of its list or map. An empty slot is null and
//! takes no memory, so sparse rows cost only what they hold.

use std::ops::Range;

pub(super) struct Batch {
    /// One for each node of the layout.
    pub(super) nodes: Vec<Values>,
    /// One for each row.
    pub(super) weights: Vec<Weight>,
}

/// Roughly how many bytes of memory a row takes.
#[derive(Clone, Copy, Default)]
pub(super) struct Weight {
    /// Its texts, if none of them repeats an earlier one.
    pub(super) texts: usize,
    pub(super) others: usize,
}

/// A node uses the one of `texts`, `fixed` and `lengths` that suits its type, and a struct none.
#[derive(Default)]
pub(super) struct Values {
    /// The slots that have a value.
    pub(super) filled: Runs,
    pub(super) texts: Texts,
    /// Values of one width, as Parquet stores them. A boolean takes a byte.
    pub(super) fixed: Vec<u8>,
    /// How many items each list or map has.
    pub(super) lengths: Vec<u32>,
    /// Whether a double is only the nearest one to a number.
    pub(super) is_rounded: bool,
}

/// Rising numbers, with the consecutive ones kept as ranges.
#[derive(Default)]
pub(super) struct Runs {
    pub(super) ranges: Vec<Range<u32>>,
    /// How many numbers there are.
    pub(super) count: u32,
}

impl Runs {
    #[inline]
    pub(super) fn push(&mut self, number: u32) {
        self.extend(number..number + 1);
    }

    #[inline]
    pub(super) fn extend(&mut self, range: Range<u32>) {
        self.count += range.end - range.start;
        match self.ranges.last_mut() {
            Some(last) if last.end == range.start => last.end = range.end,
            _ => self.ranges.push(range),
        }
    }
}

/// Strings that are built in place, and repeated with no copy.
#[derive(Default)]
pub(super) struct Texts {
    /// The string that is being read grows at the end.
    pub(super) bytes: Vec<u8>,
    /// Where that string starts.
    start: u32,
    spans: Vec<(u32, u32)>,
}

impl Texts {
    /// Ends the string that is being read, and gives its length.
    #[inline]
    pub(super) fn end_text(&mut self) -> usize {
        let (start, end) = (self.start, self.bytes.len() as u32);
        self.spans.push((start, end));
        self.start = end;
        (end - start) as usize
    }

    #[inline]
    pub(super) fn repeat_last(&mut self) {
        self.spans.push(self.spans[self.spans.len() - 1]);
    }

    #[inline]
    pub(super) fn get(&self, index: usize) -> &[u8] {
        let (start, end) = self.spans[index];
        &self.bytes[start as usize..end as usize]
    }

    /// These strings, each with how often it occurs in a row as far as is known without comparing.
    pub(super) fn runs(&self, indexes: Range<usize>) -> impl Iterator<Item = (&[u8], usize)> {
        let text = |(start, end): (u32, u32)| &self.bytes[start as usize..end as usize];
        self.spans[indexes].chunk_by(PartialEq::eq).map(move |run| (text(run[0]), run.len()))
    }
}
