//! Dates and times in JSON strings. Whatever a column could not hold exactly is not read.

use jiff::{
    SignedDuration,
    civil::{self, Date, DateTime, Time},
    fmt::temporal::Pieces,
};

/// Civil times reach the last second of 9999, which `jiff::Timestamp` does not.
const EPOCH: DateTime = civil::datetime(1970, 1, 1, 0, 0, 0, 0);
pub(super) const NANOSECONDS_A_DAY: i128 = 86_400_000_000_000;

/// Days since 1970, of `YYYY-MM-DD` and nothing more.
pub(super) fn days(text: &str) -> Option<i32> {
    let date: Date = text.parse().ok().filter(|_| text.len() == "YYYY-MM-DD".len())?;
    Some((date - EPOCH.date()).get_days())
}

/// A date or a time, as nanoseconds since 1970. With no offset it counts as UTC.
pub(super) struct Moment {
    pub(super) nanoseconds: i128,
    pub(super) has_offset: bool,
}

impl Moment {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let pieces = Pieces::parse(text).ok()?;
        if text.split_once(['T', 't', ' ']).is_some_and(|(_, time)| is_leap_second(time)) {
            return None;
        }
        let local = pieces.date().to_datetime(pieces.time().unwrap_or_default());
        let offset = pieces.to_numeric_offset();
        let ahead = SignedDuration::from_secs(offset.map_or(0, |it| it.seconds()).into());
        Some(Self {
            nanoseconds: (local.duration_since(EPOCH) - ahead).as_nanos(),
            has_offset: offset.is_some(),
        })
    }
}

/// Microseconds since 1970, of a time with an offset and no finer part.
pub(super) fn microseconds(text: &str) -> Option<i64> {
    let moment = Moment::parse(text).filter(|it| it.has_offset && it.nanoseconds % 1000 == 0)?;
    (moment.nanoseconds / 1000).try_into().ok()
}

/// Nanoseconds since midnight, of a time with no date and no offset.
pub(super) fn of_day(text: &str) -> Option<i128> {
    let is_plain = text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b':' | b'.'));
    let time: Time = text.parse().ok().filter(|_| is_plain && !is_leap_second(text))?;
    Some(time.duration_since(Time::midnight()).as_nanos())
}

/// jiff reads one as the second before it. A time may be written with colons or without.
fn is_leap_second(time: &str) -> bool {
    matches!(
        time.as_bytes(),
        [_, _, b':', _, _, b':', b'6', b'0', ..] | [_, _, b'0'..=b'9', _, b'6', b'0', ..]
    )
}

/// The time that is so long after the start of 1970, if it is in the years up to 9999.
pub(super) fn after_epoch(nanoseconds: i128) -> Option<DateTime> {
    EPOCH.checked_add(SignedDuration::try_from_nanos_i128(nanoseconds)?).ok()
}
