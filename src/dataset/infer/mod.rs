//! Derives a schema from every row, so that no later row can fail to fit it.
//!
//! Each field gets the narrowest type that loses nothing. A string stays a string even if it looks
//! like a date, since a guess could alter text.

mod read;
mod shape;

use std::{fmt, io::Read};

use serde::Serialize;

use self::shape::Shape;
use super::{
    CHUNKS_IN_FLIGHT, Options,
    error::{DatasetError, Field},
    lines::{self, Chunk},
};
use crate::{
    documents::{Column, ColumnType, DatasetSchema},
    error::{Context, Result},
};

/// With so many fields in memory, structs turn into maps without waiting for the last row.
const MAX_FIELDS: usize = 100_000;
/// The name of the only column, where each row is its value.
const ROW: &str = "row";

#[derive(Default)]
pub(super) struct Inference {
    rows: u64,
    shape: Shape,
}

pub(crate) struct Inferred {
    pub(crate) schema: DatasetSchema,
    pub(crate) fallbacks: Vec<Fallback>,
}

/// A field that needs another type than its kind of JSON value usually gets.
#[derive(Serialize)]
pub(crate) struct Fallback {
    /// Such as `authors[].name`. The values of a map are `*`.
    field: String,
    #[serde(rename = "type")]
    kind: &'static str,
    reason: String,
}

impl fmt::Display for Fallback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` gets the type {}, since {}", self.field, self.kind, self.reason)
    }
}

impl Inference {
    pub(super) fn read(&mut self, jsonl: impl Read + Send, options: &Options) -> Result<()> {
        let before = self.rows;
        let survey = |chunk: Chunk| Ok((read::shape_of(&chunk, before)?, chunk.rows().len()));
        lines::read(jsonl, options, |chunks| {
            std::thread::scope(|scope| {
                for found in
                    options.stage(CHUNKS_IN_FLIGHT).map(scope, chunks, Chunk::weight, survey)
                {
                    let (shape, rows) = found?;
                    self.rows += rows as u64;
                    self.shape.merge(shape);
                    self.shape.narrow(MAX_FIELDS, true);
                }
                Ok(())
            })
        })
    }

    pub(super) fn finish(mut self) -> Result<Inferred> {
        self.shape.narrow(DatasetSchema::MAX_LEAVES, true);
        let (mut fallbacks, path) = (Fallbacks::default(), Field::default());
        let schema = match self.shape {
            Shape::Null => return Err(DatasetError::NothingToInfer.into()),
            Shape::Struct(row) if !row.fields.is_empty() => {
                DatasetSchema::new(fallbacks.columns(*row, &path, 0))
            }
            whole => {
                let kind = fallbacks.kind(whole, &path.member(ROW), 0);
                fallbacks.0[0].reason += ", so this one column holds each row whole";
                DatasetSchema::wrapping(Column { name: ROW.to_owned(), kind })
            }
        };
        Ok(Inferred { schema: schema.about("the inferred schema")?, fallbacks: fallbacks.0 })
    }
}

/// Turns shapes into types, and notes the unusual ones.
#[derive(Default)]
struct Fallbacks(Vec<Fallback>);

impl Fallbacks {
    /// In the order of their first appearance.
    fn columns(&mut self, object: shape::Struct, path: &Field, depth: usize) -> Vec<Column> {
        let mut fields = Vec::from_iter(object.fields);
        fields.sort_by_key(|(_, field)| field.first);
        let column = |(name, field): (Box<str>, shape::Field)| Column {
            kind: self.kind(field.shape, &path.member(&name), depth),
            name: name.into(),
        };
        fields.into_iter().map(column).collect()
    }

    /// `depth` lists, structs and maps lie around it.
    fn kind(&mut self, shape: Shape, path: &Field, depth: usize) -> ColumnType {
        let mut note = |kind: ColumnType, reason: &str| {
            let (field, reason) = (path.to_string(), reason.to_owned());
            self.0.push(Fallback { field, kind: kind.name(), reason });
            kind
        };
        match shape {
            Shape::Null | Shape::String => ColumnType::String,
            Shape::Boolean => ColumnType::Boolean,
            Shape::Number(numbers) => match numbers.into_type() {
                (kind, Some(reason)) => note(kind, reason),
                (kind, None) => kind,
            },
            Shape::Json(kinds) if kinds.names().len() > 1 => {
                let mut names = kinds.names();
                let last = names.pop().unwrap_or_default();
                note(ColumnType::Json, &format!("it mixes {} and {last}", names.join(", ")))
            }
            Shape::Struct(object) if object.fields.is_empty() => {
                note(ColumnType::Json, "it is always an empty object")
            }
            Shape::List(item) if depth < DatasetSchema::MAX_DEPTH => {
                ColumnType::List(self.kind(*item, &path.item(), depth + 1).into())
            }
            Shape::Struct(object) if depth < DatasetSchema::MAX_DEPTH => {
                ColumnType::Struct(self.columns(*object, path, depth + 1))
            }
            Shape::Map(value) if depth < DatasetSchema::MAX_DEPTH => {
                note(ColumnType::Map(ColumnType::Json.into()), "its keys do not fit in columns");
                ColumnType::Map(self.kind(*value, &path.member("*"), depth + 1).into())
            }
            _ => note(ColumnType::Json, "a schema nests at most 16 levels deep"),
        }
    }
}
