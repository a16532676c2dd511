//! The general path: `serde_json` reads each row straight into its columns, of any type.

use std::{collections::HashMap, fmt, sync::Arc};

use arrow_array::{
    ArrayRef, ListArray, StringArray, StructArray,
    builder::{
        BooleanBuilder, Date32Builder, Float64Builder, Int64Builder, TimestampMicrosecondBuilder,
    },
};
use arrow_buffer::{NullBufferBuilder, OffsetBuffer};
use arrow_schema::{DataType, Field, Fields, TimeUnit};
use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use super::{
    Options,
    batch::{Batch, Texts, Values},
    error::{Problem, excerpt},
    integers,
    lines::Chunk,
    time,
};
use crate::{
    documents::{Column, ColumnType},
    error::Result,
};

/// What any value takes in memory, besides its text.
const SLOT: usize = 8;

pub(super) fn parse(chunk: &Chunk, options: &Options) -> Result<Batch> {
    let mut root = Members::new("", options.schema.columns());
    let mut typed_bytes = Vec::new();
    // Short items such as `{}` can swell a thousandfold in their columns.
    let limit = options.row_limit().max(Options::DEFAULT_MAX_ROW_BYTES as usize) / 2 * 3;
    for (position, json) in chunk.rows() {
        let mut row = Row { json, rounded: None, bytes: 0, limit, problem: None };
        let mut parser = serde_json::Deserializer::from_slice(json);
        let read = parser.deserialize_map(Object(&mut root, &mut row)).and_then(|()| parser.end());
        if let Err(error) = read {
            return Err(row.problem.unwrap_or_else(|| Problem::of_json(json, &error)).at(position));
        }
        // Columns of strings are weighed later, when it is known which of their texts repeat.
        let texts = root.builders.iter().filter_map(|builder| match &builder.values {
            Typed::String(texts) => Some(SLOT + texts.get(builder.len - 1).map_or(0, <[u8]>::len)),
            _ => None,
        });
        typed_bytes.push(row.bytes - texts.sum::<usize>());
    }
    let values = |builder: Builder| match builder.values {
        Typed::String(texts) => Values::Text(texts),
        _ => Values::Typed(builder.finish()),
    };
    Ok(Batch { columns: root.builders.into_iter().map(values).collect(), typed_bytes })
}

pub(super) fn arrow_fields(columns: &[Column]) -> Fields {
    columns.iter().map(|column| arrow_field(&column.name, &column.kind)).collect()
}

fn arrow_field(name: &str, kind: &ColumnType) -> Arc<Field> {
    let kind = match kind {
        ColumnType::String => DataType::Utf8,
        ColumnType::Int64 => DataType::Int64,
        ColumnType::Float64 => DataType::Float64,
        ColumnType::Boolean => DataType::Boolean,
        ColumnType::Date => DataType::Date32,
        ColumnType::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, Some(UTC.into())),
        ColumnType::List(item) => DataType::List(arrow_field(ITEM, item)),
        ColumnType::Struct(fields) => DataType::Struct(arrow_fields(fields)),
    };
    Arc::new(Field::new(name, kind, true))
}

const UTC: &str = "UTC";
/// The name that Parquet prescribes for the items of a list.
const ITEM: &str = "element";

/// What is known of the row that is being read.
struct Row<'j> {
    json: &'j [u8],
    /// Its integers that a double would round, by that double's bits. Few rows need them found.
    rounded: Option<HashMap<u64, &'j str>>,
    bytes: usize,
    limit: usize,
    /// A serde error holds only text, so the cause waits here.
    problem: Option<Problem>,
}

impl<'j> Row<'j> {
    /// The integer that this double stands for, if it is not equal to it.
    fn rounded_to(&mut self, number: f64) -> Option<&'j str> {
        if !integers::is_beyond_64_bits(number) {
            return None;
        }
        let find = || integers::rounded(self.json).map(|(text, it)| (it.to_bits(), text)).collect();
        self.rounded.get_or_insert_with(find).get(&number.to_bits()).copied()
    }
    fn fail<T, E: de::Error>(&mut self, problem: Problem) -> Result<T, E> {
        self.problem = Some(problem);
        Err(E::custom("refused"))
    }
}

struct Builder<'s> {
    /// Such as `authors[].name`.
    path: String,
    values: Typed<'s>,
    len: usize,
}

