//! Makes the file's footer one that older readers open.
//!
//! The `parquet` crate declares doubles to be in IEEE 754's total order, and has no setting for it.
//! That order is a late addition to the format: Polars 1 cannot open a file that names it, and
//! PyArrow ignores the column's bounds. So the footer is held back, and the usual order put in.

use std::io::{self, Write};

/// The footer ends with the order of each column, in Thrift's compact form, and then with a stop
/// byte, its own length and `PAR1`.
const AFTER_ORDERS: usize = 1 + 4 + 4;
const TOTAL_ORDER: [u8; 3] = [0x2C, 0, 0];
const TYPE_ORDER: [u8; 3] = [0x1C, 0, 0];

pub(super) struct Sink<W> {
    file: W,
    held: Option<Vec<u8>>,
}

impl<W: Write> Sink<W> {
    pub(super) fn new(file: W) -> Self {
        Self { file, held: None }
    }

    /// Keeps in memory whatever is written from now on.
    pub(super) fn hold(&mut self) {
        self.held = Some(Vec::new());
    }

    /// Writes what was held, which ends with the footer of a file of so many Parquet columns.
    pub(super) fn release(&mut self, columns: usize) -> io::Result<()> {
        let mut held = self.held.take().unwrap_or_default();
        let end = held.len() - AFTER_ORDERS;
        let orders = held[..end].as_rchunks_mut().1.iter_mut().rev().take(columns);
        orders.filter(|order| **order == TOTAL_ORDER).for_each(|order| *order = TYPE_ORDER);
        self.file.write_all(&held)?;
        self.file.flush()
    }
}

impl<W: Write> Write for Sink<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &mut self.held {
            Some(held) => held.write(bytes),
            None => self.file.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
