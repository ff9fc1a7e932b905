//! Date operators: taking dates apart, putting them together, and their text.

mod arithmetic;
mod calendar;
mod format;
mod read;

pub(super) use arithmetic::ARITHMETIC;
use calendar::{Local, Zone};
pub(super) use format::{timestamp_to_string, to_iso_string};
pub(super) use read::parse_utc;

use super::call::{Body, Call, Function, Named, OPTIONAL, Syntax, or_null};
use super::{Expr, Parser};
use crate::{Builder, Result, Value, code, fail};

const DATE: [&str; 3] = ["year", "month", "day"];
const ISO_DATE: [&str; 3] = ["isoWeekYear", "isoWeek", "isoDayOfWeek"];
const TIME: [&str; 4] = ["hour", "minute", "second", "millisecond"];

const TO_PARTS: &[(&str, i32)] = &[("date", 40522), ("timezone", OPTIONAL), ("iso8601", OPTIONAL)];
const TO_STRING: &[(&str, i32)] =
    &[("date", 18628), ("timezone", OPTIONAL), ("format", OPTIONAL), ("onNull", OPTIONAL)];
const FROM_STRING: &[(&str, i32)] = &[
    ("dateString", 40542),
    ("timezone", OPTIONAL),
    ("format", OPTIONAL),
    ("onNull", OPTIONAL),
    ("onError", OPTIONAL),
];
const FROM_PARTS: &[(&str, i32)] = &[
    (DATE[0], OPTIONAL),
    (DATE[1], OPTIONAL),
    (DATE[2], OPTIONAL),
    (ISO_DATE[0], OPTIONAL),
    (ISO_DATE[1], OPTIONAL),
    (ISO_DATE[2], OPTIONAL),
    (TIME[0], OPTIONAL),
    (TIME[1], OPTIONAL),
    (TIME[2], OPTIONAL),
    (TIME[3], OPTIONAL),
    ("timezone", OPTIONAL),
];

pub(super) const FUNCTIONS: &[Function] = &[
    accessor("$year", |call| part(call, |local| local.date()[0])),
    accessor("$month", |call| part(call, |local| local.date()[1])),
    accessor("$dayOfMonth", |call| part(call, |local| local.date()[2])),
    accessor("$hour", |call| part(call, |local| local.time()[0])),
    accessor("$minute", |call| part(call, |local| local.time()[1])),
    accessor("$second", |call| part(call, |local| local.time()[2])),
    accessor("$millisecond", |call| part(call, |local| local.time()[3])),
    accessor("$dayOfWeek", |call| part(call, Local::day_of_week)),
    accessor("$dayOfYear", |call| part(call, Local::day_of_year)),
    accessor("$week", |call| part(call, Local::week)),
    accessor("$isoWeekYear", |call| {
        Ok(part(call, |local| local.iso_date()[0])?.exact_i64().map_or(Value::Null, Value::Long))
    }),
    accessor("$isoWeek", |call| part(call, |local| local.iso_date()[1])),
    accessor("$isoDayOfWeek", |call| part(call, |local| local.iso_date()[2])),
    Function::named("$dateToParts", Named::new(40524, 40520, TO_PARTS), to_parts),
    Function::named("$dateFromParts", Named::new(40519, 40518, FROM_PARTS), from_parts)
        .checked(check_parts),
    Function::named("$dateToString", Named::new(18629, 18534, TO_STRING), to_string),
    Function::named("$dateFromString", Named::new(40540, 40541, FROM_STRING), from_string),
];

/// A date, or the time in a timestamp or an ObjectId.
pub(super) fn millis_of(value: Value) -> Option<i64> {
    match value {
        Value::Date(millis) => Some(millis),
        Value::Timestamp(time) => Some((time >> 32) as i64 * 1000),
        Value::ObjectId([a, b, c, d, ..]) => {
            Some(i64::from(i32::from_be_bytes([a, b, c, d])) * 1000)
        }
        _ => None,
    }
}

fn date(call: Call, value: Value, code: i32) -> Result<i64> {
    call.need(millis_of(value), code, "a date", value)
}

/// UTC if the argument is absent, and `None` if it is null.
fn zone(call: Call, index: usize) -> Result<Option<Zone>> {
    call.prepared(&[index], || match call.optional(index)? {
        None => Ok(Some(Zone::UTC)),
        Some(name) if name.is_nullish() => Ok(None),
        Some(name) => Zone::parse(call.text(name, 40517)?).map(Some),
    })
}

const fn accessor(name: &'static str, body: Body) -> Function {
    Function::new(name, Syntax::Custom(parse_accessor), body)
}

fn parse_accessor(parser: &mut Parser, name: &str, spec: Value) -> Result<Vec<Expr>> {
    const NAMED: Named = Named::new(40535, 40535, &[("date", 40539), ("timezone", OPTIONAL)]);
    match spec {
        Value::Document(named) if !named.first().is_some_and(|first| first.0.starts_with('$')) => {
            parser.each(NAMED.read(name, spec)?)
        }
        Value::Array(items) if items.count() != 1 => {
            fail!(
                40536,
                "{name} accepts exactly one argument if given an array, but was given {}",
                items.count()
            )
        }
        _ => parser.list(spec),
    }
}

fn part(call: Call, read: fn(Local) -> i128) -> Result<Value> {
    let value = or_null!(call.get(0)?);
    let Some(zone) = zone(call, 1)? else { return Ok(Value::Null) };
    Ok(Value::Int(read(zone.local(date(call, value, 16006)?)) as i32))
}

