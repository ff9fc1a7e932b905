//! Reads dates from text, by a format or in the common forms.

use super::calendar::{HOUR, Local, MINUTE, MONTHS, WEEKDAYS, Zone, days_in_month, position_of};
use crate::{Result, code, fail};

pub(super) const SPECIFIERS: &str = "%YmdHMSLjGVuzZbB";

/// Hours east of UTC.
const ABBREVIATIONS: [(&str, i128); 22] = [
    ("UTC", 0),
    ("GMT", 0),
    ("UT", 0),
    ("WET", 0),
    ("WEST", 1),
    ("BST", 1),
    ("CET", 1),
    ("CEST", 2),
    ("EET", 2),
    ("EEST", 3),
    ("MSK", 3),
    ("JST", 9),
    ("AEST", 10),
    ("HST", -10),
    ("EST", -5),
    ("EDT", -4),
    ("CST", -6),
    ("CDT", -5),
    ("MST", -7),
    ("MDT", -6),
    ("PST", -8),
    ("PDT", -7),
];

pub(in crate::expression) fn parse_utc(text: &str) -> Result<i64> {
    parse(text, None, None)
}

pub(super) fn parse(text: &str, format: Option<&str>, zone: Option<&Zone>) -> Result<i64> {
    let mut reader = Reader { rest: text, ..Reader::default() };
    let read = match format {
        Some(format) => reader.by_format(format),
        None => reader.freely(),
    };
    let Some(local) = read.and_then(|()| reader.local()) else {
        fail!(
            code::CONVERSION_FAILURE,
            "Error parsing date string '{text}': it is incomplete, or not a date"
        );
    };
    let instant = match (reader.offset, zone) {
        (Some(_), Some(_)) => fail!(
            code::CONVERSION_FAILURE,
            "you cannot pass in a date/time string with time zone information together with a timezone argument"
        ),
        (None, Some(zone)) => zone.instant(local),
        (offset, None) => local.0 - offset.unwrap_or(0),
    };
    Ok(instant as i64)
}

#[derive(Clone, Copy, Default)]
struct Reader<'t> {
    rest: &'t str,
    year: Option<i128>,
    month: Option<i128>,
    day: Option<i128>,
    day_of_year: Option<i128>,
    iso_date: [Option<i128>; 3],
    time: Option<[i128; 4]>,
    offset: Option<i128>,
}

impl<'t> Reader<'t> {
    fn local(&self) -> Option<Local> {
        let midnight = match (self.iso_date, self.day_of_year) {
            ([None, None, None], Some(day @ 0..=365)) => Local::from_date(self.year?, 1, day + 1),
            ([None, None, None], None) => {
                let (year, month, day) = (self.year?, self.month?, self.day?);
                let is_valid =
                    (1..=12).contains(&month) && (1..=days_in_month(year, month)).contains(&day);
                is_valid.then(|| Local::from_date(year, month, day))?
            }
            ([Some(year), week @ (None | Some(1..=53)), day @ (None | Some(1..=7))], None)
                if self.year.or(self.month).or(self.day).is_none() =>
            {
                Local::from_iso_date(year, week.unwrap_or(1), day.unwrap_or(1))
            }
            _ => return None,
        };
        let time = self.time.unwrap_or_default();
        (time[0] <= 24 && time[1] < 60 && time[2] <= 60).then(|| midnight.plus_time(time))
    }

