//! One Parquet column of one row group: a page of data, after a dictionary if there is one.

use bytes::Bytes;
use parquet::{
    basic::{Compression, Encoding},
    column::{
        page::{CompressedPage, Page, PageWriter},
        writer::ColumnCloseResult,
    },
    errors::Result,
    file::{
        metadata::ColumnChunkMetaData,
        statistics::Statistics,
        writer::{SerializedPageWriter, TrackedWrite},
    },
    schema::types::ColumnDescPtr,
};
use zstd::{bulk::Compressor, zstd_safe::CParameter};

pub(super) struct Pages {
    /// The distinct values, and how many there are.
    pub(super) dictionary: Option<(Vec<u8>, u32)>,
    /// The levels, and then the values or their keys.
    pub(super) data: Vec<u8>,
    pub(super) statistics: Statistics,
}

pub(super) struct Chunk {
    pub(super) bytes: Bytes,
    pub(super) closed: ColumnCloseResult,
}

/// Level 3, with the widest window that RFC 8878 asks every reader to support.
pub(super) fn compressor() -> std::io::Result<Compressor<'static>> {
    let mut compressor = Compressor::new(3)?;
    compressor.set_parameter(CParameter::WindowLog(23))?;
    // In prose, shorter matches cost more than they save.
    compressor.set_parameter(CParameter::MinMatch(6))?;
    compressor.set_parameter(CParameter::ChecksumFlag(true))?;
    Ok(compressor)
}

impl Pages {
    pub(super) fn compress(
        self,
        column: ColumnDescPtr,
        entries: usize,
        rows: usize,
        zstd: &mut Compressor,
    ) -> Result<Chunk> {
        let mut chunk = TrackedWrite::new(Vec::new());
        let mut pages = SerializedPageWriter::new(&mut chunk);
        let dictionary = self.dictionary.map(|(values, num_values)| {
            let (buf, length) = (zstd.compress(&values)?.into(), values.len());
            drop(values);
            let page = Page::DictionaryPage {
                buf,
                num_values,
                encoding: Encoding::PLAIN,
                is_sorted: false,
            };
            pages.write_page(CompressedPage::new(page, length))
        });
        let dictionary = dictionary.transpose()?;
        let encoding =
            if dictionary.is_some() { Encoding::RLE_DICTIONARY } else { Encoding::PLAIN };
        let page = Page::DataPage {
            buf: zstd.compress(&self.data)?.into(),
            num_values: entries as u32,
            encoding,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        };
        let data = pages.write_page(CompressedPage::new(page, self.data.len()))?;

        let chunk = chunk.into_inner()?;
        let uncompressed = dictionary.iter().chain([&data]).map(|page| page.uncompressed_size);
        let metadata = ColumnChunkMetaData::builder(column)
            .set_compression(Compression::ZSTD(Default::default()))
            .set_encodings(vec![Encoding::PLAIN, Encoding::RLE, encoding])
            .set_num_values(entries as i64)
            .set_dictionary_page_offset(dictionary.as_ref().map(|page| page.offset as i64))
            .set_data_page_offset(data.offset as i64)
            .set_total_compressed_size(chunk.len() as i64)
            .set_total_uncompressed_size(uncompressed.sum::<usize>() as i64)
            .set_statistics(self.statistics)
            .build()?;
        let closed = ColumnCloseResult {
            bytes_written: chunk.len() as u64,
            rows_written: rows as u64,
            metadata,
            bloom_filter: None,
            column_index: None,
            offset_index: None,
        };
        Ok(Chunk { bytes: chunk.into(), closed })
    }
}

/// The bytes of one key to a dictionary of so many values. Keys take whole bytes, because zstd then
/// finds their runs and repeats better than Parquet's own encoding does.
pub(super) fn key_width(values: u32) -> usize {
    values.saturating_sub(1).max(1).ilog(256) as usize + 1
}

pub(super) fn append_keys(keys: &[impl Copy + Into<u32>], values: u32, page: &mut Vec<u8>) {
    let width = key_width(values);
    page.push(8 * width as u8);
    page.extend(run_header(keys.len()));
    let start = page.len();
    page.resize(start + width * keys.len().next_multiple_of(8), 0);
    for byte in 0..width {
        let places = page.iter_mut().skip(start + byte).step_by(width);
        places.zip(keys).for_each(|(place, &key)| *place = key.into().to_le_bytes()[byte]);
    }
}

/// Announces `values` bit-packed values, which come in eights.
pub(super) fn run_header(values: usize) -> Vec<u8> {
    let (mut number, mut varint) = (values.div_ceil(8) << 1 | 1, Vec::new());
    while number >= 0x80 {
        varint.push(number as u8 | 0x80);
        number >>= 7;
    }
    varint.push(number as u8);
    varint
}
