//! The fast path, for rows whose values are all strings or null.
//!
//! It judges nothing. At anything unusual it gives up, and the general path reads the same rows and
//! either accepts them or says what is wrong.

use super::{
    batch::{Batch, Values, Weight},
    lines::Chunk,
    write::Dictionary,
};
use crate::documents::{Column, ColumnType};

/// With more columns rows are likely to be sparse, and the search for a key would be slow.
const MAX_COLUMNS: usize = 64;

pub(super) fn parse(chunk: &Chunk, columns: &[Column]) -> Option<Batch> {
    if columns.len() > MAX_COLUMNS || columns.iter().any(|it| it.kind != ColumnType::String) {
        return None;
    }
    let field = |column: &Column| {
        let key = serde_json::to_vec(&column.name).ok()?;
        Some(Field { key, values: Values::default(), last: None, given: None })
    };
    let mut fields: Vec<_> = columns.iter().map(field).collect::<Option<_>>()?;
    let mut weights = Vec::with_capacity(chunk.rows().len());
    for ((_, row), slot) in chunk.rows().zip(0..) {
        // One pass that the compiler vectorizes spares every string a search for control characters.
        if row.iter().fold(u8::MAX, |least, &byte| least.min(byte)) < b' ' {
            return None;
        }
        object(row, &mut fields, slot)?;
        weights
            .push(Weight { texts: Dictionary::most_taken_by(fields.len(), row.len()), others: 0 });
    }
    Some(Batch { nodes: fields.into_iter().map(|field| field.values).collect(), weights })
}

struct Field<'a> {
    /// With its quotes.
    key: Vec<u8>,
    values: Values,
    /// Its last string, as JSON from key to value. Most fields repeat the row before, and then one
    /// comparison is all that they cost.
    last: Option<&'a [u8]>,
    /// The last row that had its key.
    given: Option<u32>,
}

fn object<'a>(row: &'a [u8], fields: &mut [Field<'a>], slot: u32) -> Option<()> {
    let mut rest = token(row, b"{")?;
    if rest == b"}" {
        return Some(());
    }
    let mut index = 0;
    loop {
        rest = match fields.get_mut(index).and_then(|field| field.repeat(rest, slot)) {
            Some(after) => after,
            None => {
                let mut candidates = (index..fields.len()).chain(0..index);
                index = candidates.find(|&index| rest.starts_with(&fields[index].key))?;
                fields[index].read(rest, slot)?
            }
        };
        if fields[index].given.replace(slot) == Some(slot) {
            return None;
        }
        match rest.trim_ascii_start() {
            b"}" => return Some(()),
            more => (rest, index) = (token(more, b",")?, index + 1),
        }
    }
}

/// Both give what follows the member with which `json` starts.
impl<'a> Field<'a> {
    fn repeat(&mut self, json: &'a [u8], slot: u32) -> Option<&'a [u8]> {
        let after = json.strip_prefix(self.last?)?;
        self.values.texts.repeat_last();
        self.values.filled.push(slot);
        Some(after)
    }

    fn read(&mut self, json: &'a [u8], slot: u32) -> Option<&'a [u8]> {
        let value = token(json[self.key.len()..].trim_ascii_start(), b":")?;
        let Some(text) = value.strip_prefix(b"\"") else { return value.strip_prefix(b"null") };
        let after = unescape(text, &mut self.values.texts.bytes)?;
        self.values.texts.end_text();
        self.values.filled.push(slot);
        self.last = Some(&json[..json.len() - after.len()]);
        Some(after)
    }
}

/// What follows `expected` and any spaces.
fn token<'a>(rest: &'a [u8], expected: &[u8]) -> Option<&'a [u8]> {
    Some(rest.strip_prefix(expected)?.trim_ascii_start())
}

/// Appends a string's value to `out`, and gives what follows its closing quote.
fn unescape<'a>(mut rest: &'a [u8], out: &mut Vec<u8>) -> Option<&'a [u8]> {
    loop {
        let (plain, special) = rest.split_at(memchr::memchr2(b'"', b'\\', rest)?);
        out.extend_from_slice(plain);
        let character;
        (character, rest) = match special {
            [b'"', after @ ..] => return Some(after),
            [_, b'n', after @ ..] => ('\n', after),
            [_, same @ (b'"' | b'\\' | b'/'), after @ ..] => (char::from(*same), after),
            [_, b't', after @ ..] => ('\t', after),
            [_, b'r', after @ ..] => ('\r', after),
            [_, b'b', after @ ..] => ('\u{8}', after),
            [_, b'f', after @ ..] => ('\u{C}', after),
            _ => code_point(special)?,
        };
        out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
    }
}

/// One `\uXXXX`, or a surrogate pair of them.
fn code_point(rest: &[u8]) -> Option<(char, &[u8])> {
    let (first, rest) = code_unit(rest)?;
    if let Some(character) = char::from_u32(first.into()) {
        return Some((character, rest));
    }
    let (second, rest) = code_unit(rest)?;
    Some((char::decode_utf16([first, second]).next()?.ok()?, rest))
}

fn code_unit(rest: &[u8]) -> Option<(u16, &[u8])> {
    let (digits, rest) = rest.strip_prefix(br"\u")?.split_first_chunk::<4>()?;
    let add = |unit: u16, &digit: &u8| Some(unit << 4 | char::from(digit).to_digit(16)? as u16);
    Some((digits.iter().try_fold(0, add)?, rest))
}
