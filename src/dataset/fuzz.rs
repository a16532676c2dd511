//! The fuzz targets that need the insides of a conversion.

use std::{io::Write, num::NonZeroUsize};

use super::{
    Options, batch::Batch, columns, export, flat, infer::Inference, layout::Layout, lines,
};
use crate::documents::{Numbers, json};

/// Whatever converts, under the schema that it suggests itself, must hold the same rows as before.
pub(crate) fn jsonl(bytes: &[u8]) {
    let mut options =
        Options { threads: NonZeroUsize::MIN, max_row_bytes: 1 << 16, ..Options::default() };
    let mut inference = Inference::default();
    if let Ok(inferred) = inference.read(bytes, &options).and_then(|()| inference.finish()) {
        options.schema = inferred.schema;
    }
    let _ = lines::read(bytes, &options, |chunks| {
        for chunk in chunks.flatten() {
            let Some(fast) = flat::parse(&chunk, options.schema.columns()) else { continue };
            let general = columns::parse(&chunk, &Layout::new(&options.schema), &options);
            assert_eq!(rows_of(&fast), rows_of(&general.expect("only the fast path accepts this")));
        }
        Ok(())
    });

    let mut parquet = Vec::new();
    let Ok(converted) = super::convert(bytes, &mut parquet, &options) else { return };
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(&parquet).unwrap();
    assert_eq!(super::check(bytes, file.path(), &options).unwrap(), converted.rows);
}

/// The rows of a batch whose columns are all of strings.
pub(super) fn rows_of(batch: &Batch) -> Vec<Vec<Option<Vec<u8>>>> {
    let mut rows = vec![vec![None; batch.nodes.len()]; batch.weights.len()];
    for (column, values) in batch.nodes.iter().enumerate() {
        for (index, row) in values.filled.ranges.iter().cloned().flatten().enumerate() {
            rows[row as usize][column] = Some(values.texts.get(index).to_vec());
        }
    }
    rows
}

/// Whatever is exported must be one line of JSON for each row.
pub(crate) fn article(bytes: &[u8]) {
    let Ok((rows, count)) = export::render(bytes.to_vec()) else { return };
    let rows = rows.split_inclusive(|&byte| byte == b'\n');
    let objects = rows.filter(|row| json::value(row, Numbers::Any).unwrap().is_object());
    assert_eq!(objects.count() as u64, count);
}
