//! Compares JSONL with Parquet, value by value, without building either side's rows in memory.
//!
//! The `parquet` crate decodes the values, so checking shares no encoder with conversion. `jiter`
//! reads the JSON, so it shares no parser with the fast path.

mod cell;
mod compare;
mod guard;
mod leaf;
mod object;
mod pages;
mod tree;

use std::{fs::File, io::Read, path::Path};

use jiter::Peek;
use parquet::{
    basic::Compression,
    errors::ParquetError,
    file::{reader::FileReader, serialized_reader::SerializedFileReader},
};

use self::{compare::Comparison, guard::guarded, leaf::Leaf, tree::Node};
use super::{
    CHUNKS_IN_FLIGHT, Options,
    error::{DatasetError, Parsed, Position, Problem},
    json,
    lines::{self, Chunk},
};
use crate::error::{Error, Result};

pub(super) fn compare(jsonl: impl Read + Send, parquet: &Path, options: &Options) -> Result<u64> {
    let unreadable = |error: ParquetError| -> Error {
        let cause = match error {
            ParquetError::General(cause) => cause,
            other => other.to_string(),
        };
        DatasetError::NotParquet(parquet.display().to_string(), cause).into()
    };
    let explain = |problem: Problem, position| match problem {
        Problem::Unreadable(error) => unreadable(error),
        other => other.at(position),
    };
    let mut stored = Stored::open(fs_err::File::open(parquet)?.into_file()).map_err(unreadable)?;
    let mut rows = 0;
    lines::read(jsonl, options, |chunks| {
        std::thread::scope(|scope| {
            for chunk in options.stage(CHUNKS_IN_FLIGHT).map(scope, chunks, Chunk::weight, Ok) {
                for (position, text) in chunk?.rows() {
                    stored.compare(text).map_err(|problem| explain(*problem, position))?;
                    rows = position.row;
                }
            }
            Ok(())
        })
    })?;
    match stored.next_row().map_err(unreadable)? {
        true => Err(Problem::Ends("JSONL").at(Position { row: rows + 1, line: rows + 1 })),
        false => Ok(rows),
    }
}

/// The rows of a Parquet file, of which one row group is open at a time.
struct Stored {
    file: SerializedFileReader<File>,
    row: Node,
    groups: std::ops::Range<usize>,
    /// In the open group.
    rows_left: u64,
    comparison: Comparison,
}

impl Stored {
    fn open(file: File) -> Result<Self, ParquetError> {
        let file = guarded(|| SerializedFileReader::new(file))?;
        let metadata = file.metadata();
        // Some readers believe the total, and others the groups.
        let rows = metadata.row_groups().iter().map(|group| i128::from(group.num_rows()));
        if rows.sum::<i128>() != metadata.file_metadata().num_rows().into() {
            return Err(damaged("it counts other rows than its row groups have"));
        }
        let row = tree::of_row(metadata.file_metadata())?;
        let groups = 0..metadata.num_row_groups();
        Ok(Self { file, row, groups, rows_left: 0, comparison: Comparison::default() })
    }

    fn compare(&mut self, text: &[u8]) -> Parsed<()> {
        json::row(text, |json| match self.next_row()? {
            true => self.comparison.value(json, Peek::Object, &self.row, 0),
            false => Err(Problem::Ends("Parquet file").into()),
        })
    }

    /// Whether there is one.
    fn next_row(&mut self) -> Result<bool, ParquetError> {
        while self.rows_left == 0 {
            for mut leaf in self.comparison.leaves.drain(..) {
                if leaf.peek()?.is_some() {
                    return Err(damaged("a column has more values than its rows"));
                }
            }
            let Some(index) = self.groups.next() else { return Ok(false) };
            guarded(|| {
                let group = self.file.get_row_group(index)?;
                for (index, column) in group.metadata().columns().iter().enumerate() {
                    if let codec @ (Compression::BROTLI(_) | Compression::LZO) =
                        column.compression()
                    {
                        return Err(damaged(&format!(
                            "lexops does not read its compression, {codec}"
                        )));
                    }
                    let pages = group.get_column_page_reader(index)?;
                    self.comparison.leaves.push(Leaf::new(column.column_descr(), pages));
                }
                self.rows_left = group.metadata().num_rows().try_into()?;
                Ok(())
            })?;
        }
        self.rows_left -= 1;
        Ok(true)
    }
}

fn damaged(how: &str) -> ParquetError {
    ParquetError::General(how.to_owned())
}
