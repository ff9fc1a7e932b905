//! String operators that take no pattern.

use std::borrow::Cow;

use super::array::search_range;
use super::convert::format_double;
use crate::expression::call::{Call, Function, Named, OPTIONAL, or_null};
use crate::expression::date;
use crate::limits::check_string;
use crate::{Result, Value, fail};

const TRIM: Named = Named::new(50696, 50694, &[("input", 50695), ("chars", OPTIONAL)]);

pub(super) const FUNCTIONS: &[Function] = &[
    Function::variadic("$concat", concatenate),
    Function::fixed("$toLower", 1, |call| {
        call.scope.string(&coerce(call, 0)?.to_ascii_lowercase())
    }),
    Function::fixed("$toUpper", 1, |call| {
        call.scope.string(&coerce(call, 0)?.to_ascii_uppercase())
    }),
    Function::fixed("$strcasecmp", 2, |call| {
        let upper = |index| coerce(call, index).map(|text| text.to_ascii_uppercase());
        Ok(Value::Int(upper(0)?.cmp(&upper(1)?) as i32))
    }),
    Function::fixed("$strLenBytes", 1, |call| {
        Ok(Value::Int(call.text(call.get(0)?, 34473)?.len() as i32))
    }),
    Function::fixed("$strLenCP", 1, |call| {
        Ok(Value::Int(call.text(call.get(0)?, 34471)?.chars().count() as i32))
    }),
    Function::fixed("$substr", 3, substring_of_bytes),
    Function::fixed("$substrBytes", 3, substring_of_bytes),
    Function::fixed("$substrCP", 3, substring_of_characters),
    Function::ranged("$indexOfBytes", 2, 4, index_of_bytes),
    Function::ranged("$indexOfCP", 2, 4, index_of_characters),
    Function::named("$trim", TRIM, |call| trim(call, true, true)),
    Function::named("$ltrim", TRIM, |call| trim(call, true, false)),
    Function::named("$rtrim", TRIM, |call| trim(call, false, true)),
];

/// The older operators also take numbers, dates and null as text.
fn coerce<'a>(call: Call<'a>, index: usize) -> Result<Cow<'a, str>> {
    Ok(match call.get(index)? {
        Value::String(text) | Value::Symbol(text) | Value::Code(text) => text.into(),
        Value::Double(number) => format_double(number, Some(6)).into(),
        number @ (Value::Int(_) | Value::Long(_) | Value::Decimal(_)) => number.to_string().into(),
        Value::Date(millis) => date::to_iso_string(millis)?.into(),
        Value::Timestamp(time) => date::timestamp_to_string(time).into(),
        Value::Missing | Value::Null | Value::Undefined => "".into(),
        other => fail!(16007, "can't convert from BSON type {} to String", other.type_name()),
    })
}

fn concatenate(call: Call) -> Result<Value> {
    let mut text = String::new();
    for value in call.each() {
        text += call.text(or_null!(value?), 16702)?;
        check_string(text.len())?;
    }
    call.scope.string(&text)
}

fn substring_of_bytes(call: Call) -> Result<Value> {
    let text = coerce(call, 0)?;
    let (start, length) = (call.get(1)?, call.get(2)?);
    let (start, length) = (call.number(start, 16034)?, call.number(length, 16035)?);
    let start = call.need(start.coerced_i64(), 31109, "an index that fits a long", start.into())?;
    let length =
        call.need(length.coerced_i64(), 31109, "a length that fits a long", length.into())?;
    let Ok(start) = usize::try_from(start).map(|start| start.min(text.len())) else {
        fail!(50752, "{}: starting index must be non-negative (got: {start})", call.name());
    };
    let end = usize::try_from(length).map_or(text.len(), |length| text.len().min(start + length));
    if !text.is_char_boundary(start) {
        fail!(
            28656,
            "{}: Invalid range, starting index is a UTF-8 continuation byte.",
            call.name()
        );
    }
    if !text.is_char_boundary(end) {
        fail!(
            28657,
            "{}: Invalid range, ending index is in the middle of a UTF-8 character.",
            call.name()
        );
    }
    call.scope.string(&text[start..end])
}

/// Where the character of this number starts, the end counting as one more.
fn offset_of(text: &str, character: usize) -> Option<usize> {
    text.char_indices().map(|found| found.0).chain([text.len()]).nth(character)
}

fn substring_of_characters(call: Call) -> Result<Value> {
    let text = coerce(call, 0)?;
    let (start, length) = (call.get(1)?, call.get(2)?);
    let (start, length) = (call.int(start, 34450, 34451)?, call.int(length, 34452, 34453)?);
    let length =
        call.need(usize::try_from(length).ok(), 34454, "a nonnegative length", length.into())?;
    let start =
        call.need(usize::try_from(start).ok(), 34455, "a nonnegative index", start.into())?;
    let rest = &text[offset_of(&text, start).unwrap_or(text.len())..];
    call.scope.string(&rest[..offset_of(rest, length).unwrap_or(rest.len())])
}

fn index_of_bytes(call: Call) -> Result<Value> {
    let (text, wanted) =
        (call.text(or_null!(call.get(0)?), 40091)?, call.text(call.get(1)?, 40092)?);
    let (start, end) = search_range(call, 40096, 40097)?;
    let range = text.as_bytes().get(start..end.min(text.len()));
    let found = range.and_then(|range| memchr::memmem::find(range, wanted.as_bytes()));
    Ok(Value::Int(found.map_or(-1, |at| (start + at) as i32)))
}

fn index_of_characters(call: Call) -> Result<Value> {
    let (text, wanted) =
        (call.text(or_null!(call.get(0)?), 40093)?, call.text(call.get(1)?, 40094)?);
    let (start, end) = search_range(call, 40096, 40097)?;
    let end = offset_of(text, end).unwrap_or(text.len());
    let range = offset_of(text, start)
        .filter(|&start| start < text.len().max(1))
        .and_then(|start| text.get(start..end));
    let found = range.and_then(|range| Some(range[..range.find(wanted)?].chars().count()));
    Ok(Value::Int(found.map_or(-1, |at| (start + at) as i32)))
}

fn trim(call: Call, start: bool, end: bool) -> Result<Value> {
    let mut text = call.text(or_null!(call.get(0)?), 50699)?;
    let chosen: Option<foldhash::HashSet<char>> = match call.optional(1)? {
        Some(chars) => Some(call.text(or_null!(chars), 50700)?.chars().collect()),
        None => None,
    };
    let is_trimmed = |next: char| match &chosen {
        Some(chosen) => chosen.contains(&next),
        None => {
            matches!(next, '\0' | '\t'..='\r' | ' ' | '\u{a0}' | '\u{1680}' | '\u{2000}'..='\u{200a}')
        }
    };
    if start {
        text = text.trim_start_matches(is_trimmed);
    }
    Ok(Value::String(if end { text.trim_end_matches(is_trimmed) } else { text }))
}
