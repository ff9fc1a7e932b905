//! Exact decimals of up to 38 digits, from 1e-130 to just under 1e126.
//!
//! A number is a byte for its sign and its power of 100, then its digits in pairs, a byte for each
//! pair. A negative number inverts both and ends with a byte greater than any pair. So equal
//! numbers have equal bytes, the bytes sort as the numbers do, and their count is the size that
//! DynamoDB bills.

use crate::error::{Error, Result, invalid};

const MAX_DIGITS: usize = 38;
const ZERO: u8 = 128;
const POSITIVE_BIAS: i64 = 193;
const NEGATIVE_BIAS: i64 = 62;
const NEGATIVE_END: u8 = 102;

#[derive(Clone, Copy, Debug)]
pub struct Number {
    len: usize,
    bytes: [u8; MAX_DIGITS / 2 + 3],
}

impl Default for Number {
    fn default() -> Number {
        Number::starting_with(ZERO)
    }
}

impl Number {
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.len]
    }

    pub fn parse(text: &str) -> Result<Number> {
        let malformed = || {
            let colon = if text.is_empty() { "" } else { ": " };
            invalid!("The parameter cannot be converted to a numeric value{colon}{text}")
        };
        let negative = text.starts_with('-');
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        let (mantissa, power) = match unsigned.bytes().position(|byte| byte | 0x20 == b'e') {
            Some(at) => {
                (&unsigned[..at], unsigned[at + 1..].parse::<i32>().map_err(|_| malformed())?)
            }
            None => (unsigned, 0),
        };
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let digits = || whole.bytes().chain(fraction.bytes());
        if digits().next().is_none() || !digits().all(|byte| byte.is_ascii_digit()) {
            return Err(malformed());
        }
        let Some(leading) = digits().position(|digit| digit != b'0') else {
            return Ok(Number::default());
        };
        let trailing = digits().rev().take_while(|&digit| digit == b'0').count();
        let significant = whole.len() + fraction.len() - leading - trailing;
        let exponent = i64::from(power) + whole.len() as i64 - leading as i64 - 1;
        check_range(significant, exponent)?;
        Ok(Number::from_digits(negative, digits().skip(leading).take(significant), exponent))
    }

    pub fn from_count(count: usize) -> Number {
        let count = Decimal { negative: false, digits: count as u128, power: 0 };
        count.to_number().expect("a count has at most 20 digits")
    }

    pub fn sum(left: &[u8], right: &[u8]) -> Result<Number> {
        Decimal::read(left).plus(Decimal::read(right))?.to_number()
    }

    pub fn difference(left: &[u8], right: &[u8]) -> Result<Number> {
        let right = Decimal::read(right);
        Decimal::read(left).plus(Decimal { negative: !right.negative, ..right })?.to_number()
    }

    /// `exponent` is the power of ten of the first digit.
    fn from_digits(negative: bool, digits: impl Iterator<Item = u8>, exponent: i64) -> Number {
        let hundreds = exponent.div_euclid(2);
        let head = if negative { NEGATIVE_BIAS - hundreds } else { POSITIVE_BIAS + hundreds };
        let mut number = Number::starting_with(head as u8);
        let padding = (exponent % 2 == 0).then_some(0);
        let mut digits = padding.into_iter().chain(digits.map(|digit| digit - b'0'));
        while let Some(tens) = digits.next() {
            let pair = tens * 10 + digits.next().unwrap_or(0);
            number.push(if negative { 101 - pair } else { pair + 1 });
        }
        if negative {
            number.push(NEGATIVE_END);
        }
        number
    }

    fn starting_with(head: u8) -> Number {
        Number { len: 1, bytes: [head; _] }
    }

    fn push(&mut self, byte: u8) {
        self.bytes[self.len] = byte;
        self.len += 1;
    }
}

fn check_range(digits: usize, exponent: i64) -> Result<()> {
    let range = "Attempting to store a number with magnitude";
    match exponent {
        126.. => Err(invalid!("Number overflow. {range} larger than supported range")),
        ..-130 => Err(invalid!("Number underflow. {range} smaller than supported range")),
        _ if digits > MAX_DIGITS => Err(too_precise()),
        _ => Ok(()),
    }
}

fn too_precise() -> Error {
    invalid!("Attempting to store more than 38 significant digits in a Number")
}

