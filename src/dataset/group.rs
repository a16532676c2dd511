//! Gathers rows into row groups. Where one ends depends on the values alone, and never on how the
//! JSON was spelled, compressed or read.

use arrow_array::ArrayRef;

use super::{
    batch::{Batch, Values},
    dictionary::Dictionary,
};
use crate::{
    documents::{ColumnType, DatasetSchema},
    error::Result,
};

/// A larger group finds more repeats. A smaller one takes less memory, and less reading to filter.
const MAX_BYTES: usize = 24 << 20;
const MAX_ROWS: usize = 128 << 10;
/// Arrays are joined and then encoded, which takes their size twice more.
const TYPED_COPIES: usize = 3;

pub(super) struct Group {
    pub(super) columns: Vec<Gathered>,
    rows: usize,
    bytes: usize,
}

pub(super) enum Gathered {
    Text(Dictionary),
    Typed(Vec<ArrayRef>),
}

impl Group {
    fn new(schema: &DatasetSchema) -> Self {
        let columns = schema.columns().iter().map(|column| match column.kind {
            ColumnType::String => Gathered::Text(Dictionary::default()),
            _ => Gathered::Typed(Vec::new()),
        });
        Self { columns: columns.collect(), rows: 0, bytes: 0 }
    }

    pub(super) fn weight(&self) -> usize {
        self.bytes
    }

    fn is_full(&self) -> bool {
        self.bytes >= MAX_BYTES || self.rows >= MAX_ROWS
    }

    fn has_room_for(&self, batch: &Batch) -> bool {
        let texts = batch.columns.iter().map(|values| match values {
            Values::Text(texts) => Dictionary::most_taken_by(texts),
            Values::Typed(_) => 0,
        });
        let most = texts.sum::<usize>() + TYPED_COPIES * batch.typed_bytes.iter().sum::<usize>();
        self.bytes + most <= MAX_BYTES && self.rows + batch.len() <= MAX_ROWS
    }

    /// Takes rows from `start` until the batch ends or the group is full. Gives where it stopped.
    fn take(&mut self, batch: &Batch, start: usize) -> usize {
        // Whole columns are quicker, but only single rows find the very row at which it fills.
        let step = if start == 0 && self.has_room_for(batch) { batch.len() } else { 1 };
        let mut end = start;
        while end < batch.len() && !self.is_full() {
            let rows = end..end + step;
            for pair in self.columns.iter_mut().zip(&batch.columns) {
                if let (Gathered::Text(dictionary), Values::Text(texts)) = pair {
                    self.bytes += dictionary.extend(texts, rows.clone());
                }
            }
            self.bytes += TYPED_COPIES * batch.typed_bytes[rows].iter().sum::<usize>();
            self.rows += step;
            end += step;
        }
        for pair in self.columns.iter_mut().zip(&batch.columns) {
            if let (Gathered::Typed(pieces), Values::Typed(array)) = pair {
                pieces.push(array.slice(start, end - start));
            }
        }
        end
    }
}

pub(super) struct Groups<'s, I> {
    batches: I,
    schema: &'s DatasetSchema,
    /// The batch in which the last group ended, and its first row that is left.
    rest: Option<(Batch, usize)>,
}

impl<'s, I> Groups<'s, I> {
    pub(super) fn new(batches: I, schema: &'s DatasetSchema) -> Self {
        Self { batches, schema, rest: None }
    }
}

impl<I: Iterator<Item = Result<Batch>>> Iterator for Groups<'_, I> {
    type Item = Result<Group>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut group = Group::new(self.schema);
        while !group.is_full() {
            let next = || Some(self.batches.next()?.map(|batch| (batch, 0)));
            let (batch, start) = match self.rest.take().map(Ok).or_else(next) {
                Some(Ok(found)) => found,
                Some(Err(error)) => return Some(Err(error)),
                None => break,
            };
            let end = group.take(&batch, start);
            self.rest = (end < batch.len()).then_some((batch, end));
        }
        (group.rows > 0).then_some(Ok(group))
    }
}
