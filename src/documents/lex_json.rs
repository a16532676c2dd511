//! JSON as .NET writes it, which is what Lex hashes and signs.

use std::{cmp::Ordering, io};

use serde::{Serialize, Serializer};
use serde_json::ser::{CharEscape, Formatter};
use unicode_general_category::{GeneralCategory, get_general_category};

/// .NET's ordinal order: by UTF-16 code unit, so U+10000 sorts before U+E000.
pub(crate) fn ordinal(left: &str, right: &str) -> Ordering {
    left.encode_utf16().cmp(right.encode_utf16())
}

/// One line in which everything but printable ASCII is escaped, as is all that HTML gives meaning.
pub(crate) fn strict(value: &impl Serialize) -> Vec<u8> {
    let mut serializer = serde_json::Serializer::with_formatter(Vec::new(), Strict);
    value.serialize(&mut serializer).expect("documents have only string keys");
    serializer.into_inner()
}

/// Appends an object of strings and nulls, escaped as .NET's "unsafe relaxed" encoder does.
pub(crate) fn relaxed_object<'a>(
    out: &mut Vec<u8>,
    members: impl IntoIterator<Item = (&'a str, Option<&'a str>)>,
) {
    let mut serializer = serde_json::Serializer::with_formatter(out, Relaxed);
    serializer.collect_map(members).expect("a vector takes any bytes");
}

struct Relaxed;

impl Relaxed {
    /// Which characters are unassigned depends on the version of Unicode, here 16 as in .NET 10.
    fn escapes(character: char) -> bool {
        use GeneralCategory::*;
        match character {
            ' '..='~' => false,
            '\u{FEFF}' | '\u{10000}'.. => true,
            _ => matches!(
                get_general_category(character),
                Control
                    | SpaceSeparator
                    | LineSeparator
                    | ParagraphSeparator
                    | PrivateUse
                    | Unassigned
            ),
        }
    }
}

impl Formatter for Relaxed {
    fn write_string_fragment<W: io::Write + ?Sized>(
        &mut self,
        out: &mut W,
        text: &str,
    ) -> io::Result<()> {
        let mut written = 0;
        for (at, special) in text.match_indices(Self::escapes) {
            out.write_all(&text.as_bytes()[written..at])?;
            special.encode_utf16().try_for_each(|unit| write!(out, "\\u{unit:04X}"))?;
            written = at + special.len();
        }
        out.write_all(&text.as_bytes()[written..])
    }

    fn write_char_escape<W: io::Write + ?Sized>(
        &mut self,
        out: &mut W,
        escape: CharEscape,
    ) -> io::Result<()> {
        match escape {
            CharEscape::Quote => out.write_all(br#"\""#),
            other => Strict.write_char_escape(out, other),
        }
    }
}

struct Strict;

impl Formatter for Strict {
    fn write_string_fragment<W: io::Write + ?Sized>(
        &mut self,
        out: &mut W,
        text: &str,
    ) -> io::Result<()> {
        text.encode_utf16().try_for_each(|unit| match u8::try_from(unit) {
            Ok(byte @ b' '..=b'~') if !b"&'+<>`".contains(&byte) => out.write_all(&[byte]),
            _ => write!(out, "\\u{unit:04X}"),
        })
    }

    fn write_char_escape<W: io::Write + ?Sized>(
        &mut self,
        out: &mut W,
        escape: CharEscape,
    ) -> io::Result<()> {
        match escape {
            CharEscape::Quote => out.write_all(br"\u0022"),
            CharEscape::AsciiControl(byte) => write!(out, "\\u{byte:04X}"),
            short => serde_json::ser::CompactFormatter.write_char_escape(out, short),
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn relaxed_escapes_exactly_what_dotnet_does() {
        let Some(path) = lexops_peers::shared::data("lex/dataset/escaped-ranges.txt") else {
            return;
        };
        let number = |hex| u32::from_str_radix(hex, 16).unwrap();
        let ranges = fs_err::read_to_string(path).unwrap();
        let ranges = ranges.lines().filter_map(|line| line.split_once('-'));
        let ranges = Vec::from_iter(ranges.map(|(first, last)| number(first)..=number(last)));

        for character in '\0'..='\u{FFFF}' {
            let (text, mut row) = (character.to_string(), Vec::new());
            super::relaxed_object(&mut row, [("k", Some(&*text))]);
            let is_listed = ranges.iter().any(|range| range.contains(&character.into()));
            assert_eq!(row.contains(&b'\\'), is_listed, "{character:?}");
            assert_eq!(serde_json::from_slice::<serde_json::Value>(&row).unwrap()["k"], text);
        }
    }
}
