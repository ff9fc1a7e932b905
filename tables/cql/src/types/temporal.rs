//! Timestamps, dates, times of day and time-based UUIDs.

use jiff::Span;
use jiff::civil::{Date, Time};

use super::duration::Duration;
use super::{Type, number};
use crate::error::{Result, invalid, require};

const DAY_MILLIS: i64 = 86_400_000;
const SECOND_NANOS: i64 = 1_000_000_000;
/// A date counts days, with 1970-01-01 in the middle of its unsigned range.
const EPOCH_DAY: i64 = 1 << 31;
/// A UUID counts tenths of microseconds since 1582-10-15; this is 1970-01-01.
const EPOCH_TICKS: i64 = 0x01b2_1dd2_1381_4000;
const MILLI_TICKS: i64 = 10_000;

/// The moment of a timestamp, date or timeuuid, in milliseconds since 1970.
pub fn millis(ty: &Type, bytes: &[u8]) -> i64 {
    match ty {
        Type::Date => (i64::from(number::integer(bytes) as u32) - EPOCH_DAY) * DAY_MILLIS,
        Type::TimeUuid => (ticks(bytes) - EPOCH_TICKS).div_euclid(MILLI_TICKS),
        _ => number::integer(bytes),
    }
}

/// A moment as a date, or else as a timestamp.
pub fn from_millis(ty: &Type, millis: i64) -> Result<Vec<u8>> {
    if *ty != Type::Date {
        return Ok(millis.to_be_bytes().into());
    }
    let day = u32::try_from(millis.div_euclid(DAY_MILLIS) + EPOCH_DAY);
    Ok(day.map_err(|_| invalid!("{millis} is beyond the range of a date"))?.to_be_bytes().into())
}

pub fn ticks(uuid: &[u8]) -> i64 {
    let Some(&[a, b, c, d, e, f, g, h]) = uuid.first_chunk() else { return 0 };
    i64::from_be_bytes([g & 0x0f, h, e, f, a, b, c, d])
}

fn time_uuid(ticks: i64, tail: [u8; 8]) -> Vec<u8> {
    let [g, h, e, f, a, b, c, d] = ticks.to_be_bytes();
    [[a, b, c, d, e, f, g & 0x0f | 0x10, h], tail].concat()
}

/// A new UUID for a moment. Its random half keeps it unique even if the clock is set back.
pub fn new_time_uuid(micros: i64) -> Vec<u8> {
    let (_, random) = uuid::Uuid::new_v4().as_u64_pair();
    time_uuid_at(micros, random.to_be_bytes())
}

pub fn time_uuid_at(micros: i64, tail: [u8; 8]) -> Vec<u8> {
    time_uuid(micros * 10 + EPOCH_TICKS, tail)
}

/// The first or the last UUID of a millisecond. Cassandra compares the tail as signed bytes.
pub fn bounding_time_uuid(millis: i64, last: bool) -> Vec<u8> {
    let first_tick = millis.saturating_mul(MILLI_TICKS).saturating_add(EPOCH_TICKS);
    let (offset, tail) = if last { (MILLI_TICKS - 1, 0x7f) } else { (0, 0x80) };
    time_uuid(first_tick.saturating_add(offset).clamp(0, (1 << 60) - 1), [tail; 8])
}

pub fn shifted(millis: i64, by: Duration, sign: i64) -> Result<i64> {
    let by_months = || {
        if by.months == 0 {
            return Some(millis);
        }
        let months = Span::new().try_months(sign * i64::from(by.months)).ok()?;
        Some(midnight(date_of(millis)?.checked_add(months).ok()?)? + millis.rem_euclid(DAY_MILLIS))
    };
    let rest = sign * (i64::from(by.days) * DAY_MILLIS + by.nanos / 1_000_000);
    let result = by_months().and_then(|millis| millis.checked_add(rest));
    result.ok_or_else(|| invalid!("Adding the duration {by} goes beyond the range of a timestamp"))
}

/// `yyyy-mm-dd`, then optionally a time, then optionally a zone. The default zone is UTC.
pub fn parse_timestamp(text: &str) -> Option<i64> {
    if let Ok(millis) = text.parse() {
        return Some(millis);
    }
    let (date, rest) = leading_date(text)?;
    let rest = rest.strip_prefix(['T', ' ']).unwrap_or(rest);
    let time_len = rest.find(|c: char| !matches!(c, '0'..='9' | ':' | '.')).unwrap_or(rest.len());
    let (time, zone) = rest.split_at(time_len);
    let nanos = if time.is_empty() { 0 } else { nanos_of_day(time, 2)? };
    let local = midnight(date)? + nanos / 1_000_000;
    Some(local - zone_offset_seconds(zone.trim(), date, nanos)? * 1000)
}

