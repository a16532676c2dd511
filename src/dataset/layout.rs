//! A schema as numbered nodes: one for each column, and for each field, item and key inside one.

use std::collections::HashMap;

use crate::documents::{Column, ColumnType, DatasetSchema};

/// A node comes before those inside it, so the items of a list are the next node, and the keys and
/// values of a map are the next two.
pub(super) struct Layout<'s> {
    pub(super) nodes: Vec<Node<'s>>,
    /// The nodes that have no parent.
    pub(super) columns: Fields<'s>,
    /// Whether each row is the value of the only column.
    pub(super) is_wrapped: bool,
}

/// Nodes by name.
pub(super) type Fields<'s> = HashMap<&'s str, usize, foldhash::fast::RandomState>;

pub(super) struct Node<'s> {
    pub(super) kind: &'s ColumnType,
    pub(super) parent: Option<usize>,
    /// Those of a struct.
    pub(super) fields: Fields<'s>,
    /// How many Parquet columns lie inside it.
    pub(super) leaves: usize,
}

impl<'s> Layout<'s> {
    pub(super) fn new(schema: &'s DatasetSchema) -> Self {
        let mut nodes = Vec::new();
        let columns = add_fields(&mut nodes, schema.columns(), None);
        Self { nodes, columns, is_wrapped: schema.is_wrapped() }
    }
}

fn add_fields<'s>(
    nodes: &mut Vec<Node<'s>>,
    fields: &'s [Column],
    parent: Option<usize>,
) -> Fields<'s> {
    fields.iter().map(|field| (field.name.as_str(), add(nodes, &field.kind, parent))).collect()
}

fn add<'s>(nodes: &mut Vec<Node<'s>>, kind: &'s ColumnType, parent: Option<usize>) -> usize {
    let index = nodes.len();
    nodes.push(Node { kind, parent, fields: Fields::default(), leaves: kind.leaves() });
    match kind {
        ColumnType::List(item) => _ = add(nodes, item, Some(index)),
        ColumnType::Map(value) => {
            add(nodes, &ColumnType::String, Some(index));
            add(nodes, value, Some(index));
        }
        ColumnType::Struct(fields) => nodes[index].fields = add_fields(nodes, fields, Some(index)),
        _ => {}
    }
    index
}
