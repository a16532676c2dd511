//! Steps through the entries of one Parquet column in one row group.

use std::sync::mpsc::{Receiver, channel};

use parquet::{
    basic::Type as Physical,
    column::{page::PageReader, reader::ColumnReaderImpl},
    data_type::{self, AsBytes, DataType},
    errors::Result,
    schema::types::ColumnDescriptor,
};

use super::{
    damaged,
    guard::guarded,
    pages::{Flattened, Repetitions},
};

/// The most entries that are decoded at once. They never span pages, which their values keep alive.
const STEP: usize = 512;

/// Parquet's levels for a value, a null or an empty list. `write/levels.rs` explains them.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Entry {
    pub(super) definition: i16,
    pub(super) repetition: u8,
}

pub(super) struct Leaf {
    values: Box<dyn Values>,
    max_definition: i16,
    pages: Receiver<Repetitions>,
    page: Repetitions,
    definitions: Vec<i16>,
    repetitions: Vec<u8>,
    /// The next of those that are decoded.
    entry: usize,
    value: usize,
}

impl Leaf {
    pub(super) fn new(column: &ColumnDescriptor, pages: Box<dyn PageReader>) -> Self {
        let (max_definition, max_repetition) = (column.max_def_level(), column.max_rep_level());
        let flat =
            ColumnDescriptor::new(column.self_type_ptr(), max_definition, 0, column.path().clone());
        let (levels, receiver) = channel();
        let open = match column.physical_type() {
            Physical::BOOLEAN => Typed::<data_type::BoolType>::open,
            Physical::INT32 => Typed::<data_type::Int32Type>::open,
            Physical::INT64 => Typed::<data_type::Int64Type>::open,
            Physical::INT96 => Typed::<data_type::Int96Type>::open,
            Physical::FLOAT => Typed::<data_type::FloatType>::open,
            Physical::DOUBLE => Typed::<data_type::DoubleType>::open,
            Physical::BYTE_ARRAY => Typed::<data_type::ByteArrayType>::open,
            Physical::FIXED_LEN_BYTE_ARRAY => Typed::<data_type::FixedLenByteArrayType>::open,
        };
        Self {
            values: open(flat, Flattened { pages, max_repetition, levels }),
            max_definition,
            pages: receiver,
            page: Repetitions::default(),
            definitions: Vec::new(),
            repetitions: Vec::new(),
            entry: 0,
            value: 0,
        }
    }

    /// The next entry, unless the column has ended.
    #[inline]
    pub(super) fn peek(&mut self) -> Result<Option<Entry>> {
        if self.entry == self.definitions.len() {
            self.decode()?;
        }
        let levels = self.definitions.get(self.entry).zip(self.repetitions.get(self.entry));
        Ok(levels.map(|(&definition, &repetition)| Entry { definition, repetition }))
    }

    /// Goes past the next entry, which must be this one if the columns agree on the row's shape.
    #[inline]
    pub(super) fn pass(&mut self, expected: Entry) -> Result<()> {
        if self.peek()? != Some(expected) {
            return Err(damaged("its columns disagree on the shape of a row"));
        }
        self.entry += 1;
        Ok(())
    }

    /// The bytes of the next entry, which must be a value. A number's are in the machine's order.
    #[inline]
    pub(super) fn take(&mut self, repetition: u8) -> Result<&[u8]> {
        self.pass(Entry { definition: self.max_definition, repetition })?;
        self.value += 1;
        self.values.get(self.value - 1).ok_or_else(|| damaged("a page has too few values"))
    }

    /// Goes past any entry.
    pub(super) fn skip(&mut self) -> Result<()> {
        match self.peek()? {
            Some(entry) if entry.definition == self.max_definition => {
                self.take(entry.repetition).map(drop)
            }
            Some(entry) => self.pass(entry),
            None => Ok(()),
        }
    }

    fn decode(&mut self) -> Result<()> {
        (self.entry, self.value) = (0, 0);
        self.definitions.clear();
        self.repetitions.clear();
        let wanted = self.page.entries.clamp(1, STEP);
        let count = guarded(|| self.values.read(wanted, &mut self.definitions))?;
        // A column that cannot be null has no definition levels.
        self.definitions.resize(count, 0);
        if let Ok(page) = self.pages.try_recv() {
            self.page = page;
        }
        let read = self.page.read(count, &mut self.repetitions);
        read.ok_or_else(|| damaged("a page has too few levels"))
    }
}

trait Values {
    /// Replaces the values with those of the next entries, and gives how many entries those are.
    fn read(&mut self, entries: usize, definitions: &mut Vec<i16>) -> Result<usize>;
    fn get(&self, index: usize) -> Option<&[u8]>;
}

struct Typed<T: DataType>(ColumnReaderImpl<T>, Vec<T::T>);

impl<T: DataType> Typed<T> {
    fn open(column: ColumnDescriptor, pages: Flattened) -> Box<dyn Values> {
        Box::new(Self(ColumnReaderImpl::new(column.into(), Box::new(pages)), Vec::new()))
    }
}

impl<T: DataType> Values for Typed<T> {
    fn read(&mut self, entries: usize, definitions: &mut Vec<i16>) -> Result<usize> {
        self.1.clear();
        let (_, _, entries) = self.0.read_records(entries, Some(definitions), None, &mut self.1)?;
        // This panics for a text that the crate left unset, which must happen under the guard.
        self.1.iter().for_each(|value| _ = value.as_bytes());
        Ok(entries)
    }

    fn get(&self, index: usize) -> Option<&[u8]> {
        self.1.get(index).map(AsBytes::as_bytes)
    }
}
