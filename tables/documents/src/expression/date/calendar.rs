//! The proleptic Gregorian calendar and time zones, over the whole range of BSON's dates.
//!
//! That range is far wider than a library's, so only the zones' rules come from one. Wall-clock
//! times are milliseconds too, in 128 bits so that no step can overflow.

use jiff::Timestamp;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};

use crate::{Result, fail};

pub(super) const SECOND: i128 = 1000;
pub(super) const MINUTE: i128 = 60 * SECOND;
pub(super) const HOUR: i128 = 60 * MINUTE;
pub(super) const DAY: i128 = 24 * HOUR;

/// The calendar repeats every 400 years.
const DAYS_PER_ERA: i128 = 146_097;
/// From 1 March of year 0, which starts an era, to 1970.
const EPOCH_DAYS: i128 = 719_468;

pub(super) const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub(super) const WEEKDAYS: [&str; 7] =
    ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];

/// Finds a name, or its first three letters, in any case.
pub(super) fn position_of(names: &[&str], given: &str) -> Option<i128> {
    let is_given =
        |name: &&str| name.eq_ignore_ascii_case(given) || name[..3].eq_ignore_ascii_case(given);
    names.iter().position(is_given).map(|index| index as i128)
}

/// A time on the wall clock.
#[derive(Clone, Copy)]
pub(super) struct Local(pub i128);

impl Local {
    /// Midnight. A month or day out of range carries over.
    pub fn from_date(year: i128, month: i128, day: i128) -> Local {
        // Counting years from March puts the leap day last.
        let months = year * 12 + month - 3;
        let (year, month) = (months.div_euclid(12), months.rem_euclid(12));
        let (era, year) = (year.div_euclid(400), year.rem_euclid(400));
        let days = era * DAYS_PER_ERA + year * 365 + year / 4 - year / 100 + (153 * month + 2) / 5;
        Local((days + day - 1 - EPOCH_DAYS) * DAY)
    }

    pub fn from_iso_date(year: i128, week: i128, weekday: i128) -> Local {
        let in_first_week = Local::from_date(year, 1, 4);
        Local(in_first_week.0 + ((week - 1) * 7 + weekday - 1 - in_first_week.weekday()) * DAY)
    }

    pub fn plus_time(self, [hour, minute, second, milli]: [i128; 4]) -> Local {
        Local(self.0 + hour * HOUR + minute * MINUTE + second * SECOND + milli)
    }

    pub fn days(self) -> i128 {
        self.0.div_euclid(DAY)
    }

    /// Year, month and day.
    pub fn date(self) -> [i128; 3] {
        let days = self.days() + EPOCH_DAYS;
        let (era, day) = (days.div_euclid(DAYS_PER_ERA), days.rem_euclid(DAYS_PER_ERA) as i32);
        let year = (day - day / 1460 + day / 36_524 - day / 146_096) / 365;
        let day = day - (365 * year + year / 4 - year / 100);
        let month = (5 * day + 2) / 153;
        let year = era * 400 + i128::from(year + (month + 2) / 12);
        [year, ((month + 2) % 12 + 1).into(), (day - (153 * month + 2) / 5 + 1).into()]
    }

    /// Hour, minute, second and millisecond.
    pub fn time(self) -> [i128; 4] {
        let millis = self.0.rem_euclid(DAY) as i32;
        [millis / 3_600_000, millis / 60_000 % 60, millis / 1000 % 60, millis % 1000]
            .map(i128::from)
    }

    /// From zero, for Monday.
    pub fn weekday(self) -> i128 {
        (self.days() + 3).rem_euclid(7)
    }

    /// From one, for Sunday.
    pub fn day_of_week(self) -> i128 {
        (self.weekday() + 1) % 7 + 1
    }

    pub fn day_of_year(self) -> i128 {
        self.days() - Local::from_date(self.date()[0], 1, 0).days()
    }

    /// Weeks start on Sunday, and the days before the first are week zero.
    pub fn week(self) -> i128 {
        (self.day_of_year() + 7 - self.day_of_week()) / 7
    }

    /// ISO 8601's year, week and day. A week belongs to the year of its Thursday.
    pub fn iso_date(self) -> [i128; 3] {
        let thursday = Local(self.0 + (3 - self.weekday()) * DAY);
        [thursday.date()[0], (thursday.day_of_year() + 6) / 7, self.weekday() + 1]
    }
}

pub(super) fn days_in_month(year: i128, month: i128) -> i128 {
    Local::from_date(year, month + 1, 0).date()[2]
}

#[derive(Clone)]
pub(super) enum Zone {
    /// Milliseconds east of UTC.
    Fixed(i128),
    Named(TimeZone),
}

impl Zone {
    pub const UTC: Zone = Zone::Fixed(0);

    /// An Olson name, or an offset as `+hh`, `+hhmm` or `+hh:mm`.
    pub fn parse(name: &str) -> Result<Zone> {
        let offset = |sign: u8, digits: [u8; 4]| {
            let [a, b, c, d] = digits.map(|digit| i128::from(digit) - i128::from(b'0'));
            let millis = (a * 10 + b) * HOUR + (c * 10 + d) * MINUTE;
            digits.iter().all(u8::is_ascii_digit).then_some(Zone::Fixed(if sign == b'-' {
                -millis
            } else {
                millis
            }))
        };
        let zone = match *name.as_bytes() {
            [sign @ (b'+' | b'-'), a, b] => offset(sign, [a, b, b'0', b'0']),
            [sign @ (b'+' | b'-'), a, b, c, d] | [sign @ (b'+' | b'-'), a, b, b':', c, d] => {
                offset(sign, [a, b, c, d])
            }
            _ => TimeZone::get(name)
                .ok()
                .filter(|zone| zone.iana_name() == Some(name))
                .map(Zone::Named),
        };
        match zone {
            Some(zone) => Ok(zone),
            None => fail!(40485, "unrecognized time zone identifier: \"{name}\""),
        }
    }

    pub fn offset_at(&self, millis: i128) -> i128 {
        match self {
            Zone::Fixed(offset) => *offset,
            Zone::Named(zone) => offset_millis(zone.to_offset(within_rules(millis))),
        }
    }

    pub fn local(&self, millis: i64) -> Local {
        Local(i128::from(millis) + self.offset_at(millis.into()))
    }

    /// A time that the clocks skip or repeat is read by the offset before the change.
    pub fn instant(&self, local: Local) -> i128 {
        let Zone::Named(zone) = self else { return local.0 - self.offset_at(local.0) };
        let civil = Offset::UTC.to_datetime(within_rules(local.0));
        let (AmbiguousOffset::Unambiguous { offset }
        | AmbiguousOffset::Gap { before: offset, .. }
        | AmbiguousOffset::Fold { before: offset, .. }) =
            zone.to_ambiguous_timestamp(civil).offset();
        local.0 - offset_millis(offset)
    }
}

fn offset_millis(offset: Offset) -> i128 {
    i128::from(offset.seconds()) * SECOND
}

/// Beyond the years that the zones' rules cover, the nearest year that they do stands in.
fn within_rules(millis: i128) -> Timestamp {
    const LIMIT: i128 = 8000 * 365 * DAY;
    Timestamp::from_second(millis.clamp(-LIMIT, LIMIT).div_euclid(SECOND) as i64)
        .unwrap_or_default()
}