/// The sign, the first pair's power of 100, and the pairs.
fn unpack(number: &[u8]) -> (bool, i64, impl ExactSizeIterator<Item = u8>) {
    let (negative, hundreds, pairs) = match number {
        [head @ ..ZERO, pairs @ .., _] => (true, NEGATIVE_BIAS - i64::from(*head), pairs),
        [head, pairs @ ..] => (false, i64::from(*head) - POSITIVE_BIAS, pairs),
        [] => (false, 0, number),
    };
    let pair = move |&byte: &u8| if negative { 101 - byte } else { byte - 1 };
    (negative, hundreds, pairs.iter().map(pair))
}

/// Appends the number in plain decimal notation, as DynamoDB returns it.
pub fn print(number: &[u8], out: &mut Vec<u8>) {
    let (negative, mut hundreds, pairs) = unpack(number);
    if pairs.len() == 0 {
        return out.push(b'0');
    }
    if negative {
        out.push(b'-');
    }
    let start = out.len();
    if hundreds < 0 {
        out.extend_from_slice(b"0.");
        out.resize(out.len() + 2 * (-1 - hundreds) as usize, b'0');
    }
    for pair in pairs {
        if hundreds == -1 && !out.ends_with(b".") {
            out.push(b'.');
        }
        if pair >= 10 || out.len() > start {
            out.push(b'0' + pair / 10);
        }
        out.push(b'0' + pair % 10);
        hundreds -= 1;
    }
    if hundreds >= -1 {
        out.resize(out.len() + 2 * (hundreds + 1) as usize, b'0');
    } else if out.ends_with(b"0") {
        out.pop();
    }
}

/// The whole part, if the number is not negative and that fits.
pub fn to_whole(number: &[u8]) -> Option<u64> {
    let Decimal { negative: false, digits, power } = Decimal::read(number) else { return None };
    let scale = 10u128.checked_pow(power.unsigned_abs() as u32);
    let whole = match power {
        0.. => digits.checked_mul(scale?)?,
        _ => scale.map_or(0, |scale| digits / scale),
    };
    whole.try_into().ok()
}

/// `digits` times ten to the `power`. Twice the largest 38 digits still fit in 128 bits.
#[derive(Clone, Copy)]
struct Decimal {
    negative: bool,
    digits: u128,
    power: i64,
}

impl Decimal {
    /// The digits that this gives do not end in zero, unless they are zero.
    fn read(number: &[u8]) -> Decimal {
        let (negative, hundreds, pairs) = unpack(number);
        let count = pairs.len();
        let mut decimal = Decimal { negative, digits: 0, power: 2 * (hundreds + 1 - count as i64) };
        for (index, pair) in pairs.enumerate() {
            if index + 1 == count && pair % 10 == 0 {
                decimal.digits = decimal.digits * 10 + u128::from(pair / 10);
                decimal.power += 1;
            } else {
                decimal.digits = decimal.digits * 100 + u128::from(pair);
            }
        }
        decimal
    }

    fn plus(self, other: Decimal) -> Result<Decimal> {
        if self.digits == 0 || other.digits == 0 {
            return Ok(if self.digits == 0 { other } else { self });
        }
        let (coarse, fine) = if self.power >= other.power { (self, other) } else { (other, self) };
        // An overflow means 39 digits or more, of which the last is `fine`'s and so not zero.
        let scaled = 10u128
            .checked_pow((coarse.power - fine.power) as u32)
            .and_then(|scale| coarse.digits.checked_mul(scale))
            .ok_or_else(too_precise)?;
        let digits = if coarse.negative == fine.negative {
            scaled.checked_add(fine.digits).ok_or_else(too_precise)?
        } else {
            scaled.abs_diff(fine.digits)
        };
        let negative = if scaled > fine.digits { coarse.negative } else { fine.negative };
        Ok(Decimal { negative, digits, power: fine.power })
    }

    fn to_number(self) -> Result<Number> {
        if self.digits == 0 {
            return Ok(Number::default());
        }
        let mut buffer = itoa::Buffer::new();
        let digits = buffer.format(self.digits);
        let exponent = self.power + digits.len() as i64 - 1;
        let significant = digits.trim_end_matches('0');
        check_range(significant.len(), exponent)?;
        Ok(Number::from_digits(self.negative, significant.bytes(), exponent))
    }
}
