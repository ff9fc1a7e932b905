//! The FPHA option of JSON.SET, which rounds arrays of numbers to a floating-point type.

use crate::{Json, JsonError, Number};

#[derive(Clone, Copy)]
pub struct Precision {
    name: &'static str,
    fraction_bits: i32,
    max_exponent: i32,
}

const PRECISIONS: [Precision; 4] = [
    Precision { name: "FP16", fraction_bits: 10, max_exponent: 15 },
    Precision { name: "BF16", fraction_bits: 7, max_exponent: 127 },
    Precision { name: "FP32", fraction_bits: 23, max_exponent: 127 },
    Precision { name: "FP64", fraction_bits: 52, max_exponent: 1023 },
];

impl Precision {
    pub fn named(name: &[u8]) -> Option<Self> {
        PRECISIONS.into_iter().find(|known| name.eq_ignore_ascii_case(known.name.as_bytes()))
    }

    /// Rounds every array in `value` that holds only numbers.
    pub fn apply(self, value: &mut Json) -> Result<(), JsonError> {
        let is_numeric = |items: &[Json]| items.iter().all(|item| item.as_number().is_some());
        let must_round = value.as_array().is_some_and(is_numeric);
        let mut position = 0;
        while let Some(child) = value.child_mut(position) {
            match child {
                Json::Number(number) if must_round => {
                    *number = Number::Float(self.round(number.to_f64())?);
                }
                _ => self.apply(child)?,
            }
            position += 1;
        }
        Ok(())
    }

    fn round(self, number: f64) -> Result<f64, JsonError> {
        if self.fraction_bits == f64::MANTISSA_DIGITS as i32 - 1 {
            return Ok(number);
        }
        let exponent = (number.abs().to_bits() >> 52) as i32 - 1023;
        let unit = power_of_two(exponent.max(1 - self.max_exponent) - self.fraction_bits);
        let rounded = (number / unit).round_ties_even() * unit;
        if rounded.abs() >= power_of_two(self.max_exponent + 1) {
            return Err(JsonError::OutOfRange(self.name));
        }
        // By way of its shortest digits, so that 1.1 does not come back as 1.100000023841858.
        Ok((rounded as f32).to_string().parse().unwrap_or(rounded))
    }
}

/// Exact, which `powi` does not promise.
fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}
