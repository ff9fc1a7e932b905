//! The `duration` type: months, days and nanoseconds, which cannot be converted to one another.

use std::fmt;

use crate::error::{Result, invalid, require};
use crate::protocol::wire::{Reader, Writer};

#[derive(Debug, Clone, Copy, Default)]
pub struct Duration {
    pub months: i32,
    pub days: i32,
    pub nanos: i64,
}

const MONTHS: usize = 0;
const DAYS: usize = 1;
const NANOS: usize = 2;
/// From the largest: each unit's name, the part that it counts in, and how many of those it is.
const UNITS: [(&str, usize, i64); 10] = [
    ("y", MONTHS, 12),
    ("mo", MONTHS, 1),
    ("w", DAYS, 7),
    ("d", DAYS, 1),
    ("h", NANOS, 3_600_000_000_000),
    ("m", NANOS, 60_000_000_000),
    ("s", NANOS, 1_000_000_000),
    ("ms", NANOS, 1_000_000),
    ("us", NANOS, 1_000),
    ("ns", NANOS, 1),
];

impl Duration {
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let mut reader = Reader(bytes);
        let mut part = || reader.signed_vint().map_err(|_| invalid!("A duration has three parts"));
        let parts = [part()?, part()?, part()?];
        require!(
            parts.iter().all(|&part| part >= 0) || parts.iter().all(|&part| part <= 0),
            "The duration months, days and nanoseconds must be all of the same sign"
        );
        Self::of(parts).ok_or_else(|| invalid!("A duration's months and days must fit 32 bits"))
    }

    fn of([months, days, nanos]: [i64; 3]) -> Option<Self> {
        Some(Self { months: months.try_into().ok()?, days: days.try_into().ok()?, nanos })
    }

    fn parts(self) -> [i64; 3] {
        [self.months.into(), self.days.into(), self.nanos]
    }

    pub fn encode(self) -> Vec<u8> {
        let mut out = Vec::new();
        self.parts().into_iter().for_each(|part| out.signed_vint(part));
        out
    }

    /// Reads `1h30m`, and ISO 8601's `PT1H30M` and `P0000-00-00T01:30:00`.
    pub fn parse(text: &str) -> Option<Self> {
        let (sign, text) = text.strip_prefix('-').map_or((1, text), |rest| (-1, rest));
        let text = text.to_lowercase().replace('µ', "u");
        let text = match text.strip_prefix('p') {
            Some(iso) => from_iso(iso)?,
            None => text,
        };
        let mut parts = [0_i64; 3];
        // Each unit must be smaller than the one before it.
        let mut units = UNITS.iter();
        let mut rest = text.as_str();
        loop {
            let (digits, tail) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit())?);
            let unit_len = tail.find(|c: char| c.is_ascii_digit()).unwrap_or(tail.len());
            let &(_, part, size) = units.find(|unit| unit.0 == &tail[..unit_len])?;
            let amount = digits.parse::<i64>().ok()?.checked_mul(sign * size)?;
            parts[part] = parts[part].checked_add(amount)?;
            rest = &tail[unit_len..];
            if rest.is_empty() {
                return Self::of(parts);
            }
        }
    }
}

/// Respells what follows ISO 8601's `P` in CQL's own units.
fn from_iso(iso: &str) -> Option<String> {
    let (date, time) = iso.split_once('t').unwrap_or((iso, ""));
    if let ([y, mo, d], [h, m, s]) =
        (&date.split('-').collect::<Vec<_>>()[..], &time.split(':').collect::<Vec<_>>()[..])
    {
        return Some(format!("{y}y{mo}mo{d}d{h}h{m}m{s}s"));
    }
    let uses_only =
        |text: &str, units| text.chars().all(|c| c.is_ascii_digit() || str::contains(units, c));
    (uses_only(date, "ymwd") && uses_only(time, "hms")).then(|| date.replace('m', "mo") + time)
}

impl fmt::Display for Duration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.parts() == [0; 3] {
            return f.write_str("0s");
        }
        if self.parts().iter().any(|&part| part < 0) {
            f.write_str("-")?;
        }
        let mut left = self.parts().map(i64::unsigned_abs);
        for &(name, part, size) in UNITS.iter().filter(|unit| unit.0 != "w") {
            let amount = left[part] / size as u64;
            left[part] %= size as u64;
            if amount > 0 {
                write!(f, "{amount}{name}")?;
            }
        }
        Ok(())
    }
}
