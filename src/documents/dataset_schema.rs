//! The columns of a dataset.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Document, DocumentError, first_repeat};
use crate::error::Result;

constant!(SchemaName = "lexops-dataset-schema/1");

/// The columns of a dataset, in order. Any value may be null or left out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DatasetSchema {
    schema: SchemaName,
    columns: Vec<Column>,
    /// Whether each row, as a whole, is the value of the only column.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    wrapped: bool,
}

/// A column, or a field of a struct.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Column {
    /// Its key in each JSON object.
    pub(crate) name: String,
    #[serde(rename = "type")]
    pub(crate) kind: ColumnType,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase", deny_unknown_fields)]
pub(crate) enum ColumnType {
    /// Any text.
    String,
    /// A whole number, written with no fraction or exponent.
    Int64,
    /// A whole number from 0 to 18446744073709551615, written with no fraction or exponent.
    Uint64,
    /// A number that is stored exactly, with a fixed number of digits after the point.
    Decimal {
        /// The most digits in all, from 1 to 38.
        precision: u8,
        /// How many of them are after the point.
        scale: u8,
    },
    /// The nearest double, NaN or an infinity. A whole number that no double equals is refused.
    Float64,
    /// `true` or `false`.
    Boolean,
    /// A string such as `2026-08-22`.
    Date,
    /// A string such as `2026-08-22T06:30:00.25+02:00`, stored as microseconds in UTC.
    Timestamp,
    /// An array whose items have this type.
    List(Box<ColumnType>),
    /// An object with these fields.
    Struct(Vec<Column>),
    /// An object with any keys, whose values have this type.
    Map(Box<ColumnType>),
    /// Any value, stored as its JSON text.
    Json,
}

impl DatasetSchema {
    /// How many values that are not lists, structs or maps a schema may describe.
    pub(crate) const MAX_LEAVES: usize = 1000;
    /// How deep lists, structs and maps may nest.
    pub(crate) const MAX_DEPTH: usize = 16;
    /// The most digits of a decimal. Few readers take more.
    pub(crate) const MAX_PRECISION: u8 = 38;

    pub(crate) fn new(columns: Vec<Column>) -> Result<Self> {
        let schema = Self { schema: SchemaName::Only, columns, wrapped: false };
        schema.validate().map(|()| schema)
    }

    /// A schema in which each row is the value of this one column.
    pub(crate) fn wrapping(column: Column) -> Result<Self> {
        let schema = Self { schema: SchemaName::Only, columns: vec![column], wrapped: true };
        schema.validate().map(|()| schema)
    }

    pub(crate) fn is_wrapped(&self) -> bool {
        self.wrapped
    }

    pub(crate) fn columns(&self) -> &[Column] {
        &self.columns
    }

    fn leaves(&self) -> usize {
        self.columns.iter().map(|column| column.kind.leaves()).sum()
    }
}

/// The 18 strings of Lex's provisions.
impl Default for DatasetSchema {
    fn default() -> Self {
        Self::parse(include_bytes!("../../manifests/provisions.columns.json"))
            .expect("the built-in schema is valid")
    }
}

impl ColumnType {
    /// What a schema calls it.
    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::String => "string",
            Self::Int64 => "int64",
            Self::Uint64 => "uint64",
            Self::Decimal { .. } => "decimal",
            Self::Float64 => "float64",
            Self::Boolean => "boolean",
            Self::Date => "date",
            Self::Timestamp => "timestamp",
            Self::List(_) => "list",
            Self::Struct(_) => "struct",
            Self::Map(_) => "map",
            Self::Json => "json",
        }
    }

    /// How many Parquet columns it takes, besides those for the keys of maps.
    pub(crate) fn leaves(&self) -> usize {
        match self {
            Self::List(item) | Self::Map(item) => item.leaves(),
            Self::Struct(fields) => fields.iter().map(|field| field.kind.leaves()).sum(),
            _ => 1,
        }
    }

    /// `path` is its whole name, such as `authors[].name`.
    fn validate(&self, path: &str, depth: usize) -> Result<(), DocumentError> {
        let invalid = |problem: String| Err(DocumentError::invalid(format!("`{path}`"), problem));
        match *self {
            Self::List(_) | Self::Struct(_) | Self::Map(_) if depth == DatasetSchema::MAX_DEPTH => {
                invalid(format!("nests more than {depth} levels deep; give it the type json"))
            }
            Self::Struct(ref fields) if fields.is_empty() => invalid(
                "has no field, which Parquet cannot store; give it the type json".to_owned(),
            ),
            Self::Decimal { precision, scale }
                if !(scale.max(1)..=DatasetSchema::MAX_PRECISION).contains(&precision) =>
            {
                invalid(
                    "must have a precision from 1 to 38, and a scale that is no larger".to_owned(),
                )
            }
            Self::List(ref item) => item.validate(&format!("{path}[]"), depth + 1),
            Self::Map(ref value) => value.validate(&format!("{path}.*"), depth + 1),
            Self::Struct(ref fields) => validate(&format!("{path}."), fields, depth + 1),
            _ => Ok(()),
        }
    }
}

/// The path of each field starts with `prefix`.
fn validate(prefix: &str, fields: &[Column], depth: usize) -> Result<(), DocumentError> {
    if let Some(name) = first_repeat(fields.iter().map(|field| &field.name)) {
        return Err(DocumentError::invalid(
            "the schema",
            format!("has `{prefix}{name:.80}` twice"),
        ));
    }
    fields.iter().try_for_each(|it| it.kind.validate(&format!("{prefix}{:.80}", it.name), depth))
}

impl Document for DatasetSchema {
    const NAME: &str = "dataset schema";
    const SCHEMAS: &[&str] = &["lexops-dataset-schema/1"];
    const EDITED: bool = true;

    fn validate(&self) -> Result<()> {
        validate("", &self.columns, 0)?;
        let problem = match &self.columns[..] {
            [] => "has no column".to_owned(),
            _ if self.leaves() > Self::MAX_LEAVES => {
                format!("has more than {} columns", Self::MAX_LEAVES)
            }
            [Column { kind: ColumnType::Map(_) | ColumnType::Json, .. }] => return Ok(()),
            _ if self.wrapped => "is wrapped, so it must have one column: a map or json".to_owned(),
            _ => return Ok(()),
        };
        Err(DocumentError::invalid("the schema", problem).into())
    }
}
