//! A JSON value that remembers where in the source each part of it was written.

use std::sync::Arc;

use oxc_span::Span;
use serde_json::Value;

use super::{IR_LIMIT, MAX_DEPTH, Problem, problem};

/// A constant is shared by all its uses, so its size is known long before it is spelled out.
#[derive(Clone)]
pub(in crate::flow) struct Node {
    pub(super) span: Span,
    shape: Arc<Shape>,
    /// About as many bytes as its JSON has.
    size: u64,
    depth: usize,
}

enum Shape {
    Leaf(Value),
    Array(Vec<Node>),
    Object(Vec<Member>),
}

#[derive(Clone)]
pub(super) struct Member {
    pub(super) key: String,
    pub(super) key_span: Span,
    pub(super) value: Node,
}

impl Node {
    pub(super) fn leaf(span: Span, value: impl Into<Value>) -> Self {
        let value = value.into();
        let size = 8 + value.as_str().map_or(0, str::len) as u64;
        Self { span, shape: Shape::Leaf(value).into(), size, depth: 0 }
    }

    pub(super) fn array(span: Span, items: Vec<Self>) -> Result<Self, Problem> {
        let (size, depth) = measure(span, items.iter().map(|item| (0, item)))?;
        Ok(Self { span, shape: Shape::Array(items).into(), size, depth })
    }

    pub(super) fn object(span: Span, members: Vec<Member>) -> Result<Self, Problem> {
        let (size, depth) = measure(span, members.iter().map(|it| (it.key.len(), &it.value)))?;
        Ok(Self { span, shape: Shape::Object(members).into(), size, depth })
    }

    pub(super) fn members(&self) -> Option<&[Member]> {
        match &*self.shape {
            Shape::Object(members) => Some(members),
            _ => None,
        }
    }

    pub(in crate::flow) fn to_value(&self) -> Value {
        match &*self.shape {
            Shape::Leaf(value) => value.clone(),
            Shape::Array(items) => items.iter().map(Self::to_value).collect(),
            Shape::Object(members) => {
                members.iter().map(|it| (&it.key[..], it.value.to_value())).collect()
            }
        }
    }

    /// Where the part at a path such as `transitions/2/guard` is, or else the nearest one around it.
    pub(in crate::flow) fn locate(&self, path: &str, wants_key: bool) -> Span {
        let (mut node, mut key_span) = (self, None);
        for step in path.split('/') {
            let found = match &*node.shape {
                Shape::Array(items) => {
                    step.parse().ok().and_then(|at: usize| Some((items.get(at)?, None)))
                }
                Shape::Object(members) => members
                    .iter()
                    .find(|it| it.key == step)
                    .map(|it| (&it.value, Some(it.key_span))),
                Shape::Leaf(_) => None,
            };
            let Some(found) = found else { return node.span };
            (node, key_span) = found;
        }
        key_span.filter(|_| wants_key).unwrap_or(node.span)
    }
}

fn measure<'a>(
    span: Span,
    parts: impl Iterator<Item = (usize, &'a Node)>,
) -> Result<(u64, usize), Problem> {
    let (size, depth) = parts.fold((8, 1), |(size, depth), (key, part)| {
        (size + key as u64 + part.size, depth.max(part.depth + 1))
    });
    if size > IR_LIMIT {
        problem(
            span,
            format!("with its constants written out, this is over {} MiB", IR_LIMIT >> 20),
        )
    } else if depth > MAX_DEPTH {
        problem(
            span,
            format!(
                "with its constants written out, this is nested more than {MAX_DEPTH} levels deep"
            ),
        )
    } else {
        Ok((size, depth))
    }
}
