//! Finds the whole numbers that a double would round.
//!
//! `serde_json` reads an integer beyond 64 bits as the nearest double, and does not say that it
//! did. Only the row's text can tell such an integer from a number with a fraction or an exponent.

/// Whether this double may have been read from an integer beyond 64 bits.
pub(super) fn is_beyond_64_bits(number: f64) -> bool {
    number.abs() >= -(i64::MIN as f64)
}

/// Each integer of a row that is beyond 64 bits and equals no double, with the nearest double.
pub(super) fn rounded(row: &[u8]) -> impl Iterator<Item = (&str, f64)> {
    numbers(row).filter_map(|text| {
        let nearest: f64 = text.parse().ok()?;
        let is_rounded = is_beyond_64_bits(nearest)
            && !text.contains(['.', 'e', 'E'])
            && text.parse::<u64>().is_err()
            && format!("{nearest:.0}") != text;
        is_rounded.then_some((text, nearest))
    })
}

/// The text of each number that stands outside a string.
fn numbers(mut rest: &[u8]) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        loop {
            rest =
                &rest[rest.iter().position(|byte| matches!(byte, b'"' | b'-' | b'0'..=b'9'))?..];
            if let [b'"', string @ ..] = rest {
                rest = after_string(string)?;
                continue;
            }
            let length = rest.iter().take_while(|byte| b"0123456789+-.eE".contains(byte)).count();
            return str::from_utf8(rest.split_off(..length)?).ok();
        }
    })
}

fn after_string(mut rest: &[u8]) -> Option<&[u8]> {
    loop {
        match &rest[memchr::memchr2(b'"', b'\\', rest)?..] {
            [b'"', after @ ..] => return Some(after),
            escape => rest = escape.get(2..)?,
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_integers_that_no_double_equals_are_found() {
        let row = br#"{"18446744073709551617": "\\\" 18446744073709551617", "fits": [true,
            18446744073709551615, 18446744073709551616, -9223372036854775808, 1e30,
            18446744073709551617.5], "lost": [18446744073709551617, -9223372036854775809]}"#;
        let found = Vec::from_iter(super::rounded(row).map(|(text, _)| text));
        assert_eq!(found, ["18446744073709551617", "-9223372036854775809"]);
    }
}
