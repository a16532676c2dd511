//! What the values of one field have been so far.
//!
//! Two shapes merge into the same shape in any order, so chunks can be read side by side.

use std::{cmp::Reverse, collections::HashMap, mem};

use crate::{
    dataset::number::Number,
    documents::{ColumnType, DatasetSchema},
};

/// A longer key is taken for data.
const MAX_NAME_BYTES: usize = 1024;

#[derive(Default)]
pub(super) enum Shape {
    #[default]
    Null,
    Boolean,
    String,
    Number(Numbers),
    List(Box<Shape>),
    Struct(Box<Struct>),
    /// Objects whose keys are data, with the shape of all their values.
    Map(Box<Shape>),
    /// Values of several kinds, or of one kind that lies too deep.
    Json(Kinds),
}

/// A set of JSON's kinds of value.
#[derive(Clone, Copy)]
pub(super) struct Kinds(u8);

impl Kinds {
    pub(super) const BOOLEAN: Self = Self(1);
    pub(super) const NUMBER: Self = Self(2);
    pub(super) const STRING: Self = Self(4);
    pub(super) const ARRAY: Self = Self(8);
    pub(super) const OBJECT: Self = Self(16);

    pub(super) fn names(self) -> Vec<&'static str> {
        let names = ["booleans", "numbers", "strings", "arrays", "objects"].into_iter().zip(0..);
        names.filter(|(_, bit)| self.0 >> bit & 1 == 1).map(|(name, _)| name).collect()
    }
}

#[derive(Default)]
pub(super) struct Struct {
    pub(super) fields: HashMap<Box<str>, Field, foldhash::fast::RandomState>,
    /// How many objects there were, and how many members they had together.
    pub(super) objects: u64,
    pub(super) members: u64,
    /// How many fields were found in and below it since it was last narrowed.
    pub(super) growth: usize,
}

pub(super) struct Field {
    /// The row and the byte at which it first appeared.
    pub(super) first: (u64, usize),
    pub(super) shape: Shape,
}

impl Struct {
    pub(super) fn has_room_for(&self, name: &str) -> bool {
        self.fields.len() < DatasetSchema::MAX_LEAVES && name.len() <= MAX_NAME_BYTES
    }

    /// Its keys look like data if there are many, and each object has few of them. With only one
    /// field it has no rank, since a map would save nothing.
    fn rank(&self) -> Option<Rank> {
        let variety =
            (2 * self.fields.len() as u64).saturating_sub(self.members / self.objects.max(1));
        let first = self.fields.values().map(|field| field.first).min()?;
        (self.fields.len() > 1).then_some((variety, Reverse(first)))
    }
}

/// How soon a struct becomes a map. No two have the same, since no two began at the same place.
type Rank = (u64, Reverse<(u64, usize)>);

impl Shape {
    fn kinds(&self) -> Kinds {
        match self {
            Self::Null => Kinds(0),
            Self::Boolean => Kinds::BOOLEAN,
            Self::String => Kinds::STRING,
            Self::Number(_) => Kinds::NUMBER,
            Self::List(_) => Kinds::ARRAY,
            Self::Struct(_) | Self::Map(_) => Kinds::OBJECT,
            Self::Json(kinds) => *kinds,
        }
    }

    pub(super) fn merge(&mut self, other: Self) {
        match (&mut *self, other) {
            (_, Self::Null) | (Self::Boolean, Self::Boolean) | (Self::String, Self::String) => {}
            (Self::Null, other) => *self = other,
            (Self::Number(ours), Self::Number(theirs)) => ours.merge(theirs),
            (Self::List(ours), Self::List(theirs)) | (Self::Map(ours), Self::Map(theirs)) => {
                ours.merge(*theirs);
            }
            (Self::Map(values), Self::Struct(theirs)) => {
                theirs.fields.into_values().for_each(|field| values.merge(field.shape));
            }
            (Self::Struct(_), other @ Self::Map(_)) => {
                let ours = mem::replace(self, other);
                self.merge(ours);
            }
            (Self::Struct(ours), Self::Struct(theirs)) => {
                ours.objects += theirs.objects;
                ours.members += theirs.members;
                for (name, theirs) in theirs.fields {
                    let new = Field { first: theirs.first, shape: Self::Null };
                    let field = ours.fields.entry(name).or_insert(new);
                    field.first = field.first.min(theirs.first);
                    field.shape.merge(theirs.shape);
                }
                if ours.fields.len() > DatasetSchema::MAX_LEAVES {
                    self.turn_into_map();
                }
            }
            (_, other) => *self = Self::Json(Kinds(self.kinds().0 | other.kinds().0)),
        }
    }

    pub(super) fn turn_into_map(&mut self) {
        self.merge(Self::Map(Box::default()));
    }

