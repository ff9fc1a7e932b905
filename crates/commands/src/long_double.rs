//! The numbers of INCRBYFLOAT and its relatives: x86-64's 80-bit `long double`, on every machine.
//!
//! Clients see its extra precision. In a double, 0.1 + 0.2 would print as 0.30000000000000004.

use std::cmp::Ordering;
use std::io::Write;
use std::ops::{Add, Sub};

use rustc_apfloat::ieee::X87DoubleExtended as X87;
use rustc_apfloat::{Float, Round};
use smallvec::SmallVec;

use crate::{CommandError, FromArg};

/// Longer text is not a number.
const MAX_TEXT: usize = 5 * 1024 - 1;
const DECIMALS: usize = 17;

#[derive(Clone, Copy)]
pub struct LongDouble(X87);

impl LongDouble {
    pub const ZERO: Self = Self(X87::ZERO);
    pub const NOT_FINITE: CommandError =
        CommandError::fixed("ERR increment would produce NaN or Infinity");

    pub fn largest() -> Self {
        Self(X87::largest())
    }

    pub fn lowest() -> Self {
        Self(-X87::largest())
    }

    /// Reads what C's `strtold` reads, but not spaces, NaN, or text that over- or underflows.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let (negative, unsigned) = split_sign(text);
        let size = match unsigned {
            _ if text.len() > MAX_TEXT => None,
            [b'i' | b'I', rest @ ..] => (rest.eq_ignore_ascii_case(b"nf")
                || rest.eq_ignore_ascii_case(b"nfinity"))
            .then_some(X87::INFINITY),
            _ => parse_short_decimal(unsigned).or_else(|| parse_any(unsigned)),
        }?;
        Some(Self(if negative { -size } else { size }))
    }

    pub fn is_finite(self) -> bool {
        self.0.is_finite()
    }

    /// The sum, unless it is infinite or NaN.
    pub fn checked_add(self, other: Self) -> Result<Self, CommandError> {
        Some(self + other).filter(|sum| sum.is_finite()).ok_or(Self::NOT_FINITE)
    }

    /// A thousand times the number, rounded up. It saturates at the ends of the range.
    pub fn thousandths(self) -> i64 {
        let product = (self.0 * X87::from_u128(1000).value).value;
        product.to_i128_r(64, Round::TowardPositive, &mut false).value as i64
    }

    /// A finite number as `%.17Lf` prints it, without trailing zeros.
    pub fn text(self) -> SmallVec<[u8; 64]> {
        let bits = self.0.to_bits();
        let significand = u128::from(bits as u64);
        let exponent = ((bits >> 64) as i32 & 0x7fff) - 16383 - 63;
        let (whole, fraction) = match exponent {
            65.. => return self.huge_text(),
            0.. => (significand << exponent, 0),
            _ => round_to_decimals(significand, exponent.unsigned_abs()),
        };
        let mut text = SmallVec::new();
        if self.0.is_negative() && (whole, fraction) != (0, 0) {
            text.push(b'-');
        }
        let mut digits = itoa::Buffer::new();
        text.extend_from_slice(digits.format(whole).as_bytes());
        if fraction != 0 {
            let digits = digits.format(fraction);
            text.push(b'.');
            text.resize(text.len() + DECIMALS - digits.len(), b'0');
            text.extend_from_slice(digits.trim_end_matches('0').as_bytes());
        }
        text
    }

    #[cold]
    fn huge_text(self) -> SmallVec<[u8; 64]> {
        // To `rustc_apfloat`, these are the most zeros to pad with and the most digits to print.
        let mut text = Vec::new();
        write!(text, "{:MAX_TEXT$.MAX_TEXT$}", self.0).expect("a Vec takes any write");
        text.into()
    }
}

impl Add for LongDouble {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self((self.0 + other.0).value)
    }
}

impl Sub for LongDouble {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self((self.0 - other.0).value)
    }
}

impl PartialEq for LongDouble {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl PartialOrd for LongDouble {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        self.0.partial_cmp(&other.0)
    }
}

