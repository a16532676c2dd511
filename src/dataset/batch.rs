//! The rows of one chunk, column by column.

use arrow_array::ArrayRef;

use super::{Options, columns, flat, lines::Chunk};
use crate::error::Result;

#[derive(Debug, PartialEq)]
pub(super) struct Batch {
    pub(super) columns: Vec<Values>,
    /// For each row, roughly the bytes that it takes in the [`Values::Typed`] columns.
    pub(super) typed_bytes: Vec<usize>,
}

#[derive(Debug, PartialEq)]
pub(super) enum Values {
    /// A column of strings, which lexops encodes itself.
    Text(Texts),
    /// Any other column, which the `parquet` crate encodes.
    Typed(ArrayRef),
}

impl Batch {
    pub(super) fn parse(chunk: &Chunk, options: &Options) -> Result<Self> {
        Self::parse_flat(chunk, options).map_or_else(|| columns::parse(chunk, options), Ok)
    }

    pub(super) fn parse_flat(chunk: &Chunk, options: &Options) -> Option<Self> {
        let texts = flat::parse(chunk, options.schema.columns())?;
        Some(Self {
            columns: texts.into_iter().map(Values::Text).collect(),
            typed_bytes: vec![0; chunk.rows().len()],
        })
    }

    pub(super) fn len(&self) -> usize {
        self.typed_bytes.len()
    }
}

/// Nullable strings, end to end. Unlike Arrow's builder, it takes a string in unchecked pieces.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Texts {
    /// The string that is being read grows at the end.
    pub(super) bytes: Vec<u8>,
    /// Where each value ends, and whether it is a string.
    ends: Vec<(usize, bool)>,
}

impl Texts {
    pub(super) fn with_capacity(rows: usize) -> Self {
        Self { bytes: Vec::new(), ends: Vec::with_capacity(rows) }
    }

    pub(super) fn len(&self) -> usize {
        self.ends.len()
    }

    pub(super) fn end_text(&mut self) {
        self.ends.push((self.bytes.len(), true));
    }

    pub(super) fn push_null(&mut self) {
        self.ends.push((self.bytes.len(), false));
    }

    pub(super) fn get(&self, row: usize) -> Option<&[u8]> {
        let start = row.checked_sub(1).map_or(0, |previous| self.ends[previous].0);
        let (end, is_text) = self.ends[row];
        is_text.then(|| &self.bytes[start..end])
    }
}
