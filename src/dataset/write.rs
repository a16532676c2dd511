//! The Parquet file: row groups are encoded on any thread, and appended in order.

use std::{io::Write, sync::Arc};

use arrow_schema::{Fields, Schema};
use bytes::Bytes;
use parquet::{
    arrow::{
        ArrowSchemaConverter,
        arrow_writer::{ArrowColumnChunk, ArrowRowGroupWriterFactory, compute_leaves},
    },
    basic::{Compression, ZstdLevel},
    column::writer::ColumnCloseResult,
    errors::ParquetError,
    file::{
        properties::{EnabledStatistics, WriterProperties},
        writer::SerializedFileWriter,
    },
    schema::types::SchemaDescriptor,
};

use super::{
    Converted, columns, dictionary,
    error::of_writing,
    group::{Gathered, Group},
};
use crate::{documents::DatasetSchema, error::Result};

/// It names no version of lexops or of a crate, so that an upgrade alone changes no digest.
pub(super) const CREATED_BY: &str = "lexops version 1.0.0 (build dataset)";

pub(super) struct Writer<W: Write>(SerializedFileWriter<W>);

pub(super) struct Encoder {
    fields: Fields,
    leaves: SchemaDescriptor,
    typed: ArrowRowGroupWriterFactory,
}

pub(super) enum Encoded {
    Text(Bytes, ColumnCloseResult),
    Typed(ArrowColumnChunk),
}

impl<W: Write + Send> Writer<W> {
    pub(super) fn new(sink: W, schema: &DatasetSchema) -> Result<(Self, Encoder)> {
        let open = || {
            let properties = WriterProperties::builder()
                .set_created_by(CREATED_BY.to_owned())
                .set_compression(Compression::ZSTD(ZstdLevel::try_new(3)?))
                .set_statistics_enabled(EnabledStatistics::Chunk)
                .set_statistics_truncate_length(Some(dictionary::STATISTIC_BYTES))
                .set_offset_index_disabled(true);
            let fields = columns::arrow_fields(schema.columns());
            let schema = Arc::new(Schema::new(fields.clone()));
            let leaves = ArrowSchemaConverter::new().schema_root("schema").convert(&schema)?;
            let file = SerializedFileWriter::new(
                sink,
                leaves.root_schema_ptr(),
                properties.build().into(),
            )?;
            let typed = ArrowRowGroupWriterFactory::try_new(&file, schema)?;
            Ok((Self(file), Encoder { fields, leaves, typed }))
        };
        open().map_err(of_writing)
    }

    pub(super) fn append(&mut self, columns: Vec<Encoded>) -> Result<()> {
        let append = || {
            let mut group = self.0.next_row_group()?;
            for column in columns {
                match column {
                    Encoded::Text(bytes, closed) => group.append_column(&bytes, closed)?,
                    Encoded::Typed(chunk) => chunk.append_to_row_group(&mut group)?,
                }
            }
            group.close().map(drop)
        };
        append().map_err(of_writing)
    }

    pub(super) fn finish(mut self) -> Result<Converted> {
        let metadata = self.0.finish().map_err(of_writing)?;
        Ok(Converted {
            rows: metadata.file_metadata().num_rows() as u64,
            row_groups: metadata.num_row_groups() as u64,
            bytes: self.0.bytes_written() as u64,
        })
    }
}

impl Encoder {
    pub(super) fn encode(&self, group: Group) -> Result<Vec<Encoded>> {
        self.encode_columns(group.columns).map_err(of_writing)
    }

    fn encode_columns(&self, columns: Vec<Gathered>) -> Result<Vec<Encoded>, ParquetError> {
        let (mut encoded, mut zstd) = (Vec::new(), dictionary::compressor()?);
        // There is one for each leaf, so a column of strings passes its own by.
        let mut writers = self.typed.create_column_writers(0)?.into_iter();
        for (column, field) in columns.into_iter().zip(&self.fields) {
            match column {
                Gathered::Text(dictionary) => {
                    writers.next();
                    let (bytes, closed) =
                        dictionary.encode(self.leaves.column(encoded.len()), &mut zstd)?;
                    encoded.push(Encoded::Text(bytes, closed));
                }
                // Written in one call, the pages do not depend on where the pieces end.
                Gathered::Typed(pieces) => {
                    let whole = arrow_select::concat::concat(&Vec::from_iter(
                        pieces.iter().map(AsRef::as_ref),
                    ))?;
                    drop(pieces);
                    for (leaf, mut writer) in
                        compute_leaves(field, &whole)?.iter().zip(&mut writers)
                    {
                        writer.write(leaf)?;
                        encoded.push(Encoded::Typed(writer.close()?));
                    }
                }
            }
        }
        Ok(encoded)
    }
}
