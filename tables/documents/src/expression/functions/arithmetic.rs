//! Arithmetic, rounding and bitwise operators.

use std::cmp::Ordering;

use crate::expression::call::{Call, Function, Syntax, or_null};
use crate::expression::{Expr, Parser};
use crate::number::{Number, Pair, Rounding};
use crate::{Decimal, Result, Value, code, fail};

pub(super) const FUNCTIONS: &[Function] = &[
    Function::variadic("$add", add),
    Function::fixed("$subtract", 2, subtract),
    Function::variadic("$multiply", multiply),
    Function::fixed("$divide", 2, divide),
    Function::fixed("$mod", 2, modulo),
    Function::fixed("$pow", 2, power),
    Function::fixed("$abs", 1, |call| unary(call, absolute)),
    Function::fixed("$ceil", 1, |call| unary(call, |n| Ok(whole(n, f64::ceil, Rounding::Ceiling)))),
    Function::fixed("$floor", 1, |call| unary(call, |n| Ok(whole(n, f64::floor, Rounding::Floor)))),
    Function::ranged("$round", 1, 2, |call| round(call, Rounding::HalfEven)),
    Function::ranged("$trunc", 1, 2, |call| round(call, Rounding::Down)),
    Function::fixed("$exp", 1, |call| unary(call, |n| Ok(real(n, f64::exp, Decimal::exp)))),
    Function::fixed("$ln", 1, |call| {
        unary(call, |n| Ok(real(positive(n, 28766, "$ln's argument")?, f64::ln, Decimal::ln)))
    }),
    Function::fixed("$log10", 1, |call| {
        unary(call, |n| {
            Ok(real(positive(n, 28761, "$log10's argument")?, f64::log10, Decimal::log10))
        })
    }),
    Function::fixed("$log", 2, logarithm),
    Function::fixed("$sqrt", 1, |call| {
        unary(call, |n| match n.sign() {
            Some(Ordering::Less) => {
                fail!(28714, "$sqrt's argument must be greater than or equal to 0")
            }
            _ => Ok(real(n, f64::sqrt, Decimal::sqrt)),
        })
    }),
    Function::fixed("$sigmoid", 1, sigmoid),
    Function::new("$rand", Syntax::Custom(parse_rand), |_| Ok(fastrand::f64().into())),
    Function::variadic("$bitAnd", |call| bitwise(call, -1, |a, b| a & b)),
    Function::variadic("$bitOr", |call| bitwise(call, 0, |a, b| a | b)),
    Function::variadic("$bitXor", |call| bitwise(call, 0, |a, b| a ^ b)),
    Function::fixed("$bitNot", 1, |call| bitwise(call, -1, |a, b| a ^ b)),
];

pub(super) fn unary(call: Call, apply: impl FnOnce(Number) -> Result<Number>) -> Result<Value> {
    Ok(apply(call.number(or_null!(call.get(0)?), 28765)?)?.into())
}

/// A decimal for a decimal, and a double for anything else.
fn real(number: Number, double: fn(f64) -> f64, decimal: fn(Decimal) -> Decimal) -> Number {
    match number {
        Number::Decimal(number) => Number::Decimal(decimal(number)),
        _ => Number::Double(double(number.to_f64())),
    }
}

fn positive(number: Number, code: i32, subject: &str) -> Result<Number> {
    if number.sign().is_some_and(Ordering::is_le) {
        fail!(code, "{subject} must be a positive number, but is {}", Value::from(number));
    }
    Ok(if number.is_nan() { Number::Double(f64::NAN) } else { number })
}

fn add(call: Call) -> Result<Value> {
    let (mut total, mut date) = (Number::Int(0), None);
    for value in call.each() {
        match (or_null!(value?), date) {
            (Value::Date(_), Some(_)) => {
                fail!(16612, "only one date allowed in an $add expression")
            }
            (Value::Date(millis), None) => date = Some(shift(millis, total, i64::checked_add)?),
            (value, Some(millis)) => {
                date = Some(shift(
                    millis,
                    call.number(value, code::TYPE_MISMATCH)?,
                    i64::checked_add,
                )?);
            }
            (value, None) => total = total.plus(call.number(value, code::TYPE_MISMATCH)?),
        }
    }
    match (date, total) {
        (Some(millis), _) => Ok(Value::Date(millis)),
        (None, total) => Ok(total.into()),
    }
}

