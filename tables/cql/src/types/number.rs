//! Arithmetic and conversions, with Java's results: fixed-width integers wrap.

use std::num::NonZeroU64;

use bigdecimal::num_bigint::BigInt;
use bigdecimal::{BigDecimal, RoundingMode, ToPrimitive, Zero};

use super::{Type, text};
use crate::error::{Result, invalid, require};
use crate::syntax::ast::Arithmetic;

/// The longest varint or decimal, and the most digits that arithmetic may add to one. Converting
/// them takes quadratic time.
const MAX_BYTES: usize = 4096;
pub const MAX_DIGITS: usize = 10_000;

pub fn check_size(bytes: &[u8]) -> Result<()> {
    require!(bytes.len() <= MAX_BYTES, "A varint or decimal may take at most {MAX_BYTES} bytes");
    Ok(())
}

/// The low 64 bits of a big-endian signed integer of any width.
#[inline]
pub fn integer(bytes: &[u8]) -> i64 {
    let sign = bytes.first().map_or(0, |&first| i64::from(first as i8 >> 7));
    bytes.iter().fold(sign, |n, &byte| n << 8 | i64::from(byte))
}

/// The bytes in a value of an integer type of fixed width.
pub fn width(ty: &Type) -> Option<usize> {
    match ty {
        Type::TinyInt => Some(1),
        Type::SmallInt => Some(2),
        Type::Int => Some(4),
        Type::BigInt | Type::Counter => Some(8),
        _ => None,
    }
}

pub fn is_numeric(ty: &Type) -> bool {
    width(ty).is_some() || matches!(ty, Type::VarInt | Type::Float | Type::Double | Type::Decimal)
}

pub fn narrowed(n: i64, width: usize) -> Vec<u8> {
    n.to_be_bytes()[8 - width..].to_vec()
}

pub fn float(ty: &Type, bytes: &[u8]) -> f64 {
    match ty {
        Type::Float => f32::from_bits(integer(bytes) as u32).into(),
        Type::Double => f64::from_bits(integer(bytes) as u64),
        Type::VarInt | Type::Decimal => {
            let (digits, scale) = unscaled(ty, bytes);
            format!("{digits}e{}", -scale).parse().unwrap_or(f64::NAN)
        }
        _ => integer(bytes) as f64,
    }
}

pub fn from_float(ty: &Type, n: f64) -> Vec<u8> {
    if *ty == Type::Float { (n as f32).to_be_bytes().into() } else { n.to_be_bytes().into() }
}

/// An integer or decimal as `digits / 10^scale`.
pub fn unscaled(ty: &Type, bytes: &[u8]) -> (BigInt, i64) {
    let scale_len = if *ty == Type::Decimal { bytes.len().min(4) } else { 0 };
    let (scale, digits) = bytes.split_at(scale_len);
    (BigInt::from_signed_bytes_be(digits), integer(scale))
}

/// Any number, exactly.
pub fn exact(ty: &Type, bytes: &[u8]) -> Result<BigDecimal> {
    if matches!(ty, Type::Float | Type::Double) {
        let text = text::format(ty, bytes);
        return text.parse().map_err(|_| invalid!("{text} cannot be converted to a decimal"));
    }
    let (digits, scale) = unscaled(ty, bytes);
    require!(
        scale.unsigned_abs() <= MAX_DIGITS as u64,
        "Cannot compute with a decimal whose exponent is beyond {MAX_DIGITS}"
    );
    Ok(BigDecimal::new(digits, scale))
}

/// A number as a value of `ty`. An integer type drops the fraction.
pub fn from_exact(ty: &Type, n: &BigDecimal) -> Result<Vec<u8>> {
    if matches!(ty, Type::Float | Type::Double) {
        return Ok(from_float(ty, n.to_f64().unwrap_or(f64::NAN)));
    }
    let bytes = if *ty == Type::Decimal {
        let (digits, scale) = n.as_bigint_and_scale();
        let scale = i32::try_from(scale).map_err(|_| invalid!("A decimal's exponent overflows"))?;
        [&scale.to_be_bytes()[..], &digits.to_signed_bytes_be()].concat()
    } else {
        n.with_scale(0).as_bigint_and_scale().0.to_signed_bytes_be()
    };
    if let Some(width) = width(ty) {
        return Ok(narrowed(integer(&bytes), width));
    }
    check_size(&bytes).map(|()| bytes)
}

pub fn convert(from: &Type, to: &Type, bytes: &[u8]) -> Result<Vec<u8>> {
    match (from, to, width(to)) {
        (_, Type::Float | Type::Double, _) => Ok(from_float(to, float(from, bytes))),
        (Type::Float | Type::Double, _, Some(8)) => Ok(narrowed(float(from, bytes) as i64, 8)),
        (Type::Float | Type::Double, _, Some(width)) => {
            Ok(narrowed((float(from, bytes) as i32).into(), width))
        }
        _ => from_exact(to, &exact(from, bytes)?),
    }
}

/// The type of an operation's result: the narrowest that can stand for both operands.
pub fn common_type(a: &Type, b: &Type) -> Type {
    let size = |ty: &Type| match ty {
        Type::Float => 4,
        Type::Double => 8,
        other => width(other).unwrap_or(usize::MAX),
    };
    let is_fraction = |ty: &Type| matches!(ty, Type::Float | Type::Double | Type::Decimal);
    match (is_fraction(a) || is_fraction(b), size(a).max(size(b))) {
        (false, 1) => Type::TinyInt,
        (false, 2) => Type::SmallInt,
        (false, 4) => Type::Int,
        (false, 8) => Type::BigInt,
        (false, _) => Type::VarInt,
        (true, 4) => Type::Float,
        (true, 8) => Type::Double,
        (true, _) => Type::Decimal,
    }
}

/// The result has the operands' [`common_type`].
pub fn compute(op: Arithmetic, a: (&Type, &[u8]), b: (&Type, &[u8])) -> Result<Vec<u8>> {
    let ty = common_type(a.0, b.0);
    if matches!(ty, Type::Float | Type::Double) {
        let (a, b) = (float(a.0, a.1), float(b.0, b.1));
        let result = match op {
            Arithmetic::Add => a + b,
            Arithmetic::Subtract => a - b,
            Arithmetic::Multiply => a * b,
            Arithmetic::Divide => a / b,
            Arithmetic::Remainder => a % b,
        };
        return Ok(from_float(&ty, result));
    }
    let (a, b) = (exact(a.0, a.1)?, exact(b.0, b.1)?);
    let divides = matches!(op, Arithmetic::Divide | Arithmetic::Remainder);
    require!(!(divides && b.is_zero()), "The operation {} failed: / by zero", op.symbol());
    let result = match op {
        Arithmetic::Add => a + b,
        Arithmetic::Subtract => a - b,
        Arithmetic::Multiply => a * b,
        Arithmetic::Remainder => a % b,
        Arithmetic::Divide if ty == Type::Decimal => {
            const PRECISION: NonZeroU64 = NonZeroU64::new(32).unwrap();
            (a / b).with_precision_round(PRECISION, RoundingMode::HalfUp).normalized()
        }
        Arithmetic::Divide => (a.into_bigint_and_scale().0 / b.into_bigint_and_scale().0).into(),
    };
    from_exact(&ty, &result)
}
