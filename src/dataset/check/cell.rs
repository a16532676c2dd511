//! One value of a Parquet file, and which JSON equals it.

use std::fmt;

use parquet::{
    basic::{ConvertedType as Converted, LogicalType as Logical, TimeUnit, Type as Physical},
    schema::types::Type,
};

use crate::dataset::{
    error::excerpt,
    number::Number,
    time::{self, Moment, NANOSECONDS_A_DAY},
};

/// What the bytes of a column's values mean.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Text,
    Json,
    Uuid,
    Boolean,
    Signed,
    Unsigned,
    Single,
    /// `is_rounded` if the schema that lexops converted with asked for the nearest doubles.
    Double {
        is_rounded: bool,
    },
    Decimal {
        scale: i32,
        is_big_endian: bool,
    },
    Date,
    /// A `tick` is so many nanoseconds.
    Timestamp {
        tick: i128,
        is_utc: bool,
    },
    TimeOfDay {
        tick: i128,
    },
    /// The timestamps of Spark and Impala.
    Int96,
    Other,
}

impl Kind {
    pub(super) fn of(column: &Type, is_rounded: bool) -> Self {
        let (info, physical) = (column.get_basic_info(), column.get_physical_type());
        let tick = |unit: &TimeUnit| match unit {
            TimeUnit::MILLIS => 1_000_000,
            TimeUnit::MICROS => 1_000,
            TimeUnit::NANOS => 1,
        };
        let is_integer = matches!(physical, Physical::INT32 | Physical::INT64);
        // Each logical type that is not named here has an older, converted type that says as much.
        match (info.logical_type_ref(), info.converted_type()) {
            (Some(Logical::Uuid), _) => Self::Uuid,
            (Some(Logical::Timestamp(it)), _) => {
                Self::Timestamp { tick: tick(&it.unit), is_utc: it.is_adjusted_to_u_t_c }
            }
            (Some(Logical::Time(it)), _) => Self::TimeOfDay { tick: tick(&it.unit) },
            (_, Converted::TIMESTAMP_MILLIS) => Self::Timestamp { tick: 1_000_000, is_utc: false },
            (_, Converted::TIMESTAMP_MICROS) => Self::Timestamp { tick: 1_000, is_utc: false },
            (_, Converted::TIME_MILLIS) => Self::TimeOfDay { tick: 1_000_000 },
            (_, Converted::TIME_MICROS) => Self::TimeOfDay { tick: 1_000 },
            (_, Converted::UTF8 | Converted::ENUM) => Self::Text,
            (_, Converted::JSON) => Self::Json,
            (_, Converted::DATE) => Self::Date,
            (_, Converted::DECIMAL) => {
                Self::Decimal { scale: column.get_scale(), is_big_endian: !is_integer }
            }
            (_, Converted::INT_8 | Converted::INT_16 | Converted::INT_32 | Converted::INT_64) => {
                Self::Signed
            }
            (
                _,
                Converted::UINT_8 | Converted::UINT_16 | Converted::UINT_32 | Converted::UINT_64,
            ) => Self::Unsigned,
            (None, Converted::NONE) => match physical {
                Physical::BOOLEAN => Self::Boolean,
                Physical::INT32 | Physical::INT64 => Self::Signed,
                Physical::INT96 => Self::Int96,
                Physical::FLOAT => Self::Single,
                Physical::DOUBLE => Self::Double { is_rounded },
                Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY => Self::Text,
            },
            _ => Self::Other,
        }
    }

    pub(super) fn cell(self, bytes: &[u8]) -> Cell<'_> {
        let cell = || {
            Some(match self {
                Self::Text => Cell::Text(bytes),
                Self::Json => Cell::Json(bytes),
                Self::Uuid => Cell::Uuid(u128::from_be_bytes(bytes.try_into().ok()?)),
                Self::Boolean => Cell::Boolean(bytes != [0]),
                Self::Signed => Cell::Integer(signed(bytes)?),
                Self::Unsigned => Cell::Integer(signed(bytes)? & ((1 << (8 * bytes.len())) - 1)),
                Self::Single => Cell::Single(f32::from_ne_bytes(bytes.try_into().ok()?)),
                Self::Double { is_rounded } => {
                    Cell::Double { double: f64::from_ne_bytes(bytes.try_into().ok()?), is_rounded }
                }
                Self::Decimal { scale, is_big_endian } => {
                    let scaled = if is_big_endian { big_endian(bytes) } else { signed(bytes) }?;
                    Cell::Decimal { scaled, scale }
                }
                Self::Date => Cell::Days(signed(bytes)?),
                Self::Timestamp { tick, is_utc } => {
                    Cell::Time { at: signed(bytes)? * tick, is_utc }
                }
                Self::TimeOfDay { tick } => Cell::TimeOfDay(signed(bytes)? * tick),
                Self::Int96 => {
                    const JULIAN_DAY_OF_1970: i128 = 2_440_588;
                    let [low, high, day] = <[_; 3]>::try_from(bytes.as_chunks().0)
                        .ok()?
                        .map(|word| i128::from(u32::from_ne_bytes(word)));
                    let at = (day - JULIAN_DAY_OF_1970) * NANOSECONDS_A_DAY + (high << 32 | low);
                    Cell::Time { at, is_utc: false }
                }
                Self::Other => Cell::Other,
            })
        };
        cell().unwrap_or(Cell::Other)
    }
}

