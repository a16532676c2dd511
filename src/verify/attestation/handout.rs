//! The files in which GitHub and `gh` hand Sigstore bundles out.

use serde::{Deserialize, de::IgnoredAny};
use serde_json::Value;

use super::{claimed, invalid};
use crate::{
    documents::{Document, text},
    error::{Context, Result},
};

/// The bundle in a file that says it is about `tag`, or else the first. The file may hold one
/// bundle, the REST API's reply, what `gh` prints with `--format json`, or any of these on each line.
pub(crate) fn bundle_in(file: &[u8], tag: &str) -> Result<Vec<u8>> {
    let (text, mut found) = (text::decode(file)?, Vec::new());
    let mut values = serde_json::Deserializer::from_str(&text).into_iter::<IgnoredAny>();
    let mut start = 0;
    while let Some(parsed) = values.next() {
        // The strict reader says what is wrong with a value that has no end.
        let end = if parsed.is_ok() { values.byte_offset() } else { text.len() };
        collect(Any::parse(&text.as_bytes()[start..end])?.0, &mut found);
        start = end;
    }
    if found.is_empty() {
        return invalid("it holds no bundle")
            .or_hint("if it gives only a `bundle_url`, let `gh release verify --format json` save the bundle");
    }
    let at = found.iter().position(|bundle| claimed(bundle).is_ok_and(|it| it.tag == tag));
    Ok(found.swap_remove(at.unwrap_or(0)))
}

#[derive(Deserialize)]
#[serde(transparent)]
struct Any(Value);

impl Document for Any {
    const NAME: &str = "Sigstore bundle";
    const SCHEMAS: &[&str] = &[];
    const LIMIT: u64 = super::LIMIT;
}

fn collect(mut value: Value, found: &mut Vec<Vec<u8>>) {
    let wrapper =
        ["attestations", "attestation", "bundle"].into_iter().find(|it| value.get(it).is_some());
    match (wrapper, value.get("bundle_url")) {
        (Some(member), _) => collect(value[member].take(), found),
        (None, Some(_)) => {}
        (None, None) => match value {
            Value::Array(items) => items.into_iter().for_each(|item| collect(item, found)),
            Value::Null => {}
            bundle => found.push(bundle.to_string().into_bytes()),
        },
    }
}
