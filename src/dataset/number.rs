//! A JSON number as it was written, and which types hold it without changing it.

use std::{fmt, ops::RangeInclusive};

/// A double holds every whole number of up to this many digits, and tells any two numbers of
/// this many significant digits apart.
const SAFE_DIGITS: usize = 15;
/// The exact value of a double never has more significant digits.
const LONGEST_DOUBLE: usize = 767;

/// Text that a JSON parser has accepted as a number, or `NaN`, `Infinity` or `-Infinity`.
#[derive(Clone, Copy)]
pub(super) struct Number<'a>(pub(super) &'a [u8]);

impl<'a> Number<'a> {
    fn text(self) -> &'a str {
        str::from_utf8(self.0).expect("a number is ASCII")
    }

    /// Whether it has no fraction or exponent. Only a double keeps the sign of `-0`.
    pub(super) fn is_integer(self) -> bool {
        self.0.iter().all(|&byte| byte.is_ascii_digit() || byte == b'-') && self.0 != b"-0"
    }

    pub(super) fn integer<T: std::str::FromStr>(self) -> Option<T> {
        self.text().parse().ok().filter(|_| self.0 != b"-0")
    }

    pub(super) fn nearest_double(self) -> f64 {
        self.text().parse().expect("Rust reads every JSON number")
    }

    /// Whether `double`, which is the nearest one, stands for this very number.
    ///
    /// An integer must equal it. Any other number must be what a program prints for it: either the
    /// shortest digits that identify it, or its value rounded to as many digits as the number has.
    /// So the double that is nearest to 0.1 holds `0.1` and `0.10000000000000001`, and does not hold
    /// `0.10000000000000000001`.
    pub(super) fn is_held_by(self, double: f64) -> bool {
        if self.0.len() <= SAFE_DIGITS && double.is_normal() {
            return true;
        }
        if !double.is_finite() {
            return matches!(self.0, b"NaN" | b"Infinity" | b"-Infinity");
        }
        if self.is_integer() {
            return match self.integer::<i64>() {
                Some(integer) => double as i128 == integer.into(),
                None => format!("{double:.0}") == self.text(),
            };
        }
        let is_printed_as = |text: &str| {
            text.as_bytes() == self.0 || Number(text.as_bytes()).digits() == self.digits()
        };
        // Where two shortest forms are equally near, these two printers choose differently.
        is_printed_as(zmij::Buffer::new().format_finite(double))
            || is_printed_as(&format!("{double:e}"))
            || self.digits().map(|digits| digits.len()).is_some_and(|length| {
                (1..=LONGEST_DOUBLE).contains(&length)
                    && is_printed_as(&format!("{double:.0$e}", length - 1))
            })
    }

    /// Nothing if it is not finite, or has an exponent beyond 32 bits.
    pub(super) fn digits(self) -> Option<Digits<'a>> {
        let unsigned = self.0.strip_prefix(b"-").unwrap_or(self.0);
        let (whole, rest) = leading_digits(unsigned);
        let (fraction, rest) = leading_digits(rest.strip_prefix(b".").unwrap_or(rest));
        let exponent: i32 = match rest {
            [] => 0,
            [b'e' | b'E', exponent @ ..] => Number(exponent).text().parse().ok()?,
            _ => return None,
        };

        let fraction = without_trailing_zeros(fraction);
        let kept = if fraction.is_empty() { without_trailing_zeros(whole) } else { whole };
        let exponent =
            i64::from(exponent) + (whole.len() - kept.len()) as i64 - fraction.len() as i64;
        let whole = without_leading_zeros(kept);
        let fraction = if whole.is_empty() { without_leading_zeros(fraction) } else { fraction };
        let is_zero = whole.is_empty() && fraction.is_empty();
        Some(Digits {
            is_negative: unsigned.len() < self.0.len(),
            parts: [whole, fraction],
            exponent: if is_zero { 0 } else { exponent },
        })
    }
}

impl fmt::Display for Number<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 80;
        write!(f, "{:.SHOWN$}{}", self.text(), if self.0.len() > SHOWN { "…" } else { "" })
    }
}

