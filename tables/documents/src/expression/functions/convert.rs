//! `$convert` and its shorthands.

use super::binary::{self, BinaryOptions};
use crate::expression::call::{Body, Call, Function, Named, OPTIONAL, Syntax, or_null};
use crate::expression::{Expr, Parser, Scope, date};
use crate::number::Number;
use crate::{Decimal, Error, Result, Value, code, fail, tag};

const FIELDS: &[(&str, i32)] = &[
    ("input", code::FAILED_TO_PARSE),
    ("to", code::FAILED_TO_PARSE),
    ("onError", OPTIONAL),
    ("onNull", OPTIONAL),
    ("format", OPTIONAL),
    ("byteOrder", OPTIONAL),
];

pub(super) const FUNCTIONS: &[Function] = &[
    Function::named(
        "$convert",
        Named::new(code::FAILED_TO_PARSE, code::FAILED_TO_PARSE, FIELDS),
        convert,
    ),
    shorthand("$toBool", to::<{ tag::BOOL }>),
    shorthand("$toDate", to::<{ tag::DATE }>),
    shorthand("$toDecimal", to::<{ tag::DECIMAL }>),
    shorthand("$toDouble", to::<{ tag::DOUBLE }>),
    shorthand("$toInt", to::<{ tag::INT }>),
    shorthand("$toLong", to::<{ tag::LONG }>),
    shorthand("$toObjectId", to::<{ tag::OBJECT_ID }>),
    shorthand("$toString", to::<{ tag::STRING }>),
    shorthand("$toUUID", |call| {
        cast(call.scope, or_null!(call.get(0)?), tag::BINARY, &BinaryOptions::UUID)
    }),
];

const fn shorthand(name: &'static str, body: Body) -> Function {
    Function::new(name, Syntax::Custom(parse_one), body)
}

fn parse_one(parser: &mut Parser, name: &str, spec: Value) -> Result<Vec<Expr>> {
    match parser.list(spec)? {
        one if one.len() == 1 => Ok(one),
        others => fail!(50723, "{name} requires a single argument, got {}", others.len()),
    }
}

fn to<const TARGET: u8>(call: Call) -> Result<Value> {
    cast(call.scope, or_null!(call.get(0)?), TARGET, &BinaryOptions::AUTO)
}

fn convert(call: Call) -> Result<Value> {
    let [input, to] = call.first()?;
    let (to, subtype) =
        to.as_document().map_or((to, Value::Missing), |to| (to.get("type"), to.get("subtype")));
    let target = target_type(to)?;
    let subtype = if target == Some(tag::BINARY) { binary::parse_subtype(subtype)? } else { 0 };
    if input.is_nullish() {
        return Ok(call.optional(3)?.unwrap_or(Value::Null));
    }
    let Some(target) = target else { return Ok(Value::Null) };
    let options = BinaryOptions::parse(subtype, call.get(4)?, call.get(5)?)?;
    match cast(call.scope, input, target, &options) {
        Err(error) if error.code() == code::CONVERSION_FAILURE => call.optional(2)?.ok_or(error),
        result => result,
    }
}

fn target_type(to: Value) -> Result<Option<u8>> {
    let found = match to {
        _ if to.is_nullish() => return Ok(None),
        Value::String("missing") => Some(tag::MISSING),
        Value::String(name) => match tag::from_name(name) {
            None => fail!(code::BAD_VALUE, "Unknown type name: {name}"),
            found => found,
        },
        _ => to.exact_i64().and_then(|number| {
            if number == 0 { Some(tag::MISSING) } else { tag::from_number(number) }
        }),
    };
    match found {
        None => fail!(
            code::FAILED_TO_PARSE,
            "$convert's 'to' argument must name a BSON type, but is {to}"
        ),
        found => Ok(found),
    }
}

pub(super) fn failure(input: Value, target: u8) -> Error {
    let (from, to) = (input.type_name(), tag::name(target));
    Error::new(
        code::CONVERSION_FAILURE,
        format!("Cannot convert {from} {input} to {to} in $convert with no onError value"),
    )
}

