//! Where two JSON values differ, field by field.

use std::{collections::BTreeSet, fmt};

use serde::Serialize;
use serde_json::Value;

use crate::error::Mismatch;

/// The members by which the items of a list of files are known.
const ITEM_KEYS: [&str; 2] = ["path", "name"];

#[derive(Debug, PartialEq, Serialize)]
pub(crate) struct Difference {
    /// Such as `files[model.onnx].sha256`.
    pub(crate) field: String,
    pub(crate) expected: Option<Value>,
    pub(crate) found: Option<Value>,
}

impl Difference {
    pub(crate) fn all(expected: &Value, found: &Value) -> Vec<Self> {
        let mut differences = Vec::new();
        compare(String::new(), Some(expected), Some(found), &mut differences);
        differences
    }

    /// Requires that there is none, and names the first.
    pub(crate) fn forbid(expected: &Value, found: &Value) -> Result<(), Mismatch> {
        let Some(first) = Self::all(expected, found).into_iter().next() else { return Ok(()) };
        Err(Mismatch::new(first.field, Shown(&first.expected), Shown(&first.found)))
    }
}

/// One side of a difference, for people.
pub(crate) struct Shown<'a>(pub(crate) &'a Option<Value>);

impl fmt::Display for Shown<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Some(Value::String(text)) => write!(f, "{text:.300}"),
            Some(value) => write!(f, "{:.300}", value.to_string()),
            None => f.write_str("nothing"),
        }
    }
}

fn compare(
    field: String,
    expected: Option<&Value>,
    found: Option<&Value>,
    out: &mut Vec<Difference>,
) {
    if expected == found {
        return;
    }
    let before = out.len();
    match (expected, found) {
        (Some(Value::Object(ours)), Some(Value::Object(theirs))) => {
            for key in BTreeSet::from_iter(ours.keys().chain(theirs.keys())) {
                let inner = if field.is_empty() { key.clone() } else { format!("{field}.{key}") };
                compare(inner, ours.get(key), theirs.get(key), out);
            }
        }
        (Some(Value::Array(ours)), Some(Value::Array(theirs))) => {
            let [ours, theirs] = [ours, theirs].map(|items| by_name(items));
            for key in BTreeSet::from_iter(ours.keys().chain(theirs.keys())) {
                compare(
                    format!("{field}[{key}]"),
                    ours.get(key).copied(),
                    theirs.get(key).copied(),
                    out,
                );
            }
        }
        _ => {}
    }
    // Nothing further in tells them apart, as with the same items in another order.
    if out.len() == before {
        out.push(Difference { field, expected: expected.cloned(), found: found.cloned() });
    }
}

/// One missing file must not make every later one differ.
fn by_name(items: &[Value]) -> std::collections::BTreeMap<String, &Value> {
    let name = |item: &Value| ITEM_KEYS.iter().find_map(|key| Some(item[key].as_str()?.to_owned()));
    items
        .iter()
        .enumerate()
        .map(|(at, item)| (name(item).unwrap_or(at.to_string()), item))
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn fields(expected: Value, found: Value) -> Vec<String> {
        Difference::all(&expected, &found).into_iter().map(|it| it.field).collect()
    }

    #[test]
    fn files_are_matched_by_name_and_no_difference_is_lost() {
        let file = |path: &str, size: u32| json!({ "path": path, "size": size });
        let of = |files: &[Value]| json!({ "files": files });
        let (a, b) = (file("a", 1), file("b", 2));

        assert_eq!(
            fields(of(&[a.clone(), b.clone()]), of(&[file("b", 3)])),
            ["files[a]", "files[b].size"]
        );
        assert_eq!(fields(of(&[a.clone(), b.clone()]), of(&[b, a.clone()])), ["files"]);
        assert_eq!(fields(of(&[a.clone(), a.clone()]), of(&[a])), ["files"]);
        assert_eq!(
            fields(json!({ "x": [1, 2] }), json!({ "x": [1, 3], "y": null })),
            ["x[1]", "y"]
        );
        assert_eq!(fields(json!({ "x": 1 }), json!({ "x": 1 })), [""; 0]);
    }
}