fn signed(bytes: &[u8]) -> Option<i128> {
    let short = || Some(i32::from_ne_bytes(bytes.try_into().ok()?).into());
    bytes.try_into().ok().map(|bytes| i64::from_ne_bytes(bytes).into()).or_else(short)
}

/// Two's complement of any length, if it fits.
fn big_endian(bytes: &[u8]) -> Option<i128> {
    let sign = -i128::from(bytes.first()? >> 7);
    bytes.iter().try_fold(sign, |sum, &byte| Some(sum.checked_mul(256)? | i128::from(byte)))
}

pub(super) enum Cell<'a> {
    Text(&'a [u8]),
    Json(&'a [u8]),
    Uuid(u128),
    Boolean(bool),
    Integer(i128),
    Single(f32),
    Double {
        double: f64,
        is_rounded: bool,
    },
    Decimal {
        scaled: i128,
        scale: i32,
    },
    Days(i128),
    /// Nanoseconds since 1970. Only a time that `is_utc` needs an offset in the JSON.
    Time {
        at: i128,
        is_utc: bool,
    },
    TimeOfDay(i128),
    Other,
}

impl Cell<'_> {
    pub(super) fn is_string(&self, text: &str) -> bool {
        match *self {
            Self::Text(bytes) => bytes == text.as_bytes(),
            Self::Uuid(id) => hyphenated(id).eq_ignore_ascii_case(text),
            Self::Days(days) => time::days(text).map(i128::from) == Some(days),
            Self::Time { at, is_utc } => Moment::parse(text)
                .is_some_and(|moment| moment.nanoseconds == at && (moment.has_offset || !is_utc)),
            Self::TimeOfDay(at) => time::of_day(text) == Some(at),
            _ => false,
        }
    }

    pub(super) fn is_number(&self, number: Number) -> bool {
        match *self {
            Self::Integer(integer) if number.is_integer() => number.integer() == Some(integer),
            Self::Integer(scaled) => Self::Decimal { scaled, scale: 0 }.is_number(number),
            Self::Single(single) => {
                let is_shortest = |digits| {
                    Number(zmij::Buffer::new().format(single).as_bytes()).digits() == Some(digits)
                };
                number.digits().is_some_and(is_shortest)
                    || Self::Double { double: single.into(), is_rounded: false }.is_number(number)
            }
            Self::Decimal { scaled, scale } => {
                number.digits().and_then(|digits| digits.scaled(scale)) == Some(scaled)
            }
            Self::Double { double, .. } if double.is_nan() => number.0 == b"NaN",
            Self::Double { double, is_rounded } => {
                let may_round = is_rounded && double.is_finite() && !number.is_integer();
                number.nearest_double().to_bits() == double.to_bits()
                    && (may_round || number.is_held_by(double))
            }
            _ => false,
        }
    }
}

fn hyphenated(id: u128) -> String {
    let mut text = format!("{id:032x}");
    [8, 13, 18, 23].into_iter().for_each(|at| text.insert(at, '-'));
    text
}

impl fmt::Display for Cell<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let start =
            |bytes: &[u8]| String::from_utf8_lossy(&bytes[..bytes.len().min(100)]).into_owned();
        let mut time = |at, format: &str| match time::after_epoch(at) {
            Some(time) => write!(f, "{}", time.strftime(format)),
            None => f.write_str("a time beyond the year 9999"),
        };
        match *self {
            Self::Days(days) => time(days * NANOSECONDS_A_DAY, "the date %F"),
            Self::Time { at, is_utc: true } => time(at, "the time %FT%T%.fZ"),
            Self::Time { at, is_utc: false } => time(at, "the time %FT%T%.f"),
            Self::TimeOfDay(at) => time(at, "the time %T%.f"),
            Self::Text(bytes) => f.write_str(&excerpt(&start(bytes))),
            Self::Json(bytes) => write!(f, "the JSON {}", excerpt(&start(bytes))),
            Self::Uuid(id) => write!(f, "the UUID {}", hyphenated(id)),
            Self::Boolean(value) => write!(f, "{value}"),
            Self::Integer(number) | Self::Decimal { scaled: number, scale: 0 } => {
                write!(f, "{number}")
            }
            Self::Decimal { scaled, scale } => {
                let scale = scale.clamp(0, 100) as usize;
                let mut digits = format!("{:01$}", scaled.unsigned_abs(), scale + 1);
                digits.insert(digits.len() - scale, '.');
                write!(f, "{}{digits}", if scaled < 0 { "-" } else { "" })
            }
            Self::Single(single) => write!(f, "{single:?}"),
            // The shortest digits of a large double would look like another integer.
            Self::Double { double, .. }
                if (1e15..1e40).contains(&double.abs()) && double.fract() == 0.0 =>
            {
                write!(f, "{double:.1}")
            }
            Self::Double { double, .. } => write!(f, "{double:?}"),
            Self::Other => f.write_str("of a type that cannot be compared"),
        }
    }
}