fn cast<'a>(
    scope: &Scope<'a>,
    input: Value<'a>,
    target: u8,
    options: &BinaryOptions,
) -> Result<Value<'a>> {
    let converted = match (input, target) {
        (_, tag::BOOL) => Some(input.truthy().into()),
        (Value::Binary(..), _) | (_, tag::BINARY) => {
            return binary::cast(scope, input, target, options);
        }
        (Value::Array(_) | Value::Document(_) | Value::Regex(..) | Value::Timestamp(_), _)
            if input.tag() == target =>
        {
            None
        }
        _ if input.tag() == target => Some(input),
        (_, tag::STRING) => {
            return scope.string(&to_text(input)?.ok_or_else(|| failure(input, target))?);
        }
        (Value::String(text), tag::DATE) => Some(Value::Date(date::parse_utc(text)?)),
        (Value::String(text), _) => from_text(text, target),
        (Value::ObjectId(_) | Value::Timestamp(_), tag::DATE) => {
            date::millis_of(input).map(Value::Date)
        }
        (Value::Int(_) | Value::Bool(_), tag::DATE) | (Value::Date(_), tag::INT) => None,
        (Value::Bool(flag), _) => from_number(Number::Int(flag.into()), target),
        (Value::Date(millis), _) => from_number(Number::Long(millis), target),
        _ => input.as_number().and_then(|number| from_number(number, target)),
    };
    converted.ok_or_else(|| failure(input, target))
}

fn from_number(number: Number, target: u8) -> Option<Value<'static>> {
    Some(match target {
        tag::INT => Value::Int(number.truncate()?.try_into().ok()?),
        tag::LONG => Value::Long(number.truncate()?),
        tag::DATE => Value::Date(number.truncate()?),
        tag::DECIMAL => Value::Decimal(number.to_decimal()),
        tag::DOUBLE => {
            let double = number.to_f64();
            let is_in_range =
                double.is_finite() == number.is_finite() && (double == 0.0) == number.is_zero();
            Value::Double(is_in_range.then_some(double)?)
        }
        _ => return None,
    })
}

fn from_text(text: &str, target: u8) -> Option<Value<'static>> {
    Some(match target {
        tag::INT => Value::Int(text.parse().ok()?),
        tag::LONG => Value::Long(text.parse().ok()?),
        tag::DECIMAL => Value::Decimal(Decimal::parse(text)?),
        tag::OBJECT_ID => Value::ObjectId(hex::decode(text).ok()?.try_into().ok()?),
        tag::DOUBLE => {
            let double: f64 = text.parse().ok()?;
            let mantissa = text.split(['e', 'E']).next().unwrap_or_default();
            let has_digits = mantissa.contains(|digit| matches!(digit, '1'..='9'));
            Value::Double((!has_digits || double.is_normal()).then_some(double)?)
        }
        _ => return None,
    })
}

fn to_text(input: Value) -> Result<Option<String>> {
    Ok(Some(match input {
        Value::Int(_) | Value::Long(_) | Value::Decimal(_) | Value::Bool(_) => input.to_string(),
        Value::Double(number) if number.is_nan() => "NaN".into(),
        Value::Double(f64::INFINITY) => "Infinity".into(),
        Value::Double(f64::NEG_INFINITY) => "-Infinity".into(),
        Value::Double(number) => format_double(number, None),
        Value::ObjectId(id) => hex::encode(id),
        Value::Date(millis) => date::to_iso_string(millis)?,
        _ => return Ok(None),
    }))
}

/// Like C's `%g`: to so many digits, or to as few as read back as the same number.
pub(super) fn format_double(number: f64, digits: Option<usize>) -> String {
    let scientific = match digits {
        Some(digits) => format!("{number:.*e}", digits - 1),
        None => format!("{number:e}"),
    };
    let Some((mantissa, exponent)) = scientific.split_once('e') else {
        return scientific.to_lowercase();
    };
    let exponent: i32 = exponent.parse().unwrap_or(0);
    let shortest = |text: &str| text.parse().unwrap_or(number);
    if (-4..digits.unwrap_or(16) as i32).contains(&exponent) {
        shortest(&scientific).to_string()
    } else {
        format!("{}e{exponent:+03}", shortest(mantissa))
    }
}
