//! The one JSON reader. It bounds size and depth, and refuses a repeated key at any depth.

use std::{cell::Cell, fmt};

use serde::{
    Serialize,
    de::{self, DeserializeOwned, DeserializeSeed, MapAccess, SeqAccess, Visitor},
};
use serde_json::{Map, Value};

use super::{DocumentError, text};
use crate::error::{Result, listed};

const MAX_DEPTH: usize = 64;
/// In a [`Document`]. Each takes up to 700 bytes of memory, for as few as 5 bytes of text.
const MAX_CONTAINERS: usize = 100_000;

/// A JSON format that lexops reads.
pub trait Document: DeserializeOwned {
    /// What messages call it.
    const NAME: &'static str;
    /// The accepted values of its `schema` member; empty when it has none.
    const SCHEMAS: &'static [&'static str];
    /// The largest accepted size, in bytes.
    const LIMIT: u64 = 1 << 20;
    /// Whether people edit it, so that a byte-order mark or UTF-16 must be accepted.
    const EDITED: bool = false;

    /// Checks the rules that its types cannot express.
    fn validate(&self) -> Result<()> {
        Ok(())
    }

    /// Parses and validates it.
    fn parse(bytes: &[u8]) -> Result<Self> {
        let value = untyped::<Self>(bytes)?;
        require_schema::<Self>(value.get("schema").and_then(Value::as_str))?;
        let document: Self = typed(Self::NAME, value)?;
        document.validate()?;
        Ok(document)
    }
}

/// Reads the JSON of a document, within that document's limits.
pub(super) fn untyped<T: Document>(bytes: &[u8]) -> Result<Value> {
    if bytes.len() as u64 > T::LIMIT {
        return Err(DocumentError::TooLarge { limit: T::LIMIT }.into());
    }
    Ok(match T::EDITED {
        true => explained(text::decode(bytes)?.as_bytes(), Numbers::Any, MAX_CONTAINERS)?,
        false => explained(bytes, Numbers::Any, MAX_CONTAINERS)?,
    })
}

pub(super) fn require_schema<T: Document>(schema: Option<&str>) -> Result<(), DocumentError> {
    if T::SCHEMAS.is_empty() || schema.is_some_and(|found| T::SCHEMAS.contains(&found)) {
        return Ok(());
    }
    let found = schema.map_or_else(|| "none".to_owned(), |found| format!("{found:.80}"));
    Err(DocumentError::Foreign { name: T::NAME, expected: listed(T::SCHEMAS), found })
}

/// Parses a document with an entry for each file of a release, which as a [`Value`] would take too
/// much memory. Its types must refuse unknown members, which also bounds its depth.
pub(crate) fn parse_large<T: Document>(bytes: &[u8]) -> Result<T> {
    #[derive(serde::Deserialize)]
    struct Head {
        schema: Option<String>,
    }
    if bytes.len() as u64 > T::LIMIT {
        return Err(DocumentError::TooLarge { limit: T::LIMIT }.into());
    }
    let head: Head = serde_json::from_slice(bytes).map_err(syntax)?;
    require_schema::<T>(head.schema.as_deref())?;
    let document: T = serde_json::from_slice(bytes).map_err(|error| DocumentError::Shape {
        name: T::NAME,
        problem: format!("{:.300}", error.to_string()),
    })?;
    document.validate().map(|()| document)
}

/// Changes every string of a value, but no key.
pub(crate) fn map_text(value: &mut Value, change: &impl Fn(&str) -> String) {
    match value {
        Value::String(text) => *text = change(text),
        Value::Array(items) => items.iter_mut().for_each(|item| map_text(item, change)),
        Value::Object(members) => members.values_mut().for_each(|item| map_text(item, change)),
        _ => {}
    }
}

/// Gives a parsed value its type, naming the member at fault.
pub(crate) fn typed<T: DeserializeOwned>(
    name: &'static str,
    value: Value,
) -> Result<T, DocumentError> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        let problem = match error.path().iter().next() {
            Some(_) => format!("{}: {:.300}", error.path(), error.inner().to_string()),
            None => format!("{:.300}", error.inner().to_string()),
        };
        DocumentError::Shape { name, problem }
    })
}

/// Two-space indentation and a final LF.
pub(crate) fn pretty(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = serde_json::to_vec_pretty(value).expect("documents have only string keys");
    bytes.push(b'\n');
    bytes
}

/// One line, with a final LF.
pub(crate) fn compact(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = serde_json::to_vec(value).expect("documents have only string keys");
    bytes.push(b'\n');
    bytes
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Numbers {
    Any,
    Integers,
}

pub(crate) fn value(bytes: &[u8], numbers: Numbers) -> Result<Value, DocumentError> {
    explained(bytes, numbers, usize::MAX)
}

fn explained(bytes: &[u8], numbers: Numbers, containers: usize) -> Result<Value, DocumentError> {
    if bytes.trim_ascii().is_empty() {
        return Err(DocumentError::Empty);
    }
    if encoding_rs::Encoding::for_bom(bytes).is_some() {
        return Err(DocumentError::ByteOrderMark);
    }
    read(bytes, numbers, containers).map_err(syntax)
}

fn syntax(error: serde_json::Error) -> DocumentError {
    match error.is_eof() {
        true => DocumentError::Truncated { line: error.line() },
        false => DocumentError::Syntax(error),
    }
}

fn read(bytes: &[u8], numbers: Numbers, containers: usize) -> serde_json::Result<Value> {
    let mut parser = serde_json::Deserializer::from_slice(bytes);
    let value = Strict { numbers, depth: 0, containers_left: &containers.into() }
        .deserialize(&mut parser)?;
    parser.end().map(|()| value)
}

/// Builds a [`Value`] while repeated keys can still be seen; in a finished map they are gone.
#[derive(Clone, Copy)]
struct Strict<'a> {
    numbers: Numbers,
    depth: usize,
    containers_left: &'a Cell<usize>,
}

impl Strict<'_> {
    fn deeper<E: de::Error>(self) -> Result<Self, E> {
        if self.depth == MAX_DEPTH {
            return Err(E::custom(format!("nested more than {MAX_DEPTH} levels deep")));
        }
        let too_many = || E::custom(format!("it has over {MAX_CONTAINERS} objects and arrays"));
        self.containers_left.set(self.containers_left.get().checked_sub(1).ok_or_else(too_many)?);
        Ok(Self { depth: self.depth + 1, ..self })
    }
}

impl<'de> DeserializeSeed<'de> for Strict<'_> {
    type Value = Value;

    fn deserialize<D: de::Deserializer<'de>>(self, parser: D) -> Result<Value, D::Error> {
        parser.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Strict<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    // Fractions, exponents, `-0` and integers out of range all arrive here.
    fn visit_f64<E: de::Error>(self, value: f64) -> Result<Value, E> {
        match self.numbers {
            Numbers::Any => Ok(value.into()),
            Numbers::Integers => Err(E::custom("a number is not a plain 64-bit integer")),
        }
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let inner = self.deeper()?;
        let mut items = Vec::new();
        while let Some(item) = access.next_element_seed(inner)? {
            items.push(item);
        }
        Ok(Value::Array(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let inner = self.deeper()?;
        let mut members = Map::new();
        while let Some(key) = access.next_key::<String>()? {
            if members.contains_key(&key) {
                return Err(de::Error::custom(format!("the key `{key:.80}` is repeated")));
            }
            members.insert(key, access.next_value_seed(inner)?);
        }
        Ok(Value::Object(members))
    }
}
