//! Gathers rows into row groups. Where one ends depends on the values alone, and never on how the
//! JSON was spelled, compressed or read.

use std::{collections::VecDeque, ops::Range};

use bytes::Bytes;

use super::{
    batch::{Batch, Runs, Texts, Weight},
    layout::Layout,
    write::{Dictionary, width},
};
use crate::{documents::ColumnType, error::Result};

/// A larger group finds more repeats. A smaller one takes less memory, and less reading to filter.
const MAX_BYTES: usize = 24 << 20;
const MAX_ROWS: usize = 128 << 10;
/// Encoding copies the values that are not texts once more.
const COPIES: usize = 2;

pub(super) struct Group {
    /// One for each node of the layout.
    pub(super) nodes: Vec<Gathered>,
    pub(super) rows: usize,
    bytes: usize,
}

/// The [values](super::batch::Values) of one node, from every batch of a group.
#[derive(Default)]
pub(super) struct Gathered {
    slots: u32,
    pub(super) filled: Runs,
    pub(super) texts: Dictionary,
    pub(super) fixed: Vec<Bytes>,
    pub(super) lengths: Vec<u32>,
    pub(super) is_rounded: bool,
}

/// The part of a batch that is in no group yet.
struct Rest {
    nodes: Vec<Left>,
    weights: VecDeque<Weight>,
}

struct Left {
    /// How many slots have been taken, and how many values.
    slots: u32,
    values: usize,
    filled: VecDeque<Range<u32>>,
    texts: Texts,
    fixed: Bytes,
    lengths: Vec<u32>,
    is_rounded: bool,
}

impl From<Batch> for Rest {
    fn from(batch: Batch) -> Self {
        let nodes = batch.nodes.into_iter().map(|values| Left {
            slots: 0,
            values: 0,
            filled: values.filled.ranges.into(),
            texts: values.texts,
            fixed: values.fixed.into(),
            lengths: values.lengths,
            is_rounded: values.is_rounded,
        });
        Self { nodes: nodes.collect(), weights: batch.weights.into() }
    }
}

impl Left {
    /// Moves the next slots, and gives which values are in them.
    fn take_slots(&mut self, count: u32, into: &mut Gathered) -> Range<usize> {
        let (end, first) = (self.slots + count, self.values);
        let place = |slot: u32| into.slots + (slot - self.slots);
        while let Some(run) = self.filled.front_mut().filter(|run| run.start < end) {
            let taken = run.start..run.end.min(end);
            into.filled.extend(place(taken.start)..place(taken.end));
            self.values += taken.len();
            run.start = taken.end;
            self.filled.pop_front_if(|run| run.start == run.end);
        }
        (self.slots, into.slots) = (end, into.slots + count);
        first..self.values
    }
}

impl Group {
    pub(super) fn weight(&self) -> usize {
        self.bytes
    }

    fn is_full(&self) -> bool {
        self.bytes >= MAX_BYTES || self.rows >= MAX_ROWS
    }

    /// How many of these rows can be taken at once: those up to the first that might fill the group.
    fn room_for(&self, weights: &VecDeque<Weight>) -> usize {
        let mut most = self.bytes;
        let might_fill = |weight: &Weight| {
            most += weight.texts + COPIES * weight.others;
            most >= MAX_BYTES
        };
        let rows = weights.iter().position(might_fill).map_or(weights.len(), |last| last + 1);
        rows.min(MAX_ROWS - self.rows)
    }

    fn take(&mut self, rows: usize, rest: &mut Rest, layout: &Layout) {
        self.rows += rows;
        self.bytes += COPIES * rest.weights.drain(..rows).map(|it| it.others).sum::<usize>();
        // For each node so far, how many slots it gives to the nodes inside it.
        let mut inner = Vec::with_capacity(layout.nodes.len());
        for ((node, left), into) in layout.nodes.iter().zip(&mut rest.nodes).zip(&mut self.nodes) {
            let values = left.take_slots(node.parent.map_or(rows as u32, |it| inner[it]), into);
            inner.push(match node.kind {
                _ if values.is_empty() => 0,
                ColumnType::Struct(_) => values.len() as u32,
                ColumnType::List(_) | ColumnType::Map(_) => {
                    into.lengths.extend(&left.lengths[values.clone()]);
                    left.lengths[values].iter().sum()
                }
                ColumnType::String | ColumnType::Json => {
                    self.bytes += into.texts.extend(&left.texts, values);
                    0
                }
                kind => {
                    into.fixed.push(left.fixed.split_to(width(kind) * values.len()));
                    into.is_rounded |= left.is_rounded;
                    0
                }
            });
        }
    }
}

pub(super) struct Groups<'l, I> {
    batches: I,
    layout: &'l Layout<'l>,
    /// Of the batch in which the last group ended.
    rest: Option<Rest>,
}

impl<'l, I> Groups<'l, I> {
    pub(super) fn new(batches: I, layout: &'l Layout) -> Self {
        Self { batches, layout, rest: None }
    }
}

impl<I: Iterator<Item = Result<Batch>>> Iterator for Groups<'_, I> {
    type Item = Result<Group>;

    fn next(&mut self) -> Option<Self::Item> {
        let nodes = self.layout.nodes.iter().map(|_| Gathered::default()).collect();
        let mut group = Group { nodes, rows: 0, bytes: 0 };
        while !group.is_full() {
            let next = || Some(self.batches.next()?.map(Rest::from));
            let mut rest = match self.rest.take().map(Ok).or_else(next) {
                Some(Ok(rest)) => rest,
                Some(Err(error)) => return Some(Err(error)),
                None => break,
            };
            group.take(group.room_for(&rest.weights), &mut rest, self.layout);
            self.rest = (!rest.weights.is_empty()).then_some(rest);
        }
        (group.rows > 0).then_some(Ok(group))
    }
}
