//! The schema of any writer's Parquet file, as the shape that a row's JSON must have.

use std::{collections::HashMap, ops::Range};

use parquet::{
    basic::{ConvertedType, LogicalType, Repetition},
    errors::Result,
    file::metadata::FileMetaData,
    schema::types::{Type, TypePtr},
};

use super::{cell::Kind, damaged};
use crate::dataset::write::{ROUNDED, WRAPPED};

/// Deeper nesting would need levels of more than a byte, and much of the stack.
const MAX_DEPTH: usize = 100;

pub(super) struct Node {
    pub(super) shape: Shape,
    pub(super) is_optional: bool,
    /// Where it is not null.
    pub(super) at: Place,
    /// The Parquet columns in it. Only a row may have none.
    pub(super) leaves: Range<usize>,
}

pub(super) enum Shape {
    Value(Kind),
    List(Box<Node>),
    /// Its keys and its values.
    Map(Box<[Node; 2]>),
    Struct(Fields),
}

pub(super) struct Fields {
    pub(super) each: Vec<(String, Node)>,
    pub(super) by_name: HashMap<String, usize, foldhash::fast::RandomState>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Place {
    /// The definition level that an entry has if it gets this far.
    pub(super) definition: i16,
    /// How many lists and maps lie around it. An entry with this repetition level starts another
    /// item of the innermost.
    pub(super) lists: u8,
    /// How many of those and of structs.
    pub(super) depth: usize,
}

impl Place {
    fn of_items(self) -> Self {
        Self { definition: self.definition + 1, lists: self.lists + 1, depth: self.depth + 1 }
    }
}

pub(super) fn of_row(file: &FileMetaData) -> Result<Node> {
    let value_of = |key: &str| {
        file.key_value_metadata()?.iter().find(|pair| pair.key == key)?.value.as_deref()
    };
    let rounded = value_of(ROUNDED).and_then(|list| serde_json::from_str(list).ok());
    let mut builder = Builder { rounded: rounded.unwrap_or_default(), leaves: 0 };
    let row = match file.schema() {
        Type::GroupType { fields, .. } if fields.len() == 1 && value_of(WRAPPED).is_some() => {
            builder.field(&fields[0], Place::default())?
        }
        root => builder.node(root, false, Place::default())?,
    };
    match builder.leaves == file.schema_descr().num_columns() {
        true => Ok(row),
        false => Err(damaged("its schema has no columns")),
    }
}

struct Builder {
    rounded: Vec<usize>,
    leaves: usize,
}

impl Builder {
    /// A field that is repeated, and is not part of a list or a map, is a list by itself.
    fn field(&mut self, field: &Type, outer: Place) -> Result<Node> {
        match repetition(field) {
            Repetition::REQUIRED => self.node(field, false, outer),
            Repetition::OPTIONAL => {
                self.node(field, true, Place { definition: outer.definition + 1, ..outer })
            }
            Repetition::REPEATED => {
                let item = self.node(field, false, outer.of_items())?;
                let leaves = item.leaves.clone();
                Ok(Node { shape: Shape::List(item.into()), is_optional: false, at: outer, leaves })
            }
        }
    }

    fn node(&mut self, node: &Type, is_optional: bool, at: Place) -> Result<Node> {
        if at.depth > MAX_DEPTH {
            return Err(damaged("its schema nests more than 100 levels deep"));
        }
        let first = self.leaves;
        let shape = match node {
            Type::GroupType { fields, .. } => self.group(node, fields, at)?,
            Type::PrimitiveType { .. } => {
                self.leaves += 1;
                Shape::Value(Kind::of(node, self.rounded.contains(&first)))
            }
        };
        match first < self.leaves || at.depth == 0 && !is_optional {
            true => Ok(Node { shape, is_optional, at, leaves: first..self.leaves }),
            false => Err(damaged(&format!("`{}` has no columns", node.name()))),
        }
    }

    /// Follows Parquet's rules for lists and maps, with those for files of older writers.
    fn group(&mut self, group: &Type, fields: &[TypePtr], at: Place) -> Result<Shape> {
        let info = group.get_basic_info();
        let is_list = info.converted_type() == ConvertedType::LIST
            || info.logical_type_ref() == Some(&LogicalType::List);
        let is_map =
            matches!(info.converted_type(), ConvertedType::MAP | ConvertedType::MAP_KEY_VALUE)
                || info.logical_type_ref() == Some(&LogicalType::Map);
        let repeated = match fields {
            [only] if (is_list || is_map) && repetition(only) == Repetition::REPEATED => only,
            _ => return self.fields(fields, Place { depth: at.depth + 1, ..at }),
        };
        let is_item =
            repeated.name() == "array" || repeated.name() == format!("{}_tuple", group.name());
        let (inner, at) =
            (if repeated.is_group() { repeated.get_fields() } else { &[] }, at.of_items());
        Ok(match inner {
            [key, value] if is_map => {
                Shape::Map([self.field(key, at)?, self.field(value, at)?].into())
            }
            [item] if !is_item && repetition(item) != Repetition::REPEATED => {
                Shape::List(self.field(item, at)?.into())
            }
            _ => Shape::List(self.node(repeated, false, at)?.into()),
        })
    }

    fn fields(&mut self, fields: &[TypePtr], at: Place) -> Result<Shape> {
        let named = |field: &TypePtr| Ok((field.name().to_owned(), self.field(field, at)?));
        let each: Vec<_> = fields.iter().map(named).collect::<Result<_>>()?;
        let by_name = each.iter().map(|(name, _)| name.clone()).zip(0..).collect();
        Ok(Shape::Struct(Fields { each, by_name }))
    }
}

fn repetition(field: &Type) -> Repetition {
    let info = field.get_basic_info();
    if info.has_repetition() { info.repetition() } else { Repetition::REQUIRED }
}
