//! Writes dates as text.

use std::fmt::Write;

use super::calendar::{MINUTE, MONTHS, Zone};
use crate::{Result, fail};

pub(super) const SPECIFIERS: &str = "%YmdHMSLjwUGVuzZbB";
pub(super) const ISO: &str = "%Y-%m-%dT%H:%M:%S.%LZ";

pub(in crate::expression) fn to_iso_string(millis: i64) -> Result<String> {
    write(ISO, millis, &Zone::UTC)
}

pub(in crate::expression) fn timestamp_to_string(time: u64) -> String {
    let local = Zone::UTC.local((time >> 32) as i64 * 1000);
    let ([_, month, day], [hour, minute, second, _]) = (local.date(), local.time());
    let month = &MONTHS[month as usize - 1][..3];
    format!("{month} {day:2} {hour:02}:{minute:02}:{second:02}:{}", time as u32)
}

pub(super) fn check(format: &str, specifiers: &str) -> Result<()> {
    let mut rest = format.chars();
    while rest.any(|next| next == '%') {
        match rest.next() {
            None => fail!(18535, "Unmatched '%' at end of format string"),
            Some(next) if specifiers.contains(next) => {}
            Some(next) => fail!(18536, "Invalid format character '%{next}' in format string"),
        }
    }
    Ok(())
}

/// The format has passed [`check`].
pub(super) fn write(format: &str, millis: i64, zone: &Zone) -> Result<String> {
    let local = zone.local(millis);
    let ([year, month, day], [hour, minute, second, milli]) = (local.date(), local.time());
    let offset = (local.0 - i128::from(millis)) / MINUTE;
    let mut out = String::with_capacity(format.len() + 8);
    let mut rest = format.chars();
    while let Some(next) = rest.next() {
        let Some(specifier) = (next == '%').then(|| rest.next()).flatten() else {
            out.push(next);
            continue;
        };
        let (number, width) = match specifier {
            'Y' => (year, 4),
            'm' => (month, 2),
            'd' => (day, 2),
            'H' => (hour, 2),
            'M' => (minute, 2),
            'S' => (second, 2),
            'L' => (milli, 3),
            'j' => (local.day_of_year(), 3),
            'w' => (local.day_of_week(), 1),
            'U' => (local.week(), 2),
            'G' => (local.iso_date()[0], 4),
            'V' => (local.iso_date()[1], 2),
            'u' => (local.iso_date()[2], 1),
            'Z' => (offset, 1),
            'z' => {
                out.push(if offset < 0 { '-' } else { '+' });
                (offset.abs() / 60 * 100 + offset.abs() % 60, 4)
            }
            _ => {
                let name = MONTHS[month as usize - 1];
                out += if specifier == 'B' {
                    name
                } else if specifier == 'b' {
                    &name[..3]
                } else {
                    "%"
                };
                continue;
            }
        };
        if width == 4 && !(0..=9999).contains(&number) {
            fail!(
                18537,
                "Could not convert date to string: date component was outside the supported range of 0-9999: {number}"
            );
        }
        let _ = write!(out, "{number:0width$}");
    }
    Ok(out)
}
