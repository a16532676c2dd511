//! Dates and times in JSON strings. Whatever a column could not hold exactly is not read.

use jiff::{Timestamp, civil::Date};

/// Days since 1970, of `YYYY-MM-DD` and nothing more.
pub(super) fn days(text: &str) -> Option<i32> {
    let date: Date = text.parse().ok().filter(|_| text.len() == "YYYY-MM-DD".len())?;
    Some((date - jiff::civil::date(1970, 1, 1)).get_days())
}

/// Nanoseconds since 1970, of a time with an offset. A leap second would become the one before it.
pub(super) fn nanoseconds(text: &str) -> Option<i128> {
    let time: Timestamp = text.parse().ok().filter(|_| !text.contains(":60"))?;
    Some(time.as_nanosecond())
}

pub(super) fn microseconds(text: &str) -> Option<i64> {
    (nanoseconds(text).filter(|nanoseconds| nanoseconds % 1000 == 0)? / 1000).try_into().ok()
}
