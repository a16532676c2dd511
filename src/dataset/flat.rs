//! The fast path, for rows whose values are all strings or null.
//!
//! It judges nothing. At anything unusual it gives up, and `serde_json` reads the same rows and
//! either accepts them or says what is wrong.

use super::{batch::Texts, lines::Chunk};
use crate::documents::{Column, ColumnType};

pub(super) fn parse(chunk: &Chunk, columns: &[Column]) -> Option<Vec<Texts>> {
    let key = |column: &Column| {
        serde_json::to_vec(&column.name).ok().filter(|_| column.kind == ColumnType::String)
    };
    let keys: Vec<_> = columns.iter().map(key).collect::<Option<_>>()?;
    let mut texts: Vec<_> = keys.iter().map(|_| Texts::with_capacity(chunk.rows().len())).collect();
    for (done, (_, row)) in chunk.rows().enumerate() {
        // One pass that the compiler vectorizes spares every string a search for control characters.
        if row.iter().fold(u8::MAX, |least, &byte| least.min(byte)) < b' ' {
            return None;
        }
        object(row, &keys, &mut texts, done)?;
        texts.iter_mut().filter(|column| column.len() == done).for_each(Texts::push_null);
    }
    Some(texts)
}

/// `done` rows are in every column already.
fn object(row: &[u8], keys: &[Vec<u8>], texts: &mut [Texts], done: usize) -> Option<()> {
    let mut rest = token(row, b"{")?;
    if rest == b"}" {
        return Some(());
    }
    let mut expected = 0;
    loop {
        let mut candidates = (expected..keys.len()).chain(0..expected);
        let index = candidates.find(|&index| rest.starts_with(&keys[index]))?;
        let column = Some(&mut texts[index]).filter(|column| column.len() == done)?;
        rest = token(rest[keys[index].len()..].trim_ascii_start(), b":")?;
        rest = match rest.strip_prefix(b"\"") {
            Some(text) => {
                let after = unescape(text, &mut column.bytes)?;
                column.end_text();
                after.trim_ascii_start()
            }
            None => {
                column.push_null();
                token(rest, b"null")?
            }
        };
        if rest == b"}" {
            return Some(());
        }
        (rest, expected) = (token(rest, b",")?, index + 1);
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
