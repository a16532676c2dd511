//! One row group of a column whose values all have one width: numbers, times and booleans.

use std::{cmp::Ordering, collections::HashMap};

use bytes::Bytes;
use parquet::file::statistics::{Statistics, ValueStatistics};

use super::{
    chunk::{Pages, append_keys, key_width},
    levels::pack,
};
use crate::documents::ColumnType;

/// A column with more distinct values is stored plain.
const MAX_DICTIONARY: usize = 4096;

/// The bytes of one value in memory.
pub(in crate::dataset) fn width(kind: &ColumnType) -> usize {
    match kind {
        ColumnType::Boolean => 1,
        ColumnType::Date => 4,
        ColumnType::Decimal { .. } => 16,
        _ => 8,
    }
}

/// `data` holds the levels already.
pub(super) fn pages(kind: &ColumnType, pieces: Vec<Bytes>, mut data: Vec<u8>, nulls: u64) -> Pages {
    let (statistics, mut dictionary) = (statistics(kind, &pieces, nulls), None);
    match width(kind) {
        1 => pack(&pieces.concat(), 1, &mut data),
        4 => dictionary = append::<4>(pieces, &mut data),
        8 => dictionary = append::<8>(pieces, &mut data),
        _ => dictionary = append::<16>(pieces, &mut data),
    }
    Pages { dictionary, data, statistics }
}

fn values<const WIDTH: usize>(pieces: &[Bytes]) -> impl Iterator<Item = [u8; WIDTH]> + Clone {
    pieces.iter().flat_map(|piece| piece.as_chunks().0).copied()
}

/// Appends the values, or else their keys in the dictionary that it gives.
fn append<const WIDTH: usize>(pieces: Vec<Bytes>, data: &mut Vec<u8>) -> Option<(Vec<u8>, u32)> {
    let mut known = HashMap::<_, _, foldhash::fast::RandomState>::default();
    let (mut distinct, mut keys) = (Vec::new(), Vec::new());
    let is_small = values::<WIDTH>(&pieces).all(|value| {
        keys.push(*known.entry(value).or_insert_with(|| {
            distinct.push(value);
            distinct.len() as u16 - 1
        }));
        distinct.len() <= MAX_DICTIONARY
    });
    let count = distinct.len() as u32;
    if is_small && WIDTH * distinct.len() + key_width(count) * keys.len() < WIDTH * keys.len() {
        drop(pieces);
        append_keys(&keys, count, data);
        return Some((distinct.into_flattened(), count));
    }
    pieces.into_iter().for_each(|piece| data.extend_from_slice(&piece));
    None
}

fn statistics(kind: &ColumnType, pieces: &[Bytes], nulls: u64) -> Statistics {
    fn of<V: Copy, S>(
        values: impl Iterator<Item = V> + Clone,
        order: impl Fn(&V, &V) -> Ordering + Copy,
        stored: fn(V) -> S,
        nulls: u64,
    ) -> ValueStatistics<S> {
        let (least, greatest) = (values.clone().min_by(order), values.max_by(order));
        ValueStatistics::new(least.map(stored), greatest.map(stored), None, Some(nulls), false)
    }
    match kind {
        ColumnType::Boolean => of(values(pieces), Ord::cmp, |[byte]| byte != 0, nulls).into(),
        ColumnType::Date => {
            of(values(pieces).map(i32::from_le_bytes), Ord::cmp, |it| it, nulls).into()
        }
        ColumnType::Uint64 => {
            of(values(pieces).map(u64::from_le_bytes), Ord::cmp, u64::cast_signed, nulls).into()
        }
        ColumnType::Decimal { .. } => {
            let stored = |number: i128| number.to_be_bytes().to_vec().into();
            let numbers = values(pieces).map(i128::from_be_bytes);
            Statistics::FixedLenByteArray(of(numbers, Ord::cmp, stored, nulls))
        }
        // Readers disagree on where NaN sorts, so a group that has one gets no bounds. They also
        // disagree on which zero is less, so a zero counts as both.
        ColumnType::Float64 => {
            let doubles = values(pieces).map(f64::from_le_bytes);
            let has_nan = doubles.clone().any(f64::is_nan);
            let bounded = doubles.take_while(|_| !has_nan);
            let zeros = bounded.clone().any(|it| it == 0.0).then_some([-0.0, 0.0]);
            of(bounded.chain(zeros.into_iter().flatten()), f64::total_cmp, |it| it, nulls).into()
        }
        _ => of(values(pieces).map(i64::from_le_bytes), Ord::cmp, |it| it, nulls).into(),
    }
}
