//! Derives a schema from every row, so that no later row can fail to fit it.
//!
//! A string stays a string even if it looks like a date, since a guess could alter text.

use std::{fmt, io::Read};

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use super::{
    Options,
    error::{DatasetError, Problem},
    lines,
};
use crate::{
    documents::{Column, ColumnType, DatasetSchema},
    error::{Context, Result},
};

/// What the values of one field have been so far.
#[derive(Default)]
enum Shape {
    #[default]
    Null,
    String,
    Integer,
    Float,
    Boolean,
    List(Box<Shape>),
    /// In the order of their first appearance.
    Struct(Vec<(String, Shape)>),
}

pub(super) struct Inference {
    root: Shape,
    found: Found,
}

#[derive(Default)]
struct Found {
    fields: usize,
    problem: Option<Problem>,
}

impl Inference {
    pub(super) fn new() -> Self {
        Self { root: Shape::Struct(Vec::new()), found: Found::default() }
    }

    pub(super) fn read(&mut self, jsonl: impl Read + Send, options: &Options) -> Result<()> {
        lines::read(jsonl, options, |mut chunks| {
            chunks.try_for_each(|chunk| {
                chunk?
                    .rows()
                    .try_for_each(|(position, json)| self.row(json).map_err(|it| it.at(position)))
            })
        })
    }

    fn row(&mut self, json: &[u8]) -> Result<(), Problem> {
        let mut parser = serde_json::Deserializer::from_slice(json);
        let seed = Seed { shape: &mut self.root, found: &mut self.found, name: "", depth: 0 };
        let read = parser.deserialize_map(seed).and_then(|()| parser.end());
        read.map_err(|error| {
            self.found.problem.take().unwrap_or_else(|| Problem::of_json(json, &error))
        })
    }

    pub(super) fn finish(self) -> Result<DatasetSchema> {
        match self.root.into_type() {
            ColumnType::Struct(columns) if !columns.is_empty() => {
                DatasetSchema::new(columns).about("the inferred schema")
            }
            _ => Err(DatasetError::NothingToInfer.into()),
        }
    }
}

impl Shape {
    fn into_type(self) -> ColumnType {
        let column = |(name, shape): (String, Self)| Column { name, kind: shape.into_type() };
        match self {
            Self::Null | Self::String => ColumnType::String,
            Self::Integer => ColumnType::Int64,
            Self::Float => ColumnType::Float64,
            Self::Boolean => ColumnType::Boolean,
            Self::List(item) => ColumnType::List(Box::new(item.into_type())),
            Self::Struct(fields) => ColumnType::Struct(fields.into_iter().map(column).collect()),
        }
    }

    fn describe(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::String => "a string",
            Self::Integer | Self::Float => "a number",
            Self::Boolean => "a boolean",
            Self::List(_) => "an array",
            Self::Struct(_) => "an object",
        }
    }
}

struct Seed<'a> {
    shape: &'a mut Shape,
    found: &'a mut Found,
    name: &'a str,
    depth: usize,
}

impl Found {
    fn fail<T, E: de::Error>(&mut self, problem: Problem) -> Result<T, E> {
        self.problem = Some(problem);
        Err(E::custom("refused"))
    }
}

impl Seed<'_> {
    fn see<E: de::Error>(&mut self, seen: Shape) -> Result<(), E> {
        match (&*self.shape, &seen) {
            _ if self.depth > DatasetSchema::MAX_DEPTH + 1 => {
                return self.found.fail(Problem::TooComplex(self.name.to_owned()));
            }
            (Shape::Null, _) | (Shape::Integer, Shape::Float) => *self.shape = seen,
            (earlier, _) if earlier.describe() == seen.describe() => {}
            (earlier, _) => {
                let (earlier, found) = (earlier.describe(), seen.describe());
                return self.found.fail(Problem::Mixed {
                    field: self.name.to_owned(),
                    earlier,
                    found,
                });
            }
        }
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Seed<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<(), D::Error> {
        parser.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Seed<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_bool<E: de::Error>(mut self, _: bool) -> Result<(), E> {
        self.see(Shape::Boolean)
    }

    fn visit_i64<E: de::Error>(mut self, _: i64) -> Result<(), E> {
        self.see(Shape::Integer)
    }

    fn visit_u64<E: de::Error>(mut self, _: u64) -> Result<(), E> {
        self.see(Shape::Integer)
    }

    fn visit_f64<E: de::Error>(mut self, _: f64) -> Result<(), E> {
        self.see(Shape::Float)
    }

    fn visit_str<E: de::Error>(mut self, _: &str) -> Result<(), E> {
        self.see(Shape::String)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut access: A) -> Result<(), A::Error> {
        self.see(Shape::List(Box::default()))?;
        let Self { shape: Shape::List(shape), found, name, depth } = self else {
            unreachable!("it was just seen")
        };
        while access.next_element_seed(Seed { shape, found, name, depth: depth + 1 })?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut access: A) -> Result<(), A::Error> {
        self.see(Shape::Struct(Vec::new()))?;
        let Self { shape: Shape::Struct(fields), found, depth, .. } = self else {
            unreachable!("it was just seen")
        };
        let mut expected = 0;
        while let Some(key) = access.next_key::<String>()? {
            let known =
                (expected..fields.len()).chain(0..expected).find(|&index| fields[index].0 == key);
            let index = known.unwrap_or(fields.len());
            if known.is_none() {
                // Structs count here and not in a schema, whose own limit is checked at the end.
                found.fields += 1;
                if found.fields > 2 * DatasetSchema::MAX_LEAVES {
                    return found.fail(Problem::TooComplex(key));
                }
                fields.push((key, Shape::Null));
            }
            let (name, shape) = &mut fields[index];
            access.next_value_seed(Seed { shape, found, name, depth: depth + 1 })?;
            expected = index + 1;
        }
        Ok(())
    }
}
