//! The Parquet file: row groups are encoded on any thread, and appended in order.

mod chunk;
mod dictionary;
mod fixed;
mod footer;
mod levels;
mod schema;

use std::{collections::BTreeSet, io::Write};

use parquet::{
    errors::ParquetError,
    file::{metadata::KeyValue, properties::WriterProperties, writer::SerializedFileWriter},
    schema::types::SchemaDescriptor,
};
use zstd::bulk::Compressor;

use self::{chunk::Chunk, footer::Sink, levels::Levels};
pub(super) use self::{dictionary::Dictionary, fixed::width};
use super::{
    Converted,
    error::of_writing,
    group::{Gathered, Group},
};
use crate::{
    documents::{ColumnType, DatasetSchema},
    error::Result,
};

/// It names no version of lexops or of a crate, so that an upgrade alone changes no digest.
pub(super) const CREATED_BY: &str = "lexops version 1.0.0 (build dataset)";
/// A key of the file's metadata, which it has if each row is the value of its only column.
pub(super) const WRAPPED: &str = "lexops.wrapped";
/// A key of the file's metadata. Its value lists the Parquet columns, counted from 0, in which the
/// schema asked for doubles and a number had to be rounded.
pub(super) const ROUNDED: &str = "lexops.rounded";

pub(super) struct Writer<W: Write> {
    file: SerializedFileWriter<Sink<W>>,
    rounded: BTreeSet<usize>,
}

pub(super) struct Encoder<'s> {
    schema: &'s DatasetSchema,
    leaves: SchemaDescriptor,
}

/// A row group that is ready to be appended.
#[derive(Default)]
pub(super) struct Encoded {
    chunks: Vec<Chunk>,
    rounded: Vec<usize>,
}

impl<W: Write + Send> Writer<W> {
    pub(super) fn new(sink: W, schema: &DatasetSchema) -> Result<(Self, Encoder<'_>)> {
        let open = || {
            let properties = WriterProperties::builder()
                .set_created_by(CREATED_BY.to_owned())
                .set_offset_index_disabled(true);
            let root = schema::root(schema.columns())?;
            let mut file = SerializedFileWriter::new(
                Sink::new(sink),
                root.clone(),
                properties.build().into(),
            )?;
            if schema.is_wrapped() {
                file.append_key_value_metadata(KeyValue::new(WRAPPED.into(), "true".to_owned()));
            }
            let encoder = Encoder { schema, leaves: SchemaDescriptor::new(root) };
            Ok((Self { file, rounded: BTreeSet::new() }, encoder))
        };
        open().map_err(of_writing)
    }

    pub(super) fn append(&mut self, encoded: Encoded) -> Result<()> {
        self.rounded.extend(encoded.rounded);
        let append = || {
            let mut group = self.file.next_row_group()?;
            for Chunk { bytes, closed } in encoded.chunks {
                group.append_column(&bytes, closed)?;
            }
            group.close().map(drop)
        };
        append().map_err(of_writing)
    }

    pub(super) fn finish(mut self) -> Result<Converted> {
        if !self.rounded.is_empty() {
            let columns = serde_json::json!(self.rounded).to_string();
            self.file.append_key_value_metadata(KeyValue::new(ROUNDED.into(), columns));
        }
        self.file.inner_mut().hold();
        let metadata = self.file.finish().map_err(of_writing)?;
        self.file.inner_mut().release(metadata.file_metadata().schema_descr().num_columns())?;
        Ok(Converted {
            rows: metadata.file_metadata().num_rows() as u64,
            row_groups: metadata.num_row_groups() as u64,
            bytes: self.file.bytes_written() as u64,
        })
    }
}

impl Encoder<'_> {
    pub(super) fn encode(&self, group: Group) -> Result<Encoded> {
        let mut work = Work {
            leaves: &self.leaves,
            nodes: group.nodes.into_iter(),
            rows: group.rows,
            zstd: chunk::compressor()?,
            encoded: Encoded::default(),
        };
        let rows = Levels::of_rows(group.rows);
        for column in self.schema.columns() {
            work.optional(&column.kind, &rows).map_err(of_writing)?;
        }
        Ok(work.encoded)
    }
}

/// Walks the schema in the order of the layout's nodes.
struct Work<'a> {
    leaves: &'a SchemaDescriptor,
    nodes: std::vec::IntoIter<Gathered>,
    rows: usize,
    zstd: Compressor<'static>,
    encoded: Encoded,
}

impl Work<'_> {
    fn next(&mut self) -> Gathered {
        self.nodes.next().expect("the layout has the same nodes")
    }

    /// Encodes the next node and all that are inside it.
    fn optional(&mut self, kind: &ColumnType, outer: &Levels) -> Result<(), ParquetError> {
        let node = self.next();
        let levels = outer.of_values(&node.filled);
        match kind {
            ColumnType::Struct(fields) => {
                fields.iter().try_for_each(|field| self.optional(&field.kind, &levels))
            }
            ColumnType::List(item) => self.optional(item, &levels.into_items(&node.lengths)),
            ColumnType::Map(value) => {
                let (entries, keys) = (levels.into_items(&node.lengths), self.next());
                self.leaf(&ColumnType::String, keys, &entries)?;
                self.optional(value, &entries)
            }
            _ => self.leaf(kind, node, &levels),
        }
    }

    fn leaf(
        &mut self,
        kind: &ColumnType,
        node: Gathered,
        levels: &Levels,
    ) -> Result<(), ParquetError> {
        let (index, nulls) =
            (self.encoded.chunks.len(), levels.len() as u64 - u64::from(node.filled.count));
        let pages = match kind {
            ColumnType::String => node.texts.pages(levels.encode(), nulls, true),
            // Cut short, a bound would not be JSON.
            ColumnType::Json => node.texts.pages(levels.encode(), nulls, false),
            _ => fixed::pages(kind, node.fixed, levels.encode(), nulls),
        };
        let column = self.leaves.column(index);
        self.encoded.chunks.push(pages.compress(
            column,
            levels.len(),
            self.rows,
            &mut self.zstd,
        )?);
        self.encoded.rounded.extend(node.is_rounded.then_some(index));
        Ok(())
    }
}
