//! Adding to dates, their differences, and rounding them down.

use super::calendar::{
    DAY, HOUR, Local, MINUTE, SECOND, WEEKDAYS, Zone, days_in_month, position_of,
};
use super::{date, zone};
use crate::expression::call::{Call, Function, Named, OPTIONAL, or_null};
use crate::{Result, Value, code, fail};

const ADD: Named = Named::new(
    5166400,
    5166401,
    &[("startDate", 5166402), ("unit", 5166402), ("amount", 5166402), ("timezone", OPTIONAL)],
);
const DIFFERENCE: &[(&str, i32)] = &[
    ("startDate", 5166303),
    ("endDate", 5166304),
    ("unit", 5166305),
    ("timezone", OPTIONAL),
    ("startOfWeek", OPTIONAL),
];
const TRUNCATE: &[(&str, i32)] = &[
    ("date", 5439009),
    ("unit", 5439010),
    ("binSize", OPTIONAL),
    ("timezone", OPTIONAL),
    ("startOfWeek", OPTIONAL),
];

pub(in crate::expression) const ARITHMETIC: &[Function] = &[
    Function::named("$dateAdd", ADD, |call| add(call, 1)),
    Function::named("$dateSubtract", ADD, |call| add(call, -1)),
    Function::named("$dateDiff", Named::new(5166301, 5166302, DIFFERENCE), difference),
    Function::named("$dateTrunc", Named::new(5439007, 5439008, TRUNCATE), truncate),
];

/// A day is not always 24 hours, nor a month so many days.
#[derive(Clone, Copy, PartialEq)]
enum Unit {
    Millis(i128),
    Days(i128),
    Months(i128),
}

const WEEK: Unit = Unit::Days(7);

fn unit(call: Call, index: usize) -> Result<Option<Unit>> {
    let value = call.get(index)?;
    if value.is_nullish() {
        return Ok(None);
    }
    Ok(Some(match call.text(value, 5439013)? {
        "millisecond" => Unit::Millis(1),
        "second" => Unit::Millis(SECOND),
        "minute" => Unit::Millis(MINUTE),
        "hour" => Unit::Millis(HOUR),
        "day" => Unit::Days(1),
        "week" => WEEK,
        "month" => Unit::Months(1),
        "quarter" => Unit::Months(3),
        "year" => Unit::Months(12),
        other => fail!(code::FAILED_TO_PARSE, "{}: unknown time unit value: {other}", call.name()),
    }))
}

/// The number of a day on which a `unit` starts: the first such day of the year 2000.
fn first_day(call: Call, unit: Unit) -> Result<Option<i128>> {
    let origin = Local::from_date(2000, 1, 1);
    if unit != WEEK {
        return Ok(Some(origin.days()));
    }
    let given = call.optional(4)?.unwrap_or("sunday".into());
    if given.is_nullish() {
        return Ok(None);
    }
    let weekday = position_of(&WEEKDAYS, call.text(given, 5439015)?);
    let weekday = call.need(weekday, 5439016, "'startOfWeek' to be a day of the week", given)?;
    Ok(Some(origin.days() + (weekday - origin.weekday()).rem_euclid(7)))
}

fn months(local: Local) -> i128 {
    let [year, month, _] = local.date();
    year * 12 + month - 1
}