fn zone_offset_seconds(zone: &str, date: Date, nanos: i64) -> Option<i64> {
    let offset = zone.strip_prefix("UTC").or(zone.strip_prefix("GMT")).unwrap_or(zone);
    let sign = match offset.bytes().next() {
        None => return Some(0),
        Some(b'Z') if offset.len() == 1 => return Some(0),
        Some(b'+') => 1,
        Some(b'-') => -1,
        Some(_) => {
            let time = Time::midnight().wrapping_add(jiff::SignedDuration::from_nanos(nanos));
            let zoned = date.to_datetime(time).in_tz(zone).ok()?;
            return Some(zoned.offset().seconds().into());
        }
    };
    let digits = offset[1..].replacen(':', "", 1);
    let (hours, minutes) = digits.split_at_checked(2)?;
    let minutes = if minutes.is_empty() { 0 } else { bounded(minutes, 60)? };
    Some(sign * (bounded(hours, 19)? * 3600 + minutes * 60))
}

fn bounded(digits: &str, limit: i64) -> Option<i64> {
    let is_plain = digits.bytes().all(|byte| byte.is_ascii_digit());
    digits.parse().ok().filter(|&n| is_plain && n < limit)
}

fn leading_date(text: &str) -> Option<(Date, &str)> {
    let (sign, text) = text.strip_prefix('-').map_or((1, text), |rest| (-1, rest));
    let (year, rest) = text.split_once('-')?;
    let (month, rest) = rest.split_once('-')?;
    let (day, rest) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit()).unwrap_or(rest.len()));
    let year = sign * bounded(year, 10_000)? as i16;
    Some((Date::new(year, bounded(month, 13)? as i8, bounded(day, 32)? as i8).ok()?, rest))
}

const EPOCH: Date = Date::constant(1970, 1, 1);

fn midnight(date: Date) -> Option<i64> {
    i64::try_from(date.duration_since(EPOCH).as_millis()).ok()
}

/// `hh:mm:ss.fffffffff`, of whose first three parts `required` must be there.
fn nanos_of_day(text: &str, required: usize) -> Option<i64> {
    let (clock, fraction) = text.split_once('.').unwrap_or((text, ""));
    let parts: Vec<&str> = clock.splitn(4, ':').collect();
    if !(required..=3).contains(&parts.len()) || fraction.len() > 9 {
        return None;
    }
    let seconds = parts.get(2).map_or(Some(0), |seconds| bounded(seconds, 60))?;
    let seconds = bounded(parts[0], 24)? * 3600 + bounded(parts[1], 60)? * 60 + seconds;
    Some(seconds * SECOND_NANOS + bounded(&format!("{fraction:0<9}"), SECOND_NANOS)?)
}

pub fn parse_date(text: &str) -> Option<u32> {
    text.parse().ok().or_else(|| match leading_date(text)? {
        (date, "") => u32::try_from(midnight(date)? / DAY_MILLIS + EPOCH_DAY).ok(),
        _ => None,
    })
}

pub fn parse_time(text: &str) -> Option<i64> {
    text.parse().ok().or_else(|| nanos_of_day(text, 3)).filter(|&nanos| check_time(nanos).is_ok())
}

pub fn check_time(nanos: i64) -> Result<()> {
    require!((0..86_400 * SECOND_NANOS).contains(&nanos), "{nanos} ns is not a time of day");
    Ok(())
}

/// A moment outside the years ±9999 is written as its number, which also reads back.
pub fn format_timestamp(millis: i64, separator: char) -> String {
    let Some(date) = date_of(millis) else { return millis.to_string() };
    let time = format_time(millis.rem_euclid(DAY_MILLIS) * 1_000_000);
    format!("{date}{separator}{}Z", &time[..12])
}

pub fn format_date(bytes: &[u8]) -> String {
    let number = || (number::integer(bytes) as u32).to_string();
    date_of(millis(&Type::Date, bytes)).map_or_else(number, |date| date.to_string())
}

fn date_of(millis: i64) -> Option<Date> {
    EPOCH.checked_add(Span::new().try_days(millis.div_euclid(DAY_MILLIS)).ok()?).ok()
}

pub fn format_time(nanos: i64) -> String {
    let (seconds, fraction) = (nanos / SECOND_NANOS, nanos % SECOND_NANOS);
    format!("{:02}:{:02}:{:02}.{fraction:09}", seconds / 3600, seconds / 60 % 60, seconds % 60)
}