enum Typed<'s> {
    String(Texts),
    Int64(Int64Builder),
    Float64(Float64Builder),
    Boolean(BooleanBuilder),
    Date(Date32Builder),
    Timestamp(TimestampMicrosecondBuilder),
    List {
        kind: &'s ColumnType,
        items: Box<Builder<'s>>,
        lengths: Vec<usize>,
        valid: NullBufferBuilder,
    },
    Struct(Members<'s>, NullBufferBuilder),
}

struct Members<'s> {
    /// What the path of each starts with.
    prefix: String,
    columns: &'s [Column],
    by_name: HashMap<&'s str, usize, foldhash::fast::RandomState>,
    builders: Vec<Builder<'s>>,
    len: usize,
}

impl<'s> Members<'s> {
    fn new(prefix: &str, columns: &'s [Column]) -> Self {
        let builder =
            |column: &'s Column| Builder::new(format!("{prefix}{}", column.name), &column.kind);
        Self {
            prefix: prefix.to_owned(),
            columns,
            by_name: columns.iter().map(|column| column.name.as_str()).zip(0..).collect(),
            builders: columns.iter().map(builder).collect(),
            len: 0,
        }
    }

    /// Ends an object, in which whatever was left out is null.
    fn end(&mut self, row: &mut Row) {
        self.builders.iter_mut().filter(|it| it.len == self.len).for_each(|it| it.push_null(row));
        self.len += 1;
    }
}

impl<'s> Builder<'s> {
    fn new(path: String, kind: &'s ColumnType) -> Self {
        let valid = NullBufferBuilder::new(0);
        let values = match kind {
            ColumnType::String => Typed::String(Texts::default()),
            ColumnType::Int64 => Typed::Int64(Int64Builder::with_capacity(0)),
            ColumnType::Float64 => Typed::Float64(Float64Builder::with_capacity(0)),
            ColumnType::Boolean => Typed::Boolean(BooleanBuilder::with_capacity(0)),
            ColumnType::Date => Typed::Date(Date32Builder::with_capacity(0)),
            ColumnType::Timestamp => {
                Typed::Timestamp(TimestampMicrosecondBuilder::with_capacity(0).with_timezone(UTC))
            }
            ColumnType::List(kind) => {
                let items = Box::new(Self::new(format!("{path}[]"), kind));
                Typed::List { kind, items, lengths: Vec::new(), valid }
            }
            ColumnType::Struct(fields) => {
                Typed::Struct(Members::new(&format!("{path}."), fields), valid)
            }
        };
        Self { path, values, len: 0 }
    }

    fn push_null(&mut self, row: &mut Row) {
        self.len += 1;
        row.bytes += SLOT;
        match &mut self.values {
            Typed::String(texts) => texts.push_null(),
            Typed::Int64(values) => values.append_null(),
            Typed::Float64(values) => values.append_null(),
            Typed::Boolean(values) => values.append_null(),
            Typed::Date(values) => values.append_null(),
            Typed::Timestamp(values) => values.append_null(),
            Typed::List { lengths, valid, .. } => {
                lengths.push(0);
                valid.append_null();
            }
            Typed::Struct(members, valid) => {
                members.end(row);
                valid.append_null();
            }
        }
    }

    fn finish(self) -> ArrayRef {
        match self.values {
            Typed::String(texts) => {
                let text =
                    |row| texts.get(row).map(|bytes| str::from_utf8(bytes).expect("it was a str"));
                Arc::new((0..self.len).map(text).collect::<StringArray>())
            }
            Typed::Int64(mut values) => Arc::new(values.finish()),
            Typed::Float64(mut values) => Arc::new(values.finish()),
            Typed::Boolean(mut values) => Arc::new(values.finish()),
            Typed::Date(mut values) => Arc::new(values.finish()),
            Typed::Timestamp(mut values) => Arc::new(values.finish()),
            Typed::List { kind, items, lengths, mut valid } => {
                let offsets = OffsetBuffer::from_lengths(lengths);
                Arc::new(ListArray::new(
                    arrow_field(ITEM, kind),
                    offsets,
                    items.finish(),
                    valid.finish(),
                ))
            }
            Typed::Struct(Members { columns, builders, .. }, mut valid) => {
                let arrays = builders.into_iter().map(Self::finish).collect();
                Arc::new(StructArray::new(arrow_fields(columns), arrays, valid.finish()))
            }
        }
    }
}

/// Reads an object into its members' columns.
struct Object<'a, 's, 'j>(&'a mut Members<'s>, &'a mut Row<'j>);

