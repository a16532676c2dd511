//! The Parquet types of a dataset's columns.

use parquet::{
    basic::{LogicalType, Repetition, TimeUnit, Type as Physical},
    errors::Result,
    schema::types::{Type, TypePtr},
};

use super::width;
use crate::documents::{Column, ColumnType};

pub(super) fn root(columns: &[Column]) -> Result<TypePtr> {
    Ok(Type::group_type_builder("schema").with_fields(fields(columns)?).build()?.into())
}

fn fields(columns: &[Column]) -> Result<Vec<TypePtr>> {
    columns.iter().map(|it| field(&it.name, &it.kind, Repetition::OPTIONAL)).collect()
}

/// The names inside a list and a map are those that Parquet prescribes.
fn field(name: &str, kind: &ColumnType, repetition: Repetition) -> Result<TypePtr> {
    let group = |name, repetition, logical, fields| {
        let builder = Type::group_type_builder(name).with_repetition(repetition);
        builder.with_logical_type(logical).with_fields(fields).build().map(TypePtr::new)
    };
    let primitive = |physical, logical| {
        let builder = Type::primitive_type_builder(name, physical);
        builder.with_repetition(repetition).with_logical_type(logical)
    };
    let builder = match *kind {
        ColumnType::Struct(ref columns) => return group(name, repetition, None, fields(columns)?),
        ColumnType::List(ref item) => {
            let item = field("element", item, Repetition::OPTIONAL)?;
            let items = group("list", Repetition::REPEATED, None, vec![item])?;
            return group(name, repetition, Some(LogicalType::List), vec![items]);
        }
        ColumnType::Map(ref value) => {
            let key = field("key", &ColumnType::String, Repetition::REQUIRED)?;
            let value = field("value", value, Repetition::OPTIONAL)?;
            let entries = group("key_value", Repetition::REPEATED, None, vec![key, value])?;
            return group(name, repetition, Some(LogicalType::Map), vec![entries]);
        }
        ColumnType::String => primitive(Physical::BYTE_ARRAY, Some(LogicalType::String)),
        ColumnType::Json => primitive(Physical::BYTE_ARRAY, Some(LogicalType::Json)),
        ColumnType::Boolean => primitive(Physical::BOOLEAN, None),
        ColumnType::Int64 => primitive(Physical::INT64, None),
        ColumnType::Uint64 => primitive(Physical::INT64, Some(LogicalType::integer(64, false))),
        ColumnType::Float64 => primitive(Physical::DOUBLE, None),
        ColumnType::Date => primitive(Physical::INT32, Some(LogicalType::Date)),
        ColumnType::Timestamp => {
            primitive(Physical::INT64, Some(LogicalType::timestamp(true, TimeUnit::MICROS)))
        }
        ColumnType::Decimal { precision, scale } => {
            let (precision, scale) = (precision.into(), scale.into());
            primitive(Physical::FIXED_LEN_BYTE_ARRAY, Some(LogicalType::decimal(scale, precision)))
                .with_length(width(kind) as i32)
                .with_precision(precision)
                .with_scale(scale)
        }
    };
    builder.build().map(TypePtr::new)
}
