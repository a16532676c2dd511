//! Every stored text must decode to its stated length and digest.

use std::{
    io::Read,
    ops::RangeInclusive,
    sync::atomic::{AtomicU64, Ordering},
};

use rusqlite::Connection;

use super::{StampError, database::MAX_VALUE_BYTES, malformed};
use crate::{documents::Measure, system::Sink};

/// A range of row ids that one thread checks.
pub(super) type Slice = RangeInclusive<i64>;

const BYTES_PER_SLICE: u64 = 16 << 20;

/// How many more bytes may be decoded. Brotli can expand a small file without bound.
pub(super) struct Budget(AtomicU64);

impl Budget {
    pub(super) fn for_file(size: u64) -> Self {
        Self(AtomicU64::new(size.saturating_mul(100).max(MAX_VALUE_BYTES as u64)))
    }

    fn spend(&self, bytes: u64) -> bool {
        self.0
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(bytes))
            .is_ok()
    }
}

pub(super) fn slices(db: &Connection, file_size: u64) -> Result<Vec<Slice>, StampError> {
    let bounds =
        "SELECT (SELECT min(_rowid_) FROM text_blobs), (SELECT max(_rowid_) FROM text_blobs)";
    let (Some(first), Some(last)) =
        db.query_row(bounds, [], |row| <(Option<i64>, Option<i64>)>::try_from(row))?
    else {
        return Ok(Vec::new());
    };
    let width = last.abs_diff(first) / file_size.div_ceil(BYTES_PER_SLICE);
    let slice = |start: i64| start..=start.saturating_add_unsigned(width).min(last);
    Ok(std::iter::successors(Some(slice(first)), |before| {
        (*before.end() < last).then(|| slice(before.end() + 1))
    })
    .collect())
}

pub(super) fn check(db: &Connection, slice: &Slice, budget: &Budget) -> Result<(), StampError> {
    let mut query =
        db.prepare("SELECT text_sha, encoding, original_size, payload FROM text_blobs WHERE _rowid_ BETWEEN ? AND ?")?;
    let mut rows = query.query([slice.start(), slice.end()])?;
    while let Some(row) = rows.next()? {
        let (text_sha, encoding, size): (String, String, u64) = row.try_into()?;
        let payload = row.get_ref(3)?.as_bytes().map_err(rusqlite::Error::from)?;
        let fault = |problem: &str| malformed(format!("the text {text_sha:.64} {problem}"));
        if size > MAX_VALUE_BYTES as u64 || !budget.spend(size) {
            return fault("takes the index past the limit for decoded text");
        }
        let found = match encoding.as_str() {
            "raw" => Measure::of(payload),
            "br4" => match decompress(payload, size) {
                Some(found) => found,
                None => return fault("is not a Brotli stream of its stated size"),
            },
            other => return fault(&format!("has the unknown encoding `{other:.32}`")),
        };
        if found.size != size || found.sha256.to_string() != text_sha {
            return fault(&format!(
                "of {size} bytes decodes to {} bytes with the digest {}",
                found.size, found.sha256
            ));
        }
    }
    Ok(())
}

/// Most texts are short, so the buffers are sized for the text and not for a file.
fn decompress(payload: &[u8], size: u64) -> Option<Measure> {
    let mut decoder =
        brotli_decompressor::Decompressor::new(payload, payload.len().clamp(1, 64 << 10));
    let mut buffer = vec![0; size.clamp(1, 64 << 10) as usize];
    let sink = Sink::discard().limited(size);
    while let length @ 1.. = decoder.read(&mut buffer).ok()? {
        sink.write(&buffer[..length]).ok()?;
    }
    Some(sink.measure())
}