impl<'de> Visitor<'de> for Object<'_, '_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<(), A::Error> {
        let Self(members, row) = self;
        while let Some(key) = access.next_key::<String>()? {
            let Some(&index) = members.by_name.get(key.as_str()) else {
                return row.fail(Problem::Unknown(format!("{}{key:.200}", members.prefix)));
            };
            let builder = &mut members.builders[index];
            if builder.len > members.len {
                return row.fail(Problem::Repeated(builder.path.clone()));
            }
            access.next_value_seed(Value(builder, row))?;
        }
        members.end(row);
        Ok(())
    }
}

/// Reads one value into its column.
struct Value<'a, 's, 'j>(&'a mut Builder<'s>, &'a mut Row<'j>);

impl Value<'_, '_, '_> {
    /// Counts the value if `push` could store it.
    fn store<E: de::Error>(
        self,
        push: impl FnOnce(&mut Typed) -> Option<()>,
        found: impl FnOnce() -> String,
    ) -> Result<(), E> {
        match push(&mut self.0.values) {
            Some(()) => self.count(),
            None => self.refuse(found()),
        }
    }

    fn count<E: de::Error>(self) -> Result<(), E> {
        self.0.len += 1;
        self.1.bytes += SLOT;
        Ok(())
    }

    fn refuse<E: de::Error>(self, found: String) -> Result<(), E> {
        let expected = match self.0.values {
            Typed::String(_) => "a string",
            Typed::Int64(_) => "an integer of 64 bits",
            Typed::Float64(_) => "a number that a float64 holds without rounding",
            Typed::Boolean(_) => "true or false",
            Typed::Date(_) => "a date such as 2026-08-22",
            Typed::Timestamp(_) => {
                "a time such as 2026-08-22T06:30:00Z, with an offset and in whole microseconds"
            }
            Typed::List { .. } => "an array",
            Typed::Struct(..) => "an object",
        };
        self.1.fail(Problem::WrongType { field: self.0.path.clone(), expected, found })
    }

    fn integer<E: de::Error>(self, number: i128) -> Result<(), E> {
        let push = |values: &mut Typed| match values {
            Typed::Int64(values) => number.try_into().ok().map(|it| values.append_value(it)),
            Typed::Float64(values) => {
                (number as f64 as i128 == number).then(|| values.append_value(number as f64))
            }
            _ => None,
        };
        self.store(push, || format!("the number {number}"))
    }
}

impl<'de> DeserializeSeed<'de> for Value<'_, '_, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<(), D::Error> {
        parser.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Value<'_, '_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        self.0.push_null(self.1);
        Ok(())
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<(), E> {
        let Typed::Boolean(values) = &mut self.0.values else {
            return self.refuse(value.to_string());
        };
        values.append_value(value);
        self.count()
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<(), E> {
        self.integer(number.into())
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<(), E> {
        self.integer(number.into())
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<(), E> {
        if let Some(integer) = self.1.rounded_to(number) {
            return self.refuse(format!("the number {integer:.60}"));
        }
        let Typed::Float64(values) = &mut self.0.values else {
            return self.refuse(format!("the number {number:?}"));
        };
        values.append_value(number);
        self.count()
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<(), E> {
        self.1.bytes += text.len();
        let push = |values: &mut Typed| match values {
            Typed::String(texts) => {
                texts.bytes.extend_from_slice(text.as_bytes());
                texts.end_text();
                Some(())
            }
            Typed::Date(values) => time::days(text).map(|it| values.append_value(it)),
            Typed::Timestamp(values) => time::microseconds(text).map(|it| values.append_value(it)),
            _ => None,
        };
        self.store(push, || format!("the string {}", excerpt(text)))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<(), A::Error> {
        let Typed::List { items, lengths, valid, .. } = &mut self.0.values else {
            return self.refuse("an array".to_owned());
        };
        let before = items.len;
        while access.next_element_seed(Value(items, self.1))?.is_some() {
            if self.1.bytes > self.1.limit {
                return self.1.fail(Problem::TooManyValues(self.1.limit));
            }
        }
        lengths.push(items.len - before);
        valid.append_non_null();
        self.count()
    }

    fn visit_map<A: MapAccess<'de>>(self, access: A) -> Result<(), A::Error> {
        let Typed::Struct(members, valid) = &mut self.0.values else {
            return self.refuse("an object".to_owned());
        };
        Object(members, self.1).visit_map(access)?;
        valid.append_non_null();
        self.count()
    }
}