fn to_parts(call: Call) -> Result<Value> {
    let value = call.get(0)?;
    let Some(zone) = zone(call, 1)? else { return Ok(Value::Null) };
    let is_iso = or_null!(call.optional(2)?.unwrap_or(Value::Bool(false)));
    let is_iso = call.need(is_iso.as_bool(), 40521, "iso8601 to be a bool", is_iso)?;
    let local = zone.local(date(call, or_null!(value), 16006)?);
    let (names, parts) = if is_iso { (ISO_DATE, local.iso_date()) } else { (DATE, local.date()) };
    let mut out = Builder::new();
    for (name, part) in names.into_iter().zip(parts).chain(TIME.into_iter().zip(local.time())) {
        out.push(name, part as i32);
    }
    call.scope.document(out)
}

fn check_parts(arguments: &[Expr]) -> Result<()> {
    let has = |range: std::ops::Range<usize>| {
        arguments[range].iter().any(|part| !matches!(part, Expr::Absent))
    };
    match (has(0..1), has(3..4)) {
        (false, false) => {
            fail!(40516, "$dateFromParts requires either 'year' or 'isoWeekYear' to be present")
        }
        (true, _) if has(3..6) => {
            fail!(40489, "$dateFromParts does not allow mixing natural dates with ISO dates")
        }
        (_, true) if has(0..3) => {
            fail!(40525, "$dateFromParts does not allow mixing ISO dates with natural dates")
        }
        _ => Ok(()),
    }
}

fn from_parts(call: Call) -> Result<Value> {
    const SHORT: std::ops::RangeInclusive<i64> = -32768..=32767;
    let mut parts = [1, 1, 1, 1, 1, 1, 0, 0, 0, 0];
    for index in [6, 7, 8, 9, 0, 1, 2, 3, 4, 5] {
        let Some(value) = call.optional(index)? else { continue };
        let name = FROM_PARTS[index].0;
        let Some(part) = or_null!(value).exact_i64() else {
            fail!(
                40515,
                "'{name}' must evaluate to an integer, found {} with value {value}",
                value.type_name()
            );
        };
        match index {
            0 | 3 if !(1..=9999).contains(&part) => {
                fail!(
                    if index == 0 { 40523 } else { 31095 },
                    "'{name}' must evaluate to an integer in the range 1 to 9999, found {part}"
                )
            }
            ..8 if !SHORT.contains(&part) => fail!(
                31034,
                "'{name}' must evaluate to a value in the range {SHORT:?}; value {part} is not in range"
            ),
            _ => parts[index] = part.into(),
        }
    }
    let Some(zone) = zone(call, 10)? else { return Ok(Value::Null) };
    let [year, month, day, iso_year, week, weekday, time @ ..] = parts;
    let is_iso = matches!(call.arguments()[0], Expr::Absent);
    let midnight = if is_iso {
        Local::from_iso_date(iso_year, week, weekday)
    } else {
        Local::from_date(year, month, day)
    };
    match i64::try_from(zone.instant(midnight.plus_time(time))) {
        Ok(millis) => Ok(Value::Date(millis)),
        Err(_) => fail!(
            159,
            "Overflow casting from a lower-precision duration to a higher-precision duration"
        ),
    }
}

/// The third argument, checked before the others are. `Some(None)` stands for null.
fn format<'a>(
    call: Call<'a>,
    not_string: i32,
    specifiers: &str,
) -> Result<Option<Option<&'a str>>> {
    let Some(given) = call.optional(2)? else { return Ok(None) };
    if given.is_nullish() {
        return Ok(Some(None));
    }
    let format = call.text(given, not_string)?;
    format::check(format, specifiers)?;
    Ok(Some(Some(format)))
}

fn to_string(call: Call) -> Result<Value> {
    let value = call.get(0)?;
    let (format, zone) = (format(call, 18533, format::SPECIFIERS)?, zone(call, 1)?);
    if value.is_nullish() {
        return Ok(call.optional(3)?.unwrap_or(Value::Null));
    }
    let Some(zone) = zone else { return Ok(Value::Null) };
    let is_utc = matches!(zone, Zone::Fixed(0)) || call.get(1)?.as_str() == Some("UTC");
    let default = if is_utc { format::ISO } else { format::ISO.trim_end_matches('Z') };
    let Some(format) = format.unwrap_or(Some(default)) else { return Ok(Value::Null) };
    call.scope.string(&format::write(format, date(call, value, 16006)?, &zone)?)
}

fn from_string(call: Call) -> Result<Value> {
    let value = call.get(0)?;
    let (format, zone) = (format(call, 40684, read::SPECIFIERS)?, zone(call, 1)?);
    if value.is_nullish() {
        return Ok(call.optional(3)?.unwrap_or(Value::Null));
    }
    let parsed = call.text(value, code::CONVERSION_FAILURE).and_then(|text| match (zone, format) {
        (None, _) | (_, Some(None)) => Ok(Value::Null),
        (Some(zone), format) => {
            let is_given = call.optional(1)?.is_some_and(|name| name.as_str() != Some("UTC"));
            read::parse(text, format.flatten(), is_given.then_some(&zone)).map(Value::Date)
        }
    });
    parsed.or_else(|error| call.optional(4)?.ok_or(error))
}