fn add(call: Call, sign: i128) -> Result<Value> {
    let (start, amount) = (call.get(0)?, call.get(2)?);
    let (Some(unit), Some(zone)) = (unit(call, 1)?, zone(call, 3)?) else { return Ok(Value::Null) };
    let amount = or_null!(amount);
    let start = date(call, or_null!(start), 5166403)?;
    let amount =
        call.need(amount.exact_i64(), 5166405, "an integer amount of time units", amount)?;
    if sign < 0 && amount == i64::MIN {
        fail!(6045000, "invalid $dateSubtract 'amount' parameter value: {amount}");
    }
    let amount = i128::from(amount) * sign;
    let length = match unit {
        Unit::Millis(millis) => millis,
        Unit::Days(days) => days * DAY,
        Unit::Months(months) => months * 30 * DAY,
    };
    if length > 1 && (amount * length).unsigned_abs() > u64::MAX.into() {
        fail!(5976500, "invalid {} 'amount' parameter value: {amount}", call.name());
    }
    let local = zone.local(start);
    let moved = match unit {
        Unit::Millis(millis) => i128::from(start) + amount * millis,
        _ if amount == 0 => start.into(),
        Unit::Days(days) => zone.instant(Local(local.0 + amount * days * DAY)),
        Unit::Months(months) => {
            let [year, month, day] = local.date();
            let month = month + amount * months;
            zone.instant(
                Local::from_date(year, month, day.min(days_in_month(year, month)))
                    .plus_time(local.time()),
            )
        }
    };
    match i64::try_from(moved) {
        Ok(millis) => Ok(Value::Date(millis)),
        Err(_) => fail!(5166406, "{} overflowed", call.name()),
    }
}

/// Counts the boundaries of units between two dates.
fn difference(call: Call) -> Result<Value> {
    let [start, end] = call.first()?;
    let (Some(unit), Some(zone)) = (unit(call, 2)?, zone(call, 3)?) else { return Ok(Value::Null) };
    let Some(first_day) = first_day(call, unit)? else { return Ok(Value::Null) };
    let end = or_null!(end);
    let (start, end) = (date(call, or_null!(start), 5166307)?, date(call, end, 5166307)?);
    let ordinal = |millis: i64| match unit {
        Unit::Millis(length) => {
            (i128::from(millis) + zone.offset_at(millis.into()) % length).div_euclid(length)
        }
        Unit::Days(length) => (zone.local(millis).days() - first_day).div_euclid(length),
        Unit::Months(length) => months(zone.local(millis)).div_euclid(length),
    };
    match i64::try_from(ordinal(end) - ordinal(start)) {
        Ok(count) => Ok(Value::Long(count)),
        Err(_) => fail!(5166308, "dateDiff overflowed"),
    }
}

/// Bins are counted from the start of the year 2000, in the zone.
fn truncate(call: Call) -> Result<Value> {
    let value = call.get(0)?;
    let (unit, size) = (unit(call, 1)?, or_null!(call.optional(2)?.unwrap_or(Value::Int(1))));
    let size = i128::from(call.need(
        size.exact_i64(),
        5439017,
        "'binSize' to be a 64-bit integer",
        size,
    )?);
    if size < 1 {
        fail!(5439018, "$dateTrunc requires 'binSize' to be greater than 0, but got value {size}");
    }
    let (Some(unit), Some(zone)) = (unit, zone(call, 3)?) else { return Ok(Value::Null) };
    let Some(first_day) = first_day(call, unit)? else { return Ok(Value::Null) };
    let millis = date(call, or_null!(value), 5166307)?;
    let floor = |at: i128, origin: i128, length: i128| at - (at - origin).rem_euclid(length * size);
    let start = match unit {
        Unit::Millis(length) if length * size > i64::MAX.into() => {
            fail!(5439002, "dateTrunc overflowed")
        }
        Unit::Millis(length) => floor(millis.into(), origin(&zone, first_day), length),
        _ if size > 100_000_000_000 => fail!(5439006, "dateTrunc unsupported binSize value"),
        Unit::Days(length) => {
            zone.instant(Local(floor(zone.local(millis).days(), first_day, length) * DAY))
        }
        Unit::Months(length) => zone.instant(Local::from_date(
            0,
            floor(months(zone.local(millis)), 2000 * 12, length) + 1,
            1,
        )),
    };
    match i64::try_from(start) {
        Ok(millis) => Ok(Value::Date(millis)),
        Err(_) => fail!(5439004, "dateTrunc overflowed"),
    }
}

fn origin(zone: &Zone, day: i128) -> i128 {
    zone.instant(Local(day * DAY))
}
