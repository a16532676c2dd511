//! Compares JSONL with Parquet, value by value. It shares no parser or encoder with conversion:
//! `serde_json` reads one side, and the `parquet` crate the other.

use std::{fs::File, io::Read, path::Path, sync::Arc};

use arrow_array::{
    Array, ArrayRef, StructArray, cast::AsArray, downcast_integer_array, types as arrow,
};
use arrow_schema::{DataType, FieldRef, Schema, TimeUnit};
use parquet::{
    arrow::arrow_reader::{
        ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
    },
    errors::ParquetError,
};
use serde_json::{Map, Value};

use super::{
    CHUNKS_IN_FLIGHT, Options,
    error::{DatasetError, Position, Problem, excerpt},
    integers,
    lines::{self, Chunk},
    time,
};
use crate::{documents::json, error::Result};

const BATCH_ROWS: usize = 256;

pub(super) fn compare(jsonl: impl Read + Send, parquet: &Path, options: &Options) -> Result<u64> {
    let unreadable = |error: ParquetError| {
        DatasetError::NotParquet(parquet.display().to_string(), error.to_string())
    };
    let file = fs_err::File::open(parquet)?.into_file();
    let mut stored = stored_rows(&file).map_err(unreadable)?.map(|row| row.map_err(unreadable));
    let mut last = Position { row: 0, line: 0 };
    lines::read(jsonl, options, |chunks| {
        std::thread::scope(|scope| {
            for rows in options.stage(CHUNKS_IN_FLIGHT).map(scope, chunks, Chunk::weight, parse) {
                for (position, row) in rows? {
                    let difference = match stored.next().transpose()? {
                        Some((batch, index)) => differs_as_object("", &row?, &batch, index),
                        None => {
                            row.map(|_| Some("the Parquet file ends before this row".to_owned()))?
                        }
                    };
                    if let Some(difference) = difference {
                        return Err(DatasetError::Differs(position, difference).into());
                    }
                    last = position;
                }
            }
            Ok(())
        })
    })?;
    if stored.next().transpose()?.is_some() {
        let next = Position { row: last.row + 1, line: last.row + 1 };
        return Err(DatasetError::Differs(next, "the JSONL ends before this row".to_owned()).into());
    }
    Ok(last.row)
}

type Object = Map<String, Value>;

fn parse(chunk: Chunk) -> Result<Vec<(Position, Result<Object>)>> {
    let object =
        |row: &[u8]| match json::strict(row, json::Numbers::Any) {
            Ok(Value::Object(object)) => Ok(object),
            Ok(_) => Err(Problem::of_start(row)
                .unwrap_or(Problem::Syntax(1, "expected an object".to_owned()))),
            Err(error) => Err(Problem::of_json(row, &error)),
        };
    let exact = |position: Position, row| {
        let object = object(row).map_err(|problem| problem.at(position))?;
        let is_suspect = object.values().any(has_huge_number);
        match is_suspect.then(|| integers::rounded(row).next()).flatten() {
            Some((integer, _)) => {
                let difference = format!(
                    "the JSONL has the number {integer:.60}, which no column of integers or of doubles holds"
                );
                Err(DatasetError::Differs(position, difference).into())
            }
            None => Ok(object),
        }
    };
    Ok(chunk.rows().map(|(position, row)| (position, exact(position, row))).collect())
}

fn has_huge_number(value: &Value) -> bool {
    match value {
        Value::Number(number) => number.as_f64().is_some_and(integers::is_beyond_64_bits),
        Value::Array(items) => items.iter().any(has_huge_number),
        Value::Object(members) => members.values().any(has_huge_number),
        _ => false,
    }
}

type StoredRow = Result<(Arc<StructArray>, usize), ParquetError>;

/// Each row as a batch and a place in it. No batch spans row groups, or copies a text.
fn stored_rows(file: &File) -> Result<impl Iterator<Item = StoredRow>, ParquetError> {
    let plain =
        ArrowReaderMetadata::load(file, ArrowReaderOptions::new().with_skip_arrow_metadata(true))?;
    let views = Schema::new(Vec::from_iter(plain.schema().fields().iter().map(with_views)));
    let options = ArrowReaderOptions::new().with_schema(Arc::new(views));
    let metadata = ArrowReaderMetadata::try_new(plain.metadata().clone(), options)?;
    let group = move |index| {
        let builder =
            ParquetRecordBatchReaderBuilder::new_with_metadata(file.try_clone()?, metadata.clone());
        builder.with_row_groups(vec![index]).with_batch_size(BATCH_ROWS).build()
    };
    let batches = flatten((0..plain.metadata().num_row_groups()).map(group));
    Ok(flatten(batches.map(|batch| {
        let batch = Arc::new(StructArray::from(batch??));
        Ok((0..batch.len()).map(move |index| (batch.clone(), index)))
    })))
}

fn flatten<I: Iterator, E>(
    results: impl Iterator<Item = Result<I, E>>,
) -> impl Iterator<Item = Result<I::Item, E>> {
    results.flat_map(|result| {
        let (items, error) =
            result.map_or_else(|error| (None, Some(error)), |items| (Some(items), None));
        items.into_iter().flatten().map(Ok).chain(error.map(Err))
    })
}

fn with_views(field: &FieldRef) -> FieldRef {
    Arc::new(field.as_ref().clone().with_data_type(match field.data_type() {
        DataType::Utf8 => DataType::Utf8View,
        DataType::List(item) => DataType::List(with_views(item)),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(with_views).collect()),
        other => other.clone(),
    }))
}