impl FromArg for LongDouble {
    fn from_arg(arg: &[u8]) -> Result<Self, CommandError> {
        Self::parse(arg).ok_or(CommandError::NOT_A_FLOAT)
    }
}

fn split_sign(text: &[u8]) -> (bool, &[u8]) {
    match text {
        [sign @ (b'+' | b'-'), rest @ ..] => (*sign == b'-', rest),
        _ => (false, text),
    }
}

fn split_at_any<'a>(text: &'a [u8], marks: &[u8]) -> (&'a [u8], Option<&'a [u8]>) {
    match text.iter().position(|byte| marks.contains(byte)) {
        Some(at) => (&text[..at], Some(&text[at + 1..])),
        None => (text, None),
    }
}

/// Plain digits such as `1234.56`, by one integer division.
fn parse_short_decimal(text: &[u8]) -> Option<X87> {
    let (whole, fraction) = split_at_any(text, b".");
    let fraction = fraction.unwrap_or_default();
    if whole.is_empty() || whole.len() + fraction.len() > 38 || fraction.len() > 26 {
        return None;
    }
    let digits = whole.iter().chain(fraction).try_fold(0u128, |sum, byte| {
        byte.is_ascii_digit().then(|| sum * 10 + u128::from(byte - b'0'))
    })?;
    if fraction.is_empty() || digits == 0 {
        return Some(X87::from_u128(digits).value);
    }
    // The divisor is below 2^61, so the quotient has bits to spare beyond the 64 that are kept. Its
    // lowest stands for the remainder, and rounding once is then exact.
    let (shift, divisor) = (digits.leading_zeros(), 5u128.pow(fraction.len() as u32));
    let quotient = (digits << shift) / divisor;
    let inexact = quotient * divisor != digits << shift;
    let rounded = X87::from_u128(quotient | u128::from(inexact)).value;
    Some(rounded.scalbn(-(shift as i32) - fraction.len() as i32))
}

/// Decimal or hexadecimal digits, with or without an exponent.
fn parse_any(text: &[u8]) -> Option<X87> {
    let (prefix, text, marks, radix) = match text {
        [b'0', b'x' | b'X', rest @ ..] => ("0x", rest, b"pP", 16),
        _ => ("", text, b"eE", 10),
    };
    let (significand, exponent) = split_at_any(text, marks);
    let (whole, fraction) = split_at_any(significand, b".");
    let digits = || whole.iter().chain(fraction.unwrap_or_default());
    let (negative, exponent) = split_sign(exponent.unwrap_or(b"0"));
    let is_well_formed = digits().next().is_some()
        && digits().all(|&byte| char::from(byte).is_digit(radix))
        && !exponent.is_empty()
        && exponent.iter().all(u8::is_ascii_digit);
    if !is_well_formed {
        return None;
    }
    if digits().all(|&byte| byte == b'0') {
        return Some(X87::ZERO);
    }
    let exponent: i16 = str::from_utf8(exponent).ok()?.parse().ok()?;
    let exponent = if negative { -exponent } else { exponent };
    let (significand, mark) = (str::from_utf8(significand).ok()?, char::from(marks[0]));
    let number: X87 = format!("{prefix}{significand}{mark}{exponent}").parse().ok()?;
    number.is_finite_non_zero().then_some(number)
}

/// `significand / 2^shift` as a whole part and 17 decimals, with ties to even.
fn round_to_decimals(significand: u128, shift: u32) -> (u128, u64) {
    const UNIT: u128 = 10u128.pow(DECIMALS as u32);
    if shift >= 128 {
        return (0, 0);
    }
    let (mask, half) = ((1 << shift) - 1, 1 << (shift - 1));
    let scaled = (significand & mask) * UNIT;
    let (decimals, rest) = (scaled >> shift, scaled & mask);
    let decimals = decimals + u128::from(rest > half || rest == half && decimals % 2 == 1);
    let whole = significand >> shift;
    if decimals == UNIT { (whole + 1, 0) } else { (whole, decimals as u64) }
}