/// Moves a date by the nearest whole number of milliseconds.
fn shift(millis: i64, by: Number, apply: fn(i64, i64) -> Option<i64>) -> Result<i64> {
    match whole(by, f64::round, Rounding::HalfEven).exact_i64().and_then(|by| apply(millis, by)) {
        Some(millis) => Ok(millis),
        None => fail!(code::OVERFLOW, "date overflow"),
    }
}

fn subtract(call: Call) -> Result<Value> {
    let [a, b] = call.first()?;
    match (or_null!(a), or_null!(b), a.as_number(), b.as_number()) {
        (_, _, Some(a), Some(b)) => Ok(a.minus(b).into()),
        (Value::Date(a), Value::Date(b), ..) => {
            shift(a, Number::Long(b), i64::checked_sub).map(Value::Long)
        }
        (Value::Date(a), _, _, Some(b)) => shift(a, b, i64::checked_sub).map(Value::Date),
        _ => fail!(code::TYPE_MISMATCH, "can't $subtract {} from {}", b.type_name(), a.type_name()),
    }
}

fn multiply(call: Call) -> Result<Value> {
    let mut product = Number::Int(1);
    for value in call.each() {
        product = product.times(call.number(or_null!(value?), code::TYPE_MISMATCH)?);
    }
    Ok(product.into())
}

/// Both arguments, or `None` if either is null.
pub(super) fn two_numbers(call: Call, codes: [i32; 2]) -> Result<Option<(Number, Number)>> {
    let [a, b] = call.first()?;
    if a.is_nullish() || b.is_nullish() {
        return Ok(None);
    }
    Ok(Some((call.number(a, codes[0])?, call.number(b, codes[1])?)))
}

fn divide(call: Call) -> Result<Value> {
    let Some((a, b)) = two_numbers(call, [code::TYPE_MISMATCH; 2])? else { return Ok(Value::Null) };
    if b.is_zero() {
        fail!(code::BAD_VALUE, "can't $divide by zero");
    }
    Ok(a.over(b).into())
}

fn modulo(call: Call) -> Result<Value> {
    let Some((a, b)) = two_numbers(call, [16611; 2])? else { return Ok(Value::Null) };
    if b.is_zero() {
        let is_decimal = matches!(a.widen(b), Pair::Decimals(..));
        fail!(if is_decimal { 5733415 } else { 16610 }, "can't $mod by zero");
    }
    Ok(a.remainder(b).into())
}

fn power(call: Call) -> Result<Value> {
    let Some((base, exponent)) = two_numbers(call, [28762, 28763])? else { return Ok(Value::Null) };
    if base.is_zero() && exponent.sign() == Some(Ordering::Less) {
        fail!(28764, "$pow cannot take a base of 0 and a negative exponent");
    }
    let exact = |base: i64, exponent: i64| match base {
        -1 | 1 => Some(if exponent % 2 == 0 { 1 } else { base }),
        0 => Some((exponent == 0).into()),
        _ => base.checked_pow(exponent.try_into().ok()?),
    };
    let inexact = || Value::Double(base.to_f64().powf(exponent.to_f64()));
    Ok(match base.widen(exponent) {
        Pair::Ints(base, exponent) => exact(base, exponent).map_or_else(inexact, Value::integer),
        Pair::Longs(base, exponent) => exact(base, exponent).map_or_else(inexact, Value::Long),
        Pair::Doubles(..) => inexact(),
        Pair::Decimals(_, exponent) if exponent.is_zero() => Decimal::from_i64(1).into(),
        Pair::Decimals(base, exponent) => base.power(exponent).into(),
    })
}

