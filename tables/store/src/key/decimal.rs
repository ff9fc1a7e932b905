//! Decimals of any precision, as a sign, a magnitude and pairs of digits.

use super::{KeyBuf, KeyReader};
use crate::{Error, Result};

const NEGATIVE: u8 = 1;
const ZERO: u8 = 2;
const POSITIVE: u8 = 3;
/// A magnitude between these takes one byte. Beyond them, sixteen more follow.
const TINY: u8 = 0x00;
const HUGE: u8 = 0xff;
const BIAS: i128 = 0x80;

/// `digits` × 10^`exponent`. Equal numbers have one encoding, however they are spelled.
#[derive(Clone, Copy, Debug)]
pub struct Decimal<'a> {
    pub negative: bool,
    /// In ASCII. There may be zeros at either end.
    pub digits: &'a [u8],
    pub exponent: i64,
}

/// A [`Decimal`] without zeros at either end of its digits. Zero has no digits.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct OwnedDecimal {
    pub negative: bool,
    pub digits: Vec<u8>,
    pub exponent: i64,
}

impl KeyBuf {
    pub fn decimal(&mut self, number: &Decimal) -> &mut Self {
        let is_significant = |digit: &u8| *digit != b'0';
        let Some(first) = number.digits.iter().position(is_significant) else {
            return self.byte(ZERO);
        };
        let last = number.digits.iter().rposition(is_significant).unwrap_or(first);
        let magnitude = i128::from(number.exponent) + (number.digits.len() - first) as i128;
        let write = |key: &mut Self| {
            let biased = (magnitude + BIAS).clamp(TINY.into(), HUGE.into()) as u8;
            key.byte(biased);
            if matches!(biased, TINY | HUGE) {
                key.raw(&(magnitude ^ i128::MIN).to_be_bytes());
            }
            for pair in number.digits[first..=last].chunks(2) {
                key.byte(1 + (pair[0] & 0xf) * 10 + pair.get(1).map_or(0, |low| low & 0xf));
            }
            key.byte(0);
        };
        if number.negative {
            return self.byte(NEGATIVE).descending(write);
        }
        write(self.byte(POSITIVE));
        self
    }
}

impl KeyReader<'_> {
    pub fn decimal(&mut self) -> Result<OwnedDecimal> {
        let malformed = || Error::damaged("a key holds a malformed decimal");
        let (negative, mask) = match self.byte()? {
            NEGATIVE => (true, 0xff),
            ZERO => return Ok(OwnedDecimal::default()),
            POSITIVE => (false, 0),
            _ => return Err(malformed()),
        };
        let magnitude = match self.byte()? ^ mask {
            TINY | HUGE => i128::from_be_bytes(self.array()?.map(|byte| byte ^ mask)) ^ i128::MIN,
            biased => i128::from(biased) - BIAS,
        };
        let mut digits = Vec::new();
        while let Some(pair) = (self.byte()? ^ mask).checked_sub(1) {
            digits.extend([b'0' + pair / 10, b'0' + pair % 10]);
        }
        digits.pop_if(|digit| *digit == b'0');
        let exponent = magnitude.saturating_sub(digits.len() as i128);
        Ok(OwnedDecimal {
            negative,
            digits,
            exponent: exponent.try_into().map_err(|_| malformed())?,
        })
    }
}
