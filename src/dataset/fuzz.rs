//! The fuzz targets that need the insides of a conversion.

use std::{io::Write, num::NonZeroUsize};

use super::{
    Options,
    batch::{Batch, Values},
    columns, export,
    infer::Inference,
    lines,
};
use crate::documents::{Numbers, json};

/// Whatever converts, under the schema that it suggests itself, must hold the same rows as before.
pub(crate) fn jsonl(bytes: &[u8]) {
    let mut options =
        Options { threads: NonZeroUsize::MIN, max_row_bytes: 1 << 16, ..Options::default() };
    let mut inference = Inference::new();
    if let Ok(schema) = inference.read(bytes, &options).and_then(|()| inference.finish()) {
        options.schema = schema;
    }
    let _ = lines::read(bytes, &options, |chunks| {
        for chunk in chunks.flatten() {
            let Some(fast) = Batch::parse_flat(&chunk, &options) else { continue };
            let general =
                columns::parse(&chunk, &options).expect("only the fast path accepts this");
            assert_eq!(texts(&fast), texts(&general));
        }
        Ok(())
    });

    let mut parquet = Vec::new();
    let Ok(converted) = super::convert(bytes, &mut parquet, &options) else { return };
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(&parquet).unwrap();
    assert_eq!(super::check(bytes, file.path(), &options).unwrap(), converted.rows);
}

fn texts(batch: &Batch) -> Vec<Option<&[u8]>> {
    let columns = batch.columns.iter().filter_map(|values| match values {
        Values::Text(texts) => Some(texts),
        Values::Typed(_) => None,
    });
    columns.flat_map(|texts| (0..texts.len()).map(|row| texts.get(row))).collect()
}

/// Whatever is exported must be one line of JSON for each row.
pub(crate) fn article(bytes: &[u8]) {
    let Ok((rows, count)) = export::render(bytes.to_vec()) else { return };
    let rows = rows.split_inclusive(|&byte| byte == b'\n');
    let objects = rows.filter(|row| json::strict(row, Numbers::Any).unwrap().is_object());
    assert_eq!(objects.count() as u64, count);
}
