//! Numbers. Integers of 64 bits, signed or not, never pass through a double.

use std::cmp::Ordering;

use crate::JsonError;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Integer(i64),
    /// Always above `i64::MAX`.
    Unsigned(u64),
    /// Always finite.
    Float(f64),
}

impl Number {
    pub fn checked_add(self, other: Self) -> Result<Self, JsonError> {
        self.combine(other, i128::checked_add, |a, b| a + b)
    }

    pub fn checked_mul(self, other: Self) -> Result<Self, JsonError> {
        self.combine(other, i128::checked_mul, |a, b| a * b)
    }

    fn combine(
        self,
        other: Self,
        on_integers: fn(i128, i128) -> Option<i128>,
        on_floats: fn(f64, f64) -> f64,
    ) -> Result<Self, JsonError> {
        if let (Some(a), Some(b)) = (self.as_integer(), other.as_integer()) {
            let result = on_integers(a, b).ok_or(JsonError::Overflow)?;
            return (i64::try_from(result).map(Self::Integer))
                .or_else(|_| u64::try_from(result).map(Self::Unsigned))
                .map_err(|_| JsonError::Overflow);
        }
        let result = on_floats(self.to_f64(), other.to_f64());
        if result.is_finite() { Ok(Self::Float(result)) } else { Err(JsonError::NotFinite) }
    }

    fn as_integer(self) -> Option<i128> {
        match self {
            Self::Integer(number) => Some(number.into()),
            Self::Unsigned(number) => Some(number.into()),
            Self::Float(_) => None,
        }
    }

    pub fn to_f64(self) -> f64 {
        match self {
            Self::Integer(number) => number as f64,
            Self::Unsigned(number) => number as f64,
            Self::Float(number) => number,
        }
    }

    /// Orders by value, so that 1 equals 1.0.
    pub(crate) fn compare(self, other: Self) -> Option<Ordering> {
        // Doubles that tie may stand for different integers.
        let whole = |number: Self| number.as_integer().unwrap_or_else(|| number.to_f64() as i128);
        let roughly = self.to_f64().partial_cmp(&other.to_f64())?;
        Some(roughly.then_with(|| whole(self).cmp(&whole(other))))
    }
}

impl From<u64> for Number {
    fn from(number: u64) -> Self {
        i64::try_from(number).map_or(Self::Unsigned(number), Self::Integer)
    }
}