/// A value of the Parquet file.
enum Cell<'a> {
    Null,
    Text(&'a str),
    Boolean(bool),
    Integer(i128),
    Float(f64),
    Days(i32),
    Nanoseconds(i128),
    List(ArrayRef),
    Struct(&'a StructArray),
    Other(&'a DataType),
}

impl<'a> Cell<'a> {
    fn at(array: &'a dyn Array, index: usize) -> Self {
        if array.is_null(index) {
            return Self::Null;
        }
        let time = |ticks: i64, scale: i128| Self::Nanoseconds(i128::from(ticks) * scale);
        downcast_integer_array!(
            array => Self::Integer(array.value(index).into()),
            DataType::Null => Self::Null,
            DataType::Utf8View => Self::Text(array.as_string_view().value(index)),
            DataType::Boolean => Self::Boolean(array.as_boolean().value(index)),
            DataType::Float32 => Self::Float(array.as_primitive::<arrow::Float32Type>().value(index).into()),
            DataType::Float64 => Self::Float(array.as_primitive::<arrow::Float64Type>().value(index)),
            DataType::Date32 => Self::Days(array.as_primitive::<arrow::Date32Type>().value(index)),
            DataType::Timestamp(TimeUnit::Millisecond, _) => {
                time(array.as_primitive::<arrow::TimestampMillisecondType>().value(index), 1_000_000)
            }
            DataType::Timestamp(TimeUnit::Microsecond, _) => {
                time(array.as_primitive::<arrow::TimestampMicrosecondType>().value(index), 1_000)
            }
            DataType::Timestamp(TimeUnit::Nanosecond, _) => {
                time(array.as_primitive::<arrow::TimestampNanosecondType>().value(index), 1)
            }
            DataType::List(_) => Self::List(array.as_list::<i32>().value(index)),
            DataType::Struct(_) => Self::Struct(array.as_struct()),
            other => Self::Other(other),
        )
    }

    fn describe(&self) -> String {
        let time = |nanoseconds| jiff::Timestamp::from_nanosecond(nanoseconds).ok();
        match self {
            Self::Null => "null".to_owned(),
            Self::Text(text) => excerpt(text),
            Self::Boolean(value) => value.to_string(),
            Self::Integer(number) => number.to_string(),
            Self::Float(number) => format!("{number:?}"),
            Self::Days(days) => time(i128::from(*days) * 86_400_000_000_000)
                .map_or("a date".to_owned(), |time| time.strftime("the date %F").to_string()),
            Self::Nanoseconds(at) => {
                time(*at).map_or("a time".to_owned(), |time| format!("the time {time}"))
            }
            Self::List(items) => format!("a list of {}", items.len()),
            Self::Struct(_) => "a struct".to_owned(),
            Self::Other(kind) => format!("of the type {kind}, which cannot be compared,"),
        }
    }
}

/// A key that is left out is null. One that has no column is a difference, even if it is null.
fn differs_as_object(
    prefix: &str,
    object: &Object,
    array: &StructArray,
    index: usize,
) -> Option<String> {
    let mut matched = 0;
    for (field, column) in array.fields().iter().zip(array.columns()) {
        let value = object.get(field.name()).inspect(|_| matched += 1).unwrap_or(&Value::Null);
        if let found @ Some(_) =
            differs(&|| format!("{prefix}{}", field.name()), value, column, index)
        {
            return found;
        }
    }
    let unmatched = object.keys().filter(|_| matched != object.len());
    let key = unmatched.into_iter().find(|key| array.column_by_name(key).is_none())?;
    Some(format!("the Parquet file has no column `{prefix}{key:.200}`"))
}

fn differs(
    path: &dyn Fn() -> String,
    value: &Value,
    array: &dyn Array,
    index: usize,
) -> Option<String> {
    let cell = Cell::at(array, index);
    let is_same = match (value, &cell) {
        (Value::Null, Cell::Null) => true,
        (Value::Bool(ours), Cell::Boolean(theirs)) => ours == theirs,
        (Value::Number(ours), Cell::Integer(theirs)) => ours.as_i128() == Some(*theirs),
        (Value::Number(ours), Cell::Float(theirs)) => {
            ours.as_f64() == Some(*theirs) && ours.as_i128().is_none_or(|it| it == *theirs as i128)
        }
        (Value::String(ours), Cell::Days(theirs)) => time::days(ours) == Some(*theirs),
        (Value::String(ours), Cell::Nanoseconds(theirs)) => {
            time::nanoseconds(ours) == Some(*theirs)
        }
        (Value::String(ours), Cell::Text(theirs)) => {
            return (ours != theirs).then(|| describe_texts(&path(), ours, theirs));
        }
        (Value::Array(ours), Cell::List(theirs)) if ours.len() == theirs.len() => {
            let item = |(at, ours)| differs(&|| format!("{}[{at}]", path()), ours, theirs, at);
            return ours.iter().enumerate().find_map(item);
        }
        (Value::Object(ours), Cell::Struct(theirs)) => {
            return differs_as_object(&format!("{}.", path()), ours, theirs, index);
        }
        _ => false,
    };
    let ours = || match value {
        Value::String(text) => excerpt(text),
        Value::Array(items) => format!("an array of {}", items.len()),
        Value::Object(_) => "an object".to_owned(),
        other => other.to_string(),
    };
    (!is_same).then(|| {
        format!(
            "`{}` is {} in the JSONL, and {} in the Parquet file",
            path(),
            ours(),
            cell.describe()
        )
    })
}

/// Shows both from a little before the first byte in which they differ.
fn describe_texts(path: &str, ours: &str, theirs: &str) -> String {
    let same = ours.bytes().zip(theirs.bytes()).take_while(|(left, right)| left == right).count();
    let from = ours.floor_char_boundary(same.saturating_sub(20));
    format!(
        "`{path}` differs at byte {}: {} in the JSONL, and {} in the Parquet file",
        same + 1,
        excerpt(&ours[from..]),
        excerpt(&theirs[from..]),
    )
}