fn logarithm(call: Call) -> Result<Value> {
    let Some((number, base)) = two_numbers(call, [28756, 28757])? else { return Ok(Value::Null) };
    positive(number, 28758, "$log's argument")?;
    if positive(base, 28759, "$log's base")?.compare(Number::Int(1)).is_eq() {
        fail!(28759, "$log's base must be a positive number not equal to 1, but is 1");
    }
    Ok(match number.widen(base) {
        Pair::Decimals(a, b) if !a.is_nan() && !b.is_nan() => a.ln().over(b.ln()).into(),
        _ => (number.to_f64().ln() / base.to_f64().ln()).into(),
    })
}

fn sigmoid(call: Call) -> Result<Value> {
    let negated = call.number(or_null!(call.get(0)?), code::TYPE_MISMATCH)?.times(Number::Int(-1));
    Ok(Number::Int(1).over(Number::Int(1).plus(real(negated, f64::exp, Decimal::exp))).into())
}

fn absolute(number: Number) -> Result<Number> {
    Ok(match number {
        Number::Int(number) => Number::integer(i64::from(number).abs()),
        Number::Long(i64::MIN) => fail!(28680, "can't take $abs of long long min"),
        Number::Long(number) => Number::Long(number.abs()),
        Number::Double(number) => Number::Double(number.abs()),
        Number::Decimal(number) => Number::Decimal(number.with_sign(false)),
    })
}

fn whole(number: Number, double: fn(f64) -> f64, rounding: Rounding) -> Number {
    match number {
        Number::Double(number) => Number::Double(double(number)),
        Number::Decimal(number) => Number::Decimal(number.quantize(0, rounding)),
        _ => number,
    }
}

fn round(call: Call, rounding: Rounding) -> Result<Value> {
    let number = call.number(or_null!(call.get(0)?), 51081)?;
    let place = call.number(or_null!(call.optional(1)?.unwrap_or(Value::Int(0))), 16004)?;
    call.need(place.coerced_i64(), 31109, "a place that fits a long", place.into())?;
    let place = call.need(place.exact_i64(), 51082, "an integral place", place.into())?;
    if !(-20..=100).contains(&place) {
        fail!(
            51083,
            "cannot apply {} with precision value {place} value must be in [-20, 100]",
            call.name()
        );
    }
    let quantize = |decimal: Decimal| decimal.quantize(-(place as i32), rounding);
    Ok(match number {
        _ if !number.is_finite() => number.into(),
        Number::Decimal(decimal) => {
            Some(quantize(decimal)).filter(|it| !it.is_nan()).unwrap_or(decimal).into()
        }
        // In decimal, so that 2.675 rounds as the double it is, with no error from scaling.
        Number::Double(double) => match quantize(Decimal::nearest_to_f64(double)) {
            too_fine if too_fine.is_nan() => double.into(),
            rounded => rounded.to_f64().into(),
        },
        _ if place >= 0 => number.into(),
        _ => match (number, quantize(number.to_decimal()).whole_part()) {
            (_, None) => {
                fail!(51080, "invalid conversion from Decimal128 result in {}", call.name())
            }
            (Number::Int(_), Some((rounded, _))) => Value::integer(rounded),
            (_, Some((rounded, _))) => Value::Long(rounded),
        },
    })
}

fn parse_rand(_: &mut Parser, _: &str, spec: Value) -> Result<Vec<Expr>> {
    match spec.as_container() {
        Some(arguments) if arguments.is_empty() => Ok(Vec::new()),
        Some(_) => fail!(3040501, "$rand does not currently accept arguments"),
        None => fail!(10065, "invalid parameter: expected an object ($rand)"),
    }
}

fn bitwise(call: Call, start: i64, apply: fn(i64, i64) -> i64) -> Result<Value> {
    let (mut bits, mut has_long) = (start, false);
    for value in call.each() {
        match or_null!(value?) {
            Value::Int(next) => bits = apply(bits, next.into()),
            Value::Long(next) => (bits, has_long) = (apply(bits, next), true),
            other => {
                let code = if call.name() == "$bitNot" && !other.is_number() {
                    28765
                } else {
                    code::TYPE_MISMATCH
                };
                fail!(code, "{} only supports int and long operands.", call.name())
            }
        }
    }
    Ok(if has_long { Value::Long(bits) } else { Value::integer(bits) })
}
