//! Arithmetic and order over the four numeric types.

mod decimal;
mod sum;

use std::cmp::Ordering;

pub use decimal::Decimal;
pub(crate) use decimal::Rounding;
pub(crate) use sum::Sum;

use crate::Value;

/// The first double beyond `i64::MAX`.
const TWO_TO_63: f64 = -(i64::MIN as f64);

#[derive(Clone, Copy, Debug)]
pub(crate) enum Number {
    Int(i32),
    Long(i64),
    Double(f64),
    Decimal(Decimal),
}

/// Two numbers in the wider of their types.
pub(crate) enum Pair {
    Ints(i64, i64),
    Longs(i64, i64),
    Doubles(f64, f64),
    Decimals(Decimal, Decimal),
}

impl Number {
    pub fn integer(number: i64) -> Number {
        i32::try_from(number).map_or(Number::Long(number), Number::Int)
    }

    #[inline]
    pub fn is_nan(self) -> bool {
        match self {
            Number::Int(_) | Number::Long(_) => false,
            Number::Double(number) => number.is_nan(),
            Number::Decimal(number) => number.is_nan(),
        }
    }

    pub fn is_finite(self) -> bool {
        match self {
            Number::Decimal(number) => number.is_finite(),
            _ => self.to_f64().is_finite(),
        }
    }

    #[inline]
    pub fn is_zero(self) -> bool {
        match self {
            Number::Decimal(number) => number.is_zero(),
            _ => self.to_f64() == 0.0,
        }
    }

    /// Its order against zero. NaN has none.
    pub fn sign(self) -> Option<Ordering> {
        (!self.is_nan()).then(|| self.compare(Number::Int(0)))
    }

    #[inline]
    pub fn to_f64(self) -> f64 {
        match self {
            Number::Int(number) => number.into(),
            Number::Long(number) => number as f64,
            Number::Double(number) => number,
            Number::Decimal(number) => number.to_f64(),
        }
    }

    pub fn to_decimal(self) -> Decimal {
        match self {
            Number::Int(number) => Decimal::from_i64(number.into()),
            Number::Long(number) => Decimal::from_i64(number),
            Number::Double(number) => Decimal::from_f64(number),
            Number::Decimal(number) => number,
        }
    }

    /// The whole part, if it fits, and whether that is all of the number.
    #[inline]
    fn whole_part(self) -> Option<(i64, bool)> {
        match self {
            Number::Int(number) => Some((number.into(), true)),
            Number::Long(number) => Some((number, true)),
            Number::Double(number) => (-TWO_TO_63..TWO_TO_63)
                .contains(&number)
                .then_some((number as i64, number as i64 as f64 == number)),
            Number::Decimal(number) => number.whole_part(),
        }
    }

    pub fn truncate(self) -> Option<i64> {
        Some(self.whole_part()?.0)
    }

    /// As MongoDB reads a position or a direction: a double is cut off, and a decimal rounded.
    pub fn coerced_i64(self) -> Option<i64> {
        match self {
            Number::Decimal(number) => Some(
                number
                    .quantize(0, Rounding::HalfEven)
                    .whole_part()
                    .map_or(i64::MIN, |whole| whole.0),
            ),
            _ => self.truncate(),
        }
    }

    #[inline]
    pub fn exact_i64(self) -> Option<i64> {
        self.whole_part().and_then(|(whole, is_exact)| is_exact.then_some(whole))
    }

    #[inline]
    pub fn widen(self, other: Number) -> Pair {
        match (self, other) {
            (Number::Int(a), Number::Int(b)) => Pair::Ints(a.into(), b.into()),
            (Number::Int(a), Number::Long(b)) => Pair::Longs(a.into(), b),
            (Number::Long(a), Number::Int(b)) => Pair::Longs(a, b.into()),
            (Number::Long(a), Number::Long(b)) => Pair::Longs(a, b),
            (Number::Decimal(_), _) | (_, Number::Decimal(_)) => {
                Pair::Decimals(self.to_decimal(), other.to_decimal())
            }
            _ => Pair::Doubles(self.to_f64(), other.to_f64()),
        }
    }

    /// Ints overflow into a long, and longs into a double.
    #[inline]
    fn combine(
        self,
        other: Number,
        integers: fn(i64, i64) -> Option<i64>,
        doubles: fn(f64, f64) -> f64,
        decimals: fn(Decimal, Decimal) -> Decimal,
    ) -> Number {
        let overflowed = || Number::Double(doubles(self.to_f64(), other.to_f64()));
        match self.widen(other) {
            Pair::Ints(a, b) => integers(a, b).map_or_else(overflowed, Number::integer),
            Pair::Longs(a, b) => integers(a, b).map_or_else(overflowed, Number::Long),
            Pair::Doubles(a, b) => Number::Double(doubles(a, b)),
            Pair::Decimals(a, b) => Number::Decimal(decimals(a, b)),
        }
    }

    pub fn plus(self, other: Number) -> Number {
        self.combine(other, i64::checked_add, |a, b| a + b, Decimal::plus)
    }

    pub fn minus(self, other: Number) -> Number {
        self.combine(other, i64::checked_sub, |a, b| a - b, Decimal::minus)
    }

    pub fn times(self, other: Number) -> Number {
        self.combine(other, i64::checked_mul, |a, b| a * b, Decimal::times)
    }

    /// The divisor is not zero.
    pub fn remainder(self, other: Number) -> Number {
        self.combine(other, |a, b| a.checked_rem(b).or(Some(0)), |a, b| a % b, Decimal::remainder)
    }

    pub fn over(self, other: Number) -> Number {
        match self.widen(other) {
            Pair::Decimals(a, b) => Number::Decimal(a.over(b)),
            _ => Number::Double(self.to_f64() / other.to_f64()),
        }
    }

    /// By value, whatever the types. NaN is below every number, and equal to itself.
    #[inline]
    pub fn compare(self, other: Number) -> Ordering {
        match (self, other) {
            (Number::Decimal(_), _) | (_, Number::Decimal(_)) => {
                self.comparable_decimal().compare(other.comparable_decimal())
            }
            (Number::Long(long), Number::Double(double)) => compare_long(long, double),
            (Number::Double(double), Number::Long(long)) => compare_long(long, double).reverse(),
            _ => match self.widen(other) {
                Pair::Ints(a, b) | Pair::Longs(a, b) => a.cmp(&b),
                _ => compare_doubles(self.to_f64(), other.to_f64()),
            },
        }
    }

    fn comparable_decimal(self) -> Decimal {
        match self {
            Number::Double(number) => Decimal::nearest_to_f64(number),
            _ => self.to_decimal(),
        }
    }
}

fn compare_doubles(a: f64, b: f64) -> Ordering {
    a.partial_cmp(&b).unwrap_or_else(|| b.is_nan().cmp(&a.is_nan()))
}

/// Rounding keeps order, so only a tie needs the exact integers.
fn compare_long(long: i64, double: f64) -> Ordering {
    compare_doubles(long as f64, double).then_with(|| i128::from(long).cmp(&(double as i128)))
}

impl From<Number> for Value<'_> {
    #[inline]
    fn from(number: Number) -> Self {
        match number {
            Number::Int(number) => Value::Int(number),
            Number::Long(number) => Value::Long(number),
            Number::Double(number) => Value::Double(number),
            Number::Decimal(number) => Value::Decimal(number),
        }
    }
}
