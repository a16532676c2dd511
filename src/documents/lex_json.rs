//! JSON as .NET writes it, which is what Lex hashes and signs.

use std::{cmp::Ordering, io};

use serde::Serialize;
use serde_json::ser::{CharEscape, Formatter};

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