    /// Turns structs into maps until this shape takes at most so many columns. Those whose keys
    /// look most like data go first. A row stays a struct, since its keys are the columns.
    pub(super) fn narrow(&mut self, columns: usize, is_row: bool) {
        loop {
            let mut candidates = Vec::new();
            let mut leaves = self.survey(is_row, &mut candidates);
            if leaves <= columns {
                return;
            }
            // The savings are the most that could come of it, so no struct is turned needlessly.
            candidates.sort_unstable();
            let is_enough = |(_, saving): &&(Rank, usize)| {
                leaves = leaves.saturating_sub(*saving);
                leaves <= columns
            };
            let lowest = candidates.iter().rev().find(is_enough).or(candidates.first());
            let Some(&(lowest, _)) = lowest else { return };
            self.turn_from(lowest, is_row);
        }
    }

    /// Lists each struct that could become a map, with the columns that this might save. Gives how
    /// many columns there are.
    fn survey(&self, is_row: bool, candidates: &mut Vec<(Rank, usize)>) -> usize {
        match self {
            Self::List(inner) | Self::Map(inner) => inner.survey(false, candidates),
            Self::Struct(it) => {
                let each = it.fields.values().map(|field| field.shape.survey(false, candidates));
                let (all, most) = each.fold((0, 1), |(all, most), one| (all + one, most.max(one)));
                candidates.extend(it.rank().filter(|_| !is_row).map(|rank| (rank, all - most)));
                all.max(1)
            }
            _ => 1,
        }
    }

    /// Turns the outermost structs of at least this rank into maps.
    fn turn_from(&mut self, lowest: Rank, is_row: bool) {
        match self {
            Self::Struct(it) if !is_row && it.rank() >= Some(lowest) => self.turn_into_map(),
            Self::Struct(it) => {
                it.fields.values_mut().for_each(|field| field.shape.turn_from(lowest, false));
            }
            Self::List(inner) | Self::Map(inner) => inner.turn_from(lowest, false),
            _ => {}
        }
    }
}

/// Which types hold every number so far.
#[derive(Clone, Copy)]
pub(super) struct Numbers {
    are_integers: bool,
    fit_int64: bool,
    fit_uint64: bool,
    fit_float64: bool,
    /// The most digits before the decimal point, and after it.
    whole: i64,
    scale: i64,
}

impl Default for Numbers {
    fn default() -> Self {
        Self {
            are_integers: true,
            fit_int64: true,
            fit_uint64: true,
            fit_float64: true,
            whole: 0,
            scale: 0,
        }
    }
}

impl Numbers {
    pub(super) fn add(&mut self, number: Number) {
        const SHORT: usize = 15;
        let (is_integer, is_negative) = (number.is_integer(), number.0.starts_with(b"-"));
        self.fit_uint64 &= !is_negative;
        if is_integer && number.0.len() <= SHORT {
            self.whole = self.whole.max(number.0.len() as i64 - i64::from(is_negative));
            return;
        }
        self.are_integers &= is_integer;
        self.fit_int64 = self.fit_int64 && number.integer::<i64>().is_some();
        self.fit_uint64 = self.fit_uint64 && number.integer::<u64>().is_some();
        self.fit_float64 = self.fit_float64 && number.is_held_by(number.nearest_double());
        // A decimal has no NaN, no infinity, and no sign on zero.
        match number.digits().map(|it| it.powers()).filter(|it| !(it.is_empty() && is_negative)) {
            Some(powers) => {
                self.whole = self.whole.max(powers.end() + 1);
                self.scale = self.scale.max(-powers.start());
            }
            None => self.whole = self.whole.max(i32::MAX.into()),
        }
    }

    fn merge(&mut self, other: Self) {
        self.are_integers &= other.are_integers;
        self.fit_int64 &= other.fit_int64;
        self.fit_uint64 &= other.fit_uint64;
        self.fit_float64 &= other.fit_float64;
        self.whole = self.whole.max(other.whole);
        self.scale = self.scale.max(other.scale);
    }

    /// The narrowest type that holds them, and why a more usual one does not.
    pub(super) fn into_type(self) -> (ColumnType, Option<&'static str>) {
        let precision = DatasetSchema::MAX_PRECISION;
        let decimal = (self.whole + self.scale <= precision.into())
            .then_some(ColumnType::Decimal { precision, scale: self.scale as u8 });
        match (self.are_integers, decimal) {
            (true, _) if self.fit_int64 => (ColumnType::Int64, None),
            (true, _) if self.fit_uint64 => {
                (ColumnType::Uint64, Some("it has integers that are too large for an int64"))
            }
            (true, Some(decimal)) => (decimal, Some("it has integers of more than 64 bits")),
            (true, None) => (ColumnType::Json, Some("it has integers of more than 38 digits")),
            (false, _) if self.fit_float64 => (ColumnType::Float64, None),
            (false, Some(decimal)) => (decimal, Some("a float64 would round some of its numbers")),
            (false, None) => {
                (ColumnType::Json, Some("neither a float64 nor a decimal holds all of its numbers"))
            }
        }
    }
}
