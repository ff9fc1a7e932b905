//! Trigonometry. It is computed in doubles: a decimal gives a decimal of 15 digits.

use std::f64::consts::PI;
use std::ops::RangeInclusive;

use super::arithmetic::{two_numbers, unary};
use crate::expression::call::{Call, Function};
use crate::number::{Number, Pair};
use crate::{Decimal, Result, Value, fail};

const ANY: RangeInclusive<f64> = f64::NEG_INFINITY..=f64::INFINITY;
const FINITE: RangeInclusive<f64> = f64::MIN..=f64::MAX;

pub(super) const FUNCTIONS: &[Function] = &[
    Function::fixed("$sin", 1, |call| apply(call, FINITE, f64::sin)),
    Function::fixed("$cos", 1, |call| apply(call, FINITE, f64::cos)),
    Function::fixed("$tan", 1, |call| apply(call, FINITE, f64::tan)),
    Function::fixed("$asin", 1, |call| apply(call, -1.0..=1.0, f64::asin)),
    Function::fixed("$acos", 1, |call| apply(call, -1.0..=1.0, f64::acos)),
    Function::fixed("$atan", 1, |call| apply(call, ANY, f64::atan)),
    Function::fixed("$sinh", 1, |call| apply(call, ANY, f64::sinh)),
    Function::fixed("$cosh", 1, |call| apply(call, ANY, f64::cosh)),
    Function::fixed("$tanh", 1, |call| apply(call, ANY, f64::tanh)),
    Function::fixed("$asinh", 1, |call| apply(call, ANY, f64::asinh)),
    Function::fixed("$acosh", 1, |call| apply(call, 1.0..=f64::INFINITY, f64::acosh)),
    Function::fixed("$atanh", 1, |call| apply(call, -1.0..=1.0, f64::atanh)),
    Function::fixed("$atan2", 2, atan2),
    Function::fixed("$degreesToRadians", 1, |call| {
        scale(call, PI / 180.0, Decimal::new(false, 1745329251994329576923690768488613, -35))
    }),
    Function::fixed("$radiansToDegrees", 1, |call| {
        scale(call, 180.0 / PI, Decimal::new(false, 5729577951308232087679815481410517, -32))
    }),
];

fn apply(call: Call, domain: RangeInclusive<f64>, function: fn(f64) -> f64) -> Result<Value> {
    unary(call, |number| {
        let input = number.to_f64();
        if !input.is_nan() && !domain.contains(&input) {
            fail!(50989, "cannot apply {} to {input}, value must be in {domain:?}", call.name());
        }
        Ok(match number {
            Number::Decimal(_) => Number::Decimal(Decimal::from_f64(function(input))),
            _ => Number::Double(function(input)),
        })
    })
}

fn atan2(call: Call) -> Result<Value> {
    let Some((y, x)) = two_numbers(call, [51044, 51045])? else { return Ok(Value::Null) };
    let angle = y.to_f64().atan2(x.to_f64());
    Ok(if let Pair::Decimals(..) = y.widen(x) {
        Decimal::from_f64(angle).into()
    } else {
        angle.into()
    })
}

fn scale(call: Call, double: f64, decimal: Decimal) -> Result<Value> {
    unary(call, |number| match number {
        Number::Decimal(number) => Ok(Number::Decimal(number.times(decimal))),
        _ => Ok(Number::Double(number.to_f64() * double)),
    })
}