/// A finite number as its significant digits times a power of ten.
#[derive(Clone, Copy)]
pub(super) struct Digits<'a> {
    is_negative: bool,
    /// Those before the decimal point and those after it. Zero has none.
    parts: [&'a [u8]; 2],
    exponent: i64,
}

impl Digits<'_> {
    fn each(&self) -> impl Iterator<Item = u8> {
        self.parts.into_iter().flatten().copied()
    }

    fn len(&self) -> usize {
        self.parts[0].len() + self.parts[1].len()
    }

    /// The powers of ten from its last significant digit to its first.
    pub(super) fn powers(&self) -> RangeInclusive<i64> {
        self.exponent..=self.exponent + self.len() as i64 - 1
    }

    /// The number times ten to the power of `scale`, if that is a whole number of 128 bits.
    pub(super) fn scaled(&self, scale: i32) -> Option<i128> {
        if self.len() == 0 {
            return Some(0);
        }
        let add = |sum: i128, digit: u8| sum.checked_mul(10)?.checked_add((digit - b'0').into());
        let shift = u32::try_from(self.exponent + i64::from(scale)).ok()?;
        let size = self.each().try_fold(0, add)?.checked_mul(10_i128.checked_pow(shift)?)?;
        Some(if self.is_negative { -size } else { size })
    }
}

impl PartialEq for Digits<'_> {
    fn eq(&self, other: &Self) -> bool {
        (self.is_negative, self.exponent) == (other.is_negative, other.exponent)
            && self.each().eq(other.each())
    }
}

/// One spelling for each value, such as `15e-1` for `1.50`.
impl fmt::Display for Digits<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [whole, fraction] = self.parts.map(|part| Number(part).text());
        let sign = if self.is_negative { "-" } else { "" };
        let zero = if self.len() == 0 { "0" } else { "" };
        write!(f, "{sign}{zero}{whole}{fraction}e{}", self.exponent)
    }
}

fn leading_digits(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count())
}

fn without_leading_zeros(digits: &[u8]) -> &[u8] {
    &digits[digits.iter().take_while(|&&digit| digit == b'0').count()..]
}

fn without_trailing_zeros(digits: &[u8]) -> &[u8] {
    &digits[..digits.iter().rposition(|&digit| digit != b'0').map_or(0, |last| last + 1)]
}

#[cfg(test)]
mod tests {
    use super::Number;

    fn is_held(text: &str) -> bool {
        let number = Number(text.as_bytes());
        number.is_held_by(number.nearest_double())
    }

    #[test]
    fn a_double_holds_whatever_a_program_prints_for_it() {
        let rng = &mut fastrand::Rng::with_seed(1);
        let doubles = std::iter::repeat_with(|| f64::from_bits(rng.u64(..))).take(5_000);
        for double in doubles.filter(|it| it.is_finite()).chain([0.0, -0.0, 5e-324, 0.1]) {
            for text in [format!("{double:e}"), format!("{double:.16e}"), format!("{double:.40E}")]
            {
                assert!(is_held(&text), "{text}");
            }
        }
        for text in ["0", "-0", "NaN", "-Infinity", "9007199254740992", "18446744073709551616"] {
            assert!(is_held(text), "{text}");
        }
    }

    #[test]
    fn a_double_does_not_hold_a_number_that_it_would_change() {
        for text in [
            "9007199254740993",
            "9007199254740993.0",
            "9223372036854775807",
            "100000000000000000000000",
            "0.10000000000000000001",
            "0.30000000000000005",
            "1e999",
            "1e-999",
            "4e-324",
            "1e-99999999999",
        ] {
            assert!(!is_held(text), "{text}");
        }
    }

    #[test]
    fn a_number_is_scaled_only_if_no_digit_is_lost() {
        let scaled = |text: &str| Number(text.as_bytes()).digits().and_then(|it| it.scaled(2));
        let texts = ["1.50", "-0.01", "15e-1", "1200", "0e99", "0.001", "1e37", "NaN"];
        let expected = [Some(150), Some(-1), Some(150), Some(120_000), Some(0), None, None, None];
        assert_eq!(texts.map(scaled), expected);
    }
}
