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
#[serde(rename_all = "lowercase")]
pub(crate) enum ColumnType {
    /// Any text.
    String,
    /// A whole number, written with no fraction or exponent.
    Int64,
    /// The nearest double. A whole number that no double equals is refused.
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
}

impl DatasetSchema {
    /// How many values that are neither lists nor structs a schema may describe.
    pub(crate) const MAX_LEAVES: usize = 1000;
    /// How deep lists and structs may nest.
    pub(crate) const MAX_DEPTH: usize = 16;

    pub(crate) fn new(columns: Vec<Column>) -> Result<Self> {
        let schema = Self { schema: SchemaName::Only, columns };
        schema.validate().map(|()| schema)
    }

    pub(crate) fn columns(&self) -> &[Column] {
        &self.columns
    }

    pub(crate) fn leaves(&self) -> usize {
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
    /// How many Parquet columns it takes.
    pub(crate) fn leaves(&self) -> usize {
        match self {
            Self::List(item) => item.leaves(),
            Self::Struct(fields) => fields.iter().map(|field| field.kind.leaves()).sum(),
            _ => 1,
        }
    }

    fn validate(&self, name: &str, depth: usize) -> Result<(), DocumentError> {
        match self {
            Self::List(_) | Self::Struct(_) if depth == DatasetSchema::MAX_DEPTH => {
                Err(DocumentError::invalid(name, format!("nests more than {depth} levels deep")))
            }
            Self::List(item) => item.validate(name, depth + 1),
            Self::Struct(fields) => validate(name, fields, depth + 1),
            _ => Ok(()),
        }
    }
}

fn validate(owner: &str, fields: &[Column], depth: usize) -> Result<(), DocumentError> {
    if fields.is_empty() {
        return Err(DocumentError::invalid(owner, "has no field, which Parquet cannot store"));
    }
    if let Some(name) = first_repeat(fields.iter().map(|field| &field.name)) {
        return Err(DocumentError::invalid(owner, format!("has `{name:.80}` twice")));
    }
    fields.iter().try_for_each(|field| field.kind.validate(&format!("`{:.80}`", field.name), depth))
}

impl Document for DatasetSchema {
    const NAME: &str = "dataset schema";
    const SCHEMAS: &[&str] = &["lexops-dataset-schema/1"];
    const EDITED: bool = true;

    fn validate(&self) -> Result<()> {
        validate("the schema", &self.columns, 0)?;
        if self.leaves() > Self::MAX_LEAVES {
            let problem = format!("has more than {} columns", Self::MAX_LEAVES);
            return Err(DocumentError::invalid("the schema", problem).into());
        }
        Ok(())
    }
}
