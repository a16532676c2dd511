//! The fast path, for rows whose values are all strings or null.
//!
//! It judges nothing. At anything unusual it gives up, and `serde_json` reads the same rows and
//! either accepts them or says what is wrong.

use super::{
    Options,
    batch::{Batch, Texts, Values},
    columns,
    lines::Chunk,
};
use crate::{
    documents::{Column, ColumnType},
    error::Result,
};

impl Batch {
    pub(super) fn parse(chunk: &Chunk, options: &Options) -> Result<Self> {
        Self::parse_flat(chunk, options).map_or_else(|| columns::parse(chunk, options), Ok)
    }

    pub(super) fn parse_flat(chunk: &Chunk, options: &Options) -> Option<Self> {
        let texts = parse(chunk, options.schema.columns())?;
        Some(Self {
            columns: texts.into_iter().map(Values::Text).collect(),
            typed_bytes: vec![0; chunk.rows().len()],
        })
    }
}

fn parse(chunk: &Chunk, columns: &[Column]) -> Option<Vec<Texts>> {
    let field = |column: &Column| {
        let key =
            serde_json::to_vec(&column.name).ok().filter(|_| column.kind == ColumnType::String)?;
        Some(Field { key, texts: Texts::with_capacity(chunk.rows().len()), last: None })
    };
    let mut fields: Vec<_> = columns.iter().map(field).collect::<Option<_>>()?;
    for (done, (_, row)) in chunk.rows().enumerate() {
        // One pass that the compiler vectorizes spares every string a search for control characters.
        if row.iter().fold(u8::MAX, |least, &byte| least.min(byte)) < b' ' {
            return None;
        }
        object(row, &mut fields, done)?;
        fields.iter_mut().filter(|it| it.texts.len() == done).for_each(|it| it.texts.push_null());
    }
    Some(fields.into_iter().map(|field| field.texts).collect())
}

struct Field<'a> {
    /// With its quotes.
    key: Vec<u8>,
    texts: Texts,
    /// The row in which it was last read, and its JSON there from key to value. Most fields repeat
    /// the row before, and then one comparison is all that they cost.
    last: Option<(usize, &'a [u8])>,
}

/// `done` rows are in every field already.
fn object<'a>(row: &'a [u8], fields: &mut [Field<'a>], done: usize) -> Option<()> {
    let mut rest = token(row, b"{")?;
    if rest == b"}" {
        return Some(());
    }
    let mut index = 0;
    loop {
        rest = match fields.get_mut(index).and_then(|field| field.repeat(rest)) {
            Some(after) => after,
            None => {
                let mut candidates = (index..fields.len()).chain(0..index);
                index = candidates.find(|&index| rest.starts_with(&fields[index].key))?;
                fields[index].read(rest)?
            }
        };
        if fields[index].texts.len() > done + 1 {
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
    fn repeat(&mut self, json: &'a [u8]) -> Option<&'a [u8]> {
        let (row, member) = self.last?;
        json.strip_prefix(member).inspect(|_| self.texts.repeat(row))
    }

    fn read(&mut self, json: &'a [u8]) -> Option<&'a [u8]> {
        let value = token(json[self.key.len()..].trim_ascii_start(), b":")?;
        let after = match value.strip_prefix(b"\"") {
            Some(text) => unescape(text, &mut self.texts.bytes).inspect(|_| self.texts.end_text()),
            None => value.strip_prefix(b"null").inspect(|_| self.texts.push_null()),
        }?;
        self.last = Some((self.texts.len() - 1, &json[..json.len() - after.len()]));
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
