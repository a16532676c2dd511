//! Parquet's record of where values are null and where lists begin.
//!
//! A column has an *entry* for each of its values, and for each null or empty list on the way to
//! one. An entry's *definition level* counts how many steps of that way are there. Its *repetition
//! level* is 0 at the start of a row, and otherwise the depth of the list that gets another item.

use std::{iter::repeat_n, rc::Rc};

use super::chunk::run_header;
use crate::dataset::batch::Runs;

/// The entries of one node.
pub(super) struct Levels {
    definitions: Vec<u8>,
    max_definition: u8,
    /// Empty outside every list and map.
    repetitions: Rc<Vec<u8>>,
    max_repetition: u8,
    /// The entries that are fully defined. They are the slots of the nodes inside this one.
    slots: Runs,
}

impl Levels {
    pub(super) fn of_rows(rows: usize) -> Self {
        let mut slots = Runs::default();
        slots.extend(0..rows as u32);
        Self {
            definitions: vec![0; rows],
            max_definition: 0,
            repetitions: Rc::default(),
            max_repetition: 0,
            slots,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.definitions.len()
    }

    /// Those of a node inside this one, which has values in the slots `filled`.
    pub(super) fn of_values(&self, filled: &Runs) -> Self {
        let mut inner = Self {
            definitions: self.definitions.clone(),
            max_definition: self.max_definition + 1,
            repetitions: self.repetitions.clone(),
            max_repetition: self.max_repetition,
            slots: Runs::default(),
        };
        // `outer` is the range of entries that starts with the slot `passed`.
        let (mut outer, mut passed) = (&self.slots.ranges[..], 0);
        for mut run in filled.ranges.iter().cloned() {
            while !run.is_empty() {
                let next = passed + outer[0].len() as u32;
                if run.start >= next {
                    (outer, passed) = (&outer[1..], next);
                    continue;
                }
                let [start, end] =
                    [run.start, run.end.min(next)].map(|slot| outer[0].start + (slot - passed));
                inner.definitions[start as usize..end as usize].fill(inner.max_definition);
                inner.slots.extend(start..end);
                run.start += end - start;
            }
        }
        inner
    }

    /// Those of the items, if this node's values are lists of these lengths.
    pub(super) fn into_items(self, lengths: &[u32]) -> Self {
        let (max_definition, max_repetition) = (self.max_definition + 1, self.max_repetition + 1);
        let (mut definitions, mut repetitions) = (Vec::new(), Vec::new());
        let (mut slots, mut lengths) = (Runs::default(), lengths.iter());
        for (entry, &definition) in self.definitions.iter().enumerate() {
            repetitions.push(self.repetitions.get(entry).copied().unwrap_or(0));
            match (definition == self.max_definition).then(|| lengths.next()).flatten() {
                None | Some(0) => definitions.push(definition),
                Some(&length) => {
                    let start = definitions.len() as u32;
                    slots.extend(start..start + length);
                    definitions.extend(repeat_n(max_definition, length as usize));
                    repetitions.extend(repeat_n(max_repetition, length as usize - 1));
                }
            }
        }
        Self { definitions, max_definition, repetitions: repetitions.into(), max_repetition, slots }
    }

    /// How a data page starts.
    pub(super) fn encode(&self) -> Vec<u8> {
        let mut page = Vec::new();
        if self.max_repetition > 0 {
            append(&self.repetitions, self.max_repetition, &mut page);
        }
        append(&self.definitions, self.max_definition, &mut page);
        page
    }
}

/// Writes levels as one bit-packed run, after its length. zstd takes care of their repeats.
fn append(levels: &[u8], max: u8, page: &mut Vec<u8>) {
    let (width, header) = (max.ilog2() as usize + 1, run_header(levels.len()));
    let length = width * levels.len().div_ceil(8);
    page.extend(((header.len() + length) as u32).to_le_bytes());
    page.extend(header);
    pack(levels, width, page);
}

/// Appends `width` bits of each number, in groups of eight numbers.
pub(super) fn pack(numbers: &[u8], width: usize, page: &mut Vec<u8>) {
    let mut append = |eight: &[u8]| {
        let word = eight.iter().rfold(0, |word, &number| word << width | u64::from(number));
        // Writing a whole word and taking some of it back is quicker than writing a part.
        page.extend(word.to_le_bytes());
        page.truncate(page.len() - (8 - width));
    };
    let (eights, rest) = numbers.as_chunks::<8>();
    eights.iter().for_each(|eight| append(eight));
    if !rest.is_empty() {
        append(rest);
    }
}