    fn take(&mut self, most: usize, accept: fn(&u8) -> bool) -> &'t str {
        let (taken, rest) =
            self.rest.split_at(self.rest.bytes().take(most).take_while(accept).count());
        self.rest = rest;
        taken
    }

    fn number(&mut self, least: usize, most: usize) -> Option<i128> {
        Some(self.take(most, u8::is_ascii_digit))
            .filter(|digits| digits.len() >= least)?
            .parse()
            .ok()
    }

    fn word(&mut self) -> &'t str {
        self.take(usize::MAX, u8::is_ascii_alphabetic)
    }

    fn one_of(&mut self, characters: &str) -> Option<char> {
        let next = self.rest.chars().next().filter(|&next| characters.contains(next))?;
        self.rest = &self.rest[next.len_utf8()..];
        Some(next)
    }

    /// Keeps what `read` has read only if all of it succeeds.
    fn attempt(&mut self, read: impl FnOnce(&mut Self) -> Option<()>) -> bool {
        let mut copy = *self;
        read(&mut copy).map(|()| *self = copy).is_some()
    }

    /// The digits after a point, as milliseconds.
    fn fraction(&mut self, most: usize) -> Option<i128> {
        let digits =
            Some(self.take(most, u8::is_ascii_digit)).filter(|digits| !digits.is_empty())?;
        format!("{digits:0<3.3}").parse().ok()
    }

    fn by_format(&mut self, format: &str) -> Option<()> {
        let mut format = format.chars();
        while let Some(next) = format.next() {
            match if next == '%' { format.next()? } else { '%' } {
                '%' => self.rest = self.rest.strip_prefix(next)?,
                'Y' => self.year = Some(self.number(4, 4)?),
                'm' => self.month = Some(self.number(1, 2)?),
                'b' | 'B' => self.month_name()?,
                'd' => self.day = Some(self.number(1, 2)?),
                'j' => self.day_of_year = Some(self.number(1, 3)?),
                'G' => self.iso_date[0] = Some(self.number(1, 4)?),
                'V' => self.iso_date[1] = Some(self.number(1, 2)?),
                'u' => self.iso_date[2] = Some(self.number(1, 1)?),
                'H' => {
                    self.time.get_or_insert_default()[0] =
                        self.number(1, 2).filter(|&hour| hour < 24)?
                }
                'M' => self.time.get_or_insert_default()[1] = self.number(2, 2)?,
                'S' => {
                    self.time.get_or_insert_default()[2] =
                        self.number(2, 2).filter(|&second| second < 60)?
                }
                'L' => self.time.get_or_insert_default()[3] = self.fraction(3)?,
                'Z' => self.offset = Some(self.sign()? * self.number(1, 4)? * MINUTE),
                _ => self.zone()?,
            }
        }
        self.rest.is_empty().then_some(())
    }

    /// A date, a time and a zone, in any order.
    fn freely(&mut self) -> Option<()> {
        loop {
            self.take(usize::MAX, |&byte| {
                byte.is_ascii_whitespace() || matches!(byte, b',' | b'.' | 0)
            });
            self.rest = self.rest.trim_start();
            if self.rest.is_empty() {
                return Some(());
            }
            let has_read = self.month.is_none()
                && (self.attempt(Self::year_first)
                    || self.attempt(Self::year_last)
                    || self.attempt(Self::in_words))
                || self.time.is_none() && self.attempt(Self::clock)
                || self.attempt(|reader| position_of(&WEEKDAYS, reader.word()).map(drop))
                || self.year.is_none()
                    && self
                        .attempt(|reader| reader.number(4, 4).map(|year| reader.year = Some(year)))
                || self.offset.is_none() && self.attempt(Self::zone);
            has_read.then_some(())?;
        }
    }

    /// `2024-06-15`, `2024/6/15`, `2024-06`, `20240615` or `2024-W24-6`.
    fn year_first(&mut self) -> Option<()> {
        let year = self.number(4, 4)?;
        let separator = self.one_of("-/");
        if self.one_of("W").is_some() {
            let week = self.number(2, 2);
            self.one_of("-");
            self.iso_date = [Some(year), Some(week?), self.number(1, 1)];
            return Some(());
        }
        self.year = Some(year);
        if separator.is_none() {
            (self.month, self.day) = (Some(self.number(2, 2)?), Some(self.number(2, 2)?));
            return Some(());
        }
        if !self.attempt(Self::month_name) {
            self.month = Some(self.number(1, 2)?);
        }
        self.day = Some(if self.one_of("-/").is_some() { self.number(1, 2)? } else { 1 });
        Some(())
    }

    /// `6/15/2024`, and with the day first, `15-06-2024` or `15.06.2024`.
    fn year_last(&mut self) -> Option<()> {
        let (first, separator) = (self.number(1, 2), self.one_of("/-.")?);
        let second = self.number(1, 2);
        self.one_of("/-.")?;
        (self.month, self.day) = if separator == '/' { (first, second) } else { (second, first) };
        self.year = Some(self.number(4, 4)?);
        self.month.and(self.day).map(drop)
    }

    /// `June 15th`, `15 Jun`, `15-Jun-2024` or `June 2024`.
    fn in_words(&mut self) -> Option<()> {
        let skip = |reader: &mut Self| _ = reader.take(usize::MAX, |byte| b" -.".contains(byte));
        let has_day = self.attempt(Self::day_of_month);
        skip(self);
        self.month_name()?;
        skip(self);
        if !has_day && !self.attempt(Self::day_of_month) {
            self.day = Some(1);
        }
        skip(self);
        Some(())
    }

    fn day_of_month(&mut self) -> Option<()> {
        self.day = Some(self.number(1, 4).filter(|&day| day <= 31)?);
        self.attempt(|reader| matches!(reader.word(), "st" | "nd" | "rd" | "th").then_some(()));
        Some(())
    }

    fn month_name(&mut self) -> Option<()> {
        self.month = Some(position_of(&MONTHS, self.word())? + 1);
        Some(())
    }

    /// `T12:30:45.123`, `T123045`, `12:30`, `3pm` or `noon`.
    fn clock(&mut self) -> Option<()> {
        for (name, hour) in [("noon", 12), ("midnight", 0)] {
            if self.attempt(|reader| reader.word().eq_ignore_ascii_case(name).then_some(())) {
                self.time = Some([hour, 0, 0, 0]);
                return Some(());
            }
        }
        let is_marked = self.one_of("Tt").is_some();
        let mut time = [self.number(1, 2)?, 0, 0, 0];
        let mut parts = 1;
        while parts < 3
            && (self.one_of(":").is_some()
                || is_marked && self.rest.starts_with(|next: char| next.is_ascii_digit()))
        {
            time[parts] = self.number(1, 2)?;
            parts += 1;
        }
        if parts == 3 && self.one_of(".").is_some() {
            time[3] = self.fraction(usize::MAX)?;
        }
        let has_meridiem = self.attempt(|reader| {
            reader.one_of(" ");
            let half = ["am", "pm"].iter().position({
                let word = reader.word();
                move |half| half.eq_ignore_ascii_case(word)
            })?;
            (1..=12).contains(&time[0]).then(|| time[0] = time[0] % 12 + 12 * half as i128)
        });
        self.time = Some(time);
        (is_marked || has_meridiem || parts > 1).then_some(())
    }

    fn sign(&mut self) -> Option<i128> {
        self.one_of("+-").map(|sign| if sign == '-' { -1 } else { 1 })
    }

    /// `Z`, `EST`, `+05`, `-0530`, `GMT+05:30`, or a military letter.
    fn zone(&mut self) -> Option<()> {
        let name = self.word().to_ascii_uppercase();
        let hours = match *name.as_bytes() {
            [] | [b'Z'] => 0,
            [letter @ b'A'..=b'I'] => i128::from(letter - b'A') + 1,
            [letter @ b'K'..=b'M'] => i128::from(letter - b'A'),
            [letter @ b'N'..=b'Y'] => -i128::from(letter - b'M'),
            _ => ABBREVIATIONS.iter().find(|known| known.0 == name)?.1,
        };
        self.offset = Some(hours * HOUR);
        if name.is_empty() || name == "GMT" && self.rest.starts_with(['+', '-']) {
            let (sign, digits) = (self.sign()?, self.take(4, u8::is_ascii_digit));
            let number: i128 = digits.parse().ok()?;
            let (hours, minutes) = match digits.len() {
                3.. => (number / 100, number % 100),
                _ => (number, if self.one_of(":").is_some() { self.number(1, 2)? } else { 0 }),
            };
            self.offset = Some(sign * (hours * HOUR + minutes * MINUTE));
        }
        Some(())
    }
}
