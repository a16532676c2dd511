//! The rows of one chunk, column by column.

use std::ops::Range;

use arrow_array::ArrayRef;

pub(super) struct Batch {
    pub(super) columns: Vec<Values>,
    /// For each row, roughly the bytes that it takes in the [`Values::Typed`] columns.
    pub(super) typed_bytes: Vec<usize>,
}

pub(super) enum Values {
    /// A column of strings, which lexops encodes itself.
    Text(Texts),
    /// Any other column, which the `parquet` crate encodes.
    Typed(ArrayRef),
}

impl Batch {
    pub(super) fn len(&self) -> usize {
        self.typed_bytes.len()
    }
}

/// Nullable strings. Unlike Arrow's builder, it takes a string in unchecked pieces, and a repeat
/// with no copy.
#[derive(Default)]
pub(super) struct Texts {
    /// The string that is being read grows at the end.
    pub(super) bytes: Vec<u8>,
    /// Where that string starts.
    start: usize,
    spans: Vec<Option<Range<usize>>>,
}

impl Texts {
    pub(super) fn with_capacity(rows: usize) -> Self {
        Self { spans: Vec::with_capacity(rows), ..Self::default() }
    }

    pub(super) fn len(&self) -> usize {
        self.spans.len()
    }

    #[inline]
    pub(super) fn end_text(&mut self) {
        self.spans.push(Some(self.start..self.bytes.len()));
        self.start = self.bytes.len();
    }

    #[inline]
    pub(super) fn push_null(&mut self) {
        self.spans.push(None);
    }

    /// Gives the next row the value of an earlier one.
    #[inline]
    pub(super) fn repeat(&mut self, row: usize) {
        self.spans.push(self.spans[row].clone());
    }

    pub(super) fn get(&self, row: usize) -> Option<&[u8]> {
        Some(&self.bytes[self.spans[row].clone()?])
    }

    /// These rows, with the repeats that are known without comparing taken together.
    pub(super) fn runs(&self, rows: Range<usize>) -> impl Iterator<Item = Run<'_>> {
        let text = |span| &self.bytes[span];
        self.spans[rows]
            .chunk_by(PartialEq::eq)
            .map(move |run| Run { text: run[0].clone().map(text), rows: run.len() })
    }
}

pub(super) struct Run<'a> {
    pub(super) text: Option<&'a [u8]>,
    pub(super) rows: usize,
}
